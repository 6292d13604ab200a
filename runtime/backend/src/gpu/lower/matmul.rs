//! Lowers a matrix product: to a map if it is small or thin, and otherwise to tiles or to Burn.

use tracewright_graph::{DType, Op, Product, Reduction, Type};

use super::{Home, Lowerer};
use crate::Precision;
use crate::gpu::limits::Kind;
use crate::gpu::step::Step;
use crate::gpu::task::{Crew, FILLING, Job, THREADS, Task, Tiles};
use crate::lower::{Formula, Lower, View};

/// With fewer rows, columns or terms than this, a tile would be mostly empty.
const THIN: usize = 8;

/// Up to this many multiplications, a map that shares its launch with others is faster.
const SMALL: usize = 1 << 21;

/// The fewest and the most terms in one part of a sum.
const PART: std::ops::Range<usize> = 128..8192;

impl Lowerer {
    /// `ty` is the product's own type, which `addend` and `target` may be reshapes of.
    pub(super) fn product(
        &mut self,
        product: Product,
        [a, b]: [View; 2],
        addend: Option<&View>,
        target: &View,
        ty: &Type,
    ) {
        if target.is_empty() {
            return;
        }
        let addend = addend.map(|addend| {
            addend
                .reshape(&ty.shape)
                .unwrap_or_else(|| self.copied(addend).reshape(&ty.shape).expect("dense"))
        });
        let direct = target.reshape(&ty.shape);
        let result = direct.clone().unwrap_or_else(|| self.temporary(ty));
        let rows = ty.shape.len() - 2;
        let (depth, product) =
            (a.shape[rows + 1], if ty.dtype.is_float() { product } else { Product::Ieee });
        let is_thin = ty.shape[rows..].iter().chain([&depth]).any(|&extent| extent < THIN);
        let is_small = ty.shape.elements().saturating_mul(depth) <= SMALL;
        let has_tensor_cores = match ty.dtype {
            DType::F32 => self.precision == Precision::Tf32,
            dtype => dtype.is_half() && self.table.limits.is_cuda,
        };
        if is_thin || is_small || !matches!(self.crew(), Crew::Grid) {
            let dtype = if ty.dtype.is_half() { DType::F32 } else { ty.dtype };
            let (mut formula, term) =
                Formula::products(Op::Binary(product.binary(dtype)), &a, &b, dtype);
            formula.reduce(Reduction::Sum, term, &result.with_axis(rows + 1));
            self.fuse(formula, addend.map(|addend| addend.with_axis(rows + 1)).as_ref());
        } else if has_tensor_cores {
            self.by_burn(product, [a, b], addend, &result);
        } else {
            self.by_tiles(product, [a, b], addend, &result);
        }
        if direct.is_none() {
            self.copy(&result.reshape(&target.shape).expect("dense"), target);
        }
    }

    fn by_tiles(
        &mut self,
        product: Product,
        [a, b]: [View; 2],
        addend: Option<View>,
        target: &View,
    ) {
        let (rows, cubes) = (target.shape.len() - 2, FILLING / THREADS);
        let slab_bytes = |entries: usize| {
            2 * Tiles::SIDE * Tiles::SIDE * (entries + 1) * Kind::register(target.dtype).size()
        };
        let most = [8, 4]
            .into_iter()
            .find(|&n| slab_bytes(n) <= self.table.limits.shared_bytes.min(24 << 10))
            .unwrap_or(2);
        let entries = [0, 1].map(|side| {
            target.shape[rows + side].div_ceil(Tiles::SIDE).next_power_of_two().min(most)
        });
        let mut tiles = Tiles { product, entries };
        // Smaller tiles read more memory, but there are more of them to share out.
        while 2 * tiles.grid(target).elements() < cubes && tiles.entries.iter().any(|&n| n > 2) {
            *tiles.entries.iter_mut().max().expect("two sides") /= 2;
        }
        let depth = a.shape[rows + 1];
        let parts = (cubes / tiles.grid(target).elements())
            .min(depth / PART.start)
            .max(depth.div_ceil(PART.end));
        if parts == 1 {
            let reads = Vec::from_iter([a, b].into_iter().chain(addend));
            return self.task(Task::new(Job::Tiles(tiles), reads, [target.with_axis(0)]));
        }
        let all = self.partial(parts, target);
        self.task(Task::new(Job::Tiles(tiles), [a, b], [all.clone()]));
        self.combine(Reduction::Sum, &all, addend.as_ref(), target);
    }

    fn by_burn(
        &mut self,
        product: Product,
        factors: [View; 2],
        addend: Option<View>,
        target: &View,
    ) {
        let [a, b] = factors.map(|x| {
            if self.is_aligned(&x) && (x.is_row_major() || x.t().is_row_major()) {
                x
            } else {
                self.copied(&x)
            }
        });
        let is_pending = matches!(self.table.entries[target.buffer.0].home, Home::Pending);
        if addend.is_none()
            && product == Product::Ieee
            && is_pending
            && self.is_aligned(target)
            && target.is_row_major()
        {
            return self.push(Step::Product(Box::new([a, b, target.clone()])));
        }
        let made = self.temporary(&target.ty());
        self.push(Step::Product(Box::new([a.clone(), b.clone(), made.clone()])));
        let reads = Vec::from_iter([a, b].into_iter().chain(addend).chain([made]));
        self.task(Task::new(Job::Finish(product), reads, [target.clone()]));
    }

    /// Whether `view` starts where a binding may.
    fn is_aligned(&self, view: &View) -> bool {
        view.offset == 0
            && matches!(self.table.entries[view.buffer.0].home, Home::Pending | Home::Stored(..))
    }
}
