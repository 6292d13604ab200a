//! The checks that `#[shape(..)]` asks for.

use std::fmt;

use tracewright_graph::{Error, ErrorKind};

use crate::Tensor;
use crate::error::raise;

/// What `#[shape(..)]` says of one axis.
#[derive(Clone, Copy)]
pub enum Extent {
    /// `_`.
    Any,
    /// A number or a constant.
    Exactly(usize),
    /// A name, which has one extent throughout the model's parameters.
    Named(&'static str),
}

/// The names that a model's parameters have bound so far.
#[derive(Default)]
pub struct Shapes(Vec<Binding>);

struct Binding {
    name: &'static str,
    extent: usize,
    /// The parameter that bound it, and that parameter's shape.
    source: String,
}

impl Shapes {
    /// The shape of `tensor`, the argument for `parameter`, after checking it against `pattern`.
    #[track_caller]
    pub fn check<const RANK: usize>(
        &mut self,
        parameter: &str,
        tensor: &Tensor,
        pattern: [Extent; RANK],
    ) -> [usize; RANK] {
        let shape = &tensor.ty().shape;
        if let Err(reason) = self.bind(parameter, shape, &pattern) {
            let message = format!("`{parameter}` must have the shape {pattern:?}{reason}");
            raise(Error::new(ErrorKind::Shape, format!("{message}, but has {shape}")));
        }
        std::array::from_fn(|axis| shape[axis])
    }

    /// On a mismatch, says where the extent of a name came from, if a name is at fault.
    fn bind(&mut self, parameter: &str, shape: &[usize], pattern: &[Extent]) -> Result<(), String> {
        if shape.len() != pattern.len() {
            return Err(String::new());
        }
        for (&extent, &wanted) in shape.iter().zip(pattern) {
            match wanted {
                Extent::Exactly(wanted) if wanted != extent => return Err(String::new()),
                Extent::Named(name) => match self.0.iter().find(|bound| bound.name == name) {
                    Some(bound) if bound.extent == extent => {}
                    Some(Binding { extent, source, .. }) => {
                        return Err(format!(", where `{name}` is {extent} as in {source}"));
                    }
                    None => {
                        let source = format!("`{parameter}` of shape {shape:?}");
                        self.0.push(Binding { name, extent, source });
                    }
                },
                _ => {}
            }
        }
        Ok(())
    }
}

impl fmt::Debug for Extent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Any => f.write_str("_"),
            Self::Exactly(extent) => write!(f, "{extent}"),
            Self::Named(name) => f.write_str(name),
        }
    }
}
