//! Operations whose kernel is Rust code on the host, which a back end calls and never looks into.

use std::any::Any;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use super::Type;
use crate::Error;

/// The definition of an [`Op::Host`](super::Op::Host). It runs on the thread that runs its graph.
pub trait Routine: Any + Send + Sync {
    /// The name in printed graphs and in errors.
    fn name(&self) -> &'static str;

    /// The type of the result for operands of these types.
    fn infer(&self, args: &[&Type]) -> Result<Type, Error>;

    /// The row-major bytes of the result, of type `result`, from those of the operands.
    fn run(&self, args: &[(&Type, &[u8])], result: &Type) -> Result<Vec<u8>, Error>;

    /// Whether the result is the one operand. Any other routine has a derivative only by
    /// [`with_vjp`](crate::with_vjp).
    fn is_identity(&self) -> bool;

    /// Whether `other` does the same.
    fn equals(&self, other: &dyn Any) -> bool;
}

/// A [`Routine`] that can be part of an operation.
#[derive(Clone)]
pub struct Host(pub Arc<dyn Routine>);

impl PartialEq for Host {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0.equals(&*other.0)
    }
}

impl Eq for Host {}

impl Hash for Host {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.name().hash(state);
    }
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}
