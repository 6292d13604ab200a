//! Spotting the standard types through which data can change without `mut`.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::mpsc::{Receiver, Sender, SyncSender};
use std::sync::{Arc, LazyLock, Mutex, RwLock, atomic};
use std::thread::LocalKey;

/// A variable that a loop's body uses.
pub struct Inspect<'a, T: ?Sized>(pub &'a T);

impl<T: InteriorMutable + ?Sized> Inspect<'_, T> {
    /// Found before [`NotACell::is_cell`], if it applies.
    pub fn is_cell(&self) -> bool {
        true
    }
}

/// The answer for every other type.
pub trait NotACell {
    /// No.
    fn is_cell(&self) -> bool {
        false
    }
}

impl<T: ?Sized> NotACell for Inspect<'_, T> {}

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
