//! The values of traced tensors, which eager mode works out when they are asked for.

use tracewright_backend::{Array, evaluate};
use tracewright_graph::Var;

use super::{TRACE, Trace};
use crate::error::OrRaise;
use crate::model::Settings;
use crate::{Tensor, device};

impl Trace {
    /// In eager mode, notes that the input `var` has the value of `source`.
    pub(super) fn attach(&mut self, var: Var, source: impl FnOnce() -> Tensor) {
        if Settings::current().eager {
            self.values.insert(var, source());
        }
    }
}

/// `None` outside eager mode, and for what varies with a loop's step or a batch's lane.
#[track_caller]
pub(crate) fn value(var: Var) -> Option<Array> {
    let found = TRACE.with_borrow(|trace| {
        let Trace { builder, values, .. } = trace.as_ref().filter(|_| Settings::current().eager)?;
        match values.get(&var) {
            Some(source) => Some(Ok(source.clone())),
            None => builder.excerpt(var, &|var| values.contains_key(&var)).map(Err),
        }
    });
    let excerpt = match found? {
        Ok(source) => {
            return source.traced_var().map_or_else(|| Some(source.to_array("item")), value);
        }
        Err(excerpt) => excerpt,
    };
    let (place, mut inputs) = (device::current(), Vec::new());
    for &input in &excerpt.inputs {
        let array = value(input)?;
        inputs.push(if array.ty().shape.is_empty() { array } else { array.to(place).or_raise() });
    }
    // The whole graph runs in the end, and its taps record then.
    let run = || evaluate(&excerpt.graph, &inputs, place);
    let outputs = Settings::with(|settings| settings.taps = false, run).or_raise();
    TRACE.with_borrow_mut(|trace| {
        let values = &mut trace.as_mut()?.values;
        values.extend(excerpt.outputs.into_iter().zip(outputs.into_iter().map(Tensor::from_array)));
        Some(values[&var].to_array("item"))
    })
}
