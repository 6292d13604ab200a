//! Region-of-interest alignment (He and others, 2017).

use tracewright_graph::{DType, ErrorKind, Op};

use super::{Tensor, fail};
use crate::{Tree, fold};

/// The settings of [`Tensor::roi_align`].
#[derive(Clone, Debug, PartialEq, Tree)]
pub struct RoiAlign {
    size: [usize; 2],
    spatial_scale: f64,
    sampling_ratio: usize,
    aligned: bool,
}

impl RoiAlign {
    /// Each box becomes `[height, width]` bins. The scale is 1, the sampling adapts, and it is aligned.
    pub fn new(size: [usize; 2]) -> Self {
        Self { size, spatial_scale: 1.0, sampling_ratio: 0, aligned: true }
    }

    /// Sets what the boxes' coordinates are multiplied by to give positions in the input.
    #[must_use]
    pub fn spatial_scale(self, spatial_scale: f64) -> Self {
        Self { spatial_scale, ..self }
    }

    /// Sets the samples in a bin along each axis. With 0 it is the bin's extent, rounded up.
    #[must_use]
    pub fn sampling_ratio(self, sampling_ratio: usize) -> Self {
        Self { sampling_ratio, ..self }
    }

    /// Sets whether a pixel's centre is at half coordinates. If not, it is at whole ones, and a box
    /// is at least one pixel wide.
    #[must_use]
    pub fn aligned(self, aligned: bool) -> Self {
        Self { aligned, ..self }
    }

    /// `[boxes, bins, extent]`: how much each pixel along one axis adds to each bin. Bilinear
    /// sampling on a grid is one such matrix for the rows and one for the columns.
    #[track_caller]
    fn weights(&self, [from, to]: [Tensor; 2], bins: usize, extent: usize) -> Tensor {
        let start = from * self.spatial_scale - if self.aligned { 0.5 } else { 0.0 };
        let length = to * self.spatial_scale - if self.aligned { 0.5 } else { 0.0 } - &start;
        let bin =
            (if self.aligned { length } else { length.maximum(1.0) } / bins).reshape([-1, 1, 1]);
        let samples = if self.sampling_ratio == 0 {
            bin.ceil().maximum(0.0)
        } else {
            bin.full_like(self.sampling_ratio)
        };
        let message = "`roi_align` needs finite boxes, whose bins span fewer than 65,536 pixels";
        let samples =
            samples.check((samples.lt(65_536.0) & start.is_finite().all()).all(), message);
        let corners = start.reshape([-1, 1, 1]) + Tensor::arange(bins).unsqueeze(1) * &bin;
        let pixels = Tensor::arange(extent);
        let add_sample = |total: Tensor, sample: Tensor| {
            let at = &corners + (&sample + 0.5) * &bin / samples.maximum(1.0);
            let counts = sample.lt(&samples) & at.ge(-1.0) & at.le(extent);
            let nearness = (1.0 - (at.clamp(0.0, extent - 1) - &pixels).abs()).relu();
            (total + counts.select(nearness, 0.0), ())
        };
        let most =
            Tensor::concat([samples.flatten(0, -1), Tensor::zeros([1]).cast(samples.dtype())], 0)
                .max()
                .cast(DType::I64);
        let nothing = (&corners * &pixels).zeros_like();
        fold(nothing, crate::scan(0..).take(&most), add_sample).0 / samples.maximum(1.0)
    }
}

impl Tensor {
    /// Resamples regions of `[images, channels, height, width]` to `[boxes, channels, size..]`.
    ///
    /// `boxes` is `[boxes, 4]`, each `(x₁, y₁, x₂, y₂)`, in the order of their images, and
    /// `boxes_per_image` counts them. The boxes get no gradient.
    ///
    /// ```
    /// # use tracewright::{RoiAlign, prelude::*};
    /// let image = Tensor::arange(25).cast(DType::F32).reshape([1, 1, 5, 5]);
    /// let boxes = Tensor::from([[1.0, 1.0, 3.0, 3.0]]);
    /// let bins = image.roi_align(&boxes, &Tensor::from([1]), &RoiAlign::new([4, 4]));
    /// assert_eq!(bins.at((0, 0, 0)).to_vec::<f32>(), [4.5, 5.0, 5.5, 6.0]);
    /// ```
    #[track_caller]
    pub fn roi_align(
        &self,
        boxes: &Tensor,
        boxes_per_image: &Tensor,
        settings: &RoiAlign,
    ) -> Tensor {
        let _here = self.here();
        let (&[images, _, height @ (1..), width @ (1..)], &[count, 4], &[listed], [(1..), (1..)]) =
            (self.shape(), boxes.shape(), boxes_per_image.shape(), settings.size)
        else {
            let message = format!(
                "`roi_align` needs [images, channels, height, width], [boxes, 4], [images] and some bins, but got {}, {}, {} and {:?}",
                self.ty(),
                boxes.ty(),
                boxes_per_image.ty(),
                settings.size
            );
            fail(ErrorKind::Shape, message)
        };
        if listed != images {
            fail(
                ErrorKind::Shape,
                format!("`roi_align` got counts of boxes for {listed} images, not {images}"),
            );
        }
        let counts = boxes_per_image.positions("roi_align");
        let adds_up = counts.sum().equal(count) & counts.ge(0).all();
        let message = format!("`roi_align` needs counts of boxes that add up to {count}");
        let counts =
            Tensor::apply(Op::Check(ErrorKind::Index, message.into()), &[&counts, &adds_up]);
        let owners = Tensor::arange(count).unsqueeze(1).ge(counts.cumsum(0)).sum_axis(1);

        let (dtype, x) = (self.floating().dtype(), self.floating().in_f32_if_half());
        let boxes = boxes.detach().cast(x.dtype());
        let edges = |axis: usize| [boxes.at((.., axis)), boxes.at((.., 2 + axis))];
        let rows = settings.weights(edges(1), settings.size[0], height).unsqueeze(1);
        let columns = settings.weights(edges(0), settings.size[1], width).unsqueeze(1);
        // A box at a time, so that no image is copied for each of its boxes.
        let resample = |(), (owner, rows, columns): (Tensor, Tensor, Tensor)| {
            ((), rows.matmul(x.at(&owner)).matmul(columns.t()))
        };
        fold((), crate::scan((&owners, &rows, &columns)), resample).1.cast(dtype)
    }
}
