//! Finds out whether steps can run on separate rows with no thread waiting for another.

use rustc_hash::FxHashMap;

use crate::cpu::kernel::{Step, Touch};
use crate::cpu::view::View;

/// The most blocks of rows such that no block of any step touches memory that another block, of
/// that step or any other, writes. `None` if the steps cannot be divided.
pub(super) fn independent_rows(steps: &[Step]) -> Option<usize> {
    let extents = steps.iter().map(|step| step.rows()).collect::<Option<Vec<_>>>()?;
    let rows = extents.into_iter().reduce(gcd)?;
    let touches: Vec<(&View, Touch)> = steps.iter().flat_map(Step::touches).collect();
    let written = touches.iter().filter(|(_, touch)| *touch == Touch::WritesRows);
    let mut windows: FxHashMap<_, Option<Window>> =
        written.map(|(view, _)| (view.buffer, None)).collect();
    for (view, touch) in touches {
        let Some(known) = windows.get_mut(&view.buffer) else { continue };
        let new = Window::of(view, rows).filter(|_| touch != Touch::ReadsAll)?;
        let all = known.map_or(new, |old| Window {
            start: old.start.min(new.start),
            end: old.end.max(new.end),
            ..old
        });
        if all.stride != new.stride || all.end - all.start > all.stride {
            return None;
        }
        *known = Some(all);
    }
    Some(rows).filter(|&rows| rows > 1)
}

/// The bytes that the first block of rows lies within, and the distance to the next block.
#[derive(Clone, Copy)]
struct Window {
    start: isize,
    end: isize,
    stride: isize,
}

impl Window {
    fn of(view: &View, blocks: usize) -> Option<Self> {
        let shape = view.shape.with(0, view.shape[0] / blocks);
        let spans = || {
            shape.iter().zip(&view.strides).map(|(&extent, stride)| (extent as isize - 1) * stride)
        };
        let start = view.offset + spans().map(|span| span.min(0)).sum::<isize>();
        let end = view.offset
            + spans().map(|span| span.max(0)).sum::<isize>()
            + view.dtype.size() as isize;
        Some(Self { start, end, stride: shape[0] as isize * view.strides[0] })
            .filter(|w| w.stride > 0)
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
