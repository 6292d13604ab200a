//! Making one tensor of sequences that differ in length.

use tracewright_graph::{Error, ErrorKind};

use crate::Tensor;
use crate::error::raise;

/// Stacks `sequences` of shape `[length, ..]` as `[batch, padded length, ..]`, with `fill` after the
/// end of each, and returns their i64 lengths too.
///
/// The padded length is `length`, or else that of the longest. A model is compiled for each shape,
/// so a fixed `length` saves compilations. A sequence that is longer is an error.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (ids, lengths) = pad_sequences([vec![7, 8, 9], vec![5]], 0, None);
/// assert_eq!(ids.to_vec::<i32>(), [7, 8, 9, 5, 0, 0]);
/// assert_eq!(lengths.to_vec::<i64>(), [3, 1]);
/// ```
#[track_caller]
pub fn pad_sequences(
    sequences: impl IntoIterator<Item: Into<Tensor>>,
    fill: impl Into<Tensor>,
    length: Option<usize>,
) -> (Tensor, Tensor) {
    let sequences: Vec<_> = sequences.into_iter().map(Into::into).collect();
    pad(&sequences, &fill.into(), length)
}

#[track_caller]
fn pad(sequences: &[Tensor], fill: &Tensor, length: Option<usize>) -> (Tensor, Tensor) {
    let Some(first) = sequences.first() else { fail("needs at least one sequence") };
    let (mut lengths, _here) = (Vec::new(), first.here());
    for (index, sequence) in sequences.iter().enumerate() {
        let ty = sequence.ty();
        match sequence.shape().split_first() {
            None => fail(&format!("needs sequences, but number {index} is {ty}")),
            Some((_, step)) if step != &first.shape()[1..] => fail(&format!(
                "needs shapes that differ only in length, but got {} and, as number {index}, {ty}",
                first.ty()
            )),
            Some((&own, _)) => lengths.push(own),
        }
    }
    let length = length.or(lengths.iter().copied().max()).unwrap_or_default();
    let mut rows = Vec::new();
    for (index, (sequence, &own)) in sequences.iter().zip(&lengths).enumerate() {
        if own > length {
            fail(&format!(
                "cannot fit the {own} steps of number {index} in {length}; cut it first"
            ));
        }
        rows.push(sequence.pad(0, [0, length - own], fill));
    }
    let lengths: Vec<_> = lengths.into_iter().map(|own| own as i64).collect();
    (Tensor::stack(rows, 0), lengths.into())
}

#[track_caller]
fn fail(problem: &str) -> ! {
    raise(Error::new(ErrorKind::Shape, format!("`pad_sequences` {problem}")))
}
