//! Loops and branches as jumps.
//!
//! A value that is too large for registers can pass through them only by staying where it is.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I64;
use cranelift_frontend::Variable;
use tracewright_graph::{Branch, Direction, Graph, Loop, Node, Op, Roles, Type};

use super::code::{Code, Datum, MOST_ELEMENTS, Place, Register, register_type};
use crate::cpu::kernel::{Helper, ZEROS};
use crate::lower::{Buffer, View, stored};

/// The entries that a tape starts with, when its loop may exit at any step.
const FIRST_CAPACITY: i64 = 16;

/// Where a value is kept across a jump.
enum Slot {
    Variables(Vec<Variable>),
    Fixed(Option<Place>),
}

/// Where the entries of a sequence are.
enum Sequence {
    Tensor(Place),
    Read { start: Register, len: Register },
    Written { handle: Register, start: Variable },
}

impl Code<'_> {
    fn slot(&mut self, ty: &Type) -> Slot {
        let Type { dtype, shape, .. } = stored(ty);
        match shape.elements() {
            elements @ ..=MOST_ELEMENTS => Slot::Variables(
                (0..elements).map(|_| self.builder.declare_var(register_type(dtype))).collect(),
            ),
            _ => Slot::Fixed(None),
        }
    }

    fn assign(&mut self, slots: &mut [Slot], data: &[Datum]) -> Option<()> {
        for (slot, datum) in slots.iter_mut().zip(data) {
            match (slot, datum) {
                (Slot::Variables(variables), _) => {
                    for (&variable, register) in variables.iter().zip(self.registers(datum)?) {
                        self.builder.def_var(variable, register);
                    }
                }
                (Slot::Fixed(fixed), Datum::Memory(place)) if place.owned => {
                    (fixed.get_or_insert(place.clone()) == place).then_some(())?
                }
                _ => return None,
            }
        }
        // Two values in one place would each see the other's changes.
        let bases = || {
            slots.iter().filter_map(|slot| {
                if let Slot::Fixed(Some(place)) = slot { Some(place.base) } else { None }
            })
        };
        bases()
            .enumerate()
            .all(|(index, base)| bases().take(index).all(|other| other != base))
            .then_some(())
    }

    fn read(&mut self, slots: &[Slot]) -> Option<Vec<Datum>> {
        let read = |slot: &Slot| match slot {
            Slot::Variables(variables) => {
                Some(Datum::Registers(variables.iter().map(|&v| self.builder.use_var(v)).collect()))
            }
            Slot::Fixed(place) => place.clone().map(Datum::Memory),
        };
        slots.iter().map(read).collect()
    }

    fn scalar(&mut self, datum: &Datum) -> Option<Register> {
        self.registers(datum)?.first().copied()
    }

    pub fn branch(
        &mut self,
        branch: &Branch,
        mut args: Vec<Datum>,
        types: &[&Type],
    ) -> Option<Vec<Datum>> {
        let condition = self.scalar(&args.remove(0))?;
        let mut slots: Vec<Slot> = types.iter().map(|ty| self.slot(ty)).collect();
        if branch.arms.iter().all(is_trifling)
            && slots.iter().all(|slot| matches!(slot, Slot::Variables(_)))
        {
            let [then, otherwise] =
                [self.graph(&branch.arms[0], args.clone())?, self.graph(&branch.arms[1], args)?];
            let choose = |((a, b), ty): ((Datum, Datum), &&Type)| {
                let pairs = self.registers(&a)?.into_iter().zip(self.registers(&b)?);
                Some(Datum::Registers(
                    pairs.map(|(a, b)| self.select(condition, a, b, stored(ty).dtype)).collect(),
                ))
            };
            return then.into_iter().zip(otherwise).zip(types).map(choose).collect();
        }
        let [then, otherwise, after] = [(); 3].map(|()| self.builder.create_block());
        self.ins().brif(condition, then, &[], otherwise, &[]);
        for (arm, block) in branch.arms.iter().zip([then, otherwise]) {
            self.builder.seal_block(block);
            self.builder.switch_to_block(block);
            let outputs = self.graph(arm, args.clone())?;
            self.assign(&mut slots, &outputs)?;
            self.ins().jump(after, &[]);
        }
        self.builder.seal_block(after);
        self.builder.switch_to_block(after);
        self.read(&slots)
    }

    /// A loop's results. Its output tensors go to `targets` if given, and else to the stack.
    pub fn repeat(
        &mut self,
        repeat: &Loop,
        args: Vec<Datum>,
        types: &[&Type],
        targets: Option<&[View]>,
    ) -> Option<Vec<Datum>> {
        let (body, span) = (&repeat.body, repeat.span);
        let (mut args, types) = (repeat.ins(args), repeat.outs(types.iter().copied()));
        let items = repeat.ins(body.inputs().iter().map(|&input| body.ty(input))).sequences;
        let pushes = repeat.outs(body.outputs().iter().map(|&output| body.ty(output))).sequences;
        let count = self.scalar(&args.control)?;
        let most = span.length.map_or(i64::MAX, |length| length as i64);
        let is_stray = self.ins().icmp_imm_u(IntCC::UnsignedGreaterThan, count, most);
        self.fail_if(is_stray, count, move |count| span.steps(count).err());

        for constant in &mut args.constants {
            match (self.registers(constant), constant) {
                (Some(registers), constant) => *constant = Datum::Registers(registers),
                (None, Datum::Memory(place)) => place.owned = false,
                _ => {}
            }
        }
        let sources = args
            .sequences
            .iter()
            .zip(&items)
            .map(|(whole, item)| self.source(whole, item, span.length));
        let sources: Vec<Sequence> = sources.collect::<Option<_>>()?;
        let sinks = types
            .sequences
            .iter()
            .enumerate()
            .map(|(index, ty)| self.sink(ty, targets.map(|views| &views[index])));
        let sinks: Vec<Sequence> = sinks.collect::<Option<_>>()?;
        let mut carries: Vec<Slot> = types.carries.iter().map(|ty| self.slot(ty)).collect();
        self.assign(&mut carries, &args.carries)?;
        let frees_tapes =
            makes_tapes(body) && !body.outputs().iter().any(|&output| body.ty(output).is_tape());
        let kept = frees_tapes.then(|| self.call(Helper::Count, &[self.context]));

        let ([taken, capacity], zero) =
            ([(); 2].map(|()| self.builder.declare_var(I64)), self.int(0));
        [taken, capacity].into_iter().for_each(|variable| self.builder.def_var(variable, zero));
        if !repeat.exits_early() {
            self.extend(&sinks, &pushes, count);
        }
        let [step, after] = [(); 2].map(|()| self.builder.create_block());
        self.ins().brif(count, step, &[], after, &[]);
        self.builder.switch_to_block(step);

        let before = self.builder.use_var(taken);
        let next = self.ins().iadd_imm_s(before, 1);
        let position = if span.direction == Direction::Forward {
            before
        } else {
            self.ins().isub(count, next)
        };
        if repeat.exits_early() && sinks.iter().any(|sink| matches!(sink, Sequence::Written { .. }))
        {
            let room = self.builder.use_var(capacity);
            let is_full = self.ins().icmp(IntCC::Equal, position, room);
            self.rarely(is_full, |this| {
                let (doubled, least) = (this.ins().iadd(room, room), this.int(FIRST_CAPACITY));
                let room = this.ins().smax(doubled, least);
                this.builder.def_var(capacity, room);
                this.extend(&sinks, &pushes, room);
            });
        }
        let entries = sources
            .iter()
            .zip(&items)
            .map(|(source, ty)| Datum::Memory(self.entry(source, ty, position)))
            .collect();
        let inputs = Roles::new(Datum::Registers(vec![position]), self.read(&carries)?, entries);
        let outputs = repeat
            .outs(self.graph(body, Roles { constants: args.constants, ..inputs }.into_vec())?);
        self.assign(&mut carries, &outputs.carries)?;
        for ((sink, ty), output) in sinks.iter().zip(&pushes).zip(&outputs.sequences) {
            let (registers, place) = (self.registers(output)?, self.entry(sink, ty, position));
            self.write(&registers, &place);
        }
        let (more, remain) =
            (self.scalar(&outputs.control)?, self.ins().icmp(IntCC::NotEqual, next, count));
        kept.into_iter().for_each(|kept| _ = self.call(Helper::Truncate, &[self.context, kept]));
        self.builder.def_var(taken, next);
        let go_on = if repeat.exits_early() { self.ins().band(more, remain) } else { remain };
        self.ins().brif(go_on, step, &[], after, &[]);
        [step, after].into_iter().for_each(|block| self.builder.seal_block(block));
        self.builder.switch_to_block(after);

        let whole = |sink| match sink {
            Sequence::Tensor(place) => Some(Datum::Memory(place)),
            Sequence::Written { handle, .. } => Some(Datum::Registers(vec![handle])),
            Sequence::Read { .. } => None,
        };
        let steps = Datum::Registers(vec![self.builder.use_var(taken)]);
        Some(
            Roles::new(
                steps,
                self.read(&carries)?,
                sinks.into_iter().map(whole).collect::<Option<_>>()?,
            )
            .into_vec(),
        )
    }

    fn source(&mut self, whole: &Datum, item: &Type, length: Option<usize>) -> Option<Sequence> {
        let (ty, bytes) = (item.stacked(length), stored(item).bytes());
        if !ty.is_tape() {
            return self.in_memory(whole, &ty).map(Sequence::Tensor);
        }
        let handle = self.scalar(whole).filter(|_| bytes <= size_of_val(&ZEROS))?;
        let (start, bytes) =
            (self.call(Helper::Start, &[self.context, handle]), self.int(bytes as i64));
        Some(Sequence::Read {
            start,
            len: self.call(Helper::Length, &[self.context, handle, bytes]),
        })
    }

    fn sink(&mut self, ty: &Type, target: Option<&View>) -> Option<Sequence> {
        Some(match target {
            _ if ty.is_tape() => Sequence::Written {
                handle: self.call(Helper::Create, &[self.context]),
                start: self.builder.declare_var(I64),
            },
            Some(view) => Sequence::Tensor(self.place(view, true)),
            None => {
                let (place, zero) = (self.stack(ty)?, self.zero(ty.dtype));
                self.write(&vec![zero; ty.shape.elements()], &place);
                Sequence::Tensor(place)
            }
        })
    }

    /// Makes room for `entries` on each tape that is being written.
    fn extend(&mut self, sinks: &[Sequence], types: &[&Type], entries: Register) {
        for (sink, ty) in sinks.iter().zip(types) {
            let &Sequence::Written { handle, start } = sink else { continue };
            let bytes = self.int(stored(ty).bytes() as i64);
            let address = self.call(Helper::Extend, &[self.context, handle, entries, bytes]);
            let failed = self.ins().icmp_imm_s(IntCC::Equal, address, 0);
            self.fail_if(failed, address, |_| None);
            self.builder.def_var(start, address);
        }
    }

    /// The entry of type `ty` at `position`.
    fn entry(&mut self, sequence: &Sequence, ty: &Type, position: Register) -> Place {
        let (dense, bytes) = (View::dense(Buffer(0), ty), stored(ty).bytes() as isize);
        let (base, view) = match *sequence {
            Sequence::Tensor(Place { base, ref view, .. }) => (
                self.advance(base, position, view.strides[0]),
                View { offset: view.offset, ..view.item(view.buffer) },
            ),
            Sequence::Read { start, len } => {
                let (address, zeros) =
                    (self.advance(start, position, bytes), self.int(ZEROS.as_ptr() as i64));
                let exists = self.ins().icmp(IntCC::UnsignedLessThan, position, len);
                (self.ins().select(exists, address, zeros), dense)
            }
            Sequence::Written { start, .. } => {
                let start = self.builder.use_var(start);
                (self.advance(start, position, bytes), dense)
            }
        };
        Place { base, view, owned: false }
    }
}

/// Whether running an arm needlessly costs less than a mispredicted jump, and can do no harm.
fn is_trifling(arm: &Graph) -> bool {
    const OPERATIONS: usize = 8;
    let work =
        arm.nodes().iter().filter(|node| !node.op.is_view() && !matches!(node.op, Op::Full(..)));
    let cost = |node: &Node| match node.op.is_elementwise() && !node.op.is_transcendental() {
        true if !arm.ty(node.result()).is_tape() => arm.ty(node.result()).shape.elements(),
        _ => OPERATIONS + 1,
    };
    let results = arm.outputs().iter().map(|&output| stored(arm.ty(output)).shape.elements());
    !arm.can_fail()
        && work.map(cost).sum::<usize>() <= OPERATIONS
        && results.sum::<usize>() <= OPERATIONS
}

fn makes_tapes(graph: &Graph) -> bool {
    graph.nodes().iter().any(|node| {
        node.results().any(|result| graph.ty(result).is_tape())
            || node.op.bodies().iter().any(makes_tapes)
    })
}
