//! Rewiring a graph.

use crate::{Error, ErrorKind, Graph, Node, Origin, Renaming, Type, Value};

/// A copy of a graph whose nodes may be out of order, or even in a cycle, until it is finished.
/// The original's values keep their numbers in it.
pub struct Draft(Graph);

impl Draft {
    /// Starts from `graph`.
    pub fn new(graph: &Graph) -> Self {
        Self(graph.clone())
    }

    /// A value's type.
    pub fn ty(&self, value: Value) -> &Type {
        self.0.ty(value)
    }

    /// A new value that no node defines.
    pub fn input(&mut self, ty: Type) -> Value {
        self.0.parameter(ty)
    }

    /// Adds the operation of `node`, from any graph, on `args`, and returns its results.
    pub fn add(
        &mut self,
        node: &Node,
        args: &[Value],
        origin: Origin,
    ) -> Result<Vec<Value>, Error> {
        let types =
            node.op.infer(&Vec::from_iter(self.0.types(args))).map_err(|e| e.at(&origin))?;
        Ok(self.0.push(node.op.clone(), args.into(), types, origin).results().collect())
    }

    /// Adds a copy of `graph` applied to `args`, and returns its outputs.
    pub fn splice(&mut self, graph: &Graph, args: &[Value]) -> Result<Vec<Value>, Error> {
        let mut renaming = Renaming::new(graph);
        renaming.bind(graph.inputs().iter().copied(), args.iter().copied());
        for node in graph.nodes() {
            let results = self.add(node, &renaming.all(&node.args), node.origin.clone())?;
            renaming.bind(node.results(), results);
        }
        Ok(renaming.all(graph.outputs()))
    }

    /// Has the nodes at the `chosen` positions read `new` in place of `old`.
    pub fn redirect(
        &mut self,
        old: Value,
        new: Value,
        chosen: impl Fn(usize) -> bool,
    ) -> Result<(), Error> {
        let (wanted, given) = (self.ty(old), self.ty(new));
        if wanted != given {
            let kind =
                if wanted.shape == given.shape { ErrorKind::DType } else { ErrorKind::Shape };
            return Err(Error::new(
                kind,
                format!("a value of {wanted} cannot be replaced by {given}"),
            ));
        }
        for (_, node) in self.0.nodes.iter_mut().enumerate().filter(|(at, _)| chosen(*at)) {
            node.args.iter_mut().filter(|arg| **arg == old).for_each(|arg| *arg = new);
        }
        Ok(())
    }

    /// The nodes that `outputs` need, in the order in which they were added.
    pub fn needed(&self, outputs: &[Value]) -> Vec<&Node> {
        self.0.needed(outputs, |_| false)
    }

    /// The values that no node defines, and that `outputs` depend on, in order.
    pub fn sources(&self, outputs: &[Value]) -> Vec<Value> {
        let read = self.needed(outputs).into_iter().flat_map(|node| &node.args).chain(outputs);
        let mut sources = Vec::from_iter(read.copied().filter(|&v| self.0.position(v).is_none()));
        sources.sort_unstable();
        sources.dedup();
        sources
    }

    /// The graph from `inputs`, which include the [`sources`](Self::sources), to `outputs`.
    pub fn finish(&self, inputs: &[Value], outputs: &[Value]) -> Result<Graph, Error> {
        let (mut graph, mut renaming) = (Graph::default(), Renaming::new(&self.0));
        graph.inputs =
            inputs.iter().map(|&input| graph.parameter(self.ty(input).clone())).collect();
        renaming.bind(inputs.iter().copied(), graph.inputs.iter().copied());
        for node in self.sorted(outputs)? {
            let types = node.results().map(|result| self.ty(result).clone());
            let copy = graph.push(
                node.op.clone(),
                renaming.all(&node.args).into(),
                types,
                node.origin.clone(),
            );
            renaming.bind(node.results(), copy.results());
        }
        graph.outputs = renaming.all(outputs);
        Ok(graph)
    }

    /// The needed nodes, each after those that it reads, and otherwise as they were.
    fn sorted(&self, outputs: &[Value]) -> Result<Vec<&Node>, Error> {
        #[derive(Clone, Copy, PartialEq)]
        enum Visit {
            New,
            Open,
            Done,
        }
        let (graph, mut sorted) = (&self.0, Vec::new());
        let mut visits = vec![Visit::New; graph.nodes().len()];
        let roots = self.needed(outputs).into_iter().rev().flat_map(|node| node.results().take(1));
        // Each entry is a node, and whether its operands have been dealt with.
        let mut pending = Vec::from_iter(roots.filter_map(|v| Some((graph.position(v)?, false))));
        while let Some((position, is_ready)) = pending.pop() {
            let node = &graph.nodes()[position];
            match visits[position] {
                Visit::Done => {}
                Visit::Open if is_ready => {
                    visits[position] = Visit::Done;
                    sorted.push(node);
                }
                Visit::Open => {
                    let name = node.op.name();
                    let message =
                        format!("this edit makes a cycle: a `{name}` would read its own result");
                    return Err(Error::new(ErrorKind::Trace, message).at(&node.origin));
                }
                Visit::New => {
                    visits[position] = Visit::Open;
                    pending.push((position, true));
                    let operands = node.args.iter().rev().filter_map(|&arg| graph.position(arg));
                    pending.extend(operands.map(|operand| (operand, false)));
                }
            }
        }
        Ok(sorted)
    }
}
