//! Questions about a variable's type, which the macro cannot see.
//!
//! An inherent method is found first if it applies, and otherwise that of [`Unremarkable`]. A yes is
//! [`Traced`], which brings to life the code that lists the variable.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, SyncSender};
use std::sync::{Arc, LazyLock, Mutex, RwLock, atomic};
use std::thread::LocalKey;

use super::{Carried, Native, Traced};
use crate::error::refuse;

/// A variable that traced code uses.
pub struct Inspect<'a, T: ?Sized>(pub(super) &'a T);

impl<T: InteriorMutable + ?Sized> Inspect<'_, T> {
    /// Refuses the standard types through which data can change without `mut`.
    #[track_caller]
    pub fn refuse_cell(&self, name: &str) {
        refuse(format!(
            "this code uses `{name}`, through which it could change host data, but it is traced \
             once however often it runs; use `{name}` outside the `scan`, `if` or `while`"
        ));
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
    /// It is no cell.
    fn refuse_cell(&self, _name: &str) {}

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

pub trait InteriorMutable {}

// Its elements can be written through although it is not declared `mut`.
impl<T: ?Sized, const N: usize> InteriorMutable for [&mut T; N] {}

macro_rules! interior_mutable {
    (cells: $($Cell:ty),*; atomics: $($Atomic:ident),*; holders: $($Holder:ty),*;) => {
        $(impl<T> InteriorMutable for $Cell {})*
        $(impl InteriorMutable for atomic::$Atomic {})*
        $(impl<T: InteriorMutable> InteriorMutable for $Holder {})*
    };
}

interior_mutable! {
    cells: Cell<T>, RefCell<T>, OnceCell<T>, Mutex<T>, RwLock<T>, Sender<T>, SyncSender<T>,
        Receiver<T>;
    atomics: AtomicBool, AtomicU8, AtomicU16, AtomicU32, AtomicU64, AtomicUsize, AtomicI8,
        AtomicI16, AtomicI32, AtomicI64, AtomicIsize;
    holders: &T, Box<T>, Rc<T>, Arc<T>, LazyLock<T>, LocalKey<T>;
}
