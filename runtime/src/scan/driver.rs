//! Tracing the body of a `for .. in scan(..)`.
//!
//! The loop becomes `while let Some(item) = driver.next(variables) { body }`. Each call of `next`
//! looks at what the body did to the variables, and either asks for another pass or records the
//! loop. The first pass carries every tensor in every variable. Later passes leave out those that
//! the body kept, and widen those that it grew.

use tracewright_graph::{Error, ErrorKind, Roles, Scalar};

use super::Scan;
use super::carry::{Form, tallies};
use super::route::Route;
use super::variables::{List, Saved, Variables};
use crate::error::{OrRaise, raise, refuse};
use crate::trace::{self, Capture, Region};
use crate::transform::Program;
use crate::tree::walk::{self, Reach};
use crate::tree::{Aspect, Outline};
use crate::{Tensor, Tree};

/// Traces one loop, whose items are `T`.
pub struct Driver<T> {
    item: T,
    tracer: Tracer,
}

impl<T: Tree> Driver<T> {
    /// Prepares the sequences.
    #[track_caller]
    pub fn start(Scan { item, itinerary }: Scan<T>) -> Self {
        let own_trace = (!trace::is_active()).then(Region::function);
        let (route, origin) = (itinerary.plan(), trace::origin());
        Self { item, tracer: Tracer { pass: None, own_trace, route, origin } }
    }

    /// The item for another pass over the body, or `None` once the variables hold the results.
    #[track_caller]
    pub fn next(&mut self, variables: &mut dyn FnMut(&mut Variables)) -> Option<T> {
        let leaves = self.tracer.next(variables)?;
        let mut item = self.item.duplicate();
        walk::fill(&mut item, Reach::Leaves, &mut leaves.into_iter());
        Some(item)
    }
}

// The fields drop in order, so the inner region closes first.
struct Tracer {
    pass: Option<Pass>,
    /// If no trace was active, the loop is traced, compiled and run by itself.
    own_trace: Option<Region>,
    route: Route,
    origin: tracewright_graph::Origin,
}

/// A pass over the body that has begun.
struct Pass {
    body: Region,
    /// What each of the state's tensors was when the pass began.
    inputs: Vec<Tensor>,
    state: State,
}

/// The variables before the loop, and what the passes so far have shown about them.
struct State {
    names: Vec<&'static str>,
    initial: Vec<Saved>,
    outline: Outline,
    /// The form of each tensor in `initial`, unless the body leaves it alone.
    carries: Vec<Option<Form>>,
    passes: usize,
    /// The first carry that grew or became a float, and the body's tallies before it did.
    narrow: Option<(usize, Vec<usize>)>,
}

impl Tracer {
    #[track_caller]
    fn next(&mut self, variables: List) -> Option<Vec<Tensor>> {
        let (names, now) = Variables::save(variables);
        let state = match self.pass.take() {
            None => State::new(names, now),
            Some(Pass { body, state, .. }) if state.was_extended() => {
                drop(body);
                State::new(names, state.initial)
            }
            Some(mut pass) => {
                let outputs = pass.state.outputs(&now);
                let carries = pass.state.revised(&pass.inputs, &outputs);
                if carries == pass.state.carries {
                    self.finish(pass, &outputs, now, variables);
                    return None;
                }
                pass.state.adopt(carries, pass.body);
                pass.state
            }
        };
        Some(self.begin(state, variables))
    }

    /// Opens the body, and gives the variables its inputs. Returns the leaves of the item.
    #[track_caller]
    fn begin(&mut self, state: State, variables: List) -> Vec<Tensor> {
        let (body, position) = Region::loop_body();
        let mut inputs = tensors(&state.initial);
        for (input, form) in inputs.iter_mut().zip(&state.carries) {
            if let Some(form) = form {
                *input = body.input(form.ty.clone()).with_weak(form.weak);
            }
        }
        let item = self.route.item(&body, &position);
        let duplicate = |saved: &Saved| Saved { tree: saved.tree.duplicate_boxed(), ..*saved };
        let mut values: Vec<_> = state.initial.iter().map(duplicate).collect();
        fill(values.iter_mut(), inputs.clone());
        Variables::restore(variables, &values);
        self.pass = Some(Pass { body, inputs, state });
        item
    }

    /// Records the loop, and gives the variables its results.
    #[track_caller]
    fn finish(&mut self, pass: Pass, outputs: &[Tensor], mut now: Vec<Saved>, variables: List) {
        // If anything fails from here on, the variables are as they were before the loop.
        Variables::restore(variables, &pass.state.initial);
        now.iter_mut()
            .zip(&pass.state.initial)
            .for_each(|(now, then)| now.collects = then.collects);
        let entries = tensors(now.iter().filter(|saved| saved.collects));
        if self.route.span.length.is_none() && !entries.is_empty() {
            refuse(
                "a `Stack` needs a length that is known while tracing; give the range an end, as \
                 in `scan(0..limit).take(&count)`",
            );
        }
        let mut results = self.record(pass, outputs, entries);
        if let Some(region) = self.own_trace.take() {
            results = run(region, results);
        }
        let (stacks, carried): (Vec<_>, Vec<_>) = now.iter_mut().partition(|saved| saved.collects);
        fill(carried.into_iter().chain(stacks), results);
        Variables::restore(variables, &now);
    }

    /// The state's tensors after the loop, and then the stacked `entries`.
    #[track_caller]
    fn record(&self, pass: Pass, outputs: &[Tensor], entries: Vec<Tensor>) -> Vec<Tensor> {
        let Pass { body, state, .. } = pass;
        let mut results = tensors(&state.initial);
        let paths: Vec<_> = state.outline.tensor_paths().collect();
        let carried =
            || (0..).zip(&state.carries).filter_map(|(i, form)| Some((i, form.as_ref()?)));

        let mut next = Vec::new();
        for (i, form) in carried() {
            form.check(&Form::of(&outputs[i]), paths[i]).or_raise();
            next.push(form.convert(&outputs[i]));
        }
        let go_on = Tensor::from_weak(Scalar::Bool(true));
        let body = body.finish(&Roles::new(go_on, next, entries).into_vec());
        if let Some((i, narrow)) = &state.narrow
            && *narrow != tallies(&body.graph)
        {
            let (path, from) = (paths[*i], results[*i].ty());
            let to = outputs[*i].ty();
            let message = format!(
                "`{path}` grows from {from} to {to} in the first step of a `scan`, and the step's \
                 result depends on which type it has; make it {to} before the loop"
            );
            raise(Error::new(ErrorKind::Shape, message));
        }

        let mut first = Vec::new();
        for (i, form) in carried() {
            first.push(form.convert(&results[i]));
        }
        let sequences = self.route.sequences().cloned().collect();
        let args = Roles::new(self.route.count.clone(), first, sequences);
        let Roles { carries, sequences, .. } = body.repeat(self.route.span, args);
        for ((i, form), last) in carried().zip(carries) {
            results[i] = last.with_weak(form.weak);
        }
        for stacked in sequences {
            results.push(self.route.arrange(stacked));
        }
        results
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        // The macro refuses the jumps that it can see, but another macro can hide one.
        if self.pass.is_some() && !std::thread::panicking() {
            let message = "the body of a `scan` cannot leave the loop early";
            raise(Error::new(ErrorKind::Trace, message).at(&self.origin));
        }
    }
}

impl State {
    fn new(names: Vec<&'static str>, initial: Vec<Saved>) -> Self {
        let outline = outline(&names, &initial, &initial);
        let carries = tensors(&initial).iter().map(|tensor| Some(Form::of(tensor))).collect();
        Self { names, initial, outline, carries, passes: 0, narrow: None }
    }

    /// Whether the body created a deferred part of a variable.
    fn was_extended(&self) -> bool {
        let now = outline(&self.names, &self.initial, &self.initial);
        self.outline.difference(&now, &[Aspect::Structure]).is_some()
    }

    /// What the state's tensors have become, if nothing else has changed.
    #[track_caller]
    fn outputs(&self, now: &[Saved]) -> Vec<Tensor> {
        let after = outline(&self.names, &self.initial, now);
        if let Some(change) = self.outline.difference(&after, Aspect::HOST) {
            let remedy = match change.aspect {
                Aspect::Structure => "collect a value from each step on a `Stack`",
                _ => "keep the value in a `Tensor`",
            };
            refuse(format!(
                "the body of this `scan` changes `{}` {change}, but it is traced, not run at each \
                 step, so it can only change tensors; {remedy}, or use a plain `for`",
                change.path
            ));
        }
        tensors(
            now.iter().zip(&self.initial).filter(|(_, then)| !then.collects).map(|(now, _)| now),
        )
    }

    /// The carries that a pass from `inputs` to `outputs` calls for.
    fn revised(&self, inputs: &[Tensor], outputs: &[Tensor]) -> Vec<Option<Form>> {
        let revise = |((input, output), form): ((&Tensor, &Tensor), &Option<Form>)| {
            // A tensor that has been widened was changed by some pass, and stays a carry.
            let kept = output.is(input) && (self.passes == 0 || form.is_none());
            (!kept).then(|| Form::of(input).widened(&Form::of(output)))
        };
        inputs.iter().zip(outputs).zip(&self.carries).map(revise).collect()
    }

    /// Takes `carries` for the next pass, and discards the `body` of this one.
    #[track_caller]
    fn adopt(&mut self, carries: Vec<Option<Form>>, body: Region) {
        let shape = |form: &Option<Form>| {
            form.as_ref().map(|form| (form.ty.shape.clone(), form.ty.dtype.is_float()))
        };
        let grew = |(old, new)| shape(old).zip(shape(new)).is_some_and(|(old, new)| old != new);
        let grown = self.carries.iter().zip(&carries).position(grew);
        if let (None, Some(i)) = (&self.narrow, grown) {
            self.narrow = Some((i, tallies(&body.finish(&[]).graph)));
        }
        self.passes += 1;
        self.carries = carries;
    }
}

/// The outline of `values`, without the stacks that were empty in `initial`.
fn outline(names: &[&str], initial: &[Saved], values: &[Saved]) -> Outline {
    let carried = names.iter().zip(initial).zip(values).filter(|((_, then), _)| !then.collects);
    carried.map(|((name, _), value)| Outline::of(name, &*value.tree, Reach::All)).collect()
}

fn tensors<'a>(values: impl IntoIterator<Item = &'a Saved>) -> Vec<Tensor> {
    values.into_iter().flat_map(|saved| walk::tensors(&*saved.tree, Reach::All)).collect()
}

fn fill<'a>(values: impl Iterator<Item = &'a mut Saved>, tensors: Vec<Tensor>) {
    let mut tensors = tensors.into_iter();
    values.for_each(|saved| walk::fill(&mut *saved.tree, Reach::All, &mut tensors));
}

/// Ends a trace that holds only one loop, and computes the values of its `results`.
#[track_caller]
fn run(region: Region, mut results: Vec<Tensor>) -> Vec<Tensor> {
    let traced: Vec<_> = results.iter().filter(|tensor| tensor.is_traced()).cloned().collect();
    let recording = region.finish(&traced);
    let args: Vec<_> = recording.captures.iter().map(Capture::supply).collect();
    let values = Program::new(recording.graph).apply("scan", &args);
    for (result, value) in results.iter_mut().filter(|tensor| tensor.is_traced()).zip(values) {
        *result = value.with_weak(result.is_weak());
    }
    results
}
