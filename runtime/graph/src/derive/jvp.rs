//! Forward mode. A tangent that is known to be zero is `None`.

use std::sync::Arc;

use super::custom;
use super::partials::{self, Side};
use super::solves;
use crate::build::{Expr, function};
use crate::flow::{pick, spread};
use crate::passes::simplify;
use crate::{
    Axes, Binary, Branch, Builder, Call, Compare, ErrorKind, Graph, Loop, Op, Reduction, Roles,
    Rule, Type, Unary, Update, Value,
};

/// The graph that also pushes tangents forward.
///
/// It takes the inputs and then a tangent for each one marked in `wrt`. It returns the outputs and
/// then a tangent for each one that is a float.
pub fn jvp(graph: &Graph, wrt: &[bool]) -> Graph {
    let inputs = || graph.types(graph.inputs());
    function(inputs().chain(pick(inputs(), wrt)), |builder, args| {
        let (primals, tangents) = args.split_at(wrt.len());
        let outputs = forward(builder, graph, &Dual::zip(primals, tangents, wrt));
        Dual::unzip(
            &outputs,
            &outputs.iter().map(|y| y.primal.dtype().is_float()).collect::<Vec<_>>(),
        )
    })
}

/// Whether a tangent passes through this primitive.
fn has_derivative(op: &Op, result: &Type) -> bool {
    match *op {
        Op::Detach => false,
        Op::Unary(op) if partials::is_flat(op) => false,
        _ => result.dtype.is_float(),
    }
}

#[derive(Clone, Copy)]
struct Dual<'b> {
    primal: Expr<'b>,
    tangent: Option<Expr<'b>>,
}

impl<'b> Dual<'b> {
    fn constant(primal: Expr<'b>) -> Self {
        Self { primal, tangent: None }
    }

    fn tangent_or_zeros(self) -> Expr<'b> {
        self.tangent.unwrap_or_else(|| self.primal.like(0.0))
    }

    /// Pairs each primal that is marked with the next tangent.
    fn zip(primals: &[Expr<'b>], tangents: &[Expr<'b>], marks: &[bool]) -> Vec<Self> {
        let tangents = spread(&mut tangents.iter().copied(), marks);
        primals.iter().zip(tangents).map(|(&primal, tangent)| Self { primal, tangent }).collect()
    }

    /// Every primal, then the tangent of each one that is marked.
    fn unzip(duals: &[Self], marks: &[bool]) -> Vec<Expr<'b>> {
        let tangents = pick(duals, marks).into_iter().map(|dual| dual.tangent_or_zeros());
        duals.iter().map(|dual| dual.primal).chain(tangents).collect()
    }

    /// The inverse of [`Self::unzip`].
    fn rezip(flat: &[Expr<'b>], marks: &[bool]) -> Vec<Self> {
        let (primals, tangents) = flat.split_at(marks.len());
        Self::zip(primals, tangents, marks)
    }

    fn marks(duals: &[Self]) -> Vec<bool> {
        duals.iter().map(|dual| dual.tangent.is_some()).collect()
    }
}

fn forward<'b>(builder: &'b Builder, graph: &Graph, inputs: &[Dual<'b>]) -> Vec<Dual<'b>> {
    let mut known = vec![None; graph.value_count()];
    let read = |known: &[Option<Dual<'b>>], values: &[Value]| -> Vec<Dual<'b>> {
        values.iter().map(|value| known[value.index()].expect("defined before use")).collect()
    };
    graph.inputs().iter().zip(inputs).for_each(|(value, &dual)| known[value.index()] = Some(dual));
    for node in graph.nodes() {
        builder.set_origin(node.origin.clone());
        let args = read(&known, &node.args);
        let active = args.iter().any(|arg| arg.tangent.is_some());
        let results = match &node.op {
            Op::Loop(repeat) if active => through_loop(builder, repeat, &args),
            Op::Branch(branch) if active => through_branch(builder, branch, &args),
            Op::Call(call) if active => through_call(builder, call, &args),
            Op::After => vec![args[0]],
            op => {
                let primals = builder.emit_all(op.clone(), &Dual::unzip(&args, &[]));
                let mut results: Vec<_> = primals.into_iter().map(Dual::constant).collect();
                if active && has_derivative(op, graph.ty(node.result())) {
                    results[0].tangent = tangent(op, &args, results[0].primal);
                }
                results
            }
        };
        node.results().zip(results).for_each(|(value, dual)| known[value.index()] = Some(dual));
    }
    read(&known, graph.outputs())
}

fn through_loop<'b>(builder: &'b Builder, repeat: &Loop, args: &[Dual<'b>]) -> Vec<Dual<'b>> {
    let [ins, outs] = repeat.downstream(&Dual::marks(args), has_derivative);
    let (ins, outs) = (repeat.ins(ins), repeat.outs(outs));
    let unzip = |duals: &Roles<Dual<'b>>, marks: &Roles<bool>| {
        let carries = Dual::unzip(&duals.carries, &marks.carries);
        Roles::new(duals.control.primal, carries, Dual::unzip(&duals.sequences, &marks.sequences))
    };
    let rezip = |flat: Roles<Expr<'b>>, marks: &Roles<bool>| {
        let carries = Dual::rezip(&flat.carries, &marks.carries);
        Roles::new(
            Dual::constant(flat.control),
            carries,
            Dual::rezip(&flat.sequences, &marks.sequences),
        )
    };
    let args = repeat.ins(args.iter().copied());
    let results = builder.repeat(repeat.span, unzip(&args, &ins), |step| {
        let inputs = Roles { constants: args.constants, ..rezip(step, &ins) };
        unzip(&repeat.outs(forward(builder, &repeat.body, &inputs.into_vec())), &outs)
    });
    rezip(results, &outs).into_vec()
}

fn through_branch<'b>(builder: &'b Builder, branch: &Branch, args: &[Dual<'b>]) -> Vec<Dual<'b>> {
    let marks = branch.downstream(&Dual::marks(&args[1..]), has_derivative);
    let results = builder.branch(args[0].primal, |arm| {
        Dual::unzip(&forward(builder, &branch.arms[arm], &args[1..]), &marks)
    });
    Dual::rezip(&results, &marks)
}

fn through_call<'b>(builder: &'b Builder, call: &Arc<Call>, args: &[Dual<'b>]) -> Vec<Dual<'b>> {
    let (primals, marks) = (Dual::unzip(args, &[]), Dual::marks(args));
    let outputs = || builder.emit_all(Op::Call(call.clone()), &primals).into_vec();
    let floats: Vec<_> =
        call.body.types(call.body.outputs()).map(|ty| ty.dtype.is_float()).collect();
    match &call.rule {
        Rule::Linear { .. } => forward(builder, &call.body, args),
        // The tangents come from a second call, which works out the primals that it needs itself.
        Rule::Recompute => {
            let mut body = jvp(&call.body, &marks);
            body.outputs.drain(..floats.len());
            let linear = Op::Call(Arc::new(Call { body: simplify(&body), rule: Rule::Recompute }));
            Dual::zip(&outputs(), &builder.emit_all(linear, &Dual::unzip(args, &marks)), &floats)
        }
        Rule::Custom { wrt, backward } => {
            let (outputs, ruled) = (outputs(), &Dual::unzip(args, wrt)[args.len()..]);
            let mut tangents = Vec::new();
            if pick(marks, wrt).contains(&true) {
                tangents =
                    custom::tangents(builder, backward, &[&primals[..], &outputs].concat(), ruled);
            }
            let unruled = |(arg, &ruled): (&Dual<'b>, &bool)| {
                if ruled { Dual::constant(arg.primal) } else { *arg }
            };
            let others = forward(
                builder,
                &call.body,
                &args.iter().zip(wrt).map(unruled).collect::<Vec<_>>(),
            );
            let add = |(y, other): (Dual<'b>, Dual<'b>)| Dual {
                tangent: y.tangent.into_iter().chain(other.tangent).reduce(Expr::plus),
                ..y
            };
            Dual::zip(&outputs, &tangents, &floats).into_iter().zip(others).map(add).collect()
        }
    }
}

/// The tangent of the primitive `y = op(args)`, where some operand has one.
fn tangent<'b>(op: &Op, args: &[Dual<'b>], y: Expr<'b>) -> Option<Expr<'b>> {
    let sum = |terms: [Option<Expr<'b>>; 2]| terms.into_iter().flatten().reduce(Expr::plus);
    match (op, args) {
        // A gradient must fail where its value would, even if the value is then dead code.
        (Op::Check(..), &[x, holds]) => {
            Some(y.builder.emit(op.clone(), &[x.tangent?, holds.primal]))
        }
        (Op::Host(host), &[x]) if host.0.is_identity() => x.tangent,
        (Op::Host(_), _) => Some(refusal(op, args.iter().find_map(|arg| arg.tangent)?, y)),
        (Op::Unary(Unary::Neg), &[x]) => Some(-x.tangent?),
        (Op::Unary(op), &[x]) => Some(x.tangent? * partials::unary(*op, x.primal, y)),
        (Op::Binary(Binary::Add), &[a, b]) => sum([a.tangent, b.tangent]),
        (Op::Binary(Binary::Sub), &[a, b]) => sum([a.tangent, b.tangent.map(|db| -db)]),
        (Op::Binary(op), &[a, b]) => {
            // Like `select`, a maximum keeps the side that it does not choose out of the derivative.
            let chooses = matches!(op, Binary::MulAbsorbing | Binary::Max | Binary::Min);
            let times = if chooses { Binary::MulAbsorbing } else { Binary::Mul };
            let partial = |side| partials::binary(*op, side, a.primal, b.primal, y);
            let term = |x: Dual<'b>, side| x.tangent.map(|dx| dx.binary(times, partial(side)));
            sum([term(a, Side::Left), term(b, Side::Right)])
        }
        (Op::Matmul(product), &[a, b]) => sum([
            a.tangent.map(|da| da.matmul(*product, b.primal)),
            b.tangent.map(|db| a.primal.matmul(*product, db)),
        ]),
        (Op::Reduce(Reduction::Max | Reduction::Min, axes), &[x]) => {
            let winners = x.primal.indicator(Compare::Eq, y.broadcast(x.primal.shape()));
            Some((x.tangent? * winners).sum(axes.clone()) * (1.0 / winners.sum(axes.clone())))
        }
        (&Op::Scatter(axis, Update::Max | Update::Min), &[x, indices, values]) => {
            let (builder, indices) = (y.builder, indices.primal);
            let add_at =
                |x, values| builder.emit(Op::Scatter(axis, Update::Add), &[x, indices, values]);
            let stays = x.primal.indicator(Compare::Eq, y);
            let wins =
                values.primal.indicator(Compare::Eq, builder.emit(Op::Gather(axis), &[y, indices]));
            let weighted =
                |x: Dual<'b>, weight| x.tangent.map_or(x.primal.like(0.0), |dx| dx * weight);
            Some(add_at(weighted(x, stays), weighted(values, wins)) * (1.0 / add_at(stays, wins)))
        }
        (Op::Reduce(Reduction::Prod, axes), &[x]) => product(x.primal, x.tangent?, axes),
        (Op::Cholesky, &[a]) => Some(solves::cholesky(y, a.tangent?)),
        (Op::Lu, &[a]) => Some(solves::lu(y, a.tangent?)),
        (&Op::Solve(triangle, product), &[a, b]) => {
            let term = a.tangent.map(|da| solves::matrix_term(triangle, product, da, y));
            Some(a.primal.solve(triangle, product, sum([b.tangent, term])?))
        }
        (&Op::Recurrence(axis, product), &[links, x]) => {
            let term = links.tangent.map(|da| solves::link_term(axis, product, da, y));
            Some(y.builder.emit(op.clone(), &[links.primal, sum([x.tangent, term])?]))
        }
        // The rest are linear in their float operands, taken together.
        _ => {
            let operand = |x: &Dual<'b>| {
                if x.primal.dtype().is_float() { x.tangent_or_zeros() } else { x.primal }
            };
            Some(y.builder.emit(op.clone(), &args.iter().map(operand).collect::<Vec<_>>()))
        }
    }
}

/// A tangent for `y` that is linear in `dx`, and is an error wherever it is computed.
fn refusal<'b>(op: &Op, dx: Expr<'b>, y: Expr<'b>) -> Expr<'b> {
    let name = op.name();
    let message = format!("`{name}` is used in its own `vjp`, and cannot be differentiated there");
    let total = dx.sum(Axes::from_iter(0..dx.shape().len())).apply(Op::Cast(y.dtype()));
    let spread = total.reshape(&vec![1; y.shape().len()][..]).broadcast(y.shape());
    let never = y.builder.truth().unary(Unary::Not);
    y.builder.emit(Op::Check(ErrorKind::Trace, message.into()), &[spread, never])
}

/// The product rule on halves, again and again. It divides by nothing, so it is right at zeros.
fn product<'b>(mut x: Expr<'b>, mut dx: Expr<'b>, axes: &Axes) -> Option<Expr<'b>> {
    for &axis in axes {
        while x.shape()[axis] != 1 {
            let extent = x.shape()[axis];
            let half = Some(extent / 2).filter(|&half| half > 0)?;
            let parts = |x: Expr<'b>| {
                [(0, half), (half, half), (2 * half, extent % 2)]
                    .map(|(start, len)| x.slice(axis, start, len))
            };
            let ([a, b, odd], [da, db, d_odd]) = (parts(x), parts(dx));
            x = x.builder.emit(Op::Concat(axis), &[a * b, odd]);
            dx = x.builder.emit(Op::Concat(axis), &[da * b + db * a, d_odd]);
        }
    }
    Some(dx)
}
