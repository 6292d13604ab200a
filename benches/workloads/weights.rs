//! Between the harness's arrays and Tracewright's tensors and layers.
//!
//! The harness holds a weight as `[inputs, outputs]`, and a layer holds it transposed.

use safetensors::Dtype;
use tracewright::prelude::*;

use crate::harness::{Array, Arrays, Data};

pub fn tensor(array: &Array) -> Tensor {
    let dtype = match array.dtype {
        Dtype::F32 => DType::F32,
        Dtype::I64 => DType::I64,
        _ => DType::F64,
    };
    Tensor::from_vec(array.values.clone(), &array.shape).cast(dtype)
}

pub fn linear(data: &Data, name: &str) -> Linear {
    let [weight, bias] = ["w", "b"].map(|part| tensor(&data.params[&format!("{name}.{part}")]));
    Linear { outputs: bias.dim(0), weight: weight.t().into(), bias: Some(bias.into()) }
}

pub fn export<const N: usize>(tensors: [(&str, &Tensor); N]) -> Arrays {
    let array = |tensor: &Tensor| Array {
        dtype: Dtype::F64,
        shape: tensor.shape().to_vec(),
        values: tensor.cast(DType::F64).to_vec(),
    };
    tensors.into_iter().map(|(name, tensor)| (name.into(), array(tensor))).collect()
}

pub fn export_linear(name: &str, layer: &Linear) -> Arrays {
    let (weight, bias) = (layer.weight.value(), layer.bias.as_ref().expect("a bias").value());
    export([(&format!("{name}.w"), &weight.t()), (&format!("{name}.b"), &bias)])
}
