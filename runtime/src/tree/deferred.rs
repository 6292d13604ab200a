//! A subtree that is created on first use, even if that use is inside a model.

use std::sync::{Arc, OnceLock};

use super::Tree;
use super::standard::walk_option;
use super::walk::{Reach, Visitor, Walk};
use crate::{Tensor, trace};

/// A tree that may not exist yet.
///
/// Models and scans trace on duplicates of their inputs. Until the value exists, such a duplicate
/// shares the original's cell, so creating the value gives it to the original too. Whoever made
/// the duplicate sees that the original has changed, and traces again. So only the graph in which
/// the value already exists is ever compiled.
pub(crate) struct Deferred<T>(Arc<OnceLock<T>>);

impl<T: Tree + Clone> Deferred<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn get(&self) -> Option<&T> {
        self.0.get()
    }

    /// Sets the value, unless there is one.
    pub fn create(&self, value: T) {
        self.0.get_or_init(|| value);
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        // An empty cell must stay shared.
        self.0.get()?;
        Arc::make_mut(&mut self.0).get_mut()
    }
}

impl<T: Clone> Clone for Deferred<T> {
    fn clone(&self) -> Self {
        Self(Arc::new(OnceLock::clone(&self.0)))
    }
}

impl<T: Tree + Clone> Walk for Deferred<T> {
    fn walk<'a>(&'a self, visitor: &mut dyn Visitor<'a>) {
        walk_option(self.0.get(), visitor);
    }

    fn walk_mut<'a>(&'a mut self, reach: Reach, f: &mut dyn FnMut(&'a mut Tensor)) {
        if let Some(value) = self.get_mut() {
            value.walk_mut(reach, f);
        }
    }
}

impl<T: Tree + Clone> Tree for Deferred<T> {
    fn duplicate(&self) -> Self {
        match self.0.get() {
            Some(value) => Self(Arc::new(value.duplicate().into())),
            None if trace::is_active() => Self(self.0.clone()),
            None => Self::new(),
        }
    }
}
