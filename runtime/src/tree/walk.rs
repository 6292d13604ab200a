//! The two traversals that everything about trees is built on.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;

use crate::{Param, State, Tensor};

/// Which tensors a traversal finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Those that users see: none inside a skipped field.
    Leaves,
    /// Every one that a model can read.
    All,
}

/// A tree's contents. Both methods find tensors in the same order.
#[diagnostic::on_unimplemented(message = "`{Self}` is not a `Tree`")]
pub trait Walk {
    /// Shows `visitor` the top level.
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>);

    /// Calls `f` on each tensor.
    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor));
}

/// What [`Walk::walk`] reports to.
pub trait Visitor<'a> {
    /// A tensor.
    fn tensor(&mut self, tensor: &'a Tensor);

    /// Anything else that tells two trees of one type apart.
    fn host(&mut self, _host: Host<'a>) {}

    /// A parameter, whose tensor comes next if it has one.
    fn param(&mut self, _param: &'a Param) {}

    /// A state. Its value can change at any time, so it is never shown as a tensor.
    fn state(&mut self, _state: &'a State) {}

    /// A tree to which a file can add leaves. Those that it has come next.
    fn extensible(&mut self, _tree: &'a dyn Extensible) {}

    /// A subtree, for the visitor to walk if it wants to.
    fn child(&mut self, step: Step<'a>, child: &'a dyn Walk);
}

/// A tree that creates leaves as it is used, as an optimiser does its slots.
pub trait Extensible {
    /// If it could have a leaf at `path`, the paths of all those that come into being with that one.
    fn group(&self, path: &str) -> Option<Vec<String>>;

    /// Adds `leaves`, whose paths are new and have a [`group`](Self::group).
    fn extend(&self, leaves: BTreeMap<String, Tensor>);
}

/// The way from a tree to one of its children.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    /// A field.
    Field(&'static str),
    /// A field, with a suffix after its name.
    Suffixed(&'static str, &'a str),
    /// A field marked `#[tree(skip)]`.
    Skipped(&'static str),
    /// A place in a list or tuple.
    Index(usize),
    /// A map's key.
    Key(&'a dyn fmt::Display),
}

/// A fact about a tree that is fixed while a model is traced.
#[derive(Clone, Copy)]
pub enum Host<'a> {
    /// The number of entries in a list or map.
    Length(usize),
    /// An enum's variant, by number and name.
    Variant(usize, &'static str),
    /// A map's key.
    Key(&'a dyn Opaque, &'a dyn fmt::Display),
    /// A number, bool or the like, as bits that identify it.
    Bits(u64, &'a dyn fmt::Debug),
    /// A string.
    Text(&'a str),
    /// A skipped field that can only be cloned and compared, with its name.
    Skipped(&'static str, &'a dyn Opaque),
}

/// A value that can be kept, and later compared with another.
#[diagnostic::on_unimplemented(
    message = "a skipped field of type `{Self}` must be `Clone + PartialEq + Send + Sync + 'static`",
    note = "a model may read the field, so it is compiled again when the field's value changes"
)]
pub trait Opaque: Any + Send + Sync {
    /// A clone.
    fn keep(&self) -> Box<dyn Opaque>;

    /// Whether `other` has this type and an equal value.
    fn equals(&self, other: &dyn Opaque) -> bool;
}

#[diagnostic::do_not_recommend]
impl<T: Clone + PartialEq + Send + Sync + 'static> Opaque for T {
    fn keep(&self) -> Box<dyn Opaque> {
        Box::new(self.clone())
    }

    fn equals(&self, other: &dyn Opaque) -> bool {
        (other as &dyn Any).downcast_ref() == Some(self)
    }
}

impl Step<'_> {
    pub(crate) fn is_within(self, reach: Reach) -> bool {
        reach == Reach::All || !matches!(self, Self::Skipped(_))
    }

    /// The path of the child of the tree at `parent`.
    pub(crate) fn after(self, parent: &str) -> String {
        let dot = if parent.is_empty() { "" } else { "." };
        match self {
            Self::Field(name) | Self::Skipped(name) => format!("{parent}{dot}{name}"),
            Self::Suffixed(name, suffix) => format!("{parent}{dot}{name}{suffix}"),
            Self::Index(index) => format!("{parent}{dot}{index}"),
            Self::Key(key) => format!("{parent}{dot}{key}"),
        }
    }
}

/// Calls `f` on each tensor of `tree`.
#[inline]
pub(crate) fn for_each<'a>(tree: &'a dyn Walk, reach: Reach, f: impl FnMut(&'a Tensor)) {
    struct Each<F>(Reach, F);

    impl<'a, F: FnMut(&'a Tensor)> Visitor<'a> for Each<F> {
        fn tensor(&mut self, tensor: &'a Tensor) {
            self.1(tensor);
        }

        fn child(&mut self, step: Step<'a>, child: &'a dyn Walk) {
            if step.is_within(self.0) {
                child.walk(self);
            }
        }
    }

    tree.walk(&mut Each(reach, f));
}

/// The tensors of `tree`.
pub(crate) fn tensors(tree: &dyn Walk, reach: Reach) -> Vec<Tensor> {
    let mut tensors = Vec::new();
    for_each(tree, reach, |tensor| tensors.push(tensor.clone()));
    tensors
}

/// Replaces the tensors of `tree` with as many as it needs from `tensors`.
pub(crate) fn fill(tree: &mut dyn Walk, reach: Reach, tensors: &mut dyn Iterator<Item = Tensor>) {
    tree.walk_mut(reach, &mut |tensor| *tensor = tensors.next().expect("a tensor for each leaf"));
}

/// The leaves of `tree`, each with its path.
pub(crate) fn with_paths(tree: &dyn Walk) -> Vec<(String, &Tensor)> {
    Paths::of(tree).leaves
}

/// The parts of `tree` to which a file can add leaves, with their paths.
pub(crate) fn extensible(tree: &dyn Walk) -> Vec<(String, &dyn Extensible)> {
    Paths::of(tree).extensible
}

#[derive(Default)]
struct Paths<'a> {
    path: String,
    leaves: Vec<(String, &'a Tensor)>,
    extensible: Vec<(String, &'a dyn Extensible)>,
}

impl<'a> Paths<'a> {
    fn of(tree: &'a dyn Walk) -> Self {
        let mut paths = Self::default();
        tree.walk(&mut paths);
        paths
    }
}

impl<'a> Visitor<'a> for Paths<'a> {
    fn tensor(&mut self, tensor: &'a Tensor) {
        self.leaves.push((self.path.clone(), tensor));
    }

    fn extensible(&mut self, part: &'a dyn Extensible) {
        self.extensible.push((self.path.clone(), part));
    }

    fn child(&mut self, step: Step<'a>, child: &'a dyn Walk) {
        if step.is_within(Reach::Leaves) {
            let path = step.after(&self.path);
            let parent = std::mem::replace(&mut self.path, path);
            child.walk(self);
            self.path = parent;
        }
    }
}
