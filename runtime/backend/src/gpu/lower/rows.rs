//! Joins tasks that go row by row into one kernel, in which each cube takes a few rows through all
//! of them. So a softmax, a norm or a cross-entropy is one launch, and reads its rows while they
//! are in cache.

use rustc_hash::FxHashSet;
use tracewright_graph::Shape;

use super::waves::span;
use super::{Table, arguments_of};
use crate::gpu::step::{Access, Block, Repeat, Step, Team};
use crate::gpu::task::{Crew, Job, THREADS, Task};
use crate::lower::View;

const MOST_TASKS: usize = 16;

/// The points that a cube takes at a time, if the rows are that short.
const SHARE: usize = 4 * THREADS;

/// Tasks each of whose views has the rows as its first axis.
#[derive(Clone)]
pub(super) struct Chain {
    rows: usize,
    tasks: Vec<Task>,
}

impl Chain {
    /// The chain of two tasks, if one of them reduces rows.
    pub fn start(first: &Task, next: &Task) -> Option<Self> {
        let rows = |task: &Task| {
            Some(task.sharing(Crew::Grid).filter(|sharing| sharing.is_along_rows)?.kept.elements())
        };
        let rows = rows(first).or_else(|| rows(next)).filter(|&rows| rows > 1)?;
        Self { rows, tasks: vec![by_rows(first, rows)?] }.followed_by(next)
    }

    pub fn followed_by(&self, next: &Task) -> Option<Self> {
        let next = by_rows(next, self.rows).filter(|_| self.tasks.len() < MOST_TASKS)?;
        let pairs =
            |a: &[View], b: &[View]| a.iter().all(|a| b.iter().all(|b| stay_in_their_rows(a, b)));
        let fits = |task: &Task| {
            pairs(&task.writes, &next.reads)
                && pairs(&task.writes, &next.writes)
                && pairs(&task.reads, &next.writes)
        };
        self.tasks.iter().all(fits).then(|| Self {
            rows: self.rows,
            tasks: [&self.tasks[..], std::slice::from_ref(&next)].concat(),
        })
    }

    pub fn arguments(&self, table: &Table) -> usize {
        let each =
            self.tasks.iter().flat_map(|task| arguments_of(&mut Step::Task(task.clone()), table));
        each.collect::<FxHashSet<_>>().len()
    }

    pub fn finish(self, table: &mut Table) -> Step {
        let longest =
            self.tasks.iter().map(|task| task.points().elements() / self.rows).max().unwrap_or(1);
        let share = (1..=(SHARE / longest).max(1))
            .rfind(|&share| self.rows.is_multiple_of(share))
            .unwrap_or(1);
        let (mut sequences, count) = (Vec::new(), self.rows / share);
        let mut wave = |task| {
            let mut step = Step::Task(task);
            step.visit(&mut |view, access: Access| {
                let blocks = view
                    .reshape(&view.shape.with(0, share).inserted(0, count))
                    .expect("one axis in two");
                let sequence = table.sequence(blocks, access, true);
                *view = sequence.item.clone();
                sequences.push(sequence);
            });
            vec![step]
        };
        let body = Block::of(self.tasks.into_iter().map(&mut wave).collect());
        Team::plain(Repeat::over(count, sequences, body))
    }
}

/// `task` with a first axis of `rows`, if it can be so and one cube can keep up with a row.
fn by_rows(task: &Task, rows: usize) -> Option<Task> {
    let is_short = task.points().elements() / rows <= THREADS * rows.max(16);
    let reshaped = |views: &[View]| {
        views
            .iter()
            .map(|view| view.reshape(&split(&view.shape, rows)?))
            .collect::<Option<Vec<_>>>()
    };
    let (reads, writes) = (reshaped(&task.reads)?, reshaped(&task.writes)?);
    let is_line = |axis: usize| {
        axis + 1 == task.writes[0].shape.len()
            && task.writes[0].shape[..axis].iter().product::<usize>() == rows
    };
    let job = match task.job {
        Job::Map(ref map) if map.parts == 1 => task.job.clone(),
        Job::Gather(axis) if is_line(axis) => Job::Gather(1),
        Job::Scatter(axis, update) if is_line(axis) => Job::Scatter(1, update),
        _ => return None,
    };
    let keeps_rows = writes.iter().all(|view| view.strides[0] != 0);
    (is_short && keeps_rows && task.guard.is_none()).then(|| Task::new(job, reads, writes))
}

/// `shape`, with its first elements as one axis of `rows`, and at least one axis after that.
fn split(shape: &Shape, rows: usize) -> Option<Shape> {
    let mut left = rows;
    for (axis, &extent) in shape.iter().enumerate() {
        if extent.is_multiple_of(left) && (extent > left || axis + 1 == shape.len()) {
            return Some([rows, extent / left].iter().chain(&shape[axis + 1..]).copied().collect());
        }
        left = left.is_multiple_of(extent).then(|| left / extent)?;
    }
    None
}

/// Whether no row of one view can touch another row of the other.
fn stay_in_their_rows(a: &View, b: &View) -> bool {
    let [first, second] = [a, b].map(|view| span(view, |axis, _| axis > 0));
    let together = first.end.max(second.end) - first.start.min(second.start);
    a.buffer != b.buffer || a.strides[0] == b.strides[0] && together <= a.strides[0].abs()
}
