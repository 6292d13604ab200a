//! A graph in Graphviz's language.

use super::{Graph, Node};

impl Graph {
    /// A picture for Graphviz's `dot`, with a box around each scope. A loop or a branch is one node
    /// for each result; its [`bodies`](Node::bodies) have pictures of their own.
    pub fn to_dot(&self) -> String {
        fn path<'g>(node: &Node<'g>) -> Vec<&'g str> {
            node.scope().split('/').filter(|part| !part.is_empty()).collect()
        }
        let (mut lines, mut open) =
            (vec!["digraph {".into(), "node [shape=box]".into()], Vec::new());
        let mut nodes = self.nodes();
        nodes.sort_by_cached_key(path);
        for node in &nodes {
            let (number, path) = (node.value.index(), path(node));
            let common = open.iter().zip(&path).take_while(|(a, b)| a == b).count();
            lines.extend(open.drain(common..).map(|_| "}".into()));
            for &part in &path[common..] {
                lines.push(format!("subgraph cluster_{} {{ label={}", lines.len(), quoted(part)));
                open.push(part);
            }
            let label = quoted(&format!("{}\n{}", node.name().unwrap_or(node.op()), node.ty()));
            let style = if node.operands().is_empty() { " style=rounded" } else { "" };
            lines.push(format!("v{number} [label={label}{style}]"));
        }
        lines.extend(open.iter().map(|_| "}".into()));
        for node in self.nodes() {
            let edge =
                |operand: &Node| format!("v{} -> v{}", operand.value.index(), node.value.index());
            lines.extend(node.operands().iter().map(edge));
        }
        for (index, output) in self.outputs().iter().enumerate() {
            lines.push(format!("out{index} [label=\"result {index}\" shape=plain]"));
            lines.push(format!("v{} -> out{index}", output.value.index()));
        }
        lines.join("\n") + "\n}\n"
    }
}

/// A label that shows just `text`. Graphviz reads both escapes and entities in one.
fn quoted(text: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        '"' | '\\' => format!("\\{c}"),
        '\n' => "\\n".into(),
        '&' => "&amp;".into(),
        _ if c.is_control() => " ".into(),
        _ => c.into(),
    });
    format!("\"{}\"", String::from_iter(escaped))
}
