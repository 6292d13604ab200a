//! Each layer's outputs, gradients and statistics against PyTorch's, from
//! `tests/fixtures/layers/generate.py`. The loads are strict, so they also check names and layouts.

use tracewright::prelude::*;

use crate::expect::{assert_same, on_both_paths};

#[derive(Tree)]
struct Fixture<L> {
    before: L,
    after: L,
    inputs: Vec<Param>,
    outputs: Vec<Param>,
    gradients: (L, Vec<Param>),
}

/// Checks `call` of a layer like `layer`, and returns the layer after it, ours and then PyTorch's.
fn compare<L: Tree + Clone, const INPUTS: usize, const OUTPUTS: usize>(
    name: &str,
    layer: L,
    call: impl Fn(&L, &[Tensor; INPUTS]) -> [Tensor; OUTPUTS],
) -> (L, L) {
    let [inputs, outputs] = [INPUTS, OUTPUTS].map(|count| vec![Param::new(); count]);
    let gradients = (layer.clone(), inputs.clone());
    let mut peer = Fixture { before: layer.clone(), after: layer, inputs, outputs, gradients };
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/layers");
    peer.load(format!("{folder}/{name}.safetensors")).unwrap();
    let outputs = |layer: &L, inputs: &[Param]| -> Vec<Param> {
        let inputs = std::array::from_fn(|i| inputs[i].value());
        training(|| call(layer, &inputs)).map(Param::from).into()
    };
    assert_same(&outputs(&peer.before.clone(), &peer.inputs), &peer.outputs);
    let loss = |(layer, inputs): &(L, Vec<Param>)| {
        outputs(layer, inputs).iter().fold(Tensor::from(0.0), |sum, y| sum + y.value().sin().sum())
    };
    let start = || (peer.before.clone(), peer.inputs.clone());
    on_both_paths(|| assert_same(&grad(loss, &start()), &peer.gradients));
    let ours = start();
    assert_same(&value_and_grad(loss, &ours).0, &loss(&start()));
    (ours.0, peer.after)
}

#[test]
fn linear() {
    compare("linear", Linear::new(2), |f, [x]| [f.forward(x)]);
}

#[test]
fn convolutions() {
    compare("conv1d", Conv1d::new(3, 2).dilation(2).no_bias(), |f, [x]| [f.forward(x)]);
    let layer = Conv2d::new(2, [3, 2]).stride(2).padding([1, 0]).groups(2);
    compare("conv2d", layer, |f, [x]| [f.forward(x)]);
    let layer = ConvTranspose2d::new(4, 3).stride(2).padding(1).output_padding([1, 0]).groups(2);
    compare("conv_transpose2d", layer, |f, [x]| [f.forward(x)]);
}

#[test]
fn pools() {
    compare("pools", (), |(), [x]| {
        [
            MaxPool::new(3).stride(2).padding(1).forward(x),
            AvgPool::new(2).ceil().forward(x),
            AdaptiveAvgPool::new([2, 3]).forward(x),
            AdaptiveMaxPool::new(2).forward(x),
        ]
    });
}

#[test]
fn batch_norm_in_both_modes() {
    let (ours, theirs) = compare("batch_norm", BatchNorm::new(), |f, [x]| {
        [f.forward(x), evaluation(|| f.forward(&(2.0 * x)))]
    });
    let states =
        |f: BatchNorm| [f.running_mean, f.running_var, f.num_batches_tracked].map(|s| s.value());
    assert_same(&states(ours), &states(theirs));
}

#[test]
fn other_norms() {
    compare("layer_norm", LayerNorm::new().axes(2), |f, [x]| [f.forward(x)]);
    compare("group_norm", GroupNorm::new(2), |f, [x]| [f.forward(x)]);
    compare("rms_norm", RmsNorm::new(), |f, [x]| [f.forward(x)]);
}

#[test]
fn embeddings() {
    compare(
        "embedding",
        Embedding::new(5, 2),
        |f, []| [f.forward(&Tensor::from([[1, 4], [4, 0]]))],
    );
    let (ids, offsets) = (Tensor::from([1, 4, 4, 0, 2, 1]), Tensor::from([0, 1, 1, 4]));
    compare("embedding_bag", EmbeddingBag::new(5, 2), |f, []| {
        [f.forward(&ids.reshape([2, 3])), f.forward_ragged(&ids, &offsets)]
    });
    let layer = EmbeddingBag::new(5, 2).aggregate(Aggregate::Max);
    let ragged = layer.forward_ragged(&ids, &Tensor::from([0, 3]));
    assert_same(&layer.forward(&ids.reshape([2, 3])), &ragged);
}

#[test]
fn rnn_and_gru() {
    compare("rnn", Rnn::new(2).relu().layers(2).batch_first(), |f, [xs]| f.forward(xs).into());
    compare("gru", Gru::new(2).bidirectional(), |f, [xs]| f.forward(xs).into());
}

#[test]
fn stacked_bidirectional_lstm_on_ragged_rows() {
    compare("lstm", Lstm::new(2).layers(2).bidirectional(), |f, [xs, h, c]| {
        // What lies past a row's length must not matter.
        let xs = xs.set_at((3, 0), f64::NAN);
        let (initial, lengths) = ((h.clone(), c.clone()), Tensor::from([2, 4, 1]));
        let (ys, (h, c)) = f.forward_with(&xs, Some(&initial), Some(&lengths));
        [ys, h, c]
    });
}

#[test]
fn attention_with_masks() {
    let present = Attend::all().keys(&Tensor::from([[true, false], [true, true]]));
    compare("multi_head_attention", MultiHeadAttention::new(2), |f, [x, keys, values]| {
        [f.forward(x, &Attend::causal()), f.cross(x, keys, values, &present)]
    });
    let mask = Tensor::from([[true, false, true], [false, false, false]]);
    compare("attention", (), |(), [q, k, v, bias]| {
        [attention(q, k, v, &Attend::all().mask(&mask).bias(bias).scale(0.7))]
    });
}

#[test]
fn losses() {
    let labels = Tensor::from([3, 0, 1]);
    compare("losses", (), |(), [x, y]| {
        [
            cross_entropy(x, &labels),
            cross_entropies(x, &labels),
            smoothed_cross_entropy(x, &labels, 0.2),
            nll_loss(x, &labels),
            binary_cross_entropy_with_logits(x, &y.sigmoid()),
            kl_div(&x.log_softmax(-1), &y.softmax(-1)),
            mse_loss(x, y),
            l1_loss(x, y),
            huber_loss(x, y, 0.8),
        ]
    });
}
