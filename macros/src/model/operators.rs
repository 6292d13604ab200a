//! Makes operators borrow their operands, and comparisons work on tensors.
//!
//! `a * b.c` becomes `operand(&a) * operand(&b.c)`, which clones them, and `a < b` becomes
//! `Pair(&a, &b).lt()`. Host values keep their meaning.

use proc_macro2::TokenTree;
use quote::quote;
use syn::parse::ParseStream;
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::visit_mut::{self, VisitMut};
use syn::{BinOp, Block, Expr, Ident, Macro, Token, UnOp, parse_quote_spanned};

use super::places::is_compound_assignment;

pub fn rewrite(body: &mut Block) {
    Operators.visit_block_mut(body);
}

/// The methods of a `VisitMut` that pass over what is evaluated at compile time.
macro_rules! only_run_time_code {
    () => {
        fn visit_expr_repeat_mut(&mut self, repeat: &mut syn::ExprRepeat) {
            self.visit_expr_mut(&mut repeat.expr);
        }

        fn visit_expr_const_mut(&mut self, _: &mut syn::ExprConst) {}

        fn visit_generic_argument_mut(&mut self, _: &mut syn::GenericArgument) {}

        fn visit_type_mut(&mut self, _: &mut syn::Type) {}

        fn visit_pat_mut(&mut self, pattern: &mut syn::Pat) {
            if let syn::Pat::Guard(guarded) = pattern {
                self.visit_expr_mut(&mut guarded.guard);
            }
        }
    };
}

pub(super) use only_run_time_code;

struct Operators;

impl VisitMut for Operators {
    fn visit_expr_mut(&mut self, expr: &mut Expr) {
        visit_mut::visit_expr_mut(self, expr);
        match expr {
            Expr::Binary(binary) => match (comparison(binary.op), binary.op) {
                (Some(method), op) => {
                    let (left, right) = (borrowed(&binary.left), borrowed(&binary.right));
                    let method = Ident::new(method, op.span());
                    *expr = parse_quote_spanned! {op.span()=>
                        ::tracewright::__private::Pair(#left, #right).#method()
                    };
                }
                (None, BinOp::And(_) | BinOp::Or(_)) => {}
                (None, op) => {
                    if !is_compound_assignment(op) {
                        clone_place(&mut binary.left);
                    }
                    clone_place(&mut binary.right);
                }
            },
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                clone_place(&mut unary.expr)
            }
            _ => {}
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        visit_vec(call, self);
    }

    only_run_time_code!();

    fn visit_item_mut(&mut self, _: &mut syn::Item) {}
}

/// The expressions in a call of `vec!`. Other macros' arguments need not be expressions, and
/// `host!` relies on being left alone.
pub fn vec_items(call: &Macro) -> Option<Vec<Expr>> {
    let repeat = |input: ParseStream| {
        let (item, _, count) = (input.parse()?, input.parse::<Token![;]>()?, input.parse()?);
        Ok(vec![item, count])
    };
    let list = || call.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
    let items = || list().map(Vec::from_iter).or_else(|_| call.parse_body_with(repeat)).ok();
    call.path.is_ident("vec").then(items).flatten()
}

/// Visits the expressions in `call`, and returns whether it is a call of `vec!`.
pub fn visit_vec(call: &mut Macro, visitor: &mut impl VisitMut) -> bool {
    let Some(mut items) = vec_items(call) else { return false };
    items.iter_mut().for_each(|item| visitor.visit_expr_mut(item));
    let is_semicolon = |token| matches!(token, TokenTree::Punct(punct) if punct.as_char() == ';');
    let repeats = call.tokens.clone().into_iter().any(is_semicolon);
    call.tokens = if repeats { quote!(#(#items);*) } else { quote!(#(#items),*) };
    true
}

fn comparison(op: BinOp) -> Option<&'static str> {
    Some(match op {
        BinOp::Eq(_) => "eq",
        BinOp::Ne(_) => "ne",
        BinOp::Lt(_) => "lt",
        BinOp::Le(_) => "le",
        BinOp::Gt(_) => "gt",
        BinOp::Ge(_) => "ge",
        _ => return None,
    })
}

pub fn without_parentheses(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(paren) => without_parentheses(&paren.expr),
        Expr::Group(group) => without_parentheses(&group.expr),
        _ => expr,
    }
}

/// `&expr`, built as a tree so that it prints with the parentheses that it needs.
fn borrowed(expr: &Expr) -> Expr {
    let (attrs, and_token) = (Vec::new(), Token![&](expr.span()));
    Expr::Reference(syn::ExprReference {
        attrs,
        and_token,
        mutability: None,
        expr: expr.clone().into(),
    })
}

pub fn clone_place(operand: &mut Expr) {
    let place = without_parentheses(operand);
    let is_place = match place {
        Expr::Path(_) | Expr::Field(_) | Expr::Index(_) => true,
        Expr::Unary(unary) => matches!(unary.op, UnOp::Deref(_)),
        _ => false,
    };
    if is_place {
        // The macro's own `&` keeps lints on needless borrows off the user's code.
        let arguments = quote!(&#place);
        *operand =
            parse_quote_spanned!(place.span()=> ::tracewright::__private::operand(#arguments));
    }
}
