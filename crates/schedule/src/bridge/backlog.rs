//! When the pool's own nodes would get round to a waiting task, behind all that is ahead of it.
//!
//! Tasks that are alike share a lane, in which they take turns at the places that the nodes have for them. The work
//! of other lanes puts all of those off, by its part of the nodes that they have in common.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use dandori_model::{Gpus, Moment, Resources, Size, Span};

use crate::need::Shape;
use crate::node::Node;
use crate::timing::UNKNOWN_SPAN;
use crate::{Need, Scheduler};

/// Cores, memory and GPUs.
type Amounts = [f64; 3];

pub(super) struct Backlog {
    now: Moment,
    lanes: Vec<Lane>,
    /// About how many nodes, tasks and lanes it has read.
    pub effort: usize,
}

struct Lane {
    /// With the power of two of its memory.
    key: (Shape, u32),
    /// When places come free, and how many.
    places: BinaryHeap<Reverse<(Moment, u64)>>,
    width: u64,
    /// The most on one of its nodes.
    memory: Size,
    /// A bit for each node. Some may share one.
    nodes: u128,
    capacity: Amounts,
    /// In seconds of each.
    work: Amounts,
}

/// The tasks of one job in their lane.
pub(super) struct Turn<'a> {
    lane: &'a mut Lane,
    /// For the work of other lanes.
    shift: Span,
    now: Moment,
    need: Need,
    run_time: Span,
}

impl Backlog {
    pub fn new(now: Moment) -> Self {
        Self { now, lanes: Vec::new(), effort: 0 }
    }

    /// For the next job in the queue's order. `None` if no node of the pool's own can take it.
    pub fn turn(&mut self, scheduler: &Scheduler, need: &Need) -> Option<Turn<'_>> {
        let memory = need.memory.unwrap_or_default();
        let key = (need.shape(), memory.0.checked_ilog2().unwrap_or(0));
        self.effort += 1 + self.lanes.len();
        let is_own = |lane: &Lane| lane.key == key && (lane.width > 0) == (memory <= lane.memory);
        let at = self.lanes.iter().position(is_own).unwrap_or_else(|| {
            self.lanes.push(Lane::new(key, scheduler, need, self.now, &mut self.effort));
            self.lanes.len() - 1
        });
        let own = Some(&self.lanes[at]).filter(|lane| lane.width >= key.0.nodes.into())?;
        let others =
            || self.lanes.iter().enumerate().filter(|&(other, it)| other != at && it.nodes & own.nodes != 0);
        let seconds = |kind: usize| {
            let part =
                |(_, it): (_, &Lane)| it.work[kind] / it.capacity[kind].max(own.capacity[kind]).max(1.0);
            others().map(part).sum::<f64>()
        };
        let shift = (0..if need.gpus.is_some() { 3 } else { 2 }).map(seconds).fold(0.0, f64::max);
        let run_time = need.guess.map_or(UNKNOWN_SPAN, |guess| guess.median()).min(need.limit());
        Some(Turn {
            lane: &mut self.lanes[at],
            shift: Span::from_seconds(shift),
            now: self.now,
            need: *need,
            run_time: run_time.max(Span::millis(1)),
        })
    }
}

impl Lane {
    fn new(key: (Shape, u32), scheduler: &Scheduler, need: &Need, now: Moment, effort: &mut usize) -> Self {
        let access = scheduler.access(key.0);
        let (places, amounts) = (BinaryHeap::new(), Amounts::default());
        let mut lane =
            Self { key, places, width: 0, memory: Size::ZERO, nodes: 0, capacity: amounts, work: amounts };
        *effort += scheduler.nodes.len();
        for (id, node) in access.nodes().filter(|&(id, node)| access.is_clear(id, node, need, now)) {
            lane.memory = lane.memory.max(node.capacity.memory);
            if need.suits(node.capacity) {
                *effort += node.occupants().count();
                lane.nodes |= 1 << (id.0 % 128);
                lane.add(node, need, now);
            }
        }
        lane
    }

    fn add(&mut self, node: &Node, need: &Need, now: Moment) {
        let (room, all_parts) = (need.room(node.capacity), node.usable_devices.len() * Gpus::PARTS);
        let parts = need.gpus.map_or(0, |gpus| gpus.devices() * gpus.parts_of_each());
        let fitting = |(taken, taken_parts): (Resources, u32)| {
            let free = node.capacity - taken;
            let counts = [
                u64::from(free.cpus).checked_div(room.cpus.into()),
                free.memory.0.checked_div(room.memory.0),
                all_parts.saturating_sub(taken_parts).checked_div(parts).map(u64::from),
                (need.nodes > 1).then_some(1),
            ];
            counts.into_iter().flatten().min().unwrap_or(0)
        };
        let mut ends: Vec<_> = (node.occupants())
            .map(|(_, it)| (it.end.expected(now), it.room, it.devices.len() * it.parts_of_each))
            .collect();
        ends.sort_by_key(|end| end.0);
        let (mut taken, mut places) = ((node.reserved(), ends.iter().map(|end| end.2).sum::<u32>()), 0);
        for (at, room, parts) in [(now, Resources::default(), 0)].into_iter().chain(ends) {
            taken = (taken.0 - room, taken.1 - parts);
            let more = fitting(taken) - places;
            self.places.extend((more > 0).then_some(Reverse((at, more))));
            places += more;
        }
        self.width += places;
        add(&mut self.capacity, amounts(node.capacity, all_parts), 1.0);
    }
}

impl Turn<'_> {
    /// Gives places to as many of the `tasks` as would start here `within` that time, and says how many.
    pub fn keep(&mut self, tasks: u64, within: Span) -> u64 {
        let (lane, nodes, mut left) = (&mut *self.lane, u64::from(self.need.nodes.max(1)), tasks);
        let last_start = self.now + (within - self.shift);
        while left > 0 && self.shift <= within {
            let (mut start, mut count, mut taken) = (self.now, 0, Vec::new());
            while count < nodes
                && let Some(Reverse(places)) = lane.places.pop()
            {
                (start, count) = (places.0, count + places.1);
                taken.push(Reverse(places));
            }
            if count < nodes || start > last_start {
                lane.places.extend(taken);
                break;
            }
            // A long array goes many rounds at once.
            let in_time = 1 + ((last_start - start).as_micros() / self.run_time.as_micros()).unsigned_abs();
            let rounds = (left * nodes / lane.width).clamp(1, in_time);
            let starting = (count / nodes).min(left);
            lane.places.push(Reverse((start + self.run_time.times(rounds as f64), starting * nodes)));
            lane.places
                .extend((count > starting * nodes).then(|| Reverse((start, count - starting * nodes))));
            left = left.saturating_sub(starting * rounds);
        }
        let mean = |kind: usize| lane.capacity[kind] / lane.width as f64;
        let parts = self.need.gpus.map_or(0, |gpus| gpus.devices() * gpus.parts_of_each());
        let room = Resources { cpus: self.need.cpus, memory: self.need.memory.unwrap_or_default() };
        let each = if self.need.exclusive { [0, 1, 2].map(mean) } else { amounts(room, parts) };
        add(&mut lane.work, each, ((tasks - left) * nodes) as f64 * self.run_time.as_seconds());
        tasks - left
    }
}

fn amounts(room: Resources, gpu_parts: u32) -> Amounts {
    [room.cpus.into(), room.memory.0 as f64, gpu_parts.into()]
}

fn add(sum: &mut Amounts, more: Amounts, times: f64) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum += more * times);
}
