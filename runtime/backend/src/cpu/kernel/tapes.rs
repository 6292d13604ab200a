//! The tapes of one call. A value that is a tape holds a handle into here, and 0 is the empty tape.

use tracewright_graph::{Binary, Error, Type};

use super::arithmetic::Arithmetic;
use crate::array::with_element;
use crate::lower::stored;
use crate::tape_limit;

/// Each tape's entries, back to back. Their memory is kept for the next call.
///
/// Only the loop that makes a tape extends it, and nothing else sees the tape until that loop ends.
/// So the address of an entry that is being read never changes.
#[derive(Default)]
pub(in crate::cpu) struct Tapes {
    tapes: Vec<Vec<u64>>,
    used: usize,
    /// The words on the tapes that are in use.
    words: usize,
}

impl Tapes {
    pub(super) fn len(&self) -> usize {
        self.used
    }

    /// Drops the tapes made since there were `len`.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        for tape in &mut self.tapes[len..self.used] {
            self.words -= tape.len();
            tape.clear();
        }
        self.used = len;
    }

    pub(super) fn create(&mut self) -> i64 {
        if self.used == self.tapes.len() {
            self.tapes.push(Vec::new());
        }
        self.used += 1;
        self.used as i64
    }

    /// The address of a tape's entries of this size, and how many there are.
    #[inline]
    pub(super) fn entries(&mut self, handle: i64, bytes: usize) -> (*mut u8, usize) {
        match self.tapes.get_mut((handle as usize).wrapping_sub(1)) {
            Some(tape) => {
                (tape.as_mut_ptr().cast(), (8 * tape.len()).checked_div(bytes).unwrap_or(0))
            }
            None => (std::ptr::null_mut(), 0),
        }
    }

    /// The address of a tape that is not the empty one, extended with zeros to at least `bytes`.
    #[inline]
    pub(super) fn extend(&mut self, handle: i64, bytes: usize) -> Result<*mut u8, Error> {
        /// About what an empty tape costs.
        const HEADER: usize = 64;
        let tape = &mut self.tapes[handle as usize - 1];
        if let Some(more) = bytes.div_ceil(8).checked_sub(tape.len()).filter(|&more| more > 0) {
            tape_limit::check(
                (self.words + more).saturating_mul(8).saturating_add(HEADER * self.used),
            )?;
            tape.try_reserve(more).map_err(|_| Error::out_of_memory(bytes))?;
            tape.resize(tape.len() + more, 0);
            self.words += more;
        }
        Ok(tape.as_mut_ptr().cast())
    }

    /// The sum of two tapes of type `ty`, entry by entry.
    pub(super) fn add(&mut self, a: i64, b: i64, ty: &Type) -> Result<i64, Error> {
        if a == 0 || b == 0 {
            return Ok(a | b);
        }
        let sum = self.create();
        let [a, b, at] = [a, b, sum].map(|handle| handle as usize - 1);
        let words = self.tapes[a].len().max(self.tapes[b].len());
        self.extend(sum, 8 * words)?;
        for index in 0..words {
            let [x, y] = [a, b].map(|tape| self.tapes[tape].get(index).copied().unwrap_or(0));
            self.tapes[at][index] = match stored(&ty.item()).dtype {
                _ if ty.tapes > 1 => self.add(x as i64, y as i64, &ty.item())? as u64,
                dtype => with_element!(dtype, T => {
                    let (mut sum, terms) = ([0_u64], [[x], [y]]);
                    let [x, y] = terms.each_ref().map(|word| bytemuck::checked::cast_slice::<u64, T>(word));
                    let slots = bytemuck::cast_slice_mut::<u64, u8>(&mut sum).chunks_mut(size_of::<T>());
                    for (slot, (&x, &y)) in slots.zip(x.iter().zip(y)) {
                        slot.copy_from_slice(bytemuck::bytes_of(&T::binary(Binary::Add, x, y)));
                    }
                    sum[0]
                }),
            };
        }
        Ok(sum)
    }
}
