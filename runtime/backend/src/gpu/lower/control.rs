//! Lowers loops and branches.

use tracewright_graph::{Branch, DType, Graph, Loop, Node, Op, Roles, Scalar, Type};

use super::{Home, Lowerer, Table, layout};
use crate::gpu::limits::Limits;
use crate::gpu::step::{Access, Block, Choice, Count, Exit, Repeat, Sequence, Step, Team};
use crate::gpu::task::Crew;
use crate::lower::{Lower, View, constant_count};

/// The most nodes in one kernel, which bounds the time that it takes to compile.
const MOST_NODES: usize = 4096;

/// How a node runs.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::gpu) enum Way {
    /// As launches that the host makes without looking at any value.
    Launched,
    /// In one kernel, with all its steps and choices made by one cube.
    Resident,
    /// In one kernel, with its steps spread over many cubes.
    Spread,
    /// With the host's help: it reads a condition, keeps a tape, runs code, or has a type that the GPU lacks.
    Hosted,
}

impl Way {
    pub fn of(graph: &Graph, node: &Node, limits: &Limits) -> Self {
        let is_foreign = |graph: &Graph, node: &Node| {
            let mut types =
                node.args.iter().copied().chain(node.results()).map(|value| graph.ty(value));
            matches!(node.op, Op::Host(_))
                || types.any(|ty| ty.is_tape() || !limits.holds(ty.dtype))
        };
        let bodies = node.op.bodies();
        if is_foreign(graph, node) || bodies.iter().any(|body| body.any_node(&is_foreign)) {
            return Self::Hosted;
        }
        let is_small = bodies
            .iter()
            .all(|body| body.cube_load() <= Graph::CUBE_LOAD && body.size() <= MOST_NODES);
        let Op::Loop(repeat) = &node.op else {
            return match is_small {
                _ if bodies.is_empty() => Self::Launched,
                true => Self::Resident,
                false => Self::Hosted,
            };
        };
        let (body, count) = (&repeat.body, fixed_count(graph, node, repeat));
        let is_cut_short = |count: usize| {
            limits.loop_steps.is_some_and(|most| count.saturating_mul(body.size()) > most)
        };
        let has_host =
            || body.nodes().iter().any(|node| Self::of(body, node, limits) == Self::Hosted);
        match count {
            Some(1..) if is_small && repeat.carries == 0 => Self::Spread,
            _ if is_small && !count.is_some_and(is_cut_short) => Self::Resident,
            Some(_) if !has_host() => Self::Launched,
            _ => Self::Hosted,
        }
    }
}

/// The number of steps that a loop takes, if that is known and valid.
fn fixed_count(graph: &Graph, node: &Node, repeat: &Loop) -> Option<usize> {
    let is_valid = |&count: &usize| count <= repeat.span.length.unwrap_or(Limits::ELEMENTS);
    constant_count(graph, node).filter(is_valid).filter(|_| !repeat.exits_early())
}

impl Lowerer {
    pub(super) fn repeat(
        &mut self,
        graph: &Graph,
        node: &Node,
        repeat: &Loop,
        args: &[View],
        targets: &[View],
    ) {
        let (mut args, targets) =
            (repeat.ins(args.iter().cloned()), repeat.outs(targets.iter().cloned()));
        let (count, way) = (
            self.count(graph, node, repeat, &args.control),
            Way::of(graph, node, &self.table.limits),
        );
        let is_in_team = !matches!(self.crew(), Crew::Grid);
        if is_in_team || way == Way::Launched {
            self.start_loop(graph, node, repeat, &args, &targets);
            return self.in_turn(repeat, count, args, targets, is_in_team);
        }
        // A cube reads a weight at every step, and best does so row by row.
        for constant in &mut args.constants {
            let is_transposed =
                constant.shape.len() > 1 && !constant.is_unit(constant.shape.len() - 1);
            if is_transposed && constant.distinct() == *constant {
                *constant = self.copied(constant);
            }
        }
        if way == Way::Spread {
            self.fill(Scalar::Int(count.most() as i64), &targets.control);
            self.start_loop(graph, node, repeat, &args, &targets);
            let spread = self.steps(repeat, count, args, targets, true);
            return self.team(spread);
        }
        // The cube keeps the small carries in its shared memory, and starts those itself.
        let limits = self.table.limits;
        let is_near = |carry: &View| layout::is_near(carry.dtype, carry.shape.elements(), &limits);
        let pairs = || args.carries.iter().zip(&targets.carries);
        let far = pairs().map(|(start, target)| if is_near(target) { target } else { start });
        self.start_loop(
            graph,
            node,
            repeat,
            &Roles { carries: far.cloned().collect(), ..args.clone() },
            &targets,
        );
        let body = self.nested(true, |this| {
            let carry = |(start, target): (&View, &View)| {
                if is_near(target) { this.copied(start) } else { target.clone() }
            };
            let inner = Roles { carries: pairs().map(carry).collect(), ..targets.clone() };
            this.in_turn(repeat, count, args.clone(), inner.clone(), true);
            inner
                .carries
                .iter()
                .zip(&targets.carries)
                .for_each(|(carry, target)| this.copy(carry, target));
        });
        self.team(Repeat::over(1, Vec::new(), body));
    }

    /// A loop's count, which is checked if it comes from data.
    fn count(&mut self, graph: &Graph, node: &Node, repeat: &Loop, count: &View) -> Count {
        if let Some(count) = fixed_count(graph, node, repeat) {
            return Count::Fixed(count);
        }
        let (span, origin) = (repeat.span, node.origin.clone());
        let most = span.length.unwrap_or(i64::MAX as usize);
        if constant_count(graph, node).is_none_or(|count| count > most) {
            let error =
                move |count| span.steps(count).expect_err("it failed the check").at(&origin);
            self.require(count, Some(most as u64 + 1), Box::new(error));
        }
        Count::Read(count.clone(), most)
    }

    /// A loop whose steps run one after another, on carries that are already in `targets`.
    fn in_turn(
        &mut self,
        repeat: &Loop,
        count: Count,
        args: Roles<View>,
        targets: Roles<View>,
        is_in_team: bool,
    ) {
        if let Count::Fixed(count) = count {
            self.fill(Scalar::Int(count as i64), &targets.control);
        }
        if !matches!(count, Count::Fixed(0)) {
            let steps = self.steps(repeat, count, args, targets, is_in_team);
            self.push(Step::Loop(Box::new(steps)));
        }
    }

    fn steps(
        &mut self,
        repeat: &Loop,
        count: Count,
        args: Roles<View>,
        targets: Roles<View>,
        is_in_team: bool,
    ) -> Repeat {
        // Two positions are enough to give the counter its stride.
        let positions = self.counter(2).expect("a GPU has counters");
        let read = [positions].into_iter().chain(args.sequences).map(|whole| (whole, Access::Read));
        let written = targets.sequences.into_iter().map(|whole| (whole, Access::Write));
        let sequences: Vec<_> = read
            .chain(written)
            .map(|(whole, access)| self.table.sequence(whole, access, is_in_team))
            .collect();
        let mut items: Vec<View> = sequences.iter().map(|sequence| sequence.item.clone()).collect();
        let pushed = items.split_off(1 + repeat.sequences);

        let (flag, is_fixed) = (Type::scalar(DType::Bool), matches!(count, Count::Fixed(_)));
        let more = repeat.exits_early().then(|| self.temporary(&flag));
        let inputs = Roles {
            control: items.remove(0),
            carries: targets.carries.clone(),
            sequences: items,
            constants: args.constants,
        };
        let outputs = targets.carries.into_iter().chain(pushed).map(Some);
        let outputs: Vec<_> = [more.clone()].into_iter().chain(outputs).collect();
        let body = self.nested(is_in_team, |this| {
            this.graph(&repeat.body, &inputs.into_vec(), &outputs, false)
        });

        // After a fault, a count that nothing bounds may be any number.
        let is_open = !is_fixed && repeat.span.length.is_none();
        let more = more.or_else(|| is_open.then(|| self.constant(Scalar::Bool(true), &flag)));
        let exit = more.map(|more| Exit { more, flag: Table::flag() });
        Repeat {
            count,
            direction: repeat.span.direction,
            sequences,
            body,
            exit,
            steps: (!is_fixed).then_some(targets.control),
        }
    }

    pub(super) fn branch(&mut self, branch: &Branch, args: &[View], targets: &[View]) {
        let outputs: Vec<_> = targets.iter().cloned().map(Some).collect();
        let arms = branch
            .arms
            .each_ref()
            .map(|arm| self.nested(true, |this| this.graph(arm, &args[1..], &outputs, false)));
        let choice = Step::Choice(Box::new(Choice { condition: args[0].clone(), arms }));
        match self.crew() {
            Crew::Grid => self.team(Repeat::over(1, Vec::new(), Block::of(vec![vec![choice]]))),
            Crew::Cube(_) => self.push(choice),
        }
    }

    /// Has cubes share the steps of `repeat`, each with its own temporaries.
    fn team(&mut self, mut repeat: Repeat) {
        let cubes = Team::cubes_for(&repeat);
        let (shared, far) = layout::in_shared_memory(&mut repeat.body, &self.table);
        let own = far.iter().map(|&buffer| self.table.whole(buffer)).collect();
        far.iter().for_each(|buffer| self.table.entries[buffer.0].elements *= cubes);
        self.draft().owned.extend(far);
        self.push(Step::Team(Box::new(Team { repeat, cubes, shared, own })));
    }
}

impl Table {
    /// Gives `whole` a cursor.
    pub(super) fn sequence(&mut self, whole: View, access: Access, is_in_team: bool) -> Sequence {
        let home =
            if is_in_team { Home::Cursor(whole.buffer) } else { Home::HostCursor(whole.buffer) };
        let cursor = self.add(home, &Type::scalar(whole.dtype)).buffer;
        Sequence { item: whole.item(cursor), whole, access }
    }
}
