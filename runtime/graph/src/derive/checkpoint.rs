//! Trading memory for recomputation.

use std::sync::Arc;

use crate::build::{Expr, Replay, function};
use crate::{Binary, Body, Builder, Call, Compare, DType, Error, ErrorKind, Graph, Loop, Op};
use crate::{Roles, Rule, Scalar, Span, Type, Unary, Var};

/// The most steps in a block of a loop whose length is unknown, and may be far below its count.
const LONGEST_BLOCK: usize = 4096;

/// The same function, which saves only its inputs for the backward pass and then runs again.
pub fn checkpoint(graph: &Graph) -> Graph {
    Call { body: graph.clone(), rule: Rule::Recompute }.into_graph()
}

impl Builder {
    /// [`Self::apply_loop`], as a loop over checkpointed blocks of about √T steps each. The backward
    /// pass keeps the carries of each block, and the saved values of one block at a time.
    pub fn apply_checkpointed_loop(
        &self,
        span: Span,
        args: Roles<Var>,
        body: Body,
    ) -> Result<Roles<Var>, Error> {
        let (repeat, args) = body.into_loop(span, args);
        let types: Vec<Type> =
            args.iter().map(|&arg| self.try_ty(arg)).collect::<Result<_, _>>()?;
        let results = Op::Loop(repeat.clone()).infer(&types.iter().collect::<Vec<_>>())?;
        if span.length.is_some_and(|length| length < 4)
            || types.iter().chain(&results).any(Type::is_tape)
        {
            return Ok(repeat.outs(self.apply(Op::Loop(repeat.clone()), &args)?));
        }
        let (origin, count) = (self.origin(), self.expr(args[0]).constant());
        let graph = function(&types, |builder, args| {
            builder.set_origin(origin);
            let mut args = repeat.ins(args.iter().copied());
            args.control =
                count.map_or(args.control, |count| builder.full(count, args.control.ty()));
            in_blocks(builder, &repeat, args).into_vec()
        });
        Ok(repeat.outs(self.inline(&graph, &args)?))
    }
}

fn in_blocks<'b>(builder: &'b Builder, repeat: &Loop, args: Roles<Expr<'b>>) -> Roles<Expr<'b>> {
    let length = repeat.span.length;
    let valid = builder.count(0).compare(Compare::Le, args.control);
    let valid = length.map_or(valid, |n| {
        valid.binary(Binary::And, args.control.compare(Compare::Le, builder.count(n)))
    });
    let message = "`scan` cannot take a negative number of steps, or more than its sequences have";
    let count = builder.emit(Op::Check(ErrorKind::Index, message.into()), &[args.control, valid]);

    let steps = length.map(|n| {
        (n.isqrt().div_ceil(2)..=n.isqrt())
            .rev()
            .find(|&k| n.is_multiple_of(k))
            .unwrap_or(n.isqrt())
    });
    let size = steps.map(|steps| builder.count(steps)).unwrap_or_else(|| {
        let root = count.apply(Op::Cast(DType::F64)).unary(Unary::Sqrt).apply(Op::Cast(DType::I64));
        (root + 1.0).binary(Binary::Min, builder.count(LONGEST_BLOCK))
    });
    let blocks = count / size + count.binary(Binary::Rem, size).unary(Unary::Sign);
    let grid = length.zip(steps).map(|(length, steps)| (length.div_ceil(steps), steps));
    let is_even = grid.is_some_and(|(blocks, steps)| {
        count.constant() == Some(Scalar::Int((blocks * steps) as i64))
    });
    let grouped = |xs: &Expr<'b>| {
        let (blocks, steps) = grid.expect("a loop with tensor sequences has a length");
        let padding = builder
            .zeros(&Type::new(xs.dtype(), xs.shape().with(0, blocks * steps - xs.shape()[0])));
        builder
            .emit(Op::Concat(0), &[*xs, padding])
            .reshape(xs.shape().with(0, steps).inserted(0, blocks))
    };

    let carries = [args.carries, vec![builder.count(0)]].concat();
    let start = Roles::new(blocks, carries, args.sequences.iter().map(grouped).collect());
    let span = Span { length: grid.map(|(blocks, _)| blocks), ..repeat.span };
    let mut results = builder.repeat(span, start, |mut block| {
        let (first, taken) = (block.control * size, block.carries.pop().expect("the steps so far"));
        let count = (count - first).binary(Binary::Min, size);
        let operands =
            Roles { control: count, constants: args.constants.clone(), ..block }.into_vec();
        let operands = [operands, vec![first]].concat();
        let types: Vec<Type> = operands.iter().map(|operand| operand.ty()).collect();
        let (origin, span) = (builder.origin(), Span { length: steps, ..repeat.span });
        let body = function(&types, |builder, inputs| {
            builder.set_origin(origin);
            let mut inputs = repeat.ins(inputs.iter().copied());
            let first = inputs.constants.pop().expect("the first position");
            inputs.control =
                steps.filter(|_| is_even).map_or(inputs.control, |steps| builder.count(steps));
            one_block(builder, repeat, span, first, inputs)
        });
        let mut outputs = builder
            .emit_all(Op::Call(Arc::new(Call { body, rule: Rule::Recompute })), &operands)
            .into_vec();
        let more = outputs.pop().filter(|_| repeat.exits_early()).unwrap_or(builder.truth());
        let mut outputs = repeat.outs(outputs);
        outputs.carries.push(taken + std::mem::replace(&mut outputs.control, more));
        outputs
    });
    results.control = results.carries.pop().expect("the steps taken");
    for ys in &mut results.sequences {
        let (shape, length) =
            (ys.shape(), length.expect("a loop with tensor sequences has a length"));
        *ys = ys.reshape(shape.removed(0).with(0, shape[0] * shape[1])).slice(0, 0, length);
    }
    results
}

/// The results of the loop over positions from `first`, and then its last word on whether to go on.
fn one_block<'b>(
    builder: &'b Builder,
    repeat: &Loop,
    span: Span,
    first: Expr<'b>,
    mut args: Roles<Expr<'b>>,
) -> Vec<Expr<'b>> {
    let constants = std::mem::take(&mut args.constants);
    args.carries.push(builder.truth());
    let mut results = builder.repeat(span, args, |mut step| {
        step.carries.pop();
        let inputs = Roles { control: first + step.control, constants, ..step }.into_vec();
        let mut outputs =
            repeat.outs(Replay::of(builder, &repeat.body, &inputs).all(repeat.body.outputs()));
        outputs.carries.push(outputs.control);
        outputs
    });
    let more = results.carries.pop();
    results.into_vec().into_iter().chain(more).collect()
}
