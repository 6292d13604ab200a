//! The printed form of a graph.
//!
//! Values are numbered in reading order across all bodies. A body names what it captures by its
//! outer name, and a constant is written where it is used.

use std::fmt::{self, Write};

use super::{Direction, Graph, Loop, Node, Op, Value};

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer { out: f, next: 0, depth: 0 };
        let mut names = Names::new(self);
        let inputs = printer.declare(&mut names, self.inputs().iter().copied());
        writeln!(printer.out, "graph({inputs}) {{")?;
        printer.block(&mut names, |names| format!("return {}", names.list(self.outputs())))?;
        printer.out.write_char('}')
    }
}

struct Names<'g> {
    graph: &'g Graph,
    names: Vec<String>,
}

impl<'g> Names<'g> {
    fn new(graph: &'g Graph) -> Self {
        Self { graph, names: vec![String::new(); graph.value_count()] }
    }

    fn of(&self, value: Value) -> &str {
        &self.names[value.index()]
    }

    fn list(&self, values: &[Value]) -> String {
        values.iter().map(|&value| self.of(value)).collect::<Vec<_>>().join(", ")
    }

    fn inherit(&mut self, inputs: &[Value], outer: &Names, args: &[Value]) {
        for (input, &arg) in inputs.iter().zip(args) {
            self.names[input.index()] = outer.of(arg).into();
        }
    }
}

struct Printer<'a, 'f> {
    out: &'a mut fmt::Formatter<'f>,
    next: usize,
    depth: usize,
}

impl Printer<'_, '_> {
    fn declare(&mut self, names: &mut Names, values: impl IntoIterator<Item = Value>) -> String {
        let declarations = values.into_iter().map(|value| {
            names.names[value.index()] = format!("%{}", self.next);
            self.next += 1;
            format!("{}: {}", names.of(value), names.graph.ty(value))
        });
        declarations.collect::<Vec<_>>().join(", ")
    }

    fn line(&mut self, text: &str) -> fmt::Result {
        writeln!(self.out, "{}{text}", "  ".repeat(self.depth))
    }

    fn block(&mut self, names: &mut Names, last: impl FnOnce(&Names) -> String) -> fmt::Result {
        self.depth += 1;
        names.graph.nodes().iter().try_for_each(|node| self.node(names, node))?;
        self.line(&last(names))?;
        self.depth -= 1;
        Ok(())
    }

    fn node(&mut self, names: &mut Names, node: &Node) -> fmt::Result {
        if let Op::Full(value, ty) = &node.op {
            let shape = if ty.shape.is_empty() { String::new() } else { ty.shape.to_string() };
            names.names[node.result().index()] = format!("{value}{shape}");
            return Ok(());
        }
        let results = self.declare(names, node.results());
        let detail = match &node.op {
            Op::Loop(repeat) => return self.repeat(names, &results, repeat, &node.args),
            Op::Branch(_) => {
                let header = format!("{results} = if {} {{", names.of(node.args[0]));
                return self.bodies(names, header, node.op.bodies(), &node.args[1..]);
            }
            Op::Call(_) => {
                let header = format!("{results} = {} {{", node.op.name());
                return self.bodies(names, header, node.op.bodies(), &node.args);
            }
            Op::Check(_, message) => format!(" {message:?}"),
            Op::Permute(axes) | Op::Reduce(_, axes) => format!(" axes {axes:?}"),
            Op::Windows(axis, by) | Op::Overlap(axis, by, _) => {
                format!(" axis {axis} stride {} dilation {}", by.stride, by.dilation)
            }
            Op::Slice { axis, start, len } => format!(" axis {axis} {start}..{}", start + len),
            Op::Flip(axis)
            | Op::Concat(axis)
            | Op::Gather(axis)
            | Op::Scatter(axis, _)
            | Op::Cumsum(axis)
            | Op::Recurrence(axis, _) => {
                format!(" axis {axis}")
            }
            Op::Solve(triangle, _) => format!(" {triangle:?}").to_lowercase(),
            Op::Argsort(order, _) => format!(" {order:?}").to_lowercase(),
            _ => String::new(),
        };
        self.line(&format!("{results} = {}({}){detail}", node.op.name(), names.list(&node.args)))
    }

    fn bodies(
        &mut self,
        outer: &Names,
        header: String,
        bodies: &[Graph],
        args: &[Value],
    ) -> fmt::Result {
        for (body, header) in bodies.iter().zip([header, "} else {".into()]) {
            self.line(&header)?;
            let mut names = Names::new(body);
            names.inherit(body.inputs(), outer, args);
            self.block(&mut names, |names| format!("yield {}", names.list(body.outputs())))?;
        }
        self.line("}")
    }

    fn repeat(
        &mut self,
        outer: &Names,
        results: &str,
        repeat: &Loop,
        args: &[Value],
    ) -> fmt::Result {
        let args = repeat.ins(args.iter().copied());
        let ins = repeat.ins(repeat.body.inputs().iter().copied());
        let outs = repeat.outs(repeat.body.outputs().iter().copied());
        let mut names = Names::new(&repeat.body);
        names.inherit(&ins.constants, outer, &args.constants);
        let position = self.declare(&mut names, [ins.control]);
        let order = if repeat.span.direction == Direction::Reverse { " reversed" } else { "" };
        self.line(&format!(
            "{results} = loop {position} in 0..{}{order} {{",
            outer.of(args.control)
        ))?;
        let roles = [
            ("carry", "=", ins.carries, args.carries),
            ("read", "in", ins.sequences, args.sequences),
        ];
        for (role, link, inputs, args) in roles {
            for (input, arg) in inputs.into_iter().zip(args) {
                let input = self.declare(&mut names, [input]);
                self.line(&format!("  {role} {input} {link} {}", outer.of(arg)))?;
            }
        }
        self.block(&mut names, |names| {
            let mut last = format!("next ({})", names.list(&outs.carries));
            if !outs.sequences.is_empty() {
                last += &format!(" push ({})", names.list(&outs.sequences));
            }
            if repeat.exits_early() {
                last += &format!(" while {}", names.of(outs.control));
            }
            last
        })?;
        self.line("}")
    }
}
