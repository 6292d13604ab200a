//! Finds out whether a loop's body can be computed for some of its rows alone, and from what.

use smallvec::SmallVec;

use super::loop_roles::terms;
use crate::flow::Marks;
use crate::{Binary, Graph, Loop, Node, Op, Reduction, Unary, Value};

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

            (Rows(_), op) if op.is_elementwise() || matches!(op, Op::Full(..) | Op::Reduce(..)) => {
                all(form)
            }
            (Rows(row), &(Op::Flip(axis) | Op::Slice { axis, .. } | Op::Concat(axis)))
                if axis != row =>
            {
                all(form)
            }
            (Rows(row), Op::Broadcast(_)) => all(if from?[row] == 1 { Whole } else { form }),
            (Rows(row), Op::Permute(axes)) => all(Rows(axes[row])),
            (Rows(row), Op::Reshape(_)) => {
                let (from, before) = (from?, to[..row].iter().product::<usize>());
                let same = |&axis: &usize| {
                    from[axis] == self.rows && from[..axis].iter().product::<usize>() == before
                };
                all(Rows((0..from.len()).find(same)?))
            }
            (Rows(row), Op::Matmul(_)) => Some(match to.len() - row {
                1 => SmallVec::from([Whole, form]),
                2 => SmallVec::from([form, Whole]),
                _ => SmallVec::from([form, form]),
            }),
            (Rows(row), &Op::Gather(axis)) if axis == row => Some(SmallVec::from([Whole, form])),
            (Rows(row), op) if row < op.batch_axes(to.len())? => all(form),
            _ => None,
        }
    }
}
