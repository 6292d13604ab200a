//! A loss and its gradient over flat slices, for samplers and optimisers.

use std::sync::Arc;
use std::{fmt, slice};

use tracewright_backend::{Access, Plan};
use tracewright_graph::{DType, Error, ErrorKind, Type, optimise};

use super::{tangents, value_and_grad};
use crate::device::{self, Here};
use crate::error::OrRaise;
use crate::model::bind_captures;
use crate::trace::{self, Capture, Recording, Region};
use crate::tree::is_float;
use crate::tree::walk::{self, Reach};
use crate::{Tensor, Tree};

/// A scalar function of a tree `X`, with its gradient, as a function of a slice of numbers.
///
/// The slice holds the elements of the float leaves, in the order of [`Tree::flatten`]. Clones share
/// one compiled plan, and any number of threads may evaluate it at once.
///
/// ```
/// use tracewright::prelude::*;
///
/// let p = (Tensor::from(0.0), Tensor::from([0.0, 0.0]));
/// let objective = Objective::new(&p, |(scale, x)| scale * x.square().sum());
/// let mut gradient = vec![0.0; objective.dim()];
/// assert_eq!(objective.eval(&[2.0, 3.0, 4.0], &mut gradient)?, 50.0);
/// assert_eq!(gradient, [25.0, 12.0, 16.0]);
/// assert_eq!(objective.unflatten(&gradient)?.1.to_vec::<f64>(), [12.0, 16.0]);
/// # Ok::<(), tracewright::Error>(())
/// ```
pub struct Objective<X> {
    like: Arc<X>,
    flat: Arc<Flat>,
}

/// A plan that reads a point and the captures, and overwrites a gradient and a value.
struct Flat {
    plan: Plan,
    captures: Vec<Capture>,
    dim: usize,
}

impl<X: Tree> Objective<X> {
    /// Traces and compiles `f` and its gradient, for trees with the types of `like`.
    ///
    /// `f` returns what [`grad`](crate::grad) needs. What it captures is fixed now, and so are the
    /// parts of `like` that are not float leaves.
    #[track_caller]
    pub fn new<Y: Tree>(like: &X, f: impl Fn(&X) -> Y) -> Self {
        let size = || {
            let floats = walk::tensors(like, Reach::Leaves).into_iter().filter(is_float);
            floats.map(|leaf| leaf.elements()).sum()
        };
        let (dim, _here) = (size(), Here::of(like));
        let region = Region::isolated();
        let [point, ..] = [dim, dim, 1].map(|len| region.input(Type::new(DType::F64, [len])));
        let x = tangents::unflatten_as(like, &point);
        let (y, gradient) = value_and_grad(&f, &x);
        if size() != dim {
            // `f` has created parameters, which a point must hold too.
            drop(region);
            return Self::new(like, f);
        }
        let gradient = tangents::dense(&gradient, &x);
        let value = walk::tensors(&y, Reach::All)[0].cast(DType::F64).unsqueeze(0);
        let recording = region.finish(&[gradient.cast(DType::F64).flatten(), value]);
        Self { like: Arc::new(like.duplicate()), flat: Arc::new(Flat::new(recording, dim)) }
    }

    /// The length of a point, and of a gradient.
    pub fn dim(&self) -> usize {
        self.flat.dim
    }

    /// The value at `point`. Writes the gradient there to `gradient`.
    ///
    /// # Errors
    /// If a slice's length is not [`dim`](Self::dim), or on a fault such as an index out of range.
    /// `gradient` is then unchanged. A value that is NaN or infinite is not an error.
    #[track_caller]
    pub fn eval(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
        self.flat.eval(point, gradient)
    }

    /// The tree that a point or a gradient stands for.
    ///
    /// # Errors
    /// If the slice's length is not [`dim`](Self::dim).
    #[track_caller]
    pub fn unflatten(&self, point: &[f64]) -> Result<X, Error> {
        self.flat.check_length("point", point)?;
        let _here = Here::of(&*self.like);
        Ok(tangents::unflatten_as(&*self.like, &Tensor::from(point)))
    }
}

impl Flat {
    #[track_caller]
    fn new(Recording { graph, mut captures }: Recording, dim: usize) -> Self {
        let mut access = vec![Access::Read, Access::Update, Access::Update];
        access.resize(graph.inputs().len(), Access::Read);
        let places = captures.iter().map(|capture| {
            if let Capture::Tensor(tensor) = capture { tensor.place() } else { None }
        });
        let place =
            device::common(places.chain([Some(device::current())])).expect("the current one");
        Capture::move_all(&mut captures, place);
        Self {
            plan: Plan::new(&optimise(&graph, place.processor()), &access, place).or_raise(),
            captures,
            dim,
        }
    }

    #[track_caller]
    fn eval(&self, point: &[f64], gradient: &mut [f64]) -> Result<f64, Error> {
        self.check_length("point", point)?;
        self.check_length("gradient", gradient)?;
        let mut value = 0.0;
        let mut call = self.plan.call();
        call.read_slice(point);
        call.update_slice(gradient);
        call.update_slice(slice::from_mut(&mut value));
        bind_captures(&mut call, &self.captures);
        call.run()?;
        Ok(value)
    }

    #[track_caller]
    fn check_length(&self, what: &str, values: &[f64]) -> Result<(), Error> {
        let (dim, len) = (self.dim, values.len());
        if len == dim {
            return Ok(());
        }
        let message = format!("the objective needs a {what} of length {dim}, but got {len}");
        Err(Error::new(ErrorKind::Shape, message).at(&trace::origin()))
    }
}

impl<X> Clone for Objective<X> {
    fn clone(&self) -> Self {
        Self { like: self.like.clone(), flat: self.flat.clone() }
    }
}

impl<X> fmt::Debug for Objective<X> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Objective").field("dim", &self.flat.dim).finish_non_exhaustive()
    }
}
