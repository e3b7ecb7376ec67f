//! Who is fetching what, who has which piece, and who should get which from where. It does no I/O, and nothing in
//! it need outlive the server: each call says how its fetch stands.

mod member;
mod plan;
mod survey;
mod swarm;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use dandori_model::swarm::{Answer, Call, Content, Endpoint, Order, PublicKey, Supplier, Transfer};
use dandori_model::{Invalid, Moment, NodeId, Span};

use self::plan::Plan;
use self::swarm::Swarm;
use crate::Signer;
use crate::grant::Grant;
use crate::shelf::list_name;

const SWARMS: usize = 1024;
/// Of one swarm.
const MEMBERS: usize = 2048;
/// What all swarms together may come to take. A fetch for which there is no room goes to the source.
const MEMORY_BYTES: usize = 256 << 20;
/// The transfers that are remembered after their end.
const HISTORY: usize = 500;
/// Of a swarm that is forgotten, and of a fetch that is taken to have failed.
const SILENCE: Span = Span::seconds(120);
/// Long enough for clocks that differ a little. Each answer brings new grants.
const GRANT_LIFE: Span = Span::seconds(600);
const SWEEP: Span = Span::seconds(1);
const PAUSE_WITHOUT_ROOM: Span = Span::seconds(10);

/// One cache on one node.
#[derive(Debug, Clone, PartialEq)]
pub struct Station {
    pub node: NodeId,
    pub name: String,
    /// Nodes without one count as one site.
    pub site: Option<String>,
    /// `None` if its agent serves nobody.
    pub endpoint: Option<Endpoint>,
    /// `None` for the agent's own store.
    pub account: Option<String>,
}

/// What the server knows of the content that a call names.
#[derive(Debug, Clone, Copy)]
pub struct Topic<'a> {
    /// Only fetches of one scope meet. They believe each other about the hashes of an object's pieces.
    pub scope: &'a str,
    /// These two are only passed on to the [`Transfer`].
    pub user: &'a str,
    pub label: &'a str,
    /// Those that have all of it.
    pub holders: &'a [Station],
}

pub struct Tracker {
    signer: Signer,
    /// By scope, content and number of pieces.
    swarms: BTreeMap<(String, Content, u32), Swarm>,
    ended: VecDeque<Transfer>,
    swept: Moment,
}

impl Tracker {
    pub fn new(signer: Signer) -> Self {
        Self { signer, swarms: BTreeMap::new(), ended: VecDeque::new(), swept: Moment::default() }
    }

    /// What agents check grants with.
    pub fn key(&self) -> PublicKey {
        self.signer.key()
    }

    pub fn call(
        &mut self,
        now: Moment,
        caller: &Station,
        topic: Topic<'_>,
        call: &Call,
    ) -> Result<Answer, Invalid> {
        call.check()?;
        self.sweep(now);
        let (key, id) =
            ((topic.scope.to_owned(), call.content.clone(), call.pieces), (caller.node, call.fetch));
        let known = self.swarms.get(&key);
        let is_new = known.is_none_or(|swarm| !swarm.members.contains_key(&id));
        if is_new && !self.has_room(known) {
            return Ok(Answer { is_alone: true, pause: PAUSE_WITHOUT_ROOM, ..Answer::default() });
        }
        let swarm = self.swarms.entry(key).or_insert_with(|| Swarm::new(call));
        if is_new {
            swarm.admit(now, caller, topic, call);
        }
        self.ended.extend(swarm.hear(now, caller, call));
        self.ended.drain(..self.ended.len().saturating_sub(HISTORY));
        let plan = swarm.plan(now, id, topic.holders, call);
        let Some(Plan { orders, withdrawn, is_alone, source_lanes, pause }) = plan else {
            return Ok(Answer { is_new, ..Answer::default() });
        };

        let mut stations: Vec<&Station> = Vec::new();
        let mut number = |station| {
            let known = stations.iter().position(|known| *known == station);
            known.unwrap_or_else(|| {
                stations.push(station);
                stations.len() - 1
            }) as u32
        };
        let orders = orders.iter().map(|(place, station)| Order {
            place: *place,
            supplier: station.as_ref().map(&mut number),
            hash: swarm.hashes.get(place).copied(),
        });
        let orders = orders.collect();
        let suppliers = stations.iter().filter_map(|station| self.introduce(now, station, call)).collect();
        Ok(Answer {
            is_new,
            is_alone,
            orders,
            suppliers,
            withdrawn,
            source_lanes: source_lanes as u32,
            pause,
        })
    }

    /// Those under way and then those that have ended, the newest first.
    pub fn transfers(&mut self, now: Moment) -> Vec<Transfer> {
        self.sweep(now);
        let members = self.swarms.values().flat_map(|swarm| swarm.members.values());
        let mut all: Vec<_> = members.filter(|it| !it.has_ended()).map(|it| it.transfer.clone()).collect();
        all.sort_by_key(|transfer| Reverse(transfer.started));
        all.extend(self.ended.iter().rev().take(HISTORY).cloned());
        all
    }

    fn introduce(&self, now: Moment, station: &Station, call: &Call) -> Option<Supplier> {
        let endpoint = station.endpoint?;
        let grant = Grant {
            list: list_name(&call.content),
            account: station.account.clone(),
            supplier: endpoint.pin,
            asker: call.fetch,
            expires: now + GRANT_LIFE,
        };
        Some(Supplier {
            node: station.node,
            name: station.name.clone(),
            endpoint,
            grant: grant.seal(&self.signer),
        })
    }

    fn has_room(&self, swarm: Option<&Swarm>) -> bool {
        swarm.map_or(self.swarms.len() < SWARMS, |swarm| swarm.members.len() < MEMBERS)
            && self.swarms.values().map(Swarm::most_bytes).sum::<usize>() < MEMORY_BYTES
    }

    fn sweep(&mut self, now: Moment) {
        if (self.swept..self.swept + SWEEP).contains(&now) {
            return;
        }
        self.swept = now;
        self.swarms.retain(|_, swarm| {
            let lost = swarm.members.extract_if(.., |_, it| !it.has_ended() && it.heard + SILENCE < now);
            self.ended.extend(lost.map(|(_, member)| member.given_up()));
            swarm.members.values().any(|member| member.heard + SILENCE >= now)
        });
    }
}
