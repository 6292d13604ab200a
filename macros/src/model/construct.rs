//! The code that replaces an `if`, a `while` or a `scan`, and the jumps inside them.
//!
//! Types are unknown here, so an `if` or a `while` becomes code that works for a `bool` and for a
//! tensor. The runtime's `control/mode.rs` explains how. No body is duplicated or put in a closure.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, ExprForLoop, Ident, Lifetime};

use super::places::{Listing, Use};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    If,
    While,
    Scan,
}

/// A `break` or a `continue`, with the number of its loop.
#[derive(Clone, Copy, PartialEq)]
pub enum Jump {
    Break(usize),
    Continue(usize),
}

impl Jump {
    pub fn target(self) -> usize {
        let (Self::Break(target) | Self::Continue(target)) = self;
        target
    }
}

impl ToTokens for Jump {
    fn to_tokens(&self, tokens: &mut TokenStream) {
        tokens.extend(match self {
            Self::Break(target) => quote!(::tracewright::__private::Jump::Break(#target)),
            Self::Continue(target) => quote!(::tracewright::__private::Jump::Continue(#target)),
        });
    }
}

/// An `if`, `while` or `scan` that is or may be traced.
pub struct Construct {
    pub kind: Kind,
    /// Unique in the model, and greater than those of the constructs around it.
    pub number: usize,
    /// Where errors point.
    pub span: Span,
    /// How many variables were in scope before it.
    pub outer: usize,
    pub uses: Vec<Use>,
    /// The jumps inside it that go to it, or past it.
    pub jumps: Vec<Jump>,
}

/// An arm of an `if`.
pub struct Arm {
    pub block: Block,
    pub always_jumps: bool,
}

/// The variable or macro of construct `number` that has this purpose.
fn name(purpose: &str, number: usize) -> Ident {
    Ident::new(&format!("__{purpose}{number}"), Span::mixed_site())
}

fn label(purpose: &str, number: usize) -> Lifetime {
    Lifetime::new(&format!("'__{purpose}{number}"), Span::mixed_site())
}

/// The right operand of `&&` or `||`, as a `bool` or a `Tensor`.
pub fn operand(right: &Expr, span: Span) -> TokenStream {
    let operand = quote_spanned!(span=> operand());
    quote!(::tracewright::__private::Test(#right).#operand)
}

impl Construct {
    fn mode(&self) -> Ident {
        name("mode", self.number)
    }

    fn driver(&self) -> Ident {
        name("driver", self.number)
    }

    /// A call of the driver's `method`, whose errors point at the user's code.
    fn call(&self, method: &str, arguments: TokenStream) -> TokenStream {
        let (driver, method) = (self.driver(), Ident::new(method, self.span));
        let call = quote_spanned!(self.span=> #method(#arguments));
        quote!(#driver.#call)
    }

    fn if_traced(&self, code: TokenStream) -> TokenStream {
        let mode = self.mode();
        quote!(if #mode.traced() { #mode.only_traced(); #code })
    }

    fn listing(&self) -> TokenStream {
        Listing::new(&self.mode(), &self.uses).declare(&name("visit", self.number))
    }

    fn read(&self) -> TokenStream {
        let (visit, driver) = (name("visit", self.number), self.driver());
        quote!(#visit!(#driver.stretch.variables.read());)
    }

    /// Shows the driver the variables, calls its `method`, and lets it replace them.
    fn exchange(&self, method: &str) -> TokenStream {
        let (visit, driver) = (name("visit", self.number), self.driver());
        let (read, call) = (self.read(), self.call(method, quote!()));
        quote!(#read #call; #visit!(#driver.stretch.variables.write());)
    }

    fn split(&self, condition: &Expr) -> TokenStream {
        let (mode, value) = (self.mode(), name("condition", self.number));
        let split = quote_spanned!(self.span=> split());
        quote!(let (#mode, #value) = ::tracewright::__private::Test(#condition).#split;)
    }

    /// An arm or a body, which [`leave`](Self::leave) can end. There is no label unless one is
    /// needed, because it would keep a `break` that another macro hides from compiling.
    fn stretch(&self, code: TokenStream) -> TokenStream {
        let end = label("end", self.number);
        if self.jumps.is_empty() { code } else { quote!(#end: { #code }) }
    }

    fn leave(&self) -> TokenStream {
        let (mode, end) = (self.mode(), label("end", self.number));
        let value = (self.kind == Kind::If).then(|| quote!(#mode.give_nothing()));
        quote!(break #end #value)
    }

    /// What `jump` does if this is the innermost traced construct around it.
    pub fn intercept(&self, jump: Jump, span: Span) -> TokenStream {
        let (mode, driver, leave) = (self.mode(), self.driver(), self.leave());
        let mut target = name("mode", jump.target());
        target.set_span(target.span().located_at(span));
        self.if_traced(quote!(#mode.jumps_to(#target); #driver.stretch.jump(#jump); #leave;))
    }

    /// Ends the construct, and hands its jumps to the innermost of `around` that is traced.
    fn finish(&self, around: &[&Self]) -> TokenStream {
        let (departures, finish) = (name("departures", self.number), self.call("finish", quote!()));
        let guards = around.iter().map(|outer| {
            let (read, driver, leave) = (outer.read(), outer.driver(), outer.leave());
            let guard = quote_spanned!(self.span=> guard(#departures));
            outer.if_traced(quote!(#read if #driver.stretch.#guard { #leave; }))
        });
        quote!(let #departures = #finish; #(#guards else)* {})
    }

    /// An arm that is only `place`, which plain Rust moves and tracing copies.
    pub fn place(&self, place: &Expr) -> TokenStream {
        let (mode, copy) = (self.mode(), quote_spanned!(place.span()=> copy(&#place)));
        quote! {
            if !#mode.traced() {
                #mode.only_native();
                #mode.keep(#place)
            } else {
                #mode.only_traced();
                #mode.#copy
            }
        }
    }

    /// The value of `&&` or `||` when its left operand is `value`.
    pub fn decided(&self, value: bool) -> TokenStream {
        let expected = name("expected", self.number);
        quote!(#expected.decided(#value))
    }

    /// The first arm is inside the condition of the `if` that holds the second. A `bool` then
    /// reaches only one of them, and a tensor both, with no label that a jump would have to cross.
    pub fn expand_if(&self, condition: &Expr, arms: [Arm; 2], around: &[&Self]) -> TokenStream {
        let (mode, driver) = (self.mode(), self.driver());
        let [expected, first, value] =
            ["expected", "first", "condition"].map(|n| name(n, self.number));
        let never = quote!(::tracewright::__private::never());
        let diverges = arms.iter().all(|arm| arm.always_jumps);
        let [then, otherwise] = arms.map(|Arm { block, always_jumps }| {
            // As the arm of an `if`, the block drops its temporaries where it used to.
            let block = quote!(if true #block else { #never });
            let give = Ident::new("give", self.span);
            self.stretch(match always_jumps {
                true => quote!({ let () = #block; #never }),
                false => quote!(#mode.#give(#block, &mut #driver)),
            })
        });
        let (split, listing) = (self.split(condition), self.listing());
        let new = quote_spanned!(self.span=> ::tracewright::__private::Branch::new(#value));
        let (read, begin) = (self.read(), self.call("begin", quote!()));
        let (end_arm, finish) = (self.exchange("end_arm"), self.finish(around));
        let (begin, end) =
            (self.if_traced(quote!(#read #begin;)), self.if_traced(quote!(#end_arm #finish)));
        let expansion = quote!({
            #split
            #listing
            let mut #driver = #new;
            #begin
            let #expected = ::tracewright::__private::Expected::default();
            let #first;
            if false {
                #never;
                #expected.value()
            } else if #driver.admits()
                && ({ #first = #mode.expect(&#expected, #then); !#mode.traced() }
                    || { #mode.only_traced(); #end_arm false })
            {
                #mode.only_native();
                #mode.join(#first, &mut #driver)
            } else {
                #mode.join(#otherwise, { #end &mut #driver })
            }
        });
        if diverges { quote!({ let () = #expansion; #never }) } else { expansion }
    }

    fn new_loop(&self) -> TokenStream {
        let (driver, Self { number, jumps, .. }) = (self.driver(), self);
        quote!(let mut #driver = ::tracewright::__private::Loop::new(#number, &[#(#jumps),*]);)
    }

    pub fn expand_while(&self, the_loop: &syn::ExprWhile, around: &[&Self]) -> TokenStream {
        let syn::ExprWhile { attrs, label, cond, body, .. } = the_loop;
        let (driver, value) = (self.driver(), name("condition", self.number));
        let (new, split, listing) = (self.new_loop(), self.split(cond), self.listing());
        let (test, step) = (self.call("test", quote!(#value)), self.exchange("step"));
        let finish = self.finish(around);
        let step = self.if_traced(quote!(#test; #step if !#driver.wants_pass() { #finish break; }));
        let body = self.stretch(quote!(if true #body));
        let end_body = (!self.jumps.is_empty()).then(|| self.if_traced(self.exchange("end_body")));
        quote!({
            #new
            #(#attrs)*
            #label loop {
                #split
                #listing
                #step else if !#value.admits() { break; }
                #body
                #end_body
            }
        })
    }

    pub fn expand_scan(&self, the_loop: &ExprForLoop, around: &[&Self]) -> TokenStream {
        let ExprForLoop { attrs, pat, expr, body, .. } = the_loop;
        let (mode, driver, item) = (self.mode(), self.driver(), name("item", self.number));
        let (new, start) = (self.new_loop(), self.call("start", quote!(#expr)));
        let (listing, step, finish) = (self.listing(), self.exchange("step"), self.finish(around));
        let body = self.stretch(quote!(if true #body));
        quote!({
            #new
            let (#mode, #item) = (::tracewright::__private::Traced, #start);
            #listing
            #(#attrs)*
            while let ::core::option::Option::Some(#pat) = { #step #driver.item(&#item) } { #body }
            #finish
        })
    }
}

/// The label of a `while` that has none, for the jumps that now sit in labelled blocks.
pub fn loop_label(number: usize) -> Lifetime {
    label("loop", number)
}
