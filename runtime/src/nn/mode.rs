//! Training and evaluation modes, which layers such as dropout tell apart.

use std::cell::Cell;

use crate::error::refuse;

/// What this thread's layers are being run for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// None has been chosen, which means evaluation.
    Unchosen,
    /// None has been chosen, and a derivative is being taken, so either could be meant.
    Ambiguous,
    Training,
    Evaluation,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Unchosen) };
}

impl Mode {
    #[inline]
    pub fn current() -> Self {
        MODE.get()
    }

    /// Runs `f` in this mode, unless the user has chosen one.
    pub fn by_default<R>(self, f: impl FnOnce() -> R) -> R {
        match Self::current() {
            Self::Unchosen | Self::Ambiguous => self.during(f),
            Self::Training | Self::Evaluation => f(),
        }
    }

    fn during<R>(self, f: impl FnOnce() -> R) -> R {
        struct Restore(Mode);

        impl Drop for Restore {
            fn drop(&mut self) {
                MODE.set(self.0);
            }
        }

        let _restore = Restore(MODE.replace(self));
        f()
    }
}

/// Runs `f` in training mode, in which dropout drops and batch norm uses the batch's statistics.
///
/// An optimiser's `minimize` does this by itself. A model is compiled once for each mode.
///
/// ```
/// use tracewright::prelude::*;
///
/// assert!(training(is_training) && !is_training());
/// assert!(!training(|| evaluation(is_training)));
/// ```
pub fn training<R>(f: impl FnOnce() -> R) -> R {
    Mode::Training.during(f)
}

/// Runs `f` in evaluation mode, even inside or around an optimiser's `minimize`.
pub fn evaluation<R>(f: impl FnOnce() -> R) -> R {
    Mode::Evaluation.during(f)
}

/// Whether this code runs in training mode. It is an error to ask while a derivative is being taken
/// with no mode chosen.
#[track_caller]
pub fn is_training() -> bool {
    if Mode::current() == Mode::Ambiguous {
        refuse(
            "this layer differs between training and evaluation, and is being differentiated with \
             no mode chosen; wrap the call in `training(|| ..)` or `evaluation(|| ..)`",
        );
    }
    Mode::current() == Mode::Training
}
