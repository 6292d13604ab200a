//! A file's entries, and the changes that fit them to a tree.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use safetensors::tensor::TensorInfo;
use tracewright_backend::Array;

use super::format::Reader;
use super::{FileError, FileProblem, load};
use crate::{Tensor, Tree, pattern};

/// A safetensors file whose entries can be renamed, skipped and transposed before they are loaded.
///
/// Each change sees the names that the ones before it left. A *pattern* is a name, or the start of
/// one up to a dot, in which `*` stands for any text. A change that applies to no entry is an error.
///
/// ```
/// use std::collections::BTreeMap;
/// use tracewright::prelude::*;
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("theirs.safetensors");
/// BTreeMap::from([("net.0", Tensor::ones([3, 2])), ("mask", Tensor::ones([9]))]).save(&path)?;
///
/// let mut ours = vec![Tensor::zeros([2, 3])];
/// Weights::open(&path)?.skip("mask")?.rename("net.", "")?.transpose("0")?.load_into(&mut ours)?;
/// assert_eq!(ours[0].sum().item::<f32>(), 6.0);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct Weights {
    path: PathBuf,
    reader: Reader,
    pub(super) entries: BTreeMap<String, Stored>,
    /// Patterns for the leaves that need no entry.
    pub(super) optional: Vec<String>,
}

#[derive(Debug)]
pub(super) struct Stored {
    pub info: TensorInfo,
    transposed: bool,
}

impl Stored {
    /// Its shape as it will be loaded.
    pub fn shape(&self) -> Vec<usize> {
        let mut shape = self.info.shape.clone();
        if self.transposed {
            shape.reverse();
        }
        shape
    }
}

impl Weights {
    /// Reads and checks the file's header. An entry's values are read only when they are needed.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let path = path.as_ref();
        let opened = File::open(path).map_err(FileProblem::Io).and_then(Reader::open);
        let (reader, infos) = opened.map_err(|problem| FileError::new(path, problem))?;
        let entry = |(name, info)| (name, Stored { info, transposed: false });
        let entries = infos.into_iter().map(entry).collect();
        Ok(Self { path: path.into(), reader, entries, optional: Vec::new() })
    }

    /// The entries' names, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().map(String::as_str)
    }

    /// The values of the entry called `name`.
    pub fn read(&mut self, name: &str) -> Result<Tensor, FileError> {
        let Some(entry) = self.entries.get(name) else { return Err(self.no_entry("is", name)) };
        let tensor = self.reader.read(name, &entry.info).map_err(|problem| self.error(problem))?;
        if !entry.transposed {
            return Ok(tensor.made_here());
        }
        // A transpose is only a view, which a model would copy into row-major order on every call.
        let view = tensor.t().to_array("read");
        let copy = Array::from_bytes(view.to_bytes(), view.ty()).map_err(io::Error::other);
        copy.map(|copy| Tensor::from_array(copy).made_here())
            .map_err(|error| self.error(error.into()))
    }

    /// Replaces the first `from` in each name with `to`. Both are plain text, and an empty `from`
    /// adds a prefix.
    pub fn rename(self, from: &str, to: &str) -> Result<Self, FileError> {
        if !self.names().any(|name| name.contains(from)) {
            return Err(self.no_entry("contains", from));
        }
        self.rename_with(|name| name.replacen(from, to, 1))
    }

    /// Gives each entry the name that `rename` returns for it.
    pub fn rename_with(
        mut self,
        mut rename: impl FnMut(&str) -> String,
    ) -> Result<Self, FileError> {
        for (old, entry) in std::mem::take(&mut self.entries) {
            let new = rename(&old);
            if self.entries.contains_key(&new) {
                let message = format!("{old:?} and another entry would both be called {new:?}");
                return Err(self.error(FileProblem::Request(message)));
            }
            self.entries.insert(new, entry);
        }
        Ok(self)
    }

    /// Leaves out the entries that `pattern` matches.
    pub fn skip(mut self, pattern: &str) -> Result<Self, FileError> {
        self.check_matches(pattern)?;
        self.entries.retain(|name, _| !pattern::matches(pattern, name));
        Ok(self)
    }

    /// Transposes the entries that `pattern` matches, which must be matrices.
    pub fn transpose(mut self, pattern: &str) -> Result<Self, FileError> {
        self.check_matches(pattern)?;
        for (name, entry) in self.entries.iter_mut() {
            if !pattern::matches(pattern, name) {
                continue;
            }
            if entry.info.shape.len() != 2 {
                let message = format!("cannot transpose {name:?}, of shape {:?}", entry.info.shape);
                return Err(FileError::new(&self.path, FileProblem::Request(message)));
            }
            entry.transposed ^= true;
        }
        Ok(self)
    }

    /// Lets the leaves that `pattern` matches have no entry. Such a leaf stays as it is.
    #[must_use]
    pub fn allow_missing(mut self, pattern: &str) -> Self {
        self.optional.push(pattern.into());
        self
    }

    /// Loads the entries as [`Tree::load`] does.
    #[track_caller]
    pub fn load_into<T: Tree>(mut self, tree: &mut T) -> Result<(), FileError> {
        load::load(&mut self, tree)
    }

    /// What the file's metadata has under `key`.
    pub(crate) fn note(&self, key: &str) -> Option<&str> {
        self.reader.notes.get(key).map(String::as_str)
    }

    fn check_matches(&self, pattern: &str) -> Result<(), FileError> {
        let matches = self.names().any(|name| pattern::matches(pattern, name));
        if matches { Ok(()) } else { Err(self.no_entry("matches", pattern)) }
    }

    fn no_entry(&self, verb: &str, text: &str) -> FileError {
        let names = pattern::examples(self.names());
        self.error(FileProblem::Request(format!("no name {verb} `{text}`; the names are {names}")))
    }

    pub(super) fn error(&self, problem: FileProblem) -> FileError {
        FileError::new(&self.path, problem)
    }
}
