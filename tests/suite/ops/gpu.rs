//! Every operation in the table on a GPU, against the CPU. Each kernel takes a compilation, so the
//! layouts and element types go round from line to line.

use super::*;
use crate::gpu::gpu;

fn variety(line: usize, case: &Case) -> (Layout, DType) {
    (Layout::ALL[line % 3], case.dtypes[line / 3 % case.dtypes.len()])
}

#[track_caller]
fn assert_as_on_the_cpu(case: &Case, pair: &Pair, f: impl Fn(&Pair) -> Tensor) {
    let (got, what) =
        (f(&pair.to(gpu())), format!("{} of {}{:?}", case.name, pair.0.dtype(), pair.0.shape()));
    assert!(got.device() == gpu() || got.rank() == 0, "{what}");
    assert_same(&got, &f(pair), &what);
}

#[test]
fn eager_operations_match_the_cpu() {
    each_case(|line, case| {
        let (layout, dtype) = variety(line, case);
        for size in [[5, 37], EMPTY[line % 2]].into_iter().take(1 + usize::from(case.takes_empty)) {
            assert_as_on_the_cpu(case, &layout.draw(case, dtype, size), |pair| {
                eager(line, layout, pair)
            });
        }
    });
}

#[test]
fn compiled_operations_match_the_cpu() {
    each_case(|line, case| {
        let (layout, dtype) = variety(line + 1, case);
        let small = (Layout::Dense, case.dtypes[0], SMALL[line % 4]);
        for (layout, dtype, size) in [small, (layout, dtype, LARGE)] {
            assert_as_on_the_cpu(case, &layout.draw(case, dtype, size), |pair| {
                compiled(line, layout, pair)
            });
        }
    });
}

#[test]
fn gradients_match_the_cpu() {
    each_float_case(|line, case| {
        let layout = variety(line + 2, case).0;
        let both = |pair: &Pair| Tree::flatten(&slope(line, layout, pair));
        assert_as_on_the_cpu(case, &layout.draw(case, DType::F64, [24, 45]), both);
    });
}
