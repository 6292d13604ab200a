//! The fused kernel: a list of vector routines, run one tile at a time so that what passes between
//! them stays in the first-level cache.

use std::ops::Range;

use smallvec::SmallVec;

use super::memory::{Scratch, for_each_index};
use super::tile::{Routine, Strip, Tile};
use super::{Addresses, Memory, pool};
use crate::lower::{Buffer, View};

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
    pub routine: Routine,
    /// The target, then the arguments.
    pub operands: SmallVec<Operand, 4>,
}

/// A view that a kernel uses.
pub(in crate::cpu) struct Access {
    pub view: View,
    /// How much further on each part of the kernel finds it.
    pub part_stride: isize,
}

/// An instruction with its operands worked out, as far as they are the same for every tile.
struct Ready {
    routine: Routine,
    places: Box<[Place]>,
    /// Whether whole rows of all operands can be taken as one long row.
    flat: bool,
}

struct Place {
    /// The buffer and the index of the access, or `None` for a register.
    memory: Option<(Buffer, usize)>,
    offset: isize,
    row: isize,
    column: isize,
}

impl Ready {
    fn new(
        Instruction { routine, operands }: Instruction,
        accesses: &[Access],
        tiling: &Tiling,
    ) -> Self {
        let place = |(operand, &size): (&Operand, &u8)| match *operand {
            Operand::Register(register) => {
                let offset = (register * tiling.register_bytes) as isize;
                Place {
                    memory: None,
                    offset,
                    row: tiling.columns as isize * size as isize,
                    column: size.into(),
                }
            }
            Operand::Memory(index) => {
                let view = &accesses[index].view;
                let (row, column) = strides(view);
                Place { memory: Some((view.buffer, index)), offset: view.offset, row, column }
            }
        };
        let places: Box<[Place]> = operands.iter().zip(&routine.sizes).map(place).collect();
        let whole_rows = tiling.columns == tiling.width;
        let flat = whole_rows
            && places.iter().all(|place| place.row == place.column * tiling.width as isize);
        Self { routine, places, flat }
    }
}

pub(in crate::cpu) struct Map {
    accesses: Vec<Access>,
    tiling: Tiling,
    instructions: Vec<Ready>,
    /// If axis 0 is reduced, the fixed number of parts that each have totals of their own.
    parts: Option<usize>,
    threads: usize,
    pub cost: usize,
}

impl Map {
    pub fn new(
        accesses: Vec<Access>,
        tiling: Tiling,
        instructions: Vec<Instruction>,
        parts: Option<usize>,
        cost: usize,
    ) -> Self {
        let threads = pool::threads_for(cost).min(parts.unwrap_or(accesses[0].view.shape[0]));
        let instructions =
            instructions.into_iter().map(|i| Ready::new(i, &accesses, &tiling)).collect();
        Self { accesses, tiling, instructions, parts, threads, cost }
    }

    pub(super) fn views(&self) -> impl Iterator<Item = &View> {
        self.accesses.iter().map(|access| &access.view)
    }

    /// # Safety
    /// The module's contract holds.
    pub unsafe fn run(&self, addresses: &Addresses) {
        let parts = self.parts.unwrap_or(self.threads);
        let totals = |part| if self.parts.is_some() { part } else { 0 };
        pool::run(self.threads, |thread| {
            for part in pool::share(parts, thread, self.threads) {
                // SAFETY: parts write different rows, or totals of their own.
                unsafe {
                    self.run_rows(
                        addresses,
                        pool::share(self.accesses[0].view.shape[0], part, parts),
                        totals(part),
                    )
                };
            }
        });
    }

    /// # Safety
    /// The module's contract holds, and no other thread touches what these rows write.
    unsafe fn run_rows(&self, addresses: &Addresses, range: Range<usize>, part: usize) {
        let Tiling { rows: height, columns: width, registers, register_bytes, .. } = self.tiling;
        let (outer, rows, columns) = match &self.accesses[0].view.shape[..] {
            [_] => (&[][..], 0..1, range.clone()),
            [_, columns] => (&[][..], range.clone(), 0..*columns),
            [outer @ .., rows, columns] => (outer, 0..*rows, 0..*columns),
            [] => unreachable!("a collapsed view has an axis"),
        };
        let scratch = Scratch::new(registers * register_bytes);
        for_each_index(
            outer,
            range,
            #[inline(always)]
            |outer| {
                let mut row = rows.start;
                while row < rows.end {
                    let mut column = columns.start;
                    while column < columns.end {
                        let size = [height.min(rows.end - row), width.min(columns.end - column)];
                        let corner =
                            Corner { outer, row: row as isize, column: column as isize, part };
                        // SAFETY: the tile lies within the views, and fits a register.
                        unsafe { self.run_tile(addresses, scratch.start(), corner, size) };
                        column += width;
                    }
                    row += height;
                }
            },
        );
    }

    /// # Safety
    /// A tile of `rows` by `columns` from `corner` lies within each view, and fits a register.
    #[inline(always)]
    unsafe fn run_tile(
        &self,
        addresses: &Addresses,
        registers: *mut u8,
        corner: Corner,
        [rows, columns]: [usize; 2],
    ) {
        let plain = corner.outer.is_empty() && corner.part == 0;
        let mut tile =
            Tile { rows, columns, strips: [Strip { start: registers, row: 0, column: 0 }; 4] };
        for Ready { routine, places, flat } in &self.instructions {
            for (strip, &Place { memory, offset, row, column }) in
                tile.strips.iter_mut().zip(places)
            {
                let start = match memory {
                    None => registers.wrapping_offset(offset),
                    Some((buffer, _)) if plain => addresses
                        .get(buffer)
                        .wrapping_offset(offset + corner.row * row + corner.column * column),
                    Some((_, index)) => {
                        let Access { view, part_stride, .. } = &self.accesses[index];
                        let offset = corner.row * row
                            + corner.column * column
                            + corner.part as isize * part_stride;
                        addresses.at(view, corner.outer).wrapping_offset(offset)
                    }
                };
                *strip = Strip { start, row, column };
            }
            (tile.rows, tile.columns) = if *flat { (1, rows * columns) } else { (rows, columns) };
            // SAFETY: the strips are tiles of the operands' types, laid out as the routine needs.
            unsafe { routine.run(&tile) };
        }
    }
}

/// Where a tile starts, and which part of the kernel it belongs to.
#[derive(Clone, Copy)]
struct Corner<'a> {
    outer: &'a [usize],
    row: isize,
    column: isize,
    part: usize,
}
