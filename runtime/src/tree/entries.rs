//! A tree as optimisers and files see it: each tensor with its role, whether it exists yet or not.

use super::param::Cast;
use super::walk::{Reach, Step, Visitor, Walk};
use super::{Param, State, is_float};
use crate::device::Place;
use crate::error::refuse;
use crate::trace::{self, Cell};
use crate::{DType, Device, Tensor};

/// What training does with a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// A plain tensor or a [`Param`], which is trained if it is a float.
    Trained,
    /// A frozen [`Param`]. Its gradient is the plain number 0.
    Frozen,
    /// A [`State`], which is no leaf.
    State,
}

/// One tensor of a tree. Those that have a value and are no state are the leaves, in order.
pub(crate) struct Entry<'a> {
    pub path: String,
    holder: Holder<'a>,
}

#[derive(Clone, Copy)]
enum Holder<'a> {
    Tensor(&'a Tensor),
    Param(&'a Param),
    State(&'a State),
}

impl Entry<'_> {
    pub fn role(&self) -> Role {
        match self.holder {
            Holder::Param(param) if param.is_frozen() => Role::Frozen,
            Holder::Tensor(_) | Holder::Param(_) => Role::Trained,
            Holder::State(_) => Role::State,
        }
    }

    pub fn is_param(&self) -> bool {
        matches!(self.holder, Holder::Param(_))
    }

    /// Its element type, if it has a value or `cast` has chosen one.
    pub fn dtype(&self) -> Option<DType> {
        match (self.value(), self.holder) {
            (None, Holder::Param(param)) => param.chosen_dtype(),
            (value, _) => value.map(|value| value.dtype()),
        }
    }

    /// Its device, or the one that `to` has chosen for it. A scalar on the host has none.
    pub fn place(&self) -> Option<Place> {
        match (self.value(), self.holder) {
            (None, Holder::Param(param)) => param.chosen_place(),
            (value, _) => value?.place(),
        }
    }

    /// `None` if it has not been created yet.
    pub fn value(&self) -> Option<Tensor> {
        match self.holder {
            Holder::Tensor(tensor) => Some(tensor.clone()),
            Holder::Param(param) => param.stored().cloned(),
            Holder::State(state) => state.is_created().then(|| state.cell.read()),
        }
    }
}

/// The entries of `tree`, outside its skipped fields.
pub(crate) fn entries(tree: &dyn Walk) -> Vec<Entry<'_>> {
    within(tree, Reach::Leaves)
}

/// The entries of `tree` within `reach`.
pub(crate) fn within(tree: &dyn Walk, reach: Reach) -> Vec<Entry<'_>> {
    struct Lister<'a> {
        path: String,
        reach: Reach,
        entries: Vec<Entry<'a>>,
        /// Whether the walk is in a `Param`, whose tensor is no entry of its own.
        in_param: bool,
    }

    impl<'a> Lister<'a> {
        fn list(&mut self, holder: Holder<'a>) {
            self.entries.push(Entry { path: self.path.clone(), holder });
        }
    }

    impl<'a> Visitor<'a> for Lister<'a> {
        fn tensor(&mut self, tensor: &'a Tensor) {
            if !self.in_param {
                self.list(Holder::Tensor(tensor));
            }
        }

        fn param(&mut self, param: &'a Param) {
            self.list(Holder::Param(param));
            self.in_param = true;
        }

        fn state(&mut self, state: &'a State) {
            self.list(Holder::State(state));
        }

        fn child(&mut self, step: Step<'a>, child: &'a dyn Walk) {
            if step.is_within(self.reach) {
                let path = step.after(&self.path);
                let parent = std::mem::replace(&mut self.path, path);
                child.walk(self);
                (self.path, self.in_param) = (parent, false);
            }
        }
    }

    let mut lister = Lister { path: String::new(), reach, entries: Vec::new(), in_param: false };
    tree.walk(&mut lister);
    lister.entries
}

/// Gives each of the [`entries`] of `tree` its value from `values`, and so creates it if need be.
/// `None` leaves one as it is. This is for use outside a trace.
pub(crate) fn assign(tree: &mut dyn Walk, values: Vec<Option<Tensor>>) {
    let mut leaves = Vec::new();
    for (entry, value) in entries(tree).into_iter().zip(values) {
        match (entry.holder, &value) {
            (Holder::State(state), Some(value)) => state.cell.store(value.clone()),
            (Holder::Param(param), Some(value)) => param.create(value.clone()),
            _ => {}
        }
        if entry.role() != Role::State {
            leaves.extend(value.or_else(|| entry.value()));
        }
    }
    super::walk::fill(tree, Reach::Leaves, &mut leaves.into_iter());
}

/// For each leaf of `tree`, whether it is a float that is not frozen.
pub(crate) fn trained(tree: &dyn Walk) -> Vec<bool> {
    let leaves = entries(tree).into_iter().filter(|entry| entry.role() != Role::State);
    leaves
        .filter_map(|leaf| Some(is_float(&leaf.value()?) && leaf.role() == Role::Trained))
        .collect()
}

/// Appends the cell of each [`State`] in `tree` that has a value.
pub(crate) fn cells(tree: &dyn Walk, cells: &mut Vec<Cell>) {
    struct Cells<'c>(&'c mut Vec<Cell>);

    impl<'a> Visitor<'a> for Cells<'_> {
        fn tensor(&mut self, _: &'a Tensor) {}

        fn state(&mut self, state: &'a State) {
            self.0.extend(state.is_created().then(|| state.cell.clone()));
        }

        fn child(&mut self, _: Step<'a>, child: &'a dyn Walk) {
            child.walk(self);
        }
    }

    tree.walk(&mut Cells(cells));
}

/// Refuses a `tree` with an entry that is no leaf, which `name` would not divide with the others.
#[track_caller]
pub(crate) fn check_divisible(name: &str, tree: &dyn Walk) {
    for entry in entries(tree) {
        let what = match (entry.role(), entry.value()) {
            (Role::State, _) => "is a `State`",
            (_, None) => "has no value yet",
            _ => continue,
        };
        refuse(format!(
            "`{name}` cannot go through `{}`, which {what}; keep such layers in a `Vec`, and use \
             a plain `for`",
            entry.path
        ));
    }
}

#[track_caller]
pub(super) fn set_frozen(tree: &dyn Walk, frozen: bool) {
    let is_plain = |entry: &&Entry| matches!(entry.holder, Holder::Tensor(x) if is_float(x));
    if let Some(plain) = entries(tree).iter().find(is_plain).filter(|_| frozen) {
        let place = if plain.path.is_empty() { "this".into() } else { format!("`{}`", plain.path) };
        refuse(format!(
            "{place} is a plain `Tensor`, which cannot be frozen; make it a `Param`, as in \
             `Param::from(tensor)`, or mark the field `#[tree(skip)]`"
        ));
    }
    for entry in within(tree, Reach::All) {
        match entry.holder {
            Holder::Param(param) => param.set_frozen(frozen),
            Holder::State(state) => state.set_frozen(frozen),
            Holder::Tensor(_) => {}
        }
    }
}

/// Converts what in the duplicate `tree` is no leaf: its states, and its parameters to come.
pub(super) fn cast_rest(tree: &dyn Walk, dtype: DType) {
    // A duplicate in a trace shares these with its original.
    let shared = trace::is_active();
    let cast = if shared { Cast::WhileShared } else { Cast::To(dtype) };
    for entry in within(tree, Reach::All) {
        match (entry.holder, entry.value()) {
            (Holder::Param(param), None) => param.note_cast(cast),
            (Holder::State(state), Some(x)) if is_float(&x) && !shared => {
                // A moving average in half precision stalls or overflows.
                state.cell.store(x.cast(if dtype.is_half() { DType::F32 } else { dtype }))
            }
            _ => {}
        }
    }
}

/// Moves what in the duplicate `tree` is no leaf: its states, and its parameters to come.
#[track_caller]
pub(super) fn move_rest(tree: &dyn Walk, device: Device) {
    // In a trace nothing moves, and a duplicate shares these with its original.
    for entry in within(tree, Reach::All).iter().filter(|_| !trace::is_active()) {
        match (entry.holder, entry.value()) {
            (Holder::Param(param), None) => param.note_place(device.0),
            (Holder::State(state), Some(x)) => state.cell.store(x.to(device)),
            _ => {}
        }
    }
}
