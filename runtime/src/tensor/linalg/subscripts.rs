//! Reads the subscripts of `einsum`, and checks them against the operands' shapes.

use std::collections::BTreeMap;
use std::fmt;

/// The name of an axis.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// One of those that `...` stands for, counted from the last, which is 0.
    Batch(usize),
    Letter(char),
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Batch(_) => f.write_str("an axis of `...`"),
            Self::Letter(letter) => write!(f, "`{letter}`"),
        }
    }
}

/// A label for each axis of each operand and of the result.
pub(super) struct Subscripts {
    pub inputs: Vec<Vec<Label>>,
    pub output: Vec<Label>,
    /// The extent of each label, after broadcasting.
    pub extents: BTreeMap<Label, usize>,
}

impl Subscripts {
    /// An error is the reason why `text` does not fit operands of `shapes`.
    pub fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self, String> {
        let text: String = text.split_whitespace().collect();
        let (left, right) = text.split_once("->").map_or((&*text, None), |(l, r)| (l, Some(r)));
        let terms = Vec::from_iter(left.split(','));
        if terms.len() != shapes.len() {
            return Err(format!("it has subscripts for {} operands", terms.len()));
        }
        let (mut inputs, mut extents) = (Vec::new(), BTreeMap::new());
        for (term, &shape) in terms.into_iter().zip(shapes) {
            let labels = labels(term, shape.len().saturating_sub(labels(term, 0)?.len()))?;
            if labels.len() != shape.len() {
                let named = labels.len();
                return Err(format!("`{term}` names {named} axes, but its operand is {shape:?}"));
            }
            for (axis, (&label, &extent)) in labels.iter().zip(shape).enumerate() {
                let joint = extents.entry(label).or_insert(extent);
                // Only different operands broadcast.
                let twin = labels[..axis].iter().position(|&earlier| earlier == label);
                let other = twin.map_or(*joint, |twin| shape[twin]);
                if other != extent && (twin.is_some() || (other != 1 && extent != 1)) {
                    return Err(format!("{label} has extents {other} and {extent}"));
                }
                if *joint == 1 {
                    *joint = extent;
                }
            }
            inputs.push(labels);
        }
        let batch = extents.keys().filter(|label| matches!(label, Label::Batch(_))).count();
        let output = match right {
            Some(term) if batch > 0 && !term.contains("...") => {
                return Err("the output needs `...` too; sum over those axes afterwards".into());
            }
            Some(term) => labels(term, batch)?,
            None => {
                let uses = |label| inputs.iter().flatten().filter(|&&used| used == label).count();
                let once = |&label: &Label| matches!(label, Label::Letter(_)) && uses(label) == 1;
                labels("...", batch)?
                    .into_iter()
                    .chain(extents.keys().copied().filter(once))
                    .collect()
            }
        };
        for (axis, label) in output.iter().enumerate() {
            if !extents.contains_key(label) {
                return Err(format!("{label} is in the output but in no operand"));
            }
            if output[..axis].contains(label) {
                return Err(format!("{label} is in the output twice"));
            }
        }
        Ok(Self { inputs, output, extents })
    }
}

/// The labels of one term, in which `...` stands for `batch` axes.
fn labels(term: &str, batch: usize) -> Result<Vec<Label>, String> {
    let (before, batch, after) =
        term.split_once("...").map_or((term, 0, ""), |(b, a)| (b, batch, a));
    if let Some(stray) = before.chars().chain(after.chars()).find(|c| !c.is_alphabetic()) {
        return Err(format!("`{stray}` in `{term}` is neither a letter nor part of one `...`"));
    }
    let [before, after] = [before, after].map(|part| part.chars().map(Label::Letter));
    Ok(before.chain((0..batch).rev().map(Label::Batch)).chain(after).collect())
}
