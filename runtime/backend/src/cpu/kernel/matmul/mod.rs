//! Matrix products of floats.
//!
//! A block of the result is held in registers while it sums over the inner axis. The right side
//! comes as panels of a few vectors' width, which lowering packs when that pays, and once for a
//! whole loop when it can. Each element's sum has the same order however the work is divided.

mod part;
mod registers;

use std::ops::Range;

use pulp::{Arch, Simd, WithSimd};
use tracewright_graph::{DType, Product};

use self::part::{Part, Typed};
use super::memory::for_each_index;
use super::tile::Strip;
use super::{Addresses, pool};
use crate::lower::View;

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

/// The columns in a panel, for a result of `m` rows by `n` columns.
pub(in crate::cpu) fn panel_width(dtype: DType, m: usize, n: usize) -> usize {
    let vectors = n.div_ceil(lanes(dtype));
    // Few rows need wide tiles to have enough sums under way. Otherwise tall ones load less.
    let widest = if registers().1 >= 32 || m <= 2 { 4 } else { 2 };
    let panels = vectors.div_ceil(widest);
    vectors.div_ceil(panels) * lanes(dtype)
}

#[derive(Clone, Copy)]
pub(in crate::cpu) enum Method {
    /// The right side is panels of `width` columns, each readable in whole vectors.
    /// With `gather`, its rows lie far apart, and each block of a panel is copied before its use.
    Tiles { width: usize, panel_stride: isize, gather: bool },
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

    pub(super) fn views(&self) -> impl Iterator<Item = &View> {
        [&self.a, &self.b, &self.out].into_iter().chain(&self.addend)
    }

    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses) {
        let (shape, threads) = (&self.out.shape, self.threads);
        let (rows, n) = (shape[0], shape[shape.len() - 1]);
        let (width, gather) = match self.method {
            Method::Tiles { width, gather, .. } => (width, gather),
            Method::Dots => (1, false),
        };
        // Threads that divide the rows all read the whole right side, and the other way round.
        let by_rows =
            rows >= n.div_ceil(width) && !(gather && n > rows) || rows >= 8 * threads && !gather;
        pool::run(threads, |thread| {
            let (rows, columns) = if threads == 1 || by_rows {
                (pool::share(rows, thread, threads), 0..n)
            } else {
                let panels = pool::share(n.div_ceil(width), thread, threads);
                (0..rows, panels.start * width..n.min(panels.end * width))
            };
            // SAFETY: threads write different parts of the result.
            unsafe { self.run_part(addresses, rows, columns) };
        });
    }

    /// `first` is along axis 0, and `columns` starts a panel.
    ///
    /// # Safety
    /// The module's contract holds, and no other thread touches this part of the result.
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
