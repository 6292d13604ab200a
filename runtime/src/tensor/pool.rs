//! Pooling over the spatial axes of `[batch, channels, spatial..]`.

use tracewright_graph::{ErrorKind, Reduction, Scalar};

use super::window::{PerAxis, Slide, Window, each_axis};
use super::{Tensor, fail};

impl Tensor {
    /// The largest element of each window. Padding never wins, and ties share the gradient equally.
    #[track_caller]
    pub fn max_pool(&self, size: impl PerAxis, window: &Window) -> Tensor {
        let slides = self.pool_slides("max_pool", size.per_axis(), window);
        self.pooled("max_pool", &slides, Reduction::Max)
    }

    /// The mean of each window. As in PyTorch, padding counts as zeros, and what a window covers
    /// past the padding does not count.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([[[1.0, 2.0, 3.0]]]);
    /// assert_eq!(x.avg_pool(2, &Window::new().ceil()).to_vec::<f64>(), [1.5, 3.0]);
    /// ```
    #[track_caller]
    pub fn avg_pool(&self, size: impl PerAxis, window: &Window) -> Tensor {
        let (x, slides) = (self.floating(), self.pool_slides("avg_pool", size.per_axis(), window));
        let sums = x.in_f32_if_half().pooled("avg_pool", &slides, Reduction::Sum);
        let mut counts = Tensor::from(1);
        for (axis, slide) in (2..).zip(&slides) {
            let (sliding, padded) = (slide.sliding, self.shape()[axis] + 2 * slide.padding);
            let count = |window: usize| {
                (padded - window * sliding.stride).div_ceil(sliding.dilation).min(sliding.size)
                    as i64
            };
            counts = match slide.overhang(self.shape()[axis]) {
                0 => counts * sliding.size,
                _ => {
                    counts
                        * Tensor::from(Vec::from_iter((0..sums.shape()[axis]).map(count)))
                            .laid_along(axis, self.rank())
                }
            };
        }
        (sums / counts).cast(x.dtype())
    }

    /// The mean over bins chosen so that the spatial extents become `size`, as PyTorch chooses them.
    #[track_caller]
    pub fn adaptive_avg_pool(&self, size: impl PerAxis) -> Tensor {
        let x = self.floating();
        x.in_f32_if_half()
            .binned("adaptive_avg_pool", size.per_axis(), |x, axis| x.mean_keepdims(axis))
            .cast(x.dtype())
    }

    /// The largest element of each of those bins.
    #[track_caller]
    pub fn adaptive_max_pool(&self, size: impl PerAxis) -> Tensor {
        self.binned("adaptive_max_pool", size.per_axis(), |x, axis| x.max_keepdims(axis))
    }

    #[track_caller]
    fn pool_slides(&self, name: &str, size: Vec<usize>, window: &Window) -> Vec<Slide> {
        let sizes = each_axis(name, "size", &size, self.spatial(name).len());
        let slides = window.slides(name, &sizes, &sizes);
        if slides.iter().any(|slide| 2 * slide.padding > slide.sliding.size) {
            fail(
                ErrorKind::Shape,
                format!("`{name}` of size {sizes:?} needs a padding of at most half of that"),
            );
        }
        slides
    }

    #[track_caller]
    fn pooled(&self, name: &str, slides: &[Slide], reduction: Reduction) -> Tensor {
        let (axes, fill): (usize, Scalar) = (slides.len(), reduction.identity(self.dtype()));
        let windows = self.channels_last().windows(name, slides, fill);
        // With a window's entries in front, the reduction runs along whole rows of the result.
        let (counts, entries) = ((0..axes).map(|i| 1 + 2 * i), (0..axes).map(|i| 2 + 2 * i));
        let order: Vec<usize> =
            [0].into_iter().chain(entries).chain(counts).chain([1 + 2 * axes]).collect();
        let reduced: Vec<usize> = (1..=axes).collect();
        windows.permuted(&order).reduce(reduction, &reduced).dropped(&reduced).channels_first()
    }

    /// Applies `reduce`, which keeps its axis, to the bins of one axis after another.
    #[track_caller]
    fn binned(&self, name: &str, size: Vec<usize>, reduce: fn(&Tensor, isize) -> Tensor) -> Tensor {
        let sizes = each_axis(name, "size", &size, self.spatial(name).len());
        if sizes.contains(&0) || self.spatial(name).contains(&0) {
            fail(ErrorKind::Shape, format!("`{name}` cannot make {sizes:?} bins of {}", self.ty()));
        }
        let mut x = self.clone();
        for (axis, bins) in (2..).zip(sizes) {
            let (shape, extent) = (x.ty().shape.clone(), x.shape()[axis]);
            x = if extent.is_multiple_of(bins) {
                let even = x.reshaped(shape.with(axis, extent / bins).inserted(axis, bins));
                reduce(&even, axis as isize + 1).reshaped(shape.with(axis, bins))
            } else {
                let bin = |i: usize| {
                    let (start, end) = (i * extent / bins, ((i + 1) * extent).div_ceil(bins));
                    reduce(&x.sliced(axis, start, end - start), axis as isize)
                };
                Tensor::joined(&Vec::from_iter((0..bins).map(bin)), axis)
            };
        }
        x
    }
}
