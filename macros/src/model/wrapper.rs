//! The function that callers see, and its companions.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{FnArg, GenericParam, Ident, ItemFn, Pat, ReturnType, Signature, parse_quote};

use super::parse::{Extent, Model, Parameter, Passing, Shape};
use super::receiver;

pub fn expand(model: &Model) -> TokenStream {
    let ItemFn { attrs, vis, sig, block, .. } = &model.function;
    let (names, shapes, statements) = (names(model), shapes(model), &block.stmts);
    let scope = model.inline.then(|| quote!(let _scope = #names.enter();));
    let mut body = TokenStream::new();
    block.brace_token.surround(&mut body, |body| {
        body.extend(quote! {
            #[allow(unused_imports)]
            use ::tracewright::__private::fallbacks::*;
            #scope
            #shapes
            #(#statements)*
        });
    });
    if model.inline {
        return quote!(#(#attrs)* #vis #sig #body);
    }
    let (outer, arguments, result) = (outer_signature(model), arguments(model), result(sig));
    let patterns = list(model.parameters.iter().map(|parameter| &parameter.pattern));
    let companions = model.companions.then(|| companions(model));
    let closure = quote!(|#patterns| -> #result #body);
    let (entry, rule) = match &model.rule {
        Some(rule) => ("call_with_rule", Some(rule_arguments(model, rule))),
        None => ("call", None),
    };
    let entry = Ident::new(entry, sig.ident.span());
    let call = quote_spanned!(sig.ident.span()=> ::tracewright::__private::#entry(&#names, #arguments, #closure, #rule));
    quote! {
        #(#attrs)* #vis #outer { #call }
        #companions
    }
}

/// `(first, (second, ()))`.
fn list<T: ToTokens>(items: impl DoubleEndedIterator<Item = T>) -> TokenStream {
    items.rfold(quote!(()), |rest, item| quote!((#item, #rest)))
}

/// The one item, or the tuple of several.
fn one_or_tuple<T: ToTokens>(items: impl Iterator<Item = T>) -> TokenStream {
    match &items.collect::<Vec<_>>()[..] {
        [one] => one.to_token_stream(),
        items => quote!((#(#items),*)),
    }
}

fn result(signature: &Signature) -> TokenStream {
    match &signature.output {
        ReturnType::Default => quote!(()),
        ReturnType::Type(_, ty) => ty.to_token_stream(),
    }
}

/// The runtime's `Signature`.
fn names(model: &Model) -> TokenStream {
    let name = model.function.sig.ident.unraw().to_string();
    let parameters = model.parameters.iter().map(|parameter| &parameter.name);
    let owner = match receiver::is_in_impl(&model.function.sig) {
        true => quote!(Some(::core::any::type_name::<Self>())),
        false => quote!(None),
    };
    quote! {
        ::tracewright::__private::Signature {
            owner: ::core::option::Option::#owner,
            name: #name,
            parameters: &[#(#parameters),*],
        }
    }
}

/// The signature, with a plain name in place of each pattern.
fn outer_signature(model: &Model) -> Signature {
    let mut signature = model.function.sig.clone();
    for (input, Parameter { ident, .. }) in signature.inputs.iter_mut().zip(&model.parameters) {
        match input {
            FnArg::Typed(typed) => *typed.pat = parse_quote!(#ident),
            FnArg::Receiver(this) => this.mutability = None,
        }
    }
    signature
}

fn arguments(model: &Model) -> TokenStream {
    list(model.parameters.iter().map(|Parameter { ident, passing, ty, .. }| {
        let wrapper = match passing {
            Passing::Shared(_) => "Shared",
            Passing::Mutable(_) => "Mutable",
            Passing::Optional(_) => "Optional",
            Passing::Moved => "Moved",
        };
        let wrapper = Ident::new(wrapper, ty.span());
        quote_spanned!(ty.span()=> ::tracewright::__private::#wrapper(#ident))
    }))
}

/// The statements that check each `#[shape]` and bind its names.
fn shapes(model: &Model) -> TokenStream {
    let shapes = Ident::new("shapes", Span::mixed_site());
    let (mut checks, mut bound) = (TokenStream::new(), Vec::new());
    for Parameter { name, pattern, shape, .. } in &model.parameters {
        let (Some(Shape { attribute, extents }), Pat::Ident(pattern)) = (shape, pattern) else {
            continue;
        };
        let bindings = extents.iter().map(|extent| match extent {
            Extent::Named(name) if !bound.contains(&name) => {
                bound.push(name);
                quote!(#name)
            }
            _ => quote!(_),
        });
        let extents = extents.iter().map(|extent| match extent {
            Extent::Any => quote!(Any),
            Extent::Exactly(extent) => quote!(Exactly({ #extent })),
            Extent::Named(name) => quote!(Named(::core::stringify!(#name))),
        });
        let tensor = &pattern.ident;
        let arguments = quote!(#name, &#tensor, [#(::tracewright::__private::Extent::#extents),*]);
        let check = quote_spanned!(attribute.path().span()=> check(#arguments));
        checks.extend(quote! {
            #[allow(unused_variables, unused_braces)]
            let [#(#bindings),*] = #shapes.#check;
        });
    }
    let start = quote!(let mut #shapes = ::tracewright::__private::Shapes::default(););
    if checks.is_empty() { checks } else { quote!(#start #checks) }
}

/// A name for each parameter that a closure can bind, as it cannot bind `self`.
fn positional(model: &Model) -> Vec<Ident> {
    let name = |index| format_ident!("argument{index}", span = Span::mixed_site());
    (0..model.parameters.len()).map(name).collect()
}

/// What the runtime's `call_with_rule` takes after the body.
fn rule_arguments(model: &Model, rule: &syn::ExprPath) -> TokenStream {
    let (selection, idents) = (selection(model, &model.marked()), positional(model));
    let (patterns, name) = (list(idents.iter()), rule.to_token_stream().to_string());
    let name = name.replace(' ', "");
    let [result, cotangent] = ["result", "cotangent"].map(|n| Ident::new(n, Span::mixed_site()));
    let call = quote_spanned!(rule.span()=> #rule(#(#idents,)* #result, #cotangent));
    quote!(#selection, #name, |#patterns, #result, #cotangent| #call)
}

/// The runtime's `Marked`, which finds the `marked` parameters in the list of all.
fn selection(model: &Model, marked: &[&Parameter]) -> TokenStream {
    let is_marked = |parameter: &Parameter| marked.iter().any(|m| m.ident == parameter.ident);
    let idents = model.parameters.iter().zip(positional(model));
    let idents: Vec<_> = idents.map(|(p, ident)| is_marked(p).then_some(ident)).collect();
    let all = list(idents.iter().map(|ident| ident.as_ref().map_or(quote!(_), |i| quote!(#i))));
    let chosen = one_or_tuple(idents.iter().flatten());
    let places = one_or_tuple(idents.iter().flatten().map(|ident| quote!(*#ident)));
    let new = Ident::new("new", Span::mixed_site());
    quote! {
        ::tracewright::__private::Marked { get: |#all| #chosen, set: |#all, #new| #places = #new }
    }
}

/// `NAME::grad` and the rest, on an uninhabited type that shares the function's name.
fn companions(model: &Model) -> TokenStream {
    let ItemFn { vis, sig, .. } = &model.function;
    let (outer, name, result) = (outer_signature(model), &sig.ident, result(sig));
    let idents = || model.parameters.iter().map(|parameter| &parameter.ident);
    let generics = sig.generics.params.iter().filter_map(|parameter| match parameter {
        GenericParam::Type(parameter) => Some(&parameter.ident),
        GenericParam::Const(parameter) => Some(&parameter.ident),
        GenericParam::Lifetime(_) => None,
    });
    let (all, patterns) = (idents(), list(idents()));
    let invocation = quote!(::<#(#generics),*>(#(#all),*));

    let (names, arguments, marked) = (names(model), arguments(model), model.marked());
    let selection = selection(model, &marked);
    let through = |function: TokenStream| {
        let model = quote!(|#patterns| #name #invocation);
        quote!(::tracewright::__private::#function(&#names, #arguments, #selection, #model))
    };
    let function = |ident: &str, doc: &str, output: TokenStream, body: TokenStream| {
        let (ident, output) = (Ident::new(ident, Span::call_site()), parse_quote!(-> #output));
        let signature = Signature { ident, output, ..outer.clone() };
        quote!(#[doc = #doc] #[track_caller] #vis #signature { #body })
    };

    let mut functions = vec![
        function(
            "try_call",
            "The model's result, or the error that calling it would panic with.",
            quote!(::core::result::Result<#result, ::tracewright::Error>),
            quote!(::tracewright::catch(move || #name #invocation)),
        ),
        function(
            "graph",
            "The model's graph for arguments like these, as traced.",
            quote!(::tracewright::Graph),
            through(quote!(graph)),
        ),
    ];
    if !marked.is_empty() {
        let gradient = one_or_tuple(marked.iter().map(|parameter| parameter.owned_type()));
        functions.extend([
            function(
                "grad",
                "The gradient of the model's result, or of its first element.",
                gradient.clone(),
                quote!(Self::value_and_grad #invocation.1),
            ),
            function(
                "value_and_grad",
                "The model's result, and the gradient of it or of its first element.",
                quote!((#result, #gradient)),
                through(quote!(value_and_grad)),
            ),
            function(
                "vjp",
                "The model's result, and its pullback.",
                quote!((#result, ::tracewright::Pullback<#result, #gradient>)),
                through(quote!(vjp)),
            ),
        ]);
    }
    let doc = format!("The functions that go with the model `{name}`.");
    quote! {
        #[doc = #doc]
        #[allow(non_camel_case_types, dead_code)]
        #vis enum #name {}

        #[allow(dead_code, clippy::all, clippy::pedantic)]
        impl #name { #(#functions)* }
    }
}
