//! The bound on the memory that a call records its loops in.

use std::sync::atomic::{AtomicUsize, Ordering};

use tracewright_graph::{Error, ErrorKind};

static LIMIT: AtomicUsize =
    AtomicUsize::new(if usize::BITS > 32 { usize::MAX >> 32 } else { usize::MAX / 4 });

/// Sets how much memory one call may use to record loops of unknown length for their gradients.
/// Past it the call fails with [`ErrorKind::Limit`]. The default is 4 GiB.
pub fn set_tape_limit(bytes: usize) {
    LIMIT.store(bytes, Ordering::Relaxed);
}

/// Refuses tapes that take `bytes` in all, if that is past the limit.
#[inline]
pub(crate) fn check(bytes: usize) -> Result<(), Error> {
    let limit = LIMIT.load(Ordering::Relaxed);
    if bytes > limit { Err(past_limit(limit)) } else { Ok(()) }
}

#[cold]
fn past_limit(limit: usize) -> Error {
    let message = format!(
        "the steps of this loop take more than {} MiB to record for its gradient; if it does end, \
         raise the limit with `set_tape_limit`",
        limit >> 20
    );
    Error::new(ErrorKind::Limit, message)
}
