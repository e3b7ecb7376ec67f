//! The swarm as one caller finds it: who can supply it, how busy they are, and what is on its way to its site.

use std::collections::{HashMap, HashSet};

use dandori_model::swarm::{Call, PEER_LANES, Progress};
use dandori_model::{Moment, NodeId, Span};

use super::Station;
use super::member::{Member, Places, median};
use super::swarm::Swarm;

/// Streams that share a link differ by a factor of two through chance alone.
const SLOW: f64 = 3.0;
/// Less than this is a busy machine's jitter.
const NEVER_SLOW: Span = Span::millis(500);
/// Stands for a piece from the source until one has been timed.
const UNTIMED: Span = Span::seconds(10);

pub struct Survey<'a> {
    pub now: Moment,
    pub caller: &'a Member,
    pub call: &'a Call,
    /// The caller's own node first, and then the least busy.
    pub near: Vec<Candidate<'a>>,
    pub far: Vec<Candidate<'a>>,
    /// The nodes of the caller's site.
    pub neighbours: HashSet<NodeId>,
    /// How many pieces each node is sending.
    pub loads: HashMap<NodeId, f64>,
    /// For each wanted piece, how many neighbours that are worth waiting for are fetching it.
    pub coming: Vec<u32>,
    /// The usual time to bring a piece to this site.
    pub import_time: Span,
    /// Members that are fetching, in the swarm and among the caller's suppliers at its site.
    pub active: usize,
    pub partners: usize,
}

#[derive(Clone, Copy)]
pub struct Candidate<'a> {
    pub station: &'a Station,
    /// `None` for all.
    has: Option<&'a Places>,
    pub is_slow: bool,
}

impl Candidate<'_> {
    pub fn has(&self, place: u32) -> bool {
        self.has.is_none_or(|has| has.contains(place))
    }

    pub fn is_partial(&self) -> bool {
        self.has.is_some()
    }
}

pub fn overdue(usual: Span) -> Span {
    usual.times(SLOW).max(NEVER_SLOW)
}

impl<'a> Survey<'a> {
    pub fn new(
        now: Moment,
        swarm: &'a Swarm,
        caller: &'a Member,
        holders: &'a [Station],
        call: &'a Call,
    ) -> Self {
        let stations = swarm.members.values().map(|member| &member.station).chain(holders);
        let mut survey = Self {
            now,
            caller,
            call,
            near: Vec::new(),
            far: Vec::new(),
            neighbours: stations.filter(|it| it.site == caller.station.site).map(|it| it.node).collect(),
            loads: HashMap::new(),
            coming: vec![0; call.wanted.len()],
            import_time: UNTIMED,
            active: 0,
            partners: 0,
        };
        survey.import_time = survey.usual_import_time(swarm);
        for station in holders {
            survey.consider(swarm, station, None);
        }
        for member in swarm.members.values() {
            let is_active = member.is_active(now);
            let may_have = !member.has.is_empty() || (is_active && member.keeps);
            let is_supplier = may_have && survey.consider(swarm, &member.station, Some(&member.has));
            if is_active {
                survey.add_loads(member);
                if is_supplier && member.keeps && member.station.site == caller.station.site {
                    survey.add_partner(member);
                }
            }
        }
        let (own, loads) = (caller.station.node, &survey.loads);
        for candidates in [&mut survey.near, &mut survey.far] {
            candidates.sort_by_cached_key(|Candidate { station, .. }| {
                (station.node != own, loads.get(&station.node).map_or(0, |load| (load * 16.0) as u64))
            });
        }
        survey
    }

    /// Whether the piece comes from outside the caller's site.
    pub fn is_import(&self, order: &Progress) -> bool {
        order.peer.is_none_or(|node| !self.neighbours.contains(&node))
    }

    /// Pieces that are still on their way count, so that when the source slows down for all, nobody seems slow.
    fn usual_import_time(&self, swarm: &Swarm) -> Span {
        let pace = |member: &Member| {
            let oldest = member.pending.iter().filter(|it| self.is_import(it)).map(|it| it.spent).max();
            let has_say = oldest.or(member.times.import()).is_some() || std::ptr::eq(member, self.caller);
            has_say.then(|| member.times.import().unwrap_or(UNTIMED).max(oldest.unwrap_or_default()))
        };
        let neighbours = swarm.members.values().filter(|it| it.station.site == self.caller.station.site);
        median(neighbours.filter_map(pace).collect()).unwrap_or(UNTIMED)
    }

    /// Returns whether it is of any use to the caller.
    fn consider(&mut self, swarm: &Swarm, station: &'a Station, has: Option<&'a Places>) -> bool {
        let (own, slowness) = (&self.caller.station, swarm.slow.get(&station.node));
        let is_of_use = station.endpoint.is_some()
            && (station.node, &station.account) != (own.node, &own.account)
            && !self.call.avoided.contains(&station.node)
            && slowness.is_none_or(|slowness| slowness.time <= self.import_time || station.node == own.node);
        if is_of_use {
            let candidates = if station.site == own.site { &mut self.near } else { &mut self.far };
            candidates.push(Candidate {
                station,
                has,
                is_slow: slowness.is_some() && station.node != own.node,
            });
        }
        is_of_use
    }

    /// A member works on a few of its orders at a time, and one that crawls takes little from its supplier.
    fn add_loads(&mut self, member: &Member) {
        self.active += 1;
        let limit = self.caller.times.near().map_or(Span::MAX, overdue);
        let weight =
            PEER_LANES as f64 / member.pending.iter().flat_map(|it| it.peer).count().max(PEER_LANES) as f64;
        let peers = member.pending.iter().filter(|order| order.spent <= limit).flat_map(|order| order.peer);
        for node in peers.filter(|&node| node != member.station.node) {
            *self.loads.entry(node).or_default() += weight;
        }
    }

    /// The orders of a member that lags are not counted, and so are there for others to steal.
    fn add_partner(&mut self, member: &Member) {
        self.partners += 1;
        let worst = member.pending.iter().map(|order| order.spent).chain(member.times.import()).max();
        if worst.is_none_or(|worst| worst <= overdue(self.import_time)) {
            for index in member.pending.iter().flat_map(|order| self.call.wanted.binary_search(&order.place))
            {
                self.coming[index] += 1;
            }
        }
    }
}
