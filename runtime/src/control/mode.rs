//! The two modes of a construct, which its condition's type picks.
//!
//! One expansion serves both. [`Native`] and [`Traced`] have the same methods, and those that only
//! the other mode reaches return `!`. So for a `bool` all the tracing is dead code, which the
//! borrow checker passes over, and which needs nothing of the user's types.

use std::marker::PhantomData;

use super::variables::{Carried, Variables};
use super::{Arm, Branch, Inspect};
use crate::Tree;

/// The mode of plain Rust.
#[derive(Clone, Copy, Default)]
pub struct Native;

/// The mode of a construct that is recorded.
#[derive(Clone, Copy, Default)]
pub struct Traced;

/// The type of an `if`, which carries what its context expects into the first arm.
pub struct Expected<T>(PhantomData<fn(T) -> T>);

/// Stands for an arm's value, which the [`Branch`] holds.
pub struct Given<T>(PhantomData<T>);

/// Ends a path that the expansion never takes.
pub fn never() -> ! {
    unreachable!("`#[model]` expanded to a path that should be dead")
}

impl<T> Default for Expected<T> {
    fn default() -> Self {
        Self(PhantomData)
    }
}

impl<T> Expected<T> {
    /// Gives a dead arm the type.
    pub fn value(&self) -> T {
        never()
    }

    /// The value of `&&` or `||` when its left operand decides it.
    #[inline]
    pub fn decided(&self, value: bool) -> T
    where
        T: From<bool>,
    {
        value.into()
    }
}

/// The mode of a loop that a jump from traced code can go to.
#[diagnostic::on_unimplemented(
    message = "this jump depends on a tensor, but its `while` has a `bool` condition",
    note = "a `while` on a `bool` runs while tracing, when no tensor has a value; keep its counter \
            in a `Tensor`, or write `for .. in scan(..)`"
)]
pub trait TracedLoop {}

impl TracedLoop for Traced {}

// Each method is described on `Traced`.
#[allow(missing_docs)]
impl Native {
    #[inline]
    pub fn traced(self) -> bool {
        false
    }

    pub fn only_traced(self) -> ! {
        never()
    }

    #[inline]
    pub fn only_native(self) {}

    pub fn jumps_to<Mode>(self, _: Mode) {}

    #[inline]
    pub fn keep<T>(self, place: T) -> T {
        place
    }

    pub fn copy<T: ?Sized>(self, _: &T) -> ! {
        never()
    }

    #[inline]
    pub fn give<T>(self, value: T, _: &mut Branch) -> T {
        value
    }

    pub fn give_nothing(self) -> ! {
        never()
    }

    #[inline]
    pub fn expect<T>(self, _: &Expected<T>, value: T) -> T {
        value
    }

    #[inline]
    pub fn join<T>(self, value: T, _: &mut Branch) -> T {
        value
    }

    pub fn inspect<T: ?Sized>(self, _: &T) -> Inspect<'static, Self> {
        never()
    }

    pub fn mutable<T: ?Sized>(self, _: &mut Variables, _: &str, _: &mut T) {}

    pub fn lend<T>(self, _: &mut Variables, _: &str, _: T) {}

    pub fn watch<T: ?Sized>(self, _: &mut Variables, _: &str, _: &T) {}

    pub fn watch_through<T: ?Sized>(self, _: &mut Variables, _: &str, _: &T) {}
}

impl Traced {
    /// Whether this is the mode.
    pub fn traced(self) -> bool {
        true
    }

    /// Starts code that only this mode reaches.
    pub fn only_traced(self) {}

    /// Starts code that only the other mode reaches.
    pub fn only_native(self) -> ! {
        never()
    }

    /// Compiles only if a jump out of this construct can go to a loop of that mode.
    pub fn jumps_to<Mode: TracedLoop>(self, _: Mode) {}

    /// An arm that is only a place, in plain Rust, which moves it.
    pub fn keep<T>(self, _: T) -> ! {
        never()
    }

    /// The same when traced, where the other arm may still need it.
    pub fn copy<T: Arm + ?Sized>(self, place: &T) -> T::Tree {
        place.to_arm()
    }

    /// Ends an arm with its value.
    pub fn give<T: Arm>(self, value: T, branch: &mut Branch) -> Given<T::Tree> {
        branch.value = Some(Box::new(value.to_arm()));
        Given(PhantomData)
    }

    /// Ends an arm that has jumped.
    pub fn give_nothing<T>(self) -> Given<T> {
        Given(PhantomData)
    }

    /// Ties the first arm to the type of the `if`.
    pub fn expect<T>(self, _: &Expected<T>, value: Given<T>) -> Given<T> {
        value
    }

    /// The value of the `if`.
    pub fn join<T: Tree>(self, _: Given<T>, branch: &mut Branch) -> T {
        branch.value.take().expect("some arm ends, or the expansion has jumped").duplicate_as()
    }

    /// Asks about a variable's type.
    pub fn inspect<T: ?Sized>(self, variable: &T) -> Inspect<'_, T> {
        Inspect(variable)
    }

    /// Lists a variable that the code may change.
    pub fn mutable<T: Carried + ?Sized>(
        self,
        variables: &mut Variables,
        path: &'static str,
        variable: &mut T,
    ) {
        variables.mutable(path, variable);
    }

    /// The same, for a variable that is itself a `&mut`, and so is borrowed again by being passed.
    pub fn lend<T: Carried + ?Sized>(
        self,
        variables: &mut Variables,
        path: &'static str,
        variable: &mut T,
    ) {
        variables.mutable(path, variable);
    }

    /// Lists a variable that the code must not change.
    pub fn watch<T: Carried + ?Sized>(
        self,
        variables: &mut Variables,
        path: &'static str,
        variable: &T,
    ) {
        variables.watch(path, variable.save());
    }

    /// The same, for a variable that is a `&mut`.
    pub fn watch_through<T: Carried + ?Sized>(
        self,
        variables: &mut Variables,
        path: &'static str,
        variable: &&mut T,
    ) {
        variables.watch(path, T::save(variable));
    }
}
