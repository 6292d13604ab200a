//! Devices, and the one on which this thread makes new tensors.

use std::cell::Cell;
use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

pub(crate) use tracewright_backend::Device as Place;
use tracewright_backend::Precision;
use tracewright_graph::{Error, ErrorKind};

use crate::error::{OrRaise, refuse};
use crate::tensor::fail;
use crate::tensor::value::Value;
use crate::tree::entries::{self, Entry};
use crate::tree::walk::{Reach, Walk};
use crate::{Tensor, trace};

/// The environment variable that names the device for new tensors.
const VARIABLE: &str = "TRACEWRIGHT_DEVICE";

thread_local! {
    static CHOSEN: Cell<Option<Place>> = const { Cell::new(None) };
}

/// The CPU, or one GPU. An operation or a model runs where its tensors are.
///
/// It prints as `cpu`, `cuda:0` or `wgpu:0`, and parses from the same, where `:0` may be left out.
///
/// ```
/// use tracewright::prelude::*;
///
/// let device = "cuda".parse().unwrap_or(Device::cpu());
/// let x = Tensor::from([1.0, 2.0]).to(device);
/// assert_eq!((2.0 * &x).device(), device);
/// ```
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Device(pub(crate) Place);

impl Device {
    /// The host.
    pub const fn cpu() -> Self {
        Self(Place::Cpu)
    }

    /// An NVIDIA GPU. It is an error, which says what is missing, unless the `cuda` feature is on and
    /// the machine has that GPU, its driver and NVRTC.
    #[track_caller]
    pub fn cuda(index: u16) -> Self {
        Self(Place::Cuda(index).open().or_raise())
    }

    /// A GPU behind Vulkan, Metal or DirectX 12, counting discrete ones first and a software driver
    /// last. It is an error unless the `wgpu` feature is on and there is one.
    #[track_caller]
    pub fn wgpu(index: u16) -> Self {
        Self(Place::Wgpu(index).open().or_raise())
    }

    /// Where this thread makes new tensors: in a model, where that runs; in [`run`](Self::run), on
    /// that device; and otherwise on the one that `TRACEWRIGHT_DEVICE` names, or else the CPU.
    #[track_caller]
    pub fn current() -> Self {
        Self(current())
    }

    /// Runs `f` with this as the [`current`](Self::current) device.
    #[track_caller]
    pub fn run<R>(self, f: impl FnOnce() -> R) -> R {
        refuse_move_in_trace("run", self);
        let _here = Here::enter(Some(self.0));
        f()
    }
}

impl FromStr for Device {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let lower = name.trim().to_ascii_lowercase();
        let (kind, index) = lower.split_once(':').unwrap_or((&lower, "0"));
        let place = match (kind, index.parse()) {
            ("cpu", Ok(0)) => Place::Cpu,
            ("cuda", Ok(index)) => Place::Cuda(index),
            ("wgpu", Ok(index)) => Place::Wgpu(index),
            _ => {
                let message = format!(
                    "{name:?} is no device; write cpu, cuda, wgpu, or a GPU's number as in cuda:1"
                );
                return Err(Error::new(ErrorKind::Device, message));
            }
        };
        place.open().map(Self)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// Runs `f` with a GPU's large f32 matrix products on tensor cores, which keep 11 bits of each
/// factor and sum in f32. Otherwise they keep all 24. It changes nothing on the CPU.
///
/// ```
/// use tracewright::{prelude::*, tf32};
///
/// let x = Tensor::ones([128, 128]);
/// assert_eq!(tf32(|| x.matmul(&x)).mean().item::<f32>(), 128.0);
/// ```
#[track_caller]
pub fn tf32<R>(f: impl FnOnce() -> R) -> R {
    struct Restore(Precision);

    impl Drop for Restore {
        fn drop(&mut self) {
            self.0.choose();
        }
    }

    if trace::is_active() && Precision::current() != Precision::Tf32 {
        refuse("`tf32` holds for a whole model or transform; put it around the outermost call");
    }
    let _restore = Restore(Precision::Tf32.choose());
    f()
}

impl Tensor {
    /// Where its values are. A traced tensor is where its model runs.
    #[track_caller]
    pub fn device(&self) -> Device {
        match self.value() {
            Value::Array(array) => Device(array.device()),
            Value::Number(_) => Device::cpu(),
            Value::Traced(_) => Device::current(),
        }
    }

    /// The same values on `device`. A weak scalar stays as it is, and goes with any tensor.
    #[must_use]
    #[track_caller]
    pub fn to(&self, device: Device) -> Tensor {
        refuse_move_in_trace("to", device);
        if !self.is_weak() && !device.0.holds(self.ty().dtype) && !self.ty().shape.is_empty() {
            let message = format!(
                "`to` got {}, and {device} has no such elements; convert it with `cast`",
                self.ty()
            );
            fail(ErrorKind::DType, message);
        }
        self.moved(device.0)
    }

    /// [`to`](Self::to), by which what `place` cannot hold stays on the host.
    #[track_caller]
    pub(crate) fn moved(&self, place: Place) -> Tensor {
        match self.value() {
            Value::Array(array) if array.device() != place => {
                Tensor::from_array(array.to(place).or_raise())
            }
            &Value::Number(_) if !self.is_weak() && place != Place::Cpu => {
                Tensor::from_array(self.to_array("to")).moved(place)
            }
            _ => self.clone(),
        }
    }

    /// A new tensor from the host, moved to the current device unless it is a scalar.
    #[track_caller]
    pub(crate) fn made_here(self) -> Tensor {
        if self.ty().shape.is_empty() { self } else { self.moved(current()) }
    }

    /// Its device, unless it is traced or is a scalar on the host, which go along with any tensor.
    #[inline]
    pub(crate) fn place(&self) -> Option<Place> {
        let Value::Array(array) = self.value() else { return None };
        Some(array.device()).filter(|&place| place != Place::Cpu || !array.ty().shape.is_empty())
    }

    /// Until the result is dropped, new tensors are made beside this one.
    pub(crate) fn here(&self) -> Here {
        Here::among([self.place()])
    }
}

#[track_caller]
fn refuse_move_in_trace(name: &str, device: Device) {
    if trace::is_active() && device.0 != current() {
        refuse(format!(
            "`{name}` got {device} in a model that runs on {}; a model stays on one device",
            current()
        ));
    }
}

#[inline]
#[track_caller]
pub(crate) fn current() -> Place {
    static DEFAULT: LazyLock<Result<Place, Error>> = LazyLock::new(|| {
        let name = std::env::var_os(VARIABLE).filter(|name| !name.is_empty());
        let device = name.map_or(Ok(Device::cpu()), |name| name.to_string_lossy().parse());
        device
            .map(|device| device.0)
            .map_err(|error| Error::new(error.kind(), format!("{VARIABLE}: {error}")))
    });
    match CHOSEN.get() {
        Some(place) => place,
        None => DEFAULT.clone().or_raise(),
    }
}

/// Makes a device the current one until it is dropped.
#[must_use]
pub(crate) struct Here(Option<Place>);

impl Here {
    /// `None` leaves the current one.
    pub fn enter(place: Option<Place>) -> Self {
        Self(CHOSEN.replace(place.or(CHOSEN.get())))
    }

    /// The device of some operands. In a trace, that stays the model's.
    pub fn among(places: impl IntoIterator<Item = Option<Place>>) -> Self {
        Self::enter(common(places).filter(|_| !trace::is_active()))
    }

    /// The device of the tensors in `tree`.
    pub fn of(tree: &dyn Walk) -> Self {
        Self::among(entries::within(tree, Reach::All).iter().map(Entry::place))
    }
}

impl Drop for Here {
    fn drop(&mut self) {
        CHOSEN.set(self.0);
    }
}

/// A GPU among `places`, or else the CPU if that is among them.
pub(crate) fn common(places: impl IntoIterator<Item = Option<Place>>) -> Option<Place> {
    places.into_iter().flatten().min_by_key(|&place| place == Place::Cpu)
}
