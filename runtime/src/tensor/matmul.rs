//! The matrix product.

use tracewright_graph::{ErrorKind, Op, Product, Shape};

use super::promote::{broadcast, decided_dtype};
use super::{Tensor, fail};

impl Tensor {
    /// The matrix product over the last two axes, as NumPy's `matmul`: leading axes broadcast, a
    /// vector on the left is a row, one on the right is a column, and the result lacks that axis.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let a = Tensor::from([[1.0, 2.0], [3.0, 4.0]]);
    /// assert_eq!(a.matmul(Tensor::from([1.0, 1.0])).to_vec::<f64>(), [3.0, 7.0]);
    /// assert_eq!(Tensor::ones([5, 1, 2, 3]).matmul(Tensor::ones([4, 3, 6])).shape(), [5, 4, 2, 6]);
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: impl Into<Tensor>) -> Tensor {
        product(self, &other.into())
    }
}

#[track_caller]
fn product(a: &Tensor, b: &Tensor) -> Tensor {
    let (left, rows, k) = match *a.shape() {
        [ref batch @ .., m, k] => (batch, Some(m), k),
        [k] => (&[][..], None, k),
        [] => mismatch(a, b, "a scalar has no rows or columns, so use `*`"),
    };
    let (right, depth, columns) = match *b.shape() {
        [ref batch @ .., k, n] => (batch, k, Some(n)),
        [k] => (&[][..], k, None),
        [] => mismatch(a, b, "a scalar has no rows or columns, so use `*`"),
    };
    if k != depth {
        mismatch(a, b, &format!("the left has {k} columns and the right has {depth} rows"));
    }
    let Some(batch) = broadcast(left, right) else {
        mismatch(a, b, "their leading axes do not broadcast")
    };
    let dtype = decided_dtype("matmul", &[a, b]).unwrap_or_else(|widest| widest);
    let (a, b) = (a.cast(dtype), b.cast(dtype));
    let (m, n) = (rows.unwrap_or(1), columns.unwrap_or(1));
    let batched = |matrix: [usize; 2]| Shape::from_iter(batch.iter().copied().chain(matrix));
    let (a, b) = match right.iter().all(|&extent| extent == 1) {
        // Every matrix meets the same one, so all their rows make one large product.
        true => (a.reshaped([batch.elements() * m, k].into()), b.reshaped([k, n].into())),
        false => (a.stretched("matmul", &batched([m, k])), b.stretched("matmul", &batched([k, n]))),
    };
    let result = Tensor::apply(Op::Matmul(Product::Ieee), &[&a, &b]);
    result.reshaped(batch.iter().copied().chain(rows).chain(columns).collect())
}

#[track_caller]
fn mismatch(a: &Tensor, b: &Tensor, reason: &str) -> ! {
    fail(ErrorKind::Shape, format!("`matmul` cannot multiply {} by {}: {reason}", a.ty(), b.ty()))
}
