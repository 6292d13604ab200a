//! Tensors as plain vectors, for references that share no code with the library.

use tracewright::prelude::*;

/// Row-major values of any element type.
#[derive(Clone, Debug)]
pub struct Host {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Host {
    pub fn of(tensor: &Tensor) -> Self {
        Self { shape: tensor.shape().to_vec(), values: tensor.to_vec() }
    }

    /// The tensor whose element at each index is `entry` of that index.
    pub fn from_fn<const N: usize>(shape: [usize; N], entry: impl Fn([usize; N]) -> f64) -> Self {
        let index = |at: usize| {
            std::array::from_fn(|axis| {
                at / shape[axis + 1..].iter().product::<usize>() % shape[axis]
            })
        };
        let values = (0..shape.iter().product()).map(|at| entry(index(at))).collect();
        Self { shape: shape.to_vec(), values }
    }

    pub fn rows(&self) -> usize {
        self.shape[0]
    }

    pub fn columns(&self) -> usize {
        self.shape[1]
    }

    pub fn get(&self, row: usize, column: usize) -> f64 {
        self.values[row * self.columns() + column]
    }

    pub fn row(&self, row: usize) -> Vec<f64> {
        (0..self.columns()).map(|column| self.get(row, column)).collect()
    }

    pub fn column(&self, column: usize) -> Vec<f64> {
        (0..self.rows()).map(|row| self.get(row, column)).collect()
    }
}

/// The result of an operation on two matrices of one shape.
pub type Reference = Box<dyn Fn(&Host, &Host) -> Host + Send + Sync>;

pub fn whole(f: fn(&Host, &Host) -> Host) -> Reference {
    Box::new(f)
}

/// A function of each element of the first operand.
pub fn map(f: fn(f64) -> f64) -> Reference {
    Box::new(move |a, _| Host { values: a.values.iter().map(|&a| f(a)).collect(), ..a.clone() })
}

/// A function of each pair of elements.
pub fn zip<R: Into<f64> + 'static>(f: fn(f64, f64) -> R) -> Reference {
    Box::new(move |a, b| {
        let values = a.values.iter().zip(&b.values).map(|(&a, &b)| f(a, b).into()).collect();
        Host { values, ..a.clone() }
    })
}

/// A reduction of the whole first operand.
pub fn total(f: fn(&[f64]) -> f64) -> Reference {
    Box::new(move |a, _| Host::from_fn([], |[]| f(&a.values)))
}

/// A reduction of each of its rows.
pub fn per_row(f: fn(&[f64]) -> f64) -> Reference {
    Box::new(move |a, _| Host::from_fn([a.rows()], |[i]| f(&a.row(i))))
}

/// A reduction of each of its columns.
pub fn per_column(f: fn(&[f64]) -> f64) -> Reference {
    Box::new(move |a, _| Host::from_fn([a.columns()], |[j]| f(&a.column(j))))
}

/// A matrix of the operands' shape, from the operands, a row and a column.
pub fn entry(f: fn(&Host, &Host, usize, usize) -> f64) -> Reference {
    Box::new(move |a, b| Host::from_fn([a.rows(), a.columns()], |[i, j]| f(a, b, i, j)))
}

pub fn sum(xs: &[f64]) -> f64 {
    xs.iter().sum()
}

pub fn product(xs: &[f64]) -> f64 {
    xs.iter().product()
}

pub fn mean(xs: &[f64]) -> f64 {
    sum(xs) / xs.len() as f64
}

pub fn variance(xs: &[f64]) -> f64 {
    let centre = mean(xs);
    mean(&Vec::from_iter(xs.iter().map(|x| (x - centre).powi(2))))
}

pub fn dot(xs: &[f64], ys: &[f64]) -> f64 {
    xs.iter().zip(ys).map(|(x, y)| x * y).sum()
}

pub fn largest(xs: &[f64]) -> f64 {
    xs.iter().copied().fold(f64::NEG_INFINITY, f64::max)
}

pub fn smallest(xs: &[f64]) -> f64 {
    xs.iter().copied().fold(f64::INFINITY, f64::min)
}

pub fn position(xs: &[f64], x: f64) -> f64 {
    xs.iter().position(|&y| y == x).unwrap() as f64
}

pub fn sum_exp(xs: &[f64]) -> f64 {
    xs.iter().map(|x| x.exp()).sum()
}

pub fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

/// The Taylor series, which is accurate for `|x| <= 2`.
pub fn erf(x: f64) -> f64 {
    let powers = (0..40).scan(x, |term, n| {
        Some(std::mem::replace(term, *term * -x * x / f64::from(n + 1)) / f64::from(2 * n + 1))
    });
    std::f64::consts::FRAC_2_SQRT_PI * powers.sum::<f64>()
}

/// Stirling's series at `x + 30`, which is accurate for `x > 0`.
pub fn ln_gamma(x: f64) -> f64 {
    let z = x + 30.0;
    let series = 1.0 / (12.0 * z) - 1.0 / (360.0 * z.powi(3)) + 1.0 / (1260.0 * z.powi(5));
    let steps: f64 = (0..30).map(|k| (x + f64::from(k)).ln()).sum();
    (z - 0.5) * z.ln() - z + 0.5 * std::f64::consts::TAU.ln() + series - steps
}

/// The derivative of that series.
pub fn digamma(x: f64) -> f64 {
    let z = x + 30.0;
    let series = -1.0 / (12.0 * z * z) + 1.0 / (120.0 * z.powi(4)) - 1.0 / (252.0 * z.powi(6));
    z.ln() - 0.5 / z + series - (0..30).map(|k| 1.0 / (x + f64::from(k))).sum::<f64>()
}

/// The positions of `xs` in a stable sort by `sign * x`.
pub fn ranking(xs: &[f64], sign: f64) -> Vec<usize> {
    let mut order = Vec::from_iter(0..xs.len());
    order.sort_by(|&i, &j| (sign * xs[i]).partial_cmp(&(sign * xs[j])).unwrap());
    order
}
