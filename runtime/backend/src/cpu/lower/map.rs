//! Lowers elementwise nodes and reductions to fused kernels.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tracewright_graph::{DType, Error, Node, Op, Reduction, Type};

use super::formula::{Formula, Term, compile};
use super::{Lowerer, Scope};
use crate::cpu::kernel::{self, Check, Step};
use crate::cpu::view::View;

/// The longest sum that is accumulated in f32. Longer ones are accumulated in f64.
const SHORT_SUM: usize = 2048;

/// Into how many parts a large reduction of axis 0 is cut. It is fixed, so that the result does
/// not depend on the number of threads.
const PARTS: usize = 8;

impl Lowerer {
    pub(super) fn fused(&mut self, scope: &mut Scope, nodes: &[&Node]) {
        let graph = scope.graph;
        let mut formula = Formula::new(graph.ty(nodes[0].args[0]).shape.clone());
        let mut terms = FxHashMap::default();
        for node in nodes {
            let (result, dtype) = (node.result(), graph.ty(node.result()).dtype);
            let arg =
                |arg| terms.get(arg).copied().unwrap_or_else(|| formula.read(scope.view(*arg)));
            let args: SmallVec<[Term; 3]> = node.args.iter().map(arg).collect();
            if node.op.can_fail(dtype) {
                self.push(Step::Check(Check::non_zero(
                    node,
                    scope.view(node.args[1]),
                    Error::division_by_zero(),
                )));
            }
            let target = scope.escapes[result.index()].then(|| self.home(scope, result));
            match (&node.op, target) {
                (Op::Reduce(reduction, _), Some(target)) => {
                    formula.reduce(*reduction, args[0], &target)
                }
                (Op::Reduce(..), None) => {}
                (op, target) => {
                    let term = formula.apply(op.clone(), &args, dtype);
                    terms.insert(result, term);
                    target.iter().for_each(|target| formula.write(term, target));
                }
            }
        }
        self.map(formula);
    }

    /// Emits a formula's kernel, with the steps that start and finish its reductions.
    pub(super) fn map(&mut self, mut formula: Formula) {
        let (shape, cost) = (formula.shape.clone(), formula.cost());
        let reductions = std::mem::take(&mut formula.reductions);
        let first = shape.iter().position(|&extent| extent != 1).unwrap_or(0);
        let crosses = |target: &View| target.shape.get(first) != shape.get(first);
        let crossing =
            || reductions.iter().map(|(.., target)| target).filter(|target| crosses(target));
        let compact =
            crossing().all(|target| 4 * PARTS * target.shape.elements() <= shape.elements());
        let parts = crossing()
            .next()
            .map(|_| if cost >= kernel::PARALLEL_COST && compact { PARTS } else { 1 });

        let mut finishes = Vec::new();
        for (reduction, term, target) in reductions {
            let long = shape.elements() > SHORT_SUM * target.shape.elements();
            let wide = long && reduction == Reduction::Sum && target.dtype == DType::F32;
            let copies = parts.filter(|_| crosses(&target)).unwrap_or(1);
            let dtype = if wide { DType::F64 } else { target.dtype };
            let mut total = target.clone();
            let mut part_stride = 0;
            if wide || copies > 1 {
                let all = self.temporary(&Type::new(dtype, target.shape.inserted(0, copies)));
                (total, part_stride) = (all.item(all.buffer), all.strides[0]);
                self.fill(reduction.identity(dtype), &all);
                finishes.push((reduction, all, target));
            } else {
                self.fill(reduction.identity(dtype), &total);
            }
            formula.accumulate(reduction, term, &total, part_stride);
        }
        if formula.has_effect() {
            self.push(Step::Map(Box::new(compile(formula, parts, cost))));
        }
        for (reduction, mut all, target) in finishes {
            if all.shape[0] > 1 {
                let total = self.temporary(&Type::new(all.dtype, all.shape.with(0, 1)));
                let mut combine = Formula::new(all.shape.clone());
                let term = combine.read(&all);
                combine.reduce(reduction, term, &total);
                self.map(combine);
                all = total;
            }
            let mut narrow = Formula::new(target.shape.clone());
            let total = narrow.read(&all.item(all.buffer));
            let total = narrow.apply(Op::Cast(target.dtype), &[total], target.dtype);
            narrow.write(total, &target);
            self.map(narrow);
        }
    }
}
