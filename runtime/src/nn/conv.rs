//! Convolutional layers.

use tracewright_graph::ErrorKind;

use super::{check_batch, per_channel};
use crate::tensor::fail;
use crate::{Init, Param, PerAxis, Tensor, Tree, Window};

/// A convolution over `[batch, channels, length]`.
pub type Conv1d = Conv<1>;
/// A convolution over `[batch, channels, height, width]`.
pub type Conv2d = Conv<2>;
/// A convolution over `[batch, channels, depth, height, width]`.
pub type Conv3d = Conv<3>;
/// The transpose of a [`Conv1d`].
pub type ConvTranspose1d = ConvTranspose<1>;
/// The transpose of a [`Conv2d`].
pub type ConvTranspose2d = ConvTranspose<2>;
/// The transpose of a [`Conv3d`].
pub type ConvTranspose3d = ConvTranspose<3>;

/// A convolution over `AXES` spatial axes. See [`Tensor::conv`].
///
/// ```
/// # use tracewright::prelude::*;
/// let layer = Conv2d::new(16, 3).stride(2).padding(1);
/// assert_eq!(layer.forward(&Tensor::randn([4, 3, 8, 8])).shape(), [4, 16, 4, 4]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct Conv<const AXES: usize> {
    /// Of shape `[outputs, channels / groups, kernel..]`.
    pub weight: Param,
    /// Of shape `[outputs]`.
    pub bias: Option<Param>,
    /// The number of channels in the result.
    pub outputs: usize,
    /// The kernel's extents.
    pub kernel: [usize; AXES],
    /// The stride, padding and dilation.
    pub window: Window,
    /// How many groups the channels are in. An output reads only its own group.
    pub groups: usize,
}

/// A transposed convolution over `AXES` spatial axes. See [`Tensor::conv_transpose`].
///
/// ```
/// # use tracewright::prelude::*;
/// let layer = ConvTranspose2d::new(3, 3).stride(2).padding(1).output_padding(1);
/// assert_eq!(layer.forward(&Tensor::randn([4, 16, 4, 4])).shape(), [4, 3, 8, 8]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct ConvTranspose<const AXES: usize> {
    /// Of shape `[channels, outputs / groups, kernel..]`.
    pub weight: Param,
    /// Of shape `[outputs]`.
    pub bias: Option<Param>,
    /// The number of channels in the result.
    pub outputs: usize,
    /// The kernel's extents.
    pub kernel: [usize; AXES],
    /// The stride, padding and dilation.
    pub window: Window,
    /// How many groups the channels are in. An output reads only its own group.
    pub groups: usize,
    /// How many entries are added at the end of each axis of the result.
    pub output_padding: [usize; AXES],
}

macro_rules! common {
    ($Layer:ident $($field:ident: $value:expr)?) => {
        impl<const AXES: usize> $Layer<AXES> {
            /// A layer with a stride of 1 and no padding.
            #[track_caller]
            pub fn new(outputs: usize, kernel: impl PerAxis) -> Self {
                let (weight, bias) = (Param::new(), Some(Param::new()));
                let (kernel, window) = (each_axis("kernel", kernel), Window::new());
                Self { weight, bias, outputs, kernel, window, groups: 1, $($field: $value)? }
            }

            window_setters!(stride, padding, dilation);

            /// Divides the channels, and the outputs, into `groups` that do not mix.
            #[must_use]
            pub fn groups(self, groups: usize) -> Self {
                Self { groups, ..self }
            }

            /// Leaves out the bias.
            #[must_use]
            pub fn no_bias(self) -> Self {
                Self { bias: None, ..self }
            }

            /// The number of channels in `x`, which must suit the layer.
            #[track_caller]
            fn channels(&self, x: &Tensor) -> usize {
                let channels = check_batch(stringify!($Layer), x, AXES..=AXES);
                check_groups(channels, self.outputs, self.groups);
                channels
            }

            /// The weight, whose first two extents are `leading`, and the bias, ready to add.
            #[track_caller]
            fn parameters(&self, leading: [usize; 2], x: &Tensor) -> (Tensor, Option<Tensor>) {
                let _here = x.here();
                let shape = [&leading[..], &self.kernel].concat();
                let init = Init::for_fan(shape[1..].iter().fold(1, |n, &k| k.saturating_mul(n)));
                let weight = self.weight.get_or_init(shape, x.dtype(), init);
                let Some(bias) = &self.bias else { return (weight, None) };
                (weight, Some(per_channel(&bias.get_or_init([self.outputs], x.dtype(), init), x)))
            }
        }
    };
}

common!(Conv);
common!(ConvTranspose output_padding: [0; AXES]);

impl<const AXES: usize> Conv<AXES> {
    /// Maps `[batch, channels, spatial..]` to `[batch, outputs, spatial..]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (weight, bias) = self.parameters([self.outputs, self.channels(x) / self.groups], x);
        let y = x.conv(&weight, &self.window, self.groups);
        if let Some(bias) = bias { y + bias } else { y }
    }
}

impl<const AXES: usize> ConvTranspose<AXES> {
    /// Adds entries at the end of each axis of the result, fewer than the stride or the dilation.
    #[must_use]
    #[track_caller]
    pub fn output_padding(self, padding: impl PerAxis) -> Self {
        Self { output_padding: each_axis("output padding", padding), ..self }
    }

    /// Maps `[batch, channels, spatial..]` to `[batch, outputs, spatial..]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (weight, bias) = self.parameters([self.channels(x), self.outputs / self.groups], x);
        let y = x.conv_transpose(&weight, &self.window, self.groups, self.output_padding);
        if let Some(bias) = bias { y + bias } else { y }
    }
}

#[track_caller]
fn each_axis<const AXES: usize>(what: &str, numbers: impl PerAxis) -> [usize; AXES] {
    match numbers.per_axis()[..] {
        [number] => [number; AXES],
        ref numbers if numbers.len() == AXES => std::array::from_fn(|axis| numbers[axis]),
        ref numbers => fail(
            ErrorKind::Shape,
            format!("this layer has {AXES} spatial axes, but its {what} is {numbers:?}"),
        ),
    }
}

#[track_caller]
fn check_groups(channels: usize, outputs: usize, groups: usize) {
    if groups == 0 || !channels.is_multiple_of(groups) || !outputs.is_multiple_of(groups) {
        let message =
            format!("{channels} channels and {outputs} outputs cannot both make {groups} groups");
        fail(ErrorKind::Shape, message);
    }
}
