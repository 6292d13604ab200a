//! Lowers gathers, scatters and sorts.

use tracewright_graph::{DType, Order, Shape, Type, Update, Value};

use super::Lowerer;
use crate::gpu::task::{Job, Pass, Task};
use crate::lower::{Lower, View};

/// Up to this many values on a line, one thread writes them all. More are sorted by their index.
const FEW_VALUES: usize = 32;

/// How many runs the first pass of a sort merges, and each later one.
const WAYS: [usize; 2] = [64, 16];

impl Lowerer {
    pub(super) fn gather(&mut self, axis: usize, table: &View, indices: &View, target: &View) {
        // Any index into an empty table fails its check.
        if !table.is_empty() {
            let reads = [table.clone(), indices.broadcast(&target.shape)];
            self.task(Task::new(Job::Gather(axis), reads, [target.clone()]));
        }
    }

    /// `values` is one view, or a table and the indices at which to read it.
    pub(super) fn scatter(
        &mut self,
        (axis, update): (usize, Update),
        (name, indices): (Value, &View),
        values: &[View],
        target: &View,
    ) {
        if target.is_empty() || values.iter().any(View::is_empty) {
            return;
        }
        let shape = target.shape.with(axis, indices.shape[axis]);
        let mut reads = vec![indices.broadcast(&shape), values[0].clone()];
        reads.extend(values.get(1).map(|sources| sources.broadcast(&shape)));
        if shape[axis] <= FEW_VALUES {
            return self.task(Task::new(Job::Scatter(axis, update), reads, [target.clone()]));
        }
        if !self.draft().sorted.contains_key(&(name, axis)) {
            let mut axes: Vec<usize> = (0..shape.len()).collect();
            axes.swap(axis, shape.len() - 1);
            let lines = indices.broadcast(&indices.distinct().shape.with(axis, shape[axis]));
            let order = self.sort(&lines.permute(&axes), Order::Ascending).permute(&axes);
            self.draft().sorted.insert((name, axis), order);
        }
        reads.insert(0, self.draft().sorted[&(name, axis)].broadcast(&shape));
        self.task(Task::new(Job::SortedScatter(axis, update), reads, [target.clone()]));
    }

    /// The positions of the elements on the last axis of `keys`, in their stable order.
    pub(super) fn sort(&mut self, keys: &View, order: Order) -> View {
        let (last, mut run) = (keys.shape.len() - 1, 1);
        let (count, line) = (keys.shape[last], Shape::from_iter(keys.shape.iter().map(|_| 1)));
        let positions =
            self.counter(count).and_then(|counter| counter.reshape(&line.with(last, count)));
        let mut sorted = positions.expect("a dense vector").broadcast(&keys.shape);
        while run < count {
            let ways = WAYS[usize::from(run > 1)].min(count.div_ceil(run));
            let merged = self.temporary(&Type::new(DType::I32, keys.shape.clone()));
            self.task(Task::new(
                Job::Merge(Pass { order, run, ways }),
                [keys.clone(), sorted],
                [merged.clone()],
            ));
            (sorted, run) = (merged, run * ways);
        }
        sorted
    }
}
