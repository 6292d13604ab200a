//! The outputs of a scan's steps.

use crate::control::{Carried, Role, Saved};
use crate::error::refuse;
use crate::{Tensor, Tree};

/// Collects a tensor, or a tree of tensors, from each step of a [`scan`](crate::scan()).
///
/// The entries are stacked along the scanned axis, or the nearest axis that they have room for.
/// Each is at the position of the item that its step read, so `rev` does not reverse them. Where no
/// step pushed, because of `take(&tensor)`, an `if`, `continue` or `break`, there are zeros. Nested
/// scans each add an axis.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[model]
/// fn suffix_sums(xs: &Tensor) -> Tensor {
///     let (mut total, mut sums) = (Tensor::from(0.0), Stack::new());
///     for x in scan(xs).rev() {
///         total += x;
///         sums.push(&total);
///     }
///     sums.finish()
/// }
///
/// assert_eq!(suffix_sums(&Tensor::from([1.0, 2.0, 3.0])).to_vec::<f64>(), [6.0, 5.0, 3.0]);
/// ```
pub struct Stack<T = Tensor> {
    /// What this step pushed, or what a scan made of its steps' pushes.
    contents: Option<T>,
    stacked: bool,
}

/// What [`Stack::push`] takes: a reference to a tree, or a tensor.
pub trait Entry {
    type Tree;

    fn into_tree(self) -> Self::Tree;
}

impl<T: Tree> Entry for &T {
    type Tree = T;

    fn into_tree(self) -> T {
        T::duplicate(self)
    }
}

impl Entry for Tensor {
    type Tree = Self;

    fn into_tree(self) -> Self {
        self
    }
}

impl<T: Tree> Stack<T> {
    /// An empty stack, to be declared before the loop.
    pub fn new() -> Self {
        Self { contents: None, stacked: false }
    }

    /// Adds this step's entry: a tensor, or a reference to any tree.
    #[track_caller]
    pub fn push(&mut self, entry: impl Entry<Tree = T>) {
        if self.contents.replace(entry.into_tree()).is_some() {
            refuse(
                "a `Stack` takes one push in each step of one `scan`; use another `Stack`, or \
                 outside a `scan` a `Vec` and `Tensor::stack`",
            );
        }
    }

    /// The entries of all the steps.
    #[track_caller]
    pub fn finish(self) -> T {
        match self.contents {
            Some(contents) if self.stacked => contents,
            _ => refuse(
                "no `scan` has pushed on this `Stack`; declare it before the loop and finish it \
                 after, or outside a `scan` use a `Vec` and `Tensor::stack`",
            ),
        }
    }
}

impl<T: Tree> Default for Stack<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Tree> Carried for Stack<T> {
    fn save(&self) -> Saved {
        let role = match (&self.contents, self.stacked) {
            (None, _) => Role::Empty,
            (_, false) => Role::Pushed,
            (_, true) => Role::Stacked,
        };
        Saved { tree: Box::new(self.contents.duplicate()), role }
    }

    fn restore(&mut self, saved: &Saved) {
        self.contents = saved.tree.duplicate_as();
        self.stacked = saved.role == Role::Stacked;
    }
}
