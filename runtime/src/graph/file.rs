//! A graph and its weights in one safetensors file. `docs/graphs.md` describes the format.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tracewright_graph::{self as ir, DType, Document, Error, ErrorKind, Scaling, Type};

use super::edit::check_names;
use super::{Batch, Form, Graph, Port, Source};
use crate::{FileError, FileProblem, Param, State, Tree, Weights, store};

/// The keys in the file's metadata.
const VERSION_KEY: &str = "tracewright.format";
const GRAPH_KEY: &str = "tracewright.graph";

const VERSION: &str = "1";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    /// One, or with a batch those for sizes 4 and 8.
    graphs: Vec<Document>,
    batch: Option<Sizes>,
    inputs: Vec<Input>,
    /// For each output, the input that it updates.
    updates: Vec<Option<usize>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Sizes {
    least: usize,
    shown: usize,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Input {
    kind: String,
    name: String,
    marked: bool,
    frozen: bool,
}

impl Graph {
    /// Writes the operations and the weights to one safetensors file, which [`open`](Self::open)
    /// reads in any program. As with [`Tree::save`], a crash leaves the old file or the new.
    ///
    /// ```
    /// use tracewright::prelude::*;
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("layer.safetensors");
    /// Graph::trace_batched(&Linear::new(2), &Tensor::ones([1, 3]), Linear::forward).save(&path)?;
    /// assert_eq!(Graph::open(&path)?.call(&Tensor::ones([9, 3]))[0].shape(), [9, 2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), FileError> {
        let fail =
            |error: Error| FileError::new(path.as_ref(), FileProblem::Request(error.to_string()));
        let header = self
            .check_unspent()
            .and_then(|()| Header::of(&self.form, &self.sources))
            .map_err(fail)?;
        // No file is written that could not be opened.
        header.form().map_err(fail)?;
        let mut arrays = BTreeMap::new();
        for (index, (input, source)) in header.inputs.iter().zip(&self.sources).enumerate() {
            let value = match source {
                Source::Weight(weight) => weight.value(),
                Source::State(state) => state.value(),
                Source::Constant(constant) => constant.clone(),
                Source::Input | Source::Key | Source::StepLimit => continue,
            };
            check_type(input, value.ty(), self.form.graph.ty(self.form.graph.inputs()[index]))
                .map_err(fail)?;
            arrays.insert(input.name.clone(), value.to_host("save"));
        }
        let text = serde_json::to_string(&header).expect("its keys are all text");
        store::write(path.as_ref(), &arrays, [(VERSION_KEY, VERSION.into()), (GRAPH_KEY, text)])
    }

    /// Reads what [`save`](Self::save) wrote, onto the [current](crate::Device::current) device.
    ///
    /// Every operation is checked, and the file can hold no code. A graph may have a million values,
    /// and loops and branches 16 deep. Nothing limits how long a call of it takes.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, FileError> {
        let invalid = |reason: String| FileError::new(path.as_ref(), FileProblem::Graph(reason));
        let mut file = Weights::open(&path)?;
        let header: Header = match [VERSION_KEY, GRAPH_KEY].map(|key| file.note(key)) {
            [Some(VERSION), Some(text)] => {
                serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?
            }
            [Some(version), _] if version != VERSION => {
                let reason = format!(
                    "it is in format {version:?}, and this release reads {VERSION}; upgrade Tracewright"
                );
                return Err(invalid(reason));
            }
            _ => {
                return Err(invalid(
                    "it has only weights, which `load` reads into their model".into(),
                ));
            }
        };
        let (graph, batch) = header.form().map_err(|error| invalid(error.to_string()))?;
        let mut inputs = Vec::new();
        for (input, &value) in header.inputs.iter().zip(graph.inputs()) {
            let mut read = || {
                let tensor = file.read(&input.name)?;
                check_type(input, tensor.ty(), graph.ty(value))
                    .map_err(|error| invalid(error.to_string()))?;
                Ok(tensor)
            };
            let source = match &input.kind[..] {
                "input" => Source::Input,
                "weight" => Source::Weight(input.restored(Param::from(read()?))),
                "state" => Source::State(input.restored(State::from(read()?))),
                "constant" => Source::Constant(read()?),
                "key" => Source::Key,
                "step_limit" => Source::StepLimit,
                kind => return Err(invalid(format!("there is no kind of input {kind:?}"))),
            };
            inputs.push((input.port(), source));
        }
        Ok(Self::new(graph, batch, inputs, header.updates))
    }
}

impl Input {
    fn restored<T: Tree>(&self, mut held: T) -> T {
        if self.frozen {
            held.freeze();
        }
        held
    }

    fn port(&self) -> Port {
        let is_anonymous =
            self.name.starts_with('#') && !["input", "weight", "state"].contains(&&self.kind[..]);
        Port {
            name: if is_anonymous { String::new() } else { self.name.clone() },
            is_marked: self.marked,
        }
    }
}

impl Header {
    fn of(form: &Form, sources: &[Source]) -> Result<Self, Error> {
        let input = |(index, (port, source)): (usize, (&Port, &Source))| Input {
            kind: source.kind().into(),
            name: if port.name.is_empty() { format!("#{index}") } else { port.name.clone() },
            marked: port.is_marked,
            frozen: match source {
                Source::Weight(weight) => weight.is_frozen(),
                Source::State(state) => state.is_frozen(),
                _ => false,
            },
        };
        let (graphs, batch) = match &form.batch {
            Some(Batch { scaling, size }) => {
                let (graphs, least) = scaling.parts();
                (&graphs[..], Some(Sizes { least, shown: *size }))
            }
            None => (std::slice::from_ref(&form.graph), None),
        };
        Ok(Self {
            graphs: graphs.iter().map(Document::new).collect::<Result<_, _>>()?,
            batch,
            inputs: form.ports.iter().zip(sources).enumerate().map(input).collect(),
            updates: form.updates.clone(),
        })
    }

    /// The graph as it is shown and its batch sizes, if all of the header agrees.
    fn form(&self) -> Result<(ir::Graph, Option<Batch>), Error> {
        let build = |document: &Document| {
            document.graph().and_then(|graph| self.check(&graph).map(|()| graph))
        };
        check_names(self.inputs.iter().map(|input| (&input.name, input.kind == "input")))?;
        match (&self.graphs[..], self.batch) {
            ([graph], None) => Ok((build(graph)?, None)),
            ([small, large], Some(Sizes { least, shown })) => {
                let scaling = Scaling::from_parts([build(small)?, build(large)?], least)?;
                Ok((scaling.at(shown)?, Some(Batch { scaling, size: shown })))
            }
            _ => Err(Error::new(ErrorKind::Trace, "it needs one graph, or two and a batch")),
        }
    }

    fn check(&self, graph: &ir::Graph) -> Result<(), Error> {
        let (inputs, outputs) = (graph.inputs(), graph.outputs());
        let fits = |(input, &value): (&Input, _)| match (&input.kind[..], graph.ty(value)) {
            (_, ty) if ty.is_tape() || input.marked && !ty.dtype.is_float() => false,
            ("key" | "step_limit", ty) => *ty == Type::scalar(DType::I64),
            ("weight", ty) => ty.dtype.is_float(),
            _ => true,
        };
        let updates = |(&state, &value): (&Option<usize>, _)| {
            let is_state =
                |index: usize| self.inputs.get(index).is_some_and(|input| input.kind == "state");
            !graph.ty(value).is_tape()
                && state.is_none_or(|index| {
                    is_state(index) && graph.ty(inputs[index]) == graph.ty(value)
                })
        };
        let is_whole = (self.inputs.len(), self.updates.len()) == (inputs.len(), outputs.len())
            && self.inputs.iter().zip(inputs).all(fits)
            && self.updates.iter().zip(outputs).all(updates);
        let message = "the inputs and outputs that it lists do not fit its operations";
        if is_whole { Ok(()) } else { Err(Error::new(ErrorKind::Trace, message)) }
    }
}

fn check_type(input: &Input, given: &Type, wanted: &Type) -> Result<(), Error> {
    let message = || format!("{:?} is {given}, but the operations need {wanted}", input.name);
    if given == wanted { Ok(()) } else { Err(Error::new(ErrorKind::Shape, message())) }
}
