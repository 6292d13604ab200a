//! Runs a routine of [`crate::dense`] on each item of a batch.

use super::{Addresses, pool};
use crate::dense::Dense;
use crate::lower::View;

pub(in crate::cpu) struct Batch {
    pub routine: Dense,
    /// The first operand, the last operand and the result, all row-major.
    pub views: [View; 3],
    /// The bytes in one item of each.
    sizes: [usize; 3],
    threads: usize,
}

impl Batch {
    pub fn new(routine: Dense, views: [View; 3]) -> Box<Self> {
        let sizes = views.each_ref().map(|view| view.ty().bytes() / routine.items);
        let threads = pool::threads_for(routine.cost()).min(routine.items);
        Box::new(Self { routine, views, sizes, threads })
    }

    /// # Safety
    /// The module's contract holds, and the result overlaps no operand.
    pub(super) unsafe fn run(&self, addresses: &Addresses) {
        pool::run(self.threads, |thread| {
            let items = pool::share(self.routine.items, thread, self.threads);
            let [first, last, (start, len)] = [0, 1, 2].map(|i| {
                let start = addresses.of(&self.views[i]).wrapping_add(items.start * self.sizes[i]);
                (start, items.len() * self.sizes[i])
            });
            // SAFETY: these are this thread's own items of row-major views. The result is
            // initialised before it becomes a slice.
            let (operands, result) = unsafe {
                start.write_bytes(0, len);
                let read = |(start, len): (*mut u8, usize)| match len {
                    0 => &[][..],
                    _ => std::slice::from_raw_parts(start, len),
                };
                ([read(first), read(last)], std::slice::from_raw_parts_mut(start, len))
            };
            self.routine.run(items.len(), operands, result);
        });
    }
}
