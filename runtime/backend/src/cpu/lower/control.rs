//! Lowers loops and branches.

use tracewright_graph::{DType, Graph, Loop, Node, Op, Type};

use super::Lowerer;
use crate::cpu::kernel::{Choice, Repeat, Sequence, Source, Step, threads_for};
use crate::lower::{Lower, View, constant_count, stored};

impl Lowerer {
    /// The carries live in the memory of their results, and each step updates them there.
    pub(super) fn repeat(
        &mut self,
        graph: &Graph,
        node: &Node,
        repeat: &Loop,
        args: &[View],
        targets: &[View],
    ) {
        let body = &repeat.body;
        #[cfg(feature = "cranelift")]
        let (all_args, all_targets) = (args, targets);
        let (args, targets) =
            (repeat.ins(args.iter().cloned()), repeat.outs(targets.iter().cloned()));
        let ins = repeat.ins(body.inputs().iter().copied());
        let outs = repeat.outs(body.outputs().iter().copied());
        self.start_loop(graph, node, repeat, &args, &targets);
        let count = constant_count(graph, node);

        #[cfg(feature = "cranelift")]
        if self.strategy != crate::Strategy::Kernels
            && let Some(mut native) =
                crate::cpu::unroll::repeat(graph, node, repeat, all_args, all_targets)
        {
            native.cost = body.size().saturating_mul(count.or(repeat.span.length).unwrap_or(1));
            self.functions += 1;
            return self.push(Step::Native(Box::new(native)));
        }

        let mut sequences = Vec::new();
        let mut item = |whole: &View, ty: &Type, taped: fn(usize) -> Source| {
            let cursor = self.cursor();
            let (source, view) = match ty.stacked(repeat.span.length).is_tape() {
                true => (taped(stored(ty).bytes()), View::dense(cursor, ty)),
                false => (Source::Tensor, whole.item(cursor)),
            };
            sequences.push(Sequence { whole: whole.clone(), cursor, source });
            view
        };
        let read = args.sequences.iter().zip(&ins.sequences);
        let items: Vec<_> = read.map(|(whole, &x)| item(whole, body.ty(x), Source::Tape)).collect();
        let pushed = targets.sequences.iter().zip(&outs.sequences);
        let slots: Vec<_> =
            pushed.map(|(whole, &y)| item(whole, body.ty(y), Source::NewTape)).collect();

        let position = View::dense(self.cursor(), &Type::scalar(DType::I64));
        let more =
            repeat.exits_early().then(|| View::dense(self.cursor(), &Type::scalar(DType::Bool)));
        let inputs =
            [vec![position.clone()], targets.carries.clone(), items, args.constants].concat();
        let outputs = targets.carries.into_iter().chain(slots).map(Some);
        let outputs: Vec<_> = [more.clone()].into_iter().chain(outputs).collect();
        let block = self.block(body, &inputs, &outputs, ins.constants);

        let steps = count.or(repeat.span.length).unwrap_or(1);
        let cost = block.cost().saturating_mul(steps);
        let independent = repeat.carries == 0
            && more.is_none()
            && sequences.iter().all(|s| s.source == Source::Tensor);
        let has_code = || body.any_node(&|_, node| matches!(node.op, Op::Host(_)));
        let threads = if independent && !repeat.has_tapes() && !has_code() {
            let threads = threads_for(cost).min(steps).max(1);
            // A few long steps would leave threads idle that its kernels can keep busy one by one.
            let for_kernels = threads_for(block.cost() / (8 * block.kernels().max(1)));
            if 4 * steps < 3 * for_kernels * steps.div_ceil(threads) { 1 } else { threads }
        } else {
            1
        };
        let scratch = self.allocate(block.bytes.saturating_mul(threads));
        self.push(Step::Repeat(Box::new(Repeat {
            span: repeat.span,
            count: args.control,
            steps: targets.control,
            position: position.buffer,
            more: more.map(|view| view.buffer),
            sequences,
            keeps_tapes: body.outputs().iter().any(|&output| body.ty(output).is_tape()),
            body: block,
            scratch,
            threads,
            cost,
            origin: node.origin.clone(),
        })));
    }

    pub(super) fn branch(
        &mut self,
        condition: &View,
        arms: [&Graph; 2],
        args: &[View],
        targets: &[View],
    ) {
        let outputs: Vec<_> = targets.iter().cloned().map(Some).collect();
        let arms = arms.map(|arm| self.block(arm, args, &outputs, Vec::new()));
        let scratch = self.allocate(arms[0].bytes.max(arms[1].bytes));
        self.push(Step::Choice(Box::new(Choice { condition: condition.clone(), arms, scratch })));
    }
}
