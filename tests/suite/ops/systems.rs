//! Well-conditioned linear systems made from any operands, and their solutions on the host.

use tracewright::prelude::*;

use super::host::{Host, dot};

/// A batch of two `[n, n]` matrices, one from each operand, in which the diagonal dominates.
pub fn dominant(a: &Tensor, b: &Tensor, n: usize) -> Tensor {
    let eye = Tensor::eye(n).to(a.device()).cast(a.dtype());
    Tensor::stack([cycled(a, [n, n]), cycled(b, [n, n])], 0) / n + 3 * eye
}

/// The same with each row moved down one, so that elimination has to pivot.
pub fn rotated(a: &Tensor, b: &Tensor, n: usize) -> Tensor {
    let matrices = dominant(a, b, n);
    Tensor::concat([matrices.at((.., -1..)), -matrices.at((.., ..-1))], 1)
}

/// A matrix of numbers between −1 and 1, for which the elements of `x` are used in turn.
pub fn cycled(x: &Tensor, shape: [usize; 2]) -> Tensor {
    let positions = Tensor::arange(shape[0] * shape[1]).to(x.device());
    let picked = x.flatten(0, -1).at(&positions % x.elements());
    (picked.is_finite().select(&picked, 0) + positions % 5).sin().reshape(shape)
}

type Matrix = Vec<Vec<f64>>;

/// The rows of each matrix that `make` gives for the two operands. It uses no linear algebra.
pub fn matrices(a: &Host, b: &Host, make: impl Fn(&Tensor, &Tensor) -> Tensor) -> Vec<Matrix> {
    let [a, b] = [a, b].map(|x| Tensor::from_vec(x.values.clone(), &x.shape));
    let made = make(&a, &b);
    let rows = Vec::from_iter(made.to_vec::<f64>().chunks(made.dim(-1)).map(<[f64]>::to_vec));
    rows.chunks(made.dim(-2)).map(<[_]>::to_vec).collect()
}

fn stacked(all: Vec<Matrix>) -> Host {
    let shape = vec![all.len(), all[0].len(), all[0][0].len()];
    Host { shape, values: all.concat().concat() }
}

/// The factors of [`dominant`].
pub fn cholesky(a: &Host, b: &Host, n: usize) -> Host {
    let factor = |a: Matrix| {
        let mut l = vec![vec![0.0; n]; n];
        for (i, j) in (0..n).flat_map(|i| (0..=i).map(move |j| (i, j))) {
            let rest = a[i][j] - dot(&l[i][..j], &l[j][..j]);
            l[i][j] = if i == j { rest.sqrt() } else { rest / l[j][j] };
        }
        l
    };
    stacked(matrices(a, b, |a, b| dominant(a, b, n)).into_iter().map(factor).collect())
}

/// Gauss–Jordan elimination: the determinant of `a`, and the solution for `b`.
fn eliminate(a: &Matrix, b: &Matrix) -> (f64, Matrix) {
    let (n, mut determinant) = (a.len(), 1.0);
    let mut rows = Vec::from_iter(a.iter().zip(b).map(|(a, b)| [&a[..], b].concat()));
    for j in 0..n {
        let best = (j..n).max_by(|&p, &q| rows[p][j].abs().total_cmp(&rows[q][j].abs())).unwrap();
        rows.swap(j, best);
        determinant *= if best == j { rows[j][j] } else { -rows[j][j] };
        let pivot = Vec::from_iter(rows[j].iter().map(|x| x / rows[j][j]));
        for row in &mut rows {
            *row = row.iter().zip(&pivot).map(|(x, p)| x - row[j] * p).collect();
        }
        rows[j] = pivot;
    }
    (determinant, rows.iter().map(|row| row[n..].to_vec()).collect())
}

/// The solutions of the systems that `make` gives, each for the [`cycled`] `b` with two columns.
pub fn solutions(a: &Host, b: &Host, make: impl Fn(&Tensor, &Tensor) -> Tensor) -> Host {
    let all = matrices(a, b, make);
    let sides = matrices(a, b, |_, b| cycled(b, [all[0].len(), 2]));
    stacked(all.iter().map(|a| eliminate(a, &sides[0]).1).collect())
}

/// For each of [`rotated`], the determinant's sign times the logarithm of its size.
pub fn signed_ln_determinants(a: &Host, b: &Host, n: usize) -> Host {
    let all = matrices(a, b, |a, b| rotated(a, b, n));
    let determinant = |k: usize| eliminate(&all[k], &all[k]).0;
    Host::from_fn([2], |[k]| determinant(k).signum() * determinant(k).abs().ln())
}
