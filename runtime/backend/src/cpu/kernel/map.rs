//! The fused kernel: a list of vector routines, run one tile at a time so that what passes between
//! them stays in the first-level cache.

use std::ops::Range;

use smallvec::SmallVec;

use super::memory::{for_each_index, with_scratch};
use super::tile::{Routine, Strip, Tile};
use super::{Addresses, Memory, Touch, pool};
use crate::cpu::view::View;

/// The bytes that a tile's registers may take together, and that one of them may.
const REGISTER_BYTES: usize = 16 << 10;
const TILE_BYTES: usize = 4 << 10;

/// How the last two axes are cut into tiles.
#[derive(Clone, Copy)]
pub(in crate::cpu) struct Tiling {
    /// The extent of the last axis.
    width: usize,
    /// Whether routines loop over a tile's rows where they lie. Rows that are short, or that end
    /// in part of a vector, are gathered into a register and taken as one.
    by_rows: bool,
    rows: usize,
    columns: usize,
    register_bytes: usize,
    registers: usize,
}

impl Tiling {
    /// For views that are collapsed together. The size of a tile comes later, from [`Self::sized`].
    pub fn new(views: &[View]) -> Self {
        let (shape, last) = (&views[0].shape, views[0].shape.len() - 1);
        let width = shape[last];
        // A transposed operand is read a cache line's worth of rows at a time.
        let transposed =
            last > 0 && views.iter().any(|view| view.is_unit(last - 1) && view.strides[last] != 0);
        let columns = if transposed { width.min(64) } else { width };
        let by_rows = last == 0 || width >= 256 || width >= 32 && width.is_multiple_of(16);
        Self {
            width,
            by_rows,
            rows: 0,
            columns: if by_rows { columns } else { width },
            register_bytes: 0,
            registers: 0,
        }
    }

    pub fn sized(self, registers: usize, element_size: usize) -> Self {
        let bytes = (REGISTER_BYTES / registers.max(1)).clamp(256 * element_size, TILE_BYTES);
        let elements = bytes / element_size / 64 * 64;
        let columns = self.columns.min(elements);
        let register_bytes = elements * element_size + Memory::ALIGN;
        Self { rows: elements / columns, columns, register_bytes, registers, ..self }
    }

    /// Whether a routine can use a view where it lies.
    pub fn is_direct(&self, view: &View) -> bool {
        view.is_unit(view.shape.len() - 1) && (self.by_rows || self.is_flat(view))
    }

    /// Whether a routine can take a view as one number for each row that it loops over.
    pub fn is_uniform(&self, view: &View) -> bool {
        view.strides[view.shape.len() - 1] == 0 && (self.by_rows || self.is_flat(view))
    }

    /// Whether each row starts where the one before it ended.
    fn is_flat(&self, view: &View) -> bool {
        let (row, column) = strides(view);
        view.shape.len() == 1 || row == column * self.width as isize
    }
}

/// The strides of the rows and of the columns of a tile.
fn strides(view: &View) -> (isize, isize) {
    match view.strides[..] {
        [.., row, column] => (row, column),
        [column] => (0, column),
        [] => unreachable!("a collapsed view has an axis"),
    }
}

#[derive(Clone, Copy)]
pub(in crate::cpu) enum Operand {
    Register(usize),
    /// The index of a view.
    Memory(usize),
}

pub(in crate::cpu) struct Instruction {
    routine: Routine,
    /// The target, then the arguments.
    operands: SmallVec<[Operand; 4]>,
    /// Whether whole rows of all operands can be taken as one long row.
    flat: bool,
}

impl Instruction {
    pub fn new(
        routine: Routine,
        operands: SmallVec<[Operand; 4]>,
        views: &[View],
        tiling: &Tiling,
    ) -> Self {
        let flat = operands.iter().all(|operand| match *operand {
            Operand::Memory(view) => tiling.is_flat(&views[view]),
            Operand::Register(_) => true,
        });
        Self { routine, operands, flat }
    }
}

/// What a tile needs to know of a view.
struct Access {
    view: View,
    written: bool,
    row: isize,
    column: isize,
    part_stride: isize,
}

pub(in crate::cpu) struct Map {
    accesses: Vec<Access>,
    tiling: Tiling,
    instructions: Vec<Instruction>,
    /// If axis 0 is reduced, the fixed number of parts that each have totals of their own.
    parts: Option<usize>,
    threads: usize,
    pub cost: usize,
}

impl Map {
    pub fn new(
        views: Vec<View>,
        written: Vec<bool>,
        part_strides: Vec<isize>,
        tiling: Tiling,
        instructions: Vec<Instruction>,
        parts: Option<usize>,
        cost: usize,
    ) -> Self {
        let threads = pool::threads_for(cost).min(parts.unwrap_or(views[0].shape[0]));
        let access = |((view, written), part_stride): ((View, _), _)| {
            let (row, column) = strides(&view);
            Access { view, written, row, column, part_stride }
        };
        let accesses = views.into_iter().zip(written).zip(part_strides).map(access).collect();
        Self { accesses, tiling, instructions, parts, threads, cost }
    }

    pub(super) fn rows(&self) -> usize {
        self.accesses[0].view.shape[0]
    }

    pub(super) fn touches(&self) -> impl Iterator<Item = (&View, Touch)> {
        self.accesses
            .iter()
            .map(|x| (&x.view, if x.written { Touch::WritesRows } else { Touch::ReadsRows }))
    }

    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses) {
        let parts = self.parts.unwrap_or(self.threads);
        pool::run(self.threads, |thread| {
            for part in pool::share(parts, thread, self.threads) {
                // SAFETY: parts write different rows, or totals of their own.
                unsafe { self.run_rows(addresses, pool::share(self.rows(), part, parts), part) };
            }
        });
    }

    /// # Safety
    /// The module's contract holds, and no other thread touches what these rows write.
    pub(super) unsafe fn run_rows(&self, addresses: &Addresses, range: Range<usize>, part: usize) {
        let Tiling { rows: height, columns: width, registers, register_bytes, .. } = self.tiling;
        let (outer, rows, columns) = match &self.accesses[0].view.shape[..] {
            [_] => (&[][..], 0..1, range.clone()),
            [_, columns] => (&[][..], range.clone(), 0..*columns),
            [outer @ .., rows, columns] => (outer, 0..*rows, 0..*columns),
            [] => unreachable!("a collapsed view has an axis"),
        };
        with_scratch(registers * register_bytes, |scratch| {
            for_each_index(outer, range, |index| {
                let mut row = rows.start;
                while row < rows.end {
                    let mut column = columns.start;
                    while column < columns.end {
                        let size = [height.min(rows.end - row), width.min(columns.end - column)];
                        let locate = |x: &Access| {
                            let offset = row as isize * x.row
                                + column as isize * x.column
                                + part as isize * x.part_stride;
                            addresses.at(&x.view, index).wrapping_offset(offset)
                        };
                        // SAFETY: the tile lies within the views, and fits a register.
                        unsafe { self.run_tile(size, scratch, locate) };
                        column += width;
                    }
                    row += height;
                }
            });
        });
    }

    /// # Safety
    /// `locate` gives the address of a tile of `rows` by `columns` within each view.
    #[inline(always)]
    unsafe fn run_tile(
        &self,
        [rows, columns]: [usize; 2],
        scratch: *mut u8,
        locate: impl Fn(&Access) -> *mut u8,
    ) {
        let mut tile =
            Tile { rows, columns, strips: [Strip { start: scratch, row: 0, column: 0 }; 4] };
        for Instruction { routine, operands, flat } in &self.instructions {
            for ((strip, operand), &size) in
                tile.strips.iter_mut().zip(operands).zip(&routine.sizes)
            {
                *strip = match *operand {
                    Operand::Register(register) => {
                        let (start, column) = (
                            scratch.wrapping_add(register * self.tiling.register_bytes),
                            size as isize,
                        );
                        Strip { start, row: columns as isize * column, column }
                    }
                    Operand::Memory(view) => {
                        let access = &self.accesses[view];
                        Strip { start: locate(access), row: access.row, column: access.column }
                    }
                };
            }
            let joined = *flat && columns == self.tiling.width;
            (tile.rows, tile.columns) = if joined { (1, rows * columns) } else { (rows, columns) };
            // SAFETY: the strips are tiles of the operands' types, laid out as the routine needs.
            unsafe { routine.run(&tile) };
        }
    }
}
