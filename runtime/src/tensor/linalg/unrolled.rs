//! Factorisations and solves of tiny matrices, written out as elementwise operations.
//!
//! An entry is a `[.., 1, 1]` tensor, and a row of a right-hand side a `[.., 1, k]` one. So one
//! system compiles to scalar code, and a batch of them to vector code.

use tracewright_graph::{ErrorKind, Triangle};

use super::NOT_POSITIVE_DEFINITE;
use crate::Tensor;

/// Whether matrices of `n` rows are unrolled.
pub(super) fn is_tiny(n: usize) -> bool {
    (1..=6).contains(&n)
}

/// The slices of extent 1 along the axis that is `from_end` before the end.
#[track_caller]
fn cut(x: &Tensor, from_end: usize) -> Vec<Tensor> {
    let (axis, mut parts) = (x.rank() - from_end, Vec::new());
    for i in 0..x.shape()[axis] {
        parts.push(x.sliced(axis, i, 1));
    }
    parts
}

/// The entries of each row.
#[track_caller]
fn entries(a: &Tensor) -> Vec<Vec<Tensor>> {
    let mut entries = Vec::new();
    for row in cut(a, 2) {
        entries.push(cut(&row, 1));
    }
    entries
}

#[track_caller]
pub(super) fn cholesky(a: &Tensor) -> Tensor {
    let (mut l, mut rows, mut definite) = (entries(a), Vec::new(), Tensor::from(true));
    for i in 0..l.len() {
        for j in 0..=i {
            let mut rest = l[i][j].clone();
            for (left, right) in l[i][..j].iter().zip(&l[j]) {
                rest -= left * right;
            }
            l[i][j] = if i == j { rest.sqrt() } else { rest / &l[j][j] };
        }
        definite &= l[i][i].gt(0) & l[i][i].lt(f64::INFINITY);
        let zero = l[i][i].zeros_like();
        l[i][i + 1..].fill(zero);
        rows.push(Tensor::joined(&l[i], a.rank() - 1));
    }
    let factor = Tensor::joined(&rows, a.rank() - 2);
    factor.provided(&definite, ErrorKind::Arithmetic, NOT_POSITIVE_DEFINITE)
}

#[track_caller]
pub(super) fn solve_triangular(a: &Tensor, b: &Tensor, triangle: Triangle) -> Tensor {
    substitute(&entries(a), cut(b, 2), triangle)
}

#[track_caller]
fn substitute(a: &[Vec<Tensor>], mut x: Vec<Tensor>, triangle: Triangle) -> Tensor {
    let mut order = Vec::from_iter(0..a.len());
    if triangle == Triangle::Upper {
        order.reverse();
    }
    for (step, &i) in order.iter().enumerate() {
        for &j in &order[..step] {
            x[i] = &x[i] - &a[i][j] * &x[j];
        }
        x[i] = &x[i] / &a[i][i];
    }
    Tensor::joined(&x, x[0].rank() - 2)
}

/// Gaussian elimination with partial pivoting.
pub(super) struct Elimination {
    /// Only the upper triangle has a meaning.
    upper: Vec<Vec<Tensor>>,
    /// The rows of the right-hand side, if there is one.
    sides: Vec<Tensor>,
    /// Whether the number of row exchanges is odd.
    odd: Tensor,
}

impl Elimination {
    #[track_caller]
    pub fn new(a: &Tensor, b: Option<&Tensor>) -> Self {
        let (mut rows, mut odd) = (entries(a), Tensor::from(false));
        let n = rows.len();
        if let Some(b) = b {
            rows.iter_mut().zip(cut(b, 2)).for_each(|(row, side)| row.push(side));
        }
        for j in 0..n {
            let (pivot, below) = rows[j..].split_first_mut().expect("row j");
            for row in below.iter_mut() {
                let larger = row[j].abs().gt(pivot[j].abs());
                for (x, y) in pivot[j..].iter_mut().zip(&mut row[j..]) {
                    (*x, *y) = (larger.select(&*y, &*x), larger.select(&*x, &*y));
                }
                odd ^= larger;
            }
            for row in below {
                let ratio = &row[j] / &pivot[j];
                for (x, y) in pivot[j + 1..].iter().zip(&mut row[j + 1..]) {
                    *y -= &ratio * x;
                }
            }
        }
        let sides = rows.iter_mut().flat_map(|row| row.split_off(n)).collect();
        Self { upper: rows, sides, odd }
    }

    /// The diagonal of the upper triangle, as `[.., n]`.
    #[track_caller]
    pub fn pivots(&self) -> Tensor {
        let pivots = Vec::from_iter(self.upper.iter().enumerate().map(|(i, row)| row[i].clone()));
        Tensor::joined(&pivots, pivots[0].rank() - 1).squeeze(-2)
    }

    /// For each matrix, whether the number of row exchanges is odd.
    #[track_caller]
    pub fn is_odd(&self) -> Tensor {
        self.odd.broadcast_to(self.upper[0][0].shape()).squeeze(-1).squeeze(-1)
    }

    #[track_caller]
    pub fn solution(self) -> Tensor {
        substitute(&self.upper, self.sides, Triangle::Upper)
    }
}
