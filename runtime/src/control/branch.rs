//! Tracing an `if` on a tensor: both arms run, one after the other, from the same variables.

use tracewright_graph::{Error, Origin};

use super::condition::Condition;
use super::merge::{Path, merge};
use super::stretch::{Departures, OwnTrace, Stretch, refuse_hidden_jump};
use super::variables::{Role, Saved};
use crate::error::{OrRaise, catch};
use crate::trace::{self, Region};
use crate::tree::AnyTree;

/// The driver of one `if`. For a `bool` it only holds the condition.
// The fields drop in order, so inner regions close first.
pub struct Branch {
    condition: Condition,
    /// The arm that is being traced.
    pub stretch: Stretch,
    /// That arm's value, and in the end that of the `if`.
    pub(super) value: Option<Box<dyn AnyTree>>,
    arm: Option<Region>,
    first: Option<Path>,
    initial: Vec<Saved>,
    own_trace: OwnTrace,
    origin: Origin,
    result: Result<Departures, Error>,
}

impl Branch {
    /// Starts the `if`.
    #[track_caller]
    pub fn new(condition: Condition) -> Self {
        let (own_trace, origin) = match condition {
            Condition::Host(_) => Default::default(),
            Condition::Tensor(_) => (OwnTrace::start(), trace::origin()),
        };
        Self {
            condition,
            stretch: Stretch::default(),
            value: None,
            arm: None,
            first: None,
            initial: Vec::new(),
            own_trace,
            origin,
            result: Ok(Departures::default()),
        }
    }

    /// Whether the first arm is entered.
    #[inline]
    pub fn admits(&self) -> bool {
        self.condition.admits()
    }

    /// Opens the first arm, once the variables have been read.
    #[track_caller]
    pub fn begin(&mut self) {
        self.initial = self.stretch.variables.take();
        self.arm = Some(Region::function());
    }

    /// Ends an arm, between a read and a write of the variables. After the first they are as they
    /// were before it, and after the second they hold the results.
    #[track_caller]
    pub fn end_arm(&mut self) {
        let value = self.value.take().map(|tree| Saved { tree, role: Role::Tree });
        let outcome = self.stretch.end(value);
        let path = Path::close(self.arm.take().expect("an open arm"), outcome);
        self.stretch.variables.values = self.initial.clone();
        let (Some(first), Condition::Tensor(condition)) = (self.first.take(), &self.condition)
        else {
            (self.first, self.arm) = (Some(path), Some(Region::function()));
            return;
        };
        let mut outcome = merge(condition, [first, path], &self.stretch.variables.names);
        let own_trace = std::mem::take(&mut self.own_trace);
        // A failure waits until the variables have been given back their old values.
        self.result = catch(|| own_trace.run("if", outcome.tensors())).map(|tensors| {
            outcome.fill(tensors);
            self.stretch.variables.values = outcome.variables;
            self.value = outcome.value.map(|saved| saved.tree);
            Departures { jumps: outcome.jumps, certain: self.value.is_none() }
        });
    }

    /// Ends the `if`, and returns the jumps out of it.
    #[track_caller]
    pub fn finish(&mut self) -> Departures {
        std::mem::replace(&mut self.result, Ok(Departures::default())).or_raise()
    }
}

impl Drop for Branch {
    fn drop(&mut self) {
        if self.arm.is_some() {
            refuse_hidden_jump(&self.origin, "arm of an `if` on a tensor");
        }
    }
}
