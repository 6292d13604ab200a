//! Matrix products of floats.
//!
//! A block of the result is held in registers while it sums over the inner axis. The right side
//! comes as panels of a few vectors' width, which lowering packs when that pays, and once for a
//! whole loop when it can. Each element's sum has the same order however the work is divided.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use pulp::{Arch, Simd, WithSimd};
use tracewright_graph::{Binary, DType, Product};

use super::memory::{for_each_index, with_scratch};
use super::routines::{Arithmetic, Strip};
use super::{Addresses, Touch, pool};
use crate::cpu::view::View;

/// The inner axis is taken this much at a time, so that a panel stays in the first-level cache.
const DEPTH: usize = 256;

/// The rows of the left side are taken this many at a time, to stay in the second-level cache.
const HEIGHT: usize = 96;

/// The vector registers' size in bytes, and their number.
fn registers() -> (usize, usize) {
    struct Ask;
    impl WithSimd for Ask {
        type Output = (usize, usize);
        fn with_simd<S: Simd>(self, _: S) -> Self::Output {
            (size_of::<S::f64s>(), S::REGISTER_COUNT)
        }
    }
    Arch::new().dispatch(Ask)
}

/// The elements in a vector.
pub(in crate::cpu) fn lanes(dtype: DType) -> usize {
    let scalar = registers().0 == size_of::<f64>();
    if scalar { 1 } else { registers().0 / dtype.size() }
}

/// The columns in a panel, for a right side with `n` columns.
pub(in crate::cpu) fn panel_width(dtype: DType, n: usize) -> usize {
    let vectors = n.div_ceil(lanes(dtype));
    let widest = if registers().1 >= 32 { 4 } else { 3 };
    // A last panel of one vector leaves the multipliers waiting.
    let width = if vectors == widest + 1 { widest - 1 } else { vectors.min(widest) };
    width * lanes(dtype)
}

#[derive(Clone, Copy)]
pub(in crate::cpu) enum Method {
    /// The right side is panels of `width` columns, each readable in whole vectors.
    Tiles { width: usize, panel_stride: isize },
    /// Both sides lie side by side along the inner axis, and each result is one dot product.
    Dots,
}

pub(in crate::cpu) struct Matmul {
    method: Method,
    product: Product,
    a: View,
    b: View,
    /// This and the result have adjacent columns. They may be the same memory.
    addend: Option<View>,
    out: View,
    arch: Arch,
    threads: usize,
    pub cost: usize,
}

impl Matmul {
    pub fn new(
        method: Method,
        product: Product,
        a: View,
        b: View,
        addend: Option<View>,
        out: View,
    ) -> Self {
        let depth = a.shape[a.shape.len() - 1] + 8;
        let cost = out.shape.elements().saturating_mul(depth) / (4 * lanes(out.dtype));
        Self {
            method,
            product,
            a,
            b,
            addend,
            out,
            arch: Arch::new(),
            threads: pool::threads_for(cost),
            cost,
        }
    }

    pub(super) fn rows(&self) -> usize {
        self.out.shape[0]
    }

    pub(super) fn touches(&self) -> impl Iterator<Item = (&View, Touch)> {
        let rows = [&self.a].into_iter().chain(&self.addend).map(|view| (view, Touch::ReadsRows));
        rows.chain([(&self.b, Touch::ReadsAll), (&self.out, Touch::WritesRows)])
    }

    fn columns(&self) -> usize {
        self.out.shape[self.out.shape.len() - 1]
    }

    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses) {
        let (rows, n, threads) = (self.rows(), self.columns(), self.threads);
        let width = if let Method::Tiles { width, .. } = self.method { width } else { 1 };
        pool::run(threads, |thread| {
            let (rows, columns) =
                if threads == 1 || rows >= 8 * threads || rows >= n.div_ceil(width) {
                    (pool::share(rows, thread, threads), 0..n)
                } else {
                    let panels = pool::share(n.div_ceil(width), thread, threads);
                    (0..rows, panels.start * width..n.min(panels.end * width))
                };
            // SAFETY: threads write different parts of the result.
            unsafe { self.run_part(addresses, rows, columns) };
        });
    }

    /// # Safety
    /// The module's contract holds, and no other thread touches these rows of the result.
    pub(super) unsafe fn run_rows(&self, addresses: &Addresses, rows: Range<usize>) {
        // SAFETY: the caller's.
        unsafe { self.run_part(addresses, rows, 0..self.columns()) };
    }

    /// # Safety
    /// As for [`Self::run_rows`], where `first` is along axis 0 and `columns` starts a panel.
    unsafe fn run_part(&self, addresses: &Addresses, first: Range<usize>, columns: Range<usize>) {
        let batch = self.out.shape.len() - 2;
        let rows = if batch == 0 { first.clone() } else { 0..self.out.shape[batch] };
        for_each_index(&self.out.shape[..batch], first, |index| {
            let strip = |view: &View| Strip {
                start: addresses.at(view, index),
                row: view.strides[batch],
                column: view.strides[batch + 1],
            };
            let part = Part {
                method: self.method,
                product: self.product,
                a: strip(&self.a),
                b: strip(&self.b),
                addend: self.addend.as_ref().map(strip),
                out: strip(&self.out),
                rows: rows.clone(),
                columns: columns.clone(),
                depth: self.a.shape[batch + 1],
            };
            match self.out.dtype {
                DType::F32 => self.arch.dispatch(Typed::<f32>(&part, 0.0)),
                _ => self.arch.dispatch(Typed::<f64>(&part, 0.0)),
            }
        });
    }
}

/// A float type's vectors.
trait Float: Arithmetic + Pod {
    type Vector<S: Simd>: Pod;
    fn splat<S: Simd>(self, simd: S) -> Self::Vector<S>;
    fn add<S: Simd>(simd: S, a: Self::Vector<S>, b: Self::Vector<S>) -> Self::Vector<S>;
    fn mul_add<S: Simd>(
        simd: S,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
        c: Self::Vector<S>,
    ) -> Self::Vector<S>;
    fn sum<S: Simd>(simd: S, vector: Self::Vector<S>) -> Self;
}

macro_rules! float {
    ($T:ty: $Vector:ident $splat:ident $add:ident $mul_add:ident $sum:ident) => {
        impl Float for $T {
            type Vector<S: Simd> = S::$Vector;
            #[inline(always)]
            fn splat<S: Simd>(self, simd: S) -> S::$Vector {
                simd.$splat(self)
            }
            #[inline(always)]
            fn add<S: Simd>(simd: S, a: S::$Vector, b: S::$Vector) -> S::$Vector {
                simd.$add(a, b)
            }
            #[inline(always)]
            fn mul_add<S: Simd>(
                simd: S,
                a: S::$Vector,
                b: S::$Vector,
                c: S::$Vector,
            ) -> S::$Vector {
                simd.$mul_add(a, b, c)
            }
            #[inline(always)]
            fn sum<S: Simd>(simd: S, vector: S::$Vector) -> Self {
                simd.$sum(vector)
            }
        }
    };
}

float!(f32: f32s splat_f32s add_f32s mul_add_e_f32s reduce_sum_f32s);
float!(f64: f64s splat_f64s add_f64s mul_add_e_f64s reduce_sum_f64s);

/// Some rows and columns of one product. It is only ever made with valid strips.
struct Part {
    method: Method,
    product: Product,
    a: Strip,
    b: Strip,
    addend: Option<Strip>,
    out: Strip,
    rows: Range<usize>,
    columns: Range<usize>,
    depth: usize,
}

struct Typed<'a, T>(&'a Part, T);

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

/// The most rows of `vectors` accumulators that leave registers for the operands.
const fn tallest<S: Simd>(vectors: usize) -> usize {
    let rows = (S::REGISTER_COUNT - vectors - 1) / vectors;
    if rows > 8 { 8 } else { rows }
}

/// A block of the result that fits in registers.
struct Tile {
    a: Strip,
    b: Strip,
    addend: Option<Strip>,
    out: Strip,
    depth: usize,
    columns: usize,
}

impl Tile {
    /// # Safety
    /// The strips are valid for `rows`, and `b` for whole `vectors`.
    #[inline(always)]
    unsafe fn run<T: Float, S: Simd>(&self, simd: S, rows: usize, vectors: usize) {
        macro_rules! sizes {
            ($($vectors:literal: $($rows:literal)*,)*) => {
                match (vectors, rows) {
                    $($(($vectors, $rows) if const { $rows <= tallest::<S>($vectors) && ($vectors < 4 || S::REGISTER_COUNT >= 32) } => {
                        // SAFETY: the caller's.
                        unsafe { self.sized::<T, S, $rows, $vectors>(simd) }
                    })*)*
                    _ => unreachable!("no tile has {rows} rows of {vectors} vectors"),
                }
            };
        }
        sizes!(1: 1 2 3 4 5 6 7 8, 2: 1 2 3 4 5 6 7 8, 3: 1 2 3 4 5 6 7 8, 4: 1 2 3 4 5 6,);
    }

    /// A function of its own for each size, so that each gets all the registers.
    ///
    /// # Safety
    /// As for [`Self::run`].
    #[inline(never)]
    unsafe fn sized<T: Float, S: Simd, const ROWS: usize, const VECTORS: usize>(&self, simd: S) {
        let lanes = size_of::<T::Vector<S>>() / size_of::<T>();
        // SAFETY: the caller's. Past the last column only `b` is read, and only locals written.
        simd.vectorize(
            #[inline(always)]
            || unsafe {
                let load =
                    |start: *mut T, v: usize| start.cast::<T::Vector<S>>().add(v).read_unaligned();
                let mut sums = [[T::Vector::<S>::zeroed(); VECTORS]; ROWS];
                let (mut a, mut b) = (self.a, self.b);
                for _ in 0..self.depth {
                    let mut line = [T::Vector::<S>::zeroed(); VECTORS];
                    for (v, vector) in line.iter_mut().enumerate() {
                        *vector = load(b.start.cast(), v);
                    }
                    for (row, sums) in sums.iter_mut().enumerate() {
                        let x = a.at::<T>(row, 0).read().splat(simd);
                        for (sum, vector) in sums.iter_mut().zip(line) {
                            *sum = T::mul_add(simd, x, vector, *sum);
                        }
                    }
                    (a, b) = (a.from(0, 1), b.from(1, 0));
                }
                if self.columns == VECTORS * lanes {
                    if let Some(addend) = self.addend {
                        for (row, sums) in sums.iter_mut().enumerate() {
                            for (v, sum) in sums.iter_mut().enumerate() {
                                *sum = T::add(simd, *sum, load(addend.at(row, 0), v));
                            }
                        }
                    }
                    for (row, sums) in sums.into_iter().enumerate() {
                        self.out.at::<[T::Vector<S>; VECTORS]>(row, 0).write_unaligned(sums);
                    }
                } else {
                    let spilled = std::hint::black_box(sums);
                    self.store_ragged::<T>(
                        bytemuck::cast_slice(spilled.as_flattened()),
                        VECTORS * lanes,
                    );
                }
            },
        );
    }

    /// # Safety
    /// `sums` has a line of `width` for each row of the tile.
    #[inline(never)]
    unsafe fn store_ragged<T: Float>(&self, sums: &[T], width: usize) {
        let rows = (0..).map_while(|row| sums.get(row * width..row * width + self.columns));
        for (row, sums) in rows.enumerate() {
            let out = self.out.at::<T>(row, 0);
            for (column, &sum) in sums.iter().enumerate() {
                // SAFETY: the row and column are the tile's.
                unsafe {
                    let addend =
                        self.addend.map(|addend| addend.at::<T>(row, 0).add(column).read());
                    out.add(column).write(addend.map_or(sum, |x| T::binary(Binary::Add, sum, x)));
                }
            }
        }
    }
}
