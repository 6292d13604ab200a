//! Rearranging, joining and splitting.

use tracewright_graph::{ErrorKind, Op, Shape, Type};

use super::promote::{broadcast, decided_dtype};
use super::{Axes, Integer, Tensor, fail};
use crate::device::Here;
use crate::error::OrRaise;

impl Tensor {
    /// The same elements, in row-major order, in another shape. One extent may be −1, and is then
    /// whatever fits.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// assert_eq!(Tensor::arange(6).reshape([-1, 2]).shape(), [3, 2]);
    /// ```
    #[track_caller]
    pub fn reshape<I: Integer>(&self, shape: impl AsRef<[I]>) -> Tensor {
        let extents: Vec<_> = shape.as_ref().iter().map(|extent| extent.to_i128()).collect();
        self.reshaped(self.fitting(&extents))
    }

    /// The shape that `reshape` means by `extents`.
    #[track_caller]
    fn fitting(&self, extents: &[i128]) -> Shape {
        let mut shape: Shape = extents.iter().map(|&n| usize::try_from(n).unwrap_or(1)).collect();
        shape.check().or_raise();
        let (known, elements) = (shape.elements(), self.elements());
        match Vec::from_iter((0..extents.len()).filter(|&axis| extents[axis] < 0))[..] {
            [] if known == elements => {}
            [free] if extents[free] == -1 && known > 0 && elements.is_multiple_of(known) => {
                shape[free] = elements / known;
            }
            _ => {
                let message = format!(
                    "`reshape` cannot arrange the {elements} elements of {} as {extents:?}",
                    self.ty()
                );
                fail(ErrorKind::Shape, message)
            }
        }
        shape
    }

    /// Merges the axes from `first` to `last`, both included, into one.
    #[track_caller]
    pub fn flatten(&self, first: isize, last: isize) -> Tensor {
        let (start, end) = (self.axis("flatten", first), self.axis("flatten", last));
        if start > end {
            let message = format!("`flatten`: axis {first} of {} is after axis {last}", self.ty());
            fail(ErrorKind::Shape, message);
        }
        let shape = self.shape();
        let merged = [shape[start..=end].iter().product()];
        self.reshaped([&shape[..start], &merged, &shape[end + 1..]].concat()[..].into())
    }

    /// Removes `axis`, whose extent must be 1.
    #[track_caller]
    pub fn squeeze(&self, axis: isize) -> Tensor {
        let index = self.axis("squeeze", axis);
        if self.shape()[index] != 1 {
            let message = format!("`squeeze` needs extent 1 on axis {axis}, but got {}", self.ty());
            fail(ErrorKind::Shape, message);
        }
        self.dropped(&[index])
    }

    /// Inserts an axis of extent 1, which is `axis` of the result.
    #[track_caller]
    pub fn unsqueeze(&self, axis: isize) -> Tensor {
        self.reshaped(self.ty().shape.inserted(self.new_axis("unsqueeze", axis), 1))
    }

    /// Repeats this tensor to fill `shape`, by NumPy's rule.
    #[track_caller]
    pub fn broadcast_to(&self, shape: impl AsRef<[usize]>) -> Tensor {
        self.stretched("broadcast_to", &shape.as_ref().into())
    }

    /// Reorders the axes: axis `i` of the result is axis `axes[i]` of this tensor.
    #[track_caller]
    pub fn permute(&self, axes: impl Axes) -> Tensor {
        let order = self.axes("permute", axes.list());
        if order.len() != self.rank() {
            let (axes, ty) = (axes.list(), self.ty());
            fail(ErrorKind::Shape, format!("`permute` needs every axis of {ty}, but got {axes:?}"));
        }
        self.permuted(&order)
    }

    /// Swaps two axes.
    #[track_caller]
    pub fn transpose(&self, a: isize, b: isize) -> Tensor {
        let mut order = Vec::from_iter(0..self.rank());
        order.swap(self.axis("transpose", a), self.axis("transpose", b));
        self.permuted(&order)
    }

    /// Swaps the last two axes: the transpose of each matrix.
    #[track_caller]
    pub fn t(&self) -> Tensor {
        if self.rank() < 2 {
            let message =
                format!("`t` needs two axes, but got {}; add one with `unsqueeze`", self.ty());
            fail(ErrorKind::Shape, message);
        }
        self.transpose(-2, -1)
    }

    /// Reverses the order of the entries along `axis`.
    #[track_caller]
    pub fn flip(&self, axis: isize) -> Tensor {
        Tensor::apply(Op::Flip(self.axis("flip", axis)), &[self])
    }

    /// Joins tensors along `axis`, the only one on which their shapes may differ.
    #[track_caller]
    pub fn concat(parts: impl IntoIterator<Item: Into<Tensor>>, axis: isize) -> Tensor {
        let parts = promoted("concat", parts.into_iter().map(Into::into).collect());
        let axis = parts[0].axis("concat", axis);
        Op::Concat(axis).infer(&Vec::from_iter(parts.iter().map(Tensor::ty))).or_raise();
        Tensor::joined(&parts, axis)
    }

    /// Joins tensors of one shape along a new axis, which is `axis` of the result.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([1, 2, 3]);
    /// assert_eq!(Tensor::stack([&x, &-&x], 1).to_vec::<i32>(), [1, -1, 2, -2, 3, -3]);
    /// ```
    #[track_caller]
    pub fn stack(parts: impl IntoIterator<Item: Into<Tensor>>, axis: isize) -> Tensor {
        Tensor::stacked(promoted("stack", parts.into_iter().map(Into::into).collect()), axis)
    }

    #[track_caller]
    fn stacked(mut parts: Vec<Tensor>, axis: isize) -> Tensor {
        let _here = Here::among(parts.iter().map(Tensor::place));
        let (first, axis) = (parts[0].ty().clone(), parts[0].new_axis("stack", axis));
        for part in &mut parts {
            if part.ty() != &first {
                let message =
                    format!("`stack` needs equal shapes, but got {first} and {}", part.ty());
                fail(ErrorKind::Shape, message);
            }
            *part = part.reshaped(first.shape.inserted(axis, 1));
        }
        Tensor::joined(&parts, axis)
    }

    /// Lengthens `axis` with `before` entries of `value` at its start and `after` at its end.
    #[track_caller]
    pub fn pad(
        &self,
        axis: isize,
        [before, after]: [usize; 2],
        value: impl Into<Tensor>,
    ) -> Tensor {
        let (axis, value, shape) = (self.axis("pad", axis), value.into(), &self.ty().shape);
        let before = value.stored_in("pad", self, shape.with(axis, before));
        let after = value.stored_in("pad", self, shape.with(axis, after));
        Tensor::joined(&[before, self.clone(), after], axis)
    }

    /// Cuts `axis` into `N` parts of equal extent.
    #[track_caller]
    pub fn split_even<const N: usize>(&self, axis: isize) -> [Tensor; N] {
        let mut parts = self.split(N, axis).into_iter();
        std::array::from_fn(|_| parts.next().expect("N parts"))
    }

    #[track_caller]
    fn split(&self, count: usize, axis: isize) -> Vec<Tensor> {
        let index = self.axis("split_even", axis);
        let extent = self.shape()[index];
        if count == 0 || !extent.is_multiple_of(count) {
            let ty = self.ty();
            let message =
                format!("`split_even` cannot cut axis {axis} of {ty} into {count} equal parts");
            fail(ErrorKind::Shape, message);
        }
        let (mut parts, len) = (Vec::with_capacity(count), extent / count);
        for part in 0..count {
            parts.push(self.sliced(index, part * len, len));
        }
        parts
    }
}

/// The primitives behind the above, each left out where it would change nothing.
impl Tensor {
    #[track_caller]
    pub(super) fn reshaped(&self, shape: Shape) -> Tensor {
        if shape == self.ty().shape {
            self.clone()
        } else {
            Tensor::apply(Op::Reshape(shape), &[self])
        }
    }

    /// This tensor without `axes`, which have extent 1.
    #[track_caller]
    pub(super) fn dropped(&self, axes: &[usize]) -> Tensor {
        let kept = (0..self.rank()).filter(|axis| !axes.contains(axis));
        self.reshaped(kept.map(|axis| self.shape()[axis]).collect())
    }

    /// Every element along `axis`, in a tensor of `rank` axes.
    #[track_caller]
    pub(super) fn laid_along(&self, axis: usize, rank: usize) -> Tensor {
        self.reshaped((0..rank).map(|i| if i == axis { self.elements() } else { 1 }).collect())
    }

    /// This tensor broadcast to `shape`, for the user's operation `name`.
    #[track_caller]
    pub(super) fn stretched(&self, name: &str, shape: &Shape) -> Tensor {
        if broadcast(self.shape(), shape).as_ref() != Some(shape) {
            fail(ErrorKind::Shape, format!("`{name}` cannot broadcast {} to {shape}", self.ty()));
        }
        let leading = std::iter::repeat_n(1, shape.len() - self.rank());
        let x = self.reshaped(leading.chain(self.shape().iter().copied()).collect());
        if x.ty().shape == *shape { x } else { Tensor::apply(Op::Broadcast(shape.clone()), &[&x]) }
    }

    #[track_caller]
    pub(super) fn permuted(&self, order: &[usize]) -> Tensor {
        if order.is_sorted() {
            self.clone()
        } else {
            Tensor::apply(Op::Permute(order.into()), &[self])
        }
    }

    #[track_caller]
    pub(super) fn sliced(&self, axis: usize, start: usize, len: usize) -> Tensor {
        match len == self.shape()[axis] {
            true => self.clone(),
            false => Tensor::apply(Op::Slice { axis, start, len }, &[self]),
        }
    }

    /// Joins parts that fit together.
    #[track_caller]
    pub(super) fn joined(parts: &[Tensor], axis: usize) -> Tensor {
        match Vec::from_iter(parts.iter().filter(|part| part.shape()[axis] > 0))[..] {
            [] => parts[0].clone(),
            [part] => part.clone(),
            ref parts => Tensor::apply(Op::Concat(axis), parts),
        }
    }
}

/// At least one part, all converted to one element type.
#[track_caller]
pub(super) fn promoted(name: &str, mut parts: Vec<Tensor>) -> Vec<Tensor> {
    if parts.is_empty() {
        fail(ErrorKind::Shape, format!("`{name}` needs at least one tensor"));
    }
    let dtype = decided_dtype(name, &Vec::from_iter(&parts)).unwrap_or_else(|widest| widest);
    for part in &mut parts {
        *part = part.conform(name, &Type::new(dtype, part.shape()));
    }
    parts
}
