//! The routine that adds a tile to the totals of a reduction.

use tracewright_graph::{Binary, DType, Reduction};

use super::arithmetic::{Arithmetic, specialise};
use super::tile::Routine;
use crate::Element;
use crate::array::with_element;

/// The routine that combines a tile of `dtype` into totals of type `total`.
pub(in crate::cpu) fn reduction(reduction: Reduction, dtype: DType, total: DType) -> Routine {
    let op = reduction.binary();
    match (dtype, total) {
        (DType::F32, DType::F64) => {
            accumulate(reduction, |a: f32, b| a + b, |total: f64, x| total + f64::from(x))
        }
        _ => with_element!(dtype, T => specialise!(op: Binary in [Add, Max, Min] => {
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
