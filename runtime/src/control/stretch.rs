//! The code of one arm or one step, which a `break` or `continue` can cut short.
//!
//! A jump that depends on no tensor is really taken while tracing, to the end of the innermost
//! stretch. One that does depend on a tensor comes out of its `if` as a flag. Then the rest of the
//! stretch is traced as an arm of its own, which runs only if no flag is set:
//!
//! ```text
//! if x < 0.0 { break }           stop = x < 0.0
//! total += x;               →    total = if stop { total } else { total + x }
//! ```

use tracewright_graph::{Error, ErrorKind, Origin};

use super::merge::{Jumps, Outcome, Path, any, merge};
use super::variables::{Saved, Variables};
use crate::Tensor;
use crate::error::raise;
use crate::trace::{self, Capture, Region, Writes};
use crate::transform::Program;

/// A jump, with the number that the macro gave to its loop.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Jump {
    /// `break`.
    Break(usize),
    /// `continue`.
    Continue(usize),
}

/// The jumps that may have left a construct.
#[derive(Default)]
pub struct Departures {
    pub(super) jumps: Jumps,
    /// Whether every path took one.
    pub(super) certain: bool,
}

/// The start of code that is skipped after a jump.
struct Guard {
    jumped: Tensor,
    skipped: Outcome,
    rest: Region,
}

/// What a driver knows about the code that it is tracing.
#[derive(Default)]
pub struct Stretch {
    /// The outer variables that the code may change.
    pub variables: Variables,
    guards: Vec<Guard>,
    /// The jumps that ended the code after the last guard.
    jumps: Jumps,
}

impl Stretch {
    /// Notes that the code ends here, with `jump`.
    pub fn jump(&mut self, jump: Jump) {
        self.jumps = [(jump, true.into())].into();
    }

    /// Goes on after an inner construct, once the variables have been read. Returns whether the
    /// code ends here instead.
    #[track_caller]
    pub fn guard(&mut self, Departures { jumps, certain }: Departures) -> bool {
        let variables = self.variables.take();
        if certain {
            self.jumps = jumps;
        } else if let Some(jumped) = any(jumps.values()) {
            let skipped = Outcome { variables, value: None, jumps };
            self.guards.push(Guard { jumped, skipped, rest: Region::function() });
        }
        certain
    }

    /// Ends the code, once the variables have been read, and joins all the paths through it.
    #[track_caller]
    pub(super) fn end(&mut self, value: Option<Saved>) -> Outcome {
        let (variables, jumps) = (self.variables.take(), std::mem::take(&mut self.jumps));
        let mut outcome = Outcome { variables, value, jumps };
        while let Some(Guard { jumped, skipped, rest }) = self.guards.pop() {
            let paths = [Path::skipping(skipped), Path::close(rest, outcome)];
            outcome = merge(&jumped, paths, &self.variables.names);
        }
        outcome
    }
}

/// The trace that a construct starts if none is active, so as to be compiled and run by itself.
#[derive(Default)]
pub(super) struct OwnTrace(Option<Region>);

impl OwnTrace {
    pub fn start() -> Self {
        Self((!trace::is_active()).then(Region::function))
    }

    /// Ends the trace, if it is one, and computes the values of `results`.
    #[track_caller]
    pub fn run(self, name: &'static str, mut results: Vec<Tensor>) -> Vec<Tensor> {
        let Some(region) = self.0 else { return results };
        let Writes { cells, values } = region.take_writes();
        results.extend(values);
        let traced: Vec<_> = results.iter().filter(|tensor| tensor.is_traced()).cloned().collect();
        let recording = region.finish(&traced);
        let args: Vec<_> = recording.captures.iter().map(Capture::supply).collect();
        let values = Program::new(recording.graph).apply(name, &args);
        for (result, value) in results.iter_mut().filter(|tensor| tensor.is_traced()).zip(values) {
            *result = value.with_weak(result.is_weak());
        }
        trace::write_each(&cells, &mut results.split_off(results.len() - cells.len()).into_iter());
        results
    }
}

/// Reports a driver that was dropped halfway. The macro rewrites or refuses the jumps that it can
/// see, but another macro can hide one.
pub(super) fn refuse_hidden_jump(origin: &Origin, what: &str) {
    if !std::thread::panicking() {
        let message = format!(
            "a jump that is hidden in a macro cannot leave the {what}; write the `break` or \
             `continue` directly"
        );
        raise(Error::new(ErrorKind::Trace, message).at(origin));
    }
}
