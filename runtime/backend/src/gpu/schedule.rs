//! The launches of a program, and how they are sent to a GPU.

use burn_cubecl::kernel::matmul::{MatmulStrategy, matmul};
use burn_cubecl::ops::permute;
use burn_cubecl::tensor::CubeTensor;
use cubecl::prelude::{BufferArg, CubeCount, KernelLauncher};
use cubecl::server::Handle;
use tracewright_graph::{Direction, Error};

use super::Gpu;
use super::context::{Counts, Shared};
use super::kernel::Kernel;
use super::lower::{Entry, Home, Lowered, Memory, Pages, Table};
use super::pack::pack;
use super::step::Sequence;
use crate::lower::{Buffer, View};

/// The most cubes along one axis of a launch, on every device.
const ROW: usize = 65_535;

pub(super) struct Schedule {
    pub commands: Vec<Command>,
    pub table: Table,
    pub pages: Pages,
}

pub(super) enum Command {
    Launch(Launch),
    /// Burn's product: two factors and a target.
    Product(Box<[View; 3]>),
    Repeat {
        count: usize,
        direction: Direction,
        sequences: Vec<Sequence>,
        body: Vec<Command>,
    },
}

pub(super) struct Launch {
    pub kernel: Kernel,
    pub cubes: usize,
    pub bindings: Vec<Memory>,
    pub numbers: Vec<Number>,
}

#[derive(Clone, Copy)]
pub(super) enum Number {
    Fixed(u32),
    Offset(Buffer),
    /// One half of a scalar that a call gives.
    Bits {
        argument: usize,
        shift: u32,
    },
}

/// Where one call has an argument.
#[derive(Clone)]
pub(super) enum Address {
    /// This many elements into some memory.
    At(Handle, usize),
    /// A scalar on the host, as the bits of a register.
    Number(u64),
}

impl Schedule {
    pub fn new(Lowered { block, mut table, pages }: Lowered) -> Result<Self, Error> {
        Ok(Self { commands: pack(block, &mut table)?, table, pages })
    }

    /// How many launches a call makes.
    pub fn launches(&self) -> usize {
        fn count(commands: &[Command]) -> usize {
            let each = commands.iter().map(|command| match command {
                Command::Repeat { count: steps, body, .. } => steps.saturating_mul(count(body)),
                _ => 1,
            });
            each.fold(0, usize::saturating_add)
        }
        count(&self.commands)
    }

    /// Sends every launch. `shared` must have its pages, and each of `arguments` room for its type.
    pub fn send(&self, gpu: &Gpu, shared: &Shared, arguments: &[Address]) -> Result<(), Error> {
        let offset = |entry: &Entry| match entry.home {
            Home::Stored(Memory::Argument(index), _) => match arguments[index] {
                Address::At(_, offset) => offset as u32,
                Address::Number(_) => unreachable!("a number is put in memory first"),
            },
            Home::Stored(_, offset) => offset as u32,
            _ => 0,
        };
        let offsets = self.table.entries.iter().map(offset).collect();
        Sender { gpu, shared, table: &self.table, arguments, offsets }.send(&self.commands)
    }
}

struct Sender<'a> {
    gpu: &'a Gpu,
    shared: &'a Shared,
    table: &'a Table,
    arguments: &'a [Address],
    /// Where each buffer starts in its binding.
    offsets: Vec<u32>,
}

impl Sender<'_> {
    fn send(&mut self, commands: &[Command]) -> Result<(), Error> {
        for command in commands {
            match command {
                Command::Launch(launch) => self.launch(launch),
                Command::Product(views) => {
                    let [a, b, target] = views.each_ref().map(|view| self.tensor(view));
                    let dtype = target.dtype;
                    matmul(a, b, Some(target), MatmulStrategy::Cube, dtype)
                        .map_err(|error| self.gpu.failure(error))?;
                }
                Command::Repeat { count, direction, sequences, body } => {
                    for position in (0..*count).map(|step| direction.position(step, *count)) {
                        for Sequence { whole, item, .. } in sequences {
                            let by = (whole.offset + position as isize * whole.strides[0])
                                / whole.dtype.size() as isize;
                            self.offsets[item.buffer.0] =
                                self.offsets[whole.buffer.0].wrapping_add(by as u32);
                        }
                        self.send(body)?;
                    }
                }
            }
        }
        Ok(())
    }

    fn launch(&self, Launch { kernel, cubes, bindings, numbers }: &Launch) {
        let mut launcher = KernelLauncher::new(kernel.settings());
        for (&memory, &dtype) in bindings.iter().zip(&kernel.description.bindings) {
            let (handle, size) = (self.handle(memory), self.table.limits.storage(dtype).size());
            let elements = handle.size_in_used() as usize / size;
            // SAFETY: the length is the handle's own.
            launcher.register_buffer(unsafe { BufferArg::from_raw_parts(handle, elements) }, size);
        }
        for number in numbers {
            launcher.register_scalar(match *number {
                Number::Fixed(number) => number,
                Number::Offset(buffer) => self.offsets[buffer.0],
                Number::Bits { argument, shift } => match self.arguments[argument] {
                    Address::Number(bits) => (bits >> shift) as u32,
                    Address::At(..) => unreachable!("this argument is a number"),
                },
            });
        }
        let rows = cubes.div_ceil(ROW);
        let count = CubeCount::Static(cubes.div_ceil(rows) as u32, rows as u32, 1);
        launcher.launch(count, kernel.clone(), &self.gpu.client);
        Counts::note(|counts| counts.launches += 1);
    }

    fn handle(&self, memory: Memory) -> Handle {
        match memory {
            Memory::Argument(index) => match &self.arguments[index] {
                Address::At(handle, _) => handle.clone(),
                Address::Number(_) => unreachable!("a number is put in memory first"),
            },
            page => self.shared.pages[&page].0.clone(),
        }
    }

    /// Burn's tensor for a matrix at the start of its buffer, row-major or transposed.
    fn tensor(&self, view: &View) -> CubeTensor {
        let Home::Stored(memory, _) = self.table.root(view.buffer) else {
            unreachable!("it is aligned")
        };
        if !view.is_row_major() {
            let mut axes: Vec<usize> = (0..view.shape.len()).collect();
            axes.swap(view.shape.len() - 2, view.shape.len() - 1);
            return permute(self.tensor(&view.t()), &axes);
        }
        let (handle, size) =
            (self.handle(memory), self.table.limits.storage(view.dtype).size() as u64);
        let start = u64::from(self.offsets[view.buffer.0]) * size;
        let rest = handle.size_in_used() - start - view.shape.elements() as u64 * size;
        self.gpu.tensor(handle.offset_start(start).offset_end(rest), &view.ty())
    }
}
