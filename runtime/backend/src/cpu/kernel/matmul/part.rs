//! One thread's part of a product, cut into blocks that fit the caches.

use std::ops::Range;

use bytemuck::Zeroable;
use pulp::{Simd, WithSimd};
use tracewright_graph::{Binary, Product};

use super::Method;
use super::registers::{Float, Tile, tallest};
use crate::cpu::kernel::memory::Scratch;
use crate::cpu::kernel::tile::Strip;

/// The inner axis is taken this much at a time, so that a panel stays in the first-level cache.
const DEPTH: usize = 256;

/// What can be counted on to stay in the first-level cache.
const LEVEL_1: usize = 16 << 10;

/// The rows of the left side are taken this many at a time, to stay in the second-level cache.
const HEIGHT: usize = 96;

/// Some rows and columns of one product. It is only ever made with valid strips.
pub(super) struct Part {
    pub method: Method,
    pub product: Product,
    pub a: Strip,
    pub b: Strip,
    pub addend: Option<Strip>,
    pub out: Strip,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    pub depth: usize,
}

pub(super) struct Typed<'a, T>(pub &'a Part, pub T);

impl<T: Float> WithSimd for Typed<'_, T> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let part = self.0;
        // SAFETY: the part's strips are valid, and laid out for its method.
        unsafe {
            match part.method {
                Method::Dots => part.dots::<T, S>(simd),
                Method::Tiles { width, panel_stride, gather } => {
                    part.tiles::<T, S>(simd, Panels { width, stride: panel_stride, gather });
                }
            }
            if part.product == Product::Absorbing {
                part.mend_nans::<T>();
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Panels {
    width: usize,
    stride: isize,
    gather: bool,
}

impl Part {
    /// # Safety
    /// The strips are valid for [`Method::Dots`].
    #[inline(always)]
    unsafe fn dots<T: Float, S: Simd>(&self, simd: S) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let add = |a, b| T::binary(Binary::Add, a, b);
        for column in self.columns.clone() {
            for row in self.rows.clone() {
                let (a, b) = (self.a.at::<T>(row, 0), self.b.at::<T>(0, column));
                let (mut sums, mut k) = ([T::Vector::<S>::zeroed(); 4], 0);
                // SAFETY: `k` stays below the depth.
                unsafe {
                    let load =
                        |x: *mut T, k: usize| x.add(k).cast::<T::Vector<S>>().read_unaligned();
                    while k + 4 * lanes <= self.depth {
                        for sum in &mut sums {
                            *sum = T::mul_add(simd, load(a, k), load(b, k), *sum);
                            k += lanes;
                        }
                    }
                    while k + lanes <= self.depth {
                        sums[0] = T::mul_add(simd, load(a, k), load(b, k), sums[0]);
                        k += lanes;
                    }
                    let halves = (T::add(simd, sums[0], sums[1]), T::add(simd, sums[2], sums[3]));
                    let rest =
                        (k..self.depth).map(|k| T::binary(Binary::Mul, *a.add(k), *b.add(k)));
                    let total = rest.fold(T::sum(simd, T::add(simd, halves.0, halves.1)), add);
                    let total =
                        self.addend.map_or(total, |addend| add(total, *addend.at(row, column)));
                    self.out.at::<T>(row, column).write(total);
                }
            }
        }
    }

    /// # Safety
    /// The strips are valid for these panels.
    #[inline(always)]
    unsafe fn tiles<T: Float, S: Simd>(&self, simd: S, panels: Panels) {
        let (size, depth) = (size_of::<T>(), self.depth.min(DEPTH));
        // A large transposed left side would be fetched a whole line for each element.
        let far = self.a.column.unsigned_abs() * depth > 4 * LEVEL_1;
        let gather_a = far && self.columns.len() > 2 * panels.width;
        let a_bytes = if gather_a { HEIGHT * depth * size } else { 0 };
        let b_bytes = if panels.gather { panels.width * depth * size } else { 0 };
        let scratch = Scratch::new(a_bytes + b_bytes);
        let copies = [
            gather_a.then(|| Strip {
                start: scratch.start(),
                row: size as isize,
                column: (HEIGHT * size) as isize,
            }),
            panels.gather.then(|| Strip {
                start: scratch.start().wrapping_add(a_bytes),
                row: (panels.width * size) as isize,
                column: size as isize,
            }),
        ];
        // If all of the right side stays in cache, the result is best written in its own order.
        let small = self.columns.len() * depth * size <= LEVEL_1 && !panels.gather;
        let height = if small { 12 } else { HEIGHT };
        let mut k = 0;
        while k == 0 || k < self.depth {
            let mut top = self.rows.start;
            while top < self.rows.end {
                let rows = top..self.rows.end.min(top + height);
                // SAFETY: the block is within the part, and the copies have room for it.
                unsafe { self.block::<T, S>(simd, panels, rows, k, copies) };
                top += height;
            }
            k += DEPTH;
        }
    }

    /// Adds up [`DEPTH`] terms from `k` on, for some `rows` and all of the part's columns.
    ///
    /// # Safety
    /// As for [`Self::tiles`], and each strip in `copies` has room for a block of its side.
    #[inline(always)]
    unsafe fn block<T: Float, S: Simd>(
        &self,
        simd: S,
        panels: Panels,
        rows: Range<usize>,
        k: usize,
        copies: [Option<Strip>; 2],
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let tallest = const { [0, 8, tallest::<S>(2), tallest::<S>(3), tallest::<S>(4)] }
            [panels.width / lanes];
        let (depth, height) = (DEPTH.min(self.depth - k), rows.len());
        let addend = if k == 0 { self.addend } else { Some(self.out) };
        let mut a = self.a.from(rows.start, k);
        if let Some(copy) = copies[0] {
            for k in 0..depth {
                // SAFETY: both are within their blocks.
                (0..height).for_each(|row| unsafe { copy.at::<T>(row, k).write(*a.at(row, k)) });
            }
            a = copy;
        }
        let (mut panel, mut column) = (self.b.from(k, 0), self.columns.start);
        if column > 0 {
            panel.start =
                panel.start.wrapping_offset((column / panels.width) as isize * panels.stride);
        }
        while column < self.columns.end {
            let columns = panels.width.min(self.columns.end - column);
            let vectors = columns.div_ceil(lanes);
            if let Some(copy) = copies[1] {
                // SAFETY: a panel can be read in whole vectors.
                unsafe { gather_panel::<T::Vector<S>>(panel, copy, depth, vectors) };
            }
            let (b, mut row) = (copies[1].unwrap_or(panel), 0);
            while row < height {
                // Two middling tiles are faster than a tall one and a short one.
                let left = height - row;
                let count = if left <= tallest { left } else { tallest.min(left.div_ceil(2)) };
                let at = |strip: Strip| strip.from(rows.start + row, column);
                let tile = Tile {
                    a: a.from(row, 0),
                    b,
                    addend: addend.map(at),
                    out: at(self.out),
                    depth,
                    columns,
                };
                // SAFETY: the tile is within the part.
                unsafe { tile.run::<T, S>(simd, count, vectors) };
                row += count;
            }
            panel.start = panel.start.wrapping_offset(panels.stride);
            column += panels.width;
        }
    }

    /// Sums each NaN of the result again, this time letting zero absorb what it multiplies.
    ///
    /// # Safety
    /// The strips are valid for the method, and the result is written.
    #[inline(always)]
    unsafe fn mend_nans<T: Float>(&self) {
        let is_nan = |x: &T| x.partial_cmp(x).is_none();
        for row in self.rows.clone() {
            // SAFETY: these are elements of the operands, and a row of the result.
            unsafe {
                let out = std::slice::from_raw_parts_mut(
                    self.out.at::<T>(row, self.columns.start),
                    self.columns.len(),
                );
                if !out.iter().fold(false, |any, x| any | is_nan(x)) {
                    continue;
                }
                for (column, x) in self.columns.clone().zip(out).filter(|(_, x)| is_nan(x)) {
                    let b = match self.method {
                        Method::Dots => self.b.from(0, column),
                        Method::Tiles { width, panel_stride, .. } => {
                            let b = self.b.from(0, column % width);
                            Strip {
                                start: b.start.offset((column / width) as isize * panel_stride),
                                ..b
                            }
                        }
                    };
                    let terms = (0..self.depth)
                        .map(|k| T::binary(Binary::MulAbsorbing, *self.a.at(row, k), *b.at(k, 0)));
                    *x = terms.fold(T::default(), |sum, term| T::binary(Binary::Add, sum, term));
                }
            }
        }
    }
}

/// # Safety
/// Both strips have `depth` rows of `vectors`, which is at most four.
#[inline(always)]
unsafe fn gather_panel<V>(from: Strip, to: Strip, depth: usize, vectors: usize) {
    for k in 0..depth {
        // A bound that the compiler knows keeps this from becoming a call of `memcpy`.
        for v in (0..4).filter(|&v| v < vectors) {
            // SAFETY: the caller's.
            unsafe {
                to.at::<V>(k, 0).add(v).write_unaligned(from.at::<V>(k, 0).add(v).read_unaligned())
            };
        }
    }
}
