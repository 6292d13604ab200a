//! Functions, loops and branches whose bodies are written as closures over expressions.

use super::{Body, Builder, Expr, RegionKind};
use crate::{DType, Graph, Op, Roles, Span, Type};

/// The graph that `body` computes from inputs of these types.
pub(crate) fn function<'t>(
    inputs: impl IntoIterator<Item = &'t Type>,
    body: impl for<'b> FnOnce(&'b Builder, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Graph {
    let builder = Builder::default();
    let graph = builder.region(RegionKind::Plain, || {
        let inputs: Vec<_> = inputs.into_iter().map(|ty| builder.parameter(ty.clone())).collect();
        body(&builder, &inputs)
    });
    debug_assert_eq!(graph.graph.verify(), Ok(()), "in\n{}", graph.graph);
    graph.graph
}

impl Builder {
    /// A loop. `step` gets the position, carries and entries, and may read any outer expression.
    pub(crate) fn repeat<'b>(
        &'b self,
        span: Span,
        args: Roles<Expr<'b>>,
        step: impl FnOnce(Roles<Expr<'b>>) -> Roles<Expr<'b>>,
    ) -> Roles<Expr<'b>> {
        let body = self.region(RegionKind::Loop, || {
            let position = self.parameter(Type::scalar(DType::I64));
            let carries = args.carries.iter().map(|carry| self.parameter(carry.ty())).collect();
            let items = args.sequences.iter().map(|xs| self.parameter(xs.ty().item())).collect();
            step(Roles::new(position, carries, items)).into_vec()
        });
        let vars = |exprs: Vec<Expr>| exprs.into_iter().map(|expr| expr.var).collect();
        let args = Roles::new(args.control.var, vars(args.carries), vars(args.sequences));
        let (repeat, args) = body.into_loop(span, args);
        let args: Vec<_> = args.into_iter().map(|var| self.expr(var)).collect();
        repeat.outs(self.emit_all(Op::Loop(repeat.clone()), &args))
    }

    /// A branch. `arm` gets the index of an arm, and may read any outer expression.
    pub(crate) fn branch<'b>(
        &'b self,
        condition: Expr<'b>,
        mut arm: impl FnMut(usize) -> Vec<Expr<'b>>,
    ) -> Vec<Expr<'b>> {
        let arms = [0, 1].map(|index| self.region(RegionKind::Plain, || arm(index)));
        let (op, args) = self.join(condition.var, arms);
        let args: Vec<_> = args.into_iter().map(|var| self.expr(var)).collect();
        self.emit_all(op, &args).into_vec()
    }

    fn parameter(&self, ty: Type) -> Expr<'_> {
        self.expr(self.input(ty))
    }

    fn region<'b>(&'b self, kind: RegionKind, body: impl FnOnce() -> Vec<Expr<'b>>) -> Body {
        let origin = self.origin();
        self.open(kind);
        let outputs: Vec<_> = body().into_iter().map(|expr| expr.var).collect();
        self.set_origin(origin);
        self.close(&outputs).expect("a body returns values that are open")
    }
}
