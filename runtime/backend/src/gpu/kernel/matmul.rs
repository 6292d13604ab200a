//! Matrix products in full precision, by tiles in shared memory.

use tracewright_graph::{Binary, Product};

use super::arithmetic::binary;
use super::code::{Operand, Reg};
use super::frame::Frame;
use crate::gpu::limits::Kind;
use crate::gpu::task::{Task, Tiles};

/// A thread's entries come in runs of this many, which one instruction can load.
const RUN: usize = 4;

impl<'c> Frame<'c> {
    /// One tile of one part of the sum. A cube is a square of threads, each with a few rows and
    /// columns. The next slab of each operand is on its way while this one is multiplied.
    pub fn tile(&self, task: &Task, tiles: &Tiles, block: Reg<'c>) {
        let (code, thread, target) = (self.code, self.code.thread(), &task.writes[0]);
        let (rank, kind) = (target.shape.len(), Kind::register(target.dtype));
        let sides = [task.reads[0].clone(), task.reads[1].t()];
        let [extents, spans] = [[0, 1].map(|side| target.shape[rank - 2 + side]), tiles.spans()];
        let mut batch = self.unravel(block, &tiles.grid(target));
        let corner = batch.split_off(rank - 2);
        let (corner, part) = ([0, 1].map(|side| corner[side] * spans[side]), batch.remove(0));
        let at = |row, column| [&batch[..], &[row, column]].concat();
        let (depth, share) = (sides[0].shape[rank - 2], tiles.share(task));
        let (first, end) = (part * share, (part * share + share).min(depth));

        let pitch = spans.map(|span| span + RUN);
        let slabs = pitch.map(|pitch| code.shared(kind, Tiles::SIDE * pitch));
        // Which entries of a slab this thread fetches: neighbours in memory go to neighbouring threads.
        let duties = (0..2).flat_map(|side| (0..tiles.entries[side]).map(move |turn| (side, turn)));
        let duty = |(side, turn): (usize, usize)| {
            let entry = thread + turn * self.threads;
            match sides[side].is_unit(rank - 2) {
                true => (side, entry / Tiles::SIDE, entry % Tiles::SIDE),
                false => (side, entry % spans[side], entry / spans[side]),
            }
        };
        let duties: Vec<_> = duties.map(duty).collect();
        let fetch = |&(side, line, k): &(usize, Reg<'c>, Reg<'c>), start: Reg<'c>| {
            let line = (corner[side] + line).min(extents[side] - 1);
            (start + k)
                .lt(end)
                .select(self.load(&sides[side], &at(line, (start + k).min(depth - 1))), 0)
        };
        let fetched: Vec<_> = duties.iter().map(|duty| code.variable(fetch(duty, first))).collect();

        let own = [thread / Tiles::SIDE, thread % Tiles::SIDE];
        let line = |side: usize, entry: Reg<'c>| {
            let run = tiles.entries[side].min(RUN);
            (entry / run * Tiles::SIDE + own[side]) * run + entry % run
        };
        let [rows, columns] = [0, 1].map(|side| {
            Vec::from_iter((0..tiles.entries[side]).map(|entry| line(side, code.index(entry))))
        });
        let sums: Vec<_> =
            (0..rows.len() * columns.len()).map(|_| code.variable(code.int(0, kind))).collect();
        code.range(first, end, Tiles::SIDE, |start| {
            for (&(side, line, k), value) in duties.iter().zip(&fetched) {
                slabs[side].at(k * pitch[side] + line).set(value.get());
            }
            code.barrier();
            duties
                .iter()
                .zip(&fetched)
                .for_each(|(duty, value)| value.set(fetch(duty, start + Tiles::SIDE)));
            code.times(Tiles::SIDE, |k| {
                let [a, b] = [(0, &rows), (1, &columns)].map(|(side, lines)| {
                    Vec::from_iter(
                        lines.iter().map(|&line| slabs[side].at(k * pitch[side] + line).get()),
                    )
                });
                for (entry, sum) in sums.iter().enumerate() {
                    let term = binary(Binary::Mul, a[entry / b.len()], b[entry % b.len()]);
                    sum.set(binary(Binary::Add, sum.get(), term));
                }
            });
            code.barrier();
        });

        let finish = |row: Reg<'c>, column: Reg<'c>, sum: &dyn Fn(&[Reg<'c>]) -> Reg<'c>| {
            let (row, column) = (corner[0] + row, corner[1] + column);
            code.when(row.lt(extents[0]) & column.lt(extents[1]), || {
                let index = at(row, column);
                let value = self.plus_addend(task, &index, sum(&index));
                self.store(target, &[&[part], &index[..]].concat(), value);
            });
        };
        let store_all = || {
            for (entry, sum) in sums.iter().enumerate() {
                finish(rows[entry / columns.len()], columns[entry % columns.len()], &|_| sum.get());
            }
        };
        if tiles.product == Product::Ieee {
            return store_all();
        }
        // The two kinds of product differ only where IEEE's is NaN.
        let has_nan =
            sums.iter().map(|sum| sum.get().is_nan()).reduce(|a, b| a | b).expect("a sum");
        let redo = |entry: Reg<'c>| {
            let (row, column) = (line(0, entry / columns.len()), line(1, entry % columns.len()));
            finish(row, column, &|index| self.absorbing_sum(task, index, first, end));
        };
        code.either(
            has_nan,
            || code.range(code.index(0), code.index(sums.len()), 1, redo),
            store_all,
        );
    }

    /// One element of a product that Burn has made, which is the last view that `task` reads.
    pub fn finish(&self, task: &Task, product: Product, index: &[Reg<'c>]) {
        let (made, rest) = task.reads.split_last().expect("the product");
        let (code, depth) = (self.code, task.reads[0].shape[index.len() - 1]);
        let value = code.variable(self.load(made, index));
        if product == Product::Absorbing {
            let redo =
                || value.set(self.absorbing_sum(task, index, code.index(0), code.index(depth)));
            code.when(value.get().is_nan(), redo);
        }
        let total =
            rest.get(2).map_or(value.get(), |addend| value.get() + self.load(addend, index));
        self.store(&task.writes[0], index, total);
    }

    fn plus_addend(&self, task: &Task, index: &[Reg<'c>], sum: Reg<'c>) -> Reg<'c> {
        task.reads.get(2).map_or(sum, |addend| sum + self.load(addend, index))
    }

    /// The terms from `first` to `end` of one element, where zero times anything is zero.
    fn absorbing_sum(
        &self,
        task: &Task,
        index: &[Reg<'c>],
        first: Reg<'c>,
        end: Reg<'c>,
    ) -> Reg<'c> {
        let last = index.len() - 1;
        let factor = |side: usize, k| {
            self.load(&task.reads[side], &super::frame::with(index, last - side, k))
        };
        let sum = self.code.variable(0.beside(factor(0, self.code.index(0))));
        self.code.range(first, end, 1, |k| {
            sum.set(sum.get() + binary(Binary::MulAbsorbing, factor(0, k), factor(1, k)));
        });
        sum.get()
    }
}
