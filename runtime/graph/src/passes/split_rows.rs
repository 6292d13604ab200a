//! Cuts a loop whose rows are independent into one loop for each block of rows.
//!
//! ```text
//!                                          loop { read h₀ in blocks(h), xs in blocks(xs)
//! loop { carry h, total; read x              loop { carry h = h₀, part = 0; read x
//!   y = tanh(x + matmul(h, w))        →        y = tanh(x + matmul(h, w))
//!   next (y, total + sum(y)) }                 next (y, part + sum(y)) }
//!                                            push (h, part) }
//!                                          total + sum(parts)
//! ```
//!
//! The outer loop carries nothing, so threads share its steps and never wait for each other. What a
//! block saves for the backward pass is laid out block by block, and stays in its thread's cache.
//! The blocks follow from the shapes alone, so results do not depend on the number of threads.

use rustc_hash::FxHashMap;

use super::row_forms::{Form, Forms, Share};
use crate::build::{Expr, function};
use crate::{Builder, Direction, Graph, Loop, Node, Op, Roles, Span, Type, Value};

/// The work in a step, in element operations, past which its kernels are better divided one by one.
const HEAVY_STEP: usize = 1 << 20;

/// The work that the nodes of a step must average, or each block would repeat mostly overhead.
const LIGHT_NODE: usize = 256;

/// The loop's results, where `emit` adds the loop over one block. `None` if it cannot be cut or
/// would not gain.
pub(super) fn split_rows<'b>(
    builder: &'b Builder,
    repeat: &Loop,
    args: &[Expr<'b>],
    block_count: fn(&Loop, usize) -> Option<usize>,
    emit: impl FnOnce(Loop, &[Expr<'b>]) -> Vec<Expr<'b>>,
) -> Option<Vec<Expr<'b>>> {
    let body = &repeat.body;
    if repeat.span.length.is_none() || repeat.has_tapes() {
        return None;
    }
    let rows =
        body.types(&body.inputs()[repeat.carried()]).find_map(|ty| ty.shape.first().copied())?;
    let blocks = block_count(repeat, rows)?;
    let forms = Forms::of(repeat, rows)?;

    // One operand for each form in which the body needs an input, in the order of their roles.
    let mut inputs: Vec<(usize, Form)> = vec![(0, Form::Whole)];
    inputs.extend(repeat.carried().map(|carry| (carry, forms.outputs[carry])));
    for (index, &input) in body.inputs().iter().enumerate().skip(repeat.carried().end) {
        inputs.extend(forms.needs(input).iter().map(|&form| (index, form)));
    }
    let sequences = repeat.carried().end..repeat.carried().end + repeat.sequences;
    let divided = inputs.iter().filter_map(|&(index, form)| match form {
        Form::Rows(axis) => {
            Some(args[index].cut(axis + usize::from(sequences.contains(&index)), blocks))
        }
        _ => None,
    });
    let inner = Loop {
        sequences: inputs.iter().filter(|(index, _)| sequences.contains(index)).count(),
        body: for_block(body, Share { own: rows / blocks, all: rows }, &forms, &inputs),
        ..*repeat
    };

    let span = Span { length: Some(blocks), direction: Direction::Forward };
    let start = Roles::new(builder.count(blocks), Vec::new(), divided.collect());
    let stacked = builder.repeat(span, start, |block| {
        let mut own = block.sequences.into_iter();
        let operand = |&(index, form): &(usize, Form)| match form {
            Form::Whole => args[index],
            Form::Rows(_) => own.next().expect("one for each divided operand"),
            Form::Partial => args[index].like(0.0),
        };
        Roles::new(
            builder.truth(),
            Vec::new(),
            emit(inner, &inputs.iter().map(operand).collect::<Vec<_>>()),
        )
    });

    let join = |(index, (all, form)): (usize, (Expr<'b>, &Form))| {
        let (one, is_carry) = (all.shape().removed(0), repeat.carried().contains(&index));
        match *form {
            Form::Whole => all.slice(0, 0, 1).reshape(one),
            Form::Partial if is_carry => args[index].plus(all.sum([0]).reshape(one)),
            Form::Partial => all.sum([0]).reshape(one),
            Form::Rows(axis) => all.join(axis + usize::from(!is_carry)),
        }
    };
    Some(stacked.sequences.into_iter().zip(&forms.outputs).enumerate().map(join).collect())
}

fn work(body: &Graph, node: &Node) -> usize {
    /// A product's multiplications run about this much faster than elementwise operations.
    const MATMUL_SPEED: usize = 4;
    let elements = body.ty(node.result()).shape.elements();
    match node.op {
        Op::Matmul(_) => {
            elements.saturating_mul(body.ty(node.args[0]).shape.last().map_or(0, |k| *k))
                / MATMUL_SPEED
        }
        Op::Full(..) => 0,
        _ if node.op.is_view() => 0,
        _ => elements,
    }
}

/// Up to eight blocks of at least sixteen rows, or else two blocks, or as near as divides evenly.
pub(super) fn blocks_for_threads(Loop { body, .. }: &Loop, rows: usize) -> Option<usize> {
    let work = body.nodes().iter().map(|node| work(body, node)).fold(0, usize::saturating_add);
    if !(LIGHT_NODE * body.size()..HEAVY_STEP).contains(&work) {
        return None;
    }
    let most = (rows / 16).clamp(2, 8);
    let even = (2..=most).rev().filter(|blocks| blocks % 2 == 0);
    even.chain([3, 5, 7]).find(|&blocks| rows.is_multiple_of(blocks) && rows >= 2 * blocks)
}

/// Enough blocks to fill a GPU, if each then fits in one cube and the whole would keep one busy.
pub(super) fn blocks_for_cubes(Loop { body, .. }: &Loop, rows: usize) -> Option<usize> {
    const FILLING: usize = 256;
    let load = body.cube_load();
    let fewest = load.div_ceil(Graph::CUBE_LOAD).max(rows.min(FILLING)).max(2);
    let mut counts = fewest..=rows.min(16 * FILLING);
    counts.find(|&blocks| rows.is_multiple_of(blocks)).filter(|_| 16 * load > Graph::CUBE_LOAD)
}

/// The body for one block, from the inputs at these indices in these forms.
fn for_block(body: &Graph, share: Share, forms: &Forms, inputs: &[(usize, Form)]) -> Graph {
    let inputs: Vec<(Value, Form)> =
        inputs.iter().map(|&(index, form)| (body.inputs()[index], form)).collect();
    let ty = |&(input, form): &(Value, Form)| Type {
        shape: share.shape(&body.ty(input).shape, form),
        ..*body.ty(input)
    };
    function(&Vec::from_iter(inputs.iter().map(ty)), |builder, args| {
        let mut known: FxHashMap<_, _> = inputs.iter().copied().zip(args.iter().copied()).collect();
        for node in body.nodes() {
            builder.set_origin(node.origin.clone());
            for form in forms.of_node(node) {
                let operands =
                    node.args.iter().copied().zip(forms.operands(node, form).expect("checked"));
                let operands: Vec<_> = operands.map(|operand| known[&operand]).collect();
                let results = builder.emit_all(share.op(&node.op, form), &operands);
                known.extend(node.results().map(|result| (result, form)).zip(results));
            }
        }
        body.outputs()
            .iter()
            .zip(&forms.outputs)
            .map(|(&output, &form)| known[&(output, form)])
            .collect()
    })
}
