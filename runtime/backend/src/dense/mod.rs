//! The primitives that work on whole lines or matrices, over row-major slices.
//!
//! Both the plain lowering and the tuned path run these. A routine makes one *item* of the result
//! from one item of each operand: what is left of it after the operation's batch axes.

mod running;
mod solve;
mod sort;

use bytemuck::cast_slice_mut;
use bytemuck::checked::cast_slice;
use tracewright_graph::{DType, Op, Type};
use tracewright_linalg::Linalg;

use crate::array::with_element;

/// One such operation on operands of known types, whose result has elements.
pub(crate) struct Dense {
    op: Op,
    dtype: DType,
    /// How many items there are.
    pub items: usize,
    /// The extent of an item's first axis in the last operand, and the elements in each entry of it.
    rows: usize,
    columns: usize,
}

impl Dense {
    /// `last` is the type of the last operand.
    pub fn new(op: &Op, last: &Type) -> Self {
        let batch = op.batch_axes(last.shape.len()).expect("an operation on lines or matrices");
        let (items, rows) = (last.shape[..batch].iter().product(), last.shape[batch]);
        let columns = last.shape[batch + 1..].iter().product();
        Self { op: op.clone(), dtype: last.dtype, items, rows, columns }
    }

    /// About how many nanoseconds all the items take.
    pub fn cost(&self) -> usize {
        let per_element = match self.op {
            Op::Cholesky | Op::Lu | Op::Solve(..) => 4 + self.rows / 32,
            Op::Argsort(..) => 20,
            _ => 1,
        };
        (self.items * self.rows * self.columns).saturating_mul(per_element)
    }

    /// Makes `count` items, from the bytes of as many in the first operand and in the last.
    pub fn run(&self, count: usize, [first, last]: [&[u8]; 2], result: &mut [u8]) {
        let [a, b, y] = [first.len(), last.len(), result.len()].map(|bytes| bytes / count);
        for (i, result) in result.chunks_exact_mut(y).enumerate() {
            self.item(&first[i * a..][..a], &last[i * b..][..b], result);
        }
    }

    fn item(&self, a: &[u8], b: &[u8], y: &mut [u8]) {
        let Self { rows, columns, dtype, .. } = *self;
        macro_rules! typed {
            ($($variant:ident $rust:ty),*; $T:ident => $body:expr) => {
                match dtype {
                    $(DType::$variant => {
                        type $T = $rust;
                        $body
                    })*
                    _ => unreachable!("`{}` takes no {dtype}", self.op.name()),
                }
            };
        }
        match self.op {
            Op::Cholesky => {
                typed!(F32 f32, F64 f64; T => T::cholesky(rows, view(a), cast_slice_mut(y)));
            }
            Op::Lu => typed!(F32 f32, F64 f64; T => T::lu(rows, view(a), cast_slice_mut(y))),
            Op::Solve(triangle, product) => typed!(F32 f32, F64 f64; T => {
                solve::triangular::<T>(triangle, product, rows, view(a), view(b), cast_slice_mut(y));
            }),
            Op::Cumsum(_) => typed!(F32 f32, F64 f64, I64 i64; T => {
                running::sum::<T>(columns, view(b), cast_slice_mut(y));
            }),
            Op::Recurrence(_, product) => typed!(F32 f32, F64 f64, I64 i64; T => {
                running::recurrence::<T>(product, columns, view(a), view(b), cast_slice_mut(y));
            }),
            Op::Argsort(order, _) => {
                with_element!(dtype, T => sort::positions::<T>(order, view(a), cast_slice_mut(y)));
            }
            _ => unreachable!("`{}` has no batch axes", self.op.name()),
        }
    }
}

/// The elements in `bytes`, whose address need not be aligned if there are none.
fn view<T: crate::Element>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { cast_slice(bytes) }
}
