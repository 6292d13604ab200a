//! `Objective`.

use std::sync::atomic::{AtomicUsize, Ordering};

use tracewright::ErrorKind;
use tracewright::prelude::*;

use super::draw;
use crate::expect::*;

#[test]
fn threads_share_one_trace_and_agree_with_a_closed_form() {
    let (data, traces) = (vector(&[1.0, 2.0, 3.0]), AtomicUsize::new(0));
    let objective = Objective::new(&data, |x| {
        traces.fetch_add(1, Ordering::Relaxed);
        (x - &data).square().sum()
    });
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let objective = objective.clone();
            scope.spawn(move || {
                let mut gradient = [f64::NAN; 3];
                for shift in (0..50).map(|i| f64::from(i * thread)) {
                    let point = [1.0 + shift, 2.0, 3.0 - shift];
                    assert_eq!(objective.eval(&point, &mut gradient), Ok(2.0 * shift * shift));
                    assert_eq!(gradient, [2.0 * shift, 0.0, -2.0 * shift]);
                }
            });
        }
    });
    assert_eq!(traces.into_inner(), 1);
}

#[test]
fn leaves_keep_their_types() {
    let like = (Tensor::zeros([1, 2]), Tensor::from([2, 3]), Tensor::from(0.0), sample(&[1], 0));
    let objective = Objective::new(&like, |(a, k, s, _)| (a * k * s).sum());
    let (point, mut gradient) = ([1.0, 2.0, 0.5, 9.0], [f64::NAN; 4]);
    assert_eq!((objective.dim(), objective.eval(&point, &mut gradient)), (4, Ok(4.0)));
    assert_eq!(gradient, [1.0, 1.5, 8.0, 0.0]);
    let tree = objective.unflatten(&point).unwrap();
    assert_same(&tree, &(Tensor::from([[1, 2]]), like.1, Tensor::from(0.5), vector(&[9.0])));
    assert_eq!((&tree.0 * tree.2).dtype(), DType::F32);
}

#[test]
fn each_evaluation_draws_afresh() {
    let (objective, mut gradient) = (Objective::new(&Tensor::from(0.0), |x| x * draw()), [0.0]);
    let [first, second] = [(); 2].map(|()| objective.eval(&[1.0], &mut gradient).unwrap());
    assert!(first != second && gradient == [second]);
}

#[test]
fn faults_are_errors_that_leave_the_gradient_alone() {
    let objective = Objective::new(&sample(&[2], 0), |x| x.at(x.at(0).cast(DType::I64)));
    let mut gradient = [7.0; 2];
    for (error, kind, words) in [
        (objective.eval(&[0.0], &mut gradient).err(), ErrorKind::Shape, "point of length 2"),
        (objective.eval(&[0.0; 2], &mut []).err(), ErrorKind::Shape, "gradient of length 2"),
        (objective.unflatten(&[0.0; 3]).err(), ErrorKind::Shape, "but got 3"),
        (objective.eval(&[5.0; 2], &mut gradient).err(), ErrorKind::Index, "index 5"),
    ] {
        let error = error.expect(words);
        assert!(error.kind() == kind && error.message().contains(words), "{error:?}");
        assert_eq!(error.location().unwrap().file(), file!());
    }
    assert_eq!(gradient, [7.0; 2]);
    assert_eq!(objective.eval(&[1.0, 4.0], &mut gradient), Ok(4.0));
    assert_fails(ErrorKind::Shape, &["float scalar"], || {
        Objective::new(&sample(&[2], 0), |x| x.sin())
    });
}
