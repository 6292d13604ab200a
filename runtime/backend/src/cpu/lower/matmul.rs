//! Lowers a matrix product: picks its kernel, and lays out its operands as that kernel wants them.

use tracewright_graph::{Binary, Node, Op, Reduction, Scalar, Shape, Type};

use super::Lowerer;
use crate::cpu::kernel::{Matmul, Method, Step, lanes, panel_width};
use crate::lower::{Formula, Lower, Scope, View};

/// With this few rows, packing a transposed right side would cost more than the product.
const FEW_ROWS: usize = 3;

/// With more rows than this, copying each block of the right side before its use pays for itself.
const GATHER_ROWS: usize = 24;

/// With more rows than this, packing all of the right side first pays for itself.
const MANY_ROWS: usize = 192;

/// A right side up to this size stays in the first-level cache as it is.
const CACHED_BYTES: usize = 16 << 10;

impl Lowerer {
    pub(super) fn product(
        &mut self,
        scope: &Scope,
        node: &Node,
        addend: Option<&View>,
        target: &View,
    ) {
        let Op::Matmul(product) = node.op else { unreachable!("a matrix product") };
        let (mut a, mut b) = (scope.view(node.args[0]).clone(), scope.view(node.args[1]).clone());
        let ty = scope.graph.ty(node.result());
        let (rows, columns) = (ty.shape.len() - 2, ty.shape.len() - 1);
        if target.is_empty() {
            return;
        }
        if !ty.dtype.is_float() {
            return self.sum_of_products(&a, &b, target);
        }
        let root = scope.place.root(node.args[1]);
        // A view that took a copy is made again at each step, even if what it is of is not.
        let mut invariant =
            self.draft().invariant.contains(&root) && b.buffer == scope.view(root).buffer;

        let shaped = |view: &View| view.reshape(&ty.shape).filter(|view| view.is_unit(columns));
        let direct = shaped(target);
        let result = direct.clone().unwrap_or_else(|| self.temporary(ty));
        let mut addend = addend.map(|addend| {
            shaped(addend).unwrap_or_else(|| self.copied(addend).reshape(&ty.shape).expect("dense"))
        });
        let mut out = result.clone();
        // One column from a transposed left side is one row from a plain right side.
        let column = |view: &View| view.shape[columns] == 1 && view.is_unit(rows);
        if column(&out) && addend.iter().all(column) && a.is_unit(rows) && !a.is_unit(columns) {
            (a, b, out, addend) = (b.t(), a.t(), out.t(), addend.map(|view| view.t()));
            invariant = false;
        }

        let [m, k, n] = [out.shape[rows], a.shape[columns], out.shape[columns]];
        let lanes = lanes(ty.dtype);
        let narrow = n * 4 <= lanes && k >= 4 * lanes;
        let transposed = m <= FEW_ROWS && b.is_unit(rows) && !b.is_unit(columns) && !invariant;
        let method = if a.is_unit(columns) && (narrow || transposed) {
            if !b.is_unit(rows) {
                b = self.prepared(&b, 0, invariant, |this| this.copied(&b.t()).t());
            }
            Method::Dots
        } else {
            let width = panel_width(ty.dtype, m, n);
            let whole = b.is_unit(columns) && n.is_multiple_of(lanes);
            let cached = k * b.strides[rows].unsigned_abs() <= CACHED_BYTES;
            if whole && (cached || m <= MANY_ROWS && !invariant) {
                let panel_stride = (width * ty.dtype.size()) as isize;
                Method::Tiles { width, panel_stride, gather: !cached && m > GATHER_ROWS }
            } else {
                b = self.prepared(&b, width, invariant, |this| this.packed(&b, width));
                let panel_stride = b.strides.remove(rows);
                b.shape = b.shape.removed(rows);
                Method::Tiles { width, panel_stride, gather: false }
            }
        };
        self.push(Step::Matmul(Box::new(Matmul::new(method, product, a, b, addend, out))));
        if direct.is_none() {
            self.copy(&result.reshape(&target.shape).expect("dense"), target);
        }
    }

    /// `[.., k, n]` as `[.., panels, k, width]`, with zeros past the last column.
    fn packed(&mut self, b: &View, width: usize) -> View {
        let rows = b.shape.len() - 2;
        let (k, n) = (b.shape[rows], b.shape[rows + 1]);
        let (whole, rest) = (n / width, n % width);
        let shape = |panels, width| -> Shape {
            b.shape[..rows].iter().copied().chain([panels, k, width]).collect()
        };
        let packed = self.temporary(&Type::new(b.dtype, shape(n.div_ceil(width), width)));
        let panels = |start: usize, count: usize, columns: usize| {
            let mut view = b.slice(rows + 1, start * width, columns);
            view.shape = shape(count, columns);
            view.strides
                .insert(rows, if count == 1 { 0 } else { width as isize * b.strides[rows + 1] });
            view
        };
        self.copy(&panels(0, whole, width), &packed.slice(rows, 0, whole));
        if rest > 0 {
            let last = packed.slice(rows, whole, 1);
            self.fill(Scalar::Int(0), &last);
            self.copy(&panels(whole, 1, rest), &last.slice(rows + 2, 0, rest));
        }
        packed
    }

    /// A right side in another layout: made once before the loop if it is `invariant`.
    fn prepared(
        &mut self,
        b: &View,
        width: usize,
        invariant: bool,
        make: impl FnOnce(&mut Self) -> View,
    ) -> View {
        if !invariant {
            return make(self);
        }
        let mut body = self.open.pop().expect("a loop's body is open");
        let view = body.packed.entry((b.clone(), width)).or_insert_with(|| make(self)).clone();
        self.open.push(body);
        view
    }

    /// An integer product, as the sum over `[.., m, k, n]` of elementwise ones.
    fn sum_of_products(&mut self, a: &View, b: &View, target: &View) {
        let rows = a.shape.len() - 2;
        let (mut formula, product) = Formula::products(Op::Binary(Binary::Mul), a, b, a.dtype);
        formula.reduce(Reduction::Sum, product, &target.with_axis(rows + 1));
        self.map(formula);
    }
}
