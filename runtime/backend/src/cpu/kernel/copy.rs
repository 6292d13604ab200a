//! The routine that moves a tile from one layout to another.

use tracewright_graph::DType;

use super::tile::{Routine, Strip};
use crate::Element;

/// The routine that copies between any two layouts.
pub(in crate::cpu) fn copy(dtype: DType) -> Routine {
    match dtype.size() {
        1 => copy_as::<u8>(),
        2 => copy_as::<half::f16>(),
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
