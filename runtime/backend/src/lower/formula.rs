//! What a fused kernel computes. Each device turns this one description into its own code.

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tracewright_graph::{DType, Op, Reduction, Shape};

use super::View;

/// A value of a [`Formula`].
#[derive(Clone, Copy, PartialEq, Hash)]
pub(crate) struct Term(pub usize);

#[derive(Clone, Hash)]
pub(crate) enum Definition {
    /// An element of the view with this index.
    Read(usize),
    Apply(Op, SmallVec<Term, 3>),
}

/// What a kernel computes at each point of one shape.
pub(crate) struct Formula {
    pub shape: Shape,
    pub views: Vec<View>,
    /// The views that are read.
    pub known: FxHashMap<View, Term>,
    pub terms: Vec<(Definition, DType)>,
    pub writes: Vec<(Term, usize)>,
    pub reductions: Vec<(Reduction, Term, View)>,
}

impl Formula {
    pub fn new(shape: Shape) -> Self {
        Self {
            shape,
            views: Vec::new(),
            known: FxHashMap::default(),
            terms: Vec::new(),
            writes: Vec::new(),
            reductions: Vec::new(),
        }
    }

    /// One that copies between two views of one shape.
    pub fn copy(source: &View, target: &View) -> Self {
        let mut formula = Self::new(target.shape.clone());
        let value = formula.read(source);
        formula.write(value, target);
        formula
    }

    pub fn read(&mut self, view: &View) -> Term {
        *self.known.entry(view.clone()).or_insert_with(|| {
            self.views.push(view.clone());
            self.terms.push((Definition::Read(self.views.len() - 1), view.dtype));
            Term(self.terms.len() - 1)
        })
    }

    pub fn apply(&mut self, op: Op, args: &[Term], dtype: DType) -> Term {
        if op == Op::Detach || op == Op::Cast(self.dtype(args[0])) {
            return args[0];
        }
        self.terms.push((Definition::Apply(op, args.into()), dtype));
        Term(self.terms.len() - 1)
    }

    pub fn dtype(&self, term: Term) -> DType {
        self.terms[term.0].1
    }

    pub fn write(&mut self, term: Term, target: &View) {
        self.views.push(target.clone());
        self.writes.push((term, self.views.len() - 1));
    }

    /// Reduces `term` over the axes on which `target` has extent 1.
    pub fn reduce(&mut self, reduction: Reduction, term: Term, target: &View) {
        self.reductions.push((reduction, term, target.clone()));
    }

    /// The terms of a matrix product, over `[.., m, k, n]`, each computed in `dtype` by `multiply`.
    pub fn products(multiply: Op, a: &View, b: &View, dtype: DType) -> (Self, Term) {
        let rows = a.shape.len() - 2;
        let mut formula = Self::new(a.shape.inserted(rows + 2, b.shape[rows + 1]));
        let factors = [a.with_axis(rows + 2), b.with_axis(rows)].map(|factor| {
            let factor = formula.read(&factor.broadcast(&formula.shape));
            formula.apply(Op::Cast(dtype), &[factor], dtype)
        });
        let product = formula.apply(multiply, &factors, dtype);
        (formula, product)
    }
}
