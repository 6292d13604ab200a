//! Lowers elementwise nodes and reductions to fused kernels.

use tracewright_graph::{DType, Op, Reduction, Type};

use super::Lowerer;
use super::formula::{Sum, compile, cost};
use crate::cpu::kernel::{self, Step};
use crate::lower::{Formula, Lower, View};

/// The longest sum that is accumulated in f32. Longer ones are accumulated in f64.
const SHORT_SUM: usize = 2048;

/// Into how many parts a large reduction of axis 0 is cut. It is fixed, so that the result does
/// not depend on the number of threads.
const PARTS: usize = 8;

impl Lowerer {
    /// Emits a formula's kernel, with the steps that start and finish its reductions.
    pub(super) fn kernel(&mut self, mut formula: Formula) {
        let (shape, cost) = (formula.shape.clone(), cost(&formula));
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

        let (mut sums, mut finishes) = (Vec::new(), Vec::new());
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
            sums.push(Sum { reduction, term, view: formula.views.len(), part_stride });
            formula.views.push(total.broadcast(&shape));
        }
        if shape.elements() > 0 && !(formula.writes.is_empty() && sums.is_empty()) {
            self.push(Step::Map(Box::new(compile(formula, &sums, parts, cost))));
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
