//! What goes into the ledger: runs, the cores that nodes offer, and how licences stand.

use std::collections::BTreeMap;

use dandori_model::{Gpus, JobId, Moment, Span, Wait};
use dandori_schedule::{ClassId, Hindrance};
use dandori_store::usage::{Ledger, Level, Outcome, Place, Ran, Shift};
use dandori_store::{MemberRecord, Phase, Run, Stage, TaskRecord, Tenancy};

use super::pools::Pool;
use super::{Engine, Job, TICKS_IN_TIMEOUT};

/// How often all nodes are looked at, to see which have been lost or have come back.
const ROLL_CALL: Span = Span::seconds(5);

#[derive(Default)]
pub(super) struct Accounting {
    /// As the ledger has them. None is zero.
    cores: BTreeMap<Level, u64>,
    of_licenses: BTreeMap<Level, u64>,
    last_roll_call: Moment,
    /// The jobs that take licences and have tasks that are free to start.
    wanting: BTreeMap<ClassId, Wanting>,
    /// Since when tasks of arrays have been free to start, where that is later than for the others.
    pub requeued: BTreeMap<(JobId, u32), Moment>,
}

#[derive(Default)]
struct Wanting {
    jobs: BTreeMap<JobId, u64>,
    tasks: u64,
}

impl Accounting {
    pub fn new(levels: BTreeMap<Level, u64>) -> Self {
        let (cores, of_licenses) =
            levels.into_iter().partition(|(level, _)| matches!(level, Level::Cores(_)));
        Self { cores, of_licenses, ..Self::default() }
    }

    /// Call it whenever a job's state has been worked out. `is_free` says that nothing keeps it out of the queue.
    pub fn review(&mut self, now: Moment, job: &mut Job, is_free: bool) {
        let (record, active) = (&job.record, job.record.tasks.running + job.record.tasks.suspended);
        let allowed = record.max_running.map_or(u64::MAX, |cap| u64::from(cap).saturating_sub(active));
        let tasks = if is_free { job.queued().min(allowed) } else { 0 };
        if !record.placement.licenses.is_empty() {
            let class = self.wanting.entry(job.class).or_default();
            let before =
                if tasks > 0 { class.jobs.insert(record.id, tasks) } else { class.jobs.remove(&record.id) };
            class.tasks = class.tasks + tasks - before.unwrap_or(0);
            if class.tasks == 0 {
                self.wanting.remove(&job.class);
            }
        }
        job.record.ready = if tasks > 0 { job.record.ready.min(now) } else { Moment::NEVER };
    }

    /// How long a task has been free to start.
    pub fn waited(&self, now: Moment, job: &Job, index: u32) -> Span {
        now - self
            .requeued
            .get(&(job.record.id, index))
            .map_or(job.record.ready, |&own| own.max(job.record.ready))
    }
}

impl Engine {
    /// The runs that are not in the ledger yet, as if they ended now.
    pub fn going_on(&self, now: Moment) -> Ledger {
        let ran = |&id| {
            let (task, run) = self.task_of(id)?;
            match task.phase {
                Phase::Placed(_) => self.ran(task, run, run.started?, now),
                _ => self.lost(task, run),
            }
        };
        Ledger { at: now, runs: self.runs.keys().filter_map(ran).collect(), shifts: Vec::new() }
    }

    /// Call it before a task changes. If it leaves a lost run behind, that is over for good.
    pub(super) fn book_if_left(&mut self, next: TaskRecord) {
        let Some(&task) = self.jobs.get(&next.job).and_then(|job| job.tasks.get(&next.index)) else { return };
        if let Phase::Queued { lost: Some(run), .. } = task.phase
            && next.phase.run().is_none_or(|next| next.id != run.id)
        {
            self.changes.ledger.runs.extend(self.lost(task, run));
        }
    }

    fn lost(&self, task: TaskRecord, run: Run) -> Option<Ran> {
        Some(Ran { outcome: Outcome::Failed, ..self.ran(task, run, run.started?, run.given_up?)? })
    }

    /// Without its outcome, and without what it used. A virtual cluster's own run stands for those of its tenants.
    pub(super) fn ran(&self, task: TaskRecord, run: Run, started: Moment, ended: Moment) -> Option<Ran> {
        let job =
            Some(&self.jobs.get(&task.job)?.record).filter(|job| job.tenancy() != Some(Tenancy::Tenant))?;
        let parts =
            job.request.gpus.filter(|_| !job.request.exclusive).map_or(Gpus::PARTS, Gpus::parts_of_each);
        let place = |member: &MemberRecord| Place {
            node: self.name_of_member(member),
            cpus: member.room.cpus,
            memory: member.room.memory,
            gpu_parts: parts
                * match self.is_bridge(member.node) {
                    true => job.request.devices() * job.request.node_count(),
                    false => member.devices.len(),
                },
        };
        let first =
            MemberRecord { node: run.node, room: run.room, devices: run.devices, stage: Stage::Ready };
        let others = job.gangs.get(&run.id).into_iter().flat_map(|gang| gang.members.iter().skip(1));
        let started = started.max(job.submitted);
        Some(Ran {
            job: job.id,
            task: task.index,
            attempt: task.attempts,
            user: job.user.clone(),
            project: job.placement.project.clone(),
            app: job.app().into(),
            is_array: job.is_array,
            max_running: job.max_running,
            exclusive: job.request.exclusive,
            licenses: job.placement.licenses.clone(),
            submitted: job.submitted,
            ready: (started - run.waited).max(job.submitted),
            started,
            ended: ended.max(started),
            outcome: Outcome::Neither,
            places: [&first].into_iter().chain(others).map(place).collect(),
            time_limit: run.limits.time,
            used: None,
        })
    }

    /// A node may be removed while the others of its run are still being stopped.
    fn name_of_member(&self, member: &MemberRecord) -> String {
        self.nodes.get(&member.node).map_or("(removed)", |node| &node.record.name).into()
    }

    /// A node counts from its first call until it is lost or removed.
    pub(super) fn book_cores(&mut self, now: Moment) {
        let Accounting { cores: known, last_roll_call, .. } = &mut self.accounting;
        let mut set = |name: &str, to: u32| {
            let (level, to) = (Level::Cores(name.into()), u64::from(to));
            let from =
                if to == 0 { known.remove(&level) } else { known.insert(level.clone(), to) }.unwrap_or(0);
            self.changes.ledger.shifts.extend((from != to).then_some(Shift { level, from, to }));
        };
        self.changes.nodes.values().filter(|it| it.is_removed).for_each(|record| set(&record.name, 0));
        let is_due = !(*last_roll_call..*last_roll_call + ROLL_CALL).contains(&now);
        if is_due {
            *last_roll_call = now;
        }
        let changed = self.changes.nodes.keys().filter_map(|id| self.nodes.get(id));
        for node in changed.chain(is_due.then(|| self.nodes.values()).into_iter().flatten()) {
            if node.cluster().is_some() {
                continue;
            } else if node.silent_ticks > TICKS_IN_TIMEOUT || node.is_given_up() {
                set(&node.record.name, 0);
            } else if node.in_step {
                set(&node.record.name, node.record.capacity.cpus);
            }
        }
        // The rest of another cluster is not ours to leave idle.
        for node in self.scheduler.bridges().filter_map(|id| self.nodes.get(&id)) {
            set(&node.record.name, self.scheduler.reserved(node.record.id).cpus);
        }
    }

    /// Call it after planning.
    pub(super) fn book_licenses(&mut self, now: Moment) {
        let mut levels = BTreeMap::new();
        for (name, it) in &self.policy.licenses {
            let outside = it.outside.as_ref().map_or(0, |&outside| outside.into());
            let (seats, taken) =
                (it.license.seats.into(), self.pool_used(&Pool::License(name.clone())) + outside);
            levels.insert(Level::Seats(name.clone()), seats);
            levels.insert(Level::Taken(name.clone()), taken);
            levels.insert(Level::Full(name.clone()), u64::from(taken >= seats));
        }
        for (&class, wanting) in &self.accounting.wanting {
            if let Some(level) = wanting.jobs.keys().next().and_then(|&job| self.starving(now, class, job)) {
                *levels.entry(level).or_default() += wanting.tasks;
            }
        }
        levels.retain(|_, amount| *amount > 0);
        let known = &mut self.accounting.of_licenses;
        self.changes.ledger.shifts.extend(Shift::between(known, &levels));
        *known = levels;
    }

    /// If the job lacks seats, and would start if it had them. Its class's oldest job stands for all.
    fn starving(&self, now: Moment, class: ClassId, job: JobId) -> Option<Level> {
        let Hindrance::Pool { pool, need, free } = self.scheduler.hindrance(job, now)? else { return None };
        let Wait::License { name, .. } = self.wait_for_pool(pool, need, free)? else { return None };
        let user = self.classes.get(class)?.terms.user.clone();
        matches!(self.scheduler.reason(job)?, Wait::Starting)
            .then_some(Level::Starved { license: name, user })
    }
}
