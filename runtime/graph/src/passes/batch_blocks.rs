//! Takes a long run of nodes through one block of the batch at a time.
//!
//! ```text
//! h = tanh(matmul(x, w))           loop { read xs in blocks(x)
//! g = matmul(hᵀ, f(h))        →      h = tanh(matmul(xs, w))
//!                                    push matmul(hᵀ, f(h)) }
//!                                  g = sum(pushed)
//! ```
//!
//! What is used only within the run then takes the memory of one block, and stays in cache. That
//! includes a convolution's windows, which as a matrix are nine times the size of its input. A run
//! ends where a node needs a sum over the whole batch, as batch norm does. Threads share the blocks,
//! which follow from the shapes alone.

use rustc_hash::{FxHashMap, FxHashSet};

use super::batch_axes::Batch;
use super::row_forms::{Form, Share, by_rows};
use crate::build::{Expr, Replay, function};
use crate::{Builder, Direction, Graph, Node, Op, Roles, Span, Value};

/// A run that stores less than this is in cache as it is.
const LEAST_BYTES: usize = 1 << 20;

/// What one block should store at most: in all, and in one value.
const BLOCK_BYTES: [usize; 2] = [2 << 20, 512 << 10];

const MOST_BLOCKS: usize = 4096;

pub(super) fn in_batch_blocks(graph: &Graph) -> Option<Graph> {
    let stored = stored_bytes(graph);
    if stored.iter().copied().fold(0, usize::saturating_add) < LEAST_BYTES {
        return None;
    }
    let cutter = Cutter::new(graph, stored);
    let runs = Vec::from_iter(
        cutter.runs.iter().filter_map(|members| Some((members, cutter.rows_in_a_block(members)?))),
    );
    runs.first()?;
    let mut is_blocked = vec![false; graph.nodes().len()];
    runs.iter().flat_map(|run| run.0).for_each(|&position| is_blocked[position] = true);
    Some(function(graph.types(graph.inputs()), |builder, args| {
        let (mut replay, mut done) = (Replay::of(builder, graph, args), 0);
        // Whole nodes keep their place among the runs, so that nothing is held for longer than it was.
        let mut catch_up = |replay: &mut Replay, end: usize| {
            let whole = (done..end)
                .filter(|&position| !is_blocked[position])
                .map(|position| &graph.nodes()[position]);
            replay
                .all(&Vec::from_iter(whole.filter(|node| !is_free(node)).flat_map(Node::results)));
            done = end;
        };
        for &(members, rows) in &runs {
            catch_up(&mut replay, members[0]);
            cutter.emit(builder, &mut replay, members, rows);
        }
        catch_up(&mut replay, graph.nodes().len());
        replay.all(graph.outputs())
    }))
}

/// About the memory that each value takes: none if it is a view, or stays in a fused kernel.
fn stored_bytes(graph: &Graph) -> Vec<usize> {
    let (mut bytes, mut has_windows) =
        (vec![0; graph.value_count()], vec![false; graph.value_count()]);
    for node in graph.nodes() {
        let is_fused = node.op.is_elementwise() || matches!(node.op, Op::Reduce(..));
        for &arg in &node.args {
            let is_map = graph.producer(arg).is_some_and(|maker| maker.op.is_elementwise());
            // A product copies windows into a matrix.
            if is_map && !is_fused || has_windows[arg.index()] && matches!(node.op, Op::Matmul(_)) {
                bytes[arg.index()] = graph.ty(arg).bytes();
            }
        }
        for result in node.results() {
            match node.op {
                Op::Windows(..) => has_windows[result.index()] = true,
                _ if node.op.is_view() => {
                    has_windows[result.index()] = has_windows[node.args[0].index()]
                }
                Op::Full(..) | Op::After => {}
                _ if node.op.is_elementwise() => {}
                _ => bytes[result.index()] = graph.ty(result).bytes(),
            }
        }
    }
    bytes
}

/// Whether a node is made again wherever it is read.
fn is_free(node: &Node) -> bool {
    node.op.is_view() || matches!(node.op, Op::Full(..))
}

struct Cutter<'g> {
    graph: &'g Graph,
    stored: Vec<usize>,
    batch: Batch,
    /// The positions of each run's nodes.
    runs: Vec<Vec<usize>>,
    /// For each value, whether something outside the run that makes it reads it.
    escapes: Vec<bool>,
}

/// The views by which a node reads a value in some form, from first to last.
struct Trail<'g> {
    start: (Value, Form),
    views: Vec<(&'g Node, Form)>,
}

impl<'g> Cutter<'g> {
    fn new(graph: &'g Graph, stored: Vec<usize>) -> Self {
        let (batch, count) = (Batch::find(graph, &stored), graph.value_count());
        let mut runs = vec![Vec::new()];
        // For each value: the run that has it block by block, the run after which it is whole, and what it is a view of.
        let (mut inside, mut after, mut roots) =
            (vec![None; count], vec![None; count], Vec::from_iter(graph.values()));
        let mut escapes = vec![false; count];
        for (position, node) in graph.nodes().iter().enumerate() {
            let (rule, result) = (batch.rules.get(&position), node.results().map(Value::index));
            let awaited = |arg: &Value| after[arg.index()];
            if node.op.is_view() {
                let (from, to) = (node.args[0].index(), node.result().index());
                roots[to] = roots[from];
                (inside[to], after[to]) = if rule.is_some() {
                    (inside[from], after[from])
                } else {
                    (None, after[from].max(inside[from]))
                };
                continue;
            }
            let own = rule.map(|_| {
                if node.args.iter().filter_map(awaited).max() == Some(runs.len() - 1) {
                    runs.push(Vec::new());
                }
                runs.last_mut().expect("there is one").push(position);
                runs.len() - 1
            });
            for root in node.args.iter().map(|arg| roots[arg.index()].index()) {
                escapes[root] |= inside[root] != own;
            }
            let last = node
                .args
                .iter()
                .filter_map(|arg| after[arg.index()].max(inside[arg.index()]))
                .max();
            for result in result {
                match rule.map(|rule| rule.result) {
                    Some(Form::Rows(_)) => inside[result] = own,
                    Some(_) => (after[result], escapes[result]) = (own, true),
                    None => after[result] = last,
                }
            }
        }
        graph.outputs().iter().for_each(|output| escapes[roots[output.index()].index()] = true);
        Self { graph, stored, batch, runs, escapes }
    }

    /// How each operand of the member at `position` is reached.
    fn trails(&self, position: usize) -> impl Iterator<Item = Trail<'g>> {
        let trail = |(&value, &form): (&Value, &Form)| {
            let mut trail = Trail { start: (value, form), views: Vec::new() };
            while let (value, form @ Form::Rows(axis)) = trail.start
                && let Some(view) = self.graph.producer(value).filter(|node| node.op.is_view())
                && let Some(forms) = by_rows(self.graph, view, axis, self.batch.rows)
            {
                trail.views.insert(0, (view, form));
                trail.start = (view.args[0], forms[0]);
            }
            trail
        };
        self.graph.nodes()[position]
            .args
            .iter()
            .zip(&self.batch.rules[&position].operands)
            .map(trail)
    }

    /// `None` if the run would not gain from blocks.
    fn rows_in_a_block(&self, members: &[usize]) -> Option<usize> {
        // What the blocks keep to themselves, and what each of them has to read or write in full.
        let (mut inner, mut shared) = (FxHashSet::default(), FxHashSet::default());
        for &position in members {
            let result = self.graph.nodes()[position].result();
            match self.batch.rules[&position].result {
                Form::Rows(_) => inner.extend((!self.escapes[result.index()]).then_some(result)),
                _ => shared.extend([result]),
            }
            for Trail { start: (value, form), views } in self.trails(position) {
                shared.extend(
                    (form == Form::Whole)
                        .then_some(value)
                        .filter(|_| !matches!(self.graph.nodes()[position].op, Op::Gather(_))),
                );
                inner.extend(views.iter().map(|(view, _)| view.result()));
            }
        }
        let sizes = || inner.iter().map(|value| self.stored[value.index()]);
        let (inner, largest) = (sizes().fold(0, usize::saturating_add), sizes().max().unwrap_or(0));
        let shared =
            shared.iter().map(|&value| self.graph.ty(value).bytes()).fold(0, usize::saturating_add);
        // An output may replace an input, which a block cannot do in place.
        let outputs =
            self.graph.outputs().iter().filter(|&&output| self.is_made_by(members, output));
        let gain =
            outputs.fold(inner, |gain, &output| gain.saturating_sub(self.graph.ty(output).bytes()));
        let wanted = (inner / BLOCK_BYTES[0]).max(largest / BLOCK_BYTES[1]).max(2);
        let most = (gain / (shared + shared / 2).max(1)).min(MOST_BLOCKS).min(self.batch.rows);
        let (rows, wanted) =
            (self.batch.rows, Some(wanted.min(most)).filter(|&n| n > 1 && gain >= LEAST_BYTES)?);
        let mut near = (wanted..=most.min(2 * wanted)).chain((wanted / 2 + 1..wanted).rev());
        Some(rows / near.find(|&blocks| rows.is_multiple_of(blocks)).unwrap_or(wanted))
    }

    fn is_made_by(&self, members: &[usize], value: Value) -> bool {
        self.graph.position(value).is_some_and(|position| members.binary_search(&position).is_ok())
    }

    /// Adds the loop over blocks of `rows` for a run, then a block for the rows that are left over,
    /// and binds what they give to the other nodes.
    fn emit<'b>(
        &self,
        builder: &'b Builder,
        replay: &mut Replay<'_, 'b>,
        members: &[usize],
        rows: usize,
    ) {
        let (nodes, rules, all) = (self.graph.nodes(), &self.batch.rules, self.batch.rows);
        let [full, even, rest] = [rows, all - all % rows, all % rows].map(|own| Share { own, all });
        builder.set_origin(nodes[members[0]].origin.clone());
        let (mut seen, mut uncut, mut cut) = (FxHashSet::default(), Vec::new(), Vec::new());
        for start in
            members.iter().flat_map(|&position| self.trails(position)).map(|trail| trail.start)
        {
            if !self.is_made_by(members, start.0) && seen.insert(start) {
                let whole = replay.get(start.0);
                match start.1 {
                    Form::Rows(axis) if whole.constant().is_none() => {
                        cut.push((start, whole, axis))
                    }
                    _ => uncut.push((start, whole)),
                }
            }
        }
        let kept =
            members.iter().map(|position| (nodes[*position].result(), rules[position].result));
        let kept = Vec::from_iter(kept.filter(|(value, _)| self.escapes[value.index()]));

        let block = |share: Share, parts: Vec<Expr<'b>>| {
            let resized = |&(start, x): &((Value, Form), Expr<'b>)| match x.constant() {
                Some(value) => {
                    (start, builder.emit(share.op(&Op::Full(value, x.ty()), start.1), &[]))
                }
                None => (start, x),
            };
            let mut known = FxHashMap::from_iter(
                uncut.iter().map(resized).chain(cut.iter().map(|x| x.0).zip(parts)),
            );
            for &position in members {
                let (node, form) = (&nodes[position], rules[&position].result);
                builder.set_origin(node.origin.clone());
                let view =
                    |x: Expr<'b>, (view, form): (&Node, Form)| x.apply(share.op(&view.op, form));
                let args = Vec::from_iter(
                    self.trails(position)
                        .map(|trail| trail.views.into_iter().fold(known[&trail.start], view)),
                );
                known.insert((node.result(), form), builder.emit(node.op.clone(), &args));
            }
            Vec::from_iter(kept.iter().map(|key| known[key]))
        };
        let front = cut
            .iter()
            .map(|&(_, x, axis)| x.slice(axis, 0, even.of(x.shape()[axis])).cut(axis, all / rows));
        let back = cut
            .iter()
            .map(|&(_, x, axis)| x.slice(axis, even.of(x.shape()[axis]), rest.of(x.shape()[axis])));
        let span = Span { length: Some(all / rows), direction: Direction::Forward };
        let stacked = builder.repeat(
            span,
            Roles::new(builder.count(all / rows), Vec::new(), front.collect()),
            |step| Roles::new(builder.truth(), Vec::new(), block(full, step.sequences)),
        );
        let mut last =
            if rest.own > 0 { block(rest, back.collect()) } else { Vec::new() }.into_iter();
        for (&(value, form), blocks) in kept.iter().zip(stacked.sequences) {
            let whole = match (form, last.next()) {
                (Form::Rows(axis), None) => blocks.join(axis),
                (Form::Rows(axis), Some(last)) => {
                    builder.emit(Op::Concat(axis), &[blocks.join(axis), last])
                }
                (_, last) => last
                    .into_iter()
                    .fold(blocks.sum([0]).reshape(blocks.shape().removed(0)), Expr::plus),
            };
            replay.bind(&[value], &[whole]);
        }
    }
}
