//! From the harness's arrays to Burn modules, and the training step over them.

use std::collections::HashMap;

use burn::module::{Module, ModuleVisitor, Param, ParamId};
use burn::nn::{LayerNorm, LayerNormConfig, Linear};
use burn::optim::{AdamConfig, GradientsParams, ModuleOptimizer, SgdConfig};
use burn::tensor::{DType, Device, Gradients, Int, Tensor, TensorData};
use safetensors::Dtype;

use crate::harness::{Array, Arrays, Data, Workload};

/// Makes tensors from a workload's arrays, and remembers each parameter's name.
pub struct Loader<'a> {
    pub data: &'a Data,
    pub device: Device,
    names: HashMap<ParamId, String>,
}

impl<'a> Loader<'a> {
    pub fn new(data: &'a Data) -> Self {
        Self { data, device: Device::flex().autodiff(), names: HashMap::new() }
    }

    pub fn input<const D: usize>(&self, name: &str) -> Tensor<D> {
        self.tensor(&self.data.inputs[name])
    }

    pub fn labels<const D: usize>(&self, name: &str) -> Tensor<D, Int> {
        let Array { shape, values, .. } = self.data.inputs[name].clone();
        Tensor::from_data(TensorData::new(values, shape), &self.device)
    }

    pub fn param<const D: usize>(&mut self, name: &str) -> Param<Tensor<D>> {
        let param = Param::from_tensor(self.tensor(&self.data.params[name]));
        self.names.insert(param.id, name.into());
        param
    }

    pub fn linear(&mut self, name: &str) -> Linear {
        let bias = Some(self.param(&format!("{name}.b")));
        Linear { weight: self.param(&format!("{name}.w")), bias }
    }

    pub fn layer_norm(&mut self, name: &str) -> LayerNorm {
        let gamma: Param<Tensor<1>> = self.param(&format!("{name}.w"));
        let mut norm = LayerNormConfig::new(gamma.dims()[0]).init(&self.device);
        (norm.gamma, norm.beta) = (gamma, Some(self.param(&format!("{name}.b"))));
        norm
    }

    /// A workload whose step is the loss, its gradients and Adam's update.
    pub fn train<M: Module + 'static>(
        self,
        model: M,
        loss: impl Fn(&M) -> Tensor<1> + 'static,
    ) -> Box<dyn Workload> {
        let optimiser = Some((AdamConfig::new().with_epsilon(1e-8).init(), 1e-3));
        Box::new(Training { model: Some(model), loss, optimiser, names: self.names })
    }

    /// The same, with plain gradient descent.
    pub fn descend<M: Module + 'static>(
        self,
        model: M,
        loss: impl Fn(&M) -> Tensor<1> + 'static,
    ) -> Box<dyn Workload> {
        let optimiser = Some((SgdConfig::new().init(), 1e-2));
        Box::new(Training { model: Some(model), loss, optimiser, names: self.names })
    }

    /// A workload whose step is the loss and its gradients alone.
    pub fn differentiate<M: Module + 'static>(
        self,
        model: M,
        loss: impl Fn(&M) -> Tensor<1> + 'static,
    ) -> Box<dyn Workload> {
        Box::new(Training { model: Some(model), loss, optimiser: None, names: self.names })
    }

    /// Burn has no rank 0 and broadcasts only between equal ranks, so this appends axes of size 1.
    fn tensor<const D: usize>(&self, array: &Array) -> Tensor<D> {
        let mut shape = array.shape.clone();
        shape.resize(D, 1);
        let dtype = if array.dtype == Dtype::F64 { DType::F64 } else { DType::F32 };
        Tensor::from_data(TensorData::new(array.values.clone(), shape), (&self.device, dtype))
    }
}

struct Training<M, L> {
    /// Empty only while the optimiser holds it, so that Burn can update the weights in place.
    model: Option<M>,
    loss: L,
    /// With its learning rate.
    optimiser: Option<(ModuleOptimizer, f64)>,
    names: HashMap<ParamId, String>,
}

impl<M: Module, L: Fn(&M) -> Tensor<1>> Workload for Training<M, L> {
    fn step(&mut self) -> f64 {
        let mut model = self.model.take().unwrap();
        let loss = (self.loss)(&model);
        let gradients = loss.backward();
        if let Some((optimiser, rate)) = &mut self.optimiser {
            let gradients = GradientsParams::from_grads(gradients, &model);
            model = optimiser.step(*rate, model, gradients);
        }
        self.model = Some(model);
        loss.into_scalar()
    }

    fn value_and_grad(&self) -> (f64, Arrays) {
        let model = self.model.as_ref().unwrap();
        let loss = (self.loss)(model);
        let mut export =
            Export { gradients: loss.backward(), names: &self.names, arrays: Arrays::new() };
        model.visit(&mut export);
        (loss.into_scalar(), export.arrays)
    }
}

/// Collects each parameter's gradient under the parameter's name.
struct Export<'a> {
    gradients: Gradients,
    names: &'a HashMap<ParamId, String>,
    arrays: Arrays,
}

impl ModuleVisitor for Export<'_> {
    fn visit_float<const D: usize>(&mut self, param: &Param<Tensor<D>>) {
        // Running statistics are visited too, and have no name.
        let Some(name) = self.names.get(&param.id) else { return };
        // A parameter that the loss does not use has no gradient in Burn.
        let gradient = param.grad(&self.gradients).unwrap_or_else(|| param.zeros_like());
        let shape = gradient.dims().into();
        let values = gradient.into_data().convert::<f64>().iter().collect();
        let array = Array { dtype: Dtype::F64, shape, values };
        self.arrays.insert(name.clone(), array);
    }
}
