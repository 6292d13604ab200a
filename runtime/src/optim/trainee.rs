//! One step of one parameter: on all of it, or on the rows that its gradient touches.

use super::gradient::{Gradient, Rows};
use super::rules::{Context, Rule};
use crate::{DType, Tensor, Tree};

/// A parameter, with all that an optimiser keeps and has been told about it.
#[derive(Clone, Tree)]
pub(super) struct Trainee {
    pub value: Tensor,
    /// In the order of [`Rule::slots`].
    pub slots: Vec<Tensor>,
    /// The steps that it has taken, if the rule counts them. It may have been frozen for others.
    pub steps: Option<Tensor>,
    /// The sum of its gradients since the last step, if several batches make one.
    pub accumulated: Option<Tensor>,
    pub rate_multiplier: f64,
    pub decay: f64,
    pub lazy: bool,
}

/// The element type in which a parameter of `dtype` is updated, and that of its slots.
pub(super) fn working_dtype(dtype: DType) -> DType {
    if dtype == DType::F64 { dtype } else { DType::F32 }
}

impl Trainee {
    pub fn step(&mut self, rule: &dyn Rule, gradient: &Gradient, rate: &Tensor) {
        if let Some(steps) = &mut self.steps {
            *steps += 1;
        }
        let rate = rate * self.rate_multiplier;
        let context = Context { rate, steps: self.steps.clone(), lazy: self.lazy };
        let dtype = working_dtype(self.value.dtype());
        let others_rest = self.lazy || (rule.rests_at_zero() && self.decay == 0.0);
        match gradient {
            Gradient::Rows(rows) if others_rest => {
                if self.slots.is_empty() && self.value.dtype() == dtype {
                    // The rule is linear, so repeated indices can take their changes one by one.
                    let changes = rule.change(&rows.values, &mut [], &context);
                    self.value = self.value.add_at(&rows.indices, -changes);
                } else {
                    self.step_rows(rule, rows, &context);
                }
            }
            _ => self.step_all(rule, &gradient.dense(&self.value.cast(dtype)), &context),
        }
    }

    fn step_rows(&mut self, rule: &dyn Rule, rows: &Rows, context: &Context) {
        let mut part = self.clone();
        part.per_element().for_each(|tensor| *tensor = tensor.take(&rows.indices, 0));
        part.step_all(rule, &rows.summed(), context);
        for (whole, changed) in self.per_element().zip(part.per_element()) {
            *whole = whole.set_at(&rows.indices, &*changed);
        }
    }

    fn step_all(&mut self, rule: &dyn Rule, gradient: &Tensor, context: &Context) {
        let mut before = self.clone();
        let (mut value, mut decayed) = (self.value.cast(gradient.dtype()), gradient.clone());
        if self.decay > 0.0 && rule.decouples_decay() {
            value *= 1.0 - &context.rate * self.decay;
        } else if self.decay > 0.0 {
            decayed += &value * self.decay;
        }
        value -= rule.change(&decayed, &mut self.slots, context);
        self.value = value.cast(self.value.dtype());
        if self.lazy {
            let mut touched = gradient.not_equal(0.0);
            for axis in 1..gradient.rank() {
                touched = touched.any_keepdims(axis as isize);
            }
            for (new, old) in self.per_element().zip(before.per_element()) {
                *new = touched.select(&*new, &*old);
            }
        }
    }

    /// The tensors that a step changes element by element.
    fn per_element(&mut self) -> impl Iterator<Item = &mut Tensor> {
        [&mut self.value].into_iter().chain(&mut self.slots)
    }
}
