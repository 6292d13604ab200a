//! Random graphs and single operations on a GPU, against the CPU.

use tracewright_backend::apply;
use tracewright_graph::{Binary, Compare, DType, Op, Scalar, Unary};

use super::elementwise::scalars;
use super::*;

fn device() -> Device {
    let name = crate::gpu::gpu().to_string();
    let (kind, index) = name.split_once(':').unwrap();
    if kind == "cuda" {
        Device::Cuda(index.parse().unwrap())
    } else {
        Device::Wgpu(index.parse().unwrap())
    }
}

fn agrees_with_the_cpu(graph: &Graph, inputs: &[Array], updates: usize) {
    let want = evaluate(graph, inputs).unwrap();
    let plan =
        Plan::new(&optimise(graph, Processor::Gpu), &accesses(inputs, updates), device()).unwrap();
    let inputs: Vec<_> = inputs.iter().map(|input| input.to(device()).unwrap()).collect();
    // Launched, recorded, and replayed.
    (0..3).for_each(|_| assert_same(&call(&plan, &inputs, updates), &want));
}

fn with_gradient_agrees_with_the_cpu(program: &Program, inputs: &[Array], _: &mut Dice) {
    agrees_with_the_cpu(&program.graph, inputs, program.updates);
    agrees_with_the_cpu(&gradient(&program.graph, &vec![true; inputs.len()]), inputs, 0);
}

#[test]
fn small_programs_agree_with_the_cpu() {
    each_program(20, &[2, 3, 3, 1], with_gradient_agrees_with_the_cpu);
}

#[test]
fn large_programs_agree_with_the_cpu() {
    each_program(8, &[32, 67, 8], with_gradient_agrees_with_the_cpu);
}

/// Numbers of every size but the subnormal ones, which a GPU may take for zero.
fn awkward(dtype: DType) -> Vec<f64> {
    let large = if dtype == DType::F64 {
        [700.0, 1e8 + 0.25, 1e19, 1e300]
    } else {
        [88.0, 4000.25, 3e9, 3e38]
    };
    let sizes = [
        0.0, 1e-30, 1e-9, 3e-4, 0.1, 0.3, 0.5, 0.75, 0.9999, 1.0, 1.001, 1.5, 2.0, 2.5, 3.0, 5.3,
        7.0, 21.0, 255.0, 300.5,
    ];
    let sizes = sizes.into_iter().chain(large).chain([f64::INFINITY, f64::NAN]);
    sizes.flat_map(|x| [x, -x]).collect()
}

/// How far a function may be from its definition: a part of the right value, and a part of 1.
fn tolerance(op: &Op, dtype: DType, operands: &[Scalar], want: f64) -> f64 {
    let epsilon = if dtype == DType::F64 { f64::EPSILON } else { f32::EPSILON.into() };
    let (relative, absolute) = match op {
        // Half an ulp of a large angle is more than a turn.
        Op::Unary(Unary::Sin | Unary::Cos | Unary::Tan) if operands[0].to_f64().abs() > 1e9 => {
            (0.0, f64::INFINITY)
        }
        // These are differences of larger terms near their roots.
        Op::Unary(Unary::LnGamma) | Op::Binary(Binary::Polygamma) if dtype == DType::F64 => {
            (1024.0, 64.0)
        }
        Op::Binary(Binary::Pow) if dtype == DType::F64 => (4.0 + 2.0 * want.abs().ln().abs(), 0.0),
        _ if op.is_transcendental() => (8.0, 0.0),
        Op::Binary(Binary::Div) | Op::Unary(Unary::Sqrt) => (2.0, 0.0),
        _ => (0.0, 0.0),
    };
    let tiny = if dtype == DType::F64 { f64::MIN_POSITIVE } else { f32::MIN_POSITIVE.into() };
    epsilon * ((relative * want.abs()).max(0.0) + absolute) + tiny
}

/// The elements at which `op` on the GPU is not its scalar definition.
fn mistakes(op: Op, dtypes: &[DType]) -> Vec<String> {
    let (values, dtype) = (awkward(dtypes[dtypes.len() - 1]), dtypes[dtypes.len() - 1]);
    let operand = |(side, &dtype): (usize, &DType)| {
        let value = |i: usize| values[if side == 1 { i / values.len() } else { i % values.len() }];
        let is_refused =
            |x: f64| side == 1 && op.can_fail(dtype) && Scalar::Float(x).cast(dtype).to_i64() == 0;
        let count = values.len().pow(dtypes.len().min(2) as u32);
        let all: Vec<f64> =
            (0..count).map(value).map(|x| if is_refused(x) { 3.0 } else { x }).collect();
        apply(&Op::Cast(dtype), &[&Array::from_vec(all, &[count])], Device::Cpu).unwrap()
    };
    let args: Vec<Array> = dtypes.iter().enumerate().map(operand).collect();
    if op.infer(&Vec::from_iter(args.iter().map(Array::ty))).is_err() {
        return Vec::new();
    }
    let moved: Vec<_> = args.iter().map(|arg| arg.to(device()).unwrap()).collect();
    let (got, columns) = (
        apply(&op, &Vec::from_iter(&moved), device()).unwrap(),
        Vec::from_iter(args.iter().map(scalars)),
    );
    assert_eq!(got.device(), device());
    let mistake = |(i, got): (usize, Scalar)| {
        let operands: Vec<Scalar> = columns.iter().map(|column| column[i]).collect();
        let want = op.scalar(&operands, dtype).unwrap();
        let (x, y) = (got.to_f64(), want.to_f64());
        let is_near = matches!(want, Scalar::Float(_))
            && y.is_finite()
            && (x - y).abs() <= tolerance(&op, dtype, &operands, y);
        (got != want && !(x.is_nan() && y.is_nan()) && !is_near)
            .then(|| format!("{op:?} of {dtype} {operands:?} is {got}, not {want}"))
    };
    scalars(&got).into_iter().enumerate().filter_map(mistake).take(4).collect()
}

#[test]
fn elementwise_operations_follow_their_scalar_definitions() {
    use DType::*;
    let mut all = Vec::new();
    for dtype in [F32, F64, I32, I64, U8, Bool] {
        all.extend(Unary::ALL.iter().flat_map(|&op| mistakes(Op::Unary(op), &[dtype])));
        all.extend(Binary::ALL.iter().flat_map(|&op| mistakes(Op::Binary(op), &[dtype; 2])));
        all.extend(Compare::ALL.iter().flat_map(|&op| mistakes(Op::Compare(op), &[dtype; 2])));
        all.extend(mistakes(Op::Select, &[Bool, dtype, dtype]));
    }
    let every = [F32, F64, F16, BF16, I32, I64, U8, Bool];
    for from in every {
        all.extend(every.into_iter().flat_map(|to| mistakes(Op::Cast(to), &[from])));
    }
    assert!(all.is_empty(), "{}", all.join("\n"));
}
