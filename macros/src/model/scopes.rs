//! Walks a body, keeping track of which variables are declared outside each construct, and of how
//! the code inside uses them.

use std::collections::HashMap;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit::Visit;
use syn::visit_mut::{self, VisitMut};
use syn::{Block, Error, Expr, Ident, Item, Label, Lifetime, Macro, Pat, Result, Stmt, UnOp};

use super::construct::{Construct, Kind};
use super::operators::{only_run_time_code, visit_vec};
use super::parse::{Parameter, Passing};
use super::places::{Declared, Place, Usage, Use, is_compound_assignment, is_variable};

/// Rewrites the control flow in `body`, and returns whether there was any.
pub fn rewrite(body: &mut Block, parameters: &[Parameter]) -> Result<bool> {
    let mut rewriter = Rewriter::default();
    for parameter in parameters {
        let unless_mut = match (&parameter.pattern, &parameter.passing) {
            (Pat::Ident(_), Passing::Shared(_)) => Declared::Shared,
            (Pat::Ident(_), Passing::Mutable(_)) => Declared::MutableReference,
            _ => Declared::Unknown,
        };
        rewriter.declare(&parameter.pattern, unless_mut);
    }
    rewriter.visit_block_mut(body);
    rewriter.error.map_or(Ok(rewriter.constructs > 0), Err)
}

#[derive(Default)]
pub struct Rewriter {
    /// The variables in scope, innermost last.
    pub variables: Vec<Variable>,
    /// What the current expression is inside, innermost last.
    pub enclosing: Vec<Enclosing>,
    /// The rules of the macros that the body defines, which can name its variables.
    macros: HashMap<Ident, TokenStream>,
    /// How many constructs have been found.
    pub constructs: usize,
    pub error: Option<Error>,
}

pub struct Variable {
    name: Ident,
    declared: Declared,
    /// Whether it is declared without a value, so that its fields may not be known yet.
    deferred: bool,
}

pub struct Enclosing {
    pub label: Option<Lifetime>,
    pub inside: Inside,
}

pub enum Inside {
    /// With the number of variables that were in scope before it.
    Closure(usize),
    Block,
    /// A loop that is plain Rust.
    Loop,
    Construct(Construct),
}

impl Enclosing {
    pub fn construct(&self) -> Option<&Construct> {
        match &self.inside {
            Inside::Construct(construct) => Some(construct),
            _ => None,
        }
    }
}

impl Rewriter {
    pub fn declare(&mut self, pattern: &Pat, unless_mut: Declared) {
        struct Bindings<'a>(&'a mut Vec<Variable>, Declared);

        impl Visit<'_> for Bindings<'_> {
            fn visit_pat_ident(&mut self, binding: &syn::PatIdent) {
                let is_mut = binding.mutability.is_some() && binding.by_ref.is_none();
                if is_mut || is_variable(&binding.ident) {
                    let declared = if is_mut { Declared::Mutable } else { self.1 };
                    self.0.push(Variable {
                        name: binding.ident.clone(),
                        declared,
                        deferred: false,
                    });
                }
                syn::visit::visit_pat_ident(self, binding);
            }

            // An arm's guard declares its own variables, as any expression does.
            fn visit_expr(&mut self, _: &Expr) {}
        }

        Bindings(&mut self.variables, unless_mut).visit_pat(pattern);
    }

    /// Declares the constants and statics that `block` defines or imports, which no construct
    /// around it can name.
    pub fn declare_items(&mut self, block: &Block) {
        struct Names<'a>(&'a mut Vec<Variable>);

        impl Visit<'_> for Names<'_> {
            fn visit_ident(&mut self, name: &Ident) {
                if !name.to_string().contains(char::is_lowercase) {
                    let (name, declared) = (name.clone(), Declared::Shared);
                    self.0.push(Variable { name, declared, deferred: false });
                }
            }
        }

        let mut names = Names(&mut self.variables);
        for statement in &block.stmts {
            match statement {
                Stmt::Item(Item::Const(item)) => names.visit_ident(&item.ident),
                Stmt::Item(Item::Static(item)) => names.visit_ident(&item.ident),
                Stmt::Item(Item::Use(item)) => names.visit_use_tree(&item.tree),
                _ => {}
            }
        }
    }

    pub fn scoped(&mut self, visit: impl FnOnce(&mut Self)) {
        let outer = self.variables.len();
        visit(self);
        self.variables.truncate(outer);
    }

    pub fn inside(
        &mut self,
        label: Option<&Label>,
        inside: Inside,
        visit: impl FnOnce(&mut Self),
    ) -> Inside {
        self.enclosing.push(Enclosing { label: label.map(|label| label.name.clone()), inside });
        self.scoped(visit);
        self.enclosing.pop().expect("what was pushed").inside
    }

    pub fn find(&self, name: &Ident) -> Option<usize> {
        self.variables.iter().rposition(|variable| variable.name == *name)
    }

    /// Notes the use of `place` in each construct that it is declared outside of.
    fn record(&mut self, place: &Place, usage: Usage) {
        let index = self.find(&place.root);
        let (declared, place) = match index.map(|index| &self.variables[index]) {
            Some(variable) if variable.deferred => (variable.declared, place.whole()),
            Some(variable) => (variable.declared, place.clone()),
            None if is_variable(&place.root) => (Declared::Mutable, place.clone()),
            None => (Declared::Shared, place.clone()),
        };
        let is_outside = |outer: usize| index.is_none_or(|index| index < outer);
        let mut captured = false;
        for enclosing in &mut self.enclosing {
            match &mut enclosing.inside {
                &mut Inside::Closure(outer) => captured |= is_outside(outer),
                Inside::Construct(construct) if is_outside(construct.outer) => {
                    // A scan is never plain Rust, so it may borrow whatever is surely mutable.
                    let borrows = construct.kind == Kind::Scan && declared != Declared::Unknown;
                    let (place, captured) = (place.clone(), captured && !borrows);
                    construct.uses.push(Use { place, declared, usage, captured });
                }
                _ => {}
            }
        }
    }

    /// Visits the left side of an assignment.
    fn visit_assignee(&mut self, assignee: &mut Expr) {
        match assignee {
            Expr::Tuple(syn::ExprTuple { elems, .. })
            | Expr::Array(syn::ExprArray { elems, .. }) => {
                elems.iter_mut().for_each(|element| self.visit_assignee(element));
            }
            // The places in any other pattern are only touched, which lists them too.
            _ => self.visit_place(assignee, Usage::Writes, true),
        }
    }

    /// Visits an expression that may be a place. A name that is not in scope counts only if it is
    /// `surely_data`, and not perhaps a function.
    pub fn visit_place(&mut self, expr: &mut Expr, usage: Usage, surely_data: bool) {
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
}

impl VisitMut for Rewriter {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        if Place::of(expr).is_some() {
            return self.visit_place(expr, Usage::Touches, false);
        }
        if let Some(rewritten) = self.traceable(expr) {
            *expr = Expr::Verbatim(rewritten);
            return;
        }
        match expr {
            Expr::Assign(assign) => {
                self.visit_assignee(&mut assign.left);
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
                    this.visit_host_condition(&mut branch.cond);
                    this.visit_block_mut(&mut branch.then_branch);
                });
                branch.else_branch.iter_mut().for_each(|(_, other)| self.visit_expr_mut(other));
            }
            Expr::Closure(closure) => {
                self.inside(None, Inside::Closure(self.variables.len()), |this| {
                    closure.inputs.iter().for_each(|input| this.declare(input, Declared::Unknown));
                    this.visit_expr_mut(&mut closure.body);
                });
            }
            Expr::Async(future) => {
                let inside = Inside::Closure(self.variables.len());
                self.inside(None, inside, |this| this.visit_block_mut(&mut future.block));
            }
            Expr::ForLoop(syn::ExprForLoop { label, pat, expr, body, .. }) => {
                self.visit_expr_mut(expr);
                self.inside(label.as_ref(), Inside::Loop, |this| {
                    this.declare(pat, Declared::Unknown);
                    this.visit_block_mut(body);
                });
            }
            Expr::While(syn::ExprWhile { label, cond, body, .. }) => {
                self.inside(label.as_ref(), Inside::Loop, |this| {
                    this.visit_host_condition(cond);
                    this.visit_block_mut(body);
                });
            }
            Expr::Loop(syn::ExprLoop { label, body, .. }) => {
                self.inside(label.as_ref(), Inside::Loop, |this| this.visit_block_mut(body));
            }
            Expr::Block(syn::ExprBlock { label, block, .. }) => {
                self.inside(label.as_ref(), Inside::Block, |this| this.visit_block_mut(block));
            }
            _ => {
                self.refuse_escape(expr);
                visit_mut::visit_expr_mut(self, expr);
            }
        }
    }

    fn visit_block_mut(&mut self, block: &mut Block) {
        self.scoped(|this| {
            this.declare_items(block);
            visit_mut::visit_block_mut(this, block);
        });
    }

    fn visit_local_mut(&mut self, local: &mut syn::Local) {
        local.init.iter_mut().for_each(|init| self.visit_local_init_mut(init));
        let outer = self.variables.len();
        self.declare(&local.pat, Declared::Unknown);
        self.variables[outer..].iter_mut().for_each(|new| new.deferred = local.init.is_none());
    }

    fn visit_arm_mut(&mut self, arm: &mut syn::Arm) {
        self.scoped(|this| {
            this.declare(&arm.pat, Declared::Unknown);
            visit_mut::visit_arm_mut(this, arm);
        });
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        if !visit_vec(call, self) {
            self.visit_tokens(call.to_token_stream());
        }
    }

    only_run_time_code!();

    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(syn::ItemMacro { ident: Some(name), mac, .. }) = item {
            self.macros.insert(name.clone(), mac.tokens.clone());
        }
    }
}
