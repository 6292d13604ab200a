//! An operation as a name, attributes and bodies, and back again.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use super::attribute::Field;
use super::{Attribute, Binary, Branch, Call, Compare, DType, Direction, Graph, Loop, Op, Order};
use super::{
    Product, Reduction, Rule, Scalar, Shape, Sliding, Span, Triangle, Type, Unary, Update,
};
use crate::{Error, ErrorKind};

/// The attribute that is left out when it is zero, as it is for every tensor.
const TAPES: &str = "tapes";

/// An operation of each name, with any attributes.
static TABLE: LazyLock<BTreeMap<&str, Op>> = LazyLock::new(|| {
    let (shape, graph) = (Shape::default, Graph::default);
    let sliding = Sliding { size: 1, stride: 1, dilation: 1 };
    let span = Span { length: None, direction: Direction::Forward };
    let mut ops = vec![
        Op::Full(Scalar::Int(0), Type::scalar(DType::I64)),
        Op::Iota(0),
        Op::Select,
        Op::Cast(DType::F32),
        Op::Detach,
        Op::Check(ErrorKind::Check, "".into()),
        Op::Broadcast(shape()),
        Op::Reshape(shape()),
        Op::Permute(Default::default()),
        Op::Flip(0),
        Op::Slice { axis: 0, start: 0, len: 0 },
        Op::Windows(0, sliding),
        Op::Overlap(0, sliding, 0),
        Op::Concat(0),
        Op::Gather(0),
        Op::After,
        Op::Length,
        Op::Cholesky,
        Op::Lu,
        Op::Cumsum(0),
        Op::Argsort(Order::Ascending, 0),
        Op::Loop(Arc::new(Loop { span, carries: 0, sequences: 0, body: graph() })),
        Op::Branch(Arc::new(Branch { arms: [graph(), graph()] })),
    ];
    ops.extend(Unary::ALL.iter().copied().map(Op::Unary));
    ops.extend(Binary::ALL.iter().copied().map(Op::Binary));
    ops.extend(Compare::ALL.iter().copied().map(Op::Compare));
    let reductions = [Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min];
    ops.extend(reductions.map(|reduction| Op::Reduce(reduction, Default::default())));
    ops.extend([Update::Add, Update::Set, Update::Max, Update::Min].map(|by| Op::Scatter(0, by)));
    for by in [Product::Ieee, Product::Absorbing] {
        ops.extend([Op::Matmul(by), Op::Solve(Triangle::Lower, by), Op::Recurrence(0, by)]);
    }
    let rules = [
        Rule::Recompute,
        Rule::Custom { wrt: Vec::new(), backward: graph() },
        Rule::Linear { fixed: 0, backward: graph() },
    ];
    ops.extend(rules.map(|rule| Op::Call(Arc::new(Call { body: graph(), rule }))));
    ops.into_iter().map(|op| (op.name(), op)).collect()
});

type Fields<'a> = Vec<(&'static str, &'a mut dyn Field)>;

impl Type {
    pub(crate) fn fields(&mut self) -> Fields<'_> {
        vec![("dtype", &mut self.dtype), ("shape", &mut self.shape), (TAPES, &mut self.tapes)]
    }
}

impl Sliding {
    fn fields(&mut self) -> Fields<'_> {
        vec![
            ("size", &mut self.size),
            ("stride", &mut self.stride),
            ("dilation", &mut self.dilation),
        ]
    }
}

impl Op {
    /// The operation called `name`. `bodies` are as [`graphs`](Self::graphs) lists them.
    pub fn named(
        name: &str,
        attributes: &[(&str, Attribute)],
        bodies: Vec<Graph>,
    ) -> Result<Self, Error> {
        let fail = |message| Error::new(ErrorKind::Trace, message);
        let Some(mut op) = TABLE.get(name).cloned() else {
            let name: String = name.chars().take(40).collect();
            let nearest = TABLE.keys().min_by_key(|known| strsim::osa_distance(known, &name));
            let (nearest, all) = (nearest.unwrap_or(&""), Vec::from_iter(TABLE.keys().copied()));
            return Err(fail(format!(
                "there is no operation {name:?}; the nearest is `{nearest}`, and all are {}",
                all.join(", ")
            )));
        };
        set_all(op.fields(), attributes).map_err(|problem| fail(format!("`{name}` {problem}")))?;
        op.settle();
        let places = op.graphs_mut();
        if places.len() != bodies.len() {
            let (wanted, given) = (places.len(), bodies.len());
            return Err(fail(format!("`{name}` needs {wanted} bodies, but got {given}")));
        }
        places.into_iter().zip(bodies).for_each(|(place, body)| *place = body);
        Ok(op)
    }

    /// What [`named`](Self::named) takes to make this.
    pub fn attributes(&self) -> Vec<(&'static str, Attribute)> {
        get_all(self.clone().fields())
    }

    /// Its [`bodies`](Self::bodies), and then the rule for its derivative if it has one.
    pub fn graphs(&self) -> impl Iterator<Item = &Graph> {
        let rule = match self {
            Self::Call(call) => match &call.rule {
                Rule::Custom { backward, .. } | Rule::Linear { backward, .. } => Some(backward),
                Rule::Recompute => None,
            },
            _ => None,
        };
        self.bodies().iter().chain(rule)
    }

    pub(crate) fn graphs_mut(&mut self) -> Vec<&mut Graph> {
        match self {
            Self::Loop(repeat) => vec![&mut Arc::make_mut(repeat).body],
            Self::Branch(branch) => Arc::make_mut(branch).arms.iter_mut().collect(),
            Self::Call(call) => match Arc::make_mut(call) {
                Call { body, rule: Rule::Recompute } => vec![body],
                Call {
                    body,
                    rule: Rule::Custom { backward, .. } | Rule::Linear { backward, .. },
                } => {
                    vec![body, backward]
                }
            },
            _ => Vec::new(),
        }
    }

    /// Gives a constant its type, once its fields have been set.
    pub(crate) fn settle(&mut self) {
        if let Self::Full(value, ty) = self {
            *value = value.cast(ty.dtype);
        }
    }

    /// All that its name leaves open. Saved graphs hold these names.
    pub(crate) fn fields(&mut self) -> Fields<'_> {
        fn join<'a>(mut first: Fields<'a>, rest: Fields<'a>) -> Fields<'a> {
            first.extend(rest);
            first
        }
        match self {
            Self::Full(value, ty) => join(vec![("value", value)], ty.fields()),
            Self::Iota(len) => vec![("len", len)],
            Self::Cast(dtype) => vec![("dtype", dtype)],
            Self::Check(kind, message) => vec![("kind", kind), ("message", message)],
            Self::Broadcast(shape) | Self::Reshape(shape) => vec![("shape", shape)],
            Self::Permute(axes) | Self::Reduce(_, axes) => vec![("axes", axes)],
            Self::Flip(axis)
            | Self::Concat(axis)
            | Self::Gather(axis)
            | Self::Scatter(axis, _)
            | Self::Cumsum(axis)
            | Self::Recurrence(axis, _) => vec![("axis", axis)],
            Self::Slice { axis, start, len } => {
                vec![("axis", axis), ("start", start), ("len", len)]
            }
            Self::Windows(axis, by) => join(vec![("axis", axis)], by.fields()),
            Self::Overlap(axis, by, len) => join(vec![("axis", axis), ("len", len)], by.fields()),
            Self::Solve(triangle, _) => vec![("triangle", triangle)],
            Self::Argsort(order, len) => vec![("order", order), ("len", len)],
            Self::Loop(repeat) => {
                let Loop { span, carries, sequences, .. } = Arc::make_mut(repeat);
                vec![
                    ("length", &mut span.length),
                    ("direction", &mut span.direction),
                    ("carries", carries),
                    ("sequences", sequences),
                ]
            }
            Self::Call(call) => match &mut Arc::make_mut(call).rule {
                Rule::Recompute => Vec::new(),
                Rule::Custom { wrt, .. } => vec![("wrt", wrt)],
                Rule::Linear { fixed, .. } => vec![("fixed", fixed)],
            },
            Self::Unary(_)
            | Self::Binary(_)
            | Self::Compare(_)
            | Self::Select
            | Self::Detach
            | Self::Matmul(_)
            | Self::After
            | Self::Length
            | Self::Cholesky
            | Self::Lu
            | Self::Branch(_)
            | Self::Host(_) => Vec::new(),
        }
    }
}

pub(crate) fn get_all(fields: Fields) -> Vec<(&'static str, Attribute)> {
    let all = fields.into_iter().map(|(name, field)| (name, field.get()));
    all.filter(|attribute| *attribute != (TAPES, Attribute::Int(0))).collect()
}

/// The error goes after the name of what has the fields.
pub(crate) fn set_all(fields: Fields, attributes: &[(&str, Attribute)]) -> Result<(), String> {
    let names = Vec::from_iter(fields.iter().map(|field| field.0).filter(|&name| name != TAPES));
    let is_known = |name: &str| fields.iter().any(|field| field.0 == name);
    if let Some((extra, _)) = attributes.iter().find(|(name, _)| !is_known(name)) {
        return Err(format!("has no attribute {extra:?}; it has {names:?}"));
    }
    for (name, field) in fields {
        match attributes.iter().find(|(given, _)| *given == name) {
            Some((_, value)) => field
                .set(value)
                .map_err(|takes| format!("needs {takes} for {name:?}, but got {value}"))?,
            None if name == TAPES => {}
            None => return Err(format!("needs the attribute {name:?}; it has {names:?}")),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operation_comes_back_from_its_name() {
        for (name, op) in TABLE.iter() {
            let bodies = op.graphs().cloned().collect();
            assert_eq!(Op::named(name, &op.attributes(), bodies).as_ref(), Ok(op));
        }
        assert_eq!(TABLE.len(), 88, "two operations must not share a name");
    }
}
