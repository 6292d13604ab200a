//! The methods that all optimisers have.

use std::collections::BTreeMap;
use std::panic::Location;

use tracewright_graph::Origin;

use super::trainer::Trainer;
use super::{Schedule, UpdateRule, non_negative, positive};
use crate::control::Arm;
use crate::error::OrRaise;
use crate::model::{Mutable, Shared, Signature, call_on_owned};
use crate::nn::Mode;
use crate::transform::value_and_grad_at;
use crate::tree::walk::{Extensible, Reach, Step, Visitor, Walk};
use crate::{Tensor, Tree, trace};

/// An optimiser: [`Sgd`](super::Sgd), [`Adam`](super::Adam), [`AdamW`](super::AdamW),
/// [`RmsProp`](super::RmsProp) or [`Adagrad`](super::Adagrad), with PyTorch's defaults and rules.
///
/// It trains the float leaves of one tree, except frozen ones and `State`, and creates what it keeps
/// for a leaf when it first trains it. Inside a model, the forward pass, the backward pass and the
/// update become one plan.
///
/// A *pattern* is the path of a leaf or of a subtree, in which `*` stands for any text. One that
/// matches no parameter is an error. A setting that is negative or not finite is one too.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[model]
/// fn step(w: &mut Tensor, adam: &mut Adam, target: &Tensor) -> Tensor {
///     adam.minimize(w, |w| (w - target).powi(2).sum())
/// }
///
/// let (mut w, mut adam) = (Tensor::zeros([2]), Adam::new(0.1).clip_norm(1.0));
/// for _ in 0..200 {
///     step(&mut w, &mut adam, &Tensor::ones([2]));
/// }
/// assert!(w.to_vec::<f32>().iter().all(|w| (w - 1.0).abs() < 1e-3));
/// ```
#[derive(Clone)]
pub struct Optimizer<R> {
    pub(super) rule: R,
    pub(super) trainer: Trainer,
}

impl<R: UpdateRule> Optimizer<R> {
    pub(super) fn with_rule(rule: R, schedule: Schedule) -> Self {
        Self { rule, trainer: Trainer::new(schedule) }
    }

    /// Scales the gradients down, all by one factor, whenever their joint norm exceeds `limit`.
    #[must_use]
    #[track_caller]
    pub fn clip_norm(mut self, limit: f64) -> Self {
        self.trainer.clip_norm = Some(non_negative("the limit on the norm", limit));
        self
    }

    /// Adds `decay` times each parameter to its gradient, after any clipping. `AdamW` instead
    /// shrinks the parameter by `decay` times the learning rate.
    #[must_use]
    #[track_caller]
    pub fn weight_decay(mut self, decay: f64) -> Self {
        self.trainer.decay = non_negative("weight decay", decay);
        self
    }

    /// Gives the parameters that `pattern` matches their own decay. The last match holds.
    #[must_use]
    #[track_caller]
    pub fn weight_decay_for(mut self, pattern: &str, decay: f64) -> Self {
        self.trainer.decays.push((pattern.into(), non_negative("weight decay", decay)));
        self
    }

    /// Multiplies the learning rate of the parameters that `pattern` matches. The last match holds.
    #[must_use]
    #[track_caller]
    pub fn scale_learning_rate(mut self, pattern: &str, multiplier: f64) -> Self {
        self.trainer.multipliers.push((pattern.into(), non_negative("a multiplier", multiplier)));
        self
    }

    /// Takes one step for every `batches` calls, with the mean of their gradients. Clipping applies
    /// to that mean, and a schedule counts steps and not calls.
    #[must_use]
    #[track_caller]
    pub fn accumulate(mut self, batches: usize) -> Self {
        self.trainer.batches = positive("the number of batches in a step", batches);
        self
    }

    /// Changes the learning rate, or the peak of the schedule. No step is compiled again.
    #[track_caller]
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.trainer.learning_rate = non_negative("the learning rate", learning_rate).into();
    }

    /// The learning rate of the next step, as a scalar.
    pub fn learning_rate(&self) -> Tensor {
        self.trainer.rate()
    }

    /// The number of steps taken, as an i64 scalar.
    pub fn steps(&self) -> Tensor {
        self.trainer.steps.clone()
    }

    /// Takes one step down `loss`, which runs in training mode, and returns what it gave before the
    /// step. As for [`grad`](crate::grad), that is a float scalar or a tuple that starts with one.
    #[track_caller]
    pub fn minimize<T: Tree, Y: Tree>(&mut self, parameters: &mut T, loss: impl Fn(&T) -> Y) -> Y {
        let caller = Location::caller();
        let (value, gradients) =
            Mode::Training.by_default(|| value_and_grad_at(caller, loss, parameters));
        self.update(parameters, &gradients);
        value
    }

    /// Takes one step with `gradients` that are already known.
    #[track_caller]
    pub fn update<T: Tree>(&mut self, parameters: &mut T, gradients: &T) {
        let location = Some(Location::caller());
        let (owner, names) = (Some(self.rule.name()), &["self", "parameters", "gradients"]);
        let signature = Signature { owner, name: "update", parameters: names };
        let arguments = (Mutable(self), (Mutable(parameters), Shared(gradients)));
        call_on_owned(
            &signature,
            arguments,
            |(Self { rule, trainer }, (parameters, gradients))| {
                let origin = Origin { location, ..trace::origin() };
                trainer.update(rule, parameters, gradients).map_err(|e| e.at(&origin)).or_raise();
            },
        );
    }
}

// Written out so that paths, which saved files depend on, do not show how the parts are nested.
impl<R: UpdateRule> Walk for Optimizer<R> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.extensible(self);
        visitor.child(Step::Field("rule"), &self.rule);
        self.trainer.walk(visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.trainer.walk_mut(reach, f);
    }
}

impl<R: UpdateRule> Tree for Optimizer<R> {
    fn duplicate(&self) -> Self {
        Self { rule: self.rule.clone(), trainer: self.trainer.duplicate() }
    }
}

impl<R: UpdateRule> Arm for Optimizer<R> {
    type Tree = Self;

    fn to_arm(&self) -> Self {
        self.duplicate()
    }
}

impl<R: UpdateRule> Extensible for Optimizer<R> {
    fn group(&self, path: &str) -> Option<Vec<String>> {
        let slot = path.strip_prefix("slots.")?;
        let parameter = slot.split_once('.').map_or("", |(_, parameter)| parameter);
        let names = self.trainer.slot_names(&self.rule, parameter);
        let known = names.iter().any(|name| name == slot);
        known.then(|| names.iter().map(|name| format!("slots.{name}")).collect())
    }

    fn extend(&self, leaves: BTreeMap<String, Tensor>) {
        let named = |(path, leaf): (String, _)| (path["slots.".len()..].to_owned(), leaf);
        self.trainer.slots.add(leaves.into_iter().map(named).collect());
    }
}
