//! Linear algebra on the last two axes. Leading axes are batches, and broadcast.

mod einsum;
mod parts;
mod subscripts;
mod unrolled;

use tracewright_graph::{DType, ErrorKind, Op, Product, Shape, Triangle};

use self::unrolled::{Elimination, is_tiny};
use super::promote::{Common, broadcast};
use super::{Tensor, fail};

const NOT_POSITIVE_DEFINITE: &str = "`cholesky` got a matrix that is not positive definite, or not \
                                     finite; if rounding is the cause, add a little to its diagonal";
const SINGULAR: &str = "`solve` got a singular matrix";

impl Tensor {
    /// The lower triangular `L` for which `L Lᵀ` is this matrix.
    ///
    /// It reads only the lower triangle, which stands for a symmetric matrix, so the gradient above
    /// the diagonal is zero. A matrix that is not positive definite is an error.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let a = Tensor::from([[4.0, 2.0], [2.0, 10.0]]);
    /// assert_eq!(a.cholesky().to_vec::<f64>(), [2.0, 0.0, 1.0, 3.0]);
    /// ```
    #[track_caller]
    pub fn cholesky(&self) -> Tensor {
        let (n, a) = (self.side("cholesky"), self.floating());
        if is_tiny(n) {
            return unrolled::cholesky(&a);
        }
        let factor = Tensor::apply(Op::Cholesky, &[&a]);
        let diagonal = factor.diagonal(0, -2, -1);
        let definite = diagonal.gt(0) & diagonal.is_finite();
        factor.provided(&definite, ErrorKind::Arithmetic, NOT_POSITIVE_DEFINITE)
    }

    /// As [`solve`](Self::solve), for the matrix that is one triangle of this one. The other
    /// triangle is not read. A zero on the diagonal gives ∞ or NaN, as a division by zero does.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let l = Tensor::from([[2.0, 0.0], [1.0, 4.0]]);
    /// let x = l.solve_triangular(Tensor::from([2.0, 9.0]), Triangle::Lower);
    /// assert_eq!(x.to_vec::<f64>(), [1.0, 2.0]);
    /// ```
    #[track_caller]
    pub fn solve_triangular(&self, b: impl Into<Tensor>, triangle: Triangle) -> Tensor {
        let System { a, b, shape } = System::new("solve_triangular", self, &b.into());
        substitute(&a, &b, triangle).reshaped(shape)
    }

    /// The `x` for which `self.matmul(x)` is `b`, by LU with partial pivoting.
    ///
    /// `b` is `[.., n, k]`, or one vector `[n]`. A pivot of exactly zero is an error; a matrix that
    /// is singular only up to rounding gives large numbers instead.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let a = Tensor::from([[0.0, 2.0], [4.0, 1.0]]);
    /// assert_eq!(a.solve(Tensor::from([4.0, 6.0])).to_vec::<f64>(), [1.0, 2.0]);
    /// ```
    #[track_caller]
    pub fn solve(&self, b: impl Into<Tensor>) -> Tensor {
        let System { a, b, shape } = System::new("solve", self, &b.into());
        let (pivots, x) = if is_tiny(a.dim(-1)) {
            let elimination = Elimination::new(&a, Some(&b));
            (elimination.pivots(), elimination.solution())
        } else {
            let (factors, order) = a.lu();
            let order = order.unsqueeze(-1).stretched("solve", &b.matrices([a.dim(-1), 1]));
            let lower = factors.offsets("solve").equal(0).select(1, &factors);
            let half = substitute(&lower, &b.take_along(order, -2), Triangle::Lower);
            (factors.diagonal(0, -2, -1), substitute(&factors, &half, Triangle::Upper))
        };
        x.reshaped(shape).provided(&!a.is_singular(&pivots), ErrorKind::Arithmetic, SINGULAR)
    }

    /// The sign of the determinant, and the logarithm of its absolute value. For a singular matrix
    /// they are 0 and −∞, and the gradient is zero.
    ///
    /// ```
    /// # use tracewright::prelude::*;
    /// let (sign, ln) = Tensor::from([[0.0, 1.0], [8.0, 5.0]]).slogdet();
    /// assert_eq!((sign.item::<f64>(), ln.item::<f64>()), (-1.0, 8.0_f64.ln()));
    /// ```
    #[track_caller]
    pub fn slogdet(&self) -> (Tensor, Tensor) {
        let (n, a) = (self.side("slogdet"), self.floating());
        let (pivots, odd) = if is_tiny(n) {
            let elimination = Elimination::new(&a, None);
            (elimination.pivots(), elimination.is_odd())
        } else {
            let (factors, order) = a.lu();
            let inversions = order.unsqueeze(-1).gt(order.unsqueeze(-2)).triu(1).sum_axis([-2, -1]);
            (factors.diagonal(0, -2, -1), (inversions % 2).equal(1))
        };
        let (singular, sign) = (a.is_singular(&pivots), pivots.sign().prod_axis(-1));
        let ln = pivots.abs().ln().sum_axis(-1);
        (singular.select(0, odd.select(-&sign, &sign)), singular.select(f64::NEG_INFINITY, ln))
    }

    /// `L` and `U` in one matrix, and the row of this matrix that each row of their product is.
    #[track_caller]
    fn lu(&self) -> (Tensor, Tensor) {
        let (packed, rows, n) = (Tensor::apply(Op::Lu, &[self]), self.rank() - 2, self.dim(-1));
        (packed.sliced(rows, 0, n), packed.sliced(rows, n, 1).squeeze(-2).cast(DType::I64))
    }

    /// Whether each matrix has a zero pivot, other than by passing over a NaN.
    #[track_caller]
    fn is_singular(&self, pivots: &Tensor) -> Tensor {
        pivots.equal(0).any_axis(-1) & !self.is_nan().any_axis([-2, -1])
    }

    /// The number of rows of these square matrices, for the user's operation `name`.
    #[track_caller]
    fn side(&self, name: &str) -> usize {
        match *self.shape() {
            [.., rows, columns] if rows == columns => rows,
            _ => fail(
                ErrorKind::Shape,
                format!("`{name}` needs square matrices, [.., n, n], but got {}", self.ty()),
            ),
        }
    }

    fn batch(&self) -> &[usize] {
        &self.shape()[..self.rank().saturating_sub(2)]
    }

    /// The shape of as many matrices as these, of another size.
    fn matrices(&self, size: [usize; 2]) -> Shape {
        self.batch().iter().copied().chain(size).collect()
    }
}

/// `a x = b` in one float type. The batch of `a` broadcasts to that of `b`, which has two axes more.
struct System {
    a: Tensor,
    b: Tensor,
    /// The shape in which the user gets `x`.
    shape: Shape,
}

impl System {
    #[track_caller]
    fn new(name: &str, a: &Tensor, b: &Tensor) -> Self {
        let refusal =
            |reason: &str| format!("`{name}` cannot solve {} for {}: {reason}", a.ty(), b.ty());
        let n = match *a.shape() {
            [.., rows, columns] if rows == columns => rows,
            _ => fail(ErrorKind::Shape, refusal("the matrix must be square, [.., n, n]")),
        };
        let columns = match *b.shape() {
            [rows] if rows == n => None,
            [.., rows, columns] if rows == n => Some(columns),
            _ => {
                let reason = format!(
                    "the right-hand side must be [{n}] or [.., {n}, k]; give a batch of vectors \
                     a last axis with `unsqueeze(-1)`"
                );
                fail(ErrorKind::Shape, refusal(&reason))
            }
        };
        let Some(batch) = broadcast(a.batch(), b.batch()) else {
            fail(ErrorKind::Shape, refusal("their leading axes do not broadcast"))
        };
        let shape: Shape = batch.iter().copied().chain([n]).chain(columns).collect();
        let dtype = Common::with_shape(name, &[a, b], shape.clone()).float().ty.dtype;
        let size = [n, columns.unwrap_or(1)];
        let b = b.cast(dtype).reshaped(b.matrices(size));
        let b = b.stretched(name, &batch.iter().copied().chain(size).collect());
        Self { a: a.cast(dtype), b, shape }
    }
}

/// Solves the triangular [`System`] of `a` and `b`.
#[track_caller]
fn substitute(a: &Tensor, b: &Tensor, triangle: Triangle) -> Tensor {
    let (n, solve) = (a.dim(-1), Op::Solve(triangle, Product::Ieee));
    if is_tiny(n) {
        return unrolled::solve_triangular(a, b, triangle);
    }
    if b.rank() == 2 || a.batch().iter().any(|&extent| extent != 1) {
        return Tensor::apply(solve, &[&a.stretched("solve", &b.matrices([n, n])), b]);
    }
    // Every right-hand side meets the same matrix, so all their columns make one wide system.
    let (columns, count) = (b.t(), b.batch().iter().product::<usize>() * b.dim(-1));
    let wide = columns.reshaped([count, n].into()).t();
    let x = Tensor::apply(solve, &[&a.reshaped([n, n].into()), &wide]);
    x.t().reshaped(columns.shape().into()).t()
}
