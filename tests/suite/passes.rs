//! The loop passes: what they move, and that each way of cutting a loop gives the plain result.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use tracewright::__private::plainly;
use tracewright::prelude::*;

use crate::expect::*;

#[derive(Tree, Clone)]
struct Rnn {
    input: Tensor,
    recurrent: Tensor,
    bias: Tensor,
}

/// Has a carry with rows, a clock with none, a sum over rows, and an output at each step.
#[model]
fn loss(#[grad] net: &Rnn, #[grad] xs: &Tensor, steps: Option<&Tensor>) -> (Tensor, Tensor) {
    let mut h = Tensor::zeros([xs.dim(1), net.bias.dim(0)]).cast(DType::F64);
    let (mut clock, mut total) = (Tensor::from(0.0), Tensor::from(0.0));
    let mut hs = Stack::new();
    for (x, i) in scan((xs, 0..)).take(steps.unwrap_or(&Tensor::from(xs.dim(0) as i64))) {
        clock += 0.001 * i;
        h = (x.matmul(&net.input) + h.matmul(&net.recurrent) + net.bias + clock.sin()).tanh();
        total += (h * h).mean();
        hs.push(&h);
    }
    let hs = hs.finish();
    (total + hs.sin().mean(), hs)
}

fn problem([steps, rows, hidden]: [usize; 3]) -> (Rnn, Tensor) {
    let recurrent = sample(&[hidden, hidden], 1) / hidden as f64;
    let net = Rnn { input: sample(&[3, hidden], 0), recurrent, bias: sample(&[hidden], 2) };
    (net, sample(&[steps, rows, 3], 3))
}

/// How deep in loops each line of the optimised gradient that has `word` lies.
fn depths(sizes: [usize; 3], word: &str) -> Vec<usize> {
    let (net, xs) = problem(sizes);
    let text = loss::graph(&net, &xs, None).gradient().optimised().to_string();
    let lines = text.lines().filter(|line| line.contains(word));
    lines.map(|line| line.find('%').unwrap() / 2 - 1).collect()
}

#[test]
fn only_the_recurrent_products_stay_in_the_loops() {
    let products = depths([20, 1, 80], "matmul");
    assert_eq!(products.iter().filter(|&&depth| depth > 0).count(), 2, "{products:?}");
}

const ROW_BLOCKS: [usize; 3] = [9, 32, 32];
const TIME_BLOCKS: [usize; 3] = [211, 67, 96];

#[test]
fn loops_cut_by_rows_or_by_time_give_the_plain_result() {
    for sizes in [ROW_BLOCKS, [5, 21, 40], TIME_BLOCKS] {
        assert!(depths(sizes, "= loop").contains(&1), "{sizes:?} is not cut");
        let (net, xs) = problem(sizes);
        for steps in [None, Some(&Tensor::from(4))] {
            let run = || loss::value_and_grad(&net, &xs, steps);
            assert_same(&run(), &plainly(run));
        }
    }
}

#[test]
#[ignore = "the next test runs it, in other processes"]
fn print_a_digest() {
    let mut hasher = DefaultHasher::new();
    for sizes in [ROW_BLOCKS, TIME_BLOCKS] {
        let (net, xs) = problem(sizes);
        let all = loss::value_and_grad(&net, &xs, None).flatten().to_vec::<f64>();
        all.iter().for_each(|value| value.to_bits().hash(&mut hasher));
    }
    println!("digest={}", hasher.finish());
}

#[test]
fn results_do_not_depend_on_the_number_of_threads() {
    let digest = |threads: &str| {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command
            .args(["print_a_digest", "--ignored", "--nocapture"])
            .env("TRACEWRIGHT_THREADS", threads);
        let output = String::from_utf8(command.output().unwrap().stdout).unwrap();
        output.split("digest=").last().unwrap().lines().next().unwrap().parse::<u64>().unwrap()
    };
    assert_eq!([digest("2"), digest("5")], [digest("1"); 2]);
}

/// Checks that the gradient of `loss` goes through blocks of the batch, and is what it is without.
#[track_caller]
fn assert_runs_in_blocks<W: Tree>(weights: W, x: Tensor, loss: impl Fn(&W, &Tensor) -> Tensor) {
    let graph = training(|| Graph::trace(&weights, &x, loss)).gradient();
    assert!(graph.optimised().nodes().iter().any(|node| node.op() == "loop"), "{:?}", x.shape());
    let run = || {
        seed(0);
        graph.call(&x)
    };
    crate::expect::assert_same(&run(), &tracewright::__private::plainly(run));
}

#[test]
fn large_batches_go_in_blocks_and_give_the_same() {
    use crate::expect::sample;

    let convs =
        (Conv2d::new(8, 3).padding(1), BatchNorm::new(), Conv2d::new(4, 3).groups(2).stride(2));
    assert_runs_in_blocks(convs, sample(&[6, 4, 26, 26], 0), |(first, norm, second), x| {
        let pooled = MaxPool::new(3).stride(1).forward(&norm.forward(&first.forward(x)).relu());
        second.forward(&pooled).square().mean()
    });
    let block = (MultiHeadAttention::new(2), LayerNorm::new(), Linear::new(5));
    assert_runs_in_blocks(block, sample(&[5, 96, 8], 0), |(attention, norm, out), x| {
        let y = norm.forward(&(attention.forward(x, &Attend::causal().dropout(0.2)) + x));
        cross_entropy(&out.forward(&y).flatten(0, 1), &(Tensor::arange(480) % 5))
    });
    // The batch is as wide as the weights, and meets itself in a product.
    assert_runs_in_blocks(
        [Linear::new(512), Linear::new(4)],
        sample(&[512, 2], 0),
        |[first, second], x| {
            let h = first.forward(x).tanh();
            let mixed = (h.matmul(h.t()) / 50.0).softmax(0).flip(0).cumsum(1) + h.cumsum(1).cos();
            second.forward(&checkpoint(|| mixed.softmax(1).sin())).max_axis(0).sum()
        },
    );
}

#[test]
fn a_batch_with_no_divisor_goes_in_blocks_too() {
    let convs = [Conv2d::new(4, 3).padding(1), Conv2d::new(4, 3)];
    let loss = |[a, b]: &[Conv2d; 2], x: &Tensor| {
        (b.forward(&a.forward(x).tanh()) - x.mean()).softmax(0).square().sum()
    };
    let [odd, even] = [251, 256].map(|rows| {
        let x = crate::expect::sample(&[rows, 2, 8, 8], 0);
        assert_runs_in_blocks(convs.clone(), x.clone(), loss);
        report(|| grad(|convs| loss(convs, &x), &convs)).1[0].peak_bytes
    });
    assert!(odd < 2 * even, "{odd} against {even}");
}
