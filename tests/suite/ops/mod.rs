//! Every operation in [`TABLE`], put through every check here.
//!
//! A new operation is a line of the table. A new transform is one more test that calls `each_case`.

#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;
mod host;
mod systems;
mod table;
mod transforms;

use std::panic::{AssertUnwindSafe, catch_unwind};

use tracewright::__private::plainly;
use tracewright::prelude::*;

use host::Host;
use table::{Case, TABLE};

/// Two operands, before [`Layout::view`].
type Pair = (Tensor, Tensor);

const EMPTY: [[usize; 2]; 2] = [[0, 3], [3, 0]];
/// One element, less than a vector, and lengths that leave part of a vector or block over.
const SMALL: [[usize; 2]; 4] = [[1, 1], [3, 4], [17, 1], [5, 131]];
/// Enough for several tiles and threads.
const LARGE: [usize; 2] = [137, 263];

/// How the operands reach the operation.
#[derive(Clone, Copy, Debug, Tree)]
enum Layout {
    Dense,
    Transposed,
    /// A column and a row, each repeated.
    Broadcast,
}

impl Layout {
    const ALL: [Self; 3] = [Self::Dense, Self::Transposed, Self::Broadcast];

    fn draw(self, case: &Case, dtype: DType, [m, n]: [usize; 2]) -> Pair {
        let [a, b] = match self {
            Self::Dense => [[m, n]; 2],
            Self::Transposed => [[n, m]; 2],
            Self::Broadcast => [[m, 1], [1, n]],
        };
        let (a, b) = (draw(case, dtype, &a), draw(case, dtype, &b));
        // The second operand may be a divisor.
        (a, if dtype.is_int() { b.equal(0).select(1, b) } else { b })
    }

    fn view(self, (a, b): &Pair) -> Pair {
        let shape = [a.dim(0), b.dim(1)];
        match self {
            Self::Dense => (a.clone(), b.clone()),
            Self::Transposed => (a.t(), b.t()),
            Self::Broadcast => (a.broadcast_to(shape), b.broadcast_to(shape)),
        }
    }
}

fn draw(case: &Case, dtype: DType, shape: &[usize]) -> Tensor {
    let unit = Tensor::zeros(shape).cast(DType::F64).rand_like();
    let values = case.domain.start + (case.domain.end - case.domain.start) * &unit;
    match dtype {
        DType::F32 | DType::F64 => values.cast(dtype),
        DType::Bool => unit.lt(0.5),
        _ => (4 * values).cast(DType::I64).cast(dtype),
    }
}

/// Runs `check` on each case and its line, with fixed random numbers, and lists all that fail.
fn each_case(check: impl Fn(usize, &Case)) {
    let fails = |&(line, case): &(usize, &Case)| {
        seed(0);
        catch_unwind(AssertUnwindSafe(|| check(line, case))).is_err()
    };
    let failed: Vec<_> =
        TABLE.iter().enumerate().filter(fails).map(|(_, case)| case.name).collect();
    assert!(failed.is_empty(), "failed: {failed:?}");
}

/// The same, for the cases that have derivatives.
fn each_float_case(check: impl Fn(usize, &Case)) {
    each_case(|line, case| {
        if case.dtypes.contains(&DType::F64) {
            check(line, case);
        }
    });
}

fn small_sizes(case: &Case) -> impl Iterator<Item = [usize; 2]> {
    EMPTY.into_iter().filter(|_| case.takes_empty).chain(SMALL)
}

fn with_layouts(size: [usize; 2]) -> [([usize; 2], Layout); 3] {
    Layout::ALL.map(|layout| (size, layout))
}

/// The error that rounding may leave, relative to the larger of 1 and the right value.
fn rounding(dtype: DType) -> f64 {
    match dtype {
        DType::F32 => 2e-5,
        DType::F64 => 1e-11,
        _ => 0.0,
    }
}

#[track_caller]
fn assert_near(got: &Host, wanted: &Host, tolerance: f64, what: &str) {
    assert_eq!(got.shape, wanted.shape, "{what}");
    for (at, (&got, &wanted)) in got.values.iter().zip(&wanted.values).enumerate() {
        let near = wanted.is_finite() && (got - wanted).abs() <= tolerance * wanted.abs().max(1.0);
        let same = got == wanted || (got.is_nan() && wanted.is_nan());
        assert!(near || same, "{what}: element {at} is {got}, not {wanted}");
    }
}

#[track_caller]
fn assert_same(got: &Tensor, wanted: &Tensor, what: &str) {
    assert_eq!(got.dtype(), wanted.dtype(), "{what}");
    assert_near(&Host::of(got), &Host::of(wanted), rounding(wanted.dtype()), what);
}

fn eager(line: usize, layout: Layout, pair: &Pair) -> Tensor {
    let (a, b) = layout.view(pair);
    (TABLE[line].f)(&a, &b)
}

#[model]
fn compiled(line: usize, layout: Layout, pair: &Pair) -> Tensor {
    eager(line, layout, pair)
}

#[test]
fn eager_matches_the_host() {
    each_case(|line, case| {
        // The host's numbers do not wrap, and those of u8 nearly always do.
        for &dtype in case.dtypes.iter().filter(|&&dtype| dtype != DType::U8) {
            for (size, layout) in small_sizes(case).flat_map(with_layouts) {
                let pair = layout.draw(case, dtype, size);
                let (got, (a, b)) = (eager(line, layout, &pair), layout.view(&pair));
                let wanted = (case.reference)(&Host::of(&a), &Host::of(&b));
                if dtype.is_float() || wanted.values.iter().all(|x| x.abs() < 1e15 || x.is_nan()) {
                    let what = format!("{} of {layout:?} {dtype}{size:?}", case.name);
                    let tolerance = rounding(dtype).max(rounding(got.dtype()));
                    assert_near(&Host::of(&got), &wanted, tolerance, &what);
                }
            }
        }
    });
}

fn check_compiled(line: usize, layout: Layout, dtype: DType, size: [usize; 2]) {
    let pair = layout.draw(&TABLE[line], dtype, size);
    let what = format!("{} of {layout:?} {dtype}{size:?}", TABLE[line].name);
    assert_same(&compiled(line, layout, &pair), &eager(line, layout, &pair), &what);
}

#[test]
fn compiled_matches_eager() {
    each_case(|line, case| {
        for (size, layout) in small_sizes(case).flat_map(with_layouts) {
            case.dtypes.iter().for_each(|&dtype| check_compiled(line, layout, dtype, size));
        }
    });
}

#[test]
fn compiled_matches_eager_on_large_operands() {
    each_case(|line, case| {
        check_compiled(line, Layout::Dense, case.dtypes[0], LARGE);
        check_compiled(line, Layout::Transposed, case.dtypes[1 % case.dtypes.len()], LARGE);
        check_compiled(line, Layout::Broadcast, case.dtypes[2 % case.dtypes.len()], LARGE);
    });
}

#[test]
fn compiled_matches_eager_on_nan_infinities_and_zeros() {
    let special =
        [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 200.0];
    each_float_case(|line, case| {
        for dtype in [DType::F32, DType::F64] {
            let values = Tensor::from(special).cast(dtype);
            let (a, b) = Layout::Broadcast.view(&(values.unsqueeze(1), values.unsqueeze(0)));
            for pair in [(a.clone(), b.clone()), (b, a)] {
                let (got, wanted) =
                    (compiled(line, Layout::Dense, &pair), eager(line, Layout::Dense, &pair));
                let what = format!("{} of {dtype}", case.name);
                assert_same(&got, &wanted, &what);
                // Only in a sum may the order decide the sign of a zero.
                if got.shape() == pair.0.shape()
                    && !case.name.contains("matmul")
                    && !case.name.contains("sum")
                {
                    let signs = |x: &Tensor| wanted.equal(0).select(x.recip().sign(), 0);
                    assert_same(&signs(&got), &signs(&wanted), &format!("sign of zero in {what}"));
                }
            }
        }
    });
}

/// A scalar that depends on each element of `y` in its own way, and not linearly.
fn loss(y: &Tensor) -> Tensor {
    let weights = Tensor::arange(y.elements()).cast(DType::F64).cos().reshape(y.shape());
    let y = y.cast(DType::F64);
    (weights * &y * (1.0 + 0.25 * y)).sum()
}

fn slope(line: usize, layout: Layout, pair: &Pair) -> Pair {
    grad(|pair| loss(&eager(line, layout, pair)), pair)
}

fn inner(a: &Pair, b: &Pair) -> Tensor {
    (&a.0 * &b.0).sum() + (&a.1 * &b.1).sum()
}

/// The central difference of `f` along `direction`.
fn difference(f: impl Fn(&Pair) -> Tensor, at: &Pair, direction: &Pair) -> Host {
    const STEP: f64 = 1e-6;
    let moved = |by: f64| f(&(&at.0 + by * &direction.0, &at.1 + by * &direction.1));
    Host::of(&((moved(STEP) - moved(-STEP)) / (2.0 * STEP)))
}

/// What a central difference is off by, at the most.
const TRUNCATION: f64 = 1e-6;

#[test]
fn gradients_match_finite_differences() {
    each_float_case(|line, case| {
        for (size, layout) in SMALL.into_iter().flat_map(with_layouts) {
            let pair = layout.draw(case, DType::F64, size);
            let direction = (pair.0.randn_like(), pair.1.randn_like());
            let wanted = difference(|pair| loss(&eager(line, layout, pair)), &pair, &direction);
            let got = Host::of(&inner(&slope(line, layout, &pair), &direction));
            assert_near(
                &got,
                &wanted,
                TRUNCATION,
                &format!("{} of {layout:?} {size:?}", case.name),
            );
        }
    });
}

#[test]
fn compiled_gradients_match_plain_ones_on_large_operands() {
    each_float_case(|line, case| {
        let pair = Layout::Dense.draw(case, DType::F64, [96, 67]);
        let slope = || slope(line, Layout::Dense, &pair);
        let (got, wanted) = (slope(), plainly(slope));
        assert_same(&got.0, &wanted.0, case.name);
        assert_same(&got.1, &wanted.1, case.name);
    });
}

#[test]
fn gradients_of_empty_operands_are_empty() {
    each_float_case(|line, case| {
        for size in EMPTY.into_iter().filter(|_| case.takes_empty) {
            let (a, b) = slope(line, Layout::Dense, &Layout::Dense.draw(case, DType::F64, size));
            assert_eq!([a.shape(), b.shape()], [size; 2]);
        }
    });
}

#[test]
fn second_derivatives_match_finite_differences() {
    let flat = |(a, b): Pair| Tensor::concat([a, b], 0);
    each_float_case(|line, case| {
        let pair = Layout::Dense.draw(case, DType::F64, [3, 4]);
        let direction = (pair.0.randn_like(), pair.1.randn_like());
        let slope = |pair: &Pair| slope(line, Layout::Dense, pair);
        let got = flat(grad(|pair| inner(&slope(pair), &direction), &pair));
        let wanted = difference(|pair| flat(slope(pair)), &pair, &direction);
        assert_near(&Host::of(&got), &wanted, TRUNCATION, case.name);
    });
}

/// Where in a loop the operation is. `Pair` is then a sequence of matrices, and one more matrix.
#[derive(Clone, Copy, Debug, Tree)]
enum Place {
    /// On the entry and the matrix, so that it can leave the loop.
    Sequence,
    /// On the carry, which starts as the matrix, and the entry.
    Carry,
}

/// The next carry, and the output of the step.
fn step(line: usize, place: Place, carry: &Tensor, x: &Tensor, matrix: &Tensor) -> Pair {
    let Case { f, domain, .. } = &TABLE[line];
    let y = match place {
        Place::Sequence => f(x, matrix),
        Place::Carry => f(carry, x),
    };
    let y = y.cast(DType::F64);
    // A stronger push, or a steeper wave, would make the loop chaotic, and magnify rounding errors at every step.
    let push = if y.shape() == carry.shape() { y.clone() } else { y.mean() / carry.dim(1) };
    let width = domain.end - domain.start;
    let angle = (carry + 0.1 * push) / (0.5 * width).max(1.0);
    (domain.start + width * (0.5 + 0.45 * angle.sin()), y)
}

#[model(inline)]
fn rolled(line: usize, place: Place, pair: &Pair) -> Tensor {
    let (mut carry, mut outputs) = (pair.1.clone(), Stack::new());
    for x in scan(&pair.0) {
        let (next, y) = step(line, place, &carry, &x, &pair.1);
        carry = next;
        outputs.push(&y);
    }
    loss(&carry) + loss(&outputs.finish())
}

fn unrolled(line: usize, place: Place, (xs, matrix): &Pair) -> Tensor {
    let (mut carry, mut outputs) = (matrix.clone(), Vec::new());
    for t in 0..xs.dim(0) {
        let (next, y) = step(line, place, &carry, &xs.at(t), matrix);
        carry = next;
        outputs.push(y);
    }
    loss(&carry) + loss(&Tensor::stack(outputs, 0))
}

fn check_scan(place: Place) {
    each_float_case(|line, case| {
        for [m, n] in [[3, 4], [24, 19]] {
            let pair = (draw(case, DType::F64, &[5, m, n]), draw(case, DType::F64, &[m, n]));
            let (value, got) = value_and_grad(|pair| rolled(line, place, pair), &pair);
            let (unrolled_value, wanted) =
                plainly(|| value_and_grad(|pair| unrolled(line, place, pair), &pair));
            let what = |part| format!("{} of {:?}: {part}", case.name, [m, n]);
            assert_same(&value, &unrolled_value, &what("value"));
            assert_same(&got.0, &wanted.0, &what("gradient for the sequence"));
            assert_same(&got.1, &wanted.1, &what("gradient for the matrix"));
        }
    });
}

#[test]
fn a_scan_with_the_operation_on_its_sequence_matches_the_unrolled_loop() {
    check_scan(Place::Sequence);
}

#[test]
fn a_scan_with_the_operation_on_its_carry_matches_the_unrolled_loop() {
    check_scan(Place::Carry);
}
