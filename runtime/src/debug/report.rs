//! What a plan is made of.

use std::cell::RefCell;
use std::fmt;

use tracewright_backend::Plan;
use tracewright_graph::Graph;

use super::{Line, by_line, describe, recording};
use crate::model::{Lowering, Settings};

thread_local! {
    static REPORTS: RefCell<Vec<Report>> = const { RefCell::new(Vec::new()) };
}

/// One compiled call, as [`report`] describes it. `Display` prints it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The name of the model or the transform.
    pub name: String,
    /// Its kernels. On the CPU those in a loop count once, and on a GPU each launch does.
    pub kernels: usize,
    /// Its floating-point operations. A function such as `exp` is one.
    pub flops: u64,
    /// The memory for its temporaries, which is what [`memory_limit`](crate::memory_limit) bounds.
    pub peak_bytes: usize,
    /// The bytes that each line saves for the backward pass, the most first.
    pub saved: Vec<(Line, usize)>,
    /// If a memory limit called for it, how many segments the forward pass is cut into, and perhaps
    /// then each of those. The backward pass runs all but the last of them again, and loops keep only
    /// about √T of their T steps.
    pub segments: &'static [usize],
    /// The bytes that a memory limit has it move from a GPU to the host, and fetch back when they are read.
    pub offloaded_bytes: usize,
}

/// Runs `f`, and describes the plan behind each call that it makes of a model or a transform.
///
/// ```
/// use tracewright::prelude::*;
///
/// let x = Tensor::randn([100, 100]);
/// let (_, plans) = report(|| grad(|x| x.matmul(x).tanh().sum(), &x));
/// println!("{}", plans[0]);
/// assert!((6_000_000..6_100_000).contains(&plans[0].flops));
/// ```
#[track_caller]
pub fn report<R>(f: impl FnOnce() -> R) -> (R, Vec<Report>) {
    Settings::around(
        "report",
        |settings| settings.lowering = Lowering::Reported,
        || recording(&REPORTS, f),
    )
}

impl Report {
    /// That of `plan`, which was compiled from `graph`.
    pub(crate) fn new(graph: &Graph, plan: &Plan) -> Self {
        let line = |value| graph.producer(value).and_then(|node| node.origin.location);
        let saved = graph.saved().into_iter().map(|value| (line(value), graph.ty(value).bytes()));
        Self {
            name: String::new(),
            kernels: plan.kernels(),
            flops: graph.flops(),
            peak_bytes: plan.arena_bytes(),
            saved: by_line(saved.collect()),
            segments: Settings::current().segments,
            offloaded_bytes: plan.offloaded_bytes(),
        }
    }

    /// Notes a call of the plan by the model `name`.
    pub(crate) fn note(&self, name: &str) {
        REPORTS.with_borrow_mut(|reports| reports.push(Self { name: name.into(), ..self.clone() }));
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, kernels, flops, peak_bytes, saved, segments, offloaded_bytes } = self;
        write!(f, "{name}: {kernels} kernels, {flops} FLOPs, {peak_bytes} bytes at the peak")?;
        if !segments.is_empty() {
            write!(f, "\n  recomputes its loops, and all but the last of {segments:?} segments")?;
        }
        if *offloaded_bytes > 0 {
            write!(f, "\n  keeps {offloaded_bytes} bytes on the host until they are read")?;
        }
        saved.iter().try_for_each(|&(line, bytes)| {
            write!(f, "\n  saves {bytes} bytes at {}", describe(line))
        })
    }
}
