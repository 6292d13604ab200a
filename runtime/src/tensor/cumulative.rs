//! Running sums and products.

use tracewright_graph::{Op, Product, Scalar};

use super::Tensor;

impl Tensor {
    /// The sum of each element and those before it along `axis`. That of integers or bools is an
    /// i64. The running total of f32 is kept in f64.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// assert_eq!(Tensor::from([1, 2, 3, 4]).cumsum(0).to_vec::<i64>(), [1, 3, 6, 10]);
    /// ```
    #[track_caller]
    pub fn cumsum(&self, axis: isize) -> Tensor {
        Tensor::apply(Op::Cumsum(self.axis("cumsum", axis)), &[&self.widened()])
    }

    /// As [`cumsum`](Self::cumsum), for the product. Its derivatives divide by nothing, so they are
    /// right at zeros.
    #[track_caller]
    pub fn cumprod(&self, axis: isize) -> Tensor {
        let _here = self.here();
        let (x, axis) = (self.widened(), self.axis("cumprod", axis));
        let Some(later @ 1..) = x.shape()[axis].checked_sub(1) else { return x };
        let links = x.sliced(axis, 1, later);
        // Adding −0 changes no number, not even a zero's sign.
        let nothing = Tensor::filled(Scalar::Float(-0.0), links.ty().clone());
        let terms = Tensor::joined(&[x.sliced(axis, 0, 1), nothing], axis);
        Tensor::apply(Op::Recurrence(axis, Product::Ieee), &[&links, &terms])
    }
}
