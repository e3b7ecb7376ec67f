//! The other nodes that one node knows, what it has measured of them, and whom to measure next.

use std::collections::{BTreeMap, VecDeque};

use dandori_model::net::{Contact, Link, PEERS};
use dandori_optimize::groups::probes::{self, ACQUAINTANCES, Acquaintance};

use super::{BEAT, Step};
use crate::message::{Card, FEW, Group, Peer};

/// A link's delay is the least of this many measurements, which are too far apart to meet the same rush.
const SAMPLES: usize = 4;
/// After this many failures in a row a node's link no longer counts.
const FAILURES: u32 = 3;
/// Once all is known, one link is measured again in this many steps.
const REVISIT: Step = 5 * BEAT;
/// A link's rate is the best of this many, since a measurement may have shared the link. They are made a pause
/// apart at first, and then one in each life.
const RATES: usize = 3;
const RATE_PAUSE: Step = 2 * BEAT;
const RATE_LIFE: Step = 60 * BEAT;
/// Rates are measured to one member of each of this many of the nearest groups, the node's own among them.
const RATED_GROUPS: usize = 4;

pub struct Known {
    pub card: Card,
    /// When it gave that card itself. `None` for hearsay, and for a card that is known to be out of date.
    pub heard: Option<Step>,
    delays: VecDeque<f64>,
    measured: Step,
    rates: VecDeque<f32>,
    rated_until: Step,
    failures: u32,
    rests_until: Step,
}

impl Known {
    pub fn delay(&self) -> Option<f64> {
        self.delays.iter().copied().reduce(f64::min)
    }

    fn group_id(&self) -> Option<&str> {
        Some(&self.card.group.as_ref()?.id)
    }
}

#[derive(Default)]
pub struct Book {
    known: BTreeMap<String, Known>,
    /// These are never forgotten, so that a node that was cut off finds its way back.
    roster: BTreeMap<String, Contact>,
    near_home: Vec<String>,
    revisited: Step,
}

impl Book {
    pub fn all(&self) -> impl Iterator<Item = &Known> {
        self.known.values()
    }

    fn get(&self, name: &str) -> Option<&Known> {
        self.known.get(name)
    }

    pub fn measured(&self) -> impl Iterator<Item = (&Known, f64)> {
        self.all().filter_map(|it| Some((it, it.delay()?)))
    }

    pub fn links(&self) -> BTreeMap<String, Link> {
        let link = |it: &Known, delay| Link {
            delay_ms: delay as f32,
            bytes_per_second: it.rates.iter().copied().reduce(f32::max),
        };
        self.measured().map(|(it, delay)| (it.card.peer.name.clone(), link(it, delay))).collect()
    }

    pub fn reaches_none(&self) -> bool {
        !self.known.is_empty() && self.all().all(|it| it.failures >= FAILURES)
    }

    pub fn has_untried(&self) -> bool {
        self.all().any(|it| it.delays.is_empty() && it.failures == 0)
    }

    pub fn enrol(&mut self, roster: BTreeMap<String, Contact>, random: &mut fastrand::Rng) {
        self.known.retain(|name, it| it.failures < FAILURES || roster.contains_key(name));
        self.roster = roster.clone();
        for (name, contact) in roster {
            if self.get(&name).is_some_and(|it| it.card.peer.contact != contact) {
                self.known.remove(&name);
            }
            self.note(Card { peer: Peer { name, contact }, group: None, index: None }, None, random);
        }
    }

    pub fn prefer(&mut self, near_home: Vec<String>) {
        self.near_home = near_home;
    }

    /// Lets the nodes that have failed be tried again at once.
    pub fn forgive(&mut self) {
        self.known.values_mut().for_each(|it| it.rests_until = 0);
    }

    pub fn note(&mut self, card: Card, heard: Option<Step>, random: &mut fastrand::Rng) {
        if heard.is_some() && card.leads().is_none() {
            self.doubt_followers_of(&card.peer.name);
        }
        if let Some(known) = self.known.get_mut(&card.peer.name) {
            if heard.is_some() {
                // It may have been down, and may as well be one that can call and cannot be called.
                known.rests_until = known.rests_until.min(heard.unwrap_or(0) + BEAT);
                (known.card, known.heard) = (card, heard);
            } else if known.heard.is_none() && card.group.is_some() && card.peer == known.card.peer {
                known.card = card;
            }
            return;
        }
        if self.known.len() >= ACQUAINTANCES {
            let spare = self
                .known
                .iter()
                .filter(|(name, it)| it.delays.is_empty() && !self.roster.contains_key(*name));
            let Some(name) = random.choice(spare.map(|it| it.0).collect::<Vec<_>>()).cloned() else { return };
            self.known.remove(&name);
        }
        let (name, delays) = (card.peer.name.clone(), VecDeque::new());
        let known = Known {
            card,
            heard,
            delays,
            measured: 0,
            rates: VecDeque::new(),
            rated_until: 0,
            failures: 0,
            rests_until: 0,
        };
        self.known.insert(name, known);
    }

    pub fn doubt_followers_of(&mut self, head: &str) {
        let follows = |it: &&mut Known| it.card.group.as_ref().is_some_and(|group| group.head.name == head);
        self.known.values_mut().filter(follows).for_each(|it| it.heard = None);
    }

    pub fn record(&mut self, name: &str, link: Link, now: Step) {
        let is_full = self.measured().count() >= PEERS;
        let Some(known) = self.known.get_mut(name).filter(|it| !(is_full && it.delays.is_empty())) else {
            return;
        };
        known.delays.push_front(link.delay_ms.into());
        known.delays.truncate(SAMPLES);
        if let Some(rate) = link.bytes_per_second {
            known.rates.push_front(rate);
            known.rates.truncate(RATES);
            known.rated_until = now + if known.rates.len() < RATES { RATE_PAUSE } else { RATE_LIFE };
        }
        (known.measured, known.failures) = (now, 0);
    }

    /// For a node that is measured, an answer is enough to show that it is well.
    pub fn answered(&mut self, name: &str) {
        self.known
            .get_mut(name)
            .into_iter()
            .filter(|it| !it.delays.is_empty())
            .for_each(|it| it.failures = 0);
    }

    pub fn failed(&mut self, name: &str, now: Step) {
        let Some(known) = self.known.get_mut(name) else { return };
        known.failures = known.failures.saturating_add(1);
        (known.heard, known.rests_until) = (None, now + (1 << known.failures.min(6)));
        if known.failures >= FAILURES {
            (known.delays, known.rates, known.rated_until) = Default::default();
            if !self.roster.contains_key(name) {
                self.known.remove(name);
            }
        }
    }

    pub fn gossip(&self, random: &mut fastrand::Rng) -> Vec<Card> {
        let well = self.all().filter(|it| it.heard.is_some() && it.failures == 0);
        random.choose_multiple(well, FEW).into_iter().map(|it| it.card.clone()).collect()
    }

    /// The measured node that was heard from longest ago.
    pub fn next_greeting(&self, now: Step) -> Option<&Known> {
        self.measured().map(|it| it.0).filter(|it| it.rests_until <= now).min_by_key(|it| it.heard)
    }

    /// Whom to measure, and whether for the rate too.
    pub fn next_probe(
        &mut self,
        own: Option<&Group>,
        now: Step,
        random: &mut fastrand::Rng,
    ) -> Option<(Peer, bool)> {
        // One that is failing still counts against the budget.
        let open: Vec<_> = self.all().filter(|it| it.rests_until <= now || !it.delays.is_empty()).collect();
        let seen: Vec<_> =
            open.iter().map(|it| Acquaintance { group: it.group_id(), delay: it.delay() }).collect();
        if let Some(at) = probes::choose(&seen, random) {
            let home =
                open.iter().find(|it| it.delays.is_empty() && self.near_home.contains(&it.card.peer.name));
            return Some((home.unwrap_or(&open[at]).card.peer.clone(), false));
        }
        let ready = || open.iter().copied().filter(|it| it.rests_until <= now && !it.delays.is_empty());
        // By chance, so that the members of a new group do not all load one link at once.
        let unrated = own.filter(|_| random.u64(..BEAT) == 0).and_then(|_| self.unrated_group(now));
        let in_unrated = ready().filter(|it| unrated.is_some() && it.group_id() == unrated);
        if let Some(known) = in_unrated.max_by_key(|it| (it.rates.len(), random.u32(..))) {
            return Some((known.card.peer.clone(), true));
        }
        let is_due = now >= self.revisited + REVISIT;
        let again = ready().filter(|it| is_due || it.delays.len() < 2).min_by_key(|it| it.measured)?;
        let peer = again.card.peer.clone();
        let is_spare = is_due && again.rates.is_empty() && self.measured().count() >= PEERS;
        self.revisited = now;
        if is_spare {
            // Makes room for another, or nodes that came later would never be measured.
            self.known.get_mut(&peer.name)?.delays.clear();
            return None;
        }
        Some((peer, false))
    }

    fn unrated_group(&self, now: Step) -> Option<&str> {
        let mut groups = BTreeMap::<&str, (f64, bool)>::new();
        for (known, delay) in self.measured() {
            let Some(id) = known.group_id() else { continue };
            let (least, is_rated) = groups.entry(id).or_insert((delay, false));
            *least = least.min(delay);
            *is_rated |= now < known.rated_until;
        }
        let mut groups: Vec<_> = groups.into_iter().collect();
        groups.sort_by(|(_, a), (_, b)| a.0.total_cmp(&b.0));
        groups.into_iter().take(RATED_GROUPS).find(|(_, (_, is_rated))| !is_rated).map(|it| it.0)
    }
}
