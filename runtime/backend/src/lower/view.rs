//! Views: where in a buffer each element of a tensor lies.

use smallvec::SmallVec;
use tracewright_graph::{DType, Op, Shape, Type};

/// A piece of memory whose address is looked up when the plan runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Buffer(pub usize);

/// A tensor in a buffer. The offset and strides count bytes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub buffer: Buffer,
    pub offset: isize,
    pub dtype: DType,
    pub shape: Shape,
    /// Zero on every axis of extent 1, so that equal layouts compare equal.
    pub strides: SmallVec<isize, 4>,
}

/// How a value of this type is stored: a tape as the i64 handle to its entries.
pub(crate) fn stored(ty: &Type) -> Type {
    if ty.is_tape() { Type::scalar(DType::I64) } else { ty.clone() }
}

impl View {
    /// The row-major layout from the start of `buffer`.
    pub fn dense(buffer: Buffer, ty: &Type) -> Self {
        let Type { dtype, shape, .. } = stored(ty);
        let mut strides: SmallVec<isize, 4> = smallvec::from_elem(0, shape.len());
        let mut stride = dtype.size() as isize;
        for (axis, &extent) in shape.iter().enumerate().rev().filter(|(_, extent)| **extent != 1) {
            strides[axis] = stride;
            stride *= extent as isize;
        }
        Self { buffer, offset: 0, dtype, shape, strides }
    }

    pub fn ty(&self) -> Type {
        Type::new(self.dtype, self.shape.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    pub fn is_row_major(&self) -> bool {
        self.is_empty() || self.strides == Self::dense(self.buffer, &self.ty()).strides
    }

    /// Whether neighbours along `axis` are neighbours in memory.
    pub fn is_unit(&self, axis: usize) -> bool {
        self.shape[axis] <= 1 || self.strides[axis] == self.dtype.size() as isize
    }

    /// Whether neighbours along the last axis lie apart.
    pub fn is_spread(&self) -> bool {
        self.strides.last().is_some_and(|stride| stride.unsigned_abs() > self.dtype.size())
    }

    /// The result of a view operation, unless it is a reshape that needs a copy.
    pub fn apply(&self, op: &Op) -> Option<Self> {
        Some(match op {
            Op::Reshape(shape) => return self.reshape(shape),
            Op::Broadcast(shape) => self.broadcast(shape),
            Op::Permute(axes) => self.permute(axes),
            &Op::Slice { axis, start, len } => self.slice(axis, start, len),
            &Op::Windows(axis, sliding) => {
                let (count, stride) = (sliding.count(self.shape[axis]), self.strides[axis]);
                let mut view =
                    self.broadcast(&self.shape.with(axis, sliding.size).inserted(axis, count));
                view.strides[axis] = if sliding.size > 1 && count > 0 {
                    stride * sliding.dilation as isize
                } else {
                    0
                };
                view.strides
                    .insert(axis, if count > 1 { stride * sliding.stride as isize } else { 0 });
                view
            }
            &Op::Flip(axis) => {
                let mut view = self.clone();
                view.offset += self.strides[axis] * self.shape[axis].saturating_sub(1) as isize;
                view.strides[axis] = -self.strides[axis];
                view
            }
            _ => unreachable!("`{}` is not a view", op.name()),
        })
    }

    pub fn broadcast(&self, shape: &Shape) -> Self {
        Self { shape: shape.clone(), ..self.clone() }
    }

    pub fn permute(&self, axes: &[usize]) -> Self {
        let shape = axes.iter().map(|&axis| self.shape[axis]).collect();
        Self { shape, strides: axes.iter().map(|&axis| self.strides[axis]).collect(), ..*self }
    }

    /// Each element once: with extent 1 on the axes along which it repeats.
    #[cfg(feature = "gpu")]
    pub fn distinct(&self) -> Self {
        let extent =
            |(&extent, &stride): (&usize, _)| if stride == 0 { extent.min(1) } else { extent };
        self.broadcast(&self.shape.iter().zip(&self.strides).map(extent).collect())
    }

    /// With a new axis of extent 1 before `axis`.
    pub fn with_axis(&self, axis: usize) -> Self {
        let mut view = Self { shape: self.shape.inserted(axis, 1), ..self.clone() };
        view.strides.insert(axis, 0);
        view
    }

    /// Swaps the last two axes.
    pub fn t(&self) -> Self {
        let (mut view, last) = (self.clone(), self.shape.len() - 1);
        view.shape.swap(last - 1, last);
        view.strides.swap(last - 1, last);
        view
    }

    pub fn slice(&self, axis: usize, start: usize, len: usize) -> Self {
        let mut view = self.clone();
        view.offset += self.strides[axis] * start as isize;
        view.shape[axis] = len;
        view.strides[axis] *= isize::from(len != 1);
        view
    }

    /// One entry along axis 0, in a buffer whose address follows the entry.
    pub fn item(&self, cursor: Buffer) -> Self {
        let strides = self.strides[1..].into();
        Self { buffer: cursor, offset: 0, dtype: self.dtype, shape: self.shape.removed(0), strides }
    }

    /// The same elements in `shape`, if strides can describe that.
    pub fn reshape(&self, shape: &Shape) -> Option<Self> {
        let mut view = Self {
            offset: self.offset,
            ..Self::dense(self.buffer, &Type::new(self.dtype, shape.clone()))
        };
        if self.is_empty() {
            return Some(view);
        }
        // Each new axis has to divide one evenly spaced run of the old ones.
        let [runs] = collapse([self.clone()]);
        let mut runs = runs.shape.iter().copied().zip(runs.strides.iter().copied()).rev();
        let (mut left, mut stride) = (1, 0);
        for (axis, &extent) in shape.iter().enumerate().rev().filter(|(_, extent)| **extent != 1) {
            if left == 1 {
                (left, stride) = runs.next()?;
            }
            if !left.is_multiple_of(extent) {
                return None;
            }
            view.strides[axis] = stride;
            (left, stride) = (left / extent, stride * extent as isize);
        }
        Some(view)
    }
}

/// Views of one shape, with as few axes as all of them allow, and at least one.
pub(crate) fn collapse<V: AsMut<[View]>>(mut all: V) -> V {
    let views = all.as_mut();
    let old = views[0].shape.clone();
    // Each new axis: its extent, and the innermost old axis in it.
    let mut axes: SmallVec<(usize, usize), 4> = SmallVec::new();
    for (axis, &extent) in old.iter().enumerate().filter(|(_, extent)| **extent != 1) {
        let continues = |outer: usize| {
            views.iter().all(|v| v.strides[outer] == v.strides[axis] * extent as isize)
        };
        match axes.last_mut() {
            Some(last) if continues(last.1) => *last = (last.0 * extent, axis),
            _ => axes.push((extent, axis)),
        }
    }
    for view in views {
        view.shape = axes.iter().map(|&(extent, _)| extent).collect();
        view.strides = axes.iter().map(|&(_, axis)| view.strides[axis]).collect();
        if axes.is_empty() {
            (view.shape, view.strides) = ([1].into(), SmallVec::from([0]));
        }
    }
    all
}
