//! Handing tasks to nodes: those that the scheduler starts, and short ones that a node holds ahead.

use dandori_model::wire::{Assignment, Course, Gang, Order, Steering};
use dandori_model::{Devices, JobId, Moment, NodeId, Request, Resources, RunId, Span, Usage};
use dandori_schedule::{Slot, Start};
use dandori_store::{Eviction, GangRecord, MemberRecord, Phase, Run, Stage, TaskRecord};

use super::Engine;
use super::tasks::steering;

/// A node holds about this much work ahead for each running task. It covers an exchange and a slow commit, and
/// is what a more urgent job may have to wait.
const AHEAD: Span = Span::millis(250);
const MOST_AHEAD_OF_ONE: u64 = 256;
const MOST_AHEAD_ON_A_NODE: u64 = 4096;

/// For `DANDORI_CPUS`.
pub(super) fn cores_given(request: Request, capacity: Resources) -> u32 {
    if request.exclusive && request.cpus.is_none() { capacity.cpus } else { request.cores() }
}

impl Engine {
    /// Starts all that can start. Call it after each batch of events.
    pub fn plan(&mut self, now: Moment) {
        self.keep_clusters(now);
        self.keep_reservations(now);
        self.keep_outage(now);
        self.keep_deadlines(now);
        self.settle(now);
        self.brief();
        self.tell_fetches(now);
        let starts = self.scheduler.plan(now);
        let preempted: Vec<_> =
            self.scheduler.take_preemptions().into_iter().filter_map(|slot| self.run_in(slot)).collect();
        let withdrawn: Vec<_> =
            self.scheduler.take_withdrawals().into_iter().filter_map(|slot| self.run_in(slot)).collect();
        for start in starts {
            self.start(now, start);
        }
        for run in preempted {
            self.evict(now, run, Eviction::Preemption);
        }
        for run in withdrawn {
            self.withdraw(now, run);
        }
        self.settle(now);
        if std::mem::take(&mut self.order_changed) {
            for (node, job) in self
                .holding
                .extract_if(.., |&(node, job)| !self.scheduler.is_next_on(job, node))
                .collect::<Vec<_>>()
            {
                self.recall_held(node, job);
            }
        }
        for (node, job) in std::mem::take(&mut self.hungry) {
            self.hold_ahead(now, node, job);
        }
        self.book_licenses(now);
        self.note_warmth(now);
    }

    /// Asks for a job's held work back from wherever it is.
    pub(super) fn recall(&mut self, job: JobId) {
        for (node, job) in self.holding.extract_if(.., |holding| holding.1 == job).collect::<Vec<_>>() {
            self.recall_held(node, job);
        }
    }

    /// Asks for all that a node holds ahead.
    pub(super) fn recall_from(&mut self, node: NodeId) {
        for (node, job) in self.holding.extract_if(.., |holding| holding.0 == node).collect::<Vec<_>>() {
            self.recall_held(node, job);
        }
    }

    /// On a bridge, the job's runs that wait in the other system keep their places.
    fn recall_held(&mut self, node: NodeId, job: JobId) {
        if !self.is_bridge(node) {
            return self.order(node, Order::Recall(job));
        }
        for id in self.runs_on(node) {
            let is_held = |(task, run): (TaskRecord, Run)| {
                task.job == job && run.started.is_none() && !run.waits_behind_bridge()
            };
            if self.placed_on(node, id).is_some_and(is_held) {
                self.order(node, Order::Withdraw(id));
            }
        }
    }

    fn run_in(&self, slot: Slot) -> Option<RunId> {
        let has_it = |run: &RunId| {
            self.runs.get(run).is_some_and(|it| it.slot == Some(slot) || it.beside.contains(&slot))
        };
        self.nodes.get(&slot.node)?.runs.iter().copied().find(has_it)
    }

    fn start(&mut self, now: Moment, start: Start) {
        // The task takes its room again as it is recorded.
        let member = |(slot, devices): (Slot, Devices)| {
            let room = self.scheduler.room(slot);
            self.scheduler.release(slot);
            MemberRecord { node: slot.node, room, devices, stage: Stage::Sent }
        };
        let members: Vec<_> =
            [(start.slot, start.devices)].into_iter().chain(start.others).map(member).collect();
        let Some((task, run, assignment)) = self.assign(now, start.job, members[0]) else { return };
        if self.jobs.get(&start.job).is_some_and(|job| job.record.started.is_none())
            && assignment.forward.is_none()
        {
            self.power.note_start(members.iter().map(|member| u64::from(member.room.cpus)).sum());
        }
        if assignment.forward.is_some() {
            self.set_phase(now, task, Phase::Placed(Run { forwarded: now, ..run }));
            self.note_asked(&assignment);
            return self.order(run.node, Order::Start(assignment));
        }
        let Some(gang) = self.describe_gang(start.job, &members) else {
            self.begin(now, task, run, now);
            return self.order(run.node, Order::Start(assignment));
        };
        let is_gathering = members.len() > 1;
        if let Some(job) = self.jobs.get_mut(&start.job).filter(|_| is_gathering) {
            let record = GangRecord {
                members: members.clone(),
                has_gathered: false,
                fate: None,
                report: None,
                usage: Usage::default(),
            };
            job.record.gangs.insert(run.id, record);
        }
        self.begin(now, task, run, now);
        for ((place, member), told) in (0..).zip(members).zip(&gang.members) {
            let reserved = assignment.steering.reserved.filter(|_| place == 0);
            let own = Assignment {
                cpus: told.cpus,
                gpus: self.visible_gpus(member),
                steering: Steering { is_gathering, reserved, ..assignment.steering },
                gang: Some(Box::new(Gang { place, ..gang.clone() })),
                ..assignment.clone()
            };
            self.order(member.node, Order::Start(own));
        }
    }

    fn visible_gpus(&self, member: MemberRecord) -> Option<Vec<u32>> {
        let has_gpus = !self.nodes.get(&member.node)?.record.traits.gpus.is_empty();
        has_gpus.then(|| member.devices.iter().collect())
    }

    fn assign(
        &mut self,
        now: Moment,
        job: JobId,
        place: MemberRecord,
    ) -> Option<(TaskRecord, Run, Assignment)> {
        let MemberRecord { node, room, devices, .. } = place;
        let job = self.jobs.get(&job)?;
        let (record, task) = (&job.record, job.next_queued()?);
        let id = self.changes.counters.next_run;
        self.changes.counters.next_run.0 += 1;

        let run = Run {
            id,
            node,
            room,
            limits: record.request.into(),
            course: Course::Run,
            has_outgrown: false,
            devices,
            eviction: None,
            yields_to_owner: false,
            is_withdrawn: false,
            forwarded: Moment::NEVER,
            started: None,
            paused: Span::ZERO,
            suspended_since: None,
            waited: self.accounting.waited(now, job, task.index),
            given_up: None,
            saving: None,
        };

        let host = self.nodes.get(&node)?;
        let forward = host.cluster().map(|cluster| Box::new(job.forward(cluster)));
        let each = Resources { cpus: room.cpus / record.request.node_count(), ..room };
        let assignment = Assignment {
            run: id,
            job: record.id,
            task: record.is_array.then_some(task.index),
            attempt: task.attempts + 1,
            cpus: cores_given(record.request, if forward.is_some() { each } else { host.record.capacity }),
            gpus: self.visible_gpus(place).filter(|_| forward.is_none()),
            gang: None,
            forward,
            steering: steering(run),
            // The API fills these in as the order leaves: the engine knows neither lines nor keys.
            line: None,
            token: String::new(),
        };
        Some((task, run, assignment))
    }

    fn hold_ahead(&mut self, now: Moment, node: NodeId, job: JobId) {
        let (wanted, room) = self.wanted_ahead(node, job).unwrap_or_default();
        let place = MemberRecord { node, room, devices: Devices::default(), stage: Stage::Sent };
        for _ in 0..wanted {
            let Some((task, run, assignment)) = self.assign(now, job, place) else { break };
            self.set_phase(now, task, Phase::Placed(run));
            self.note_asked(&assignment);
            self.order(node, Order::Ahead(assignment));
            self.holding.insert((node, job));
        }
        self.refresh(now, job);
    }

    /// How many more tasks the node should hold, and the room of each.
    fn wanted_ahead(&mut self, node: NodeId, id: JobId) -> Option<(u64, Resources)> {
        if self.jobs.get(&id)?.pace? > AHEAD && !self.holding.contains(&(node, id)) {
            return None;
        }
        let capacity = self.nodes.get(&node)?.record.capacity;
        let runs = self.nodes.get(&node)?.runs.iter().filter_map(|&run| self.task_of(run));
        let placed: Vec<_> =
            runs.filter(|(task, _)| task.job == id && matches!(task.phase, Phase::Placed(_))).collect();
        let running = placed.iter().filter(|(_, run)| run.started.is_some()).count() as u64;
        let waiting = placed.iter().filter(|(_, run)| run.waits_behind_bridge()).count() as u64;
        let held = placed.len() as u64 - running - waiting;
        if held == 0 {
            self.holding.remove(&(node, id));
        }
        let job = self.jobs.get(&id)?;
        let record = &job.record;
        // A held task takes the very room of the one before it, and may run unknown to a server that lost its node.
        let room = self.scheduler.room_of_next(id, node)?;
        let is_alike = placed.iter().all(|(_, run)| run.room.cpus == room.cpus && run.room.covers(room))
            && self.scheduler.reserved(node).memory <= capacity.memory;
        let is_over_cap = record
            .max_running
            .is_some_and(|cap| record.tasks.running + record.tasks.suspended + waiting > cap.into());
        // An exclusive task has the node's GPUs too.
        let is_simple = !record.request.is_parallel() && placed.iter().all(|(_, run)| run.devices.is_empty());
        if record.no_requeue || !is_simple || !is_alike || is_over_cap || !self.scheduler.is_next_on(id, node)
        {
            return None;
        }
        let by_pace =
            (AHEAD.as_micros() / job.pace?.as_micros().max(1)).unsigned_abs().min(MOST_AHEAD_OF_ONE);
        // A few quick tasks prove little, and near the end no node may hold what others could be running.
        let by_evidence = 4 * record.tasks.finished();
        let by_share = (job.queued() + held) / (2 * record.tasks.running.max(1));
        let wanted = (running * by_pace.min(by_evidence).min(by_share)).min(MOST_AHEAD_ON_A_NODE);
        Some((wanted.saturating_sub(held), room))
    }
}
