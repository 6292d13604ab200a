//! One graph for every batch size.

use super::*;

/// Traces at a batch of 1, and compares values and gradients at other sizes.
#[track_caller]
fn assert_scales<W: Tree>(weights: W, row: &[usize], f: impl Fn(&W, &Tensor) -> Tensor) {
    let batch = |rows| sample(&[&[rows], row].concat(), rows);
    let graph = Graph::trace_batched(&weights, &batch(1), &f);
    for x in [1, 2, 13].map(batch) {
        let expected = evaluation(|| value_and_grad(|x| f(&weights, x).sin().sum(), &x));
        assert_same(&value_and_grad(|x| graph.call(x)[0].sin().sum(), &x), &expected);
    }
}

#[test]
fn layers_run_at_any_batch_size() {
    let conv = (Conv2d::new(4, 3).padding(1), BatchNorm::new(), Linear::new(2));
    assert_scales(conv, &[2, 6, 6], |(conv, norm, out), x| {
        out.forward(&MaxPool::new(2).forward(&norm.forward(&conv.forward(x))).flatten(1, -1))
    });
    assert_scales(Conv1d::new(4, 2).groups(2).stride(2), &[2, 7], Conv1d::forward);
    assert_scales(ConvTranspose2d::new(2, 2).stride(2), &[1, 3, 3], ConvTranspose2d::forward);
    assert_scales(Lstm::new(3).bidirectional().batch_first(), &[5, 2], |lstm, x| lstm.forward(x).0);
    assert_scales(
        (MultiHeadAttention::new(2), LayerNorm::new()),
        &[3, 4],
        |(attention, norm), x| norm.forward(&attention.forward(x, &Attend::causal())),
    );
    assert_scales(GroupNorm::new(2), &[4, 3], GroupNorm::forward);
    assert_scales(Embedding::new(5, 2).cast(DType::F64), &[3], |table, x| {
        table.forward(&(x.abs() * 4.0).cast(DType::I64)) * x.unsqueeze(2)
    });
}

#[test]
fn work_across_the_batch_does_too() {
    #[model]
    fn running(x: &Tensor) -> Tensor {
        let (mut total, mut all) = (x.at(0) * 0.0, Stack::new());
        for row in scan(x) {
            total = (total + row).tanh();
            all.push(&total);
        }
        all.finish()
    }

    assert_scales((), &[3], |(), x| x.square().mean() + x.mean_axis(0));
    assert_scales((), &[3], |(), x| cross_entropy(x, &(Tensor::arange(x.dim(0)) % 3)));
    assert_scales((), &[3], |(), x| vmap(|row| row.softmax(0), x));
    assert_scales((), &[3], |(), x| running(x));
}

#[test]
fn a_size_that_the_function_treats_otherwise_is_refused() {
    let x = sample(&[6, 2], 0);
    let cases: [fn(&Tensor) -> Tensor; 5] = [
        |x| x * (x.dim(0) as f64).sqrt(),
        |x| if x.dim(0) > 5000 { x.sin() } else { x.cos() },
        |x| x.at(..x.dim(0).div_ceil(2)),
        |x| (0..x.dim(0)).fold(Tensor::from(0.0), |sum, row| sum + x.at(row)),
        |x| x * Tensor::from(vec![x.dim(0) as f64; 2]),
    ];
    for f in cases {
        assert_fails(ErrorKind::Trace, &["batch size"], || {
            Graph::trace_batched(&(), &x, |(), x| f(x))
        });
    }
    let graph =
        Graph::trace_batched(&(), &x, |(), x| if x.dim(0) == 1 { x.sin() } else { x.cos() });
    assert_fails(ErrorKind::Shape, &["batches of 2 to"], || graph.call(&x.at(..1)));
    let uneven = (x.clone(), x.t());
    assert_fails(ErrorKind::Shape, &["[6, 2]"], || {
        Graph::trace_batched(&(), &uneven, |(), x| x.clone())
    });
}
