//! Plain Rust that writes CubeCL's IR: registers with operators, variables, arrays and control flow.
//!
//! `#[cube]` fixes a kernel's types and operations when this crate is compiled. Ours are known only
//! once a model has been traced, so they are added to a [`Scope`] one by one. This is the only file
//! that names CubeCL's instructions.

use std::ops;

use cubecl::frontend::{BuildAsmExpand, InputKind, NativeExpand, RegSpec};
use cubecl::ir::dialect::synchronization::{SyncOp, SyncScope};
use cubecl::ir::dialect::{bitwise::*, branch::*, cmp::*, general::*, math::*, memory};
use cubecl::ir::pliron::{basic_block::BasicBlock, irbuild::inserter::OpInsertionPoint};
use cubecl::ir::prelude::{Context, OneResultInterface, Ptr, TypeHandle, Value};
use cubecl::ir::types::ArrayType;
use cubecl::ir::{
    Builtin, ConstantValue, ElemType, ExpandValue, FloatKind, IntKind, Scope, UIntKind,
};
use tracewright_graph::Unary;

use crate::gpu::limits::{Kind, Limits};

/// Loops of at most this many steps are written out.
pub(in crate::gpu) const UNROLLED: usize = 4;

pub(super) struct Code<'s> {
    scope: &'s Scope,
    entry: OpInsertionPoint,
    pub limits: Limits,
}

/// A value that each thread holds.
#[derive(Clone, Copy)]
pub(super) struct Reg<'c> {
    pub code: &'c Code<'c>,
    pub kind: Kind,
    value: Value,
}

/// The address of one element.
#[derive(Clone, Copy)]
pub(super) struct Cell<'c>(Reg<'c>);

/// A binding, or a piece of a cube's shared memory.
#[derive(Clone, Copy)]
pub(super) struct Memory<'c>(Reg<'c>);

impl Kind {
    pub(super) fn element(self) -> ElemType {
        match self {
            Self::F16 => ElemType::Float(FloatKind::F16),
            Self::BF16 => ElemType::Float(FloatKind::BF16),
            Self::F32 => ElemType::Float(FloatKind::F32),
            Self::F64 => ElemType::Float(FloatKind::F64),
            Self::I32 => ElemType::Int(IntKind::I32),
            Self::I64 => ElemType::Int(IntKind::I64),
            Self::U8 => ElemType::UInt(UIntKind::U8),
            Self::U32 => ElemType::UInt(UIntKind::U32),
            Self::U64 => ElemType::UInt(UIntKind::U64),
            Self::Bool => ElemType::Bool,
        }
    }
}

impl<'c> Code<'c> {
    pub fn new(scope: &'c Scope, limits: Limits) -> Self {
        let entry = scope.state().entry_func.get_entry_block(scope.ctx());
        Self { scope, entry: OpInsertionPoint::AtBlockStart(entry), limits }
    }

    fn ty(&self, kind: Kind) -> TypeHandle {
        kind.element().to_type(self.scope.ctx_mut())
    }

    fn emit<O: OneResultInterface>(
        &'c self,
        kind: Kind,
        op: impl FnOnce(&mut Context) -> O,
    ) -> Reg<'c> {
        Reg { code: self, kind, value: self.scope.register_with_result(&op(self.scope.ctx_mut())) }
    }

    fn literal(&'c self, value: ConstantValue, kind: Kind) -> Reg<'c> {
        let value = ExpandValue::constant(value, kind.element()).value(self.scope);
        Reg { code: self, kind, value }
    }

    /// A constant of a kind that can hold it.
    pub fn int(&'c self, n: i64, kind: Kind) -> Reg<'c> {
        self.literal(ConstantValue::Int(n), kind)
    }

    pub fn index(&'c self, n: usize) -> Reg<'c> {
        self.int(n as i64, Kind::U32)
    }

    /// A float that no compiler can see through. WGSL cannot spell an infinity, and CubeCL takes
    /// `0 * x` and `0 / x` for zero, whatever `x` is.
    pub fn opaque(&'c self, x: f64, kind: Kind) -> Reg<'c> {
        let bits = if kind == Kind::F64 { x.to_bits() } else { (x as f32).to_bits().into() };
        (self.zero().cast(kind.unsigned()) | self.int(bits as i64, kind.unsigned()))
            .reinterpret(kind)
    }

    /// A zero that is only known when the kernel runs: no launch has a third axis.
    pub fn zero(&'c self) -> Reg<'c> {
        self.builtin(Builtin::CubePosZ)
    }

    pub fn thread(&'c self) -> Reg<'c> {
        self.builtin(Builtin::UnitPosX)
    }

    pub fn cube(&'c self) -> Reg<'c> {
        let row = self.builtin(Builtin::CubePosY) * self.builtin(Builtin::CubeCountX);
        row + self.builtin(Builtin::CubePosX)
    }

    fn builtin(&'c self, builtin: Builtin) -> Reg<'c> {
        let ty = self.ty(Kind::U32);
        self.emit(Kind::U32, |ctx| ReadBuiltinOp::new(ctx, ty, builtin))
    }

    /// One of the u32 numbers that come with a launch.
    pub fn number(&'c self, position: usize) -> Reg<'c> {
        let ty = self.ty(Kind::U32);
        self.emit(Kind::U32, |ctx| ReadScalarOp::new(ctx, ty, position))
    }

    pub fn binding(&'c self, position: usize, kind: Kind) -> Memory<'c> {
        Memory(Reg { code: self, kind, value: self.scope.kernel_arg(position) })
    }

    pub fn shared(&'c self, kind: Kind, elements: usize) -> Memory<'c> {
        let ty = ArrayType::get(self.scope.ctx(), self.ty(kind), elements);
        let value = self.at(self.entry, || self.scope.create_shared(ty, Some(16)));
        Memory(Reg { code: self, kind, value })
    }

    pub fn variable(&'c self, start: Reg<'c>) -> Cell<'c> {
        let value = self.scope.create_local_mut(self.ty(start.kind), None);
        let cell = Cell(Reg { value, ..start });
        cell.set(start);
        cell
    }

    /// Waits for the cube's other threads, and for what they wrote to shared memory.
    pub fn barrier(&self) {
        self.scope.register(&SyncOp::new(self.scope.ctx_mut(), SyncScope::Cube));
    }

    /// The same for bindings too, which CUDA's barrier covers as it is.
    pub fn storage_barrier(&self) {
        let scope = if self.limits.is_cuda { SyncScope::Cube } else { SyncScope::Device };
        self.scope.register(&SyncOp::new(self.scope.ctx_mut(), scope));
    }

    pub fn when(&self, condition: Reg, then: impl FnOnce()) {
        self.either(condition, then, || {});
    }

    pub fn either(&self, condition: Reg, then: impl FnOnce(), otherwise: impl FnOnce()) {
        let op = IfOp::new(self.scope.ctx_mut(), condition.value);
        self.scope.register(&op);
        self.fill(op.then_block(self.scope.ctx()), then);
        self.fill(op.else_block(self.scope.ctx()), otherwise);
    }

    pub fn range(&'c self, start: Reg<'c>, end: Reg<'c>, step: usize, body: impl FnOnce(Reg<'c>)) {
        let step = self.index(step).value;
        let op = RangeLoopOp::new(self.scope.ctx_mut(), start.value, end.value, step);
        self.scope.register(&op);
        let counter = Reg { value: op.iter_var(self.scope.ctx()), ..start };
        self.fill(op.loop_body(self.scope.ctx()), || body(counter));
    }

    /// Runs `body` for each of `0..count`.
    pub fn times(&'c self, count: usize, mut body: impl FnMut(Reg<'c>)) {
        match count {
            ..=UNROLLED => (0..count).for_each(|i| body(self.index(i))),
            _ => self.range(self.index(0), self.index(count), 1, body),
        }
    }

    /// Runs `body` if `first` holds, and again for as long as it gives `true`.
    pub fn repeat(&'c self, first: Reg<'c>, body: impl FnOnce() -> Reg<'c>) {
        let (again, op) = (self.variable(first), WhileOp::new(self.scope.ctx_mut()));
        self.scope.register(&op);
        self.fill(op.before_block(self.scope.ctx()), || {
            let again = again.get().value;
            self.scope.register(&ConditionOp::new(self.scope.ctx_mut(), again));
        });
        self.fill(op.after_block(self.scope.ctx()), || again.set(body()));
    }

    fn fill(&self, block: Ptr<BasicBlock>, body: impl FnOnce()) {
        self.at(OpInsertionPoint::AtBlockEnd(block), || {
            body();
            self.scope.terminate_yield();
        });
    }

    fn at<R>(&self, point: OpInsertionPoint, write: impl FnOnce() -> R) -> R {
        let before = self.scope.inserter().get_insertion_point();
        self.scope.inserter().set_insertion_point(point);
        let result = write();
        self.scope.inserter().set_insertion_point(before);
        result
    }
}

impl<'c> Memory<'c> {
    pub fn at(self, index: Reg<'c>) -> Cell<'c> {
        let Reg { code, kind, value } = self.0;
        let ty = ElemType::Index.to_type(code.scope.ctx_mut());
        let index = code.emit(Kind::U32, |ctx| CastOp::new(ctx, ty, index.value)).value;
        Cell(code.emit(kind, |ctx| memory::IndexOp::maybe_checked(ctx, value, index, false)))
    }

    /// Tells NVRTC that other threads reach this binding. CubeCL declares each one `__restrict__`,
    /// which would let a load move up across a barrier.
    pub fn publish(self) {
        let code = self.0.code;
        let address = NativeExpand::<u32>::from(self.at(code.index(0)).0.value);
        let comment = BuildAsmExpand::new("// shared: $0".into());
        comment
            .push_input(code.scope, address, InputKind::MemInout, RegSpec::Inferred)
            .register(code.scope);
    }
}

impl<'c> Cell<'c> {
    pub fn get(self) -> Reg<'c> {
        self.0.code.emit(self.0.kind, |ctx| memory::LoadOp::new(ctx, self.0.value))
    }

    /// Stores `x`, converted to the cell's kind.
    pub fn set(self, x: Reg<'c>) {
        let (scope, x) = (self.0.code.scope, x.cast(self.0.kind));
        scope.register(&memory::StoreOp::new(scope.ctx_mut(), self.0.value, x.value));
    }
}

/// A register, or a Rust number that takes the kind of the register beside it.
pub(super) trait Operand<'c>: Copy {
    fn beside(self, other: Reg<'c>) -> Reg<'c>;
}

impl<'c> Operand<'c> for Reg<'c> {
    fn beside(self, other: Self) -> Self {
        debug_assert_eq!(self.kind, other.kind);
        self
    }
}

impl<'c> Operand<'c> for usize {
    fn beside(self, other: Reg<'c>) -> Reg<'c> {
        other.code.int(self as i64, other.kind)
    }
}

impl<'c> Operand<'c> for f64 {
    fn beside(self, other: Reg<'c>) -> Reg<'c> {
        match self.is_finite() {
            true => other.code.literal(ConstantValue::Float(self), other.kind),
            false => other.code.opaque(self, other.kind),
        }
    }
}

/// Applies the instruction of the first pattern that the operands' kind matches.
macro_rules! by_kind {
    ($a:expr, $b:expr, $result:expr; $($kinds:pat => $Op:ident),*) => {{
        let (a, b) = ($a, $b.beside($a));
        match a.kind {
            $($kinds => a.code.emit($result, |ctx| $Op::new(ctx, a.value, b.value)),)*
        }
    }};
}

macro_rules! float {
    () => {
        Kind::F32 | Kind::F64
    };
}

macro_rules! signed {
    () => {
        Kind::I32 | Kind::I64
    };
}

impl<'c> Reg<'c> {
    /// The device's own conversion. That of a float to an integer must be in range.
    pub fn cast(self, kind: Kind) -> Self {
        let (code, ty) = (self.code, self.code.ty(kind));
        let convert = |x: Self| code.emit(kind, |ctx| CastOp::new(ctx, ty, x.value));
        match (self.kind, kind) {
            (from, to) if from == to => self,
            (Kind::Bool, _) => self.select(code.index(1), 0).cast(kind),
            (_, Kind::Bool) => !self.eq(0),
            // Mesa does a comparison with a widened integer in 32 bits, and gets some wrong.
            (Kind::I32 | Kind::U32, Kind::I64) if !code.limits.is_cuda => {
                convert(self) | convert(code.zero())
            }
            _ => convert(self),
        }
    }

    pub fn reinterpret(self, kind: Kind) -> Self {
        let ty = self.code.ty(kind);
        self.code.emit(kind, |ctx| ReinterpretCastOp::new(ctx, ty, self.value))
    }

    pub fn select(self, then: Self, otherwise: impl Operand<'c>) -> Self {
        let otherwise = otherwise.beside(then).value;
        self.code.emit(then.kind, |ctx| SelectOp::new(ctx, self.value, then.value, otherwise))
    }

    pub fn eq(self, other: impl Operand<'c>) -> Self {
        by_kind!(self, other, Kind::Bool; float!() => FEqualOp, Kind::Bool => BoolEqualOp, _ => IEqualOp)
    }

    pub fn lt(self, other: impl Operand<'c>) -> Self {
        by_kind!(self, other, Kind::Bool; float!() => FLessThanOp, signed!() => SLessThanOp, _ => ULessThanOp)
    }

    pub fn gt(self, other: impl Operand<'c>) -> Self {
        other.beside(self).lt(self)
    }

    /// The smaller of two that are not NaN.
    pub fn min(self, other: impl Operand<'c>) -> Self {
        self.lt(other).select(self, other)
    }

    /// The larger of two that are not NaN.
    pub fn max(self, other: impl Operand<'c>) -> Self {
        self.gt(other).select(self, other)
    }

    /// The device's own function of a float, if CubeCL has one.
    pub fn native(self, op: Unary) -> Option<Self> {
        macro_rules! table {
            ($($name:ident $Op:ident,)*) => {
                match op {
                    $(Unary::$name => Some(self.code.emit(self.kind, |ctx| $Op::new(ctx, self.value))),)*
                    _ => None,
                }
            };
        }
        table! {
            Neg FNegOp, Abs FAbsOp, Floor FloorOp, Sqrt SqrtOp,
            Exp ExpOp, ExpM1 Expm1Op, Ln LogOp, Erf ErfOp,
            Sin SinOp, Cos CosOp, Tan TanOp, Asin ArcSinOp, Acos ArcCosOp, Atan ArcTanOp,
            Sinh SinhOp, Cosh CoshOp, Tanh TanhOp, Asinh ArcSinhOp, Acosh ArcCoshOp, Atanh ArcTanhOp,
        }
    }

    pub fn native_pow(self, power: Self) -> Self {
        by_kind!(self, power, self.kind; _ => PowfOp)
    }

    pub fn native_atan2(self, x: Self) -> Self {
        by_kind!(self, x, self.kind; _ => ArcTan2Op)
    }
}

macro_rules! operators {
    ($($Trait:ident $method:ident { $($arms:tt)* })*) => {$(
        impl<'c, T: Operand<'c>> ops::$Trait<T> for Reg<'c> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                by_kind!(self, other, self.kind; $($arms)*)
            }
        }

        impl<'c> ops::$Trait<Reg<'c>> for f64 {
            type Output = Reg<'c>;
            fn $method(self, other: Reg<'c>) -> Reg<'c> {
                ops::$Trait::$method(self.beside(other), other)
            }
        }
    )*};
}

operators! {
    Add add { float!() => FAddOp, _ => IAddOp }
    Sub sub { float!() => FSubOp, _ => ISubOp }
    Mul mul { float!() => FMulOp, _ => IMulOp }
    Div div { float!() => FDivOp, signed!() => SDivOp, _ => UDivOp }
    Rem rem { _ => URemOp }
    BitAnd bitand { Kind::Bool => BoolAndOp, _ => BitwiseAndOp }
    BitOr bitor { Kind::Bool => BoolOrOp, _ => BitwiseOrOp }
    BitXor bitxor { Kind::Bool => BoolNotEqualOp, _ => BitwiseXorOp }
    Shl shl { _ => ShiftLeftOp }
    Shr shr { _ => ShiftRightOp }
}

impl ops::Not for Reg<'_> {
    type Output = Self;
    fn not(self) -> Self {
        match self.kind {
            Kind::Bool => self.code.emit(self.kind, |ctx| BoolNotOp::new(ctx, self.value)),
            _ => self.code.emit(self.kind, |ctx| BitwiseNotOp::new(ctx, self.value)),
        }
    }
}

impl ops::Neg for Reg<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.code.emit(self.kind, |ctx| FNegOp::new(ctx, self.value))
    }
}
