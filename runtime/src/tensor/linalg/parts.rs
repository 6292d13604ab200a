//! Diagonals and triangles.

use tracewright_graph::{ErrorKind, Scalar, Shape, Type};

use crate::tensor::{Tensor, fail};

impl Tensor {
    /// The elements whose position on axis `columns` is `offset` more than that on axis `rows`.
    /// Those two axes are removed, and the diagonal becomes the last.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([[0, 1, 2], [3, 4, 5]]);
    /// assert_eq!(x.diagonal(0, -2, -1).to_vec::<i32>(), [0, 4]);
    /// assert_eq!(x.diagonal(1, -2, -1).to_vec::<i32>(), [1, 5]);
    /// ```
    #[track_caller]
    pub fn diagonal(&self, offset: isize, rows: isize, columns: isize) -> Tensor {
        let axes = self.axes("diagonal", &[rows, columns]);
        let [height, width] = [axes[0], axes[1]].map(|axis| self.shape()[axis]);
        let skipped = offset.unsigned_abs();
        let (top, left) =
            if offset < 0 { (skipped.min(height), 0) } else { (0, skipped.min(width)) };
        let len = (height - top).min(width - left);
        let others = (0..self.rank()).filter(|axis| !axes.contains(axis));
        let x = self.permuted(&Vec::from_iter(others.chain(axes.iter().copied())));
        let last = self.rank() - 2;
        let shape = |tail: &[usize]| Shape::from(&[&x.shape()[..last], tail].concat()[..]);
        let flat = x.reshaped(shape(&[height * width]));
        let Some(before @ 1..) = len.checked_sub(1) else {
            return flat.sliced(last, len * (top * width + left), len);
        };
        // In rows that are one longer, the diagonal is a column. The last such row is incomplete.
        let (start, span) = (top * width + left, before * (width + 1));
        let skewed = flat.sliced(last, start, span).reshaped(shape(&[before, width + 1]));
        let column = skewed.sliced(last + 1, 0, 1).reshaped(shape(&[before]));
        Tensor::joined(&[column, flat.sliced(last, start + span, 1)], last)
    }

    /// Each matrix with zeros above its [`diagonal`](Self::diagonal) at `offset`.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([[1, 2], [3, 4]]);
    /// assert_eq!(x.tril(0).to_vec::<i32>(), [1, 0, 3, 4]);
    /// assert_eq!(x.triu(1).to_vec::<i32>(), [0, 2, 0, 0]);
    /// ```
    #[track_caller]
    pub fn tril(&self, offset: isize) -> Tensor {
        self.offsets("tril").le(offset as i64).select(self, self.zero())
    }

    /// Each matrix with zeros below its [`diagonal`](Self::diagonal) at `offset`.
    #[track_caller]
    pub fn triu(&self, offset: isize) -> Tensor {
        self.offsets("triu").ge(offset as i64).select(self, self.zero())
    }

    /// For each element of one matrix, its column less its row.
    #[track_caller]
    pub(super) fn offsets(&self, name: &str) -> Tensor {
        let _here = self.here();
        let &[.., rows, columns] = self.shape() else {
            fail(ErrorKind::Shape, format!("`{name}` needs two axes, but got {}", self.ty()))
        };
        Tensor::arange(columns) - Tensor::arange(rows).unsqueeze(1)
    }

    #[track_caller]
    fn zero(&self) -> Tensor {
        Tensor::filled(Scalar::Int(0), Type::scalar(self.dtype()))
    }
}
