//! Layers against their definitions.

use tracewright::prelude::*;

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
