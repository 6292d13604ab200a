//! What can go wrong with a file.

use std::path::{Path, PathBuf};
use std::{fmt, io};

/// Why a file could not be saved or loaded.
pub struct FileError {
    path: PathBuf,
    problem: FileProblem,
}

/// The cause of a [`FileError`].
#[derive(Debug)]
#[non_exhaustive]
pub enum FileProblem {
    /// The system could not read or write the file.
    Io(io::Error),
    /// The file is not in the safetensors format, is cut short, or contradicts itself.
    Malformed(String),
    /// The file holds no graph, or one that is malformed, too large or from a later release.
    Graph(String),
    /// What was asked cannot be done: a pattern matches no entry, two entries would share a name,
    /// or an entry has an element type that tensors lack.
    Request(String),
    /// The paths of the parameters and states that have no value to save yet.
    Uncreated(Vec<String>),
    /// The file's entries are not the tree's leaves.
    Mismatch {
        /// The paths of the leaves that have no entry.
        missing: Vec<String>,
        /// The names of the entries that have no leaf.
        extra: Vec<String>,
        /// The name of each entry that does not fit its leaf, and how the two differ.
        misshapen: Vec<(String, String)>,
    },
}

impl FileError {
    pub(crate) fn new(path: &Path, problem: FileProblem) -> Self {
        Self { path: path.into(), problem }
    }

    /// The file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What went wrong.
    pub fn problem(&self) -> &FileProblem {
        &self.problem
    }
}

impl From<io::Error> for FileProblem {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl fmt::Display for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.path.display())?;
        match &self.problem {
            FileProblem::Io(error) => error.fmt(f),
            FileProblem::Malformed(reason) => write!(f, "not a valid safetensors file: {reason}"),
            FileProblem::Graph(reason) => write!(f, "cannot open a graph: {reason}"),
            FileProblem::Request(reason) => f.write_str(reason),
            FileProblem::Uncreated(paths) => {
                f.write_str("some tensors do not exist yet; call the model once, then save")?;
                paths.iter().try_for_each(|path| write!(f, "\n  not created: {path:?}"))
            }
            FileProblem::Mismatch { missing, extra, misshapen } => {
                f.write_str("the entries do not fit the tree; `Weights` can rename and skip them")?;
                missing.iter().try_for_each(|path| write!(f, "\n  missing: {path:?}"))?;
                extra.iter().try_for_each(|name| write!(f, "\n  extra: {name:?}"))?;
                misshapen
                    .iter()
                    .try_for_each(|(name, how)| write!(f, "\n  misshapen: {name:?} {how}"))
            }
        }
    }
}

// `unwrap` and a `main` that returns `Err` print this form, so it is the readable one.
impl fmt::Debug for FileError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for FileError {}
