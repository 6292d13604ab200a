//! Message passing along the edges of a graph.

use tracewright_graph::{DType, ErrorKind, Op, Reduction, Scalar, Type, Update};

use super::{Tensor, fail};

/// How [`Tensor::send_recv`] combines the messages that reach one row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregate {
    /// Their sum.
    Sum,
    /// Their mean, as a float.
    Mean,
    /// The largest of each element. Ties share the gradient equally.
    Max,
    /// The smallest of each element. Ties share the gradient equally.
    Min,
}

impl Tensor {
    /// Sends row `sources[e]` to row `destinations[e]` for each edge `e`. The result has `rows` rows,
    /// or as many as this tensor, and those that get no message are zero.
    ///
    /// ```
    /// # use tracewright::{Aggregate, prelude::*};
    /// let x = Tensor::from([1.0, 2.0, 4.0]);
    /// let sums = x.send_recv(&Tensor::from([0, 2]), &Tensor::from([1, 1]), Aggregate::Sum, None);
    /// assert_eq!(sums.to_vec::<f64>(), [0.0, 5.0, 0.0]);
    /// ```
    #[track_caller]
    pub fn send_recv(
        &self,
        sources: &Tensor,
        destinations: &Tensor,
        aggregate: Aggregate,
        rows: Option<usize>,
    ) -> Tensor {
        let _here = self.here();
        if self.rank() == 0 || sources.rank() != 1 || sources.shape() != destinations.shape() {
            let message = format!(
                "`send_recv` needs rows and two vectors of equal length, but got {}, {} and {}",
                self.ty(),
                sources.ty(),
                destinations.ty()
            );
            fail(ErrorKind::Shape, message);
        }
        let x = if aggregate == Aggregate::Mean { self.floating() } else { self.clone() };
        let (messages, rows) =
            (x.in_f32_if_half().take(sources, 0), rows.unwrap_or(self.shape()[0]));
        let (update, start) = match aggregate {
            Aggregate::Sum | Aggregate::Mean => (Update::Add, Reduction::Sum),
            Aggregate::Max => (Update::Max, Reduction::Max),
            Aggregate::Min => (Update::Min, Reduction::Min),
        };
        let ty = Type::new(messages.dtype(), messages.ty().shape.with(0, rows));
        let (start, indices) =
            (Tensor::filled(start.identity(ty.dtype), ty), destinations.positions("send_recv"));
        let totals = Tensor::apply(
            Op::Scatter(0, update),
            &[&start, &indices.laid_along(0, x.rank()), &messages],
        );
        if aggregate == Aggregate::Sum {
            return totals.cast(x.dtype());
        }
        let counts = Tensor::message_counts(destinations, rows).laid_along(0, x.rank());
        let result = if aggregate == Aggregate::Mean {
            totals / counts.maximum(1)
        } else {
            counts.gt(0).select(totals, 0)
        };
        result.cast(x.dtype())
    }

    /// How many of `destinations` name each of `rows` rows, as i64.
    #[track_caller]
    pub fn message_counts(destinations: &Tensor, rows: usize) -> Tensor {
        let _here = destinations.here();
        Tensor::filled(Scalar::Int(0), Type::new(DType::I64, [rows])).add_at(destinations, 1)
    }
}
