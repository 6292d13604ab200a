//! Trained tensors that can be created on first use, and frozen.

use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use tracewright_graph::{ErrorKind, Scalar};

use super::walk::{Host, Reach, Visitor, Walk};
use super::{Deferred, Tree};
use crate::device::{self, Place};
use crate::error::refuse;
use crate::tensor::fail;
use crate::{DType, Device, Init, Tensor, random, trace};

/// A trained tensor that can wait for its first use to learn its shape and element type.
///
/// It is a leaf of its tree once it has a value. Its random numbers are fixed when it is
/// constructed, so a clone that is made before the first use gets an equal value.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[derive(Tree, Clone)]
/// struct Scale {
///     weight: Param,
/// }
///
/// #[model]
/// fn scaled(scale: &Scale, x: &Tensor) -> Tensor {
///     x * scale.weight.get_or_init([x.dim(-1)], x.dtype(), Init::Constant(2.0))
/// }
///
/// let scale = Scale { weight: Param::new() };
/// assert_eq!(scaled(&scale, &Tensor::from([1.0, 3.0])).to_vec::<f64>(), [2.0, 6.0]);
/// assert_eq!(scale.weight.value().shape(), [2]);
/// ```
pub struct Param {
    value: Deferred<Tensor>,
    seed: i64,
    /// What the user chose in place of the layer's initialiser.
    init: Option<Init>,
    // These are set by a walk, which only has shared references.
    /// Where `to` sent it before it had a value.
    place: Mutex<Option<Place>>,
    cast: Mutex<Cast>,
    frozen: AtomicBool,
}

/// Whether a parameter was cast before it had a value.
#[derive(Clone, Copy, Default)]
pub(super) enum Cast {
    #[default]
    Never,
    To(DType),
    /// In a trace, where creating it would give the original the element type meant for this copy.
    WhileShared,
}

impl Param {
    /// A parameter with no value yet. It takes its seed from this thread's generator.
    #[track_caller]
    pub fn new() -> Self {
        if trace::is_active() {
            refuse(
                "a `Param` that is constructed in a model would never be trained; construct the \
                 layer outside, and pass it in",
            );
        }
        let Scalar::Int(seed) = random::draw() else { unreachable!("a key is an integer") };
        Self::seeded(seed)
    }

    /// As [`new`](Self::new), but `init` replaces the initialiser of the layer that holds it.
    #[track_caller]
    pub fn with_init(init: Init) -> Self {
        Self { init: Some(init), ..Self::new() }
    }

    fn seeded(seed: i64) -> Self {
        let (value, cast, frozen) = (Deferred::new(), Mutex::default(), false.into());
        Self { value, seed, init: None, place: Mutex::default(), cast, frozen }
    }

    /// The value, which `init` makes in `shape` and `dtype` if there is none yet, on the
    /// [current](Device::current) device. It is an error if the value has another shape.
    #[track_caller]
    pub fn get_or_init(&self, shape: impl AsRef<[usize]>, dtype: DType, init: Init) -> Tensor {
        let shape = shape.as_ref();
        if !self.is_created() {
            let dtype = match self.early_cast() {
                Cast::Never => dtype,
                Cast::To(dtype) => dtype,
                Cast::WhileShared => refuse(
                    "this layer was cast inside a model before it had parameters, so their own \
                     element type is unknown; call it once, or `load` it, before the model",
                ),
            };
            if !dtype.is_float() {
                let message = format!(
                    "a parameter takes the element type of its layer's input, which must be a \
                     float, but is {dtype}; convert the input with `cast`"
                );
                fail(ErrorKind::DType, message);
            }
            let _untraced = trace::Suspension::start();
            let _seeded = random::Detour::start(self.seed);
            // Drawn on the host, so that its bits do not depend on the device.
            let value = Device::cpu().run(|| self.init.unwrap_or(init).sample(shape, dtype));
            self.create(value.moved(self.chosen_place().unwrap_or_else(device::current)));
        }
        of_shape("parameter", self.value(), shape)
    }

    /// The value, which must exist. No gradient passes through that of a frozen parameter.
    #[track_caller]
    pub fn value(&self) -> Tensor {
        match self.stored() {
            Some(value) if self.is_frozen() && value.is_traced() => value.detach(),
            Some(value) => value.clone(),
            None => refuse("this `Param` has no value yet; call its layer once, or `load` a file"),
        }
    }

    /// Whether it has a value.
    pub fn is_created(&self) -> bool {
        self.stored().is_some()
    }

    /// Whether it has been [frozen](Tree::freeze).
    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    pub(super) fn stored(&self) -> Option<&Tensor> {
        self.value.get()
    }

    /// Gives it `value`, unless it has one.
    pub(super) fn create(&self, value: Tensor) {
        self.value.create(value);
    }

    pub(super) fn set_frozen(&self, frozen: bool) {
        self.frozen.store(frozen, Relaxed);
    }

    /// The element type that it will be created in, if `cast` has chosen one.
    pub(super) fn chosen_dtype(&self) -> Option<DType> {
        if let Cast::To(dtype) = self.early_cast() { Some(dtype) } else { None }
    }

    pub(super) fn chosen_place(&self) -> Option<Place> {
        *self.place.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn note_place(&self, place: Place) {
        *self.place.lock().unwrap_or_else(PoisonError::into_inner) = Some(place);
    }

    pub(super) fn note_cast(&self, cast: Cast) {
        *self.cast.lock().unwrap_or_else(PoisonError::into_inner) = cast;
    }

    fn early_cast(&self) -> Cast {
        *self.cast.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) fn frozen_fact(frozen: bool) -> Host<'static> {
    Host::Bits(frozen.into(), if frozen { &"frozen" } else { &"unfrozen" })
}

impl Default for Param {
    #[track_caller]
    fn default() -> Self {
        Self::new()
    }
}

/// A parameter that has this value already.
impl From<Tensor> for Param {
    fn from(value: Tensor) -> Self {
        let param = Self::seeded(0);
        param.create(value);
        param
    }
}

/// Its [`value`](Param::value).
impl From<&Param> for Tensor {
    #[track_caller]
    fn from(param: &Param) -> Self {
        param.value()
    }
}

/// Its [`value`](Param::value).
impl From<Param> for Tensor {
    #[track_caller]
    fn from(param: Param) -> Self {
        param.value()
    }
}

// A clone that a model makes stays tied to its original until that has a value. Otherwise its
// value, and so its seed, would be compiled into a plan that other trees use.
impl Clone for Param {
    fn clone(&self) -> Self {
        self.duplicate()
    }
}

impl fmt::Debug for Param {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Param");
        fields.field("value", &self.stored()).field("frozen", &self.is_frozen()).finish()
    }
}

impl Walk for Param {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.param(self);
        visitor.host(frozen_fact(self.is_frozen()));
        self.value.walk(visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.value.walk_mut(reach, f);
    }
}

impl Tree for Param {
    fn duplicate(&self) -> Self {
        let (cast, frozen) = (self.early_cast().into(), self.is_frozen().into());
        Self {
            value: self.value.duplicate(),
            seed: self.seed,
            init: self.init,
            place: self.chosen_place().into(),
            cast,
            frozen,
        }
    }
}

/// The `value` of a layer's parameter or state, which must have the `shape` that its input calls for.
#[track_caller]
pub(super) fn of_shape(what: &str, value: Tensor, shape: &[usize]) -> Tensor {
    if value.shape() != shape {
        let message = format!(
            "this layer has a {what} of {}, but its input calls for the shape {shape:?}; a {what} \
             keeps the shape that it got from its first use, or from a file",
            value.ty()
        );
        fail(ErrorKind::Shape, message);
    }
    value
}
