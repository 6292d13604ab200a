//! Edits, each against the function that it should amount to.

use super::*;

#[test]
fn a_substitution_can_bring_weights_and_keeps_the_batch_open() {
    let (net, adapter) =
        (TwoHeads::new(), std::collections::BTreeMap::from([("adapter", Linear::new(4))]));
    let graph = net.graph();
    let (node, before) = (last(&graph, "trunk"), graph.to_string());
    let edited = graph
        .substitute(node, &[node], &adapter, |adapter, x| &x[0] + adapter["adapter"].forward(&x[0]))
        .unwrap();
    assert_eq!(graph.to_string(), before);
    assert_eq!(names(&edited)[6..], ["adapter.weight", "adapter.bias"]);
    for rows in [1, 6, 11] {
        let x = sample(&[rows, 3], 2);
        let features = net.features(&x) + adapter["adapter"].forward(&net.features(&x));
        assert_same(
            &edited.call(&x),
            &vec![net.left.forward(&features), net.right.forward(&features)],
        );
    }
}

#[test]
fn a_value_can_become_an_input_an_output_or_either_end_of_a_part() {
    let (net, x, h) = (TwoHeads::new(), sample(&[9, 3], 1), sample(&[9, 4], 2));
    let graph = net.graph();
    let node = last(&graph, "trunk");
    let heads = vec![net.left.forward(&h), net.right.forward(&h)];
    assert_same(
        &graph.replace_with_input(node, "h").unwrap().call(&(x.clone(), h.clone())),
        &heads,
    );
    assert_same(&graph.expose(node).unwrap().call(&x)[2], &net.features(&x));

    let front = graph.extract(&graph.inputs(), &[node]).unwrap();
    let back = graph.extract(&[node], &graph.outputs()[1..]).unwrap();
    assert_eq!(
        [names(&front), names(&back)],
        [["trunk.weight", "trunk.bias"], ["right.weight", "right.bias"]]
    );
    assert_same(&back.call(&front.call(&x))[0], &net.forward(&x)[1]);
}

#[test]
fn only_the_chosen_consumers_are_rerouted() {
    let x = sample(&[3], 0);
    let graph = Graph::trace(&(), &x, |(), x| (x.sin(), x.cos(), x.exp()));
    let [sin, _, exp] = graph.outputs()[..] else { panic!("three results") };
    let edited = graph.reroute(graph.inputs()[0], exp, &[sin]).unwrap();
    assert_same(&edited.call(&x), &vec![x.exp().sin(), x.cos(), x.exp()]);
}

#[test]
fn unshared_heads_train_apart_inside_a_model() {
    #[model]
    fn step(graph: &mut Graph, sgd: &mut Sgd, x: &Tensor) -> Tensor {
        sgd.minimize(graph, |graph| graph.call(x)[1].square().mean())
    }

    let (net, x) = (TwoHeads::new(), sample(&[5, 3], 1));
    let shared = net.graph();
    let mut apart = shared.unshare("trunk", &[1], "own").unwrap();
    assert_eq!(names(&apart)[6..], ["own.trunk.weight", "own.trunk.bias"]);
    assert_eq!(apart.scope("own").len(), apart.scope("trunk").len());
    assert_same(&apart.call(&x), &net.forward(&x));

    let (mut twin, mut sgds) = (net.clone(), [Sgd::new(0.1), Sgd::new(0.1)]);
    for _ in 0..3 {
        step(&mut apart, &mut sgds[0], &x);
        sgds[1].minimize(&mut twin, |net| net.forward(&x)[1].square().mean());
    }
    assert_same(&apart.call(&x), &vec![net.forward(&x).remove(0), twin.forward(&x).remove(1)]);
    assert_same(&shared.call(&x), &net.forward(&x));
}

#[test]
fn states_follow_their_layers() {
    let (norms, x) = ((BatchNorm::new(), Linear::new(2), BatchNorm::new()), sample(&[8, 2], 0));
    let f = |norms: &(BatchNorm, Linear, BatchNorm), x: &Tensor| {
        let y = scope("first", || norms.0.forward(x));
        (norms.2.forward(&norms.1.forward(&y)), y.tanh())
    };
    let graph = training(|| Graph::trace(&norms, &x, f));
    let states = |graph: &Graph| graph.nodes().iter().filter(|node| node.op() == "state").count();
    let each = states(&graph) / 2;
    assert_eq!(states(&graph.unshare("first", &[1], "own").unwrap()), 3 * each);
    let front = graph.extract(&graph.inputs(), &graph.outputs()[1..]).unwrap();
    assert_eq!(names(&front), ["0.weight", "0.bias"]);
    assert!((each..2 * each).contains(&states(&front)));
}

#[test]
fn a_bad_edit_is_an_error_that_says_why() {
    let graph = TwoHeads::new().graph();
    let (node, input, output) = (last(&graph, "trunk"), graph.inputs()[0], graph.outputs()[0]);
    let with = |operand, f: fn(&Tensor) -> Tensor| {
        graph.substitute(node, &[operand], &(), |(), x| f(&x[0]))
    };
    let other = TwoHeads::new().graph();
    let cases = [
        (with(node, |x| x.sum()), ErrorKind::Shape, "f64[6, 4] cannot be replaced by f64[]"),
        (with(node, |x| x.cast(DType::F32)), ErrorKind::DType, "by f32[6, 4]"),
        (with(output, |y| Tensor::concat([y, y], 1)), ErrorKind::Trace, "cycle"),
        (with(node, |x| x.matmul(x)), ErrorKind::Shape, "matmul"),
        (with(node, |x| x.reshape([6, 4]).exp()), ErrorKind::Shape, "with a batch of 4"),
        (graph.reroute(node, node, &[input]), ErrorKind::Trace, "does not read"),
        (graph.extract(&[], &[node]), ErrorKind::Trace, "depend on \"input\""),
        (graph.extract(&[node, node], &[output]), ErrorKind::Trace, "twice"),
        (graph.replace_with_input(node, "input"), ErrorKind::Trace, "two tensors called"),
        (graph.unshare("left", &[1], "own"), ErrorKind::Trace, "no scope called \"left\""),
        (graph.unshare("trunk", &[2], "own"), ErrorKind::Trace, "no result 2"),
        (graph.expose(other.inputs()[0]), ErrorKind::Trace, "another graph"),
    ];
    for (outcome, kind, words) in cases {
        let error = outcome.unwrap_err();
        assert!(error.kind() == kind && error.message().contains(words), "{error:?} lacks {words}");
    }
}

#[test]
fn a_weight_that_is_prepared_outside_its_scope_is_unshared_too() {
    let x = sample(&[3, 3], 0);
    let heads = |w: &Tensor, x: &Tensor| {
        let turned = w.t() * 2.0;
        let y = scope("trunk", || x.matmul(&turned));
        (y.sin(), y.cos().matmul(&turned).sum())
    };
    let apart = Graph::trace(&x, &x, heads).unshare("trunk", &[1], "own").unwrap();
    assert_eq!(names(&apart), ["weight", "own.weight"]);
    let split =
        |(w, own): &(Tensor, Tensor)| x.matmul(own.t() * 2.0).cos().matmul(w.t() * 2.0).sum();
    assert_same(
        &grad(|graph| graph.call(&x).remove(1), &apart).flatten(),
        &grad(split, &(x.clone(), x.clone())).flatten(),
    );

    let hidden = Graph::trace(&x, &x, |w, x| checkpoint(|| heads(w, x)));
    assert!(
        hidden
            .unshare("trunk", &[1], "own")
            .unwrap_err()
            .message()
            .contains("inside a `checkpoint`")
    );
}

#[test]
fn a_part_that_hides_the_batch_size_is_refused() {
    let graph = Graph::trace_batched(&(), &sample(&[6], 0), |(), x| {
        scope("sum", || (x.sum(), x.exp()).0) / x.dim(0)
    });
    assert!(graph.nodes().iter().all(|node| node.op() != "exp"));
    let error = graph.extract(&[last(&graph, "sum")], &graph.outputs()).unwrap_err();
    assert!(error.message().contains("none of its inputs shows"), "{error}");
}
