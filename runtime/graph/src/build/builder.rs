//! The builder: a stack of regions, in which a body captures the outer values that it reads.

use std::cell::RefCell;
use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::Renaming;
use super::region::{Region, RegionId, RegionKind};
use crate::{Branch, Error, ErrorKind, Graph, Loop, Op, Origin, Roles, Span, Type, Value};

/// A value under construction. It can be used until the region that defines it is closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Var {
    pub(super) region: RegionId,
    pub(super) value: Value,
}

/// The results of one operation.
pub type Vars = SmallVec<Var, 2>;

/// A closed region.
#[derive(Clone, Debug)]
pub struct Body {
    /// Takes the declared inputs, then one input for each capture.
    pub graph: Graph,
    /// The outer values that the region read.
    pub captures: Vec<Var>,
}

/// Makes a [`Graph`], checking each operation as it is added.
///
/// ```
/// use tracewright_graph::{Builder, DType, Op, RegionKind, Type, Unary};
///
/// let builder = Builder::default();
/// builder.open(RegionKind::Plain);
/// let x = builder.input(Type::new(DType::F32, [3]));
/// let y = builder.apply(Op::Unary(Unary::Exp), &[x])?;
/// let graph = builder.close(&y)?.graph;
/// assert_eq!(graph.to_string(), "graph(%0: f32[3]) {\n  %1: f32[3] = exp(%0)\n  return %1\n}");
/// # Ok::<(), tracewright_graph::Error>(())
/// ```
#[derive(Default)]
pub struct Builder {
    regions: RefCell<Vec<Region>>,
    origin: RefCell<Origin>,
}

/// Whether a node goes exactly where it was asked for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Placement {
    AsWritten,
    /// Outside every loop that it does not vary with, and merged with an equal node there.
    Shared,
}

impl Builder {
    /// Starts a region inside the current one, if there is one.
    pub fn open(&self, kind: RegionKind) {
        self.regions.borrow_mut().push(Region::new(kind));
    }

    /// How many regions are open.
    pub fn depth(&self) -> usize {
        self.regions.borrow().len()
    }

    /// Drops regions until `depth` are open.
    pub fn abandon(&self, depth: usize) {
        self.regions.borrow_mut().truncate(depth);
    }

    /// Sets the origin of the nodes that follow.
    pub fn set_origin(&self, origin: Origin) {
        self.origin.replace(origin);
    }

    /// Declares an input of the current region.
    pub fn input(&self, ty: Type) -> Var {
        self.input_at(self.depth() - 1, ty)
    }

    /// Declares an input of the open region that has `depth` regions around it.
    pub fn input_at(&self, depth: usize, ty: Type) -> Var {
        let region = &mut self.regions.borrow_mut()[depth];
        let value = region.graph.parameter(ty);
        region.graph.inputs.push(value);
        Var { region: region.id, value }
    }

    /// Whether the region that defines `var` is open in this builder.
    pub fn is_open(&self, var: Var) -> bool {
        home(&self.regions.borrow(), var).is_ok()
    }

    /// The primitive that made `var`, whose region must be open, and its operands.
    pub fn definition(&self, var: Var) -> Option<(Op, Vec<Var>)> {
        let (op, args) = self.expr(var).definition()?;
        Some((op, args.into_iter().map(|arg| arg.var).collect()))
    }

    /// The type of `var`, whose region must be open.
    pub fn ty(&self, var: Var) -> Type {
        self.inspect(var, |region| region.graph.ty(var.value).clone())
    }

    /// Adds a node to the current region, exactly as it is given.
    pub fn apply(&self, op: Op, args: &[Var]) -> Result<Vars, Error> {
        self.place(op, args, Placement::AsWritten)
    }

    /// Adds a loop. `body` declared the position, the carries and the entries of the sequences;
    /// its captures become the constants.
    pub fn apply_loop(
        &self,
        span: Span,
        args: Roles<Var>,
        body: Body,
    ) -> Result<Roles<Var>, Error> {
        let (repeat, args) = body.into_loop(span, args);
        Ok(repeat.outs(self.apply(Op::Loop(repeat.clone()), &args)?))
    }

    /// Adds a branch between two bodies that declared no inputs.
    pub fn apply_branch(&self, condition: Var, arms: [Body; 2]) -> Result<Vars, Error> {
        let (op, args) = self.join(condition, arms);
        self.apply(op, &args)
    }

    /// Adds a copy of `graph` applied to `args`, and returns its outputs.
    pub fn inline(&self, graph: &Graph, args: &[Var]) -> Result<Vec<Var>, Error> {
        let mut vars = Renaming::new(graph);
        vars.bind(graph.inputs().iter().copied(), args.iter().copied());
        let outer = self.origin.take();
        for node in graph.nodes() {
            let Origin { location, scope } = node.origin.clone();
            self.set_origin(match location {
                Some(_) => Origin { location, scope },
                None => Origin { location: outer.location, scope: scope.or(outer.scope.clone()) },
            });
            let results = self.apply(node.op.clone(), &vars.all(&node.args))?;
            vars.bind(node.results(), results);
        }
        self.set_origin(outer);
        Ok(vars.all(graph.outputs()))
    }

    /// Ends the current region. On an error it stays open.
    pub fn close(&self, outputs: &[Var]) -> Result<Body, Error> {
        let mut regions = self.regions.borrow_mut();
        let depth = regions.len() - 1;
        let outputs = outputs.iter().map(|&var| import(&mut regions, depth, var));
        let outputs = outputs.collect::<Result<_, _>>().map_err(|e| e.at(&self.origin.borrow()))?;
        let Region { mut graph, captures, inner, .. } = regions.pop().expect("an open region");
        graph.inputs.extend(captures.iter().map(|var| inner[var]));
        graph.outputs = outputs;
        Ok(Body { graph, captures })
    }

    pub(crate) fn try_ty(&self, var: Var) -> Result<Type, Error> {
        home(&self.regions.borrow(), var)?;
        Ok(self.ty(var))
    }

    /// Whether the current region defines `var`.
    pub(crate) fn is_local(&self, var: Var) -> bool {
        self.regions.borrow().last().is_some_and(|region| region.id == var.region)
    }

    pub(super) fn inspect<R>(&self, var: Var, look: impl FnOnce(&Region) -> R) -> R {
        let regions = self.regions.borrow();
        look(&regions[home(&regions, var).expect("the value's region is open")])
    }

    pub(crate) fn origin(&self) -> Origin {
        self.origin.borrow().clone()
    }

    /// The operation and operands of a branch, whose arms both take all that either captured.
    pub(super) fn join(&self, condition: Var, arms: [Body; 2]) -> (Op, Vec<Var>) {
        let mut seen = FxHashSet::default();
        let captures = arms.iter().flat_map(|arm| arm.captures.iter().copied());
        let shared: Vec<Var> = captures.filter(|&var| seen.insert(var)).collect();
        let arms = arms.map(|Body { mut graph, captures }| {
            let own: rustc_hash::FxHashMap<_, _> =
                captures.into_iter().zip(graph.inputs.clone()).collect();
            let input =
                |var: &Var| own.get(var).copied().unwrap_or_else(|| graph.parameter(self.ty(*var)));
            graph.inputs = shared.iter().map(input).collect();
            graph
        });
        (Op::Branch(Arc::new(Branch { arms })), [condition].into_iter().chain(shared).collect())
    }

    pub(super) fn place(&self, op: Op, args: &[Var], placement: Placement) -> Result<Vars, Error> {
        let origin = self.origin();
        let regions = &mut *self.regions.borrow_mut();
        let homes = args.iter().map(|&var| home(regions, var));
        let homes: SmallVec<usize, 3> =
            homes.collect::<Result<_, _>>().map_err(|e| e.at(&origin))?;
        let types = args.iter().zip(&homes).map(|(var, &home)| regions[home].graph.ty(var.value));
        let types = op.infer(&types.collect::<SmallVec<_, 3>>()).map_err(|e| e.at(&origin))?;

        let mut depth = regions.len() - 1;
        // A loop may take no steps, so what can fail must not run ahead of it.
        if placement == Placement::Shared && types.first().is_some_and(|ty| !op.can_fail(ty.dtype))
        {
            let needed = homes.iter().copied().max().unwrap_or(0);
            while depth > needed && regions[depth].kind == RegionKind::Loop {
                depth -= 1;
            }
        }
        let args = args.iter().map(|&var| import(regions, depth, var)).collect::<Result<_, _>>()?;
        let Region { id, graph, known, .. } = &mut regions[depth];
        let push = |(op, args)| -> Vars {
            let node = graph.push(op, args, types, origin);
            node.results().map(|value| Var { region: *id, value }).collect()
        };
        Ok(match placement {
            Placement::AsWritten => push((op, args)),
            Placement::Shared => {
                known.entry((op, args)).or_insert_with_key(|key| push(key.clone())).clone()
            }
        })
    }
}

impl Body {
    pub(crate) fn into_loop(self, span: Span, args: Roles<Var>) -> (Arc<Loop>, Vec<Var>) {
        let (carries, sequences) = (args.carries.len(), args.sequences.len());
        let repeat = Arc::new(Loop { span, carries, sequences, body: self.graph });
        (repeat, Roles { constants: self.captures, ..args }.into_vec())
    }
}

/// The depth of the region that defines `var`.
fn home(regions: &[Region], var: Var) -> Result<usize, Error> {
    regions.iter().rposition(|region| region.id == var.region).ok_or_else(|| {
        let message = "a traced tensor was used outside the model, loop or branch that made it; \
                       return it, assign it to a variable declared outside, or push it on a `Stack`";
        Error::new(ErrorKind::Trace, message)
    })
}

/// The value that stands for `var` in the region at `depth`.
fn import(regions: &mut [Region], depth: usize, var: Var) -> Result<Value, Error> {
    let home = home(regions, var)?;
    if home == depth {
        return Ok(var.value);
    }
    let (outer, inner) = regions.split_at_mut(depth);
    Ok(inner[0].import(var, &outer[home].graph))
}
