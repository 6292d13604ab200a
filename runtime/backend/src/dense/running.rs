//! Running totals down the rows of a matrix. They are kept in f64 or i64, so that the error in f32
//! does not grow with the number of rows.

use tracewright_graph::{Binary, Product, Scalar};

use crate::Element;

/// How many columns advance together.
const BLOCK: usize = 128;

/// `y[i] = y[i - 1] + x[i]`.
pub(super) fn sum<T: Element>(columns: usize, x: &[T], y: &mut [T]) {
    accumulate(columns, x, y, |total, _| total);
}

/// `y[i] = links[i - 1] * y[i - 1] + x[i]`.
pub(super) fn recurrence<T: Element>(
    product: Product,
    columns: usize,
    links: &[T],
    x: &[T],
    y: &mut [T],
) {
    let times = if product == Product::Ieee { Binary::Mul } else { Binary::MulAbsorbing };
    accumulate(columns, x, y, |total, at| match (total, links[at].to_scalar()) {
        (Scalar::Float(total), Scalar::Float(link)) => Scalar::Float(times.float(total, link)),
        (total, link) => Scalar::Int(total.to_i64().wrapping_mul(link.to_i64())),
    });
}

/// `carry` gives what the total at an element passes to the element below it.
#[inline(always)]
fn accumulate<T: Element>(
    columns: usize,
    x: &[T],
    y: &mut [T],
    carry: impl Fn(Scalar, usize) -> Scalar,
) {
    // Totals are stored as bare bits, so that the loops over columns vectorise.
    let pack = |total: Scalar| match total {
        Scalar::Float(total) => total.to_bits() as i64,
        _ => total.to_i64(),
    };
    let unpack = |bits: i64| match T::DTYPE.is_float() {
        true => Scalar::Float(f64::from_bits(bits as u64)),
        false => Scalar::Int(bits),
    };
    let advance = |total: &mut i64, above: usize, x: T| {
        let next = match (carry(unpack(*total), above), x.to_scalar()) {
            (Scalar::Float(total), Scalar::Float(x)) => Scalar::Float(total + x),
            (total, x) => Scalar::Int(total.to_i64().wrapping_add(x.to_i64())),
        };
        *total = pack(next);
        T::from_scalar(next)
    };
    y[..columns].copy_from_slice(&x[..columns]);
    if columns == 1 {
        let mut total = pack(x[0].to_scalar());
        for (above, (y, &x)) in y[1..].iter_mut().zip(&x[1..]).enumerate() {
            *y = advance(&mut total, above, x);
        }
        return;
    }
    for start in (0..columns).step_by(BLOCK) {
        let totals = &mut [0; BLOCK][..BLOCK.min(columns - start)];
        totals.iter_mut().zip(&x[start..]).for_each(|(total, x)| *total = pack(x.to_scalar()));
        for at in (start + columns..x.len()).step_by(columns) {
            let row = totals.iter_mut().zip(&x[at..]).zip(&mut y[at..]);
            for (j, ((total, &x), y)) in row.enumerate() {
                *y = advance(total, at - columns + j, x);
            }
        }
    }
}
