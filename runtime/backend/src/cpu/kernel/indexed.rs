//! Gathers and scatters, and the checks that run before anything that could fail.

use tracewright_graph::{Binary, Error, Node, Origin, Shape};

use super::arithmetic::Arithmetic;
use super::memory::for_each_index;
use super::{Addresses, pool};
use crate::array::with_element;
use crate::cpu::view::{View, collapse};

/// A condition on every element of a view of integers or bools.
pub(in crate::cpu) struct Check {
    pub view: View,
    condition: Condition,
    origin: Origin,
}

enum Condition {
    /// Zero, or `false`, is this error.
    NonZero(Error),
    Indexes {
        op: &'static str,
        axis: usize,
        shape: Shape,
    },
}

impl Check {
    pub fn non_zero(node: &Node, view: &View, error: Error) -> Box<Self> {
        Self::new(node, view, Condition::NonZero(error))
    }

    pub fn indices(node: &Node, indices: &View, axis: usize, shape: &Shape) -> Box<Self> {
        Self::new(
            node,
            indices,
            Condition::Indexes { op: node.op.name(), axis, shape: shape.clone() },
        )
    }

    fn new(node: &Node, view: &View, condition: Condition) -> Box<Self> {
        let [view] = collapse([view.clone()]);
        Box::new(Self { view, condition, origin: node.origin.clone() })
    }

    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses) -> Result<(), Error> {
        // SAFETY: the caller's.
        let error = unsafe {
            match &self.condition {
                Condition::NonZero(error) => {
                    let zero = with_element!(self.view.dtype, T => self.find(addresses, |x: T| x == T::default()).is_some());
                    zero.then(|| error.clone())
                }
                Condition::Indexes { op, axis, shape } => {
                    let extent = shape[*axis] as u64;
                    let stray = self.find(addresses, |index: i64| index as u64 >= extent);
                    stray.map(|index| Error::index_out_of_range(op, index, *axis, shape))
                }
            }
        };
        error.map_or(Ok(()), |error| Err(error.at(&self.origin)))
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

/// Which way values move between a table and the rows that indices pick from it.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cpu) enum Transfer {
    Read,
    Write,
    Combine(Binary),
}

/// A gather or scatter whose indices have been checked.
pub(in crate::cpu) struct Indexed {
    transfer: Transfer,
    /// The table at index 0, the indices and the rows, all in the shape of the rows.
    pub views: [View; 3],
    /// The table's stride along the indexed axis.
    stride: isize,
    threads: usize,
}

impl Indexed {
    pub fn new(
        transfer: Transfer,
        axis: usize,
        table: &View,
        indices: &View,
        rows: &View,
    ) -> Box<Self> {
        let first = table.slice(axis, 0, 1).broadcast(&rows.shape);
        let views = collapse([first, indices.broadcast(&rows.shape), rows.clone()]);
        let divides = transfer == Transfer::Read && views[0].shape.len() > 1;
        let threads = if divides { pool::threads_for(rows.shape.elements() / 2) } else { 1 };
        Box::new(Self { transfer, views, stride: table.strides[axis], threads })
    }

    /// # Safety
    /// The module's contract holds, and every index is in range.
    pub(super) unsafe fn run(&self, addresses: &Addresses) {
        // SAFETY: the caller's.
        unsafe {
            with_element!(self.views[0].dtype, T => match self.transfer {
                Transfer::Read => self.each(addresses, |entry: *mut T, row| row.write(entry.read())),
                Transfer::Write => self.each(addresses, |entry: *mut T, row| entry.write(row.read())),
                Transfer::Combine(Binary::Add) => self.each(addresses, |entry: *mut T, row| entry.write(T::binary(Binary::Add, entry.read(), row.read()))),
                Transfer::Combine(op) => self.each(addresses, |entry: *mut T, row| entry.write(T::binary(op, entry.read(), row.read()))),
            });
        }
    }

    /// Calls `transfer` on each entry of the table and its element of the rows, in their order.
    ///
    /// # Safety
    /// As for [`Self::run`], and `T` is the table's element type.
    unsafe fn each<T>(&self, addresses: &Addresses, transfer: impl Fn(*mut T, *mut T) + Sync) {
        let (shape, last) = (&self.views[0].shape, self.views[0].shape.len() - 1);
        let strides = self.views.each_ref().map(|view| view.strides[last]);
        let (extent, size) = (shape[last], size_of::<T>() as isize);
        pool::run(self.threads, |thread| {
            for_each_index(&shape[..last], pool::share(shape[0], thread, self.threads), |index| {
                let [table, indices, rows] =
                    self.views.each_ref().map(|view| addresses.at(view, index));
                // SAFETY: the offsets are within the views, and the indices within the table.
                unsafe {
                    let picked = |i: isize| {
                        indices.offset(i * strides[1]).cast::<i64>().read() as isize * self.stride
                    };
                    if strides == [size, 0, size] && extent > 0 {
                        let (table, rows) = (table.offset(picked(0)).cast::<T>(), rows.cast::<T>());
                        (0..extent).for_each(|i| transfer(table.add(i), rows.add(i)));
                    } else {
                        for i in 0..extent as isize {
                            transfer(
                                table.offset(picked(i) + i * strides[0]).cast(),
                                rows.offset(i * strides[2]).cast(),
                            );
                        }
                    }
                }
            });
        });
    }
}
