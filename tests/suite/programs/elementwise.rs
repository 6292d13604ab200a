//! Every elementwise operation on every type, at awkward values: as a kernel and as machine code,
//! against its scalar definition.

use tracewright_backend::{Array, Device, Strategy, apply};
use tracewright_graph::*;

use super::run;

const DTYPES: [DType; 6] = [DType::F32, DType::F64, DType::I32, DType::I64, DType::U8, DType::Bool];
const VALUES: [f64; 14] = [
    0.0,
    -0.0,
    1.0,
    -1.0,
    0.5,
    -2.5,
    7.0,
    300.0,
    -3e9,
    1e30,
    -1e30,
    1e-42,
    f64::INFINITY,
    f64::NAN,
];

/// A loop that applies `op` to one element of each operand at each step.
fn stepwise(op: &Op, types: &[&Type]) -> Graph {
    let builder = Builder::default();
    builder.open(RegionKind::Plain);
    let sequences = types.iter().map(|&ty| builder.input(ty.clone())).collect();
    let full = |value: Scalar| {
        builder.apply(Op::Full(value, Type::scalar(value.dtype())), &[]).unwrap()[0]
    };
    let count = full(Scalar::Int(types[0].shape[0] as i64));
    builder.open(RegionKind::Loop);
    builder.input(Type::scalar(DType::I64));
    let items: Vec<_> = types.iter().map(|ty| builder.input(ty.item())).collect();
    let body = builder
        .close(&[full(Scalar::Bool(true)), builder.apply(op.clone(), &items).unwrap()[0]])
        .unwrap();
    let span = Span { length: Some(types[0].shape[0]), direction: Direction::Forward };
    let results = builder.apply_loop(span, Roles::new(count, Vec::new(), sequences), body).unwrap();
    builder.close(&results.sequences).unwrap().graph
}

pub fn scalars(array: &Array) -> Vec<Scalar> {
    let dtype = array.ty().dtype;
    match dtype.is_float() {
        true => array.to_vec().into_iter().map(Scalar::Float).collect(),
        false => array.to_vec().into_iter().map(|n| Scalar::Int(n).cast(dtype)).collect(),
    }
}

fn check(op: Op, dtypes: &[DType]) {
    let divides = op.can_fail(dtypes[0]);
    let operand = |(side, &dtype): (usize, &DType)| {
        let value = |i: usize| VALUES[if side == 1 { i / VALUES.len() } else { i % VALUES.len() }];
        let allowed = |x: f64| {
            if divides && side == 1 && Scalar::Float(x).cast(dtype).to_i64() == 0 { 3.0 } else { x }
        };
        let values: Vec<f64> = (0..VALUES.len().pow(2)).map(value).map(allowed).collect();
        apply(&Op::Cast(dtype), &[&Array::from_vec(values, &[VALUES.len().pow(2)])], Device::Cpu)
            .unwrap()
    };
    let args: Vec<Array> = dtypes.iter().enumerate().map(operand).collect();
    let types: Vec<&Type> = args.iter().map(Array::ty).collect();
    if op.infer(&types).is_err() {
        return;
    }
    let (columns, dtype) = (Vec::from_iter(args.iter().map(scalars)), dtypes[dtypes.len() - 1]);
    for strategy in [Strategy::Kernels, Strategy::Fastest] {
        for (i, got) in
            scalars(&run(&stepwise(&op, &types), &args, 0, strategy)[0]).into_iter().enumerate()
        {
            let operands: Vec<Scalar> = columns.iter().map(|column| column[i]).collect();
            let want = op.scalar(&operands, dtype).unwrap();
            let (x, y) = (got.to_f64(), want.to_f64());
            let tolerance = if dtype == DType::F32 { 1e-6 } else { 1e-15 };
            let rounded = op.is_transcendental() && (x - y).abs() <= tolerance * y.abs() + 1e-44;
            let absorbed = op == Op::Binary(Binary::MulAbsorbing) && x == y;
            assert!(
                got == want || x.is_nan() && y.is_nan() || rounded || absorbed,
                "{op:?} of {dtype} {operands:?} is {got}, not {want}, with {strategy:?}"
            );
        }
    }
}

#[test]
fn both_strategies_follow_the_scalar_definitions() {
    for dtype in DTYPES {
        Unary::ALL.iter().for_each(|&op| check(Op::Unary(op), &[dtype]));
        Binary::ALL.iter().for_each(|&op| check(Op::Binary(op), &[dtype; 2]));
        Compare::ALL.iter().for_each(|&op| check(Op::Compare(op), &[dtype; 2]));
        DTYPES.into_iter().for_each(|to| check(Op::Cast(to), &[dtype]));
        check(Op::Select, &[DType::Bool, dtype, dtype]);
    }
}
