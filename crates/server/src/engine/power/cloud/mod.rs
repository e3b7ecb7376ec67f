//! Pools of cloud instances. A pool has one node for each instance that it may have. While such a *place* is
//! vacant it is hidden, but the scheduler knows it, so every rule about nodes holds for the cloud too.

mod instances;
mod money;
mod reconcile;

use std::sync::Arc;

use dandori_model::power::{Pool, PoolStatus, USUAL_BOOT};
use dandori_model::wire::{Lack, Traits};
use dandori_model::{Gpu, Invalid, Moment, NodeId, Resources, Span, counted, limits};
use dandori_schedule::{Hire, Trial, lead};
use dandori_store::NodeRecord;
use dandori_store::power::{Age, PowerRecord};

use super::{Retry, coming, median};
use crate::engine::Engine;
use crate::engine::nodes::Node;

/// What a pool's instances lack is taken to be so for this long, since each try costs money.
const LACKS_LAST: Span = Span::seconds(6 * 3600);

pub(super) struct Fleet {
    pool: Arc<Pool>,
    /// In the order of their numbers.
    places: Vec<NodeId>,
    /// Of making an instance that calls.
    trouble: Retry,
    inventory: reconcile::Inventory,
    /// What the last instance turned out to be.
    seen: Option<(Resources, Traits)>,
    /// Work would be worth more instances, and the cap on spend forbids them.
    is_too_dear: bool,
}

/// Of a node as a place.
#[derive(Default)]
pub(super) struct Place {
    /// It is vacant, and could be filled.
    pub is_on_offer: bool,
    /// It is beyond the pool's cap, which has been lowered.
    pub is_surplus: bool,
    /// Its instance has been in a listing.
    was_listed: bool,
    /// Its instance has had a task.
    has_worked: bool,
}

impl Node {
    /// It is a place that no agent may call for.
    pub(in crate::engine) fn is_given_up(&self) -> bool {
        self.is_vacant() || self.age() == Some(Age::Ending)
    }

    pub(in crate::engine) fn is_vacant(&self) -> bool {
        self.record.power.pool.is_some() && self.record.power.instance.is_none()
    }

    pub(in crate::engine) fn is_serving(&self) -> bool {
        self.age() == Some(Age::Serving)
    }

    fn age(&self) -> Option<Age> {
        self.record.power.instance.as_ref().map(|instance| instance.age)
    }
}

impl Fleet {
    fn stated(&self) -> Resources {
        Resources { cpus: self.pool.cpus.unwrap_or(1), memory: self.pool.memory.unwrap_or_default() }
    }

    /// What the next instance should be. It is never taken for more than the last one was, or a job that does not
    /// fit would have one made after another.
    fn model(&self) -> (Resources, Traits) {
        let stated = self.stated();
        let gpu = |number| Gpu { number, model: None, memory: None, is_taken: false };
        let Some((size, seen)) = &self.seen else {
            let labels = [("os".into(), "linux".into())].into();
            return (
                stated,
                Traits { labels, gpus: (0..self.pool.gpus).map(gpu).collect(), ..Traits::default() },
            );
        };
        let Traits { labels, gpus, users, account, .. } = seen.clone();
        let gpus = gpus.into_iter().map(|gpu| Gpu { is_taken: false, ..gpu }).collect();
        let size = Resources { cpus: size.cpus.min(stated.cpus), memory: size.memory.min(stated.memory) };
        (size, Traits { labels, gpus, users, account, ..Traits::default() })
    }

    fn shortfall(&self) -> Option<String> {
        let ((size, traits), stated) = (self.seen.as_ref()?, self.stated());
        let gpus = traits.gpus.len() as u32;
        let is_short =
            size.cpus < stated.cpus || size.memory.0 < stated.memory.0 / 10 * 9 || gpus < self.pool.gpus;
        let (cores, gpus) = (counted(size.cpus, "core"), counted(gpus, "GPU"));
        is_short.then(|| {
            format!(
                "Its instances have only {cores}, {} and {gpus}, which is less than it states.",
                size.memory
            )
        })
    }
}

impl Engine {
    pub(in crate::engine) fn cloud_pool(&self, name: &str) -> Option<&Pool> {
        self.power.fleets.get(name).map(|fleet| &*fleet.pool)
    }

    pub fn cloud_pools(&self, now: Moment) -> Vec<PoolStatus> {
        let status = |(name, fleet): (&String, &Fleet)| PoolStatus {
            pool: Pool::clone(&fleet.pool).without_commands(),
            instances: self.instance_count(fleet),
            starting: self.places(fleet).filter(|node| node.age() == Some(Age::Starting)).count() as u32,
            spent: self.spent(now, fleet),
            expected_boot: self.pool_boot(fleet),
            reason: self.pool_reason(now, name),
        };
        self.power.fleets.iter().map(status).collect()
    }

    pub(in crate::engine) fn check_pool(&self, pool: &Pool) -> Result<(), Invalid> {
        let (name, before) = (&pool.name, self.power.fleets.get(&pool.name));
        let is_its_name = |node: &&Node| {
            let number =
                node.record.name.strip_prefix(name).and_then(|rest| rest.strip_prefix('-')?.parse().ok());
            number.is_some_and(|number| pool.node_name(number) == node.record.name)
        };
        if let Some(node) = self.nodes.values().filter(|it| it.record.power.pool.is_none()).find(is_its_name)
        {
            let taken = &node.record.name;
            Err(Invalid(format!("the pool would name an instance {taken}, like a node; choose another name")))
        } else if before.is_none() && self.power.fleets.len() >= limits::POOLS {
            Err(Invalid(format!("there are at most {} pools; remove one", limits::POOLS)))
        } else if before.is_some_and(|before| !before.pool.has_provider_of(pool)) {
            self.check_is_empty(name)
        } else {
            Ok(())
        }
    }

    pub(in crate::engine) fn check_is_empty(&self, name: &str) -> Result<(), Invalid> {
        match self.power.fleets.get(name).map_or(0, |fleet| self.instance_count(fleet)) {
            0 => Ok(()),
            count if self.cloud_pool(name).is_some_and(|pool| pool.max_instances == Some(0)) => Err(Invalid(
                format!("the pool {name} still has {}; `dandori pool` tells why", counted(count, "instance")),
            )),
            count => Err(Invalid(format!(
                "the pool {name} has {}; empty it first with `dandori pool set {name} --max-instances 0`",
                counted(count, "instance")
            ))),
        }
    }

    /// All that was learned of it and is not stored is forgotten, since the change may have mended it.
    pub(in crate::engine) fn adopt_pool(&mut self, pool: Pool) {
        let (name, most) = (pool.name.clone(), pool.max_instances.unwrap_or(0));
        let own = self.nodes.values().filter(|node| node.record.power.pool.as_ref() == Some(&name));
        let mut known: std::collections::BTreeMap<_, _> =
            own.map(|it| (it.record.name.clone(), it.record.id)).collect();
        let mut places = Vec::new();
        for node_name in (1..=most).map(|number| pool.node_name(number)) {
            places.push(known.remove(&node_name).unwrap_or_else(|| {
                let power = PowerRecord { pool: Some(name.clone()), ..PowerRecord::default() };
                let record = NodeRecord { power, ..NodeRecord::new(NodeId(self.last_node + 1), &node_name) };
                self.changes.nodes.insert(record.id, record.clone());
                self.add_node(record);
                NodeId(self.last_node)
            }));
        }
        places.extend(known.into_values());
        for (number, id) in (1..).zip(&places) {
            self.nodes.entry(*id).and_modify(|node| node.power.place.is_surplus = number > most);
            self.nodes
                .get_mut(id)
                .filter(|it| it.is_vacant())
                .into_iter()
                .for_each(|it| it.standing = Default::default());
        }
        let inventory =
            self.power.fleets.remove(&name).map(|old| old.inventory.renewed()).unwrap_or_default();
        let fleet = Fleet {
            pool: Arc::new(pool),
            places,
            trouble: Retry::default(),
            inventory,
            seen: None,
            is_too_dear: false,
        };
        self.power.fleets.insert(name.clone(), fleet);
        self.power.has_news = true;
        self.shape_places(&name);
        self.book_outage();
    }

    /// It has no instance.
    pub(in crate::engine) fn drop_pool(&mut self, name: &str) {
        for id in self.power.fleets.remove(name).into_iter().flat_map(|fleet| fleet.places) {
            self.forget_node(id);
        }
    }

    /// Brings the pool's nodes into line with what it is now known to be.
    fn shape_places(&mut self, name: &str) {
        let Some(fleet) = self.power.fleets.get_mut(name) else { return };
        let is_needless =
            |id: &mut NodeId| self.nodes.get(id).is_none_or(|it| it.is_vacant() && it.power.place.is_surplus);
        let needless = Vec::from_iter(fleet.places.extract_if(.., is_needless));
        let (pool, (size, traits), places) = (Arc::clone(&fleet.pool), fleet.model(), fleet.places.clone());
        needless.into_iter().for_each(|id| self.forget_node(id));
        for id in places {
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            if !node.is_serving() {
                (node.record.capacity, node.record.traits) = (size, traits.clone());
            }
            node.record.labels =
                pool.labels.clone().into_iter().chain([("pool".into(), name.into())]).collect();
            node.record.invited_users = (!pool.users.is_empty()).then(|| pool.users.clone());
            node.is_staged_only = !pool.shared_folders;
            self.tell_scheduler(id);
            self.tell_gpus(id);
            self.review_node(id);
        }
    }

    /// What one instance lacks for a job, the next will too. But one that is older than the job may be older than
    /// its user as well.
    pub(in crate::engine) fn share_lacks(&mut self, now: Moment, id: NodeId, lack: Lack, submitted: Moment) {
        let Some((node, fleet)) = self.nodes.get(&id).zip(self.fleet_of(id)) else { return };
        if lack == Lack::Account && node.record.power.instance.as_ref().is_some_and(|it| it.since < submitted)
        {
            return;
        }
        let (lacks, places) = (node.standing.lacks_until(lack, now + LACKS_LAST), fleet.places.clone());
        for id in places {
            if self.nodes.get_mut(&id).is_some_and(|node| node.standing.take_over(&lacks)) {
                self.review_node(id);
            }
        }
    }

    /// Adds the instances that are starting, and the pools that may grow, the cheapest first.
    pub(super) fn offer_pools(&self, now: Moment, trial: &mut Trial) {
        let mut offers = Vec::new();
        for fleet in self.power.fleets.values() {
            let (pool, boot) = (&fleet.pool, self.pool_boot(fleet));
            let ids = |filter: fn(&Node) -> bool| {
                self.places(fleet).filter(move |it| filter(it)).map(|it| it.record.id)
            };
            trial.horizon = trial.horizon.max(lead(boot));
            for node in self.places(fleet).filter(|node| node.is_dormant()) {
                let instance = node.record.power.instance.as_ref();
                trial.coming.extend(instance.map(|it| coming(now, node.record.id, it.since, boot)));
            }
            let hire = Hire {
                vacant: ids(Node::is_vacant).take(self.room_to_grow(now, fleet)).collect(),
                rented: ids(|node| !node.is_vacant()).collect(),
                boot,
                idle: pool.idle,
                price: pool.price.unwrap_or_default(),
                worth: pool.worth(),
                budget: self.money_left(now, fleet),
            };
            offers.push((hire.price / f64::from(fleet.stated().cpus), hire));
        }
        offers.sort_by(|a, b| a.0.total_cmp(&b.0));
        trial.pools = offers.into_iter().map(|(_, hire)| hire).collect();
    }

    /// How many more instances it may have now.
    fn room_to_grow(&self, now: Moment, fleet: &Fleet) -> usize {
        let is_open = !self.power.is_halted
            && fleet.trouble.not_before <= now
            && fleet.inventory.is_known(&fleet.pool)
            && self.can_pay_for_one(now, fleet);
        let room = fleet.pool.max_instances.unwrap_or(0).saturating_sub(self.instance_count(fleet));
        if is_open { room as usize } else { 0 }
    }

    pub(super) fn pool_reason(&self, now: Moment, name: &str) -> Option<String> {
        let fleet = self.power.fleets.get(name)?;
        let undestroyed = self.places(fleet).filter(|node| node.age() == Some(Age::Ending));
        let undestroyed = undestroyed.filter_map(|node| node.power.trouble.why.as_ref()).next();
        let (cap, most) = (fleet.pool.max_spend.unwrap_or_default(), fleet.pool.max_instances.unwrap_or(0));
        if let Some(why) =
            undestroyed.or(fleet.inventory.undestroyed.as_ref()).or(fleet.inventory.relapse.why.as_ref())
        {
            Some(format!("An instance could not be destroyed, and may still cost money: {why}."))
        } else if let Some(why) = &fleet.inventory.trouble.why {
            Some(format!("Its instances cannot be listed: {why}."))
        } else if let Some(why) = &fleet.trouble.why {
            Some(format!("It has failed to grow: {why}."))
        } else if fleet.is_too_dear || !self.can_pay_for_one(now, fleet) {
            Some(format!(
                "What is left of this month's --max-spend of {cap} would not pay for one more instance's first task."
            ))
        } else if self.instance_count(fleet) >= most {
            Some(format!("It is at its cap of {}.", counted(most, "instance")))
        } else {
            fleet.shortfall()
        }
    }

    fn fleet_of(&self, id: NodeId) -> Option<&Fleet> {
        self.power.fleets.get(self.nodes.get(&id)?.record.power.pool.as_ref()?)
    }

    fn places<'a>(&'a self, fleet: &'a Fleet) -> impl Iterator<Item = &'a Node> {
        fleet.places.iter().filter_map(|id| self.nodes.get(id))
    }

    fn instance_count(&self, fleet: &Fleet) -> u32 {
        self.places(fleet).filter(|node| !node.is_vacant()).count() as u32 + fleet.inventory.strays
    }

    fn pool_boot(&self, fleet: &Fleet) -> Span {
        let boots = self.power.site.pools.get(&fleet.pool.name).into_iter().flat_map(|it| &it.boots);
        median(boots.copied()).or(fleet.pool.boot_time).unwrap_or(USUAL_BOOT)
    }
}
