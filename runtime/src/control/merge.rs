//! Joining two traced paths into one branch node.

use std::collections::BTreeMap;

use tracewright_graph::Scalar;

use super::form::Form;
use super::stretch::Jump;
use super::variables::{Role, Saved, fill, tensors};
use crate::Tensor;
use crate::error::{OrRaise, refuse};
use crate::trace::{self, Capture, Recording, Region, Writes};
use crate::tree::{Aspect, Outline};

/// For each jump that may have been taken, whether it was. At most one was.
pub(super) type Jumps = BTreeMap<Jump, Tensor>;

/// What a path through some code leaves behind.
pub(super) struct Outcome {
    pub variables: Vec<Saved>,
    /// Its value, unless it always jumps.
    pub value: Option<Saved>,
    pub jumps: Jumps,
}

/// A path that has been traced.
pub(super) struct Path {
    outcome: Outcome,
    /// What computes the outcome's traced tensors, if they are not from outside the branch.
    recording: Option<Recording>,
    writes: Writes,
}

impl Outcome {
    fn trees(&self) -> impl Iterator<Item = &Saved> {
        self.variables.iter().chain(&self.value)
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        tensors(self.trees()).into_iter().chain(self.jumps.values().cloned()).collect()
    }

    pub fn fill(&mut self, mut tensors: Vec<Tensor>) {
        let flags = tensors.split_off(tensors.len() - self.jumps.len());
        self.jumps.values_mut().zip(flags).for_each(|(flag, new)| *flag = new);
        fill(self.variables.iter_mut().chain(&mut self.value), tensors);
    }

    fn outline(&self, names: &[&str]) -> Outline {
        let names = names.iter().chain(&["the result"]);
        names.zip(self.trees()).map(|(name, saved)| saved.outline(name)).collect()
    }

    /// Adds what only `other` has: a value, entries on stacks, and jumps. Each is zero here.
    #[track_caller]
    fn pad(&mut self, other: &Self) {
        let zeros = |saved: &Saved| {
            let (mut zeros, mut leaves) = (saved.clone(), tensors([saved]));
            for leaf in &mut leaves {
                *leaf = match leaf.is_weak() {
                    true => Tensor::from_weak(Scalar::Int(0).cast(leaf.dtype())),
                    false => leaf.zeros_like(),
                };
            }
            fill([&mut zeros], leaves);
            zeros
        };
        for (ours, theirs) in self.variables.iter_mut().zip(&other.variables) {
            if ours.role == Role::Empty {
                *ours = zeros(theirs);
            }
        }
        self.value = self.value.take().or_else(|| other.value.as_ref().map(zeros));
        for &jump in other.jumps.keys() {
            self.jumps.entry(jump).or_insert_with(|| false.into());
        }
    }
}

impl Path {
    /// A path that computes nothing.
    pub fn skipping(outcome: Outcome) -> Self {
        Self { outcome, recording: None, writes: Writes::default() }
    }

    /// Ends `region`, in which the path was traced.
    #[track_caller]
    pub fn close(region: Region, outcome: Outcome) -> Self {
        let mut path = Self { outcome, recording: None, writes: region.take_writes() };
        let traced: Vec<_> = path.results().into_iter().filter(Tensor::is_traced).collect();
        path.recording = Some(region.finish(&traced));
        path
    }

    /// The outcome's tensors, and then what was written to states.
    fn results(&self) -> Vec<Tensor> {
        [self.outcome.tensors(), self.writes.values.clone()].concat()
    }

    /// The path as an arm that gives each tensor that has a form, in that form.
    ///
    /// The forms are known only when both paths have ended, so the recording is copied.
    #[track_caller]
    fn arm(&self, own: &[Tensor], mut all: Vec<Tensor>, forms: &[Option<Form>]) -> Recording {
        let region = Region::function();
        if let Some(Recording { graph, captures }) = &self.recording {
            let args: Vec<_> = captures.iter().map(Capture::supply).collect();
            let copies = own.iter().filter(|own| own.is_traced()).zip(trace::inline(graph, &args));
            let copies: rustc_hash::FxHashMap<_, _> =
                copies.map(|(own, copy)| (own.traced_var(), copy)).collect();
            for tensor in &mut all {
                if let Some(copy) = copies.get(&tensor.traced_var()) {
                    *tensor = copy.clone().with_weak(tensor.is_weak());
                }
            }
        }
        let mut outputs = Vec::new();
        for (tensor, form) in all.iter().zip(forms) {
            if let Some(form) = form {
                outputs.push(form.convert(tensor));
            }
        }
        region.finish(&outputs)
    }
}

/// The outcome of the first path if `condition` holds, and otherwise of the second. `names` are
/// those of the variables.
#[track_caller]
pub(super) fn merge(condition: &Tensor, mut paths: [Path; 2], names: &[&str]) -> Outcome {
    let own = paths.each_ref().map(Path::results);
    let [Path { outcome: then, .. }, Path { outcome: otherwise, .. }] = &mut paths;
    then.pad(otherwise);
    otherwise.pad(then);
    let outline = then.outline(names);
    refuse_differences(then, otherwise, names);

    let mut cells = paths[0].writes.cells.clone();
    cells.extend(
        paths[1].writes.cells.iter().filter(|c| !paths[0].writes.cells.contains(c)).cloned(),
    );
    let [ours, theirs] = paths.each_ref().map(|path| {
        let states = cells.iter().map(|cell| path.writes.after(cell));
        path.outcome.tensors().into_iter().chain(states).collect::<Vec<_>>()
    });
    let mut labels = outline.tensor_paths();
    let (mut known, mut forms) = (Vec::new(), Vec::new());
    for (a, b) in ours.iter().zip(&theirs) {
        let (label, value) = (labels.next().unwrap_or("a jump"), without_branch(condition, a, b));
        forms.push(match value {
            None => Some(Form::of(a).unified(&Form::of(b), label).or_raise()),
            Some(_) => None,
        });
        known.push(value);
    }
    if forms.iter().any(Option::is_some) {
        let arms = [paths[0].arm(&own[0], ours, &forms), paths[1].arm(&own[1], theirs, &forms)];
        let unknown =
            known.iter_mut().zip(&forms).filter_map(|(at, form)| Some((at, form.as_ref()?)));
        for ((at, form), result) in unknown.zip(trace::branch(condition, arms)) {
            *at = Some(result.with_weak(form.weak));
        }
    }
    let [Path { mut outcome, .. }, _] = paths;
    let mut results: Vec<_> = known.into_iter().flatten().collect();
    trace::write_each(&cells, &mut results.split_off(results.len() - cells.len()).into_iter());
    outcome.fill(results);
    outcome
}

/// Only tensors can depend on the path.
#[track_caller]
fn refuse_differences(then: &Outcome, otherwise: &Outcome, names: &[&str]) {
    for ((a, b), name) in then.variables.iter().zip(&otherwise.variables).zip(names) {
        if a.role != b.role {
            refuse(format!(
                "`{name}` is pushed on by a `scan` on one side of a tensor condition, and directly \
                 on the other; use two `Stack`s"
            ));
        }
    }
    let outlines = [otherwise, then].map(|outcome| outcome.outline(names));
    if let Some(change) = outlines[0].difference(&outlines[1], Aspect::HOST) {
        refuse(format!(
            "whether `{}` has {} or {} depends on a tensor, but both paths are traced, so they can \
             only differ in tensors; keep the value in a `Tensor`",
            change.path, change.before, change.after
        ));
    }
}

/// The choice between `a` and `b`, if it needs no branch. Most flags of jumps need none.
#[track_caller]
fn without_branch(condition: &Tensor, a: &Tensor, b: &Tensor) -> Option<Tensor> {
    match (a.constant(), b.constant()) {
        _ if a.is(b) => Some(a.clone()),
        (Some(Scalar::Bool(true)), Some(Scalar::Bool(false))) => Some(condition.clone()),
        (Some(Scalar::Bool(false)), Some(Scalar::Bool(true))) => Some(!condition),
        (_, Some(Scalar::Bool(false))) if a.is(condition) => Some(condition.clone()),
        _ => None,
    }
}

/// Whether any of `flags` is set, unless there are none.
#[track_caller]
pub(super) fn any<'a>(flags: impl IntoIterator<Item = &'a Tensor>) -> Option<Tensor> {
    let mut flags = flags.into_iter();
    let mut any = flags.next()?.clone();
    for flag in flags {
        any |= flag;
    }
    Some(any)
}
