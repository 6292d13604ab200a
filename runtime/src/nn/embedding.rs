//! Tables of learnt vectors.

use tracewright_graph::ErrorKind;

use crate::tensor::fail;
use crate::{Aggregate, DType, Init, Param, Tensor, Tree};

/// A vector for each integer id. The gradient touches only the rows that were read.
///
/// The table starts as f32, unless the layer has been [`cast`](Tree::cast).
///
/// ```
/// # use tracewright::prelude::*;
/// let embedding = Embedding::new(1000, 16);
/// assert_eq!(embedding.forward(&Tensor::from([[3, 4, 999]])).shape(), [1, 3, 16]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct Embedding {
    /// Of shape `[rows, width]`.
    pub weight: Param,
    /// The number of ids.
    pub rows: usize,
    /// The length of each vector.
    pub width: usize,
}

impl Embedding {
    /// A table that starts standard normal.
    #[track_caller]
    pub fn new(rows: usize, width: usize) -> Self {
        Self { weight: Param::new(), rows, width }
    }

    /// The whole table, for a layer that is tied to it.
    #[track_caller]
    pub fn table(&self) -> Tensor {
        table(&self.weight, [self.rows, self.width])
    }

    /// Maps integer `ids`, of shape `[..]`, to `[.., width]`.
    #[track_caller]
    pub fn forward(&self, ids: &Tensor) -> Tensor {
        let _here = ids.here();
        self.table().take(ids, 0)
    }
}

/// An [`Embedding`] that pools each bag of ids into one vector.
///
/// ```
/// # use tracewright::prelude::*;
/// let bags = EmbeddingBag::new(1000, 16);
/// assert_eq!(bags.forward(&Tensor::from([[3, 4, 9], [1, 1, 2]])).shape(), [2, 16]);
/// let (ids, offsets) = (Tensor::from([3, 4, 9, 1]), Tensor::from([0, 3]));
/// assert_eq!(bags.forward_ragged(&ids, &offsets).shape(), [2, 16]);
/// ```
#[derive(Tree, Clone, Debug)]
pub struct EmbeddingBag {
    /// Of shape `[rows, width]`.
    pub weight: Param,
    /// The number of ids.
    pub rows: usize,
    /// The length of each vector.
    pub width: usize,
    /// How a bag's vectors are pooled.
    #[tree(skip)]
    pub aggregate: Aggregate,
}

impl EmbeddingBag {
    /// A table that starts standard normal, and gives the mean of each bag.
    #[track_caller]
    pub fn new(rows: usize, width: usize) -> Self {
        Self { weight: Param::new(), rows, width, aggregate: Aggregate::Mean }
    }

    /// Sets how a bag's vectors are pooled.
    #[must_use]
    pub fn aggregate(self, aggregate: Aggregate) -> Self {
        Self { aggregate, ..self }
    }

    /// Maps bags of one size, `[.., size]`, to `[.., width]`.
    #[track_caller]
    pub fn forward(&self, ids: &Tensor) -> Tensor {
        let _here = ids.here();
        if ids.rank() == 0 {
            fail(
                ErrorKind::Shape,
                format!("`EmbeddingBag` needs [.., size], but got {}", ids.ty()),
            );
        }
        let vectors = table(&self.weight, [self.rows, self.width]).take(ids, 0);
        match self.aggregate {
            Aggregate::Mean if ids.dim(-1) > 0 => vectors.mean_axis(-2),
            Aggregate::Max if ids.dim(-1) > 0 => vectors.max_axis(-2),
            Aggregate::Min if ids.dim(-1) > 0 => vectors.min_axis(-2),
            _ => vectors.sum_axis(-2),
        }
    }

    /// Maps bags of any sizes to `[bags, width]`. The vector `ids` holds one bag after another, and
    /// `offsets` says where each starts. An empty bag gives zeros.
    #[track_caller]
    pub fn forward_ragged(&self, ids: &Tensor, offsets: &Tensor) -> Tensor {
        let _here = ids.here();
        if ids.rank() != 1 || offsets.rank() != 1 || offsets.elements() == 0 {
            let (ids, offsets) = (ids.ty(), offsets.ty());
            let message = format!(
                "`EmbeddingBag` needs ids [n] and offsets [bags], but got {ids} and {offsets}"
            );
            fail(ErrorKind::Shape, message);
        }
        let count = ids.elements();
        let ordered = offsets.at(0).equal(0) & offsets.at(..-1).le(offsets.at(1..)).all();
        let rule = "the offsets of an `EmbeddingBag` must start at 0 and never decrease";
        let offsets = offsets.provided(&ordered, ErrorKind::Index, rule);
        let bags = Tensor::message_counts(&offsets, count + 1).cumsum(0).at(..count) - 1;
        let vectors = table(&self.weight, [self.rows, self.width]).take(ids, 0);
        vectors.send_recv(&Tensor::arange(count), &bags, self.aggregate, Some(offsets.elements()))
    }
}

#[track_caller]
fn table(weight: &Param, shape: [usize; 2]) -> Tensor {
    weight.get_or_init(shape, DType::F32, Init::Normal { std: 1.0 })
}
