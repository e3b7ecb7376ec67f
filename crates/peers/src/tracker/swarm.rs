//! The fetches of one content, and what they report.

use std::collections::{BTreeMap, HashMap};

use dandori_model::files::Hash;
use dandori_model::swarm::{Call, Content, Kept, Progress, PublicKey, Tally, Transfer};
use dandori_model::{Moment, NodeId, Span};

use super::member::{Member, Places, Times, median};
use super::plan::Plan;
use super::survey::{Survey, overdue};
use super::{Station, Topic};

/// A member's orders, notes and names, at their largest.
const MEMBER_BYTES: usize = 16 << 10;
/// With the slack of its table.
const HASH_BYTES: usize = 80;
/// A slow node is tried again after this many of its own pieces' times.
const PROBATION: f64 = 10.0;

pub type MemberId = (NodeId, PublicKey);

pub struct Swarm {
    /// Those that have ended stay, since their agents go on serving what they kept.
    pub members: BTreeMap<MemberId, Member>,
    /// Of an object's pieces. The first word stands.
    pub hashes: HashMap<u32, Hash>,
    pub slow: HashMap<NodeId, Slowness>,
    pieces: usize,
    is_object: bool,
}

/// A node has taken far longer over a piece than its neighbours do.
#[derive(Clone, Copy)]
pub struct Slowness {
    pub time: Span,
    until: Moment,
}

impl Swarm {
    pub fn new(call: &Call) -> Self {
        Self {
            members: BTreeMap::new(),
            hashes: HashMap::new(),
            slow: HashMap::new(),
            pieces: call.pieces as usize,
            is_object: matches!(call.content, Content::Object(_)),
        }
    }

    pub fn most_bytes(&self) -> usize {
        self.members.len() * (MEMBER_BYTES + self.pieces / 4)
            + usize::from(self.is_object) * self.pieces * HASH_BYTES
    }

    /// It takes the place of an ended fetch through the same cache, so a node's many tasks are not many members.
    pub fn admit(&mut self, now: Moment, caller: &Station, topic: Topic<'_>, call: &Call) {
        let is_same = |it: &Station| (it.node, &it.account) == (caller.node, &caller.account);
        let earlier = self.members.extract_if(.., |_, it| it.has_ended() && is_same(&it.station)).last();
        let transfer = Transfer {
            content: call.content.clone(),
            label: topic.label.into(),
            user: topic.user.into(),
            node: caller.name.clone(),
            size: call.size,
            started: now - call.tally.elapsed.min(Span::micros(now.as_micros())),
            tally: Tally::default(),
            outcome: None,
        };
        let member = Member {
            station: caller.clone(),
            transfer,
            heard: now,
            pause: Span::ZERO,
            keeps: call.keeps,
            has: earlier.map_or_else(Places::default, |(_, earlier)| earlier.has),
            pending: Vec::new(),
            times: Times::default(),
        };
        self.members.insert((caller.node, call.fetch), member);
    }

    /// Returns the transfer if this call ends it.
    pub fn hear(&mut self, now: Moment, caller: &Station, call: &Call) -> Option<Transfer> {
        let member = self.members.get_mut(&(caller.node, call.fetch)).filter(|it| !it.has_ended())?;
        (member.station, member.heard, member.keeps) = (caller.clone(), now, call.keeps);
        (member.transfer.tally, member.transfer.outcome) = (call.tally.clone(), call.outcome);
        member.pending.clone_from(&call.pending);
        for &Kept { place, hash } in &call.kept {
            let agrees = |hash| *self.hashes.entry(place).or_insert(hash) == hash;
            if !self.is_object || hash.is_some_and(agrees) {
                member.has.insert(place);
            }
        }
        call.wanted.iter().for_each(|&place| member.has.remove(place));
        member.has_ended().then(|| member.transfer.clone())
    }

    /// `None` for a member that has ended.
    pub fn plan(&mut self, now: Moment, id: MemberId, holders: &[Station], call: &Call) -> Option<Plan> {
        self.time_pieces(now, id, holders, call);
        let member = self.members.get(&id).filter(|member| !member.has_ended())?;
        let plan = Survey::new(now, self, member, holders, call).plan();
        let member = self.members.get_mut(&id)?;
        member.pause = plan.pause;
        member.pending.retain(|order| !plan.withdrawn.contains(&order.place));
        member.pending.extend(plan.orders.iter().map(|(place, station)| Progress {
            place: *place,
            peer: station.as_ref().map(|station| station.node),
            spent: Span::ZERO,
        }));
        Some(plan)
    }

    /// A supplier is judged by the asker's own usual time, and not at all by an asker that is slow itself.
    fn time_pieces(&mut self, now: Moment, id: MemberId, holders: &[Station], call: &Call) -> Option<()> {
        let site = &self.members.get(&id)?.station.site;
        let stations = self.members.values().map(|member| &member.station).chain(holders);
        let mut near: Vec<_> = stations.filter(|it| it.site == *site).map(|it| it.node).collect();
        near.sort_unstable();
        let is_near = |node: &NodeId| near.binary_search(node).is_ok();
        let times = &mut self.members.get_mut(&id)?.times;
        for done in &call.done {
            match done.peer {
                None => times.source = Some(done.spent),
                // Its own node is no measure of the network.
                Some(node) if node == id.0 => {}
                Some(node) if is_near(&node) => times.add_near(done.spent),
                Some(_) => times.far = Some(done.spent),
            }
        }
        self.slow.retain(|_, slowness| slowness.until > now);
        let own = times.near()?;
        let neighbours = self.members.values().filter(|member| is_near(&member.station.node));
        let usual = median(neighbours.filter_map(|member| member.times.near()).collect())?;
        let limit = (own <= overdue(usual)).then(|| overdue(own))?;
        for order in call.done.iter().chain(&call.pending).filter(|order| order.spent > limit) {
            if let Some(node) = order.peer.filter(is_near) {
                let time = self.slow.get(&node).map_or(order.spent, |known| known.time.max(order.spent));
                self.slow.insert(node, Slowness { time, until: now + time.times(PROBATION) });
            }
        }
        Some(())
    }
}
