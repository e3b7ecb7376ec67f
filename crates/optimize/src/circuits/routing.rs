//! Chooses how each group reaches each node, and simulates the time that the traffic then takes.
//!
//! A table sees only where a packet goes, so all that a group sends to one node takes one way. It crosses at most
//! one circuit, straight into that node's group, which is why no route can loop.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use super::Circuit;
use super::assign::Peers;
use super::network::{Link, Network};
use crate::ranks::Traffic;

/// Later rounds only mend what the first chose before it knew the rest.
const ROUNDS: usize = 4;

/// The end of a circuit in the sender's group, and its other end.
pub(super) type Crossing = (u32, u32);

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Way {
    /// Otherwise the group's switch uses its uplink.
    pub shared: Option<Crossing>,
    /// This sender has a circuit to the very node, and uses it whatever its group does.
    pub direct: Option<u32>,
}

/// What one group sends to one node.
pub(super) struct Demand {
    pub group: u32,
    pub to: u32,
    pub way: Way,
    senders: Vec<(u32, u64)>,
}

pub(super) struct Routing<'a> {
    network: &'a Network,
    /// The heaviest first.
    pub demands: Vec<Demand>,
    loads: HashMap<Link, u128>,
    peers: Peers,
}

impl Demand {
    /// The bytes that it puts on each link, going this way.
    fn loads(&self, network: &Network, way: Way) -> BTreeMap<Link, u128> {
        let (mut loads, home) = (BTreeMap::new(), network.group(self.to));
        let switched = |from, to| (from != to).then_some([Link::FromNode(from), Link::ToNode(to)]);
        for &(from, bytes) in &self.senders {
            let crossing = if way.direct == Some(from) { Some((from, self.to)) } else { way.shared };
            let uplinks = (home != self.group).then_some([Link::FromGroup(self.group), Link::ToGroup(home)]);
            let packet = match crossing {
                Some((near, far)) => [switched(from, near), switched(far, self.to)],
                None => [switched(from, self.to), uplinks],
            };
            for link in packet.into_iter().flatten().flatten().chain(crossing.map(|it| Link::Circuit(it.0))) {
                *loads.entry(link).or_default() += u128::from(bytes);
            }
        }
        loads
    }
}

impl<'a> Routing<'a> {
    pub fn by_packet(network: &'a Network, traffic: &Traffic) -> Self {
        let mut senders = BTreeMap::<_, Vec<_>>::new();
        for &(from, to, bytes) in traffic.flows() {
            senders.entry((network.group(from), to)).or_default().push((from, bytes));
        }
        let demand = |((group, to), senders)| Demand { group, to, way: Way::default(), senders };
        let mut demands: Vec<_> = senders.into_iter().map(demand).collect();
        demands.sort_by_cached_key(|it| Reverse(it.senders.iter().map(|it| u128::from(it.1)).sum::<u128>()));
        let mut loads = HashMap::new();
        for (link, bytes) in demands.iter().flat_map(|demand| demand.loads(network, demand.way)) {
            *loads.entry(link).or_default() += bytes;
        }
        Self { network, demands, loads, peers: Peers::new() }
    }

    /// Moves each demand to the way whose busiest link is least busy. Its old way is among those, so the busiest
    /// link of all never gets busier.
    pub fn spread_over(&mut self, peers: &Peers) {
        let (network, mut demands) = (self.network, std::mem::take(&mut self.demands));
        self.peers.clone_from(peers);
        for _ in 0..ROUNDS {
            for demand in &mut demands {
                let ways = self.ways(demand);
                if ways.len() == 1 {
                    continue;
                }
                for (link, bytes) in demand.loads(network, demand.way) {
                    *self.loads.entry(link).or_default() -= bytes;
                }
                let costs = ways.into_iter().map(|way| (self.cost(demand, way), way));
                let best = costs.reduce(|best, next| if next.0 < best.0 { next } else { best });
                demand.way = best.map_or(demand.way, |(_, way)| way);
                for (link, bytes) in demand.loads(network, demand.way) {
                    *self.loads.entry(link).or_default() += bytes;
                }
            }
        }
        self.demands = demands;
    }

    pub fn seconds(&self) -> f64 {
        self.slowest(|_| true)
    }

    /// Uplinks as fast as the links beneath them are never the busiest.
    pub fn seconds_at_full_bisection(&self) -> f64 {
        self.slowest(|link| matches!(link, Link::FromNode(_) | Link::ToNode(_)))
    }

    /// Those that carry anything, the busiest first.
    pub fn circuits(&self) -> Vec<Circuit> {
        let circuit = |(a, &peer): (u32, &Option<u32>)| {
            let b = peer.filter(|&b| a < b)?;
            let bytes = self.load(Link::Circuit(a)) + self.load(Link::Circuit(b));
            (bytes > 0).then(|| Circuit { nodes: [a, b], bytes: bytes.try_into().unwrap_or(u64::MAX) })
        };
        let mut circuits: Vec<_> = (0..).zip(&self.peers).filter_map(circuit).collect();
        circuits.sort_by_key(|circuit| Reverse(circuit.bytes));
        circuits
    }

    /// A circuit that no sender would take is in none of them, so the tables name only circuits that are used.
    fn ways(&self, demand: &Demand) -> Vec<Way> {
        let (network, peer) = (self.network, |node: u32| self.peers[node as usize]);
        let crossings = network.members(demand.group).filter_map(|near| Some((near, peer(near)?)));
        let crossings = crossings.filter(|&(_, far)| network.group(far) == network.group(demand.to));
        let direct = peer(demand.to).filter(|&peer| demand.senders.iter().any(|it| it.0 == peer));
        let is_all_direct = direct.is_some() && demand.senders.len() == 1;
        let mut ways = vec![Way::default()];
        ways.extend(direct.map(|_| Way { shared: None, direct }));
        ways.extend(crossings.filter(|_| !is_all_direct).map(|it| Way { shared: Some(it), direct }));
        ways
    }

    /// The seconds of the way's busiest link. Ways often share that, so next comes the growth of the squares of
    /// all its links' seconds.
    fn cost(&self, demand: &Demand, way: Way) -> (f64, f64) {
        demand.loads(self.network, way).into_iter().fold((0.0, 0.0), |(most, squares), (link, bytes)| {
            let [before, after] = [0, bytes].map(|more| self.network.seconds(link, self.load(link) + more));
            (after.max(most), squares + after * after - before * before)
        })
    }

    fn load(&self, link: Link) -> u128 {
        self.loads.get(&link).copied().unwrap_or(0)
    }

    fn slowest(&self, counts: impl Fn(Link) -> bool) -> f64 {
        let links = self.loads.iter().filter(|&(&link, _)| counts(link));
        links.map(|(&link, &bytes)| self.network.seconds(link, bytes)).fold(0.0, f64::max)
    }
}
