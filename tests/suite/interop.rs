//! Burn's tensors and autodiff.

use burn::tensor::{Bool, Int};
use tracewright::prelude::*;
use tracewright::{ErrorKind, in_burn};

use crate::expect::*;

#[test]
fn tensors_go_there_and_back() {
    let x = sample(&[2, 3], 0);
    assert_same(&Tensor::from_burn(x.to_burn::<2, burn::tensor::Float>().transpose()), &x.t());
    assert_same(
        &Tensor::from_burn(Tensor::arange(3).to_burn::<1, Int>() + 1),
        &(Tensor::arange(3) + 1),
    );
    assert_same(&Tensor::from_burn(x.gt(0.0).to_burn::<2, Bool>().bool_not()), &x.le(0.0));
    assert_fails(ErrorKind::Shape, &["3 axes", "f64[2, 3]"], || {
        x.to_burn::<3, burn::tensor::Float>()
    });
    let tracked: burn::Tensor<2> = x.to_burn().autodiff().require_grad();
    assert_fails(ErrorKind::Trace, &["would be lost"], || Tensor::from_burn(tracked * 2.0));
}

#[test]
fn gradients_are_those_that_burn_finds_itself() {
    let x: burn::Tensor<2> = sample(&[4, 3], 0).to_burn();
    let gradients = |op: &dyn Fn(burn::Tensor<2>, burn::Tensor<1>) -> burn::Tensor<1>| {
        let w: burn::Tensor<2> = sample(&[3, 2], 1).to_burn().autodiff().require_grad();
        let b: burn::Tensor<1> = sample(&[2], 2).to_burn().autodiff().require_grad();
        let all = (op(w.clone().sin(), b.clone()).square() + w.clone().sum()).backward();
        (Tensor::from_burn(w.grad(&all).unwrap()), Tensor::from_burn(b.grad(&all).unwrap()))
    };
    let f = |[w, b, x]: &[Tensor; 3]| (x.matmul(w) + b).tanh().sum();
    let ours = gradients(&|w, b| {
        in_burn([w.into_dispatch(), b.into_dispatch(), x.clone().into_dispatch()], f)
    });
    assert_same(
        &ours,
        &gradients(&|w, b| (x.clone().autodiff().matmul(w) + b.unsqueeze()).tanh().sum()),
    );
    for x in [x.clone(), x.autodiff()] {
        let total: burn::Tensor<1> = in_burn([x.into_dispatch()], |[x]| x.sum());
        assert_same(&Tensor::from_burn(total).at(0), &sample(&[4, 3], 0).sum());
    }
}
