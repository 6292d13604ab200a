//! One thread's part of a product, cut into blocks that fit the caches.

use std::ops::Range;

use bytemuck::Zeroable;
use pulp::{Simd, WithSimd};
use tracewright_graph::{Binary, Product};

use super::Method;
use super::registers::{Float, Tile, tallest};
use crate::cpu::kernel::memory::with_scratch;
use crate::cpu::kernel::tile::Strip;

/// The inner axis is taken this much at a time, so that a panel stays in the first-level cache.
const DEPTH: usize = 256;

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
                Method::Tiles { width, panel_stride } => {
                    // A large transposed left side would be fetched a whole line for each element.
                    let far = part.a.column.unsigned_abs() * part.depth.min(DEPTH) > 32 << 10;
                    let pack = far && part.columns.len() > 2 * width;
                    let bytes = if pack { HEIGHT * DEPTH * size_of::<T>() } else { 0 };
                    with_scratch(
                        bytes,
                        #[inline(always)]
                        |scratch| part.tiles::<T, S>(simd, width, panel_stride, scratch),
                    );
                }
            }
            if part.product == Product::Absorbing {
                part.mend_nans::<T>();
            }
        }
    }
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
    /// The strips are valid for these panels. `scratch` is null, or has room for a block of `a`.
    #[inline(always)]
    unsafe fn tiles<T: Float, S: Simd>(
        &self,
        simd: S,
        width: usize,
        panel_stride: isize,
        scratch: *mut u8,
    ) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        let tallest =
            const { [0, 8, tallest::<S>(2), tallest::<S>(3), tallest::<S>(4)] }[width / lanes];
        let (first_panel, size) = ((self.columns.start / width) as isize, size_of::<T>() as isize);
        let mut k = 0;
        loop {
            let depth = DEPTH.min(self.depth - k);
            let addend = if k == 0 { self.addend } else { Some(self.out) };
            let mut top = self.rows.start;
            while top < self.rows.end {
                let height = HEIGHT.min(self.rows.end - top);
                let mut a = self.a.from(top, k);
                if !scratch.is_null() {
                    let packed =
                        Strip { start: scratch, row: size, column: HEIGHT as isize * size };
                    for k in 0..depth {
                        // SAFETY: both are within their blocks.
                        (0..height)
                            .for_each(|row| unsafe { packed.at::<T>(row, k).write(*a.at(row, k)) });
                    }
                    a = packed;
                }
                let mut panel = self.b.from(k, 0);
                panel.start = panel.start.wrapping_offset(first_panel * panel_stride);
                let mut column = self.columns.start;
                while column < self.columns.end {
                    let columns = width.min(self.columns.end - column);
                    let mut row = 0;
                    while row < height {
                        // Two middling tiles are faster than a tall one and a short one.
                        let left = height - row;
                        let rows =
                            if left <= tallest { left } else { tallest.min(left.div_ceil(2)) };
                        let at = |strip: Strip| strip.from(top + row, column);
                        let tile = Tile {
                            a: a.from(row, 0),
                            b: panel,
                            addend: addend.map(at),
                            out: at(self.out),
                            depth,
                            columns,
                        };
                        // SAFETY: the tile is within the part.
                        unsafe { tile.run::<T, S>(simd, rows, columns.div_ceil(lanes)) };
                        row += rows;
                    }
                    panel.start = panel.start.wrapping_offset(panel_stride);
                    column += width;
                }
                top += HEIGHT;
            }
            k += DEPTH;
            if k >= self.depth {
                return;
            }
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
                        Method::Tiles { width, panel_stride } => {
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
