//! Comparing the records with what the provider lists under a pool's tag. What no record knows is a *stray*, and
//! is destroyed. A listing that fails changes nothing, and absence from one proves little.

use std::collections::HashMap;
use std::sync::Arc;

use dandori_model::power::Pool;
use dandori_model::{Moment, NodeId, Span};
use dandori_power::Listed;
use dandori_store::power::Age;

use super::Fleet;
use crate::engine::Engine;
use crate::engine::nodes::Node;
use crate::engine::power::{Errand, Retry};

/// Between listings: while an instance is in doubt, while there are any, and otherwise.
const IN_DOUBT: Span = Span::seconds(3);
const IN_USE: Span = Span::seconds(30);
const AT_REST: Span = Span::seconds(3600);
/// A provider may take minutes to list what it has made, so a pool counts as in use for this long afterwards.
const AFTERMATH: Span = Span::seconds(900);
const STRAYS_AT_ONCE: usize = 8;

#[derive(Default)]
pub(super) struct Inventory {
    pub trouble: Retry,
    /// As of the last listing.
    pub strays: u32,
    /// Why a stray is still there.
    pub undestroyed: Option<String>,
    /// Of destroying strays that stay listed.
    pub relapse: Retry,
    has_answered: bool,
    /// A listing has had one of the pool's instances, so the lack of one means something.
    is_proven: bool,
    /// One has gone since the last listing was asked for.
    is_stale: bool,
    /// The listing, or the ends of strays.
    errands: usize,
    asked: Moment,
    last_used: Moment,
    /// The tags of those that have gone since the last listing was asked for.
    gone: Vec<String>,
}

pub(super) fn can_list(pool: &Pool) -> bool {
    pool.ec2.region.is_some() || pool.list_command.is_some()
}

impl Inventory {
    /// Until then a pool must not grow, since strays count against its cap.
    pub fn is_known(&self, pool: &Pool) -> bool {
        self.has_answered || !can_list(pool)
    }

    /// For a pool that has been changed.
    pub fn renewed(self) -> Self {
        Self { errands: self.errands, gone: self.gone, is_proven: self.is_proven, ..Self::default() }
    }

    pub fn note_gone(&mut self, now: Moment, tag: String) {
        (self.last_used, self.is_stale) = (now, true);
        self.gone.extend((self.errands > 0).then_some(tag));
    }
}

impl Node {
    fn is_in_doubt(&self, now: Moment) -> bool {
        match &self.record.power.instance {
            Some(it) if it.age == Age::Starting => {
                it.id.is_none() && !self.power.is_busy && !self.power.place.was_listed
            }
            Some(it) => {
                // Only one that has been listed can be missed.
                let is_unseen = !self.power.place.was_listed && now < it.since + AFTERMATH;
                it.age == Age::Serving && (!self.in_step || is_unseen)
            }
            None => false,
        }
    }
}

impl Engine {
    pub(super) fn review_inventory(&mut self, now: Moment, name: &str) {
        let fleet = self.power.fleets.get(name).filter(|it| can_list(&it.pool) && it.inventory.errands == 0);
        let Some(fleet) = fleet else { return };
        let (inventory, pool) = (&fleet.inventory, Arc::clone(&fleet.pool));
        let has_strays =
            inventory.strays > 0 && inventory.undestroyed.is_none() && inventory.relapse.not_before <= now;
        let pause = if inventory.is_stale && self.places(fleet).all(Node::is_vacant) {
            Span::ZERO
        } else if has_strays || self.places(fleet).any(|node| node.is_in_doubt(now)) {
            IN_DOUBT
        } else if self.instance_count(fleet) > 0 || now < inventory.last_used + AFTERMATH {
            IN_USE
        } else {
            AT_REST
        };
        let at = if inventory.trouble.why.is_some() {
            inventory.trouble.not_before
        } else {
            inventory.asked + pause
        };
        if self.power.is_due(now, at) {
            self.power.errands.push(Errand::List { pool });
            self.power.fleets.entry(name.into()).and_modify(|Fleet { inventory, .. }| {
                (inventory.errands, inventory.asked, inventory.gone, inventory.is_stale) =
                    (1, now, Vec::new(), false);
            });
        }
    }

    /// Whether the pool is empty by its records, and the listing that would bear that out is still to come.
    pub fn awaits_listing(&self, name: &str) -> bool {
        self.power.fleets.get(name).is_some_and(|fleet| {
            let Inventory { is_stale, errands, trouble, has_answered, .. } = &fleet.inventory;
            let is_due = (*is_stale || !has_answered || *errands > 0) && trouble.why.is_none();
            is_due && can_list(&fleet.pool) && self.instance_count(fleet) == 0
        })
    }

    pub fn listed(&mut self, now: Moment, name: &str, outcome: Result<Vec<Listed>, String>) {
        self.power.has_news = true;
        let Some(fleet) = self.power.fleets.get_mut(name) else { return };
        let (inventory, places) = (&mut fleet.inventory, fleet.places.clone());
        inventory.errands = inventory.errands.saturating_sub(1);
        let mut by_tag = HashMap::<_, Vec<_>>::new();
        match outcome {
            Ok(listed) => {
                listed.into_iter().for_each(|it| by_tag.entry(it.tag.clone()).or_default().push(it))
            }
            Err(why) => {
                if inventory.trouble.fail(now, &why) {
                    log::warn!("the instances of the pool {name} cannot be listed: {why}");
                }
                return;
            }
        }
        (inventory.trouble, inventory.has_answered) = (Retry::default(), true);
        inventory.is_proven |= !by_tag.is_empty();
        let is_proven = inventory.is_proven;
        std::mem::take(&mut inventory.gone).iter().for_each(|tag| _ = by_tag.remove(tag));
        for id in places {
            let Some(node) = self.nodes.get(&id) else { continue };
            let Some(instance) = &node.record.power.instance else { continue };
            let mut found = by_tag.remove(&instance.tag).unwrap_or_default();
            // One that is being made or destroyed is left to that.
            if node.power.is_busy {
                continue;
            }
            let is_it = |it: &Listed| it.id.is_none() || instance.id.is_none() || it.id == instance.id;
            let own = found.iter().position(is_it).map(|place| found.remove(place));
            by_tag.insert(instance.tag.clone(), found);
            self.reconcile(now, id, own, is_proven);
        }
        let strays = Vec::from_iter(by_tag.into_values().flatten().filter(|it| !it.is_destroyed));
        let Some(Fleet { inventory, pool, .. }) = self.power.fleets.get_mut(name) else { return };
        let before = std::mem::replace(&mut inventory.strays, strays.len() as u32);
        inventory.undestroyed.take_if(|_| strays.is_empty());
        if inventory.strays < before || before == 0 {
            inventory.relapse = Retry::default();
        } else if now < inventory.relapse.not_before {
            return;
        } else {
            inventory.relapse.fail(now, "the provider still lists it");
        }
        for Listed { tag, id, .. } in strays.into_iter().take(STRAYS_AT_ONCE) {
            log::warn!(
                "the pool {name} has an instance that no record knows, and destroys it: {}",
                id.as_ref().unwrap_or(&tag)
            );
            (inventory.errands, inventory.last_used) = (inventory.errands + 1, now);
            self.power.errands.push(Errand::Destroy { pool: Arc::clone(pool), node: None, tag, id });
        }
    }

    fn reconcile(&mut self, now: Moment, id: NodeId, listed: Option<Listed>, is_proven: bool) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let Some(instance) = &mut node.record.power.instance else { return };
        let (age, place) = (instance.age, &mut node.power.place);
        let is_silent = !node.in_step && (node.last_serial.is_some() || age == Age::Starting);
        let fate = match listed {
            Some(listed) => {
                place.was_listed = true;
                if instance.id.is_none() && listed.id.is_some() {
                    instance.id = listed.id;
                    self.store_node(now, id);
                }
                listed.fate
            }
            // Its destroy command fails for what is not there.
            None if age == Age::Ending && node.power.trouble.why.is_some() => {
                return self.release_place(now, id);
            }
            None => ((place.was_listed || (is_proven && age == Age::Serving)) && is_silent)
                .then(|| "the provider no longer lists it".into()),
        };
        match (fate, age) {
            (Some(fate), Age::Starting) => {
                self.fail_to_grow(now, id, &format!("an instance ended before it had joined ({fate})"));
                self.end_instance(now, id, None);
            }
            (Some(fate), Age::Serving) => {
                log::warn!("the instance of {} has gone: {fate}", self.node_name(id));
                self.lose_instance(now, id);
            }
            _ => {}
        }
    }

    pub(super) fn stray_destroyed(&mut self, now: Moment, name: &str, outcome: Result<(), String>) {
        self.power.has_news = true;
        if let Some(Fleet { inventory, .. }) = self.power.fleets.get_mut(name) {
            (inventory.errands, inventory.last_used) = (inventory.errands.saturating_sub(1), now);
            inventory.undestroyed = outcome.err().or(inventory.undestroyed.take());
        }
    }
}
