//! Making graphs: the builder that tracing uses as it is, and the expressions that passes use.

mod builder;
mod excerpt;
mod expr;
mod fold;
mod nest;
mod region;
mod renaming;
mod replay;

pub use builder::{Body, Builder, Var, Vars};
pub use excerpt::Excerpt;
pub(crate) use expr::Expr;
pub(crate) use nest::function;
pub use region::RegionKind;
pub use renaming::Renaming;
pub(crate) use replay::Replay;
