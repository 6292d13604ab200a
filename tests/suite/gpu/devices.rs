//! Where tensors are, and the errors that say so.

use tracewright::ErrorKind;

use super::*;
use crate::expect::{assert_fails, assert_values};

#[test]
fn every_element_type_goes_there_and_back() {
    use DType::*;
    for dtype in [F32, F64, F16, BF16, I32, I64, U8, Bool] {
        for shape in [&[][..], &[0, 2], &[1], &[3, 5]] {
            let x = (200 * Tensor::rand(shape)).floor().cast(dtype);
            assert_eq!(x.to(gpu()).device(), gpu());
            assert_near(&x.to(gpu()).to(Device::cpu()), &x, 0.0);
        }
    }
}

#[test]
fn mixed_devices_are_an_error_that_names_both() {
    #[model]
    fn apply(layer: &Linear, x: &Tensor) -> Tensor {
        layer.forward(x)
    }

    let (here, there, name) = (Tensor::ones([2]), Tensor::ones([2]).to(gpu()), gpu().to_string());
    assert_fails(ErrorKind::Device, &["`add`", "on cpu", &name, "`to`"], || &here + &there);
    let layer = Linear::new(3);
    apply(&layer, &here);
    assert_fails(ErrorKind::Device, &["`layer.weight` on cpu", "`x`", &name], || {
        apply(&layer, &there)
    });
    assert_fails(ErrorKind::Device, &["`x` on cpu"], || apply(&Linear::new(3).to(gpu()), &here));
}

#[test]
fn scalars_on_the_host_go_with_any_tensor() {
    let (two, x) = (Tensor::full([], 2.0), Tensor::from([1.0_f32, 3.0]).to(gpu()));
    let y = Tensor::stack([&two, &(&x * &two + 1).sum()], 0);
    assert_eq!(y.device(), gpu());
    assert_values(&y, &[2.0, 10.0]);
}

#[test]
fn what_a_model_makes_is_where_it_runs() {
    #[model]
    fn shifted(x: &Tensor) -> Tensor {
        x + Tensor::from([1.0_f32, 2.0]) + Tensor::ones([2])
    }

    let x = Tensor::zeros([2]);
    assert_as_on_the_cpu(&x, 0.0, shifted);
    assert_as_on_the_cpu(&x, 0.0, |x| grad(|x| (x * Tensor::from([1.0_f32, 2.0])).sum(), x));
    assert_eq!(gpu().run(|| Tensor::zeros([2])).device(), gpu());
    assert_fails(ErrorKind::Trace, &["one device"], || grad(|x| x.to(gpu()).sum(), &x));
}

#[test]
fn a_gpu_that_is_not_there_is_an_error_that_says_why() {
    assert_fails(ErrorKind::Device, &["cannot use cuda:999"], || Device::cuda(999));
    assert_fails(ErrorKind::Device, &["cannot use wgpu:999"], || Device::wgpu(999));
}

#[test]
fn the_random_streams_are_those_of_the_cpu() {
    #[model]
    fn draws(x: &Tensor) -> (Tensor, Tensor) {
        let mut rows = Stack::new();
        for row in scan(x) {
            rows.push(&row.rand_like());
        }
        (x.rand_like(), rows.finish())
    }

    let x = Tensor::zeros([7, 33]);
    assert_as_on_the_cpu(&x, 0.0, |x| [(); 5].map(|()| draws(x)));
    assert_as_on_the_cpu(&x, 0.0, |x| {
        (x.rand_like(), training(|| Dropout::new(0.5).forward(&(x + 1))))
    });
    assert_as_on_the_cpu(&x, 1e-6, Tensor::randn_like);
}

#[test]
fn layers_outside_a_model_make_their_parameters_beside_their_input() {
    let (images, rows) = (Tensor::randn([2, 3, 6, 6]), Tensor::randn([4, 2, 8]));
    assert_as_on_the_cpu(&images, 1e-5, |x| {
        let y = training(|| BatchNorm::new().forward(&Conv2d::new(4, 3).forward(x)));
        Linear::new(2).forward(&LayerNorm::new().forward(&y))
    });
    assert_as_on_the_cpu(&(rows, Tensor::from([3_i64, 1])), 1e-5, |(x, ids)| {
        let attended = MultiHeadAttention::new(2).no_bias().forward(x, &Attend::causal());
        let recurrent = Lstm::new(3).forward_with(x, None, Some(ids)).0;
        let bags = EmbeddingBag::new(5, 2).forward_ragged(ids, &ids.zeros_like());
        (attended, recurrent, bags, Embedding::new(5, 2).forward(ids))
    });
}

#[test]
fn transforms_run_where_their_argument_is() {
    assert_as_on_the_cpu(&Tensor::randn([3, 2]), 1e-5, |x| {
        let f = |x: &Tensor| (x.sin() * x.sum_keepdims(-1)).square();
        let (y, pullback) = vjp(f, x);
        let first = (pullback(&y), jvp(f, x, x).1, vmap(f, x), checkpoint(|| f(x)));
        (
            first,
            jacobian(f, x),
            hessian(|x| f(x).sum(), x),
            fold(x.at(0), x, |sum, row| (&sum + row, sum)),
        )
    });
}

#[test]
fn an_objective_runs_where_its_data_is() {
    let data = Tensor::from([1.0, 2.0, 4.0]).to(gpu());
    let objective = Objective::new(&Tensor::from(0.0), |mean| (&data - mean).square().sum());
    let mut gradient = [0.0];
    let (value, counts) = counted(|| objective.eval(&[1.0], &mut gradient).unwrap());
    assert_eq!((value, gradient), (10.0, [-8.0]));
    assert!(counts.launches > 0);
}

#[test]
fn batches_stay_with_their_data() {
    assert_as_on_the_cpu(&Tensor::randn([5, 2]), 0.0, |x| {
        let padded = pad_sequences([x.at(..2), x.clone()], 0.0, None);
        (Vec::from_iter(Batches::new(x.clone(), 2).shuffle(3).epoch(0)), padded)
    });
}
