//! Assertions on trees and on errors, and the two ways of running a model.

use tracewright::prelude::*;
use tracewright::{Error, ErrorKind};

/// Runs `test` with models compiled, and again with them evaluated as traced. On a GPU that would
/// take a launch or more for each operation of each step, and is left to the op table.
pub fn on_both_paths(test: impl Fn()) {
    test();
    if Device::current() == Device::cpu() {
        tracewright::__private::plainly(test);
    }
}

/// An f64 tensor of this shape whose elements are distinct, and differ with `salt`.
pub fn sample(shape: &[usize], salt: usize) -> Tensor {
    let count = shape.iter().product();
    let value = |i: usize| ((i * 7 + salt * 13 + 1) as f64 * 0.61).sin();
    Tensor::from_vec((0..count).map(value).collect(), shape)
}

/// An f64 vector.
pub fn vector(values: &[f64]) -> Tensor {
    Tensor::from_vec(values.to_vec(), [values.len()])
}

/// Asserts that the leaves of two trees have equal paths and shapes, and values within 1e-9.
#[track_caller]
pub fn assert_same<T: Tree>(actual: &T, expected: &T) {
    let (actual, expected) = (actual.leaves(), expected.leaves());
    assert_eq!(actual.len(), expected.len());
    for ((path, a), (other_path, b)) in actual.iter().zip(&expected) {
        assert_eq!((path, a.shape()), (other_path, b.shape()));
        let close = |(x, y): (&f64, f64)| (x - y).abs() <= 1e-9 * (1.0 + y.abs());
        assert!(a.to_vec::<f64>().iter().zip(b.to_vec()).all(close), "`{path}`: {a} is not {b}");
    }
}

#[track_caller]
pub fn assert_values(actual: &Tensor, expected: &[f64]) {
    assert_eq!(actual.to_vec::<f64>(), expected);
}

/// Asserts that `f` fails in the caller's file, with `kind` and a message that has all of `words`.
#[track_caller]
pub fn assert_fails<R>(kind: ErrorKind, words: &[&str], f: impl FnOnce() -> R) -> Error {
    let Err(error) = catch(f) else { panic!("no error that says {words:?}") };
    assert!(error.kind() == kind && words.iter().all(|w| error.message().contains(w)), "{error:?}");
    let file = error.location().map(|location| location.file());
    assert_eq!(file, Some(std::panic::Location::caller().file()), "{error:?}");
    error
}

/// Each line is a test: a model's body over `xs`, an `f64[3, 2]`, and the error that it must give.
macro_rules! refused {
    ($($name:ident: $kind:ident $words:tt |$xs:ident| $body:block)*) => {$(
        #[test]
        #[allow(unused_variables, unused_assignments)]
        fn $name() {
            #[model]
            fn run($xs: &Tensor) $body

            on_both_paths(|| drop(assert_fails($kind, &$words, || run(&sample(&[3, 2], 0)))));
        }
    )*};
}
