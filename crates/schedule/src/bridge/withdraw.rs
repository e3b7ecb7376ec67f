//! Takes back runs that still wait behind a bridge, when they could start sooner elsewhere.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use dandori_model::{JobId, NodeId, Span};

use super::{Forwarded, Letdown};
use crate::Slot;
use crate::choice::LEAST_GAIN;
use crate::pass::Pass;

/// Another cluster's delay is a guess too, and a run loses its place in the queue that it leaves.
const CLEARLY_QUICKER: f64 = 3.0;
/// Busy nodes are no reason to take back a run that is due sooner than this.
const LONG_WAIT: Span = Span::seconds(60);
const LETDOWN_LASTS: Span = Span::seconds(86_400);

#[derive(Clone, Copy)]
struct Candidate {
    slot: Slot,
    job: JobId,
    run: Forwarded,
    remaining: Span,
}

impl Pass<'_> {
    /// Returns about how many runs and nodes it read.
    pub(super) fn withdraw(&mut self) -> usize {
        let now = self.now;
        self.scheduler.bridges.letdowns.retain(|_, it| now - it.at < LETDOWN_LASTS.max(it.stay));
        let candidates = self.candidates();
        // Each that is on its way back is seated where it will go, so that no place draws two.
        let (mut seated, mut stuck, mut effort) = (Vec::new(), BTreeSet::new(), candidates.len());
        let mut passers: Vec<_> = self.starts.iter().map(|start| (start.job, start.slot)).collect();
        for candidate @ Candidate { slot, job, run, .. } in candidates {
            if stuck.contains(&(job, slot.node)) || !run.is_withdrawn && !self.has_stayed(candidate) {
                continue;
            }
            effort += 8 + passers.len();
            if let Some(place) = self.better_place(candidate) {
                seated.push(place);
            } else if let Some(at) = passers.iter().position(|&passer| self.is_passed_by(candidate, passer)) {
                passers.swap_remove(at);
            } else {
                stuck.extend((!run.is_withdrawn).then_some((job, slot.node)));
                continue;
            }
            let bridges = &mut self.scheduler.bridges;
            if let Some((run, _)) = bridges.all.get_mut(&slot.node).and_then(|it| it.waiting.get_mut(&slot))
                && !std::mem::replace(&mut run.is_withdrawn, true)
            {
                let before = bridges.letdowns.get(&job).map_or(Span::ZERO, |it| it.stay);
                let stay = before.max(now - run.since).max(LEAST_GAIN);
                bridges.letdowns.insert(job, Letdown { node: slot.node, at: now, stay });
                bridges.withdrawals.push(slot);
            }
        }
        for slot in seated {
            self.scheduler.vacate(slot);
        }
        effort
    }

    /// Those that are already on their way first, and then those with longest to wait.
    fn candidates(&self) -> Vec<Candidate> {
        let scheduler = &*self.scheduler;
        let has_room = |id: NodeId| scheduler.nodes.get(&id).is_some_and(|node| node.free().cpus > 0);
        let has_room_here = !scheduler.standings.all_are_full() || !self.starts.is_empty();
        let mut candidates = Vec::new();
        for (&id, bridge) in scheduler.bridges.all.iter().filter(|(_, it)| it.is_in_touch) {
            if has_room_here || scheduler.bridges().any(|other| other != id && has_room(other)) {
                candidates.extend(bridge.waiting.iter().filter_map(|(&slot, &(run, size))| {
                    let remaining = bridge.remaining(size, self.now - run.since);
                    let job = scheduler.occupant(slot).filter(|it| !it.is_leaving)?.job;
                    Some(Candidate { slot, job, run, remaining })
                }));
            }
        }
        candidates.sort_by_key(|it| (!it.run.is_withdrawn, Reverse(it.remaining), Reverse(it.slot)));
        candidates
    }

    /// A run that was sent after one of its job was taken back stays twice as long, so none goes to and fro.
    fn has_stayed(&self, Candidate { job, run, .. }: Candidate) -> bool {
        let letdown = self.scheduler.bridges.letdowns.get(&job);
        letdown.is_none_or(|it| run.since < it.at || self.now - run.since >= it.stay + it.stay)
    }

    /// Seats the run on an idle node or on a quicker bridge.
    fn better_place(&mut self, Candidate { slot, job, run, remaining }: Candidate) -> Option<Slot> {
        let (need, now) = (run.need, self.now);
        let offers =
            if need.nodes > 1 { self.best_team(&need) } else { self.best_offer(&need).map(|it| vec![it]) };
        let is_sooner = |here: Span| {
            let slower_by = need.guess.map_or(Span::ZERO, |guess| here - guess.median());
            run.is_withdrawn || slower_by + LEAST_GAIN <= remaining
        };
        if let Some(offer) = offers.and_then(|all| all.into_iter().max_by_key(|offer| offer.run_time))
            && is_sooner(offer.run_time)
        {
            // One of its nodes is enough to keep a second such task from being drawn by the same.
            return Some(self.scheduler.seat_task(job, need, &[(offer.node, offer.devices)], now).pop()?.0);
        }
        let other = self.best_crossing(job, &need, &[slot.node].into())?;
        (other.cost.times(CLEARLY_QUICKER) + LEAST_GAIN <= remaining).then_some(())?;
        let berth = [(other.id, need.devices)];
        Some(self.scheduler.seat_task(job, other.held(need), &berth, now).pop()?.0)
    }

    /// Whether a task that is behind it in the queue has just been given room that it could have had. Else a pool
    /// that is never idle would leave it there for ever.
    fn is_passed_by(
        &self,
        Candidate { job, run, remaining, .. }: Candidate,
        (other, slot): (JobId, Slot),
    ) -> bool {
        let (scheduler, need) = (&*self.scheduler, &run.need);
        let access = scheduler.access(need.shape());
        let (Some(node), Some(passer)) = (access.node(slot.node), scheduler.occupant(slot)) else {
            return false;
        };
        let Some((_, priority)) = node.last_start_in_turn.filter(|&(at, _)| at == self.now) else {
            return false;
        };
        let league = |class, priority| scheduler.classes.league(class, priority);
        let turnover = passer.end.known().map_or(Span::ZERO, |end| end - self.now);
        (league(need.class, Reverse(run.priority)), job) < (league(passer.class, priority), other)
            && need.nodes <= 1
            && passer.room.covers(need.room(node.capacity))
            && need.gpus.is_none_or(|gpus| gpus.devices() <= passer.devices.len())
            && remaining >= LONG_WAIT.max(turnover + turnover)
    }
}
