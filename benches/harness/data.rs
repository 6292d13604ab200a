//! Named host arrays, which each library turns into its own tensors.

use std::collections::BTreeMap;
use std::f64::consts::TAU;

use safetensors::Dtype;

/// Row-major values. They are held as f64, which is exact for every dtype that workloads use.
#[derive(Clone)]
pub struct Array {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

pub type Arrays = BTreeMap<String, Array>;

/// A workload's arrays, named and laid out as in `workloads.py`: a weight is `[inputs, outputs]`.
#[derive(Default)]
pub struct Data {
    pub params: Arrays,
    pub inputs: Arrays,
    /// The number of attention heads, which is the one size that no array's shape shows.
    pub heads: usize,
}

impl Data {
    /// The names of a perceptron's layers: `l0`, `l1`, and so on.
    pub fn layers(&self) -> impl Iterator<Item = String> {
        (0..).map(|i| format!("l{i}")).take_while(|l| self.params.contains_key(&format!("{l}.w")))
    }

    /// The numbers of the repeated blocks, each of which has a parameter `NUMBER.{part}`.
    pub fn blocks(&self, part: &str) -> impl Iterator<Item = usize> {
        (0..).take_while(move |i| self.params.contains_key(&format!("{i}.{part}")))
    }
}

/// Fills a [`Data`] with floats of one dtype, the same on every run.
pub(super) struct Generator {
    pub data: Data,
    dtype: Dtype,
    rng: fastrand::Rng,
}

impl Generator {
    pub fn new(dtype: Dtype) -> Self {
        Self { data: Data::default(), dtype, rng: fastrand::Rng::with_seed(0) }
    }

    pub fn param(&mut self, name: &str, shape: &[usize], fill: Fill) {
        let array = self.array(shape, fill);
        self.data.params.insert(name.into(), array);
    }

    pub fn input(&mut self, name: &str, shape: &[usize], fill: Fill) {
        let array = self.array(shape, fill);
        self.data.inputs.insert(name.into(), array);
    }

    pub fn weight(&mut self, layer: &str, inputs: usize, outputs: usize) {
        let scale = (inputs as f64).powf(-0.5);
        self.param(&format!("{layer}.w"), &[inputs, outputs], Fill::Normal(scale));
    }

    pub fn dense(&mut self, layer: &str, inputs: usize, outputs: usize) {
        self.weight(layer, inputs, outputs);
        self.param(&format!("{layer}.b"), &[outputs], Fill::Normal(0.1));
    }

    pub fn norm(&mut self, layer: &str, width: usize) {
        self.param(&format!("{layer}.w"), &[width], Fill::Constant(1.0));
        self.param(&format!("{layer}.b"), &[width], Fill::Constant(0.0));
    }

    pub fn perceptron(&mut self, widths: &[usize]) {
        for (i, pair) in widths.windows(2).enumerate() {
            self.dense(&format!("l{i}"), pair[0], pair[1]);
        }
    }

    fn array(&mut self, shape: &[usize], fill: Fill) -> Array {
        let values = (0..shape.iter().product()).map(|i| match fill {
            Fill::Constant(value) => value,
            Fill::Normal(scale) => scale * self.normal(),
            Fill::Diagonal { value, noise } => {
                value * f64::from(i / shape[1] == i % shape[1]) + noise * self.normal()
            }
            Fill::Labels(classes) => self.rng.usize(..classes) as f64,
        });
        let values = values.collect();
        let dtype = if let Fill::Labels(_) = fill { Dtype::I64 } else { self.dtype };
        Array { dtype, shape: shape.into(), values }
    }

    /// A standard normal draw, by the Box–Muller transform.
    fn normal(&mut self) -> f64 {
        (-2.0 * (1.0 - self.rng.f64()).ln()).sqrt() * (TAU * self.rng.f64()).cos()
    }
}

#[derive(Clone, Copy)]
pub(super) enum Fill {
    Constant(f64),
    /// Normal, with this standard deviation.
    Normal(f64),
    /// A multiple of the identity, plus normal noise.
    Diagonal {
        value: f64,
        noise: f64,
    },
    /// Integers below this number of classes.
    Labels(usize),
}
