//! Recognising a gradient that is only a few rows.

use tracewright_graph::{Op, Update};

use super::Tensor;
use crate::trace;

impl Tensor {
    /// If this is traced, and is only rows added to zeros along axis 0, as the gradient of an
    /// embedding is: their i64 indices `[n]`, which may repeat, and the rows `[n, ..]`.
    #[track_caller]
    pub(crate) fn sparse_rows(&self) -> Option<(Tensor, Tensor)> {
        let (mut indices, mut rows, mut sum) = (Vec::new(), Vec::new(), self.clone());
        loop {
            match trace::definition(&sum)? {
                (Op::Full(value, _), _) if value.to_f64() == 0.0 && !rows.is_empty() => break,
                (Op::Scatter(0, Update::Add), args) if args[1].elements() == args[1].shape()[0] => {
                    indices.push(args[1].reshaped([args[1].elements()].into()));
                    rows.push(args[2].clone());
                    sum = args[0].clone();
                }
                _ => return None,
            }
        }
        Some((Tensor::joined(&indices, 0), Tensor::joined(&rows, 0)))
    }
}
