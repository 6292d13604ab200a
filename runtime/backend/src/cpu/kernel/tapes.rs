//! The tapes of one call. A value that is a tape holds a handle into here, and 0 is the empty tape.

use tracewright_graph::{DType, Error, Type};

use crate::cpu::view::stored;

/// Each tape's entries, back to back. Their memory is kept for the next call.
#[derive(Default)]
pub(in crate::cpu) struct Tapes {
    tapes: Vec<Vec<u64>>,
    used: usize,
}

impl Tapes {
    pub(super) fn len(&self) -> usize {
        self.used
    }

    /// Drops the tapes made since there were `len`.
    pub fn truncate(&mut self, len: usize) {
        self.used = len;
    }

    pub(super) fn create(&mut self) -> i64 {
        match self.tapes.get_mut(self.used) {
            Some(tape) => tape.clear(),
            None => self.tapes.push(Vec::new()),
        }
        self.used += 1;
        self.used as i64
    }

    /// The address of an entry of a tape that is not the empty one, extended with zeros to hold it.
    /// It is valid until that tape is extended again.
    #[inline]
    pub(super) fn entry(
        &mut self,
        handle: i64,
        position: usize,
        bytes: usize,
    ) -> Result<*mut u8, Error> {
        let tape = &mut self.tapes[handle as usize - 1];
        let end = (position + 1).saturating_mul(bytes);
        if let Some(more) = end.div_ceil(8).checked_sub(tape.len()).filter(|&more| more > 0) {
            tape.try_reserve(more).map_err(|_| Error::out_of_memory(end))?;
            tape.resize(tape.len() + more, 0);
        }
        Ok(tape.as_mut_ptr().cast::<u8>().wrapping_add(end - bytes))
    }

    /// The sum of two tapes of type `ty`, entry by entry.
    pub(super) fn add(&mut self, a: i64, b: i64, ty: &Type) -> Result<i64, Error> {
        if a == 0 || b == 0 {
            return Ok(a | b);
        }
        let sum = self.create();
        let [a, b, at] = [a, b, sum].map(|handle| handle as usize - 1);
        let words = self.tapes[a].len().max(self.tapes[b].len());
        let mut total = std::mem::take(&mut self.tapes[at]);
        total.try_reserve(words).map_err(|_| Error::out_of_memory(8 * words))?;
        for index in 0..words {
            let [x, y] = [a, b].map(|tape| self.tapes[tape].get(index).copied().unwrap_or(0));
            total.push(match stored(&ty.item()).dtype {
                _ if ty.tapes > 1 => self.add(x as i64, y as i64, &ty.item())? as u64,
                DType::F64 => (f64::from_bits(x) + f64::from_bits(y)).to_bits(),
                DType::F32 => {
                    let [x, y]: [[f32; 2]; 2] = bytemuck::cast([x, y]);
                    bytemuck::cast([x[0] + y[0], x[1] + y[1]])
                }
                _ => unreachable!("only cotangents are added, and they are floats"),
            });
        }
        self.tapes[at] = total;
        Ok(sum)
    }
}
