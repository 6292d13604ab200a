//! Burn's own tensors, and a model as one operation of Burn's autodiff.

use std::fmt;
use std::sync::Arc;

use burn::backend::autodiff::checkpoint::{base::Checkpointer, strategy::NoCheckpointing};
use burn::backend::autodiff::grads::Gradients;
use burn::backend::autodiff::ops::{Backward, Ops, OpsKind};
use burn::backend::tensor::FloatTensor;
use burn::backend::{
    Autodiff, BackendTensor, DispatchAutodiffContext, DispatchTensor, DispatchTensorKind, Flex,
};
use burn::tensor::kind::Basic;
use tracewright_backend::Array;
use tracewright_graph::ErrorKind;

use crate::error::{OrRaise, refuse};
use crate::tensor::fail;
use crate::{DType, Pullback, Tensor, vjp};

type Tracked = FloatTensor<Autodiff<Flex>>;

impl Tensor {
    /// The values of a tensor on Burn's `flex` device, which are shared and not copied. One whose
    /// gradient Burn tracks is an error: pass it to [`in_burn`], or `detach` it.
    #[track_caller]
    pub fn from_burn<const D: usize, K: Basic>(tensor: burn::Tensor<D, K>) -> Tensor {
        match on_flex(tensor.into_dispatch()) {
            BackendTensor::Autodiff(x) if x.is_tracked() => refuse(
                "Burn tracks this tensor's gradient, which would be lost; pass it to `in_burn`, or `detach` it",
            ),
            BackendTensor::Autodiff(x) => ours(x.into_primitive()),
            BackendTensor::Float(x) | BackendTensor::Int(x) | BackendTensor::Bool(x) => ours(x),
            BackendTensor::Quantized(_) => {
                fail(ErrorKind::DType, "a quantised tensor must be dequantised first".into())
            }
        }
    }

    /// The same values on Burn's `flex` device, shared if they are on the CPU. A scalar gets the shape `[1]`.
    #[track_caller]
    pub fn to_burn<const D: usize, K: Basic>(&self) -> burn::Tensor<D, K> {
        let x = self.for_burn::<D>();
        let kind = DispatchTensorKind::Flex(match self.dtype() {
            DType::Bool => BackendTensor::Bool(x),
            dtype if dtype.is_int() => BackendTensor::Int(x),
            _ => BackendTensor::Float(x),
        });
        burn::Tensor::from_dispatch(DispatchTensor {
            kind,
            autodiff: DispatchAutodiffContext::Disabled,
        })
    }

    #[track_caller]
    fn for_burn<const D: usize>(&self) -> FloatTensor<Flex> {
        if self.rank().max(1) != D {
            fail(
                ErrorKind::Shape,
                format!("Burn's tensor has {D} axes, but this is {}", self.ty()),
            );
        }
        self.to_host("to_burn").into_burn()
    }
}

/// `f` of some of Burn's float tensors, as one operation that Burn's `backward` goes through.
///
/// The tensors must be on the `flex` device, and `into_dispatch` lets them differ in rank. Bring
/// integers in by capturing what [`Tensor::from_burn`] makes of them.
///
/// ```
/// use tracewright::{in_burn, prelude::*};
///
/// let device = burn::tensor::Device::flex().autodiff();
/// let x = burn::Tensor::<1>::from_floats([1.0, 2.0], &device).require_grad();
/// let y: burn::Tensor<1> = in_burn([x.clone().into_dispatch()], |[x]| x.square().sum());
/// let slope = x.grad(&y.backward()).unwrap();
/// assert_eq!(Tensor::from_burn(slope).to_vec::<f32>(), [2.0, 4.0]);
/// ```
#[track_caller]
pub fn in_burn<const N: usize, const D: usize>(
    inputs: [DispatchTensor; N],
    f: impl Fn(&[Tensor; N]) -> Tensor,
) -> burn::Tensor<D> {
    let autodiff = inputs
        .iter()
        .map(|input| input.autodiff)
        .fold(Default::default(), DispatchAutodiffContext::merge);
    let (mut nodes, mut values) = (Vec::new(), Vec::new());
    for input in inputs {
        let input = match on_flex(input) {
            BackendTensor::Autodiff(x) => x,
            BackendTensor::Float(x) => Tracked::new(x),
            _ => fail(
                ErrorKind::DType,
                "`in_burn` takes floats; capture others through `Tensor::from_burn`".into(),
            ),
        };
        values.push(ours(input.primitive().clone()));
        nodes.push(input);
    }
    let values: [Tensor; N] = std::array::from_fn(|index| values[index].clone());
    if autodiff == DispatchAutodiffContext::Disabled {
        return f(&values).to_burn();
    }
    let result = match Step
        .prepare::<NoCheckpointing>(std::array::from_fn(|i| nodes[i].node()))
        .compute_bound()
        .stateful()
    {
        OpsKind::UnTracked(step) => step.finish(f(&values).for_burn::<D>()),
        OpsKind::Tracked(step) => {
            let tracked = std::array::from_fn(|index| {
                nodes[index].is_tracked().then(|| values[index].clone())
            });
            let all = |tracked: &[Option<Tensor>; N]| {
                f(&std::array::from_fn(|index| {
                    tracked[index].as_ref().unwrap_or(&values[index]).clone()
                }))
            };
            let (result, pullback) = vjp(all, &tracked);
            step.finish(Saved(Arc::new(pullback), result.shape().to_vec()), result.for_burn::<D>())
        }
    };
    let kind = DispatchTensorKind::Autodiff(Box::new(DispatchTensorKind::Flex(
        BackendTensor::Autodiff(result),
    )));
    burn::Tensor::from_dispatch(DispatchTensor { kind, autodiff })
}

#[track_caller]
fn on_flex(tensor: DispatchTensor) -> BackendTensor<Flex> {
    let kind =
        if let DispatchTensorKind::Autodiff(inner) = tensor.kind { *inner } else { tensor.kind };
    let DispatchTensorKind::Flex(tensor) = kind else {
        fail(
            ErrorKind::Device,
            "this tensor is not on Burn's `flex` device; move it with `to_device`".into(),
        )
    };
    tensor
}

#[track_caller]
fn ours(tensor: FloatTensor<Flex>) -> Tensor {
    Tensor::from_array(Array::adopt(tensor).or_raise())
}

#[derive(Debug)]
struct Step;

/// The pullback, and the shape of the result.
#[derive(Clone)]
struct Saved<const N: usize>(Arc<Pullback<Tensor, [Option<Tensor>; N]>>, Vec<usize>);

impl<const N: usize> fmt::Debug for Saved<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a pullback")
    }
}

impl<const N: usize> Backward<Flex, N> for Step {
    type State = Saved<N>;

    fn backward(self, ops: Ops<Saved<N>, N>, gradients: &mut Gradients, _: &mut Checkpointer) {
        let Saved(pullback, shape) = ops.state;
        let cotangent = ours(gradients.consume::<Flex>(&ops.node)).reshape(shape);
        for (parent, gradient) in ops.parents.into_iter().zip(pullback(&cotangent)) {
            if let (Some(parent), Some(gradient)) = (parent, gradient) {
                gradients.register::<Flex>(parent.id, gradient.to_host("in_burn").into_burn());
            }
        }
    }
}
