//! Rewrites `for .. in scan(..)`, keeping track of which variables are declared outside each loop.

use std::collections::HashMap;

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, ExprForLoop, Ident, Item, Label, Lifetime, Macro, Pat, UnOp};
use syn::{Result, parse_quote};

use super::parse::{Parameter, Passing};
use super::places::{Declared, Listing, Place, Usage, is_compound_assignment, is_variable};

pub fn rewrite(body: &mut Block, parameters: &[Parameter]) -> Result<()> {
    let mut scans = Scans::default();
    for parameter in parameters {
        let unless_mut = match (&parameter.pattern, &parameter.passing) {
            (Pat::Ident(_), Passing::Shared(_)) => Declared::Shared,
            (Pat::Ident(_), Passing::Mutable(_)) => Declared::MutableReference,
            _ => Declared::Unknown,
        };
        scans.declare(&parameter.pattern, unless_mut);
    }
    scans.visit_block_mut(body);
    scans.error.map_or(Ok(()), Err)
}

#[derive(Default)]
struct Scans {
    /// The variables in scope, innermost last.
    variables: Vec<(Ident, Declared)>,
    /// What the current expression is inside, innermost last.
    enclosing: Vec<Enclosing>,
    /// The rules of the macros that the body defines, which can name its variables.
    macros: HashMap<Ident, TokenStream>,
    error: Option<Error>,
}

struct Enclosing {
    label: Option<Lifetime>,
    construct: Construct,
}

enum Construct {
    Closure,
    Block,
    Loop,
    /// With the number of variables that were in scope before it.
    Scan(usize, Listing),
}

impl Scans {
    fn declare(&mut self, pattern: &Pat, unless_mut: Declared) {
        struct Bindings<'a>(&'a mut Vec<(Ident, Declared)>, Declared);

        impl Visit<'_> for Bindings<'_> {
            fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
                let is_mut = binding.mutability.is_some() && binding.by_ref.is_none();
                if is_mut || is_variable(&binding.ident) {
                    let declared = if is_mut { Declared::Mutable } else { self.1 };
                    self.0.push((binding.ident.clone(), declared));
                }
                syn::visit::visit_pat_ident(self, binding);
            }
        }

        Bindings(&mut self.variables, unless_mut).visit_pat(pattern);
    }

    fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.variables.len();
        visit(self);
        self.variables.truncate(outer);
    }

    fn inside(
        &mut self,
        label: Option<&Label>,
        construct: Construct,
        visit: impl FnOnce(&mut Self),
    ) -> Construct {
        self.enclosing.push(Enclosing { label: label.map(|label| label.name.clone()), construct });
        self.scoped(visit);
        self.enclosing.pop().expect("what was pushed").construct
    }

    fn find(&self, name: &Ident) -> Option<usize> {
        self.variables.iter().rposition(|(variable, _)| variable == name)
    }

    /// Lists `place` for each scan that it is declared outside of.
    fn record(&mut self, place: &Place, usage: Usage) {
        let index = self.find(&place.root);
        let declared = match index {
            Some(index) => self.variables[index].1,
            None if is_variable(&place.root) => Declared::Mutable,
            None => Declared::Shared,
        };
        for enclosing in &mut self.enclosing {
            if let Construct::Scan(outer, listing) = &mut enclosing.construct
                && index.is_none_or(|index| index < *outer)
            {
                listing.add(place, declared, usage);
            }
        }
    }

    /// Visits an expression that may be a place. A name that is not in scope counts only if it is
    /// `surely_data`, and not perhaps a function.
    fn visit_place(&mut self, expr: &mut Expr, usage: Usage, surely_data: bool) {
        let Some(place) = Place::of(expr) else { return self.visit_expr_mut(expr) };
        if surely_data || self.find(&place.root).is_some() {
            self.record(&place, usage);
        }
        let mut part = expr;
        loop {
            part = match part {
                Expr::Index(index) => {
                    self.visit_expr_mut(&mut index.index);
                    &mut index.expr
                }
                Expr::Field(field) => &mut field.base,
                Expr::Unary(unary) => &mut unary.expr,
                Expr::Paren(paren) => &mut paren.expr,
                Expr::Group(group) => &mut group.expr,
                _ => return,
            };
        }
    }

    fn visit_tokens(&mut self, tokens: TokenStream) {
        let mut dots = 0;
        for token in tokens {
            match &token {
                TokenTree::Group(group) => self.visit_tokens(group.stream()),
                TokenTree::Ident(name) if dots != 1 && self.find(name).is_some() => {
                    self.record(&Place::variable(name.clone()), Usage::Touches);
                }
                // Taking the rules out while they are read ends a macro's recursion.
                TokenTree::Ident(name) => {
                    if let Some(rules) = self.macros.remove(name) {
                        self.visit_tokens(rules.clone());
                        self.macros.insert(name.clone(), rules);
                    }
                }
                _ => {}
            }
            let is_dot = matches!(token, TokenTree::Punct(punct) if punct.as_char() == '.');
            dots = if is_dot { dots + 1 } else { 0 };
        }
    }

    /// Refuses a jump that would leave a scan's body on its way to what `is_target` accepts.
    fn check_jump(&mut self, keyword: &dyn ToTokens, is_target: impl Fn(&Enclosing) -> bool) {
        let is_scan = |enclosing: &Enclosing| matches!(enclosing.construct, Construct::Scan(..));
        let stops = |e: &&Enclosing| {
            is_scan(e) || is_target(e) || matches!(e.construct, Construct::Closure)
        };
        if self.enclosing.iter().rev().find(stops).is_some_and(is_scan) {
            let message = format!(
                "`{}` cannot leave the body of a `scan`, which is traced once for all its steps; \
                 limit the steps with `.take(..)`, or choose values with `mask.select(a, b)`",
                keyword.to_token_stream()
            );
            let error = Error::new_spanned(keyword, message);
            match &mut self.error {
                Some(first) => first.combine(error),
                None => self.error = Some(error),
            }
        }
    }

    fn check_loop_jump(&mut self, keyword: &dyn ToTokens, label: &Option<Lifetime>) {
        self.check_jump(keyword, |enclosing| match label {
            Some(_) => enclosing.label == *label,
            None => matches!(enclosing.construct, Construct::Loop),
        });
    }

    /// Returns what replaces the loop, if it is a scan.
    fn visit_for(&mut self, the_loop: &mut ExprForLoop) -> Option<Expr> {
        let ExprForLoop { attrs, label, pat, expr, body, .. } = the_loop;
        self.visit_expr_mut(expr);
        let construct = match is_scan(expr) {
            true => Construct::Scan(self.variables.len(), Listing::default()),
            false => Construct::Loop,
        };
        let construct = self.inside(label.as_ref(), construct, |this| {
            this.declare(pat, Declared::Unknown);
            this.visit_block_mut(body);
        });
        let Construct::Scan(_, listing) = construct else { return None };
        let (driver, variables) =
            (Ident::new("driver", Span::mixed_site()), listing.into_closure());
        // Errors point at these two calls. The rest is the macro's own, which lints pass over.
        let start = quote_spanned!(expr.span()=> ::tracewright::__private::Driver::start(#expr));
        let next = quote_spanned!(expr.span()=> next(#variables));
        Some(parse_quote!({
            let mut #driver = #start;
            #(#attrs)*
            #label while let ::core::option::Option::Some(#pat) = #driver.#next #body
        }))
    }
}

impl VisitMut for Scans {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if Place::of(expr).is_some() {
            return self.visit_place(expr, Usage::Touches, false);
        }
        match expr {
            Expr::Assign(assign) => {
                // A destructuring assignment's places are only touched, which lists them too.
                self.visit_place(&mut assign.left, Usage::Writes, true);
                self.visit_expr_mut(&mut assign.right);
            }
            Expr::Binary(binary) => {
                let writes = is_compound_assignment(binary.op);
                let usage = if writes { Usage::Writes } else { Usage::Reads };
                self.visit_place(&mut binary.left, usage, writes);
                self.visit_place(&mut binary.right, Usage::Reads, false);
            }
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                self.visit_place(&mut unary.expr, Usage::Reads, false);
            }
            Expr::Reference(borrow) => {
                let usage = if borrow.mutability.is_some() { Usage::Writes } else { Usage::Reads };
                self.visit_place(&mut borrow.expr, usage, false);
            }
            Expr::MethodCall(call) => {
                let is_variant = Place::of(&call.receiver).is_some_and(|place| {
                    !is_variable(&place.root) && place.root.to_string().contains(char::is_lowercase)
                });
                self.visit_place(&mut call.receiver, Usage::Touches, !is_variant);
                call.args.iter_mut().for_each(|arg| self.visit_expr_mut(arg));
            }
            Expr::Let(condition) => {
                self.visit_expr_mut(&mut condition.expr);
                self.declare(&condition.pat, Declared::Unknown);
            }
            Expr::If(branch) => {
                self.scoped(|this| {
                    this.visit_expr_mut(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, other)| self.visit_expr_mut(other));
            }
            Expr::Closure(closure) => {
                self.inside(None, Construct::Closure, |this| {
                    closure.inputs.iter().for_each(|input| this.declare(input, Declared::Unknown));
                    this.visit_expr_mut(&mut closure.body);
                });
            }
            Expr::ForLoop(the_loop) => {
                if let Some(rewritten) = self.visit_for(the_loop) {
                    *expr = rewritten;
                }
            }
            Expr::While(syn::ExprWhile { label, .. }) | Expr::Loop(syn::ExprLoop { label, .. }) => {
                let label = label.clone();
                self.inside(label.as_ref(), Construct::Loop, |this| {
                    visit_mut::visit_expr_mut(this, expr)
                });
            }
            Expr::Block(syn::ExprBlock { label, block, .. }) => {
                self.inside(label.as_ref(), Construct::Block, |this| this.visit_block_mut(block));
            }
            _ => {
                match expr {
                    Expr::Break(jump) => self.check_loop_jump(&jump.break_token, &jump.label),
                    Expr::Continue(jump) => self.check_loop_jump(&jump.continue_token, &jump.label),
                    Expr::Return(jump) => self.check_jump(&jump.return_token, |_| false),
                    Expr::Try(jump) => self.check_jump(&jump.question_token, |_| false),
                    _ => {}
                }
                visit_mut::visit_expr_mut(self, expr);
            }
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| visit_mut::visit_block_mut(this, block));
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        self.declare(&local.pat, Declared::Unknown);
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.declare(&arm.pat, Declared::Unknown);
            visit_mut::visit_arm_mut(this, arm);
        });
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        self.visit_tokens(call.to_token_stream());
    }

    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(syn::ItemMacro { ident: Some(name), mac, .. }) = item {
            self.macros.insert(name.clone(), mac.tokens.clone());
        }
    }
}

/// Whether `expr` is a call of `scan`, followed by any methods.
fn is_scan(expr: &Expr) -> bool {
    match expr {
        Expr::MethodCall(call) => is_scan(&call.receiver),
        Expr::Paren(paren) => is_scan(&paren.expr),
        Expr::Group(group) => is_scan(&group.expr),
        Expr::Call(call) => matches!(&*call.func, Expr::Path(function)
            if function.path.segments.last().is_some_and(|last| last.ident == "scan")),
        _ => false,
    }
}
