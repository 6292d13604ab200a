//! Times each family of operations and each layer, in each way that it can be called.
//! `peers/sweep.py` runs this, and puts PyTorch's times beside its JSON lines.

mod cases;

use std::hint::black_box;
use std::time::{Duration, Instant};

use cases::{CASES, Case, Layer};
use serde_json::{Value, json};
use tracewright::prelude::*;

/// Times operations and layers.
#[derive(argh::FromArgs)]
struct Options {
    /// the cases to run (default: all)
    #[argh(positional)]
    names: Vec<String>,
    /// how long to time each call (default: 0.005)
    #[argh(option, default = "0.005")]
    seconds: f64,
    /// time only compiled calls
    #[argh(switch)]
    compiled: bool,
    /// ignored: `cargo bench` passes it
    #[argh(switch, long = "bench", hidden_help)]
    _bench: bool,
}

#[model]
fn forward(case: usize, _layer: &Layer, x: &Tensor) -> Tensor {
    (CASES[case].apply)(_layer, x)
}

/// The gradients, for the layer and the input, of the sum of squares of `f`.
fn backward<L: Tree>(f: impl Fn(&L, &Tensor) -> Tensor, both: &(L, Tensor)) -> (L, Tensor) {
    grad(|(layer, x)| f(layer, x).square().sum(), both)
}

#[model]
fn compiled_backward(case: usize, both: &(Layer, Tensor)) -> (Layer, Tensor) {
    backward(CASES[case].apply, both)
}

#[model]
fn graph_backward(both: &(Graph, Tensor)) -> (Graph, Tensor) {
    backward(|graph: &Graph, x| graph.call(x).remove(0), both)
}

/// The same for each entry of `xs`, with one gradient each.
#[model]
fn lanes(case: usize, _layer: &Layer, xs: &Tensor, is_backward: bool) -> Tensor {
    let one = |x: &Tensor| (CASES[case].apply)(_layer, x);
    if is_backward { vmap(|x| grad(|x| one(x).square().sum(), x), xs) } else { vmap(one, xs) }
}

fn main() -> anyhow::Result<()> {
    let options: Options = argh::from_env();
    if let Some(name) =
        options.names.iter().find(|&name| CASES.iter().all(|case| case.name != name))
    {
        anyhow::bail!("there is no case `{name}`");
    }
    let is_chosen = |case: &Case| {
        options.names.is_empty() || options.names.iter().any(|name| name == case.name)
    };
    for (index, case) in CASES.iter().enumerate().filter(|(_, case)| is_chosen(case)) {
        for shape in case.input.shapes() {
            for (dtype, transposed) in [DType::F32, DType::F64]
                .into_iter()
                .flat_map(|dtype| [(dtype, false), (dtype, true)])
            {
                let turned = |x: Tensor| if transposed { x.transpose(-2, -1) } else { x };
                let x = turned(Tensor::randn(turned(Tensor::zeros(shape)).shape()).cast(dtype));
                for mut line in training(|| ways(index, &x, &options))? {
                    let facts = json!({ "case": case.name, "shape": shape, "dtype": dtype.to_string(), "transposed": transposed });
                    line.as_object_mut()
                        .expect("an object")
                        .extend(facts.as_object().cloned().expect("an object"));
                    println!("{line}");
                }
            }
        }
    }
    Ok(())
}

fn ways(case: usize, x: &Tensor, options: &Options) -> anyhow::Result<Vec<Value>> {
    let (Case { layer, apply, .. }, mut lines) = (&CASES[case], Vec::new());
    let layer = layer(x.shape());
    apply(&layer, x);
    let both = (layer.clone(), x.clone());
    let mut time = |way: &str, is_backward: bool, call: &mut dyn FnMut()| {
        lines.push(json!({ "way": way, "backward": is_backward, "us": microseconds(call, options.seconds) }));
    };
    time("compiled", false, &mut || drop(black_box(forward(case, &layer, x))));
    time("compiled", true, &mut || drop(black_box(compiled_backward(case, &both))));
    if options.compiled {
        return Ok(lines);
    }
    time("eager", false, &mut || drop(black_box(apply(&layer, x))));
    time("eager", true, &mut || drop(black_box(backward(apply, &both))));

    let folder = tempfile::tempdir()?;
    Graph::trace(&layer, x, apply).save(folder.path().join("graph"))?;
    let loaded = (Graph::open(folder.path().join("graph"))?, x.clone());
    time("graph", false, &mut || drop(black_box(loaded.0.call(x))));
    time("graph", true, &mut || drop(black_box(graph_backward(&loaded))));

    // Neither of these may update a state.
    if !matches!(layer, Layer::BatchNorm(_)) {
        let xs = Tensor::stack([x, x], 0);
        time("vmap", false, &mut || drop(black_box(lanes(case, &layer, &xs, false))));
        time("vmap", true, &mut || drop(black_box(lanes(case, &layer, &xs, true))));
        let objective = Objective::new(&both, |(layer, x)| apply(layer, x).square().sum());
        let (point, mut gradient) =
            (both.cast(DType::F64).flatten().to_vec(), vec![0.0; objective.dim()]);
        time("objective", true, &mut || drop(black_box(objective.eval(&point, &mut gradient))));
    }
    Ok(lines)
}

/// The median of at least three calls after the first.
fn microseconds(call: &mut dyn FnMut(), seconds: f64) -> f64 {
    call();
    let (mut times, start) = (Vec::new(), Instant::now());
    while times.len() < 3 || start.elapsed() < Duration::from_secs_f64(seconds) {
        let before = Instant::now();
        call();
        times.push(before.elapsed());
    }
    times.sort();
    times[times.len() / 2].as_nanos() as f64 / 1e3
}
