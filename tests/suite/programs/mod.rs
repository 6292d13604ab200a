//! Random graphs: the tuned path and the passes against the plain lowering, and derivatives
//! against finite differences. Set `PROGRAMS` to try more than the usual number.

mod elementwise;
mod generate;
#[cfg(any(feature = "cuda", feature = "wgpu"))]
mod gpu;

use generate::{Dice, Program, program};
use tracewright_backend::{Access, Array, Device, Plan, Strategy};
use tracewright_graph::{Error, Graph, Processor, Residuals, gradient, jvp, optimise, vjp, vmap};

fn evaluate(graph: &Graph, inputs: &[Array]) -> Result<Vec<Array>, Error> {
    tracewright_backend::evaluate(graph, inputs, Device::Cpu)
}

fn each_program(usual: i64, extents: &[usize], check: impl Fn(&Program, &[Array], &mut Dice)) {
    let count = std::env::var("PROGRAMS").map_or(usual, |count| count.parse().unwrap());
    for seed in 0..count {
        let (program, mut dice) = (program(seed, extents), Dice::new(!seed));
        let inputs = random_like(&program.graph, &mut dice);
        if is_chaotic(&program.graph, &inputs) {
            continue;
        }
        let check = std::panic::AssertUnwindSafe(|| check(&program, &inputs, &mut dice));
        assert!(std::panic::catch_unwind(check).is_ok(), "seed {seed}:\n{}", program.graph);
    }
}

/// Whether rounding alone changes the results, as when nested loops make a sum grow past all
/// precision. Such a program proves nothing.
fn is_chaotic(graph: &Graph, inputs: &[Array]) -> bool {
    let nudge = |x: &Array| {
        Array::from_vec(x.to_vec::<f64>().iter().map(|x| x + 1e-15).collect(), &x.ty().shape)
    };
    let loss = |inputs: &[Array]| evaluate(graph, inputs).unwrap()[0].to_vec::<f64>()[0];
    (loss(inputs) - loss(&inputs.iter().map(nudge).collect::<Vec<_>>())).abs() > 1e-12
}

fn random_like(graph: &Graph, dice: &mut Dice) -> Vec<Array> {
    graph.inputs().iter().map(|&input| dice.array(graph.ty(input))).collect()
}

/// Runs a plan that updates its last `updates` inputs in place.
fn tuned(graph: &Graph, inputs: &[Array], updates: usize) -> Vec<Array> {
    run(graph, inputs, updates, Strategy::Kernels)
}

fn run(graph: &Graph, inputs: &[Array], updates: usize, strategy: Strategy) -> Vec<Array> {
    call(
        &Plan::with_strategy(graph, &accesses(inputs, updates), strategy).unwrap(),
        inputs,
        updates,
    )
}

fn accesses(inputs: &[Array], updates: usize) -> Vec<Access> {
    [vec![Access::Read; inputs.len() - updates], vec![Access::Update; updates]].concat()
}

fn call(plan: &Plan, inputs: &[Array], updates: usize) -> Vec<Array> {
    let (read, updated) = inputs.split_at(inputs.len() - updates);
    let mut updated = updated.to_vec();
    let mut call = plan.call();
    read.iter().for_each(|input| call.read(input));
    updated.iter_mut().for_each(|input| call.update(input));
    let results = call.run().unwrap();
    results.into_iter().chain(updated).collect()
}

#[track_caller]
fn assert_close(got: f64, want: f64, tolerance: f64) {
    assert!((got - want).abs() <= tolerance * (1.0 + want.abs()), "got {got}, want {want}");
}

#[track_caller]
fn assert_same(got: &[Array], want: &[Array]) {
    assert_eq!(got.len(), want.len());
    for (got, want) in got.iter().zip(want) {
        assert_eq!(got.ty(), want.ty());
        for (got, want) in got.to_vec().into_iter().zip(want.to_vec()) {
            assert_close(got, want, 1e-9);
        }
    }
}

fn dot(a: &[Array], b: &[Array]) -> f64 {
    let values =
        |arrays: &[Array]| arrays.iter().flat_map(Array::to_vec::<f64>).collect::<Vec<_>>();
    values(a).iter().zip(values(b)).map(|(a, b)| a * b).sum()
}

fn agrees_with_plain(graph: &Graph, inputs: &[Array], updates: usize) {
    let want = evaluate(graph, inputs).unwrap();
    for graph in [graph, &optimise(graph, Processor::Cpu)] {
        for strategy in [Strategy::Kernels, Strategy::Fastest] {
            assert_same(&run(graph, inputs, updates, strategy), &want);
        }
    }
}

fn with_gradient_agrees_with_plain(program: &Program, inputs: &[Array], _: &mut Dice) {
    agrees_with_plain(&program.graph, inputs, program.updates);
    agrees_with_plain(&gradient(&program.graph, &vec![true; inputs.len()]), inputs, 0);
}

/// Checks forward mode against a central difference, and reverse mode against forward mode.
fn derivatives_agree(graph: &Graph, inputs: &[Array], dice: &mut Dice) {
    const STEP: f64 = 1e-7;
    let (all, outputs) = (vec![true; inputs.len()], graph.outputs().len());
    let direction = random_like(graph, dice);
    let weights: Vec<_> =
        graph.outputs().iter().map(|&output| dice.array(graph.ty(output))).collect();
    let moved = |step: f64| {
        let shift = |(x, v): (&Array, &Array)| {
            let values = x.to_vec::<f64>().into_iter().zip(v.to_vec::<f64>());
            Array::from_vec(values.map(|(x, v)| x + step * v).collect(), &x.ty().shape)
        };
        dot(
            &tuned(graph, &inputs.iter().zip(&direction).map(shift).collect::<Vec<_>>(), 0),
            &weights,
        )
    };
    let tangents = tuned(&jvp(graph, &all), &[inputs, &direction].concat(), 0);
    let slope = dot(&tangents[outputs..], &weights);
    let noise = 1e-6 * (1.0 + moved(0.0).abs());
    assert_close(slope, (moved(STEP) - moved(-STEP)) / (2.0 * STEP), noise);

    let halves = vjp(graph, &all, Residuals::Tensors);
    let residuals = &tuned(&optimise(&halves.forward, Processor::Cpu), inputs, 0)[outputs..];
    let gradients =
        tuned(&optimise(&halves.backward, Processor::Cpu), &[residuals, &weights].concat(), 0);
    assert_close(dot(&gradients, &direction), slope, 1e-9);
}

#[test]
fn small_programs_run_alike_on_both_paths() {
    each_program(150, &[2, 3, 3, 1], with_gradient_agrees_with_plain);
}

#[test]
fn programs_with_empty_tensors_run_alike_on_both_paths() {
    each_program(100, &[2, 0, 3], with_gradient_agrees_with_plain);
}

#[test]
fn tiled_and_threaded_programs_run_alike_on_both_paths() {
    each_program(12, &[32, 37, 8], with_gradient_agrees_with_plain);
}

#[test]
fn first_and_second_derivatives_of_programs_are_right() {
    each_program(60, &[2, 3, 3, 1], |program, inputs, dice| {
        derivatives_agree(&program.graph, inputs, dice);
        derivatives_agree(&gradient(&program.graph, &vec![true; inputs.len()]), inputs, dice);
    });
}

#[test]
fn mapped_programs_agree_with_a_loop_over_their_lanes() {
    const LANES: usize = 3;
    each_program(60, &[2, 3, 3, 1], |program, inputs, dice| {
        let batched: Vec<bool> = inputs.iter().map(|_| dice.below(3) > 0).collect();
        let lane = |_| {
            let own = random_like(&program.graph, dice).into_iter().zip(inputs).zip(&batched);
            own.map(|((own, shared), &batched)| if batched { own } else { shared.clone() })
                .collect()
        };
        let lanes: Vec<Vec<Array>> = (0..LANES).map(lane).collect();
        if lanes.iter().any(|inputs| is_chaotic(&program.graph, inputs)) {
            return;
        }
        let stack = |lanes: &[Vec<Array>], index: usize| {
            let values = lanes.iter().flat_map(|lane| lane[index].to_vec::<f64>()).collect();
            Array::from_vec(values, &lanes[0][index].ty().shape.inserted(0, LANES))
        };
        let input = |index: usize| {
            if batched[index] { stack(&lanes, index) } else { inputs[index].clone() }
        };
        let (stacked, all): (Vec<_>, _) =
            ((0..inputs.len()).map(input).collect(), vec![true; inputs.len()]);
        let first = gradient(&program.graph, &all);
        for graph in [&program.graph, &first] {
            let each: Vec<_> = lanes.iter().map(|inputs| tuned(graph, inputs, 0)).collect();
            let want: Vec<_> =
                (0..graph.outputs().len()).map(|index| stack(&each, index)).collect();
            let mapped = vmap(graph, &batched, LANES);
            assert_same(&tuned(&mapped, &stacked, 0), &want);
            assert_same(
                &run(&optimise(&mapped, Processor::Cpu), &stacked, 0, Strategy::Fastest),
                &want,
            );
            derivatives_agree(&mapped, &stacked, dice);
        }
    });
}
