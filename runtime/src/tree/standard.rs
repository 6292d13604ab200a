//! The trees that need no derive: tensors, host values and the standard containers.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;

use smallvec::SmallVec;

use super::Tree;
use super::walk::{Host, Reach, Step, Visitor, Walk};
use crate::{DType, Tensor};

impl Walk for Tensor {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.tensor(self);
    }

    fn walk_mut<'a>(&'a mut self, _: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        f(self);
    }
}

/// Implements [`Tree`] for types whose `clone` duplicates them.
macro_rules! cloned {
    ($($T:ty),*) => {$(
        impl Tree for $T {
            #[inline]
            fn duplicate(&self) -> Self {
                Clone::clone(self)
            }
        }
    )*};
}

macro_rules! host_values {
    ($($($T:ty),* => |$x:ident| $host:expr;)*) => {$($(
        impl Walk for $T {
            fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
                let $x = self;
                visitor.host($host);
            }

            fn walk_mut<'a>(&'a mut self, _: Reach, _: &mut dyn FnMut(&'a mut Tensor)) {}
        }
    )*)*};
}

host_values! {
    u8, u16, u32, usize, i8, i16, i32, i64, isize => |x| Host::Bits(*x as u64, x);
    u64 => |x| Host::Bits(*x, x);
    bool, char, DType => |x| Host::Bits(*x as u64, x);
    f32 => |x| Host::Bits(x.to_bits().into(), x);
    f64 => |x| Host::Bits(x.to_bits(), x);
    str, &'static str, String => |x| Host::Text(x);
}

cloned!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize, f32, f64);
cloned!(bool, char, DType, &'static str, String, Tensor);

impl<T: ?Sized> Walk for PhantomData<T> {
    fn walk<'a>(&'a self, _: &mut dyn Visitor<'a>) {}

    fn walk_mut<'a>(&'a mut self, _: Reach, _: &mut dyn FnMut(&'a mut Tensor)) {}
}

impl<T: ?Sized + Send + Sync + 'static> Tree for PhantomData<T> {
    fn duplicate(&self) -> Self {
        Self
    }
}

impl<T: Walk> Walk for [T] {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.host(Host::Length(self.len()));
        for (index, item) in self.iter().enumerate() {
            visitor.child(Step::Index(index), item);
        }
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        for item in self {
            item.walk_mut(reach, f);
        }
    }
}

/// Implements [`Walk`] for types that hold what they dereference to.
macro_rules! wrappers {
    ($([$($generics:tt)*] $Wrapper:ty => $Inner:ty,)*) => {$(
        impl<$($generics)*> Walk for $Wrapper {
            fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
                <$Inner>::walk(self, visitor);
            }

            fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
                <$Inner>::walk_mut(self, reach, f);
            }
        }
    )*};
}

wrappers! {
    [T: Walk] Vec<T> => [T],
    [T: Walk, const N: usize] [T; N] => [T],
    [T: Walk + ?Sized] Box<T> => T,
}

impl<T: Tree> Tree for Vec<T> {
    fn duplicate(&self) -> Self {
        self.iter().map(T::duplicate).collect()
    }
}

impl<T: Tree, const N: usize> Tree for [T; N] {
    fn duplicate(&self) -> Self {
        self.each_ref().map(T::duplicate)
    }
}

impl<T: Tree> Tree for Box<T> {
    fn duplicate(&self) -> Self {
        Box::new(T::duplicate(self))
    }
}

/// Walks an `Option`, which adds nothing to paths.
pub(crate) fn walk_option<'a, T>(option: Option<&'a T>, visitor: &mut dyn Visitor<'a>)
where
    T: Walk + ?Sized,
{
    match option {
        None => visitor.host(Host::Variant(0, "None")),
        Some(inner) => {
            visitor.host(Host::Variant(1, "Some"));
            inner.walk(visitor);
        }
    }
}

impl<T: Walk> Walk for Option<T> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        walk_option(self.as_ref(), visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        if let Some(inner) = self {
            inner.walk_mut(reach, f);
        }
    }
}

impl<T: Tree> Tree for Option<T> {
    fn duplicate(&self) -> Self {
        self.as_ref().map(T::duplicate)
    }
}

macro_rules! tuples {
    ($(($($T:ident $index:tt),*))*) => {$(
        #[allow(unused_variables, reason = "the empty tuple")]
        impl<$($T: Walk),*> Walk for ($($T,)*) {
            fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
                $(visitor.child(Step::Index($index), &self.$index);)*
            }

            fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
                $(self.$index.walk_mut(reach, f);)*
            }
        }

        impl<$($T: Tree),*> Tree for ($($T,)*) {
            #[allow(clippy::unused_unit, reason = "the empty tuple")]
            fn duplicate(&self) -> Self {
                ($(self.$index.duplicate(),)*)
            }
        }
    )*};
}

tuples! { () }
crate::tuples::for_tuples!(tuples);

/// What a map in a tree is keyed by. Entries are visited in the keys' order.
pub trait MapKey: Ord + Clone + Display + Send + Sync + 'static {}

impl<K: Ord + Clone + Display + Send + Sync + 'static> MapKey for K {}

fn walk_map<'a, K: MapKey, T: Walk + 'a>(
    entries: impl ExactSizeIterator<Item = (&'a K, &'a T)>,
    visitor: &mut dyn Visitor<'a>,
) {
    visitor.host(Host::Length(entries.len()));
    for (key, value) in entries {
        visitor.host(Host::Key(key, key));
        visitor.child(Step::Key(key), value);
    }
}

fn sorted<'a, K: Ord + 'a, V>(
    entries: impl Iterator<Item = (&'a K, V)>,
) -> impl ExactSizeIterator<Item = (&'a K, V)> {
    let mut entries: SmallVec<_, 16> = entries.collect();
    entries.sort_unstable_by_key(|entry| entry.0);
    entries.into_iter()
}

impl<K: MapKey, T: Walk> Walk for BTreeMap<K, T> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        walk_map(self.iter(), visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.values_mut().for_each(|value| value.walk_mut(reach, f));
    }
}

impl<K: MapKey, T: Tree> Tree for BTreeMap<K, T> {
    fn duplicate(&self) -> Self {
        self.iter().map(|(key, value)| (key.clone(), value.duplicate())).collect()
    }
}

impl<K: MapKey, T: Walk, S> Walk for HashMap<K, T, S> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        walk_map(sorted(self.iter()), visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        sorted(self.iter_mut()).for_each(|(_, value)| value.walk_mut(reach, f));
    }
}

impl<K: MapKey + Hash, T: Tree, S> Tree for HashMap<K, T, S>
where
    S: BuildHasher + Default + Send + Sync + 'static,
{
    fn duplicate(&self) -> Self {
        self.iter().map(|(key, value)| (key.clone(), value.duplicate())).collect()
    }
}
