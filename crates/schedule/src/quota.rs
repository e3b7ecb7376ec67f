//! How many seats the tasks of one shape take in pools. For an exclusive task that depends on its node.

use dandori_model::{Gpus, NodeId, Resources, Span};

use crate::Need;
use crate::access::Access;
use crate::node::Node;
use crate::pool::{Extent, Seats};
use crate::seats::Counting;

/// Of some nodes, one with the fewest cores and one with the fewest GPUs, and how many they have.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Smallest([(u32, NodeId); 2]);

impl Smallest {
    pub fn of<'a>(nodes: impl Iterator<Item = (NodeId, &'a Node)>) -> Option<Self> {
        nodes.map(|(id, node)| Self(size(node).map(|count| (count, id)))).reduce(Self::or_smaller)
    }

    pub fn or_smaller(self, other: Self) -> Self {
        Self([0, 1].map(|at| self.0[at].min(other.0[at])))
    }

    /// Whether its nodes are still there, as they were.
    pub fn stands(self, access: Access) -> bool {
        (0..).zip(self.0).all(|(at, (count, id))| access.node(id).is_some_and(|node| size(node)[at] == count))
    }
}

/// All of these are of the pools that have a size.
impl Access<'_> {
    /// No task takes fewer.
    pub fn seats(self) -> Seats {
        let smallest = || self.sight.map_or_else(|| Smallest::of(self.nodes()), |sight| sight.smallest);
        if let Some(Smallest([(cpus, _), (devices, _)])) = self.varies().then(smallest).flatten() {
            return self.limited(cpus, devices * Gpus::PARTS);
        }
        self.limited(self.shape.cpus, self.shape.gpus.map_or(0, |gpus| gpus.devices() * gpus.parts_of_each()))
    }

    /// For a task whose first node this is.
    pub fn seats_on(self, node: &Node) -> Seats {
        let [cpus, devices] = size(node);
        if self.varies() { self.limited(cpus, devices * Gpus::PARTS) } else { self.seats() }
    }

    /// For a task that has this room on a bridge.
    pub fn seats_behind(self, room: Resources) -> Seats {
        self.of_extent(Extent::behind(self.shape, room))
    }

    /// Whether a task that could have [`Self::seats`] can also have those for this node.
    pub fn affords(self, node: &Node, counting: Counting) -> bool {
        let now = self.scheduler.planned;
        !self.varies() || self.scheduler.lease(&self.seats_on(node), counting, now) == Some(Span::MAX)
    }

    /// The seats to wait for, if the task cannot afford enough of the nodes that pass the test.
    pub fn dearer_seats(self, need: &Need, passes: impl Fn(&Node) -> bool) -> Option<Seats> {
        let nodes = || self.nodes().filter(|(_, node)| need.suits(node.capacity) && passes(node));
        if !self.varies()
            || self.team(nodes().filter(|(_, node)| self.affords(node, Counting::Free))).is_some()
        {
            return None;
        }
        let mut costs: Vec<_> = nodes().map(|(id, node)| (id, self.seats_on(node))).collect();
        costs.sort_by_key(|(_, seats)| (self.scheduler.exceeds_a_pool(seats), seats.values().sum::<u64>()));
        Some(self.seats_on_any(self.team(costs)?.into_iter().map(|(id, _)| id)))
    }

    /// Enough, whichever of these nodes is the task's first.
    pub fn seats_on_any(self, nodes: impl Iterator<Item = NodeId>) -> Seats {
        let nodes = nodes.filter_map(|id| self.node(id)).take(if self.varies() { usize::MAX } else { 1 });
        let mut most = Seats::new();
        for (id, seats) in nodes.flat_map(|node| self.seats_on(node)) {
            most.insert(id, seats.max(most.get(&id).copied().unwrap_or(0)));
        }
        most
    }

    fn varies(self) -> bool {
        self.is_limited && self.shape.exclusive
    }

    fn limited(self, cpus: u32, gpu_parts: u32) -> Seats {
        self.of_extent(Extent::over(self.shape.nodes, cpus, gpu_parts))
    }

    fn of_extent(self, extent: Extent) -> Seats {
        if !self.is_limited {
            return Seats::new();
        }
        let mut seats = self.class.seats(extent);
        seats.retain(|&id, _| self.scheduler.pools.size(id).is_some());
        seats
    }
}

fn size(node: &Node) -> [u32; 2] {
    [node.capacity.cpus, node.usable_devices.len()]
}
