//! One triangular system.

use tracewright_graph::{Binary, Product, Scalar, Triangle};
use tracewright_linalg::Linalg;

use crate::Element;

/// Solves `a x = b`, where all three have `n` rows.
pub(super) fn triangular<T: Element + Linalg + Into<f64>>(
    triangle: Triangle,
    product: Product,
    n: usize,
    a: &[T],
    b: &[T],
    x: &mut [T],
) {
    x.copy_from_slice(b);
    match triangle {
        Triangle::Lower => T::solve_lower(n, a, x),
        Triangle::Upper => T::solve_upper(n, a, x),
    }
    // The two kinds of product differ only where IEEE's gives NaN.
    if product == Product::Absorbing && x.iter().any(|&x| x.into().is_nan()) {
        substitute_absorbing(triangle, n, a, b, x);
    }
}

fn substitute_absorbing<T: Element + Into<f64>>(
    triangle: Triangle,
    n: usize,
    a: &[T],
    b: &[T],
    x: &mut [T],
) {
    let (columns, times) = (b.len() / n, |a, b| Binary::MulAbsorbing.float(a, b));
    for step in 0..n {
        let (i, known) = match triangle {
            Triangle::Lower => (step, 0..step),
            Triangle::Upper => (n - 1 - step, n - step..n),
        };
        for column in 0..columns {
            let term = |j: usize| times(a[i * n + j].into(), x[j * columns + column].into());
            let rest = b[i * columns + column].into() - known.clone().map(term).sum::<f64>();
            let solved = times(rest, a[i * n + i].into().recip());
            x[i * columns + column] = T::from_scalar(Scalar::Float(solved));
        }
    }
}
