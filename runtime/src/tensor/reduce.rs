//! Reductions, each over every element, over some axes, and over some axes that stay as extent 1.

use tracewright_graph::{DType, ErrorKind, Op, Reduction};

use super::{Axes, Tensor, fail};

/// What a reduction computes.
#[derive(Clone, Copy)]
enum Statistic {
    Sum,
    Prod,
    Mean,
    Var,
    Std,
    Norm,
    Max,
    Min,
    Any,
    All,
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $Statistic:ident: $all:ident $axis:ident $keepdims:ident,)*) => {$(
        $(#[$doc])*
        #[track_caller]
        pub fn $all(&self) -> Tensor {
            let axes = Vec::from_iter(0..self.rank());
            self.statistic(stringify!($all), Statistic::$Statistic, &axes).dropped(&axes)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over `axes`, which are removed.")]
        #[track_caller]
        pub fn $axis(&self, axes: impl Axes) -> Tensor {
            let axes = self.axes(stringify!($axis), axes.list());
            self.statistic(stringify!($axis), Statistic::$Statistic, &axes).dropped(&axes)
        }

        #[doc = concat!("[`", stringify!($all), "`](Self::", stringify!($all), ") over `axes`, which stay with extent 1.")]
        #[track_caller]
        pub fn $keepdims(&self, axes: impl Axes) -> Tensor {
            let axes = self.axes(stringify!($keepdims), axes.list());
            self.statistic(stringify!($keepdims), Statistic::$Statistic, &axes)
        }
    )*};
}

impl Tensor {
    reductions! {
        /// The sum of the elements. That of integers or bools is an i64.
        ///
        /// ```
        /// # use tracewright::prelude::*;
        /// let x = Tensor::from([[1, 2, 3], [4, 5, 6]]);
        /// assert_eq!(x.sum().item::<i64>(), 21);
        /// assert_eq!(x.sum_axis(-1).to_vec::<i64>(), [6, 15]);
        /// assert_eq!(x.sum_keepdims(0).shape(), [1, 3]);
        /// ```
        Sum: sum sum_axis sum_keepdims,
        /// The product of the elements. That of integers or bools is an i64.
        Prod: prod prod_axis prod_keepdims,
        /// The mean, as a float. That of no elements is NaN.
        Mean: mean mean_axis mean_keepdims,
        /// The variance, which divides by the number of elements.
        Var: var var_axis var_keepdims,
        /// The square root of the variance. Where it is 0, so is its gradient.
        Std: std std_axis std_keepdims,
        /// The Euclidean norm. Where it is 0, so is its gradient.
        Norm: norm norm_axis norm_keepdims,
        /// The largest element, or NaN if any is. Ties share the gradient equally.
        Max: max max_axis max_keepdims,
        /// The smallest element, or NaN if any is. Ties share the gradient equally.
        Min: min min_axis min_keepdims,
        /// Whether any element is not zero.
        Any: any any_axis any_keepdims,
        /// Whether no element is zero.
        All: all all_axis all_keepdims,
    }

    /// The i64 position of the largest element along `axis`, which is removed. The first NaN wins,
    /// or else the first of a tie.
    #[track_caller]
    pub fn argmax(&self, axis: isize) -> Tensor {
        self.position_of("argmax", Statistic::Max, axis)
    }

    /// As [`argmax`](Self::argmax), for the smallest element.
    #[track_caller]
    pub fn argmin(&self, axis: isize) -> Tensor {
        self.position_of("argmin", Statistic::Min, axis)
    }

    #[track_caller]
    fn position_of(&self, name: &str, extreme: Statistic, axis: isize) -> Tensor {
        let (x, axis) = (self.detach(), self.axis(name, axis));
        let found = x.equal(x.statistic(name, extreme, &[axis])) | x.is_nan();
        let _here = x.here();
        // A vector holds twice as many of the narrower type, and AVX2 has a minimum only for that.
        let extent = x.shape()[axis];
        let dtype = if i32::try_from(extent).is_ok() { DType::I32 } else { DType::I64 };
        let positions = Tensor::arange(extent).cast(dtype).laid_along(axis, x.rank());
        let first = found.select(positions, extent).reduce(Reduction::Min, &[axis]);
        first.cast(DType::I64).dropped(&[axis])
    }

    /// Reduces `axes` to extent 1, for the user's operation `name`.
    #[track_caller]
    fn statistic(&self, name: &str, statistic: Statistic, axes: &[usize]) -> Tensor {
        let count: usize = axes.iter().map(|&axis| self.shape()[axis]).product();
        match statistic {
            _ if self.dtype().is_half() => {
                self.in_f32_if_half().statistic(name, statistic, axes).rounded_like(self)
            }
            Statistic::Max | Statistic::Min if count == 0 => {
                let message = format!("`{name}` has no value for an empty axis of {}", self.ty());
                fail(ErrorKind::Shape, message)
            }
            Statistic::Max => self.reduce(Reduction::Max, axes),
            Statistic::Min => self.reduce(Reduction::Min, axes),
            Statistic::Any => self.cast(DType::Bool).reduce(Reduction::Max, axes),
            Statistic::All => self.cast(DType::Bool).reduce(Reduction::Min, axes),
            Statistic::Sum => self.widened().reduce(Reduction::Sum, axes),
            Statistic::Prod => self.widened().reduce(Reduction::Prod, axes),
            Statistic::Mean => self.floating().reduce(Reduction::Sum, axes) / count,
            Statistic::Var => {
                let deviations = self - self.statistic(name, Statistic::Mean, axes);
                deviations.square().statistic(name, Statistic::Mean, axes)
            }
            Statistic::Std => self.statistic(name, Statistic::Var, axes).root(),
            Statistic::Norm => {
                // Scaled by the largest element, the squares neither overflow nor vanish.
                let x = self.floating();
                let peak = x.detach().abs().reduce(Reduction::Max, axes);
                let scale = (peak.gt(0) & peak.is_finite()).select(&peak, 1);
                (x / &scale).square().reduce(Reduction::Sum, axes).root() * scale
            }
        }
    }

    /// The primitive that reduces `axes` to extent 1.
    #[track_caller]
    pub(super) fn reduce(&self, reduction: Reduction, axes: &[usize]) -> Tensor {
        let wide = (0..self.rank()).filter(|axis| axes.contains(axis) && self.shape()[*axis] != 1);
        match tracewright_graph::Axes::from_iter(wide) {
            axes if axes.is_empty() => self.clone(),
            axes => Tensor::apply(Op::Reduce(reduction, axes), &[self]),
        }
    }

    /// Integers and bools as i64, in which counts and sums have room.
    #[track_caller]
    pub(super) fn widened(&self) -> Tensor {
        match self.dtype() {
            DType::I32 | DType::U8 | DType::Bool => self.cast(DType::I64),
            _ => self.clone(),
        }
    }

    /// The square root, with derivative 0 in place of ∞ at 0.
    #[track_caller]
    fn root(&self) -> Tensor {
        (self + self.equal(0)).sqrt() * self.not_equal(0)
    }
}
