//! Linear algebra: values from NumPy, batches, failures, and `einsum` against its definition.

use tracewright::ErrorKind::{Arithmetic, DType as Type, Shape};
use tracewright::prelude::*;

use crate::expect::*;

/// A size that is unrolled, and one that is not.
const SIZES: [usize; 2] = [3, 8];

fn matrix(n: usize) -> Tensor {
    (Tensor::arange(n * n).cast(DType::F64).square() * 0.37 + 1).sin().reshape([n, n])
}

fn eye(n: usize) -> Tensor {
    Tensor::eye(n).cast(DType::F64)
}

fn definite(n: usize) -> Tensor {
    matrix(n).matmul(matrix(n).t()) + eye(n)
}

/// Checks `f(x)` run eagerly, and compiled.
#[track_caller]
fn assert_gives(f: impl Fn(&Tensor) -> Tensor, x: &Tensor, wanted: &Tensor) {
    assert_same(&f(x), wanted);
    assert_same(&vjp(&f, x).0, wanted);
}

#[test]
fn values_match_numpy() {
    // `slogdet`, the ends of the solution for `0..n`, and the ends of the factor's last row.
    #[rustfmt::skip]
    let known = [
        (3, [-1.0, 0.5130590556202753, 0.9410014386692636, -2.1250574956125106, 0.47554233493420445, 1.4088926139135023]),
        (8, [-1.0, 1.512268364281732, 1.2783572323756338, -3.055521312633428, -0.5452014215492798, 2.0172346291744914]),
        (40, [1.0, 41.898706242354564, 104.32897720769883, 83.31870511008759, 0.24532538133270776, 2.383056764125043]),
    ];
    for (n, wanted) in known {
        let summary = |a: &Tensor| {
            let ((sign, ln), x) = (a.slogdet(), a.solve(Tensor::arange(n)));
            let row = (a.matmul(a.t()) + eye(n)).cholesky().at(-1);
            Tensor::stack([sign, ln, x.at(0), x.at(-1), row.at(0), row.at(-1)], 0)
        };
        assert_gives(summary, &matrix(n), &vector(&wanted));
    }
}

#[test]
fn factors_and_solutions_multiply_back_at_every_size() {
    for n in (0..=8).chain([150]) {
        let (a, b) = (definite(n), sample(&[n, 3], 1));
        let unread = |a: &Tensor| a.tril(0) + a.full_like(f64::NAN).triu(1);
        assert_gives(|a| a.matmul(a.solve(&b)), &a.flip(0), &b);
        assert_gives(|a| unread(a).cholesky().matmul(a.cholesky().t()), &a, &a);
        let l = a.cholesky();
        assert_gives(|l| l.matmul(unread(l).solve_triangular(&b, Triangle::Lower)), &l, &b);
        let upper = |l: &Tensor| l.t().matmul(unread(l).t().solve_triangular(&b, Triangle::Upper));
        assert_gives(upper, &l, &b);
        assert_gives(|a| a.slogdet().1, &a, &(2 * l.diagonal(0, 0, 1).ln().sum()));
        assert_same(&grad(|a| a.slogdet().1, &a), &a.solve(eye(n)).t());
    }
}

#[test]
fn batches_broadcast() {
    let shapes: [(&[usize], &[usize]); 6] =
        [(&[], &[2, 3]), (&[1], &[3]), (&[2, 1], &[3]), (&[2], &[]), (&[0], &[1]), (&[], &[0])];
    for (n, (left, right)) in SIZES.into_iter().flat_map(|n| shapes.map(|pair| (n, pair))) {
        let a = sample(&[left, &[n, n]].concat(), 0) + matrix(n) + n as i64 * eye(n);
        for columns in [0, 2] {
            let b = sample(&[right, &[n, columns]].concat(), 1);
            let wide = b.broadcast_to(a.matmul(&b).shape());
            assert_gives(|a| a.matmul(a.solve(&b)), &a, &wide);
            assert_gives(|a| a.triu(0).matmul(a.solve_triangular(&b, Triangle::Upper)), &a, &wide);
            // `a (a⁻¹ b)` does not depend on `a`.
            assert_same(&grad(|a| a.matmul(a.solve(&b)).sin().sum(), &a), &a.zeros_like());
        }
        let v = sample(&[n], 2);
        assert_same(&a.solve(&v), &a.solve(v.unsqueeze(-1)).squeeze(-1));
        assert_eq!((a.slogdet().0.shape(), a.cholesky().shape()), (left, a.shape()));
    }
}

#[test]
fn a_large_batch_matches_its_matrices_one_by_one() {
    let all = sample(&[301, 8, 8], 0) + 9 * eye(8);
    let f = |a: &Tensor| a.cholesky().solve(a).cumsum(-1).sort(-2);
    assert_gives(f, &all, &Tensor::stack((0..301).map(|i| f(&all.at(i))), 0));
}

#[model]
fn each_side(a: &Tensor, sides: &Tensor) -> Tensor {
    vmap(|b| a.solve_triangular(b, Triangle::Lower), sides)
}

#[test]
fn lanes_that_share_a_matrix_are_one_wide_system() {
    let (a, sides) = (definite(8), sample(&[5, 8, 2], 0));
    assert_same(&a.tril(0).matmul(each_side(&a, &sides)), &sides);
    let text = each_side::graph(&a, &sides).optimised().to_string();
    assert!(text.contains("f64[8, 10] = solve_triangular"), "{text}");
}

#[model]
fn whitened(start: &Tensor, xs: &Tensor) -> Tensor {
    let mut state = start.clone();
    for x in scan(xs) {
        state = (x + 40.0 * eye(8)).solve_triangular(state.cumsum(-1), Triangle::Upper) + x;
    }
    state
}

#[test]
fn a_loop_over_a_batch_of_systems_is_cut_into_blocks() {
    let (start, xs) = (sample(&[32, 8, 8], 0), sample(&[5, 32, 8, 8], 1));
    let text = whitened::graph(&start, &xs).optimised().to_string();
    assert!(text.contains("f64[16, 8, 8] = solve_triangular"), "{text}");
    assert_same(&whitened(&start, &xs), &tracewright::__private::plainly(|| whitened(&start, &xs)));
}

#[test]
fn third_derivatives_are_right() {
    for n in SIZES {
        // Along `t a`, each is `ln t` plus a constant, whose third derivative at 1/2 is 16.
        let (a, b) = (definite(n), sample(&[n], 0));
        let functions: [&dyn Fn(&Tensor) -> Tensor; 3] =
            [&|t| (t * &a).slogdet().1 / n, &|t| 2 * (t * &a).cholesky().norm().ln(), &|t| {
                -(t * &a).solve(&b).norm().ln()
            }];
        for f in functions {
            let second = |t: &Tensor| jvp(|t| grad(f, t), t, &t.ones_like()).1.sum();
            assert_same(&grad(second, &vector(&[0.5])), &vector(&[16.0]));
        }
    }
}

#[test]
fn a_system_that_is_not_selected_keeps_its_nan_out_of_the_gradient() {
    let solvers: [fn(&Tensor, &Tensor) -> Tensor; 4] = [
        |a, b| a.solve(b),
        |a, b| a.solve_triangular(b, Triangle::Lower),
        |a, b| a.solve_triangular(b, Triangle::Upper),
        |a, b| a.slogdet().1.unsqueeze(-1) * b,
    ];
    for (n, solver) in SIZES.into_iter().flat_map(|n| solvers.map(|solver| (n, solver))) {
        let (good, b) = (definite(n), sample(&[n], 0));
        let both = Tensor::stack([&good, &good.set_at((1, 1), f64::NAN)], 0);
        let first = Tensor::from([[true], [false]]);
        let (da, db) = grad(|(a, b)| solver(a, b).sum(), &(good, b.clone()));
        let wanted = (Tensor::stack([&da, &da.zeros_like()], 0), db);
        on_both_paths(|| {
            let masked = |(a, b): &(Tensor, Tensor)| first.select(solver(a, b), 0).sum();
            assert_same(&grad(masked, &(both.clone(), b.clone())), &wanted);
        });
    }
}

#[test]
fn a_matrix_with_no_factors_is_an_error_at_the_users_line() {
    for n in SIZES {
        let b = sample(&[n], 0);
        for corner in [-1.0, 0.0, f64::NAN, f64::INFINITY] {
            let a = Tensor::stack([eye(n), eye(n).set_at((-1, -1), corner)], 0);
            let words = ["`cholesky`", "not positive definite"];
            assert_fails(Arithmetic, &words, || a.cholesky());
            assert_fails(Arithmetic, &words, || grad(|a| a.cholesky().sum(), &a));
        }
        let singular = matrix(n).set_at((.., 1), 0);
        assert_fails(Arithmetic, &["`solve`", "singular"], || singular.solve(&b));
        assert_fails(Arithmetic, &["singular"], || grad(|b| singular.solve(b).sum(), &b));
        let (sign, ln) = singular.slogdet();
        assert_values(&Tensor::stack([sign, ln], 0), &[0.0, f64::NEG_INFINITY]);
        assert_same(&grad(|a| a.slogdet().1, &singular), &singular.zeros_like());
        let (sign, ln) = singular.set_at((-1, 1), f64::NAN).slogdet();
        assert!((sign.is_nan() & ln.is_nan()).item::<bool>());
    }
}

#[model]
fn guarded(a: &Tensor) -> Tensor {
    if a.at((0, 0)) > 0.0 { a.cholesky().sum() + a.solve(a.at(0).sin()).sum() } else { a.sum() }
}

#[test]
fn a_lane_or_branch_that_is_not_taken_cannot_fail() {
    for n in SIZES {
        let (good, bad) = (definite(n), eye(n).zeros_like());
        let slopes = Tensor::stack([bad.ones_like(), guarded::grad(&good)], 0);
        on_both_paths(|| {
            let total = |all: &Tensor| vmap(guarded, all).sum();
            assert_same(&guarded::grad(&bad), &bad.ones_like());
            let both = Tensor::stack([&bad, &good], 0);
            assert_same(&value_and_grad(total, &both), &(guarded(&good), slopes.clone()));
            assert_values(&total(&Tensor::stack([&bad, &bad], 0)), &[0.0]);
            let taken = Tensor::stack([good.clone(), bad.set_at((0, 0), 1)], 0);
            assert!(catch(|| total(&taken)).is_err_and(|error| error.kind() == Arithmetic));
        });
    }
}

#[test]
fn shape_errors_name_the_shapes() {
    let (wide, square) = (Tensor::ones([2, 3]), Tensor::ones([4, 3, 3]));
    assert_fails(Shape, &["`cholesky`", "square", "f32[2, 3]"], || wide.cholesky());
    assert_fails(Shape, &["`slogdet`", "square", "f32[3]"], || wide.at(0).slogdet());
    assert_fails(Shape, &["`solve`", "square", "[2, 3]", "[4, 3, 3]"], || wide.solve(&square));
    assert_fails(Shape, &["[4, 3, 3]", "[2, 3]", "unsqueeze"], || square.solve(&wide));
    assert_fails(Shape, &["`solve_triangular`", "[4, 3, 3]", "[2, 3, 1]", "broadcast"], || {
        square.solve_triangular(wide.unsqueeze(-1), Triangle::Lower)
    });
    assert_fails(Type, &["`solve`", "f32[4, 3, 3]", "f64[3]"], || square.solve(sample(&[3], 0)));
    assert_fails(Shape, &["`tril`", "two axes", "f32[3]"], || wide.at(0).tril(0));
    assert_fails(Shape, &["`diagonal`", "twice"], || wide.diagonal(0, 1, -1));
    assert_fails(Shape, &["`top_k`", "4 elements", "f32[2, 3]"], || wide.top_k(4, 1));
    for (subscripts, reason) in [
        ("ij", "subscripts for 1 operands"),
        ("ij,k", "`k` names 1 axes, but its operand is [2, 3]"),
        ("ij,jk", "`j` has extents 3 and 2"),
        ("ii,jk", "`i` has extents 2 and 3"),
        ("ij,ij->k", "`k` is in the output but in no operand"),
        ("ij,ij->ii", "`i` is in the output twice"),
        ("...j,ij->j", "the output needs `...`"),
        ("i2,ij", "`2` in `i2`"),
        ("..j,ij", "`.` in `..j`"),
    ] {
        let words = ["`einsum`", "f32[2, 3] and f32[2, 3]", reason];
        assert_fails(Shape, &words, || Tensor::einsum(subscripts, [&wide, &wide]));
    }
}

#[test]
fn a_diagonal_becomes_the_last_axis() {
    let x = Tensor::arange(12).reshape([2, 2, 3]);
    let [main, above, none] = [0, 1, isize::MIN].map(|offset| x.diagonal(offset, 0, 1));
    assert_eq!([main.shape(), above.shape(), none.shape()], [[3, 2], [3, 1], [3, 0]]);
    assert_values(&main, &[0.0, 9.0, 1.0, 10.0, 2.0, 11.0]);
    assert_values(&above, &[3.0, 4.0, 5.0]);
}

/// `einsum` by its definition, for subscripts with an output and no `...`.
fn sum_of_products(subscripts: &str, operands: &[Tensor]) -> Tensor {
    let (inputs, output) = subscripts.split_once("->").unwrap();
    let terms = Vec::from_iter(inputs.split(',').zip(operands));
    let mut extents = std::collections::BTreeMap::new();
    for (letter, &extent) in terms.iter().flat_map(|(term, x)| term.chars().zip(x.shape())) {
        extents.entry(letter).and_modify(|n| *n = extent.max(*n)).or_insert(extent);
    }
    let shape = Vec::from_iter(output.chars().map(|letter| extents[&letter]));
    let mut sums = vec![0.0; shape.iter().product()];
    for point in 0..extents.values().product() {
        let index = |letter| point / extents.range(..letter).map(|e| e.1).product::<usize>();
        let flat = |term: &str, shape: &[usize]| {
            term.chars().zip(shape).fold(0, |at, (letter, n)| at * n + index(letter) % n)
        };
        let factors = terms.iter().map(|(term, x)| x.to_vec::<f64>()[flat(term, x.shape())]);
        sums[flat(output, &shape)] += factors.product::<f64>();
    }
    Tensor::from_vec(sums, shape)
}

#[test]
fn einsum_matches_its_definition() {
    let cases: [(&str, &str, &[&[usize]]); 13] = [
        ("ji", "ji->ij", &[&[2, 3]]),
        ("ii", "ii->", &[&[3, 3]]),
        ("ijiki->ki", "ijiki->ki", &[&[2, 3, 2, 4, 2]]),
        ("b,A", "b,A->Ab", &[&[2], &[3]]),
        (",i", ",i->i", &[&[], &[3]]),
        ("ij, jk", "ij,jk->ik", &[&[2, 3], &[3, 4]]),
        ("ij,jk", "ij,jk->ik", &[&[2, 0], &[0, 4]]),
        ("ij,jk", "ij,jk->ik", &[&[2, 1], &[3, 4]]),
        ("...ij,...jk", "abij,bjk->abik", &[&[2, 1, 2, 3], &[4, 3, 2]]),
        ("i...j,j->...i", "iabj,j->abi", &[&[2, 3, 4, 2], &[2]]),
        ("bi,bi,bi->b", "bi,bi,bi->b", &[&[2, 3], &[2, 3], &[1, 3]]),
        ("ab,cd,bc,de", "ab,cd,bc,de->ae", &[&[2, 3], &[4, 2], &[3, 4], &[2, 3]]),
        ("iij,jkk,l->ki", "iij,jkk,l->ki", &[&[2, 2, 3], &[3, 4, 4], &[2]]),
    ];
    for (subscripts, explicit, shapes) in cases {
        let operands = Vec::from_iter(shapes.iter().zip(0..).map(|(shape, i)| sample(shape, i)));
        let wanted = sum_of_products(explicit, &operands);
        assert_same(&Tensor::einsum(subscripts, &operands), &wanted);
        assert_same(&vjp(|xs| Tensor::einsum(subscripts, xs), &operands).0, &wanted);
    }
}
