//! Trees whose type is hidden, or that are seen through a slice.

use std::any::Any;
use std::borrow::BorrowMut;

use super::Tree;
use super::walk::Walk;

/// A tree of any type, which lets the code that traces and compiles be non-generic.
pub trait AnyTree: Walk + Any + Send + Sync {
    /// [`Tree::duplicate`], boxed.
    fn duplicate_boxed(&self) -> Box<dyn AnyTree>;
}

impl<T: Tree> AnyTree for T {
    fn duplicate_boxed(&self) -> Box<dyn AnyTree> {
        Box::new(self.duplicate())
    }
}

impl dyn AnyTree {
    /// A duplicate of the tree, which must be a `T`.
    pub(crate) fn duplicate_as<T: Tree>(&self) -> T {
        (self as &dyn Any).downcast_ref::<T>().expect("the type that was erased").duplicate()
    }
}

/// What a reference to a tree points at: the tree, or the slice or `str` that it dereferences to.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Tree`",
    note = "a model takes tensors, numbers, strings, and containers and `#[derive(Tree)]` types of them",
    note = "`#[model(inline)]` has no cache, and takes any argument"
)]
pub trait Referent: Walk + 'static {
    /// The tree that owns one.
    type Owned: Tree + BorrowMut<Self>;

    /// [`Tree::duplicate`].
    fn to_tree(&self) -> Self::Owned;

    /// Takes the value of `tree`, which came from [`to_tree`](Self::to_tree).
    fn assign(&mut self, tree: Self::Owned);
}

#[diagnostic::do_not_recommend]
impl<T: Tree> Referent for T {
    type Owned = T;

    fn to_tree(&self) -> T {
        self.duplicate()
    }

    fn assign(&mut self, tree: T) {
        *self = tree;
    }
}

impl<T: Tree> Referent for [T] {
    type Owned = Vec<T>;

    fn to_tree(&self) -> Vec<T> {
        self.iter().map(T::duplicate).collect()
    }

    fn assign(&mut self, mut tree: Vec<T>) {
        self.swap_with_slice(&mut tree);
    }
}

impl Referent for str {
    type Owned = String;

    fn to_tree(&self) -> String {
        self.into()
    }

    fn assign(&mut self, tree: String) {
        assert!(*self == tree, "a `&mut str` cannot be changed by traced code; use a `String`");
    }
}
