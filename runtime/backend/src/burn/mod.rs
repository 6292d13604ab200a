//! The plain lowering: one operation at a time, through Burn's backend traits.
//!
//! Where Burn lacks an operation, or disagrees with its definition in the IR, the operation is
//! composed of others or computed in [`host`]. Burn never sees an empty tensor or a bad index.

mod elementwise;
mod evaluate;
mod host;
mod index;
pub(crate) mod layout;
mod nans;
mod reduce;
#[cfg(test)]
mod tests;

use burn_backend::Backend;
use smallvec::SmallVec;
use tracewright_graph::{DType, Error, ErrorKind, Op, Scalar, Type};

#[cfg(feature = "gpu")]
pub(crate) use evaluate::Interpreter;
pub use evaluate::evaluate;
pub use nans::evaluate_without_nans;

use crate::{Array, Device, single};

/// The Burn backend of the host.
type B = burn_flex::Flex;

/// Its tensor, of any element type.
type Primitive = burn_flex::FlexTensor;

/// One of Burn's backends, and how an [`Array`] holds its tensors.
pub(crate) trait Holder:
    Backend<
        FloatTensorPrimitive = Self::Tensor,
        IntTensorPrimitive = Self::Tensor,
        BoolTensorPrimitive = Self::Tensor,
    >
{
    type Tensor;

    fn tensor(x: Array) -> Self::Tensor;

    /// The array of type `ty` that `change` makes of `x`, on the same device.
    fn change(x: Array, ty: Type, change: impl FnOnce(Self::Tensor) -> Self::Tensor) -> Array;
}

impl Holder for B {
    type Tensor = Primitive;

    fn tensor(x: Array) -> Primitive {
        x.into_burn()
    }

    fn change(x: Array, ty: Type, change: impl FnOnce(Primitive) -> Primitive) -> Array {
        Array::from_burn(change(x.into_burn()), ty)
    }
}

/// Calls the float, integer or bool form of a backend function, by element type.
macro_rules! by_kind {
    ($B:ty, $dtype:expr, $float:ident | $int:ident | $bool:ident ($($arg:expr),*)) => {
        match $dtype {
            dtype if dtype.is_float() => <$B as burn_backend::ops::FloatTensorOps<$B>>::$float($($arg),*),
            dtype if dtype.is_int() => <$B as burn_backend::ops::IntTensorOps<$B>>::$int($($arg),*),
            _ => <$B as burn_backend::ops::BoolTensorOps<$B>>::$bool($($arg),*),
        }
    };
}
pub(crate) use by_kind;

/// Runs one operation that has no body, where its operands are. A result with axes that comes from
/// scalars on the host alone, or from nothing, is made on `device`. Large operands get the tuned kernels.
///
/// ```
/// use tracewright_backend::{Array, Device, apply};
/// use tracewright_graph::{Binary, Op};
///
/// let (a, b) = (Array::from_vec(vec![-7, 7], &[2]), Array::from_vec(vec![2, 2], &[2]));
/// assert_eq!(apply(&Op::Binary(Binary::Rem), &[&a, &b], Device::Cpu)?.to_vec::<i32>(), [-1, 1]);
/// # Ok::<(), tracewright_graph::Error>(())
/// ```
pub fn apply(op: &Op, args: &[&Array], device: Device) -> Result<Array, Error> {
    let types: SmallVec<&Type, 3> = args.iter().map(|arg| arg.ty()).collect();
    match &op.infer(&types)?[..] {
        [ty] if !op.is_control() && !ty.is_tape() => {
            let owned: Vec<_> = args.iter().map(|&arg| arg.clone()).collect();
            if single::gains_on_the_cpu(op, args, ty)
                && device.for_operation(op.name(), &owned, ty)? == Device::Cpu
            {
                return single::run(op, &owned, Device::Cpu);
            }
            lower(op, owned, ty, device)
        }
        _ => Err(Error::new(ErrorKind::Trace, format!("`{}` runs only in a graph", op.name()))),
    }
}

/// Runs `op` on operands that fit it. Burn reuses the storage of those that nothing else holds.
fn lower(op: &Op, args: Vec<Array>, ty: &Type, device: Device) -> Result<Array, Error> {
    match (op, device.for_operation(op.name(), &args, ty)?) {
        (Op::Host(host), device) => host::routine(host, &args, ty)?.to(device),
        (_, Device::Cpu) => lower_on_host(op, args, ty),
        #[cfg(feature = "gpu")]
        (_, device) => crate::gpu::apply(op, args, ty, device),
        #[cfg(not(feature = "gpu"))]
        (_, device) => Err(device.not_built()),
    }
}

pub(crate) fn lower_on_host(op: &Op, args: Vec<Array>, ty: &Type) -> Result<Array, Error> {
    if let Op::Gather(axis) | Op::Scatter(axis, _) = op {
        index::check(op, &args[0], &args[1], *axis)?;
    }
    if let Op::Check(kind, message) = op
        && args[1].to_vec::<bool>().contains(&false)
    {
        return Err(Error::new(*kind, &**message));
    }
    if ty.shape.elements() == 0 {
        return Array::full(Scalar::Int(0), ty);
    }
    check_memory(ty)?;
    if let Some(half) = args.first().and_then(|first| op.narrow_arithmetic(first.ty())) {
        let convert =
            |x: Array, from, to| if x.ty().dtype == from { elementwise::cast(x, to) } else { x };
        let wide = if ty.dtype == half { &Type::new(DType::F32, ty.shape.clone()) } else { ty };
        let result = lower_on_host(
            op,
            args.into_iter().map(|x| convert(x, half, DType::F32)).collect(),
            wide,
        )?;
        return Ok(convert(result, DType::F32, half));
    }
    Ok(match op {
        Op::Full(value, _) => Array::full(*value, ty)?,
        Op::Iota(length) => Array::from_vec((0..*length as i64).collect(), &ty.shape),
        Op::Unary(op) => elementwise::unary(*op, operands(args)),
        Op::Binary(op) => elementwise::binary(*op, operands(args))?,
        Op::Compare(op) => elementwise::compare(*op, operands(args)),
        Op::Select => elementwise::select(operands(args)),
        Op::Cast(dtype) => elementwise::cast(only(args), *dtype),
        Op::Check(..) => args[0].clone(),
        Op::Detach
        | Op::After
        | Op::Broadcast(_)
        | Op::Reshape(_)
        | Op::Permute(_)
        | Op::Flip(_)
        | Op::Slice { .. }
        | Op::Concat(_) => layout::apply::<B>(op, args).expect("it only moves elements"),
        Op::Windows(axis, sliding) => index::windows(only(args), *axis, *sliding, ty),
        Op::Overlap(axis, sliding, _) => index::overlap(only(args), *axis, *sliding, ty)?,
        Op::Reduce(reduction, axes) => reduce::reduce(*reduction, only(args), axes, ty)?,
        Op::Matmul(product) => reduce::matmul(*product, operands(args), ty)?,
        Op::Gather(axis) => index::gather(operands(args), *axis, &ty.shape),
        Op::Scatter(axis, update) => index::scatter(operands(args), *axis, *update),
        Op::Cholesky
        | Op::Lu
        | Op::Solve(..)
        | Op::Cumsum(_)
        | Op::Recurrence(..)
        | Op::Argsort(..) => host::dense(op, &args, ty)?,
        Op::Host(_) => unreachable!("`lower` runs code, on any device"),
        Op::Loop(_) | Op::Branch(_) | Op::Call(_) | Op::Length => {
            unreachable!("`evaluate` runs bodies and keeps tapes")
        }
    })
}

fn operands<const N: usize>(args: Vec<Array>) -> [Array; N] {
    args.try_into().expect("as many operands as the operation's rule asks for")
}

fn only(args: Vec<Array>) -> Array {
    let [x] = operands(args);
    x
}

/// Burn aborts when an allocation fails, so this asks for a large one first. A broadcast counts
/// at its full size, since whatever reads it may copy it.
fn check_memory(ty: &Type) -> Result<(), Error> {
    const LARGE: usize = 1 << 28;
    if ty.bytes() >= LARGE {
        let mut room = Vec::<u8>::new();
        room.try_reserve_exact(ty.bytes()).map_err(|_| Error::out_of_memory(ty.bytes()))?;
        // An allocation that is never used would be optimised away, and so always succeed.
        std::hint::black_box(&room);
    }
    Ok(())
}

/// Runs `f` on bools as zeros and ones, for the operations that Burn has only on numbers.
fn as_bytes<const N: usize>(args: [Array; N], f: impl FnOnce([Array; N]) -> Array) -> Array {
    elementwise::cast(f(args.map(|arg| elementwise::cast(arg, DType::U8))), DType::Bool)
}
