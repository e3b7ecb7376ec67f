//! What is set aside for a task: what its user stated, and for the rest what has been learned.

use std::collections::BTreeMap;

use dandori_model::learn::Estimate;
use dandori_model::wire::Course;
use dandori_model::{Request, Resources, Size, Span};
use dandori_schedule::{ClassId, Guess, Lending, Need};
use dandori_store::{JobRecord, Run, Tenancy};

use super::Job;
use super::classes::Classes;

/// The cores that a shorter task keeps busy are mostly noise, and it is gone before they matter.
const LONG_ENOUGH_TO_CROWD: Span = Span::millis(500);
/// A task that keeps 1.3 cores busy is not worth a second one.
const SPARE_PART_OF_A_CORE: f32 = 0.6;

/// How the jobs of one class are packed.
#[derive(Debug)]
pub(super) struct Packing {
    /// Jobs that state their memory are packed by their estimate too. Their limit is still enforced.
    by_estimate: bool,
    /// Its tasks take several nodes, so a guess must fit the smallest, and not just the largest.
    is_wide: bool,
    /// How many of the class's nodes have these cores and this memory.
    sizes: BTreeMap<(u32, Size), u32>,
    /// A guess is cut down to one of these, so that it never keeps a job from running.
    ceilings: Vec<Resources>,
}

impl Packing {
    pub fn new(by_estimate: bool, is_wide: bool) -> Self {
        Self { by_estimate, is_wide, sizes: BTreeMap::new(), ceilings: Vec::new() }
    }

    /// One node has changed its size. Says whether the ceilings have changed.
    pub fn replace(&mut self, before: Option<Resources>, after: Option<Resources>) -> bool {
        if before == after {
            return false;
        }
        let key = |size: Resources| (size.cpus, size.memory);
        if let Some(size) = before.map(key)
            && let Some(count) = self.sizes.remove(&size).filter(|&count| count > 1)
        {
            self.sizes.insert(size, count - 1);
        }
        if let Some(size) = after {
            *self.sizes.entry(key(size)).or_default() += 1;
            let is_known = |it: &Resources| if self.is_wide { *it == size } else { it.covers(size) };
            if before.is_none() && self.ceilings.iter().any(is_known) {
                return false;
            }
        }
        let mut ceilings: Vec<Resources> = Vec::new();
        for &(cpus, memory) in self.sizes.keys().rev() {
            if self.is_wide || ceilings.last().is_none_or(|larger| larger.memory < memory) {
                ceilings.push(Resources { cpus, memory });
            }
        }
        std::mem::replace(&mut self.ceilings, ceilings) != self.ceilings
    }

    /// Fills in what was not `stated`.
    pub fn pack(
        &self,
        stated: Need,
        request: Request,
        estimate: Estimate,
        least_memory: Option<Size>,
        may_requeue: bool,
    ) -> Need {
        let crowds = request.cpus.is_none()
            && !request.is_parallel()
            && estimate.seconds.is_some_and(|it| it >= LONG_ENOUGH_TO_CROWD);
        let busy =
            estimate.cpus.filter(|_| crowds).map_or(0, |cores| (cores + 1.0 - SPARE_PART_OF_A_CORE) as u32);
        let memory = match (request.memory, estimate.memory.max(least_memory)) {
            (Some(limit), Some(guess)) if self.by_estimate && may_requeue => Some(guess.min(limit)),
            (limit, guess) => limit.or(guess),
        };
        let cut_to = |ceiling: &Resources| (memory.map(|it| it.min(ceiling.memory)), busy.min(ceiling.cpus));
        let cuts = self.ceilings.iter().filter(|&&ceiling| stated.suits(ceiling)).map(cut_to);
        match if self.is_wide { cuts.min() } else { cuts.max() } {
            Some((memory, cpus)) => Need {
                memory,
                cpus: cpus.max(stated.cpus),
                guesses_cpus: cpus > stated.cpus,
                guesses_memory: memory != stated.memory,
                ..stated
            },
            None => stated,
        }
    }
}

impl Classes {
    /// The most memory that a task of this job could be given.
    pub(super) fn most_memory(&self, job: &Job) -> Size {
        let ceilings = self.get(job.class).into_iter().flat_map(|class| &class.packing.ceilings);
        let suitable =
            ceilings.filter(|ceiling| ceiling.cpus >= job.record.request.cores()).map(|it| it.memory);
        if job.record.request.node_count() > 1 { suitable.min() } else { suitable.max() }.unwrap_or_default()
    }

    /// For the job's next task.
    pub(super) fn need(&self, job: &Job) -> Need {
        // Evicted tasks are the first to start, and what they took says little of an array's others.
        self.need_with(job.class, &job.record, job.record.least_memory.filter(|_| !job.again.is_empty()))
    }

    pub(super) fn need_with(&self, class: ClassId, record: &JobRecord, least_memory: Option<Size>) -> Need {
        let (request, stated) = (record.request, stated_need(class, record));
        let Some(packing) = self.get(class).map(|class| &class.packing) else { return stated };
        let estimate = record.expectation.as_ref().map(|it| it.profile.estimate).unwrap_or_default();
        packing.pack(stated, request, estimate, least_memory, !record.no_requeue)
    }
}

fn stated_need(class: ClassId, job: &JobRecord) -> Need {
    let guess = job.expectation.as_ref().and_then(|it| Guess::of(&it.profile));
    match job.tenancy() {
        Some(Tenancy::Holder) => Need { lending: Lending::Later, class, ..job.request.into() },
        Some(Tenancy::Lender { .. }) => Need { lending: Lending::Now, class, ..job.request.into() },
        Some(Tenancy::Tenant) | None => Need { guess, class, ..job.request.into() },
    }
}

/// What a run holds on its first node. Nobody knows when a suspended one will end.
pub(super) fn held_by(job: &Job, run: Run) -> Need {
    let goes_on = run.suspended_since.is_none();
    let stated = stated_need(job.class, &job.record);
    Need {
        cpus: run.room.cpus,
        memory: Some(run.room.memory),
        devices: run.devices,
        duration: run.limits.time.filter(|_| goes_on),
        guess: stated.guess.filter(|_| goes_on),
        is_leaving: run.course == Course::Stop,
        ..stated
    }
}
