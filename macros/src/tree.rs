//! `#[derive(Tree)]`.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Data, DeriveInput, Error, Fields, Generics, Ident, LitStr, Member, Result, Type};
use syn::{TypePath, parse_quote};

/// A struct, or one variant of an enum.
struct Variant<'a> {
    ident: Option<&'a Ident>,
    fields: Vec<Field<'a>>,
}

struct Field<'a> {
    member: Member,
    ty: &'a Type,
    /// Its name in paths.
    name: String,
    skip: bool,
    /// The variable that a pattern binds it to.
    binding: Ident,
}

pub fn expand(input: &DeriveInput) -> Result<TokenStream> {
    let variants = parse(input)?;
    let generics = with_bounds(&input.generics, &variants);
    let (parameters, arguments, bounds) = generics.split_for_impl();
    let name = &input.ident;
    let walk = variants.iter().enumerate().map(|(index, variant)| variant.walk(index));
    let walk_mut = variants.iter().map(Variant::walk_mut);
    let duplicate = variants.iter().map(Variant::duplicate);
    Ok(quote! {
        const _: () = {
            use ::tracewright::__private::{self as __tw, fallbacks::*};

            #[automatically_derived]
            impl #parameters __tw::Walk for #name #arguments #bounds {
                fn walk<'__a>(&'__a self, __visitor: &mut dyn __tw::Visitor<'__a>) {
                    match *self { #(#walk)* }
                }

                fn walk_mut<'__a>(
                    &'__a mut self,
                    __reach: __tw::Reach,
                    __f: &mut dyn ::core::ops::FnMut(&'__a mut ::tracewright::Tensor),
                ) {
                    match *self { #(#walk_mut)* }
                }
            }

            #[automatically_derived]
            impl #parameters ::tracewright::Tree for #name #arguments #bounds {
                fn duplicate(&self) -> Self {
                    match *self { #(#duplicate)* }
                }
            }

            #[automatically_derived]
            impl #parameters __tw::Arm for #name #arguments #bounds {
                type Tree = Self;

                fn to_arm(&self) -> Self {
                    ::tracewright::Tree::duplicate(self)
                }
            }
        };
    })
}

fn parse(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message = "a `Tree` cannot borrow; own the tensors, which are cheap to clone";
        return Err(Error::new_spanned(lifetime, message));
    }
    refuse_options(&input.attrs)?;
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant { ident: None, fields: fields(&data.fields)? }]),
        Data::Enum(data) => (data.variants.iter())
            .map(|variant| {
                refuse_options(&variant.attrs)?;
                Ok(Variant { ident: Some(&variant.ident), fields: fields(&variant.fields)? })
            })
            .collect(),
        Data::Union(data) => {
            Err(Error::new_spanned(data.union_token, "a `Tree` is a struct or an enum"))
        }
    }
}

fn refuse_options(attributes: &[syn::Attribute]) -> Result<()> {
    match attributes.iter().find(|attribute| attribute.path().is_ident("tree")) {
        Some(attribute) => Err(Error::new_spanned(attribute, "`#[tree(..)]` goes on a field")),
        None => Ok(()),
    }
}

fn fields(fields: &Fields) -> Result<Vec<Field<'_>>> {
    let mut parsed: Vec<Field> = Vec::new();
    for (index, (field, member)) in fields.iter().zip(fields.members()).enumerate() {
        let mut name = field.ident.as_ref().map_or(index.to_string(), |id| id.unraw().to_string());
        let mut skip = false;
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tree")) {
            attribute.parse_nested_meta(|option| {
                if option.path.is_ident("skip") {
                    skip = true;
                } else if option.path.is_ident("rename") {
                    name = option.value()?.parse::<LitStr>()?.value();
                } else {
                    return Err(option.error("expected `skip` or `rename = \"..\"`"));
                }
                Ok(())
            })?;
        }
        if parsed.iter().any(|other| other.name == name) {
            return Err(Error::new_spanned(field, format!("two fields have the name `{name}`")));
        }
        let binding = format_ident!("__field{index}", span = field.ty.span());
        parsed.push(Field { member, ty: &field.ty, name, skip, binding });
    }
    Ok(parsed)
}

/// Asks of each type parameter only what its uses need.
fn with_bounds(generics: &Generics, variants: &[Variant]) -> Generics {
    let mut bounded = generics.clone();
    let bounds = &mut bounded.make_where_clause().predicates;
    for parameter in generics.type_params().map(|parameter| &parameter.ident) {
        bounds
            .push(parse_quote!(#parameter: ::core::marker::Send + ::core::marker::Sync + 'static));
    }
    for Field { ty, skip, .. } in variants.iter().flat_map(|variant| &variant.fields) {
        let mut uses = ParameterUses { generics, found: Vec::new() };
        uses.visit_type(ty);
        if !skip {
            bounds.extend(
                uses.found
                    .iter()
                    .map::<syn::WherePredicate, _>(|path| parse_quote!(#path: ::tracewright::Tree)),
            );
        } else if !uses.found.is_empty() {
            bounds.push(parse_quote!(#ty: ::core::clone::Clone + ::core::cmp::PartialEq));
        }
    }
    bounded
}

/// Finds `T` and `T::Associated` in a type, except in `PhantomData`.
struct ParameterUses<'a> {
    generics: &'a Generics,
    found: Vec<&'a TypePath>,
}

impl<'a> Visit<'a> for ParameterUses<'a> {
    fn visit_type_path(&mut self, ty: &'a TypePath) {
        let segments = &ty.path.segments;
        if self.generics.type_params().any(|parameter| parameter.ident == segments[0].ident) {
            self.found.push(ty);
        } else if segments.last().is_some_and(|last| last.ident != "PhantomData") {
            visit::visit_type_path(self, ty);
        }
    }
}

impl Variant<'_> {
    /// `Self::Variant { member: value, .. }`, which suits tuple and unit variants too.
    fn with(&self, value: impl Fn(&Field) -> TokenStream) -> TokenStream {
        let ident = self.ident.into_iter();
        let members = self.fields.iter().map(|field| &field.member);
        let values = self.fields.iter().map(value);
        quote!(Self #(::#ident)* { #(#members: #values),* })
    }

    fn walk(&self, index: usize) -> TokenStream {
        let pattern = self.with(|Field { binding, .. }| quote!(ref #binding));
        let tag = self.ident.map(|ident| {
            let name = ident.unraw().to_string();
            quote!(__visitor.host(__tw::Host::Variant(#index, #name));)
        });
        let fields = self.fields.iter().map(|field @ Field { name, binding, .. }| {
            match field.skipped() {
                Some(skipped) => quote_spanned!(binding.span()=> #skipped.walk_field(#name, #binding, __visitor);),
                None => quote!(__visitor.child(__tw::Step::Field(#name), #binding);),
            }
        });
        quote!(#pattern => { #tag #(#fields)* })
    }

    fn walk_mut(&self) -> TokenStream {
        let pattern = self.with(|Field { binding, .. }| quote!(ref mut #binding));
        let fields =
            self.fields.iter().map(|field @ Field { binding, .. }| match field.skipped() {
                Some(skipped) => quote!(#skipped.walk_field_mut(#binding, __reach, __f);),
                None => quote!(__tw::Walk::walk_mut(#binding, __reach, __f);),
            });
        quote!(#pattern => { #(#fields)* })
    }

    fn duplicate(&self) -> TokenStream {
        let pattern = self.with(|Field { binding, .. }| quote!(ref #binding));
        let duplicate = self.with(|field @ Field { binding, .. }| match field.skipped() {
            Some(skipped) => quote!(#skipped.duplicate_field(#binding)),
            None => quote!(::tracewright::Tree::duplicate(#binding)),
        });
        quote!(#pattern => #duplicate,)
    }
}

impl Field<'_> {
    fn skipped(&self) -> Option<TokenStream> {
        let ty = self.ty;
        self.skip.then(|| quote!(__tw::Skipped::<#ty>(::core::marker::PhantomData)))
    }
}
