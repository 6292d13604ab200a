//! The outer variables that a loop's body may change, which the macro lists for the loop.

use crate::error::refuse;
use crate::tree::{AnyTree, Referent};

/// A variable's value at one moment.
pub struct Saved {
    pub(super) tree: Box<dyn AnyTree>,
    /// Whether it is a `Stack` that was empty before the loop.
    pub(super) collects: bool,
}

/// The type of a variable that a loop can save and restore.
#[diagnostic::on_unimplemented(
    message = "the body of a `scan` may change this variable, but `{Self}` is not a `Tree`",
    label = "declared outside the loop, and mutable",
    note = "the body is traced, not run at each step, so it can only change tensors and a `Stack`",
    note = "if the body only reads it, declare it without `mut`, or borrow it with `&` first"
)]
pub trait Carried {
    fn save(&self) -> Saved;

    fn restore(&mut self, saved: &Saved);
}

#[diagnostic::do_not_recommend]
impl<T: Referent + ?Sized> Carried for T {
    fn save(&self) -> Saved {
        Saved { tree: Box::new(self.to_tree()), collects: false }
    }

    fn restore(&mut self, saved: &Saved) {
        self.assign(saved.tree.duplicate_as());
    }
}

/// Shows each variable to the [`Variables`] that it is given.
pub(super) type List<'a> = &'a mut dyn FnMut(&mut Variables);

/// One visit to a loop's variables, which either saves or restores them.
#[derive(Default)]
pub struct Variables<'a> {
    restoring: Option<&'a [Saved]>,
    names: Vec<&'static str>,
    saved: Vec<Saved>,
    cell: Option<&'static str>,
}

impl<'a> Variables<'a> {
    /// The names and values of the variables.
    #[track_caller]
    pub(super) fn save(list: List) -> (Vec<&'static str>, Vec<Saved>) {
        let mut variables = Self::default();
        list(&mut variables);
        if let Some(name) = variables.cell {
            refuse(format!(
                "the body of this `scan` uses `{name}`, through which it could change host data; \
                 the body is traced, not run at each step, so use `{name}` outside the loop"
            ));
        }
        (variables.names, variables.saved)
    }

    pub(super) fn restore(list: List, saved: &'a [Saved]) {
        list(&mut Self { restoring: Some(saved), ..Self::default() });
    }

    /// A variable, or a field of one, that the body can change. A path comes after its prefixes.
    pub fn mutable<T: Carried + ?Sized>(&mut self, path: &'static str, variable: &mut T) {
        let covers = |name: &&str| {
            path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if self.names.iter().any(covers) {
            return;
        }
        match self.restoring {
            Some(saved) => variable.restore(&saved[self.names.len()]),
            None => self.saved.push(variable.save()),
        }
        self.names.push(path);
    }

    /// Refuses the variable if it is a cell.
    pub fn inspect(&mut self, path: &'static str, is_cell: bool) {
        self.cell = self.cell.or(is_cell.then_some(path));
    }
}

/// For a variable that is not declared `mut`, and so can be changed only if it is a `&mut`.
///
/// Method lookup finds this for a `&mut` without borrowing it again, and otherwise [`LendShared`].
pub trait LendMutable<T: ?Sized> {
    /// Calls [`Variables::mutable`].
    fn __lend(self, path: &'static str, variables: &mut Variables)
    where
        T: Carried;
}

impl<T: ?Sized> LendMutable<T> for &mut T {
    fn __lend(self, path: &'static str, variables: &mut Variables)
    where
        T: Carried,
    {
        variables.mutable(path, self);
    }
}

/// See [`LendMutable`].
pub trait LendShared: Sized {
    /// Does nothing.
    fn __lend(self, _: &'static str, _: &mut Variables) {}
}

impl<T: ?Sized> LendShared for &T {}
