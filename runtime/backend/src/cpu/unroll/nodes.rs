//! Unrolls the nodes of one graph. `None` means that some node cannot be unrolled.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;
use tracewright_graph::{DType, Error, Graph, Node, Op, Shape, Type};

use super::code::{Code, Datum, MOST_ELEMENTS, Place, Register, numbering, offsets};
use crate::cpu::kernel::Helper;
use crate::fuse::{is_alias, roots};
use crate::lower::{View, stored};

impl Code<'_> {
    /// The outputs of `graph`.
    pub fn graph(&mut self, graph: &Graph, inputs: Vec<Datum>) -> Option<Vec<Datum>> {
        let roots = roots(graph, is_alias);
        // A place may be changed by the node that is the last to read it, if that reads it once.
        let mut reads_left = vec![0; graph.value_count()];
        let reads = graph.nodes().iter().flat_map(|node| &node.args).chain(graph.outputs());
        reads.for_each(|value| reads_left[roots[value.index()].index()] += 1);

        let mut known: Vec<Option<Datum>> = vec![None; graph.value_count()];
        graph
            .inputs()
            .iter()
            .zip(inputs)
            .for_each(|(value, datum)| known[value.index()] = Some(datum));
        let origin = self.origin.clone();
        for node in graph.nodes() {
            self.origin = node.origin.clone();
            let mut args = Vec::new();
            for (index, arg) in node.args.iter().enumerate() {
                let mut datum = known[arg.index()].clone()?;
                let is_table = index == 0 && matches!(node.op, Op::Gather(_));
                if !is_alias(&node.op)
                    && !is_table
                    && let Some(registers) = self.registers(&datum)
                {
                    datum = known[arg.index()].insert(Datum::Registers(registers)).clone();
                }
                if let Datum::Memory(place) = &mut datum
                    && !is_alias(&node.op)
                {
                    place.owned &= reads_left[roots[arg.index()].index()] == 1;
                }
                args.push(datum);
            }
            node.args.iter().for_each(|arg| reads_left[roots[arg.index()].index()] -= 1);
            let results = self.node(graph, node, args)?;
            node.results()
                .zip(results)
                .for_each(|(value, datum)| known[value.index()] = Some(datum));
        }
        self.origin = origin;
        graph.outputs().iter().map(|value| known[value.index()].clone()).collect()
    }

    fn node(&mut self, graph: &Graph, node: &Node, args: Vec<Datum>) -> Option<Vec<Datum>> {
        let types: Vec<&Type> = node.results().map(|result| graph.ty(result)).collect();
        let ty = |index: usize| graph.ty(node.args[index]);
        Some(vec![match (&node.op, &args[..]) {
            (Op::Loop(repeat), _) => return self.repeat(repeat, args, &types, None),
            (Op::Branch(branch), _) => return self.branch(branch, args, &types),
            (Op::Call(call), _) => {
                // An output left in memory could be an input that is changed later.
                let outputs = self.graph(&call.body, args)?;
                return outputs
                    .iter()
                    .map(|output| self.registers(output).map(Datum::Registers))
                    .collect();
            }
            (Op::After, [x, _]) => x.clone(),
            (Op::Full(value, ty), []) if stored(ty).shape.elements() > MOST_ELEMENTS => {
                let one = Type::new(ty.dtype, ty.shape.iter().map(|_| 1).collect::<Shape>());
                let value = Datum::Registers(vec![self.constant(*value, ty.dtype)]);
                let Place { base, view, .. } = self.in_memory(&value, &one)?;
                Datum::Memory(Place { base, view: view.broadcast(&ty.shape), owned: false })
            }
            (op, [x]) if op.is_view() => self.view(op, x, ty(0), types[0])?,
            (&Op::Gather(axis), [table, Datum::Registers(indices)]) => {
                let table = self.in_memory(table, ty(0))?;
                let entries = self.entries(node, graph, axis, &table, indices, &types[0].shape)?;
                Datum::Registers(
                    entries
                        .into_iter()
                        .map(|(base, offset)| self.load(table.view.dtype, base, offset))
                        .collect(),
                )
            }
            (
                &Op::Scatter(axis, update),
                [base, Datum::Registers(indices), Datum::Registers(values)],
            ) => {
                let (table, dtype) =
                    (self.in_memory(base, ty(0)).filter(|place| place.owned)?, ty(0).dtype);
                let entries = self.entries(node, graph, axis, &table, indices, &ty(2).shape)?;
                for ((base, offset), &value) in entries.into_iter().zip(values) {
                    let new = update.binary().map_or(value, |op| {
                        let old = self.load(dtype, base, offset);
                        self.binary(op, old, value, dtype)
                    });
                    self.store(dtype, new, base, offset);
                }
                let table = Datum::Memory(table);
                self.registers(&table).map_or(table, Datum::Registers)
            }
            _ => {
                let args: Vec<_> =
                    args.iter().map(|arg| self.registers(arg)).collect::<Option<_>>()?;
                Datum::Registers(self.primitive(graph, node, &args)?)
            }
        }])
    }

    fn view(&mut self, op: &Op, x: &Datum, from: &Type, to: &Type) -> Option<Datum> {
        if let Datum::Memory(place) = x
            && let Some(view) = place.view.apply(op)
        {
            let owned = place.owned && matches!(op, Op::Reshape(_));
            return Some(Datum::Memory(Place { view, owned, base: place.base }));
        }
        let registers = self.registers(x).filter(|_| to.shape.elements() <= MOST_ELEMENTS)?;
        Some(Datum::Registers(picked(&registers, &numbering(from).apply(op)?)))
    }

    /// Checks the indices of a gather or scatter. Gives the address of each entry that it names.
    fn entries(
        &mut self,
        node: &Node,
        graph: &Graph,
        axis: usize,
        table: &Place,
        indices: &[Register],
        shape: &Shape,
    ) -> Option<Vec<(Register, isize)>> {
        if shape.elements() > MOST_ELEMENTS {
            return None;
        }
        let rows: Vec<Register> = indices
            .iter()
            .map(|&index| {
                let (op, whole) = (node.op.name(), table.view.shape.clone());
                let is_stray = self.ins().icmp_imm_u(
                    IntCC::UnsignedGreaterThanOrEqual,
                    index,
                    whole[axis] as i64,
                );
                self.fail_if(is_stray, index, move |index| {
                    Some(Error::index_out_of_range(op, index, axis, &whole))
                });
                self.advance(table.base, index, table.view.strides[axis])
            })
            .collect();
        let bases = picked(&rows, &numbering(graph.ty(node.args[1])).broadcast(shape));
        Some(
            bases
                .into_iter()
                .zip(offsets(&table.view.slice(axis, 0, 1).broadcast(shape)))
                .collect(),
        )
    }

    fn primitive(
        &mut self,
        graph: &Graph,
        node: &Node,
        args: &[Vec<Register>],
    ) -> Option<Vec<Register>> {
        let (result, ty) = (graph.ty(node.result()), |index: usize| graph.ty(node.args[index]));
        let (dtype, elements) = (result.dtype, stored(result).shape.elements());
        if elements > MOST_ELEMENTS {
            return None;
        }
        Some(match (&node.op, args) {
            (Op::Full(value, _), []) => vec![self.constant(*value, stored(result).dtype); elements],
            (Op::Iota(length), []) => (0..*length as i64).map(|i| self.int(i)).collect(),
            (Op::Length, [tape]) => {
                let bytes = self.int(stored(&ty(0).item()).bytes() as i64);
                vec![self.call(Helper::Length, &[self.context, tape[0], bytes])]
            }
            (Op::Binary(_), [a, b]) if result.is_tape() => {
                let index = self.int(self.tables.types.len() as i64);
                self.tables.types.push(result.clone());
                let sum = self.call(Helper::Add, &[self.context, a[0], b[0], index]);
                let failed = self.ins().icmp_imm_s(IntCC::SignedLessThan, sum, 0);
                self.fail_if(failed, sum, |_| None);
                vec![sum]
            }
            (op, [x]) if op.has_vector_form() && x.len() > 2 => self.vectorised(op, x, dtype)?,
            (op, _) if op.is_elementwise() => {
                let element = |i: usize| {
                    self.elementwise(
                        op,
                        &Vec::from_iter(args.iter().map(|arg| arg[i])),
                        ty(args.len() - 1).dtype,
                    )
                };
                (0..elements).map(element).collect()
            }
            (Op::Check(kind, message), [x, holds]) => {
                if let Some(all) = holds.iter().copied().reduce(|a, b| self.ins().band(a, b)) {
                    let (fails, error) =
                        (self.ins().bxor_imm_u(all, 1), Error::new(*kind, &**message));
                    let nothing = self.zero(DType::I64);
                    self.fail_if(fails, nothing, move |_| Some(error.clone()));
                }
                x.clone()
            }
            (&Op::Concat(axis), parts) => {
                let (mut all, mut start) = (vec![None; elements], 0);
                for (index, part) in parts.iter().enumerate() {
                    let slots =
                        offsets(&numbering(result).slice(axis, start, ty(index).shape[axis]));
                    slots.into_iter().zip(part).for_each(|(slot, &x)| all[slot as usize] = Some(x));
                    start += ty(index).shape[axis];
                }
                all.into_iter().collect::<Option<_>>()?
            }
            (Op::Reduce(reduction, _), [x]) => {
                let mut totals = vec![None; elements];
                for (slot, &x) in
                    offsets(&numbering(result).broadcast(&ty(0).shape)).into_iter().zip(x)
                {
                    let total = &mut totals[slot as usize];
                    *total = Some(
                        total.map_or(x, |total| self.binary(reduction.binary(), total, x, dtype)),
                    );
                }
                let identity = self.constant(reduction.identity(dtype), dtype);
                totals.into_iter().map(|total| total.unwrap_or(identity)).collect()
            }
            (Op::Matmul(product), [a, b]) => {
                let (&[.., m, k], &[.., n]) = (&ty(0).shape[..], &result.shape[..]) else {
                    return None;
                };
                let element = |i: usize| {
                    let (row, batch) = (i / n, i / (m * n));
                    let pairs: Vec<_> =
                        (0..k).map(|j| (a[row * k + j], b[(batch * k + j) * n + i % n])).collect();
                    self.dot(*product, &pairs, dtype)
                };
                (0..elements).map(element).collect()
            }
            _ => return None,
        })
    }
}

/// The registers that a view of their [`numbering`] names.
fn picked(registers: &[Register], view: &View) -> Vec<Register> {
    offsets(view).into_iter().map(|index| registers[index as usize]).collect()
}
