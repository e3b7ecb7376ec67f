//! How the scheduler is told of running tasks, and what it expects of them.

use std::cmp::Reverse;

use dandori_model::learn::RunTimes;
use dandori_model::{Devices, Gpus, JobId, Moment, NodeId, Resources, Span};

use crate::occupant::{End, Occupant, Role};
use crate::pass::Berth;
use crate::pool::{Extent, Seats};
use crate::seats::Counting;
use crate::{Guess, Lending, Need, Scheduler, Slot};

impl Scheduler {
    /// Records a task that already runs, whether or not it fits, on its first node. Its limit and its guess count
    /// from `since`. It takes the task's seats, as if all of its nodes were like this one.
    pub fn occupy(&mut self, id: NodeId, job: JobId, need: Need, since: Moment) -> Slot {
        self.queue.count_running(job, 1);
        self.admit(id, job, need, since, true)
    }

    /// Records the room of a task on a further node. Call it right after [`Self::occupy`], which is how the slots
    /// are known to be of one task.
    pub fn occupy_beside(&mut self, id: NodeId, job: JobId, need: Need, since: Moment) -> Slot {
        self.admit(id, job, need, since, false)
    }

    /// Frees a slot, and says whose it was. Repeating it changes nothing.
    pub fn release(&mut self, slot: Slot) -> Option<JobId> {
        let occupant = self.vacate(slot)?;
        self.bridges.forget_slot(slot);
        if occupant.is_first() {
            self.queue.count_running(occupant.job, -1);
        }
        Some(occupant.job)
    }

    /// Replaces the distribution of a running task's whole wall time on its node. The slot stays the same.
    pub fn sharpen(&mut self, slot: Slot, times: RunTimes) -> Slot {
        for slot in self.slots_with(slot) {
            if let Some(occupant) = self.unseat(slot) {
                self.seat(slot, Occupant { times: Some(times), ..occupant }.seen_at(occupant.since));
            }
        }
        slot
    }

    /// In whole devices.
    pub fn gpus_reserved(&self, node: NodeId) -> f64 {
        let parts = self.nodes.get(&node).map_or(0, |node| node.taken(Counting::Free).all_parts());
        f64::from(parts) / f64::from(Gpus::PARTS)
    }

    pub fn room(&self, slot: Slot) -> Resources {
        self.occupant(slot).map(|occupant| occupant.room).unwrap_or_default()
    }

    /// `None` for a task with neither a limit nor a guess.
    pub fn expected_end(&self, slot: Slot, now: Moment) -> Option<Moment> {
        let occupant = self.occupant(slot)?;
        let end = occupant.end.known().filter(|&end| end > now);
        end.or_else(|| occupant.end_seen_at(now).known()).map(|end| end.max(now))
    }

    /// The cores that the node's running tasks are expected to keep busy in each step from now. A task with no
    /// guess is taken to use all of its cores until its limit.
    pub fn busy_cores(&self, node: NodeId, now: Moment, step: Span) -> [f32; 12] {
        std::array::from_fn(|index| {
            let from = now + step.times(index as f64);
            let occupants = self.nodes.get(&node).into_iter().flat_map(|node| node.occupants());
            occupants.fold(0.0, |sum, (_, occupant)| sum + occupant.mean_busy_cores(from, step, now))
        })
    }

    /// Moves the end of each task that has outlived its guess.
    pub(crate) fn revise(&mut self, now: Moment) {
        let due = self.overruns.iter().take_while(|&&(moment, _)| moment <= now);
        for slot in due.map(|&(_, slot)| slot).collect::<Vec<_>>() {
            if let Some(occupant) = self.unseat(slot) {
                self.seat(slot, occupant.seen_at(now));
            }
        }
    }

    /// Gives a task its room on all of its nodes, without counting it as running.
    pub(crate) fn seat_task(
        &mut self,
        job: JobId,
        need: Need,
        berths: &[Berth],
        now: Moment,
    ) -> Vec<(Slot, Devices)> {
        let admit = |(at, &(id, devices)): (usize, &Berth)| {
            (self.admit(id, job, Need { devices, ..need }, now, at == 0), devices)
        };
        berths.iter().enumerate().map(admit).collect()
    }

    /// Undoes [`Self::admit`].
    pub(crate) fn vacate(&mut self, slot: Slot) -> Option<Occupant> {
        let occupant = self.unseat(slot)?;
        self.classes.terms_mut(occupant.class).running.remove(&slot);
        if let Role::Beside(Some(first)) = occupant.role {
            self.companions.remove(&(first, slot));
        }
        Some(occupant)
    }

    /// Marks a task as leaving, on all of its nodes.
    pub(crate) fn dismiss(&mut self, first: Slot) {
        for slot in self.slots_with(first) {
            if let Some(occupant) = self.unseat(slot) {
                self.seat(slot, occupant.leaving());
            }
        }
    }

    /// The slot that stands for the task which has this one.
    pub(crate) fn first_slot(&self, slot: Slot) -> Slot {
        match self.occupant(slot).map(|occupant| occupant.role) {
            Some(Role::Beside(Some(first))) if self.occupant(first).is_some() => first,
            _ => slot,
        }
    }

    /// A task's first slot and its others.
    pub(crate) fn slots_with(&self, first: Slot) -> Vec<Slot> {
        let others = self.companions.range((first, first)..).take_while(|pair| pair.0 == first);
        [first].into_iter().chain(others.map(|&(_, slot)| slot)).collect()
    }

    pub(crate) fn seats_of(&self, slot: Slot) -> Seats {
        self.occupant(slot).map(|it| it.seats(self.classes.get(it.class))).unwrap_or_default()
    }

    pub(crate) fn occupant(&self, slot: Slot) -> Option<&Occupant> {
        self.nodes.get(&slot.node)?.occupant(slot)
    }

    pub(crate) fn seat(&mut self, slot: Slot, mut occupant: Occupant) {
        let class = self.classes.get(occupant.class);
        occupant.is_preemptible = class.is_preemptible;
        self.preemptible += usize::from(occupant.is_preemptible);
        self.pools.take(slot, &occupant, class);
        self.overruns.extend(occupant.guessed_end().map(|end| (end, slot)));
        self.change_node(slot.node, |node| node.seat(slot, occupant));
    }

    pub(crate) fn unseat(&mut self, slot: Slot) -> Option<Occupant> {
        self.occupant(slot)?;
        let occupant = self.change_node(slot.node, |node| node.unseat(slot))?;
        self.preemptible -= usize::from(occupant.is_preemptible);
        self.pools.give_back(slot, &occupant, self.classes.get(occupant.class));
        occupant.guessed_end().map(|end| self.overruns.remove(&(end, slot)));
        Some(occupant)
    }

    fn admit(&mut self, id: NodeId, job: JobId, need: Need, since: Moment, is_first: bool) -> Slot {
        let slot = Slot { serial: self.next_serial, node: id };
        self.next_serial += 1;
        let fetch = self.fetch_time(need.class, id).as_seconds() as f32;
        let node = self.nodes.entry(id).or_default();
        let here = |guess: Guess| {
            let median = guess.median().max(Span::millis(1));
            let stretch = node.time_for(&guess, median, since, since).as_seconds() / median.as_seconds();
            RunTimes(guess.times.scaled(stretch).0.map(|time| fetch + time))
        };
        // On a bridge it is told the room of the whole task, and holds no devices.
        let is_bridged = self.bridges.contains(id);
        let room = Need { exclusive: need.exclusive && !is_bridged, ..need }.room(node.capacity);
        let parts_of_each = need.parts_of_each();
        let role = if is_first {
            self.last_first = Some((job, slot));
            Role::First(match is_bridged {
                true => Extent::behind(need.shape(), room),
                false => Extent::over(need.nodes, room.cpus, need.devices.len() * parts_of_each),
            })
        } else {
            let first = self.last_first.filter(|&(other, _)| other == job).map(|(_, first)| first);
            self.companions.extend(first.map(|first| (first, slot)));
            Role::Beside(first)
        };
        let occupant = Occupant {
            job,
            class: need.class,
            room,
            devices: need.devices,
            parts_of_each,
            role,
            is_preemptible: false,
            is_leaving: false,
            since,
            limit: need.duration.map(|duration| since + duration),
            times: need.guess.map(here),
            busy_cores: need.guess.map_or(need.cpus as f32, |guess| guess.busy_cores),
            end: End::Unknown { since: Reverse(since) },
        };
        let lent =
            Occupant { room: Resources::default(), devices: Devices::default(), busy_cores: 0.0, ..occupant };
        let occupant = if need.lending == Lending::Now { lent } else { occupant };
        self.classes.terms_mut(need.class).running.insert(slot);
        self.seat(slot, if need.is_leaving { occupant.leaving() } else { occupant.seen_at(since) });
        slot
    }
}
