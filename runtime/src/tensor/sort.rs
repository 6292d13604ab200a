//! Sorting. Ties keep their order, and NaN comes last in either direction.

use tracewright_graph::{ErrorKind, Op, Order};

use super::{Tensor, fail};

impl Tensor {
    /// The elements along `axis` from smallest to largest. Ties keep their order, and NaN is last.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([3, 1, 2]);
    /// assert_eq!(x.sort(0).to_vec::<i32>(), [1, 2, 3]);
    /// assert_eq!(x.argsort(0).to_vec::<i64>(), [1, 2, 0]);
    /// ```
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Tensor {
        self.take_along(self.ranked("sort", Order::Ascending, axis, None), axis)
    }

    /// As [`sort`](Self::sort), from largest to smallest. NaN is still last.
    #[track_caller]
    pub fn sort_descending(&self, axis: isize) -> Tensor {
        self.take_along(self.ranked("sort_descending", Order::Descending, axis, None), axis)
    }

    /// The i64 positions along `axis` from which [`sort`](Self::sort) takes its elements.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Tensor {
        self.ranked("argsort", Order::Ascending, axis, None)
    }

    /// The same for [`sort_descending`](Self::sort_descending).
    #[track_caller]
    pub fn argsort_descending(&self, axis: isize) -> Tensor {
        self.ranked("argsort_descending", Order::Descending, axis, None)
    }

    /// The first `k` elements of [`sort_descending`](Self::sort_descending), and their positions.
    /// The other elements are not sorted.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let (values, positions) = Tensor::from([5, 9, 2, 9]).top_k(3, -1);
    /// assert_eq!(values.to_vec::<i32>(), [9, 9, 5]);
    /// assert_eq!(positions.to_vec::<i64>(), [1, 3, 0]);
    /// ```
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: isize) -> (Tensor, Tensor) {
        let positions = self.ranked("top_k", Order::Descending, axis, Some(k));
        (self.take_along(&positions, axis), positions)
    }

    /// The positions of the first `count` elements in `order`, or of all.
    #[track_caller]
    fn ranked(&self, name: &str, order: Order, axis: isize, count: Option<usize>) -> Tensor {
        let extent = self.shape()[self.axis(name, axis)];
        let count = count.unwrap_or(extent);
        if count > extent {
            let ty = self.ty();
            let message = format!("`{name}` cannot take {count} elements from axis {axis} of {ty}");
            fail(ErrorKind::Shape, message);
        }
        Tensor::apply(Op::Argsort(order, count), &[&self.transpose(axis, -1)]).transpose(axis, -1)
    }
}
