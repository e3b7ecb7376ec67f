//! Matching the pilots to the demand.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use dandori_model::{Size, Span};

use super::{Decision, MANY, MEMORY, Need, Pilot, Pilots, SHORT, Shape, Terms};

/// A core is asked for only for this much work.
const WORTHWHILE: Duration = Duration::from_secs(5);
/// For a task of which nothing is known.
const ASSUMED: Duration = Duration::from_secs(60);
const ASSUMED_LIMIT: Span = Span::seconds(12 * 3600);
/// A pilot takes runs for at least this long.
const SERVICE: Span = Span::seconds(1800);
/// For each core, unless the tasks need more or the machine has less.
const USUAL_MEMORY: Size = Size::mib(2048);

impl Terms {
    /// The time that a pilot must have left for this run.
    pub(super) fn time_for(&self, need: &Need) -> Span {
        need.time.unwrap_or(self.longest_lease.map_or(ASSUMED_LIMIT, |it| it.times(0.5).min(ASSUMED_LIMIT)))
    }

    /// The largest pilot for such runs on the kind of machine that has most room for them, and the cores that all
    /// of that kind have for them.
    pub(super) fn largest(&self, need: &Need) -> Option<(Shape, u64)> {
        let (time, longest) = (self.time_for(need), self.longest_lease.unwrap_or(Span::MAX));
        // Otherwise it would have to be replaced as soon as it had started.
        let lease = (time <= longest.times(0.5)).then(|| (time + time.max(SERVICE)).min(longest))?;
        let each = need.cpus.max(1);
        let shapes = self.machines.iter().filter_map(|machine| {
            let usable = Some(machine.memory.0 / 10 * 9).filter(|usable| *usable > 0);
            let needed = need.memory.unwrap_or_default().0.div_ceil(each.into());
            let per_core =
                usable.map(|it| needed.max((it / u64::from(machine.cpus.max(1))).min(USUAL_MEMORY.0)));
            let by_memory = usable.zip(per_core).and_then(|(usable, per_core)| usable.checked_div(per_core));
            let cpus = by_memory.unwrap_or(u64::MAX).min(machine.cpus.into()) as u32 / each * each;
            let shape = Shape { cpus, memory: per_core.map(|it| Size(it * u64::from(cpus))), lease };
            Some((shape, u64::from(cpus) * u64::from(machine.count))).filter(|(_, all)| *all > 0)
        });
        shapes.max_by_key(|(_, all)| *all)
    }
}

impl Pilots {
    pub(super) fn review(&mut self, now: Instant, decisions: &mut Vec<Decision>) {
        self.remember(now);
        self.release(now, decisions);
        let mut judged: Option<(Need, bool)> = None;
        let mut forwarded = Vec::new();
        for place in 0..self.waiting.len() {
            let (run, need) = self.waiting[place];
            let need = Need { followers: 0, ..need };
            let stays = match judged {
                Some((same, stays)) if same == need => stays,
                _ => self.provide_for(now, &need, judged.is_none(), decisions),
            };
            judged = Some((need, stays));
            forwarded.push(!stays);
            if !stays {
                decisions.push(Decision::Forward(run));
                self.stragglers.push_back(now);
            }
        }
        let mut forwarded = forwarded.into_iter();
        self.waiting.retain(|_| forwarded.next() != Some(true));
        self.stragglers.drain(..self.stragglers.len().saturating_sub(MANY as usize));
    }

    fn remember(&mut self, now: Instant) {
        let running = self.pilots.values().flat_map(|pilot| pilot.runs.values());
        for (need, began) in running.copied().chain(self.waiting.iter().map(|(_, need)| (*need, None))) {
            let Some(sweep) = self.sweeps.get_mut(&need.job) else { continue };
            sweep.seen = now;
            // Until one has ended, those that go on are all that there is to go by.
            sweep.took = sweep.took.or(began.map(|began| now - began).filter(|age| *age > SHORT));
        }
        self.sweeps.retain(|_, sweep| now - sweep.seen < MEMORY);
        self.stragglers.retain(|at| now - *at < MEMORY);
    }

    fn release(&mut self, now: Instant, decisions: &mut Vec<Decision>) {
        let is_awaited = |pilot: &Pilot| self.waiting.iter().any(|(_, need)| self.suits(now, pilot, need));
        let awaited = Vec::from_iter(self.pilots.values().map(|it| it.started.is_none() && is_awaited(it)));
        for (pilot, _) in self.pilots.values_mut().zip(awaited).filter(|(_, is_awaited)| *is_awaited) {
            pilot.useful_at = now;
        }
        let serving = self.pilots.values_mut().filter(|it| it.started.is_some() && !it.is_spent(now));
        let mut serving = Vec::from_iter(serving);
        serving.sort_by_key(|pilot| Reverse(pilot.shape.cpus));
        serving.into_iter().skip(self.terms.most).for_each(|pilot| pilot.is_draining = true);

        let idle = self.terms.idle;
        let is_done = |pilot: &Pilot| {
            pilot.runs.is_empty() && (pilot.is_spent(now) || now - pilot.useful_at >= idle.max(super::GATHER))
        };
        decisions
            .extend(self.pilots.extract_if(.., |_, it| is_done(it)).map(|(id, _)| Decision::Release(id)));
    }

    /// Submits pilots for such runs, and returns whether there is one to wait for. Only the first in line gets
    /// more than it must have.
    fn provide_for(
        &mut self,
        now: Instant,
        need: &Need,
        is_first: bool,
        decisions: &mut Vec<Decision>,
    ) -> bool {
        if self.duration(need).is_some_and(|duration| duration > SHORT) {
            return false;
        }
        let mut have = self.cores_for(now, need);
        if (have == 0 || is_first)
            && self.banned_until.is_none_or(|until| until <= now)
            && let Some((largest, all)) = self.terms.largest(need)
            && let Some(wanted) = self.wanted_cores()
        {
            let wanted = wanted.min(all).max(need.cpus.into());
            if have == 0 {
                self.make_way(now, decisions);
            }
            while let Some(cpus) = self.next_size(now, need, largest.cpus, wanted, have) {
                let memory =
                    largest.memory.map(|all| Size(all.0 / u64::from(largest.cpus) * u64::from(cpus)));
                let (id, shape) = (self.next_id, Shape { cpus, memory, ..largest });
                self.adopt(now, id, shape, Vec::new());
                let made_for = self.terms.time_for(need);
                self.pilots.entry(id).and_modify(|pilot| pilot.made_for = made_for);
                decisions.push(Decision::Submit(id, shape));
                have += u64::from(cpus);
            }
        }
        have > 0
    }

    fn cores_for(&self, now: Instant, need: &Need) -> u64 {
        let is_promising = |pilot: &&Pilot| self.suits(now, pilot, need) && !pilot.is_clogged(now);
        self.pilots.values().filter(is_promising).map(|pilot| u64::from(pilot.shape.cpus)).sum()
    }

    /// `None` if there are too few runs. The server decides how many the bridge has at once, and more cores than
    /// those take would stand idle.
    fn wanted_cores(&self) -> Option<u64> {
        let given = self.pilots.values().flat_map(|pilot| pilot.runs.values()).map(|(need, _)| need);
        let (mut count, mut cores, mut work, mut jobs) =
            (self.stragglers.len() as u64, 0, 0.0, BTreeMap::new());
        let work_of =
            |need: &Need| self.duration(need).unwrap_or(ASSUMED).as_secs_f64() * f64::from(need.cpus);
        for need in self.waiting.iter().map(|(_, need)| need).chain(given) {
            (count, cores, work) = (count + 1, cores + u64::from(need.cpus), work + work_of(need));
            jobs.insert(need.job, need);
        }
        for (job, need) in jobs {
            let followers = self.sweeps.get(&job).map_or(0, |sweep| sweep.followers);
            (count, work) = (count.saturating_add(followers), work + followers as f64 * work_of(need));
        }
        (count >= MANY).then(|| cores.min((work / WORTHWHILE.as_secs_f64()).ceil() as u64))
    }

    /// Lets an idle pilot go if all places are taken.
    fn make_way(&mut self, now: Instant, decisions: &mut Vec<Decision>) {
        let active = || self.pilots.iter().filter(|(_, pilot)| !pilot.is_spent(now));
        let idle = active().find(|(_, pilot)| pilot.started.is_some() && pilot.runs.is_empty());
        if let Some(id) = idle.filter(|_| active().count() >= self.terms.most).map(|(id, _)| *id) {
            self.pilots.remove(&id);
            decisions.push(Decision::Release(id));
        }
    }

    /// The first is small, so that it soon finds a gap on a busy cluster. Only the last takes a whole machine.
    fn next_size(&self, now: Instant, need: &Need, largest: u32, wanted: u64, have: u64) -> Option<u32> {
        let active = Vec::from_iter(self.pilots.values().filter(|pilot| !pilot.is_spent(now)));
        let (missing, largest, most) = (wanted.saturating_sub(have), u64::from(largest), self.terms.most);
        let size = if missing == 0 || self.pilots.len() >= 2 * most {
            return None;
        } else if active.len() + 1 < most {
            if have == 0 { wanted.min(largest) / 8 } else { missing.min(largest).div_ceil(2) }
        } else if active.len() < most {
            missing.min(largest)
        } else {
            // Those that were made for a trickle must not have to serve a flood. The smallest goes when this starts.
            let smallest = active.iter().map(|pilot| u64::from(pilot.shape.cpus)).min()?;
            let are_outgrown = have > 0 && missing > have && missing.min(largest) >= 4 * smallest;
            (are_outgrown && active.iter().all(|it| it.started.is_some())).then(|| missing.min(largest))?
        };
        let each = need.cpus.max(1);
        Some((size as u32 / each).max(1) * each)
    }
}
