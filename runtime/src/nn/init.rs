//! How a parameter gets its first value.

use std::f64::consts::FRAC_1_SQRT_2;

use tracewright_graph::ErrorKind;

use crate::tensor::fail;
use crate::{DType, Tensor};

/// An initialiser, as in `torch.nn.init`.
///
/// A weight is `[outputs, inputs, kernel..]`. Its *fan in* is `inputs` times the kernel's size, and
/// its *fan out* is `outputs` times that. The `gain` for a ReLU is √2.
///
/// ```
/// # use tracewright::prelude::*;
/// let weight = Param::with_init(Init::KaimingNormal { gain: 2_f64.sqrt() });
/// let layer = Linear { weight, ..Linear::new(10) };
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Init {
    /// This number everywhere.
    Constant(f64),
    /// Uniform within `bound` of zero.
    Uniform { bound: f64 },
    /// Normal around zero, with the standard deviation `std`.
    Normal { std: f64 },
    /// As `Normal`, but only within two standard deviations of zero.
    TruncatedNormal { std: f64 },
    /// Uniform, with the variance `gain² / fan in`.
    KaimingUniform { gain: f64 },
    /// Normal, with the variance `gain² / fan in`.
    KaimingNormal { gain: f64 },
    /// Uniform, with the variance `2 gain² / (fan in + fan out)`.
    XavierUniform { gain: f64 },
    /// Normal, with the variance `2 gain² / (fan in + fan out)`.
    XavierNormal { gain: f64 },
    /// `gain` times a random matrix `[outputs, fan in]` whose rows, or else columns, are orthonormal.
    Orthogonal { gain: f64 },
}

impl Init {
    /// What PyTorch's layers start with: uniform within `1 / sqrt(fan)` of zero.
    pub(super) fn for_fan(fan: usize) -> Self {
        Self::Uniform { bound: if fan == 0 { 0.0 } else { (fan as f64).sqrt().recip() } }
    }

    /// A fresh tensor. It is drawn in f32 and then converted, so equal seeds give an f32 and an f64
    /// model equal weights.
    #[track_caller]
    pub fn sample(self, shape: impl AsRef<[usize]>, dtype: DType) -> Tensor {
        let shape = shape.as_ref();
        let uniform_with = |std: f64| Self::Uniform { bound: 3_f64.sqrt() * std };
        let plain = match self {
            Self::Constant(value) => return Tensor::full(shape, Tensor::from(value).cast(dtype)),
            Self::Uniform { bound } => {
                return ((2.0 * Tensor::rand(shape) - 1.0) * bound).cast(dtype);
            }
            Self::Normal { std } => return (Tensor::randn(shape) * std).cast(dtype),
            Self::TruncatedNormal { std } => return (truncated_normal(shape) * std).cast(dtype),
            Self::Orthogonal { gain } => return (orthogonal(shape) * gain).cast(dtype),
            Self::KaimingUniform { gain } => uniform_with(gain / fans(shape)[0].sqrt()),
            Self::KaimingNormal { gain } => Self::Normal { std: gain / fans(shape)[0].sqrt() },
            Self::XavierUniform { gain } => uniform_with(gain / mean_fan(shape).sqrt()),
            Self::XavierNormal { gain } => Self::Normal { std: gain / mean_fan(shape).sqrt() },
        };
        plain.sample(shape, dtype)
    }
}

/// The fan in and the fan out.
#[track_caller]
fn fans(shape: &[usize]) -> [f64; 2] {
    let [outputs, inputs, kernel @ ..] = shape else {
        let message = format!(
            "this initialiser is for a weight `[outputs, inputs, ..]`, but got the shape {shape:?}; \
             use `Init::Uniform` or `Init::Normal`"
        );
        fail(ErrorKind::Shape, message)
    };
    let size: f64 = kernel.iter().map(|&extent| extent as f64).product();
    [*inputs as f64 * size, *outputs as f64 * size]
}

#[track_caller]
fn mean_fan(shape: &[usize]) -> f64 {
    fans(shape).iter().sum::<f64>() / 2.0
}

/// Inverts the distribution function by Newton's method, which approaches the root from one side.
#[track_caller]
fn truncated_normal(shape: &[usize]) -> Tensor {
    const WITHIN_TWO: f64 = 0.954_499_736_103_641_6;
    let target = (2.0 * Tensor::rand(shape) - 1.0) * WITHIN_TWO;
    let mut x = target.clone();
    for _ in 0..6 {
        let slope = (-0.5 * x.square()).exp() * (2.0 / std::f64::consts::PI).sqrt();
        x = &x - ((&x * FRAC_1_SQRT_2).erf() - &target) / slope;
    }
    x.clamp(-2.0, 2.0)
}

/// The Q of a Gaussian matrix's QR factorisation, by way of Cholesky's. That squares the condition
/// number, so it is done twice.
#[track_caller]
fn orthogonal(shape: &[usize]) -> Tensor {
    let (columns, rows) = (fans(shape)[0] as usize, shape[0]);
    let mut wide = Tensor::randn([rows.min(columns), rows.max(columns)]).cast(DType::F64);
    for _ in 0..2 {
        wide = wide.matmul(wide.t()).cholesky().solve_triangular(&wide, crate::Triangle::Lower);
    }
    if rows > columns { wide.t() } else { wide }.reshape(shape)
}
