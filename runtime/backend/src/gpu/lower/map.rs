//! Lowers a formula to maps: one for each set of axes that it reduces.

use std::cmp::Reverse;

use tracewright_graph::{DType, Op, Reduction, Shape, Type};

use super::Lowerer;
use crate::gpu::task::{Crew, FILLING, Job, Map, Task, Total};
use crate::lower::{Definition, Formula, Lower, Term, View, collapse};

/// The fewest points for which a thread of another cube is worth a second launch, and the most
/// that one thread adds up, which bounds the rounding error.
const RUN: std::ops::Range<usize> = 32..2048;

type Reductions = Vec<(Reduction, Term, View)>;

impl Lowerer {
    /// `addend` goes with the formula's one reduction.
    pub(super) fn fuse(&mut self, mut formula: Formula, addend: Option<&View>) {
        let mut groups: Vec<Reductions> = Vec::new();
        for (reduction, term, target) in std::mem::take(&mut formula.reductions) {
            let group = groups.iter_mut().find(|group| group[0].2.shape == target.shape);
            match (formula.shape.elements(), addend, group) {
                (0, Some(addend), _) => self.copy(addend, &target),
                (0, None, _) => self.fill(reduction.identity(target.dtype), &target),
                (.., Some(group)) => group.push((reduction, term, target)),
                (.., None) => groups.push(vec![(reduction, term, target)]),
            }
        }
        // The stores may overwrite what is read, so they go with the last map.
        let last = groups.pop().unwrap_or_default();
        groups.into_iter().for_each(|group| self.one_map(&formula, &[], group, addend));
        if formula.shape.elements() > 0 && !(formula.writes.is_empty() && last.is_empty()) {
            self.one_map(&formula, &formula.writes, last, addend);
        }
    }

    /// Copies `source` to `target`, which has another element type.
    pub(super) fn convert(&mut self, source: &View, target: &View) {
        let mut formula = Formula::new(target.shape.clone());
        let value = formula.read(source);
        let value = formula.apply(Op::Cast(target.dtype), &[value], target.dtype);
        formula.write(value, target);
        self.map(formula);
    }

    /// Reduces the first axis of `parts`, which `target` and `addend` lack.
    pub(super) fn combine(
        &mut self,
        reduction: Reduction,
        parts: &View,
        addend: Option<&View>,
        target: &View,
    ) {
        let mut formula = Formula::new(parts.shape.clone());
        let term = formula.read(parts);
        formula.reduce(reduction, term, &target.with_axis(0));
        self.fuse(formula, addend.map(|addend| addend.with_axis(0)).as_ref());
    }

    /// A temporary for `parts` partial results of `target`.
    pub(super) fn partial(&mut self, parts: usize, target: &View) -> View {
        let dtype = if target.dtype.is_half() { DType::F32 } else { target.dtype };
        self.temporary(&Type::new(dtype, target.shape.inserted(0, parts)))
    }

    fn one_map(
        &mut self,
        formula: &Formula,
        stores: &[(Term, usize)],
        reductions: Reductions,
        addend: Option<&View>,
    ) {
        let task = task(formula, stores, &reductions, addend, 1);
        let parts = match (self.crew(), task.sharing(Crew::Grid)) {
            (Crew::Grid, Some(sharing)) => {
                let run = sharing.reduced.elements() / sharing.lanes;
                (run / RUN.start)
                    .min(2 * FILLING / task.width(Crew::Grid))
                    .max(run.div_ceil(RUN.end))
            }
            _ => 1,
        };
        if parts <= 1 {
            return self.task(task);
        }
        let partials: Vec<_> =
            reductions.iter().map(|(.., target)| self.partial(parts, target)).collect();
        let first = |(&(reduction, term, _), all): (&(_, _, View), &View)| {
            (reduction, term, all.item(all.buffer))
        };
        let firsts = reductions.iter().zip(&partials).map(first).collect();
        self.task(self::task(formula, stores, &firsts, None, parts));
        for ((reduction, _, target), all) in reductions.iter().zip(&partials) {
            self.combine(*reduction, all, addend, target);
        }
    }
}

/// The map that computes just these stores and reductions, with its axes in the order of memory.
fn task(
    formula: &Formula,
    stores: &[(Term, usize)],
    reductions: &Reductions,
    addend: Option<&View>,
    parts: usize,
) -> Task {
    let mut needed = vec![false; formula.terms.len()];
    let roots = stores.iter().map(|store| store.0).chain(reductions.iter().map(|total| total.1));
    roots.for_each(|term| needed[term.0] = true);
    for (index, (definition, _)) in formula.terms.iter().enumerate().rev() {
        if let (Definition::Apply(_, args), true) = (definition, needed[index]) {
            args.iter().for_each(|arg| needed[arg.0] = true);
        }
    }
    let (mut views, mut terms, mut renamed) = (Vec::new(), Vec::new(), Vec::new());
    for ((definition, dtype), needed) in formula.terms.iter().zip(needed) {
        renamed.push(Term(terms.len()));
        let definition = match definition {
            _ if !needed => continue,
            &Definition::Read(view) => {
                views.push(formula.views[view].clone());
                Definition::Read(views.len() - 1)
            }
            Definition::Apply(op, args) => {
                Definition::Apply(op.clone(), args.iter().map(|arg| renamed[arg.0]).collect())
            }
        };
        terms.push((definition, *dtype));
    }
    views.extend(addend.map(|addend| addend.broadcast(&formula.shape)));
    let (reads, addend) = (views.len(), addend.map(|_| views.len() - 1));
    views.extend(stores.iter().map(|&(_, view)| formula.views[view].clone()));
    views.extend(reductions.iter().map(|(.., target)| target.broadcast(&formula.shape)));

    let order = memory_order(&formula.shape, &views);
    let mut views = collapse(Vec::from_iter(views.iter().map(|view| view.permute(&order))));
    let total = |&(reduction, term, _): &(Reduction, Term, View)| Total {
        reduction,
        term: renamed[term.0],
        addend,
    };
    let stores = stores.iter().map(|(term, _)| renamed[term.0]).collect();
    let map = Map { terms, stores, totals: reductions.iter().map(total).collect(), parts };
    let writes = views.split_off(reads);
    Task::new(Job::Map(map), views, writes)
}

/// The axes by falling stride in the last of the largest views, after those that it repeats.
fn memory_order(shape: &Shape, views: &[View]) -> Vec<usize> {
    let largest = views.iter().max_by_key(|view| view.distinct().shape.elements()).expect("a view");
    let mut axes: Vec<usize> = (0..shape.len()).collect();
    axes.sort_by_key(|&axis| Reverse(largest.strides[axis].unsigned_abs().wrapping_sub(1)));
    axes
}
