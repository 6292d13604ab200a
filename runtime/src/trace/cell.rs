//! A tensor that changes through a shared reference, and the record of those changes in a trace.
//!
//! While tracing, a write leaves the cell alone and is logged in the innermost region. Whoever ends
//! that region takes its [`Writes`], makes them outputs, and writes the results one level further
//! out. So a cell itself changes only when the outermost graph has run.

use std::sync::{Arc, PoisonError, RwLock, Weak};

use super::TRACE;
use crate::Tensor;

type Contents = RwLock<Option<Tensor>>;

/// A handle to a place for a tensor. Its clones are the same place.
#[derive(Clone)]
pub(crate) struct Cell(Arc<Contents>);

impl Cell {
    pub fn new(value: Option<Tensor>) -> Self {
        Self(Arc::new(RwLock::new(value)))
    }

    /// Tells it from every other cell that exists.
    pub fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The value outside the active trace, if there is one yet.
    pub fn stored(&self) -> Option<Tensor> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Sets the value at once, even while tracing.
    pub fn store(&self, value: Tensor) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = Some(value);
    }

    /// The value at this point of the program. The cell must have one.
    pub fn read(&self) -> Tensor {
        let logged = TRACE.with_borrow(|trace| {
            let mut latest_first = trace.as_ref()?.log.0.iter().rev();
            let (_, value) =
                latest_first.find(|(cell, _)| cell.as_ptr() == Arc::as_ptr(&self.0))?;
            Some(value.clone())
        });
        logged.or_else(|| self.stored()).expect("a cell is read only once it has a value")
    }

    /// Sets the value from this point of the program on.
    pub fn write(&self, value: Tensor) {
        TRACE.with_borrow_mut(|trace| match trace {
            Some(trace) => trace.log.0.push((Arc::downgrade(&self.0), value)),
            None => self.store(value),
        });
    }
}

impl PartialEq for Cell {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// The writes in the open regions, in order. The links are weak so that a cell which lived and died
/// inside a region is no output of it.
#[derive(Default)]
pub(super) struct Log(Vec<(Weak<Contents>, Tensor)>);

impl Log {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Removes the writes after the first `kept`.
    pub fn take_after(&mut self, kept: usize) -> Writes {
        let mut writes = Writes::default();
        for (cell, value) in self.0.drain(kept.min(self.0.len())..) {
            let Some(cell) = cell.upgrade().map(Cell) else { continue };
            match writes.cells.iter().position(|known| *known == cell) {
                Some(index) => writes.values[index] = value,
                None => {
                    writes.cells.push(cell);
                    writes.values.push(value);
                }
            }
        }
        writes
    }
}

/// The cells that a region wrote, each with its last value.
#[derive(Default)]
pub(crate) struct Writes {
    pub cells: Vec<Cell>,
    pub values: Vec<Tensor>,
}

impl Writes {
    /// The value of `cell` after the region.
    pub fn after(&self, cell: &Cell) -> Tensor {
        let index = self.cells.iter().position(|written| written == cell);
        index.map_or_else(|| cell.read(), |index| self.values[index].clone())
    }
}

/// Writes the next of `values` to each of `cells`.
pub(crate) fn write_each(cells: &[Cell], values: &mut dyn Iterator<Item = Tensor>) {
    cells.iter().for_each(|cell| cell.write(values.next().expect("a value for each cell")));
}
