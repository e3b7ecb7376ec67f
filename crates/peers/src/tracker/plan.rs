//! A caller's next orders. What its site has comes from there, rarest first. What no neighbour has or is fetching
//! is *imported*, from the source or another site, in order.

use dandori_model::swarm::{ORDERS, PEER_LANES, Progress, SOURCE_LANES};
use dandori_model::{NodeId, Span};

use super::Station;
use super::survey::{Candidate, Survey, overdue};

/// The pieces that a node sends at once. With more, each would be later in starting to spread.
const UPLOADS: f64 = 3.0;
/// A piece with this many copies is not rare, so counting stops there.
const COMMON: usize = 4;
const SHORTEST_PAUSE: Span = Span::millis(50);
const LONGEST_PAUSE: Span = Span::seconds(1);
/// Holds a swarm to 250 calls a second. Larger ones get longer ranges instead.
const PAUSE_PER_MEMBER: Span = Span::millis(4);
/// So that a lane stands idle for only a small part of a piece's time.
const CALLS_PER_PIECE: f64 = 16.0;
/// A fetch that is alone calls less often as it gets older.
const CALLS_PER_AGE: f64 = 4.0;

pub struct Plan {
    /// With no station, from the source.
    pub orders: Vec<(u32, Option<Station>)>,
    pub withdrawn: Vec<u32>,
    pub is_alone: bool,
    pub source_lanes: usize,
    pub pause: Span,
}

impl<'a> Survey<'a> {
    pub fn plan(mut self) -> Plan {
        let is_alone = self.near.is_empty() && self.far.is_empty();
        let mut plan = Plan {
            orders: Vec::new(),
            withdrawn: self.call.pending.iter().filter(|it| self.is_stuck(it)).map(|it| it.place).collect(),
            is_alone,
            // Few streams finish their first pieces sooner than many, and swapping starts only then.
            source_lanes: (SOURCE_LANES / (self.partners + 1)).max(1),
            pause: self.pause(is_alone),
        };
        let (mut swaps, mut imports) = (Vec::new(), Vec::new());
        for (&place, &coming) in self.call.wanted.iter().zip(&self.coming) {
            match self.near.iter().filter(|it| it.has(place)).take(COMMON).count() {
                0 if coming == 0 => imports.push(place),
                0 => {}
                copies => swaps.push(((copies + coming as usize).min(COMMON), place)),
            }
        }
        swaps.sort_unstable();
        self.order_imports(&imports, &mut plan);
        self.order_swaps(swaps.into_iter().map(|(_, place)| place), &mut plan);
        plan.orders.truncate(ORDERS - self.call.pending.len());
        plan
    }

    fn pause(&self, is_alone: bool) -> Span {
        let (times, age) = (&self.caller.times, self.now - self.caller.transfer.started);
        let pause = match times.near().or(times.import()) {
            _ if is_alone => age.times(1.0 / CALLS_PER_AGE),
            time => time.unwrap_or(age).times(1.0 / CALLS_PER_PIECE),
        };
        pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE).max(PAUSE_PER_MEMBER.times(self.active as f64))
    }

    /// Whether a neighbour is slow with this piece, and there is a better way to get it.
    fn is_stuck(&self, order: &Progress) -> bool {
        let quick = || self.near.iter().filter(|it| !it.is_slow);
        !self.is_import(order)
            && self.caller.times.near().is_some_and(|usual| order.spent > overdue(usual))
            && quick().all(|it| Some(it.station.node) != order.peer)
            && (order.spent > self.import_time || quick().any(|it| it.has(order.place)))
    }

    fn order_imports(&mut self, places: &[u32], plan: &mut Plan) {
        let times = &self.caller.times;
        let pending: Vec<_> = self.call.pending.iter().filter(|order| self.is_import(order)).collect();
        let room = range(plan.source_lanes, times.import(), plan.pause).saturating_sub(pending.len());
        // Nothing says where the source is. So it is tried first, another site once, and then the quicker is used.
        let mut has_tried_source = times.source.is_some() || pending.iter().any(|it| it.peer.is_none());
        let mut has_tried_far = times.far.is_some() || pending.iter().any(|it| it.peer.is_some());
        let is_far_quicker = times.far.is_some_and(|far| times.source.is_none_or(|source| far < source));
        for &place in places.iter().take(room) {
            let looks_far = is_far_quicker || (has_tried_source && !has_tried_far);
            let station = looks_far.then(|| self.least_busy(&self.far, place)).flatten();
            match station {
                Some(station) => {
                    *self.loads.entry(station.node).or_default() += 1.0 / room.div_ceil(PEER_LANES) as f64;
                    has_tried_far = true;
                }
                None => has_tried_source = true,
            }
            plan.orders.push((place, station.cloned()));
        }
    }

    fn order_swaps(&mut self, places: impl Iterator<Item = u32>, plan: &mut Plan) {
        let own = self.caller.station.node;
        let is_at_home = self.near.first().is_some_and(|it| it.station.node == own && !it.is_partial());
        let usual = if is_at_home { Some(Span::ZERO) } else { self.caller.times.near() };
        let most = range(PEER_LANES, usual, plan.pause);
        let pending = self.call.pending.iter().filter(|order| !self.is_import(order)).count();
        let mut room = most.saturating_sub(pending - plan.withdrawn.len());
        for place in places {
            if room == 0 {
                break;
            }
            if let Some(station) = self.least_busy(&self.near, place) {
                *self.loads.entry(station.node).or_default() += PEER_LANES as f64 / most as f64;
                plan.orders.push((place, Some(station.clone())));
                room -= 1;
            }
        }
    }

    /// `None` if those that have the piece are all busy. A slow one is asked only if no other has it.
    fn least_busy(&self, candidates: &[Candidate<'a>], place: u32) -> Option<&'a Station> {
        let holders = |is_slow| candidates.iter().filter(move |it| it.is_slow == is_slow && it.has(place));
        let is_slow = holders(false).next().is_none();
        let free = holders(is_slow).map(|it| (self.load(it.station.node), it.station));
        let best = free.filter(|(load, _)| *load < UPLOADS).take(COMMON).min_by(|a, b| a.0.total_cmp(&b.0));
        best.map(|(_, station)| station)
    }

    fn load(&self, node: NodeId) -> f64 {
        if node == self.caller.station.node { -1.0 } else { self.loads.get(&node).copied().unwrap_or(0.0) }
    }
}

/// How many orders keep so many lanes busy until the call after the next.
fn range(lanes: usize, piece_time: Option<Span>, pause: Span) -> usize {
    let more = piece_time.map_or(0.0, |time| 2.0 * pause.as_seconds() / time.as_seconds().max(1e-3));
    (lanes * (1 + more as usize)).min(ORDERS / 2)
}
