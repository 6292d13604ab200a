//! The plain lowering on a GPU: one operation at a time.
//!
//! Burn's own kernels take their shapes at run time, so they are used wherever they agree with the
//! IR on every device. Any other operation is a plan of one node, whose kernels are generated: Burn
//! checks no index, multiplies in TF32, and leaves NaN and the functions' ends to the driver.

use burn_backend::ops::{BoolTensorOps, FloatTensorOps};
use burn_cubecl::CubeBackend as B;
use burn_cubecl::tensor::CubeTensor;
use tracewright_graph::{Binary, DType, Error, Op, Shape, Type, Unary};

use super::Gpu;
use crate::burn::{Holder, by_kind, layout, lower_on_host};
use crate::{Array, Device, single};

/// Burn's kernels take no more axes than this.
const MOST_AXES: usize = 8;

impl Holder for B {
    type Tensor = CubeTensor;

    fn change(x: Array, ty: Type, change: impl FnOnce(CubeTensor) -> CubeTensor) -> Array {
        let stored = x.into_stored();
        stored.gpu.wrap(stored.gpu.turn(|_| change(stored.tensor)), ty)
    }

    fn tensor(x: Array) -> CubeTensor {
        x.into_stored().tensor
    }
}

/// Runs `op` on operands that fit it, and that are on `device` or may be moved there.
pub(crate) fn apply(op: &Op, args: Vec<Array>, ty: &Type, device: Device) -> Result<Array, Error> {
    let gpu = Gpu::open(device)?;
    let moved = |device| args.iter().map(|arg| arg.to(device)).collect::<Result<Vec<_>, _>>();
    if !args.iter().map(Array::ty).chain([ty]).all(|ty| gpu.holds(ty.dtype)) {
        return lower_on_host(op, moved(Device::Cpu)?, ty)?.to(device);
    }
    let args = moved(device)?;
    let is_empty = ty.shape.elements() == 0;
    if is_empty && !op.can_fail(ty.dtype) {
        return gpu.empty(ty);
    }
    gpu.limits.check(ty.dtype, ty.shape.elements())?;
    if args.iter().map(Array::ty).chain([ty]).any(|ty| ty.shape.len() > MOST_AXES) {
        return single::run(op, &args, device);
    }
    if let Op::Full(value, _) = op {
        let one = Type::new(ty.dtype, Shape::from_iter(ty.shape.iter().map(|_| 1)));
        return Ok(layout::broadcast::<B>(gpu.upload(&Array::full(*value, &one)?)?, &ty.shape));
    }
    match layout::apply::<B>(op, args).or_else(|args| by_burn(op, args, ty)) {
        Ok(result) => Ok(result),
        Err(args) => single::run(op, &args, device),
    }
}

/// The result of Burn's elementwise kernel, or the operands again if it has none that will do.
fn by_burn(op: &Op, mut args: Vec<Array>, ty: &Type) -> Result<Array, Vec<Array>> {
    let is_float = matches!(ty.dtype, DType::F32 | DType::F64);
    let unary: Option<fn(_) -> _> = match op {
        Op::Unary(Unary::Not) if ty.dtype == DType::Bool => Some(B::bool_not),
        Op::Unary(Unary::Neg) if is_float => Some(B::float_neg),
        Op::Unary(Unary::Abs) if is_float => Some(B::float_abs),
        Op::Unary(Unary::Floor) if is_float => Some(B::float_floor),
        Op::Unary(Unary::Ceil) if is_float => Some(B::float_ceil),
        _ => None,
    };
    let binary: Option<fn(_, _) -> _> = match op {
        Op::Binary(Binary::And) if ty.dtype == DType::Bool => Some(B::bool_and),
        Op::Binary(Binary::Or) if ty.dtype == DType::Bool => Some(B::bool_or),
        Op::Binary(Binary::Add) if is_float => Some(B::float_add),
        Op::Binary(Binary::Sub) if is_float => Some(B::float_sub),
        Op::Binary(Binary::Mul) if is_float => Some(B::float_mul),
        Op::Binary(Binary::Div) if is_float => Some(B::float_div),
        _ => None,
    };
    if unary.is_none() && binary.is_none() && *op != Op::Select {
        return Err(args);
    }
    let first = args.remove(0);
    let mut rest = args.into_iter().map(B::tensor);
    let mut next = || rest.next().expect("as many operands as the operation's rule asks for");
    Ok(B::change(first, ty.clone(), |x| match (unary, binary) {
        (Some(unary), _) => unary(x),
        (_, Some(binary)) => binary(x, next()),
        _ => {
            let (then, otherwise) = (next(), next());
            by_kind!(
                B,
                ty.dtype,
                float_mask_where | int_mask_where | bool_mask_where(otherwise, x, then)
            )
        }
    }))
}
