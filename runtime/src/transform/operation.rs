//! Operations that users define, with a kernel of their own.

use std::any::Any;
use std::sync::Arc;

use tracewright_backend::Array;
use tracewright_graph::{Error, ErrorKind, Host, Op, Routine, Type};

use super::call_with_rule;
use crate::error::refuse;
use crate::model::{Marked, Shared, Signature};
use crate::tree::walk::{self, Reach};
use crate::tree::{Key, Probe};
use crate::{DType, Device, Tensor, Tree, catch, trace};

/// An operation of your own. Its fields are its settings, and hold no tensors.
///
/// It works in models, loops and every transform. Its kernel runs on the CPU, on the calling thread,
/// and for one lane of a `vmap` at a time. It must give the same result for the same inputs.
///
/// ```
/// use tracewright::{Operation, prelude::*};
///
/// #[derive(Tree)]
/// struct CubeRoot;
///
/// impl Operation for CubeRoot {
///     const NAME: &str = "cube_root";
///
///     fn result(&self, inputs: &[(DType, &[usize])]) -> Result<(DType, Vec<usize>), String> {
///         match inputs {
///             [(DType::F64, shape)] => Ok((DType::F64, shape.to_vec())),
///             _ => Err("takes one tensor of f64".into()),
///         }
///     }
///
///     fn run(&self, inputs: &[Tensor]) -> Tensor {
///         let roots = inputs[0].to_vec().into_iter().map(f64::cbrt).collect();
///         Tensor::from_vec(roots, inputs[0].shape())
///     }
///
///     fn vjp(&self, _: &[Tensor], root: &Tensor, cotangent: &Tensor) -> Vec<Tensor> {
///         vec![cotangent / (3.0 * root * root)]
///     }
/// }
///
/// let slope = grad(|x| CubeRoot.apply([x]).sum(), &Tensor::from([8.0]));
/// assert_eq!(slope.to_vec::<f64>(), [1.0 / 12.0]);
/// ```
pub trait Operation: Tree {
    /// Its name in printed graphs and in errors.
    const NAME: &str;

    /// The element type and shape of the result for those of the inputs, or why they do not fit.
    fn result(&self, inputs: &[(DType, &[usize])]) -> Result<(DType, Vec<usize>), String>;

    /// The kernel. Its inputs have values.
    fn run(&self, inputs: &[Tensor]) -> Tensor;

    /// A gradient for each input, from the `cotangent` of the `result`. It is traced, and is
    /// differentiated in turn for `jvp` and higher derivatives. Those are an error if it applies this operation.
    fn vjp(&self, inputs: &[Tensor], result: &Tensor, cotangent: &Tensor) -> Vec<Tensor>;

    /// Runs the operation, or records it in a model.
    #[track_caller]
    fn apply(&self, inputs: impl IntoIterator<Item: Into<Tensor>>) -> Tensor {
        if !walk::tensors(self, Reach::All).is_empty() {
            refuse(format!(
                "`{}` has a tensor among its fields; pass that as an input",
                Self::NAME
            ));
        }
        let inputs = Vec::from_iter(inputs.into_iter().map(|x| x.into().with_weak(false)));
        let origin = trace::origin();
        let body = |(this, inputs): (&Self, &Vec<Tensor>)| {
            let mut probe = Probe::default();
            this.walk(&mut probe);
            let op =
                Op::Host(Host(Arc::new(Kernel { operation: this.duplicate(), key: probe.keep() })));
            trace::apply_at(origin.clone(), op, &Vec::from_iter(inputs))
        };
        call_with_rule(
            &Signature { owner: None, name: Self::NAME, parameters: &[] },
            (Shared(self), Shared(&inputs)),
            body,
            Marked { get: |(_, inputs)| inputs, set: |(_, inputs), new| *inputs = new },
            "vjp",
            |(this, inputs), result, cotangent| this.vjp(inputs, result, cotangent),
        )
    }
}

struct Kernel<O> {
    operation: O,
    /// Its settings.
    key: Key,
}

impl<O: Operation> Routine for Kernel<O> {
    fn name(&self) -> &'static str {
        O::NAME
    }

    fn infer(&self, args: &[&Type]) -> Result<Type, Error> {
        let result =
            self.operation.result(&Vec::from_iter(args.iter().map(|ty| (ty.dtype, &ty.shape[..]))));
        result.map(|(dtype, shape)| Type::new(dtype, &shape[..])).map_err(|problem| {
            let given = Vec::from_iter(args.iter().map(ToString::to_string)).join(" and ");
            Error::new(ErrorKind::Shape, format!("`{}` {problem}, but got {given}", O::NAME))
        })
    }

    fn run(&self, args: &[(&Type, &[u8])], ty: &Type) -> Result<Vec<u8>, Error> {
        let _untraced = trace::Suspension::start();
        let inputs =
            args.iter().map(|(ty, bytes)| Array::from_bytes(bytes, ty).map(Tensor::from_array));
        let inputs = inputs.collect::<Result<Vec<_>, _>>()?;
        let result = catch(|| Device::cpu().run(|| self.operation.run(&inputs)).to_host("run"))?;
        if result.ty() != ty {
            let message =
                format!("`{}` ran and gave {}, but its `result` says {ty}", O::NAME, result.ty());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        Ok(result.to_bytes())
    }

    fn is_identity(&self) -> bool {
        false
    }

    fn equals(&self, other: &dyn Any) -> bool {
        other.downcast_ref::<Self>().is_some_and(|other| self.key.equals(&other.key))
    }
}
