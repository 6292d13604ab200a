//! Writes steps: a task for one block of threads, and loops and branches for one cube.

use super::code::Reg;
use super::frame::{Frame, Place};
use crate::gpu::limits::Kind;
use crate::gpu::step::{Block, Count, Repeat, Step, Team};
use crate::gpu::task::{Crew, Job, Task};
use tracewright_graph::Direction;

impl<'c> Frame<'c> {
    /// Block number `block` of a task. `length` stands for its shape if that is left open.
    pub fn task(&self, task: &Task, crew: Crew, block: Reg<'c>, length: Option<Reg<'c>>) {
        let work = || match (&task.job, task.sharing(crew), length) {
            (Job::Map(map), Some(sharing), _) => self.reduce(task, map, &sharing, block),
            (Job::Map(map), _, Some(length)) => {
                self.each_below(block, length, |i| _ = self.point(task, map, &[i]))
            }
            (&Job::Check(bound), ..) => self.check(task, bound, block),
            (Job::Tiles(tiles), ..) => self.tile(task, tiles, block),
            _ => self.each(block, &task.points(), |index| self.element(task, &index)),
        };
        match &task.guard {
            Some(flag) => self.code.when(self.load(flag, &[]).eq(0), work),
            None => work(),
        }
    }

    fn element(&self, task: &Task, index: &[Reg<'c>]) {
        match task.job {
            Job::Map(ref map) => _ = self.point(task, map, index),
            Job::Tiles(_) | Job::Check(_) => unreachable!("these are done a block at a time"),
            Job::Finish(product) => self.finish(task, product, index),
            Job::Gather(axis) => {
                self.store(&task.writes[0], index, self.look_up(&task.reads, axis, index))
            }
            Job::Scatter(axis, update) => self.scatter_line(task, axis, update, index),
            Job::SortedScatter(axis, update) => self.scatter_run(task, axis, update, index),
            Job::Merge(ref pass) => self.merge(task, pass, index),
            Job::Overlap(axis, sliding) => self.overlap(task, axis, sliding, index),
        }
    }

    /// The share of a team's work that falls to cube number `cube`.
    pub fn team(&self, team: &Team, cube: Reg<'c>) {
        let code = self.code;
        for pool in &team.shared {
            let memory = code.shared(code.limits.storage(pool.dtype), pool.elements);
            for (view, offset) in &pool.members {
                self.put(view.buffer, Place::Stored(memory, code.index(*offset)));
            }
        }
        for view in &team.own {
            let own = self.place(view.buffer).moved(|start| start + cube * view.shape.elements());
            self.put(view.buffer, own);
        }
        match team.cubes == team.repeat.count.most() {
            true => self.turn(&team.repeat, cube),
            false => {
                code.range(cube, code.index(team.repeat.count.most()), team.cubes, |position| {
                    self.turn(&team.repeat, position);
                })
            }
        }
    }

    fn block(&self, block: &Block) {
        let crew = Crew::Cube(self.threads);
        for wave in &block.waves {
            for step in wave {
                match step {
                    Step::Task(task) => self
                        .code
                        .times(task.blocks(crew), |block| self.task(task, crew, block, None)),
                    Step::Loop(repeat) => self.repeat(repeat),
                    Step::Choice(choice) => {
                        let [then, otherwise] =
                            choice.arms.each_ref().map(|arm| move || self.block(arm));
                        self.code.either(self.load(&choice.condition, &[]), then, otherwise);
                    }
                    Step::Team(_) | Step::Product(_) => unreachable!("only the host starts these"),
                }
            }
            self.code.storage_barrier();
        }
    }

    fn turn(&self, repeat: &Repeat, position: Reg<'c>) {
        for sequence in &repeat.sequences {
            self.put(sequence.item.buffer, self.locate(&sequence.whole, &[position]));
        }
        self.block(&repeat.body);
    }

    fn repeat(&self, repeat: &Repeat) {
        let (code, most) = (self.code, repeat.count.most());
        let count = match &repeat.count {
            Count::Fixed(_) => code.index(most),
            Count::Read(view, _) => self.load(view, &[]).max(0).min(most).cast(Kind::U32),
        };
        let turn = |step: Reg<'c>| match repeat.direction {
            Direction::Forward => self.turn(repeat, step),
            Direction::Reverse => self.turn(repeat, count - step - 1),
        };
        let taken = code.variable(count);
        match &repeat.exit {
            None => code.range(code.index(0), count, 1, turn),
            Some(exit) => {
                // Another cube may set the flag at any time, so one thread decides for all.
                let agreed = |wish: Reg<'c>| {
                    let verdict = self.scratch(Kind::U32).at(code.index(0));
                    code.when(code.thread().eq(0), || {
                        verdict.set(wish & self.load(&exit.flag, &[]).eq(0))
                    });
                    code.barrier();
                    let goes_on = verdict.get().cast(Kind::Bool);
                    code.barrier();
                    goes_on
                };
                taken.set(code.index(0));
                code.repeat(agreed(count.gt(0)), || {
                    turn(taken.get());
                    taken.set(taken.get() + 1);
                    agreed(taken.get().lt(count) & self.load(&exit.more, &[]))
                });
            }
        }
        if let Some(steps) = &repeat.steps {
            code.when(code.thread().eq(0), || self.store(steps, &[], taken.get().cast(Kind::I64)));
        }
    }
}
