//! Translates a formula into instructions over registers.

use rustc_hash::FxHashSet;
use tracewright_graph::{DType, Reduction};

use crate::cpu::kernel::{self, Access, Instruction, Map, Operand, Routine, Tiling};
use crate::lower::{Definition, Formula, Term, View, collapse};

/// About how many nanoseconds the kernel takes.
pub(super) fn cost(formula: &Formula) -> usize {
    let each = |(definition, _): &(Definition, DType)| match definition {
        Definition::Read(_) => 1,
        Definition::Apply(op, _) => kernel::weight(op),
    };
    let effects = formula.writes.len() + formula.reductions.len();
    let weight = formula.terms.iter().map(each).sum::<usize>() + effects;
    formula.shape.elements().saturating_mul(weight) / 12
}

/// The kernel that copies between two views that have elements.
pub(in crate::cpu) fn copy(from: &View, to: &View) -> Map {
    let formula = Formula::copy(from, to);
    let cost = cost(&formula);
    compile(formula, &[], None, cost)
}

/// Combines `term` into a view, which each part of the kernel finds `part_stride` further on.
pub(super) struct Sum {
    pub reduction: Reduction,
    pub term: Term,
    pub view: usize,
    pub part_stride: isize,
}

pub(super) fn compile(
    mut formula: Formula,
    sums: &[Sum],
    parts: Option<usize>,
    cost: usize,
) -> Map {
    let views = with_tall_tiles(collapse(std::mem::take(&mut formula.views)));
    let widest = formula.terms.iter().map(|(_, dtype)| dtype.size()).max().unwrap_or(1);
    let tiling = Tiling::new(&views);
    let mut code =
        Code { views: &views, tiling, instructions: Vec::new(), free: Vec::new(), registers: 0 };

    // Writes that cannot be made directly, and sums, come after all terms: they read at the end.
    let (mut last_use, end) = (vec![None; formula.terms.len()], formula.terms.len());
    for (index, (definition, _)) in formula.terms.iter().enumerate() {
        if let Definition::Apply(_, args) = definition {
            args.iter().for_each(|arg| last_use[arg.0] = Some(index));
        }
    }
    sums.iter().for_each(|sum| last_use[sum.term.0] = Some(end));
    let read: FxHashSet<_> = formula.known.keys().map(|view| view.buffer).collect();
    let mut direct = vec![None; end];
    let mut stores = Vec::new();
    for &(term, view) in &formula.writes {
        // Memory that is also read takes its new value only once the old one is no longer needed.
        let old = read.contains(&views[view].buffer);
        let computed = matches!(formula.terms[term.0].0, Definition::Apply(..));
        if computed && !old && code.is_direct(view) && direct[term.0].is_none() {
            direct[term.0] = Some(Operand::Memory(view));
        } else {
            last_use[term.0] = Some(end);
            stores.push((term, view));
        }
    }

    let mut places: Vec<Operand> = Vec::new();
    for (index, (definition, dtype)) in formula.terms.iter().enumerate() {
        let (op, args) = match definition {
            Definition::Apply(op, args) => (op, args),
            Definition::Read(view) => {
                places.push(Operand::Memory(*view));
                continue;
            }
        };
        let mut uniform = None;
        for (side, arg) in args.iter().enumerate() {
            match places[arg.0] {
                Operand::Memory(view)
                    if code.is_uniform(view)
                        && args.len() == 2
                        && uniform.is_none()
                        && args[0] != args[1] =>
                {
                    uniform = Some(side)
                }
                place => places[arg.0] = code.loaded(place),
            }
        }
        let target = direct[index].unwrap_or_else(|| code.register());
        let routine = kernel::elementwise(op, formula.dtype(args[args.len() - 1]), *dtype, uniform);
        code.emit(routine, target, args.iter().map(|arg| places[arg.0]));
        places.push(target);
        for (side, arg) in args.iter().enumerate() {
            if last_use[arg.0] == Some(index) && !args[..side].contains(arg) {
                code.release(places[arg.0]);
            }
        }
    }
    for sum in sums {
        places[sum.term.0] = code.loaded(places[sum.term.0]);
        let total = &views[sum.view];
        let routine = kernel::reduction(sum.reduction, formula.dtype(sum.term), total.dtype);
        code.emit(routine, Operand::Memory(sum.view), [places[sum.term.0]]);
    }
    // A value that is only passed on must be out of its memory before a store replaces it.
    let written =
        |view: usize| stores.iter().any(|&(_, target)| views[target].buffer == views[view].buffer);
    for &(term, _) in &stores {
        if matches!(formula.terms[term.0].0, Definition::Read(view) if written(view)) {
            places[term.0] = code.in_register(places[term.0]);
        }
    }
    for (term, view) in stores {
        code.emit(kernel::copy(views[view].dtype), Operand::Memory(view), [places[term.0]]);
    }

    let Code { tiling, instructions, registers, .. } = code;
    let access = |view| Access { view, part_stride: 0 };
    let mut accesses: Vec<_> = views.into_iter().map(access).collect();
    sums.iter().for_each(|sum| accesses[sum.view].part_stride = sum.part_stride);
    Map::new(accesses, tiling.sized(registers, widest), instructions, parts, cost)
}

/// A tile lies in the last two axes. If those are small, as a pooling's window is, this moves a long
/// axis there. Axis 0 stays, since threads divide it.
fn with_tall_tiles(views: Vec<View>) -> Vec<View> {
    const LEAST_ELEMENTS: usize = 256;
    let (shape, last) = (&views[0].shape, views[0].shape.len() - 1);
    let long = (1..last.saturating_sub(1)).rev().find(|&axis| shape[axis] >= 4 * shape[last - 1]);
    let Some(long) = long.filter(|_| shape[last - 1] * shape[last] < LEAST_ELEMENTS) else {
        return views;
    };
    let order = Vec::from_iter((0..last).filter(|&axis| axis != long).chain([long, last]));
    views.iter().map(|view| view.permute(&order)).collect()
}

/// Instructions being written, and the registers that they use.
struct Code<'a> {
    views: &'a [View],
    tiling: Tiling,
    instructions: Vec<Instruction>,
    free: Vec<usize>,
    registers: usize,
}

impl Code<'_> {
    fn is_direct(&self, view: usize) -> bool {
        self.tiling.is_direct(&self.views[view])
    }

    fn is_uniform(&self, view: usize) -> bool {
        self.tiling.is_uniform(&self.views[view])
    }

    fn register(&mut self) -> Operand {
        Operand::Register(self.free.pop().unwrap_or_else(|| {
            self.registers += 1;
            self.registers - 1
        }))
    }

    fn release(&mut self, place: Operand) {
        if let Operand::Register(register) = place {
            self.free.push(register);
        }
    }

    /// `place`, or a copy of it in a register if a vector routine cannot read it where it is.
    fn loaded(&mut self, place: Operand) -> Operand {
        match place {
            Operand::Memory(view) if !self.is_direct(view) => self.in_register(place),
            _ => place,
        }
    }

    fn in_register(&mut self, place: Operand) -> Operand {
        let Operand::Memory(view) = place else { return place };
        let register = self.register();
        self.emit(kernel::copy(self.views[view].dtype), register, [place]);
        register
    }

    fn emit(&mut self, routine: Routine, target: Operand, args: impl IntoIterator<Item = Operand>) {
        let operands = [target].into_iter().chain(args).collect();
        self.instructions.push(Instruction { routine, operands });
    }
}
