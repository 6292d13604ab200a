//! Unrolls loops and functions over scalars and tiny matrices, and has Cranelift compile them.
//!
//! Each element becomes a register, so views cost nothing and no kernel is ever started. Large
//! tensors stay in memory, where loops step through them and indices reach into them. Whatever
//! cannot be unrolled gives `None`, and runs as kernels.

mod arithmetic;
mod code;
mod control;
mod nodes;

use std::sync::LazyLock;

use cranelift_codegen::ir::{AbiParam, types::I64};
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Module, default_libcall_names};
use tracewright_graph::{Graph, Loop, Node};

use self::code::{Code, Datum};
use super::kernel::Native;
use crate::lower::View;

/// A function with fewer nodes than this is not worth compiling.
const FEWEST_NODES: usize = 12;

/// The code for a whole graph. It writes no output until it has read every input.
pub(super) fn function(graph: &Graph, inputs: &[View], outputs: &[View]) -> Option<Native> {
    let is_small = |view: &View| view.shape.elements() <= code::MOST_ELEMENTS;
    if graph.size() < FEWEST_NODES || !outputs.iter().all(is_small) || !graph.is_tiny() {
        return None;
    }
    compile(|code| {
        let inputs = inputs.iter().map(|view| Datum::Memory(code.place(view, false))).collect();
        let results = code.graph(graph, inputs)?;
        deliver(code, &results, outputs)
    })
}

/// The code for one loop, whose carries are already in `targets`, and whose output tensors hold
/// zeros wherever it may not reach.
pub(super) fn repeat(
    graph: &Graph,
    node: &Node,
    repeat: &Loop,
    args: &[View],
    targets: &[View],
) -> Option<Native> {
    if !repeat.body.is_tiny() {
        return None;
    }
    compile(|code| {
        code.origin = node.origin.clone();
        let operand = |(index, view)| match repeat.carried().contains(&index) {
            true => Datum::Memory(code.place(&targets[index], true)),
            false => Datum::Memory(code.place(view, false)),
        };
        let args = args.iter().enumerate().map(operand).collect();
        let types: Vec<_> = node.results().map(|result| graph.ty(result)).collect();
        let results = code.repeat(repeat, args, &types, Some(&targets[repeat.carried().end..]))?;
        // What is in memory is where it belongs.
        let (results, targets): (Vec<_>, Vec<_>) = results
            .into_iter()
            .zip(targets.iter().cloned())
            .filter(|(datum, _)| matches!(datum, Datum::Registers(_)))
            .unzip();
        deliver(code, &results, &targets)
    })
}

fn deliver(code: &mut Code, results: &[Datum], targets: &[View]) -> Option<()> {
    let results: Vec<_> =
        results.iter().map(|datum| code.registers(datum)).collect::<Option<_>>()?;
    for (registers, view) in results.iter().zip(targets) {
        let place = code.place(view, true);
        code.write(registers, &place);
    }
    Some(())
}

fn compile(body: impl FnOnce(&mut Code) -> Option<()>) -> Option<Native> {
    static PROCESSOR: LazyLock<Option<OwnedTargetIsa>> = LazyLock::new(|| {
        let mut flags = settings::builder();
        let verify = if cfg!(debug_assertions) { "true" } else { "false" };
        let choices = [
            ("opt_level", "speed"),
            ("enable_verifier", verify),
            ("enable_probestack", "true"),
            ("probestack_strategy", "inline"),
        ];
        choices
            .into_iter()
            .for_each(|(name, value)| flags.set(name, value).expect("a known setting"));
        let processor = cranelift_native::builder().ok()?.finish(settings::Flags::new(flags)).ok();
        processor.filter(|processor| processor.pointer_type() == I64)
    });
    let mut module =
        JITModule::new(JITBuilder::with_isa(PROCESSOR.clone()?, default_libcall_names()));
    let (mut context, mut names) = (module.make_context(), FunctionBuilderContext::new());
    context.func.signature.params = vec![AbiParam::new(I64); 2];
    context.func.signature.returns = vec![AbiParam::new(I64)];

    let mut code = Code::new(FunctionBuilder::new(&mut context.func, &mut names));
    body(&mut code)?;
    code.finish(0);
    let Code { mut builder, tables, buffers, .. } = code;
    builder.seal_all_blocks();
    builder.finalize(module.target_config());

    let id = module.declare_anonymous_function(&context.func.signature).ok()?;
    let defined = module.define_function(id, &mut context);
    debug_assert!(
        !matches!(defined, Err(cranelift_module::ModuleError::Compilation(_))),
        "{defined:?}"
    );
    defined.ok()?;
    // A system may forbid executable memory.
    module.finalize_definitions().ok()?;
    let entry = module.get_finalized_function(id);
    // SAFETY: the signature is the one set above, and the code reaches memory only through views.
    #[allow(unsafe_code)]
    Some(unsafe { Native::new(module, entry, tables, buffers) })
}
