//! What Burn lacks or gets wrong, computed on the host from the IR's scalar definitions.

use tracewright_graph::{Binary, DType, Error, Op, Reduction, Scalar, Type, Unary};

use crate::array::{Array, Element, with_element};
use crate::dense::Dense;

pub(super) fn unary(op: Unary, x: &Array) -> Array {
    let Type { dtype, shape, .. } = x.ty();
    with_element!(*dtype, T => {
        let mut values = x.to_vec::<T>();
        values.iter_mut().for_each(|x| *x = T::from_scalar(op.scalar(x.to_scalar(), *dtype)));
        Array::from_vec(values, shape)
    })
}

pub(super) fn binary(op: Binary, a: &Array, b: &Array) -> Result<Array, Error> {
    let Type { dtype, shape, .. } = a.ty();
    with_element!(*dtype, T => {
        let mut values = a.to_vec::<T>();
        for (a, b) in values.iter_mut().zip(b.to_vec::<T>()) {
            *a = T::from_scalar(op.scalar(a.to_scalar(), b.to_scalar(), *dtype)?);
        }
        Ok(Array::from_vec(values, shape))
    })
}

/// Reduces i64 `[rows, columns]` to `[rows, 1]`.
pub(super) fn fold_rows(op: Reduction, x: &Array) -> Array {
    let (rows, columns) = (x.ty().shape[0], x.ty().shape[1]);
    let fold = |row: &[i64]| {
        let row = row.iter().map(|&n| Scalar::Int(n));
        row.fold(op.identity(DType::I64), |total, n| combine(op.binary(), total, n)).to_i64()
    };
    Array::from_vec(x.to_vec::<i64>().chunks(columns).map(fold).collect(), &[rows, 1])
}

/// The product of matrices that have elements, with `multiply` for each term.
pub(super) fn matmul(multiply: Binary, a: &Array, b: &Array, ty: &Type) -> Array {
    let (&[.., m, k], &[.., n]) = (&a.ty().shape[..], &b.ty().shape[..]) else {
        unreachable!("the operands are matrices")
    };
    with_element!(ty.dtype, T => {
        let (a, b) = (a.to_vec::<T>(), b.to_vec::<T>());
        let entry = |at: usize| {
            let (row, column) = (&a[at / n * k..][..k], &b[at / (m * n) * k * n + at % n..]);
            let terms = row.iter().zip(column.iter().step_by(n));
            let terms = terms.map(|(a, b)| combine(multiply, a.to_scalar(), b.to_scalar()));
            let zero = T::default().to_scalar();
            T::from_scalar(terms.fold(zero, |sum, term| combine(Binary::Add, sum, term)))
        };
        Array::from_vec((0..ty.shape.elements()).map(entry).collect(), &ty.shape)
    })
}

/// Combines `values` into `x` at `indices`, which are in range and have the shape of `values`.
pub(super) fn scatter(
    op: Binary,
    x: &Array,
    indices: &Array,
    values: &Array,
    axis: usize,
) -> Array {
    let Type { dtype, shape, .. } = x.ty();
    let inner: usize = shape[axis + 1..].iter().product();
    let block = inner * values.ty().shape[axis];
    with_element!(*dtype, T => {
        let mut sums = x.to_vec::<T>();
        let updates = indices.to_vec::<i64>().into_iter().zip(values.to_vec::<T>());
        for (at, (index, value)) in updates.enumerate() {
            let sum = &mut sums[(at / block * shape[axis] + index as usize) * inner + at % inner];
            *sum = T::from_scalar(combine(op, sum.to_scalar(), value.to_scalar()));
        }
        Array::from_vec(sums, shape)
    })
}

/// An operation on whole lines or matrices, whose result has elements.
pub(super) fn dense(op: &Op, args: &[Array], ty: &Type) -> Result<Array, Error> {
    let (first, last) = (&args[0], &args[args.len() - 1]);
    let (routine, mut result) = (Dense::new(op, last.ty()), Array::full(Scalar::Int(0), ty)?);
    args.iter().try_for_each(|arg| super::check_memory(arg.ty()))?;
    let mut run = |operands: [&[u8]; 2]| routine.run(routine.items, operands, result.bytes_mut());
    last.read(|last| match args.len() {
        1 => run([last, last]),
        _ if first.ty().bytes() == 0 => run([&[], last]),
        _ => first.read(|first| run([first, last])),
    });
    Ok(result)
}

/// A sum or product at the widest precision, which wraps or rounds when it is narrowed.
#[inline]
fn combine(op: Binary, a: Scalar, b: Scalar) -> Scalar {
    op.scalar(a, b, a.dtype()).expect("only a division can fail")
}

/// Runs the user's own kernel, on operands that may be anywhere.
pub(super) fn routine(
    host: &tracewright_graph::Host,
    args: &[Array],
    ty: &Type,
) -> Result<Array, Error> {
    let bytes = args.iter().map(|arg| Ok(arg.to(crate::Device::Cpu)?.to_bytes()));
    let bytes = bytes.collect::<Result<Vec<_>, Error>>()?;
    let args = args.iter().zip(&bytes).map(|(arg, bytes)| (arg.ty(), &bytes[..]));
    Array::from_bytes(host.0.run(&Vec::from_iter(args), ty)?, ty)
}
