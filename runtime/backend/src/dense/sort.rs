//! The order of one line.

use std::cell::RefCell;

use tracewright_graph::{Order, Scalar};

use crate::Element;

thread_local! {
    /// Each element's key and position. With the position in it no two entries tie, so a sort that
    /// needs no memory of its own is stable.
    static ENTRIES: RefCell<Vec<(i64, i64)>> = const { RefCell::new(Vec::new()) };
}

/// Fills `first` with the positions of the elements of `x` that come first in `order`.
pub(super) fn positions<T: Element>(order: Order, x: &[T], first: &mut [i64]) {
    ENTRIES.with_borrow_mut(|entries| {
        entries.clear();
        entries.extend(x.iter().map(|x| key(order, x.to_scalar())).zip(0..));
        write_smallest(entries, first);
    });
}

fn write_smallest(entries: &mut [(i64, i64)], first: &mut [i64]) {
    if first.len() < entries.len() {
        entries.select_nth_unstable(first.len());
    }
    entries[..first.len()].sort_unstable();
    first.iter_mut().zip(entries).for_each(|(position, entry)| *position = entry.1);
}

/// An integer that rises along `order`. The two zeros share one, and so do all NaNs.
#[inline]
fn key(order: Order, x: Scalar) -> i64 {
    let rising = match x {
        Scalar::Float(x) if x.is_nan() => return i64::MAX,
        Scalar::Float(x) if x < 0.0 => -(x.abs().to_bits() as i64),
        Scalar::Float(x) => x.abs().to_bits() as i64,
        _ => x.to_i64(),
    };
    if order == Order::Ascending { rising } else { !rising }
}
