//! Stops preemptible tasks for those that are not, and keeps their room for the task that it was freed for.
//!
//! While a pass lasts, a task that was pledged room is seated in it beside the tasks that are leaving. So all that
//! the pass decides later leaves that room alone.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use dandori_model::{JobId, Moment, NodeId};

use crate::access::Access;
use crate::node::Node;
use crate::pass::{Berth, Pass};
use crate::seats::Counting;
use crate::taken::ANY_DEVICE;
use crate::victims::{Clearing, Shortages};
use crate::{Need, Scheduler, Slot, Waiting};

/// Every pass looks at each pledge. More tasks preempt as these start.
const MOST_PLEDGES: usize = 512;

/// Room and seats that go to one waiting task, once others have left.
#[derive(Debug, Clone)]
pub(crate) struct Pledge {
    berths: Vec<Berth>,
    /// Only during a pass.
    slots: Vec<Slot>,
}

impl Pledge {
    pub fn is_on(&self, node: NodeId) -> bool {
        self.berths.iter().any(|&(id, _)| id == node)
    }
}

impl Scheduler {
    /// The tasks to stop, each by the slot of its first node. They already count as leaving.
    pub fn take_preemptions(&mut self) -> Vec<Slot> {
        std::mem::take(&mut self.preemptions)
    }
}

impl Pass<'_> {
    pub fn has_victims(&self) -> bool {
        self.scheduler.preemptible > 0 && self.pledged < MOST_PLEDGES
    }

    pub fn may_preempt(&self, access: Access) -> bool {
        !access.class.is_preemptible && self.has_victims()
    }

    /// The nodes that might have room once tasks have left, each once.
    pub fn preemption_candidates<'a>(&self, access: Access<'a>) -> impl Iterator<Item = NodeId> + use<'a> {
        let is_unyielding =
            move |id: &NodeId| access.scheduler.nodes.get(id).is_some_and(|it| !it.is_yielding());
        access.yielding().chain(access.vacancies().map(|it| it.id).filter(is_unyielding))
    }

    /// Starts the tasks whose room has come free, and seats the others. A pledge that cannot come true lapses.
    pub fn honour_pledges(&mut self) {
        let pledges = std::mem::take(&mut self.scheduler.pledges).into_iter();
        let mut pledges: Vec<_> =
            pledges.flat_map(|(job, all)| all.into_iter().map(move |it| (job, it.berths))).collect();
        self.pledged = 0;
        // They all fit together in the end, so one that starts early takes nothing from the rest.
        pledges.retain(|(job, berths)| {
            let ripe = self.redeemable(*job, berths, Counting::Free);
            ripe.map(|(waiting, berths)| self.start(*job, waiting, &berths)).is_none()
        });
        for (job, berths) in pledges {
            if let Some((waiting, berths)) = self.redeemable(job, &berths, Counting::Leaving) {
                self.pledge(job, waiting.need, berths);
            }
        }
    }

    /// Unseats the pledged tasks. Their seats stay kept, which explains the wait of others.
    pub fn lift_pledges(&mut self) {
        let pledges = self.scheduler.pledges.values_mut().flatten();
        for slot in pledges.flat_map(|pledge| std::mem::take(&mut pledge.slots)).collect::<Vec<_>>() {
            if let Some(occupant) = self.scheduler.vacate(slot) {
                let seats = occupant.seats(self.scheduler.classes.get(occupant.class));
                self.scheduler.keep_seats(occupant.job, seats);
            }
        }
    }

    /// For a task that has found room elsewhere. Says whether the job had a pledge.
    pub fn drop_pledge(&mut self, job: JobId) -> bool {
        let mut pledges = self.scheduler.pledges.remove(&job).unwrap_or_default();
        let Some(dropped) = pledges.pop() else { return false };
        self.scheduler.pledges.extend((!pledges.is_empty()).then_some((job, pledges)));
        self.pledged -= 1;
        for slot in dropped.slots {
            self.scheduler.vacate(slot);
        }
        true
    }

    /// Pledges room to one of the job's tasks and says so, if stopping tasks or waiting for those that leave is
    /// all that it takes.
    pub fn preempt(&mut self, waiting: &Waiting) -> bool {
        let (job, need) = (waiting.rank.job, waiting.need);
        // It left a node to others, to wait for a better one.
        if self.scheduler.patience.get(&job).is_some_and(|&until| self.now < until) {
            return false;
        }
        let Some((berths, victims)) = self.cheapest_room(&need) else {
            let may_preempt = !self.scheduler.classes.get(need.class).is_preemptible;
            self.scheduler.has_spared_newcomers |= may_preempt && self.has_started_preemptible;
            return false;
        };
        for victim in victims {
            self.scheduler.dismiss(victim);
            self.scheduler.preemptions.push(victim);
        }
        for (id, _) in &berths {
            let fetch = self.scheduler.fetch_time(need.class, *id);
            if let Some((node, reservation)) =
                self.scheduler.nodes.get(id).zip(self.scheduler.reservations.get_mut(id))
            {
                reservation.let_in(node, &need, fetch, self.now);
            }
        }
        self.pledge(job, need, berths);
        self.has_new_pledges = true;
        true
    }

    fn pledge(&mut self, job: JobId, need: Need, berths: Vec<Berth>) {
        let seated = self.scheduler.seat_task(job, need, &berths, self.now);
        let slots = seated.into_iter().map(|(slot, _)| slot).collect();

        self.scheduler.pledges.entry(job).or_default().push(Pledge { berths, slots });
        self.pledged += 1;
    }

    /// The job and where its task would sit, if it still may have what it was pledged.
    fn redeemable(&self, job: JobId, pledged: &[Berth], counting: Counting) -> Option<(Waiting, Vec<Berth>)> {
        let waiting = self.scheduler.queue.get(job).filter(|_| self.unserved(job) > 0)?;
        let (need, access) = (&waiting.need, self.scheduler.access(waiting.need.shape()));
        let berth = |&(id, devices): &Berth| {
            let node = access.node(id).filter(|node| access.is_clear(id, node, need, self.now))?;
            Some((id, node.devices_for(need, node.taken(counting), devices)?))
        };
        let berths = access.team(pledged.iter().map(berth).collect::<Option<Vec<_>>>()?)?;
        let seats = access.seats_on(access.node(berths.first()?.0)?);
        self.scheduler.may_take(&seats, need, counting, self.now).then_some((waiting, berths))
    }

    /// The nodes and the victims that lose fewest tasks, and then least work.
    fn cheapest_room(&self, need: &Need) -> Option<(Vec<Berth>, BTreeSet<Slot>)> {
        let (scheduler, now) = (&*self.scheduler, self.now);
        let access = scheduler.access(need.shape());
        let seats = self.may_preempt(access).then(|| access.seats())?;
        if !scheduler.may_take(&seats, need, Counting::Preemptible, now) {
            return None;
        }
        let shortages = Shortages::of(scheduler, &seats);
        let clearing = |id| {
            let node = access.node(id).filter(|node| self.may_clear(access, id, node, need))?;
            let among = match scheduler.reservations.get(&id) {
                Some(reservation) => {
                    reservation.admits(node, need, access.fetch_time(id), Counting::Preemptible, now)?
                }
                None => ANY_DEVICE,
            };
            Some((id, self.clearing(node, need, among, &shortages)?))
        };
        let team = access.widening(|count| {
            let vacant = access.vacancies().map(|it| it.id).filter_map(clearing).take(count);
            let mut clearings: Vec<_> =
                access.yielding().filter_map(clearing).take(count).chain(vacant).collect();
            clearings.sort_by_key(|(id, clearing)| (cost(clearing), *id));
            clearings.dedup_by_key(|(id, _)| *id);
            access.team(clearings)
        })?;
        let seats = access.seats_on(access.node(team.first()?.0)?);
        let mut victims = team.iter().flat_map(|(_, clearing)| &clearing.victims).copied().collect();
        self.add_seat_holders(&mut victims, Shortages::of(scheduler, &seats))?;
        Some((team.into_iter().map(|(id, clearing)| (id, clearing.devices)).collect(), victims))
    }

    fn may_clear(&self, access: Access, id: NodeId, node: &Node, need: &Need) -> bool {
        node.has_room(need, Counting::Preemptible)
            && access.is_clear(id, node, need, self.now)
            && access.affords(node, Counting::Preemptible)
    }
}

fn cost(clearing: &Clearing) -> (usize, Reverse<Moment>) {
    (clearing.victims.len() + usize::from(clearing.lacks_seats), Reverse(clearing.oldest))
}
