//! A model's options and parameters, checked.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident};
use syn::ext::IdentExt;
use syn::parse::Parser;
use syn::punctuated::Punctuated;
use syn::{Attribute, Error, Expr, FnArg, GenericArgument, Ident, ItemFn, Pat, PathArguments};
use syn::{Result, Signature, Token, Type, parse_quote};

use super::receiver;

pub struct Model {
    pub inline: bool,
    /// Whether it gets `NAME::grad` and the rest.
    pub companions: bool,
    /// The function that `vjp = ..` names.
    pub rule: Option<syn::ExprPath>,
    /// Without `#[shape]` and `#[grad]`.
    pub function: ItemFn,
    pub parameters: Vec<Parameter>,
}

pub struct Parameter {
    /// Its name in messages.
    pub name: String,
    /// What the body binds it to.
    pub pattern: Pat,
    /// What the wrapper binds it to.
    pub ident: Ident,
    pub ty: Type,
    pub passing: Passing,
    pub shape: Option<Shape>,
    /// Its `#[grad]`.
    pub grad: Option<Attribute>,
}

/// How an argument is passed, with the type that a reference points at.
pub enum Passing {
    Shared(Type),
    Mutable(Type),
    /// As `Option<&T>`.
    Optional(Type),
    Moved,
}

pub struct Shape {
    pub attribute: Attribute,
    pub extents: Vec<Extent>,
}

pub enum Extent {
    Any,
    Named(Ident),
    Exactly(Box<Expr>),
}

impl Model {
    pub fn parse(options: TokenStream, mut function: ItemFn) -> Result<Self> {
        let (mut inline, mut bare, mut rule) = (false, false, None);
        let parser = syn::meta::parser(|option| {
            match option.path.get_ident() {
                Some(name) if name == "inline" => inline = true,
                Some(name) if name == "bare" => bare = true,
                Some(name) if name == "vjp" => rule = Some(option.value()?.parse()?),
                _ => return Err(option.error("expected `inline`, `bare` or `vjp = RULE`")),
            }
            Ok(())
        });
        parser.parse2(options)?;

        let inputs = function.sig.inputs.iter().enumerate();
        let parameters = inputs.map(|(index, input)| Parameter::parse(index, input, inline));
        let parameters = parameters.collect::<Result<_>>()?;
        strip_attributes(&mut function.sig);
        let companions = !inline && !bare && !receiver::is_in_impl(&function.sig);
        let model = Self { inline, companions, rule, function, parameters };
        model.validate()?;
        model.validate_rule()?;
        Ok(model)
    }

    fn validate(&self) -> Result<()> {
        let Signature { constness, asyncness, .. } = &self.function.sig;
        if constness.is_some() || asyncness.is_some() {
            let keywords = quote::quote!(#constness #asyncness);
            return Err(Error::new_spanned(keywords, "a model cannot be `const` or `async`"));
        }
        for Parameter { shape, grad, ty, .. } in &self.parameters {
            if let Some(grad) = grad.as_ref().filter(|_| !self.companions && self.rule.is_none()) {
                let message = "`#[grad]` is for `NAME::grad`, which methods and `inline` or `bare` \
                               models do not get; use `grad(|x| .., &x)`";
                return Err(Error::new_spanned(grad, message));
            }
            if grad.is_some() && is_anonymous(ty) {
                let message = "a gradient's type needs a name; use a type parameter, not `impl`";
                return Err(Error::new_spanned(ty, message));
            }
            for extent in shape.iter().flat_map(|shape| &shape.extents) {
                if let Extent::Named(name) = extent
                    && self.parameters.iter().any(|parameter| parameter.ident == *name)
                {
                    let message = format!(
                        "this would hide the parameter `{name}`; choose another name, or write \
                         `{{ {name} }}` to check against its value"
                    );
                    return Err(Error::new_spanned(name, message));
                }
            }
        }
        Ok(())
    }

    fn validate_rule(&self) -> Result<()> {
        let Some(rule) = &self.rule else { return Ok(()) };
        if self.inline {
            let message = "a rule needs arguments that are trees; remove `inline`";
            return Err(Error::new_spanned(rule, message));
        }
        if self.marked().is_empty() {
            let message = "a rule needs a parameter to differentiate, whose type is not `impl`";
            return Err(Error::new_spanned(rule, message));
        }
        match self.parameters.iter().find(|p| matches!(p.passing, Passing::Mutable(_))) {
            Some(Parameter { ty, .. }) => {
                let message = "a model with a rule cannot write to an argument; return the value";
                Err(Error::new_spanned(ty, message))
            }
            None => Ok(()),
        }
    }

    /// The parameters that gradients are for, if their types can be named.
    pub fn marked(&self) -> Vec<&Parameter> {
        let marked: Vec<_> = self.parameters.iter().filter(|p| p.grad.is_some()).collect();
        let first = self.parameters.first().filter(|first| !is_anonymous(&first.ty));
        if marked.is_empty() { first.into_iter().collect() } else { marked }
    }
}

impl Parameter {
    fn parse(index: usize, input: &FnArg, inline: bool) -> Result<Self> {
        let (attributes, ty, pattern, ident) = match input {
            FnArg::Receiver(this) => {
                let ident = Ident::from(this.self_token);
                let inner = if inline { ident.clone() } else { receiver::renamed(&ident) };
                let pattern = syn::PatIdent {
                    attrs: Vec::new(),
                    by_ref: None,
                    mutability: this.mutability,
                    ident: inner,
                    subpat: None,
                };
                (&this.attrs, &receiver::ty(this), Pat::Ident(pattern), ident)
            }
            FnArg::Typed(typed) => {
                let ident = match &*typed.pat {
                    Pat::Ident(pattern) => pattern.ident.clone(),
                    _ => format_ident!("argument{index}", span = proc_macro2::Span::mixed_site()),
                };
                (&typed.attrs, &*typed.ty, (*typed.pat).clone(), ident)
            }
        };
        let (mut shape, mut grad) = (None, None);
        for attribute in attributes {
            let repeated = if attribute.path().is_ident("shape") {
                if !matches!(pattern, Pat::Ident(_)) {
                    let message = "`#[shape]` needs a parameter that is one named tensor";
                    return Err(Error::new_spanned(&pattern, message));
                }
                shape.replace(Shape::parse(attribute)?).is_some()
            } else if attribute.path().is_ident("grad") {
                attribute.meta.require_path_only()?;
                grad.replace(attribute.clone()).is_some()
            } else {
                false
            };
            if repeated {
                return Err(Error::new_spanned(attribute, "this attribute is given twice"));
            }
        }
        let (name, passing) = (ident.unraw().to_string(), Passing::of(ty));
        Ok(Self { name, pattern, ident, ty: ty.clone(), passing, shape, grad })
    }

    /// The type of its gradient.
    pub fn owned_type(&self) -> Type {
        let own = |referent: &Type| match referent {
            Type::Slice(syn::TypeSlice { elem, .. }) => parse_quote!(::std::vec::Vec<#elem>),
            Type::Path(path) if path.path.is_ident("str") => parse_quote!(::std::string::String),
            _ => referent.clone(),
        };
        match &self.passing {
            Passing::Shared(referent) | Passing::Mutable(referent) => own(referent),
            Passing::Optional(referent) => {
                let owned = own(referent);
                parse_quote!(::core::option::Option<#owned>)
            }
            Passing::Moved => self.ty.clone(),
        }
    }
}

impl Passing {
    fn of(ty: &Type) -> Self {
        match ty {
            Type::Group(group) => Self::of(&group.elem),
            Type::Paren(paren) => Self::of(&paren.elem),
            Type::Reference(to) if to.mutability.is_some() => Self::Mutable((*to.elem).clone()),
            Type::Reference(to) => Self::Shared((*to.elem).clone()),
            Type::Path(path) => {
                if let Some(last) = path.path.segments.last().filter(|last| last.ident == "Option")
                    && let PathArguments::AngleBracketed(arguments) = &last.arguments
                    && let Some(GenericArgument::Type(inner)) = arguments.args.first()
                    && let Self::Shared(referent) = Self::of(inner)
                {
                    return Self::Optional(referent);
                }
                Self::Moved
            }
            _ => Self::Moved,
        }
    }
}

impl Shape {
    fn parse(attribute: &Attribute) -> Result<Self> {
        let extents = attribute.parse_args_with(Punctuated::<Expr, Token![,]>::parse_terminated)?;
        let extent = |extent: Expr| match &extent {
            Expr::Infer(_) => Ok(Extent::Any),
            Expr::Range(_) => Err(Error::new_spanned(extent, "list every axis; `_` matches any")),
            Expr::Path(path) => Ok(match path.path.get_ident() {
                Some(name) if super::places::is_variable(name) => Extent::Named(name.clone()),
                _ => Extent::Exactly(extent.into()),
            }),
            _ => Ok(Extent::Exactly(extent.into())),
        };
        let extents = extents.into_iter().map(extent).collect::<Result<_>>()?;
        Ok(Self { attribute: attribute.clone(), extents })
    }
}

fn is_anonymous(ty: &Type) -> bool {
    receiver::mentions(ty.to_token_stream(), "impl")
}

/// Removes the attributes that only this macro knows.
pub fn strip_attributes(signature: &mut Signature) {
    for input in &mut signature.inputs {
        let (FnArg::Receiver(syn::Receiver { attrs, .. })
        | FnArg::Typed(syn::PatType { attrs, .. })) = input;
        attrs.retain(|attribute| {
            !["shape", "grad"].iter().any(|name| attribute.path().is_ident(name))
        });
    }
}
