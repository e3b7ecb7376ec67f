//! The choice of node, by earliest expected finish.

use dandori_model::{Devices, Gpus, JobId, Moment, NodeId, Span};

use crate::access::Access;
use crate::node::{Basis, Node, Opening};
use crate::pass::Pass;
use crate::reserve::{RESERVATIONS, Reservation};
use crate::seats::Counting;
use crate::standings::SHORTLIST;
use crate::taken::{ANY_DEVICE, numbers};
use crate::{Need, Waiting};

/// How far down an order of speed to search for nodes that have room.
const DEPTH: usize = 16 * SHORTLIST;
/// Two measurements of one node's speed differ by as much.
pub(crate) const NOISE: f64 = 1.15;
/// A job waits for a better node only to finish in this part of the time, and by `LEAST_GAIN` sooner.
pub(crate) const CLEARLY_SOONER: f64 = 0.75;
pub(crate) const LEAST_GAIN: Span = Span::seconds(2);
/// It waits up to twice as long as it expected to, plus this.
const GRACE: Span = Span::seconds(1);
const MOST_PATIENCE: Span = Span::seconds(30 * 60);

/// A node on which a task can start now.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Offer {
    pub node: NodeId,
    pub devices: Devices,
    /// With the time to fetch.
    pub run_time: Span,
    fetch: Span,
    /// The parts of GPUs that it would leave idle: on its own device, or on the node if it wants none.
    idle_parts: u32,
    free_cpus: u32,
}

impl Offer {
    /// Less leaves more to other jobs, of the network first.
    pub fn waste(&self) -> (Span, u32, u32, NodeId) {
        (self.fetch, self.idle_parts, self.free_cpus, self.node)
    }
}

impl Pass<'_> {
    /// The fullest of the nodes on which the task would be about as quick as on any. That leaves the large gaps
    /// to wide jobs.
    pub fn best_offer(&self, need: &Need) -> Option<Offer> {
        let access = self.scheduler.access(need.shape());
        let offer = |id| self.offer(access, id, need);
        let mut fitting = access.vacancies().filter(|it| need.fits(it.free, it.capacity)).map(|it| it.id);
        let mut offers: Vec<_> = fitting.by_ref().filter_map(offer).take(SHORTLIST).collect();
        if offers.len() == SHORTLIST {
            if offers.iter().all(|offer| offer.idle_parts > 0) {
                offers.extend(fitting.take(DEPTH).filter_map(offer).find(|offer| offer.idle_parts == 0));
            }
            let orders = self.scheduler.standings.fastest(false);
            offers.extend(orders.flat_map(|order| order.take(DEPTH).filter_map(offer).take(SHORTLIST)));
            offers.extend(access.nearest_to_data(SHORTLIST, offer));
        }
        let good_enough = offers.iter().map(|offer| offer.run_time).min()?.times(NOISE);
        offers.retain(|offer| offer.run_time <= good_enough);
        offers.into_iter().min_by_key(Offer::waste)
    }

    /// Reserves a node that is worth waiting for instead, and says whether there was one. As a node is reserved
    /// for one task, the tasks behind do not all decline too.
    pub fn decline(&mut self, job: JobId, waiting: &Waiting, offer: Offer) -> bool {
        let (need, now) = (&waiting.need, self.now);
        let patience = self.scheduler.patience.get(&job).copied();
        // Only the last tasks of an array decide when it ends.
        let matters = waiting.tasks <= RESERVATIONS as u64 && offer.run_time > LEAST_GAIN;
        if need.guess.is_none() || !matters || self.reserving >= RESERVATIONS {
            return false;
        }
        let access = self.scheduler.access(need.shape());
        // Its seats would stand idle meanwhile.
        if access.is_limited {
            return false;
        }
        let by = patience.unwrap_or(now + MOST_PATIENCE);
        let Some((id, opening, finish)) = self.soonest_finish(access, need, offer, by) else { return false };
        let gain = now + offer.run_time - finish;
        if finish - now > offer.run_time.times(CLEARLY_SOONER) && patience.is_none() || gain < LEAST_GAIN {
            return false;
        }
        let wait = opening.at - now;
        let patience = patience.unwrap_or(by.min(opening.at + gain.min(wait + GRACE)));
        self.scheduler.patience.insert(job, patience);
        self.keep_nodes(need, [(id, Reservation::by_choice(job, opening, patience))]);
        true
    }

    pub fn offer(&self, access: Access, id: NodeId, need: &Need) -> Option<Offer> {
        let node = access.node(id).filter(|node| node.has_room(need, Counting::Free))?;
        if !access.is_clear(id, node, need, self.now) || !access.affords(node, Counting::Free) {
            return None;
        }
        let fetch = access.fetch_time(id);
        let among = match self.scheduler.reservations.get(&id) {
            Some(reservation) => reservation.admits(node, need, fetch, Counting::Free, self.now)?,
            None => ANY_DEVICE,
        };
        let taken = node.taken(Counting::Free);
        let devices = node.devices_for(need, taken, among)?;
        let left_of = |device| Gpus::PARTS.saturating_sub(taken.parts(device) + need.parts_of_each());
        let idle_parts = match need.gpus {
            Some(_) => numbers(devices).map(left_of).sum(),
            None => node.devices.len() * Gpus::PARTS,
        };
        let work = if need.lending == crate::Lending::Never {
            node.run_time(need, self.now, self.now)
        } else {
            Span::ZERO
        };
        let run_time = fetch + work;
        Some(Offer { node: id, devices, run_time, fetch, idle_parts, free_cpus: node.free().cpus })
    }

    /// Among the fast nodes, and those near its data, that are expected to have room for the task `by` then.
    fn soonest_finish(
        &self,
        access: Access,
        need: &Need,
        offer: Offer,
        by: Moment,
    ) -> Option<(NodeId, Opening, Moment)> {
        let (scheduler, now) = (&*self.scheduler, self.now);
        let finish = |id| {
            let fetch = access.fetch_time(id);
            let could_be_better = |node: &&Node| {
                let idle = need.guess.map(|guess| guess.median().times(node.pace.stretch(&guess)));
                need.suits(node.capacity)
                    && idle.is_some_and(|idle| fetch + idle.times(NOISE) < offer.run_time)
            };
            let node = access.node(id).filter(could_be_better)?;
            let opening = node.opening(access.want(*need), now);
            let is_due = opening.basis < Basis::Age && now < opening.at && opening.at <= by;
            (is_due && access.is_clear(id, node, need, opening.at))
                .then(|| (id, opening, opening.at + fetch + node.run_time(need, opening.at, now)))
        };
        let shortlist = scheduler.fastest_nodes();
        let is_unreserved = |id: &NodeId| !scheduler.reservations.contains_key(id);
        let is_nearer = |&id: &NodeId| access.fetch_time(id) < offer.fetch && access.node(id).is_some();
        let nearer = (offer.fetch > Span::ZERO)
            .then(|| access.nearest_to_data(DEPTH, |id| Some(id).filter(is_nearer)));
        let unreserved = shortlist.chain(nearer.into_iter().flatten()).filter(is_unreserved);
        unreserved.filter_map(finish).min_by_key(|&(id, _, finish)| (finish, id))
    }
}
