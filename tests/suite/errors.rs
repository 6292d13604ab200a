//! Where errors point, and what they leave behind.

use std::cell::RefCell;
use std::panic::catch_unwind;

use tracewright::ErrorKind;
use tracewright::prelude::*;

use crate::expect::*;

#[derive(Tree)]
struct Inner(Tensor);

const ADD_LINE: u32 = line!() + 5;

impl Inner {
    #[model]
    fn add(&self, x: &Tensor) -> Tensor {
        self.0 + x
    }
}

#[model]
fn outer(inner: &Inner, x: &Tensor) -> Tensor {
    inner.add(x).sum()
}

#[test]
fn a_shape_error_names_the_line_the_shapes_and_the_scope() {
    let (inner, x) = (Inner(Tensor::ones([2])), Tensor::ones([3]));
    let error = assert_fails(ErrorKind::Shape, &["`add`", "[2]", "[3]"], || outer(&inner, &x));
    assert_eq!(error.location().unwrap().line(), ADD_LINE);
    assert_eq!(error.scope(), Some("outer/Inner::add"));
    assert_eq!(outer::try_call(&inner, &x).unwrap_err(), error);

    let payload = catch_unwind(std::panic::AssertUnwindSafe(|| outer(&inner, &x))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&error.to_string()));

    // The failed traces are gone.
    assert_values(&(&x + 1.0), &[2.0; 3]);
    assert_values(&outer::try_call(&inner, &inner.0).unwrap(), &[4.0]);
    assert_eq!(catch(|| &x + &inner.0).unwrap_err().scope(), None);
}

#[test]
fn a_fault_at_run_time_names_its_line_and_changes_nothing() {
    const LINE: u32 = line!() + 5;

    #[model]
    fn step(state: &mut (Tensor, Tensor), index: &Tensor) -> Tensor {
        state.0 += 1.0;
        state.1 += state.0.at(index);
        state.1.sum()
    }

    on_both_paths(|| {
        let mut state = (vector(&[1.0, 2.0]), vector(&[0.0]));
        assert_values(&step(&mut state, &Tensor::from(1)), &[3.0]);
        let error = assert_fails(ErrorKind::Index, &["7"], || step(&mut state, &Tensor::from(7)));
        assert_eq!((error.location().unwrap().line(), error.scope()), (LINE, Some("step")));
        assert_same(&state, &(vector(&[2.0, 3.0]), vector(&[3.0])));
    });
}

#[test]
fn other_panics_pass_through_and_end_the_trace() {
    #[model]
    fn broken(xs: &Tensor) {
        for _ in scan(xs) {
            assert!(xs.rank() == 9, "mine");
        }
    }

    let payload = catch_unwind(|| broken::try_call(&Tensor::ones([2]))).unwrap_err();
    assert_eq!(payload.downcast_ref(), Some(&"mine"));
    assert_values(&Tensor::ones([2]).sum(), &[2.0]);
}

#[test]
fn a_traced_tensor_has_no_values() {
    thread_local!(static LEAK: RefCell<Option<Tensor>> = const { RefCell::new(None) });

    #[model]
    fn leak(x: &Tensor, read: bool) -> Tensor {
        LEAK.set(Some(x.clone()));
        if read { Tensor::from(x.item::<f64>()) } else { x + 1.0 }
    }

    assert_fails(ErrorKind::Trace, &["`item`", "traced"], || leak(&Tensor::ones([]), true));
    let leaked = LEAK.take().unwrap();
    assert_fails(ErrorKind::Trace, &["outside the model"], || &leaked + 1.0);
    assert_fails(ErrorKind::Trace, &["outside the model"], || leak(&leaked, false));
    assert_fails(ErrorKind::Trace, &["outside the model"], || {
        grad(|x| x * &leaked, &Tensor::ones([]))
    });
}

#[test]
fn a_number_that_does_not_fit_is_an_error_even_as_an_argument() {
    #[model]
    fn add(bytes: &Tensor, number: &Tensor) -> Tensor {
        bytes + number
    }

    let bytes = Tensor::from([1_u8]);
    on_both_paths(|| {
        assert_values(&add(&bytes, &Tensor::from(200)), &[201.0]);
        assert_fails(ErrorKind::DType, &["does not fit in u8"], || add(&bytes, &Tensor::from(300)));
    });
}

#[test]
fn a_gradient_with_respect_to_no_float_is_an_error() {
    assert_fails(ErrorKind::DType, &["no float"], || grad(|x| x * 1.0, &Tensor::from(3)));
}
