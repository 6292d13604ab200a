//! Tracing the body of a `for .. in scan(..)`, or of a `while` on a tensor.
//!
//! The expansion runs the body for as long as the [`Loop`] asks for another pass. Between passes,
//! [`Loop::step`] looks at what the body did to the variables, and either prepares the next pass
//! or records the loop. A `while` tests its condition before the loop and at the end of each step,
//! so the graph needs no region for it.

use tracewright_graph::{DType, Error, Origin, Roles, Type};

use super::carry::State;
use super::condition::Condition;
use super::limit::limited;
use super::merge::{Jumps, Outcome, any};
use super::stretch::{Departures, Jump, OwnTrace, Stretch, refuse_hidden_jump};
use super::variables::{Role, Saved, fill, tensors};
use crate::error::{OrRaise, catch, refuse};
use crate::scan::{Ending, Route};
use crate::trace::{self, Cell, Region, Writes};
use crate::tree::walk::{self, Reach};
use crate::{Scan, Tensor, Tree};

/// The driver of one loop. For a `while` on a `bool` it does nothing.
// The fields drop in order, so inner regions close first.
pub struct Loop {
    /// The step that is being traced.
    pub stretch: Stretch,
    pass: Option<Pass>,
    own_trace: OwnTrace,
    /// With the place where the loop is written.
    route: Option<(Route, Origin)>,
    /// The number that the macro gave to the loop.
    number: usize,
    /// The jumps in the body that go to this loop, or past it.
    jumps: &'static [Jump],
    /// The states that the body updates, which are the last carries.
    cells: Vec<Cell>,
    /// The latest value of a `while`'s condition.
    condition: Option<Tensor>,
    result: Result<Departures, Error>,
}

/// A pass over the body that has begun.
struct Pass {
    body: Region,
    position: Tensor,
    /// What each of the state's tensors was when the pass began.
    inputs: Vec<Tensor>,
    item: Vec<Tensor>,
    state: State,
}

/// How a pass ended.
struct Ended {
    /// Whether the loop goes on.
    more: Tensor,
    /// What the state's tensors have become.
    outputs: Vec<Tensor>,
    variables: Vec<Saved>,
    jumps: Jumps,
    writes: Writes,
}

impl Loop {
    /// The driver of a `while`, or of a scan that has yet to [`start`](Self::start).
    pub fn new(number: usize, jumps: &'static [Jump]) -> Self {
        Self {
            stretch: Stretch::default(),
            pass: None,
            own_trace: OwnTrace::default(),
            route: None,
            number,
            jumps,
            cells: Vec::new(),
            condition: None,
            result: Ok(Departures::default()),
        }
    }

    /// Prepares the sequences of `scan`, and returns a tree with the structure of its items.
    #[track_caller]
    pub fn start<T>(&mut self, Scan { item, itinerary }: Scan<T>) -> T {
        self.own_trace = OwnTrace::start();
        let exits = self.jumps.iter().any(|&jump| jump != Jump::Continue(self.number));
        let ending = if exits { Ending::MaybeEarly } else { Ending::AtCount };
        self.route = Some((itinerary.plan(ending), trace::origin()));
        item
    }

    /// Takes the condition of a `while`, which starts it the first time.
    #[track_caller]
    pub fn test(&mut self, condition: Condition) {
        let Condition::Tensor(condition) = condition else { super::never() };
        if self.route.is_none() {
            self.own_trace = OwnTrace::start();
            self.route = Some((Route::endless_if(&condition), trace::origin()));
        }
        self.condition = Some(condition);
    }

    /// Ends the body of a `while` that has jumps, between a read and a write of the variables. The
    /// condition comes next, and is evaluated after a `continue` but not after any other jump.
    #[track_caller]
    pub fn end_body(&mut self) {
        let Outcome { variables, mut jumps, .. } = self.stretch.end(None);
        jumps.remove(&Jump::Continue(self.number));
        self.stretch.variables.values = variables.clone();
        self.stretch.guard(Departures { jumps, certain: false });
        self.stretch.variables.values = variables;
    }

    /// Between a read and a write of the variables, ends any pass, and then begins another or
    /// records the loop.
    #[track_caller]
    pub fn step(&mut self) {
        let names = self.stretch.variables.names.clone();
        let Some(mut pass) = self.pass.take() else {
            let initial = self.stretch.variables.take();
            return self.begin(State::new(names, initial));
        };
        let Some(ended) = self.end(&pass) else {
            drop(pass.body);
            return self.begin(State::new(names, pass.state.initial));
        };
        let forms = pass.state.revised(&pass.inputs, &ended.outputs);
        let same_cells = ended.writes.cells == self.cells;
        if !same_cells && !self.cells.is_empty() {
            refuse("a `State` that a loop's body makes cannot leave it; make it before the loop");
        }
        self.cells.clone_from(&ended.writes.cells);
        if forms == pass.state.forms && same_cells {
            return self.record(pass, ended);
        }
        pass.state.adopt(forms, pass.body);
        self.begin(pass.state);
    }

    /// Whether the body is to be run again.
    pub fn wants_pass(&self) -> bool {
        self.pass.is_some()
    }

    /// The item for another pass over a scan's body, in a copy of what `start` returned.
    pub fn item<T: Tree>(&self, structure: &T) -> Option<T> {
        let (leaves, mut item) = (&self.pass.as_ref()?.item, structure.duplicate());
        walk::fill(&mut item, Reach::Leaves, &mut leaves.iter().cloned());
        Some(item)
    }

    /// Ends the loop, and returns the jumps past it.
    #[track_caller]
    pub fn finish(&mut self) -> Departures {
        std::mem::replace(&mut self.result, Ok(Departures::default())).or_raise()
    }

    fn route(&self) -> &Route {
        &self.route.as_ref().expect("the loop has started").0
    }

    fn keyword(&self) -> &'static str {
        if self.condition.is_some() { "while" } else { "scan" }
    }

    /// The jumps to outer loops. A carry for each says whether it ended this one.
    fn outward(&self) -> impl Iterator<Item = Jump> {
        let own = [Jump::Break(self.number), Jump::Continue(self.number)];
        self.jumps.iter().copied().filter(move |jump| !own.contains(jump))
    }

    /// Opens the body, and leaves its inputs for the variables.
    #[track_caller]
    fn begin(&mut self, state: State) {
        let (body, position) = Region::loop_body();
        let mut inputs = tensors(&state.initial);
        for (i, form) in state.carries() {
            inputs[i] = body.input(form.ty.clone()).with_weak(form.weak);
        }
        self.outward().for_each(|_| drop(body.input(Type::scalar(DType::Bool))));
        self.cells.iter().for_each(|cell| cell.write(body.input_like(&cell.read())));
        let item = self.route().item(&body, &position);
        self.stretch.variables.values = state.initial.clone();
        fill(&mut self.stretch.variables.values, inputs.clone());
        self.pass = Some(Pass { body, position, inputs, item, state });
    }

    /// `None` if the body created a deferred part of a variable, which is no input of this pass.
    #[track_caller]
    fn end(&mut self, pass: &Pass) -> Option<Ended> {
        let condition = self.condition.clone();
        let value = condition.map(|tensor| Saved { tree: Box::new(tensor), role: Role::Tree });
        let Outcome { variables, value, mut jumps } = self.stretch.end(value);
        if pass.state.was_extended() {
            return None;
        }
        jumps.remove(&Jump::Continue(self.number));
        let mut more = match (tensors(&value).pop(), any(jumps.values())) {
            // A jump that skipped the condition has left it false.
            (Some(condition), _) => condition,
            (None, Some(exited)) => !exited,
            (None, None) => true.into(),
        };
        if self.route().endless {
            more = limited(&more, &pass.position);
        }
        Some(Ended {
            more,
            outputs: pass.state.outputs(&variables, self.keyword()),
            variables,
            jumps,
            writes: pass.body.take_writes(),
        })
    }

    /// Adds the loop to the trace, and leaves its results for the variables.
    #[track_caller]
    fn record(&mut self, Pass { body, state, .. }: Pass, ended: Ended) {
        let Ended { more, outputs, mut variables, jumps, writes } = ended;
        let pairs = variables.iter_mut().zip(&state.initial);
        let (stacks, carried): (Vec<_>, Vec<_>) =
            pairs.partition(|(_, then)| then.role == Role::Empty);
        let (route, entries) = (self.route(), tensors(stacks.iter().map(|(now, _)| &**now)));
        if route.span.length.is_none() && !entries.is_empty() {
            refuse(
                "a `Stack` needs a length that is known while tracing; go through a range that has \
                 an end, as in `scan(0..limit)`, and stop it with `break` or `take(&count)`",
            );
        }
        state.check_types(&outputs);
        let (mut results, flag) = (tensors(&state.initial), |jump| jumps.get(&jump).cloned());
        let mut next = state.converted(&outputs);
        next.extend(self.outward().map(|jump| flag(jump).unwrap_or(false.into())));
        next.extend(writes.values);
        let body = body.finish(&Roles::new(more, next, entries).into_vec());
        state.check_widening(&body.graph, &outputs);

        let mut first = state.converted(&results);
        first.extend(self.outward().map(|_| Tensor::from(false)));
        first.extend(self.cells.iter().map(Cell::read));
        let args = Roles::new(route.count.clone(), first, route.sequences().cloned().collect());
        let Roles { carries, sequences, .. } = body.repeat(route.span, args, route.memory);
        let mut carries = carries.into_iter();
        for ((i, form), last) in state.carries().zip(&mut carries) {
            results[i] = last.with_weak(form.weak);
        }
        let taken = self.outward().zip(&mut carries).filter(|(jump, _)| jumps.contains_key(jump));
        let departures = Departures { jumps: taken.collect(), certain: false };
        trace::write_each(&self.cells, &mut carries);
        for stacked in sequences {
            results.push(route.arrange(stacked));
        }

        // A failure waits until the variables have been given back their old values.
        let (own_trace, keyword) = (std::mem::take(&mut self.own_trace), self.keyword());
        match catch(|| own_trace.run(keyword, results)) {
            Err(error) => (variables, self.result) = (state.initial, Err(error)),
            Ok(results) => {
                let stacks = stacks.into_iter().map(|(stack, _)| {
                    stack.role =
                        if stack.role == Role::Empty { Role::Empty } else { Role::Stacked };
                    stack
                });
                fill(carried.into_iter().map(|(now, _)| now).chain(stacks), results);
                self.result = Ok(departures);
            }
        }
        self.stretch.variables.values = variables;
    }
}

impl Drop for Loop {
    fn drop(&mut self) {
        if let (Some(_), Some((_, origin))) = (&self.pass, &self.route) {
            refuse_hidden_jump(origin, "loop");
        }
    }
}
