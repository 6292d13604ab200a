//! How users name axes and positions.

use tracewright_graph::ErrorKind;

use super::{Tensor, fail};

/// One axis, as in `1` or `-1`, or several, as in `[0, 2]`. A negative axis counts from the end.
pub trait Axes {
    #[doc(hidden)]
    fn list(&self) -> &[isize];
}

impl Axes for isize {
    fn list(&self) -> &[isize] {
        std::slice::from_ref(self)
    }
}

impl<const N: usize> Axes for [isize; N] {
    fn list(&self) -> &[isize] {
        self
    }
}

impl Axes for &[isize] {
    fn list(&self) -> &[isize] {
        self
    }
}

/// A Rust integer as an index or an extent: `usize`, `isize`, `i32` or `i64`.
pub trait Integer: Copy {
    #[doc(hidden)]
    fn to_i128(self) -> i128;
}

macro_rules! integers {
    ($($T:ty),*) => {$(
        impl Integer for $T {
            fn to_i128(self) -> i128 {
                self as i128
            }
        }
    )*};
}

integers!(usize, isize, i32, i64);

/// `position` among `count` places, where a negative one counts from the end.
pub(super) fn from_end(position: i128, count: usize) -> i128 {
    if position < 0 { position + count as i128 } else { position }
}

impl Tensor {
    /// The axis that the user's operation `name` means by `axis`.
    #[track_caller]
    pub(crate) fn axis(&self, name: &str, axis: isize) -> usize {
        self.axis_among(name, axis, self.rank())
    }

    /// The same for an axis that is to be inserted.
    #[track_caller]
    pub(super) fn new_axis(&self, name: &str, axis: isize) -> usize {
        self.axis_among(name, axis, self.rank() + 1)
    }

    /// The same for several axes, which must differ.
    #[track_caller]
    pub(super) fn axes(&self, name: &str, axes: &[isize]) -> Vec<usize> {
        let mut resolved = Vec::with_capacity(axes.len());
        for &axis in axes {
            let axis = self.axis(name, axis);
            if resolved.contains(&axis) {
                let message =
                    format!("`{name}`: {axes:?} names axis {axis} of {} twice", self.ty());
                fail(ErrorKind::Shape, message);
            }
            resolved.push(axis);
        }
        resolved
    }

    #[track_caller]
    fn axis_among(&self, name: &str, axis: isize, count: usize) -> usize {
        match usize::try_from(from_end(axis.to_i128(), count)) {
            Ok(axis) if axis < count => axis,
            _ => fail(
                ErrorKind::Shape,
                format!("`{name}`: axis {axis} is out of range for {}", self.ty()),
            ),
        }
    }
}
