//! Raw memory that is reused from call to call, and the table of each buffer's address.

use std::cell::Cell;
use std::mem::MaybeUninit;

use smallvec::SmallVec;
use tracewright_graph::Error;

use crate::lower::{Buffer, View};

#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line(#[allow(dead_code)] [MaybeUninit<u8>; Memory::ALIGN]);

/// Uninitialised memory that starts on a cache line.
#[derive(Default)]
pub(in crate::cpu) struct Memory(Vec<Line>);

impl Memory {
    pub const ALIGN: usize = 64;

    pub fn bytes(&self) -> usize {
        self.0.capacity() * Self::ALIGN
    }

    /// The address of at least `bytes`. What the memory held is lost.
    #[inline]
    pub fn reserve(&mut self, bytes: usize) -> Result<*mut u8, Error> {
        let lines = bytes.div_ceil(Self::ALIGN);
        if lines > self.0.capacity() {
            self.0 = Vec::new();
            self.0.try_reserve_exact(lines).map_err(|_| Error::out_of_memory(bytes))?;
        }
        Ok(self.0.as_mut_ptr().cast())
    }
}

thread_local! {
    static SCRATCH: Cell<Memory> = const { Cell::new(Memory(Vec::new())) };
}

/// A little memory of this thread's, on loan to one kernel.
pub(super) struct Scratch {
    memory: Option<Memory>,
    start: *mut u8,
}

impl Scratch {
    #[inline]
    pub fn new(bytes: usize) -> Self {
        if bytes == 0 {
            return Self { memory: None, start: std::ptr::null_mut() };
        }
        let mut memory = SCRATCH.try_with(Cell::take).unwrap_or_default();
        let start = memory.reserve(bytes).expect("a kernel's scratch memory is small");
        Self { memory: Some(memory), start }
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start
    }
}

impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if let Some(memory) = self.memory.take() {
            let _ = SCRATCH.try_with(|slot| slot.set(memory));
        }
    }
}

/// The address of each buffer.
#[derive(Default)]
pub(in crate::cpu) struct Addresses(Vec<*mut u8>);

// SAFETY: the table is only numbers. Going through one of them is `unsafe` in itself.
unsafe impl Sync for Addresses {}

impl Addresses {
    pub fn resize(&mut self, buffers: usize) {
        if self.0.len() < buffers {
            self.0.resize(buffers, std::ptr::null_mut());
        }
    }

    #[cfg(feature = "cranelift")]
    pub(super) fn table(&self) -> *const *mut u8 {
        self.0.as_ptr()
    }

    pub(super) fn copy_from(&mut self, other: &Self) {
        self.0.clone_from(&other.0);
    }

    #[inline]
    pub fn set(&mut self, buffer: Buffer, address: *mut u8) {
        self.0[buffer.0] = address;
    }

    #[inline]
    pub(super) fn get(&self, buffer: Buffer) -> *mut u8 {
        self.0[buffer.0]
    }

    /// The address of a view's first element.
    #[inline]
    pub(super) fn of(&self, view: &View) -> *mut u8 {
        self.get(view.buffer).wrapping_offset(view.offset)
    }

    /// The address of the element at `index` along the view's first axes.
    #[inline]
    pub(super) fn at(&self, view: &View, index: &[usize]) -> *mut u8 {
        let offset = index.iter().zip(&view.strides).map(|(&i, stride)| i as isize * stride);
        self.of(view).wrapping_offset(offset.sum())
    }
}

/// Visits, in row-major order, the indices into `extents` whose first entry is in `first`. With
/// no extents that is the one empty index.
#[inline(always)]
pub(super) fn for_each_index(
    extents: &[usize],
    first: std::ops::Range<usize>,
    mut visit: impl FnMut(&[usize]),
) {
    if extents.is_empty() {
        return visit(&[]);
    }
    if extents.contains(&0) {
        return;
    }
    let mut index: SmallVec<usize, 6> = smallvec::from_elem(0, extents.len());
    let index = &mut index[..];
    index[0] = first.start;
    while index[0] < first.end {
        visit(index);
        for axis in (0..extents.len()).rev() {
            index[axis] += 1;
            if axis == 0 || index[axis] < extents[axis] {
                break;
            }
            index[axis] = 0;
        }
    }
}
