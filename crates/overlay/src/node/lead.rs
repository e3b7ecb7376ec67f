//! A representative's view of its group: who is in it, and whether to split it or merge it.

use std::collections::BTreeMap;

use dandori_model::limits;
use dandori_optimize::groups::{self, Apart, Count, Delays, Mean, Method};

use super::{BEAT, Step};
use crate::message::{Group, Peer, Report};

/// A member that has not reported for this long is gone.
const SILENCE: Step = 4 * BEAT;
/// A split is made when this many reviews in a row have called for one.
const CONVICTION: u32 = 3;
/// Groups merge when they would not be apart even at this many times their delay, so none splits and merges in turn.
pub const HYSTERESIS: f64 = 1.5;
const HEIRS: usize = 3;

pub struct Member {
    pub peer: Peer,
    pub report: Report,
    heard: Step,
    order: Option<Group>,
}

/// The representative is among the members.
#[derive(Default)]
pub struct Lead {
    members: BTreeMap<String, Member>,
    has_news: bool,
    reviewed: Step,
    calls_to_split: u32,
    within: Option<f64>,
}

impl Lead {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.members.values()
    }

    pub fn heirs(&self, head: &str) -> Vec<Peer> {
        let staying = self.members().filter(|it| it.order.is_none() && it.peer.name != head);
        staying.take(HEIRS).map(|it| it.peer.clone()).collect()
    }

    /// Returns the group that the member is to leave for.
    pub fn take(&mut self, peer: Peer, report: Report, now: Step) -> Option<Group> {
        let before = self.members.remove(&peer.name);
        self.has_news |= before.as_ref().is_none_or(|it| it.report != report);
        let order = before.and_then(|it| it.order);
        // A new group's representative is told first, or it would send its members back.
        if order.as_ref().is_some_and(|it| !self.members.contains_key(&it.head.name)) {
            return order;
        }
        if self.members.len() < limits::NODES as usize {
            self.members.insert(peer.name.clone(), Member { peer, report, heard: now, order });
        }
        None
    }

    /// Splits the group if it is time to, and returns another that it should become part of.
    pub fn review(
        &mut self,
        own: &Group,
        apart: Apart,
        now: Step,
        random: &mut fastrand::Rng,
    ) -> Option<Group> {
        let count = self.members.len();
        self.members.retain(|_, it| now < it.heard + SILENCE);
        self.has_news |= self.members.len() < count;
        // The work grows with the group, and so does the pause.
        if now < self.reviewed + 2 + count as Step / 200 || self.members().any(|it| it.order.is_some()) {
            return None;
        }
        self.reviewed = now;
        if !own.is_site && (std::mem::take(&mut self.has_news) || self.calls_to_split > 0) {
            self.split(own, apart, random);
        }
        self.merger(own, apart)
    }

    fn split(&mut self, own: &Group, apart: Apart, random: &mut fastrand::Rng) {
        let places: BTreeMap<&String, usize> = self.members.keys().zip(0..).collect();
        let (mut delays, mut within) = (Delays::new(places.len()), Mean::default());
        let mut is_measured = vec![false; places.len()];
        for (from, member) in self.members().enumerate() {
            for (&to, delay) in member.report.delays.iter().filter_map(|it| Some((places.get(&it.0)?, it.1)))
            {
                delays.add(from, to, delay);
                within.add(delay);
                (is_measured[from], is_measured[to]) = (true, true);
            }
        }
        let mut parts = groups::find(&delays, Count::AsNeeded(apart), Method::SplitAndReassign);
        let head = places.get(&own.head.name).copied();
        parts.iter_mut().for_each(|part| part.retain(|&at| is_measured[at]));
        let is_cut = parts.iter().filter(|part| !part.is_empty()).count() > 1;
        (self.within, self.calls_to_split) = (within.get(), if is_cut { self.calls_to_split + 1 } else { 0 });
        if self.calls_to_split < CONVICTION {
            return;
        }
        self.calls_to_split = 0;
        let mut members: Vec<&mut Member> = self.members.values_mut().collect();
        for part in parts.iter().filter(|part| head.is_some_and(|head| !part.contains(&head))) {
            let Some(&first) = part.first() else { continue };
            let group = found(members[first].peer.clone(), own.generation.saturating_add(1), random);
            part.iter().for_each(|&at| members[at].order = Some(group.clone()));
        }
    }

    fn merger(&self, own: &Group, apart: Apart) -> Option<Group> {
        let mut others = BTreeMap::<_, (&Group, Mean, Mean)>::new();
        for neighbour in self.members().flat_map(|it| &it.report.neighbours) {
            let group = &neighbour.group;
            let entry = others.entry((&group.id, &group.head.name));
            let (_, between, within) = entry.or_insert((group, Mean::default(), Mean::default()));
            between.add(neighbour.between);
            neighbour.within.into_iter().for_each(|it| within.add(it));
        }
        let belongs = |(group, between, within): &(&Group, Mean, Mean)| {
            let within = within.get().into_iter().chain(self.within).reduce(f64::min).unwrap_or(0.0);
            let is_near = between.get().is_some_and(|it| apart.margin(it * HYSTERESIS, within) <= 0.0);
            // Until a group is split, its mean delay to others says nothing.
            group.id == own.id || (is_near && !own.is_site && !group.is_site && self.calls_to_split == 0)
        };
        let better = others.into_values().filter(|it| it.0.head.name != own.head.name && it.0.outranks(own));
        // By chance, so that one whose representative is gone does not hide the rest for good.
        let better: Vec<_> = better.filter(belongs).collect();
        fastrand::Rng::with_seed(self.reviewed).choice(better).map(|it| it.0.clone())
    }
}

pub fn found(head: Peer, generation: u32, random: &mut fastrand::Rng) -> Group {
    Group { id: format!("g{:07x}", random.u32(..1 << 28)), is_site: false, generation, term: 0, head }
}
