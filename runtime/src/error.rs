//! How an [`Error`] leaves an operation: as a panic, or as a value that [`catch`] returns.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use tracewright_graph::{Error, ErrorKind};

use crate::trace;

thread_local! {
    static CATCHING: Cell<bool> = const { Cell::new(false) };
}

/// Runs `f`, and returns the first Tracewright error in it instead of panicking.
///
/// A caught error prints nothing. Other panics pass through, and so does every error in a program
/// built with `panic = "abort"`.
pub fn catch<R>(f: impl FnOnce() -> R) -> Result<R, Error> {
    let outer = CATCHING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(f));
    CATCHING.set(outer);
    outcome.map_err(|payload| match payload.downcast::<Error>() {
        Ok(error) => *error,
        Err(other) => panic::resume_unwind(other),
    })
}

/// Reports `error`, at the caller's line unless it already has a place.
#[cold]
#[track_caller]
pub(crate) fn raise(error: Error) -> ! {
    let error = error.at(&trace::origin());
    if CATCHING.get() && cfg!(panic = "unwind") {
        // Unlike `panic!`, this does not run the hook that prints.
        panic::resume_unwind(Box::new(error));
    }
    panic!("{error}")
}

/// Reports code that cannot be traced as it is written.
#[cold]
#[track_caller]
pub(crate) fn refuse(message: impl Into<String>) -> ! {
    raise(Error::new(ErrorKind::Trace, message))
}

/// `unwrap`, through [`raise`].
pub(crate) trait OrRaise<T> {
    #[track_caller]
    fn or_raise(self) -> T;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self) -> T {
        match self {
            Ok(value) => value,
            Err(error) => raise(error),
        }
    }
}
