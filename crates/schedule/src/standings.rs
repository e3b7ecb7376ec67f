//! Nodes in a few orders, so that choosing one takes a close look at only some of them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dandori_model::{Moment, NodeId, Resources, Size};

use crate::node::Node;
use crate::occupant::End;

/// How many nodes of each order get a close look.
pub(crate) const SHORTLIST: usize = 16;

/// Of the nodes that take work.
#[derive(Debug, Clone, Default)]
pub(crate) struct Standings {
    /// By free cores. It has no full node.
    by_room: BTreeMap<(u32, NodeId), Vacancy>,
    by_first_end: BTreeSet<(Option<End>, NodeId)>,
    /// For computing, and for the disk.
    by_speed: [BTreeSet<Standing>; 2],
    /// It has only the nodes with a task that yields.
    by_youngest_yielding: BTreeSet<(Reverse<Moment>, NodeId)>,
    /// Of any node that has ever been here.
    pub most_memory: Size,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    is_full: bool,
    /// In hundredths.
    slowness: u32,
    id: NodeId,
}

/// A copy of what is asked of every open node, which saves looking each one up.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Vacancy {
    pub id: NodeId,
    pub free: Resources,
    pub capacity: Resources,
}

/// What a node's places in the standings follow from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Form {
    free: Resources,
    capacity: Resources,
    first_end: Option<End>,
    youngest_yielding: Option<Moment>,
    slowness: [u32; 2],
}

impl Form {
    pub fn of(node: &Node) -> Option<Self> {
        let slowness = [node.slowness(), node.pace.disk_slowness()].map(|factor| (factor * 100.0) as u32);
        node.takes_work.then_some(Self {
            free: node.free(),
            capacity: node.capacity,
            first_end: node.first_end(),
            youngest_yielding: node.youngest_yielding(),
            slowness,
        })
    }

    fn standing(self, index: usize, id: NodeId) -> Standing {
        Standing { is_full: self.free.cpus == 0, slowness: self.slowness[index], id }
    }
}

impl Standings {
    pub fn change(&mut self, id: NodeId, before: Option<Form>, after: Option<Form>) {
        self.most_memory = self.most_memory.max(after.map_or(Size::ZERO, |form| form.capacity.memory));
        before.map(|form| self.by_room.remove(&(form.free.cpus, id)));
        if let Some(Form { free, capacity, .. }) = after.filter(|form| form.free.cpus > 0) {
            self.by_room.insert((free.cpus, id), Vacancy { id, free, capacity });
        }
        let first_end = |form: Form| (form.first_end, id);
        replace(&mut self.by_first_end, before.map(first_end), after.map(first_end));
        let yielding = |form: Form| Some((Reverse(form.youngest_yielding?), id));
        replace(&mut self.by_youngest_yielding, before.and_then(yielding), after.and_then(yielding));
        for (index, order) in self.by_speed.iter_mut().enumerate() {
            let standing = |form: Form| form.standing(index, id);
            replace(order, before.map(standing), after.map(standing));
        }
    }

    pub fn all_are_full(&self) -> bool {
        self.by_room.is_empty()
    }

    /// Those with so many cores free.
    pub fn fullest(&self, cpus: u32) -> impl DoubleEndedIterator<Item = &Vacancy> {
        self.by_room.range((cpus, NodeId(0))..).map(|(_, vacancy)| vacancy)
    }

    /// By when a task is expected to end there.
    pub fn soonest(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.by_first_end.iter().map(|&(_, id)| id)
    }

    pub fn yielding(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.by_youngest_yielding.iter().map(|&(_, id)| id)
    }

    /// The full nodes or the others, in each order of speed.
    pub fn fastest(&self, is_full: bool) -> impl Iterator<Item = impl Iterator<Item = NodeId> + '_> {
        self.by_speed.iter().map(move |order| {
            let standings = order.range(Standing { is_full, slowness: 0, id: NodeId(0) }..);
            standings.take_while(move |standing| standing.is_full == is_full).map(|standing| standing.id)
        })
    }
}

fn replace<T: Ord>(set: &mut BTreeSet<T>, old: Option<T>, new: Option<T>) {
    if old != new {
        old.map(|old| set.remove(&old));
        set.extend(new);
    }
}
