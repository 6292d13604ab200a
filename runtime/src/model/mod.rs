//! What `#[model]` expands to: tracing a function once, and running its plan ever after.

mod arguments;
mod budget;
mod cache;
mod call;
mod churn;
mod companions;
mod compiled;
mod operators;
mod settings;
mod shapes;
pub(crate) mod unused;

use std::fmt;

pub(crate) use arguments::Arguments;
pub use arguments::{Moved, Mutable, Optional, Shared};
pub use budget::memory_limit;
pub use cache::set_cache_limit;
pub use call::{call, plainly, plans_for_gpu};
pub(crate) use call::{call_on_owned, trace_without_values};
pub use companions::{Marked, graph, value_and_grad, vjp};
pub(crate) use compiled::{Traced, bind_captures};
pub use operators::{Pair, TensorPair, operand};
pub(crate) use settings::{Lowering, Settings};
pub use shapes::{Extent, Shapes};

use crate::trace::Scope;

/// The names in a model's declaration, for messages.
pub struct Signature {
    /// The full name of `Self`, for a method.
    pub owner: Option<&'static str>,
    /// The function's name.
    pub name: &'static str,
    /// Its parameters' names.
    pub parameters: &'static [&'static str],
}

impl Signature {
    /// Puts the model on the scope path.
    pub fn enter(&self) -> Scope {
        Scope::enter(&self.to_string())
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(owner) = self.owner {
            let path = owner.split('<').next().unwrap_or(owner);
            write!(f, "{}::", path.rsplit("::").next().unwrap_or(path))?;
        }
        f.write_str(self.name)
    }
}
