//! Writing a tree's tensors under their paths.

use std::collections::BTreeMap;
use std::path::Path;

use tracewright_backend::Array;

use super::{FileError, FileProblem, atomic, format};
use crate::tree::entries::entries;
use crate::tree::walk::Walk;

#[track_caller]
pub(crate) fn save(tree: &dyn Walk, path: &Path) -> Result<(), FileError> {
    let fail = |problem| FileError::new(path, problem);
    let (mut arrays, mut uncreated) = (BTreeMap::new(), Vec::new());
    for entry in entries(tree) {
        let name = &entry.path;
        if arrays.contains_key(name) {
            return Err(fail(taken(name)));
        }
        match entry.value() {
            Some(value) => _ = arrays.insert(entry.path, value.to_host("save")),
            None => uncreated.push(entry.path),
        }
    }
    if !uncreated.is_empty() {
        return Err(fail(FileProblem::Uncreated(uncreated)));
    }
    write(path, &arrays, [])
}

/// Replaces the file with one that has these entries, and `notes` as its metadata.
pub(crate) fn write(
    path: &Path,
    arrays: &BTreeMap<String, Array>,
    notes: impl IntoIterator<Item = (&'static str, String)>,
) -> Result<(), FileError> {
    let notes = notes.into_iter().map(|(key, text)| (key.into(), text)).collect();
    let written = match arrays.contains_key(format::RESERVED) {
        true => Err(taken(format::RESERVED)),
        false => atomic::replace(path, |out| format::write(out, arrays, notes)).map_err(Into::into),
    };
    written.map_err(|problem| FileError::new(path, problem))
}

fn taken(name: &str) -> FileProblem {
    FileProblem::Request(format!("the name {name:?} is taken; rename the field or the key"))
}
