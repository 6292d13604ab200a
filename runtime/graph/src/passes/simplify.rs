//! Constant folding, merging of equal nodes, hoisting out of loops, and dead-code removal.
//!
//! ```text
//! loop { carry a, b, k; read x            w = exp(k)
//!   y = x * exp(k) * 1.0             →    loop { carry a; read x
//!   next (a + y, b + x, k) }                next (a + x * w) }
//! return a                                return a
//! ```
//!
//! The first three are the builder's doing: this pass puts the live nodes through it.

use crate::build::{Expr, function};
use crate::flow::{pick, spread};
use crate::{Branch, Builder, Graph, Loop, Op, Roles, Scalar, Span, Value};

/// The most times to go round again. A dead node that outlasts them only wastes a little time.
const ROUNDS: usize = 3;

type Live<'b> = Vec<Option<Expr<'b>>>;

pub(crate) fn simplify(graph: &Graph) -> Graph {
    let once = |graph: &Graph| {
        function(graph.types(graph.inputs()), |builder, args| {
            let args: Live = args.iter().copied().map(Some).collect();
            rebuild(builder, graph, &args, &vec![true; graph.outputs().len()])
        })
    };
    // A rule that fires can leave behind the nodes that it looked through.
    let mut graph = once(graph);
    for _ in 0..ROUNDS {
        if graph.has_dead_nodes() {
            graph = once(&graph);
        }
    }
    graph
}

impl Graph {
    fn has_dead_nodes(&self) -> bool {
        let uses = self.use_counts();
        self.nodes().iter().any(|node| {
            let nested = !matches!(node.op, Op::Call(_))
                && node.op.bodies().iter().any(Self::has_dead_nodes);
            // A constant that only bodies use leaves its original behind. That costs nothing.
            let dead = node.results().all(|result| uses[result.index()] == 0);
            nested || dead && !matches!(node.op, Op::Full(..))
        })
    }
}

/// The `wanted` outputs of `graph`, from those of its inputs that they need.
fn rebuild<'b>(
    builder: &'b Builder,
    graph: &Graph,
    inputs: &[Option<Expr<'b>>],
    wanted: &[bool],
) -> Vec<Expr<'b>> {
    let live = graph.upstream(wanted);
    let mut known: Live = vec![None; graph.value_count()];
    let read = |known: &Live<'b>, values: &[Value]| -> Live<'b> {
        values.iter().map(|v| known[v.index()]).collect()
    };
    graph.inputs().iter().zip(inputs).for_each(|(value, &expr)| known[value.index()] = expr);
    for node in graph.nodes().iter().filter(|node| live.any(node.results())) {
        builder.set_origin(node.origin.clone());
        let args = read(&known, &node.args);
        let results = match &node.op {
            Op::Loop(repeat) => rebuild_loop(builder, repeat, &args, &live.results(node)),
            Op::Branch(branch) => rebuild_branch(builder, branch, &args, &live.results(node)),
            op => builder.emit_all(op.clone(), &present(args)).into_iter().map(Some).collect(),
        };
        node.results().zip(results).for_each(|(value, expr)| known[value.index()] = expr);
    }
    present(pick(read(&known, graph.outputs()), wanted))
}

fn present(live: Live) -> Vec<Expr> {
    live.into_iter().map(|expr| expr.expect("what a live node reads is live")).collect()
}

fn rebuild_branch<'b>(
    builder: &'b Builder,
    branch: &Branch,
    args: &[Option<Expr<'b>>],
    wanted: &[bool],
) -> Live<'b> {
    let condition = args[0].expect("a live branch has its condition");
    // An operand that both arms return as it is need not pass through them.
    let source = |arm: &Graph, index: usize| {
        arm.inputs().iter().position(|&input| input == arm.outputs()[index])
    };
    let passed = |index| {
        source(&branch.arms[0], index)
            .filter(|&input| source(&branch.arms[1], index) == Some(input))
    };
    let passed: Vec<_> = (0..wanted.len()).map(passed).collect();
    let wanted: Vec<_> =
        wanted.iter().zip(&passed).map(|(&wanted, passed)| wanted && passed.is_none()).collect();
    let arm = |taken: usize| rebuild(builder, &branch.arms[taken], &args[1..], &wanted);
    let results = match condition.constant() {
        Some(value) => arm(usize::from(value == Scalar::Bool(false))),
        None => builder.branch(condition, arm),
    };
    let results = spread(&mut results.into_iter(), &wanted).into_iter().zip(passed);
    results.map(|(result, passed)| result.or_else(|| args[1 + passed?])).collect()
}

fn rebuild_loop<'b>(
    builder: &'b Builder,
    repeat: &Loop,
    args: &[Option<Expr<'b>>],
    wanted: &[bool],
) -> Live<'b> {
    let body = &repeat.body;
    let [mut outs, mut ins] = repeat.upstream(wanted);
    // A carry that no step changes is a constant.
    for carry in repeat.carried().filter(|&carry| body.inputs()[carry] == body.outputs()[carry]) {
        (ins[carry], outs[carry]) = (false, false);
    }
    // Of equal output sequences, one is enough.
    let pushes = repeat.carried().end..outs.len();
    let mut firsts = rustc_hash::FxHashMap::default();
    for push in pushes.clone() {
        outs[push] = outs[push] && *firsts.entry(body.outputs()[push]).or_insert(push) == push;
    }

    let (all, live) = (repeat.ins(args.iter().copied()), repeat.ins(ins.iter().copied()));
    let carries = present(pick(all.carries, &live.carries));
    let carried = carries.len();
    let sequences = present(pick(all.sequences, &live.sequences));
    let count = all.control.expect("a live loop has its count");
    // A search may stop long before its bound. With no length it saves only the steps that it takes.
    let fits = count.constant().is_some_and(|count| repeat.span.steps(count.to_i64()).is_ok());
    let searches = fits
        && repeat.exits_early()
        && sequences.is_empty()
        && !outs[pushes.clone()].contains(&true);
    let span = Span { length: repeat.span.length.filter(|_| !searches), ..repeat.span };
    let results = builder.repeat(span, Roles::new(count, carries, sequences), |step| {
        let varying = spread(&mut step.into_vec().into_iter(), &ins);
        let inputs: Live =
            varying.into_iter().zip(args).map(|(varying, &arg)| varying.or(arg)).collect();
        let mut outputs = rebuild(builder, body, &inputs, &outs);
        let sequences = outputs.split_off(1 + carried);
        Roles::new(outputs[0], outputs[1..].to_vec(), sequences)
    });

    let mut results = spread(&mut results.into_vec().into_iter(), &outs);
    repeat.carried().for_each(|carry| results[carry] = results[carry].or(args[carry]));
    pushes.for_each(|push| {
        results[push] = firsts.get(&body.outputs()[push]).and_then(|&first| results[first])
    });
    results
}
