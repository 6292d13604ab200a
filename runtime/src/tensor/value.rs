//! What a tensor is: an array, a number, or a value in a trace.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use smallvec::SmallVec;
use tracewright_backend::Array;
use tracewright_graph::{DType, ErrorKind, Op, Scalar, Type, Var};

use crate::device::Place;
use crate::error::{OrRaise, refuse};
use crate::{device, trace};

/// An array of numbers, whose shape and element type are run-time facts.
///
/// Outside a model it has values, and operations on it run at once. Inside, operations are
/// recorded. Cloning is cheap, and never lets one tensor see a change to another.
#[derive(Clone)]
pub struct Tensor {
    value: Value,
    /// Whether it came from Rust numbers alone, and so adopts the element type of what it meets.
    weak: bool,
}

#[derive(Clone)]
pub(crate) enum Value {
    Array(Arc<Array>),
    /// A scalar of the widest type of its kind.
    Number(Scalar),
    Traced(Arc<Traced>),
}

pub(crate) struct Traced {
    pub var: Var,
    ty: Type,
    /// Whether an operation has taken it, or code has read its shape or element type.
    used: AtomicBool,
}

impl Tensor {
    pub(crate) fn from_array(array: Array) -> Self {
        Self { value: Value::Array(Arc::new(array)), weak: false }
    }

    pub(crate) fn from_weak(number: Scalar) -> Self {
        Self { value: Value::Number(number), weak: true }
    }

    pub(crate) fn from_var(var: Var, ty: Type) -> Self {
        Self { value: Value::Traced(Arc::new(Traced { var, ty, used: false.into() })), weak: false }
    }

    #[inline]
    pub(crate) fn value(&self) -> &Value {
        &self.value
    }

    /// The element type and shape. A weak tensor has the widest element type of its kind.
    #[inline]
    pub(crate) fn ty(&self) -> &Type {
        static NUMBERS: LazyLock<[Type; 3]> =
            LazyLock::new(|| [DType::F64, DType::I64, DType::Bool].map(Type::scalar));
        match &self.value {
            Value::Array(array) => array.ty(),
            Value::Traced(traced) => &traced.ty,
            Value::Number(Scalar::Float(_)) => &NUMBERS[0],
            Value::Number(Scalar::Int(_)) => &NUMBERS[1],
            Value::Number(Scalar::Bool(_)) => &NUMBERS[2],
        }
    }

    #[inline]
    pub(crate) fn is_weak(&self) -> bool {
        self.weak
    }

    #[inline]
    pub(crate) fn is_traced(&self) -> bool {
        matches!(self.value, Value::Traced(_))
    }

    #[inline]
    pub(crate) fn note_use(&self) {
        if let Value::Traced(traced) = &self.value {
            traced.used.store(true, Relaxed);
        }
    }

    /// False only for a traced tensor whose use has never been noted.
    pub(crate) fn was_used(&self) -> bool {
        !matches!(&self.value, Value::Traced(traced) if !traced.used.load(Relaxed))
    }

    /// Its name in the trace, if it is traced.
    pub(crate) fn traced_var(&self) -> Option<Var> {
        match &self.value {
            Value::Traced(traced) => Some(traced.var),
            _ => None,
        }
    }

    /// The same values, weak or not. Only the widest element type of a kind may be weak.
    pub(crate) fn with_weak(self, weak: bool) -> Self {
        match &self.value {
            Value::Array(array) if weak && array.ty().shape.is_empty() => {
                Self::from_weak(self.to_host("item").first().expect("a scalar has a value"))
            }
            _ => Self { weak, ..self },
        }
    }

    /// The value of a weak scalar that is not traced.
    pub(crate) fn constant(&self) -> Option<Scalar> {
        match self.value {
            Value::Number(number) if self.weak => Some(number),
            _ => None,
        }
    }

    /// Whether one of the two is a clone of the other.
    pub(crate) fn is(&self, other: &Self) -> bool {
        self.weak == other.weak
            && match (&self.value, &other.value) {
                (Value::Array(a), Value::Array(b)) => Arc::ptr_eq(a, b),
                (Value::Number(a), Value::Number(b)) => a == b,
                (Value::Traced(a), Value::Traced(b)) => a.var == b.var,
                _ => false,
            }
    }

    /// The values, which `what` needs.
    #[track_caller]
    pub(crate) fn to_array(&self, what: &str) -> Array {
        match &self.value {
            Value::Array(array) => Array::clone(array),
            &Value::Number(number) => Array::full(number, self.ty()).or_raise(),
            Value::Traced(traced) => match trace::value(traced.var) {
                Some(array) => array,
                None => self.refuse_traced(what),
            },
        }
    }

    /// The values, on the host.
    #[track_caller]
    pub(crate) fn to_host(&self, what: &str) -> Array {
        self.to_array(what).to(Place::Cpu).or_raise()
    }

    /// Reports that `what` needs the values of this traced tensor.
    #[track_caller]
    pub(crate) fn refuse_traced(&self, what: &str) -> ! {
        if trace::is_active() && crate::model::Settings::current().eager {
            refuse(format!(
                "`{what}` needs one value, but even under `eager` a loop's body or a `vmap` is traced \
                 once for all its steps or lanes; see them with `tap`"
            ));
        }
        if trace::is_active() {
            refuse(format!(
                "`{what}` needs a tensor's values, but a tensor has none while it is traced; \
                 return the tensor from the model and read it there, or debug under `eager(|| ..)`"
            ));
        }
        refuse(format!(
            "`{what}` got a traced {} outside the model that made it; return the tensor from the \
             model, or write it through a `&mut` argument",
            self.ty()
        ))
    }

    /// The array, for a plan to update. No other tensor sees the change.
    #[inline]
    #[track_caller]
    pub(crate) fn array_mut(&mut self, what: &str) -> &mut Array {
        if !matches!(self.value, Value::Array(_)) {
            self.value = Value::Array(Arc::new(self.to_array(what)));
        }
        let Value::Array(array) = &mut self.value else { unreachable!("it was just stored") };
        Arc::make_mut(array)
    }

    /// This tensor, whose use is an error unless every element of `holds` is true.
    #[track_caller]
    pub(crate) fn provided(&self, holds: &Self, kind: ErrorKind, message: &str) -> Self {
        Self::apply(Op::Check(kind, message.into()), &[self, holds])
    }

    /// One primitive on operands of exactly the types that it takes. The result is not weak.
    #[track_caller]
    pub(crate) fn apply(op: Op, args: &[&Self]) -> Self {
        if trace::is_active() {
            return trace::apply(op, args);
        }
        let mut arrays = SmallVec::<Array, 3>::new();
        for arg in args {
            arrays.push(arg.to_array(op.name()));
        }
        let arrays: SmallVec<&Array, 3> = arrays.iter().collect();
        Self::from_array(tracewright_backend::apply(&op, &arrays, device::current()).or_raise())
    }
}
