//! The functions that a free model gets: `NAME::value_and_grad`, `NAME::vjp` and `NAME::graph`.

use super::Signature;
use super::arguments::Arguments;
use super::call::{call_on_owned, slots, trace_without_values};
use crate::graph::Holding;
use crate::transform::{self, Linearised, Pullback};
use crate::{Graph, Tree};

/// Where the arguments marked `#[grad]`, together a `G`, are in the list of all, an `Owned`.
pub struct Marked<Owned, G> {
    /// Takes them out.
    pub get: fn(Owned) -> G,
    /// Puts others in their place.
    pub set: fn(&mut Owned, G),
}

impl<Owned: Tree, G: Tree> Marked<Owned, G> {
    /// `model` as a function of the marked arguments, which also returns all the arguments if it
    /// may have written to some.
    fn isolate<A: Arguments<Owned = Owned>, R>(
        &self,
        owned: &Owned,
        model: &impl Fn(A::Lent<'_>) -> R,
    ) -> impl Fn(&G) -> (R, Option<Owned>) {
        move |marked| {
            let mut owned = owned.duplicate();
            (self.set)(&mut owned, marked.duplicate());
            let result = model(A::lend(&mut owned));
            let mut written = Vec::new();
            A::written(&mut owned, &mut written);
            let writes = !written.is_empty();
            (result, writes.then_some(owned))
        }
    }
}

/// The result of `model`, and the gradient of its first tensor.
#[inline]
#[track_caller]
pub fn value_and_grad<A: Arguments, R: Tree, G: Tree>(
    signature: &Signature,
    args: A,
    marked: Marked<A::Owned, G>,
    model: impl Fn(A::Lent<'_>) -> R,
) -> (R, G) {
    let caller = std::panic::Location::caller();
    call_on_owned(signature, args, |owned| {
        let at = (marked.get)(A::Owned::duplicate(owned));
        let f = marked.isolate::<A, R>(owned, &model);
        let ((result, after), gradient) = transform::value_and_grad_at(caller, f, &at);
        if let Some(after) = after {
            *owned = after;
        }
        (result, gradient)
    })
}

/// The result of `model`, and its pullback.
#[track_caller]
pub fn vjp<A: Arguments, R: Tree, G: Tree>(
    signature: &Signature,
    args: A,
    marked: Marked<A::Owned, G>,
    model: impl Fn(A::Lent<'_>) -> R,
) -> (R, Pullback<R, G>) {
    let (result, linearised) = call_on_owned(signature, args, |owned| {
        let at = (marked.get)(A::Owned::duplicate(owned));
        let f = marked.isolate::<A, R>(owned, &model);
        let (result, after, linearised) = Linearised::new(f, &at);
        if let Some(after) = after {
            *owned = after;
        }
        (result, linearised)
    });
    (result, linearised.into_pullback())
}

/// The graph of `model`, as traced.
#[track_caller]
pub fn graph<A: Arguments, R: Tree, G: Tree>(
    signature: &Signature,
    mut args: A,
    marked: Marked<A::Owned, G>,
    model: impl Fn(A::Lent<'_>) -> R,
) -> Graph {
    let wrt = std::cell::Cell::new(Vec::new());
    let traced = trace_without_values(signature, &mut args, &|owned| {
        let marked = (marked.get)(A::Owned::duplicate(owned));
        wrt.set(transform::differentiable_among(owned, &marked));
        model(A::lend(owned))
    });
    let slots = slots(&mut args);
    let named = signature.parameters.iter().zip(&slots);
    let arguments = Vec::from_iter(named.map(|(&name, slot)| (name, slot.tree(), Holding::Params)));
    Graph::from_trace(traced, &arguments, Some(&wrt.take()))
}
