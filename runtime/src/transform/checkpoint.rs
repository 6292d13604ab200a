//! Recomputation in place of saved values.

use super::recorded::Recorded;
use crate::{Tree, trace};

/// The result of `f`. A backward pass runs `f` again, and saves nothing that was computed in it.
///
/// The second run draws the same random numbers as the first.
///
/// ```
/// use tracewright::prelude::*;
///
/// let block = |x: &Tensor| x.square().square();
/// let slope = grad(|x| checkpoint(|| block(x)), &Tensor::from(2.0));
/// assert_eq!(slope.item::<f64>(), 32.0);
/// ```
#[track_caller]
pub fn checkpoint<Y: Tree>(f: impl Fn() -> Y) -> Y {
    // Only what is traced can be differentiated.
    if !trace::is_active() {
        return f();
    }
    let (recorded, mut y) = Recorded::new(|()| f(), &());
    let outputs =
        trace::inline(&tracewright_graph::checkpoint(&recorded.program.graph), &recorded.args);
    recorded.deliver(&mut y, &mut outputs.into_iter());
    y
}
