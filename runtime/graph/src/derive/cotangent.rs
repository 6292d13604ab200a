//! The sum of a value's cotangents, kept in pieces until it is needed whole.

use crate::build::Expr;
use crate::{Builder, Op, Shape, Type, Update};

/// What has flowed back to one value so far.
///
/// Slices stay slices and gathered rows stay rows, so that neither costs a pass over the whole
/// value for each use.
#[derive(Clone, Default)]
pub(super) struct Cotangent<'b> {
    dense: Option<Expr<'b>>,
    slices: Vec<Piece<'b>>,
    rows: Vec<Rows<'b>>,
    /// Whether it may hold zeros that stand for "not chosen", which must stay zero whatever the
    /// side not chosen holds.
    pub masked: bool,
}

#[derive(Clone, Copy)]
struct Piece<'b> {
    axis: usize,
    start: usize,
    values: Expr<'b>,
}

#[derive(Clone)]
struct Rows<'b> {
    /// The shape in which the value was indexed.
    shape: Shape,
    axis: usize,
    indices: Expr<'b>,
    values: Expr<'b>,
}

impl<'b> Cotangent<'b> {
    pub fn new(dense: Option<Expr<'b>>, masked: bool) -> Self {
        Self { dense, masked, ..Self::default() }
    }

    pub fn is_zero(&self) -> bool {
        self.dense.is_none() && self.slices.is_empty() && self.rows.is_empty()
    }

    pub fn add(&mut self, term: Expr<'b>) {
        self.dense = Some(self.dense.map_or(term, |sum| sum.plus(term)));
    }

    pub fn add_slice(&mut self, axis: usize, start: usize, values: Expr<'b>) {
        self.slices.push(Piece { axis, start, values });
    }

    pub fn add_rows(&mut self, shape: Shape, axis: usize, indices: Expr<'b>, values: Expr<'b>) {
        self.rows.push(Rows { shape, axis, indices, values });
    }

    /// Takes out the gathered rows, which also stand for a reshape of the value.
    pub fn take_rows(&mut self) -> Self {
        Self { rows: std::mem::take(&mut self.rows), masked: self.masked, ..Self::default() }
    }

    pub fn merge(&mut self, other: Self) {
        other.dense.into_iter().for_each(|term| self.add(term));
        self.slices.extend(other.slices);
        self.rows.extend(other.rows);
        self.masked |= other.masked;
    }

    /// The whole sum plus `start`, in the element type of `start`.
    pub fn added_to(mut self, start: Expr<'b>) -> Expr<'b> {
        let slices = self.slices.iter_mut().map(|piece| &mut piece.values);
        let rows = self.rows.iter_mut().map(|rows| &mut rows.values);
        for term in self.dense.iter_mut().chain(slices).chain(rows) {
            *term = term.apply(Op::Cast(start.dtype()));
        }
        let mut sum = Self::new(Some(start), false);
        sum.merge(self);
        sum.total(start.builder, &start.ty())
    }

    /// The whole sum, for a value of type `ty`.
    pub fn total(mut self, builder: &'b Builder, ty: &Type) -> Expr<'b> {
        self.slices.sort_by_key(|piece| (piece.axis, piece.start));
        // Each layer is a run of pieces that do not overlap: its axis, its end, and its parts.
        let mut layers: Vec<(usize, usize, Vec<Expr>)> = Vec::new();
        let gap = |axis, len| builder.zeros(&Type::new(ty.dtype, ty.shape.with(axis, len)));
        for Piece { axis, start, values } in std::mem::take(&mut self.slices) {
            let free = layers.iter().position(|layer| layer.0 == axis && layer.1 <= start);
            let free = free.unwrap_or_else(|| {
                layers.push((axis, 0, Vec::new()));
                layers.len() - 1
            });
            let (_, end, parts) = &mut layers[free];
            parts.extend([gap(axis, start - *end), values]);
            *end = start + values.shape()[axis];
        }
        for (axis, end, mut parts) in layers {
            parts.push(gap(axis, ty.shape[axis] - end));
            self.add(builder.emit(Op::Concat(axis), &parts));
        }
        let dense = self.dense.unwrap_or_else(|| builder.zeros(ty));
        self.rows.into_iter().fold(dense, |sum, Rows { shape, axis, indices, values }| {
            builder
                .emit(Op::Scatter(axis, Update::Add), &[sum.reshape(shape), indices, values])
                .reshape(ty.shape.clone())
        })
    }
}
