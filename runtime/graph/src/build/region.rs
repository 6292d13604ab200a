//! One graph under construction, and its ties to the graphs around it.

use std::sync::atomic::{AtomicU64, Ordering};

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{Var, Vars};
use crate::{Graph, Op, Value};

/// What a region will become.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegionKind {
    /// The body of a loop.
    Loop,
    /// A function, or an arm of a branch.
    Plain,
}

/// Unique in the process, so that a value from a finished trace or another thread is recognised.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct RegionId(u64);

pub(super) struct Region {
    pub id: RegionId,
    pub kind: RegionKind,
    pub graph: Graph,
    /// The outer values that it reads as inputs, in order of first use.
    pub captures: Vec<Var>,
    /// The stand-in here of each outer value, and the reverse.
    pub inner: FxHashMap<Var, Value>,
    pub outer: FxHashMap<Value, Var>,
    /// The results of each node so far, in a builder that merges equal nodes.
    pub known: FxHashMap<(Op, SmallVec<Value, 3>), Vars>,
}

impl Region {
    pub fn new(kind: RegionKind) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self {
            id: RegionId(NEXT.fetch_add(1, Ordering::Relaxed)),
            kind,
            graph: Graph::default(),
            captures: Vec::new(),
            inner: FxHashMap::default(),
            outer: FxHashMap::default(),
            known: FxHashMap::default(),
        }
    }

    /// The name of `value` in the region that defines it.
    pub fn var(&self, value: Value) -> Var {
        self.outer.get(&value).copied().unwrap_or(Var { region: self.id, value })
    }

    /// The value here that stands for `var`, which `home` defines.
    pub fn import(&mut self, var: Var, home: &Graph) -> Value {
        if let Some(&value) = self.inner.get(&var) {
            return value;
        }
        let ty = home.ty(var.value).clone();
        let value = match home.producer(var.value) {
            // A body keeps its own copy of a constant, where folding and back ends can see it.
            Some(node) if matches!(node.op, Op::Full(..)) => self
                .graph
                .push(node.op.clone(), SmallVec::new(), [ty], node.origin.clone())
                .result(),
            _ => {
                self.captures.push(var);
                self.graph.parameter(ty)
            }
        };
        self.inner.insert(var, value);
        self.outer.insert(value, var);
        value
    }
}
