//! The bound on loops that have none of their own.

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use tracewright_graph::{ErrorKind, Op, Scalar};

use crate::Tensor;

static STEP_LIMIT: AtomicI64 = AtomicI64::new(10_000_000);

/// Sets how many steps a `while` on a tensor, or a `scan` of an endless range, may take before it
/// fails with [`ErrorKind::Limit`]. It is ten million until this is called, and at least one.
///
/// The limit is for the whole process. Each call of a model reads it, so nothing is compiled again.
///
/// ```
/// use tracewright::{ErrorKind, prelude::*, set_step_limit};
///
/// #[model]
/// fn count_down(mut n: Tensor) -> Tensor {
///     while n > 0 {
///         n -= 1;
///     }
///     n
/// }
///
/// assert!(count_down::try_call(Tensor::from(101)).is_ok());
/// set_step_limit(100);
/// assert!(count_down::try_call(Tensor::from(100)).is_ok());
/// assert_eq!(count_down::try_call(Tensor::from(101)).unwrap_err().kind(), ErrorKind::Limit);
/// ```
pub fn set_step_limit(steps: usize) {
    STEP_LIMIT.store(i64::try_from(steps).unwrap_or(i64::MAX).max(1), Relaxed);
}

pub(crate) fn step_limit() -> Scalar {
    Scalar::Int(STEP_LIMIT.load(Relaxed))
}

/// A loop's flag `more`, which fails if it asks for a step past the limit.
///
/// On the flag, the check is as live as the loop is, under any transform.
#[track_caller]
pub(super) fn limited(more: &Tensor, position: &Tensor) -> Tensor {
    let message = "this loop has not ended within the step limit; see that its condition can \
                   become false, or raise the limit with `set_step_limit`";
    let holds = !more | (position + 1).lt(crate::trace::step_limit());
    Tensor::apply(Op::Check(ErrorKind::Limit, message.into()), &[more, &holds])
}
