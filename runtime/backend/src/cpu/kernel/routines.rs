//! The routine for each operation on one tile.
//!
//! Each is a plain loop over a scalar function. The compiler vectorises it once for each
//! instruction set, and the best one that the processor has is chosen when the plan is made.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use pulp::Arch;
use tracewright_graph::{Binary, Compare, DType, Op, Reduction, Scalar, Unary};

use super::math::Real;
use crate::Element;
use crate::array::with_element;

/// One operand's part of a tile. The strides count bytes.
#[derive(Clone, Copy)]
pub(super) struct Strip {
    pub start: *mut u8,
    pub row: isize,
    pub column: isize,
}

impl Strip {
    #[inline(always)]
    pub fn at<T>(self, row: usize, column: usize) -> *mut T {
        self.start.wrapping_offset(row as isize * self.row + column as isize * self.column).cast()
    }

    /// The strip that starts at this row and column.
    #[inline(always)]
    pub fn from(self, row: usize, column: usize) -> Self {
        Self { start: self.at(row, column), ..self }
    }
}

/// The target and the arguments of a routine.
pub(super) struct Tile {
    pub rows: usize,
    pub columns: usize,
    pub strips: [Strip; 4],
}

impl Tile {
    /// # Safety
    /// Argument `index` holds initialised `T`s side by side, which nothing writes meanwhile.
    #[inline(always)]
    unsafe fn read<T>(&self, index: usize, row: usize) -> &[T] {
        // SAFETY: the caller's.
        unsafe { from_raw_parts(self.strips[1 + index].at(row, 0), self.columns) }
    }

    /// Sets each element of a row of the target.
    ///
    /// # Safety
    /// The target has room for `T`s side by side, and overlaps no argument.
    #[inline(always)]
    unsafe fn write<T>(&self, row: usize, value: impl Fn(usize) -> T) {
        // SAFETY: the caller's.
        let target: &mut [std::mem::MaybeUninit<T>] =
            unsafe { from_raw_parts_mut(self.strips[0].at(row, 0), self.columns) };
        for (column, slot) in target.iter_mut().enumerate() {
            slot.write(value(column));
        }
    }
}

pub(in crate::cpu) struct Routine {
    code: Box<dyn Fn(&Tile) + Send + Sync>,
    /// The element size of the target and of each argument.
    pub(super) sizes: [u8; 4],
}

impl Routine {
    /// `code` may take for granted what [`Self::run`] demands.
    fn new(dtypes: [DType; 4], code: impl Fn(&Tile) + Copy + Send + Sync + 'static) -> Self {
        let arch = Arch::new();
        let code = move |tile: &Tile| {
            arch.dispatch(
                #[inline(always)]
                move || code(tile),
            )
        };
        Self { code: Box::new(code), sizes: dtypes.map(|dtype| dtype.size() as u8) }
    }

    /// # Safety
    /// The strips are valid tiles of the routine's types, and the target overlaps no argument.
    /// Columns lie side by side, except in a copy, a total, or an argument declared uniform.
    #[inline(always)]
    pub(super) unsafe fn run(&self, tile: &Tile) {
        (self.code)(tile);
    }
}

/// The elementwise operations on one type.
pub(super) trait Arithmetic: Element {
    fn unary(op: Unary, x: Self) -> Self;

    /// An integer divisor must have been checked.
    fn binary(op: Binary, a: Self, b: Self) -> Self;
}

macro_rules! arithmetic {
    (floats: $($F:ty),*; others: $($I:ty),*) => {
        $(impl Arithmetic for $F {
            #[inline(always)]
            fn unary(op: Unary, x: Self) -> Self {
                match op {
                    Unary::Neg => -x,
                    Unary::Abs => x.abs(),
                    Unary::Sign => if x > 0.0 { 1.0 } else if x < 0.0 { -1.0 } else { x },
                    Unary::Relu => if x <= 0.0 { 0.0 } else { x },
                    Unary::Floor => x.floor(),
                    Unary::Sqrt => x.sqrt(),
                    Unary::Exp => Real::exp(x),
                    Unary::ExpM1 => Real::exp_m1(x),
                    Unary::Ln => Real::ln(x),
                    Unary::Ln1p => Real::ln_1p(x),
                    Unary::Tanh => Real::tanh(x),
                    Unary::Sigmoid => Real::sigmoid(x),
                    Unary::Erf => Real::erf(x),
                    _ => op.float(x.into()) as Self,
                }
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                match op {
                    Binary::Add => a + b,
                    Binary::Sub => a - b,
                    Binary::Mul => a * b,
                    Binary::MulAbsorbing => if (a == 0.0) | (b == 0.0) { 0.0 } else { a * b },
                    Binary::Div => a / b,
                    Binary::Max => if (a > b) | a.is_nan() { a } else { b },
                    Binary::Min => if (a < b) | a.is_nan() { a } else { b },
                    _ => op.float(a.into(), b.into()) as Self,
                }
            }
        })*

        $(impl Arithmetic for $I {
            #[inline(always)]
            fn unary(op: Unary, x: Self) -> Self {
                Self::from_scalar(op.scalar(x.to_scalar(), Self::DTYPE))
            }

            #[inline(always)]
            fn binary(op: Binary, a: Self, b: Self) -> Self {
                Self::from_scalar(Scalar::Int(op.int(a.into(), b.into()).unwrap_or(0)))
            }
        })*
    };
}

arithmetic!(floats: f32, f64; others: i32, i64, u8, bool);

/// Calls `$make` with a closure in which `$op` is a constant, if it is one of those listed, so
/// that its loop is vectorised. The other operations share one loop that decides at each element.
macro_rules! specialise {
    ($op:ident: $Enum:ident in [$($Variant:ident),*] => $make:expr) => {
        match $op {
            $($Enum::$Variant => {
                #[allow(non_upper_case_globals)]
                const $op: $Enum = $Enum::$Variant;
                $make
            })*
            #[allow(unreachable_patterns)]
            _ => $make,
        }
    };
}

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
        Op::Unary(Neg | Abs | Sign | Relu | Not | Floor) => 1,
        Op::Unary(Sqrt) | Op::Binary(Binary::Div) => 3,
        Op::Unary(Exp | ExpM1 | Ln | Ln1p | Tanh | Sigmoid | Erf) | Op::Binary(Binary::Mix) => 8,
        Op::Unary(_) | Op::Binary(Binary::Pow | Binary::Atan2 | Binary::Rem) => 150,
        _ => 1,
    }
}

fn float_unary<T: Arithmetic>(op: Unary) -> Routine {
    specialise!(op: Unary in [Neg, Abs, Sign, Relu, Floor, Sqrt, Exp, ExpM1, Ln, Ln1p, Tanh, Sigmoid, Erf] => {
        one(#[inline(always)] move |x| T::unary(op, x))
    })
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

/// The routine that copies between any two layouts.
pub(in crate::cpu) fn copy(dtype: DType) -> Routine {
    match dtype.size() {
        1 => copy_as::<u8>(),
        4 => copy_as::<f32>(),
        _ => copy_as::<f64>(),
    }
}

fn copy_as<T: Element>() -> Routine {
    Routine::new(
        [T::DTYPE; 4],
        #[inline(always)]
        |tile| {
            let ([to, from, ..], size) = (tile.strips, size_of::<T>() as isize);
            // SAFETY: every address is that of an element of a strip.
            unsafe {
                let element =
                    |row, column| to.at::<T>(row, column).write(from.at::<T>(row, column).read());
                if tile.columns < 8 && tile.columns < tile.rows {
                    (0..tile.columns)
                        .for_each(|column| (0..tile.rows).for_each(|row| element(row, column)));
                } else if [to.column, from.column] == [size, size] {
                    for row in 0..tile.rows {
                        copy_run(from.at::<T>(row, 0), to.at::<T>(row, 0), tile.columns);
                    }
                } else if [to.column, from.column] == [size, 0] {
                    for row in 0..tile.rows {
                        let value = from.at::<T>(row, 0).read();
                        tile.write(row, |_| value);
                    }
                } else if [to.column, from.row] == [size, size] {
                    transpose::<T>(from, to, tile.rows, tile.columns);
                } else {
                    (0..tile.rows)
                        .for_each(|row| (0..tile.columns).for_each(|column| element(row, column)));
                }
            }
        },
    )
}

/// A copy that is inlined, since a call of `memcpy` costs more than a short row does.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline(always)]
unsafe fn copy_run<T>(from: *const T, to: *mut T, len: usize) {
    // SAFETY: the chunks lie within the run; the last one overlaps the one before it.
    unsafe {
        if !(8..=256).contains(&len) {
            return to.copy_from_nonoverlapping(from, len);
        }
        let mut done = 0;
        while done < len {
            let at = done.min(len - 8);
            to.add(at).copy_from_nonoverlapping(from.add(at), 8);
            done += 8;
        }
    }
}

/// Copies from a strip whose rows are adjacent to one whose columns are, in square blocks that
/// the compiler turns into shuffles.
///
/// # Safety
/// The strips are valid, of that layout, and do not overlap.
#[inline(always)]
unsafe fn transpose<T: Copy>(from: Strip, to: Strip, rows: usize, columns: usize) {
    const SIDE: usize = 4;
    let (whole_rows, whole_columns) = (rows / SIDE * SIDE, columns / SIDE * SIDE);
    // SAFETY: the blocks and the edges together are the tile.
    unsafe {
        for row in (0..whole_rows).step_by(SIDE) {
            for column in (0..whole_columns).step_by(SIDE) {
                let block: [[T; SIDE]; SIDE] =
                    std::array::from_fn(|j| from.at::<[T; SIDE]>(row, column + j).read());
                for i in 0..SIDE {
                    to.at::<[T; SIDE]>(row + i, column).write(block.map(|line| line[i]));
                }
            }
        }
        for row in 0..rows {
            for column in if row < whole_rows { whole_columns } else { 0 }..columns {
                to.at::<T>(row, column).write(from.at::<T>(row, column).read());
            }
        }
    }
}

/// The routine that combines a tile of `dtype` into totals of type `total`.
pub(in crate::cpu) fn reduction(reduction: Reduction, dtype: DType, total: DType) -> Routine {
    let op = reduction.binary();
    match (dtype, total) {
        (DType::F32, DType::F64) => {
            accumulate(reduction, |a: f32, b| a + b, |total: f64, x| total + f64::from(x))
        }
        _ => with_element!(dtype, T => specialise!(op: Binary in [Add, Max] => {
            accumulate(reduction, #[inline(always)] move |a, b| T::binary(op, a, b), #[inline(always)] move |a, b| T::binary(op, a, b))
        })),
    }
}

fn accumulate<S: Element, T: Element>(
    reduction: Reduction,
    combine: impl Fn(S, S) -> S + Copy + Send + Sync + 'static,
    add: impl Fn(T, S) -> T + Copy + Send + Sync + 'static,
) -> Routine {
    /// The independent partial results of a row. Fixed, so that every processor sums alike.
    const LANES: usize = 16;
    let identity = S::from_scalar(reduction.identity(S::DTYPE));
    Routine::new(
        [T::DTYPE, S::DTYPE, S::DTYPE, S::DTYPE],
        #[inline(always)]
        move |tile| {
            let totals = tile.strips[0];
            for row in 0..tile.rows {
                // SAFETY: `Routine::run` demands this layout, and the totals were initialised.
                unsafe {
                    let values = tile.read::<S>(0, row);
                    let update = |total: *mut T, x: S| total.write(add(total.read(), x));
                    if totals.column == 0 {
                        let (chunks, rest) = values.as_chunks::<LANES>();
                        let mut result = rest.iter().copied().fold(identity, combine);
                        if !chunks.is_empty() {
                            let mut lanes = [identity; LANES];
                            for chunk in chunks {
                                lanes = std::array::from_fn(
                                    #[inline(always)]
                                    |i| combine(lanes[i], chunk[i]),
                                );
                            }
                            for half in [8, 4, 2, 1] {
                                (0..half)
                                    .for_each(|i| lanes[i] = combine(lanes[i], lanes[half + i]));
                            }
                            result = combine(result, lanes[0]);
                        }
                        update(totals.at(row, 0), result);
                    } else if totals.column == size_of::<T>() as isize {
                        let start = totals.at::<T>(row, 0);
                        for (column, &x) in values.iter().enumerate() {
                            update(start.add(column), x);
                        }
                    } else {
                        values
                            .iter()
                            .enumerate()
                            .for_each(|(column, &x)| update(totals.at(row, column), x));
                    }
                }
            }
        },
    )
}
