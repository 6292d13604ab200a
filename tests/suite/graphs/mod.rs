//! Graphs as values.

mod batches;
mod edits;
mod files;
mod walks;

use tracewright::prelude::*;
use tracewright::{ErrorKind, Node};

use crate::expect::*;

#[derive(Tree, Clone)]
struct TwoHeads {
    trunk: Linear,
    left: Linear,
    right: Linear,
}

impl TwoHeads {
    fn new() -> Self {
        seed(0);
        Self { trunk: Linear::new(4), left: Linear::new(2), right: Linear::new(1) }
    }

    fn features(&self, x: &Tensor) -> Tensor {
        scope("trunk", || self.trunk.forward(x).tanh())
    }

    fn forward(&self, x: &Tensor) -> Vec<Tensor> {
        let features = self.features(x);
        vec![scope("left", || self.left.forward(&features)), self.right.forward(&features)]
    }

    fn graph(&self) -> Graph {
        Graph::trace_batched(self, &sample(&[6, 3], 0), Self::forward)
    }
}

fn last<'g>(graph: &'g Graph, scope: &str) -> Node<'g> {
    *graph.scope(scope).last().unwrap()
}

fn names(graph: &Graph) -> Vec<String> {
    graph.leaves().into_iter().map(|(name, _)| name).collect()
}

#[test]
fn a_node_knows_its_operation_type_scope_and_line() {
    #[model]
    fn outer(layer: &Linear, x: &Tensor) -> Tensor {
        scope("inner", || layer.forward(x).flip(1))
    }
    const LINE: u32 = line!() - 2;

    let graph = outer::graph(&Linear::new(2), &sample(&[5, 3], 0));
    let node = graph.outputs()[0];
    assert_eq!((node.op(), node.attributes()), ("flip", vec![("axis", 1.into())]));
    assert_eq!(
        (node.dtype(), node.shape(), node.scope()),
        (DType::F64, &[5, 2][..], "outer/inner")
    );
    assert_eq!(node.location().map(|at| (at.file(), at.line())), Some((file!(), LINE)));
    assert_eq!(names(&graph), ["layer.weight", "layer.bias"]);
    assert_eq!(graph.inputs()[0].name(), Some("x"));
    assert_eq!(graph.scope("outer/inner"), graph.scope("inner"));
    assert!(graph.scope("inn").is_empty());
}

#[test]
fn a_graph_and_its_gradient_give_what_the_function_does() {
    let (net, x) = (TwoHeads::new(), sample(&[6, 3], 1));
    let loss = |net: &TwoHeads, x: &Tensor| net.forward(x)[0].square().sum();
    let graph = Graph::trace(&net, &x, loss);
    let (value, slopes) = value_and_grad(|net| loss(net, &x), &net);
    let expected =
        [value].into_iter().chain(slopes.leaves().into_iter().map(|leaf| leaf.1.clone()));
    on_both_paths(|| assert_same(&graph.gradient().call(&x), &expected.clone().collect()));
    assert_same(&grad(|graph| graph.call(&x), &graph).flatten(), &slopes.flatten());
}

#[test]
fn a_training_graph_draws_afresh_and_moves_its_own_statistics() {
    let (norm, x) = (BatchNorm::new(), sample(&[64, 3], 0));
    let f = |norm: &BatchNorm, x: &Tensor| Dropout::new(0.5).forward(&norm.forward(x));
    let graph = training(|| Graph::trace_batched(&norm, &x, f));
    assert_ne!(graph.call(&x)[0].to_vec::<f64>(), graph.call(&x)[0].to_vec::<f64>());

    let folder = tempfile::tempdir().unwrap();
    graph.save(folder.path().join("graph")).unwrap();
    let mut moved = BatchNorm::new();
    moved.load(folder.path().join("graph")).unwrap();
    (0..2).for_each(|_| drop(training(|| norm.forward(&x))));
    assert_same(&moved.forward(&x), &norm.forward(&x));
}

#[test]
fn frozen_parameters_and_captures_are_constants() {
    let (mut net, x) = (TwoHeads::new(), sample(&[6, 3], 1));
    net.trunk.freeze();
    let mut graph = Graph::trace(&net, &x, |net, y| net.forward(&(y + &x)));
    graph.unfreeze();
    assert_eq!(names(&graph), ["left.weight", "left.bias", "right.weight", "right.bias"]);
    assert_same(&graph.call(&x), &net.forward(&(&x + &x)));
}

#[test]
fn a_call_that_does_not_fit_says_why() {
    let (x, graph) = (sample(&[6, 3], 0), TwoHeads::new().graph());
    assert_fails(ErrorKind::Shape, &["[\"input\"]", "got 2"], || {
        graph.call(&(x.clone(), x.clone()))
    });
    assert_fails(ErrorKind::Shape, &["f64[2, 3]", "f64[2, 4]"], || graph.call(&sample(&[2, 4], 0)));
    assert_fails(ErrorKind::DType, &["f64[6, 3]", "f32[6, 3]"], || graph.call(&x.cast(DType::F32)));
    assert_fails(ErrorKind::Shape, &["batches of 1 to"], || graph.call(&sample(&[0, 3], 0)));
    assert_fails(ErrorKind::Trace, &["only for reading"], || graph.optimised().call(&x));
    let fixed = Graph::trace(&(), &x, |(), x| x.exp());
    assert_fails(ErrorKind::Shape, &["trace_batched"], || fixed.call(&x.at(..2)));
}

#[test]
fn a_graph_can_be_rebuilt_from_its_names_and_attributes() {
    let x = sample(&[2, 1, 6, 6], 0);
    let f = |x: &Tensor| x.max_pool(2, &Window::new()).flip(3).softmax(-1).cumsum(2).sort(-1);
    let graph = Graph::trace(&(), &x, |(), x| f(x));
    let rebuilt = Graph::trace(&(), &x, |(), x| {
        let mut made = std::collections::HashMap::from([(graph.inputs()[0], x.clone())]);
        for node in graph.nodes().into_iter().skip(1) {
            let operands = node.operands();
            let operands: Vec<_> = operands.iter().map(|operand| &made[operand]).collect();
            made.insert(node, Tensor::op(node.op(), &operands, &node.attributes()));
        }
        made[&graph.outputs()[0]].clone()
    });
    assert_eq!(rebuilt.to_string(), graph.to_string());
    assert_same(&rebuilt.call(&x)[0], &f(&x));

    assert_fails(ErrorKind::Trace, &["\"matmull\"", "nearest is `matmul`"], || {
        Tensor::op("matmull", &[], &[])
    });
    assert_fails(ErrorKind::Trace, &["needs the attribute \"axis\""], || {
        Tensor::op("flip", &[&x], &[])
    });
    assert_fails(ErrorKind::Trace, &["no attribute \"dim\""], || {
        Tensor::op("flip", &[&x], &[("dim", 0.into())])
    });
    assert_fails(ErrorKind::Trace, &["a number from 0", "-1"], || {
        Tensor::op("flip", &[&x], &[("axis", (-1).into())])
    });
    assert_fails(ErrorKind::Shape, &["operands"], || Tensor::op("add", &[&x], &[]));
}

#[test]
fn the_picture_groups_by_scope_and_keeps_names_as_text() {
    let f = |(): &(), x: &Tensor| scope("a", || scope("\"]} &lt; \\N", || x.exp()).sin());
    let expected = r#"digraph {
node [shape=box]
v0 [label="input\nf32[2]" style=rounded]
subgraph cluster_3 { label="a"
v2 [label="sin\nf32[2]"]
subgraph cluster_5 { label="\"]} &amp;lt; \\N"
v1 [label="exp\nf32[2]"]
}
}
v0 -> v1
v1 -> v2
out0 [label="result 0" shape=plain]
v2 -> out0
}
"#;
    assert_eq!(Graph::trace(&(), &Tensor::ones([2]), f).to_dot(), expected);
}
