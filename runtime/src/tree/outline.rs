//! A tree's key, taken apart and labelled, so that a message can say what differs.

use std::fmt;

use super::key::{Key, Probe};
use super::walk::{Host, Reach, Step, Visitor, Walk};
use crate::device::Place;
use crate::{State, Tensor};

/// What kind of thing a fact states.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Aspect {
    /// A length, a variant or a map's key.
    Structure,
    /// A host value.
    Value,
    /// A tensor's type.
    Tensor,
    /// Which `State` one is.
    Identity,
}

impl Aspect {
    /// What a compiled model cannot change.
    pub const HOST: &[Self] = &[Self::Structure, Self::Value, Self::Identity];
    /// What is in a cache's key.
    pub const ALL: &[Self] = &[Self::Structure, Self::Value, Self::Tensor];
}

struct Fact {
    path: String,
    aspect: Aspect,
    text: String,
    key: Key,
}

/// The facts about some trees, in order.
#[derive(Default)]
pub(crate) struct Outline(Vec<Fact>);

/// Where two outlines first disagree. Displays as `from .. to ..`.
pub(crate) struct Difference<'a> {
    pub path: &'a str,
    pub aspect: Aspect,
    pub before: &'a str,
    pub after: &'a str,
}

impl Outline {
    /// The outline of `tree`, whose paths start with `name`.
    pub fn of(name: &str, tree: &dyn Walk, reach: Reach) -> Self {
        let mut recorder = Recorder { path: name.into(), reach, facts: Vec::new() };
        tree.walk(&mut recorder);
        Self(recorder.facts)
    }

    /// The first difference in `aspects`, which must include the structure, from trees of the
    /// same types.
    pub fn difference<'a>(&'a self, after: &'a Self, aspects: &[Aspect]) -> Option<Difference<'a>> {
        let facts = |of: &'a Self| of.0.iter().filter(|fact| aspects.contains(&fact.aspect));
        let (a, b) = facts(self).zip(facts(after)).find(|(a, b)| !a.key.equals(&b.key))?;
        Some(Difference { path: &a.path, aspect: a.aspect, before: &a.text, after: &b.text })
    }

    /// The path of each tensor.
    pub fn tensor_paths(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter(|fact| fact.aspect == Aspect::Tensor).map(|fact| &*fact.path)
    }
}

impl FromIterator<Outline> for Outline {
    fn from_iter<I: IntoIterator<Item = Self>>(outlines: I) -> Self {
        Self(outlines.into_iter().flat_map(|outline| outline.0).collect())
    }
}

impl fmt::Display for Difference<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let after = if self.before == self.after { "another" } else { self.after };
        write!(f, "from {} to {after}", self.before)
    }
}

struct Recorder {
    path: String,
    reach: Reach,
    facts: Vec<Fact>,
}

impl<'a> Visitor<'a> for Recorder {
    fn tensor(&mut self, tensor: &'a Tensor) {
        let gpu = tensor.place().filter(|&place| place != Place::Cpu);
        let on = gpu.map(|gpu| format!(" on {gpu}")).unwrap_or_default();
        let text = format!("{}{}{on}", if tensor.is_weak() { "weak " } else { "" }, tensor.ty());
        let (path, mut probe) = (self.path.clone(), Probe::default());
        probe.tensor(tensor);
        self.facts.push(Fact { path, aspect: Aspect::Tensor, text, key: probe.keep() });
    }

    fn state(&mut self, state: &'a State) {
        if self.reach == Reach::Leaves {
            return;
        }
        let created = state.is_created();
        let existence = if created { "a `State`" } else { "an empty `State`" };
        for (aspect, word, text) in [
            (Aspect::Structure, created.into(), existence),
            (Aspect::Identity, state.cell.address() as u64, "one `State`"),
        ] {
            let (path, mut probe) = (self.path.clone(), Probe::default());
            probe.words.push(word);
            self.facts.push(Fact { path, aspect, text: text.into(), key: probe.keep() });
        }
    }

    fn host(&mut self, host: Host<'a>) {
        let (aspect, text) = match host {
            Host::Length(length) => (Aspect::Structure, format!("length {length}")),
            Host::Variant(_, name) => (Aspect::Structure, format!("`{name}`")),
            Host::Key(_, key) => (Aspect::Structure, format!("the key `{key}`")),
            Host::Bits(_, value) => (Aspect::Value, format!("{value:?}")),
            Host::Text(text) => (Aspect::Value, format!("{text:?}")),
            Host::Skipped(..) if self.reach == Reach::Leaves => return,
            Host::Skipped(..) => (Aspect::Value, "one value".into()),
        };
        let path = match host {
            Host::Skipped(name, _) => Step::Skipped(name).after(&self.path),
            _ => self.path.clone(),
        };
        let mut probe = Probe::default();
        probe.host(host);
        self.facts.push(Fact { path, aspect, text, key: probe.keep() });
    }

    fn child(&mut self, step: Step<'a>, child: &'a dyn Walk) {
        if step.is_within(self.reach) {
            let path = step.after(&self.path);
            let parent = std::mem::replace(&mut self.path, path);
            child.walk(self);
            self.path = parent;
        }
    }
}
