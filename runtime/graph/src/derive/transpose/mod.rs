//! Runs the linear nodes of a [split](super::split) graph backwards.

mod bodies;

use std::mem::take;

use super::cotangent::Cotangent;
use super::split::linear_values;
use crate::build::{Expr, Replay};
use crate::flow::Marks;
use crate::{Binary, Builder, Compare, DType, Graph, Node, Op, Product, Reduction};
use crate::{Shape, Triangle, Type, Unary, Update, Value};

/// The cotangents of the values of one graph.
pub(super) struct Transposer<'g, 'b> {
    builder: &'b Builder,
    graph: &'g Graph,
    linear: Marks,
    cotangents: Vec<Cotangent<'b>>,
    /// Computes primal values as the linear nodes come to need them.
    pub primal: Replay<'g, 'b>,
}

impl<'g, 'b> Transposer<'g, 'b> {
    /// For a graph that is linear in the marked inputs. The caller binds the others in `primal`.
    pub fn new(builder: &'b Builder, graph: &'g Graph, inputs: &[bool]) -> Self {
        Self {
            builder,
            graph,
            linear: linear_values(graph, inputs),
            cotangents: vec![Cotangent::default(); graph.value_count()],
            primal: Replay::new(builder, graph),
        }
    }

    /// Adds to the cotangent of each of `values`.
    pub fn seed(&mut self, values: &[Value], cotangents: &[Expr<'b>], masked: bool) {
        for (value, &cotangent) in values.iter().zip(cotangents) {
            self.cotangents[value.index()].merge(Cotangent::new(Some(cotangent), masked));
        }
    }

    /// Takes the whole cotangent of each of `values`, and leaves zero.
    pub fn totals(&mut self, values: &[Value]) -> Vec<Expr<'b>> {
        let total = |&value: &Value| {
            let cotangent = &mut self.cotangents[value.index()];
            let masked = cotangent.masked;
            std::mem::replace(cotangent, Cotangent::new(None, masked))
                .total(self.builder, self.graph.ty(value))
        };
        values.iter().map(total).collect()
    }

    /// Passes the seeds back to the inputs.
    pub fn run(&mut self) {
        for node in self.graph.nodes().iter().rev() {
            let results: Vec<Value> = node.results().collect();
            if matches!(node.op, Op::Reshape(_)) {
                let rows = self.cotangents[node.result().index()].take_rows();
                self.cotangents[node.args[0].index()].merge(rows);
            }
            let flows = self.flows(&results);
            if !flows.contains(&true) {
                continue;
            }
            self.builder.set_origin(node.origin.clone());
            let masked = results.iter().any(|result| self.cotangents[result.index()].masked);
            match &node.op {
                Op::Loop(repeat) => self.through_loop(node, repeat, masked),
                Op::Branch(branch) => self.through_branch(node, branch, &flows, masked),
                Op::Call(call) => self.through_call(node, call, &flows, masked),
                _ => self.primitive(node, masked || masks(&node.op)),
            }
        }
    }

    /// Whether each of `values` is linear and has a cotangent.
    fn flows(&self, values: &[Value]) -> Vec<bool> {
        values
            .iter()
            .map(|&v| self.linear.has(v) && !self.cotangents[v.index()].is_zero())
            .collect()
    }

    /// The cotangent of `value` to add to, if it is linear.
    fn to(&mut self, value: Value, masked: bool) -> Option<&mut Cotangent<'b>> {
        let cotangent = &mut self.cotangents[value.index()];
        cotangent.masked |= masked;
        self.linear.has(value).then_some(cotangent)
    }

    fn send(
        &mut self,
        value: Value,
        masked: bool,
        term: impl FnOnce(&mut Replay<'g, 'b>) -> Expr<'b>,
    ) {
        if self.linear.has(value) {
            let term = term(&mut self.primal);
            self.seed(&[value], &[term], masked);
        }
    }

    fn primitive(&mut self, node: &Node, masked: bool) {
        let (builder, graph) = (self.builder, self.graph);
        let g = take(&mut self.cotangents[node.result().index()])
            .total(builder, graph.ty(node.result()));
        let shape = |value: Value| graph.ty(value).shape.clone();
        let times = if masked { Binary::MulAbsorbing } else { Binary::Mul };
        let product = if masked { Product::Absorbing } else { Product::Ieee };
        match (&node.op, &node.args[..]) {
            (Op::Unary(Unary::Neg), &[x]) => self.send(x, masked, |_| -g),
            (Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b]) => {
                self.send(a, masked, |_| g);
                self.send(b, masked, |_| if *op == Binary::Add { g } else { -g });
            }
            (Op::Binary(Binary::Mul | Binary::MulAbsorbing), &[a, b]) => {
                self.send(a, masked, |primal| g.binary(times, primal.get(b)));
                self.send(b, masked, |primal| g.binary(times, primal.get(a)));
            }
            (Op::Matmul(_), &[a, b]) => {
                self.send(b, masked, |primal| primal.get(a).t().matmul(product, g));
                self.send(a, masked, |primal| g.matmul(product, primal.get(b).t()));
            }
            (&Op::Solve(triangle, _), &[a, b]) => {
                let other =
                    if triangle == Triangle::Lower { Triangle::Upper } else { Triangle::Lower };
                self.send(b, masked, |primal| primal.get(a).t().solve(other, product, g));
            }
            (&Op::Cumsum(axis), &[x]) => {
                self.send(x, masked, |_| g.flip(axis).apply(Op::Cumsum(axis)).flip(axis));
            }
            (&Op::Recurrence(axis, _), &[links, x]) => self.send(x, masked, |primal| {
                let reversed = [primal.get(links).flip(axis), g.flip(axis)];
                builder.emit(Op::Recurrence(axis, product), &reversed).flip(axis)
            }),
            (Op::Select, &[mask, a, b]) => {
                self.send(a, masked, |primal| primal.get(mask).select(g, g.like(0.0)));
                self.send(b, masked, |primal| primal.get(mask).select(g.like(0.0), g));
            }
            (Op::Cast(_), &[x]) => self.send(x, masked, |_| g.apply(Op::Cast(graph.ty(x).dtype))),
            (Op::Check(..), &[x, holds]) => {
                self.send(x, masked, |primal| {
                    builder.emit(node.op.clone(), &[g, primal.get(holds)])
                });
            }
            (Op::Reshape(_), &[x]) => self.send(x, masked, |_| g.reshape(shape(x))),
            (&Op::Windows(axis, sliding), &[x]) => {
                self.send(x, masked, |_| g.apply(Op::Overlap(axis, sliding, shape(x)[axis])))
            }
            (&Op::Overlap(axis, sliding, _), &[x]) => {
                self.send(x, masked, |_| g.apply(Op::Windows(axis, sliding)))
            }
            (Op::Flip(_), &[x]) => self.send(x, masked, |_| g.apply(node.op.clone())),
            (Op::Reduce(Reduction::Sum, _), &[x]) => {
                self.send(x, masked, |_| g.broadcast(shape(x)))
            }
            (Op::Broadcast(to), &[x]) => {
                self.send(x, masked, |_| g.sum((0..to.len()).filter(|&i| shape(x)[i] != to[i])));
            }
            (Op::Permute(axes), &[x]) => self.send(x, masked, |_| g.unpermute(axes)),
            (&Op::Slice { axis, start, .. }, &[x]) => {
                self.to(x, masked).into_iter().for_each(|sum| sum.add_slice(axis, start, g));
            }
            (&Op::Concat(axis), parts) => {
                let mut start = 0;
                for &part in parts {
                    self.send(part, masked, |_| g.slice(axis, start, shape(part)[axis]));
                    start += shape(part)[axis];
                }
            }
            (&Op::Gather(axis), &[x, indices]) => {
                let indices = self.primal.get(indices);
                self.to(x, masked)
                    .into_iter()
                    .for_each(|sum| sum.add_rows(shape(x), axis, indices, g));
            }
            (&Op::Scatter(axis, update), &[x, indices, values]) => {
                let indices = self.primal.get(indices);
                let rows = builder.emit(Op::Gather(axis), &[g, indices]);
                let cleared = || builder.emit(node.op.clone(), &[g, indices, rows.like(0.0)]);
                let set = update == Update::Set;
                let surviving = || survivors(axis, indices, shape(x)[axis], rows);
                self.send(values, masked, |_| if set { surviving() } else { rows });
                self.send(x, masked || set, |_| if set { cleared() } else { g });
            }
            (op, _) => unreachable!("forward mode made a `{}` that is not linear", op.name()),
        }
    }
}

/// Whether the transpose of this linear operation makes zeros that stand for "not chosen".
fn masks(op: &Op) -> bool {
    matches!(
        op,
        Op::Select
            | Op::Binary(Binary::MulAbsorbing)
            | Op::Matmul(Product::Absorbing)
            | Op::Solve(_, Product::Absorbing)
            | Op::Recurrence(_, Product::Absorbing)
    )
}

/// `rows`, with zeros for each one that a later row with the same index overwrites.
fn survivors<'b>(axis: usize, indices: Expr<'b>, extent: usize, rows: Expr<'b>) -> Expr<'b> {
    let (builder, shape) = (indices.builder, indices.shape());
    if shape[axis] <= 1 {
        return rows;
    }
    let order = |shape: &Shape, axis: usize| {
        let line = shape.iter().map(|_| 1).collect::<Shape>().with(axis, shape[axis]);
        builder.emit(Op::Iota(shape[axis]), &[]).reshape(line).broadcast(shape.clone())
    };
    // Whichever is less work: comparing all pairs of indices, or a table as long as the axis.
    let last = if shape[axis] <= extent / shape[axis] {
        let pairs = shape.inserted(axis, shape[axis]);
        let [later, own] = [axis + 1, axis]
            .map(|new| indices.reshape(shape.inserted(new, 1)).broadcast(pairs.clone()));
        let matching = later.indicator(Compare::Eq, own) * order(&pairs, axis);
        matching
            .apply(Op::Reduce(Reduction::Max, [axis].into_iter().collect()))
            .reshape(shape.clone())
    } else {
        let slots = builder.zeros(&Type::new(DType::I64, shape.with(axis, extent)));
        let slots =
            builder.emit(Op::Scatter(axis, Update::Set), &[slots, indices, order(&shape, axis)]);
        builder.emit(Op::Gather(axis), &[slots, indices])
    };
    let survives = last.compare(Compare::Eq, order(&shape, axis));
    survives.broadcast(rows.shape()).select(rows, rows.like(0.0))
}
