//! The transposes of loops, branches and calls.

use std::mem::take;

use super::{Transposer, masks};
use crate::build::Expr;
use crate::derive::custom::apply_rule;
use crate::derive::split::{linear_values, split};
use crate::flow::{Marks, not, pick};
use crate::passes::simplify;
use crate::{
    Branch, Builder, Call, DType, Graph, Loop, Node, Op, Roles, Rule, Scalar, Span, Update, Value,
};

impl<'b> Transposer<'_, 'b> {
    /// The transposed loop runs the other way. Its carries are the cotangents of the carries, and
    /// the running totals for the constants, so a step adds to those in place. A total in half
    /// precision would stop growing after a few hundred steps, so it is kept in f32.
    pub(super) fn through_loop(&mut self, node: &Node, repeat: &Loop, masked: bool) {
        let (builder, body) = (self.builder, &repeat.body);
        let mut marks = self.linear.of(&node.args);
        marks[repeat.carried()].fill(true);
        let linear = repeat.ins(marks.clone());
        let primal = repeat.ins(marks.iter().map(|linear| !linear));
        let (args, results) = (repeat.ins(node.args.clone()), repeat.outs(node.results()));
        let ins = repeat.ins(body.inputs().iter().copied());
        let outs = repeat.outs(body.outputs().iter().copied());
        let pushed = self.flows(&results.sequences);
        let masked = masked || contains_mask(body, &linear_values(body, &marks));

        let count = self.primal.get(args.control);
        let constants = self.primal.all(&pick(args.constants.clone(), &primal.constants));
        let mut sequences = self.primal.all(&pick(args.sequences.clone(), &primal.sequences));
        let residuals = sequences.len();
        sequences.extend(self.totals(&pick(results.sequences, &pushed)));
        let summed = pick(args.constants, &linear.constants);
        let mut carries = self.totals(&results.carries);
        carries.extend(self.totals(&summed).into_iter().map(
            |total| match total.dtype().is_half() {
                true => total.apply(Op::Cast(DType::F32)),
                false => total,
            },
        ));

        let span = Span { direction: repeat.span.direction.reversed(), ..repeat.span };
        let totals = builder.repeat(span, Roles::new(count, carries, sequences), |step| {
            let mut inner = Transposer::new(builder, body, &marks);
            let summed = pick(ins.constants.clone(), &linear.constants);
            inner.primal.bind(&[ins.control], &[step.control]);
            inner.primal.bind(&pick(ins.constants, &primal.constants), &constants);
            inner.primal.bind(&pick(ins.sequences.clone(), &primal.sequences), &step.sequences);
            let running = || summed.iter().copied().zip(step.carries[repeat.carries..].to_vec());
            for (value, total) in running().filter(|(value, _)| !body.ty(*value).dtype.is_half()) {
                inner.seed(&[value], &[total], masked);
            }
            inner.seed(&outs.carries, &step.carries, masked);
            inner.seed(&pick(outs.sequences, &pushed), &step.sequences[residuals..], masked);
            inner.run();
            let mut carries = inner.totals(&ins.carries);
            carries.extend(running().map(|(value, total)| match body.ty(value).dtype.is_half() {
                true => take(&mut inner.cotangents[value.index()]).added_to(total),
                false => inner.totals(&[value])[0],
            }));
            Roles::new(
                builder.truth(),
                carries,
                inner.totals(&pick(ins.sequences, &linear.sequences)),
            )
        });

        let every_position = repeat.span.length.map(|n| Scalar::Int(n as i64));
        let skips = every_position.is_none() || count.constant() != every_position;
        let may_be_empty = count.constant().is_none_or(|count| count == Scalar::Int(0));
        self.seed(&args.carries, &totals.carries, masked);
        for (&value, total) in summed.iter().zip(&totals.carries[repeat.carries..]) {
            let total = total.apply(Op::Cast(self.graph.ty(value).dtype));
            self.seed(&[value], &[total], masked || may_be_empty);
        }
        self.seed(&pick(args.sequences, &linear.sequences), &totals.sequences, masked || skips);
    }

    pub(super) fn through_branch(
        &mut self,
        node: &Node,
        branch: &Branch,
        flows: &[bool],
        masked: bool,
    ) {
        let (builder, condition) = (self.builder, self.primal.get(node.args[0]));
        let entry = self.enter(node, &node.args[1..], flows, masked);
        let totals =
            builder.branch(condition, |taken| entry.transpose(builder, &branch.arms[taken], flows));
        self.seed(&pick(node.args[1..].iter().copied(), &entry.linear), &totals, true);
    }

    pub(super) fn through_call(&mut self, node: &Node, call: &Call, flows: &[bool], masked: bool) {
        let builder = self.builder;
        if let Rule::Linear { fixed, backward } = &call.rule {
            let (given, tangents) = node.args.split_at(*fixed);
            let (given, seeds) =
                (self.primal.all(given), self.totals(&node.results().collect::<Vec<_>>()));
            return self.seed(
                tangents,
                &apply_rule(builder, backward, &given, &seeds, masked),
                masked,
            );
        }
        let mut entry = self.enter(node, &node.args, flows, masked);
        // What comes from outside a loop cannot be merged with a forward pass that is in another.
        let earlier = entry.seeds.iter().copied().find(|seed| !seed.ty().is_tape());
        for primal in
            entry.primals.iter_mut().filter(|x| builder.is_local(x.var) && !x.ty().is_tape())
        {
            *primal =
                earlier.map_or(*primal, |earlier| builder.emit(Op::After, &[*primal, earlier]));
        }
        let mut body = call.body.clone();
        body.outputs = pick(body.outputs, flows);
        let body = split(&simplify(&body), &entry.linear);
        let totals = entry.transpose(builder, &body, &vec![true; body.outputs.len()]);
        let masked = masked || contains_mask(&body, &linear_values(&body, &entry.linear));
        self.seed(&pick(node.args.iter().copied(), &entry.linear), &totals, masked);
    }

    fn enter(&mut self, node: &Node, args: &[Value], flows: &[bool], masked: bool) -> Entry<'b> {
        let linear = self.linear.of(args);
        Entry {
            primals: self.primal.all(&pick(args.iter().copied(), &not(&linear))),
            seeds: self.totals(&pick(node.results(), flows)),
            starts: self.totals(&pick(args.iter().copied(), &linear)),
            linear,
            masked,
        }
    }
}

/// What the transpose of a body that runs once starts from.
struct Entry<'b> {
    /// Which inputs are linear, and the values of the others.
    linear: Vec<bool>,
    primals: Vec<Expr<'b>>,
    /// The cotangents of the outputs that have one.
    seeds: Vec<Expr<'b>>,
    /// The running totals of the linear inputs, which the body adds to in place.
    starts: Vec<Expr<'b>>,
    masked: bool,
}

impl<'b> Entry<'b> {
    /// The new totals, where the seeds are for the `seeded` outputs.
    fn transpose(&self, builder: &'b Builder, body: &Graph, seeded: &[bool]) -> Vec<Expr<'b>> {
        let inputs = |marks: &[bool]| pick(body.inputs().iter().copied(), marks);
        let mut inner = Transposer::new(builder, body, &self.linear);
        inner.primal.bind(&inputs(&not(&self.linear)), &self.primals);
        inner.seed(&inputs(&self.linear), &self.starts, self.masked);
        inner.seed(&pick(body.outputs().iter().copied(), seeded), &self.seeds, self.masked);
        inner.run();
        inner.totals(&inputs(&self.linear))
    }
}

/// Whether a step can pass such zeros to the step before it.
fn contains_mask(body: &Graph, linear: &Marks) -> bool {
    body.nodes().iter().filter(|node| linear.any(node.results())).any(|node| match &node.op {
        Op::Loop(inner) => {
            let mut marks = linear.of(&node.args);
            marks[inner.carried()].fill(true);
            contains_mask(&inner.body, &linear_values(&inner.body, &marks))
        }
        op => masks(op) || op.is_control() || matches!(op, Op::Scatter(_, Update::Set)),
    })
}
