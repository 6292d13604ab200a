//! Finding out, over a few passes, which tensors a loop carries and in what form.
//!
//! The first pass carries every tensor in every variable. Later passes leave out those that the
//! body kept, and widen those that it grew.

use tracewright_graph::{Error, ErrorKind, Graph};

use super::form::{Form, tallies};
use super::variables::{Role, Saved, tensors};
use crate::Tensor;
use crate::error::{OrRaise, raise, refuse};
use crate::trace::Region;
use crate::tree::{Aspect, Outline};

/// The variables before a loop, and what the passes so far have shown about them.
pub(super) struct State {
    names: Vec<&'static str>,
    pub initial: Vec<Saved>,
    outline: Outline,
    /// The form of each tensor in `initial`, unless the body leaves it alone.
    pub forms: Vec<Option<Form>>,
    passes: usize,
    /// The first carry that grew or became a float, and the body's tallies before it did.
    narrow: Option<(usize, Vec<usize>)>,
}

impl State {
    pub fn new(names: Vec<&'static str>, initial: Vec<Saved>) -> Self {
        let outline = outline(&names, &initial, &initial);
        let forms = tensors(&initial).iter().map(|tensor| Some(Form::of(tensor))).collect();
        Self { names, initial, outline, forms, passes: 0, narrow: None }
    }

    /// The form of each carry, with its place among the state's tensors.
    pub fn carries(&self) -> impl Iterator<Item = (usize, &Form)> {
        (0..).zip(&self.forms).filter_map(|(i, form)| Some((i, form.as_ref()?)))
    }

    /// Whether the body created a deferred part of a variable.
    pub fn was_extended(&self) -> bool {
        let now = outline(&self.names, &self.initial, &self.initial);
        self.outline.difference(&now, &[Aspect::Structure]).is_some()
    }

    /// What the state's tensors have become, if nothing else has changed. `keyword` names the loop.
    #[track_caller]
    pub fn outputs(&self, now: &[Saved], keyword: &str) -> Vec<Tensor> {
        let after = outline(&self.names, &self.initial, now);
        if let Some(change) = self.outline.difference(&after, Aspect::HOST) {
            let remedy = match change.aspect {
                Aspect::Structure => "collect a value from each step of a `scan` on a `Stack`",
                _ => "keep the value in a `Tensor`",
            };
            refuse(format!(
                "the body of this `{keyword}` changes `{}` {change}, but it is traced, not run at \
                 each step, so it can only change tensors; {remedy}, or use a plain `for`",
                change.path
            ));
        }
        let carried = now.iter().zip(&self.initial).filter(|(_, then)| then.role != Role::Empty);
        tensors(carried.map(|(now, _)| now))
    }

    /// The forms that a pass from `inputs` to `outputs` calls for.
    pub fn revised(&self, inputs: &[Tensor], outputs: &[Tensor]) -> Vec<Option<Form>> {
        let revise = |((input, output), form): ((&Tensor, &Tensor), &Option<Form>)| {
            // A tensor that has been widened was changed by some pass, and stays a carry.
            let kept = output.is(input) && (self.passes == 0 || form.is_none());
            (!kept).then(|| Form::of(input).widened(&Form::of(output)))
        };
        inputs.iter().zip(outputs).zip(&self.forms).map(revise).collect()
    }

    /// Takes `forms` for the next pass, and discards the `body` of this one.
    #[track_caller]
    pub fn adopt(&mut self, forms: Vec<Option<Form>>, body: Region) {
        let shape = |form: &Option<Form>| {
            form.as_ref().map(|form| (form.ty.shape.clone(), form.ty.dtype.is_float()))
        };
        let grew = |(old, new)| shape(old).zip(shape(new)).is_some_and(|(old, new)| old != new);
        let grown = self.forms.iter().zip(&forms).position(grew);
        if let (None, Some(i)) = (&self.narrow, grown) {
            self.narrow = Some((i, tallies(&body.finish(&[]).graph)));
        }
        self.passes += 1;
        self.forms = forms;
    }

    /// The carries among `values`, the state's tensors at some moment, in their forms.
    #[track_caller]
    pub fn converted(&self, values: &[Tensor]) -> Vec<Tensor> {
        let mut carries = Vec::new();
        for (i, form) in self.carries() {
            carries.push(form.convert(&values[i]));
        }
        carries
    }

    /// Checks that a step which ends with `outputs` keeps each carry's type.
    #[track_caller]
    pub fn check_types(&self, outputs: &[Tensor]) {
        let paths: Vec<_> = self.outline.tensor_paths().collect();
        for (i, form) in self.carries() {
            form.check(&Form::of(&outputs[i]), paths[i]).or_raise();
        }
    }

    /// Checks that widening the carries has not changed what the first step of `body` computes.
    #[track_caller]
    pub fn check_widening(&self, body: &Graph, outputs: &[Tensor]) {
        if let Some((i, narrow)) = &self.narrow
            && *narrow != tallies(body)
        {
            let path = self.outline.tensor_paths().nth(*i).expect("a path for each tensor");
            let (initial, to) = (tensors(&self.initial), outputs[*i].ty());
            let message = format!(
                "`{path}` grows from {} to {to} in the first step of a loop, and the step's result \
                 depends on which type it has; make it {to} before the loop",
                initial[*i].ty()
            );
            raise(Error::new(ErrorKind::Shape, message));
        }
    }
}

/// The outline of `values`, without the stacks that were empty in `initial`.
fn outline(names: &[&str], initial: &[Saved], values: &[Saved]) -> Outline {
    let all = names.iter().zip(initial).zip(values);
    let carried = all.filter(|((_, then), _)| then.role != Role::Empty);
    carried.map(|((name, _), value)| value.outline(name)).collect()
}
