//! `#[model]`.
//!
//! The body is rewritten by three passes, each of which leaves the rest of Rust as it is:
//! `receiver`, then `operators`, then `scopes`, which walks it for `flow`. Then `wrapper` puts it
//! behind the cache.

mod construct;
mod escapes;
mod flow;
mod operators;
mod parse;
mod places;
mod receiver;
mod scopes;
mod wrapper;

use proc_macro2::TokenStream;
use quote::quote;
use syn::{Error, ItemFn};

use parse::Model;

pub fn expand(options: TokenStream, item: TokenStream) -> TokenStream {
    let Ok(mut function) = syn::parse2::<ItemFn>(item.clone()) else {
        let message = "`#[model]` goes on a function or a method that has a body";
        let error = Error::new(proc_macro2::Span::call_site(), message).into_compile_error();
        return quote!(#error #item);
    };
    match Model::parse(options, function.clone()).and_then(rewrite) {
        Ok(model) => wrapper::expand(&model),
        // The function still exists, so that its callers add no errors of their own.
        Err(error) => {
            parse::strip_attributes(&mut function.sig);
            let (ItemFn { attrs, vis, sig, .. }, error) = (function, error.into_compile_error());
            quote!(#(#attrs)* #[allow(unused)] #vis #sig { #error })
        }
    }
}

fn rewrite(mut model: Model) -> syn::Result<Model> {
    if !model.inline {
        receiver::rename(&mut model.function.block);
    }
    operators::rewrite(&mut model.function.block);
    if scopes::rewrite(&mut model.function.block, &model.parameters)? {
        // Each construct is written for both of its modes, one of which is dead.
        let dead = quote!(unreachable_code, clippy::diverging_sub_expression);
        model.function.attrs.push(syn::parse_quote!(#[allow(#dead)]));
    }
    Ok(model)
}
