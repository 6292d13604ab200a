//! The time that compiled models spend on each line.

use std::fmt;
use std::time::Duration;

use super::{Line, by_line, describe};
use crate::model::{Lowering, Settings};

/// What [`profile`] measured. `Display` prints it as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Profile {
    /// Each source line with its time, the longest first. That includes its part of a backward pass.
    pub lines: Vec<(Line, Duration)>,
}

/// Runs `f`, and times the kernels of the models and transforms that it calls on the CPU.
///
/// They are the kernels that run without this, and compiling them is not counted. The lines that are
/// fused into one kernel share its time, and a loop that became machine code counts as its first line.
///
/// ```
/// use tracewright::prelude::*;
///
/// let x = Tensor::randn([200, 200]);
/// let (_, times) = profile(|| grad(|x| x.matmul(x).tanh().sum(), &x));
/// println!("{times}");
/// assert_eq!(times.lines[0].0.unwrap().line(), line!() - 2);
/// ```
#[track_caller]
pub fn profile<R>(f: impl FnOnce() -> R) -> (R, Profile) {
    let timed = || tracewright_backend::timed(f);
    let (result, times) =
        Settings::around("profile", |settings| settings.lowering = Lowering::Timed, timed);
    let times = times.into_iter().map(|(origin, time)| (origin.location, time));
    (result, Profile { lines: by_line(times.collect()) })
}

impl fmt::Display for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let total: Duration = self.lines.iter().map(|line| line.1).sum();
        write!(f, "{total:>10.2?} in all")?;
        self.lines.iter().try_for_each(|&(line, time)| {
            let percent = 100.0 * time.div_duration_f64(total);
            write!(f, "\n{time:>10.2?} {percent:>5.1}%  {}", describe(line))
        })
    }
}
