//! One operation outside any model, run as a plan of its own.

use std::sync::{Arc, LazyLock, Mutex, PoisonError};

use rustc_hash::FxHashMap;
use tracewright_graph::{Builder, Error, Op, RegionKind, Type};

use crate::{Access, Array, Device, Plan, Precision, Strategy};

/// The operation, each operand's type as it is stored and as it is read, and where and how it runs.
type Key = (Op, Vec<[Type; 2]>, Device, Precision);

static PLANS: LazyLock<Mutex<FxHashMap<Key, Arc<Plan>>>> = LazyLock::new(Mutex::default);

/// With this many plans, all are forgotten.
const MOST_PLANS: usize = 4096;

/// With fewer elements, Burn is done before a plan is made.
const LEAST_ELEMENTS: usize = 1 << 14;

/// Whether the CPU's kernels, which are vectorised and use every core, would beat Burn's.
pub(crate) fn gains_on_the_cpu(op: &Op, args: &[&Array], result: &Type) -> bool {
    let work = match op {
        Op::Reduce(..) | Op::Overlap(..) | Op::Argsort(..) => args[0].ty(),
        Op::Windows(..) | Op::Gather(_) | Op::Scatter(..) | Op::Cumsum(_) => result,
        Op::Detach => return false,
        _ if op.is_elementwise() => result,
        _ => return false,
    };
    work.shape.elements() >= LEAST_ELEMENTS
}

/// The result of `op` on operands that fit it, in memory of its own.
pub(crate) fn run<'a>(
    op: &Op,
    args: impl IntoIterator<Item = &'a Array>,
    device: Device,
) -> Result<Array, Error> {
    let (args, types): (Vec<_>, Vec<_>) = args
        .into_iter()
        .map(|arg| {
            let stored = arg.without_repeats();
            let types = [stored.ty().clone(), arg.ty().clone()];
            (stored, types)
        })
        .unzip();
    let key = (op.clone(), types, device, Precision::current());
    let plans = || PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    let known = plans().get(&key).cloned();
    let plan = match known {
        Some(plan) => plan,
        None => {
            let (plan, mut plans) = (Arc::new(compile(&key)?), plans());
            if plans.len() >= MOST_PLANS {
                plans.clear();
            }
            plans.entry(key).or_insert(plan).clone()
        }
    };
    let mut call = plan.call();
    args.iter().for_each(|arg| call.read(arg));
    Ok(call.run()?.remove(0))
}

fn compile((op, types, device, _): &Key) -> Result<Plan, Error> {
    let builder = Builder::default();
    builder.open(RegionKind::Plain);
    let operand = |[stored, read]: &[Type; 2]| {
        Ok(builder.apply(Op::Broadcast(read.shape.clone()), &[builder.input(stored.clone())])?[0])
    };
    let operands: Vec<_> = types.iter().map(operand).collect::<Result<_, Error>>()?;
    let graph = builder.close(&builder.apply(op.clone(), &operands)?)?.graph;
    let access = vec![Access::Read; types.len()];
    match device {
        Device::Cpu => Plan::with_strategy(&graph, &access, Strategy::Kernels),
        _ => Plan::new(&graph, &access, *device),
    }
}
