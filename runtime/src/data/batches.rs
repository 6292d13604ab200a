//! Mini-batches.

use tracewright_graph::{Error, ErrorKind, mix};

use crate::device::Here;
use crate::error::{OrRaise, raise};
use crate::tree::walk::{self, Walk};
use crate::{Tensor, Tree};

/// Cuts a data set into batches. The data is any tree whose leaves have one row for each example.
///
/// An epoch's order depends only on the seed and the epoch's number, so a run can be resumed
/// anywhere with `batches.epoch(epoch).skip(done)`.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (images, labels) = (Tensor::randn([10, 4]), Tensor::arange(10));
/// let batches = Batches::new((images, labels), 4).shuffle(0);
/// let sizes: Vec<_> = batches.epoch(0).map(|(images, _labels)| images.dim(0)).collect();
/// assert_eq!(sizes, [4, 4, 2]);
/// ```
#[derive(Clone)]
pub struct Batches<T> {
    data: T,
    examples: usize,
    size: usize,
    seed: Option<u64>,
    drop_last: bool,
}

impl<T: Tree> Batches<T> {
    /// Batches of `size` examples, in order. The last one is shorter if need be.
    #[track_caller]
    pub fn new(data: T, size: usize) -> Self {
        if size == 0 {
            raise(Error::new(ErrorKind::Shape, "a batch must have at least one example"));
        }
        let examples = count_examples(&data).or_raise();
        Self { data, examples, size, seed: None, drop_last: false }
    }

    /// Gives each epoch a random order of its own. The thread's generator plays no part.
    #[must_use]
    pub fn shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Leaves out a last batch that is short, for which a model would be compiled again.
    #[must_use]
    pub fn drop_last(self) -> Self {
        Self { drop_last: true, ..self }
    }

    /// The number of batches in an epoch.
    pub fn per_epoch(&self) -> usize {
        if self.drop_last { self.examples / self.size } else { self.examples.div_ceil(self.size) }
    }

    /// The batches of the epoch with this `number`.
    pub fn epoch(&self, number: usize) -> impl ExactSizeIterator<Item = T> {
        let mut order: Vec<i64> = (0..).take(self.examples).collect();
        if let Some(seed) = self.seed {
            let key = mix(seed as i64, number as i64);
            order.sort_by_cached_key(|&example| mix(key, example));
        }
        (0..self.per_epoch()).map(move |batch| {
            let rest = &order[batch * self.size..];
            let _here = Here::of(&self.data);
            let rows = Tensor::from(&rest[..self.size.min(rest.len())]);
            self.data.map(|leaf| leaf.take(&rows, 0))
        })
    }
}

fn count_examples(data: &dyn Walk) -> Result<usize, Error> {
    let leaves = walk::with_paths(data);
    let fail = |given: String| {
        let message = format!("`Batches` needs tensors with equally many rows, but got {given}");
        Err(Error::new(ErrorKind::Shape, message))
    };
    let describe = |(path, leaf): &(String, &Tensor)| format!("{} at `{path}`", leaf.ty());
    let Some(first) = leaves.first() else { return fail("no tensor".into()) };
    let Some(&examples) = first.1.shape().first() else { return fail(describe(first)) };
    match leaves.iter().find(|(_, leaf)| leaf.shape().first() != Some(&examples)) {
        Some(other) => fail(format!("{} and {}", describe(first), describe(other))),
        None => Ok(examples),
    }
}
