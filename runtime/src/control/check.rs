//! Assertions on values that are known only when a model runs.

use tracewright_graph::{DType, ErrorKind, Op};

use crate::Tensor;
use crate::tensor::fail;

impl Tensor {
    /// This tensor, if every element of `condition` is true. Otherwise the call fails with
    /// [`ErrorKind::Check`], `message` and the caller's line.
    ///
    /// In a model, the check runs when the returned tensor or its derivative is computed. If
    /// nothing depends on either, it is dead code like any other operation.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// #[model]
    /// fn deviation(variance: &Tensor) -> Tensor {
    ///     variance.check(variance >= 0.0, "a variance is negative").sqrt()
    /// }
    ///
    /// assert_eq!(deviation(&Tensor::from([4.0])).item::<f64>(), 2.0);
    /// let error = deviation::try_call(&Tensor::from([-4.0])).unwrap_err();
    /// assert_eq!(error.message(), "a variance is negative");
    /// ```
    #[must_use = "only the tensor that this returns is checked"]
    #[track_caller]
    pub fn check(&self, condition: impl Into<Tensor>, message: &str) -> Tensor {
        let condition = condition.into();
        if condition.dtype() != DType::Bool {
            fail(ErrorKind::DType, format!("`check` needs bools, but got {}", condition.ty()));
        }
        let check = Op::Check(ErrorKind::Check, message.into());
        Tensor::apply(check, &[self, &condition.all()]).with_weak(self.is_weak())
    }
}
