//! The graph that this thread is recording, if any.
//!
//! A trace starts with its first [`Region`] and ends with it. Until then every tensor operation on
//! the thread adds a node instead of running.

mod cell;
mod region;
mod scope;
mod values;

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tracewright_backend::Array;
use tracewright_graph::{Builder, Error, Graph, Op, Origin, Scalar, Var};

pub(crate) use cell::{Cell, Writes, write_each};
pub(crate) use region::{Capture, Memory, Recording, Region};
pub(crate) use scope::origin;
pub use scope::{Scope, scope};
pub(crate) use values::value;

use crate::Tensor;
use crate::error::OrRaise;
use crate::tensor::value::Value;

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

#[derive(Default)]
struct Trace {
    builder: Builder,
    /// What the outermost region reads besides its declared inputs, in order.
    hidden: Vec<Capture>,
    /// The input for each concrete array, which `hidden` keeps at its address.
    arrays: FxHashMap<*const Array, Var>,
    key: Option<Var>,
    step_limit: Option<Var>,
    draws: i64,
    /// The position of each open loop or batch, outermost first.
    positions: Vec<Tensor>,
    log: cell::Log,
    /// In eager mode, what each input stands for, and the values that have been worked out.
    values: FxHashMap<Var, Tensor>,
}

impl Trace {
    fn var(&mut self, tensor: &Tensor) -> Result<Var, Error> {
        tensor.note_use();
        Ok(match tensor.value() {
            Value::Traced(traced) => traced.var,
            &Value::Number(x) => self.builder.apply(Op::Full(x, tensor.ty().clone()), &[])?[0],
            Value::Array(array) => match self.arrays.get(&Arc::as_ptr(array)) {
                Some(&var) => var,
                None => {
                    let var = self.capture(Capture::Tensor(tensor.clone()));
                    *self.arrays.entry(Arc::as_ptr(array)).or_insert(var)
                }
            },
        })
    }

    /// Adds a hidden input.
    fn capture(&mut self, capture: Capture) -> Var {
        let value = capture.foresee();
        let var = self.builder.input_at(0, value.ty().clone());
        self.attach(var, || value);
        self.hidden.push(capture);
        var
    }

    fn vars<'a>(
        &mut self,
        tensors: impl IntoIterator<Item = &'a Tensor>,
    ) -> Result<SmallVec<Var, 3>, Error> {
        tensors.into_iter().map(|tensor| self.var(tensor)).collect()
    }

    fn tensor(&self, var: Var) -> Tensor {
        Tensor::from_var(var, self.builder.ty(var))
    }

    fn tensors(&self, vars: impl IntoIterator<Item = Var>) -> Vec<Tensor> {
        vars.into_iter().map(|var| self.tensor(var)).collect()
    }
}

/// Whether this thread is tracing.
#[inline]
pub(crate) fn is_active() -> bool {
    TRACE.with_borrow(Option::is_some)
}

/// Sets the active trace aside until it is dropped, so that operations run at once.
pub(crate) struct Suspension(Option<Trace>);

impl Suspension {
    pub fn start() -> Self {
        Self(TRACE.take())
    }
}

impl Drop for Suspension {
    fn drop(&mut self) {
        TRACE.set(self.0.take());
    }
}

/// Works on the active trace, with the caller's line as the origin of new nodes and of errors.
#[track_caller]
fn with<R>(work: impl FnOnce(&mut Trace) -> Result<R, Error>) -> R {
    with_origin(origin(), work)
}

#[track_caller]
fn with_origin<R>(origin: Origin, work: impl FnOnce(&mut Trace) -> Result<R, Error>) -> R {
    let outcome = TRACE.with_borrow_mut(|trace| {
        let trace = trace.as_mut().expect("an active trace");
        trace.builder.set_origin(origin);
        work(trace)
    });
    outcome.or_raise()
}

/// Records an operation that has one result.
#[track_caller]
pub(crate) fn apply(op: Op, args: &[&Tensor]) -> Tensor {
    apply_at(origin(), op, args)
}

/// [`apply`], as if it were written at `origin`.
#[track_caller]
pub(crate) fn apply_at(origin: Origin, op: Op, args: &[&Tensor]) -> Tensor {
    with_origin(origin, |trace| {
        let args = trace.vars(args.iter().copied())?;
        Ok(trace.tensor(trace.builder.apply(op, &args)?[0]))
    })
}

/// The primitive that made a traced tensor, and its operands.
pub(crate) fn definition(tensor: &Tensor) -> Option<(Op, Vec<Tensor>)> {
    let Value::Traced(traced) = tensor.value() else { return None };
    TRACE.with_borrow(|trace| {
        let trace = trace.as_ref().filter(|trace| trace.builder.is_open(traced.var))?;
        trace.builder.definition(traced.var).map(|(op, args)| (op, trace.tensors(args)))
    })
}

/// Records a copy of `graph` applied to `args`.
#[track_caller]
pub(crate) fn inline(graph: &Graph, args: &[Tensor]) -> Vec<Tensor> {
    inline_at(origin(), graph, args)
}

/// [`inline`], where the nodes that have no line of their own get that of `origin`.
#[track_caller]
pub(crate) fn inline_at(origin: Origin, graph: &Graph, args: &[Tensor]) -> Vec<Tensor> {
    with_origin(origin, |trace| {
        let args = trace.vars(args)?;
        Ok(trace.tensors(trace.builder.inline(graph, &args)?))
    })
}

/// Records a choice between two `arms`, which declared no inputs.
#[track_caller]
pub(crate) fn branch(condition: &Tensor, [then, otherwise]: [Recording; 2]) -> Vec<Tensor> {
    with(|trace| {
        let arms = [then.into_body(trace)?, otherwise.into_body(trace)?];
        let condition = trace.var(condition)?;
        Ok(trace.tensors(trace.builder.apply_branch(condition, arms)?))
    })
}

/// The step limit, as an input of the active trace.
pub(crate) fn step_limit() -> Tensor {
    with(|trace| {
        let limit = trace.step_limit.unwrap_or_else(|| trace.capture(Capture::StepLimit));
        trace.step_limit = Some(limit);
        Ok(trace.tensor(limit))
    })
}

/// While tracing, the call's random key and the counters that tell this draw from all others.
pub(crate) fn next_draw() -> Option<(Tensor, Vec<Tensor>)> {
    TRACE.with_borrow_mut(|trace| {
        let trace = trace.as_mut()?;
        let key = trace.key.unwrap_or_else(|| trace.capture(Capture::Key));
        (trace.key, trace.draws) = (Some(key), trace.draws + 1);
        let draw = Tensor::from_weak(Scalar::Int(trace.draws));
        Some((trace.tensor(key), [draw].into_iter().chain(trace.positions.clone()).collect()))
    })
}
