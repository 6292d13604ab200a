//! Writing a tree's tensors under their paths.

use std::collections::BTreeMap;
use std::path::Path;

use super::{FileError, FileProblem, atomic, format};
use crate::tree::entries::entries;
use crate::tree::walk::Walk;

#[track_caller]
pub(crate) fn save(tree: &dyn Walk, path: &Path) -> Result<(), FileError> {
    let fail = |problem| FileError::new(path, problem);
    let (mut arrays, mut uncreated) = (BTreeMap::new(), Vec::new());
    for entry in entries(tree) {
        let name = &entry.path;
        if name == format::RESERVED || arrays.contains_key(name) {
            let message = format!("the name {name:?} is taken; rename the field or the key");
            return Err(fail(FileProblem::Request(message)));
        }
        match entry.value() {
            Some(value) => _ = arrays.insert(entry.path, value.to_host("save")),
            None => uncreated.push(entry.path),
        }
    }
    if !uncreated.is_empty() {
        return Err(fail(FileProblem::Uncreated(uncreated)));
    }
    atomic::replace(path, |out| format::write(out, &arrays)).map_err(|error| fail(error.into()))
}
