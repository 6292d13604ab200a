//! Telling a `bool` from a tensor, by type, wherever Rust wants a condition.

use tracewright_graph::{DType, ErrorKind};

use super::mode::{Native, Traced};
use crate::Tensor;
use crate::tensor::fail;

/// The condition of an `if` or a `while`, or an operand of `&&` or `||`.
///
/// For a `bool` the methods are inherent, so they are tried first, and an undecided type is
/// inferred as in plain Rust.
pub struct Test<C>(pub C);

/// A condition's value.
pub enum Condition {
    Host(bool),
    /// A bool scalar.
    Tensor(Tensor),
}

impl Condition {
    /// Whether the code that it guards is entered.
    #[inline]
    pub fn admits(&self) -> bool {
        !matches!(self, Self::Host(false))
    }
}

impl Test<bool> {
    /// The mode of the construct, and the condition.
    #[inline]
    pub fn split(self) -> (Native, Condition) {
        (Native, Condition::Host(self.0))
    }

    /// The right operand of `&&` or `||`.
    #[inline]
    pub fn operand(self) -> bool {
        self.0
    }
}

#[diagnostic::on_unimplemented(
    message = "a condition must be a `bool` or a `Tensor`, not `{Self}`"
)]
pub trait TensorCondition: Into<Tensor> {}

impl TensorCondition for Tensor {}
impl TensorCondition for &Tensor {}

/// The methods of [`Test`] for anything but a `bool`.
pub trait TensorTest<C>: Sized {
    /// The mode of the construct, and the condition.
    #[track_caller]
    fn split(self) -> (Traced, Condition)
    where
        C: TensorCondition,
    {
        (Traced, Condition::Tensor(self.operand()))
    }

    /// The right operand of `&&` or `||`.
    #[track_caller]
    fn operand(self) -> Tensor
    where
        C: TensorCondition;
}

impl<C> TensorTest<C> for Test<C> {
    fn operand(self) -> Tensor
    where
        C: TensorCondition,
    {
        scalar_bool(self.0.into())
    }
}

#[track_caller]
fn scalar_bool(condition: Tensor) -> Tensor {
    let ty = condition.ty();
    let (kind, remedy) = match (ty.dtype, ty.shape.is_empty()) {
        (DType::Bool, true) => return condition,
        (DType::Bool, false) => (
            ErrorKind::Shape,
            "branch for each row under `vmap`, choose each element with `mask.select(a, b)`, \
             combine masks with `&` and `|`, or reduce one with `any` or `all`",
        ),
        _ => (ErrorKind::DType, "compare it with something, as in `x != 0`"),
    };
    fail(kind, format!("a condition must be a bool scalar, but this is {ty}; {remedy}"))
}

/// The condition of an `if` or a `while` that holds something that cannot be traced.
#[diagnostic::on_unimplemented(
    message = "this condition must be a `bool`, not `{Self}`",
    label = "what depends on this cannot be traced",
    note = "code under a tensor condition is traced once, whatever the condition's value, so it \
            cannot hold `return`, `?`, `.await`, `unsafe`, printing, a panic, a `let` condition, \
            a jump out of a plain loop or in a macro, or an arm that borrows a temporary",
    note = "give the result as the value of an `if` with an `else`, fail with `x.check(..)`, and \
            make a loop that a tensor ends a `for .. in scan(..)` or a `while` on a tensor"
)]
pub trait HostCondition {
    fn holds(self) -> bool;
}

impl HostCondition for bool {
    fn holds(self) -> bool {
        self
    }
}

/// Returns a `bool`, and explains why anything else does not compile.
#[inline]
pub fn condition(condition: impl HostCondition) -> bool {
    condition.holds()
}
