//! A tile of a fused kernel, and a routine that runs on one.
//!
//! Each routine is a plain loop over a scalar function. The compiler vectorises it once for each
//! instruction set, and the best one that the processor has is chosen when the plan is made.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use pulp::{Arch, Simd, WithSimd};
use tracewright_graph::DType;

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
    pub unsafe fn read<T>(&self, index: usize, row: usize) -> &[T] {
        // SAFETY: the caller's.
        unsafe { from_raw_parts(self.strips[1 + index].at(row, 0), self.columns) }
    }

    /// Sets each element of a row of the target.
    ///
    /// # Safety
    /// The target has room for `T`s side by side, and overlaps no argument.
    #[inline(always)]
    pub unsafe fn write<T>(&self, row: usize, value: impl Fn(usize) -> T) {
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
    pub(super) fn new(
        dtypes: [DType; 4],
        code: impl Fn(&Tile) + Copy + Send + Sync + 'static,
    ) -> Self {
        let arch = Arch::new();
        let code = move |tile: &Tile| arch.dispatch(Vectorised(code, tile));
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

/// A call that is inlined into code for each instruction set. Given a closure, `pulp` would call it
/// through a shim that is compiled for the baseline alone.
pub(super) struct Vectorised<F, A>(pub F, pub A);

impl<F: Fn(A), A> WithSimd for Vectorised<F, A> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, _: S) {
        (self.0)(self.1);
    }
}
