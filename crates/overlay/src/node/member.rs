//! Choosing a group, reporting to its representative, and replacing one that is gone.

use std::collections::BTreeMap;

use dandori_optimize::groups::Mean;

use super::book::Known;
use super::lead::{self, HYSTERESIS, Lead};
use super::{BEAT, Errand, Node, Purpose, Step};
use crate::message::{Answer, Card, FEW, Group, Neighbour, Peer, Report, Subject};

/// A newcomer measures this many nodes before it chooses a group.
const FIRST_LOOK: usize = 4;
/// A representative is given up after this many reports in a row have failed.
const MISSES: u32 = 3;
/// The time for all members to hear of a split, or to notice a death.
const SETTLING: Step = 2 * BEAT;

pub struct Membership {
    pub group: Group,
    since: Step,
    heirs: Vec<Peer>,
    misses: u32,
    /// The last that the representative took.
    reported: Option<Report>,
}

impl Node {
    pub(super) fn suits(&self, group: &Group) -> bool {
        group.is_site.then_some(&group.id) == self.site()
    }

    pub(super) fn adopt(&mut self, group: Option<Group>) {
        let mut group = group.filter(|it| self.suits(it));
        self.lead = None;
        if let Some(led) = group.as_mut().filter(|it| it.head.name == self.me.name) {
            // Its address may have changed since it was chosen.
            (led.head, self.lead) = (self.me.clone(), Some(Lead::default()));
        }
        self.generation = group.as_ref().map_or(self.generation, |it| it.generation.saturating_add(1));
        let since = self.now;
        self.membership =
            group.map(|group| Membership { group, since, heirs: vec![], misses: 0, reported: None });
    }

    /// When a node changes groups, others are doing so too. So it asks them all, and again when that is over.
    pub(super) fn is_current(&self, known: &Known) -> bool {
        let since = self.membership.as_ref().map_or(0, |it| it.since);
        let since = if self.now >= since + SETTLING { since + SETTLING } else { since };
        known.heard.is_some_and(|heard| heard >= since)
    }

    /// Its mean delay to the rest of its group.
    pub(super) fn index(&self) -> Option<f64> {
        let own = &self.group()?.id;
        let is_fellow =
            |it: &Known| self.is_current(it) && it.card.group.as_ref().is_some_and(|it| it.id == *own);
        self.book.measured().filter(|it| is_fellow(it.0)).map(|it| it.1).collect::<Mean>().get()
    }

    /// The groups under other representatives that it could be in, nearest first.
    fn neighbours(&self) -> Vec<Neighbour> {
        let own_head = self.group().map_or(&self.me.name, |it| &it.head.name);
        let mut groups = BTreeMap::<_, (&Group, Mean, Mean)>::new();
        for (known, delay) in self.book.measured().filter(|it| self.is_current(it.0)) {
            let Some(group) = known.card.group.as_ref() else { continue };
            if self.suits(group) && group.head.name != *own_head && group.head.name != self.me.name {
                let entry = groups.entry((&group.id, &group.head.name));
                let (_, between, within) = entry.or_insert((group, Mean::default(), Mean::default()));
                between.add(delay);
                known.card.index.into_iter().for_each(|it| within.add(it));
            }
        }
        let seen = groups.into_values().filter_map(|(group, between, within)| {
            Some(Neighbour { group: group.clone(), between: between.get()?, within: within.get() })
        });
        let mut seen: Vec<_> = seen.collect();
        seen.sort_by(|a, b| a.between.total_cmp(&b.between));
        seen.truncate(FEW);
        seen
    }

    pub(super) fn report(&self) -> Report {
        let delays = self.book.measured().map(|(it, delay)| (it.card.peer.name.clone(), delay)).collect();
        Report { attributes: self.attributes.clone(), delays, neighbours: self.neighbours() }
    }

    pub(super) fn take_part(&mut self) -> Option<(Peer, Purpose)> {
        if self.isolation().is_some() {
            self.lead = self.lead.take().map(|_| Lead::default());
            return None;
        }
        if self.membership.is_none() {
            self.join();
        } else if self.is_beat() && self.members().nth(1).is_none() {
            // A representative stays for as long as it has members.
            self.move_if_better();
        }
        let (report, membership) = (self.report(), self.membership.as_ref()?);
        let own = &membership.group;
        let Some(lead) = &mut self.lead else {
            let is_due = self.is_beat() || membership.reported.as_ref() != Some(&report);
            return is_due.then(|| (own.head.clone(), Purpose::Report));
        };
        lead.take(self.me.clone(), report, self.now);
        let merger = lead.review(own, self.apart, self.now, &mut self.random);
        // Just after a split, many of those who left still seem to be in the old group.
        let is_settled = own.generation == 0 || self.now >= membership.since + SETTLING;
        let merger = merger.filter(|it| is_settled || it.id == own.id);
        let twins =
            self.book.all().filter_map(|it| it.card.leads()).filter(|it| it.id == own.id && it.outranks(own));
        let twin = self.random.choice(twins.collect::<Vec<_>>()).filter(|_| self.is_beat()).cloned();
        let wanted = merger.or(twin)?;
        self.courting = Some(wanted.id);
        Some((wanted.head, Purpose::Court))
    }

    fn join(&mut self) {
        let measured = self.book.measured().count();
        if self.missed_calls != Some(0) || measured == 0 || (measured < FIRST_LOOK && self.book.has_untried())
        {
            return;
        }
        let nearest = self.neighbours().into_iter().next().map(|it| it.group);
        let group = nearest.unwrap_or_else(|| {
            let new = lead::found(self.me.clone(), self.generation, &mut self.random);
            self.site().map_or(new.clone(), |site| Group { id: site.clone(), is_site: true, ..new })
        });
        self.adopt(Some(group));
    }

    fn move_if_better(&mut self) {
        let Some(own) = self.membership.as_ref().filter(|it| self.now >= it.since + SETTLING) else { return };
        let Some(nearest) = self.neighbours().into_iter().next() else { return };
        let between = nearest.between * HYSTERESIS;
        let is_better = match self.index() {
            Some(index) => index > between + self.apart.floor,
            // It has measured none of its fellows, so no split would take it along. A group that it fits will do.
            None if self.book.measured().all(|it| self.is_current(it.0)) => {
                nearest.within.is_some_and(|within| self.apart.margin(between, within) <= 0.0)
            }
            None => false,
        };
        if is_better && own.group.id != nearest.group.id {
            self.adopt(Some(nearest.group));
        }
    }

    /// Returns the member's order and the heirs.
    pub(super) fn take_report(&mut self, from: &Card, report: Report) -> (Option<Group>, Vec<Peer>) {
        let is_fit = from.group.as_ref().is_some_and(|it| self.suits(it));
        match (&mut self.lead, &mut self.membership) {
            (Some(lead), _) if is_fit => {
                (lead.take(from.peer.clone(), report, self.now), lead.heirs(&self.me.name))
            }
            (_, membership) => {
                // The sender may take this node for the heir, so it is time to look for the representative.
                membership.iter_mut().for_each(|it| it.reported = None);
                (None, Vec::new())
            }
        }
    }

    pub(super) fn reported(&mut self, errand: &Errand, answer: Answer) {
        let Some(membership) = self.membership.as_mut().filter(|it| it.group.head == errand.to) else {
            return;
        };
        let own = &membership.group;
        if answer.order.is_some() {
            return self.adopt(answer.order);
        }
        if let Some(group) = answer.card.leads().filter(|it| it.id == own.id) {
            (membership.group, membership.heirs, membership.misses) = (group.clone(), answer.heirs, 0);
            if let Subject::Report(report) = &errand.request.subject {
                membership.reported = Some(Report::clone(report));
            }
            return;
        }
        let has_yet_to_notice =
            answer.card.group.as_ref().is_some_and(|it| it.id == own.id && it.term < own.term);
        if !has_yet_to_notice || self.now >= membership.since + SETTLING {
            self.adopt(answer.card.group.filter(|it| it.head.name != self.me.name));
        }
    }

    pub(super) fn report_failed(&mut self, head: &Peer) {
        let Some(membership) = self.membership.as_mut().filter(|it| it.group.head == *head) else { return };
        (membership.misses, membership.reported) = (membership.misses + 1, None);
        if membership.misses < MISSES {
            return;
        }
        self.book.doubt_followers_of(&head.name);
        let mut heirs = std::mem::take(&mut membership.heirs).into_iter();
        let own = &membership.group;
        let next = heirs.next().map(|head| Group { head, term: own.term.saturating_add(1), ..own.clone() });
        self.adopt(next);
        if let Some(membership) = &mut self.membership {
            membership.heirs = heirs.collect();
        }
    }

    /// Only a representative's own word is enough to give up a group for.
    pub(super) fn courted(&mut self, card: &Card) {
        let Some((theirs, own)) = card.leads().zip(self.group()) else { return };
        let is_meant = theirs.id == own.id || self.courting.as_ref() == Some(&theirs.id);
        if self.lead.is_some() && is_meant && self.suits(theirs) && theirs.outranks(own) {
            self.adopt(Some(theirs.clone()));
        }
    }
}
