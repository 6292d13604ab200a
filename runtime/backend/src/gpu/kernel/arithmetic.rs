//! The elementwise operations, as the IR defines them. A half-precision value is held as an f32
//! and a u8 as a u32, each already rounded or wrapped.

use tracewright_graph::{Binary, Compare, DType, Op, Scalar, Unary};

use super::code::{Code, Operand, Reg};
use super::{gamma, math};
use crate::gpu::limits::Kind;

impl<'c> Code<'c> {
    pub fn scalar(&'c self, value: Scalar, dtype: DType) -> Reg<'c> {
        match value.cast(dtype) {
            Scalar::Float(x) => self.opaque(x, Kind::register(dtype)),
            other => self.int(other.to_i64(), Kind::register(dtype)),
        }
    }
}

/// An elementwise operation whose result is a `dtype`.
pub(super) fn apply<'c>(op: &Op, args: &[Reg<'c>], dtype: DType) -> Reg<'c> {
    match (op, args) {
        (&Op::Unary(op), &[x]) => wrapped(unary(op, x), dtype),
        (&Op::Binary(op), &[a, b]) => wrapped(binary(op, a, b), dtype),
        (&Op::Compare(op), &[a, b]) => compare(op, a, b),
        (Op::Select, &[mask, a, b]) => mask.select(a, b),
        (&Op::Cast(to), &[x]) => convert(x, to),
        _ => unreachable!("`{}` is not elementwise", op.name()),
    }
}

pub(super) fn wrapped(x: Reg, dtype: DType) -> Reg {
    if dtype == DType::U8 { x & 255 } else { x }
}

pub(super) fn unary(op: Unary, x: Reg) -> Reg {
    let zero = 0.beside(x);
    match op {
        Unary::Not => !x,
        Unary::Relu => x.is_nan().select(x, x.max(0)),
        Unary::Sign if x.kind.is_float() => {
            (x.eq(0) | x.is_nan()).select(x, 1.0.beside(x).with_sign(x))
        }
        Unary::Sign => binary(Binary::Sub, x.gt(0).cast(x.kind), x.lt(0).cast(x.kind)),
        Unary::Neg if !x.kind.is_float() => binary(Binary::Sub, zero, x),
        Unary::Abs if !x.kind.is_float() => x.lt(0).select(unary(Unary::Neg, x), x),
        // Mesa's own `trunc` leaves an f64 past 2²⁴ as it is.
        Unary::Trunc => unary(Unary::Floor, x.abs()).with_sign(x),
        Unary::Ceil => -unary(Unary::Floor, -x),
        Unary::Round => {
            let whole = unary(Unary::Floor, x.abs());
            ((x.abs() - whole).lt(0.5) | x.is_nan()).select(whole, whole + 1.0).with_sign(x)
        }
        Unary::Sigmoid => 1.0 / (1.0 + unary(Unary::Exp, -x)),
        Unary::LnGamma => gamma::ln_gamma(x.widest()).cast(x.kind),
        _ => {
            // CubeCL writes `ln_1p` as the logarithm of a sum, even for CUDA.
            let portable = (!x.code.limits.is_cuda || op == Unary::Ln1p)
                .then(|| math::function(op, x))
                .flatten();
            portable.or_else(|| x.native(op)).expect("CubeCL has all the others")
        }
    }
}

pub(super) fn binary<'c>(op: Binary, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
    let (kind, is_cuda) = (a.kind, a.code.limits.is_cuda);
    // An overflow of signed integers is undefined in CUDA.
    let unsigned = || (a.cast(kind.unsigned()), b.cast(kind.unsigned()));
    match op {
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::Max if kind == Kind::Bool => a | b,
        Binary::Min if kind == Kind::Bool => a & b,
        Binary::Max => (a.is_nan() | a.gt(b) & !b.is_nan()).select(a, b),
        Binary::Min => (a.is_nan() | a.lt(b) & !b.is_nan()).select(a, b),
        Binary::Add if kind.is_float() => a + b,
        // CubeCL takes `x - x` for zero, even if `x` is NaN or infinite.
        Binary::Sub if kind.is_float() => a + -b,
        Binary::Mul if kind.is_float() => a * b,
        Binary::Div if kind.is_float() => a / b,
        Binary::Rem if kind.is_float() => math::remainder(a, b),
        Binary::Add => (unsigned().0 + unsigned().1).cast(kind),
        Binary::Sub => (unsigned().0 - unsigned().1).cast(kind),
        Binary::Mul => (unsigned().0 * unsigned().1).cast(kind),
        Binary::Div => {
            // A check reports a zero. The least integer over −1 would trap.
            let negates = b.lt(0) & (!b).eq(0);
            negates.select(unary(Unary::Neg, a), a / (negates | b.eq(0)).select(1.beside(b), b))
        }
        Binary::Rem => binary(Binary::Sub, a, binary(Binary::Mul, binary(Binary::Div, a, b), b)),
        Binary::MulAbsorbing => (a.is_zero() | b.is_zero()).select(0.beside(a), a * b),
        Binary::Pow if is_cuda => a.native_pow(b),
        Binary::Pow => math::pow(a.widest(), b.widest()).cast(kind),
        Binary::Atan2 if is_cuda => a.native_atan2(b),
        Binary::Atan2 => math::atan2(a, b),
        Binary::Polygamma => gamma::polygamma(a.widest(), b.widest()).cast(kind),
        Binary::Mix => mix(unsigned().0, unsigned().1).cast(kind),
    }
}

pub(super) fn compare<'c>(op: Compare, a: Reg<'c>, b: Reg<'c>) -> Reg<'c> {
    if a.kind == Kind::Bool {
        return compare(op, a.cast(Kind::U32), b.cast(Kind::U32));
    }
    let ordered = !(a.is_nan() | b.is_nan());
    match op {
        Compare::Eq => ordered & a.eq(b),
        Compare::Ne => !(ordered & a.eq(b)),
        Compare::Lt => ordered & a.lt(b),
        Compare::Le => ordered & !a.gt(b),
    }
}

/// As [`Scalar::cast`].
pub(super) fn convert(x: Reg, to: DType) -> Reg {
    let (code, kind) = (x.code, Kind::register(to));
    match to {
        DType::Bool if x.kind.is_float() => !x.is_zero(),
        DType::F16 | DType::BF16 => rounded(x.cast(kind), to),
        _ if to.is_int() && x.kind.is_float() => {
            let [least, most] =
                [f64::MIN, f64::MAX].map(|end| Scalar::Float(end).cast(to).to_i64());
            let (is_low, is_high) = (x.lt(least as f64), !x.lt(most as f64 + 1.0));
            let inside = (is_low | is_high).select(0.beside(x), x).cast(kind);
            let ends = is_low.select(code.int(least, kind), code.int(most, kind));
            x.is_nan().select(code.int(0, kind), (is_low | is_high).select(ends, inside))
        }
        _ => wrapped(x.cast(kind), to),
    }
}

/// The nearest half-precision value to an f32, ties to even. Drivers may round the other way, or
/// drop a conversion that is undone at once.
pub(super) fn rounded(x: Reg, to: DType) -> Reg {
    let dropped: usize = if to == DType::F16 { 13 } else { 16 };
    let bits = x.bits();
    let nearest = (bits + ((1 << (dropped - 1)) - 1) + (bits >> dropped & 1)) >> dropped << dropped;
    let mut nearest = nearest.reinterpret(Kind::F32);
    if to == DType::F16 {
        // Below 2⁻¹⁴ the values are the multiples of 2⁻²⁴.
        let units = x.abs() * 2_f64.powi(24);
        let above = unary(Unary::Floor, units + 0.5);
        let is_odd_tie = (above - units).eq(0.5) & (above.min(2048.0).cast(Kind::U32) & 1).eq(1);
        let small = (is_odd_tie.select(above - 1.0, above) * 2_f64.powi(-24)).with_sign(x);
        nearest = nearest.abs().gt(65504.0).select(f64::INFINITY.beside(x).with_sign(x), nearest);
        nearest = x.abs().lt(2_f64.powi(-14)).select(small, nearest);
    }
    x.is_nan().select(x, nearest)
}

/// As [`tracewright_graph::mix`].
fn mix<'c>(key: Reg<'c>, counter: Reg<'c>) -> Reg<'c> {
    let word = |n: u64| key.code.int(n as i64, Kind::U64);
    let scramble = |z: Reg<'c>| {
        let z = (z ^ (z >> 30)) * word(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)) * word(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    scramble(scramble(key) + (counter + 1) * word(0x9e37_79b9_7f4a_7c15))
}

// A shader's compiler may assume that no float is NaN, so these look at the bits.
impl<'c> Reg<'c> {
    pub fn bits(self) -> Self {
        self.reinterpret(self.kind.unsigned())
    }

    /// The bits with the sign shifted out.
    fn magnitude(self) -> Self {
        self.bits() << 1
    }

    pub fn is_nan(self) -> Self {
        let infinity: u64 = match self.kind {
            Kind::F32 => (f32::INFINITY.to_bits() << 1).into(),
            Kind::F64 => f64::INFINITY.to_bits() << 1,
            _ => return self.code.int(0, Kind::Bool),
        };
        self.magnitude().gt(self.code.int(infinity as i64, self.kind.unsigned()))
    }

    pub fn is_zero(self) -> Self {
        self.magnitude().eq(0)
    }

    pub fn is_infinite(self) -> Self {
        self.magnitude().eq(f64::INFINITY.beside(self).magnitude())
    }

    pub fn has_sign(self) -> Self {
        (self.bits() >> (8 * self.kind.size() - 1)).eq(1)
    }

    pub fn with_sign(self, of: Self) -> Self {
        let top = 8 * self.kind.size() - 1;
        (self.magnitude() >> 1 | of.bits() >> top << top).reinterpret(self.kind)
    }

    pub fn abs(self) -> Self {
        self.native(Unary::Abs).expect("every device has it")
    }

    /// As an f64, if the device has those.
    fn widest(self) -> Self {
        if self.code.limits.has_f64 { self.cast(Kind::F64) } else { self }
    }
}
