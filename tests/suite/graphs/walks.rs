//! Paths and dependencies.

use super::*;

/// Each node is alone in a scope of its name.
fn sums() -> Graph {
    let inputs =
        std::collections::BTreeMap::from(["a", "b", "d"].map(|name| (name, Tensor::ones([1]))));
    Graph::trace(&(), &inputs, |(), x| {
        let add = |name, x: &Tensor, y: &Tensor| scope(name, || x + y);
        let c = add("c", &x["a"], &x["b"]);
        let (e, f, g) = (add("e", &c, &x["d"]), add("f", &c, &x["d"]), add("g", &c, &x["a"]));
        (e, add("h", &f, &g))
    })
}

fn letters(nodes: &[Node]) -> String {
    nodes.iter().map(|node| node.name().unwrap_or(node.scope()).chars().last().unwrap()).collect()
}

#[test]
fn the_nodes_between_two_sets() {
    let graph = sums();
    let set = |names: &str| {
        Vec::from_iter(graph.nodes().into_iter().filter(|&node| names.contains(&letters(&[node]))))
    };
    let between = |from, to| graph.walk().from(set(from)).to(set(to));
    let cases = [
        (between("c", "g"), "cg"),
        (between("a", "f"), "acf"),
        (between("a", "h"), "acfgh"),
        (between("a", "f").without_starts(), "cf"),
        (between("a", "f").without_ends(), "ac"),
        (between("a", "f").within(set("af")), ""),
        (between("a", "f").filter(|node| set("af").contains(&node)), ""),
        (between("a", "h").within(set("agh")), "agh"),
        (graph.walk().from(set("d")), "defh"),
        (graph.walk().to(set("g")), "abcg"),
    ];
    for (walk, expected) in cases {
        assert_eq!(letters(&walk.nodes()), expected);
    }
    assert_fails(ErrorKind::Trace, &["another graph"], || {
        sums().walk().from(set("a")).nodes().len()
    });
}

#[test]
fn consumers_and_levels() {
    let graph = sums();
    assert_eq!(letters(&graph.consumers()[&last(&graph, "c")]), "efg");
    assert_eq!(letters(&last(&graph, "g").operands()), "ca");
    assert_eq!(
        Vec::from_iter(graph.levels().iter().map(|level| letters(level))),
        ["abd", "c", "efg", "h"]
    );
}

#[test]
fn a_long_chain_needs_no_stack() {
    let graph =
        Graph::trace(&(), &Tensor::ones([1]), |(), x| (0..100_000).fold(x.clone(), |x, _| x.sin()));
    let (first, end) = (graph.inputs()[0], graph.outputs()[0]);
    assert_eq!(graph.walk().from([first]).to([end]).nodes().len(), 100_001);
    assert_eq!((graph.levels().len(), graph.consumers().len()), (100_001, 100_001));
    let second = graph.nodes()[1];
    assert_eq!(
        graph.substitute(second, &[second], &(), |(), x| x[0].cos()).unwrap().size(),
        100_001
    );
}
