//! Renames `self`, because a cached model's body is a closure that takes a duplicate of it.

use proc_macro2::{Group, Spacing, TokenStream, TokenTree};
use quote::ToTokens;
use syn::visit_mut::VisitMut;
use syn::{
    Block, ExprPath, Ident, Item, Macro, Receiver, ReceiverKind, Signature, Token, Type,
    parse_quote,
};

const NAME: &str = "__self";

pub fn renamed(this: &Ident) -> Ident {
    Ident::new(NAME, this.span())
}

/// A variable's name as the user wrote it.
pub fn written_name(ident: &Ident) -> String {
    if ident == NAME { "self".into() } else { ident.to_string() }
}

/// The type that `self` has.
pub fn ty(receiver: &Receiver) -> Type {
    let this = Token![Self](receiver.self_token.span);
    match &receiver.kind {
        ReceiverKind::Reference(and, lifetime, mutability) => {
            parse_quote!(#and #lifetime #mutability #this)
        }
        ReceiverKind::Typed(_, ty) => Type::clone(ty),
        _ => parse_quote!(#this),
    }
}

pub fn rename(body: &mut Block) {
    Renamer.visit_block_mut(body);
}

/// Whether the signature shows that the function is in an `impl` or a trait.
pub fn is_in_impl(signature: &Signature) -> bool {
    signature.receiver().is_some() || mentions(signature.to_token_stream(), "Self")
}

pub fn mentions(tokens: TokenStream, word: &str) -> bool {
    tokens.into_iter().any(|token| match token {
        TokenTree::Ident(ident) => ident == word,
        TokenTree::Group(group) => mentions(group.stream(), word),
        _ => false,
    })
}

struct Renamer;

impl VisitMut for Renamer {
    fn visit_expr_path_mut(&mut self, path: &mut ExprPath) {
        if path.path.is_ident("self") {
            let ident = &mut path.path.segments[0].ident;
            *ident = renamed(ident);
        }
    }

    fn visit_macro_mut(&mut self, call: &mut Macro) {
        call.tokens = rename_tokens(call.tokens.clone());
    }

    // Any other nested item has a `self` of its own.
    fn visit_item_mut(&mut self, item: &mut Item) {
        if let Item::Macro(definition) = item {
            self.visit_macro_mut(&mut definition.mac);
        }
    }
}

fn rename_tokens(tokens: TokenStream) -> TokenStream {
    let (mut tokens, mut output) = (tokens.into_iter().peekable(), TokenStream::new());
    while let Some(token) = tokens.next() {
        let starts_path = matches!(tokens.peek(), Some(TokenTree::Punct(next))
            if next.as_char() == ':' && next.spacing() == Spacing::Joint);
        output.extend([match token {
            TokenTree::Ident(ident) if ident == "self" && !starts_path => renamed(&ident).into(),
            TokenTree::Group(group) => {
                let mut inner = Group::new(group.delimiter(), rename_tokens(group.stream()));
                inner.set_span(group.span());
                inner.into()
            }
            other => other,
        }]);
    }
    output
}
