//! Recording values and gradients from inside a compiled model.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use tracewright_backend::Array;
use tracewright_graph::{Builder, Error, Graph, Host, Op, RegionKind, Routine, Type, with_vjp};

use super::recording;
use crate::error::OrRaise;
use crate::model::Settings;
use crate::{Tensor, trace};

thread_local! {
    static RECORDS: RefCell<Vec<(Tap, Tensor)>> = const { RefCell::new(Vec::new()) };
}

/// What [`taps`] recorded, on the CPU and in the order in which it was computed. So a loop's
/// gradients come last step first, and what a checkpoint runs again is there twice.
#[derive(Clone, Debug, Default)]
pub struct Taps(BTreeMap<Tap, Vec<Tensor>>);

impl Taps {
    /// Each value that passed the tap called `name`.
    pub fn values(&self, name: &str) -> &[Tensor] {
        self.0.get(&Tap { name: name.into(), is_gradient: false }).map_or(&[], Vec::as_slice)
    }

    /// Each gradient that came back through it.
    pub fn gradients(&self, name: &str) -> &[Tensor] {
        self.0.get(&Tap { name: name.into(), is_gradient: true }).map_or(&[], Vec::as_slice)
    }
}

/// Runs `f`, and collects what passes each [`tap`](Tensor::tap).
///
/// ```
/// use tracewright::prelude::*;
///
/// let loss = |x: &Tensor| (x + 1.0).tap("inner").square();
/// let (_, seen) = taps(|| grad(loss, &Tensor::from(2.0)));
/// assert_eq!(seen.values("inner")[0].item::<f64>(), 3.0);
/// assert_eq!(seen.gradients("inner")[0].item::<f64>(), 6.0);
/// ```
#[track_caller]
pub fn taps<R>(f: impl FnOnce() -> R) -> (R, Taps) {
    let (result, records) =
        Settings::around("taps", |settings| settings.taps = true, || recording(&RECORDS, f));
    let mut taps = Taps::default();
    for (tap, value) in records {
        taps.0.entry(tap).or_default().push(value);
    }
    (result, taps)
}

impl Tensor {
    /// This tensor, which [`taps`] records under `name` at each step and lane, as it does its
    /// gradient. Use the result, or the tap is dead code. Outside `taps` it costs nothing.
    #[must_use]
    #[track_caller]
    pub fn tap(&self, name: &str) -> Tensor {
        let op = |is_gradient| Op::Host(Host(Arc::new(Tap { name: name.into(), is_gradient })));
        if !Settings::current().taps {
            return self.clone();
        }
        let tapped = if trace::is_active() && self.dtype().is_float() {
            let value = on_last_input(op(false), 1, self.ty()).or_raise();
            let rule = on_last_input(op(true), 3, self.ty()).or_raise();
            trace::inline(&with_vjp(&value, &[true], &rule), std::slice::from_ref(self)).remove(0)
        } else {
            Tensor::apply(op(false), &[self])
        };
        tapped.with_weak(self.is_weak())
    }
}

/// The graph that takes `count` values of type `ty`, and applies `op` to the last.
fn on_last_input(op: Op, count: usize, ty: &Type) -> Result<Graph, Error> {
    let builder = Builder::default();
    builder.open(RegionKind::Plain);
    let inputs: Vec<_> = (0..count).map(|_| builder.input(ty.clone())).collect();
    Ok(builder.close(&builder.apply(op, &inputs[count - 1..])?)?.graph)
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Tap {
    name: Arc<str>,
    is_gradient: bool,
}

impl Routine for Tap {
    fn name(&self) -> &'static str {
        "tap"
    }

    fn infer(&self, args: &[&Type]) -> Result<Type, Error> {
        Ok(args[0].clone())
    }

    fn run(&self, args: &[(&Type, &[u8])], ty: &Type) -> Result<Vec<u8>, Error> {
        if Settings::current().taps {
            let value = Tensor::from_array(Array::from_bytes(args[0].1, ty)?);
            RECORDS.with_borrow_mut(|records| records.push((self.clone(), value)));
        }
        Ok(args[0].1.to_vec())
    }

    fn is_identity(&self) -> bool {
        true
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }
}
