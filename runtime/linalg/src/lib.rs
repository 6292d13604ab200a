//! Factorisations and solves of one row-major matrix with `n > 0` rows, by faer.
//!
//! faer's generic code is slow to compile. This crate holds its only instantiations and depends on
//! no other part of Tracewright, so it is compiled once.

use std::cell::RefCell;
use std::mem::MaybeUninit;

use faer::dyn_stack::{MemStack, StackReq};
use faer::linalg::cholesky::llt::factor::{cholesky_in_place, cholesky_in_place_scratch};
use faer::linalg::lu::partial_pivoting::factor::{lu_in_place, lu_in_place_scratch};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::{MatMut, MatRef, Par};

/// The routines for one element type.
pub trait Linalg: Sized {
    /// Writes the lower Cholesky factor of the lower triangle of `a`, or NaN everywhere if that is
    /// not positive definite.
    fn cholesky(n: usize, a: &[Self], factor: &mut [Self]);

    /// Writes `n` rows that hold `L` below the diagonal and `U` on and above it, and then one row
    /// that says which row of `a` each row of `LU` is.
    fn lu(n: usize, a: &[Self], factors: &mut [Self]);

    /// Multiplies the `n` rows of `x` by the inverse of the lower triangle of `a`.
    fn solve_lower(n: usize, a: &[Self], x: &mut [Self]);

    /// The same for the upper triangle.
    fn solve_upper(n: usize, a: &[Self], x: &mut [Self]);
}

macro_rules! implement {
    ($($T:ty),*) => {$(
        impl Linalg for $T {
            fn cholesky(n: usize, a: &[Self], factor: &mut [Self]) {
                let need = cholesky_in_place_scratch::<Self>(n, Par::Seq, Default::default());
                let outcome = by_columns(n, a, factor, need, |matrix, stack| {
                    cholesky_in_place(matrix, Default::default(), Par::Seq, stack, Default::default())
                });
                match outcome {
                    Ok(_) => (0..n).for_each(|i| factor[i * n..][i + 1..n].fill(0.0)),
                    Err(_) => factor.fill(Self::NAN),
                }
            }

            fn lu(n: usize, a: &[Self], factors: &mut [Self]) {
                let (factors, order) = factors.split_at_mut(n * n);
                let need = lu_in_place_scratch::<usize, Self>(n, n, Par::Seq, Default::default());
                let need = StackReq::new::<usize>(2 * n).and(need);
                by_columns(n, a, factors, need, |matrix, stack| {
                    let (mut both, stack) = stack.make_with(2 * n, |_| 0_usize);
                    let (rows, inverse) = both.split_at_mut(n);
                    lu_in_place(matrix, rows, inverse, Par::Seq, stack, Default::default());
                    order.iter_mut().zip(rows).for_each(|(entry, row)| *entry = *row as Self);
                });
            }

            fn solve_lower(n: usize, a: &[Self], x: &mut [Self]) {
                let (a, x) = system(n, a, x);
                solve_lower_triangular_in_place(a, x, Par::Seq);
            }

            fn solve_upper(n: usize, a: &[Self], x: &mut [Self]) {
                let (a, x) = system(n, a, x);
                solve_upper_triangular_in_place(a, x, Par::Seq);
            }
        }
    )*};
}

implement!(f32, f64);

fn system<'a, T>(n: usize, a: &'a [T], x: &'a mut [T]) -> (MatRef<'a, T>, MatMut<'a, T>) {
    let columns = x.len() / n;
    (MatRef::from_row_major_slice(a, n, n), MatMut::from_row_major_slice_mut(x, n, columns))
}

/// Has `factorise` turn a copy of `a` into `result`. faer vectorises only along columns, so the
/// copy is column-major for that time.
fn by_columns<T: Copy, R>(
    n: usize,
    a: &[T],
    result: &mut [T],
    need: StackReq,
    factorise: impl FnOnce(MatMut<T>, &mut MemStack) -> R,
) -> R {
    thread_local! {
        static SCRATCH: RefCell<Vec<MaybeUninit<u8>>> = const { RefCell::new(Vec::new()) };
    }
    result.copy_from_slice(a);
    transpose(n, result);
    let outcome = SCRATCH.with_borrow_mut(|scratch| {
        scratch.resize(need.unaligned_bytes_required(), MaybeUninit::uninit());
        factorise(MatMut::from_column_major_slice_mut(result, n, n), MemStack::new(scratch))
    });
    transpose(n, result);
    outcome
}

fn transpose<T>(n: usize, matrix: &mut [T]) {
    for i in 0..n {
        (0..i).for_each(|j| matrix.swap(i * n + j, j * n + i));
    }
}
