//! Eager mode, taps, the search for NaNs, profiles and reports.

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

#[model]
fn decay(rate: &Tensor, xs: &Tensor) -> Tensor {
    let mut level = Tensor::from(0.0);
    for x in scan(xs) {
        level = (rate * level + x).tap("level");
    }
    level
}

#[test]
fn eager_mode_branches_on_values_afresh_at_each_call() {
    #[model]
    fn folded(x: &Tensor, xs: &Tensor) -> Tensor {
        let y = decay(x, xs);
        assert_eq!(y.to_string(), format!("{:?}", y.item::<f64>()));
        if y.item::<f64>() > 0.0 { y * 2.0 } else { y * -3.0 }
    }

    let x = vector(&[0.5]).at(0);
    for (xs, scale) in [(vector(&[1.0, 2.0]), 2.0), (vector(&[1.0, -2.0]), -3.0)] {
        let expected = decay::value_and_grad(&x, &xs).map(|leaf| leaf * scale);
        assert_same(&eager(|| folded::value_and_grad(&x, &xs)), &expected);
        let curvature = eager(|| grad(|x| grad(|x| folded(x, &xs).square(), x), &x));
        assert_values(&curvature, &[2.0 * scale * scale]);
    }
    assert_fails(ErrorKind::Trace, &["eager"], || folded(&x, &vector(&[1.0, 2.0])));
}

#[test]
fn eager_training_is_compiled_training() {
    type Net = (Linear, BatchNorm);

    #[model]
    fn step(net: &mut Net, adam: &mut Adam, x: &Tensor, peeks: bool) -> (Tensor, Tensor) {
        adam.minimize(net, |net| {
            let loss = Dropout::new(0.5).forward(&net.1.forward(&net.0.forward(x))).square().mean();
            (loss.clone(), if peeks { Tensor::from(loss.item::<f64>()) } else { loss })
        })
    }

    let run = |peeks| {
        seed(0);
        let (mut net, mut adam, x) =
            ((Linear::new(4), BatchNorm::new()), Adam::new(0.1), sample(&[8, 3], 0));
        (
            Vec::from_iter((0..3).map(|_| step(&mut net, &mut adam, &x, peeks))),
            net.1.forward(&net.0.forward(&x)),
        )
    };
    let (expected, got) = (run(false), eager(|| run(true)));
    assert_same(&got.0, &expected.0);
    assert!((got.1 - expected.1).abs().max().item::<f64>() < 1e-6);
}

#[test]
fn eager_mode_gives_no_value_where_there_is_not_one() {
    let xs = vector(&[1.0, 2.0]);
    let peek = |x: &Tensor| x * x.item::<f64>();
    assert_fails(ErrorKind::Trace, &["tap"], || eager(|| vmap(|x| peek(x), &xs)));
    assert_fails(ErrorKind::Trace, &["tap"], || {
        eager(|| fold(xs.at(0), &xs, |c, _| (peek(&c), ())))
    });
    assert_fails(ErrorKind::Trace, &["item"], || eager(|| Objective::new(&xs.at(0), peek).dim()));
    assert_fails(ErrorKind::Trace, &["item"], || {
        eager(|| Graph::trace(&(), &xs.at(0), |(), x| peek(x)))
    });
    assert_fails(ErrorKind::Trace, &["outermost"], || grad(|x| eager(|| peek(x)), &xs.at(0)));
}

#[test]
fn taps_record_each_step_and_its_gradient() {
    let (rate, xs) = (vector(&[0.5]).at(0), vector(&[1.0, 2.0, 3.0]));
    let plain = decay::value_and_grad(&rate, &xs);
    let check = || {
        let (result, seen) = taps(|| decay::value_and_grad(&rate, &xs));
        assert_same(&result, &plain);
        assert_values(&Tensor::stack(seen.values("level"), 0), &[1.0, 2.5, 4.25]);
        assert_values(&Tensor::stack(seen.gradients("level"), 0), &[1.0, 0.5, 0.25]);
    };
    on_both_paths(check);
    eager(check);
    assert!(!decay::graph(&rate, &xs).to_string().contains("tap"));
    let (curvature, _) = taps(|| hessian(|rate| decay(rate, &xs), &rate));
    assert_values(&curvature, &[2.0]);
}

#[test]
fn taps_record_only_the_lanes_that_reach_them() {
    #[model]
    fn positive(x: &Tensor) -> Tensor {
        if x > 0.0 { x.tap("x").ln() } else { x.clone() }
    }

    let (_, seen) = taps(|| vmap(positive, &vector(&[1.0, -2.0, 3.0])));
    assert_values(&Tensor::stack(seen.values("x"), 0), &[1.0, 3.0]);
}

#[test]
fn a_nan_is_blamed_on_its_line_and_changes_nothing() {
    #[model]
    fn step(w: &mut Tensor, sgd: &mut Sgd) -> Tensor {
        sgd.minimize(w, |w| {
            let shifted = w - 1.0;
            shifted.square().sqrt().sum()
        })
    }
    const LINE: u32 = line!() - 3;

    let (mut w, mut sgd) = (vector(&[1.0, 3.0]), Sgd::new(0.5));
    let error =
        assert_fails(ErrorKind::Arithmetic, &["NaN"], || debug_nans(|| step(&mut w, &mut sgd)));
    assert_eq!(error.location().unwrap().line(), LINE);
    assert_values(&w, &[1.0, 3.0]);
    let masked = |x: &Tensor| x.gt(0.0).select(x.sqrt(), 0.0).sum();
    assert_values(&debug_nans(|| grad(masked, &vector(&[-1.0, 4.0]))), &[0.0, 0.25]);
    assert_fails(ErrorKind::Arithmetic, &["`ln` made"], || {
        debug_nans(|| value_and_grad(|x| masked(x) + x.ln().sum(), &vector(&[-1.0])))
    });
    assert_fails(ErrorKind::Arithmetic, &["an argument"], || {
        debug_nans(|| grad(|x| x.exp().sum(), &vector(&[f64::NAN])))
    });
}

#[test]
fn profiles_and_reports_go_by_line() {
    #[model]
    fn loss(w: &Tensor, x: &Tensor) -> Tensor {
        let hidden = x.matmul(w).tanh();
        hidden.matmul(w).sum()
    }
    const LINE: u32 = line!() - 3;

    let (w, x) = (sample(&[64, 64], 0), sample(&[128, 64], 1));
    let (result, times) = profile(|| loss::value_and_grad(&w, &x));
    assert_same(&result, &loss::value_and_grad(&w, &x));
    let lines =
        Vec::from_iter(times.lines.iter().filter_map(|(line, _)| Some(line.as_ref()?.line())));
    assert!(lines.contains(&LINE) && lines.contains(&(LINE + 1)), "{times}");

    let (_, plans) = report(|| [0, 1].map(|_| loss::grad(&w, &x)));
    let [plan, _] = &plans[..] else { panic!("two calls") };
    assert_eq!(
        (&plan.name[..], plan.flops / (2 * 128 * 64 * 64), plan.segments.len()),
        ("loss", 5, 0)
    );
    assert_eq!(
        Vec::from_iter(plan.saved.iter().map(|(line, bytes)| (line.unwrap().line(), *bytes))),
        [(LINE, 128 * 64 * 8)]
    );
    assert!(plan.kernels >= 6 && plan.peak_bytes >= 2 * 128 * 64 * 8, "{plan}");
}

#[test]
fn tools_that_would_cancel_each_other_are_refused() {
    let slope = || grad(|x| x.tap("x").sqrt().sum(), &vector(&[-1.0]));
    for outcome in [
        catch(|| drop(debug_nans(|| report(slope)))),
        catch(|| drop(report(|| profile(slope)))),
        catch(|| drop(profile(|| eager(slope)))),
        catch(|| drop(eager(|| memory_limit(1, slope)))),
        catch(|| drop(memory_limit(1, || debug_nans(slope)))),
    ] {
        assert!(outcome.unwrap_err().message().contains("cannot be combined"));
    }
    assert_fails(ErrorKind::Arithmetic, &["`sqrt`"], || eager(|| taps(|| debug_nans(slope))));
    assert_eq!(taps(|| memory_limit(1000, || report(slope))).1.gradients("x").len(), 1);
}

#[test]
fn printing_in_an_arm_that_is_not_taken_is_harmless() {
    fn show(x: Tensor) -> Tensor {
        assert_eq!(x.to_string(), "traced f64[]");
        x
    }

    #[model]
    fn guarded(xs: &Tensor, index: &Tensor) -> Tensor {
        if index < 2 { show(xs.at(index)) } else { xs.sum() }
    }

    assert_values(&eager(|| guarded(&vector(&[1.0, 2.0]), &Tensor::from(7))), &[3.0]);
}
