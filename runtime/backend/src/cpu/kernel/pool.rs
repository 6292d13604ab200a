//! The worker threads.
//!
//! A step can last a few microseconds, which is less than it takes to wake a sleeping thread. So
//! workers spin for a moment before they sleep, and the caller does a share of the work itself,
//! and also the share of any worker that has not started by then.

use std::cell::UnsafeCell;
use std::ops::Range;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Arc, LazyLock, Mutex};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

/// Work of fewer nanoseconds than this is not worth sharing.
pub(in crate::cpu) const PARALLEL_COST: usize = 12_000;

/// How long an idle worker stays awake.
const PATIENCE: Duration = Duration::from_micros(300);

static THREADS: LazyLock<usize> = LazyLock::new(|| {
    let chosen = std::env::var("TRACEWRIGHT_THREADS").ok().and_then(|text| text.parse().ok());
    chosen.or_else(|| thread::available_parallelism().ok()).map_or(1, usize::from)
});

/// Held by the caller that is using the workers. Any other caller does all of its work itself.
static WORKERS: LazyLock<Mutex<Vec<Worker>>> =
    LazyLock::new(|| Mutex::new((1..*THREADS).map_while(|_| Worker::spawn()).collect()));

/// How many threads should share work of `cost` nanoseconds.
pub(in crate::cpu) fn threads_for(cost: usize) -> usize {
    if cost < PARALLEL_COST { 1 } else { (2 * cost / PARALLEL_COST).min(*THREADS) }
}

/// Share number `index` when `0..all` is dealt into `shares` nearly equal runs.
#[inline]
pub(super) fn share(all: usize, index: usize, shares: usize) -> Range<usize> {
    if shares == 1 { 0..all } else { all * index / shares..all * (index + 1) / shares }
}

/// Calls `task` once with each of `0..count`, in parallel if workers are free.
#[inline]
pub(super) fn run(count: usize, task: impl Fn(usize) + Sync) {
    if count == 1 { task(0) } else { run_shared(count, &task) }
}

fn run_shared(count: usize, task: &(dyn Fn(usize) + Sync)) {
    let guard = WORKERS.try_lock();
    let workers = guard.as_ref().map_or(&[][..], |all| &all[..all.len().min(count - 1)]);
    // SAFETY: only the lifetime changes. Each worker is done with the task, or has had it taken
    // back, before this returns, and a panic on the way aborts.
    let task: Task = unsafe { std::mem::transmute(task) };
    for (index, worker) in workers.iter().enumerate() {
        // SAFETY: the slot is idle, so its worker does not read it, and we hold the lock.
        unsafe { *worker.slot.job.get() = Some((task, index + 1)) };
        worker.slot.state.store(OFFERED, Release);
        worker.thread.unpark();
    }
    [0].into_iter().chain(workers.len() + 1..count).for_each(|index| run_or_abort(task, index));
    for (index, Worker { slot, .. }) in workers.iter().enumerate() {
        if slot.state.compare_exchange(OFFERED, IDLE, Relaxed, Relaxed).is_ok() {
            run_or_abort(task, index + 1);
        }
    }
    for Worker { slot, .. } in workers {
        while !spin_until(|| slot.state.load(Acquire) == IDLE) {
            thread::yield_now();
        }
    }
}

/// Kernels do not panic. If one did, unwinding would free memory that other threads are using.
fn run_or_abort(task: Task, index: usize) {
    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| task(index))).is_err() {
        std::process::abort();
    }
}

/// Spins for a few microseconds at most, and says whether `done` came true.
fn spin_until(done: impl Fn() -> bool) -> bool {
    (0..256).any(|_| {
        std::hint::spin_loop();
        done()
    })
}

type Task = &'static (dyn Fn(usize) + Sync);

const IDLE: u8 = 0;
const OFFERED: u8 = 1;
const RUNNING: u8 = 2;

#[repr(align(128))]
#[derive(Default)]
struct Slot {
    state: AtomicU8,
    job: UnsafeCell<Option<(Task, usize)>>,
}

// SAFETY: `job` is written only while the state is `IDLE`, and read only while it is `RUNNING`.
unsafe impl Sync for Slot {}

struct Worker {
    slot: Arc<Slot>,
    thread: Thread,
}

impl Worker {
    fn spawn() -> Option<Self> {
        let slot = Arc::new(Slot::default());
        let own = slot.clone();
        let handle = thread::Builder::new().name("tracewright".into()).spawn(move || serve(&own));
        Some(Self { slot, thread: handle.ok()?.thread().clone() })
    }
}

fn serve(slot: &Slot) {
    loop {
        let idle_since = Instant::now();
        while !spin_until(|| slot.state.load(Relaxed) == OFFERED) {
            if idle_since.elapsed() < PATIENCE {
                thread::yield_now();
            } else {
                thread::park();
                break;
            }
        }
        if slot.state.compare_exchange(OFFERED, RUNNING, Acquire, Relaxed).is_ok() {
            // SAFETY: the state is `RUNNING`, so the caller leaves the job alone and waits.
            let (task, index) = unsafe { *slot.job.get() }.expect("set before it is offered");
            run_or_abort(task, index);
            slot.state.store(IDLE, Release);
        }
    }
}
