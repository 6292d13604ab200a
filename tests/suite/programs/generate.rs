//! Seeded random graphs, built to stress fusion, in-place placement and nested control flow.

use tracewright_backend::Array;
use tracewright_graph::*;

pub struct Dice(i64, i64);

impl Dice {
    pub fn new(seed: i64) -> Self {
        Self(seed, 0)
    }

    pub fn below(&mut self, n: usize) -> usize {
        self.1 += 1;
        (mix(self.0, self.1) as u64 % n as u64) as usize
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    pub fn array(&mut self, ty: &Type) -> Array {
        let values =
            (0..ty.shape.elements()).map(|_| self.below(1 << 30) as f64 / 2_f64.powi(29) - 1.0);
        Array::from_vec(values.collect(), &ty.shape)
    }
}

/// A graph over f64 inputs. It returns a scalar, some other values, and then a new value for each
/// of its last `updates` inputs.
pub struct Program {
    pub graph: Graph,
    pub updates: usize,
}

pub fn program(seed: i64, extents: &[usize]) -> Program {
    let mut g =
        Generator { builder: Builder::default(), dice: Dice::new(seed), extents, pool: Vec::new() };
    g.builder.open(RegionKind::Plain);
    let inputs: Vec<Var> = (0..2 + g.dice.below(3)).map(|_| g.input()).collect();
    g.pool.clone_from(&inputs);
    g.statements(14);
    let parts: Vec<Var> = (0..3).map(|_| g.total()).collect();
    let loss = parts.into_iter().reduce(|a, b| g.op(Op::Binary(Binary::Add), &[a, b])).unwrap();
    let mut outputs = vec![loss];
    outputs.extend((0..g.dice.below(3)).map(|_| g.recent()).collect::<Vec<_>>());
    let updates = g.dice.below(inputs.len());
    outputs.extend(inputs[inputs.len() - updates..].iter().map(|&input| g.successor(input)));
    Program { graph: g.builder.close(&outputs).unwrap().graph, updates }
}

fn true_rule(graph: &Graph, wrt: &[bool]) -> Graph {
    let (builder, halves) = (Builder::default(), vjp(graph, wrt, Residuals::Any));
    builder.open(RegionKind::Plain);
    let [inputs, _, cotangents] =
        [graph.inputs(), graph.outputs(), graph.outputs()].map(|values| {
            values.iter().map(|&v| builder.input(graph.ty(v).clone())).collect::<Vec<_>>()
        });
    let residuals = builder.inline(&halves.forward, &inputs).unwrap().split_off(cotangents.len());
    let gradients = builder.inline(&halves.backward, &[residuals, cotangents].concat()).unwrap();
    builder.close(&gradients).unwrap().graph
}

struct Generator<'a> {
    builder: Builder,
    dice: Dice,
    extents: &'a [usize],
    /// The f64 values in scope.
    pool: Vec<Var>,
}

impl Generator<'_> {
    fn op(&self, op: Op, args: &[Var]) -> Var {
        self.builder.apply(op, args).unwrap()[0]
    }

    fn shape(&self, x: Var) -> Shape {
        self.builder.ty(x).shape
    }

    fn full(&self, value: Scalar, shape: &Shape) -> Var {
        self.op(Op::Full(value, Type::new(value.dtype(), shape.clone())), &[])
    }

    fn int(&self, n: usize) -> Var {
        self.full(Scalar::Int(n as i64), &Shape::default())
    }

    fn input(&mut self) -> Var {
        let rank = self.dice.pick(&[0, 1, 2, 2, 2, 3]);
        let shape: Shape = (0..rank).map(|_| self.dice.pick(self.extents)).collect();
        self.builder.input(Type::new(DType::F64, shape))
    }

    fn recent(&mut self) -> Var {
        let reach = self.dice.pick(&[2, 5, usize::MAX]).min(self.pool.len());
        self.pool[self.pool.len() - 1 - self.dice.below(reach)]
    }

    fn mean(&mut self, x: Var, axes: Axes) -> Var {
        let count: usize = axes.iter().map(|&axis| self.shape(x)[axis]).product();
        let sum = self.op(Op::Reduce(Reduction::Sum, axes), &[x]);
        self.scaled(sum, 1.0 / count.max(1) as f64)
    }

    fn scaled(&self, x: Var, factor: f64) -> Var {
        self.op(Op::Binary(Binary::Mul), &[x, self.full(Scalar::Float(factor), &self.shape(x))])
    }

    fn total(&mut self) -> Var {
        let x = self.recent();
        let x = self.op(Op::Unary(Unary::Sin), &[x]);
        let mean = self.mean(x, (0..self.shape(x).len()).collect());
        self.op(Op::Reshape(Shape::default()), &[mean])
    }

    /// A value of this shape: one in scope if there is one, or else one cut and stretched to fit.
    fn shaped(&mut self, shape: &Shape) -> Var {
        let fitting: Vec<Var> =
            self.pool.iter().copied().filter(|&x| self.shape(x) == *shape).collect();
        if !fitting.is_empty() && self.dice.below(5) > 0 {
            return self.dice.pick(&fitting[fitting.len().saturating_sub(4)..]);
        }
        let mut x = self.recent();
        while self.shape(x).len() > shape.len() {
            let mean = self.mean(x, [0].into_iter().collect());
            x = self.op(Op::Reshape(self.shape(x).removed(0)), &[mean]);
        }
        while self.shape(x).len() < shape.len() {
            let axis = self.dice.below(self.shape(x).len() + 1);
            x = self.op(Op::Reshape(self.shape(x).inserted(axis, 1)), &[x]);
        }
        for (axis, &len) in shape.iter().enumerate() {
            x = match self.shape(x)[axis].checked_sub(len) {
                Some(spare) => {
                    let start = self.dice.below(spare + 1);
                    self.op(Op::Slice { axis, start, len }, &[x])
                }
                None => self.mean(x, [axis].into_iter().collect()),
            };
        }
        self.op(Op::Broadcast(shape.clone()), &[x])
    }

    /// The next value of a carry or of an updated input.
    fn successor(&mut self, old: Var) -> Var {
        let other = self.shaped(&self.shape(old));
        match self.dice.below(6) {
            0 => old,
            1 => self.op(Op::Binary(Binary::Add), &[old, other]),
            2 => self.op(Op::Binary(Binary::Sub), &[old, other]),
            3 => self.scatter(old).unwrap_or(other),
            _ => other,
        }
    }

    fn indices(&mut self, shape: &Shape, axis: usize) -> Var {
        let keep = self.dice.below(2) == 0;
        let lean: Shape = shape.iter().map(|&extent| if keep { extent } else { 1 }).collect();
        let lean = lean.with(axis, self.dice.pick(self.extents));
        let iota = self.op(Op::Reshape(lean.clone()), &[self.op(Op::Iota(lean.elements()), &[])]);
        let squares = self.op(Op::Binary(Binary::Mul), &[iota, iota]);
        self.op(
            Op::Binary(Binary::Rem),
            &[squares, self.full(Scalar::Int(shape[axis] as i64), &lean)],
        )
    }

    fn scatter(&mut self, x: Var) -> Option<Var> {
        let shape = self.shape(x);
        let axis =
            Some(self.dice.below(shape.len().max(1))).filter(|&axis| shape.get(axis) > Some(&0))?;
        let indices = self.indices(&shape, axis);
        let mut values = self.shaped(&shape.with(axis, self.shape(indices)[axis]));
        if self.dice.below(3) == 0 {
            let (table, sources) = (self.shaped(&shape), self.op(Op::Flip(axis), &[indices]));
            values = self.op(Op::Gather(axis), &[table, sources]);
        }
        let update = self.dice.pick(&[Update::Add, Update::Set]);
        Some(self.op(Op::Scatter(axis, update), &[x, indices, values]))
    }

    fn condition(&mut self) -> Var {
        let (total, limit) = (self.total(), self.full(Scalar::Float(0.1234), &Shape::default()));
        self.op(Op::Compare(Compare::Lt), &[total, limit])
    }

    fn statements(&mut self, most: usize) {
        for _ in 0..1 + self.dice.below(most) {
            let x = self.recent();
            let results = match self.dice.below(24) {
                0..3 if self.builder.depth() < 4 => self.repeat(),
                3 if self.builder.depth() < 4 => self.branch(),
                4 if self.builder.depth() < 4 => self.call(x),
                _ => self.primitive(x).into_iter().collect(),
            };
            let limit = 4 * self.extents.iter().max().unwrap().pow(3).min(20_000);
            let small =
                |x: &Var| !self.builder.ty(*x).is_tape() && self.shape(*x).elements() <= limit;
            let results: Vec<Var> = results.into_iter().filter(small).collect();
            self.pool.extend(results);
        }
    }

    fn primitive(&mut self, x: Var) -> Option<Var> {
        let shape = self.shape(x);
        let axis = (!shape.is_empty()).then_some(self.dice.below(shape.len().max(1)));
        let (op, args) = match self.dice.below(20) {
            0..3 => {
                (Op::Unary(self.dice.pick(&[Unary::Tanh, Unary::Sigmoid, Unary::Neg])), vec![x])
            }
            3..8 => {
                let other = self.shaped(&shape);
                let op = self.dice.pick(&[Binary::Add, Binary::Add, Binary::Sub, Binary::Mul]);
                let tame = if op == Binary::Mul {
                    self.op(Op::Unary(Unary::Tanh), &[other])
                } else {
                    other
                };
                (Op::Binary(op), vec![x, tame])
            }
            8 => {
                let mask = self
                    .op(Op::Compare(Compare::Lt), &[x, self.full(Scalar::Float(0.1234), &shape)]);
                (Op::Select, vec![mask, self.shaped(&shape), self.shaped(&shape)])
            }
            9 => {
                let axes: Axes = (0..shape.len()).filter(|_| self.dice.below(2) == 0).collect();
                return Some(self.mean(x, axes));
            }
            10 => {
                let mut axes: Axes = (0..shape.len()).collect();
                let axis = axis?;
                axes.swap(0, axis);
                (Op::Permute(axes), vec![x])
            }
            11 => (Op::Flip(axis?), vec![x]),
            12 => (Op::Reshape(shape.iter().rev().copied().collect()), vec![x]),
            13 => {
                let start = self.dice.below(shape[axis?] + 1);
                (Op::Slice { axis: axis?, start, len: (shape[axis?] - start).div_ceil(2) }, vec![x])
            }
            14 => (
                Op::Concat(axis?),
                vec![x, self.shaped(&shape), x][..2 + self.dice.below(2)].to_vec(),
            ),
            15 => (
                Op::Gather(axis.filter(|&axis| shape[axis] > 0)?),
                vec![x, self.indices(&shape, axis?)],
            ),
            16 => return self.scatter(x),
            _ => {
                let rows = shape.len().checked_sub(2)?;
                let columns = self.dice.pick(&[shape[rows + 1], self.extents[0]]);
                let weights =
                    self.shaped(&shape.with(rows, shape[rows + 1]).with(rows + 1, columns));
                let weights = self.op(Op::Unary(Unary::Tanh), &[weights]);
                (
                    Op::Matmul(Product::Ieee),
                    vec![x, self.scaled(weights, 1.0 / shape[rows + 1].max(1) as f64)],
                )
            }
        };
        Some(self.op(op, &args))
    }

    fn branch(&mut self) -> Vec<Var> {
        let (condition, outer) = (self.condition(), self.pool.clone());
        let olds = [self.recent(), self.recent()];
        let arms = [0, 1].map(|_| {
            self.builder.open(RegionKind::Plain);
            self.statements(4);
            let outputs = olds.map(|old| self.successor(old));
            self.pool.clone_from(&outer);
            self.builder.close(&outputs).unwrap()
        });
        self.builder.apply_branch(condition, arms).unwrap().to_vec()
    }

    /// A checkpoint, or a function whose custom rule is the one that reverse mode gives.
    fn call(&mut self, x: Var) -> Vec<Var> {
        let outer = self.pool.clone();
        self.builder.open(RegionKind::Plain);
        self.statements(4);
        let outputs = [self.successor(x), self.recent()];
        let Body { graph, captures } = self.builder.close(&outputs).unwrap();
        self.pool = outer;
        let wrt: Vec<bool> = captures.iter().map(|_| self.dice.below(3) > 0).collect();
        let graph = if self.dice.below(2) == 0 {
            checkpoint(&graph)
        } else {
            with_vjp(&graph, &wrt, &true_rule(&graph, &wrt))
        };
        self.builder.inline(&graph, &captures).unwrap()
    }

    fn repeat(&mut self) -> Vec<Var> {
        let (outer, length) = (self.pool.clone(), self.dice.pick(&[0, 1, 4, 5, 5, 6]));
        let bounded = self.dice.below(4) > 0;
        let direction =
            self.dice.pick(&[Direction::Forward, Direction::Forward, Direction::Reverse]);
        let mut count = self.int(length);
        if self.dice.below(4) == 0 {
            let condition = self.condition();
            count = self.op(Op::Select, &[condition, count, self.int(length / 2)]);
        }
        let carries: Vec<Var> = (0..self.dice.below(4)).map(|_| self.recent()).collect();
        let mut sequences = Vec::new();
        for _ in 0..if bounded { self.dice.below(3) } else { 0 } {
            let like = self.recent();
            sequences.push(self.shaped(&self.shape(like).inserted(0, length)));
        }

        self.builder.open(RegionKind::Loop);
        let position = self.builder.input(Type::scalar(DType::I64));
        let olds: Vec<Var> =
            carries.iter().map(|&x| self.builder.input(self.builder.ty(x))).collect();
        self.pool.push(self.op(Op::Cast(DType::F64), &[position]));
        self.pool.extend(&olds);
        self.pool
            .extend(sequences.iter().map(|&xs| self.builder.input(self.builder.ty(xs).item())));
        self.statements(8);
        let exits = direction == Direction::Forward && self.dice.below(4) == 0;
        let more =
            if exits { self.condition() } else { self.full(Scalar::Bool(true), &Shape::default()) };
        let news = olds.into_iter().map(|old| self.successor(old)).collect();
        let pushes = (0..self.dice.below(3)).map(|_| self.recent()).collect();
        let body = self.builder.close(&Roles::new(more, news, pushes).into_vec()).unwrap();
        self.pool = outer;

        let span = Span { length: bounded.then_some(length), direction };
        let apply = self.dice.pick(&[
            Builder::apply_loop,
            Builder::apply_loop,
            Builder::apply_checkpointed_loop,
        ]);
        let results =
            apply(&self.builder, span, Roles::new(count, carries, sequences), body).unwrap();
        [results.sequences, results.carries].concat()
    }
}
