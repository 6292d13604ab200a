//! Saved graphs.

use std::path::Path;

use serde_json::{Value, json};
use tracewright::FileProblem;

use super::*;

/// Written by the first release, which every later one must open.
const FORMAT_1: &[u8] = include_bytes!("../../fixtures/graph-format-1.safetensors");

#[model(vjp = doubled)]
fn steep(x: &Tensor) -> Tensor {
    x.sin()
}

fn doubled(x: &Tensor, _: &Tensor, cotangent: &Tensor) -> Tensor {
    2.0 * cotangent * x.cos()
}

/// Has every kind of input, attribute and body that the format has.
#[model]
fn varied(weight: &Tensor, calls: &State, x: &Tensor) -> Tensor {
    calls.set(calls.value() + 1.0);
    let mut h = checkpoint(|| steep(&x.matmul(weight)));
    for column in scan(x).axis(1).rev() {
        h = (h + column.unsqueeze(1)).tanh();
    }
    while h.abs().max() < 3.0 {
        h = h * 1.5;
    }
    let h = if x.at((0, 0)) > 0.0 { h.cumsum(1) } else { h.flip(1).sort(1) };
    let solved = (weight.t().matmul(weight) + Tensor::from([[1.0, 0.0], [0.0, 1.0]]))
        .cholesky()
        .solve(h.t())
        .t();
    let pooled = x.unsqueeze(1).max_pool(2, &Window::new().stride(1).padding(1)).mean();
    let unit = Tensor::rand([1]).cast(DType::F64).ge(0.0).select(vector(&[1.0]), f64::NAN);
    (solved * unit + pooled).check(x.is_nan().any().equal(false), "no \"NaN\"") + calls.value()
}

fn parts() -> (Tensor, State) {
    (sample(&[3, 2], 1), State::from(vector(&[0.5])))
}

fn opened(bytes: &[u8]) -> Result<Graph, tracewright::FileError> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("graph"), bytes).unwrap();
    Graph::open(folder.path().join("graph"))
}

#[track_caller]
fn assert_is_varied(graph: &Graph) {
    let (weight, calls) = parts();
    for x in [sample(&[1, 3], 0), -sample(&[9, 3], 0)] {
        let (value, slope) =
            value_and_grad(|weight| varied(weight, &calls, &x).square().sum(), &weight);
        let (got, slopes) = value_and_grad(|graph| graph.call(&x)[0].square().sum(), graph);
        assert_same(&(got, slopes.flatten()), &(value, slope.flatten(0, 1)));
    }
}

#[test]
fn a_graph_comes_back_whole() {
    let folder = tempfile::tempdir().unwrap();
    let path = std::env::var("WRITE_FIXTURE").map_or(folder.path().join("graph"), Into::into);
    let graph = Graph::trace_batched(&parts(), &sample(&[5, 3], 0), |(weight, calls), x| {
        varied(weight, calls, x)
    });
    graph.save(&path).unwrap();
    let again = Graph::open(&path).unwrap();
    assert_eq!(again.to_string(), graph.to_string());
    assert_eq!(again.scope("varied/steep").len(), graph.scope("varied/steep").len());
    assert_is_varied(&again);

    let (mut frozen, path) = (again, folder.path().join("frozen"));
    frozen.freeze();
    frozen.save(&path).unwrap();
    let (again, x) = (Graph::open(&path).unwrap(), sample(&[2, 3], 0));
    assert_same(&again.call(&x), &again.call(&x));
    assert_fails(ErrorKind::DType, &["unfreeze"], || grad(|graph| graph.call(&x)[0].sum(), &again));
}

#[test]
fn format_1_opens() {
    assert_is_varied(&opened(FORMAT_1).unwrap());
}

/// The fixture, after `change` has had its metadata and its graph.
fn altered(change: impl FnOnce(&mut Value, &mut Value)) -> Vec<u8> {
    let end = 8 + u64::from_le_bytes(FORMAT_1[..8].try_into().unwrap()) as usize;
    let mut header: Value = serde_json::from_slice(&FORMAT_1[8..end]).unwrap();
    let notes = &mut header["__metadata__"];
    let mut graph = serde_json::from_str(notes["tracewright.graph"].as_str().unwrap()).unwrap();
    change(notes, &mut graph);
    notes["tracewright.graph"] = graph.to_string().into();
    let header = header.to_string();
    [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &FORMAT_1[end..]].concat()
}

#[test]
fn a_bad_file_is_an_error_that_says_why() {
    let nested = |depth| {
        let wrap = |body| json!({"inputs": [], "nodes": [{"op": "checkpoint", "args": [], "bodies": [body]}], "outputs": []});
        (0..depth).fold(json!({"inputs": [], "nodes": [], "outputs": []}), |body, _| wrap(body))
    };
    let cases = [
        ("/graphs/0/nodes/0/op", json!("system"), "no operation \"system\""),
        ("/graphs/0/nodes/0/args", json!([9999]), "before it is defined"),
        ("/graphs/0/inputs/0/shape", json!([1_u64 << 40, 1_u64 << 40]), "too large"),
        ("/graphs/0/inputs/0/dtype", json!("f128"), "one of"),
        ("/graphs/0", nested(17), "16 deep"),
        ("/graphs/0", nested(40), "recursion limit"),
        ("/graphs/1/outputs", json!([0]), "do not fit"),
        ("/inputs/0/kind", json!("code"), "no kind of input"),
        ("/inputs/0/name", json!("1"), "two tensors called"),
        ("/inputs/0/name", json!("absent"), "absent"),
        ("/updates/0", json!(0), "do not fit"),
        ("/batch/shown", json!(u64::MAX), "batches of 1 to"),
        ("/batch", json!(null), "one graph, or two"),
    ];
    for (place, value, words) in cases {
        let error =
            opened(&altered(|_, graph| *graph.pointer_mut(place).unwrap() = value)).unwrap_err();
        assert!(error.to_string().contains(words), "{place}: {error}");
    }
    let newer = opened(&altered(|notes, _| notes["tracewright.format"] = "2".into())).unwrap_err();
    assert!(newer.to_string().contains("format \"2\", and this release reads 1"), "{newer}");
    assert!(matches!(
        opened(&FORMAT_1[..FORMAT_1.len() - 1]).unwrap_err().problem(),
        FileProblem::Malformed(_)
    ));
    let weights = opened(include_bytes!("../../fixtures/pytorch.safetensors")).unwrap_err();
    assert!(weights.to_string().contains("only weights"), "{weights}");
}

#[test]
fn no_change_to_a_number_makes_a_panic() {
    fn numbers<'a>(value: &'a mut Value, all: &mut Vec<&'a mut Value>) {
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| numbers(item, all)),
            Value::Object(fields) => fields.values_mut().for_each(|field| numbers(field, all)),
            Value::Number(_) => all.push(value),
            _ => {}
        }
    }
    let (mut random, mut refused) = (fastrand::Rng::with_seed(0), 0);
    for _ in 0..200 {
        let bytes = altered(|_, graph| {
            let mut all = Vec::new();
            numbers(graph, &mut all);
            let others =
                [json!(0), json!(1), json!(5), json!(-1), json!(1_u64 << 47), json!(u64::MAX)];
            *all.swap_remove(random.usize(..all.len())) = random.choice(others).unwrap();
        });
        match opened(&bytes) {
            Ok(graph) => {
                _ = catch(|| grad(|graph| graph.call(&sample(&[2, 3], 0))[0].sum(), &graph))
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 150, "{refused}");
}

#[test]
fn what_a_file_cannot_hold_is_refused_before_it_is_written() {
    let folder = tempfile::tempdir().unwrap();
    let refusal = |graph: Graph, path: &Path| graph.save(path).unwrap_err().to_string();
    let (path, x) = (folder.path().join("graph"), sample(&[2], 0));
    let (tapped, _) = taps(|| Graph::trace(&(), &x, |(), x| x.tap("x")));
    assert!(refusal(tapped, &path).contains("runs Rust code"));
    assert!(
        refusal(TwoHeads::new().graph().cast(DType::F32), &path).contains("operations need f64")
    );
    assert!(!path.exists());
}
