//! What `#[model(vjp = rule)]` expands to: a model whose backward pass the user wrote.

use std::any::TypeId;
use std::cell::RefCell;

use tracewright_graph::with_vjp;

use super::recorded::{Recorded, differentiable_among, fill_result};
use super::tangents;
use crate::error::OrRaise;
use crate::model::{Arguments, Marked, Settings, Signature, call_on_owned};
use crate::tree::is_float;
use crate::tree::walk::{self, Reach};
use crate::{Tensor, Tree, trace};

thread_local! {
    /// The models whose rules this thread is tracing.
    static OPEN: RefCell<Vec<TypeId>> = const { RefCell::new(Vec::new()) };
}

/// Keeps a model in [`OPEN`] until it is dropped.
struct OpenRule;

impl OpenRule {
    fn enter(model: TypeId) -> Self {
        OPEN.with_borrow_mut(|open| open.push(model));
        Self
    }
}

impl Drop for OpenRule {
    fn drop(&mut self) {
        OPEN.with_borrow_mut(Vec::pop);
    }
}

/// Calls the model `body`, whose gradient for the `marked` arguments is what `rule` makes of the
/// arguments, the result and its cotangent. `rule_name` is for messages.
#[track_caller]
pub fn call_with_rule<A: Arguments, R: Tree, G: Tree, F: Fn(A::Lent<'_>) -> R>(
    signature: &Signature,
    args: A,
    body: F,
    marked: Marked<A::Owned, G>,
    rule_name: &str,
    rule: impl Fn(A::Lent<'_>, &R, &R) -> G,
) -> R {
    let (model, location) = (typeid::of::<F>(), Some(std::panic::Location::caller()));
    let chosen = |owned: &A::Owned| (marked.get)(owned.duplicate());
    call_on_owned(signature, args, |owned| {
        let _scope = signature.enter();
        // Inside its own rule a model is only its body, or tracing would never end.
        if OPEN.with_borrow(|open| open.contains(&model)) {
            return body(A::lend(owned));
        }
        let forward = |owned: &A::Owned| {
            let wrt = differentiable_among(&walk::tensors(owned, Reach::Leaves), &chosen(owned));
            (body(A::lend(&mut owned.duplicate())), wrt)
        };
        let (mut forward, (mut result, wrt)) = Recorded::new(forward, owned);
        forward.refuse_updates("a model that has a `vjp` rule");
        forward.marked = wrt;

        let backward = |(owned, outputs, cotangents): &(A::Owned, Vec<Tensor>, Vec<Tensor>)| {
            let _open = OpenRule::enter(model);
            let (mut y, mut dy) = (result.duplicate(), result.duplicate());
            fill_result(&mut y, &mut outputs.iter().cloned());
            tangents::fill(&mut dy, Reach::All, &mut cotangents.iter().cloned());
            let (x, gradient) = (chosen(owned), rule(A::lend(&mut owned.duplicate()), &y, &dy));
            tangents::check(rule_name, "returned gradient", &x, &gradient)
                .map_err(|error| {
                    error.at(&tracewright_graph::Origin { location, ..trace::origin() })
                })
                .or_raise();
            tangents::fitted(&x, &gradient)
        };
        let outputs = walk::tensors(&result, Reach::All);
        let cotangents = outputs.iter().filter(|y| is_float(y)).cloned().collect();
        let inputs = (A::Owned::duplicate(owned), outputs, cotangents);
        // The cotangents have no values yet, and the outputs only stand for their types.
        let (backward, _) =
            Settings::with(|settings| settings.eager = false, || Recorded::new(backward, &inputs));
        backward.refuse_updates("a `vjp` rule");
        let seeds = inputs.1.len() + inputs.2.len();
        fill_result(&mut result, &mut apply(forward, &backward, seeds).into_iter());
        result
    })
}

/// Records `forward` with the rule `backward`, which takes the same leaves, then `seeds` outputs
/// and cotangents, and then captures of its own.
fn apply(forward: Recorded, backward: &Recorded, seeds: usize) -> Vec<Tensor> {
    let Recorded { program, args, marked: mut wrt, .. } = forward;
    let (leaves, own) = (wrt.len(), args.len());
    let (seeds, captures) = backward.args[leaves..].split_at(seeds);
    // A rule can read only what its function takes, so both graphs take what either captured.
    let args = [&args, captures].concat();
    wrt.resize(args.len(), false);
    let (function, _) = Recorded::new(|all| trace::inline(&program.graph, &all[..own]), &args);
    let rule = |(all, seeds): &(Vec<Tensor>, Vec<Tensor>)| {
        trace::inline(&backward.program.graph, &[&all[..leaves], seeds, &all[own..]].concat())
    };
    let (rule, _) = Recorded::new(rule, &(args.clone(), seeds.to_vec()));
    trace::inline(&with_vjp(&function.program.graph, &wrt, &rule.program.graph), &args)
}
