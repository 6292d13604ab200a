//! The Adam optimiser.

use std::panic::Location;

use tracewright_backend::Array;
use tracewright_graph::{Error, ErrorKind, Origin, Scalar, Type};

use crate::error::OrRaise;
use crate::model::{Mutable, Shared, Signature, call_on_owned};
use crate::tree::walk::{self, Reach, Walk};
use crate::tree::{Deferred, check_alike, is_float};
use crate::{DType, Tensor, Tree, trace};

/// Adam (Kingma and Ba, 2015), with PyTorch's defaults and update rule.
///
/// It trains every float leaf of one tree, and creates its moments when it first sees that tree.
/// Inside a model, the forward pass, the backward pass and the update become one plan.
///
/// ```
/// use tracewright::prelude::*;
///
/// #[model]
/// fn step(w: &mut Tensor, adam: &mut Adam, target: &Tensor) -> Tensor {
///     adam.minimize(w, |w| (w - target).powi(2).sum())
/// }
///
/// let (mut w, mut adam) = (Tensor::zeros([2]), Adam::new(0.1));
/// for _ in 0..200 {
///     step(&mut w, &mut adam, &Tensor::ones([2]));
/// }
/// assert!(w.to_vec::<f32>().iter().all(|w| (w - 1.0).abs() < 1e-3));
/// ```
#[derive(Clone, Tree)]
pub struct Adam {
    // These two are tensors so that changing them does not compile the step again.
    learning_rate: Tensor,
    steps: Tensor,
    betas: (f64, f64),
    epsilon: f64,
    /// One for each float leaf.
    moments: Deferred<Vec<Moments>>,
}

/// Moving averages of a gradient and of its square.
#[derive(Clone, Tree)]
struct Moments {
    first: Tensor,
    second: Tensor,
}

impl Adam {
    /// An optimiser with betas of 0.9 and 0.999, and an epsilon of 1e-8.
    ///
    /// # Panics
    /// If `learning_rate` is negative or not finite.
    #[track_caller]
    pub fn new(learning_rate: f64) -> Self {
        Self {
            learning_rate: Tensor::from(checked("learning rate", learning_rate, f64::INFINITY)),
            steps: zeros(&Type::scalar(DType::I64)),
            betas: (0.9, 0.999),
            epsilon: 1e-8,
            moments: Deferred::new(),
        }
    }

    /// Sets how much of the gradient's average, and of its square's, each step keeps.
    ///
    /// # Panics
    /// Unless both are in `0.0..1.0`.
    #[must_use]
    #[track_caller]
    pub fn betas(self, first: f64, second: f64) -> Self {
        Self { betas: (checked("beta", first, 1.0), checked("beta", second, 1.0)), ..self }
    }

    /// Sets the term that keeps the denominator from zero.
    ///
    /// # Panics
    /// If `epsilon` is negative or not finite.
    #[must_use]
    #[track_caller]
    pub fn epsilon(self, epsilon: f64) -> Self {
        Self { epsilon: checked("epsilon", epsilon, f64::INFINITY), ..self }
    }

    /// Changes the learning rate of later steps, which are not compiled again.
    ///
    /// # Panics
    /// If `learning_rate` is negative or not finite.
    #[track_caller]
    pub fn set_learning_rate(&mut self, learning_rate: f64) {
        self.learning_rate = Tensor::from(checked("learning rate", learning_rate, f64::INFINITY));
    }

    /// Takes one step down `loss`, and returns what `loss` gave before the step. As for
    /// [`grad`](crate::grad), that is a float scalar or a tuple that starts with one.
    #[track_caller]
    pub fn minimize<T: Tree, Y: Tree>(&mut self, parameters: &mut T, loss: impl Fn(&T) -> Y) -> Y {
        let caller = Location::caller();
        let (value, gradients) = crate::nn::Mode::Training
            .by_default(|| crate::transform::value_and_grad_at(caller, loss, parameters));
        self.update(parameters, &gradients);
        value
    }

    /// Takes one step with `gradients` that are already known.
    #[track_caller]
    pub fn update<T: Tree>(&mut self, parameters: &mut T, gradients: &T) {
        let location = Some(Location::caller());
        let names = &["self", "parameters", "gradients"];
        let signature = Signature { owner: Some("Adam"), name: "update", parameters: names };
        let arguments = (Mutable(self), (Mutable(parameters), Shared(gradients)));
        call_on_owned(&signature, arguments, |(adam, (parameters, gradients))| {
            let origin = Origin { location, ..trace::origin() };
            adam.step(parameters, gradients).map_err(|error| error.at(&origin)).or_raise();
        });
    }

    fn step(&mut self, parameters: &mut dyn Walk, gradients: &dyn Walk) -> Result<(), Error> {
        let floats = pair_floats(parameters, gradients)?;
        let fresh = |(_, gradient): &(String, Tensor)| Moments {
            first: zeros(gradient.ty()),
            second: zeros(gradient.ty()),
        };
        let moments = self.moments.get_or_create(|| floats.iter().map(fresh).collect());
        check_moments(moments, &floats)?;

        self.steps += 1;
        let (steps, (beta1, beta2)) = (self.steps.cast(DType::F64), self.betas);
        let correction = |beta: f64| -(&steps * beta.ln()).exp_m1();
        // Both bias corrections are folded into two scalars, weak so that they suit any leaf.
        let root = correction(beta2).sqrt();
        let rate =
            (self.learning_rate.cast(DType::F64) * &root / correction(beta1)).with_weak(true);
        let epsilon = (root * self.epsilon).with_weak(true);

        let mut changes = floats.iter().zip(moments).map(|((_, g), Moments { first, second })| {
            *first = &*first * beta1 + g * (1.0 - beta1);
            *second = &*second * beta2 + g * g * (1.0 - beta2);
            &rate * &*first / (second.sqrt() + &epsilon)
        });
        parameters.walk_mut(Reach::Leaves, &mut |leaf| {
            if is_float(leaf) {
                let change = changes.next().expect("a gradient for each float leaf");
                *leaf = (&*leaf - change).with_weak(leaf.is_weak());
            }
        });
        Ok(())
    }
}

#[track_caller]
fn checked(name: &str, value: f64, end: f64) -> f64 {
    assert!((0.0..end).contains(&value), "Adam's {name} must be in 0..{end}, but is {value}");
    value
}

/// Zeros that have values even inside a trace.
fn zeros(ty: &Type) -> Tensor {
    Tensor::from_array(Array::full(Scalar::Int(0), ty).or_raise())
}

fn mismatch(path: &str, wanted: &Type, given: &Type, what: &str) -> Error {
    let kind = if wanted.shape == given.shape { ErrorKind::DType } else { ErrorKind::Shape };
    let name = if path.is_empty() { String::new() } else { format!(" `{path}`") };
    Error::new(kind, format!("the parameter{name} is {wanted}, but {what} {given}"))
}

/// The path and the gradient of each float parameter, in the parameter's type.
fn pair_floats(
    parameters: &dyn Walk,
    gradients: &dyn Walk,
) -> Result<Vec<(String, Tensor)>, Error> {
    check_alike("update", parameters, gradients)?;
    let pairs =
        walk::with_paths(parameters).into_iter().zip(walk::tensors(gradients, Reach::Leaves));
    let pair = |((path, parameter), gradient): ((String, &Tensor), Tensor)| {
        let wanted = parameter.ty();
        let adopts = gradient.is_weak() && gradient.ty().shape == wanted.shape;
        if adopts || gradient.ty() == wanted {
            return Ok((path, gradient.cast(wanted.dtype)));
        }
        Err(mismatch(&path, wanted, gradient.ty(), "its gradient is"))
    };
    pairs.filter(|((_, parameter), _)| is_float(parameter)).map(pair).collect()
}

fn check_moments(moments: &[Moments], floats: &[(String, Tensor)]) -> Result<(), Error> {
    if moments.len() != floats.len() {
        let message = format!(
            "this `Adam` has been training {} tensors, but got {}; use one optimiser for each tree",
            moments.len(),
            floats.len()
        );
        return Err(Error::new(ErrorKind::Shape, message));
    }
    let differs = |(moments, (_, g)): &(&Moments, &(String, Tensor))| moments.first.ty() != g.ty();
    match moments.iter().zip(floats).find(differs) {
        Some((moments, (path, g))) => {
            Err(mismatch(path, g.ty(), moments.first.ty(), "this `Adam` has been training it as"))
        }
        None => Ok(()),
    }
}
