//! Timing a plan by the lines that its steps come from.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tracewright_graph::Origin;

/// The origin of each node in the steps that follow.
pub(in crate::cpu) type Mark = Arc<[Origin]>;

#[derive(Default)]
struct Clock {
    running: Option<(Mark, Instant)>,
    /// By the mark's address, which it keeps from being used again.
    totals: FxHashMap<usize, (Mark, Duration)>,
}

thread_local! {
    static CLOCK: RefCell<Option<Clock>> = const { RefCell::new(None) };
}

/// Runs `f`, and returns the time that this thread spent on each node of the plans made with
/// [`Strategy::Timed`](crate::Strategy::Timed). The nodes of a fused kernel share its time equally.
pub fn timed<R>(f: impl FnOnce() -> R) -> (R, Vec<(Origin, Duration)>) {
    struct Restore(Option<Clock>);

    impl Drop for Restore {
        fn drop(&mut self) {
            CLOCK.set(self.0.take());
        }
    }

    let _outer = Restore(CLOCK.replace(Some(Clock::default())));
    let (result, mut times) = (f(), Vec::new());
    for (mark, total) in CLOCK.take().unwrap_or_default().totals.into_values() {
        times.extend(mark.iter().map(|origin| (origin.clone(), total / mark.len() as u32)));
    }
    (result, times)
}

/// Ends the time of the last mark, and starts that of this one.
pub(super) fn pass(mark: &Mark) {
    CLOCK.with_borrow_mut(|clock| {
        let Some(Clock { running, totals }) = clock else { return };
        if let Some((last, start)) = running.take() {
            let time = start.elapsed();
            totals.entry(Arc::as_ptr(&last).addr()).or_insert((last, Duration::ZERO)).1 += time;
        }
        *running = Some((mark.clone(), Instant::now()));
    });
}
