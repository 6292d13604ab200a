//! The outer variables that traced code uses, and the code that shows them to its driver.
//!
//! Types are unknown here, so whatever could be changed is listed. The driver finds out what was.

use std::collections::HashSet;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote, quote_spanned};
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

    /// The whole variable that this is part of.
    pub fn whole(&self) -> Self {
        Self { fields: Vec::new(), cut: self.cut || !self.fields.is_empty(), ..self.clone() }
    }

    /// The name and the expression of the root with its first `depth` fields.
    fn prefix(&self, depth: usize) -> (String, TokenStream) {
        let (root, fields) = (&self.root, &self.fields[..depth]);
        let names = fields.iter().map(|field| format!(".{}", quote!(#field)));
        (written_name(root) + &names.collect::<String>(), quote!(#root #(.#fields)*))
    }
}

/// One use of a variable that is declared outside a construct.
pub struct Use {
    pub place: Place,
    pub declared: Declared,
    pub usage: Usage,
    /// Whether it is also outside a closure that the construct is in.
    pub captured: bool,
}

/// The code that shows one construct's driver its variables.
pub struct Listing {
    mode: Ident,
    /// Statements to run once, before the construct.
    questions: Vec<TokenStream>,
    /// Statements for each visit, each with the number of fields in its path.
    statements: Vec<(usize, TokenStream)>,
    seen: HashSet<(Ident, String, &'static str)>,
}

impl Listing {
    /// `mode` is the variable that holds the construct's mode.
    pub fn new(mode: &Ident, uses: &[Use]) -> Self {
        let (questions, statements, seen) = Default::default();
        let mut listing = Self { mode: mode.clone(), questions, statements, seen };
        for used in uses {
            // A mutable borrow, even in dead code, would change how a closure captures the variable.
            let writes = |u: &Use| u.usage == Usage::Writes && u.place.root == used.place.root;
            listing.add(used, used.captured && !uses.iter().any(writes));
        }
        listing.statements.sort_by_key(|(depth, _)| *depth);
        listing
    }

    fn add(&mut self, &Use { ref place, declared, usage, captured }: &Use, only_watch: bool) {
        let (mode, depth) = (self.mode.clone(), place.fields.len());
        let (name, path) = place.prefix(depth);
        if self.is_new(place, depth, "cell") {
            let refuse = quote_spanned!(place.root.span()=> refuse_cell(#name));
            self.questions.push(quote! {
                if #mode.traced() { #mode.only_traced(); #mode.inspect(&#path).#refuse; }
            });
        }
        // What is not `mut` can only be changed through a reference. A closure would capture it by
        // value if it were passed as one, but a closure that gets here is known to write to it.
        let unknown = declared == Declared::Unknown;
        let indexed = depth == 0 && place.cut && !place.dereferenced;
        let in_doubt = unknown && (usage == Usage::Touches || indexed);
        let through = usage == Usage::Writes && place.dereferenced
            || depth == 0 && (declared == Declared::MutableReference || in_doubt);
        let star = through.then(|| quote!(*));
        match (declared, usage) {
            (Declared::Shared, _) | (_, Usage::Reads) => {}
            _ if in_doubt && only_watch => {
                self.list_if("is_carried", place, depth, "watch", quote!(&));
                self.list_if("is_lent", place, depth, "watch_through", quote!(&));
            }
            _ if in_doubt && !captured => {
                (0..=depth)
                    .for_each(|depth| self.list_if("is_lent", place, depth, "lend", quote!()));
            }
            _ if only_watch => self.list(place, "watch", quote!(&#star)),
            _ => self.list(place, if through { "lend" } else { "mutable" }, quote!(&mut #star)),
        }
    }

    fn is_new(&mut self, place: &Place, depth: usize, purpose: &'static str) -> bool {
        self.seen.insert((place.root.clone(), place.prefix(depth).0, purpose))
    }

    fn list(&mut self, place: &Place, method: &'static str, borrow: TokenStream) {
        let depth = place.fields.len();
        if self.is_new(place, depth, method) {
            self.statements.push((depth, call(&self.mode, method, place, depth, borrow)));
        }
    }

    /// Lists a prefix of `place` if its type answers yes to `question`. Otherwise the statement is
    /// dead code, so the variable may be moved in the meantime.
    fn list_if(
        &mut self,
        question: &'static str,
        place: &Place,
        depth: usize,
        method: &str,
        borrow: TokenStream,
    ) {
        if !self.is_new(place, depth, question) {
            return;
        }
        let (mode, path) = (&self.mode, place.prefix(depth).1);
        let answer = Ident::new(&format!("{mode}_{}", self.questions.len()), Span::mixed_site());
        let question = format_ident!("{question}");
        self.questions.push(quote! {
            let #answer = if #mode.traced() {
                #mode.only_traced();
                #mode.inspect(&#path).#question()
            } else {
                ::core::default::Default::default()
            };
        });
        let call = call(&answer, method, place, depth, borrow);
        self.statements.push((depth, quote!(if #answer.traced() { #answer.only_traced(); #call })));
    }

    /// The questions, and then a macro called `name` that makes one visit.
    ///
    /// A closure would be borrow-checked even if it were dead. A macro also keeps naming the same
    /// variables where inner ones shadow them.
    pub fn declare(&self, name: &Ident) -> TokenStream {
        let (list, questions) = (list(), &self.questions);
        let statements = self.statements.iter().map(|(_, statement)| statement);
        quote! {
            #(#questions)*
            macro_rules! #name {
                ($variables:expr) => {{ let #list = $variables; #(#statements)* }};
            }
        }
    }
}

fn call(
    mode: &Ident,
    method: &str,
    place: &Place,
    depth: usize,
    borrow: TokenStream,
) -> TokenStream {
    let (list, span, (name, path)) = (list(), place.root.span(), place.prefix(depth));
    let (method, borrow) = (
        Ident::new(method, span),
        borrow.into_iter().map(|mut token| {
            token.set_span(span);
            token
        }),
    );
    quote!(#mode.#method(#list, #name, #(#borrow)* #path);)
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
