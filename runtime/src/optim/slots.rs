//! The tensors that an optimiser keeps for each parameter.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::tree::Deferred;
use crate::tree::walk::{Host, Reach, Step, Visitor, Walk};
use crate::{Tensor, Tree};

/// Tensors by name. More can be added at any time, even inside a model, as happens when a
/// parameter is unfrozen. A [`Deferred`] is created once, so each addition is a link in a chain.
#[derive(Clone)]
pub(super) struct Slots(Deferred<Link>);

#[derive(Clone)]
struct Link {
    names: Names,
    tensors: Vec<Tensor>,
    next: Slots,
}

/// Sorted names. Every call of a step compares them with its plan's, by address if it can.
#[derive(Clone, Eq)]
struct Names(Arc<[String]>);

impl PartialEq for Names {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Slots {
    pub fn new() -> Self {
        Self(Deferred::new())
    }

    /// Adds `tensors`, which must have new names and not be traced.
    pub fn add(&self, tensors: BTreeMap<String, Tensor>) {
        match self.0.get() {
            _ if tensors.is_empty() => {}
            Some(link) => link.next.add(tensors),
            None => self.0.create(Link {
                names: Names(tensors.keys().cloned().collect()),
                tensors: tensors.into_values().collect(),
                next: Self::new(),
            }),
        }
    }

    pub fn get_mut(&mut self, name: &str) -> Option<&mut Tensor> {
        let link = self.0.get_mut()?;
        match link.names.0.binary_search_by_key(&name, String::as_str) {
            Ok(index) => Some(&mut link.tensors[index]),
            Err(_) => link.next.get_mut(name),
        }
    }
}

impl Walk for Slots {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        self.0.walk(visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.0.walk_mut(reach, f);
    }
}

impl Tree for Slots {
    fn duplicate(&self) -> Self {
        Self(self.0.duplicate())
    }
}

// Which link holds a tensor is no part of its path.
impl Walk for Link {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        visitor.host(Host::Key(&self.names, &"set of an optimiser's slots"));
        for (name, tensor) in self.names.0.iter().zip(&self.tensors) {
            visitor.child(Step::Key(name), tensor);
        }
        self.next.walk(visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        self.tensors.walk_mut(reach, f);
        self.next.walk_mut(reach, f);
    }
}

impl Tree for Link {
    fn duplicate(&self) -> Self {
        Self {
            names: self.names.clone(),
            tensors: self.tensors.clone(),
            next: self.next.duplicate(),
        }
    }
}
