//! What can stand between the parentheses of `at`.

use std::ops::{
    Bound, Range, RangeBounds, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive,
};

use super::{Integer, Tensor};

/// The index for one axis: an integer, a range of integers, or a tensor of integers.
pub trait Index {
    #[doc(hidden)]
    fn pick(self) -> Pick;
}

/// An [`Index`], or a tuple of up to six, for the leading axes in order.
pub trait Indices {
    #[doc(hidden)]
    fn picks(self) -> Vec<Pick>;
}

/// What is taken from one axis. Negative numbers have yet to be counted from the end.
pub enum Pick {
    One(i128),
    Run { start: i128, end: Bound<i128> },
    Computed(Tensor),
}

impl<I: Integer> Index for I {
    fn pick(self) -> Pick {
        Pick::One(self.to_i128())
    }
}

impl Index for Tensor {
    fn pick(self) -> Pick {
        Pick::Computed(self)
    }
}

impl Index for &Tensor {
    fn pick(self) -> Pick {
        Pick::Computed(self.clone())
    }
}

impl Index for RangeFull {
    fn pick(self) -> Pick {
        Pick::Run { start: 0, end: Bound::Unbounded }
    }
}

macro_rules! ranges {
    ($($Range:ident),*) => {$(
        impl<I: Integer> Index for $Range<I> {
            fn pick(self) -> Pick {
                let start = if let Bound::Included(start) = self.start_bound() { start.to_i128() } else { 0 };
                Pick::Run { start, end: self.end_bound().map(|end| end.to_i128()) }
            }
        }
    )*};
}

ranges!(Range, RangeFrom, RangeTo, RangeInclusive, RangeToInclusive);

impl<T: Index> Indices for T {
    fn picks(self) -> Vec<Pick> {
        vec![self.pick()]
    }
}

macro_rules! tuples {
    ($(($($T:ident $field:tt),*))*) => {$(
        impl<$($T: Index),*> Indices for ($($T,)*) {
            fn picks(self) -> Vec<Pick> {
                vec![$(self.$field.pick()),*]
            }
        }
    )*};
}

tuples! {
    (A 0) (A 0, B 1) (A 0, B 1, C 2) (A 0, B 1, C 2, D 3) (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
