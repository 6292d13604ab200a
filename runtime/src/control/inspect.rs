//! Questions about a variable's type, which the macro cannot see.
//!
//! An inherent method is found first if it applies, and otherwise that of [`Unremarkable`]. A yes is
//! [`Traced`], which brings to life the code that lists the variable.

use super::{Carried, Native, Traced};
use crate::error::refuse;

/// A variable that traced code uses.
pub struct Inspect<'a, T: ?Sized>(pub(super) &'a T);

/// Parts of the names of the standard types through which data can change without `mut`.
const CELLS: [&str; 6] = [
    "core::cell::",
    "::Mutex<",
    "::RwLock<",
    "std::sync::mpsc::",
    "core::sync::atomic::Atomic",
    "[&mut ",
];

impl<T: ?Sized> Inspect<'_, T> {
    /// Refuses a type that is or holds one of them. It goes by the type's name, because asking
    /// for a trait of `Vec<_>` would decide an element type that is still being inferred.
    #[track_caller]
    pub fn refuse_cell(&self, name: &str) {
        if CELLS.iter().any(|cell| std::any::type_name::<T>().contains(cell)) {
            refuse(format!(
                "this code uses `{name}`, through which it could change host data, but it is traced \
                 once however often it runs; use `{name}` outside the `scan`, `if` or `while`"
            ));
        }
    }
}

impl<T: ?Sized> Inspect<'_, &mut T> {
    /// Whether it is a `&mut`.
    pub fn is_lent(&self) -> Traced {
        Traced
    }
}

impl<T: Carried + ?Sized> Inspect<'_, T> {
    /// Whether it can be saved.
    pub fn is_carried(&self) -> Traced {
        Traced
    }
}

/// The answers for every other type.
pub trait Unremarkable {
    /// No.
    fn is_lent(&self) -> Native {
        Native
    }

    /// No.
    fn is_carried(&self) -> Native {
        Native
    }
}

impl<T: ?Sized> Unremarkable for Inspect<'_, T> {}
