//! The outer variables that a loop's body uses, and the code that shows them to the loop.
//!
//! Types are unknown here, so whatever could be changed is listed. The loop finds out what was.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::{BinOp, Expr, Ident, Member, UnOp};

use super::receiver::written_name;

/// What a variable's declaration says about changing it.
#[derive(Clone, Copy, PartialEq)]
pub enum Declared {
    /// It is `mut`, or was declared out of sight by a macro.
    Mutable,
    /// It is a parameter of type `&mut T`.
    MutableReference,
    /// It is a parameter of type `&T`, a constant or a static.
    Shared,
    /// It is not `mut`, but could be a `&mut T` or hold one.
    Unknown,
}

/// What the body does with a place.
#[derive(Clone, Copy, PartialEq)]
pub enum Usage {
    /// Borrows it with `&`, or uses it as an operand.
    Reads,
    /// Anything that may borrow it mutably without saying so.
    Touches,
    /// Assigns to it, or borrows it with `&mut`.
    Writes,
}

/// A variable and some of its fields, as in `self.cell.state`.
#[derive(Clone)]
pub struct Place {
    pub root: Ident,
    fields: Vec<Member>,
    /// Whether the expression goes on through `*`.
    dereferenced: bool,
    /// Whether it goes on through `*` or an index, after which fields are not followed.
    cut: bool,
}

impl Place {
    pub fn variable(root: Ident) -> Self {
        Self { root, fields: Vec::new(), dereferenced: false, cut: false }
    }

    /// The place that `expr` is or is part of, if any.
    pub fn of(expr: &Expr) -> Option<Self> {
        Some(match expr {
            Expr::Path(path) if path.qself.is_none() => {
                Self::variable(path.path.get_ident()?.clone())
            }
            Expr::Paren(paren) => Self::of(&paren.expr)?,
            Expr::Group(group) => Self::of(&group.expr)?,
            Expr::Index(index) => Self { cut: true, ..Self::of(&index.expr)? },
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let place = Self::of(&unary.expr)?;
                Self { dereferenced: place.dereferenced || !place.cut, cut: true, ..place }
            }
            Expr::Field(field) => {
                let mut place = Self::of(&field.base)?;
                place.fields.extend((!place.cut).then(|| field.member.clone()));
                place
            }
            _ => return None,
        })
    }

    /// The name and the expression of the root with its first `depth` fields.
    fn prefix(&self, depth: usize) -> (String, TokenStream) {
        let (root, fields) = (&self.root, &self.fields[..depth]);
        let names = fields.iter().map(|field| format!(".{}", quote!(#field)));
        (written_name(root) + &names.collect::<String>(), quote!(#root #(.#fields)*))
    }
}

/// The statements that show one loop its variables.
#[derive(Default)]
pub struct Listing {
    /// Each with the number of fields in its path.
    statements: Vec<(usize, TokenStream)>,
}

impl Listing {
    pub fn add(&mut self, place: &Place, declared: Declared, usage: Usage) {
        let (list, span, depth) = (list(), place.root.span(), place.fields.len());
        let (name, path) = place.prefix(depth);
        let inspected = quote!(::tracewright::__private::Inspect(&#path));
        self.push(depth, quote!(#list.inspect(#name, #inspected.is_cell());));

        let through = usage == Usage::Writes && place.dereferenced;
        let whole_reference = declared == Declared::MutableReference && depth == 0;
        match (declared, usage) {
            (Declared::Shared, _) | (_, Usage::Reads) => {}
            _ if through || whole_reference => {
                self.push(depth, quote_spanned!(span=> #list.mutable(#name, &mut *#path);));
            }
            (Declared::Unknown, _) if usage == Usage::Touches || depth == 0 => {
                for depth in 0..=depth {
                    let (name, path) = place.prefix(depth);
                    self.push(depth, quote_spanned!(span=> #path.__lend(#name, #list);));
                }
            }
            _ => self.push(depth, quote_spanned!(span=> #list.mutable(#name, &mut #path);)),
        }
    }

    fn push(&mut self, depth: usize, statement: TokenStream) {
        let text = statement.to_string();
        if self.statements.iter().all(|(_, known)| known.to_string() != text) {
            self.statements.push((depth, statement));
        }
    }

    /// A closure that runs the statements, with each path after its prefixes.
    pub fn into_closure(mut self) -> TokenStream {
        self.statements.sort_by_key(|(depth, _)| *depth);
        let (list, statements) = (list(), self.statements.iter().map(|(_, statement)| statement));
        quote!(&mut |#list| { #(#statements)* })
    }
}

fn list() -> Ident {
    Ident::new("__variables", Span::mixed_site())
}

/// Whether `name` is written as a variable is, and not as a constant or a variant.
pub fn is_variable(name: &Ident) -> bool {
    !name.to_string().starts_with(char::is_uppercase)
}

pub fn is_compound_assignment(op: BinOp) -> bool {
    use BinOp::*;
    matches!(op, AddAssign(_) | SubAssign(_) | MulAssign(_) | DivAssign(_) | RemAssign(_))
        || matches!(op, BitXorAssign(_) | BitAndAssign(_) | BitOrAssign(_))
        || matches!(op, ShlAssign(_) | ShrAssign(_))
}
