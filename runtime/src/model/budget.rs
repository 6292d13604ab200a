//! Fitting a model's plan in a given amount of memory.

use tracewright_graph::{Error, ErrorKind};

use super::Settings;
use super::compiled::Compiled;
use crate::device::Place;

/// The numbers of segments to try, and of segments in each. Each costs more recomputation than the one before.
const SEGMENTS: [&[usize]; 16] = [
    &[1],
    &[2],
    &[3],
    &[4],
    &[6],
    &[8],
    &[12],
    &[16],
    &[24],
    &[40],
    &[3, 4],
    &[4, 8],
    &[6, 6],
    &[8, 8],
    &[12, 6],
    &[16, 16],
];

/// The numbers of stages to try on a GPU. They come last, since a copy to the host costs more than recomputation.
const STAGES: [usize; 6] = [8, 16, 32, 64, 128, 256];

/// Runs `f`, in which no call of a model or a transform has more than `bytes` of temporaries.
///
/// A gradient that would need more computes parts of its forward pass again, as few as will do, and
/// gives the same result. On a GPU, if that is not enough, what it saves waits on the host instead.
/// If nothing fits, the error states the least limit that would.
/// Arguments and results do not count, and neither do the tapes of loops of unknown length.
///
/// ```
/// use tracewright::prelude::*;
///
/// let deep = |x: &Tensor| (0..32).fold(x.clone(), |x, _| x.matmul(&x).tanh()).sum();
/// let x = Tensor::eye(100);
/// let (_, plans) = report(|| memory_limit(800_000, || grad(deep, &x)));
/// assert!(plans[0].peak_bytes <= 800_000 && !plans[0].segments.is_empty());
/// ```
#[track_caller]
pub fn memory_limit<R>(bytes: usize, f: impl FnOnce() -> R) -> R {
    Settings::around("memory_limit", |settings| settings.memory = Some(bytes), f)
}

/// `whole` if it is within the limit, and otherwise the first that is of what `compile` gives.
pub(super) fn fit(
    name: &dyn std::fmt::Display,
    place: Place,
    whole: Compiled,
    mut compile: impl FnMut() -> Result<Compiled, Error>,
) -> Result<Compiled, Error> {
    let (limit, mut least) = (Settings::current().memory.unwrap_or(usize::MAX), whole.peak_bytes());
    if least <= limit {
        return Ok(whole);
    }
    let staged =
        STAGES.into_iter().filter(|_| place != Place::Cpu).map(|stages| (SEGMENTS[0], stages));
    for choice in SEGMENTS.into_iter().map(|counts| (counts, 1)).chain(staged) {
        let choose = |settings: &mut Settings| (settings.segments, settings.stages) = choice;
        let compiled = Settings::with(choose, &mut compile)?;
        if compiled.peak_bytes() <= limit {
            return Ok(compiled);
        }
        least = least.min(compiled.peak_bytes());
    }
    let message = format!(
        "`{name}` does not fit a memory limit of {limit} bytes; the least that would do is {least}"
    );
    Err(Error::new(ErrorKind::Limit, message))
}
