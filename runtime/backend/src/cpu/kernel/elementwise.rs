//! The routine for each elementwise operation.

use tracewright_graph::{Binary, Compare, DType, Op, Unary};

use super::arithmetic::{Arithmetic, specialise, wave};
use super::math::{Real, power};
use super::tile::Routine;
use crate::Element;
use crate::array::with_element;

/// The routine for an elementwise operation whose last argument is a `dtype` and whose result is a
/// `result`. Of two arguments, the one at `uniform` is a single number for each row.
pub(in crate::cpu) fn elementwise(
    op: &Op,
    dtype: DType,
    result: DType,
    uniform: Option<usize>,
) -> Routine {
    match (op, dtype) {
        (&Op::Unary(op), DType::F32) => float_unary::<f32>(op),
        (&Op::Unary(op), DType::F64) => float_unary::<f64>(op),
        (&Op::Unary(op), _) => with_element!(dtype, T => one(move |x| T::unary(op, x))),
        #[expect(clippy::redundant_closure, reason = "a function would be called through a shim")]
        (Op::Binary(Binary::Pow), DType::F32) => two(
            uniform,
            #[inline(always)]
            |a, b| power(a, b),
        ),
        (&Op::Binary(op), DType::F32) => float_binary::<f32>(op, uniform),
        (&Op::Binary(op), DType::F64) => float_binary::<f64>(op, uniform),
        (&Op::Binary(op), DType::I64) => {
            specialise!(op: Binary in [Add, Mix] => two(uniform, #[inline(always)] move |a, b| i64::binary(op, a, b)))
        }
        (Op::Binary(Binary::And), DType::Bool) => two(uniform, |a: bool, b| a & b),
        (Op::Binary(Binary::Or), DType::Bool) => two(uniform, |a: bool, b| a | b),
        (&Op::Binary(op), _) => {
            with_element!(dtype, T => two(uniform, move |a, b| T::binary(op, a, b)))
        }
        (&Op::Compare(op), _) => with_element!(dtype, T => {
            // The three outcomes as data, so that one loop serves every comparison.
            let [less, equal, other] = [(0, 1), (0, 0), (1, 0)].map(|(a, b)| Compare::holds(op, a, b));
            two(uniform, move |a: T, b: T| (less & a.lt(&b)) | (equal & (a == b)) | (other & (a != b)))
        }),
        (Op::Select, _) => with_element!(dtype, T => select::<T>()),
        (Op::Cast(_), _) => {
            with_element!(dtype, S => with_element!(result, T => one(|x: S| T::from_scalar(x.to_scalar()))))
        }
        _ => unreachable!("`{}` has no routine", op.name()),
    }
}

/// The cost of an operation on one element, relative to an addition.
pub(in crate::cpu) fn weight(op: &Op) -> usize {
    use Unary::*;
    match op {
        Op::Unary(Neg | Abs | Sign | Relu | Not | Floor | Ceil | Trunc | Round) => 1,
        Op::Unary(Sqrt) | Op::Binary(Binary::Div) => 3,
        _ if op.has_vector_form() || *op == Op::Binary(Binary::Mix) => 8,
        Op::Unary(_)
        | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Rem | Binary::Polygamma) => 150,
        _ => 1,
    }
}

fn float_unary<T: Arithmetic + Real>(op: Unary) -> Routine {
    macro_rules! interleaved {
        ($function:ident) => {
            interleaved(
                #[inline(always)]
                |x| T::$function(x),
                #[inline(always)]
                |x| T::$function(x),
            )
        };
    }
    match op {
        Unary::Exp => interleaved!(exp),
        Unary::Ln => interleaved!(ln),
        Unary::Tanh => interleaved!(tanh),
        Unary::Sigmoid => interleaved!(sigmoid),
        Unary::Sin => angles(
            op,
            #[inline(always)]
            |x: T| wave(Unary::Sin, x),
        ),
        Unary::Cos => angles(
            op,
            #[inline(always)]
            |x: T| wave(Unary::Cos, x),
        ),
        Unary::Tan => angles(
            op,
            #[inline(always)]
            |x: T| wave(Unary::Tan, x),
        ),
        _ => {
            specialise!(op: Unary in [Neg, Abs, Sign, Relu, Floor, Ceil, Trunc, Round, Sqrt, ExpM1, Ln1p, Erf, Atan] => {
                one(#[inline(always)] move |x| T::unary(op, x))
            })
        }
    }
}

/// `moderate` on each row that has only such angles, and `op` an element at a time on the others.
fn angles<T: Arithmetic + Real>(
    op: Unary,
    moderate: impl Fn(T) -> T + Copy + Send + Sync + 'static,
) -> Routine {
    Routine::new(
        [T::DTYPE; 4],
        #[inline(always)]
        move |tile| {
            for row in 0..tile.rows {
                // SAFETY: `Routine::run` demands this layout.
                unsafe {
                    let x = tile.read::<T>(0, row);
                    if x.iter().fold(true, |all, x| all & x.is_moderate()) {
                        tile.write(
                            row,
                            #[inline(always)]
                            |i| moderate(x[i]),
                        );
                    } else {
                        tile.write(row, |i| T::unary(op, x[i]));
                    }
                }
            }
        },
    )
}

/// Works on the four quarters of a chunk at once, and then on what is left of the row.
fn interleaved<T: Element>(
    four: impl Fn([T; 4]) -> [T; 4] + Copy + Send + Sync + 'static,
    one: impl Fn([T; 1]) -> [T; 1] + Copy + Send + Sync + 'static,
) -> Routine {
    Routine::new(
        [T::DTYPE; 4],
        #[inline(always)]
        move |tile| {
            const QUARTER: usize = 16;
            for row in 0..tile.rows {
                // SAFETY: `Routine::run` demands this layout, and the chunks lie within the row.
                unsafe {
                    let (chunks, rest) = tile.read::<T>(0, row).as_chunks::<{ 4 * QUARTER }>();
                    let mut y = tile.strips[0].at::<T>(row, 0);
                    for x in chunks {
                        // Writing four runs of the target would need more checks for overlap than
                        // the compiler is willing to make, and it would leave the loop scalar.
                        let mut results = [[T::default(); QUARTER]; 4];
                        for i in 0..QUARTER {
                            [results[0][i], results[1][i], results[2][i], results[3][i]] = four([
                                x[i],
                                x[QUARTER + i],
                                x[2 * QUARTER + i],
                                x[3 * QUARTER + i],
                            ]);
                        }
                        y.cast::<[[T; QUARTER]; 4]>().write(results);
                        y = y.add(4 * QUARTER);
                    }
                    for (i, &x) in rest.iter().enumerate() {
                        y.add(i).write(one([x])[0]);
                    }
                }
            }
        },
    )
}

fn float_binary<T: Arithmetic>(op: Binary, uniform: Option<usize>) -> Routine {
    specialise!(op: Binary in [Add, Sub, Mul, MulAbsorbing, Div, Max, Min] => {
        two(uniform, #[inline(always)] move |a, b| T::binary(op, a, b))
    })
}

fn one<S: Element, T: Element>(f: impl Fn(S) -> T + Copy + Send + Sync + 'static) -> Routine {
    Routine::new(
        [T::DTYPE, S::DTYPE, S::DTYPE, S::DTYPE],
        #[inline(always)]
        move |tile| {
            for row in 0..tile.rows {
                // SAFETY: `Routine::run` demands this layout.
                unsafe {
                    let x = tile.read::<S>(0, row);
                    tile.write(
                        row,
                        #[inline(always)]
                        |i| f(x[i]),
                    );
                }
            }
        },
    )
}

fn two<S: Element, T: Element>(
    uniform: Option<usize>,
    f: impl Fn(S, S) -> T + Copy + Send + Sync + 'static,
) -> Routine {
    Routine::new(
        [T::DTYPE, S::DTYPE, S::DTYPE, S::DTYPE],
        #[inline(always)]
        move |tile| {
            for row in 0..tile.rows {
                // SAFETY: `Routine::run` demands this layout.
                unsafe {
                    let number = |side: usize| tile.strips[1 + side].at::<S>(row, 0).read();
                    match uniform {
                        None => {
                            let (a, b) = (tile.read::<S>(0, row), tile.read::<S>(1, row));
                            tile.write(
                                row,
                                #[inline(always)]
                                |i| f(a[i], b[i]),
                            );
                        }
                        Some(0) => {
                            let (a, b) = (number(0), tile.read::<S>(1, row));
                            tile.write(
                                row,
                                #[inline(always)]
                                |i| f(a, b[i]),
                            );
                        }
                        Some(_) => {
                            let (a, b) = (tile.read::<S>(0, row), number(1));
                            tile.write(
                                row,
                                #[inline(always)]
                                |i| f(a[i], b),
                            );
                        }
                    }
                }
            }
        },
    )
}

fn select<T: Element>() -> Routine {
    Routine::new(
        [T::DTYPE, DType::Bool, T::DTYPE, T::DTYPE],
        #[inline(always)]
        |tile| {
            for row in 0..tile.rows {
                // SAFETY: `Routine::run` demands this layout.
                unsafe {
                    let (mask, a, b) =
                        (tile.read::<bool>(0, row), tile.read::<T>(1, row), tile.read::<T>(2, row));
                    tile.write(
                        row,
                        #[inline(always)]
                        |i| std::hint::select_unpredictable(mask[i], a[i], b[i]),
                    );
                }
            }
        },
    )
}
