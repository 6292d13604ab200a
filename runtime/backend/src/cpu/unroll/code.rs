//! The function being generated: its registers, memory, calls and exits.

use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    self, AbiParam, InstBuilder, MemFlagsData, Signature, StackSlotData, StackSlotKind,
};
use cranelift_frontend::{FuncInstBuilder, FunctionBuilder};
use tracewright_graph::{DType, Error, Origin, Scalar, Type};

use crate::cpu::kernel::{Helper, Tables};
use crate::lower::{Buffer, View, stored};

/// One element. Every integer is held as an i64, and a bool as an i8 that is 0 or 1.
pub(super) type Register = ir::Value;

/// The most elements that a value may have to be held in registers.
pub(super) const MOST_ELEMENTS: usize = 64;

/// A tensor in memory. The view's buffer means nothing here.
#[derive(Clone, PartialEq)]
pub(super) struct Place {
    pub base: Register,
    pub view: View,
    /// Whether it may be changed in place once its value is no longer needed.
    pub owned: bool,
}

/// A value of the graph.
#[derive(Clone)]
pub(super) enum Datum {
    /// In row-major order. A tape is its handle.
    Registers(Vec<Register>),
    Memory(Place),
}

pub(super) struct Code<'f> {
    pub builder: FunctionBuilder<'f>,
    addresses: Register,
    pub context: Register,
    pub origin: Origin,
    pub tables: Tables,
    pub buffers: Vec<Buffer>,
}

pub(super) fn register_type(dtype: DType) -> ir::Type {
    match dtype {
        DType::F32 => F32,
        DType::F64 => F64,
        DType::I32 | DType::I64 | DType::U8 => I64,
        DType::Bool => I8,
        DType::F16 | DType::BF16 => unreachable!("a graph with half types is never tiny"),
    }
}

/// The offset of each element of a view, in row-major order.
pub(super) fn offsets(view: &View) -> Vec<isize> {
    view.shape.iter().zip(&view.strides).fold(vec![view.offset], |outer, (&extent, &stride)| {
        outer
            .iter()
            .flat_map(|start| (0..extent as isize).map(move |i| start + i * stride))
            .collect()
    })
}

/// A row-major view whose offsets are the numbers of its elements.
pub(super) fn numbering(ty: &Type) -> View {
    View::dense(Buffer(0), &Type::new(DType::U8, stored(ty).shape))
}

impl<'f> Code<'f> {
    pub fn new(mut builder: FunctionBuilder<'f>) -> Self {
        let entry = builder.create_block();
        builder.append_block_params_for_function_params(entry);
        builder.switch_to_block(entry);
        let (addresses, context) = (builder.block_params(entry)[0], builder.block_params(entry)[1]);
        Self {
            builder,
            addresses,
            context,
            origin: Origin::default(),
            tables: Tables::default(),
            buffers: Vec::new(),
        }
    }

    pub fn ins(&mut self) -> FuncInstBuilder<'_, 'f> {
        self.builder.ins()
    }

    pub fn int(&mut self, n: i64) -> Register {
        self.ins().iconst(I64, n)
    }

    pub fn constant(&mut self, value: Scalar, dtype: DType) -> Register {
        match dtype {
            DType::F32 => self.ins().f32const(value.to_f64() as f32),
            DType::F64 => self.ins().f64const(value.to_f64()),
            _ => self.ins().iconst(register_type(dtype), value.cast(dtype).to_i64()),
        }
    }

    /// A view of the plan's.
    pub fn place(&mut self, view: &View, owned: bool) -> Place {
        self.buffers.push(view.buffer);
        let (table, slot) = (self.addresses, (view.buffer.0 * size_of::<usize>()) as i32);
        Place {
            base: self.ins().load(I64, MemFlagsData::trusted(), table, slot),
            view: view.clone(),
            owned,
        }
    }

    /// Memory on the stack, for a value that is small enough for registers.
    pub fn stack(&mut self, ty: &Type) -> Option<Place> {
        let ty = Some(stored(ty)).filter(|ty| ty.shape.elements() <= MOST_ELEMENTS)?;
        let slot = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.bytes().max(8) as u32, 3);
        let slot = self.builder.create_sized_stack_slot(slot);
        Some(Place {
            base: self.ins().stack_addr(I64, slot, 0),
            view: View::dense(Buffer(0), &ty),
            owned: true,
        })
    }

    /// `base` moved on by `count` strides.
    pub fn advance(&mut self, base: Register, count: Register, stride: isize) -> Register {
        let distance = self.ins().imul_imm_s(count, stride as i64);
        self.ins().iadd(base, distance)
    }

    fn address(&mut self, base: Register, offset: isize) -> (Register, i32) {
        i32::try_from(offset).map_or_else(
            |_| (self.ins().iadd_imm_s(base, offset as i64), 0),
            |offset| (base, offset),
        )
    }

    pub fn load(&mut self, dtype: DType, base: Register, offset: isize) -> Register {
        let ((base, offset), flags) = (self.address(base, offset), MemFlagsData::trusted());
        match dtype {
            DType::I32 => self.ins().sload32(flags, base, offset),
            DType::U8 => self.ins().uload8(I64, flags, base, offset),
            _ => self.ins().load(register_type(dtype), flags, base, offset),
        }
    }

    pub fn store(&mut self, dtype: DType, value: Register, base: Register, offset: isize) {
        let (base, offset) = self.address(base, offset);
        let value = match dtype {
            DType::I32 => self.ins().ireduce(I32, value),
            DType::U8 => self.ins().ireduce(I8, value),
            _ => value,
        };
        self.ins().store(MemFlagsData::trusted(), value, base, offset);
    }

    /// The elements of a value, unless it has too many.
    pub fn registers(&mut self, datum: &Datum) -> Option<Vec<Register>> {
        match datum {
            Datum::Registers(registers) => Some(registers.clone()),
            Datum::Memory(Place { view, .. }) if view.shape.elements() > MOST_ELEMENTS => None,
            Datum::Memory(Place { base, view, .. }) => Some(
                offsets(view)
                    .into_iter()
                    .map(|offset| self.load(view.dtype, *base, offset))
                    .collect(),
            ),
        }
    }

    /// A value of type `ty` in memory, where it can be indexed.
    pub fn in_memory(&mut self, datum: &Datum, ty: &Type) -> Option<Place> {
        match datum {
            Datum::Memory(place) => Some(place.clone()),
            Datum::Registers(registers) => {
                self.stack(ty).inspect(|place| self.write(registers, place))
            }
        }
    }

    pub fn write(&mut self, registers: &[Register], Place { base, view, .. }: &Place) {
        for (&register, offset) in registers.iter().zip(offsets(view)) {
            self.store(view.dtype, register, *base, offset);
        }
    }

    /// Calls a helper whose result is of the same type as its last argument.
    pub fn call(&mut self, helper: Helper, args: &[Register]) -> Register {
        let mut signature = Signature::new(self.builder.func.signature.call_conv);
        signature
            .params
            .extend(args.iter().map(|&arg| AbiParam::new(self.builder.func.dfg.value_type(arg))));
        signature.returns.extend(signature.params.last().copied());
        let (signature, address) =
            (self.builder.import_signature(signature), self.int(helper.address() as i64));
        let call = self.ins().call_indirect(signature, address, args);
        self.builder.inst_results(call)[0]
    }

    /// Code that runs only in the rare case that `condition` holds.
    pub fn rarely(&mut self, condition: Register, body: impl FnOnce(&mut Self)) {
        let (rare, after) = (self.builder.create_block(), self.builder.create_block());
        self.builder.set_cold_block(rare);
        self.ins().brif(condition, rare, &[], after, &[]);
        self.builder.seal_block(rare);
        self.builder.switch_to_block(rare);
        body(self);
        self.ins().jump(after, &[]);
        self.builder.seal_block(after);
        self.builder.switch_to_block(after);
    }

    /// Ends the call if `condition` holds, with what `error` makes of `culprit`, or else with the
    /// error that a helper has left.
    pub fn fail_if(
        &mut self,
        condition: Register,
        culprit: Register,
        error: impl Fn(i64) -> Option<Error> + Send + Sync + 'static,
    ) {
        self.tables.faults.push((Box::new(error), self.origin.clone()));
        let (failure, after) = (self.builder.create_block(), self.builder.create_block());
        self.builder.set_cold_block(failure);
        self.ins().brif(condition, failure, &[], after, &[]);
        [failure, after].into_iter().for_each(|block| self.builder.seal_block(block));
        self.builder.switch_to_block(failure);
        self.store(DType::I64, culprit, self.context, 0);
        self.finish(self.tables.faults.len());
        self.builder.switch_to_block(after);
    }

    pub fn finish(&mut self, status: usize) {
        let status = self.int(status as i64);
        self.ins().return_(&[status]);
    }
}
