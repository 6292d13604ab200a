//! From a scan as it was written to the span, count and sequences of a loop node.
//!
//! A loop node visits positions `0..count` of axis 0, in either direction. So each tensor has its
//! axis moved to the front and is cut to what `take(usize)` keeps. If a tensor counts from the far
//! end, as in `rev().take(&n)`, the sequences are also flipped. Only a forward loop can exit
//! early, so a reversed one that may do so reads its sequences mirrored instead.

use tracewright_graph::{Binary, DType, Direction, Error, ErrorKind, Op, Scalar, Span, Type};

use crate::Tensor;
use crate::error::{OrRaise, raise, refuse};
use crate::trace::{self, Memory, Region};

/// Where one leaf of each item comes from.
pub enum Column {
    /// A tensor's entries.
    Entries(Tensor),
    /// A range, without its end.
    Numbers { start: i128, end: Option<i128> },
}

/// A call of `rev` or `take`.
pub enum Turn {
    Reverse,
    /// Keeps a number of steps that is known while tracing.
    Keep(usize),
    /// Stops after a number of steps that is not.
    Stop(Tensor),
}

/// A scan as it was written.
pub(crate) struct Itinerary {
    pub columns: Vec<Column>,
    pub axis: isize,
    pub turns: Vec<Turn>,
    pub memory: Memory,
}

/// Whether a jump in a loop's body can end it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    AtCount,
    MaybeEarly,
}

/// A scan as a loop node runs it.
pub(crate) struct Route {
    pub span: Span,
    pub count: Tensor,
    /// Whether the count is only the step limit, which it is an error to need more than.
    pub endless: bool,
    pub memory: Memory,
    /// The tensors are as the node reads them, and a range starts at position 0's number.
    columns: Vec<Column>,
    axis: isize,
    flipped: bool,
    /// Whether the first `count` positions are also in reverse order.
    mirrored: bool,
}

impl Itinerary {
    /// Records what the sequences need before the loop.
    #[track_caller]
    pub fn plan(self, ending: Ending) -> Route {
        let whole = self.length().or_raise();
        let (mut start, mut length, mut reversed) = (0, whole, false);
        let (mut count, mut flipped) = (None, false);
        for turn in self.turns {
            match turn {
                Turn::Reverse if length.is_none() && count.is_none() => {
                    refuse("an endless `scan` cannot be reversed; call `take` before `rev`")
                }
                Turn::Reverse => reversed = !reversed,
                _ if count.is_some() => {
                    refuse("`take` cannot follow `take(&tensor)`; pass the `minimum` of the two")
                }
                Turn::Keep(kept) => {
                    let span = Span { length, direction: Direction::Forward };
                    span.steps(i64::try_from(kept).unwrap_or(i64::MAX)).or_raise();
                    start += length.filter(|_| reversed).map_or(0, |length| length - kept);
                    length = Some(kept);
                }
                Turn::Stop(steps) => (count, flipped) = (Some(as_count(&steps)), reversed),
            }
        }
        let (early, endless) = (ending == Ending::MaybeEarly, count.is_none() && length.is_none());
        if endless && !early {
            refuse("this `scan` never ends; give its range an end, add `.take(count)`, or `break`");
        }
        flipped |= early && reversed && count.is_none();
        let mirrored = early && reversed != flipped;
        let count = count.or(length.map(|n| number(n as i128))).unwrap_or_else(trace::step_limit);
        let mut columns = Vec::new();
        for column in self.columns {
            let len = length.unwrap_or(0);
            columns.push(match column {
                Column::Numbers { start: first, .. } => {
                    let skipped = if flipped { (start + len) as i128 - 1 } else { start as i128 };
                    Column::Numbers { start: first + skipped, end: None }
                }
                Column::Entries(tensor) => {
                    let axis = resolve(self.axis, tensor.ty()).or_raise();
                    let mut tensor = move_axis(tensor, axis, 0);
                    if length != whole {
                        tensor = Tensor::apply(Op::Slice { axis: 0, start, len }, &[&tensor]);
                    }
                    let tensor = if flipped { tensor.flip(0) } else { tensor };
                    Column::Entries(if mirrored { mirror(tensor, &count) } else { tensor })
                }
            });
        }
        let forward = reversed == flipped || mirrored;
        let direction = if forward { Direction::Forward } else { Direction::Reverse };
        let (span, axis, memory) = (Span { length, direction }, self.axis, self.memory);
        Route { span, count, endless, memory, columns, axis, flipped, mirrored }
    }

    /// The length that the columns share, unless all are endless.
    fn length(&self) -> Result<Option<usize>, Error> {
        let fail = |kind, message: String| Err(Error::new(kind, message));
        if self.columns.is_empty() {
            return fail(
                ErrorKind::Trace,
                "`scan` got a tree with no tensors to go through".into(),
            );
        }
        let mut shared: Option<(usize, String)> = None;
        for column in &self.columns {
            let (length, name) = match column {
                Column::Entries(tensor) => {
                    (tensor.ty().shape[resolve(self.axis, tensor.ty())?], tensor.ty().to_string())
                }
                &Column::Numbers { start, end } => {
                    let last = end.unwrap_or(start).max(start);
                    if [start, last, last - start].iter().any(|&n| i64::try_from(n).is_err()) {
                        return fail(ErrorKind::Limit, "`scan` needs a range within i64".into());
                    }
                    let Some(end) = end else { continue };
                    ((last - start) as usize, format!("{start}..{end}"))
                }
            };
            let (first, first_name) = shared.get_or_insert_with(|| (length, name.clone()));
            if *first != length {
                let given = format!("{first} for {first_name} and {length} for {name}");
                let message = format!("`scan` needs sequences of one length, but got {given}");
                return fail(ErrorKind::Shape, message);
            }
        }
        Ok(shared.map(|(length, _)| length))
    }
}

impl Route {
    /// The route of a `while`, which takes no steps unless its `condition` holds at the start.
    #[track_caller]
    pub fn endless_if(condition: &Tensor) -> Self {
        Self {
            span: Span { length: None, direction: Direction::Forward },
            count: condition.select(trace::step_limit(), 0),
            endless: true,
            memory: Memory::EveryStep,
            columns: Vec::new(),
            axis: 0,
            flipped: false,
            mirrored: false,
        }
    }

    /// The tensors that the loop reads an entry of at each step.
    pub fn sequences(&self) -> impl Iterator<Item = &Tensor> {
        self.columns.iter().filter_map(|column| match column {
            Column::Entries(tensor) => Some(tensor),
            Column::Numbers { .. } => None,
        })
    }

    /// Declares the entries of the sequences in `body`, and returns the leaves of an item.
    #[track_caller]
    pub fn item(&self, body: &Region, position: &Tensor) -> Vec<Tensor> {
        let entries: Vec<_> = self.sequences().map(|all| body.input(all.ty().item())).collect();
        let position = if self.mirrored { &self.count - 1 - position } else { position.clone() };
        let (mut entries, mut leaves) = (entries.into_iter(), Vec::new());
        for column in &self.columns {
            leaves.push(match *column {
                Column::Entries(_) => entries.next().expect("an entry of each sequence"),
                Column::Numbers { start: 0, .. } if !self.flipped => position.clone(),
                Column::Numbers { start, .. } => {
                    let op = if self.flipped { Binary::Sub } else { Binary::Add };
                    Tensor::apply(Op::Binary(op), &[&number(start), &position])
                }
            });
        }
        leaves
    }

    /// Puts a sequence that the loop wrote in the order, and on the axis, of those that it read.
    #[track_caller]
    pub fn arrange(&self, stacked: Tensor) -> Tensor {
        let stacked = if self.mirrored { mirror(stacked, &self.count) } else { stacked };
        let stacked = if self.flipped { stacked.flip(0) } else { stacked };
        let rank = stacked.ty().shape.len() as isize;
        let axis = if self.axis < 0 { self.axis + rank } else { self.axis };
        move_axis(stacked, 0, axis.clamp(0, rank - 1) as usize)
    }
}

/// Reverses the first `count` entries, and the others among themselves. It is its own inverse.
#[track_caller]
fn mirror(sequence: Tensor, count: &Tensor) -> Tensor {
    match sequence.dim(0) as i64 {
        0 => sequence,
        n => sequence.take((count + (n - 1) - Tensor::arange(n as usize)) % n, 0),
    }
}

fn number(n: i128) -> Tensor {
    Tensor::from_weak(Scalar::Int(n as i64))
}

fn resolve(axis: isize, ty: &Type) -> Result<usize, Error> {
    let rank = ty.shape.len() as isize;
    if (-rank..rank).contains(&axis) {
        return Ok(axis.rem_euclid(rank) as usize);
    }
    Err(Error::new(ErrorKind::Shape, format!("`scan` needs an axis {axis}, but got {ty}")))
}

#[track_caller]
fn as_count(steps: &Tensor) -> Tensor {
    let ty = steps.ty();
    if !ty.dtype.is_int() || !ty.shape.is_empty() {
        let kind = if ty.shape.is_empty() { ErrorKind::DType } else { ErrorKind::Shape };
        raise(Error::new(kind, format!("`take` needs an integer scalar, but got {ty}")));
    }
    match ty.dtype {
        DType::I64 => steps.clone(),
        _ => Tensor::apply(Op::Cast(DType::I64), &[steps]),
    }
}

#[track_caller]
fn move_axis(tensor: Tensor, from: usize, to: usize) -> Tensor {
    if from == to {
        return tensor;
    }
    let mut axes: tracewright_graph::Axes = (0..tensor.ty().shape.len()).collect();
    axes.remove(from);
    axes.insert(to, from);
    Tensor::apply(Op::Permute(axes), &[&tensor])
}
