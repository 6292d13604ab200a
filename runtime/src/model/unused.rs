//! Noticing an input or a parameter that a model never uses.
//!
//! A traced tensor counts as used once an operation takes it, or its shape or element type is read.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::sync::{Mutex, PoisonError};

use crate::Tensor;
use crate::tree::entries::{self, Role};
use crate::tree::is_float;
use crate::tree::walk::{Reach, Walk};

/// What a trace made of one tree.
pub(crate) struct Usage {
    /// The paths of the float tensors and parameters that it never used, and that are not frozen.
    pub floats: Vec<String>,
    /// Whether the tree has such tensors or integers, and it used nothing in the tree at all.
    pub ignored: bool,
}

impl Usage {
    /// `used` says, for each tensor of `tree` within `reach`, whether its stand-in was used. Paths
    /// start with `name`.
    pub fn of(
        name: &str,
        tree: &dyn Walk,
        reach: Reach,
        used: &mut dyn Iterator<Item = bool>,
    ) -> Self {
        let (mut floats, mut idle, mut busy) = (Vec::new(), false, false);
        for entry in entries::within(tree, reach) {
            let (role, value) = (entry.role(), entry.value());
            if role == Role::State || value.is_some() && used.next().unwrap_or(true) {
                busy = true;
            } else if role == Role::Trained {
                idle = true;
                let dot = if name.is_empty() || entry.path.is_empty() { "" } else { "." };
                floats.extend(
                    value
                        .as_ref()
                        .is_none_or(is_float)
                        .then(|| format!("{name}{dot}{}", entry.path)),
                );
            }
        }
        Self { floats, ignored: idle && !busy }
    }
}

/// Warns, once, that the loss whose gradient `caller` takes ignores part of `x`. `inputs` stood for
/// its leaves.
pub(crate) fn warn_of_loss(caller: &dyn Display, x: &dyn Walk, inputs: &[Tensor]) {
    let paths = Usage::of("", x, Reach::Leaves, &mut inputs.iter().map(Tensor::was_used)).floats;
    let remedy = "`freeze` a parameter that is not meant to be trained";
    warn(&format_args!("the loss at {caller}"), &paths, remedy);
}

/// Warns, once, that `user` never uses the tensors at `paths`, if there are any.
pub(super) fn warn(user: &dyn Display, paths: &[String], remedy: &str) {
    const LISTED: usize = 4;
    static GIVEN: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if paths.is_empty() {
        return;
    }
    let quoted =
        |path: &String| if path.is_empty() { "its argument".into() } else { format!("`{path}`") };
    let mut names: Vec<String> = paths.iter().take(LISTED).map(quoted).collect();
    names.extend((paths.len() > LISTED).then(|| format!("and {} more", paths.len() - LISTED)));
    let warning = format!("warning: {user} never uses {}; {remedy}", names.join(", "));
    if GIVEN.lock().unwrap_or_else(PoisonError::into_inner).insert(warning.clone()) {
        eprintln!("{warning}");
    }
}
