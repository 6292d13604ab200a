//! Trees: anything made of tensors and host values.

mod deferred;
pub(crate) mod entries;
mod erased;
mod key;
mod outline;
mod param;
mod skipped;
mod standard;
mod state;
mod summary;
pub(crate) mod walk;

use std::path::Path;

use tracewright_graph::{Error, ErrorKind, Op};

pub(crate) use deferred::Deferred;
pub use erased::{AnyTree, Referent};
pub(crate) use key::{Key, Probe};
pub(crate) use outline::{Aspect, Outline};
pub use param::Param;
pub use skipped::{Skipped, SkippedValue};
pub(crate) use standard::walk_option;
pub use state::State;
pub use summary::summary;
use walk::{Reach, Walk};

use crate::device::Here;
use crate::error::{OrRaise, raise};
use crate::{DType, Device, FileError, Tensor, Weights, store};

/// Anything made of tensors, its *leaves*, and of host values such as numbers and strings.
///
/// Models take and return trees, and a gradient has the type of the tree that it is for. Tuples,
/// arrays, `Vec`, `Option`, `Box` and maps of trees are trees, and so are structs and enums that
/// derive this trait.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[derive(Tree)]
/// struct Layer {
///     #[tree(rename = "weight")]
///     w: Tensor,
///     #[tree(skip)]
///     mask: Tensor,
///     stride: usize,
/// }
///
/// let layer = Layer { w: Tensor::from([3.0, 4.0]), mask: Tensor::ones([2]), stride: 1 };
/// let layers = vec![layer.map(|w| w * 2.0)];
/// assert_eq!(layers.leaves()[0].0, "0.weight");
/// assert_eq!(layers.norm().item::<f64>(), 10.0);
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a `Tree`",
    note = "add `#[derive(Tree)]` to your own type, or mark a field that is no tree `#[tree(skip)]`"
)]
pub trait Tree: Walk + Sized + Send + Sync + 'static {
    /// An equal tree. It is separate from `Clone` so that a copy for tracing can stay tied to its
    /// original.
    #[doc(hidden)]
    #[must_use]
    fn duplicate(&self) -> Self;

    /// Each leaf with its path, such as `layers.0.weight`. Fields come in the order of their
    /// declaration, and a map's entries in the order of their keys.
    fn leaves(&self) -> Vec<(String, &Tensor)> {
        walk::with_paths(self)
    }

    /// This tree with `f(leaf)` in place of each leaf.
    #[must_use]
    fn map(&self, mut f: impl FnMut(&Tensor) -> Tensor) -> Self {
        let mut tree = self.duplicate();
        tree.walk_mut(Reach::Leaves, &mut |leaf| *leaf = f(leaf));
        tree
    }

    /// This tree with `f(leaf, other_leaf)` in place of each leaf. The two trees must have the
    /// same lengths, variants and keys.
    #[must_use]
    #[track_caller]
    fn zip_map(&self, other: &Self, mut f: impl FnMut(&Tensor, &Tensor) -> Tensor) -> Self {
        check_alike("zip_map", self, other).or_raise();
        let mut others = walk::tensors(other, Reach::Leaves).into_iter();
        self.map(|leaf| f(leaf, &others.next().expect("equal structures")))
    }

    /// The Euclidean norm of all the float leaves together.
    #[track_caller]
    fn norm(&self) -> Tensor {
        norm(self)
    }

    /// The float leaves' elements, in order, as one vector.
    #[track_caller]
    fn flatten(&self) -> Tensor {
        flatten(self)
    }

    /// The reverse of [`flatten`](Self::flatten): this tree, with the elements of `flat` in its
    /// float leaves.
    #[must_use]
    #[track_caller]
    fn unflatten(&self, flat: &Tensor) -> Self {
        let mut pieces = split(self, flat).into_iter();
        self.map(|leaf| if is_float(leaf) { pieces.next().expect("a piece") } else { leaf.clone() })
    }

    /// This tree with each float tensor converted to `dtype`. That includes skipped ones, which
    /// could no longer be combined with the others. Outside a model it also includes each [`Param`]
    /// that has yet to be created, and each [`State`], which gets f32 in place of a half type.
    #[must_use]
    fn cast(&self, dtype: DType) -> Self {
        let mut tree = self.duplicate();
        tree.walk_mut(Reach::All, &mut |tensor| {
            if is_float(tensor) {
                *tensor = Tensor::cast(tensor, dtype);
            }
        });
        entries::cast_rest(&tree, dtype);
        tree
    }

    /// The same tree with every tensor and state on `device`, where its parameters that have no
    /// value yet will be created too.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let device = "wgpu".parse().unwrap_or(Device::cpu());
    /// let (layer, x) = (Linear::new(4), Tensor::ones([2, 3])).to(device);
    /// assert_eq!(layer.forward(&x).device(), device);
    /// ```
    #[must_use]
    #[track_caller]
    fn to(&self, device: Device) -> Self {
        let mut tree = self.duplicate();
        tree.walk_mut(Reach::All, &mut |tensor| *tensor = Tensor::to(tensor, device));
        entries::move_rest(&tree, device);
        tree
    }

    /// Stops the training of every [`Param`] in this tree, and the updates of every [`State`].
    ///
    /// A frozen parameter's gradient is not computed, and is the plain number 0 in a gradient's
    /// tree. Optimisers leave it alone. It is an error if the tree has a plain float tensor.
    #[track_caller]
    fn freeze(&mut self) {
        entries::set_frozen(self, true);
    }

    /// Undoes [`freeze`](Self::freeze).
    fn unfreeze(&mut self) {
        entries::set_frozen(self, false);
    }

    /// Writes each leaf and each [`State`] to a safetensors file, under its path. Host values and
    /// skipped fields are left out. A [`Param`] or state that has no value yet is an error.
    ///
    /// The file is replaced in one step, once the new one is on the disk, so a crash at any moment
    /// leaves the old file or the new one.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("layer.safetensors");
    /// let trained = Linear::new(2);
    /// trained.forward(&Tensor::ones([3]));
    /// trained.save(&path)?;
    ///
    /// let mut fresh = Linear::new(2);
    /// fresh.load(&path)?;
    /// assert_eq!(fresh.flatten().to_vec::<f32>(), trained.flatten().to_vec::<f32>());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    fn save(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        store::save(self, path.as_ref())
    }

    /// Reads a safetensors file into this tree, and creates the parameters, states and optimiser's
    /// slots that it lacks. A float tensor that exists keeps its element type.
    ///
    /// If any entry is missing, extra or misshapen, the error names them all, and nothing changes.
    /// [`Weights`] can rename, skip and transpose entries first.
    #[track_caller]
    fn load(&mut self, path: impl AsRef<Path>) -> Result<(), FileError> {
        Weights::open(path)?.load_into(self)
    }
}

pub(crate) fn is_float(tensor: &Tensor) -> bool {
    tensor.ty().dtype.is_float()
}

/// Checks that the leaves of two trees of one type pair up.
pub(crate) fn check_alike(what: &str, a: &dyn Walk, b: &dyn Walk) -> Result<(), Error> {
    let [a, b] = [a, b].map(|tree| Outline::of("", tree, Reach::Leaves));
    if let Some(difference) = a.difference(&b, &[Aspect::Structure]) {
        let outline::Difference { path, before, after, .. } = difference;
        let place = if path.is_empty() { String::new() } else { format!(" at `{path}`") };
        let message =
            format!("`{what}` needs trees of one structure, but got {before} and {after}{place}");
        return Err(Error::new(ErrorKind::Shape, message));
    }
    Ok(())
}

fn floats(tree: &dyn Walk) -> Vec<Tensor> {
    walk::tensors(tree, Reach::Leaves).into_iter().filter(is_float).collect()
}

#[track_caller]
fn norm(tree: &dyn Walk) -> Tensor {
    let mut squares = Tensor::from(0.0);
    for leaf in floats(tree) {
        squares += (&leaf * &leaf).sum();
    }
    // The root's slope at zero is infinite, and the norm's gradient there is taken to be zero.
    let zero = squares.equal(0.0);
    zero.select(0.0, zero.select(1.0, &squares).sqrt())
}

#[track_caller]
fn flatten(tree: &dyn Walk) -> Tensor {
    let (leaves, _here) = (floats(tree), Here::of(tree));
    let strong = leaves.iter().find(|leaf| !leaf.is_weak());
    let dtype = strong.map_or(DType::F64, |leaf| leaf.ty().dtype);
    let mut pieces = Vec::new();
    for leaf in leaves {
        let leaf = if leaf.is_weak() { Tensor::cast(&leaf, dtype) } else { leaf };
        pieces.push(Tensor::apply(Op::Reshape([leaf.ty().shape.elements()].into()), &[&leaf]));
    }
    if pieces.is_empty() {
        return Tensor::zeros([0]);
    }
    Tensor::apply(Op::Concat(0), &pieces.iter().collect::<Vec<_>>())
}

/// Cuts `flat` into the shapes of the float leaves of `tree`.
#[track_caller]
fn split(tree: &dyn Walk, flat: &Tensor) -> Vec<Tensor> {
    let leaves = floats(tree);
    let total: usize = leaves.iter().map(|leaf| leaf.ty().shape.elements()).sum();
    if flat.ty().shape[..] != [total] {
        let message = format!("`unflatten` needs the shape [{total}], but got {}", flat.ty().shape);
        raise(Error::new(ErrorKind::Shape, message));
    }
    let (mut start, mut pieces) = (0, Vec::new());
    for leaf in &leaves {
        let shape = leaf.ty().shape.clone();
        let len = shape.elements();
        let piece = Tensor::apply(Op::Slice { axis: 0, start, len }, &[flat]);
        pieces.push(Tensor::apply(Op::Reshape(shape), &[&piece]));
        start += len;
    }
    pieces
}
