//! Reading and updating parts of a tensor.

use std::ops::{Bound, Range};

use tracewright_graph::{DType, ErrorKind, Op, Scalar, Shape, Type, Update};

use super::axes::from_end;
use super::index::{Index, Indices, Pick};
use super::promote::broadcast_shape;
use super::{Tensor, fail};

impl Tensor {
    /// The part that `indices` pick from the leading axes.
    ///
    /// An integer removes its axis and a range shortens it; negative ones count from the end. A
    /// tensor of integers, none negative, replaces the axis with its own axes. Several tensors
    /// broadcast together and pick points. If a range separates them, their axes come first.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([[0, 1, 2], [3, 4, 5]]);
    /// let i = Tensor::from([1, 0]);
    /// assert_eq!(x.at((-1, 1..)).to_vec::<i32>(), [4, 5]);
    /// assert_eq!(x.at((.., &i)).to_vec::<i32>(), [1, 0, 4, 3]);
    /// assert_eq!(x.at((&i, &i)).to_vec::<i32>(), [4, 0]);
    /// ```
    #[track_caller]
    pub fn at(&self, indices: impl Indices) -> Tensor {
        let _here = self.here();
        Selection::new("at", self, indices.picks()).read(self)
    }

    /// A copy with `values`, broadcast, in place of [`at(indices)`](Self::at). Of values for one
    /// position, the last stays.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::from([1, 2, 3]).set_at(1.., 0);
    /// assert_eq!(x.to_vec::<i32>(), [1, 0, 0]);
    /// ```
    #[track_caller]
    #[must_use = "this returns the updated tensor, and leaves the original as it is"]
    pub fn set_at(&self, indices: impl Indices, values: impl Into<Tensor>) -> Tensor {
        let _here = self.here();
        Selection::new("set_at", self, indices.picks()).write(self, Update::Set, &values.into())
    }

    /// A copy with `values`, broadcast, added to [`at(indices)`](Self::at). Values for one position
    /// are all added.
    #[track_caller]
    #[must_use = "this returns the updated tensor, and leaves the original as it is"]
    pub fn add_at(&self, indices: impl Indices, values: impl Into<Tensor>) -> Tensor {
        let _here = self.here();
        Selection::new("add_at", self, indices.picks()).write(self, Update::Add, &values.into())
    }

    /// The entries along `axis` at `indices`, whose axes take its place.
    #[track_caller]
    pub fn take(&self, indices: impl Into<Tensor>, axis: isize) -> Tensor {
        let _here = self.here();
        let leading = (0..self.axis("take", axis)).map(|_| (..).pick());
        Selection::new("take", self, leading.chain([indices.into().pick()]).collect()).read(self)
    }

    /// For each position on the other axes, the entries along `axis` that `indices` name there.
    /// `indices` has this tensor's rank, and on each other axis its extent or 1.
    #[track_caller]
    pub fn take_along(&self, indices: impl Into<Tensor>, axis: isize) -> Tensor {
        let _here = self.here();
        let (indices, gather) = (indices.into(), Op::Gather(self.axis("take_along", axis)));
        let positions = indices.positions("take_along");
        if gather.infer(&[self.ty(), positions.ty()]).is_err_and(|e| e.kind() == ErrorKind::Shape) {
            let message = format!(
                "`take_along` needs indices that match {} on every axis but {axis}, but got {}",
                self.ty(),
                indices.ty()
            );
            fail(ErrorKind::Shape, message);
        }
        Tensor::apply(gather, &[self, &positions])
    }

    /// This tensor as the i64 indices that primitives take.
    #[track_caller]
    pub(super) fn positions(&self, name: &str) -> Tensor {
        let remedy = match self.dtype() {
            DType::Bool => "to pick by a mask, use `select`",
            dtype if dtype.is_float() => "convert with `cast`",
            _ => return self.cast(DType::I64),
        };
        fail(
            ErrorKind::DType,
            format!("`{name}` needs integer indices, but got {}; {remedy}", self.ty()),
        )
    }
}

/// Checked indices: perhaps a gather, and then a slice of each axis. In that order a step of a
/// loop touches only the rows that it names, and so does its gradient.
struct Selection {
    name: &'static str,
    points: Option<Points>,
    /// What is kept of the leading axes of what was gathered. An integer keeps one entry.
    cuts: Vec<Range<usize>>,
    /// The shape of the part.
    shape: Shape,
}

/// The positions that tensors pick, on one axis made of all those that they index.
struct Points {
    /// The permutation that brings the indexed axes together.
    order: Vec<usize>,
    /// Where they are after it.
    axes: Range<usize>,
    /// Row-major positions within those axes.
    positions: Tensor,
}

impl Selection {
    #[track_caller]
    fn new(name: &'static str, x: &Tensor, picks: Vec<Pick>) -> Self {
        if picks.len() > x.rank() {
            let message = format!("`{name}` got {} indices for {}", picks.len(), x.ty());
            fail(ErrorKind::Shape, message);
        }
        let (mut cuts, mut tensors, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, pick) in picks.iter().enumerate() {
            cuts.push(cut(name, x, axis, pick));
            match pick {
                Pick::One(_) => {}
                Pick::Run { .. } => kept.push(axis),
                Pick::Computed(indices) => tensors.push((axis, indices.positions(name))),
            }
        }
        kept.extend(picks.len()..x.rank());
        let extent = |&axis: &usize| cuts.get(axis).map_or(x.shape()[axis], Range::len);
        let mut shape: Vec<_> = kept.iter().map(extent).collect();
        let mut points = None;
        if let (Some(&(first, _)), Some(&(last, _))) = (tensors.first(), tensors.last()) {
            let apart = kept.iter().any(|axis| (first..last).contains(axis));
            let start = if apart { 0 } else { first };
            let before = kept.partition_point(|&axis| axis < start);
            // Integers beside the tensors are part of the same points.
            let is_one = |axis: &usize| matches!(picks.get(*axis), Some(Pick::One(_)));
            let ones = (0..first).rev().take_while(is_one).chain((last + 1..).take_while(is_one));
            let ones: Vec<_> = ones
                .chain((first..last).filter(is_one))
                .map(|axis| (axis, cuts[axis].start))
                .collect();
            let picked = points.insert(Points::new(name, x, &tensors, &ones, start));
            shape.splice(before..before, picked.positions.shape().iter().copied());
            cuts = picked
                .order
                .iter()
                .map(|&axis| cuts.get(axis).cloned().unwrap_or(0..x.shape()[axis]))
                .collect();
            cuts.splice(picked.axes.clone(), std::iter::once(0..picked.positions.elements()));
        }
        Self { name, points, cuts, shape: shape[..].into() }
    }

    #[track_caller]
    fn gather(&self, x: &Tensor) -> Tensor {
        let Some(points) = &self.points else { return x.clone() };
        let (merged, positions) = points.operands(x);
        Tensor::apply(Op::Gather(points.axes.start), &[&merged, &positions])
    }

    #[track_caller]
    fn read(&self, x: &Tensor) -> Tensor {
        let mut part = self.gather(x);
        for (axis, cut) in self.cuts.iter().enumerate() {
            part = part.sliced(axis, cut.start, cut.len());
        }
        part.reshaped(self.shape.clone())
    }

    #[track_caller]
    fn write(&self, x: &Tensor, update: Update, values: &Tensor) -> Tensor {
        let values = values.stored_in(self.name, x, self.shape.clone());
        let Some(points) = &self.points else { return self.write_from(0, x, update, &values) };
        let rows = points.rows(x);
        let rows = match update {
            _ if rows.elements() == values.elements() => values,
            Update::Set => self.write_from(0, &self.gather(x), Update::Set, &values),
            _ => {
                let zeros = Tensor::filled(Scalar::Int(0), Type::new(x.dtype(), rows));
                self.write_from(0, &zeros, Update::Set, &values)
            }
        };
        points.scatter(x, update, &rows)
    }

    /// Updates `x`, which is already cut on the axes before `axis`.
    #[track_caller]
    fn write_from(&self, axis: usize, x: &Tensor, update: Update, values: &Tensor) -> Tensor {
        if let Some(cut) = self.cuts.get(axis) {
            let inside = x.sliced(axis, cut.start, cut.len());
            let mut parts = vec![self.write_from(axis + 1, &inside, update, values)];
            if cut.start > 0 {
                parts.insert(0, x.sliced(axis, 0, cut.start));
            }
            if cut.end < x.shape()[axis] {
                parts.push(x.sliced(axis, cut.end, x.shape()[axis] - cut.end));
            }
            return Tensor::joined(&parts, axis);
        }
        let values = values.reshaped(x.shape().into());
        if update == Update::Set { values } else { x + values }
    }
}

impl Points {
    /// The points that `tensors` and the integers `ones` pick on their axes of `x`. They take the
    /// place of axis `start`.
    #[track_caller]
    fn new(
        name: &str,
        x: &Tensor,
        tensors: &[(usize, Tensor)],
        ones: &[(usize, usize)],
        start: usize,
    ) -> Self {
        let mut indexed = Vec::from_iter(
            tensors.iter().map(|(axis, _)| *axis).chain(ones.iter().map(|(axis, _)| *axis)),
        );
        indexed.sort_unstable();
        let mut order = Vec::from_iter((0..x.rank()).filter(|axis| !indexed.contains(axis)));
        let start = order.partition_point(|&axis| axis < start);
        order.splice(start..start, indexed.iter().copied());
        let mut positions = tensors[0].1.clone();
        if indexed.len() > 1 {
            broadcast_shape(name, &Vec::from_iter(tensors.iter().map(|(_, indices)| indices)));
            let stride = |axis| {
                indexed
                    .iter()
                    .filter(|&&later| later > axis)
                    .map(|&later| x.shape()[later])
                    .product::<usize>()
            };
            positions =
                Tensor::from(ones.iter().map(|&(axis, index)| index * stride(axis)).sum::<usize>());
            for (axis, indices) in tensors {
                // An index past its own axis could still land inside the merged one. Looking it up
                // in a constant of that extent, which takes no memory, catches that.
                let zeros =
                    Tensor::filled(Scalar::Int(0), Type::new(DType::I64, [x.shape()[*axis]]));
                positions += zeros.take(indices, 0) + indices * stride(*axis);
            }
        }
        Self { order, axes: start..start + indexed.len(), positions }
    }

    /// The shape of what the points pick from `x`.
    fn rows(&self, x: &Tensor) -> Shape {
        let mut shape = Vec::from_iter(self.order.iter().map(|&axis| x.shape()[axis]));
        shape.splice(self.axes.clone(), [self.positions.elements()]);
        shape[..].into()
    }

    /// `x` with the indexed axes merged, and the positions in the form that goes with it.
    #[track_caller]
    fn operands(&self, x: &Tensor) -> (Tensor, Tensor) {
        let Range { start, end } = self.axes;
        let merged = x.permuted(&self.order).flatten(start as isize, end as isize - 1);
        let positions = self.positions.laid_along(start, merged.rank());
        (merged, positions)
    }

    #[track_caller]
    fn scatter(&self, x: &Tensor, update: Update, values: &Tensor) -> Tensor {
        let (axis, (merged, positions)) = (self.axes.start, self.operands(x));
        let values = values.reshaped(self.rows(x));
        let updated = Tensor::apply(Op::Scatter(axis, update), &[&merged, &positions, &values]);
        let mut back = Vec::from_iter(0..x.rank());
        back.sort_by_key(|&axis| self.order[axis]);
        updated.reshaped(self.order.iter().map(|&axis| x.shape()[axis]).collect()).permuted(&back)
    }
}

/// The entries of `axis` of `x` that `pick` can reach.
#[track_caller]
fn cut(name: &str, x: &Tensor, axis: usize, pick: &Pick) -> Range<usize> {
    let extent = x.shape()[axis];
    let (start, end) = match *pick {
        Pick::Computed(_) => return 0..extent,
        Pick::One(index) => (index, Bound::Included(index)),
        Pick::Run { start, end } => (start, end),
    };
    let (from, to) = match end {
        Bound::Included(last) => (from_end(start, extent), from_end(last, extent) + 1),
        Bound::Excluded(end) => (from_end(start, extent), from_end(end, extent)),
        Bound::Unbounded => (from_end(start, extent), extent as i128),
    };
    if 0 <= from && from <= to && to <= extent as i128 {
        return from as usize..to as usize;
    }
    let written = match (pick, end) {
        (Pick::One(index), _) => format!("index {index}"),
        (_, Bound::Included(last)) => format!("{start}..={last}"),
        (_, Bound::Excluded(end)) => format!("{start}..{end}"),
        (_, Bound::Unbounded) => format!("{start}.."),
    };
    let message = format!("`{name}`: {written} is out of range for axis {axis} of {:?}", x.shape());
    fail(ErrorKind::Index, message)
}
