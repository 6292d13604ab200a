//! Primitives by name, for graphs that are described by data.

use tracewright_graph::{Attribute, Op};

use super::Tensor;
use crate::error::{OrRaise, refuse};

impl Tensor {
    /// Applies the primitive that printed graphs call `name`. Nothing is broadcast or converted.
    ///
    /// [`Node::attributes`](crate::Node::attributes) shows what each takes, and so does the error
    /// for a wrong one. An unknown name gives the list of all.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let x = Tensor::op("iota", &[], &[("len", 6.into())]);
    /// let x = Tensor::op("reshape", &[&x], &[("shape", [2, 3].into())]);
    /// assert_eq!(Tensor::op("sum", &[&x], &[("axes", [1].into())]).to_vec::<i64>(), [3, 12]);
    /// ```
    #[track_caller]
    pub fn op(name: &str, inputs: &[&Tensor], attributes: &[(&str, Attribute)]) -> Tensor {
        match Op::named(name, attributes, Vec::new()).or_raise() {
            Op::Full(_, ty) if ty.is_tape() => refuse("only a loop can make a tape"),
            op => Tensor::apply(op, inputs),
        }
    }
}
