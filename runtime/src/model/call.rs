//! Calling a model: inline if this thread is tracing, and otherwise through the cache.

use std::any::TypeId;
use std::cell::Cell;
use std::sync::Arc;

use tracewright_backend::Precision;

use super::arguments::{Arguments, Slot, Slots, cells};
use super::cache::{self, Entry};
use super::compiled::{Compiled, SURVEYED, Traced};
use super::unused::{self, Usage};
use super::{Lowering, Settings, Signature, budget, churn};
use crate::device::{self, Here, Place};
use crate::error::{OrRaise, raise, refuse};
use crate::nn::Mode;
use crate::trace::{self, Region};
use crate::tree::walk::{self, Reach};
use crate::tree::{AnyTree, Aspect, Outline, Probe, Tree, entries};
use crate::{DType, Error, Tensor};

thread_local! {
    /// The memory of the last call's key.
    static WORDS: Cell<Vec<u64>> = const { Cell::new(Vec::new()) };
}

/// Runs `f` with models evaluated as traced, one Burn call an operation, for tests to compare with.
pub fn plainly<R>(f: impl FnOnce() -> R) -> R {
    Settings::with(|settings| settings.lowering = Lowering::Plain, f)
}

/// Runs `f`, and returns the graph and accesses of each plan that it compiles, optimised for a GPU.
pub fn plans_for_gpu(
    f: impl FnOnce(),
) -> Vec<(tracewright_graph::Graph, Vec<tracewright_backend::Access>)> {
    Settings::with(|settings| settings.lowering = Lowering::Surveyed, f);
    SURVEYED.take()
}

/// Calls the model `body`, which must capture nothing: its type is its identity.
#[inline]
#[track_caller]
pub fn call<A: Arguments, R: Tree>(
    signature: &Signature,
    args: A,
    body: impl Fn(A::Lent<'_>) -> R,
) -> R {
    call_on_owned(signature, args, |owned| {
        let _scope = signature.enter();
        body(A::lend(owned))
    })
}

/// [`call`], for a body that takes the duplicates of the arguments themselves.
#[inline]
#[track_caller]
pub(crate) fn call_on_owned<A: Arguments, R: Tree, F: Fn(&mut A::Owned) -> R>(
    signature: &Signature,
    mut args: A,
    body: F,
) -> R {
    if trace::is_active() {
        let mut owned = args.to_owned();
        let result = body(&mut owned);
        args.write_back(owned);
        return result;
    }
    let model = typeid::of::<F>();
    let found = find(model, signature, &slots(&mut args));
    let (entry, once);
    let compiled = match found {
        Some(found) => {
            entry = found;
            &entry.compiled
        }
        None if Settings::current().eager => {
            let traced = trace(signature, &mut args, &body);
            once = compile(traced, place(signature, &slots(&mut args))).or_raise();
            &once
        }
        None => {
            entry = find_or_compile(model, signature, &mut args, &body);
            &entry.compiled
        }
    };
    let mut result: R = compiled.result().duplicate_as();
    compiled.run(signature.name, &mut slots(&mut args), &mut result);
    result
}

#[inline]
pub(super) fn slots<A: Arguments>(args: &mut A) -> Slots<'_> {
    let mut slots = Slots::new();
    args.slots(&mut slots);
    slots
}

#[track_caller]
fn probe<'a>(slots: &'a [Slot]) -> Probe<'a> {
    let mut probe = Probe::reusing(WORDS.take());
    let Settings { lowering, eager, taps, memory, .. } = Settings::current();
    let [eager, taps, limited] = [eager, taps, memory.is_some()].map(u8::from);
    let (mode, precision) = (Mode::current() as u8, Precision::current() as u8);
    probe.words.push(u64::from_le_bytes([
        mode,
        precision,
        lowering as u8,
        eager,
        taps,
        limited,
        0,
        0,
    ]));
    probe.words.extend(memory.map(|bytes| bytes as u64));
    slots.iter().for_each(|slot| slot.tree().walk(&mut probe));
    probe.end_with_device(device::current());
    probe
}

#[track_caller]
fn find(model: TypeId, signature: &Signature, slots: &[Slot]) -> Option<Arc<Entry>> {
    let probe = probe(slots);
    if let Some(escaped) = probe.traced {
        escaped.refuse_traced(signature.name);
    }
    let entry = cache::find(model, &probe);
    WORDS.set(probe.words);
    entry
}

#[cold]
#[track_caller]
fn compile(traced: Traced, place: Place) -> Result<Compiled, Error> {
    let lowering = match Settings::current() {
        Settings { eager: true, lowering, .. } if lowering != Lowering::Watched => Lowering::Plain,
        settings => settings.lowering,
    };
    Compiled::new(traced, lowering, place)
}

#[cold]
#[track_caller]
fn keep(model: TypeId, signature: &Signature, slots: &[Slot], compiled: Compiled) -> Arc<Entry> {
    if let Some(warning) = churn::note(model, signature, outline(signature, slots)) {
        eprintln!("warning: {warning}");
    }
    let probe = probe(slots);
    let entry = cache::insert(model, &probe, compiled);
    WORDS.set(probe.words);
    entry
}

/// Where a model runs: with its arguments, which must be on one device.
#[track_caller]
fn place(signature: &Signature, slots: &[Slot]) -> Place {
    let (mut placed, names) =
        (Vec::new(), signature.parameters.iter().chain(std::iter::repeat(&"_")));
    for (name, slot) in names.zip(slots) {
        for entry in entries::within(slot.tree(), Reach::All) {
            let dot = if entry.path.is_empty() { "" } else { "." };
            let held = entry.dtype().unwrap_or(DType::F32);
            placed.extend(
                entry
                    .value()
                    .and(entry.place())
                    .map(|place| (format!("`{name}{dot}{}`", entry.path), place, held)),
            );
        }
    }
    let Some(chosen) = device::common(placed.iter().map(|&(_, place, _)| Some(place))) else {
        return device::current();
    };
    let on = |wanted: bool| {
        placed.iter().find(|(_, place, dtype)| (*place == chosen) == wanted && chosen.holds(*dtype))
    };
    if let (Some(a), Some(b)) = (on(true), on(false)) {
        raise(Place::mixed(
            &signature.to_string(),
            [a, b].map(|(path, place, _)| (path.clone(), *place)),
        ));
    }
    chosen
}

fn outline(signature: &Signature, slots: &[Slot]) -> Outline {
    let named = signature.parameters.iter().zip(slots);
    named.map(|(name, slot)| Outline::of(name, slot.tree(), Reach::All)).collect()
}

/// The plan for arguments that the cache did not know. Tracing may create a deferred part of one,
/// such as a new optimiser's moments, and the cache may know them then.
#[cold]
#[track_caller]
fn find_or_compile<A: Arguments, R: Tree>(
    model: TypeId,
    signature: &Signature,
    args: &mut A,
    body: &impl Fn(&mut A::Owned) -> R,
) -> Arc<Entry> {
    loop {
        if let Some(traced) = try_trace(signature, args, body) {
            let place = place(signature, &slots(args));
            let whole = compile(traced, place).or_raise();
            let again = || compile(trace(signature, args, body), place);
            let compiled = budget::fit(signature, place, whole, again).or_raise();
            return keep(model, signature, &slots(args), compiled);
        }
        if let Some(entry) = find(model, signature, &slots(args)) {
            return entry;
        }
    }
}

/// [`trace`], for a graph that is kept, and so must not depend on the arguments' values.
#[track_caller]
pub(crate) fn trace_without_values<A: Arguments, R: Tree>(
    signature: &Signature,
    args: &mut A,
    body: &impl Fn(&mut A::Owned) -> R,
) -> Traced {
    let _settings = Settings { eager: false, ..Settings::current() }.enter();
    trace(signature, args, body)
}

/// Records `body` in a trace of its own.
#[cold]
#[track_caller]
fn trace<A: Arguments, R: Tree>(
    signature: &Signature,
    args: &mut A,
    body: &impl Fn(&mut A::Owned) -> R,
) -> Traced {
    loop {
        if let Some(traced) = try_trace(signature, args, body) {
            return traced;
        }
    }
}

/// `None` if the body created a deferred part of an argument, which is no input of this trace.
#[track_caller]
fn try_trace<A: Arguments, R: Tree>(
    signature: &Signature,
    args: &mut A,
    body: &impl Fn(&mut A::Owned) -> R,
) -> Option<Traced> {
    let before = outline(signature, &slots(args));
    let _here = Here::enter(Some(place(signature, &slots(args))));
    let region = Region::isolated();
    let mut owned = args.to_owned();
    let inputs = declare(&region, &mut owned);
    let cells = cells(&slots(args));
    let states: Vec<_> = cells.iter().map(|cell| region.stand_in(&cell.read())).collect();
    trace::write_each(&cells, &mut states.iter().cloned());
    let result = Box::new(body(&mut owned));
    let mut written = Vec::new();
    A::written(&mut owned, &mut written);
    let slots = slots(args);
    if before.difference(&outline(signature, &slots), &[Aspect::Structure]).is_some() {
        return None;
    }
    let after = after(signature, &slots, inputs.clone(), &written);
    let states: Vec<_> = cells.into_iter().zip(states).collect();
    let traced = Traced::new(region, &inputs, &after, &states, result);
    warn_of_unused(signature, &slots, &inputs, &after);
    Some(traced)
}

/// Warns of what the body never used among the tensors `before`, which became `after`.
fn warn_of_unused(signature: &Signature, slots: &[Slot], before: &[Tensor], after: &[Tensor]) {
    let mut used = before.iter().zip(after).map(|(old, new)| old.was_used() || !new.is(old));
    let mut paths = Vec::new();
    for (name, slot) in signature.parameters.iter().zip(slots) {
        let usage = Usage::of(name, slot.tree(), Reach::All, &mut used);
        match slot {
            _ if usage.ignored => paths.push(name.to_string()),
            Slot::Read(_) => paths.extend(usage.floats),
            // An optimiser keeps slots that a step may not need, and a gradient warns by itself.
            Slot::Write(_) => {}
        }
    }
    // As in Rust, a leading underscore says that this is meant.
    paths.retain(|path| !path.starts_with('_'));
    let remedy = "if that is meant, pass only what it needs, or start the argument's name with `_`";
    unused::warn(&format_args!("`{signature}`"), &paths, remedy);
}

/// Replaces each tensor of `owned` with an input of `region`, and returns the inputs.
fn declare(region: &Region, owned: &mut dyn AnyTree) -> Vec<Tensor> {
    owned.walk_mut(Reach::All, &mut |tensor| *tensor = region.stand_in(tensor));
    walk::tensors(owned, Reach::All)
}

/// What each of `inputs` has become, given the `&mut` arguments as the body left them.
#[track_caller]
fn after(
    signature: &Signature,
    slots: &[Slot],
    mut tensors: Vec<Tensor>,
    written: &[&mut dyn AnyTree],
) -> Vec<Tensor> {
    let (mut written, mut start) = (written.iter(), 0);
    for (name, slot) in signature.parameters.iter().zip(slots) {
        let before = Outline::of(name, slot.tree(), Reach::All);
        let count = before.tensor_paths().count();
        if let Slot::Write(_) = slot {
            let tree = &**written.next().expect("a duplicate of each `&mut` argument");
            let after = Outline::of(name, tree, Reach::All);
            if let Some(change) = before.difference(&after, Aspect::HOST) {
                refuse(format!(
                    "`{signature}` changes `{}` {change}, which a compiled model cannot do: only \
                     its tensors are written back; keep the value in a `Tensor`, or change it \
                     outside the model",
                    change.path
                ));
            }
            tensors[start..start + count].clone_from_slice(&walk::tensors(tree, Reach::All));
        }
        start += count;
    }
    tensors
}
