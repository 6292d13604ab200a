//! Learning rates that change with the number of steps taken.

use std::f64::consts::PI;

use super::{checked, non_negative, positive};
use crate::{DType, Tensor, Tree};

/// A learning rate for each step. A number converts to a constant one.
///
/// The compiled step works the rate out from the optimiser's step count, so it is compiled once.
///
/// ```
/// use tracewright::prelude::*;
///
/// let schedule = Schedule::linear(0.5, 13).warmup(3);
/// assert_eq!([0, 3, 8, 13].map(|step| schedule.at(step)), [0.125, 0.5, 0.25, 0.0]);
/// let adam = Adam::new(schedule);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub(super) peak: f64,
    pub(super) profile: Profile,
}

/// The fraction of the peak rate that each step takes.
#[derive(Clone, Copy, Debug, Tree)]
pub(super) struct Profile {
    decay: Decay,
    warmup: usize,
    floor: f64,
}

#[derive(Clone, Copy, Debug, Tree)]
enum Decay {
    None,
    Cosine { steps: usize },
    Linear { steps: usize },
    Stairs { every: usize, factor: f64 },
}

impl Schedule {
    /// The same `rate` at every step.
    #[track_caller]
    pub fn constant(rate: f64) -> Self {
        Self::new(rate, Decay::None)
    }

    /// Falls along half a cosine from `rate` to zero, which it reaches after `steps` and keeps.
    #[track_caller]
    pub fn cosine(rate: f64, steps: usize) -> Self {
        Self::new(rate, Decay::Cosine { steps: positive("a schedule's length", steps) })
    }

    /// Falls in a straight line from `rate` to zero, which it reaches after `steps` and keeps.
    #[track_caller]
    pub fn linear(rate: f64, steps: usize) -> Self {
        Self::new(rate, Decay::Linear { steps: positive("a schedule's length", steps) })
    }

    /// Starts at `rate`, and is multiplied by `factor` after each `every` steps.
    #[track_caller]
    pub fn step(rate: f64, every: usize, factor: f64) -> Self {
        let every = positive("a schedule's interval", every);
        Self::new(rate, Decay::Stairs { every, factor: non_negative("the factor", factor) })
    }

    /// Starts at `rate`, and is multiplied by `factor` after each step.
    #[track_caller]
    pub fn exponential(rate: f64, factor: f64) -> Self {
        Self::step(rate, 1, factor)
    }

    #[track_caller]
    fn new(rate: f64, decay: Decay) -> Self {
        let peak = non_negative("the learning rate", rate);
        Self { peak, profile: Profile { decay, warmup: 0, floor: 0.0 } }
    }

    /// Rises to the full rate in a straight line over the first `steps`, and only then decays.
    /// They count towards the length of a cosine or linear schedule, which must be longer.
    #[must_use]
    #[track_caller]
    pub fn warmup(mut self, steps: usize) -> Self {
        if let Decay::Cosine { steps: length } | Decay::Linear { steps: length } =
            self.profile.decay
        {
            checked("the warm-up of this schedule", steps as f64, length as f64);
        }
        self.profile.warmup = steps;
        self
    }

    /// Decays towards this `fraction` of the full rate, and not towards zero.
    #[must_use]
    #[track_caller]
    pub fn floor(mut self, fraction: f64) -> Self {
        self.profile.floor = checked("a schedule's floor", fraction, 1.0);
        self
    }

    /// The rate of the step that follows `steps` others.
    #[track_caller]
    pub fn at(&self, steps: usize) -> f64 {
        self.peak * self.profile.at(&Tensor::from(steps)).item::<f64>()
    }
}

impl From<f64> for Schedule {
    #[track_caller]
    fn from(rate: f64) -> Self {
        Self::constant(rate)
    }
}

impl Profile {
    /// The fraction for the step that follows `steps` others.
    pub fn at(&self, steps: &Tensor) -> Tensor {
        let steps = steps.cast(DType::F64);
        let since = (&steps - self.warmup).maximum(0.0);
        let progress = |length: usize| (&since / (length - self.warmup)).minimum(1.0);
        let mut fraction = match self.decay {
            Decay::None => Tensor::from(1.0),
            Decay::Cosine { steps } => 0.5 + 0.5 * (PI * progress(steps)).cos(),
            Decay::Linear { steps } => 1.0 - progress(steps),
            Decay::Stairs { every, factor } => Tensor::from(factor).powf((&since / every).floor()),
        };
        if self.floor > 0.0 {
            fraction = self.floor + (1.0 - self.floor) * fraction;
        }
        if self.warmup > 0 {
            fraction *= ((steps + 1.0) / (self.warmup as f64 + 1.0)).minimum(1.0);
        }
        fraction
    }
}
