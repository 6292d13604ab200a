//! The elementwise operations on single registers.

use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData};
use tracewright_graph::{Binary, Compare, DType, Error, Op, Product, Scalar, Type, Unary};

use super::code::{Code, Datum, Register, register_type};
use crate::cpu::kernel::{Helper, elementwise, lanes};

impl Code<'_> {
    /// One element of an elementwise operation whose last operand is a `dtype`.
    pub fn elementwise(&mut self, op: &Op, args: &[Register], dtype: DType) -> Register {
        match (op, args) {
            (Op::Unary(op), &[x]) if dtype.is_float() => self.float_unary(*op, x, dtype),
            (Op::Unary(op), &[x]) => self.int_unary(*op, x, dtype),
            (Op::Binary(op), &[a, b]) => self.binary(*op, a, b, dtype),
            (Op::Compare(op), &[a, b]) => self.compare(*op, a, b, dtype),
            (Op::Select, &[mask, a, b]) => self.select(mask, a, b, dtype),
            (Op::Cast(to), &[x]) => self.cast(x, dtype, *to),
            (Op::Detach, &[x]) => x,
            _ => unreachable!("`{}` is not elementwise", op.name()),
        }
    }

    /// Several elements in one call of a kernel's routine, padded to whole vectors.
    pub fn vectorised(&mut self, op: &Op, x: &[Register], dtype: DType) -> Option<Vec<Register>> {
        let padded = x.len().next_multiple_of(lanes(dtype));
        let ty = Type::new(dtype, [padded]);
        let (from, mut to) = (self.stack(&ty)?, self.stack(&ty)?);
        self.write(&Vec::from_iter(x.iter().copied().cycle().take(padded)), &from);
        let (routine, count) =
            (self.int(self.tables.routines.len() as i64), self.int(padded as i64));
        self.tables.routines.push(elementwise(op, dtype, dtype, None));
        self.call(Helper::Vector, &[self.context, routine, to.base, from.base, count]);
        to.view = to.view.slice(0, 0, x.len());
        self.registers(&Datum::Memory(to))
    }

    pub fn binary(&mut self, op: Binary, a: Register, b: Register, dtype: DType) -> Register {
        if dtype.is_float() {
            self.float_binary(op, a, b, dtype)
        } else {
            self.int_binary(op, a, b, dtype)
        }
    }

    /// The sum of the products of some pairs.
    pub fn dot(
        &mut self,
        product: Product,
        pairs: &[(Register, Register)],
        dtype: DType,
    ) -> Register {
        let Some((&(a, b), rest)) = pairs.split_first() else { return self.zero(dtype) };
        let first = self.binary(Binary::Mul, a, b, dtype);
        let sum = rest.iter().fold(first, |sum, &(a, b)| match dtype.is_float() {
            true => self.ins().fma(a, b, sum),
            false => {
                let term = self.int_binary(Binary::Mul, a, b, dtype);
                self.int_binary(Binary::Add, sum, term, dtype)
            }
        });
        if product == Product::Ieee {
            return sum;
        }
        // The two kinds of product differ only where the ordinary one is NaN.
        let (result, is_nan) = (self.builder.declare_var(register_type(dtype)), self.is_nan(sum));
        self.builder.def_var(result, sum);
        self.rarely(is_nan, |this| {
            let zero = this.zero(dtype);
            let sum = pairs.iter().fold(zero, |sum, &(a, b)| {
                let [a_is_zero, b_is_zero] =
                    [a, b].map(|x| this.compare(Compare::Eq, x, zero, dtype));
                let (absorbed, term) =
                    (this.ins().bor(a_is_zero, b_is_zero), this.ins().fmul(a, b));
                let term = this.ins().select(absorbed, zero, term);
                this.ins().fadd(sum, term)
            });
            this.builder.def_var(result, sum);
        });
        self.builder.use_var(result)
    }

    pub fn zero(&mut self, dtype: DType) -> Register {
        self.constant(Scalar::Int(0), dtype)
    }

    fn is_nan(&mut self, x: Register) -> Register {
        self.ins().fcmp(FloatCC::Unordered, x, x)
    }

    fn compare(&mut self, op: Compare, a: Register, b: Register, dtype: DType) -> Register {
        let (float, int) = match op {
            Compare::Eq => (FloatCC::Equal, IntCC::Equal),
            Compare::Ne => (FloatCC::NotEqual, IntCC::NotEqual),
            Compare::Lt => (FloatCC::LessThan, IntCC::SignedLessThan),
            Compare::Le => (FloatCC::LessThanOrEqual, IntCC::SignedLessThanOrEqual),
        };
        if dtype.is_float() { self.ins().fcmp(float, a, b) } else { self.ins().icmp(int, a, b) }
    }

    /// Cranelift's own `select` of floats is a jump, which data would often mispredict.
    pub fn select(&mut self, mask: Register, a: Register, b: Register, dtype: DType) -> Register {
        if !dtype.is_float() {
            return self.ins().select(mask, a, b);
        }
        let ty = register_type(dtype);
        let [a, b] = [a, b].map(|x| self.ins().bitcast(ty.as_int(), MemFlagsData::new(), x));
        let bits = self.ins().select(mask, a, b);
        self.ins().bitcast(ty, MemFlagsData::new(), bits)
    }

    /// Calls a helper that works in f64 on the operation with this index.
    fn in_f64(&mut self, helper: Helper, op: usize, args: &[Register], dtype: DType) -> Register {
        let mut all = vec![self.int(op as i64)];
        all.extend(args.iter().map(|&x| self.cast(x, dtype, DType::F64)));
        let result = self.call(helper, &all);
        self.cast(result, DType::F64, dtype)
    }

    fn float_unary(&mut self, op: Unary, x: Register, dtype: DType) -> Register {
        match op {
            Unary::Neg => self.ins().fneg(x),
            Unary::Abs => self.ins().fabs(x),
            Unary::Sqrt => self.ins().sqrt(x),
            Unary::Floor => self.ins().floor(x),
            Unary::Ceil => self.ins().ceil(x),
            Unary::Trunc => self.ins().trunc(x),
            Unary::Relu => {
                let zero = self.zero(dtype);
                let is_off = self.compare(Compare::Le, x, zero, dtype);
                self.select(is_off, zero, x, dtype)
            }
            Unary::Sign => {
                let (zero, one, size) =
                    (self.zero(dtype), self.constant(Scalar::Int(1), dtype), self.ins().fabs(x));
                let (is_signed, unit) =
                    (self.compare(Compare::Lt, zero, size, dtype), self.ins().fcopysign(one, x));
                self.select(is_signed, unit, x, dtype)
            }
            _ => self.in_f64(Helper::Unary, op as usize, &[x], dtype),
        }
    }

    fn float_binary(&mut self, op: Binary, a: Register, b: Register, dtype: DType) -> Register {
        match op {
            Binary::Add => self.ins().fadd(a, b),
            Binary::Sub => self.ins().fsub(a, b),
            Binary::Mul => self.ins().fmul(a, b),
            Binary::Div => self.ins().fdiv(a, b),
            Binary::MulAbsorbing => self.dot(Product::Absorbing, &[(a, b)], dtype),
            Binary::Max | Binary::Min => {
                let (low, high) = if op == Binary::Max { (b, a) } else { (a, b) };
                let (wins, is_nan) = (self.compare(Compare::Lt, low, high, dtype), self.is_nan(a));
                let first = self.ins().bor(wins, is_nan);
                self.select(first, a, b, dtype)
            }
            _ => self.in_f64(Helper::Float, op as usize, &[a, b], dtype),
        }
    }

    fn int_unary(&mut self, op: Unary, x: Register, dtype: DType) -> Register {
        let result = match op {
            Unary::Not if dtype == DType::Bool => self.ins().bxor_imm_u(x, 1),
            Unary::Not => self.ins().bnot(x),
            Unary::Neg => self.ins().ineg(x),
            Unary::Abs => self.ins().iabs(x),
            Unary::Relu | Unary::Sign => {
                let (low, high) = if op == Unary::Relu { (0, i64::MAX) } else { (-1, 1) };
                self.clamp(x, low, high)
            }
            _ => unreachable!("`{}` takes only floats", op.name()),
        };
        self.wrap(result, dtype)
    }

    fn int_binary(&mut self, op: Binary, a: Register, b: Register, dtype: DType) -> Register {
        let result = match op {
            Binary::Add => self.ins().iadd(a, b),
            Binary::Sub => self.ins().isub(a, b),
            Binary::Mul => self.ins().imul(a, b),
            Binary::Max => self.ins().smax(a, b),
            Binary::Min => self.ins().smin(a, b),
            Binary::And => self.ins().band(a, b),
            Binary::Or => self.ins().bor(a, b),
            Binary::Xor => self.ins().bxor(a, b),
            _ => {
                if matches!(op, Binary::Div | Binary::Rem) {
                    let is_zero = self.ins().icmp_imm_s(IntCC::Equal, b, 0);
                    self.fail_if(is_zero, b, |_| Some(Error::division_by_zero()));
                }
                let op = self.int(op as i64);
                self.call(Helper::Int, &[op, a, b])
            }
        };
        self.wrap(result, dtype)
    }

    fn clamp(&mut self, x: Register, low: i64, high: i64) -> Register {
        let (low, high) = (self.int(low), self.int(high));
        let x = self.ins().smax(x, low);
        self.ins().smin(x, high)
    }

    /// An i64 as the nearest type would hold it, had it wrapped.
    fn wrap(&mut self, x: Register, dtype: DType) -> Register {
        match dtype {
            DType::U8 => self.ins().band_imm_u(x, 0xff),
            DType::I32 => {
                let low = self.ins().ireduce(I32, x);
                self.ins().sextend(I64, low)
            }
            _ => x,
        }
    }

    fn cast(&mut self, x: Register, from: DType, to: DType) -> Register {
        match (from, to) {
            _ if from == to => x,
            (_, DType::Bool) => {
                let zero = self.zero(from);
                self.compare(Compare::Ne, x, zero, from)
            }
            (DType::F32, DType::F64) => self.ins().fpromote(F64, x),
            (DType::F64, DType::F32) => self.ins().fdemote(F32, x),
            (DType::F32 | DType::F64, _) => {
                let wide = self.ins().fcvt_to_sint_sat(I64, x);
                let [low, high] =
                    [f64::MIN, f64::MAX].map(|end| Scalar::Float(end).cast(to).to_i64());
                self.clamp(wide, low, high)
            }
            _ => {
                let wide = if register_type(from) == I8 { self.ins().uextend(I64, x) } else { x };
                if to.is_float() {
                    self.ins().fcvt_from_sint(register_type(to), wide)
                } else {
                    self.wrap(wide, to)
                }
            }
        }
    }
}
