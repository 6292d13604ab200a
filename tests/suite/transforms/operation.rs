//! Operations with a kernel of the user's own.

use tracewright::prelude::*;
use tracewright::{ErrorKind, Operation};

use crate::expect::*;

/// `scale * x * sum(y)`.
#[derive(Tree)]
struct Weighted {
    scale: f64,
}

impl Operation for Weighted {
    const NAME: &str = "weighted";

    fn result(&self, inputs: &[(DType, &[usize])]) -> Result<(DType, Vec<usize>), String> {
        let [(dtype, shape), _] = inputs else { return Err("takes two tensors".into()) };
        Ok((*dtype, shape.to_vec()))
    }

    fn run(&self, inputs: &[Tensor]) -> Tensor {
        let total: f64 = inputs[1].to_vec::<f64>().iter().sum();
        let values = inputs[0].to_vec::<f64>().iter().map(|x| self.scale * x * total).collect();
        Tensor::from_vec(values, inputs[0].shape())
    }

    fn vjp(&self, inputs: &[Tensor], _: &Tensor, cotangent: &Tensor) -> Vec<Tensor> {
        let for_y = inputs[1].ones_like() * (cotangent * &inputs[0]).sum() * self.scale;
        // A negative scale takes the way that has no second derivative.
        match self.scale < 0.0 {
            true => vec![self.apply([cotangent, &inputs[1]]), for_y],
            false => vec![cotangent * inputs[1].sum() * self.scale, for_y],
        }
    }
}

type Definition = fn(f64, &Tensor, &Tensor) -> Tensor;

const OWN: Definition = |scale, x, y| Weighted { scale }.apply([x, y]);
const BUILT_IN: Definition = |scale, x, y| scale * x * y.sum();

#[test]
fn it_works_under_every_transform() {
    let (x, xs) = (sample(&[2, 3], 0), sample(&[4, 2, 3], 1));
    let results = |op: Definition| {
        let f = |x: &Tensor| (op(2.0, &x.t(), x).sin() + op(3.0, &x.t(), x)).sum();
        let looped = |x: &Tensor| fold(x.clone(), &xs, |h, y| (op(0.5, &h, &y).tanh(), ())).0.sum();
        vec![
            op(2.0, &x, &xs),
            op(2.0, &x.at(..0), &x),
            grad(f, &x),
            hessian(f, &x),
            jvp(f, &x, &xs.at(0)).1,
            grad(looped, &x),
            vmap(|x| grad(f, x), &xs),
            grad(|x| op(-1.0, x, x).square().sum(), &x),
        ]
    };
    on_both_paths(|| assert_same(&results(OWN), &results(BUILT_IN)));
}

#[test]
fn its_mistakes_are_errors_that_change_nothing() {
    #[model]
    fn update(a: &mut Tensor, x: &Tensor) -> Tensor {
        *a = &*a + 1.0;
        Weighted { scale: 1.0 }.apply([x, x])
    }

    let (mut a, x) = (vector(&[1.0]), sample(&[2], 0));
    assert_fails(ErrorKind::Shape, &["`weighted` takes two tensors, but got f64[2]"], || {
        Weighted { scale: 1.0 }.apply([&x])
    });
    assert_fails(ErrorKind::Shape, &["gave f64[2]", "says f32[2]"], || {
        update(&mut a, &x.cast(DType::F32))
    });
    assert_values(&a, &[1.0]);
    let f = |x: &Tensor| OWN(-1.0, x, x).square().sum();
    assert_fails(ErrorKind::Trace, &["its own `vjp`"], || grad(|x| grad(f, x).square().sum(), &x));
    assert_fails(ErrorKind::Trace, &["its own `vjp`"], || jvp(f, &x, &x));
}
