//! A table of a model's parameters.

use std::fmt::Write;

use super::entries::{Role, entries};
use super::walk::Walk;
use super::{Tree, is_float};

/// A table of the tensors in `tree`, with their types and sizes, and then the totals.
///
/// ```
/// use tracewright::prelude::*;
///
/// let mut layers = [Linear::new(100), Linear::new(2).no_bias()];
/// layers[0].forward(&Tensor::ones([30]));
/// layers[0].bias.freeze();
/// assert_eq!(
///     summary(&layers),
///     "0.weight  f32[100, 30]  3,000\n\
///      0.bias    f32[100]        100  frozen\n\
///      1.weight                       not created yet\n\
///      3,000 trained, 100 not trained, 12,400 bytes"
/// );
/// ```
pub fn summary(tree: &impl Tree) -> String {
    table(tree)
}

fn table(tree: &dyn Walk) -> String {
    let (mut rows, mut trained, mut others, mut bytes) = (Vec::new(), 0, 0, 0);
    for entry in entries(tree) {
        let Some(value) = entry.value() else {
            rows.push([entry.path, String::new(), String::new(), "not created yet".into()]);
            continue;
        };
        let (total, note) = match entry.role() {
            Role::Trained if is_float(&value) => (&mut trained, ""),
            Role::Trained => (&mut others, "no float"),
            Role::Frozen => (&mut others, "frozen"),
            Role::State => (&mut others, "state"),
        };
        *total += value.elements();
        bytes += value.ty().bytes();
        rows.push([entry.path, value.ty().to_string(), grouped(value.elements()), note.into()]);
    }
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let [paths, types, counts] = [0, 1, 2].map(|column| width(column).unwrap_or_default());
    let mut text = String::new();
    for [path, ty, count, note] in &rows {
        let line = format!("{path:paths$}  {ty:types$}  {count:>counts$}  {note}");
        writeln!(text, "{}", line.trim_end()).expect("a string takes any text");
    }
    let [trained, others, bytes] = [trained, others, bytes].map(grouped);
    text + &format!("{trained} trained, {others} not trained, {bytes} bytes")
}

/// `count`, with commas between its thousands.
fn grouped(count: usize) -> String {
    match count {
        ..1000 => count.to_string(),
        _ => format!("{},{:03}", grouped(count / 1000), count % 1000),
    }
}
