//! Runs on bridges. One that is sent there has its room, but is no attempt until the other system starts it. It
//! leaves only when the bridge gives it back, so it cannot run twice.

mod asking;

use dandori_model::bridge::{Bridge, Cluster, Queued};
use dandori_model::wire::{Course, Order, Steering};
use dandori_model::{JobId, Moment, NodeId, Request, Resources, RunId, Span, Wait, counted, limits};
use dandori_schedule::Forwarded;
use dandori_store::{Limits, Phase, Run, TaskRecord};

use super::admission::{each, suits};
use super::classes::Classes;
use super::nodes::Node;
use super::{Engine, Explanation, Job, TICKS_IN_TIMEOUT};

/// A silent bridge keeps a run for as long as that had run, up to this.
const MOST_SILENCE: Span = Span::seconds(86_400);
/// Waits that come faster than this are stored with a later one, or at the next tick.
const BETWEEN_STORING: Span = Span::seconds(5);

/// What is known of a node as a bridge, and is not stored.
#[derive(Default)]
pub(super) struct Bridging {
    silent_since: Moment,
    stored: Option<Moment>,
    has_unstored_waits: bool,
}

/// What is known of a run behind a bridge, and is not stored.
#[derive(Debug, Clone, Default)]
pub(super) struct Passage {
    pub id: Option<String>,
    reason: Option<String>,
    guessed: Limits,
}

impl Node {
    pub(super) fn cluster(&self) -> Option<&Cluster> {
        self.record.traits.cluster.as_deref()
    }

    /// Why this bridge could never take the job.
    pub(super) fn misfit(&self, request: Request) -> Option<String> {
        let (cluster, name) = (self.cluster().filter(|_| !suits(self, request))?, &self.record.name);
        let (nodes, capacity) = (request.node_count(), self.record.capacity);
        let least = Resources { cpus: request.cores(), memory: request.memory.unwrap_or_default() };
        let count =
            cluster.fitting(least, request.devices()).fold(0_u32, |sum, it| sum.saturating_add(it.count));
        let most = count.min(cluster.max_nodes.unwrap_or(u32::MAX));
        Some(match cluster.max_time.filter(|&most| request.time > Some(most)) {
            _ if cluster.machines.is_empty() => format!("the bridge {name} has not learned its machines yet"),
            _ if count == 0 => format!("no machine of {name} has {}", each(request)),
            _ if most < nodes => format!("{name} can give it {}, and not {nodes}", counted(most, "machine")),
            Some(most) => format!("{name} runs no job for longer than {most}"),
            None => format!(
                "the bridge {name} may have only {} and {} there at once",
                counted(capacity.cpus, "core"),
                capacity.memory
            ),
        })
    }
}

impl Job {
    /// A run that is due to start in another cluster.
    pub(super) fn next_behind_bridge(&self) -> Option<Run> {
        // Those that count as queued and are not in the queue are on a node.
        let is_any = self.record.tasks.queued > self.queued();
        let placed = self.tasks.values().take_while(|_| is_any).filter_map(|task| match task.phase {
            Phase::Placed(run) => Some(run),
            _ => None,
        });
        placed.filter(Run::waits_behind_bridge).find(|run| !run.is_withdrawn)
    }

    pub(super) fn forwarded(&self, classes: &Classes, run: Run) -> Forwarded {
        let priority =
            self.record.priority.saturating_add(classes.get(self.class).map_or(0, |it| it.priority));
        let need = classes.need(self);
        Forwarded { need, priority, since: run.forwarded, is_withdrawn: run.is_withdrawn }
    }
}

impl Engine {
    pub(super) fn is_bridge(&self, id: NodeId) -> bool {
        self.nodes.get(&id).is_some_and(|node| node.cluster().is_some())
    }

    pub(super) fn passage(&self, run: RunId) -> Option<&Passage> {
        self.runs.get(&run)?.watch.passage.as_deref()
    }

    fn passage_mut(&mut self, run: RunId) -> Option<&mut Passage> {
        Some(self.runs.get_mut(&run)?.watch.passage.get_or_insert_default())
    }

    /// Asks for a run back, if it still waits behind a bridge.
    pub(super) fn withdraw(&mut self, now: Moment, id: RunId) {
        if let Some((task, run)) = self.task_of(id)
            && matches!(task.phase, Phase::Placed(_))
            && run.waits_behind_bridge()
            && !run.is_withdrawn
        {
            self.set_phase(now, task, Phase::Placed(Run { is_withdrawn: true, ..run }));
            self.order(run.node, Order::Withdraw(id));
        }
    }

    pub(super) fn withdraw_all(&mut self, now: Moment, job: JobId) {
        for (_, run) in self.jobs.get(&job).map(|job| job.placed()).unwrap_or_default() {
            self.withdraw(now, run.id);
        }
    }

    pub(super) fn queued_behind(
        &mut self,
        now: Moment,
        node: NodeId,
        Queued { run: id, id: there, reason }: Queued,
    ) {
        let Some((task, run)) = self.placed_on(node, id).filter(|_| self.is_bridge(node)) else { return };
        let there = there.map(plain);
        if let Some(job) = self.jobs.get_mut(&task.job).filter(|job| !job.record.is_array && there.is_some())
        {
            job.record.bridged.get_or_insert_default().id.clone_from(&there);
            self.unsettled.insert(task.job);
        }
        if let Some(passage) = self.passage_mut(id) {
            (passage.id, passage.reason) = (there, reason.map(plain));
        }
        if run.started.is_none() && !run.waits_behind_bridge() {
            // It was held ahead, and has taken the place of one that ended.
            self.set_phase(now, task, Phase::Placed(Run { forwarded: now, ..run }));
            if run.course != Course::Run || self.is_unwanted(task.job, node) {
                self.withdraw(now, id);
            }
        }
    }

    /// A hello says that the run waits. It is kept unless its task has moved on.
    pub(super) fn found_waiting(&mut self, now: Moment, node: NodeId, queued: Queued) {
        let id = queued.run;
        let Some((mut task, mut run)) = self.task_of(id).filter(|(_, run)| run.node == node) else {
            return self.disown(node, id);
        };
        if let (Phase::Queued { held, .. }, Some(presumed)) = (task.phase, run.started) {
            run =
                Run { started: None, given_up: None, waited: run.waited - (presumed - run.forwarded), ..run };
            task = TaskRecord { phase: Phase::Queued { held, lost: Some(run) }, ..self.strike_loss(task) };
            self.forget_attempt(task);
            self.put_task(now, task);
        }
        match task.phase {
            Phase::Queued { held: false, .. } => {
                // The job may have been changed while the run was given up.
                let is_outdated = self.jobs.get(&task.job).is_some_and(|job| {
                    run.limits != job.record.request.into() || job.obstacle(now, &self.classes).is_some()
                });
                let run = Run { course: Course::Run, is_withdrawn: run.is_withdrawn || is_outdated, ..run };
                self.set_phase(now, task, Phase::Placed(run));
            }
            Phase::Queued { held, .. } => {
                self.set_phase(now, task, Phase::Queued { held, lost: None });
                return self.disown(node, id);
            }
            _ => {}
        }
        self.queued_behind(now, node, queued);
        // The order may never have arrived.
        if let Some((task, run)) = self.placed_on(node, id)
            && (run.is_withdrawn || run.course != Course::Run || self.is_unwanted(task.job, node))
        {
            self.steer(now, task, run);
        }
    }

    fn is_unwanted(&self, job: JobId, node: NodeId) -> bool {
        self.jobs.get(&job).is_some_and(|job| job.record.held || job.record.suspended)
            || self.nodes.get(&node).is_some_and(|node| node.record.drain.is_some())
    }

    fn disown(&mut self, node: NodeId, run: RunId) {
        self.order(node, Order::Withdraw(run));
        self.order(
            node,
            Order::Steer { run, steering: Steering { course: Course::Stop, ..Steering::default() } },
        );
    }

    /// Call it before a task changes. If that ends a wait behind a bridge, the scheduler learns from it.
    pub(super) fn note_end_of_wait(&mut self, now: Moment, next: TaskRecord) {
        if self.scheduler.bridges().next().is_none() {
            return;
        }
        let before = self.jobs.get(&next.job).and_then(|job| job.tasks.get(&next.index)).map(|it| it.phase);
        let Some(Phase::Placed(run)) =
            before.filter(|it| it.run().is_some_and(|run| run.waits_behind_bridge()))
        else {
            return;
        };
        let started = match next.phase {
            Phase::Placed(Run { started: None, .. }) => return,
            Phase::Placed(run) => run.started,
            _ => None,
        };
        let slot = self.runs.get(&run.id).and_then(|entry| entry.slot);
        // While a bridge is silent, nobody knows whether its runs wait.
        if let (Some(slot), Some(node)) = (slot, self.nodes.get_mut(&run.node).filter(|node| node.in_step)) {
            self.scheduler.end_wait(slot, started.unwrap_or(now), started.is_some());
            node.bridging.has_unstored_waits = true;
            if node.bridging.stored.is_none_or(|at| now - at >= BETWEEN_STORING) {
                self.store_waits(now, run.node);
            }
        }
    }

    fn store_waits(&mut self, now: Moment, id: NodeId) {
        if let Some(node) = self.nodes.get_mut(&id).filter(|node| node.bridging.has_unstored_waits) {
            (node.bridging.stored, node.bridging.has_unstored_waits) = (Some(now), false);
            node.record.waits = self.scheduler.waits_at(id);
            self.changes.nodes.insert(id, node.record.clone());
        }
    }

    /// The jobs of a silent bridge go on in the other system, so those with much to lose are given up late.
    pub(super) fn tick_bridges(&mut self, now: Moment) {
        for id in self.scheduler.bridges().collect::<Vec<_>>() {
            self.store_waits(now, id);
            let Some(node) = self.nodes.get_mut(&id) else { continue };
            if node.silent_ticks <= 1 {
                node.bridging.silent_since = now;
            }
            let since = node.bridging.silent_since;
            if node.silent_ticks > TICKS_IN_TIMEOUT {
                self.runs_on(id).into_iter().for_each(|run| self.outwait(now, id, run, since));
            }
        }
    }

    fn outwait(&mut self, now: Moment, node: NodeId, id: RunId, silent_since: Moment) {
        let Some((task, run)) = self.placed_on(node, id) else { return };
        let at_stake = match run.course {
            Course::Stop => Span::ZERO,
            _ if self.may_have_begun_its_only_run(task, run) => Span::MAX,
            _ => run.age(silent_since),
        };
        if now - silent_since >= at_stake.min(MOST_SILENCE) {
            self.lose(now, node, id, "it was silent past the node timeout", true);
        }
    }

    /// A run that waited behind a bridge that is lost may have begun unseen, and this one must not run twice.
    fn may_have_begun_its_only_run(&self, task: TaskRecord, run: Run) -> bool {
        run.waits_behind_bridge()
            && run.course != Course::Stop
            && self.jobs.get(&task.job).is_some_and(|job| job.record.no_requeue)
    }

    pub(super) fn explain_forwarded(&self, now: Moment, run: Run) -> Explanation {
        if run.course == Course::Suspend {
            return Explanation { waiting: Some(Wait::Held), ..Explanation::default() };
        }
        let Passage { id, reason, .. } = self.passage(run.id).cloned().unwrap_or_default();
        let system = self.nodes.get(&run.node).and_then(Node::cluster).map(|cluster| cluster.system);
        let reason = if run.is_withdrawn { Some("it is being taken back".into()) } else { reason };
        let slot = self.runs.get(&run.id).and_then(|entry| entry.slot).filter(|_| !run.is_withdrawn);
        Explanation {
            remote_id: id.clone(),
            waiting: system.map(|system| Wait::Forwarded {
                node: self.node_name(run.node),
                system,
                id,
                reason,
            }),
            expected_start: slot.and_then(|slot| self.scheduler.expected_start(slot, now)),
            ..Explanation::default()
        }
    }

    pub(super) fn bridge_view(&self, node: &Node) -> Option<Bridge> {
        let (id, cluster) = (node.record.id, node.cluster()?.clone());
        Some(Bridge {
            cluster,
            delay: self.scheduler.delay_at(id),
            waiting: self.scheduler.waiting_at(id) as u64,
        })
    }
}

/// Another system's words go into one line of ours.
fn plain(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(limits::NAME_BYTES));
    text.replace(char::is_control, " ")
}
