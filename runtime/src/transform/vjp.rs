//! Vector-Jacobian products: a function's value now, and its backward pass later.

use tracewright_graph::{Residuals, Vjp};

use super::recorded::{Program, Recorded};
use super::tangents::{self, zeros_like};
use crate::error::raise;
use crate::model::{Shared, Signature, call_on_owned};
use crate::tree::is_float;
use crate::tree::walk::{self, Reach};
use crate::{Tensor, Tree, trace};

/// Takes a cotangent, a tree like a function's result, to a gradient for its argument.
pub type Pullback<Y, X> = Box<dyn Fn(&Y) -> X + Send + Sync>;

/// The value of `f` at `x`, and a pullback that can be called any number of times.
///
/// `pullback(&w)` is the gradient of the sum of `w * f(x)` over all float leaves. The forward pass
/// runs only once.
///
/// ```
/// use tracewright::prelude::*;
///
/// let (y, pullback) = vjp(|x| x * x, &Tensor::from([1.0, 2.0]));
/// assert_eq!(y.to_vec::<f64>(), [1.0, 4.0]);
/// assert_eq!(pullback(&Tensor::from([1.0, 0.0])).to_vec::<f64>(), [2.0, 0.0]);
/// assert_eq!(pullback(&Tensor::from([0.0, 1.0])).to_vec::<f64>(), [0.0, 4.0]);
/// ```
#[track_caller]
pub fn vjp<X: Tree, Y: Tree>(f: impl Fn(&X) -> Y, x: &X) -> (Y, Pullback<Y, X>) {
    let (y, (), linearised) = Linearised::new(|x| (f(x), ()), x);
    (y, linearised.into_pullback())
}

/// All that the backward pass of a function from `X` to `Y` needs. It is a tree so that a cached
/// model can return it.
#[derive(Tree)]
pub(crate) struct Linearised<Y, X> {
    backward: Program,
    residuals: Vec<Tensor>,
    x: X,
    y: Y,
    /// The function's other results, whose cotangents are zero.
    rest: Vec<Tensor>,
}

impl<Y: Tree, X: Tree> Linearised<Y, X> {
    /// Runs `f`, whose second result passes through.
    #[track_caller]
    pub fn new<Rest: Tree>(f: impl Fn(&X) -> (Y, Rest), x: &X) -> (Y, Rest, Self) {
        let (recorded, mut results) = Recorded::for_derivative(f, x);
        let Recorded { program, args, marked: wrt, cells, .. } = &recorded;
        let parameters = &["closure", "inputs", "argument"];
        let signature = Signature { owner: None, name: "vjp", parameters };
        let arguments = (Shared(program), (Shared(args), Shared(wrt)));
        let (outputs, backward) = call_on_owned(&signature, arguments, |(program, (args, wrt))| {
            let Vjp { forward, backward } =
                tracewright_graph::vjp(&program.graph, wrt, Residuals::Tensors);
            (trace::inline(&forward, args), Program::new(backward))
        });
        let mut outputs = outputs.into_iter();
        recorded.deliver(&mut results, &mut outputs);
        let (y, rest) = results;
        let linearised = Self {
            backward,
            residuals: outputs.collect(),
            x: x.duplicate(),
            y: y.duplicate(),
            rest: walk::tensors(&rest, Reach::All)
                .into_iter()
                .chain(cells.iter().map(trace::Cell::read))
                .collect(),
        };
        (y, rest, linearised)
    }

    #[track_caller]
    pub fn into_pullback(self) -> Pullback<Y, X> {
        // A closure cannot know its caller, so errors name the line that made it.
        let origin = trace::origin();
        Box::new(move |cotangent| {
            if let Err(error) = tangents::check("pullback", "cotangent", &self.y, cotangent) {
                raise(error.at(&origin));
            }
            // All pullbacks of one type are one model, so a change of argument deserves no warning.
            let signature = Signature { owner: None, name: "pullback", parameters: &[] };
            let arguments = (Shared(&self), Shared(cotangent));
            call_on_owned(&signature, arguments, |(this, cotangent)| this.pull(cotangent))
        })
    }

    fn pull(&self, cotangent: &Y) -> X {
        let mut seeds = self.y.duplicate();
        seeds.walk_mut(Reach::All, &mut |tensor| *tensor = zeros_like(tensor));
        let seeds = seeds.zip_map(cotangent, |zero, seed| match is_float(zero) {
            true => zero + seed,
            false => zero.clone(),
        });
        let rest = self.rest.iter().map(zeros_like);
        let seeds = walk::tensors(&seeds, Reach::All).into_iter().chain(rest).filter(is_float);
        let args: Vec<_> = self.residuals.iter().cloned().chain(seeds).collect();
        let mut gradient = self.x.duplicate();
        let mut outputs = trace::inline(&self.backward.graph, &args).into_iter();
        tangents::fill(&mut gradient, Reach::Leaves, &mut outputs);
        gradient
    }
}
