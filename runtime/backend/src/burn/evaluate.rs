//! Runs a whole graph: its nodes in order, its loops and its branches.

use std::rc::Rc;
use std::sync::Arc;

use tracewright_graph::{
    Binary, Call, Direction, Error, ErrorKind, Graph, Loop, Node, Op, Roles, Scalar, Type, Value,
};

use super::{apply, check_memory, lower};
use crate::{Array, Device, tape_limit};

/// About what an entry of a tape costs beside its elements.
const ENTRY_BYTES: usize = 256;

/// Runs `graph` on `inputs`, making new tensors on `device`.
/// An error names the place where its operation was written.
pub fn evaluate(graph: &Graph, inputs: &[Array], device: Device) -> Result<Vec<Array>, Error> {
    let types = |values: &[Value]| values.iter().map(|&v| graph.ty(v)).collect::<Vec<_>>();
    let (wanted, given) = (types(graph.inputs()), Vec::from_iter(inputs.iter().map(Array::ty)));
    if wanted != given {
        let list = |types: Vec<&Type>| Vec::from_iter(types.iter().map(|ty| ty.to_string()));
        let (wanted, given) = (list(wanted).join(", "), list(given).join(", "));
        let message = format!("the graph takes ({wanted}), but got ({given})");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    if types(graph.outputs()).iter().any(|ty| ty.is_tape()) {
        return Err(Error::new(ErrorKind::Trace, "a tape cannot leave its graph"));
    }
    Interpreter { device, call: None, watch: None }.evaluate(graph, inputs.to_vec())
}

/// Runs a call's body on its arguments.
type Runner<'a> = &'a dyn Fn(&Arc<Call>, &[Array]) -> Result<Vec<Array>, Error>;

/// Sees a primitive that has run on tensors, with its operands and its result.
type Watcher<'a> = &'a dyn Fn(&Graph, &Node, &[Array], &Array);

pub(crate) struct Interpreter<'a> {
    /// Where it makes new tensors.
    pub device: Device,
    /// What runs calls, if they are not to be run node by node.
    pub call: Option<Runner<'a>>,
    pub watch: Option<Watcher<'a>>,
}

/// What a value is while its graph runs.
#[derive(Clone)]
enum Datum {
    Tensor(Array),
    /// An entry for each position from 0. Those past the end are zero.
    Tape(Rc<[Datum]>),
}

impl Datum {
    fn zero(ty: &Type, device: Device) -> Result<Self, Error> {
        match ty.is_tape() {
            true => Ok(Self::Tape(Rc::new([]))),
            false => zeros(ty, device).map(Self::Tensor),
        }
    }

    fn counter(n: usize) -> Self {
        Self::Tensor(Array::from_vec(vec![n as i64], &[]))
    }

    fn into_tensor(self) -> Array {
        match self {
            Self::Tensor(array) => array,
            Self::Tape(_) => unreachable!("the graph's types say that this is no tape"),
        }
    }

    /// The value of a count or a flag.
    fn into_int(self) -> Result<i64, Error> {
        Ok(self.into_tensor().to(Device::Cpu)?.first().expect("a scalar").to_i64())
    }

    /// The entry of a sequence at `position`, which is of type `ty`.
    fn entry(&self, position: usize, ty: &Type, device: Device) -> Result<Self, Error> {
        match self {
            Self::Tape(entries) => {
                entries.get(position).cloned().map_or_else(|| Self::zero(ty, device), Ok)
            }
            Self::Tensor(whole) => {
                let row = apply(&Op::Slice { axis: 0, start: position, len: 1 }, &[whole], device)?;
                lower(&Op::Reshape(ty.shape.clone()), vec![row], ty, device).map(Self::Tensor)
            }
        }
    }

    /// The sequence of type `ty` that starts with `entries`.
    fn stack(entries: Vec<Self>, ty: &Type, device: Device) -> Result<Self, Error> {
        if ty.is_tape() {
            return Ok(Self::Tape(entries.into()));
        }
        let rows = |count| Type::new(ty.dtype, ty.shape.with(0, count));
        let (row, unvisited) = (rows(1), rows(ty.shape[0] - entries.len()));
        let reshape = Op::Reshape(row.shape.clone());
        let parts = entries
            .into_iter()
            .map(|entry| lower(&reshape, vec![entry.into_tensor()], &row, device));
        let parts = parts.chain([zeros(&unvisited, device)]);
        lower(&Op::Concat(0), parts.collect::<Result<_, _>>()?, ty, device).map(Self::Tensor)
    }

    /// The sum of two tapes, or of two of their entries.
    fn add(&self, other: &Self) -> Result<Self, Error> {
        match (self, other) {
            (Self::Tensor(a), Self::Tensor(b)) => {
                apply(&Op::Binary(Binary::Add), &[a, b], Device::Cpu).map(Self::Tensor)
            }
            (Self::Tape(a), Self::Tape(b)) => {
                let sums = a.iter().zip(b.iter()).map(|(a, b)| a.add(b));
                let rest = a.iter().skip(b.len()).chain(b.iter().skip(a.len()));
                sums.chain(rest.cloned().map(Ok)).collect::<Result<_, _>>().map(Self::Tape)
            }
            _ => unreachable!("the operands of `add` have one type"),
        }
    }
}

fn zeros(ty: &Type, device: Device) -> Result<Array, Error> {
    lower(&Op::Full(Scalar::Int(0).cast(ty.dtype), ty.clone()), Vec::new(), ty, device)
}

/// The values of one run of a graph. Each is dropped, or handed on, at its last use.
struct Frame {
    values: Vec<Option<Datum>>,
    uses_left: Vec<usize>,
}

impl Frame {
    fn write(&mut self, values: impl Iterator<Item = Value>, data: Vec<Datum>) {
        for (value, datum) in values.zip(data) {
            self.values[value.index()] = (self.uses_left[value.index()] > 0).then_some(datum);
        }
    }

    fn read(&mut self, values: &[Value]) -> Vec<Datum> {
        let read = |value: &Value| {
            let (slot, left) =
                (&mut self.values[value.index()], &mut self.uses_left[value.index()]);
            *left -= 1;
            if *left == 0 { slot.take() } else { slot.clone() }.expect("defined before its use")
        };
        values.iter().map(read).collect()
    }
}

impl Interpreter<'_> {
    /// Runs a graph that takes `inputs`, and gives no tape.
    pub fn evaluate(&self, graph: &Graph, inputs: Vec<Array>) -> Result<Vec<Array>, Error> {
        let outputs = self.run(graph, inputs.into_iter().map(Datum::Tensor).collect())?;
        Ok(outputs.into_iter().map(Datum::into_tensor).collect())
    }

    fn run(&self, graph: &Graph, inputs: Vec<Datum>) -> Result<Vec<Datum>, Error> {
        let mut frame =
            Frame { values: vec![None; graph.value_count()], uses_left: graph.use_counts() };
        frame.write(graph.inputs().iter().copied(), inputs);
        for node in graph.nodes() {
            let types = node.results().map(|result| graph.ty(result)).collect();
            let args = frame.read(&node.args);
            let is_primitive = || !node.op.is_control() && node.op != Op::Length;
            let watched = self.watch.filter(|_| is_primitive()).map(|watch| (watch, args.clone()));
            let results = self.run_node(&node.op, args, types).map_err(|e| e.at(&node.origin))?;
            if let (Some((watch, args)), [Datum::Tensor(result)]) = (watched, &results[..]) {
                let tensors = args.into_iter().take_while(|arg| matches!(arg, Datum::Tensor(_)));
                watch(graph, node, &Vec::from_iter(tensors.map(Datum::into_tensor)), result);
            }
            frame.write(node.results(), results);
        }
        Ok(frame.read(graph.outputs()))
    }

    fn run_node(
        &self,
        op: &Op,
        mut args: Vec<Datum>,
        types: Vec<&Type>,
    ) -> Result<Vec<Datum>, Error> {
        let result = match op {
            Op::Loop(repeat) => return self.run_loop(repeat, repeat.ins(args), repeat.outs(types)),
            Op::Branch(branch) => {
                let arm = usize::from(args.remove(0).into_int()? == 0);
                return self.run(&branch.arms[arm], args);
            }
            Op::Call(call) => {
                let Some(runner) = self.call else { return self.run(&call.body, args) };
                let results =
                    runner(call, &Vec::from_iter(args.into_iter().map(Datum::into_tensor)))?;
                return Ok(results.into_iter().map(Datum::Tensor).collect());
            }
            Op::Length => match &args[0] {
                Datum::Tape(entries) => Datum::counter(entries.len()),
                Datum::Tensor(_) => unreachable!("`length` takes a tape"),
            },
            Op::Full(..) if types[0].is_tape() => Datum::zero(types[0], self.device)?,
            Op::Binary(Binary::Add) if types[0].is_tape() => args[0].add(&args[1])?,
            _ => Datum::Tensor(lower(
                op,
                args.into_iter().map(Datum::into_tensor).collect(),
                types[0],
                self.device,
            )?),
        };
        Ok(vec![result])
    }

    fn run_loop(
        &self,
        repeat: &Loop,
        args: Roles<Datum>,
        types: Roles<&Type>,
    ) -> Result<Vec<Datum>, Error> {
        let Roles { control, mut carries, sequences, constants } = args;
        let (Loop { span, body, .. }, mut taken) = (repeat, 0);
        let count = span.steps(control.into_int()?)?;
        types.sequences.iter().try_for_each(|ty| check_memory(ty))?;
        let entry_types = repeat.ins(body.inputs().iter().map(|&input| body.ty(input))).sequences;
        let mut written = vec![Vec::new(); types.sequences.len()];
        let tapes = types.sequences.iter().filter(|ty| ty.is_tape());
        let step_bytes =
            tapes.map(|ty| ty.bytes().saturating_add(ENTRY_BYTES)).fold(0, usize::saturating_add);
        while taken < count {
            tape_limit::check(step_bytes.saturating_mul(taken))?;
            let position = span.direction.position(taken, count);
            let entries = sequences
                .iter()
                .zip(&entry_types)
                .map(|(whole, ty)| whole.entry(position, ty, self.device));
            let inputs =
                Roles::new(Datum::counter(position), carries, entries.collect::<Result<_, _>>()?);
            let inputs = Roles { constants: constants.clone(), ..inputs };
            let outputs = repeat.outs(self.run(body, inputs.into_vec())?);
            written
                .iter_mut()
                .zip(outputs.sequences)
                .for_each(|(entries, entry)| entries.push(entry));
            carries = outputs.carries;
            taken += 1;
            if outputs.control.into_int()? == 0 {
                break;
            }
        }
        if span.direction == Direction::Reverse {
            written.iter_mut().for_each(|entries| entries.reverse());
        }
        let stacked = written
            .into_iter()
            .zip(types.sequences)
            .map(|(all, ty)| Datum::stack(all, ty, self.device));
        Ok(Roles::new(Datum::counter(taken), carries, stacked.collect::<Result<_, _>>()?)
            .into_vec())
    }
}
