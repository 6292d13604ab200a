//! Convolutions, as a product of the input's windows with the weights.
//!
//! The windows are taken with channels last, so that each is made of a few long runs.

use tracewright_graph::{ErrorKind, Op, Product, Reduction, Scalar};

use super::window::{PerAxis, Window, each_axis, shape_of};
use super::{Tensor, fail};

impl Tensor {
    /// The cross-correlation of `[batch, channels, spatial..]` with a `weight` of
    /// `[outputs, channels / groups, kernel..]`, for any number of spatial axes.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let (x, weight) = (Tensor::from([[[1.0, 2.0, 4.0]]]), Tensor::from([[[-1.0, 1.0]]]));
    /// assert_eq!(x.conv(&weight, &Window::new(), 1).to_vec::<f64>(), [1.0, 2.0]);
    /// ```
    #[track_caller]
    pub fn conv(&self, weight: &Tensor, window: &Window, groups: usize) -> Tensor {
        let axes = self.check_weight("conv", weight, groups, |shape| shape[1] * groups);
        let (&[batch, ..], &[outputs, inputs, ref kernel @ ..]) = (self.shape(), weight.shape())
        else {
            unreachable!("checked")
        };
        let slides = window.slides("conv", kernel, &[1]);
        if groups > 1 && (inputs, outputs) == (1, groups) {
            let [x, weight] = [self, weight].map(|x| x.in_f32_if_half().channels_last());
            let y = depthwise(&x.windows("conv", &slides, Scalar::Int(0)), &weight);
            return y.rounded_like(self).channels_first();
        }
        // [batch, window, entry, window, entry.., groups, inputs]
        let windows = self.channels_last().windows("conv", &slides, Scalar::Int(0));
        let windows = windows
            .reshaped(windows.ty().shape.with(1 + 2 * axes, inputs).inserted(1 + 2 * axes, groups));
        let (counts, entries) = ((0..axes).map(|i| 1 + 2 * i), (0..axes).map(|i| 2 + 2 * i));
        let places: Vec<usize> = counts.clone().map(|axis| windows.shape()[axis]).collect();
        let order: Vec<usize> = [1 + 2 * axes, 0]
            .into_iter()
            .chain(counts)
            .chain(entries)
            .chain([2 + 2 * axes])
            .collect();
        let (rows, depth) =
            (batch * places.iter().product::<usize>(), inputs * kernel.iter().product::<usize>());
        let left = windows.permuted(&order).reshaped([groups, rows, depth].into());
        let right = weight
            .channels_last()
            .reshaped([groups, outputs / groups, depth].into())
            .permuted(&[0, 2, 1]);
        let product = grouped_product(&left, &right).permuted(&[1, 0, 2]);
        product.reshaped(shape_of(&[&[batch], &places, &[outputs]])).channels_first()
    }

    /// The transpose of [`conv`](Self::conv), with a `weight` of `[channels, outputs / groups, kernel..]`.
    /// `output_padding` adds entries at the end of each axis, and must be less than the stride or
    /// the dilation.
    #[track_caller]
    pub fn conv_transpose(
        &self,
        weight: &Tensor,
        window: &Window,
        groups: usize,
        output_padding: impl PerAxis,
    ) -> Tensor {
        let name = "conv_transpose";
        let axes = self.check_weight(name, weight, groups, |shape| shape[0]);
        let (&[batch, channels, ref places @ ..], &[_, outputs, ref kernel @ ..]) =
            (self.shape(), weight.shape())
        else {
            unreachable!("checked")
        };
        let (slides, extras) = (
            window.slides(name, kernel, &[1]),
            each_axis(name, "output padding", &output_padding.per_axis(), axes),
        );
        let (rows, width) =
            (batch * places.iter().product::<usize>(), outputs * kernel.iter().product::<usize>());
        let left = self
            .channels_last()
            .reshaped([rows, groups, channels / groups].into())
            .permuted(&[1, 0, 2]);
        let right = weight.channels_last().reshaped([groups, channels / groups, width].into());
        let half = self.dtype();
        // The overlapping windows are summed before anything is rounded.
        let patches = grouped_product(&left.in_f32_if_half(), &right.in_f32_if_half());
        let patches = patches.reshaped(shape_of(&[&[groups, batch], places, kernel, &[outputs]]));
        let pairs = (0..axes).flat_map(|i| [2 + i, 2 + axes + i]);
        let mut x = patches
            .permuted(&Vec::from_iter([1].into_iter().chain(pairs).chain([0, 2 + 2 * axes])));
        for (axis, ((slide, &count), extra)) in (1..).zip(slides.iter().zip(places).zip(extras)) {
            let sliding = slide.sliding;
            let covered = count.saturating_sub(1) * sliding.stride + sliding.span();
            if count == 0
                || extra >= sliding.stride.max(sliding.dilation)
                || covered + extra <= 2 * slide.padding
            {
                let message = format!(
                    "`{name}` has no output for {} with a padding of {} and an output padding of {extra}, which must be less than the stride or the dilation",
                    self.ty(),
                    slide.padding
                );
                fail(ErrorKind::Shape, message);
            }
            x = Tensor::apply(Op::Overlap(axis, sliding, covered), &[&x]).pad(
                axis as isize,
                [0, extra],
                0,
            );
            x = x.sliced(axis, slide.padding, covered + extra - 2 * slide.padding);
        }
        x.flatten(-2, -1).cast(half).channels_first()
    }

    /// Checks that `weight` fits, where `channels` says how many its shape takes. Returns the
    /// number of spatial axes.
    #[track_caller]
    fn check_weight(
        &self,
        name: &str,
        weight: &Tensor,
        groups: usize,
        channels: impl Fn(&[usize]) -> usize,
    ) -> usize {
        let (axes, both) =
            (self.spatial(name).len(), || format!("{} and a weight of {}", self.ty(), weight.ty()));
        if !self.dtype().is_float() || self.dtype() != weight.dtype() {
            fail(
                ErrorKind::DType,
                format!("`{name}` needs one float type, but got {}; convert with `cast`", both()),
            );
        }
        let shape = weight.shape();
        let divides = |n: usize| groups > 0 && groups <= n.max(1) && n.is_multiple_of(groups);
        if shape.len() != self.rank() || !divides(shape[0]) || channels(shape) != self.shape()[1] {
            fail(
                ErrorKind::Shape,
                format!(
                    "`{name}` in {groups} group(s) cannot match the axes and channels of {}",
                    both()
                ),
            );
        }
        axes
    }

    #[track_caller]
    pub(crate) fn channels_last(&self) -> Tensor {
        self.permuted(&Vec::from_iter([0].into_iter().chain(2..self.rank()).chain([1])))
    }

    #[track_caller]
    pub(crate) fn channels_first(&self) -> Tensor {
        self.permuted(&Vec::from_iter([0, self.rank() - 1].into_iter().chain(1..self.rank() - 1)))
    }
}

/// Each channel of `windows` times its own kernel in `[channels, kernel.., 1]`. As matrix products,
/// these would each have one column.
#[track_caller]
fn depthwise(windows: &Tensor, weight: &Tensor) -> Tensor {
    let axes = weight.rank() - 2;
    // [batch, window.., entry.., last window, channels], so that a tile is a whole row of the result.
    let (outer, entries) = ((0..axes - 1).map(|i| 1 + 2 * i), (0..axes).map(|i| 2 + 2 * i));
    let order = [0].into_iter().chain(outer).chain(entries).chain([2 * axes - 1, 2 * axes + 1]);
    let x = windows.permuted(&Vec::from_iter(order));
    let kernel = weight.permuted(&Vec::from_iter((1..axes + 2).chain([0])));
    let summed = Vec::from_iter(axes..2 * axes);
    (x * kernel).reduce(Reduction::Sum, &summed).dropped(&summed)
}

#[track_caller]
fn grouped_product(left: &Tensor, right: &Tensor) -> Tensor {
    Tensor::apply(Op::Matmul(Product::Ieee), &[left, right])
}
