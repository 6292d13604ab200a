//! The table that a copy of a graph is made with.

use crate::{Graph, Value};

/// What stands for each value of one graph in another.
pub struct Renaming<T>(Vec<Option<T>>);

impl<T: Copy> Renaming<T> {
    /// One in which nothing stands for the values of `graph` yet.
    pub fn new(graph: &Graph) -> Self {
        Self(vec![None; graph.value_count()])
    }

    /// Has each of `new` stand for its partner in `old`.
    pub fn bind(&mut self, old: impl IntoIterator<Item = Value>, new: impl IntoIterator<Item = T>) {
        old.into_iter().zip(new).for_each(|(old, new)| self.0[old.index()] = Some(new));
    }

    /// What stands for `value`, which must have been bound.
    pub fn get(&self, value: Value) -> T {
        self.0[value.index()].expect("defined before its use")
    }

    /// [`get`](Self::get) for each of `values`.
    pub fn all(&self, values: &[Value]) -> Vec<T> {
        values.iter().map(|&value| self.get(value)).collect()
    }
}
