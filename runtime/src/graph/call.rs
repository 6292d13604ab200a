//! Running a graph.

use std::borrow::Cow;

use tracewright_graph::{self as ir, Error, ErrorKind, Origin, Type};

use super::{Batch, Graph, Source};
use crate::error::OrRaise;
use crate::model::{Shared, Signature, call_on_owned};
use crate::tree::walk::{self, Reach};
use crate::{Tensor, Tree, random, trace};

impl Graph {
    /// The results for `inputs`, whose tensors go to the graph's [`inputs`](Self::inputs) in order.
    /// Like a model, it is compiled once for each set of shapes, or becomes part of the model that calls it.
    #[track_caller]
    pub fn call(&self, inputs: &impl Tree) -> Vec<Tensor> {
        self.call_flat(&walk::tensors(inputs, Reach::All))
    }

    #[track_caller]
    fn call_flat(&self, inputs: &[Tensor]) -> Vec<Tensor> {
        // All graphs are one model, so a change of argument deserves no warning.
        let (signature, origin) =
            (Signature { owner: None, name: "call", parameters: &[] }, trace::origin());
        call_on_owned(&signature, (Shared(self), Shared(inputs)), |(graph, inputs)| {
            graph.record(inputs, &origin).map_err(|error| error.at(&origin)).or_raise()
        })
    }

    fn record(&self, inputs: &[Tensor], origin: &Origin) -> Result<Vec<Tensor>, Error> {
        self.check_unspent()?;
        let wanted = self.inputs();
        if wanted.len() != inputs.len() {
            let names = Vec::from_iter(wanted.iter().filter_map(|input| input.name()));
            let message =
                format!("this graph takes the inputs {names:?}, but got {} tensors", inputs.len());
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let mut inputs = inputs.iter();
        let supply = |source: &Source| match source {
            Source::Input => inputs.next().expect("as many as were counted").clone(),
            Source::Weight(weight) => weight.value(),
            Source::State(state) => state.value(),
            Source::Constant(constant) => constant.clone(),
            Source::Key => random::next_key(),
            Source::StepLimit => trace::step_limit(),
        };
        let mut args: Vec<_> = self.sources.iter().map(supply).collect();
        let graph = self.for_types(args.iter().map(Tensor::ty))?;
        for ((arg, &input), port) in args.iter_mut().zip(graph.inputs()).zip(&self.form.ports) {
            let (ty, given) = (graph.ty(input), arg.ty());
            if arg.is_weak()
                && ty.shape == given.shape
                && (ty.dtype.is_float() || !given.dtype.is_float())
            {
                *arg = arg.conform("call", ty);
            } else if ty != given {
                let kind =
                    if ty.shape == given.shape { ErrorKind::DType } else { ErrorKind::Shape };
                let remedy = match (kind, &self.form.batch) {
                    (ErrorKind::Shape, None) => {
                        "; its shapes are fixed, as are all but those of `Graph::trace_batched` and its edits"
                    }
                    _ => "",
                };
                let message =
                    format!("this graph needs {ty} for {:?}, but got {given}{remedy}", port.name);
                return Err(Error::new(kind, message));
            }
        }
        if graph.outputs().iter().any(|&output| graph.ty(output).is_tape()) {
            return Err(Error::new(ErrorKind::Trace, "a tape cannot leave its graph"));
        }
        let mut results = Vec::new();
        for (output, update) in trace::inline_at(origin.clone(), &graph, &args)
            .into_iter()
            .zip(self.form.updates.clone())
        {
            match Option::map(update, |index| &self.sources[index]) {
                Some(Source::State(state)) => state.set(output),
                _ => results.push(output),
            }
        }
        Ok(results)
    }

    /// The operations for the batch size that these types of its inputs have.
    fn for_types<'t>(
        &self,
        types: impl Iterator<Item = &'t Type>,
    ) -> Result<Cow<'_, ir::Graph>, Error> {
        match &self.form.batch {
            Some(Batch { scaling, size }) => {
                scaling.at(scaling.size_for(types).unwrap_or(*size)).map(Cow::Owned)
            }
            None => Ok(Cow::Borrowed(&self.form.graph)),
        }
    }
}
