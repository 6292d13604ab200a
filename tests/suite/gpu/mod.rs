//! What is particular to GPUs. The op table and the random programs have modules for one too.

mod devices;
mod kernels;
mod replay;
mod training;

use tracewright::prelude::*;
use tracewright_backend::Counts;

/// The GPU under test: the one that `TEST_GPU` names, or else wgpu's if that feature is on.
pub fn gpu() -> Device {
    let usual = if cfg!(feature = "wgpu") { "wgpu" } else { "cuda" };
    std::env::var("TEST_GPU").as_deref().unwrap_or(usual).parse().unwrap()
}

#[test]
fn the_tests_of_control_flow_and_known_values_pass_on_it() {
    let modules = [
        "branches::",
        "flow_errors::",
        "known_values::",
        "loops::",
        "scan_errors::",
        "scans::",
        "transforms::",
    ];
    // These need more steps or memory than wgpu's software driver allows.
    let long = ["a_loop_that_never_ends", "a_million_steps", "indexing_a_carry", "long_f32_sums"];
    let skips = long
        .into_iter()
        .filter(|_| gpu().to_string().starts_with("wgpu"))
        .chain(["ops::transforms"])
        .flat_map(|test| ["--skip", test]);
    let arguments = modules.into_iter().chain(skips);
    assert!(passed_with(("TRACEWRIGHT_DEVICE", &gpu().to_string()), arguments) > 100);
}

#[test]
#[cfg(feature = "wgpu")]
fn training_needs_no_f64_on_the_gpu() {
    let tests = ["gpu::training::", "replays_see_new_batches", "layers_outside_a_model"];
    assert_eq!(passed_with(("TRACEWRIGHT_TEST_WITHOUT_F64", "1"), tests), 4);
}

/// Runs some of these tests in a process that has an environment variable, and counts them.
fn passed_with<'a>(
    (name, value): (&str, &str),
    arguments: impl IntoIterator<Item = &'a str>,
) -> usize {
    let mut command = std::process::Command::new(std::env::current_exe().unwrap());
    let report = command.env(name, value).args(arguments).output().unwrap();
    let text = String::from_utf8_lossy(&report.stdout);
    assert!(report.status.success(), "{text}");
    text.matches("... ok").count()
}

/// What `f` asks of the GPU.
fn counted<R>(f: impl FnOnce() -> R) -> (R, Counts) {
    Counts::take();
    (f(), Counts::take())
}

/// Asserts that two trees differ by at most `tolerance` of the largest value of each leaf.
#[track_caller]
fn assert_near<T: Tree>(got: &T, want: &T, tolerance: f64) {
    let (got, want) = (got.leaves(), want.leaves());
    assert_eq!(got.len(), want.len());
    for ((path, got), (_, want)) in got.iter().zip(&want) {
        assert_eq!((got.dtype(), got.shape()), (want.dtype(), want.shape()), "`{path}`");
        let (got, want) = (got.to_vec::<f64>(), want.to_vec::<f64>());
        let scale = want.iter().filter(|x| x.is_finite()).fold(0.0, |most, x| x.abs().max(most));
        for (at, (x, y)) in got.iter().zip(&want).enumerate() {
            let is_near = x == y || x.is_nan() && y.is_nan() || (x - y).abs() <= tolerance * scale;
            assert!(is_near, "`{path}`: element {at} is {x}, not {y}");
        }
    }
}

/// Asserts that `f` gives the same on the GPU as on the CPU, from the same random numbers.
#[track_caller]
fn assert_as_on_the_cpu<X: Tree, Y: Tree>(x: &X, tolerance: f64, f: impl Fn(&X) -> Y) {
    let [got, want] = [gpu(), Device::cpu()].map(|device| {
        seed(1);
        f(&x.to(device))
    });
    for (path, leaf) in got.leaves().iter().filter(|(_, leaf)| leaf.rank() > 0) {
        assert_eq!(leaf.device(), gpu(), "`{path}`");
    }
    assert_near(&got, &want, tolerance);
}
