//! Decides which nodes of a loop's body run before it, inside it and after it.

use crate::flow::Marks;
use crate::{Binary, Graph, Loop, Node, Op, Value};

/// A node with at most this many elements costs more to dispatch at each step than to compute.
const SMALL: usize = 64;

/// One term of a sum.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Term {
    pub value: Value,
    pub subtracted: bool,
}

/// A carry that is only ever added to.
pub(super) struct Accumulator {
    /// The terms that are still added at each step.
    pub inside: Vec<Term>,
    /// The terms that are summed over all steps after the loop.
    pub after: Vec<Term>,
}

/// Where each value of a body is computed. What is neither early nor late stays inside.
pub(super) struct Stages {
    /// Computed for all steps before the loop.
    pub early: Marks,
    /// Computed for all steps after the loop.
    pub late: Marks,
    /// For each carry, its terms if it is an accumulator.
    pub accumulators: Vec<Option<Accumulator>>,
    /// What each step has to store for the late nodes.
    pub saved: Vec<Value>,
    /// The memory that one step adds to the early, late and saved values.
    pub bytes_per_step: usize,
}

impl Stages {
    /// The stages of a loop that visits every position, or `None` if nothing is worth moving.
    pub fn of(repeat: &Loop) -> Option<Self> {
        let body = &repeat.body;
        // A step that recomputes does so to store less, and what leaves it would be stored for every step.
        if body.nodes().iter().any(|node| node.op == Op::After) {
            return None;
        }
        let ins = repeat.ins(body.inputs().iter().copied());
        let outs = repeat.outs(body.outputs().iter().copied());
        let (uses, is_tiny) = (body.use_counts(), body.is_tiny());
        // A tiny body becomes scalar code, in which only a library call is slower than a kernel.
        let gains =
            |node: &Node| if is_tiny { node.op.is_transcendental() } else { gains(body, node) };
        let mut links = Marks::none(body);
        let sums = ins.carries.iter().zip(&outs.carries);
        let sums: Vec<_> =
            sums.map(|(&from, &to)| terms(body, &uses, from, to, &mut links)).collect();

        let recurrent = outs.carries.iter().zip(&sums).filter(|(_, sum)| sum.is_none());
        let pinned =
            body.nodes().iter().filter(|node| !can_batch(body, node)).flat_map(Node::results);
        let roots: Vec<Value> = recurrent.map(|(&carry, _)| carry).chain(pinned).collect();
        let mut inside = links;
        body.needed(&roots, |_| false)
            .into_iter()
            .flat_map(Node::results)
            .for_each(|v| inside.set(v));

        let (mut late, mut sequential) = (Marks::none(body), Marks::none(body));
        ins.carries.iter().for_each(|&carry| sequential.set(carry));
        let mut wanted_early = Vec::new();
        let mut biased = Marks::none(body);
        for node in body.nodes() {
            let args = || node.args.iter().copied();
            if !inside.any(node.results()) && (late.any(args()) || gains(node)) {
                node.results().for_each(|result| late.set(result));
            }
            if !can_batch(body, node) || sequential.any(args()) {
                node.results().for_each(|result| sequential.set(result));
            } else if !late.has(node.result()) {
                // A bias goes with its product, which adds it for free.
                let bias = !is_tiny && node.op == Op::Binary(Binary::Add) && biased.any(args());
                if bias || matches!(node.op, Op::Matmul(_)) {
                    biased.set(node.result());
                }
                wanted_early.extend((bias || gains(node)).then(|| node.result()));
            }
        }
        let mut early = Marks::none(body);
        body.needed(&wanted_early, |_| false).into_iter().for_each(|node| early.set(node.result()));

        let accumulators: Vec<_> = sums
            .into_iter()
            .map(|terms| {
                let (after, inside) = terms?.into_iter().partition(|term| {
                    late.has(term.value) || !is_tiny && is_small(body, term.value)
                });
                Some(Accumulator { inside, after })
            })
            .collect();
        let terms =
            accumulators.iter().flatten().flat_map(|sum| &sum.after).map(|term| &term.value);
        let results: Vec<Value> = outs
            .sequences
            .iter()
            .filter(|&&push| late.has(push))
            .chain(terms.clone())
            .copied()
            .collect();
        if results.is_empty() && wanted_early.is_empty() {
            return None;
        }

        // A view costs nothing to take again, and a broadcast would cost much to store.
        let outside = |value: Value| match body.producer(value).map(|node| &node.op) {
            Some(Op::Slice { .. }) if sequential.has(value) => late.has(value),
            Some(op) => {
                late.has(value) || early.has(value) || op.is_view() || matches!(op, Op::Full(..))
            }
            None => !sequential.has(value),
        };
        let after = body.needed(&results, |value| !outside(value));
        let reads = after.iter().flat_map(|node| &node.args).chain(&results);
        let mut saved: Vec<Value> = reads.copied().filter(|&value| !outside(value)).collect();
        saved.sort_unstable();
        saved.dedup();

        let mut summed = Marks::none(body);
        terms.for_each(|&term| summed.set(term));
        let stored = body.nodes().iter().filter(|node| match node.op {
            Op::Matmul(_) if summed.has(node.result()) => false,
            Op::Full(..) => false,
            _ => !node.op.is_view() && node.results().any(|v| early.has(v) || late.has(v)),
        });
        let stored = stored.map(Node::result).chain(saved.iter().copied());
        let bytes_per_step = stored.map(|value| body.ty(value).bytes()).sum();
        Some(Self { early, late, accumulators, saved, bytes_per_step })
    }
}

/// The terms `t` of `to = from + t + ..`, if nothing else reads `from` or any partial sum. The
/// partial sums are added to `links`.
pub(super) fn terms(
    body: &Graph,
    uses: &[usize],
    from: Value,
    to: Value,
    links: &mut Marks,
) -> Option<Vec<Term>> {
    let single = |value: Value| uses[value.index()] == 1;
    if !single(from) || !single(to) || body.ty(from).is_tape() {
        return None;
    }
    // Either operand of a sum may lead to `from`, so search the tree of sums below `to`.
    let added = |value| Term { value, subtracted: false };
    let (mut pending, mut sums, mut terms) = (vec![added(to)], Vec::new(), Vec::new());
    while let Some(term) = pending.pop() {
        match body.producer(term.value).map(|node| (&node.op, &node.args[..])) {
            Some((Op::Binary(op @ (Binary::Add | Binary::Sub)), &[a, b])) if single(term.value) => {
                sums.push(term.value);
                pending
                    .push(Term { value: b, subtracted: term.subtracted != (*op == Binary::Sub) });
                pending.push(Term { value: a, ..term });
            }
            _ => terms.push(term),
        }
    }
    terms.remove(terms.iter().position(|&term| term == added(from))?);
    sums.into_iter().for_each(|sum| links.set(sum));
    Some(terms)
}

/// A batched scatter would copy its whole operand for every step.
fn can_batch(body: &Graph, node: &Node) -> bool {
    !node.op.is_control()
        && !matches!(node.op, Op::Scatter(..) | Op::Host(_))
        && !body.ty(node.result()).is_tape()
}

fn is_small(body: &Graph, value: Value) -> bool {
    body.ty(value).shape.elements() <= SMALL
}

/// Whether a node runs faster for all steps at once. Large elementwise nodes do not: inside the
/// loop their operands stay in cache.
fn gains(body: &Graph, node: &Node) -> bool {
    match node.op {
        Op::Matmul(_) | Op::Reduce(..) => true,
        Op::Full(..) => false,
        _ => !node.op.is_view() && is_small(body, node.result()),
    }
}
