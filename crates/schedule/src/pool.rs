//! Counted things that tasks hold while they run, wherever they run: licences, and the limits of queues.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dandori_model::{Moment, Resources};

use crate::need::Shape;
use crate::occupant::Occupant;
use crate::{Class, Scheduler, Slot};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PoolId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Draw {
    pub pool: PoolId,
    pub amount: Amount,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Amount {
    /// For each task.
    Fixed(u32),
    /// Over all of the task's nodes.
    Cpus,
    /// Thousandths of a GPU, over all of the task's nodes.
    GpuParts,
}

/// What a whole task takes of that which pools may count.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Extent {
    pub cpus: u64,
    pub gpu_parts: u64,
}

impl Extent {
    /// From what it takes on each.
    pub fn over(nodes: u32, cpus: u32, gpu_parts: u32) -> Self {
        let nodes = u64::from(nodes.max(1));
        Self { cpus: nodes * u64::from(cpus), gpu_parts: nodes * u64::from(gpu_parts) }
    }

    /// From the room of the whole task on a bridge.
    pub fn behind(shape: Shape, room: Resources) -> Self {
        let parts = shape.gpus.map_or(0, |gpus| gpus.devices() * gpus.parts_of_each());
        Self { cpus: room.cpus.into(), ..Self::over(shape.nodes, 0, parts) }
    }
}

/// The seats that a task takes in each pool. None is zero.
pub(crate) type Seats = BTreeMap<PoolId, u64>;

impl Class {
    pub(crate) fn seats(&self, extent: Extent) -> Seats {
        let mut seats = Seats::new();
        for draw in &self.draws {
            let count = match draw.amount {
                Amount::Fixed(count) => count.into(),
                Amount::Cpus => extent.cpus,
                Amount::GpuParts => extent.gpu_parts,
            };
            if count > 0 {
                *seats.entry(draw.pool).or_default() += count;
            }
        }
        seats
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pool {
    pub size: Option<u64>,
    pub used: u64,
    /// The part of `used` that is about to come back.
    pub leaving: u64,
    /// The part of `used` that preemption could bring back.
    pub preemptible: u64,
    /// Who holds that part, the youngest first.
    pub victims: BTreeSet<(Reverse<Moment>, Reverse<Slot>)>,
    /// How many draws of classes name it.
    pub drawers: usize,
    /// The seats that each holder is sure to give back by then.
    returns: BTreeMap<(Moment, Slot), u64>,
}

impl Pool {
    /// When so many seats are sure to be free.
    pub fn opening(&self, seats: u64, now: Moment) -> Option<Moment> {
        let mut lack = (self.used + seats).saturating_sub(self.size?);
        let is_enough = |(_, returned): &(_, &u64)| {
            lack = lack.saturating_sub(**returned);
            lack == 0
        };
        self.returns.iter().find(is_enough).map(|(&(moment, _), _)| moment.max(now))
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Pools(BTreeMap<PoolId, Pool>);

impl Pools {
    pub fn get(&self, id: PoolId) -> Option<&Pool> {
        self.0.get(&id)
    }

    pub fn size(&self, id: PoolId) -> Option<u64> {
        self.get(id)?.size
    }

    pub fn free(&self, id: PoolId) -> u64 {
        self.get(id).and_then(|pool| Some(pool.size?.saturating_sub(pool.used))).unwrap_or(u64::MAX)
    }

    /// Whether any pool that the class draws on has a size.
    pub fn limit(&self, class: &Class) -> bool {
        class.draws.iter().any(|draw| self.size(draw.pool).is_some())
    }

    pub fn take(&mut self, slot: Slot, occupant: &Occupant, class: &Class) {
        for (id, seats) in occupant.seats(class) {
            self.change(id, |pool| {
                pool.used += seats;
                pool.returns.extend(occupant.limit.map(|limit| ((limit, slot), seats)));
                if occupant.is_leaving {
                    pool.leaving += seats;
                } else if gives_up_seats(class) {
                    pool.preemptible += seats;
                    pool.victims.insert((Reverse(occupant.since), Reverse(slot)));
                }
            });
        }
    }

    pub fn give_back(&mut self, slot: Slot, occupant: &Occupant, class: &Class) {
        for (id, seats) in occupant.seats(class) {
            self.change(id, |pool| {
                pool.used -= seats;
                occupant.limit.map(|limit| pool.returns.remove(&(limit, slot)));
                if occupant.is_leaving {
                    pool.leaving -= seats;
                } else if pool.victims.remove(&(Reverse(occupant.since), Reverse(slot))) {
                    pool.preemptible -= seats;
                }
            });
        }
    }

    pub fn change_drawers(&mut self, old: &[Draw], new: &[Draw]) {
        new.iter().for_each(|draw| self.change(draw.pool, |pool| pool.drawers += 1));
        old.iter().for_each(|draw| self.change(draw.pool, |pool| pool.drawers -= 1));
    }

    fn change(&mut self, id: PoolId, change: impl FnOnce(&mut Pool)) {
        let pool = self.0.entry(id).or_default();
        change(pool);
        if pool.size.is_none() && pool.used == 0 && pool.drawers == 0 {
            self.0.remove(&id);
        }
    }
}

/// A booked task would be back at the front of the queue, and take its seats again.
fn gives_up_seats(class: &Class) -> bool {
    class.is_preemptible && class.booking.is_none()
}

impl Scheduler {
    /// `None` is no limit. Tasks that already run keep their seats.
    pub fn set_pool(&mut self, id: PoolId, size: Option<u64>) {
        self.pools.change(id, |pool| pool.size = size);
    }

    pub fn pool_used(&self, id: PoolId) -> u64 {
        self.pools.get(id).map_or(0, |pool| pool.used)
    }
}
