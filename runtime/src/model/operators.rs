//! What operators inside a model expand to.

use crate::Tensor;

/// A clone, which lints on needless clones do not see in the user's code.
#[inline]
pub fn operand<T: Clone>(place: &T) -> T {
    place.clone()
}

/// The operands of a comparison.
///
/// For host values the methods are inherent, so they are tried first, and undecided types are
/// inferred as for the plain operator. This is why [`Tensor`] is not `PartialEq`.
pub struct Pair<'a, A: ?Sized, B: ?Sized>(pub &'a A, pub &'a B);

/// Two operands of which at least one is a tensor, and the other a tensor or a number.
#[diagnostic::on_unimplemented(
    message = "can't compare `{Self}` with `{B}`",
    note = "compare two tensors, a tensor and a number, or host values that Rust can compare"
)]
pub trait Comparable<B: ?Sized> {
    fn tensors(&self, other: &B) -> (Tensor, Tensor);
}

macro_rules! comparable {
    ($($Other:ty),*) => {
        comparable!(@each Tensor: Tensor, &Tensor $(, $Other)*);
        comparable!(@each &Tensor: Tensor, &Tensor $(, $Other)*);
        $(comparable!(@each $Other: Tensor, &Tensor);)*
    };
    (@each $A:ty: $($B:ty),*) => {$(
        impl Comparable<$B> for $A {
            fn tensors(&self, other: &$B) -> (Tensor, Tensor) {
                (Clone::clone(self).into(), Clone::clone(other).into())
            }
        }
    )*};
}

comparable!(f32, f64, i32, i64, usize, bool);

macro_rules! comparisons {
    ($($name:ident $Host:ident $tensor:ident,)*) => {
        $(impl<A: $Host<B> + ?Sized, B: ?Sized> Pair<'_, A, B> {
            #[doc = concat!("`", stringify!($Host), "::", stringify!($name), "`.")]
            #[inline]
            #[allow(clippy::should_implement_trait)]
            pub fn $name(self) -> bool {
                $Host::$name(self.0, self.1)
            }
        })*

        /// The methods of [`Pair`] for operands that Rust cannot compare.
        pub trait TensorPair<A: ?Sized, B: ?Sized> {
            $(#[doc = concat!("[`Tensor::", stringify!($tensor), "`].")]
            #[track_caller]
            fn $name(self) -> Tensor where A: Comparable<B>;)*
        }

        impl<A: ?Sized, B: ?Sized> TensorPair<A, B> for Pair<'_, A, B> {
            $(fn $name(self) -> Tensor where A: Comparable<B> {
                let (a, b) = self.0.tensors(self.1);
                Tensor::$tensor(&a, b)
            })*
        }
    };
}

comparisons! {
    eq PartialEq equal,
    ne PartialEq not_equal,
    lt PartialOrd lt,
    le PartialOrd le,
    gt PartialOrd gt,
    ge PartialOrd ge,
}
