//! The one error type, and the source positions that it reports.

use std::fmt;
use std::panic::Location;
use std::sync::Arc;

/// Where in the user's program an operation was written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The file, line and column.
    pub location: Option<&'static Location<'static>>,
    /// The models that were being traced, outermost first, joined by `/`.
    pub scope: Option<Arc<str>>,
}

/// The kind of mistake behind an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Shapes or axes do not fit the operation.
    Shape,
    /// Element types do not fit the operation.
    DType,
    /// An index or a step count is out of range.
    Index,
    /// An operation has no result for its operands, as in an integer division by zero.
    Arithmetic,
    /// A size or a number of steps is past what can be run.
    Limit,
    /// A condition that the program checks does not hold.
    Check,
    /// A device cannot be used, has failed, or is not that of the other operands.
    Device,
    /// The code cannot be traced as it is written.
    Trace,
}

/// A mistake found while tracing or running, with the place in the user's program that made it.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<Details>);

#[derive(Clone, PartialEq, Eq)]
struct Details {
    kind: ErrorKind,
    message: String,
    origin: Origin,
}

impl Error {
    #[doc(hidden)]
    #[cold]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Details { kind, message: message.into(), origin: Origin::default() }))
    }

    /// Blames `origin`, unless a place is already known.
    #[doc(hidden)]
    #[must_use]
    pub fn at(mut self, origin: &Origin) -> Self {
        if self.0.origin.location.is_none() {
            self.0.origin = origin.clone();
        }
        self
    }

    /// Puts `context` before the message.
    #[doc(hidden)]
    #[must_use]
    pub fn within(mut self, context: &str) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// The kind of mistake.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// What went wrong, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The user's file and line.
    pub fn location(&self) -> Option<&'static Location<'static>> {
        self.0.origin.location
    }

    /// The models that were running, outermost first, joined by `/`.
    pub fn scope(&self) -> Option<&str> {
        self.0.origin.scope.as_deref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        if let Some(location) = self.location() {
            write!(f, "\n  at {location}")?;
        }
        if let Some(scope) = self.scope() {
            write!(f, "\n  in {scope}")?;
        }
        Ok(())
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it is the readable one.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} error: {self}", self.kind())
    }
}

impl std::error::Error for Error {}

/// The faults that only show when a graph runs, worded once for every back end.
#[doc(hidden)]
impl Error {
    pub fn division_by_zero() -> Self {
        Self::new(ErrorKind::Arithmetic, "integer division by zero")
    }

    pub fn index_out_of_range(op: &str, index: i64, axis: usize, shape: &[usize]) -> Self {
        let also = if op == "take" { " (or `at`)" } else { "" };
        let message =
            format!("`{op}`{also}: index {index} is out of range for axis {axis} of {shape:?}");
        Self::new(ErrorKind::Index, message)
    }

    pub fn out_of_memory(bytes: usize) -> Self {
        Self::new(ErrorKind::Limit, format!("cannot allocate {bytes} bytes"))
    }
}
