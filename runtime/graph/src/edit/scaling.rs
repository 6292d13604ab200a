//! One graph for every batch size.
//!
//! Shapes are numbers, and so is a mean's divisor. Where two traces differ only in such numbers,
//! each is taken to be `a·batch + b`, and that guess is checked against traces at other sizes.

use crate::passes::simplify;
use crate::{Attribute, Error, ErrorKind, Graph, Scalar, Type};

/// The sizes of the two graphs that are kept. Doubling a rounded constant is exact.
const KEPT: [usize; 2] = [4, 8];

/// Sizes from [`KEPT`] on that have to agree: odd and even, and past any threshold.
const CHECKED: [usize; 6] = [KEPT[1], 5, 7, 30, 1009, Scaling::MOST];

/// A graph whose numbers grow in step with a batch size.
#[derive(Clone)]
pub struct Scaling {
    graphs: [Graph; 2],
    least: usize,
}

impl Scaling {
    /// The largest batch size.
    pub const MOST: usize = 1 << 20;

    /// Finds how the graph that `trace` gives for a batch size depends on that. The size `shown` is
    /// among those that are checked.
    pub fn fit(
        shown: usize,
        mut trace: impl FnMut(usize) -> Result<Graph, Error>,
    ) -> Result<Self, Error> {
        let mut this = Self { graphs: [trace(KEPT[0])?, trace(KEPT[1])?], least: 1 };
        for size in CHECKED.into_iter().chain((shown > KEPT[0]).then_some(shown)) {
            this.compare(size, &trace(size)?)?;
        }
        let mut is_off =
            |&size: &usize| trace(size).and_then(|graph| this.compare(size, &graph)).is_err();
        this.least = (1..KEPT[0]).rev().find(&mut is_off).map_or(1, |size| size + 1);
        Ok(this)
    }

    /// Puts together what [`parts`](Self::parts) gave.
    pub fn from_parts(graphs: [Graph; 2], least: usize) -> Result<Self, Error> {
        let this = Self { graphs, least: least.clamp(1, KEPT[0]) };
        this.compare(KEPT[1], &this.graphs[1]).map(|()| this)
    }

    /// The graphs for batches of 4 and of 8, and the smallest batch size.
    pub fn parts(&self) -> (&[Graph; 2], usize) {
        (&self.graphs, self.least)
    }

    /// The batch size at which the first input that grows has the shape that it has in `inputs`, or
    /// the nearest. `None` if no input grows.
    pub fn size_for<'t>(&self, inputs: impl IntoIterator<Item = &'t Type>) -> Option<usize> {
        let [small, large] = self.graphs.each_ref().map(|graph| graph.types(graph.inputs()));
        small.zip(large).zip(inputs).find_map(|((small, large), given)| {
            let mut extents = small.shape.iter().zip(large.shape.iter()).zip(given.shape.iter());
            let ((&small, &large), &given) = extents.find(|((small, large), _)| small != large)?;
            let [small, large, given, first, second] =
                [small, large, given, KEPT[0], KEPT[1]].map(|n| n as i128);
            Some((first + (given - small) * (second - first) / (large - small)).max(0) as usize)
        })
    }

    /// The graph for a batch size.
    pub fn at(&self, size: usize) -> Result<Graph, Error> {
        if !(self.least..=Self::MOST).contains(&size) {
            let (least, most) = (self.least, Self::MOST);
            let message = format!("this graph takes batches of {least} to {most}, but got {size}");
            return Err(Error::new(ErrorKind::Shape, message));
        }
        let mut later = Vec::new();
        change_numbers(&mut self.graphs[1].clone(), &mut |number| *later.push_mut(number));
        let (mut graph, mut later) = (self.graphs[0].clone(), later.into_iter());
        change_numbers(&mut graph, &mut |number| {
            extend(number, later.next().unwrap_or(number), size)
        });
        graph.verify().map(|()| graph)
    }

    fn compare(&self, size: usize, traced: &Graph) -> Result<(), Error> {
        let guess = self.at(size).ok();
        // At some sizes, such as 1, tracing leaves out a broadcast or a reshape that does nothing.
        if guess
            .as_ref()
            .is_some_and(|guess| guess == traced || simplify(guess) == simplify(traced))
        {
            return Ok(());
        }
        let message = format!(
            "what this function does with a batch of {size} does not follow from batches of 4 and 8; \
             the batch size may only be multiplied by a number and added to, so divide a tensor by \
             it, go through rows with `scan` or `vmap`, and do not branch on it"
        );
        let expected = guess.as_ref().unwrap_or(&self.graphs[0]).nodes();
        let differs = |(node, expected): &(&crate::Node, &crate::Node)| match guess {
            Some(_) => node != expected,
            None => node.op.name() != expected.op.name(),
        };
        let first = traced.nodes().iter().zip(expected).find(differs);
        let origin = first.map(|(node, _)| node.origin.clone()).unwrap_or_default();
        Err(Error::new(ErrorKind::Trace, message).at(&origin))
    }
}

/// The value at `size` of what is `first` and `second` at the kept sizes.
fn extend(first: Scalar, second: Scalar, size: usize) -> Scalar {
    let (past, apart) = (size as i128 - KEPT[0] as i128, (KEPT[1] - KEPT[0]) as i128);
    match (first, second) {
        _ if first == second => first,
        (Scalar::Int(a), Scalar::Int(b)) => {
            let (a, b) = (i128::from(a), i128::from(b));
            Scalar::Int((a + (b - a) * past / apart).clamp(i64::MIN.into(), i64::MAX.into()) as i64)
        }
        (Scalar::Float(a), Scalar::Float(b)) => {
            Scalar::Float(a + (b - a) * past as f64 / apart as f64)
        }
        _ => first,
    }
}

/// Replaces each number in the types and attributes of `graph`, and of the graphs inside it.
fn change_numbers(graph: &mut Graph, change: &mut dyn FnMut(Scalar) -> Scalar) {
    fn extent(n: &mut usize, change: &mut dyn FnMut(Scalar) -> Scalar) {
        *n = usize::try_from(change(Scalar::Int(*n as i64)).to_i64()).unwrap_or(usize::MAX);
    }
    graph.types_mut().flat_map(|ty| ty.shape.iter_mut()).for_each(|n| extent(n, change));
    for node in &mut graph.nodes {
        for (_, field) in node.op.fields() {
            let mut value = field.get();
            match &mut value {
                Attribute::Int(n) => *n = change(Scalar::Int(*n)).to_i64(),
                Attribute::Float(x) => *x = change(Scalar::Float(*x)).to_f64(),
                Attribute::List(list) => list.iter_mut().for_each(|n| extent(n, change)),
                Attribute::Bool(_) | Attribute::Text(_) => {}
            }
            // What a field refuses, such as a negative length, leaves a graph that does not verify.
            _ = field.set(&value);
        }
        node.op.settle();
        node.op.graphs_mut().into_iter().for_each(|inner| change_numbers(inner, change));
    }
}
