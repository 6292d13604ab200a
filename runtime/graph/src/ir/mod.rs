//! What a graph is made of: types, operations, their rules, and the checked and printed forms.

mod attribute;
mod control;
mod cost;
mod cube_load;
mod elementwise;
mod gamma;
mod graph;
mod host;
mod infer;
mod named;
mod op;
mod print;
mod scalar;
mod scalar_code;
mod types;
mod verify;

pub use attribute::Attribute;
pub use control::{Branch, Call, Direction, Loop, Roles, Rule, Span};
pub use elementwise::{Binary, Compare, Unary, mix};
pub use gamma::{BERNOULLI, MAX_POLYGAMMA_ORDER, digamma_near_root};
pub use graph::{Graph, Node, Value};
pub use host::{Host, Routine};
pub(crate) use named::{get_all, set_all};
pub use op::{Op, Order, Product, Reduction, Sliding, Triangle, Update};
pub use scalar::Scalar;
pub use types::{Axes, DType, Shape, Type};
