//! The path of models that this thread is inside, for errors and for nodes.

use std::cell::RefCell;
use std::panic::Location;
use std::sync::Arc;

use tracewright_graph::Origin;

thread_local! {
    static PATH: RefCell<Option<Arc<str>>> = const { RefCell::new(None) };
}

/// The result of `f`, whose operations have `name` on their scope path, as those of a model have its
/// name. Errors show the path, and [`Graph::scope`](crate::Graph::scope) finds nodes by it.
pub fn scope<R>(name: &str, f: impl FnOnce() -> R) -> R {
    let _scope = Scope::enter(name);
    f()
}

/// Keeps a name on the scope path until it is dropped.
pub struct Scope {
    outer: Option<Arc<str>>,
}

impl Scope {
    pub(crate) fn enter(name: &str) -> Self {
        let path = PATH.with_borrow(|outer| match outer {
            Some(outer) => format!("{outer}/{name}").into(),
            None => name.into(),
        });
        Self { outer: PATH.replace(Some(path)) }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        PATH.set(self.outer.take());
    }
}

/// The caller's line, in the current scope.
#[track_caller]
pub(crate) fn origin() -> Origin {
    Origin { location: Some(Location::caller()), scope: PATH.with_borrow(Clone::clone) }
}
