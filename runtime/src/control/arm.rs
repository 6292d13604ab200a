//! What the arms of a traced `if` can give.

use std::collections::{BTreeMap, HashMap};

use crate::{Tensor, Tree};

/// The value of an arm. Numbers become tensors and references become what they refer to, so that
/// two arms of different Rust types can give one tree.
#[diagnostic::on_unimplemented(
    message = "an `if` on a tensor cannot give a `{Self}`",
    note = "its arms give tensors, `f64`, `i64`, `bool`, trees, and references to or tuples of these",
    note = "convert another number with `as`, or with `Tensor::from`"
)]
pub trait Arm {
    /// The type of the whole `if`.
    type Tree: Tree;

    /// The value as that type.
    fn to_arm(&self) -> Self::Tree;
}

impl<T: Arm + ?Sized> Arm for &T {
    type Tree = T::Tree;

    fn to_arm(&self) -> T::Tree {
        T::to_arm(self)
    }
}

// With a second float or integer type, the type of `if c { 1.0 } else { 2.0 }` would not infer.
macro_rules! tensors {
    ($($Scalar:ty),*) => {$(
        impl Arm for $Scalar {
            type Tree = Tensor;

            fn to_arm(&self) -> Tensor {
                Clone::clone(self).into()
            }
        }
    )*};
}

tensors!(Tensor, f64, i64, bool);

macro_rules! containers {
    ($([$($parameters:tt)*] $Container:ty,)*) => {$(
        impl<$($parameters)*> Arm for $Container where Self: Tree {
            type Tree = Self;

            fn to_arm(&self) -> Self {
                self.duplicate()
            }
        }
    )*};
}

containers! {
    [] (),
    [] crate::Param,
    [T] Vec<T>,
    [T] Option<T>,
    [T] Box<T>,
    [T, const N: usize] [T; N],
    [K, T] BTreeMap<K, T>,
    [K, T, S] HashMap<K, T, S>,
}

macro_rules! tuples {
    ($(($($T:ident $index:tt),*))*) => {$(
        impl<$($T: Arm),*> Arm for ($($T,)*) {
            type Tree = ($($T::Tree,)*);

            fn to_arm(&self) -> Self::Tree {
                ($(self.$index.to_arm(),)*)
            }
        }
    )*};
}

crate::tuples::for_tuples!(tuples);
