//! Fields marked `#[tree(skip)]`.
//!
//! A model can read one, so it cannot be left out of the cache's key. A field that is a tree is
//! walked, out of users' sight; any other is cloned and compared. The derive cannot tell which it
//! has, so it calls methods that are inherent for trees and come from a trait otherwise.

use std::marker::PhantomData;

use super::Tree;
use super::walk::{Host, Opaque, Reach, Step, Visitor};
use crate::Tensor;

/// The operations on a skipped field of type `T`.
pub struct Skipped<T>(pub PhantomData<T>);

#[expect(missing_docs, reason = "as in `Walk` and `Tree`")]
impl<T: Tree> Skipped<T> {
    pub fn walk_field<'a>(self, name: &'static str, field: &'a T, visitor: &mut dyn Visitor<'a>) {
        visitor.child(Step::Skipped(name), field);
    }

    pub fn walk_field_mut<'a>(
        self,
        field: &'a mut T,
        reach: Reach,
        f: &mut dyn FnMut(&'a mut Tensor),
    ) {
        if reach == Reach::All {
            field.walk_mut(reach, f);
        }
    }

    pub fn duplicate_field(self, field: &T) -> T {
        field.duplicate()
    }
}

/// The methods of [`Skipped`] for a field that is no tree.
#[expect(missing_docs, reason = "as in `Walk` and `Tree`")]
pub trait SkippedValue<T>: Sized {
    fn walk_field<'a>(self, name: &'static str, field: &'a T, visitor: &mut dyn Visitor<'a>)
    where
        T: Opaque,
    {
        visitor.host(Host::Skipped(name, field));
    }

    fn walk_field_mut<'a>(self, _: &'a mut T, _: Reach, _: &mut dyn FnMut(&'a mut Tensor)) {}

    fn duplicate_field(self, field: &T) -> T
    where
        T: Clone,
    {
        field.clone()
    }
}

impl<T> SkippedValue<T> for Skipped<T> {}
