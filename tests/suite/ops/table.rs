//! The table: a line for each operation, and for each notable way to use it.

use std::f64::consts::{PI, SQRT_2};
use std::ops::Range;
use std::sync::LazyLock;

use tracewright::prelude::*;

use super::host::*;
use super::systems::*;

pub type Function = fn(&Tensor, &Tensor) -> Tensor;

/// A function of two `[rows, columns]` matrices of one element type.
pub struct Case {
    pub name: &'static str,
    pub f: Function,
    pub reference: Reference,
    pub dtypes: &'static [DType],
    /// Where float operands are drawn from.
    pub domain: Range<f64>,
    pub takes_empty: bool,
}

impl Case {
    fn on(self, domain: Range<f64>) -> Self {
        Self { domain, ..self }
    }

    fn nonempty(self) -> Self {
        Self { takes_empty: false, ..self }
    }
}

const FLOAT: &[DType] = &[DType::F32, DType::F64];
const INT: &[DType] = &[DType::I32, DType::I64, DType::U8];
const NUMBER: &[DType] = &[DType::F32, DType::F64, DType::I32, DType::I64, DType::U8];
const BITS: &[DType] = &[DType::I32, DType::I64, DType::U8, DType::Bool];
const ANY: &[DType] = &[DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::Bool];
const POSITIVE: Range<f64> = 0.3..2.5;
const UNIT: Range<f64> = -0.9..0.9;

fn op(name: &'static str, dtypes: &'static [DType], f: Function, reference: Reference) -> Case {
    Case { name, f, reference, dtypes, domain: -2.0..2.0, takes_empty: true }
}

/// `count` indices below `extent`, out of order and with repeats: `hop(i, extent)` for each `i`.
fn hops(like: &Tensor, count: usize, extent: usize) -> Tensor {
    (Tensor::arange(count).to(like.device()).square() + 1) % extent.max(1)
}

fn hop(i: usize, extent: usize) -> usize {
    (i * i + 1) % extent
}

/// The `i` below `count` that hop to `target`.
fn sources(target: usize, count: usize, extent: usize) -> impl Iterator<Item = usize> {
    (0..count).filter(move |&i| hop(i, extent) == target)
}

fn row_hops(a: &Tensor) -> Tensor {
    hops(a, a.dim(0), a.dim(0))
}

fn column_hops(a: &Tensor) -> Tensor {
    hops(a, a.dim(1), a.dim(1))
}

/// A column for each row.
fn labels(a: &Tensor) -> Tensor {
    hops(a, a.dim(0), a.dim(1))
}

#[rustfmt::skip]
pub static TABLE: LazyLock<Vec<Case>> = LazyLock::new(|| vec![
    // Functions of one element.
    op("neg", NUMBER, |a, _| -a, map(|a| -a)),
    op("abs", NUMBER, |a, _| a.abs(), map(f64::abs)),
    op("sign", NUMBER, |a, _| a.sign(), map(|a| if a == 0.0 { a } else { a.signum() })),
    op("not", &[DType::I32, DType::I64], |a, _| !a, map(|a| -a - 1.0)),
    op("not of a mask", &[DType::Bool], |a, _| !a, map(|a| 1.0 - a)),
    op("floor", NUMBER, |a, _| a.floor(), map(f64::floor)),
    op("ceil", FLOAT, |a, _| a.ceil(), map(f64::ceil)),
    op("round", FLOAT, |a, _| a.round(), map(f64::round)),
    op("trunc", FLOAT, |a, _| a.trunc(), map(f64::trunc)),
    op("sqrt", NUMBER, |a, _| a.sqrt(), map(f64::sqrt)).on(POSITIVE),
    op("recip", FLOAT, |a, _| a.recip(), map(f64::recip)).on(POSITIVE),
    op("square", NUMBER, |a, _| a.square(), map(|a| a * a)),
    op("powi", NUMBER, |a, _| a.powi(7), map(|a| a.powi(7))).on(UNIT),
    op("powi 0", NUMBER, |a, _| a.powi(0), map(|_| 1.0)),
    op("powi negative", NUMBER, |a, _| a.powi(-2), map(|a| a.powi(-2))).on(POSITIVE),
    op("powf constant", FLOAT, |a, _| a.powf(1.5), map(|a| a.powf(1.5))).on(POSITIVE),
    op("exp", FLOAT, |a, _| a.exp(), map(f64::exp)),
    op("exp_m1", FLOAT, |a, _| a.exp_m1(), map(f64::exp_m1)),
    op("ln", FLOAT, |a, _| a.ln(), map(f64::ln)).on(POSITIVE),
    op("ln_1p", FLOAT, |a, _| a.ln_1p(), map(f64::ln_1p)).on(UNIT),
    op("log2", FLOAT, |a, _| a.log2(), map(f64::log2)).on(POSITIVE),
    op("log10", FLOAT, |a, _| a.log10(), map(f64::log10)).on(POSITIVE),
    op("sin", FLOAT, |a, _| a.sin(), map(f64::sin)).on(-9.0..9.0),
    op("cos", FLOAT, |a, _| a.cos(), map(f64::cos)).on(-9.0..9.0),
    op("tan", FLOAT, |a, _| a.tan(), map(f64::tan)).on(UNIT),
    op("asin", FLOAT, |a, _| a.asin(), map(f64::asin)).on(UNIT),
    op("acos", FLOAT, |a, _| a.acos(), map(f64::acos)).on(UNIT),
    op("atan", FLOAT, |a, _| a.atan(), map(f64::atan)),
    op("sinh", FLOAT, |a, _| a.sinh(), map(f64::sinh)),
    op("cosh", FLOAT, |a, _| a.cosh(), map(f64::cosh)),
    op("tanh", FLOAT, |a, _| a.tanh(), map(f64::tanh)),
    op("asinh", FLOAT, |a, _| a.asinh(), map(f64::asinh)),
    op("acosh", FLOAT, |a, _| a.acosh(), map(f64::acosh)).on(1.2..4.0),
    op("atanh", FLOAT, |a, _| a.atanh(), map(f64::atanh)).on(UNIT),
    op("erf", FLOAT, |a, _| a.erf(), map(erf)),
    op("ln_gamma", FLOAT, |a, _| a.ln_gamma(), map(ln_gamma)).on(POSITIVE),
    op("digamma", FLOAT, |a, _| a.digamma(), map(digamma)).on(POSITIVE),
    op("is_nan", ANY, |a, _| a.is_nan(), map(|a| a.is_nan().into())),
    op("is_finite", ANY, |a, _| a.is_finite(), map(|a| a.is_finite().into())),
    op("is_infinite", ANY, |a, _| a.is_infinite(), map(|a| a.is_infinite().into())),
    op("clamp", NUMBER, |a, _| a.clamp(0, 1), map(|a| a.clamp(0.0, 1.0))),
    op("cast to f64", ANY, |a, _| a.cast(DType::F64), map(|a| a)),
    op("cast to f32", BITS, |a, _| a.cast(DType::F32), map(|a| a)),
    op("cast to i32", ANY, |a, _| a.cast(DType::I32), map(f64::trunc)),
    op("cast to u8", FLOAT, |a, _| a.cast(DType::U8), map(|a| (a as u8).into())).on(-99.0..399.0),
    op("cast to bool", ANY, |a, _| a.cast(DType::Bool), map(|a| (a != 0.0).into())),

    // Activations.
    op("relu", NUMBER, |a, _| a.relu(), map(|a| a.max(0.0))),
    op("leaky_relu", FLOAT, |a, _| a.leaky_relu(0.1), map(|a| a.max(0.1 * a))),
    op("elu", FLOAT, |a, _| a.elu(0.7), map(|a| if a > 0.0 { a } else { 0.7 * a.exp_m1() })),
    op("sigmoid", FLOAT, |a, _| a.sigmoid(), map(sigmoid)),
    op("log_sigmoid", FLOAT, |a, _| a.log_sigmoid(), map(|a| sigmoid(a).ln())),
    op("softplus", FLOAT, |a, _| a.softplus(), map(|a| a.exp().ln_1p())),
    op("silu", FLOAT, |a, _| a.silu(), map(|a| a * sigmoid(a))),
    op("gelu", FLOAT, |a, _| a.gelu(), map(|a| a * (1.0 + erf(a / SQRT_2)) / 2.0)),
    op("gelu_tanh", FLOAT, |a, _| a.gelu_tanh(), map(|a| a * (1.0 + ((2.0 / PI).sqrt() * (a + 0.044715 * a.powi(3))).tanh()) / 2.0)),

    // Functions of two elements.
    op("add", NUMBER, |a, b| a + b, zip(|a, b| a + b)),
    op("sub", NUMBER, |a, b| a - b, zip(|a, b| a - b)),
    op("mul", NUMBER, |a, b| a * b, zip(|a, b| a * b)),
    op("div", FLOAT, |a, b| a / b, zip(|a, b| a / b)).on(POSITIVE),
    op("div of integers", INT, |a, b| a / b, zip(|a, b| (a / b).trunc())),
    op("rem", NUMBER, |a, b| (a - 1) % b, zip(|a, b| (a - 1.0) % b)).on(POSITIVE),
    op("numbers on both sides", NUMBER, |a, b| 2 * a - (0.5 - b) / 4, zip(|a, b| 2.0 * a - (0.5 - b) / 4.0)),
    op("powf", FLOAT, |a, b| a.powf(b), zip(f64::powf)).on(POSITIVE),
    op("atan2", FLOAT, |a, b| a.atan2(b), zip(f64::atan2)),
    op("maximum", ANY, |a, b| a.maximum(b), zip(f64::max)),
    op("minimum", ANY, |a, b| a.minimum(b), zip(f64::min)),
    op("logaddexp", FLOAT, |a, b| a.logaddexp(b), zip(|a, b| sum_exp(&[a, b]).ln())),
    op("clamp to tensors", FLOAT, |a, b| a.clamp(b, b + 1), zip(|a, b| a.clamp(b, b + 1.0))),
    op("and", BITS, |a, b| a & b, zip(|a, b| a as i32 & b as i32)),
    op("or", BITS, |a, b| a | b, zip(|a, b| a as i32 | b as i32)),
    op("xor", BITS, |a, b| a ^ b, zip(|a, b| a as i32 ^ b as i32)),
    op("equal", ANY, |a, b| a.equal(b), zip(|a, b| a == b)),
    op("not_equal", ANY, |a, b| a.not_equal(b), zip(|a, b| a != b)),
    op("lt", ANY, |a, b| a.lt(b), zip(|a, b| a < b)),
    op("le", ANY, |a, b| a.le(b), zip(|a, b| a <= b)),
    op("gt", ANY, |a, b| a.gt(b), zip(|a, b| a > b)),
    op("ge", ANY, |a, b| a.ge(b), zip(|a, b| a >= b)),
    op("select", ANY, |a, b| a.gt(0).select(a, b), zip(|a, b| if a > 0.0 { a } else { b })),
    op("select past NaN", FLOAT, |a, b| a.gt(0.25).select(a.sqrt() * b, b), zip(|a, b| if a > 0.25 { a.sqrt() * b } else { b })),

    // Reductions.
    op("sum", ANY, |a, _| a.sum(), total(sum)),
    op("sum of rows", ANY, |a, _| a.sum_axis(-1), per_row(sum)),
    op("sum of columns", ANY, |a, _| a.sum_axis(0), per_column(sum)),
    op("sum of outer axes", NUMBER, |a, b| Tensor::stack([a, b], 2).sum_axis([0, 2]), whole(|a, b| Host::from_fn([a.columns()], |[j]| sum(&a.column(j)) + sum(&b.column(j))))),
    op("sum of a middle axis", NUMBER, |a, b| Tensor::stack([a, b], 1).sum_axis(1), zip(|a, b| a + b)),
    op("sum_keepdims", NUMBER, |a, b| b * a.sum_keepdims(1), entry(|a, b, i, j| b.get(i, j) * sum(&a.row(i)))),
    op("prod of rows", NUMBER, |a, _| a.prod_axis(1), per_row(product)).on(0.8..1.2),
    op("prod of columns", FLOAT, |a, _| a.prod_axis(0), per_column(product)).on(UNIT),
    op("mean", ANY, |a, _| a.mean(), total(mean)),
    op("mean of columns", FLOAT, |a, _| a.mean_axis(0), per_column(mean)),
    op("var", NUMBER, |a, _| a.var(), total(variance)),
    op("std of rows", FLOAT, |a, _| a.std_axis(1), per_row(|xs| variance(xs).sqrt())),
    op("norm", NUMBER, |a, _| a.norm(), total(|xs| dot(xs, xs).sqrt())),
    op("norm of columns", FLOAT, |a, _| a.norm_axis(0), per_column(|xs| dot(xs, xs).sqrt())),
    op("max", ANY, |a, _| a.max(), total(largest)).nonempty(),
    op("max of rows", ANY, |a, _| a.max_axis(1), per_row(largest)).nonempty(),
    op("min of columns", ANY, |a, _| a.min_axis(0), per_column(smallest)).nonempty(),
    op("any of rows", ANY, |a, _| a.any_axis(1), per_row(|xs| xs.iter().any(|&x| x != 0.0).into())),
    op("all of columns", ANY, |a, _| a.all_axis(0), per_column(|xs| xs.iter().all(|&x| x != 0.0).into())),
    op("argmax", ANY, |a, _| a.argmax(-1), per_row(|xs| position(xs, largest(xs)))).nonempty(),
    op("argmin", ANY, |a, _| a.argmin(0), per_column(|xs| position(xs, smallest(xs)))).nonempty(),
    op("logsumexp", FLOAT, |a, _| a.logsumexp(1), per_row(|xs| sum_exp(xs).ln())),
    op("softmax", FLOAT, |a, _| a.softmax(-1), entry(|a, _, i, j| a.get(i, j).exp() / sum_exp(&a.row(i)))),
    op("log_softmax", FLOAT, |a, _| a.log_softmax(0), entry(|a, _, i, j| a.get(i, j) - sum_exp(&a.column(j)).ln())),
    op("mse_loss", FLOAT, mse_loss, whole(|a, b| total(mean)(&zip(|a, b| (a - b).powi(2))(a, b), b))),
    op("cross_entropy", FLOAT, |a, _| cross_entropy(a, &labels(a)), whole(|a, b| total(mean)(&Host::from_fn([a.rows()], |[i]| sum_exp(&a.row(i)).ln() - a.get(i, hop(i, a.columns()))), b))).nonempty(),

    // Running totals and sorting.
    op("cumsum of rows", ANY, |a, _| a.cumsum(-1), entry(|a, _, i, j| sum(&a.row(i)[..=j]))),
    op("cumsum of columns", NUMBER, |a, _| a.cumsum(0), entry(|a, _, i, j| sum(&a.column(j)[..=i]))),
    op("cumprod of rows", FLOAT, |a, _| a.cumprod(1), entry(|a, _, i, j| product(&a.row(i)[..=j]))).on(0.8..1.2),
    op("cumprod of columns", NUMBER, |a, _| a.cumprod(0), entry(|a, _, i, j| product(&a.column(j)[..=i]))).on(UNIT),
    op("sort", ANY, |a, _| a.sort(0), entry(|a, _, i, j| a.get(ranking(&a.column(j), 1.0)[i], j))),
    op("sort_descending", ANY, |a, _| a.sort_descending(0), entry(|a, _, i, j| a.get(ranking(&a.column(j), -1.0)[i], j))),
    op("argsort", ANY, |a, _| a.argsort(0), entry(|a, _, i, j| ranking(&a.column(j), 1.0)[i] as f64)),
    op("argsort_descending", ANY, |a, _| a.argsort_descending(0), entry(|a, _, i, j| ranking(&a.column(j), -1.0)[i] as f64)),
    op("top_k", ANY, |a, _| a.top_k(a.dim(1).min(3), -1).0, whole(|a, _| Host::from_fn([a.rows(), a.columns().min(3)], |[i, k]| a.get(i, ranking(&a.row(i), -1.0)[k])))),

    // Shapes.
    op("reshape", ANY, |a, _| a.reshape([a.dim(1), a.dim(0)]), whole(|a, _| Host { shape: vec![a.columns(), a.rows()], ..a.clone() })),
    op("flatten a transpose", ANY, |a, _| a.t().flatten(0, -1), whole(|a, _| Host::from_fn([a.values.len()], |[k]| a.get(k % a.rows(), k / a.rows())))),
    op("broadcast_to", ANY, |a, _| a.unsqueeze(1).broadcast_to([2, a.dim(0), 3, a.dim(1)]), whole(|a, _| Host::from_fn([2, a.rows(), 3, a.columns()], |[_, i, _, j]| a.get(i, j)))),
    op("permute a stack", ANY, |a, b| Tensor::stack([a, b], 0).permute([2, 0, 1]), whole(|a, b| Host::from_fn([a.columns(), 2, a.rows()], |[j, k, i]| [a, b][k].get(i, j)))),
    op("flip rows", ANY, |a, _| a.flip(0), entry(|a, _, i, j| a.get(a.rows() - 1 - i, j))),
    op("flip columns", NUMBER, |a, b| a.flip(-1) * b, entry(|a, b, i, j| a.get(i, a.columns() - 1 - j) * b.get(i, j))),
    op("concat rows", ANY, |a, b| Tensor::concat([a, b, a], 0), whole(|a, b| Host::from_fn([3 * a.rows(), a.columns()], |[i, j]| [a, b, a][i / a.rows()].get(i % a.rows(), j)))),
    op("concat and split", NUMBER, |a, b| { let [a, b] = Tensor::concat([a, b], 1).square().split_even(1); a - b }, zip(|a, b| a * a - b * b)),
    op("pad", NUMBER, |a, _| a.pad(1, [2, 1], 7), whole(|a, _| Host::from_fn([a.rows(), a.columns() + 3], |[i, j]| *a.row(i).get(j.wrapping_sub(2)).unwrap_or(&7.0)))),

    // Indexing.
    op("at an integer", ANY, |a, _| a.at((.., -1)), per_row(|xs| xs[xs.len() - 1])).nonempty(),
    op("at ranges", ANY, |a, _| a.at((1.., ..-1)), whole(|a, _| Host::from_fn([a.rows() - 1, a.columns() - 1], |[i, j]| a.get(i + 1, j)))).nonempty(),
    op("at a scalar tensor", ANY, |a, _| a.at(row_hops(a).at(0)), per_column(|xs| xs[hop(0, xs.len())])).nonempty(),
    op("at rows", ANY, |a, _| a.at(row_hops(a)), entry(|a, _, i, j| a.get(hop(i, a.rows()), j))),
    op("at points", ANY, |a, _| a.at((row_hops(a).unsqueeze(1), column_hops(a))), entry(|a, _, i, j| a.get(hop(i, a.rows()), hop(j, a.columns())))),
    op("take columns", ANY, |a, _| a.take(column_hops(a), -1), entry(|a, _, i, j| a.get(i, hop(j, a.columns())))),
    op("take_along", ANY, |a, _| a.take_along(labels(a).unsqueeze(1), 1), whole(|a, _| Host::from_fn([a.rows(), 1], |[i, _]| a.get(i, hop(i, a.columns()))))).nonempty(),
    op("set_at a block", ANY, |a, b| a.set_at((1.., 0), b.at((1.., -1))), entry(|a, b, i, j| if i > 0 && j == 0 { b.get(i, b.columns() - 1) } else { a.get(i, j) })).nonempty(),
    op("add_at a block", NUMBER, |a, b| a.add_at(..-1, b.at(0)), entry(|a, b, i, j| a.get(i, j) + if i + 1 < a.rows() { b.get(0, j) } else { 0.0 })).nonempty(),
    op("set_at rows", ANY, |a, b| a.set_at(row_hops(a), b), entry(|a, b, i, j| sources(i, a.rows(), a.rows()).last().map_or(a.get(i, j), |i| b.get(i, j)))),
    op("add_at columns", NUMBER, |a, b| a.add_at((.., column_hops(a)), b), entry(|a, b, i, j| sources(j, a.columns(), a.columns()).fold(a.get(i, j), |sum, j| sum + b.get(i, j)))),
    op("set_at points", ANY, |a, b| a.set_at((Tensor::arange(a.dim(0)).to(a.device()), labels(a)), b.at((.., 0))), entry(|a, b, i, j| if j == hop(i, a.columns()) { b.get(i, 0) } else { a.get(i, j) })).nonempty(),

    // Matrix products.
    op("matmul by a transpose", NUMBER, |a, b| a.matmul(b.t()), whole(|a, b| Host::from_fn([a.rows(); 2], |[i, j]| dot(&a.row(i), &b.row(j))))).on(UNIT),
    op("matmul of a transpose", FLOAT, |a, b| a.t().matmul(b), whole(|a, b| Host::from_fn([a.columns(); 2], |[i, j]| dot(&a.column(i), &b.column(j))))).on(UNIT),
    op("matmul of flips", FLOAT, |a, b| a.flip(1).matmul(b.flip(1).t()), whole(|a, b| Host::from_fn([a.rows(); 2], |[i, j]| dot(&a.row(i), &b.row(j))))).on(UNIT),
    op("matmul by a vector", NUMBER, |a, b| a.matmul(b.at(0)), whole(|a, b| Host::from_fn([a.rows()], |[i]| dot(&a.row(i), &b.row(0))))).on(UNIT).nonempty(),
    op("matmul of a vector", NUMBER, |a, b| a.at((.., 0)).matmul(b), whole(|a, b| Host::from_fn([a.columns()], |[j]| dot(&a.column(0), &b.column(j))))).on(UNIT).nonempty(),
    op("matmul of vectors", NUMBER, |a, b| a.at(0).matmul(b.at(0)), whole(|a, b| Host::from_fn([], |[]| dot(&a.row(0), &b.row(0))))).on(UNIT).nonempty(),
    op("matmul of batches", NUMBER, |a, b| a.unsqueeze(1).matmul(b.unsqueeze(2)), whole(|a, b| Host::from_fn([a.rows(), 1, 1], |[i, ..]| dot(&a.row(i), &b.row(i))))).on(UNIT),
    op("matmul of a batch", FLOAT, |a, b| Tensor::stack([a, b], 0).matmul(b.t()), whole(|a, b| Host::from_fn([2, a.rows(), a.rows()], |[k, i, j]| dot(&[a, b][k].row(i), &b.row(j))))).on(UNIT),
    op("matmul by a batch", FLOAT, |a, b| a.matmul(Tensor::stack([a, b], 0).t()), whole(|a, b| Host::from_fn([2, a.rows(), a.rows()], |[k, i, j]| dot(&a.row(i), &[a, b][k].row(j))))).on(UNIT),
    op("matmul under select", FLOAT, |a, b| { let y = a.matmul(b.t()); y.gt(0).select(&y, 0) }, whole(|a, b| Host::from_fn([a.rows(); 2], |[i, j]| dot(&a.row(i), &b.row(j)).max(0.0)))).on(UNIT),

    // Diagonals, triangles and `einsum`.
    op("diagonal", ANY, |a, _| a.diagonal(0, 0, 1), whole(|a, _| Host::from_fn([a.rows().min(a.columns())], |[i]| a.get(i, i)))),
    op("diagonal above", ANY, |a, _| a.diagonal(2, -2, -1), whole(|a, _| Host::from_fn([a.rows().min(a.columns().saturating_sub(2))], |[i]| a.get(i, i + 2)))),
    op("diagonal of outer axes", FLOAT, |a, b| Tensor::stack([a, b], 1).diagonal(-1, 2, 0), whole(|a, b| Host::from_fn([2, a.rows().min(a.columns().saturating_sub(1))], |[k, i]| [a, b][k].get(i, i + 1)))),
    op("tril", ANY, |a, _| a.tril(1), entry(|a, _, i, j| if j <= i + 1 { a.get(i, j) } else { 0.0 })),
    op("triu", ANY, |a, _| a.triu(-1), entry(|a, _, i, j| if j + 1 >= i { a.get(i, j) } else { 0.0 })),
    op("einsum of rows", NUMBER, |a, b| Tensor::einsum("...j,...j", [a, b]), whole(|a, b| Host::from_fn([a.rows()], |[i]| dot(&a.row(i), &b.row(i))))).on(UNIT),
    op("einsum of three", FLOAT, |a, b| Tensor::einsum("ij,kj,kl->ki", [a, b, a]) / a.dim(1).max(1), whole(|a, b| Host::from_fn([a.rows(); 2], |[k, i]| dot(&a.row(i), &b.row(k)) * sum(&a.row(k)) / a.columns().max(1) as f64))).on(UNIT),

    // Factorisations and solves. Those of 3 or 4 rows are unrolled, and those of 8 or 9 are not.
    op("cholesky, tiny", FLOAT, |a, b| dominant(a, b, 3).cholesky(), whole(|a, b| cholesky(a, b, 3))).nonempty(),
    op("solve_triangular lower, tiny", FLOAT, |a, b| dominant(a, b, 3).solve_triangular(cycled(b, [3, 2]), Triangle::Lower), whole(|a, b| solutions(a, b, |a, b| dominant(a, b, 3).tril(0)))).nonempty(),
    op("solve_triangular upper, tiny", FLOAT, |a, b| dominant(a, b, 3).solve_triangular(cycled(b, [3, 2]), Triangle::Upper), whole(|a, b| solutions(a, b, |a, b| dominant(a, b, 3).triu(0)))).nonempty(),
    op("solve, tiny", FLOAT, |a, b| rotated(a, b, 3).solve(cycled(b, [3, 2])), whole(|a, b| solutions(a, b, |a, b| rotated(a, b, 3)))).nonempty(),
    op("slogdet, tiny", FLOAT, |a, b| { let (sign, ln) = rotated(a, b, 4).slogdet(); sign * ln }, whole(|a, b| signed_ln_determinants(a, b, 4))).nonempty(),
    op("cholesky, large", FLOAT, |a, b| dominant(a, b, 9).cholesky(), whole(|a, b| cholesky(a, b, 9))).nonempty(),
    op("solve_triangular lower, large", FLOAT, |a, b| dominant(a, b, 9).solve_triangular(cycled(b, [9, 2]), Triangle::Lower), whole(|a, b| solutions(a, b, |a, b| dominant(a, b, 9).tril(0)))).nonempty(),
    op("solve_triangular upper, large", FLOAT, |a, b| dominant(a, b, 9).solve_triangular(cycled(b, [9, 2]), Triangle::Upper), whole(|a, b| solutions(a, b, |a, b| dominant(a, b, 9).triu(0)))).nonempty(),
    op("solve, large", FLOAT, |a, b| rotated(a, b, 9).solve(cycled(b, [9, 2])), whole(|a, b| solutions(a, b, |a, b| rotated(a, b, 9)))).nonempty(),
    op("slogdet, large", FLOAT, |a, b| { let (sign, ln) = rotated(a, b, 8).slogdet(); sign * ln }, whole(|a, b| signed_ln_determinants(a, b, 8))).nonempty(),
]);
