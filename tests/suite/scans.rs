//! `scan` and `fold`, against known values and against the same loops unrolled.

use tracewright::prelude::*;

use crate::expect::*;

#[model]
fn prefix_sums(#[grad] xs: &Tensor, #[grad] start: &Tensor) -> (Tensor, Tensor) {
    let (mut total, mut sums) = (start.clone(), Stack::new());
    for x in scan(xs) {
        total += x;
        sums.push(&total);
    }
    let sums = sums.finish();
    (sums.sum(), sums)
}

#[test]
fn prefix_sums_and_their_gradients() {
    on_both_paths(|| {
        let xs = vector(&[1.0, 2.0, 3.0, 4.0, 5.0]);
        let ((_, sums), (d_xs, d_start)) = prefix_sums::value_and_grad(&xs, &Tensor::from(0.0));
        assert_values(&sums, &[1.0, 3.0, 6.0, 10.0, 15.0]);
        assert_values(&d_xs, &[5.0, 4.0, 3.0, 2.0, 1.0]);
        assert_values(&d_start, &[5.0]);
    });
}

#[test]
fn zero_steps_leave_the_carry_and_an_empty_stack() {
    on_both_paths(|| {
        let (start, xs) = (vector(&[1.0, 2.0, 3.0]), sample(&[0, 3], 0));
        let run = |start: &Tensor| fold(start.clone(), &xs, |c, x| (&c * x, c));
        let (last, all) = run(&start);
        assert_same(&last, &start);
        assert_eq!(all.shape(), [0, 3]);
        assert_values(&grad(|start| run(start).0.sum(), &start), &[1.0; 3]);
    });
}

#[test]
fn a_captured_tensor_gets_a_gradient() {
    let xs = vector(&[1.0, 2.0, 3.0]);
    let total = |a: &Tensor| fold(Tensor::from(0.0), &xs, |c, x| (a * &c + &x, a * c + x)).1.sum();
    on_both_paths(|| assert_values(&grad(total, &Tensor::from(0.5)), &[4.0]));
}

#[test]
fn a_loop_has_a_third_derivative() {
    #[model]
    fn eighth_power(x: &Tensor) -> Tensor {
        let mut x = x.clone();
        for _ in scan(0..3) {
            x = x * x;
        }
        x
    }

    let third = |x: &Tensor| grad(|x| grad(eighth_power::grad, x), x);
    on_both_paths(|| assert_values(&third(&Tensor::from(0.5)), &[10.5]));
}

/// Checks the value, the gradient and a second derivative of `rolled` against `unrolled`.
#[track_caller]
fn assert_agree<X: Tree>(rolled: impl Fn(&X) -> Tensor, unrolled: impl Fn(&X) -> Tensor, x: &X) {
    let derivatives = |f: &dyn Fn(&X) -> Tensor| {
        let loss = |x: &X| {
            let y = f(x);
            (&y * sample(y.shape(), 9)).sum()
        };
        (f(x), grad(loss, x), grad(|x| grad(loss, x).flatten().sin().sum(), x))
    };
    let expected = tracewright::__private::plainly(|| derivatives(&unrolled));
    assert_same(&derivatives(&rolled), &expected);
    assert_same(&tracewright::__private::plainly(|| derivatives(&rolled)), &expected);
}

#[derive(Tree)]
struct Rnn {
    w: Tensor,
    xs: Tensor,
}

impl Rnn {
    fn new() -> Self {
        Self { w: sample(&[3, 3], 0), xs: sample(&[2, 5, 3], 1) }
    }

    #[model]
    fn cell(&self, h: &Tensor, x: &Tensor, time: &Tensor) -> Tensor {
        (h.matmul(&self.w) + x * time.cast(DType::F64)).tanh()
    }

    /// The state after each of `positions`, at that position of `span`, and zeros elsewhere.
    fn unrolled(&self, positions: &[usize], span: std::ops::Range<usize>) -> Tensor {
        let mut h = sample(&[2, 3], 2);
        let mut states = vec![h.zeros_like(); 5];
        for &t in positions {
            h = self.cell(&h, &self.xs.at((.., t)), &Tensor::from(t + 2));
            states[t] = h.clone();
        }
        Tensor::stack(states[span].iter().chain([&h]), 1)
    }
}

macro_rules! routes {
    ($($name:ident: |$n:ident| $(.$turn:ident($($count:expr)?))* visits $positions:expr, in $span:expr;)*) => {$(
        #[test]
        fn $name() {
            #[model]
            fn rolled(rnn: &Rnn, $n: &Tensor) -> Tensor {
                let (mut h, mut states) = (sample(&[2, 3], 2), Stack::new());
                for (x, time) in scan((&rnn.xs, 2..)).axis(1)$(.$turn($($count)?))* {
                    h = rnn.cell(&h, &x, &time);
                    states.push(&h);
                }
                Tensor::concat([states.finish(), h.unsqueeze(1)], 1)
            }

            let three = Tensor::from(3).cast(DType::I32);
            assert_agree(|rnn| rolled(rnn, &three), |rnn| rnn.unrolled(&$positions, $span), &Rnn::new());
        }
    )*};
}

routes! {
    forwards: |_n| visits [0, 1, 2, 3, 4], in 0..5;
    backwards: |_n| .rev() visits [4, 3, 2, 1, 0], in 0..5;
    the_first_few: |_n| .take(3) visits [0, 1, 2], in 0..3;
    the_first_few_backwards: |_n| .take(3).rev() visits [2, 1, 0], in 0..3;
    the_last_few: |_n| .rev().take(3) visits [4, 3, 2], in 2..5;
    a_window: |_n| .take(4).rev().take(2).rev() visits [2, 3], in 2..4;
    a_tensor_count: |n| .take(n) visits [0, 1, 2], in 0..5;
    a_tensor_count_backwards: |n| .take(n).rev() visits [2, 1, 0], in 0..5;
    a_tensor_count_from_the_end: |n| .rev().take(n) visits [4, 3, 2], in 0..5;
    a_tensor_count_in_a_window: |n| .take(4).rev().take(n).rev() visits [1, 2, 3], in 0..4;
}

#[test]
fn a_tree_of_sequences_gives_trees() {
    #[model]
    fn rolled(layers: &Rnn) -> Tensor {
        let (mut h, mut seen) = (Tensor::from(0.5), Stack::new());
        for layer in scan(layers).axis(-1) {
            h = (h * layer.w + layer.xs.sum()).sin();
            seen.push(&(h.clone(), layer.xs));
        }
        let (states, xs) = seen.finish();
        states * xs.sum_axis(1).sum_axis(0)
    }

    let unrolled = |layers: &Rnn| {
        let mut h = Tensor::from(0.5);
        let mut step = |t: usize| {
            h = (&h * layers.w.at((.., t)) + layers.xs.at((.., .., t)).sum()).sin();
            h.clone()
        };
        Tensor::stack([step(0), step(1), step(2)], 1) * layers.xs.sum_axis(1).sum_axis(0)
    };
    assert_agree(rolled, unrolled, &Rnn::new());
}

#[test]
fn loops_of_unknown_length_nest() {
    #[model]
    fn rolled(x: &Tensor, n: &Tensor) -> Tensor {
        let mut y = x.clone();
        for i in scan(1..).take(n) {
            for j in scan(0..).take(&i).rev() {
                y = (y * x + j.cast(DType::F64)).sin();
            }
        }
        y
    }

    for n in [0, 1, 3] {
        let steps = || (1..=n).flat_map(|i| (0..i).rev());
        let unrolled = |x: &Tensor| steps().fold(x.clone(), |y, j| (y * x + f64::from(j)).sin());
        assert_agree(|x| rolled(x, &Tensor::from(n)), unrolled, &sample(&[2], 0));
    }
}

#[test]
fn carries_are_found_however_they_are_changed() {
    #[derive(Tree)]
    struct Counters {
        a: Tensor,
        list: Vec<Tensor>,
        name: String,
    }

    impl Counters {
        fn bump(&mut self) {
            self.a += 1.0;
        }
    }

    fn add(to: &mut Tensor, x: &Tensor) {
        *to += x;
    }

    #[model]
    fn run(xs: &Tensor, outer: &mut Counters) -> [Tensor; 7] {
        let [mut p, mut q, mut r, mut s, mut t, mut u, mut v] =
            [0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0].map(Tensor::from);
        macro_rules! hidden {
            () => {
                u += 1.0
            };
        }
        let (alias, wrapped) = (&mut r, (&mut s, 0));
        for x in scan(xs) {
            (p, q) = (q.clone(), p + q);
            add(alias, &x);
            add(wrapped.0, &x);
            outer.bump();
            outer.list[1] += x;
            [1.0, 2.0].into_iter().for_each(|k| t += k);
            hidden!();
            host! { v = &v - &x };
            let mut local = 1;
            local += 1;
            assert_eq!(local, 2);
        }
        [p, q, r, s, t, u, v]
    }

    on_both_paths(|| {
        let zero = || Tensor::from(0.0);
        let mut outer = Counters { a: zero(), list: vec![zero(), zero()], name: "n".into() };
        let results = run(&vector(&[1.0, 2.0, 3.0, 4.0]), &mut outer);
        assert_values(&results.flatten(), &[3.0, 5.0, 10.0, 10.0, 12.0, 4.0, -10.0]);
        assert_values(&outer.flatten(), &[4.0, 0.0, 10.0]);
    });
}

#[test]
fn a_tensor_that_the_body_keeps_is_not_carried() {
    #[model]
    fn run(pair: &mut (Tensor, Tensor)) {
        for _ in scan(0..4) {
            let (kept, changed) = pair;
            *changed *= &*kept;
        }
    }

    let graph = run::graph(&mut (Tensor::ones([2]), Tensor::ones([2]))).to_string();
    assert_eq!(graph.matches("carry").count(), 1, "{graph}");
}

#[test]
fn carries_widen_along_a_chain() {
    #[model]
    fn delayed(xs: &Tensor) -> (Tensor, Tensor) {
        let [mut a, mut b, mut c] = [1, 2, 3].map(Tensor::from);
        let mut reset = Tensor::ones([]);
        for x in scan(xs) {
            (c, b, a) = (b.clone(), a.clone(), a + x);
            reset = Tensor::from(7);
        }
        (c, reset)
    }

    on_both_paths(|| {
        let (c, reset) = delayed(&Tensor::full([3, 2], 0.5));
        assert_eq!((c.dtype(), reset.dtype()), (DType::F32, DType::F32));
        assert_values(&(c, reset).flatten(), &[1.5, 1.5, 7.0]);
    });
}

#[test]
fn an_inline_model_scans_outside_any_trace() {
    #[model(inline)]
    fn last_and_all(xs: &Tensor, step: impl Fn(&Tensor) -> Tensor) -> (f64, Tensor) {
        let (mut h, mut all) = (Tensor::from(1.0), Stack::new());
        for x in scan(xs) {
            h = step(&h) + x;
            all.push(&h);
        }
        (h.item(), all.finish())
    }

    on_both_paths(|| {
        for (factor, expected) in [(2.0, [3.0, 8.0]), (3.0, [4.0, 14.0])] {
            let (last, all) = last_and_all(&vector(&[1.0, 2.0]), |h| h * factor);
            assert_values(&all, &expected);
            assert_eq!(last, expected[1]);
        }
    });
}

#[test]
fn graph_size_does_not_depend_on_the_number_of_steps() {
    #[model]
    fn loss(w: &Tensor, xs: &Tensor) -> Tensor {
        let mut h = Tensor::zeros([2, 4]);
        for x in scan(xs) {
            h = (h.matmul(w) + x).tanh();
        }
        h.sum()
    }

    let sizes = |steps: usize| {
        let graph = loss::graph(&Tensor::eye(4), &Tensor::zeros([steps, 2, 4]));
        [graph.size(), graph.gradient().size(), graph.gradient().optimised().size()]
    };
    assert_eq!(sizes(10), sizes(1000));
}

#[test]
fn a_stack_of_plain_numbers_keeps_their_precision() {
    let tick = |t: &Tensor, _: Tensor| (t + 1.0, t + 1.0);
    let (_, times) = fold(Tensor::from(1e9), 0..2, |t, i| tick(&t, i));
    assert_values(&times, &[1e9 + 1.0, 1e9 + 2.0]);
}

#[test]
fn steps_that_are_not_taken_add_nothing_to_a_gradient() {
    #[model]
    fn walk(w: &Tensor, n: &Tensor) -> Tensor {
        let mut h = w.clone();
        for _ in scan(0..5).take(n) {
            h += w.sqrt();
        }
        h + w.sqrt().maximum(1.0)
    }

    on_both_paths(|| assert_values(&walk::grad(&Tensor::from(0.0), &Tensor::from(0)), &[1.0]));
}

/// The loops' bodies may not make a value as large as the table, except by changing it in place.
#[test]
fn indexing_a_carry_costs_only_what_is_indexed() {
    const ROWS: usize = 50_000;

    #[model]
    fn fill(start: &Tensor) -> Tensor {
        let mut table = start.clone();
        for i in scan(1..table.dim(0)) {
            let pair = table.at((&(i - 1), &Tensor::arange(2))).sum();
            table = table.set_at((&i, 0), (table.at((&(i - 1), 1)) + pair).sin());
            table = table.set_at((&i, &(Tensor::arange(2) + 1)), 0.1 * pair).add_at((&i, 2..), 0.5);
        }
        table.sum()
    }

    let few = sample(&[4, 3], 0);
    let run = || fill::value_and_grad(&few);
    assert_same(&run(), &tracewright::__private::plainly(run));
    let many = sample(&[ROWS, 3], 0);
    let gradient = fill::grad(&many);
    assert_eq!(gradient.at((1.., ..)).abs().max().item::<f64>(), 0.0);
    let text = fill::graph(&many).gradient().optimised().to_string();
    let whole = |line: &&str| {
        line.starts_with("    %")
            && [ROWS, 3 * ROWS].iter().any(|n| line.contains(&format!(": f64[{n}")))
    };
    for line in text.lines().filter(whole) {
        assert!(
            ["loop", "reshape", "set_at", "add_at"].iter().any(|op| line.contains(op)),
            "{line}"
        );
    }
}
