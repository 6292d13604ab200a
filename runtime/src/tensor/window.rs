//! Sliding windows over the spatial axes of `[batch, channels, spatial..]`.

use tracewright_graph::{ErrorKind, Op, Scalar, Shape, Sliding};

use super::{Tensor, fail};
use crate::Tree;

/// A number for each spatial axis: one `usize` for all of them, or an array.
pub trait PerAxis {
    /// One number, or one for each axis.
    fn per_axis(self) -> Vec<usize>;
}

impl PerAxis for usize {
    fn per_axis(self) -> Vec<usize> {
        vec![self]
    }
}

impl<const N: usize> PerAxis for [usize; N] {
    fn per_axis(self) -> Vec<usize> {
        self.into()
    }
}

impl PerAxis for &[usize] {
    fn per_axis(self) -> Vec<usize> {
        self.into()
    }
}

/// How a convolution or a pool moves over its input.
///
/// ```
/// # use tracewright::prelude::*;
/// let window = Window::new().stride(2).padding([1, 0]);
/// assert_eq!(Tensor::ones([1, 3, 8, 8]).max_pool(3, &window).shape(), [1, 3, 4, 3]);
/// ```
#[derive(Clone, Debug, Default, PartialEq, Tree)]
pub struct Window {
    // Each is empty until it is set.
    stride: Vec<usize>,
    padding: Vec<usize>,
    dilation: Vec<usize>,
    ceil: bool,
}

impl Window {
    /// No padding and no dilation. The stride is 1 for a convolution, and a pool's own size.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the distance from one window to the next.
    #[must_use]
    pub fn stride(self, stride: impl PerAxis) -> Self {
        Self { stride: stride.per_axis(), ..self }
    }

    /// Sets how many entries are added at each end.
    #[must_use]
    pub fn padding(self, padding: impl PerAxis) -> Self {
        Self { padding: padding.per_axis(), ..self }
    }

    /// Sets the distance between the entries of a window.
    #[must_use]
    pub fn dilation(self, dilation: impl PerAxis) -> Self {
        Self { dilation: dilation.per_axis(), ..self }
    }

    /// Keeps a last window that reaches past the end, as PyTorch's `ceil_mode` does.
    #[must_use]
    pub fn ceil(self) -> Self {
        Self { ceil: true, ..self }
    }

    /// How windows of these sizes slide along each axis, for the user's operation `name`.
    #[track_caller]
    pub(super) fn slides(&self, name: &str, sizes: &[usize], strides: &[usize]) -> Vec<Slide> {
        let axes = sizes.len();
        let strides = each_axis(
            name,
            "stride",
            if self.stride.is_empty() { strides } else { &self.stride },
            axes,
        );
        let paddings = each_axis(
            name,
            "padding",
            if self.padding.is_empty() { &[0] } else { &self.padding },
            axes,
        );
        let dilations = each_axis(
            name,
            "dilation",
            if self.dilation.is_empty() { &[1] } else { &self.dilation },
            axes,
        );
        let all = [sizes, &strides, &dilations].concat();
        if all.contains(&0) || all.iter().chain(&paddings).any(|&n| n > i32::MAX as usize) {
            let message = format!(
                "`{name}` needs sizes, strides and dilations from 1 to 2³¹, but got {sizes:?}, {strides:?} and {dilations:?}, with padding {paddings:?}"
            );
            fail(ErrorKind::Shape, message);
        }
        let slide = |i: usize| Slide {
            sliding: Sliding { size: sizes[i], stride: strides[i], dilation: dilations[i] },
            padding: paddings[i],
            ceil: self.ceil,
        };
        (0..axes).map(slide).collect()
    }
}

/// `numbers` with one for each of `axes` axes.
#[track_caller]
pub(super) fn each_axis(name: &str, what: &str, numbers: &[usize], axes: usize) -> Vec<usize> {
    match numbers {
        &[number] => vec![number; axes],
        _ if numbers.len() == axes => numbers.into(),
        _ => fail(
            ErrorKind::Shape,
            format!("`{name}` has {axes} spatial axes, but its {what} is {numbers:?}"),
        ),
    }
}

/// The windows along one axis.
#[derive(Clone, Copy)]
pub(super) struct Slide {
    pub sliding: Sliding,
    pub padding: usize,
    ceil: bool,
}

impl Slide {
    /// How many entries past the padding the last window covers.
    pub fn overhang(self, extent: usize) -> usize {
        let (padded, Sliding { stride, .. }) = (extent + 2 * self.padding, self.sliding);
        if let Some(short) = self.sliding.span().checked_sub(padded) {
            return if self.ceil && short < stride && extent > 0 { short } else { 0 };
        }
        let left_over = (padded - self.sliding.span()) % stride;
        // That window has to start before the padding at the end does.
        let starts_inside = self.sliding.count(padded) * stride < extent + self.padding;
        if self.ceil && left_over > 0 && starts_inside { stride - left_over } else { 0 }
    }
}

impl Tensor {
    /// Checks that this is `[batch, channels, spatial..]`, and gives the spatial extents.
    #[track_caller]
    pub(super) fn spatial(&self, name: &str) -> &[usize] {
        if self.rank() < 3 {
            fail(
                ErrorKind::Shape,
                format!("`{name}` needs [batch, channels, ..], but got {}", self.ty()),
            );
        }
        &self.shape()[2..]
    }

    /// Pads the spatial axes of `[batch, spatial.., channels]` with `fill`, and makes each into two:
    /// windows and their entries.
    #[track_caller]
    pub(super) fn windows(&self, name: &str, slides: &[Slide], fill: Scalar) -> Tensor {
        let mut x = self.clone();
        for (axis, slide) in (1..).zip(slides) {
            let extent = x.shape()[axis];
            if extent + 2 * slide.padding + slide.overhang(extent) < slide.sliding.span() {
                let (span, padding) = (slide.sliding.span(), slide.padding);
                let message = format!(
                    "`{name}` cannot fit a window of {span} in {extent} entries with a padding of {padding}"
                );
                fail(ErrorKind::Shape, message);
            }
            if slide.padding + slide.overhang(extent) > 0 {
                let ends = [slide.padding, slide.padding + slide.overhang(extent)];
                x = x.pad(axis as isize, ends, Tensor::from_weak(fill));
            }
        }
        for (index, slide) in slides.iter().enumerate() {
            x = Tensor::apply(Op::Windows(1 + 2 * index, slide.sliding), &[&x]);
        }
        x
    }
}

/// The shape made of these runs of extents.
pub(super) fn shape_of(parts: &[&[usize]]) -> Shape {
    parts.concat()[..].into()
}
