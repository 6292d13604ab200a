//! Each thread's generator, and the keys that random operations draw from it.

use std::cell::Cell;
use std::hash::{BuildHasher, RandomState};

use tracewright_graph::{Binary, Op, Scalar, mix};

use crate::error::refuse;
use crate::{Tensor, trace};

#[derive(Clone, Copy)]
struct Generator {
    seed: i64,
    draws: i64,
}

thread_local! {
    static GENERATOR: Cell<Generator> =
        Cell::new(Generator { seed: RandomState::new().hash_one(0) as i64, draws: 0 });
}

/// Restarts this thread's random numbers from `seed`. A thread that never calls this gets
/// different numbers on every run.
#[track_caller]
pub fn seed(seed: u64) {
    if trace::is_active() {
        refuse("`seed` would run only while this code is traced; call it before the model");
    }
    GENERATOR.set(Generator { seed: seed as i64, draws: 0 });
}

/// Advances this thread's generator.
pub(crate) fn draw() -> Scalar {
    let Generator { seed, draws } = GENERATOR.get();
    GENERATOR.set(Generator { seed, draws: draws + 1 });
    Scalar::Int(mix(seed, draws))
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
pub(crate) struct Detour(Generator);

impl Detour {
    pub fn start(seed: i64) -> Self {
        Self(GENERATOR.replace(Generator { seed, draws: 0 }))
    }
}

impl Drop for Detour {
    fn drop(&mut self) {
        GENERATOR.set(self.0);
    }
}
