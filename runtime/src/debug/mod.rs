//! Ways to see inside a model as it runs.

mod profile;
mod report;
mod taps;

use std::cell::RefCell;
use std::thread::LocalKey;

pub use profile::{Profile, profile};
pub use report::{Report, report};
pub use taps::{Taps, taps};

use crate::model::{Lowering, Settings};

/// A line of the user's program. Nodes from a file have none.
type Line = Option<&'static std::panic::Location<'static>>;

/// Runs `f` with models and transforms traced at every call, and with values in their tensors.
///
/// So `println!`, `item` and a plain `if` on a value work in a model, even under `grad`. The results
/// are those of the compiled model, random numbers included. Only what differs between the steps
/// of a `scan` or `while`, or the lanes of `vmap`, has no value: [`tap`](crate::Tensor::tap) shows that.
///
/// ```
/// use tracewright::prelude::*;
///
/// let f = |x: &Tensor| if x.item::<f64>() > 0.0 { x * x } else { -x };
/// assert_eq!(eager(|| grad(f, &Tensor::from(3.0))).item::<f64>(), 6.0);
/// ```
#[track_caller]
pub fn eager<R>(f: impl FnOnce() -> R) -> R {
    Settings::around("eager", |settings| settings.eager = true, f)
}

/// Runs `f`, in which it is an error for a model or a transform to give a NaN. The error names the
/// line that made it, and the call changes nothing.
///
/// ```
/// use tracewright::prelude::*;
///
/// let slope = || grad(|x| (x - 2.0).sqrt(), &Tensor::from(1.0));
/// assert!(catch(|| debug_nans(slope)).unwrap_err().message().contains("`sqrt`"));
/// ```
#[track_caller]
pub fn debug_nans<R>(f: impl FnOnce() -> R) -> R {
    Settings::around("debug_nans", |settings| settings.lowering = Lowering::Watched, f)
}

/// Runs `f`, and takes what it has added to `records`, even if it fails.
fn recording<T, R>(
    records: &'static LocalKey<RefCell<Vec<T>>>,
    f: impl FnOnce() -> R,
) -> (R, Vec<T>) {
    struct Restore<T: 'static>(&'static LocalKey<RefCell<Vec<T>>>, Vec<T>);

    impl<T> Drop for Restore<T> {
        fn drop(&mut self) {
            self.0.set(std::mem::take(&mut self.1));
        }
    }

    let _outer = Restore(records, records.take());
    (f(), records.take())
}

/// The total for each line, the largest first.
fn by_line<T: Copy + Ord + std::iter::Sum>(mut amounts: Vec<(Line, T)>) -> Vec<(Line, T)> {
    let key = |(line, _): &(Line, T)| line.map(|at| (at.file(), at.line()));
    amounts.sort_by_key(|amount| (key(amount), amount.0));
    let lines = amounts.chunk_by(|a, b| key(a) == key(b));
    let mut totals =
        Vec::from_iter(lines.map(|all| (all[0].0, all.iter().map(|a| a.1).sum::<T>())));
    totals.sort_by_key(|&(_, total)| std::cmp::Reverse(total));
    totals
}

fn describe(line: Line) -> String {
    line.map_or("(no source)".into(), |at| format!("{}:{}", at.file(), at.line()))
}
