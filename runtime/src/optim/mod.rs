//! Optimisers. Each is a tree, so a model can take one by `&mut` and compile its update.
//!
//! An [`Optimizer`] is a rule, which says how one gradient becomes a change, around a `Trainer`,
//! which does all that the rules have in common.

mod gradient;
mod optimizer;
mod rules;
mod schedule;
mod slots;
mod trainee;
mod trainer;

use tracewright_graph::{Error, ErrorKind};

pub use optimizer::Optimizer;
pub use rules::{Adagrad, Adam, AdamW, RmsProp, Sgd, UpdateRule};
pub use schedule::Schedule;

use crate::error::raise;

/// `value`, which must be at least zero and below `end`.
#[track_caller]
fn checked(name: &str, value: f64, end: f64) -> f64 {
    if !(0.0..end).contains(&value) {
        raise(Error::new(ErrorKind::Check, format!("{name} must be in 0..{end}, but is {value}")));
    }
    value
}

/// `value`, which must be finite and not negative.
#[track_caller]
fn non_negative(name: &str, value: f64) -> f64 {
    checked(name, value, f64::INFINITY)
}

/// `count`, which must not be zero.
#[track_caller]
fn positive(name: &str, count: usize) -> usize {
    if count == 0 {
        raise(Error::new(ErrorKind::Check, format!("{name} must be at least 1")));
    }
    count
}
