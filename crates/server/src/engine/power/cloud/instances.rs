//! The life of an instance. Its record is committed before the provider is asked for it, and stays until the
//! provider has let it go. A request to create is never repeated.

use std::sync::Arc;

use dandori_model::wire::{Ending, Exit, Report, STOPPING};
use dandori_model::{Invalid, Moment, NodeId, Span, limits};
use dandori_power::Creation;
use dandori_schedule::lead;
use dandori_store::Eviction;
use dandori_store::power::{Age, Instance};

use super::reconcile::can_list;
use super::{Fleet, Place};
use crate::engine::Engine;
use crate::engine::nodes::Node;
use crate::engine::power::{Errand, Powering, Retry, learn_boot};

/// An instance has failed to start after three times its pool's boot time, and this. Each failure doubles it.
const GRACE: Span = Span::seconds(10);
/// Of a pool's requests to create or destroy. EC2 lets five requests to create through at once.
const AT_ONCE_ON_EC2: usize = 4;
const AT_ONCE: usize = 16;

impl Engine {
    pub(in crate::engine::power) fn review_fleets(&mut self, now: Moment) {
        for name in Vec::from_iter(self.power.fleets.keys().cloned()) {
            self.shrink(now, &name);
            self.destroy_ending(now, &name);
            self.grow(now, &name);
            self.review_inventory(now, &name);
        }
    }

    fn patience(&self, fleet: &Fleet) -> Span {
        let usual = self.pool_boot(fleet).times(3.0) + GRACE;
        usual.times(f64::from(fleet.trouble.failures.min(4)).exp2()).min(limits::BOOT_TIME + GRACE)
    }

    /// How many more requests may begin.
    fn turns(&self, fleet: &Fleet) -> usize {
        let most = if fleet.pool.ec2.region.is_some() { AT_ONCE_ON_EC2 } else { AT_ONCE };
        most.saturating_sub(self.places(fleet).filter(|node| node.power.is_busy).count())
    }

    /// Gives up the instances that are idle, late or beyond a cap.
    fn shrink(&mut self, now: Moment, name: &str) {
        let Some(fleet) = self.power.fleets.get(name) else { return };
        let (idle, boot, patience) = (fleet.pool.idle, self.pool_boot(fleet), self.patience(fleet));
        let (broke_at, places) = (self.broke_at(now, fleet), fleet.places.clone());
        let is_broke = broke_at.is_some_and(|at| self.power.is_due(now, at));
        for id in places {
            let Some(node) = self.nodes.get(&id) else { continue };
            let Some(instance) = node.record.power.instance.as_ref().filter(|it| it.age != Age::Ending)
            else {
                continue;
            };
            let is_unwanted = self.power.is_halted || node.power.place.is_surplus;
            let spared = if self.power.wants(now, id, boot) { lead(boot) } else { Span::ZERO };
            if is_broke {
                self.end_instance(now, id, Some(Eviction::Budget));
            } else if instance.age == Age::Starting && !is_unwanted {
                if self.power.is_due(now, instance.since + patience) {
                    let why = format!(
                        "an instance did not join within {}; see that it can reach the server",
                        patience.rounded()
                    );
                    self.fail_to_grow(now, id, &why);
                    self.end_instance(now, id, None);
                }
            } else if node.runs.is_empty()
                && (is_unwanted || self.power.is_due(now, node.power.idle_since + idle + spared))
            {
                self.end_instance(now, id, None);
            }
        }
    }

    fn destroy_ending(&mut self, now: Moment, name: &str) {
        let Some(fleet) = self.power.fleets.get(name) else { return };
        let (pool, mut turns) = (Arc::clone(&fleet.pool), self.turns(fleet));
        for id in fleet.places.clone() {
            if let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.power.is_busy && turns > 0)
                && let Some(Instance { tag, id: own, age: Age::Ending, .. }) =
                    node.record.power.instance.clone()
                && self.power.is_due(now, node.power.trouble.not_before)
            {
                (node.power.is_busy, turns) = (true, turns - 1);
                self.power.errands.push(Errand::Destroy {
                    pool: Arc::clone(&pool),
                    node: Some(id),
                    tag,
                    id: own,
                });
            }
        }
    }

    fn grow(&mut self, now: Moment, name: &str) {
        let Some(fleet) = self.power.fleets.get(name) else { return };
        let (pool, boot, patience) = (Arc::clone(&fleet.pool), self.pool_boot(fleet), self.patience(fleet));
        let vacant = Vec::from_iter(self.places(fleet).filter(|it| it.is_vacant()).map(|it| it.record.id));
        let is_too_dear = vacant.iter().any(|id| self.power.wanted.too_dear.contains(id));
        let (room, not_before) = (self.room_to_grow(now, fleet), fleet.trouble.not_before);
        // After a failure, one must come up before more are made.
        let turns = match fleet.trouble.failures {
            0 => self.turns(fleet),
            _ => usize::from(!self.places(fleet).any(|node| node.age() == Some(Age::Starting))),
        };
        self.power.is_due(now, not_before);
        self.power.fleets.entry(name.into()).and_modify(|fleet| fleet.is_too_dear = is_too_dear);
        let wanted = vacant.iter().copied().filter(|&id| self.power.wants(now, id, boot));
        let wanted = Vec::from_iter(wanted.take(room.min(turns)));
        for &id in &wanted {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            let (tag, price) = (format!("{:x}{:x}", now.as_micros(), id.0), pool.price.unwrap_or_default());
            node.record.power.instance =
                Some(Instance { tag: tag.clone(), id: None, since: now, price, age: Age::Starting });
            node.power.is_busy = true;
            let (pool, name) = (Arc::clone(&pool), node.record.name.clone());
            self.power.errands.push(Errand::Create { pool, node: id, name, tag, patience });
            self.store_node(now, id);
        }
        let on_offer = if is_too_dear { 0 } else { room - wanted.len() };
        for (place, id) in vacant.into_iter().filter(|id| !wanted.contains(id)).enumerate() {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            if std::mem::replace(&mut node.power.place.is_on_offer, place < on_offer) != (place < on_offer) {
                self.tell_scheduler(id);
                self.review_node(id);
            }
        }
    }

    fn with_tag(&mut self, id: NodeId, tag: &str) -> Option<&mut Node> {
        self.power.has_news = true;
        self.nodes
            .get_mut(&id)
            .filter(|node| node.record.power.instance.as_ref().is_some_and(|it| it.tag == tag))
    }

    pub fn has_instance(&mut self, id: NodeId, tag: &str) -> bool {
        self.with_tag(id, tag).is_some()
    }

    pub fn created(&mut self, now: Moment, id: NodeId, tag: &str, outcome: Creation) {
        let Some(node) = self.with_tag(id, tag) else { return };
        node.power.is_busy = false;
        match outcome {
            Creation::Made(own) => {
                node.record.power.instance.iter_mut().for_each(|it| it.id = own.clone().or(it.id.take()));
                self.store_node(now, id);
            }
            _ if node.is_serving() => {}
            Creation::Refused(why) => {
                self.fail_to_grow(now, id, &why);
                self.vacate(now, id);
            }
            Creation::Failed(why) => {
                self.fail_to_grow(now, id, &why);
                self.end_instance(now, id, None);
            }
            Creation::Unknown(why) => self.fail_to_grow(now, id, &why),
        }
    }

    /// Failures that come during the pause of an earlier one count with that.
    pub(super) fn fail_to_grow(&mut self, now: Moment, id: NodeId, why: &str) {
        let name = self.nodes.get(&id).and_then(|node| node.record.power.pool.as_ref());
        if let Some(Fleet { trouble, pool, .. }) = name.and_then(|name| self.power.fleets.get_mut(name))
            && (if now < trouble.not_before { trouble.reword(why) } else { trouble.fail(now, why) })
        {
            log::warn!("the pool {} has failed to grow: {why}", pool.name);
        }
    }

    /// The name of the node, if the instance with this tag may still join as it.
    pub fn admit_instance(&mut self, id: NodeId, tag: &str) -> Option<String> {
        let node = self.with_tag(id, tag).filter(|node| node.age() == Some(Age::Starting))?;
        Some(node.record.name.clone())
    }

    pub(in crate::engine::power) fn instance_heard(&mut self, now: Moment, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let (Some(name), Some(instance)) = (node.record.power.pool.clone(), &mut node.record.power.instance)
        else {
            return;
        };
        if instance.age != Age::Starting {
            return self.judge_instance(now, id, &name);
        }
        (instance.age, node.power.idle_since) = (Age::Serving, now);
        learn_boot(&mut self.power.site.pools.entry(name.clone()).or_default().boots, now - instance.since);
        if let Some(fleet) = self.power.fleets.get_mut(&name) {
            let before = fleet.model();
            fleet.seen = Some((node.record.capacity, node.record.traits.clone()));
            if fleet.model() != before {
                self.shape_places(&name);
            }
        }
        self.judge_instance(now, id, &name);
        self.store_site();
        self.store_node(now, id);
    }

    /// A pool is sound again only when a new instance has got a task, or it could rent useless ones without end.
    fn judge_instance(&mut self, now: Moment, id: NodeId, pool: &str) {
        let Some(node) = self.nodes.get_mut(&id).filter(|node| !node.power.place.has_worked) else { return };
        if !node.runs.is_empty() {
            (node.power.place.has_worked, self.power.has_news) = (true, true);
            self.power.fleets.entry(pool.into()).and_modify(|fleet| fleet.trouble = Retry::default());
        } else if let Some(trouble) = node.trouble.clone().filter(|trouble| trouble != STOPPING) {
            self.fail_to_grow(
                now,
                id,
                &format!("a new instance is unhealthy ({})", trouble.trim_end_matches('.')),
            );
        }
    }

    /// A spot instance whose agent is told to stop is being taken back, and so were its tasks that have just died.
    /// Says whether that is so, and leaves only the reports that still count.
    pub(in crate::engine) fn is_being_reclaimed(&self, id: NodeId, reports: &mut Vec<Report>) -> bool {
        let is_spot = self.fleet_of(id).is_some_and(|fleet| fleet.pool.spot);
        let has_failed = |report: &Report| matches!(report, Report::Ended(ended) if ended.ending != Ending::Finished(Exit::Code(0)));
        reports.retain(|report| !(is_spot && has_failed(report)));
        is_spot
    }

    /// For one that has been silent past the node timeout. Where a listing would have told of a reclaim, this is an
    /// ordinary loss, which a task may itself have caused.
    pub(in crate::engine) fn lose_silent_instance(&mut self, now: Moment, id: NodeId) {
        match self.fleet_of(id) {
            Some(fleet) if can_list(&fleet.pool) && fleet.inventory.trouble.why.is_none() => {
                self.end_instance(now, id, None)
            }
            _ => self.lose_instance(now, id),
        }
    }

    /// For one that has gone.
    pub(super) fn lose_instance(&mut self, now: Moment, id: NodeId) {
        if let Some(is_spot) = self.fleet_of(id).map(|fleet| fleet.pool.spot) {
            self.end_instance(now, id, is_spot.then_some(Eviction::Reclaim));
        }
    }

    /// Its tasks are queued again. With an `eviction`, that costs them nothing.
    pub(in crate::engine) fn end_instance(&mut self, now: Moment, id: NodeId, eviction: Option<Eviction>) {
        let instance = self.nodes.get_mut(&id).and_then(|node| node.record.power.instance.as_mut());
        let Some(instance) = instance.filter(|it| it.age != Age::Ending) else { return };
        instance.age = Age::Ending;
        self.lose_touch(now, id);
        if let Some(eviction) = eviction {
            self.runs_on(id).into_iter().for_each(|run| self.evict(now, run, eviction));
        }
        self.abandon_runs(now, id, "its instance has gone");
        self.store_node(now, id);
    }

    /// `node` and `tag` are those of the errand.
    pub fn destroyed(
        &mut self,
        now: Moment,
        pool: &str,
        node: Option<NodeId>,
        tag: &str,
        outcome: Result<(), String>,
    ) {
        let Some(id) = node else { return self.stray_destroyed(now, pool, outcome) };
        let Some(node) = self.with_tag(id, tag) else { return };
        node.power.is_busy = false;
        match outcome {
            Ok(()) => self.release_place(now, id),
            Err(why) => {
                if node.power.trouble.fail(now, &why) {
                    log::warn!("the instance of {} could not be destroyed: {why}", node.record.name);
                }
                self.note_state(now, id);
            }
        }
    }

    /// By an admin's command, for one that they have destroyed by hand.
    pub(in crate::engine) fn forget_instance(&mut self, now: Moment, id: NodeId) -> Result<(), Invalid> {
        let Some(node) = self.nodes.get(&id) else { return Ok(()) };
        if node.power.is_busy {
            return Err(Invalid(format!(
                "the provider has yet to answer about {}; try again later",
                node.record.name
            )));
        } else if node.age() != Some(Age::Ending) {
            let name = &node.record.name;
            return Err(Invalid(format!(
                "{name} is a cloud instance; it is destroyed when it has been idle, or by `dandori node sleep {name}` once it runs nothing"
            )));
        }
        self.release_place(now, id);
        Ok(())
    }

    /// Its instance is gone, and is paid for.
    pub(super) fn release_place(&mut self, now: Moment, id: NodeId) {
        let Some(power) = self.nodes.get(&id).map(|node| node.record.power.clone()) else { return };
        if let Some((pool, instance)) = power.pool.zip(power.instance) {
            self.charge_pool(now, &pool, &instance);
        }
        self.vacate(now, id);
    }

    fn vacate(&mut self, now: Moment, id: NodeId) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        let (Some(name), Some(instance)) =
            (node.record.power.pool.clone(), node.record.power.instance.take())
        else {
            return;
        };
        let place = Place { is_surplus: node.power.place.is_surplus, ..Place::default() };
        node.power = Powering { is_halted: node.power.is_halted, place, ..Powering::default() };
        node.forget_agent();
        let Some(fleet) = self.power.fleets.get_mut(&name) else { return };
        fleet.inventory.note_gone(now, instance.tag);
        (node.record.capacity, node.record.traits) = fleet.model();
        let is_surplus = node.power.place.is_surplus;
        self.tell_gpus(id);
        self.tell_pace(id);
        self.store_node(now, id);
        if is_surplus {
            self.shape_places(&name);
        }
    }
}
