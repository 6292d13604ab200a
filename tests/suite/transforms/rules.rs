//! `#[model(vjp = rule)]`.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use super::draw;
use crate::expect::*;

/// The body's own derivative is zero, so whatever gradient a test sees came from the rule.
#[model(vjp = exp_rule)]
fn opaque_exp(x: &Tensor) -> Tensor {
    x.detach().exp()
}

fn exp_rule(_: &Tensor, y: &Tensor, dy: &Tensor) -> Tensor {
    y * dy
}

#[test]
fn a_rule_applies_under_every_transform_and_to_any_order() {
    let (x, v) = (sample(&[3], 0), sample(&[3], 1));
    let all = |exp: fn(&Tensor) -> Tensor| {
        let f = |x: &Tensor| fold(x.clone(), x, |c, x| (exp(&(c * x)).sin(), ())).0.sum();
        (
            value_and_grad(f, &x),
            jvp(f, &x, &v).1,
            hessian(f, &x),
            grad(|x| grad(|x| grad(f, x).square().sum(), x).sum(), &x),
            vmap(|x| grad(exp, x), &x),
            grad(|x| checkpoint(|| vmap(exp, x)).sum(), &x),
        )
    };
    on_both_paths(|| {
        assert_same(&all(opaque_exp), &all(Tensor::exp));
        assert_values(&opaque_exp::grad(&Tensor::from(0.0)), &[1.0]);
        assert_same(&opaque_exp::vjp(&x).1(&v), &(x.exp() * &v));
    });
}

#[test]
fn a_rule_may_call_its_own_model_and_need_not_be_linear() {
    #[model(vjp = clip)]
    fn cube(x: &Tensor, _limit: f64) -> Tensor {
        x.powi(3).sum()
    }

    fn clip(x: &Tensor, limit: f64, _: &Tensor, dy: &Tensor) -> Tensor {
        (cube::grad(x, limit) * dy).clamp(-limit, limit)
    }

    on_both_paths(|| {
        let x = vector(&[1.0, 2.0]);
        assert_values(&cube::grad(&x, 5.0), &[3.0, 5.0]);
        assert_values(&grad(|x| -0.5 * cube(x, 5.0), &x), &[-1.5, -5.0]);
    });
}

#[test]
fn a_rule_covers_the_marked_arguments_and_the_body_the_rest() {
    #[model(vjp = rule)]
    fn mix(#[grad] a: &Tensor, scale: &Tensor, #[grad] b: &[Tensor]) -> (Tensor, Tensor) {
        ((scale * a * b[0] * vector(&[1.0, 2.0])).sum(), a.gt(0.0))
    }

    type Pair = (Tensor, Tensor);
    fn rule(
        _: &Tensor,
        scale: &Tensor,
        _: &[Tensor],
        y: &Pair,
        dy: &Pair,
    ) -> (Tensor, Vec<Tensor>) {
        (&dy.0 * scale * vector(&[10.0, 20.0]) * &y.1, vec![Tensor::from(0)])
    }

    on_both_paths(|| {
        let point = (vector(&[1.0, -1.0]), Tensor::from(2.0), [vector(&[3.0, 4.0])]);
        let slope = grad(|(a, scale, b)| mix(a, scale, b), &point);
        assert_values(&slope.flatten(), &[20.0, 0.0, -5.0, 0.0, 0.0]);
    });
}

#[test]
fn a_method_has_a_rule_for_its_receiver() {
    #[derive(Tree)]
    struct Quantised {
        weight: Tensor,
        #[tree(skip)]
        mask: Tensor,
    }

    impl Quantised {
        #[model(vjp = Self::straight_through)]
        fn weight(&self) -> Tensor {
            self.weight.round() * self.mask
        }

        fn straight_through(&self, _: &Tensor, dy: &Tensor) -> Self {
            self.map(|_| dy * &self.mask)
        }
    }

    on_both_paths(|| {
        let layer = Quantised { weight: vector(&[1.7, 0.6]), mask: vector(&[1.0, 0.0]) };
        assert_values(&grad(|layer| layer.weight().square().sum(), &layer).weight, &[4.0, 0.0]);
    });
}

#[test]
fn a_rule_gets_the_result_of_the_draw_that_was_made() {
    #[model(vjp = rule)]
    fn noisy(x: &Tensor) -> Tensor {
        x.detach() * draw()
    }

    fn rule(x: &Tensor, y: &Tensor, dy: &Tensor) -> Tensor {
        dy * y / x
    }

    on_both_paths(|| {
        let (values, slopes) = vmap(noisy::value_and_grad, &vector(&[2.0; 3]));
        super::assert_distinct(&values);
        assert_same(&slopes, &(values / 2.0));
    });
}

#[test]
fn a_gradient_of_the_wrong_type_is_refused_at_the_first_call() {
    #[model(vjp = summed)]
    fn double(x: &Tensor) -> Tensor {
        2.0 * x
    }

    fn summed(_: &Tensor, _: &Tensor, dy: &Tensor) -> Tensor {
        3.0 * dy.sum()
    }

    let words = ["`summed`", "gradient of f64[2]", "f64[]"];
    assert_fails(ErrorKind::Shape, &words, || double(&sample(&[2], 0)));
    // The failure left nothing behind that would turn the rule off.
    assert_values(&double::grad(&sample(&[], 0)), &[3.0]);
}

#[test]
fn a_rule_with_control_flow_puts_no_nan_in_the_side_not_taken() {
    #[model(vjp = rule)]
    fn root(a: &Tensor) -> Tensor {
        a.sqrt()
    }

    #[model]
    fn rule(_a: &Tensor, x: &Tensor, dx: &Tensor) -> Tensor {
        let mut da = dx.clone();
        for _ in scan(0..2) {
            da = if x > 100.0 { da * 0.0 } else { da / (2.0 * x).sqrt() };
        }
        da
    }

    let f = |a: &Tensor| a.gt(0.0).select(root(a), a * 2.0);
    on_both_paths(|| {
        assert_values(&grad(f, &Tensor::from(-4.0)), &[2.0]);
        assert_values(&grad(|xs| vmap(f, xs).sum(), &vector(&[-4.0, 0.0, 4.0])), &[2.0, 2.0, 0.25]);
    });
}
