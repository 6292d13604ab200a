//! Row-major memory for a call's results, and for inputs that are stored another way.

use std::mem::ManuallyDrop;

use tracewright_graph::{Error, Type};

use super::kernel::{Addresses, Memory};
use super::lower::copy;
use crate::Array;
use crate::array::with_element;
use crate::lower::{Buffer, View};

/// With fewer elements, making a kernel takes longer than Burn's copy does.
const LEAST_ELEMENTS: usize = 4096;

/// Copies that take more than this together give their memory back after the call.
const MOST_KEPT_BYTES: usize = 64 << 20;

/// Row-major copies of one call's inputs. Their memory is kept for the next call.
#[derive(Default)]
pub(super) struct Copies {
    large: Vec<Memory>,
    used: usize,
    others: Vec<Array>,
}

impl Copies {
    /// The address of a copy of `array`, which lasts until [`clear`](Self::clear).
    #[cold]
    pub fn add(&mut self, array: &Array) -> Result<*const u8, Error> {
        let (from, to) = (Buffer(0), Buffer(1));
        let is_large = array.ty().shape.elements() >= LEAST_ELEMENTS;
        let Some((bytes, source)) = array.strided(from).filter(|_| is_large) else {
            let copy = self.others.push_mut(array.to_dense());
            return Ok(copy.dense_bytes().map_or(std::ptr::dangling(), <[u8]>::as_ptr));
        };
        self.used += 1;
        self.large.resize_with(self.large.len().max(self.used), Memory::default);
        let start = self.large[self.used - 1].reserve(array.ty().bytes())?;
        let mut addresses = Addresses::default();
        addresses.resize(2);
        addresses.set(from, bytes.as_ptr().cast_mut());
        addresses.set(to, start);
        // SAFETY: the source is the array's own layout, and the target has room for its type.
        unsafe { copy(&source, &View::dense(to, array.ty())).run(&addresses) };
        Ok(start)
    }

    #[inline]
    pub fn clear(&mut self) {
        let was_used = std::mem::take(&mut self.used) > 0;
        if was_used && self.large.iter().map(Memory::bytes).sum::<usize>() > MOST_KEPT_BYTES {
            self.large.clear();
        }
        self.others.clear();
    }
}

/// The memory of a result that has not been written yet. Filling it first would take as long as
/// many a kernel.
pub(super) struct Blank<'a> {
    ty: &'a Type,
    pub start: *mut u8,
    capacity: usize,
}

impl<'a> Blank<'a> {
    pub fn new(ty: &'a Type) -> Result<Self, Error> {
        with_element!(ty.dtype, T => {
            let mut values = Vec::<T>::new();
            values.try_reserve_exact(ty.shape.elements()).map_err(|_| Error::out_of_memory(ty.bytes()))?;
            let (start, _, capacity) = values.into_raw_parts();
            // A kernel that left an element out should fail a test, not pass it by luck.
            #[cfg(debug_assertions)]
            // SAFETY: there is room for as many.
            unsafe { start.write_bytes(0x7f, capacity) };
            Ok(Self { ty, start: start.cast(), capacity })
        })
    }

    /// # Safety
    /// Every element has been written.
    pub unsafe fn finish(self) -> Array {
        let Self { ty, start, capacity } = *ManuallyDrop::new(self);
        with_element!(ty.dtype, T => {
            // SAFETY: these are the parts of a vector of `T`, whose elements the caller has written.
            let values = unsafe { Vec::<T>::from_raw_parts(start.cast(), ty.shape.elements(), capacity) };
            Array::from_vec(values, &ty.shape)
        })
    }
}

impl Drop for Blank<'_> {
    fn drop(&mut self) {
        with_element!(self.ty.dtype, T => {
            // SAFETY: these are the parts of an empty vector of `T`.
            drop(unsafe { Vec::<T>::from_raw_parts(self.start.cast(), 0, self.capacity) });
        });
    }
}
