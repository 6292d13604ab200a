//! Each thread's generator, and the keys that random operations draw from it.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use tracewright_graph::{Binary, Op, Scalar, mix};

use crate::error::refuse;
use crate::{Tensor, Tree, trace};

#[derive(Clone, Copy)]
struct Counter {
    seed: i64,
    draws: i64,
}

thread_local! {
    static COUNTER: Cell<Counter> =
        Cell::new(Counter { seed: RandomState::new().hash_one(0) as i64, draws: 0 });
}

/// Restarts this thread's random numbers from `seed`. A thread that never calls this gets
/// different numbers on every run.
#[track_caller]
pub fn seed(seed: u64) {
    refuse_in_trace("seed");
    COUNTER.set(Counter { seed: seed as i64, draws: 0 });
}

/// The state of a thread's random numbers at one moment. It is a tree, so it can be saved with a
/// model and its optimiser.
///
/// ```
/// use tracewright::prelude::*;
///
/// let generator = Generator::current();
/// let first = Tensor::rand([3]);
/// generator.restore();
/// assert_eq!(Tensor::rand([3]).to_vec::<f32>(), first.to_vec::<f32>());
/// ```
#[derive(Clone, Debug, Tree)]
pub struct Generator {
    seed: Tensor,
    draws: Tensor,
}

impl Generator {
    /// This thread's state now.
    #[track_caller]
    pub fn current() -> Self {
        refuse_in_trace("Generator::current");
        let Counter { seed, draws } = COUNTER.get();
        Self { seed: seed.into(), draws: draws.into() }
    }

    /// Makes this thread's random numbers go on from this state.
    #[track_caller]
    pub fn restore(&self) {
        refuse_in_trace("restore");
        COUNTER.set(Counter { seed: self.seed.item(), draws: self.draws.item() });
    }
}

#[track_caller]
fn refuse_in_trace(name: &str) {
    if trace::is_active() {
        refuse(format!(
            "`{name}` would run only while this code is traced; call it before the model"
        ));
    }
}

/// What [`draw`] will give.
pub(crate) fn next() -> Scalar {
    let Counter { seed, draws } = COUNTER.get();
    Scalar::Int(mix(seed, draws))
}

/// Advances this thread's generator.
pub(crate) fn draw() -> Scalar {
    let key = next();
    COUNTER
        .with(|counter| counter.update(|old| Counter { draws: old.draws.wrapping_add(1), ..old }));
    key
}

/// An i64 scalar that differs for every draw, every call of a model and every step of a loop.
#[track_caller]
pub(crate) fn next_key() -> Tensor {
    let Some((mut key, counters)) = trace::next_draw() else {
        return Tensor::from_weak(draw()).with_weak(false);
    };
    for counter in &counters {
        key = Tensor::apply(Op::Binary(Binary::Mix), &[&key, counter]);
    }
    key
}

/// Until it is dropped, this thread draws from another seed. Then it goes on where it left off.
pub(crate) struct Detour(Counter);

impl Detour {
    pub fn start(seed: i64) -> Self {
        Self(COUNTER.replace(Counter { seed, draws: 0 }))
    }
}

impl Drop for Detour {
    fn drop(&mut self) {
        COUNTER.set(self.0);
    }
}
