//! A step that is machine code, and the functions that such code calls.

use cranelift_jit::JITModule;
use tracewright_graph::{Binary, Error, Origin, Type, Unary};

use super::tile::{Routine, Strip, Tile};
use super::{Addresses, Tapes};
use crate::lower::Buffer;

/// What zero entries, past the end of a tape, are read from.
pub(in crate::cpu) static ZEROS: [u64; 64] = [0; 64];

/// Makes the error for one place in the code, from the number that the code left in its context.
type Fault = (Box<dyn Fn(i64) -> Option<Error> + Send + Sync>, Origin);

/// What the code gets besides the addresses. It passes this on to the functions that need it.
#[repr(C)]
pub(in crate::cpu) struct Context<'a> {
    /// First, so that the code can store to it.
    culprit: i64,
    tapes: &'a mut Tapes,
    error: Option<Error>,
    tables: &'a Tables,
}

/// What the code refers to by index.
#[derive(Default)]
pub(in crate::cpu) struct Tables {
    pub faults: Vec<Fault>,
    /// The types of the tapes that it adds.
    pub types: Vec<Type>,
    pub routines: Vec<Routine>,
}

/// Returns 0, or 1 more than the index of its fault.
type Entry = unsafe extern "C" fn(*const *mut u8, *mut Context) -> i64;

pub(in crate::cpu) struct Native {
    entry: Entry,
    /// Owns the code's memory.
    module: Option<JITModule>,
    tables: Tables,
    pub buffers: Vec<Buffer>,
    pub cost: usize,
}

// SAFETY: the module is only touched again when this is dropped, and its code keeps no state.
unsafe impl Send for Native {}
// SAFETY: as above.
unsafe impl Sync for Native {}

impl Native {
    /// # Safety
    /// `code` must be a finished function of `module` with the signature of [`Entry`], which
    /// touches only what the views of `buffers` cover.
    pub unsafe fn new(
        module: JITModule,
        code: *const u8,
        tables: Tables,
        buffers: Vec<Buffer>,
    ) -> Self {
        // SAFETY: the caller's.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(code) };
        Self { entry, module: Some(module), tables, buffers, cost: 0 }
    }

    /// # Safety
    /// The module's contract holds.
    pub(super) unsafe fn run(&self, addresses: &Addresses, tapes: &mut Tapes) -> Result<(), Error> {
        let mut context = Context { culprit: 0, tapes, error: None, tables: &self.tables };
        // SAFETY: the caller's.
        let status = unsafe { (self.entry)(addresses.table(), &raw mut context) };
        match self.tables.faults.get((status as usize).wrapping_sub(1)) {
            None => Ok(()),
            Some((fault, origin)) => {
                Err(fault(context.culprit).or(context.error).expect("one says why").at(origin))
            }
        }
    }
}

impl Drop for Native {
    fn drop(&mut self) {
        // SAFETY: whoever runs the code borrows this, so none of it is running or can run again.
        self.module.take().into_iter().for_each(|module| unsafe { module.free_memory() });
    }
}

/// A function that the code can call, by its address.
#[derive(Clone, Copy)]
pub(in crate::cpu) enum Helper {
    /// `(op: i64, x: f64) -> f64`, where `op` is an index into [`Unary::ALL`].
    Unary,
    /// `(op: i64, a: f64, b: f64) -> f64`, likewise.
    Float,
    /// `(op: i64, a: i64, b: i64) -> i64`, for a divisor that is not zero.
    Int,
    // From here on, every argument and result is an i64.
    /// `(context, index of a routine, target, argument, elements) -> 0`.
    Vector,
    /// `(context) -> handle`.
    Create,
    /// `(context, handle, entries, bytes each) -> address`, or 0 with an error in the context.
    Extend,
    /// `(context, handle) -> address`.
    Start,
    /// `(context, handle, bytes each) -> entries`.
    Length,
    /// `(context, a, b, index of the type) -> handle`, or -1 with an error in the context.
    Add,
    /// `(context) -> tapes in use`.
    Count,
    /// `(context, tapes to keep) -> 0`.
    Truncate,
}

impl Helper {
    pub fn address(self) -> *const () {
        extern "C" fn unary(op: usize, x: f64) -> f64 {
            Unary::ALL[op].float(x)
        }
        extern "C" fn float(op: usize, a: f64, b: f64) -> f64 {
            Binary::ALL[op].float(a, b)
        }
        extern "C" fn int(op: usize, a: i64, b: i64) -> i64 {
            Binary::ALL[op].int(a, b).unwrap_or(0)
        }
        unsafe extern "C" fn vector(
            context: &mut Context,
            routine: usize,
            to: *mut u8,
            from: *mut u8,
            columns: usize,
        ) -> i64 {
            let strips = [to, from, from, from].map(|start| Strip { start, row: 0, column: 0 });
            // SAFETY: the code passes two slots of its stack that hold this many elements.
            unsafe { context.tables.routines[routine].run(&Tile { rows: 1, columns, strips }) };
            0
        }
        extern "C" fn create(context: &mut Context) -> i64 {
            context.tapes.create()
        }
        extern "C" fn extend(
            context: &mut Context,
            handle: i64,
            entries: usize,
            bytes: usize,
        ) -> *mut u8 {
            let start = context.tapes.extend(handle, entries.saturating_mul(bytes));
            start.map_err(|error| context.error = Some(error)).unwrap_or_default()
        }
        extern "C" fn start(context: &mut Context, handle: i64) -> *mut u8 {
            context.tapes.entries(handle, 1).0
        }
        extern "C" fn length(context: &mut Context, handle: i64, bytes: usize) -> usize {
            context.tapes.entries(handle, bytes).1
        }
        extern "C" fn add(context: &mut Context, a: i64, b: i64, ty: usize) -> i64 {
            let sum = context.tapes.add(a, b, &context.tables.types[ty]);
            sum.map_err(|error| context.error = Some(error)).unwrap_or(-1)
        }
        extern "C" fn count(context: &mut Context) -> usize {
            context.tapes.len()
        }
        extern "C" fn truncate(context: &mut Context, len: usize) -> i64 {
            context.tapes.truncate(len);
            0
        }
        match self {
            Self::Unary => unary as _,
            Self::Float => float as _,
            Self::Int => int as _,
            Self::Vector => vector as _,
            Self::Create => create as _,
            Self::Extend => extend as _,
            Self::Start => start as _,
            Self::Length => length as _,
            Self::Add => add as _,
            Self::Count => count as _,
            Self::Truncate => truncate as _,
        }
    }
}
