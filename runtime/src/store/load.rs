//! Matching a file's entries with a tree's tensors, and then moving the values across.

use std::collections::{BTreeMap, BTreeSet};

use super::weights::Stored;
use super::{FileError, FileProblem, Weights, format};
use crate::device::Here;
use crate::error::refuse;
use crate::tree::entries::{Entry, Role, assign, entries};
use crate::tree::walk::{Walk, extensible};
use crate::{Tensor, pattern, trace};

#[track_caller]
pub(super) fn load(file: &mut Weights, tree: &mut dyn Walk) -> Result<(), FileError> {
    if trace::is_active() {
        refuse("`load` would run only while this code is traced; call it before the model");
    }
    let (entries, _here) = (entries(tree), Here::of(tree));
    let additions = check(file, tree, &entries).map_err(|problem| file.error(problem))?;

    let mut values = Vec::new();
    for entry in &entries {
        let stored = file.entries.contains_key(&entry.path).then(|| file.read(&entry.path));
        values.push(stored.transpose()?.map(|value| convert(value, entry)));
    }
    let mut extensions = Vec::new();
    for names in additions {
        let read = |(path, name): (String, String)| Ok((path, file.read(&name)?));
        extensions.push(names.into_iter().map(read).collect::<Result<_, FileError>>()?);
    }

    // Nothing can fail from here on, so the tree changes wholly or not at all.
    assign(tree, values);
    for ((_, part), leaves) in extensible(tree).into_iter().zip(extensions) {
        part.extend(leaves);
    }
    Ok(())
}

/// The leaves that one extensible part of a tree gains: by path within it, the entry's name.
type Additions = BTreeMap<String, String>;

/// Finds all that is wrong, from the header alone. Returns what each extensible part gains.
fn check(
    file: &Weights,
    tree: &dyn Walk,
    entries: &[Entry],
) -> Result<Vec<Additions>, FileProblem> {
    let (mut wanted, mut misshapen) = (BTreeSet::new(), Vec::new());
    for entry in entries {
        let path = &entry.path;
        if !wanted.insert(path.clone()) {
            return Err(FileProblem::Request(format!("two tensors have the path {path:?}")));
        }
        let problem = file.entries.get(path).and_then(|stored| misfit(stored, entry));
        misshapen.extend(problem.map(|problem| (path.clone(), problem)));
    }

    let (mut additions, mut companions) = (Vec::new(), Vec::new());
    for (path, part) in extensible(tree) {
        let prefix = if path.is_empty() { path } else { path + "." };
        let mut added = Additions::new();
        for name in file.names().filter(|&name| !wanted.contains(name)) {
            let Some(inner) = name.strip_prefix(&prefix) else { continue };
            if let Some(group) = part.group(inner) {
                companions.extend(group.iter().map(|member| format!("{prefix}{member}")));
                added.insert(inner.into(), name.into());
            }
        }
        additions.push(added);
    }
    wanted.extend(companions);

    let idle = |pattern: &&String| !wanted.iter().any(|path| pattern::matches(pattern, path));
    if let Some(pattern) = file.optional.iter().find(idle) {
        let paths = pattern::examples(wanted.iter().map(String::as_str));
        let message = format!("no path in the tree matches `{pattern}`; the paths are {paths}");
        return Err(FileProblem::Request(message));
    }
    let optional = |path: &str| file.optional.iter().any(|pattern| pattern::matches(pattern, path));
    let absent = wanted.iter().filter(|&path| !file.entries.contains_key(path) && !optional(path));
    let missing: Vec<_> = absent.cloned().collect();
    let extra: Vec<_> =
        file.names().filter(|&name| !wanted.contains(name)).map(String::from).collect();
    if missing.is_empty() && extra.is_empty() && misshapen.is_empty() {
        return Ok(additions);
    }
    Err(FileProblem::Mismatch { missing, extra, misshapen })
}

/// Why `stored` cannot be the value of `entry`, if it cannot.
fn misfit(stored: &Stored, entry: &Entry) -> Option<String> {
    let (dtype, shape) = (format::dtype(&stored.info), stored.shape());
    let is_float = dtype.is_some_and(|dtype| dtype.is_float());
    let wanted = match entry.value() {
        Some(old) => {
            let converts = is_float && old.dtype().is_float();
            let fits = old.shape() == shape && (converts || dtype == Some(old.dtype()));
            (!fits).then(|| old.ty().to_string())
        }
        None if entry.role() == Role::State => dtype.is_none().then(|| "a `State`".into()),
        None => (!is_float).then(|| "a `Param`, which holds floats".into()),
    }?;
    let dtype = stored.info.dtype.to_string().to_lowercase();
    Some(format!("is {dtype}{shape:?} in the file, but {wanted} in the tree"))
}

/// `value` in the element type that `entry` has, or that has been chosen for it.
fn convert(value: Tensor, entry: &Entry) -> Tensor {
    let value = entry.place().map_or_else(|| value.clone(), |place| value.moved(place));
    match entry.value() {
        // A plain number has no element type yet. Training may have given it the file's.
        Some(old) if old.is_weak() => {
            let weak = value.dtype() == old.dtype();
            value.with_weak(weak)
        }
        _ => value.cast(entry.dtype().unwrap_or(value.dtype())),
    }
}
