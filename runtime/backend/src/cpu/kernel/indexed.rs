//! Gathers and scatters, and the checks that run before anything that could fail.

use std::mem::MaybeUninit;
use std::ops::Range;

use pulp::Arch;
use tracewright_graph::{Binary, Error};

use super::arithmetic::Arithmetic;
use super::memory::for_each_index;
use super::tile::Vectorised;
use super::{Addresses, pool};
use crate::array::with_element;
use crate::lower::{Check, Condition, View, collapse};

impl Check {
    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses) -> Result<(), Error> {
        // SAFETY: the caller's.
        let offender = unsafe {
            match &self.condition {
                Condition::NonZero(_) => {
                    with_element!(self.view.dtype, T => self.find(addresses, |x: T| x == T::default()).map(|_| 0))
                }
                Condition::Indexes { axis, shape, .. } => {
                    self.find(addresses, |index: i64| index as u64 >= shape[*axis] as u64)
                }
            }
        };
        offender.map_or(Ok(()), |element| Err(self.error(element)))
    }

    /// # Safety
    /// The module's contract holds, and `T` is the view's element type.
    unsafe fn find<T: Copy>(&self, addresses: &Addresses, bad: impl Fn(T) -> bool) -> Option<T> {
        let (view, last) = (&self.view, self.view.shape.len() - 1);
        let (extent, stride, mut found) = (view.shape[last] as isize, view.strides[last], None);
        for_each_index(&view.shape[..last], 0..view.shape[0], |index| {
            let row = addresses.at(view, index);
            // SAFETY: these are the view's elements.
            let mut values =
                (0..extent).map(|i| unsafe { row.offset(i * stride).cast::<T>().read() });
            found = found.or_else(|| values.find(|&value| bad(value)));
        });
        found
    }
}

/// What happens to an element of the target.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cpu) enum Transfer {
    Write,
    Combine(Binary),
}

/// Moves elements from a source to a target, where checked indices may pick from either or both:
/// a gather, a scatter, or one and then the other.
pub(in crate::cpu) struct Indexed {
    transfer: Transfer,
    /// The target at index 0, its indices, the source at index 0 and its indices, in one shape.
    /// A side with no indices has the other side's, with a stride of 0.
    pub views: [View; 4],
    /// The strides of the target and of the source along the indexed axis.
    strides: [isize; 2],
    /// If the target is indexed, its extent. Threads then divide that, and each looks at every index.
    extent: Option<usize>,
    threads: usize,
}

impl Indexed {
    /// `sides` is the target and then the source, each with its indices along `axis` if it has any.
    pub fn new(transfer: Transfer, axis: usize, sides: [(&View, Option<&View>); 2]) -> Box<Self> {
        let any = sides[0].1.or(sides[1].1).expect("indices for one side");
        let shape = sides[0].0.shape.with(axis, any.shape[axis]);
        let [target, source] = sides.map(|(view, indices)| match indices {
            Some(indices) => [view.slice(axis, 0, 1).broadcast(&shape), indices.broadcast(&shape)],
            None => [view.clone(), any.broadcast(&shape)],
        });
        let ([target, to], [source, from]) = (target, source);
        let views = collapse([target, to, source, from]);
        let strides = sides.map(|(view, indices)| indices.map_or(0, |_| view.strides[axis]));
        let last = views[0].shape.len() - 1;
        let whole_rows = last > 0 && views[1].strides[last] == 0 && views[0].shape[last] >= 16;
        let extent = sides[0].1.map(|_| sides[0].0.shape[axis]);
        let divides = if extent.is_some() { whole_rows } else { last > 0 };
        let threads = if divides { pool::threads_for(shape.elements() / 2) } else { 1 };
        Box::new(Self { transfer, views, strides, extent, threads })
    }

    /// # Safety
    /// The module's contract holds, and every index is in range.
    pub(super) unsafe fn run(&self, addresses: &Addresses) {
        // SAFETY: the caller's.
        unsafe {
            with_element!(self.views[0].dtype, T => match self.transfer {
                Transfer::Write => self.each(addresses, |_, new: T| new),
                Transfer::Combine(Binary::Add) => self.each(addresses, |old: *mut T, new| T::binary(Binary::Add, old.read(), new)),
                Transfer::Combine(op) => self.each(addresses, |old: *mut T, new| T::binary(op, old.read(), new)),
            });
        }
    }

    /// Sets each element of the target to `combine` of its address and the source's, in their order.
    ///
    /// # Safety
    /// As for [`Self::run`], and `T` is the element type.
    unsafe fn each<T: Copy>(&self, addresses: &Addresses, combine: impl Fn(*mut T, T) -> T + Sync) {
        let (shape, size) = (&self.views[0].shape, size_of::<T>() as isize);
        let strides = |axis: usize| self.views.each_ref().map(|view| view.strides[axis]);
        // The last axis is a run of neighbours that share their indices, or else runs are single elements.
        let is_run = shape.len() > 1 && strides(shape.len() - 1) == [size, 0, size, 0];
        let (axis, width) =
            if is_run { (shape.len() - 2, shape[shape.len() - 1]) } else { (shape.len() - 1, 1) };
        let steps = strides(axis);
        pool::run(self.threads, |thread| {
            let share = |all| pool::share(all, thread, self.threads);
            let (outer, own) = self
                .extent
                .map_or_else(|| (share(shape[0]), 0..usize::MAX), |all| (0..shape[0], share(all)));
            let runs = if axis == 0 { outer.clone() } else { 0..shape[axis] };
            let runs = runs.start as isize..runs.end as isize;
            for_each_index(&shape[..axis], outer, |index| {
                let [target, to, source, from] =
                    self.views.each_ref().map(|view| addresses.at(view, index));
                // SAFETY: the offsets are within the views, and the indices within their tables.
                unsafe {
                    let locate = |i: isize| {
                        let pick = |indices: *mut u8, step: isize| {
                            indices.offset(i * step).cast::<i64>().read() as isize
                        };
                        let (to, from) = (pick(to, steps[1]), pick(from, steps[3]));
                        let target = target.offset(to * self.strides[0] + i * steps[0]);
                        let source = source.offset(from * self.strides[1] + i * steps[2]);
                        (
                            [target.cast::<T>(), source.cast()],
                            (to as usize).wrapping_sub(own.start) < own.len(),
                        )
                    };
                    if is_run {
                        return Arch::new().dispatch(Vectorised(
                            #[inline(always)]
                            |runs| in_runs(runs, width, locate, &combine),
                            runs.clone(),
                        ));
                    }
                    for ([target, source], _) in runs.clone().map(locate).filter(|found| found.1) {
                        target.write(combine(target, source.read()));
                    }
                }
            });
        });
    }
}

/// Combines `width` elements for each of `runs` that `locate` says is this thread's.
///
/// # Safety
/// `locate` gives a target and a source that are valid for as many.
#[inline(always)]
unsafe fn in_runs<T: Copy>(
    runs: Range<isize>,
    width: usize,
    locate: impl Fn(isize) -> ([*mut T; 2], bool),
    combine: impl Fn(*mut T, T) -> T,
) {
    /// How many runs are sifted at a time, without a branch: whose each one is cannot be predicted.
    const BATCH: usize = 256;
    /// How many runs ahead to ask for. They are far apart, and each one is a miss in the cache.
    const AHEAD: usize = 6;
    let mut pairs = [MaybeUninit::uninit(); BATCH];
    for start in runs.clone().step_by(BATCH) {
        let mut count = 0;
        for (pair, is_own) in (start..runs.end).take(BATCH).map(&locate) {
            pairs[count].write(pair);
            count += usize::from(is_own);
        }
        // SAFETY: as many have been written.
        let own = unsafe { pairs[..count].assume_init_ref() };
        for (index, &[target, source]) in own.iter().enumerate() {
            for later in own.get(index + AHEAD).into_iter().flatten() {
                prefetch(later.cast(), width * size_of::<T>());
            }
            for j in 0..width {
                // SAFETY: the caller's.
                unsafe { target.add(j).write(combine(target.add(j), source.add(j).read())) };
            }
        }
    }
}

/// Asks for the first few cache lines of a run.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
fn prefetch(start: *const u8, bytes: usize) {
    #[cfg(target_arch = "x86_64")]
    for line in (0..bytes.min(256)).step_by(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch reads nothing, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(start.wrapping_add(line).cast()) };
    }
}
