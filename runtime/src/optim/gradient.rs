//! One parameter's gradient, kept as rows when it comes from looking rows up in a table.

use crate::{DType, Tensor};

#[derive(Clone)]
pub(super) enum Gradient {
    Dense(Tensor),
    /// Zeros, with `rows` added at `indices`, which may repeat.
    Rows {
        indices: Tensor,
        rows: Tensor,
    },
}

impl Gradient {
    /// `gradient`, converted to `dtype`.
    pub fn of(gradient: &Tensor, dtype: DType) -> Self {
        match gradient.sparse_rows().filter(|(indices, _)| indices.elements() > 0) {
            Some((indices, rows)) => Self::Rows { indices, rows: rows.cast(dtype) },
            None => Self::Dense(gradient.cast(dtype)),
        }
    }

    pub fn scaled(&self, factor: &Tensor) -> Self {
        match self {
            Self::Dense(all) => Self::Dense(all * factor),
            Self::Rows { indices, rows } => {
                Self::Rows { indices: indices.clone(), rows: rows * factor }
            }
        }
    }

    /// The sum of the squares of the dense form.
    pub fn squares(&self) -> Tensor {
        match self {
            Self::Dense(all) => all.square().sum(),
            Self::Rows { indices, rows } => Totals::of(indices, rows).totals.square().sum(),
        }
    }

    pub fn added_to(&self, sum: &Tensor) -> Tensor {
        match self {
            Self::Dense(all) => sum + all,
            Self::Rows { indices, rows } => sum.add_at(indices, rows),
        }
    }

    /// The dense form, which has the type of `like`.
    pub fn dense(&self, like: &Tensor) -> Tensor {
        match self {
            Self::Dense(all) => all.clone(),
            Self::Rows { .. } => self.added_to(&like.zeros_like()),
        }
    }
}

/// Rows that are summed by index, in shapes that do not depend on how many indices differ.
pub(super) struct Totals {
    /// The indices in order, with their repeats.
    pub indices: Tensor,
    /// For each of them, its row of `totals`.
    groups: Tensor,
    /// The sum for each distinct index, and then zeros.
    totals: Tensor,
}

impl Totals {
    pub fn of(indices: &Tensor, rows: &Tensor) -> Self {
        let order = indices.argsort(0);
        let indices = indices.take(&order, 0);
        let previous = Tensor::concat([indices.at(..1), indices.at(..-1)], 0);
        let groups = indices.not_equal(previous).cumsum(0);
        let totals = rows.zeros_like().add_at(&groups, rows.take(&order, 0));
        Self { indices, groups, totals }
    }

    /// The dense form's row at each of `indices`. What is computed from these rows is equal for
    /// all the repeats of an index, so it does not matter which of them is written last.
    pub fn rows(&self) -> Tensor {
        self.totals.take(&self.groups, 0)
    }
}
