//! All of a step but the rule: which leaves it changes, their slots, clipping and accumulation.

use std::collections::{BTreeMap, HashSet};

use tracewright_graph::{Error, ErrorKind, Scalar, Type};

use super::gradient::Gradient;
use super::rules::Rule;
use super::schedule::{Profile, Schedule};
use super::slots::Slots;
use super::trainee::{Trainee, working_dtype};
use crate::trace::{self, Region};
use crate::tree::check_alike;
use crate::tree::entries::{self, Role};
use crate::tree::walk::{self, Reach, Walk};
use crate::{DType, Tensor, Tree, pattern};

/// The slot that counts a parameter's steps.
const STEP: &str = "step";
/// The slot that sums its gradients between steps.
const ACCUMULATED: &str = "accumulated";

/// The names of the fields that hold tensors are those of entries in saved files.
#[derive(Clone, Tree)]
pub(super) struct Trainer {
    // What changes during a run is in tensors, so that it does not compile the step again.
    pub learning_rate: Tensor,
    pub steps: Tensor,
    /// The number of batches that have been accumulated since the last step.
    pending: Tensor,
    pub slots: Slots,
    profile: Profile,
    pub clip_norm: Option<f64>,
    pub batches: usize,
    pub decay: f64,
    pub decays: Vec<(String, f64)>,
    pub multipliers: Vec<(String, f64)>,
    pub lazy: Vec<String>,
}

impl Trainer {
    pub fn new(Schedule { peak, profile }: Schedule) -> Self {
        Self {
            learning_rate: peak.into(),
            steps: zeros(&Type::scalar(DType::I64)),
            pending: zeros(&Type::scalar(DType::I64)),
            slots: Slots::new(),
            profile,
            clip_norm: None,
            batches: 1,
            decay: 0.0,
            decays: Vec::new(),
            multipliers: Vec::new(),
            lazy: Vec::new(),
        }
    }

    /// The learning rate of the next step, weak so that it suits any leaf.
    pub fn rate(&self) -> Tensor {
        (self.learning_rate.cast(DType::F64) * self.profile.at(&self.steps)).with_weak(true)
    }

    /// What is kept for each parameter: the rule's slots, then the count, then the sum.
    fn slot_kinds(&self, rule: &dyn Rule) -> Vec<&'static str> {
        let mut kinds = rule.slots();
        kinds.extend(rule.counts_steps().then_some(STEP));
        kinds.extend((self.batches > 1).then_some(ACCUMULATED));
        kinds
    }

    /// The names of the slots of the parameter at `path`.
    pub fn slot_names(&self, rule: &dyn Rule, path: &str) -> Vec<String> {
        let dot = if path.is_empty() { "" } else { "." };
        self.slot_kinds(rule).iter().map(|kind| format!("{kind}{dot}{path}")).collect()
    }

    /// Records one call's work in the active trace.
    pub fn update(
        &mut self,
        rule: &dyn Rule,
        tree: &mut dyn Walk,
        gradients: &dyn Walk,
    ) -> Result<(), Error> {
        let parameters = parameters(tree, gradients)?;
        self.check_paths(rule, tree)?;
        self.create_slots(rule, &parameters)?;
        let mut trainees: Vec<_> = parameters.iter().map(|p| self.trainee(rule, p)).collect();
        let gradients: Vec<_> = parameters.iter().map(|p| p.gradient.clone()).collect();
        if self.batches == 1 {
            self.step(rule, &mut trainees, gradients);
            self.steps += 1;
        } else {
            self.accumulate(rule, &mut trainees, &gradients);
            self.discard_frozen_sums(rule, tree);
        }
        let mut values = BTreeMap::new();
        for (parameter, trainee) in parameters.iter().zip(trainees) {
            let slots = trainee.slots.into_iter().chain(trainee.steps).chain(trainee.accumulated);
            for (name, slot) in self.slot_names(rule, &parameter.path).iter().zip(slots) {
                *self.slots.get_mut(name).expect("it has been created") = slot;
            }
            values.insert(parameter.position, trainee.value);
        }
        let mut positions = 0..;
        tree.walk_mut(Reach::Leaves, &mut |leaf| {
            if let Some(value) = positions.next().and_then(|position| values.remove(&position)) {
                *leaf = value.with_weak(leaf.is_weak());
            }
        });
        Ok(())
    }

    fn step(&self, rule: &dyn Rule, trainees: &mut [Trainee], mut gradients: Vec<Gradient>) {
        if let Some(limit) = self.clip_norm {
            let squares = gradients.iter().map(|gradient| gradient.squares().cast(DType::F64));
            let norm = squares.fold(Tensor::from(0.0), |sum, squares| sum + squares).sqrt();
            let factor = (limit / (norm + 1e-6)).minimum(1.0).with_weak(true);
            gradients = gradients.iter().map(|gradient| gradient.scaled(&factor)).collect();
        }
        let rate = self.rate();
        for (trainee, gradient) in trainees.iter_mut().zip(&gradients) {
            trainee.step(rule, gradient, &rate);
        }
    }

    /// Adds `gradients` to the sums, and takes a step in a branch that runs when they are complete.
    fn accumulate(&mut self, rule: &dyn Rule, trainees: &mut [Trainee], gradients: &[Gradient]) {
        let sums = trainees.iter_mut().flat_map(|trainee| &mut trainee.accumulated);
        sums.zip(gradients).for_each(|(sum, gradient)| *sum = gradient.added_to(sum));
        self.pending += 1;
        let due = self.pending.ge(self.batches);

        let (region, mut stepped) = (Region::function(), trainees.to_vec());
        let count = self.pending.cast(DType::F64).with_weak(true);
        let sums = stepped.iter_mut().flat_map(|trainee| &mut trainee.accumulated);
        let means = sums.map(|sum| std::mem::replace(sum, sum.zeros_like()) / &count);
        let means = means.map(Gradient::Dense).collect();
        self.step(rule, &mut stepped, means);
        let step = region.finish(&walk::tensors(&stepped, Reach::All));
        let wait = Region::function().finish(&walk::tensors(&trainees.to_vec(), Reach::All));
        let mut results = trace::branch(&due, [step, wait]).into_iter();
        trainees.iter_mut().for_each(|trainee| walk::fill(trainee, Reach::All, &mut results));

        self.steps += due.cast(DType::I64);
        self.pending = due.select(0, &self.pending);
    }

    /// What a parameter accumulated before it was frozen belongs to no later step.
    fn discard_frozen_sums(&mut self, rule: &dyn Rule, tree: &dyn Walk) {
        let waiting = self.pending.gt(0);
        for frozen in entries::entries(tree).iter().filter(|entry| entry.role() == Role::Frozen) {
            let name = self.slot_names(rule, &frozen.path).pop().expect("the sum is last");
            if let Some(sum) = self.slots.get_mut(&name) {
                *sum = waiting.select(&*sum, 0);
            }
        }
    }

    /// Checks that each pattern and each slot is for some parameter of `tree`, which may be frozen
    /// or yet to be created.
    fn check_paths(&self, rule: &dyn Rule, tree: &dyn Walk) -> Result<(), Error> {
        let (name, mut leaves) = (rule.name(), entries::entries(tree));
        leaves
            .retain(|leaf| leaf.role() != Role::State && leaf.dtype().is_none_or(DType::is_float));
        let paths = || leaves.iter().map(|leaf| &*leaf.path);
        let patterns = self.decays.iter().chain(&self.multipliers).map(|(pattern, _)| pattern);
        for pattern in patterns.chain(&self.lazy) {
            if !paths().any(|path| pattern::matches(pattern, path)) {
                let message = format!(
                    "this `{name}` has the pattern `{pattern}`, which matches no parameter; the \
                     paths are {}, and `*` stands for any text",
                    pattern::examples(paths())
                );
                return Err(Error::new(ErrorKind::Check, message));
            }
        }
        let mut names = HashSet::new();
        for path in paths() {
            if !self.slot_names(rule, path).into_iter().all(|slot| names.insert(slot)) {
                let message = format!("two parameters have the path `{path}`; rename one");
                return Err(Error::new(ErrorKind::Check, message));
            }
        }
        match walk::with_paths(&self.slots).iter().find(|(slot, _)| !names.contains(slot)) {
            None => Ok(()),
            Some((slot, _)) => {
                let message = format!(
                    "this `{name}` has the slot `{slot}`, which is for no parameter of this tree; \
                     use one optimiser for each tree"
                );
                Err(Error::new(ErrorKind::Shape, message))
            }
        }
    }

    /// Creates the slots that `parameters` lack, and checks the others.
    fn create_slots(&mut self, rule: &dyn Rule, parameters: &[Parameter]) -> Result<(), Error> {
        let mut fresh = BTreeMap::new();
        for Parameter { path, value, .. } in parameters {
            for (kind, name) in self.slot_kinds(rule).into_iter().zip(self.slot_names(rule, path)) {
                let ty = match kind {
                    STEP => Type::scalar(DType::I64),
                    _ => Type::new(working_dtype(value.dtype()), value.shape()),
                };
                match self.slots.get_mut(&name) {
                    None => _ = fresh.insert(name, zeros(&ty)),
                    Some(slot) if *slot.ty() == ty => {}
                    Some(slot) if slot.dtype().is_half() => {
                        let message = format!(
                            "the slot `{name}` of this `{}` is {}, which is too coarse to train \
                             with; `cast` the network alone, and not its optimiser",
                            rule.name(),
                            slot.ty()
                        );
                        return Err(Error::new(ErrorKind::DType, message));
                    }
                    Some(slot) => {
                        let what = format!("this `{}` has been training it as", rule.name());
                        return Err(mismatch(path, value.ty(), slot.ty(), &what));
                    }
                }
            }
        }
        self.slots.add(fresh);
        Ok(())
    }

    fn trainee(&mut self, rule: &dyn Rule, Parameter { path, value, .. }: &Parameter) -> Trainee {
        let names = self.slot_names(rule, path);
        let slot = |name: &String| self.slots.get_mut(name).expect("it has been created").clone();
        let mut slots: Vec<_> = names.iter().map(slot).collect();
        let setting = |settings: &[(String, f64)]| {
            settings.iter().rfind(|(pattern, _)| pattern::matches(pattern, path)).map(|&(_, x)| x)
        };
        Trainee {
            value: value.cast(value.dtype()),
            accumulated: slots.pop_if(|_| self.batches > 1),
            steps: slots.pop_if(|_| rule.counts_steps()),
            slots,
            rate_multiplier: setting(&self.multipliers).unwrap_or(1.0),
            decay: setting(&self.decays).unwrap_or(self.decay),
            lazy: self.lazy.iter().any(|pattern| pattern::matches(pattern, path)),
        }
    }
}

/// A leaf that is trained.
struct Parameter {
    path: String,
    /// Its place among all the leaves of its tree.
    position: usize,
    value: Tensor,
    gradient: Gradient,
}

fn parameters(tree: &dyn Walk, gradients: &dyn Walk) -> Result<Vec<Parameter>, Error> {
    check_alike("update", tree, gradients)?;
    let pairs = walk::with_paths(tree).into_iter().zip(walk::tensors(gradients, Reach::Leaves));
    let (trained, mut parameters) = (entries::trained(tree), Vec::new());
    for (position, ((path, value), gradient)) in pairs.enumerate() {
        if !trained[position] {
            continue;
        }
        let adopts = gradient.is_weak() && gradient.shape() == value.shape();
        if !adopts && gradient.ty() != value.ty() {
            return Err(mismatch(&path, value.ty(), gradient.ty(), "its gradient is"));
        }
        let gradient = Gradient::of(&gradient, working_dtype(value.dtype()));
        parameters.push(Parameter { path, position, value: value.clone(), gradient });
    }
    Ok(parameters)
}

/// Zeros that have values even inside a trace.
fn zeros(ty: &Type) -> Tensor {
    let _untraced = trace::Suspension::start();
    Tensor::filled(Scalar::Int(0), ty.clone())
}

fn mismatch(path: &str, wanted: &Type, given: &Type, what: &str) -> Error {
    let kind = if wanted.shape == given.shape { ErrorKind::DType } else { ErrorKind::Shape };
    let name = if path.is_empty() { String::new() } else { format!(" `{path}`") };
    Error::new(kind, format!("the parameter{name} is {wanted}, but {what} {given}"))
}
