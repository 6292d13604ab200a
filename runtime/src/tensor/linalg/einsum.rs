//! Einstein summation, as diagonals, sums and matrix products.

use tracewright_graph::{DType, ErrorKind, Reduction, Shape};

use super::subscripts::{Label, Subscripts};
use crate::tensor::shape::promoted;
use crate::tensor::{Tensor, fail};

impl Tensor {
    /// The sum of products that `subscripts` describe, as in NumPy.
    ///
    /// Each operand has a letter for each axis, and `...` for any others. Letters that are not after
    /// `->` are summed over. With no `->`, the result has `...` and then the letters that appear
    /// once, in alphabetical order. Operands are multiplied in pairs, the smallest result first.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let (a, x) = (Tensor::from([[1, 2], [3, 4]]), Tensor::from([1, 10]));
    /// assert_eq!(Tensor::einsum("i,ij,j", [&x, &a, &x]).item::<i32>(), 451);
    /// assert_eq!(Tensor::einsum("...ii->...i", [&a]).to_vec::<i32>(), [1, 4]);
    /// ```
    #[track_caller]
    pub fn einsum(subscripts: &str, operands: impl IntoIterator<Item: Into<Tensor>>) -> Tensor {
        einsum(subscripts, promoted("einsum", operands.into_iter().map(Into::into).collect()))
    }
}

#[track_caller]
fn einsum(text: &str, operands: Vec<Tensor>) -> Tensor {
    if operands[0].dtype() == DType::Bool {
        fail(ErrorKind::DType, "`einsum` takes numbers, not bool; convert with `cast`".into());
    }
    let shapes = Vec::from_iter(operands.iter().map(Tensor::shape));
    let subscripts = match Subscripts::parse(text, &shapes) {
        Ok(subscripts) => subscripts,
        Err(reason) => {
            let types = Vec::from_iter(operands.iter().map(|x| x.ty().to_string())).join(" and ");
            fail(ErrorKind::Shape, format!("`einsum` cannot apply {text:?} to {types}: {reason}"))
        }
    };
    let mut factors = Vec::new();
    for (tensor, labels) in operands.into_iter().zip(subscripts.inputs.clone()) {
        factors.push(Factor::new(tensor, labels, &subscripts));
    }
    while let Some((i, j, kept)) = next_pair(&factors, &subscripts) {
        let right = factors.remove(j);
        factors[i] = factors[i].times(&right, &kept);
    }
    factors[0].arranged(&[&subscripts.output]).reshaped(factors[0].extents(&subscripts.output))
}

/// The two factors to multiply next, and the labels that their product has to keep.
fn next_pair(factors: &[Factor], subscripts: &Subscripts) -> Option<(usize, usize, Vec<Label>)> {
    let pairs = (0..factors.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
    let candidates = pairs.map(|(i, j)| {
        let is_in = |k: usize, label: &Label| factors[k].labels.contains(label);
        let needed = |label: &Label| {
            subscripts.output.contains(label)
                || (0..factors.len()).any(|k| k != i && k != j && is_in(k, label))
        };
        let labels = subscripts.extents.keys().copied();
        (i, j, Vec::from_iter(labels.filter(|l| (is_in(i, l) || is_in(j, l)) && needed(l))))
    });
    let size = |kept: &[Label]| {
        kept.iter().map(|label| subscripts.extents[label]).fold(1, usize::saturating_mul)
    };
    candidates.min_by_key(|(.., kept)| size(kept))
}

/// A tensor whose axes have distinct labels, each at its full extent.
struct Factor {
    tensor: Tensor,
    labels: Vec<Label>,
}

impl Factor {
    #[track_caller]
    fn new(mut tensor: Tensor, mut labels: Vec<Label>, subscripts: &Subscripts) -> Self {
        let repeat = |labels: &[Label]| {
            let twin = |j: usize| Some((labels[..j].iter().position(|&l| l == labels[j])?, j));
            (0..labels.len()).find_map(twin)
        };
        while let Some((i, j)) = repeat(&labels) {
            tensor = tensor.diagonal(0, i as isize, j as isize);
            labels.remove(j);
            labels[i..].rotate_left(1);
        }
        // An axis that would be repeated is as good as absent.
        for axis in (0..labels.len()).rev() {
            if tensor.shape()[axis] != subscripts.extents[&labels[axis]] {
                tensor = tensor.dropped(&[axis]);
                labels.remove(axis);
            }
        }
        Self { tensor, labels }
    }

    /// The product, summed over every label that is not `kept`.
    #[track_caller]
    fn times(&self, other: &Self, kept: &[Label]) -> Self {
        let group = |of: &Self, with: &Self, shared: bool, stays: bool| {
            let fits = |l: &Label| with.labels.contains(l) == shared && kept.contains(l) == stays;
            Vec::from_iter(of.labels.iter().copied().filter(fits))
        };
        let (batch, inner) = (group(self, other, true, true), group(self, other, true, false));
        let (rows, columns) = (group(self, other, false, true), group(other, self, false, true));
        let a = self.arranged(&[&batch, &rows, &inner]);
        let b = other.arranged(&[&batch, &inner, &columns]);
        let product = if inner.is_empty() { a * b } else { a.matmul(b) };
        let shape = [&self.extents(&batch)[..], &self.extents(&rows), &other.extents(&columns)];
        let tensor = product.reshaped(shape.concat()[..].into());
        Self { tensor, labels: [batch, rows, columns].concat() }
    }

    /// The tensor with one axis for each group of labels, summed over the labels in no group.
    #[track_caller]
    fn arranged(&self, groups: &[&[Label]]) -> Tensor {
        let order = Vec::from_iter(groups.concat().into_iter().map(|label| self.axis(label)));
        let summed = Vec::from_iter((0..self.labels.len()).filter(|axis| !order.contains(axis)));
        let x = self.tensor.reduce(Reduction::Sum, &summed).permuted(&[order, summed].concat());
        x.reshaped(groups.iter().map(|group| self.extents(group).elements()).collect())
    }

    fn axis(&self, label: Label) -> usize {
        self.labels.iter().position(|&own| own == label).expect("a label of this factor")
    }

    fn extents(&self, labels: &[Label]) -> Shape {
        labels.iter().map(|&label| self.tensor.shape()[self.axis(label)]).collect()
    }
}
