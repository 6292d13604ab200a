//! The macros of Tracewright. Use them through the `tracewright` crate.
//!
//! Each one parses and validates its input, with errors on the user's tokens, and then expands it.

mod model;
mod tree;

use proc_macro::TokenStream;

/// Makes a function a model: traced once for each kind of arguments, compiled, and cached.
///
/// In its body, operators borrow their operands, comparisons, `if`, `while`, `&&` and `||` work on
/// tensors, and `for .. in scan(..)` is a rolled loop. Arguments and the result are trees. Tensors
/// behind a `&mut` argument are written back. A model that is called by another is inlined in it.
///
/// | Option | Effect |
/// |---|---|
/// | `#[model(inline)]` | The syntax without the cache, so any argument and result will do |
/// | `#[model(bare)]` | No `NAME::` functions: for a name that is taken, or a function in an `impl` |
/// | `#[model(vjp = rule)]` | `rule(arguments.., &result, &cotangent)` gives the gradient of the `#[grad]` arguments |
/// | `#[shape(batch, 784, _)]` on a parameter | Checks its shape, and binds lower-case names as `usize` |
/// | `#[grad]` on parameters | What the `NAME::` functions differentiate; by default the first |
///
/// A free function `NAME` also gets these, which take the same arguments:
///
/// | Function | Returns |
/// |---|---|
/// | `NAME::grad` | The gradient of the result, or of its first element; a tuple for several `#[grad]` |
/// | `NAME::value_and_grad` | The whole result, and that gradient |
/// | `NAME::vjp` | The result, and its pullback |
/// | `NAME::graph` | The traced graph |
/// | `NAME::try_call` | The result, or the error that a call would panic with |
#[proc_macro_attribute]
pub fn model(options: TokenStream, item: TokenStream) -> TokenStream {
    model::expand(options.into(), item.into()).into()
}

/// Makes a struct or an enum a `Tree`. Each field must be one, unless it is skipped.
///
/// - `#[tree(rename = "name")]` sets a field's name in paths.
/// - `#[tree(skip)]` hides a field's tensors, which are then not mapped, listed or trained. Models
///   still see the field's current value, so it must be a tree or else `Clone + PartialEq`.
#[proc_macro_derive(Tree, attributes(tree))]
pub fn derive_tree(item: TokenStream) -> TokenStream {
    let input = syn::parse_macro_input!(item);
    tree::expand(&input).unwrap_or_else(syn::Error::into_compile_error).into()
}
