//! A piece of work that any number of threads can share, and how they share it.

use tracewright_graph::{Binary, DType, Op, Order, Product, Reduction, Shape, Sliding, Update};

use super::kernel::UNROLLED;
use crate::lower::{Definition, Term, View};

/// The threads in a cube, unless a team needs fewer.
pub(super) const THREADS: usize = 256;

/// About how many threads keep a large GPU busy.
pub(super) const FILLING: usize = 1 << 16;

/// The threads that run in step with each other, and should read one run of memory.
pub(super) const WARP: usize = 32;

/// Who runs a task.
#[derive(Clone, Copy)]
pub(super) enum Crew {
    /// A cube for each block of its threads.
    Grid,
    /// One cube of this many threads, block after block.
    Cube(usize),
}

#[derive(Clone, Hash)]
pub(super) struct Task {
    pub job: Job,
    pub reads: Vec<View>,
    pub writes: Vec<View>,
    /// The flag of faults, if the task overwrites an input and so must not run after one.
    pub guard: Option<View>,
}

/// What a task does. Each says what it reads; it writes one view unless it says otherwise.
#[derive(Clone, Hash)]
pub(super) enum Job {
    Map(Map),
    /// Two factors and perhaps an addend. The target has a first axis for the parts of the sum.
    Tiles(Tiles),
    /// Two factors, perhaps an addend, and the IEEE product that Burn has made of them.
    Finish(Product),
    /// A table and indices along this axis.
    Gather(usize),
    /// Indices along this axis, and values: a view, or a table and its indices.
    Scatter(usize, Update),
    /// The stable order of the indices, and then as for [`Scatter`](Self::Scatter).
    SortedScatter(usize, Update),
    /// Keys, and their positions as far as they are sorted.
    Merge(Pass),
    /// Windows, on this axis and the next.
    Overlap(usize, Sliding),
    /// Elements that must be below this, or else not zero. It writes a fault's flag and record.
    Check(Option<u64>),
}

/// A formula whose views all have one shape. It writes the stores' views and then the totals',
/// which have no stride on the axes that are reduced.
#[derive(Clone, Hash)]
pub(super) struct Map {
    pub terms: Vec<(Definition, DType)>,
    pub stores: Vec<Term>,
    pub totals: Vec<Total>,
    /// How many cubes share each total. Each writes its own result, for another task to combine.
    pub parts: usize,
}

#[derive(Clone, Hash)]
pub(super) struct Total {
    pub reduction: Reduction,
    pub term: Term,
    /// A view that is read once for each result, and combined with it.
    pub addend: Option<usize>,
}

/// How threads share the totals of a [`Map`].
pub(super) struct Sharing {
    /// The map's shape, with extent 1 on the axes that are reduced, and on the others.
    pub kept: Shape,
    pub reduced: Shape,
    /// Whether the axis that is innermost in memory is reduced.
    pub is_along_rows: bool,
    /// The threads of one cube that share a result: a power of two.
    pub lanes: usize,
}

#[derive(Clone, Hash)]
pub(super) struct Tiles {
    pub product: Product,
    /// The rows and the columns of the result that each thread holds.
    pub entries: [usize; 2],
}

/// One pass of a merge sort: `ways` sorted runs of length `run`, a power of two, become one.
#[derive(Clone, Hash)]
pub(super) struct Pass {
    pub order: Order,
    pub run: usize,
    pub ways: usize,
}

impl Crew {
    pub fn threads(self) -> usize {
        match self {
            Self::Grid => THREADS,
            Self::Cube(threads) => threads,
        }
    }
}

impl Tiles {
    /// The side of a cube's square of threads, and the depth of one slab of the factors.
    pub const SIDE: usize = THREADS.isqrt();

    /// The rows and columns of a tile.
    pub fn spans(&self) -> [usize; 2] {
        self.entries.map(|entries| entries * Self::SIDE)
    }

    /// The shape of `target`, in tiles.
    pub fn grid(&self, target: &View) -> Shape {
        let (mut grid, rows) = (target.shape.clone(), target.shape.len() - 2);
        grid[rows..]
            .iter_mut()
            .zip(self.spans())
            .for_each(|(extent, span)| *extent = extent.div_ceil(span));
        grid
    }

    /// How many terms each part of the sum has.
    pub fn share(&self, task: &Task) -> usize {
        let depth = task.reads[0].shape.last().expect("a matrix");
        depth.div_ceil(task.writes[0].shape[0]).next_multiple_of(Self::SIDE)
    }
}

impl Task {
    pub fn new(job: Job, reads: impl Into<Vec<View>>, writes: impl Into<Vec<View>>) -> Self {
        Self { job, reads: reads.into(), writes: writes.into(), guard: None }
    }

    /// The shape that has one element for each thread, unless they share totals or tiles.
    pub fn points(&self) -> Shape {
        match self.job {
            Job::Scatter(axis, _) => self.reads[0].shape.with(axis, 1),
            Job::SortedScatter(..) | Job::Check(_) => self.reads[0].shape.clone(),
            _ => self.writes[0].shape.clone(),
        }
    }

    /// Whether its code is the same for any length of its one axis, which can then come with a launch.
    pub fn has_open_length(&self) -> bool {
        matches!(&self.job, Job::Map(map) if map.totals.is_empty() && self.writes[0].shape.len() == 1)
    }

    /// `None` unless this is a map with totals.
    pub fn sharing(&self, crew: Crew) -> Option<Sharing> {
        let Job::Map(map) = &self.job else { return None };
        let total = self.writes.get(map.stores.len())?;
        let axes = |reduced: bool| {
            let each = total.shape.iter().zip(&total.strides);
            Shape::from_iter(
                each.map(|(&extent, &stride)| if (stride == 0) == reduced { extent } else { 1 }),
            )
        };
        let (kept, reduced) = (axes(false), axes(true));
        let is_along_rows = reduced.last() != Some(&1);
        let (results, threads) = (kept.elements().next_power_of_two(), crew.threads());
        let spare = if let Crew::Grid = crew { FILLING } else { threads } / results;
        let lanes = match is_along_rows {
            true => spare.max(WARP).min(threads),
            false => spare.min(threads / results.min(WARP)),
        };
        let lanes = lanes.min((reduced.elements() / UNROLLED).next_power_of_two()).max(1);
        Some(Sharing { kept, reduced, is_along_rows, lanes })
    }

    /// How many threads it has work for.
    pub fn width(&self, crew: Crew) -> usize {
        match (&self.job, self.sharing(crew)) {
            (Job::Tiles(tiles), _) => tiles.grid(&self.writes[0]).elements() * THREADS,
            (_, Some(sharing)) => sharing.kept.elements() * sharing.lanes,
            _ => self.points().elements(),
        }
    }

    pub fn blocks(&self, crew: Crew) -> usize {
        self.width(crew).div_ceil(crew.threads()) * self.parts()
    }

    pub fn parts(&self) -> usize {
        if let Job::Map(map) = &self.job { map.parts } else { 1 }
    }

    /// At most about how many steps of loops a thread takes in one block.
    pub fn turns(&self, crew: Crew) -> usize {
        /// Long division of floats, from the largest to the smallest.
        const LONGEST: usize = 4200;
        let depth = || *self.reads[0].shape.last().expect("a matrix");
        match &self.job {
            Job::Map(map) => {
                let loops = |(definition, dtype): &&(Definition, DType)| {
                    let is_looped = matches!(
                        definition,
                        Definition::Apply(Op::Binary(Binary::Rem | Binary::Polygamma), _)
                    );
                    is_looped && dtype.is_float()
                };
                let points = self
                    .sharing(crew)
                    .map_or(1, |s| s.reduced.elements().div_ceil(s.lanes * map.parts));
                points.saturating_mul(1 + LONGEST * map.terms.iter().filter(loops).count())
            }
            Job::Tiles(tiles) if tiles.product == Product::Ieee => 2 * tiles.share(self),
            Job::Tiles(tiles) => (2 + tiles.entries[0] * tiles.entries[1]) * tiles.share(self),
            Job::Finish(_) => depth(),
            Job::Gather(_) | Job::Check(_) => 1,
            &Job::Scatter(axis, _) | &Job::SortedScatter(axis, _) => self.reads[0].shape[axis],
            Job::Merge(pass) => pass.ways * (pass.run.ilog2() as usize + 2),
            Job::Overlap(_, sliding) => sliding.size,
        }
    }
}
