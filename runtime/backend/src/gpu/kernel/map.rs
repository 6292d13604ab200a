//! A fused kernel: elementwise operations, and reductions of them.

use super::arithmetic::{apply, binary};
use super::code::Reg;
use super::frame::Frame;
use crate::gpu::task::{Map, Sharing, Task};
use crate::lower::Definition;

/// How many partial results one thread combines between barriers.
const RADIX: usize = 16;

impl<'c> Frame<'c> {
    /// Computes every term at one point and stores those that are wanted.
    pub fn point(&self, task: &Task, map: &Map, index: &[Reg<'c>]) -> Vec<Reg<'c>> {
        let mut terms: Vec<Reg<'c>> = Vec::new();
        for (definition, dtype) in &map.terms {
            terms.push(match definition {
                &Definition::Read(view) => self.load(&task.reads[view], index),
                Definition::Apply(op, args) => {
                    apply(op, &Vec::from_iter(args.iter().map(|arg| terms[arg.0])), *dtype)
                }
            });
        }
        map.stores
            .iter()
            .zip(&task.writes)
            .for_each(|(term, view)| self.store(view, index, terms[term.0]));
        terms
    }

    /// One block of a map with totals. Several lanes may share a result, each with its own points.
    pub fn reduce(&self, task: &Task, map: &Map, sharing: &Sharing, block: Reg<'c>) {
        let (code, thread) = (self.code, self.code.thread());
        let Sharing { kept, reduced, lanes, .. } = sharing;
        let (results, length, per_block) =
            (kept.elements(), reduced.elements(), self.threads / lanes);
        // Neighbouring threads read neighbouring elements.
        let (lane, own, gap) = match sharing.is_along_rows {
            true => (thread % *lanes, thread / *lanes, 1),
            false => (thread / per_block, thread % per_block, per_block),
        };
        let (part, result) = (block % map.parts, block / map.parts * per_block + own);
        let outer = self.unravel(result, kept);

        let start = |total: &crate::gpu::task::Total| {
            let dtype = map.terms[total.term.0].1;
            code.variable(code.scalar(total.reduction.identity(dtype), dtype))
        };
        let sums: Vec<_> = map.totals.iter().map(start).collect();
        let (first, stride) = (part * *lanes + lane, lanes * map.parts);
        let visit = |position: Reg<'c>| {
            let inner = self.unravel(position, reduced);
            let index: Vec<_> = outer.iter().zip(inner).map(|(&a, b)| a + b).collect();
            let terms = self.point(task, map, &index);
            for (total, sum) in map.totals.iter().zip(&sums) {
                sum.set(binary(total.reduction.binary(), sum.get(), terms[total.term.0]));
            }
        };
        code.when(result.lt(results), || {
            match length.is_multiple_of(stride) && map.terms.len() < 8 {
                true => code.times(length / stride, |turn| visit(first + turn * stride)),
                false => code.range(first, code.index(length), stride, visit),
            }
        });

        for ((total, sum), target) in
            map.totals.iter().zip(sums).zip(&task.writes[map.stores.len()..])
        {
            let (op, kind, mut live) = (total.reduction.binary(), sum.get().kind, *lanes);
            while live > 1 {
                let (scratch, next) = (self.scratch(kind), live.div_ceil(RADIX));
                scratch.at(thread).set(sum.get());
                code.barrier();
                code.when(lane.lt(next), || {
                    let others =
                        (next..live).step_by(next).map(|by| scratch.at(thread + by * gap).get());
                    sum.set(others.fold(sum.get(), |sum, other| binary(op, sum, other.cast(kind))));
                });
                code.barrier();
                live = next;
            }
            code.when(lane.eq(0) & result.lt(results), || {
                let addend = total.addend.map(|view| self.load(&task.reads[view], &outer));
                let value = addend.map_or(sum.get(), |addend| binary(op, sum.get(), addend));
                // Each part's results follow those of the part before.
                let start = self.place(target.buffer);
                self.put(target.buffer, start.moved(|offset| offset + part * results));
                self.store(target, &outer, value);
                self.put(target.buffer, start);
            });
        }
    }
}
