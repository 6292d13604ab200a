//! Tensors that a layer updates as it runs.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use tracewright_graph::ErrorKind;

use super::Tree;
use super::param::{frozen_fact, of_shape};
use super::walk::{Reach, Visitor, Walk};
use crate::error::refuse;
use crate::tensor::fail;
use crate::trace::{self, Cell};
use crate::{DType, Init, Tensor};

/// A tensor that is not trained, and that code may update through a shared reference.
///
/// In a model, an update is a hidden output: later reads see it, but the caller's `State` changes
/// only when the whole call has succeeded. No gradient passes through it. It is saved and loaded
/// with its tree, but is not one of the [`leaves`](Tree::leaves).
///
/// ```
/// use tracewright::prelude::*;
///
/// #[model]
/// fn smooth(average: &State, x: &Tensor) -> Tensor {
///     average.set(0.5 * average.value() + 0.5 * x);
///     average.value()
/// }
///
/// let average = State::from(Tensor::from([0.0]));
/// smooth(&average, &Tensor::from([4.0]));
/// smooth(&average, &Tensor::from([4.0]));
/// assert_eq!(average.value().to_vec::<f64>(), [3.0]);
/// ```
pub struct State {
    pub(crate) cell: Cell,
    frozen: AtomicBool,
}

impl State {
    /// A state with no value yet.
    pub fn new() -> Self {
        Self { cell: Cell::new(None), frozen: false.into() }
    }

    /// The value, which starts as `fill` everywhere in `shape` and `dtype` if there is none yet. It
    /// is an error if the value has another shape.
    #[track_caller]
    pub fn get_or_fill(&self, shape: impl AsRef<[usize]>, dtype: DType, fill: f64) -> Tensor {
        let shape = shape.as_ref();
        if !self.is_created() {
            let _untraced = trace::Suspension::start();
            self.cell.store(Init::Constant(fill).sample(shape, dtype));
        }
        of_shape("state", self.value(), shape)
    }

    /// The value, which must exist.
    #[track_caller]
    pub fn value(&self) -> Tensor {
        if !self.is_created() {
            refuse("this `State` has no value yet; call its layer once, or `load` a file");
        }
        self.cell.read()
    }

    /// Replaces the value with one of the same type, or with a plain number. It does nothing to a
    /// frozen state.
    #[track_caller]
    pub fn set(&self, value: impl Into<Tensor>) {
        let (old, new) = (self.value(), value.into());
        let (wanted, given) = (old.ty(), new.ty());
        let adopts = new.is_weak() && (wanted.dtype.is_float() || wanted.dtype == given.dtype);
        if !adopts && wanted != given {
            let kind =
                if wanted.shape == given.shape { ErrorKind::DType } else { ErrorKind::Shape };
            fail(kind, format!("a `State` of {wanted} keeps its type, but `set` got {given}"));
        }
        if !self.is_frozen() {
            self.cell.write(new.conform("set", wanted).detach().with_weak(false));
        }
    }

    /// Whether it has a value.
    pub fn is_created(&self) -> bool {
        self.cell.stored().is_some()
    }

    /// Whether it has been [frozen](Tree::freeze).
    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    pub(super) fn set_frozen(&self, frozen: bool) {
        self.frozen.store(frozen, Relaxed);
    }
}

impl Default for State {
    fn default() -> Self {
        Self::new()
    }
}

/// A state that has this value already. A plain number becomes an f32 or an i64.
impl From<Tensor> for State {
    #[track_caller]
    fn from(value: Tensor) -> Self {
        let value = if value.is_weak() { Tensor::full([], value) } else { value };
        Self { cell: Cell::new(Some(value.detach().with_weak(false))), frozen: false.into() }
    }
}

/// A separate state with the same value.
impl Clone for State {
    fn clone(&self) -> Self {
        let value = self.is_created().then(|| self.cell.read());
        Self { cell: Cell::new(value), frozen: self.is_frozen().into() }
    }
}

impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let value = self.is_created().then(|| self.cell.read());
        f.debug_struct("State").field("value", &value).field("frozen", &self.is_frozen()).finish()
    }
}

impl Walk for State {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.host(frozen_fact(self.is_frozen()));
        visitor.state(self);
    }

    fn walk_mut<'a>(&'a mut self, _: Reach, _: &mut dyn FnMut(&'a mut Tensor)) {}
}

impl Tree for State {
    fn duplicate(&self) -> Self {
        match trace::is_active() {
            true => Self { cell: self.cell.clone(), frozen: self.is_frozen().into() },
            false => self.clone(),
        }
    }
}
