//! Finds the control flow that is or may be traced, and where each jump goes.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::visit_mut::VisitMut;
use syn::{BinOp, Block, Error, Expr, ExprIf, Label, Lifetime, Stmt, parse_quote};

use super::construct::{self, Arm, Construct, Jump, Kind};
use super::escapes::{Escapes, always_jumps, binds};
use super::operators::{clone_place, without_parentheses};
use super::places::{Declared, Place, Usage};
use super::scopes::{Enclosing, Inside, Rewriter};

impl Rewriter {
    /// What replaces `expr`, if it is control flow that may be traced. Otherwise it is unvisited.
    pub(super) fn traceable(&mut self, expr: &mut Expr) -> Option<TokenStream> {
        match expr {
            Expr::If(branch) => self.visit_if(branch),
            Expr::Binary(binary) => self.visit_lazy(binary),
            Expr::While(the_loop) => self.visit_while(the_loop),
            Expr::ForLoop(the_loop) if is_scan(&the_loop.expr) => Some(self.visit_scan(the_loop)),
            Expr::Break(_) | Expr::Continue(_) => self.visit_jump(expr),
            _ => None,
        }
    }

    /// Visits the condition of an `if` or `while` that stays as it is.
    pub(super) fn visit_host_condition(&mut self, condition: &mut Expr) {
        match condition {
            // Plain Rust knows which operands have run, so they can initialise variables and move.
            Expr::Binary(chain) if matches!(chain.op, BinOp::And(_) | BinOp::Or(_)) => {
                self.visit_host_condition(&mut chain.left);
                self.visit_host_condition(&mut chain.right);
            }
            Expr::Let(_) | Expr::Lit(_) => self.visit_expr_mut(condition),
            _ => {
                let span = condition.span();
                self.visit_place(condition, Usage::Reads, false);
                let inner = without_parentheses(condition);
                *condition = Expr::Verbatim(
                    quote_spanned!(span=> ::tracewright::__private::condition(#inner)),
                );
            }
        }
    }

    fn visit_condition(&mut self, condition: &mut Expr) {
        *condition = without_parentheses(condition).clone();
        clone_place(condition);
        self.visit_expr_mut(condition);
    }

    /// Where in `enclosing` a jump with this label goes.
    fn target(&self, label: &Option<Lifetime>) -> Option<usize> {
        let found = self.enclosing.iter().rposition(|enclosing| match (&enclosing.inside, label) {
            (Inside::Closure(_), _) => true,
            (_, Some(_)) => enclosing.label == *label,
            (Inside::Construct(construct), None) => construct.kind != Kind::If,
            (inside, None) => matches!(inside, Inside::Loop),
        });
        found.filter(|&at| !matches!(self.enclosing[at].inside, Inside::Closure(_)))
    }

    fn can_trace(&self, escapes: &Escapes) -> bool {
        let traced = |at: usize| self.enclosing[at].construct().is_some();
        !escapes.untraceable && escapes.jumps.iter().all(|l| self.target(l).is_some_and(traced))
    }

    /// Runs `visit` inside a new construct, and returns that.
    fn construct(
        &mut self,
        (kind, span): (Kind, Span),
        label: Option<&Label>,
        visit: impl FnOnce(&mut Self),
    ) -> Construct {
        self.constructs += 1;
        let (number, outer) = (self.constructs, self.variables.len());
        let construct = Construct { kind, number, span, outer, uses: vec![], jumps: vec![] };
        match self.inside(label, Inside::Construct(construct), visit) {
            Inside::Construct(construct) => construct,
            _ => unreachable!("it is what was pushed"),
        }
    }

    /// The constructs around `inner` that all of its jumps are still inside, innermost first.
    fn around(&self, inner: &Construct) -> Vec<&Construct> {
        let targets = inner.jumps.iter().map(|jump| jump.target());
        let Some(nearest) = targets.filter(|&target| target != inner.number).max() else {
            return Vec::new();
        };
        let around = self.enclosing.iter().rev().filter_map(Enclosing::construct);
        around.take_while(|outer| outer.number >= nearest).collect()
    }

    fn visit_if(&mut self, branch: &mut ExprIf) -> Option<TokenStream> {
        let ExprIf { attrs, cond, then_branch, else_branch, .. } = branch;
        let otherwise = match else_branch.as_ref().map(|(_, otherwise)| &**otherwise) {
            None => parse_quote!({}),
            Some(Expr::Block(block)) => block.block.clone(),
            Some(chained) => block_of(chained.clone()),
        };
        let (blocks, mut escapes) = ([then_branch.clone(), otherwise], Escapes::default());
        blocks.iter().for_each(|block| escapes.add_arm(block));
        if binds(cond) || matches!(**cond, Expr::Lit(_)) || !self.can_trace(&escapes) {
            return None;
        }
        let span = cond.span();
        self.visit_condition(cond);
        let mut arms = blocks.map(|block| Arm { always_jumps: always_jumps(&block), block });
        let construct = self.construct((Kind::If, span), None, |this| {
            arms.iter_mut().for_each(|arm| this.visit_arm_block(&mut arm.block));
        });
        let expansion = construct.expand_if(cond, arms, &self.around(&construct));
        Some(quote!(#(#attrs)* #expansion))
    }

    fn visit_arm_block(&mut self, block: &mut Block) {
        self.scoped(|this| {
            this.declare_items(block);
            let last = block.stmts.len().saturating_sub(1);
            for (at, statement) in block.stmts.iter_mut().enumerate() {
                match statement {
                    Stmt::Expr(tail, None) if at == last => this.visit_arm_value(tail),
                    _ => this.visit_stmt_mut(statement),
                }
            }
        });
    }

    /// Keeps a traced arm from moving the variables that it gives.
    fn visit_arm_value(&mut self, value: &mut Expr) {
        if let Expr::Tuple(tuple) = value {
            return tuple.elems.iter_mut().for_each(|element| self.visit_arm_value(element));
        }
        if Place::of(value).is_none_or(|place| self.find(&place.root).is_none()) {
            return self.visit_expr_mut(value);
        }
        self.visit_place(value, Usage::Reads, false);
        let branch = self.enclosing.last().and_then(Enclosing::construct).expect("the `if`");
        *value = Expr::Verbatim(branch.place(value));
    }

    /// `a && b` is `if a { b } else { false }`, and `a || b` is `if a { true } else { b }`.
    fn visit_lazy(&mut self, binary: &mut syn::ExprBinary) -> Option<TokenStream> {
        let syn::ExprBinary { left, op, right, .. } = binary;
        let decisive = match op {
            BinOp::And(_) => false,
            BinOp::Or(_) => true,
            _ => return None,
        };
        let mut escapes = Escapes::default();
        escapes.add_arm(&block_of(Expr::clone(right)));
        if escapes.untraceable || !escapes.jumps.is_empty() {
            self.visit_host_condition(left);
            self.visit_expr_mut(right);
            return Some(quote!(#binary));
        }
        let (span, right_span) = (left.span(), right.span());
        self.visit_condition(left);
        let construct = self.construct((Kind::If, span), None, |this| this.visit_condition(right));
        let mut values = [construct::operand(right, right_span), construct.decided(decisive)];
        if decisive {
            values.reverse();
        }
        let arm = |value| Arm { block: block_of(Expr::Verbatim(value)), always_jumps: false };
        Some(construct.expand_if(left, values.map(arm), &[]))
    }

    fn visit_while(&mut self, the_loop: &mut syn::ExprWhile) -> Option<TokenStream> {
        let escapes = Escapes::of(&Expr::While(the_loop.clone()));
        let condition = Escapes::of(&the_loop.cond);
        let native = binds(&the_loop.cond) || matches!(*the_loop.cond, Expr::Lit(_));
        if native || !condition.jumps.is_empty() || !self.can_trace(&escapes) {
            return None;
        }
        let name = construct::loop_label(self.constructs + 1);
        let label = the_loop.label.get_or_insert_with(|| parse_quote!(#name:)).clone();
        let construct = self.construct((Kind::While, the_loop.cond.span()), Some(&label), |this| {
            this.visit_condition(&mut the_loop.cond);
            this.visit_block_mut(&mut the_loop.body);
        });
        Some(construct.expand_while(the_loop, &self.around(&construct)))
    }

    fn visit_scan(&mut self, the_loop: &mut syn::ExprForLoop) -> TokenStream {
        if let Some(print) = Escapes::of(&Expr::ForLoop(the_loop.clone())).print {
            let message = "the body of a `scan` is traced, so this would not print at each step; push the \
                           value on a `Stack`, or wrap this in `host!` to print while tracing";
            self.report(Error::new(print, message));
        }
        let syn::ExprForLoop { label, pat, expr, body, .. } = the_loop;
        self.visit_expr_mut(expr);
        let construct = self.construct((Kind::Scan, expr.span()), label.as_ref(), |this| {
            this.declare(pat, Declared::Unknown);
            this.visit_block_mut(body);
        });
        construct.expand_scan(the_loop, &self.around(&construct))
    }

    /// A jump to a loop that may be traced ends the innermost construct that turns out to be. If
    /// none does, it is the jump that was written.
    fn visit_jump(&mut self, expr: &mut Expr) -> Option<TokenStream> {
        let span = expr.span();
        let (keyword, label, jump): (_, _, fn(usize) -> Jump) = match expr {
            Expr::Break(syn::ExprBreak { break_token, label, expr: None, .. }) => {
                (break_token.to_token_stream(), label, Jump::Break)
            }
            Expr::Continue(syn::ExprContinue { continue_token, label, .. }) => {
                (continue_token.to_token_stream(), label, Jump::Continue)
            }
            _ => return None,
        };
        let at = self.target(label)?;
        let (target, label) = (self.enclosing[at].construct()?, &self.enclosing[at].label);
        let (jump, written) = match target.kind {
            Kind::Scan => (jump(target.number), quote!(::tracewright::__private::never())),
            _ => (jump(target.number), quote!(#keyword #label)),
        };
        let mut code = TokenStream::new();
        for enclosing in self.enclosing[at..].iter_mut().rev() {
            if let Inside::Construct(construct) = &mut enclosing.inside {
                code.extend(construct.intercept(jump, span));
                if !construct.jumps.contains(&jump) {
                    construct.jumps.push(jump);
                }
            }
        }
        Some(quote!({ #code #written }))
    }

    /// Refuses an expression that [`traceable`](Self::traceable) has passed over, if it would jump
    /// out of a scan. An `if` or a `while` that holds one is not a construct.
    pub(super) fn refuse_escape(&mut self, expr: &Expr) {
        let (keyword, target): (&dyn ToTokens, _) = match expr {
            Expr::Break(jump) => (&jump.break_token, self.target(&jump.label)),
            Expr::Continue(jump) => (&jump.continue_token, self.target(&jump.label)),
            Expr::Return(jump) => (&jump.return_token, None),
            Expr::Try(jump) => (&jump.question_token, None),
            _ => return,
        };
        let crossed = self.enclosing[target.unwrap_or(0)..].iter().rev();
        let mut crossed = crossed.take_while(|outer| !matches!(outer.inside, Inside::Closure(_)));
        if crossed.any(|outer| outer.construct().is_some_and(|outer| outer.kind == Kind::Scan)) {
            let message = format!(
                "this `{}` cannot leave the body of a `scan`, which is traced once for all its \
                 steps; keep the result in a variable and `break` the `scan` itself, or make the \
                 outer loop a `scan` too",
                keyword.to_token_stream()
            );
            self.report(Error::new_spanned(keyword, message));
        }
    }

    fn report(&mut self, error: Error) {
        match &mut self.error {
            Some(first) => first.combine(error),
            None => self.error = Some(error),
        }
    }
}

fn block_of(value: Expr) -> Block {
    Block { brace_token: Default::default(), stmts: vec![Stmt::Expr(value, None)] }
}

/// Whether `expr` is a call of `scan`, followed by any methods.
fn is_scan(expr: &Expr) -> bool {
    match without_parentheses(expr) {
        Expr::MethodCall(call) => is_scan(&call.receiver),
        Expr::Call(call) => matches!(&*call.func, Expr::Path(function)
            if function.path.segments.last().is_some_and(|last| last.ident == "scan")),
        _ => false,
    }
}
