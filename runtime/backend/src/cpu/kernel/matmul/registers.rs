//! The innermost loop of a product: a block of the result that stays in vector registers.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;
use tracewright_graph::Binary;

use crate::cpu::kernel::arithmetic::Arithmetic;
use crate::cpu::kernel::tile::Strip;

/// A float type's vectors.
pub(super) trait Float: Arithmetic + Pod {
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

/// The most rows of `vectors` accumulators that leave registers for the operands, and one to
/// spare: without it the compiler spills an accumulator.
pub(super) const fn tallest<S: Simd>(vectors: usize) -> usize {
    let rows = (S::REGISTER_COUNT - vectors - 2) / vectors;
    if rows > 8 { 8 } else { rows }
}

/// A block of the result that fits in registers.
pub(super) struct Tile {
    pub a: Strip,
    pub b: Strip,
    pub addend: Option<Strip>,
    pub out: Strip,
    pub depth: usize,
    pub columns: usize,
}

impl Tile {
    /// # Safety
    /// The strips are valid for `rows`, and `b` for whole `vectors`.
    #[inline(always)]
    pub unsafe fn run<T: Float, S: Simd>(&self, simd: S, rows: usize, vectors: usize) {
        macro_rules! sizes {
            ($($vectors:literal: $($rows:literal)*,)*) => {
                match (vectors, rows) {
                    $($(($vectors, $rows) if const { $rows <= tallest::<S>($vectors) } => {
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
