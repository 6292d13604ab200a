//! Normalisation layers. For a half type they compute in f32, and round once.

use tracewright_graph::ErrorKind;

use super::{check_batch, is_training, per_channel};
use crate::tensor::fail;
use crate::{DType, Init, Param, State, Tensor, Tree};

/// Normalises each channel of `[batch, channels, spatial..]`.
///
/// In training mode it uses the batch's statistics, and moves its running ones towards them. In
/// evaluation mode, or when those are frozen, it uses the running ones.
///
/// ```
/// # use tracewright::prelude::*;
/// let norm = BatchNorm::new().momentum(1.0);
/// training(|| norm.forward(&Tensor::from([[1.0], [1.0], [-2.0]])));
/// assert_eq!(norm.running_var.value().to_vec::<f64>(), [3.0]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct BatchNorm {
    /// The scale of each channel, which starts at 1.
    pub weight: Param,
    /// The shift of each channel, which starts at 0.
    pub bias: Option<Param>,
    /// The moving average of each channel's mean.
    pub running_mean: State,
    /// The moving average of each channel's variance, with Bessel's correction.
    pub running_var: State,
    /// How many batches those have seen, as an i64 scalar.
    pub num_batches_tracked: State,
    /// The weight of the newest batch in the moving averages.
    pub momentum: f64,
    /// What is added to the variance.
    pub epsilon: f64,
}

/// Normalises each example over its last axis, or its last few.
///
/// ```
/// # use tracewright::prelude::*;
/// let y = LayerNorm::new().epsilon(0.0).forward(&Tensor::from([[3.0, 7.0]]));
/// assert_eq!(y.to_vec::<f64>(), [-1.0, 1.0]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct LayerNorm {
    /// The scale of each element, which starts at 1.
    pub weight: Param,
    /// The shift of each element, which starts at 0.
    pub bias: Option<Param>,
    /// How many of the last axes are normalised together.
    pub axes: usize,
    /// What is added to the variance.
    pub epsilon: f64,
}

/// Normalises each group of channels in each example of `[batch, channels, spatial..]`.
#[derive(Tree, Clone, Debug)]
pub struct GroupNorm {
    /// The scale of each channel, which starts at 1.
    pub weight: Param,
    /// The shift of each channel, which starts at 0.
    pub bias: Option<Param>,
    /// The number of groups.
    pub groups: usize,
    /// What is added to the variance.
    pub epsilon: f64,
}

/// Divides by the root mean square along the last axis.
#[derive(Tree, Clone, Debug)]
pub struct RmsNorm {
    /// The scale of each element, which starts at 1.
    pub weight: Param,
    /// What is added to the mean square. By default, the epsilon of the type that it is in.
    pub epsilon: Option<f64>,
}

macro_rules! common {
    ($($Layer:ident: $($setter:ident)*,)*) => {$(
        impl $Layer {
            /// Sets the term that keeps the divisor from zero.
            ///
            /// # Panics
            /// Unless it is in `0.0..=1.0`.
            #[must_use]
            #[track_caller]
            pub fn epsilon(self, epsilon: f64) -> Self {
                Self { epsilon: super::fraction("epsilon", epsilon).into(), ..self }
            }

            $(
                /// Leaves out the bias.
                #[must_use]
                pub fn $setter(self) -> Self {
                    Self { bias: None, ..self }
                }
            )*
        }
    )*};
}

common! { BatchNorm: no_bias, LayerNorm: no_bias, GroupNorm: no_bias, RmsNorm:, }

macro_rules! defaults {
    ($($Layer:ident),*) => {$(
        impl Default for $Layer {
            #[track_caller]
            fn default() -> Self {
                Self::new()
            }
        }
    )*};
}

defaults!(BatchNorm, LayerNorm, RmsNorm);

impl BatchNorm {
    /// A layer with a momentum of 0.1 and an epsilon of 1e-5.
    #[track_caller]
    pub fn new() -> Self {
        Self {
            weight: Param::new(),
            bias: Some(Param::new()),
            running_mean: State::new(),
            running_var: State::new(),
            num_batches_tracked: State::from(Tensor::from(0)),
            momentum: 0.1,
            epsilon: 1e-5,
        }
    }

    /// Sets the weight of the newest batch in the moving averages.
    ///
    /// # Panics
    /// Unless it is in `0.0..=1.0`.
    #[must_use]
    #[track_caller]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum: super::fraction("a momentum", momentum), ..self }
    }

    /// Normalises `[batch, channels]` or `[batch, channels, spatial..]`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let channels = [check_batch("BatchNorm", x, 0..=usize::MAX)];
        let (weight, bias) = affine(&self.weight, self.bias.as_ref(), &channels, x);
        let wide = x.in_f32_if_half().channels_last();
        let _here = x.here();
        let mean = self.running_mean.get_or_fill(channels, wide.dtype(), 0.0).cast(wide.dtype());
        let variance = self.running_var.get_or_fill(channels, wide.dtype(), 1.0).cast(wide.dtype());
        let (centred, variance) = match !self.running_mean.is_frozen() && is_training() {
            true => self.observe(&wide, x),
            false => (&wide - mean, variance),
        };
        let y = centred * (weight / (variance + self.epsilon).sqrt());
        if let Some(bias) = bias { y + bias } else { y }.rounded_like(x).channels_first()
    }

    /// Updates the running statistics. Returns `x`, which is `given` with its channels last, less
    /// its means, and its variances.
    #[track_caller]
    fn observe(&self, x: &Tensor, given: &Tensor) -> (Tensor, Tensor) {
        let count = x.shape()[..x.rank() - 1].iter().product::<usize>();
        if count < 2 {
            let message = format!(
                "`BatchNorm` needs at least two values in each channel to train, but got {}; use \
                 a larger batch, or `evaluation(|| ..)`",
                given.ty()
            );
            fail(ErrorKind::Shape, message);
        }
        let axes: Vec<isize> = (0..x.rank() as isize - 1).collect();
        let mean = x.mean_axis(&axes[..]);
        let centred = x - &mean;
        let variance = centred.square().mean_axis(&axes[..]);
        let unbiased = &variance + &variance / (count - 1) as f64;
        for (average, newest) in [(&self.running_mean, mean), (&self.running_var, unbiased)] {
            let old = average.value();
            let new = old.cast(x.dtype()) * (1.0 - self.momentum) + newest * self.momentum;
            average.set(new.cast(old.dtype()));
        }
        self.num_batches_tracked.set(self.num_batches_tracked.value() + 1);
        (centred, variance)
    }
}

impl LayerNorm {
    /// A layer for the last axis, with an epsilon of 1e-5.
    #[track_caller]
    pub fn new() -> Self {
        Self { weight: Param::new(), bias: Some(Param::new()), axes: 1, epsilon: 1e-5 }
    }

    /// Normalises the last `axes` axes together.
    #[must_use]
    pub fn axes(self, axes: usize) -> Self {
        Self { axes, ..self }
    }

    /// Gives a tensor of the same shape.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let shape = last_axes("LayerNorm", x, self.axes);
        let (weight, bias) = affine(&self.weight, self.bias.as_ref(), shape, x);
        let axes: Vec<isize> = (-(self.axes as isize)..0).collect();
        let y = standardised(&x.in_f32_if_half(), &axes, self.epsilon) * weight;
        if let Some(bias) = bias { y + bias } else { y }.rounded_like(x)
    }
}

impl GroupNorm {
    /// A layer with an epsilon of 1e-5.
    #[track_caller]
    pub fn new(groups: usize) -> Self {
        Self { weight: Param::new(), bias: Some(Param::new()), groups, epsilon: 1e-5 }
    }

    /// Gives a tensor of the same shape.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (channels, groups) = (check_batch("GroupNorm", x, 0..=usize::MAX), self.groups);
        if groups == 0 || !channels.is_multiple_of(groups) {
            fail(
                ErrorKind::Shape,
                format!("the channels of {} cannot make {groups} groups", x.ty()),
            );
        }
        let (weight, bias) = affine(&self.weight, self.bias.as_ref(), &[channels], x);
        let size = x.shape()[1..].iter().product::<usize>() / groups;
        let grouped = x.in_f32_if_half().reshape([x.dim(0), groups, size]);
        let y =
            standardised(&grouped, &[2], self.epsilon).reshape(x.shape()) * per_channel(&weight, x);
        if let Some(bias) = bias { y + per_channel(&bias, x) } else { y }.rounded_like(x)
    }
}

impl RmsNorm {
    /// A layer for the last axis.
    #[track_caller]
    pub fn new() -> Self {
        Self { weight: Param::new(), epsilon: None }
    }

    /// Gives a tensor of the same shape.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let (weight, _) = affine(&self.weight, None, last_axes("RmsNorm", x, 1), x);
        let least = if x.dtype() == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
        let wide = x.in_f32_if_half();
        let mean_square = wide.square().mean_keepdims(-1) + self.epsilon.unwrap_or(least);
        (wide * mean_square.sqrt().recip() * weight).rounded_like(x)
    }
}

/// The weight and the bias of `shape` for the input `x`, in the type that it is normalised in.
#[track_caller]
fn affine(
    weight: &Param,
    bias: Option<&Param>,
    shape: &[usize],
    x: &Tensor,
) -> (Tensor, Option<Tensor>) {
    let _here = x.here();
    let weight = weight.get_or_init(shape, x.dtype(), Init::Constant(1.0)).in_f32_if_half();
    let Some(bias) = bias else { return (weight, None) };
    (weight, Some(bias.get_or_init(shape, x.dtype(), Init::Constant(0.0)).in_f32_if_half()))
}

/// The mean goes first, because a mean of squares would cancel if it is large.
#[track_caller]
fn standardised(x: &Tensor, axes: &[isize], epsilon: f64) -> Tensor {
    let centred = x - x.mean_keepdims(axes);
    &centred * (centred.square().mean_keepdims(axes) + epsilon).sqrt().recip()
}

#[track_caller]
fn last_axes<'a>(name: &str, x: &'a Tensor, axes: usize) -> &'a [usize] {
    if !(1..=x.rank()).contains(&axes) {
        fail(
            ErrorKind::Shape,
            format!("`{name}` cannot normalise the last {axes} axes of {}", x.ty()),
        );
    }
    &x.shape()[x.rank() - axes..]
}
