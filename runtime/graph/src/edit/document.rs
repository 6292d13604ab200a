//! A graph as plain data, for serde.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::ir::{get_all, set_all};
use crate::{Attribute, DType, Error, ErrorKind, Graph, Op, Origin, Type, Value};

type Attributes = BTreeMap<String, Attribute>;

/// A [`Graph`] by the names and attributes of its operations. Values are numbered from 0: the
/// inputs, and then the results of each node. Only the inputs have types, and the rest follow.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Document {
    inputs: Vec<Attributes>,
    nodes: Vec<Entry>,
    outputs: Vec<usize>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    op: String,
    args: Vec<usize>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attributes: Attributes,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    bodies: Vec<Document>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
}

impl Document {
    /// The most bodies that may lie inside one another.
    pub const MOST_DEPTH: usize = 16;

    /// The most values that a graph may have, with those of its bodies.
    pub const MOST_VALUES: usize = 1_000_000;

    /// Describes `graph`. It is an error if that holds code.
    pub fn new(graph: &Graph) -> Result<Self, Error> {
        let mut numbers = vec![0; graph.value_count()];
        let defined = graph.nodes().iter().flat_map(|node| node.results());
        for (number, value) in graph.inputs().iter().copied().chain(defined).enumerate() {
            numbers[value.index()] = number;
        }
        let numbered =
            |values: &[Value]| values.iter().map(|value| numbers[value.index()]).collect();
        let mut nodes = Vec::new();
        for node in graph.nodes() {
            let op = node.op.name();
            if let Op::Host(_) = node.op {
                let message = format!("`{op}` runs Rust code, which a file cannot hold");
                return Err(Error::new(ErrorKind::Trace, message).at(&node.origin));
            }
            nodes.push(Entry {
                op: op.into(),
                args: numbered(&node.args),
                attributes: written(node.op.attributes()),
                bodies: node.op.graphs().map(Self::new).collect::<Result<_, _>>()?,
                scope: node.origin.scope.as_deref().map(String::from),
            });
        }
        let inputs = graph.types(graph.inputs()).map(|ty| written(get_all(ty.clone().fields())));
        Ok(Self { inputs: inputs.collect(), nodes, outputs: numbered(graph.outputs()) })
    }

    /// The graph, if this describes a well-formed one within the limits.
    pub fn graph(&self) -> Result<Graph, Error> {
        let graph = self.build(0, &mut 0)?;
        graph.verify().map(|()| graph)
    }

    fn build(&self, depth: usize, total: &mut usize) -> Result<Graph, Error> {
        let count = |total: &mut usize, more: usize| {
            *total += more;
            if depth <= Self::MOST_DEPTH && *total <= Self::MOST_VALUES {
                return Ok(());
            }
            let (values, depth) = (Self::MOST_VALUES, Self::MOST_DEPTH);
            let message =
                format!("a graph may have at most {values} values, and bodies {depth} deep");
            Err(Error::new(ErrorKind::Limit, message))
        };
        count(total, self.inputs.len())?;
        let (mut graph, mut values) = (Graph::default(), Vec::new());
        for input in &self.inputs {
            let mut ty = Type::scalar(DType::F32);
            set_all(ty.fields(), &read(input))
                .map_err(|problem| Error::new(ErrorKind::Trace, format!("an input {problem}")))?;
            ty.shape.check()?;
            values.push(graph.parameter(ty));
        }
        graph.inputs.clone_from(&values);
        for Entry { op, args, attributes, bodies, scope } in &self.nodes {
            let bodies = bodies.iter().map(|body| body.build(depth + 1, total));
            let op = Op::named(op, &read(attributes), bodies.collect::<Result<_, _>>()?)?;
            let args = look_up(args, &values)?;
            let types = op.infer(&Vec::from_iter(graph.types(&args)))?;
            if types.is_empty() {
                return Err(Error::new(ErrorKind::Trace, "a node has no result"));
            }
            count(total, types.len())?;
            let origin = Origin { location: None, scope: scope.as_deref().map(Into::into) };
            values.extend(graph.push(op, args.into(), types, origin).results());
        }
        graph.outputs = look_up(&self.outputs, &values)?;
        Ok(graph)
    }
}

fn look_up(numbers: &[usize], values: &[Value]) -> Result<Vec<Value>, Error> {
    let undefined = |number| {
        Error::new(ErrorKind::Trace, format!("value {number} is used before it is defined"))
    };
    numbers
        .iter()
        .map(|&number| values.get(number).copied().ok_or_else(|| undefined(number)))
        .collect()
}

fn written(attributes: Vec<(&str, Attribute)>) -> Attributes {
    let exact =
        |value| if let Attribute::Float(x) = value { format!("{x:?}").into() } else { value };
    attributes.into_iter().map(|(name, value)| (name.into(), exact(value))).collect()
}

fn read(attributes: &Attributes) -> Vec<(&str, Attribute)> {
    attributes.iter().map(|(name, value)| (&name[..], value.clone())).collect()
}
