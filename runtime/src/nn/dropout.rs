//! Dropout.

use super::is_training;
use crate::{Tensor, Tree};

/// In training mode, zeroes elements at random and scales up the others to keep the mean.
///
/// ```
/// # use tracewright::prelude::*;
/// let (dropout, ones) = (Dropout::new(0.5), Tensor::ones([100]));
/// assert_eq!(dropout.forward(&ones).to_vec::<f32>(), [1.0; 100]);
/// let dropped = training(|| dropout.forward(&ones));
/// assert!(dropped.to_vec::<f32>().iter().all(|&x| x == 0.0 || x == 2.0));
/// ```
#[derive(Tree, Clone, Copy, Debug, Default)]
pub struct Dropout {
    probability: f64,
}

impl Dropout {
    /// A layer that zeroes each element with this `probability`.
    ///
    /// # Panics
    /// Unless it is in `0.0..=1.0`.
    #[track_caller]
    pub fn new(probability: f64) -> Self {
        Self { probability: super::fraction("a dropout probability", probability) }
    }

    /// Draws afresh on every call, step of a loop and lane of a `vmap`.
    #[track_caller]
    pub fn forward(&self, x: &Tensor) -> Tensor {
        let _here = x.here();
        if self.probability == 0.0 || !is_training() {
            return x.clone();
        }
        let scale = if self.probability < 1.0 { (1.0 - self.probability).recip() } else { 0.0 };
        let kept = Tensor::rand(x.shape()).ge(self.probability);
        (x.floating().in_f32_if_half() * kept * scale).rounded_like(x)
    }
}
