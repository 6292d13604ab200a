//! One parameter's gradient, kept as rows when it comes from looking rows up in a table.

use crate::{DType, Tensor};

#[derive(Clone)]
pub(super) enum Gradient {
    Dense(Tensor),
    Rows(Rows),
}

/// Zeros, with `values` added at `indices`, which may repeat.
#[derive(Clone)]
pub(super) struct Rows {
    pub indices: Tensor,
    pub values: Tensor,
    /// For each index, a number below their count that only its repeats share.
    groups: Tensor,
}

impl Gradient {
    /// `gradient`, converted to `dtype`.
    pub fn of(gradient: &Tensor, dtype: DType) -> Self {
        match gradient.sparse_rows().filter(|(indices, _)| indices.elements() > 0) {
            Some((indices, values)) => Self::Rows(Rows::new(indices, values.cast(dtype))),
            None => Self::Dense(gradient.cast(dtype)),
        }
    }

    pub fn scaled(&self, factor: &Tensor) -> Self {
        match self {
            Self::Dense(all) => Self::Dense(all * factor),
            Self::Rows(rows) => Self::Rows(Rows { values: &rows.values * factor, ..rows.clone() }),
        }
    }

    /// The sum of the squares of the dense form.
    pub fn squares(&self) -> Tensor {
        match self {
            Self::Dense(all) => all.square().sum(),
            Self::Rows(rows) => rows.totals().square().sum(),
        }
    }

    pub fn added_to(&self, sum: &Tensor) -> Tensor {
        match self {
            Self::Dense(all) => sum + all,
            Self::Rows(rows) => sum.add_at(&rows.indices, &rows.values),
        }
    }

    /// The dense form, which has the type of `like`.
    pub fn dense(&self, like: &Tensor) -> Tensor {
        match self {
            Self::Dense(all) => all.clone(),
            Self::Rows(_) => self.added_to(&like.zeros_like()),
        }
    }
}

impl Rows {
    // A plan changes nothing in place until all its indices have been checked, so the groups are
    // found here, ahead of every update. They are dead code for a rule that does not need them.
    fn new(indices: Tensor, values: Tensor) -> Self {
        let order = indices.argsort(0);
        let sorted = indices.take(&order, 0);
        let previous = Tensor::concat([sorted.at(..1), sorted.at(..-1)], 0);
        let groups = order.zeros_like().set_at(&order, sorted.not_equal(previous).cumsum(0));
        Self { indices, values, groups }
    }

    /// The sum of each group's values, and then zeros.
    fn totals(&self) -> Tensor {
        self.values.zeros_like().add_at(&self.groups, &self.values)
    }

    /// The dense form's row at each of the indices. What is computed from these rows is equal for
    /// all the repeats of an index, so it does not matter which of them is written last.
    pub fn summed(&self) -> Tensor {
        self.totals().take(&self.groups, 0)
    }
}
