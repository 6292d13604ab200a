//! Layers against their definitions and known values, and the inputs that they refuse.

use tracewright::ErrorKind::{DType as WrongDType, Index, Shape};
use tracewright::prelude::*;

use crate::expect::{assert_fails, assert_same, assert_values, on_both_paths, sample, vector};

#[test]
fn linear_maps_the_last_axis() {
    let layer = Linear {
        weight: Tensor::from([[1.0, 2.0], [0.0, -1.0], [3.0, 0.0]]).into(),
        bias: Some(Tensor::from([0.5, 0.0, 1.0]).into()),
        outputs: 3,
    };
    let y = layer.forward(&Tensor::from([[[1.0, 1.0]], [[2.0, 3.0]]]));
    assert_eq!((y.shape(), y.to_vec()), (&[2, 1, 3][..], vec![3.5, -1.0, 4.0, 8.5, -3.0, 7.0]));
}

#[test]
fn parameters_start_uniform_within_their_bound() {
    seed(0);
    let (linear, cell) = (Linear::new(400), LstmCell::new(100));
    linear.forward(&Tensor::ones([16]));
    cell.forward(&Tensor::ones([3]), &cell.zero_state(&Tensor::ones([3])));
    let scaled = (linear.map(|x| x / 0.25), cell.map(|x| x / 0.1));
    assert_eq!(scaled.leaves().len(), 6);
    for (_, x) in scaled.leaves() {
        assert!([x.max(), -x.min()].iter().all(|end| (0.95..=1.0).contains(&end.item::<f32>())));
    }
}

#[test]
fn lstm_gates_are_input_forget_cell_and_output() {
    let [w, u, b] = [[0.1, 0.2, 0.3, 0.4], [-0.5, 0.6, 0.7, -0.8], [0.9, -1.0, 1.1, 1.2]];
    let cell = LstmCell {
        weight_ih: Tensor::from(w).unsqueeze(1).into(),
        weight_hh: Tensor::from(u).unsqueeze(1).into(),
        bias_ih: (Tensor::from(b) * 0.25).into(),
        bias_hh: (Tensor::from(b) * 0.75).into(),
        hidden: 1,
    };
    let (mut state, mut h, mut c) = (cell.zero_state(&Tensor::from([[0.0]])), 0.0_f64, 0.0_f64);
    for x in [1.5, -2.0, 0.5] {
        state = cell.forward(&Tensor::from([[x]]), &state);
        let gate = |k: usize| w[k] * x + u[k] * h + b[k];
        let open = |k: usize| 1.0 / (1.0 + (-gate(k)).exp());
        c = open(1) * c + open(0) * gate(2).tanh();
        h = open(3) * c.tanh();
    }
    assert!((state.0.item::<f64>() - h).abs() < 1e-14 && (state.1.item::<f64>() - c).abs() < 1e-14);
}

#[test]
fn the_squared_error_of_integers_does_not_wrap() {
    assert_eq!(mse_loss(&Tensor::from([0_u8, 200]), &Tensor::from([200_u8, 0])).item::<f64>(), 4e4);
}

#[test]
fn initialisers_have_their_spread() {
    seed(0);
    // The fan in is 200 and the fan out 600.
    for (init, std, bound) in [
        (Init::Normal { std: 0.5 }, 0.5, None),
        (Init::TruncatedNormal { std: 0.5 }, 0.5 * 0.879_625_7, Some(1.0)),
        (Init::KaimingUniform { gain: 2.0 }, 0.02_f64.sqrt(), Some(0.06_f64.sqrt())),
        (Init::KaimingNormal { gain: 2.0 }, 0.02_f64.sqrt(), None),
        (Init::XavierUniform { gain: 2.0 }, 0.1, Some(0.03_f64.sqrt())),
        (Init::XavierNormal { gain: 2.0 }, 0.1, None),
    ] {
        let x = init.sample([150, 50, 4], DType::F64);
        assert!((x.square().mean().sqrt().item::<f64>() / std - 1.0).abs() < 0.02, "{init:?}");
        let peak = x.abs().max().item::<f64>();
        assert!(
            bound.map_or(peak > 3.0 * std, |b| (0.99..1.000_001).contains(&(peak / b))),
            "{init:?}"
        );
    }
    let [wide, tall] =
        [[8, 12], [12, 8]].map(|s| Init::Orthogonal { gain: 2.0 }.sample(s, DType::F64));
    let identity = Tensor::eye(8).cast(DType::F64) * 4.0;
    assert_same(&[wide.matmul(wide.t()), tall.t().matmul(tall)], &[identity.clone(), identity]);
}

#[test]
fn layer_norm_does_not_cancel() {
    #[model]
    fn compiled(norm: &LayerNorm, x: &Tensor) -> Tensor {
        norm.forward(x)
    }

    let (norm, x) = (LayerNorm::new(), Tensor::from([30000_f32, 30001.0, 30002.0, 30003.0]));
    for y in [compiled(&norm, &x), norm.forward(&x)] {
        let error = y - Tensor::from([-1.34164_f32, -0.44721, 0.44721, 1.34164]);
        assert!(error.abs().max().item::<f32>() < 1e-5);
    }
}

#[test]
fn half_types_are_normalised_in_f32() {
    // The squares are past the largest f16.
    let x = Tensor::from([[-512.0, 512.0], [512.0, -512.0]]).cast(DType::F16);
    let batch = training(|| BatchNorm::new().forward(&x));
    for y in [batch, LayerNorm::new().forward(&x), RmsNorm::new().forward(&x)] {
        assert_eq!((y.dtype(), y.to_vec()), (DType::F16, vec![-1.0, 1.0, 1.0, -1.0]));
    }
    let y = attention(&x, &x, &x, &Attend::causal());
    assert_eq!((y.dtype(), y.to_vec::<f32>()), (DType::F16, x.to_vec()));
    assert_eq!(
        mse_loss(&x.pad(0, [0, 14], 0), &x.zeros_like().pad(0, [0, 14], 0)).item::<f32>(),
        32768.0
    );
}

#[test]
fn batch_norm_divides_by_the_biased_variance_and_keeps_the_unbiased() {
    let (norm, x) =
        (BatchNorm::new().momentum(1.0).epsilon(0.0), vector(&[1.0, 1.0, -2.0]).unsqueeze(1));
    assert_same(&training(|| norm.forward(&x)), &(&x / 2_f64.sqrt()));
    assert_same(&norm.forward(&x), &(&x / 3_f64.sqrt()));
}

#[test]
fn a_query_that_sees_no_key_gives_zeros_and_zero_gradients() {
    on_both_paths(|| {
        let hidden = Attend::all().mask(&Tensor::from([false; 3]));
        let qkv = [0, 1, 2].map(|salt| sample(&[3, 2], salt));
        let (y, pullback) = vjp(|[q, k, v]| attention(q, k, v, &hidden), &qkv);
        assert_values(&(pullback(&y.ones_like()), y).flatten(), &[0.0; 24]);
    });
}

#[test]
fn an_embedding_s_gradient_is_in_the_rows_that_were_read() {
    let ids = Tensor::from([3, 4, 2, 0, 1]);
    let slope = grad(|table| table.forward(&ids).sum(), &Embedding::new(10, 100));
    assert_values(&slope.weight.value(), &[[1.0; 500], [0.0; 500]].concat());
}

#[test]
fn a_seeded_linear_map_has_the_seed_times_the_input_for_a_gradient() {
    let x = Tensor::full([16], Tensor::from(0.02).cast(DType::F64));
    let (_, pullback) = vjp(|layer| layer.forward(&x), &Linear::new(1));
    assert_same(&pullback(&vector(&[0.3])).weight.value(), &vector(&[0.006; 16]).unsqueeze(0));
}

#[test]
fn binary_cross_entropy_is_smooth_at_zero_and_finite_far_away() {
    let loss = |z: &Tensor| binary_cross_entropy_with_logits(z, &z.zeros_like());
    assert_values(&grad(loss, &vector(&[0.0])), &[0.5]);
    assert_values(&loss(&vector(&[-1000.0, 1000.0])), &[500.0]);
}

#[test]
fn dropout_keeps_the_mean_and_repeats_under_checkpoint() {
    seed(0);
    on_both_paths(|| {
        let loss = |x: &Tensor| {
            let y = checkpoint(|| Dropout::new(0.25).forward(x));
            (y.sum(), y)
        };
        let ((sum, y), slope) = training(|| value_and_grad(loss, &Tensor::ones([4000])));
        assert_same(&slope, &y);
        assert!((900..1100).contains(&y.equal(0).sum().item::<i64>()));
        assert!((sum.item::<f64>() / 4000.0 - 1.0).abs() < 0.04);
    });
    assert_values(&training(|| Dropout::new(1.0).forward(&vector(&[1.0]))), &[0.0]);
}

#[test]
fn inputs_that_do_not_suit_a_layer_are_named() {
    let (x, ints) = (sample(&[2, 3, 4], 0), |values: [i64; 3]| Tensor::from(values));
    assert_fails(Shape, &["[batch, channels, _, _]", "f64[2, 3, 4]"], || {
        Conv2d::new(2, 1).forward(&x)
    });
    assert_fails(Shape, &["3 channels", "2 groups"], || Conv1d::new(2, 1).groups(2).forward(&x));
    assert_fails(Shape, &["kernel is [1, 2]"], || Conv1d::new(2, [1, 2]));
    assert_fails(Shape, &["two values"], || {
        training(|| BatchNorm::new().forward(&sample(&[1, 3], 0)))
    });
    assert_fails(WrongDType, &["must be a float"], || Linear::new(2).forward(&ints([1, 2, 3])));
    assert_fails(Shape, &["3 heads"], || MultiHeadAttention::new(3).forward(&x, &Attend::all()));
    assert_fails(Shape, &["1 and 3"], || attention(&x.at((.., ..1)), &x, &x, &Attend::causal()));
    assert_fails(WrongDType, &["bool mask"], || {
        attention(&x, &x, &x, &Attend::all().mask(&ints([1, 1, 0])))
    });
    assert_fails(Index, &["5"], || Embedding::new(5, 2).forward(&ints([0, 5, 1])));
    let bags = EmbeddingBag::new(5, 2);
    assert_fails(Index, &["offsets"], || bags.forward_ragged(&ints([0, 1, 2]), &ints([0, 2, 1])));
    let gru = Gru::new(2);
    gru.forward(&x);
    assert_fails(Index, &["0..=2"], || gru.forward_with(&x, None, Some(&ints([1, 3, 0]))));
    assert_fails(Shape, &["state of [1, 3, 2]"], || gru.forward_with(&x, Some(&x), None));
    assert_fails(Shape, &["f64[6, 4]", "[6, 1]"], || gru.forward(&sample(&[2, 3, 1], 0)));
}
