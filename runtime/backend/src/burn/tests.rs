//! Burn against the IR's scalar definitions, and the parts of `evaluate` that only derivatives reach.

use tracewright_graph::{
    Binary, Builder, Compare, DType, Direction, ErrorKind, Op, Reduction, RegionKind, Roles,
    Scalar, Span, Type, Unary,
};

use crate::Device;
use crate::array::{Array, Element, with_element};

const DTYPES: [DType; 6] = [DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::Bool];

fn apply(op: &Op, args: &[&Array]) -> Result<Array, tracewright_graph::Error> {
    super::apply(op, args, Device::Cpu)
}

/// The numbers at which implementations part ways.
fn awkward(dtype: DType) -> Vec<Scalar> {
    let floats = [0.0, 1e-40, 1e-9, 0.5, 0.9999999, 1.0, 1.5, 2.5, 7.0, 89.0, 300.5, 3e9, 3e38];
    let floats = floats.into_iter().chain([f64::MAX, f64::INFINITY, f64::NAN]);
    let ints = [0, 1, -1, 2, -7, 200, 255, i32::MAX.into(), i32::MIN.into(), i64::MAX, i64::MIN];
    let values: Vec<_> = match dtype.is_float() {
        true => floats.flat_map(|x| [x, -x]).map(Scalar::Float).collect(),
        false => ints.map(Scalar::Int).to_vec(),
    };
    values.into_iter().map(|value| value.cast(dtype)).collect()
}

fn array(values: &[Scalar], dtype: DType, shape: &[usize]) -> Array {
    with_element!(dtype, T => Array::from_vec(values.iter().map(|&x| T::from_scalar(x)).collect(), shape))
}

fn scalars(x: &Array) -> Vec<Scalar> {
    with_element!(x.ty().dtype, T => x.to_vec::<T>().into_iter().map(T::to_scalar).collect())
}

/// Equal but for a few units in the last place. Zeros must have one sign.
fn agree(got: Scalar, wanted: Scalar, dtype: DType) -> bool {
    let (Scalar::Float(a), Scalar::Float(b)) = (got, wanted) else { return got == wanted };
    let (epsilon, tiny) = match dtype {
        DType::F32 => (f32::EPSILON.into(), f32::MIN_POSITIVE.into()),
        _ => (f64::EPSILON, f64::MIN_POSITIVE),
    };
    let near = b.is_finite() && (a - b).abs() <= 4.0 * epsilon * b.abs().max(tiny);
    got == wanted || (a.is_nan() && b.is_nan()) || (near && a.signum() == b.signum())
}

/// Applies an elementwise operation, if it takes these operands, and checks each element.
fn check(op: &Op, args: &[&Array]) {
    let Ok(types) = op.infer(&Vec::from_iter(args.iter().map(|arg| arg.ty()))) else { return };
    let (dtype, values) = (args[args.len() - 1].ty().dtype, args.iter().map(|arg| scalars(arg)));
    let values: Vec<_> = values.collect();
    for (i, got) in scalars(&apply(op, args).unwrap()).into_iter().enumerate() {
        let operands: Vec<_> = values.iter().map(|values| values[i]).collect();
        let wanted = op.scalar(&operands, dtype).unwrap();
        assert!(agree(got, wanted, types[0].dtype), "{op:?} of {dtype} {operands:?} is {got}");
    }
}

/// Every pair from `a` and `b`, as two broadcast views and as two dense arrays.
fn pairs(a: &[Scalar], b: &[Scalar], dtype: DType) -> [[Array; 2]; 2] {
    let stretch = Op::Broadcast([a.len(), b.len()].into());
    let sides = [array(a, dtype, &[a.len(), 1]), array(b, dtype, &[1, b.len()])];
    let views = sides.map(|side| apply(&stretch, &[&side]).unwrap());
    [views.each_ref().map(Array::to_dense), views]
}

#[test]
fn elementwise_operations_match_their_definitions() {
    for dtype in DTYPES {
        let values = awkward(dtype);
        for [a, b] in pairs(&values, &values, dtype) {
            Unary::ALL.iter().for_each(|&op| check(&Op::Unary(op), &[&a]));
            DTYPES.iter().for_each(|&to| check(&Op::Cast(to), &[&a]));
            Compare::ALL.iter().for_each(|&op| check(&Op::Compare(op), &[&a, &b]));
            check(&Op::Select, &[&apply(&Op::Compare(Compare::Lt), &[&a, &b]).unwrap(), &a, &b]);
        }
        for op in Binary::ALL.iter().map(|&op| Op::Binary(op)) {
            let mut right = values.clone();
            right.retain(|x| !op.can_fail(dtype) || x.to_i64() != 0);
            pairs(&values, &right, dtype).iter().for_each(|[a, b]| check(&op, &[a, b]));
        }
    }
}

#[test]
fn reductions_match_their_definitions() {
    for dtype in DTYPES {
        let [[a, b], _] = pairs(&awkward(dtype), &awkward(dtype), dtype);
        let (a, b) = (scalars(&a), scalars(&b));
        let both = array(&[&a[..], &b].concat(), dtype, &[2, a.len()]);
        for op in [Reduction::Sum, Reduction::Prod, Reduction::Max, Reduction::Min] {
            let Ok(result) = apply(&Op::Reduce(op, [0][..].into()), &[&both]) else {
                assert_eq!(dtype, DType::Bool);
                continue;
            };
            for ((got, &a), &b) in scalars(&result).into_iter().zip(&a).zip(&b) {
                // Which zero a reduction gives depends on its order.
                let wanted = op.binary().scalar(a, b, dtype).unwrap();
                let zeros = got.to_f64() == 0.0 && wanted.to_f64() == 0.0;
                assert!(zeros || agree(got, wanted, dtype), "{op:?} of {dtype} {a}, {b} is {got}");
            }
        }
    }
}

#[test]
fn an_absorbing_product_skips_only_the_terms_with_a_zero() {
    let a = Array::from_vec(vec![0.0, 2.0, 1.0, 2.0], &[2, 2]);
    let b = Array::from_vec(vec![f64::INFINITY, 1.0, 3.0, 4.0], &[2, 2]);
    let product = apply(&Op::Matmul(tracewright_graph::Product::Absorbing), &[&a, &b]).unwrap();
    assert_eq!(product.to_vec::<f64>(), [6.0, 8.0, f64::INFINITY, 9.0]);
}

#[test]
fn a_size_past_memory_is_an_error() {
    let (one, size) = (Array::from_vec(vec![1.0], &[1]), 1 << 46);
    let full = Op::Full(Scalar::Float(1.0), Type::new(DType::F64, [size]));
    for (op, args) in
        [(Op::Broadcast([size].into()), &[&one][..]), (Op::Iota(size), &[]), (full, &[])]
    {
        assert_eq!(apply(&op, args).unwrap_err().kind(), ErrorKind::Limit);
    }
}

#[test]
fn tapes_add_and_read_as_zero_past_their_end() -> Result<(), tracewright_graph::Error> {
    let (builder, int) = (Builder::default(), Type::scalar(DType::I64));
    let one = |op, args: &[_]| builder.apply(op, args).map(|vars| vars[0]);
    let constant = |value: Scalar| one(Op::Full(value, Type::scalar(value.dtype())), &[]);
    // Writes its positions on a tape, and stops after position `last`.
    let write = |last| {
        let count = constant(Scalar::Int(i64::MAX))?;
        builder.open(RegionKind::Loop);
        let position = builder.input(int.clone());
        let more = one(Op::Compare(Compare::Lt), &[position, constant(Scalar::Int(last))?])?;
        let body = builder.close(&[more, position])?;
        let span = Span { length: None, direction: Direction::Forward };
        builder.apply_loop(span, Roles::new(count, vec![], vec![]), body)
    };
    builder.open(RegionKind::Plain);
    let (short, long) = (write(1)?, write(3)?);
    let tape = one(Op::Binary(Binary::Add), &[short.sequences[0], long.sequences[0]])?;
    let start = Roles::new(constant(Scalar::Int(6))?, vec![constant(Scalar::Int(9))?], vec![tape]);
    // Appends the entries, last first, to a decimal number.
    builder.open(RegionKind::Loop);
    let [_, digits, entry] = [(); 3].map(|()| builder.input(int.clone()));
    let shifted = one(Op::Binary(Binary::Mul), &[digits, constant(Scalar::Int(10))?])?;
    let digits = one(Op::Binary(Binary::Add), &[shifted, entry])?;
    let body = builder.close(&[constant(Scalar::Bool(true))?, digits])?;
    let read =
        builder.apply_loop(Span { length: None, direction: Direction::Reverse }, start, body)?;
    let graph = builder.close(&[long.control, read.carries[0]])?.graph;
    let outputs: Vec<_> =
        super::evaluate(&graph, &[], Device::Cpu)?.iter().flat_map(Array::to_vec::<i64>).collect();
    assert_eq!(outputs, [4, 9_003_220]);
    Ok(())
}
