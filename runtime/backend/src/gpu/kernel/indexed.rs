//! Reading and writing at computed indices, sorting, and the checks that guard them.
//!
//! A check runs beside what it guards, so an index that is out of range is clamped. Nothing here
//! uses atomics: sums are taken in the CPU's order, and repeat exactly.

use tracewright_graph::{Binary, Compare, Order, Sliding, Update};

use super::arithmetic::{binary, compare};
use super::code::Reg;
use super::frame::{Frame, Place, with};
use crate::gpu::limits::Kind;
use crate::gpu::task::{Pass, Task};
use crate::lower::View;

impl<'c> Frame<'c> {
    /// The position on `axis` of `table` that `indices` holds at `index`.
    fn position(&self, table: &View, axis: usize, indices: &View, index: &[Reg<'c>]) -> Reg<'c> {
        self.load(indices, index).cast(Kind::U64).min(table.shape[axis] - 1).cast(Kind::U32)
    }

    /// An element of `views[0]`, looked up through `views[1]` if there is one.
    pub fn look_up(&self, views: &[View], axis: usize, index: &[Reg<'c>]) -> Reg<'c> {
        match views {
            [table, indices] => {
                self.load(table, &with(index, axis, self.position(table, axis, indices, index)))
            }
            _ => self.load(&views[0], index),
        }
    }

    /// Writes all the values of one line, one after another.
    pub fn scatter_line(&self, task: &Task, axis: usize, update: Update, index: &[Reg<'c>]) {
        let (indices, target) = (&task.reads[0], &task.writes[0]);
        self.code.times(indices.shape[axis], |j| {
            let from = with(index, axis, j);
            let to = with(index, axis, self.position(target, axis, indices, &from));
            let value = self.look_up(&task.reads[1..], axis, &from);
            self.store(target, &to, updated(update, self.load(target, &to), value));
        });
    }

    /// Writes one run of values with equal indices, if it starts at this place in their order.
    pub fn scatter_run(&self, task: &Task, axis: usize, update: Update, index: &[Reg<'c>]) {
        let (code, target, start) = (self.code, &task.writes[0], index[axis]);
        let [order, indices, values @ ..] = &task.reads[..] else { unreachable!("sorted") };
        let count = indices.shape[axis];
        let source =
            |j: Reg<'c>| with(index, axis, self.load(order, &with(index, axis, j)).cast(Kind::U32));
        let key = |j: Reg<'c>| self.position(target, axis, indices, &source(j.min(count - 1)));
        let own = key(start);
        code.when(start.eq(0) | !key(start - 1).eq(own), || {
            let to = with(index, axis, own);
            let (total, j) = (code.variable(self.load(target, &to)), code.variable(start));
            code.repeat(code.int(1, Kind::Bool), || {
                total.set(updated(
                    update,
                    total.get(),
                    self.look_up(values, axis, &source(j.get())),
                ));
                j.set(j.get() + 1);
                j.get().lt(count) & key(j.get()).eq(own)
            });
            self.store(target, &to, total.get());
        });
    }

    /// Moves one entry to its rank among a few sorted runs, by a binary search of each.
    pub fn merge(&self, task: &Task, &Pass { order, run, ways }: &Pass, index: &[Reg<'c>]) {
        let (code, keys, last) = (self.code, &task.reads[0], index.len() - 1);
        let count = keys.shape[last];
        let entry = |place: Reg<'c>| {
            let source = self.load(&task.reads[1], &with(index, last, place)).cast(Kind::U32);
            (self.load(keys, &with(index, last, source)), source)
        };
        let is_before = |a: Reg<'c>, b: Reg<'c>| {
            let (low, high) = if order == Order::Ascending { (a, b) } else { (b, a) };
            compare(Compare::Lt, low, high) | b.is_nan() & !a.is_nan()
        };
        let (key, source) = entry(index[last]);
        let start = index[last] / (run * ways) * (run * ways);
        let rank = code.variable(start);
        code.times(ways, |way| {
            let (first, before) = (start + way * run, code.variable(code.index(0)));
            code.times(run.ilog2() as usize + 1, |round| {
                let reach = before.get() + (code.index(run) >> round);
                let (other, other_source) = entry((first + reach - 1).min(count - 1));
                let precedes =
                    is_before(other, key) | !is_before(key, other) & other_source.lt(source);
                let exists = !reach.gt(run) & !(first + reach).gt(count);
                before.set((exists & precedes).select(reach, before.get()));
            });
            rank.set(rank.get() + before.get());
        });
        self.store(&task.writes[0], &with(index, last, rank.get()), source.cast(Kind::I32));
    }

    /// One element of the sum of overlapping windows.
    pub fn overlap(&self, task: &Task, axis: usize, sliding: Sliding, index: &[Reg<'c>]) {
        let (code, parts) = (self.code, &task.reads[0]);
        let sum = code.variable(code.int(0, Kind::register(parts.dtype)));
        code.times(sliding.size, |entry| {
            let start = index[axis] - entry * sliding.dilation;
            let window = start / sliding.stride;
            let is_inside =
                !(entry * sliding.dilation).gt(index[axis]) & window.lt(parts.shape[axis]);
            code.when(is_inside & (start % sliding.stride).eq(0), || {
                let mut at = with(index, axis, entry);
                at.insert(axis, window);
                sum.set(binary(Binary::Add, sum.get(), self.load(parts, &at)));
            });
        });
        self.store(&task.writes[0], index, sum.get());
    }

    /// Reports the first element of a block that is not below `bound`, or is zero if there is none.
    pub fn check(&self, task: &Task, bound: Option<u64>, block: Reg<'c>) {
        let (code, view) = (self.code, &task.reads[0]);
        let value =
            |flat: Reg<'c>| self.load(view, &self.unravel(flat, &view.shape)).cast(Kind::I64);
        let fails = |flat: Reg<'c>| match bound {
            Some(bound) => !value(flat).cast(Kind::U64).lt(code.int(bound as i64, Kind::U64)),
            None => value(flat).eq(0),
        };
        self.each_below(block, code.index(view.shape.elements()), |flat| {
            code.when(fails(flat), || {
                let is_first = code.variable(code.int(1, Kind::Bool));
                code.range(block * self.threads, flat, 1, |other| {
                    is_first.set(is_first.get() & !fails(other))
                });
                code.when(is_first.get(), || self.report(&task.writes, value(flat)));
            });
        });
    }

    /// Puts `value` in a fault's record, and where that is in the flag, unless the flag is set.
    pub fn report(&self, views: &[View], value: Reg<'c>) {
        let [flag, record] = views else { unreachable!("a fault has a flag and a record") };
        let Place::Stored(_, offset) = self.place(record.buffer) else {
            unreachable!("it is stored")
        };
        self.code.when(self.load(flag, &[]).eq(0), || {
            self.store(record, &[], value);
            self.store(flag, &[], offset.cast(Kind::I64));
        });
    }
}

fn updated<'c>(update: Update, old: Reg<'c>, value: Reg<'c>) -> Reg<'c> {
    update.binary().map_or(value, |op| binary(op, old, value))
}
