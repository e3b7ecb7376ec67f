//! One node's part in forming groups: a state machine with no I/O, whose only clock is the count of its steps.
//!
//! The `book` has what it knows of others. As a `member` it joins a group and reports to the representative, and as
//! that it keeps a `lead`.

mod book;
mod lead;
mod member;
#[cfg(test)]
mod simulation;

use std::collections::BTreeMap;

use dandori_model::net::{Attributes, Contact, Findings, Link, SITE, Standing};
use dandori_optimize::groups::Apart;

use self::book::Book;
use self::lead::Lead;
use self::member::Membership;
use crate::message::{Answer, Card, Group, Peer, Request, Subject};

pub type Step = u64;

/// A node with no news greets one peer, and reports, once in this many steps.
pub const BEAT: Step = 12;
/// A node is unreachable when this many peers in a row could not call it back.
const MISSED_CALLS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purpose {
    Greet,
    /// The answer is to be followed by a measurement.
    Probe {
        with_rate: bool,
    },
    Report,
    /// To a representative whose group this node's may join.
    Court,
}

/// A request to make. Each must end in [`Node::answered`] or [`Node::failed`], and a probe that is answered in
/// [`Node::measured`], [`Node::put_off`] or [`Node::failed`] too.
#[derive(Debug, Clone)]
pub struct Errand {
    pub to: Peer,
    pub purpose: Purpose,
    pub request: Request,
}

pub struct Node {
    me: Peer,
    attributes: Attributes,
    apart: Apart,
    random: fastrand::Rng,
    now: Step,
    book: Book,
    membership: Option<Membership>,
    lead: Option<Lead>,
    /// The id of the group that it last meant to merge its own with.
    courting: Option<String>,
    /// Of the next group that it founds.
    generation: u32,
    /// `None` until a peer has tried.
    missed_calls: Option<u32>,
    /// At most one errand of each purpose is under way.
    under_way: Vec<Purpose>,
}

impl Node {
    pub fn new(
        contact: Contact,
        attributes: Attributes,
        group: Option<Group>,
        apart: Apart,
        seed: u64,
    ) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut node = Self {
            me: Peer { name: attributes.name.clone(), contact },
            attributes: attributes.clone(),
            apart,
            // So that nodes that start together do not beat together.
            now: random.u64(..BEAT),
            random,
            book: Book::default(),
            membership: None,
            lead: None,
            courting: None,
            generation: 0,
            missed_calls: None,
            under_way: Vec::new(),
        };
        node.adopt(group);
        node.set_attributes(attributes);
        node
    }

    /// The name stays as it was.
    pub fn set_attributes(&mut self, attributes: Attributes) {
        self.attributes = Attributes { name: self.me.name.clone(), ..attributes };
        if self.group().is_some_and(|group| !self.suits(group)) {
            self.adopt(None);
        }
    }

    pub fn set_roster(&mut self, mut peers: BTreeMap<String, Contact>) {
        peers.retain(|name, contact| *name != self.me.name && contact.peer != self.me.contact.peer);
        self.book.enrol(peers, &mut self.random);
    }

    /// Errands that were under way will not end, and those that failed may now succeed.
    pub fn reconnect(&mut self) {
        self.under_way.clear();
        self.book.forgive();
    }

    /// These are measured before any others.
    pub fn hear_of_home(&mut self, cards: Vec<Card>) {
        self.book.prefer(cards.iter().map(|it| it.peer.name.clone()).collect());
        cards.into_iter().for_each(|card| self.note(card, None));
    }

    /// If not, it needs no steps.
    pub fn knows_anyone(&self) -> bool {
        self.book.all().next().is_some() || self.heads().next().is_some()
    }

    pub fn site(&self) -> Option<&String> {
        self.attributes.labels.get(SITE)
    }

    pub fn attributes(&self) -> &Attributes {
        &self.attributes
    }

    /// The one that it is in, or will return to when it is no longer cut off.
    pub fn group(&self) -> Option<&Group> {
        self.membership.as_ref().map(|it| &it.group)
    }

    /// The representatives that it has heard of.
    pub fn heads(&self) -> impl Iterator<Item = &Peer> {
        let cards = self.book.all().filter(|it| it.heard.is_some() || it.delay().is_none());
        let groups = self.group().into_iter().chain(cards.filter_map(|it| it.card.group.as_ref()));
        groups.map(|it| &it.head).filter(|it| it.name != self.me.name)
    }

    /// Empty unless it is a representative.
    pub fn members(&self) -> impl Iterator<Item = (&Peer, &Attributes)> {
        self.lead.iter().flat_map(Lead::members).map(|it| (&it.peer, &it.report.attributes))
    }

    pub fn card(&self) -> Card {
        let group = self.group().filter(|_| self.isolation().is_none()).cloned();
        Card { peer: self.me.clone(), group, index: self.index() }
    }

    pub fn findings(&self) -> Findings {
        let member = |group: &String, head: &Peer| Standing::Member {
            group: group.clone(),
            representative: head.name.clone(),
        };
        let standing = self.isolation().or_else(|| self.group().map(|it| member(&it.id, &it.head)));
        let standing = standing.or_else(|| self.site().map(|site| member(site, &self.me)));
        Findings { standing: standing.unwrap_or_default(), links: self.book.links() }
    }

    pub fn step(&mut self) -> Vec<Errand> {
        self.now += 1;
        let wanted = [self.take_part(), self.greeting(), self.probe()];
        let errands = wanted.into_iter().flatten().map(|(to, purpose)| {
            let subject = match purpose {
                Purpose::Greet | Purpose::Court => Subject::Greeting,
                Purpose::Probe { .. } => Subject::Probe,
                Purpose::Report => Subject::Report(Box::new(self.report())),
            };
            Errand { to, purpose, request: Request { card: self.card(), subject } }
        });
        let errands: Vec<_> = errands.filter(|it| !self.under_way.contains(&it.purpose)).collect();
        self.under_way.extend(errands.iter().map(|it| it.purpose));
        errands
    }

    pub fn asked(&mut self, Request { card, subject }: Request) -> Answer {
        let findings = (subject == Subject::Findings).then(|| self.findings());
        let (order, heirs) = match subject {
            Subject::Report(report) => self.take_report(&card, *report),
            _ => (None, Vec::new()),
        };
        let others = self.book.gossip(&mut self.random);
        self.note(card, Some(self.now));
        Answer { card: self.card(), others, order, heirs, findings, ticket: None, called_back: None }
    }

    pub fn answered(&mut self, errand: &Errand, answer: Answer) {
        if !matches!(errand.purpose, Purpose::Probe { .. }) {
            self.under_way.retain(|it| *it != errand.purpose);
        }
        if let Some(is_reached) = answer.called_back {
            let missed = self.missed_calls.unwrap_or(0).saturating_add(1);
            self.missed_calls = Some(if is_reached { 0 } else { missed });
        }
        self.note(answer.card.clone(), Some(self.now));
        self.book.answered(&errand.to.name);
        answer.others.iter().for_each(|card| self.note(card.clone(), None));
        match errand.purpose {
            Purpose::Report => self.reported(errand, answer),
            Purpose::Court => self.courted(&answer.card),
            Purpose::Greet | Purpose::Probe { .. } => {}
        }
    }

    pub fn measured(&mut self, errand: &Errand, link: Link) {
        self.under_way.retain(|it| *it != errand.purpose);
        self.book.record(&errand.to.name, link, self.now);
    }

    /// The other node has no time to be measured.
    pub fn put_off(&mut self, errand: &Errand) {
        self.under_way.retain(|it| *it != errand.purpose);
    }

    pub fn failed(&mut self, errand: &Errand) {
        self.under_way.retain(|it| *it != errand.purpose);
        self.book.failed(&errand.to.name, self.now);
        if errand.purpose == Purpose::Report {
            self.report_failed(&errand.to);
        }
    }

    fn note(&mut self, card: Card, heard: Option<Step>) {
        if card.peer.name != self.me.name && card.peer.contact.peer != self.me.contact.peer {
            self.book.note(card, heard, &mut self.random);
        }
    }

    fn isolation(&self) -> Option<Standing> {
        let is_unreachable = self.missed_calls.is_some_and(|it| it >= MISSED_CALLS);
        self.book
            .reaches_none()
            .then_some(Standing::ReachesNone)
            .or(is_unreachable.then_some(Standing::Unreachable))
    }

    fn is_beat(&self) -> bool {
        self.now.is_multiple_of(BEAT)
    }

    fn greeting(&self) -> Option<(Peer, Purpose)> {
        let known = self.book.next_greeting(self.now)?;
        (self.is_beat() || !self.is_current(known)).then(|| (known.card.peer.clone(), Purpose::Greet))
    }

    fn probe(&mut self) -> Option<(Peer, Purpose)> {
        if self.under_way.iter().any(|it| matches!(it, Purpose::Probe { .. })) {
            return None;
        }
        let is_in_doubt = self.missed_calls.is_some_and(|it| (1..MISSED_CALLS).contains(&it));
        let own = self.membership.as_ref().map(|it| &it.group);
        let (to, with_rate) = self.book.next_probe(own, self.now, &mut self.random).or_else(|| {
            Some((self.book.next_greeting(self.now).filter(|_| is_in_doubt)?.card.peer.clone(), false))
        })?;
        Some((to, Purpose::Probe { with_rate }))
    }
}
