//! What keeps an `if` or a `while` from being traced, whatever its condition.

use proc_macro2::{Span, TokenStream, TokenTree};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Block, Expr, Lifetime, Macro, Stmt};

use super::operators::{vec_items, without_parentheses};
use super::places::Place;

const PRINTS: [&str; 5] = ["print", "println", "eprint", "eprintln", "dbg"];
const PANICS: [&str; 4] = ["panic", "unreachable", "todo", "unimplemented"];

/// The ways in which some code reaches outside itself.
#[derive(Default)]
pub struct Escapes {
    /// Whether it holds something that must happen exactly when it runs, or not at all.
    pub untraceable: bool,
    /// The first macro in it that prints.
    pub print: Option<Span>,
    /// The label, if any, of each `break` and `continue` that leaves it.
    pub jumps: Vec<Option<Lifetime>>,
    /// The labels and the number of loops around the current expression, within the code.
    labels: Vec<Lifetime>,
    loops: usize,
    closures: usize,
}

impl Escapes {
    pub fn of(expr: &Expr) -> Self {
        let mut escapes = Self::default();
        escapes.visit_expr(expr);
        escapes
    }

    /// Adds an arm of an `if`.
    pub fn add_arm(&mut self, arm: &Block) {
        // A panic that is nested deeper can be a check on host values, which tracing does reach.
        self.untraceable |= arm.stmts.iter().any(|statement| match statement {
            Stmt::Macro(syn::StmtMacro { mac, .. })
            | Stmt::Expr(Expr::Macro(syn::ExprMacro { mac, .. }), _) => is_one_of(mac, &PANICS),
            _ => false,
        });
        if let Some(Stmt::Expr(tail, None)) = arm.stmts.last() {
            self.untraceable |= borrows_temporary(tail);
        }
        self.visit_block(arm);
    }

    fn jump(&mut self, label: &Option<Lifetime>) {
        let inside = label.as_ref().map_or(self.loops > 0, |label| self.labels.contains(label));
        if !inside && self.closures == 0 {
            self.jumps.push(label.clone());
        }
    }
}

impl Visit<'_> for Escapes {
    fn visit_expr(&mut self, expr: &Expr) {
        let outer = (self.labels.len(), self.loops, self.closures);
        match expr {
            Expr::Break(syn::ExprBreak { label, .. })
            | Expr::Continue(syn::ExprContinue { label, .. }) => self.jump(label),
            Expr::Return(_) | Expr::Try(_) | Expr::Await(_) => {
                self.untraceable |= self.closures == 0;
            }
            // Its places could not be listed from outside it.
            Expr::Unsafe(_) => self.untraceable = true,
            Expr::Closure(_) | Expr::Async(_) => self.closures += 1,
            Expr::ForLoop(syn::ExprForLoop { label, .. })
            | Expr::While(syn::ExprWhile { label, .. })
            | Expr::Loop(syn::ExprLoop { label, .. }) => {
                self.labels.extend(label.iter().map(|label| label.name.clone()));
                self.loops += 1;
            }
            Expr::Block(block) => self.labels.extend(block.label.iter().map(|l| l.name.clone())),
            _ => {}
        }
        visit::visit_expr(self, expr);
        self.labels.truncate(outer.0);
        (self.loops, self.closures) = (outer.1, outer.2);
    }

    fn visit_macro(&mut self, call: &Macro) {
        match vec_items(call) {
            Some(items) => items.iter().for_each(|item| self.visit_expr(item)),
            None => {
                let jumps = self.closures == 0 && may_jump(call.tokens.clone());
                self.print = self.print.or(is_one_of(call, &PRINTS).then(|| call.path.span()));
                self.untraceable |= jumps || self.print.is_some();
            }
        }
    }

    fn visit_item(&mut self, _: &syn::Item) {}
}

fn is_one_of(call: &Macro, names: &[&str]) -> bool {
    call.path.segments.last().is_some_and(|last| names.iter().any(|name| last.ident == name))
}

fn may_jump(tokens: TokenStream) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Group(group) => may_jump(group.stream()),
        TokenTree::Ident(word) => {
            ["break", "continue", "return", "await"].iter().any(|w| word == w)
        }
        TokenTree::Punct(punct) => punct.as_char() == '?',
        TokenTree::Literal(_) => false,
    })
}

/// Whether `tail` borrows a value that lives on only as the tail of a plain `if`.
fn borrows_temporary(tail: &Expr) -> bool {
    match without_parentheses(tail) {
        Expr::Reference(borrow) => {
            Place::of(&borrow.expr).is_none() && !matches!(*borrow.expr, Expr::Path(_))
        }
        Expr::Tuple(tuple) => tuple.elems.iter().any(borrows_temporary),
        Expr::Array(array) => array.elems.iter().any(borrows_temporary),
        Expr::Struct(value) => value.fields.iter().any(|field| borrows_temporary(&field.expr)),
        Expr::Cast(cast) => borrows_temporary(&cast.expr),
        _ => false,
    }
}

/// Whether every path through `block` ends in `break` or `continue`.
pub fn always_jumps(block: &Block) -> bool {
    fn jumps(expr: &Expr) -> bool {
        match without_parentheses(expr) {
            Expr::Break(_) | Expr::Continue(_) => true,
            Expr::Block(block) => block.label.is_none() && always_jumps(&block.block),
            Expr::Match(choice) => choice.arms.iter().all(|arm| jumps(&arm.body)),
            Expr::If(branch) => {
                let otherwise = branch.else_branch.as_ref();
                always_jumps(&branch.then_branch) && otherwise.is_some_and(|(_, arm)| jumps(arm))
            }
            _ => false,
        }
    }

    block.stmts.iter().any(|statement| matches!(statement, Stmt::Expr(expr, _) if jumps(expr)))
}

/// Whether a condition has a `let` in it.
pub fn binds(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(chain) => binds(&chain.left) || binds(&chain.right),
        _ => false,
    }
}
