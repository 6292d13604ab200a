//! The check that a graph is well formed.

use super::{Call, Graph, Op, Rule, Value};
use crate::flow::pick;
use crate::{Error, ErrorKind};

impl Graph {
    /// Checks that each value is defined once and before its uses, and that each node, in bodies
    /// too, has the types that its operation's rule gives.
    pub fn verify(&self) -> Result<(), Error> {
        let malformed =
            |what: &str| Error::new(ErrorKind::Trace, format!("malformed graph: {what}"));
        let mut defined = vec![false; self.value_count()];
        let define = |defined: &mut [bool], value: Value| match defined.get_mut(value.index()) {
            Some(known @ false) => {
                *known = true;
                Ok(())
            }
            _ => Err(malformed("a value is defined twice")),
        };
        let read = |defined: &[bool], value: Value| match defined.get(value.index()) {
            Some(true) => Ok(self.ty(value)),
            _ => Err(malformed("a value is used before it is defined")),
        };
        self.values().try_for_each(|value| self.ty(value).shape.check())?;
        self.inputs().iter().try_for_each(|&input| define(&mut defined, input))?;
        for node in self.nodes() {
            node.op.graphs().try_for_each(Self::verify)?;
            if matches!(&node.op, Op::Call(call) if !call.has_fitting_rule()) {
                return Err(malformed("a derivative does not fit its function").at(&node.origin));
            }
            let args: Vec<_> =
                node.args.iter().map(|&arg| read(&defined, arg)).collect::<Result<_, _>>()?;
            let types = node.op.infer(&args).map_err(|error| error.at(&node.origin))?;
            node.results().try_for_each(|result| define(&mut defined, result))?;
            if !node.results().map(|result| self.ty(result)).eq(&types) {
                return Err(malformed("a result has the wrong type").at(&node.origin));
            }
        }
        self.outputs().iter().try_for_each(|&output| read(&defined, output).map(drop))
    }
}

impl Call {
    pub(crate) fn has_fitting_rule(&self) -> bool {
        let body = &self.body;
        let (inputs, outputs) = (|| body.types(body.inputs()), || body.types(body.outputs()));
        let (backward, given, gradients): (_, Vec<_>, _) = match &self.rule {
            Rule::Recompute => return true,
            Rule::Custom { wrt, .. } if wrt.len() != body.inputs().len() => return false,
            Rule::Linear { fixed, .. } if *fixed > body.inputs().len() => return false,
            Rule::Custom { wrt, backward } => {
                (backward, inputs().chain(outputs()).collect(), pick(inputs(), wrt))
            }
            Rule::Linear { fixed, backward } => {
                (backward, inputs().take(*fixed).collect(), inputs().skip(*fixed).collect())
            }
        };
        let cotangents = outputs().filter(|ty| ty.dtype.is_float());
        backward.types(backward.inputs()).eq(given.into_iter().chain(cotangents))
            && backward.types(backward.outputs()).eq(gradients)
    }
}

#[cfg(test)]
mod tests {
    use smallvec::SmallVec;

    use crate::{DType, Graph, Op, Origin, Type, Unary};

    fn exp(result: Type, listed: bool) -> Graph {
        let mut graph = Graph::default();
        let x = graph.parameter(Type::new(DType::F32, [2]));
        graph.inputs.extend(listed.then_some(x));
        graph.push(Op::Unary(Unary::Exp), SmallVec::from([x]), [result], Origin::default());
        graph
    }

    #[test]
    fn finds_wrong_types_and_undefined_values() {
        let message = |graph: Graph| graph.verify().unwrap_err().to_string();
        assert!(exp(Type::new(DType::F32, [2]), true).verify().is_ok());
        assert!(message(exp(Type::new(DType::F32, [3]), true)).contains("wrong type"));
        assert!(message(exp(Type::new(DType::F32, [2]), false)).contains("before it is defined"));
    }
}
