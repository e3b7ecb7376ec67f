//! Model fetches on model links, in simulated time. Streams share each end of a link equally.

use std::collections::BTreeSet;

use dandori_model::files::{Hash, PIECE};
use dandori_model::swarm::{Call, Content, Endpoint, Kept, Outcome, PEER_LANES, Progress, PublicKey, Tally};
use dandori_model::{Moment, NodeId, Pin, Size, Span};

use crate::{Signer, Station, Topic, Tracker};

const TICK: Span = Span::millis(20);

pub struct World {
    pub tracker: Tracker,
    pub now: Moment,
    pub nodes: Vec<Node>,
    /// Nodes that do not fetch, and have all of it.
    pub holders: Vec<Station>,
    pub pieces: u32,
    pub from_source: u32,
    pub from_other_sites: u32,
}

pub struct Node {
    pub station: Station,
    /// Pieces a second, each way. The source's is 1.
    pub rate: f64,
    pub next_call: Moment,
    pub dies: Moment,
    pub ended: Option<Moment>,
    has: BTreeSet<u32>,
    /// With the part that has arrived.
    pending: Vec<(Progress, f64)>,
    done: Vec<Progress>,
    avoided: Vec<NodeId>,
    source_lanes: usize,
}

pub fn tracker() -> Tracker {
    Tracker::new(Signer::from_secret(b"server").unwrap())
}

pub fn station(number: u32, site: &str) -> Station {
    let endpoint = Some(Endpoint { address: ([127, 0, 0, 1], 1).into(), pin: Pin([0; 32]) });
    Station {
        node: NodeId(number),
        name: format!("n{number}"),
        site: Some(site.into()),
        endpoint,
        account: None,
    }
}

pub fn topic(holders: &[Station]) -> Topic<'_> {
    Topic { scope: "ann", user: "ann", label: "data", holders }
}

pub fn call(pieces: u32, wanted: impl IntoIterator<Item = u32>) -> Call {
    Call {
        fetch: PublicKey(Hash([0; 32])),
        content: Content::Manifest(Hash([1; 32])),
        size: Size(PIECE.0 * u64::from(pieces)),
        pieces,
        keeps: true,
        kept: Vec::new(),
        wanted: wanted.into_iter().collect(),
        pending: Vec::new(),
        done: Vec::new(),
        avoided: Vec::new(),
        tally: Tally::default(),
        outcome: None,
    }
}

impl World {
    /// The nodes start within a second, and take turns at the sites.
    pub fn new(seed: u64, nodes: u32, sites: &[&str], pieces: u32) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let node = |(number, site): (u32, &&str)| Node {
            station: station(number, site),
            rate: 1.0,
            next_call: Moment::default() + Span::millis(random.i64(0..1000)),
            dies: Moment::NEVER,
            ended: None,
            has: BTreeSet::new(),
            pending: Vec::new(),
            done: Vec::new(),
            avoided: Vec::new(),
            source_lanes: 1,
        };
        let nodes = (0..nodes).zip(sites.iter().cycle()).map(node).collect();
        let (tracker, now, holders) = (tracker(), Moment::default(), Vec::new());
        Self { tracker, now, nodes, holders, pieces, from_source: 0, from_other_sites: 0 }
    }

    /// Returns the seconds until the first so many nodes have ended or died.
    pub fn run(&mut self, nodes: usize) -> f64 {
        while self.nodes[..nodes].iter().any(|node| node.ended.is_none() && node.dies > self.now) {
            assert!(self.now < Moment::default() + Span::seconds(3000), "it never ends");
            self.tick();
        }
        (self.now - Moment::default()).as_seconds()
    }

    pub fn tick(&mut self) {
        self.now = self.now + TICK;
        for number in 0..self.nodes.len() {
            let node = &self.nodes[number];
            if node.next_call <= self.now && node.ended.is_none() && node.dies > self.now {
                self.talk(number);
            }
        }
        self.flow();
    }

    fn talk(&mut self, number: usize) {
        let node = &mut self.nodes[number];
        let is_pending = |place| node.pending.iter().any(|(order, _)| order.place == place);
        let wanted: Vec<_> =
            (0..self.pieces).filter(|&it| !node.has.contains(&it) && !is_pending(it)).collect();
        let call = Call {
            kept: node.has.iter().map(|&place| Kept { place, hash: None }).collect(),
            pending: node.pending.iter().map(|(order, _)| *order).collect(),
            done: std::mem::take(&mut node.done),
            avoided: node.avoided.clone(),
            outcome: (node.has.len() == self.pieces as usize).then_some(Outcome::Complete),
            ..call(self.pieces, wanted)
        };
        let answer = self.tracker.call(self.now, &node.station, topic(&self.holders), &call).unwrap();
        (node.next_call, node.ended) = (self.now + answer.pause, call.outcome.map(|_| self.now));
        node.source_lanes = answer.source_lanes as usize;
        node.pending.retain(|(order, _)| !answer.withdrawn.contains(&order.place));
        for order in answer.orders {
            let peer = order.supplier.map(|number| answer.suppliers[number as usize].node);
            assert!(call.wanted.contains(&order.place) && peer.is_none_or(|it| !call.avoided.contains(&it)));
            let supplier = peer.and_then(|peer| self.nodes.get(peer.0 as usize));
            assert!(supplier.is_none_or(|it| it.has.contains(&order.place) && it.station.endpoint.is_some()));
            self.nodes[number].pending.push((Progress { place: order.place, peer, spent: Span::ZERO }, 0.0));
        }
    }

    fn flow(&mut self) {
        let mut streams = Vec::new();
        for (number, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.dies > self.now) {
            let orders = || node.pending.iter().enumerate().map(|(at, (order, _))| (number, at, order.peer));
            streams.extend(orders().filter(|it| it.2.is_none()).take(node.source_lanes));
            streams.extend(orders().filter(|it| it.2.is_some()).take(PEER_LANES));
        }
        for &(number, at, peer) in streams.iter().rev() {
            let supplier = peer.and_then(|peer| self.nodes.get(peer.0 as usize));
            let is_dead = supplier.is_some_and(|it| it.dies <= self.now);
            let out =
                supplier.map_or(1.0, |it| it.rate) / streams.iter().filter(|it| it.2 == peer).count() as f64;
            let site =
                supplier.map(|it| &it.station).or(self.holders.iter().find(|it| Some(it.node) == peer));
            let is_far = site.is_some_and(|it| it.site != self.nodes[number].station.site);
            let node = &mut self.nodes[number];
            let rate = out.min(node.rate / streams.iter().filter(|it| it.0 == number).count() as f64);
            let (order, part) = &mut node.pending[at];
            (order.spent, *part) = (order.spent + TICK, *part + rate * TICK.as_seconds());
            if is_dead {
                node.avoided.extend(peer);
                *part = -1.0;
            } else if *part >= 1.0 {
                node.has.insert(order.place);
                node.done.push(*order);
                self.from_source += u32::from(peer.is_none());
                self.from_other_sites += u32::from(is_far);
            }
        }
        self.nodes.iter_mut().for_each(|node| node.pending.retain(|(_, part)| (0.0..1.0).contains(part)));
    }
}
