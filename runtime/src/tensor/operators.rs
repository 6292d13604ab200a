//! Rust's operators, on tensors, references to them, and numbers.

use std::ops;

use tracewright_graph::{Binary, Unary};

use super::Tensor;

macro_rules! binary {
    ($($Trait:ident $method:ident $Assign:ident $assign:ident $op:ident,)*) => {$(
        impl<R: Into<Tensor>> ops::$Trait<R> for &Tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: R) -> Tensor {
                self.binary(Binary::$op, &other.into())
            }
        }

        impl<R: Into<Tensor>> ops::$Trait<R> for Tensor {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: R) -> Tensor {
                self.binary(Binary::$op, &other.into())
            }
        }

        impl<R: Into<Tensor>> ops::$Assign<R> for Tensor {
            #[track_caller]
            fn $assign(&mut self, other: R) {
                *self = self.binary(Binary::$op, &other.into());
            }
        }

        // With a second float or integer type on the left, `(2.0 * x).tanh()` would not infer.
        binary!(@number $Trait $method $op: f64, Tensor; f64, &Tensor; i64, Tensor; i64, &Tensor);
    )*};
    (@number $Trait:ident $method:ident $op:ident: $($Left:ty, $Right:ty);*) => {$(
        impl ops::$Trait<$Right> for $Left {
            type Output = Tensor;

            #[track_caller]
            fn $method(self, other: $Right) -> Tensor {
                Tensor::from(self).binary(Binary::$op, &other)
            }
        }
    )*};
}

binary! {
    Add add AddAssign add_assign Add,
    Sub sub SubAssign sub_assign Sub,
    Mul mul MulAssign mul_assign Mul,
    Div div DivAssign div_assign Div,
    Rem rem RemAssign rem_assign Rem,
    BitAnd bitand BitAndAssign bitand_assign And,
    BitOr bitor BitOrAssign bitor_assign Or,
    BitXor bitxor BitXorAssign bitxor_assign Xor,
}

macro_rules! unary {
    ($($Op:ident $method:ident $Operand:ty,)*) => {$(
        impl ops::$Op for $Operand {
            type Output = Tensor;

            #[track_caller]
            fn $method(self) -> Tensor {
                self.unary(Unary::$Op)
            }
        }
    )*};
}

unary! { Neg neg Tensor, Neg neg &Tensor, Not not Tensor, Not not &Tensor, }
