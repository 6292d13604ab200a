//! Forward mode and batching of every operation in the table.

use super::*;

#[test]
fn tangents_match_finite_differences() {
    each_float_case(|line, case| {
        for (size, layout) in with_layouts([3, 4]) {
            let pair = layout.draw(case, DType::F64, size);
            let direction = (pair.0.randn_like(), pair.1.randn_like());
            let f = |pair: &Pair| eager(line, layout, pair).cast(DType::F64);
            let (got, wanted) = (jvp(f, &pair, &direction).1, difference(f, &pair, &direction));
            let what = format!("{} of {layout:?}", case.name);
            assert_near(&Host::of(&got), &wanted, TRUNCATION, &what);
        }
    });
}

/// Compares `vmap` of `f` with one lane at a time, for each choice of operands to batch.
fn check_lanes(case: &Case, dtype: DType, lanes: usize, f: impl Fn(&Tensor, &Tensor) -> Tensor) {
    let (a, b): (Vec<_>, Vec<_>) =
        (0..lanes).map(|_| Layout::Dense.draw(case, dtype, [3, 4])).unzip();
    let (all_a, all_b) = (Tensor::stack(&a, 0), Tensor::stack(&b, 0));
    for (batched, got, [i, j]) in [
        ("both", vmap(&f, (&all_a, &all_b)), [1, 1]),
        ("the first", vmap(|a| f(a, &b[0]), &all_a), [1, 0]),
        ("the second", vmap(|b| f(&a[0], b), &all_b), [0, 1]),
    ] {
        let wanted = Tensor::stack((0..lanes).map(|lane| f(&a[i * lane], &b[j * lane])), 0);
        assert_same(&got, &wanted, &format!("{} of {dtype}, batching {batched}", case.name));
    }
}

#[test]
fn vmap_matches_a_loop_over_lanes() {
    each_case(|_, case| case.dtypes.iter().for_each(|&dtype| check_lanes(case, dtype, 5, case.f)));
}

#[test]
fn vmap_of_a_gradient_matches_a_loop_over_lanes() {
    each_float_case(|line, case| {
        let f = |a: &Tensor, b: &Tensor| slope(line, Layout::Dense, &(a.clone(), b.clone()));
        check_lanes(case, DType::F64, 2, |a, b| f(a, b).flatten());
    });
}

#[test]
fn vmap_takes_no_lanes() {
    each_case(|line, case| {
        let pair = Layout::Dense.draw(case, case.dtypes[0], [3, 4]);
        let f = |pair: &Pair| eager(line, Layout::Dense, pair);
        let got = vmap(f, &pair.map(|x| x.unsqueeze(0).at(..0)));
        assert_eq!(got.shape(), [&[0], f(&pair).shape()].concat(), "{}", case.name);
    });
}
