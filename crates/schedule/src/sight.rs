//! Remembers, for each shape of job, the few nodes that are of any use to it. Otherwise each class that waits for
//! a corner of a large cluster would have every pass read all the rest.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::{Moment, NodeId, Size, Span};

use crate::access::Access;
use crate::need::Shape;
use crate::node::Node;
use crate::quota::Smallest;
use crate::seats::Counting;
use crate::{ClassId, Scheduler};

/// More than this many are not listed: a search soon comes upon one of them.
const FEW: usize = 64;

#[derive(Debug, Clone, Default)]
pub(crate) struct Sights {
    by_shape: BTreeMap<Shape, Sight>,
    /// Since the sights were brought up to date.
    changed: BTreeSet<NodeId>,
    /// Only during a pass, in which room is taken and never given.
    pub are_current: bool,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Sight {
    /// The least memory and clearance among the shape's jobs. The lists are for a job that has both.
    least: (Size, Span),
    /// Those that could run it once they are empty.
    pub able: Shortlist,
    /// Those that have room for it, or could make room.
    pub open: Shortlist,
    /// Only for an exclusive shape.
    pub smallest: Option<Smallest>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Shortlist {
    nodes: Vec<NodeId>,
    /// Otherwise they only show that there are many.
    is_whole: bool,
}

impl Shortlist {
    pub fn whole(&self) -> Option<&[NodeId]> {
        self.is_whole.then_some(&self.nodes)
    }

    fn update(
        &mut self,
        access: Access,
        changed: &[(NodeId, &Node)],
        passes: impl Fn(NodeId, &Node) -> bool,
    ) {
        let (all, most) = (&access.scheduler.nodes, FEW + access.shape.nodes as usize);
        let still_passes = |id: &NodeId| all.get(id).is_some_and(|node| passes(*id, node));
        if self.is_whole {
            self.nodes.retain(|id| changed.binary_search_by_key(id, |&(id, _)| id).is_err());
            let passing = changed.iter().filter(|&&(id, node)| passes(id, node));
            self.nodes.extend(passing.map(|&(id, _)| id).take(most + 1));
        } else {
            while self.nodes.pop_if(|id| !still_passes(id)).is_some() {}
            if self.nodes.len() > most / 2 {
                return;
            }
            let passing = all.iter().filter(|&(&id, node)| passes(id, node));
            self.nodes = passing.map(|(&id, _)| id).take(most + 1).collect();
        }
        self.is_whole = self.nodes.len() <= most;
    }
}

impl Sight {
    fn new(access: Access, least: (Size, Span)) -> Self {
        let smallest = access.shape.exclusive.then(|| Smallest::of(access.nodes())).flatten();
        Self { least, smallest, ..Self::default() }
    }

    fn update(&mut self, access: Access, changed: &[(NodeId, &Node)], now: Moment) {
        let (shape, (memory, clearance)) = (access.shape, self.least);
        let is_able = |id, node: &Node| {
            access.may_use(id, node)
                && node.capacity.memory >= memory
                && access.clearance(id, now) >= Some(clearance)
        };
        let counting = if access.class.is_preemptible { Counting::Free } else { Counting::Preemptible };
        self.able.update(access, changed, is_able);
        self.open.update(access, changed, |id, node| {
            node.most_memory(shape, counting) >= Some(memory) && is_able(id, node)
        });
        if shape.exclusive {
            let usable = changed.iter().copied().filter(|&(id, node)| access.may_use(id, node));
            self.smallest = match self.smallest {
                Some(old) if !old.stands(access) => Smallest::of(access.nodes()),
                old => Smallest::of(usable).into_iter().chain(old).reduce(Smallest::or_smaller),
            };
        }
    }
}

impl Sights {
    pub fn get(&self, shape: Shape) -> Option<&Sight> {
        self.by_shape.get(&shape).filter(|_| self.are_current)
    }

    pub fn note_change(&mut self, node: NodeId) {
        if !self.by_shape.is_empty() {
            self.changed.insert(node);
        }
    }

    pub fn forget_class(&mut self, class: ClassId) {
        self.by_shape.retain(|shape, _| shape.class != class);
    }

    /// For a change that no single node shows.
    pub fn forget(&mut self) {
        *self = Self::default();
    }
}

impl Scheduler {
    /// Brings the sights up to date, for a pass at this moment.
    pub(crate) fn look_around(&mut self, now: Moment) {
        let Sights { by_shape: mut old, changed, .. } = std::mem::take(&mut self.sights);
        if self.nodes.len() <= FEW {
            return;
        }
        // Between the ends of bookings, time only closes nodes.
        if now < self.planned || self.calendar.next_change(self.planned).is_some_and(|change| change <= now) {
            old.clear();
        }
        let changed: Vec<_> = changed.into_iter().filter_map(|id| Some((id, self.nodes.get(&id)?))).collect();
        let sights = self.queue.least_of_each().map(|(shape, least)| {
            let least = (least.memory, least.clearance);
            let sight = old.remove(&shape).filter(|sight| sight.least == least);
            let mut sight = sight.unwrap_or_else(|| Sight::new(self.access(shape), least));
            sight.update(self.access(shape), &changed, now);
            (shape, sight)
        });
        self.sights = Sights { by_shape: sights.collect(), changed: BTreeSet::new(), are_current: true };
    }
}
