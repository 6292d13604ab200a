//! The outer variables that traced code may change, which the macro lists for its driver.

use crate::Tensor;
use crate::error::refuse;
use crate::tree::walk::{self, Reach};
use crate::tree::{AnyTree, Aspect, Outline, Referent};

/// A variable's value at one moment.
pub struct Saved {
    pub(crate) tree: Box<dyn AnyTree>,
    pub(crate) role: Role,
}

/// What kind of thing a variable holds.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Role {
    Tree,
    /// A `Stack` with nothing on it.
    Empty,
    /// A `Stack` with this step's entry.
    Pushed,
    /// A `Stack` with the entries of all the steps of a scan.
    Stacked,
}

impl Clone for Saved {
    fn clone(&self) -> Self {
        Self { tree: self.tree.duplicate_boxed(), role: self.role }
    }
}

impl Saved {
    pub(super) fn outline(&self, name: &str) -> Outline {
        Outline::of(name, &*self.tree, Reach::All)
    }
}

pub(super) fn tensors<'a>(values: impl IntoIterator<Item = &'a Saved>) -> Vec<Tensor> {
    values.into_iter().flat_map(|saved| walk::tensors(&*saved.tree, Reach::All)).collect()
}

pub(super) fn fill<'a>(values: impl IntoIterator<Item = &'a mut Saved>, tensors: Vec<Tensor>) {
    let mut tensors = tensors.into_iter();
    values.into_iter().for_each(|saved| walk::fill(&mut *saved.tree, Reach::All, &mut tensors));
}

/// The type of a variable that can be saved and restored.
#[diagnostic::on_unimplemented(
    message = "traced code may change this variable, but `{Self}` is not a `Tree`",
    label = "mutable, and declared outside a `scan`, or an `if` or `while` on a tensor",
    note = "the code is traced once, however often it runs, so it can only change tensors and a `Stack`",
    note = "if the code only reads it, declare it without `mut`, or borrow it with `&` first"
)]
pub trait Carried {
    fn save(&self) -> Saved;

    fn restore(&mut self, saved: &Saved);
}

#[diagnostic::do_not_recommend]
impl<T: Referent + ?Sized> Carried for T {
    fn save(&self) -> Saved {
        Saved { tree: Box::new(self.to_tree()), role: Role::Tree }
    }

    fn restore(&mut self, saved: &Saved) {
        self.assign(saved.tree.duplicate_as());
    }
}

/// The values of one construct's variables, on their way from the code to its driver or back.
#[derive(Default)]
pub struct Variables {
    writing: bool,
    pub(super) names: Vec<&'static str>,
    pub(super) values: Vec<Saved>,
    /// Each variable that must not change, as it was first seen.
    watched: Vec<(&'static str, Saved)>,
    changed: Option<&'static str>,
}

impl Variables {
    /// Starts a visit that saves each variable.
    pub fn read(&mut self) -> &mut Self {
        self.values.clear();
        self.visit(false)
    }

    /// Starts a visit that gives each variable the value that the driver has left for it.
    pub fn write(&mut self) -> &mut Self {
        self.visit(true)
    }

    fn visit(&mut self, writing: bool) -> &mut Self {
        self.writing = writing;
        self.names.clear();
        self
    }

    /// The values that were just read.
    #[track_caller]
    pub(super) fn take(&mut self) -> Vec<Saved> {
        if let Some(name) = self.changed {
            refuse(format!(
                "traced code changes `{name}`, which a closure around it has captured; assign to \
                 `{name}` or pass it as `&mut`, or return the new value from the closure"
            ));
        }
        std::mem::take(&mut self.values)
    }

    /// A variable, or a field of one, that the code can change. A path comes after its prefixes.
    pub(crate) fn mutable<T: Carried + ?Sized>(&mut self, path: &'static str, variable: &mut T) {
        let covers = |name: &&str| {
            path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        if self.names.iter().any(covers) {
            return;
        }
        match self.writing {
            true => variable.restore(&self.values[self.names.len()]),
            false => self.values.push(variable.save()),
        }
        self.names.push(path);
    }

    pub(super) fn watch(&mut self, path: &'static str, now: Saved) {
        let Some((_, then)) = self.watched.iter().find(|(name, _)| *name == path) else {
            return self.watched.push((path, now));
        };
        let same = then.outline(path).difference(&now.outline(path), Aspect::HOST).is_none()
            && tensors([then]).iter().zip(tensors([&now])).all(|(then, now)| then.is(&now));
        self.changed = self.changed.or((!same).then_some(path));
    }
}
