//! Finds out whether a loop's body can be computed for some of its rows alone, and from what.

use smallvec::SmallVec;

use super::loop_roles::terms;
use crate::flow::Marks;
use crate::{Binary, Graph, Loop, Node, Op, Reduction, Shape, Type, Unary, Value};

/// What one block of rows computes of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Form {
    /// All of it.
    Whole,
    /// The block's own entries along this axis.
    Rows(usize),
    /// One term of it: the value is the sum over all blocks.
    Partial,
}

/// The most nodes between a partial sum and the reduction that it comes from.
const REACH: usize = 64;

/// The forms in which a block needs the values of a body that has `rows` rows.
pub(super) struct Forms<'g> {
    body: &'g Graph,
    rows: usize,
    needs: Vec<SmallVec<Form, 2>>,
    /// The form of each output of the body.
    pub outputs: Vec<Form>,
}

impl<'g> Forms<'g> {
    /// `None` if some row of a step depends on another row of a carry.
    pub fn of(repeat: &'g Loop, rows: usize) -> Option<Self> {
        let body = &repeat.body;
        let needs = vec![SmallVec::new(); body.value_count()];
        let mut this = Self { body, rows, needs, outputs: Vec::new() };
        let (uses, mut links) = (body.use_counts(), Marks::none(body));
        for (index, &output) in body.outputs().iter().enumerate() {
            let carry = repeat.carried().contains(&index).then(|| body.inputs()[index]);
            let accumulates = |from| terms(body, &uses, from, output, &mut links).is_some();
            let sums = carry.is_none_or(accumulates);
            let has_rows = body.ty(output).shape.first() == Some(&rows);
            let form = match has_rows {
                // A weight's gradient may happen to have as many rows as the batch.
                _ if sums && (carry.is_some() || !has_rows) && this.is_sum(output, carry) => {
                    Form::Partial
                }
                true => Form::Rows(0),
                false => Form::Whole,
            };
            this.outputs.push(form);
            this.need(output, form);
        }
        for node in body.nodes().iter().rev() {
            for form in this.of_node(node) {
                for (&arg, form) in node.args.iter().zip(this.operands(node, form)?) {
                    this.need(arg, form);
                }
            }
        }
        let available = |(index, &input): (usize, &Value)| {
            this.needs(input).iter().all(|&form| match repeat.carried().contains(&index) {
                true => form == this.outputs[index],
                false => form != Form::Partial,
            })
        };
        body.inputs().iter().enumerate().all(available).then_some(this)
    }

    pub fn needs(&self, value: Value) -> &[Form] {
        &self.needs[value.index()]
    }

    pub fn of_node(&self, node: &Node) -> SmallVec<Form, 2> {
        node.results().flat_map(|result| self.needs(result)).copied().collect()
    }

    fn need(&mut self, value: Value, form: Form) {
        if !self.needs(value).contains(&form) {
            self.needs[value.index()].push(form);
        }
    }

    /// Whether `value` is made of sums over rows, and of `carry`.
    fn is_sum(&self, value: Value, carry: Option<Value>) -> bool {
        let mut pending = vec![value];
        for _ in 0..REACH {
            let Some(value) = pending.pop() else { return true };
            let Some(node) = self.body.producer(value) else {
                if Some(value) == carry { continue } else { return false }
            };
            let Some(forms) = self.operands(node, Form::Partial) else { return false };
            let terms = node.args.iter().zip(forms).filter(|(_, form)| *form == Form::Partial);
            pending.extend(terms.map(|(&arg, _)| arg));
        }
        false
    }

    /// The forms of a node's operands from which its result follows in `form`.
    pub fn operands(&self, node: &Node, form: Form) -> Option<SmallVec<Form, 3>> {
        use Form::{Partial, Rows, Whole};
        let shape = |value: Value| &self.body.ty(value).shape;
        let all = |form| Some(smallvec::from_elem(form, node.args.len()));
        let (to, from) = (shape(node.result()), node.args.first().map(|&arg| shape(arg)));
        let is_constant = |arg: Value| {
            self.body.producer(arg).is_some_and(|node| matches!(node.op, Op::Full(..)))
        };
        match (form, &node.op) {
            (Whole, _) => all(Whole),

            (Partial, Op::Binary(Binary::Add | Binary::Sub) | Op::Unary(Unary::Neg)) => {
                all(Partial)
            }
            (Partial, Op::Reshape(_) | Op::Permute(_)) => all(Partial),
            (Partial, Op::Binary(Binary::Mul | Binary::Div))
                if is_constant(node.args[1]) && self.body.ty(node.result()).dtype.is_float() =>
            {
                Some(SmallVec::from([Partial, Whole]))
            }
            (Partial, Op::Reduce(Reduction::Sum, axes)) => all(Rows(
                *axes.iter().find(|&&axis| from.is_some_and(|from| from[axis] == self.rows))?,
            )),
            (Partial, Op::Matmul(_)) if from?.last() == Some(&self.rows) => {
                Some(SmallVec::from([Rows(to.len() - 1), Rows(to.len() - 2)]))
            }

            (Partial, _) => None,
            (Rows(row), _) => by_rows(self.body, node, row, self.rows),
        }
    }
}

/// The forms of a node's operands from which a block of its result follows, where axis `row` of that
/// goes through `rows` rows one after another.
pub(super) fn by_rows(
    graph: &Graph,
    node: &Node,
    row: usize,
    rows: usize,
) -> Option<SmallVec<Form, 3>> {
    use Form::{Rows, Whole};
    let shape = |index: usize| &graph.ty(node.args[index]).shape;
    let (to, all) =
        (&graph.ty(node.result()).shape, |form| Some(smallvec::from_elem(form, node.args.len())));
    let unless_repeated = |index: usize| if shape(index)[row] == 1 { Whole } else { Rows(row) };
    match node.op {
        Op::Full(..) | Op::Reduce(..) => all(Rows(row)),
        ref op if op.is_elementwise() => all(Rows(row)),
        Op::Flip(axis) | Op::Slice { axis, .. } | Op::Concat(axis) if axis != row => all(Rows(row)),
        Op::Windows(axis, _) | Op::Overlap(axis, ..) if row < axis => all(Rows(row)),
        Op::Broadcast(_) => all(unless_repeated(0)),
        Op::Permute(ref axes) => all(Rows(axes[row])),
        Op::Reshape(_) => {
            let before = |shape: &Shape, axis: usize| shape[..axis].iter().product::<usize>();
            let same = |&axis: &usize| {
                shape(0)[axis].is_multiple_of(rows) && before(shape(0), axis) == before(to, row)
            };
            all(Rows((0..shape(0).len()).find(same).filter(|_| to.elements() > 0)?))
        }
        Op::Matmul(_) => Some(match to.len() - row {
            1 => [Whole, Rows(row)].into(),
            2 => [Rows(row), Whole].into(),
            _ => [Rows(row); 2].into(),
        }),
        Op::Gather(axis) if axis == row => Some([Whole, Rows(row)].into()),
        Op::Gather(_) => Some([Rows(row), unless_repeated(1)].into()),
        Op::Scatter(axis, _) if axis != row => {
            Some([Rows(row), unless_repeated(1), Rows(row)].into())
        }
        ref op if row < op.batch_axes(to.len())? => all(Rows(row)),
        _ => None,
    }
}

/// How many of all the rows a block has.
#[derive(Clone, Copy)]
pub(super) struct Share {
    pub own: usize,
    pub all: usize,
}

impl Share {
    /// The block's part of an extent that goes through the rows.
    pub fn of(self, extent: usize) -> usize {
        extent / self.all * self.own
    }

    /// The shape that the block has of a value in `form`.
    pub fn shape(self, shape: &Shape, form: Form) -> Shape {
        if let Form::Rows(axis) = form {
            shape.with(axis, self.of(shape[axis]))
        } else {
            shape.clone()
        }
    }

    /// `op` for the block, which has its result in `form`.
    pub fn op(self, op: &Op, form: Form) -> Op {
        match op {
            Op::Full(value, ty) => {
                Op::Full(*value, Type { shape: self.shape(&ty.shape, form), ..*ty })
            }
            Op::Broadcast(shape) => Op::Broadcast(self.shape(shape, form)),
            Op::Reshape(shape) => Op::Reshape(self.shape(shape, form)),
            op => op.clone(),
        }
    }
}
