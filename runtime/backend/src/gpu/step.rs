//! The steps of a program for a GPU.
//!
//! The host launches tasks, teams and Burn's products, and goes round loops of a fixed count. Inside
//! a team, one cube runs tasks, loops and choices by itself, with a barrier in place of each launch.

use tracewright_graph::{DType, Direction};

use super::task::{Crew, Job, THREADS, Task, WARP};
use crate::lower::{Buffer, View};

/// Waves that run one after another. The steps of one wave do not depend on each other.
#[derive(Clone, Default, Hash)]
pub(super) struct Block {
    pub waves: Vec<Vec<Step>>,
    /// Its temporaries, until they are laid out.
    pub owned: Vec<Buffer>,
}

#[derive(Clone, Hash)]
#[expect(clippy::large_enum_variant, reason = "nearly every step is a task")]
pub(super) enum Step {
    Task(Task),
    Team(Box<Team>),
    Loop(Box<Repeat>),
    Choice(Box<Choice>),
    /// Burn's product, on tensor cores: two factors and a target.
    Product(Box<[View; 3]>),
}

/// Cubes that share the steps of a loop which carries nothing.
#[derive(Clone, Hash)]
pub(super) struct Team {
    pub repeat: Repeat,
    pub cubes: usize,
    /// The temporaries that are in a cube's shared memory.
    pub shared: Vec<Pool>,
    /// The others, each of which is stored once for every cube.
    pub own: Vec<View>,
}

/// One array in shared memory, and the offset of each temporary in it.
#[derive(Clone, Hash)]
pub(super) struct Pool {
    pub dtype: DType,
    pub elements: usize,
    pub members: Vec<(View, usize)>,
}

#[derive(Clone, Hash)]
pub(super) struct Repeat {
    pub count: Count,
    pub direction: Direction,
    pub sequences: Vec<Sequence>,
    pub body: Block,
    pub exit: Option<Exit>,
    /// Where to write the number of steps taken, unless that is known.
    pub steps: Option<View>,
}

#[derive(Clone, Hash)]
pub(super) enum Count {
    Fixed(usize),
    /// An i64, and the most that it may be.
    Read(View, usize),
}

/// What ends a loop before its count: the body's word, or a fault.
#[derive(Clone, Hash)]
pub(super) struct Exit {
    pub more: View,
    pub flag: View,
}

/// A tensor that a loop goes along. The buffer of `item` follows the current entry.
#[derive(Clone, Hash)]
pub(super) struct Sequence {
    pub whole: View,
    pub item: View,
    pub access: Access,
}

#[derive(Clone, Hash)]
pub(super) struct Choice {
    pub condition: View,
    pub arms: [Block; 2],
}

/// What a step does with a view.
#[derive(Clone, Copy, PartialEq, Hash)]
pub(super) enum Access {
    Read,
    Write,
    /// May report a fault there, in any order with the others that do.
    Report,
    /// Needs every report that was written before it.
    Await,
    /// Nothing that another step has to wait for.
    Name,
}

impl Access {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Report)
    }
}

pub(super) type Visit<'a> = &'a mut dyn FnMut(&mut View, Access);

impl Count {
    pub fn most(&self) -> usize {
        let (Self::Fixed(most) | Self::Read(_, most)) = *self;
        most.min(u32::MAX as usize)
    }
}

impl Repeat {
    /// A loop that visits `count` positions in order.
    pub fn over(count: usize, sequences: Vec<Sequence>, body: Block) -> Self {
        let (count, direction) = (Count::Fixed(count), Direction::Forward);
        Self { count, direction, sequences, body, exit: None, steps: None }
    }

    fn visit(&mut self, visit: Visit) {
        if let Count::Read(count, _) = &mut self.count {
            visit(count, Access::Read);
        }
        for Sequence { whole, item, access } in &mut self.sequences {
            visit(whole, *access);
            visit(item, Access::Name);
        }
        self.body.visit(visit);
        if let Some(Exit { more, flag }) = &mut self.exit {
            visit(more, Access::Read);
            visit(flag, Access::Name);
        }
        self.steps.iter_mut().for_each(|steps| visit(steps, Access::Write));
    }
}

impl Team {
    /// A team that has no temporaries of its own.
    pub fn plain(repeat: Repeat) -> Step {
        Step::Team(Box::new(Self {
            cubes: Self::cubes_for(&repeat),
            repeat,
            shared: Vec::new(),
            own: Vec::new(),
        }))
    }

    pub fn cubes_for(repeat: &Repeat) -> usize {
        const MOST: usize = 4096;
        repeat.count.most().min(MOST)
    }
}

impl Block {
    pub fn of(waves: Vec<Vec<Step>>) -> Self {
        Self { waves, owned: Vec::new() }
    }

    fn visit(&mut self, visit: Visit) {
        self.waves.iter_mut().flatten().for_each(|step| step.visit(visit));
    }

    fn steps(&self) -> impl Iterator<Item = &Step> {
        self.waves.iter().flatten()
    }

    fn turns(&self, crew: Crew) -> usize {
        self.steps().map(|step| step.turns(crew)).fold(0, usize::saturating_add)
    }
}

impl Step {
    /// Visits each view, inside bodies too.
    pub fn visit(&mut self, visit: Visit) {
        match self {
            Self::Task(Task { job, reads, writes, guard }) => {
                let access = if let Job::Check(_) = job { Access::Report } else { Access::Write };
                reads.iter_mut().for_each(|view| visit(view, Access::Read));
                writes.iter_mut().for_each(|view| visit(view, access));
                guard.iter_mut().for_each(|view| visit(view, Access::Await));
            }
            Self::Team(team) => {
                let shared = team.shared.iter_mut().flat_map(|pool| &mut pool.members);
                shared
                    .map(|(view, _)| view)
                    .chain(&mut team.own)
                    .for_each(|view| visit(view, Access::Name));
                team.repeat.visit(visit);
            }
            Self::Loop(repeat) => repeat.visit(visit),
            Self::Choice(choice) => {
                visit(&mut choice.condition, Access::Read);
                choice.arms.iter_mut().for_each(|arm| arm.visit(visit));
            }
            Self::Product(views) => {
                let accesses = [Access::Read, Access::Read, Access::Write];
                views.iter_mut().zip(accesses).for_each(|(view, access)| visit(view, access));
            }
        }
    }

    /// The blocks that run on whoever runs this step.
    pub fn blocks_mut(&mut self) -> &mut [Block] {
        match self {
            Self::Loop(repeat) => std::slice::from_mut(&mut repeat.body),
            Self::Choice(choice) => &mut choice.arms,
            _ => &mut [],
        }
    }

    /// How many threads a cube needs to run it.
    pub fn threads(&self) -> usize {
        let widest = |block: &Block| block.steps().map(Self::threads).max().unwrap_or(WARP);
        match self {
            Self::Task(task) => {
                task.width(Crew::Cube(THREADS)).next_power_of_two().clamp(WARP, THREADS)
            }
            Self::Team(team) => widest(&team.repeat.body),
            Self::Loop(repeat) => widest(&repeat.body),
            Self::Choice(choice) => widest(&choice.arms[0]).max(widest(&choice.arms[1])),
            Self::Product(_) => THREADS,
        }
    }

    /// At most about how many steps of loops one of its threads takes.
    pub fn turns(&self, crew: Crew) -> usize {
        let repeated = |count: usize, body: &Block, crew| {
            body.turns(crew).saturating_add(1).saturating_mul(count)
        };
        match (self, crew) {
            (Self::Task(task), Crew::Grid) => task.turns(crew),
            (Self::Task(task), _) => task.turns(crew).saturating_mul(task.blocks(crew)),
            (Self::Team(team), _) => {
                let count = team.repeat.count.most().div_ceil(team.cubes);
                repeated(count, &team.repeat.body, Crew::Cube(self.threads()))
            }
            (Self::Loop(repeat), _) => repeated(repeat.count.most(), &repeat.body, crew),
            (Self::Choice(choice), _) => {
                choice.arms[0].turns(crew).saturating_add(choice.arms[1].turns(crew))
            }
            (Self::Product(_), _) => 0,
        }
    }
}
