//! What the steps of one kernel share: its threads, and where each buffer is.

use std::cell::RefCell;

use rustc_hash::FxHashMap;
use tracewright_graph::DType;

use super::arithmetic::rounded;
use super::code::{Code, Memory, Reg};
use crate::gpu::limits::Kind;
use crate::lower::{Buffer, View};

/// The start of a buffer.
#[derive(Clone, Copy)]
pub(super) enum Place<'c> {
    Stored(Memory<'c>, Reg<'c>),
    /// Each element is its own offset from this.
    Counter(Reg<'c>),
    /// Each element is this.
    Uniform(Reg<'c>),
}

impl<'c> Place<'c> {
    pub fn moved(self, by: impl FnOnce(Reg<'c>) -> Reg<'c>) -> Self {
        match self {
            Self::Stored(memory, offset) => Self::Stored(memory, by(offset)),
            Self::Counter(offset) => Self::Counter(by(offset)),
            Self::Uniform(_) => self,
        }
    }
}

pub(super) struct Frame<'c> {
    pub code: &'c Code<'c>,
    /// The threads in a cube.
    pub threads: usize,
    places: RefCell<FxHashMap<Buffer, Place<'c>>>,
    scratch: RefCell<FxHashMap<Kind, Memory<'c>>>,
}

impl<'c> Frame<'c> {
    pub fn new(code: &'c Code<'c>, threads: usize) -> Self {
        Self { code, threads, places: RefCell::default(), scratch: RefCell::default() }
    }

    pub fn place(&self, buffer: Buffer) -> Place<'c> {
        self.places.borrow()[&buffer]
    }

    pub fn put(&self, buffer: Buffer, place: Place<'c>) {
        self.places.borrow_mut().insert(buffer, place);
    }

    /// A shared element for each thread. Whoever uses it ends with a barrier.
    pub fn scratch(&self, kind: Kind) -> Memory<'c> {
        let kind = if kind == Kind::Bool { Kind::U32 } else { kind };
        *self
            .scratch
            .borrow_mut()
            .entry(kind)
            .or_insert_with(|| self.code.shared(kind, self.threads))
    }

    /// Where the element of `view` is whose index starts with `index`, and is zero from there.
    pub fn locate(&self, view: &View, index: &[Reg<'c>]) -> Place<'c> {
        let size = view.dtype.size();
        let step = |sum: Reg<'c>, (&stride, &i): (&isize, &Reg<'c>)| match stride {
            0 => sum,
            1.. => sum + i * (stride.unsigned_abs() / size),
            _ => sum - i * (stride.unsigned_abs() / size),
        };
        // A cursor may stand in the middle of its buffer, and u32 wraps.
        let first = (view.offset / size as isize) as u32 as usize;
        self.place(view.buffer)
            .moved(|start| view.strides.iter().zip(index).fold(start + first, step))
    }

    pub fn load(&self, view: &View, index: &[Reg<'c>]) -> Reg<'c> {
        match self.locate(view, index) {
            Place::Stored(memory, offset) => {
                memory.at(offset).get().cast(Kind::register(view.dtype))
            }
            Place::Counter(offset) => offset.cast(Kind::I64),
            Place::Uniform(value) => value,
        }
    }

    /// Stores `x`, which is rounded or wrapped to the view's element type.
    pub fn store(&self, view: &View, index: &[Reg<'c>], x: Reg<'c>) {
        let Place::Stored(memory, offset) = self.locate(view, index) else {
            unreachable!("nothing writes to a constant")
        };
        memory.at(offset).set(match view.dtype {
            DType::F16 | DType::BF16 if !self.code.limits.is_cuda => rounded(x, view.dtype),
            DType::U8 => x & 255,
            _ => x,
        });
    }

    /// The index of element number `flat` in `shape`, which is not read for its first extent.
    pub fn unravel(&self, mut flat: Reg<'c>, shape: &[usize]) -> Vec<Reg<'c>> {
        let mut index = vec![self.code.index(0); shape.len()];
        let first = shape.iter().position(|&extent| extent != 1).unwrap_or(shape.len());
        for (axis, &extent) in shape.iter().enumerate().skip(first).rev() {
            if axis == first {
                index[axis] = flat;
            } else if extent != 1 {
                (index[axis], flat) = (flat % extent, flat / extent);
            }
        }
        index
    }

    /// Gives each thread of one block of threads its own element of `shape`, if any is left.
    pub fn each(&self, block: Reg<'c>, shape: &[usize], body: impl FnOnce(Vec<Reg<'c>>)) {
        self.each_below(block, self.code.index(shape.iter().product()), |flat| {
            body(self.unravel(flat, shape))
        });
    }

    pub fn each_below(&self, block: Reg<'c>, count: Reg<'c>, body: impl FnOnce(Reg<'c>)) {
        let flat = block * self.threads + self.code.thread();
        self.code.when(flat.lt(count), || body(flat));
    }
}

/// `index`, with `i` on `axis`.
pub(super) fn with<'c>(index: &[Reg<'c>], axis: usize, i: Reg<'c>) -> Vec<Reg<'c>> {
    let mut index = index.to_vec();
    index[axis] = i;
    index
}
