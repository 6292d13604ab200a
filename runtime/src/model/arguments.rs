//! A model's arguments, as a list `(first, (second, ()))` of the ways that they are passed.
//!
//! The body never sees the caller's values. It gets duplicates whose tensors are traced, lent to
//! it in the types that it declared.

use std::borrow::{Borrow, BorrowMut};

use smallvec::SmallVec;

use crate::Tensor;
use crate::trace::Cell;
use crate::tree::walk::{Reach, Visitor, Walk};
use crate::tree::{AnyTree, Referent, Tree, entries, walk_option};

/// An argument of type `&T`.
pub struct Shared<'a, T: Referent + ?Sized>(pub &'a T);

/// An argument of type `&mut T`.
pub struct Mutable<'a, T: Referent + ?Sized>(pub &'a mut T);

/// An argument of type `Option<&T>`.
pub struct Optional<'a, T: Referent + ?Sized>(pub Option<&'a T>);

/// An argument that is passed by value.
pub struct Moved<T: Tree>(pub T);

/// One of the caller's values, with its type erased.
pub enum Slot<'a> {
    Read(&'a dyn Walk),
    Write(&'a mut dyn Walk),
}

pub type Slots<'a> = SmallVec<Slot<'a>, 8>;

impl Slot<'_> {
    pub fn tree(&self) -> &dyn Walk {
        match self {
            Self::Read(tree) => *tree,
            Self::Write(tree) => &**tree,
        }
    }
}

/// The cell of each state in the arguments that has a value.
pub(super) fn cells(slots: &[Slot]) -> Vec<Cell> {
    let mut cells = Vec::new();
    slots.iter().for_each(|slot| entries::cells(slot.tree(), &mut cells));
    cells
}

/// One argument, or a list of them.
pub trait Arguments {
    /// The duplicates.
    type Owned: Tree;
    /// What the body takes.
    type Lent<'a>;

    /// Lists the caller's values.
    fn slots<'a>(&'a mut self, slots: &mut Slots<'a>);

    /// Duplicates the caller's values.
    fn to_owned(&self) -> Self::Owned;

    /// Lends duplicates to the body.
    fn lend(owned: &mut Self::Owned) -> Self::Lent<'_>;

    /// Gives the caller the new values of `&mut` arguments.
    fn write_back(&mut self, _owned: Self::Owned) {}

    /// Lists the duplicates that stand for `&mut` arguments.
    fn written<'a>(_owned: &'a mut Self::Owned, _trees: &mut Vec<&'a mut dyn AnyTree>) {}
}

/// Implements [`Walk`] for a wrapper that the model only reads.
macro_rules! read_only {
    ($Wrapper:ident, |$this:ident, $visitor:ident| $walk:expr) => {
        impl<T: Referent + ?Sized> Walk for $Wrapper<'_, T> {
            fn walk<'a>(&'a $this, $visitor: &mut dyn Visitor<'a>) {
                $walk;
            }

            fn walk_mut<'a>(&'a mut self, _: Reach, _: &mut dyn FnMut(&'a mut Tensor)) {
                unreachable!("a shared argument is never written")
            }
        }
    };
}

read_only!(Shared, |self, visitor| self.0.walk(visitor));
read_only!(Optional, |self, visitor| walk_option(self.0, visitor));

impl<T: Referent + ?Sized> Walk for Mutable<'_, T> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        self.0.walk(visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.0.walk_mut(reach, f);
    }
}

impl<T: Referent + ?Sized> Arguments for Shared<'_, T> {
    type Owned = T::Owned;
    type Lent<'a> = &'a T;

    fn slots<'a>(&'a mut self, slots: &mut Slots<'a>) {
        slots.push(Slot::Read(self));
    }

    fn to_owned(&self) -> T::Owned {
        self.0.to_tree()
    }

    fn lend(owned: &mut T::Owned) -> &T {
        (*owned).borrow()
    }
}

impl<T: Referent + ?Sized> Arguments for Optional<'_, T> {
    type Owned = Option<T::Owned>;
    type Lent<'a> = Option<&'a T>;

    fn slots<'a>(&'a mut self, slots: &mut Slots<'a>) {
        slots.push(Slot::Read(self));
    }

    fn to_owned(&self) -> Self::Owned {
        Option::map(self.0, T::to_tree)
    }

    fn lend(owned: &mut Self::Owned) -> Option<&T> {
        owned.as_ref().map(Borrow::borrow)
    }
}

impl<T: Referent + ?Sized> Arguments for Mutable<'_, T> {
    type Owned = T::Owned;
    type Lent<'a> = &'a mut T;

    fn slots<'a>(&'a mut self, slots: &mut Slots<'a>) {
        slots.push(Slot::Write(self));
    }

    fn to_owned(&self) -> T::Owned {
        self.0.to_tree()
    }

    fn lend(owned: &mut T::Owned) -> &mut T {
        owned.borrow_mut()
    }

    fn write_back(&mut self, owned: T::Owned) {
        self.0.assign(owned);
    }

    fn written<'a>(owned: &'a mut T::Owned, trees: &mut Vec<&'a mut dyn AnyTree>) {
        trees.push(owned);
    }
}

impl<T: Tree> Arguments for Moved<T> {
    type Owned = T;
    type Lent<'a> = T;

    fn slots<'a>(&'a mut self, slots: &mut Slots<'a>) {
        slots.push(Slot::Read(&self.0));
    }

    fn to_owned(&self) -> T {
        self.0.duplicate()
    }

    fn lend(owned: &mut T) -> T {
        T::duplicate(owned)
    }
}

impl Arguments for () {
    type Owned = ();
    type Lent<'a> = ();

    fn slots<'a>(&'a mut self, _: &mut Slots<'a>) {}

    fn to_owned(&self) {}

    fn lend((): &mut ()) {}
}

impl<First: Arguments, Rest: Arguments> Arguments for (First, Rest) {
    type Owned = (First::Owned, Rest::Owned);
    type Lent<'a> = (First::Lent<'a>, Rest::Lent<'a>);

    fn slots<'a>(&'a mut self, slots: &mut Slots<'a>) {
        self.0.slots(slots);
        self.1.slots(slots);
    }

    fn to_owned(&self) -> Self::Owned {
        (self.0.to_owned(), self.1.to_owned())
    }

    fn lend(owned: &mut Self::Owned) -> Self::Lent<'_> {
        (First::lend(&mut owned.0), Rest::lend(&mut owned.1))
    }

    fn write_back(&mut self, owned: Self::Owned) {
        self.0.write_back(owned.0);
        self.1.write_back(owned.1);
    }

    fn written<'a>(owned: &'a mut Self::Owned, trees: &mut Vec<&'a mut dyn AnyTree>) {
        First::written(&mut owned.0, trees);
        Rest::written(&mut owned.1, trees);
    }
}
