//! Each operation's rule for the types of its results.

use smallvec::SmallVec;

use super::elementwise::Domain;
use super::{Binary, Branch, DType, Direction, Graph, Loop, Op, Reduction, Shape, Type, Update};
use crate::{Error, ErrorKind};

type Types = SmallVec<Type, 1>;

impl Op {
    /// The types of the results for operands of these types, or why they do not fit.
    pub fn infer(&self, args: &[&Type]) -> Result<Types, Error> {
        let rule = Rule { op: self, args };
        let types = match self {
            Self::Loop(repeat) => rule.repeat(repeat)?,
            Self::Branch(branch) => rule.branch(branch)?,
            Self::Call(call) => rule.results_of(&call.body, args)?,
            _ => SmallVec::from([rule.primitive()?]),
        };
        types.iter().try_for_each(|ty| ty.shape.check())?;
        Ok(types)
    }
}

struct Rule<'a> {
    op: &'a Op,
    args: &'a [&'a Type],
}

impl Rule<'_> {
    fn fail(&self, kind: ErrorKind, need: &str) -> Error {
        let given: Vec<_> = self.args.iter().map(ToString::to_string).collect();
        Error::new(kind, format!("`{}` {need}, but got {}", self.op.name(), given.join(" and ")))
    }

    fn shapes(&self, fit: bool, need: impl FnOnce() -> String) -> Result<(), Error> {
        if fit { Ok(()) } else { Err(self.fail(ErrorKind::Shape, &need())) }
    }

    fn dtypes(&self, fit: bool, need: &str) -> Result<(), Error> {
        if fit { Ok(()) } else { Err(self.fail(ErrorKind::DType, need)) }
    }

    fn axis(&self, x: &Type, axis: usize) -> Result<(), Error> {
        self.shapes(axis < x.shape.len(), || format!("needs an axis {axis}"))
    }

    fn alike(&self, a: &Type, b: &Type) -> Result<(), Error> {
        self.dtypes(a.dtype == b.dtype, "needs one element type")?;
        self.shapes(a == b, || "needs equal shapes".into())
    }

    fn primitive(&self) -> Result<Type, Error> {
        let name = self.op.name();
        let takes_tapes = matches!(self.op, Op::Binary(Binary::Add) | Op::Length);
        self.dtypes(takes_tapes || !self.args.iter().any(|ty| ty.is_tape()), "takes no tapes")?;
        let shaped = |x: &Type, shape: Shape| Type::new(x.dtype, shape);
        Ok(match (self.op, self.args) {
            (Op::Full(value, ty), []) => {
                let exact = value.cast(ty.dtype) == *value || value.to_f64().is_nan();
                self.dtypes(exact && (!ty.is_tape() || value.to_f64() == 0.0), "needs its value")?;
                ty.clone()
            }
            (Op::Iota(length), []) => Type::new(DType::I64, [*length]),
            (Op::Unary(op), &[x]) => {
                op.domain().check(name, x.dtype)?;
                x.clone()
            }
            (Op::Binary(op), &[a, b]) => {
                self.alike(a, b)?;
                op.domain().check(name, a.dtype)?;
                a.clone()
            }
            (Op::Compare(op), &[a, b]) => {
                self.alike(a, b)?;
                op.domain().check(name, a.dtype)?;
                Type::new(DType::Bool, a.shape.clone())
            }
            (Op::Select, &[mask, a, b]) => {
                self.dtypes(mask.dtype == DType::Bool, "needs a bool mask")?;
                self.alike(a, b)?;
                self.shapes(mask.shape == a.shape, || "needs equal shapes".into())?;
                a.clone()
            }
            (Op::Cast(dtype), &[x]) => Type::new(*dtype, x.shape.clone()),
            (Op::Detach, &[x]) | (Op::After, &[x, _]) => x.clone(),
            (Op::Length, &[tape]) => {
                self.dtypes(tape.is_tape(), "needs a tape")?;
                Type::scalar(DType::I64)
            }
            (Op::Check(..), &[x, holds]) => {
                self.dtypes(holds.dtype == DType::Bool, "needs a bool condition")?;
                x.clone()
            }
            (Op::Broadcast(shape), &[x]) => {
                let fit = x.shape.len() == shape.len()
                    && x.shape.iter().zip(shape.iter()).all(|(from, to)| from == to || *from == 1);
                self.shapes(fit, || format!("needs a shape that stretches to {shape}"))?;
                shaped(x, shape.clone())
            }
            (Op::Reshape(shape), &[x]) => {
                shape.check()?;
                let elements = shape.elements();
                self.shapes(x.shape.elements() == elements, || {
                    format!("to {shape} needs {elements} elements")
                })?;
                shaped(x, shape.clone())
            }
            (Op::Permute(axes), &[x]) => {
                let rank = x.shape.len();
                let fit = axes.len() == rank && (0..rank).all(|axis| axes.contains(&axis));
                self.shapes(fit, || format!("by {axes:?} needs each axis listed once"))?;
                shaped(x, axes.iter().map(|&axis| x.shape[axis]).collect())
            }
            (Op::Flip(axis), &[x]) => {
                self.axis(x, *axis)?;
                x.clone()
            }
            (&Op::Slice { axis, start, len }, &[x]) => {
                self.axis(x, axis)?;
                let end = start.saturating_add(len);
                self.shapes(end <= x.shape[axis], || {
                    format!("needs {start}..{end} on axis {axis}")
                })?;
                shaped(x, x.shape.with(axis, len))
            }
            (&Op::Windows(axis, sliding), &[x]) => {
                self.axis(x, axis)?;
                self.shapes(
                    ![sliding.size, sliding.stride, sliding.dilation].contains(&0),
                    || "needs windows with no zero in them".into(),
                )?;
                shaped(
                    x,
                    x.shape.with(axis, sliding.size).inserted(axis, sliding.count(x.shape[axis])),
                )
            }
            (&Op::Overlap(axis, sliding, extent), &[x]) => {
                Domain::Number.check(name, x.dtype)?;
                self.axis(x, axis + 1)?;
                let whole = shaped(x, x.shape.removed(axis).with(axis, extent));
                self.alike(&Op::Windows(axis, sliding).infer(&[&whole])?[0], x)?;
                whole
            }
            (&Op::Concat(axis), &[first, ..]) => {
                self.axis(first, axis)?;
                let mut extent = 0_usize;
                for x in self.args {
                    let pair = Rule { op: self.op, args: &[first, x] };
                    pair.dtypes(x.dtype == first.dtype, "needs one element type")?;
                    let fit = x.shape.len() == first.shape.len()
                        && x.shape.with(axis, 0) == first.shape.with(axis, 0);
                    pair.shapes(fit, || format!("needs shapes that differ only on axis {axis}"))?;
                    extent = extent.saturating_add(x.shape[axis]);
                }
                shaped(first, first.shape.with(axis, extent))
            }
            (Op::Reduce(reduction, axes), &[x]) => {
                if matches!(reduction, Reduction::Sum | Reduction::Prod) {
                    Domain::Number.check(name, x.dtype)?;
                }
                axes.iter().try_for_each(|&axis| self.axis(x, axis))?;
                self.shapes(axes.is_sorted_by(|a, b| a < b), || "needs each axis once".into())?;
                shaped(x, axes.iter().fold(x.shape.clone(), |shape, &axis| shape.with(axis, 1)))
            }
            (Op::Matmul(_), &[a, b]) => {
                self.dtypes(a.dtype == b.dtype, "needs one element type")?;
                Domain::Number.check(name, a.dtype)?;
                match (&a.shape[..], &b.shape[..]) {
                    ([batch @ .., _, k], [other @ .., depth, n])
                        if batch == other && k == depth =>
                    {
                        shaped(a, a.shape.with(batch.len() + 1, *n))
                    }
                    _ => return Err(self.fail(ErrorKind::Shape, "needs [.., m, k] and [.., k, n]")),
                }
            }
            (Op::Gather(axis), &[x, indices]) => self.gathered(x, indices, *axis)?,
            (Op::Scatter(axis, update), &[x, indices, values]) => {
                if *update == Update::Add {
                    Domain::Number.check(name, x.dtype)?;
                }
                self.alike(&self.gathered(x, indices, *axis)?, values)?;
                x.clone()
            }
            (Op::Host(host), args) => host.0.infer(args)?,
            (Op::Cholesky, &[a]) => self.square(a).map(|_| a.clone())?,
            (Op::Lu, &[a]) => {
                let rows = self.square(a)?;
                shaped(a, a.shape.with(rows, a.shape[rows] + 1))
            }
            (Op::Solve(..), &[a, b]) => {
                let rows = self.square(a)?;
                self.dtypes(a.dtype == b.dtype, "needs one element type")?;
                let fit = a.shape.len() == b.shape.len() && a.shape[..=rows] == b.shape[..=rows];
                self.shapes(fit, || "needs [.., n, n] and [.., n, k]".into())?;
                b.clone()
            }
            (&Op::Cumsum(axis), &[x]) => {
                Domain::Wide.check(name, x.dtype)?;
                self.axis(x, axis)?;
                x.clone()
            }
            (&Op::Recurrence(axis, _), &[links, x]) => {
                Domain::Wide.check(name, x.dtype)?;
                self.axis(links, axis)?;
                self.alike(&shaped(links, links.shape.with(axis, links.shape[axis] + 1)), x)?;
                x.clone()
            }
            (&Op::Argsort(_, count), &[x]) => {
                let fit = x.shape.last().is_some_and(|&extent| count <= extent);
                self.shapes(fit, || format!("needs a last axis of at least {count}"))?;
                Type::new(DType::I64, x.shape.with(x.shape.len() - 1, count))
            }
            _ => return Err(self.fail(ErrorKind::Shape, "needs another number of operands")),
        })
    }

    /// The axis that counts the rows of these square matrices of floats.
    fn square(&self, a: &Type) -> Result<usize, Error> {
        Domain::Float.check(self.op.name(), a.dtype)?;
        self.shapes(matches!(a.shape[..], [.., m, n] if m == n), || "needs [.., n, n]".into())?;
        Ok(a.shape.len() - 2)
    }

    fn gathered(&self, x: &Type, indices: &Type, axis: usize) -> Result<Type, Error> {
        self.axis(x, axis)?;
        self.dtypes(indices.dtype == DType::I64, "needs i64 indices")?;
        let fits = |i: usize| i == axis || [1, x.shape[i]].contains(&indices.shape[i]);
        self.shapes(indices.shape.len() == x.shape.len() && (0..x.shape.len()).all(fits), || {
            format!("needs indices that match on every axis but {axis}")
        })?;
        Ok(Type::new(x.dtype, x.shape.with(axis, indices.shape[axis])))
    }

    fn repeat(&self, repeat: &Loop) -> Result<Types, Error> {
        let (body, length) = (&repeat.body, repeat.span.length);
        let counts = self.args.len() == body.inputs().len()
            && self.args.len() > repeat.carries + repeat.sequences
            && body.outputs().len() > repeat.carries;
        self.shapes(counts, || "needs one operand for each input of its body".into())?;
        let args = repeat.ins(self.args.iter().copied());
        let ins = repeat.ins(body.inputs().iter().map(|&value| body.ty(value)));
        let outs = repeat.outs(body.outputs().iter().map(|&value| body.ty(value)));
        let count = Type::scalar(DType::I64);
        let controls = [args.control, ins.control] == [&count; 2]
            && *outs.control == Type::scalar(DType::Bool);
        self.dtypes(controls, "needs a scalar count, position and exit flag")?;
        let exit = repeat.span.direction == Direction::Forward || !repeat.exits_early();
        self.shapes(exit, || "cannot exit early in reverse".into())?;
        let carries = args.carries == ins.carries && args.carries == outs.carries;
        self.shapes(carries, || "needs carries that keep their types".into())?;
        let mut sequences = args.sequences.iter().zip(&ins.sequences);
        let fit = sequences.all(|(whole, item)| **whole == item.stacked(length));
        self.shapes(fit && args.constants == ins.constants, || "needs what its body reads".into())?;
        let stacked = outs.sequences.iter().map(|item| item.stacked(length));
        Ok([count].into_iter().chain(outs.carries.into_iter().cloned()).chain(stacked).collect())
    }

    fn branch(&self, branch: &Branch) -> Result<Types, Error> {
        let condition = self.args.first().is_some_and(|ty| **ty == Type::scalar(DType::Bool));
        self.dtypes(condition, "needs a scalar bool")?;
        let [then, otherwise] =
            branch.arms.each_ref().map(|arm| self.results_of(arm, &self.args[1..]));
        let then = then?;
        self.shapes(then == otherwise?, || "needs arms that give equal types".into())?;
        Ok(then)
    }

    fn results_of(&self, body: &Graph, args: &[&Type]) -> Result<Types, Error> {
        let fit = body.types(body.inputs()).eq(args.iter().copied());
        self.shapes(fit, || "needs what its body reads".into())?;
        Ok(body.types(body.outputs()).cloned().collect())
    }
}
