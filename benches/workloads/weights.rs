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

fn weight_and_bias(data: &Data, name: &str) -> [Tensor; 2] {
    ["w", "b"].map(|part| tensor(&data.params[&format!("{name}.{part}")]))
}

pub fn linear(data: &Data, name: &str) -> Linear {
    let [weight, bias] = weight_and_bias(data, name);
    Linear { outputs: bias.dim(0), weight: weight.t().into(), bias: Some(bias.into()) }
}

pub fn layer_norm(data: &Data, name: &str) -> LayerNorm {
    let [weight, bias] = weight_and_bias(data, name).map(Param::from);
    LayerNorm { weight, bias: Some(bias), ..LayerNorm::new() }
}

pub fn batch_norm(data: &Data, name: &str) -> BatchNorm {
    let [weight, bias] = weight_and_bias(data, name).map(Param::from);
    BatchNorm { weight, bias: Some(bias), ..BatchNorm::new() }
}

pub fn embedding(data: &Data, name: &str) -> Embedding {
    let table = tensor(&data.params[name]);
    Embedding { rows: table.dim(0), width: table.dim(1), weight: table.into() }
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
    export_affine(name, &layer.weight.value().t().into(), &layer.bias)
}

/// Exports a weight that needs no transposing, and its bias.
pub fn export_affine(name: &str, weight: &Param, bias: &Option<Param>) -> Arrays {
    let bias = bias.as_ref().expect("a bias").value();
    export([(&format!("{name}.w"), &weight.value()), (&format!("{name}.b"), &bias)])
}
