//! Sorts a block's steps into waves, by the memory that they read and write.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Table;
use super::rows::Chain;
use crate::gpu::step::{Access, Step};
use crate::lower::{Buffer, View};

/// How many waves a step may move up. Further, and its results would hold memory for too long,
/// which for a checkpoint's recomputation is all that matters.
const REACH: usize = 8;

/// The most steps in a wave, which keeps the search for conflicts linear.
const WIDTH: usize = 256;

#[derive(Default)]
pub(super) struct Waves {
    waves: Vec<Vec<Member>>,
    uses: FxHashMap<Buffer, Vec<Use>>,
    /// The first wave that comes after every report of a fault.
    reported: usize,
}

enum Member {
    Step(Step),
    Chain(Chain),
}

struct Use {
    view: View,
    is_write: bool,
    /// The wave, and the member's index in it.
    by: (usize, usize),
}

impl Waves {
    /// Adds `step` as early as it may run. With `chaining`, which gives the most arguments that a
    /// launch may bind, it may join the one step that it waits for, if they go row by row.
    pub fn push(&mut self, mut step: Step, chaining: Option<(&Table, usize)>) {
        let mut views = Vec::new();
        step.visit(&mut |view, access| views.push((view.clone(), access)));
        let has = |wanted| views.iter().any(|(_, access)| *access == wanted);
        let oldest = self.waves.len().saturating_sub(REACH);
        let earliest = if has(Access::Await) { oldest.max(self.reported) } else { oldest };
        let is_report = has(Access::Report);
        views.retain(|(view, access)| {
            matches!(access, Access::Read | Access::Write) && !view.is_empty()
        });

        let mut awaited = Vec::new();
        for (view, access) in &views {
            let uses = self.uses.entry(view.buffer).or_default();
            uses.retain(|earlier| earlier.by.0 >= oldest);
            let conflicts = uses.iter().filter(|earlier| {
                (earlier.is_write || access.writes()) && overlap(&earlier.view, view)
            });
            awaited.extend(conflicts.map(|earlier| earlier.by));
        }
        let last = awaited.iter().copied().max();
        let only = last.filter(|last| {
            last.0 >= earliest && awaited.iter().all(|by| by == last || by.0 < last.0)
        });
        let by = match only.zip(chaining) {
            Some((by, (table, most))) if self.waves[by.0][by.1].absorb(&step, table, most) => by,
            _ => self.place(step, last.map_or(earliest, |last| earliest.max(last.0 + 1))),
        };
        if is_report {
            self.reported = self.reported.max(by.0 + 1);
        }
        for (view, access) in views {
            self.uses.entry(view.buffer).or_default().push(Use {
                view,
                is_write: access.writes(),
                by,
            });
        }
    }

    fn place(&mut self, step: Step, earliest: usize) -> (usize, usize) {
        let wave = (earliest..self.waves.len())
            .find(|&wave| self.waves[wave].len() < WIDTH)
            .unwrap_or_else(|| {
                self.waves.push(Vec::new());
                self.waves.len() - 1
            });
        self.waves[wave].push(Member::Step(step));
        (wave, self.waves[wave].len() - 1)
    }

    pub fn finish(self, table: &mut Table) -> Vec<Vec<Step>> {
        let mut step = |member| match member {
            Member::Step(step) => step,
            Member::Chain(chain) => chain.finish(table),
        };
        self.waves.into_iter().map(|wave| wave.into_iter().map(&mut step).collect()).collect()
    }
}

impl Member {
    fn absorb(&mut self, step: &Step, table: &Table, most_arguments: usize) -> bool {
        let chain = match (&*self, step) {
            (Self::Step(Step::Task(first)), Step::Task(next)) => Chain::start(first, next),
            (Self::Chain(chain), Step::Task(next)) => chain.followed_by(next),
            _ => None,
        };
        chain
            .filter(|chain| chain.arguments(table) <= most_arguments)
            .map(|chain| *self = Self::Chain(chain))
            .is_some()
    }
}

/// The bytes that a view spans along the axes whose stride passes `counts`.
pub(super) fn span(view: &View, counts: impl Fn(usize, isize) -> bool) -> Range<isize> {
    let axes = view
        .shape
        .iter()
        .zip(&view.strides)
        .enumerate()
        .filter(|(axis, (_, stride))| counts(*axis, **stride));
    axes.fold(
        view.offset..view.offset + view.dtype.size() as isize,
        |span, (_, (&extent, &stride))| {
            let reach = stride * (extent as isize - 1);
            span.start + reach.min(0)..span.end + reach.max(0)
        },
    )
}

/// Whether two views of one buffer may share an element. Blocks of columns do not, though their
/// spans do: they lie apart within each row.
fn overlap(a: &View, b: &View) -> bool {
    let are_apart = |a: Range<isize>, b: Range<isize>| a.end <= b.start || b.end <= a.start;
    let are_apart_in_rows = |&row: &isize| {
        let [a, b] = [a, b].map(|view| {
            let Range { start, end } = span(view, |_, stride| stride % row != 0);
            start.rem_euclid(row)..start.rem_euclid(row) + (end - start)
        });
        a.end.max(b.end) <= row && are_apart(a, b)
    };
    let is_apart = are_apart(span(a, |_, _| true), span(b, |_, _| true));
    !is_apart && !a.strides.iter().filter(|&&stride| stride > 0).any(are_apart_in_rows)
}
