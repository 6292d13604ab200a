//! What a scan can go through, and what can limit its steps.

use std::ops::{Range, RangeFrom, RangeInclusive};

use tracewright_graph::Scalar;

use super::route::{Column, Turn};
use crate::tree::walk::{self, Reach};
use crate::{Integer, Tensor, Tree};

/// What [`scan`](crate::scan()) takes: a tensor, a reference to a tree, a range, or a tuple of these.
#[diagnostic::on_unimplemented(
    message = "`scan` cannot go through `{Self}`",
    note = "it takes a tensor, a reference to a tree, a range of integers, or a tuple of these"
)]
pub trait Sequence {
    /// What each step gets.
    type Item: Tree;

    /// Lists the source of each leaf of an item, and returns a tree of an item's structure.
    #[doc(hidden)]
    #[track_caller]
    fn columns(self, columns: &mut Vec<Column>) -> Self::Item;
}

impl<T: Tree> Sequence for &T {
    type Item = T;

    fn columns(self, columns: &mut Vec<Column>) -> T {
        crate::tree::entries::check_divisible("scan", self);
        walk::for_each(self, Reach::Leaves, |leaf| columns.push(Column::Entries(leaf.clone())));
        T::duplicate(self)
    }
}

impl Sequence for Tensor {
    type Item = Self;

    fn columns(self, columns: &mut Vec<Column>) -> Self {
        (&self).columns(columns)
    }
}

// One generic implementation, so that an item's type is known before a literal's is.
macro_rules! ranges {
    ($($Range:ident: |$range:ident| $start:expr, $end:expr;)*) => {$(
        impl<I: Integer> Sequence for $Range<I> {
            type Item = Tensor;

            fn columns(self, columns: &mut Vec<Column>) -> Tensor {
                let $range = self;
                columns.push(Column::Numbers { start: $start.to_i128(), end: $end });
                Tensor::from_weak(Scalar::Int(0))
            }
        }
    )*};
}

ranges! {
    Range: |range| range.start, Some(range.end.to_i128());
    RangeInclusive: |range| range.start(), Some(range.end().to_i128() + 1);
    RangeFrom: |range| range.start, None;
}

macro_rules! tuples {
    ($(($($S:ident $index:tt),*))*) => {$(
        impl<$($S: Sequence),*> Sequence for ($($S,)*) {
            type Item = ($($S::Item,)*);

            fn columns(self, columns: &mut Vec<Column>) -> Self::Item {
                ($(self.$index.columns(columns),)*)
            }
        }
    )*};
}

crate::tuples::for_tuples!(tuples);

/// What [`Scan::take`](crate::Scan::take) takes: a `usize`, or a tensor.
pub trait Count {
    #[doc(hidden)]
    fn turn(self) -> Turn;
}

impl Count for usize {
    fn turn(self) -> Turn {
        Turn::Keep(self)
    }
}

impl Count for Tensor {
    fn turn(self) -> Turn {
        Turn::Stop(self)
    }
}

impl Count for &Tensor {
    fn turn(self) -> Turn {
        Turn::Stop(self.clone())
    }
}
