//! What the tasks of many jobs have in common: who pays, what they draw on, and where they may run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use dandori_model::{JobId, NodeId};

use crate::fetch::Sources;
use crate::rank::{Place, Ticks};
use crate::{BookingId, Draw, Scheduler, Slot};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassId(pub u32);

/// Whose fair share a task counts against.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PayerId(pub u32);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Class {
    pub payer: PayerId,
    pub draws: Vec<Draw>,
    pub booking: Option<BookingId>,
    pub is_preemptible: bool,
    /// All the nodes of one task are of one group.
    pub is_grouped: bool,
    /// The nodes of one task compute about as fast as each other.
    pub wants_like_speed: bool,
}

/// What a node is to a class.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    Barred,
    Group(u32),
}

impl Default for Fit {
    fn default() -> Self {
        Self::Group(0)
    }
}

/// Only what differs from the default takes memory.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fits {
    /// A bit for each node, as a class is often barred from nearly all.
    barred: BTreeMap<u32, u64>,
    groups: HashMap<NodeId, u32>,
}

impl Fits {
    pub fn is_barred(&self, node: NodeId) -> bool {
        let (word, bit) = word_and_bit(node);
        self.barred.get(&word).is_some_and(|bits| bits & bit != 0)
    }

    pub fn group(&self, node: NodeId) -> u32 {
        self.groups.get(&node).copied().unwrap_or(0)
    }

    fn get(&self, node: NodeId) -> Fit {
        if self.is_barred(node) { Fit::Barred } else { Fit::Group(self.group(node)) }
    }

    fn set(&mut self, node: NodeId, fit: Fit) {
        let (word, bit) = word_and_bit(node);
        let others = self.barred.remove(&word).unwrap_or(0) & !bit;
        let bits = if fit == Fit::Barred { others | bit } else { others };
        self.barred.extend((bits != 0).then_some((word, bits)));
        match fit {
            Fit::Barred | Fit::Group(0) => self.groups.remove(&node),
            Fit::Group(group) => self.groups.insert(node, group),
        };
    }
}

fn word_and_bit(node: NodeId) -> (u32, u64) {
    (node.0 / 64, 1 << (node.0 % 64))
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Terms {
    pub class: Class,
    /// Shared with outlooks.
    pub fits: Arc<Fits>,
    pub sources: Option<Arc<Sources>>,
    pub running: BTreeSet<Slot>,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Classes {
    known: BTreeMap<ClassId, Terms>,
    unset: Terms,
    tiers: HashMap<PayerId, u32>,
}

/// A waiting job's place among the jobs of all classes. Lower goes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Precedence {
    pub league: League,
    pub turn: Ticks,
    pub tie: u32,
    pub job: JobId,
}

/// What counts before a job's turn does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct League {
    is_unbooked: bool,
    is_preemptible: bool,
    priority: Reverse<i32>,
    tier: u32,
}

impl Precedence {
    pub fn place(self) -> Place {
        Place { priority: self.league.priority, turn: self.turn, tie: self.tie, job: self.job }
    }
}

impl Classes {
    pub fn terms(&self, id: ClassId) -> &Terms {
        self.known.get(&id).unwrap_or(&self.unset)
    }

    pub fn terms_mut(&mut self, id: ClassId) -> &mut Terms {
        self.known.entry(id).or_default()
    }

    pub fn get(&self, id: ClassId) -> &Class {
        &self.terms(id).class
    }

    pub fn league(&self, id: ClassId, priority: Reverse<i32>) -> League {
        let Class { payer, booking, is_preemptible, .. } = *self.get(id);
        let tier = self.tiers.get(&payer).copied().unwrap_or(0);
        League { is_unbooked: booking.is_none(), is_preemptible, priority, tier }
    }

    pub fn precedence(&self, id: ClassId, Place { priority, turn, tie, job }: Place) -> Precedence {
        Precedence { league: self.league(id, priority), turn, tie, job }
    }

    /// One that is in use nowhere.
    pub fn unused_id(&self) -> ClassId {
        ClassId(self.known.last_key_value().map_or(1, |last| last.0.0 + 1))
    }

    pub fn forget_node(&mut self, node: NodeId) {
        for terms in self.known.values_mut().filter(|terms| terms.fits.get(node) != Fit::default()) {
            Arc::make_mut(&mut terms.fits).set(node, Fit::default());
        }
        for sources in self.known.values_mut().flat_map(|terms| &mut terms.sources) {
            Sources::forget_node(sources, node);
        }
    }
}

impl Scheduler {
    /// It holds for the class's running tasks too.
    pub fn set_class(&mut self, id: ClassId, class: Class) {
        let terms = self.classes.terms(id);
        if terms.class == class {
            return;
        }
        let slots = terms.running.clone().into_iter();
        self.sights.forget_class(id);
        let running: Vec<_> = slots.filter_map(|slot| Some((slot, self.unseat(slot)?))).collect();
        let old = std::mem::replace(&mut self.classes.terms_mut(id).class, class);
        self.pools.change_drawers(&old.draws, &self.classes.get(id).draws);
        running.into_iter().for_each(|(slot, occupant)| self.seat(slot, occupant));
    }

    /// For a class of which no task waits or runs.
    pub fn remove_class(&mut self, id: ClassId) {
        self.set_class(id, Class::default());
        self.classes.known.remove(&id);
        self.sights.forget_class(id);
    }

    pub fn set_fit(&mut self, class: ClassId, node: NodeId, fit: Fit) {
        if self.classes.terms(class).fits.get(node) != fit {
            Arc::make_mut(&mut self.classes.terms_mut(class).fits).set(node, fit);
            self.sights.note_change(node);
        }
    }

    /// At one priority, the jobs of a lower tier go first. A payer starts in tier 0.
    pub fn set_tier(&mut self, payer: PayerId, tier: u32) {
        match tier {
            0 => self.classes.tiers.remove(&payer),
            _ => self.classes.tiers.insert(payer, tier),
        };
    }
}
