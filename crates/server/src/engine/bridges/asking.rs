//! What another cluster is asked for where a job states nothing, and what follows when that was too little.

use dandori_model::bridge::{Cluster, Forward, Shortage};
use dandori_model::wire::{Assignment, Exit};
use dandori_model::{Cause, JobId, Request, Resources, Size, Span, Verdict, limits};
use dandori_schedule::{Floor, Need};
use dandori_store::{Limits, Run, TaskRecord};

use crate::engine::classes::Classes;
use crate::engine::nodes::Node;
use crate::engine::verdicts::failure;
use crate::engine::{Engine, Job};

/// On the time that 19 runs in 20 keep to. Being cut off costs a second wait, and the machines may be slower.
const TIME_MARGIN: f64 = 2.0;
/// For starting up and cleaning up there.
const SPARE_TIME: Span = Span::seconds(120);
/// On an estimate that has a margin of its own.
const MEMORY_MARGIN: f64 = 1.5;
const SPARE_MEMORY: Size = Size::mib(128);
/// After a run has outgrown a guess.
const MORE: u32 = 3;
/// A run gets a little less than was asked for, and one in a shared allocation may get much less.
const NEARLY: f64 = 0.9;

impl Job {
    /// For its next task.
    pub(in crate::engine) fn forward(&self, cluster: &Cluster) -> Forward {
        let (record, request) = (&self.record, self.record.request);
        let profile = record.expectation.as_ref().map(|it| it.profile).unwrap_or_default();
        let longest =
            profile.times.map(|times| Span::from_seconds(times.0[9].into())).max(profile.estimate.high);
        let time = longest.map(|it| it.times(TIME_MARGIN) + SPARE_TIME);
        let time = time.max(record.bridged.as_ref().and_then(|it| it.least_time));
        let memory =
            profile.estimate.memory.map(|it| Size((it.0 as f64 * MEMORY_MARGIN) as u64) + SPARE_MEMORY);
        let may_requeue = !record.no_requeue;
        Forward {
            name: record.name.clone(),
            request,
            guessed_time: (time.filter(|_| may_requeue && request.time.is_none()))
                .map(|time| time.min(cluster.max_time.unwrap_or(limits::SPAN))),
            guessed_memory: (memory
                .max(record.least_memory)
                .filter(|_| may_requeue && request.memory.is_none()))
            .map(|memory| memory.min(most_memory(cluster, request))),
            expected: profile.estimate.seconds.map(|it| it.min(request.time.unwrap_or(Span::MAX))),
            may_requeue,
            followers: self.queued().saturating_sub(1),
        }
    }

    /// For its next task.
    pub(in crate::engine) fn floor(&self, classes: &Classes) -> Floor {
        let has_outgrown = || self.next_queued().is_some_and(|task| task.losses > 0);
        let bridged = self.record.bridged.as_ref().filter(|_| has_outgrown());
        let floor = above(bridged.map(|it| it.too_little).unwrap_or_default());
        // It may be packed by less here, but a cluster is asked for all that was stated.
        let stated = self.record.request.memory.filter(|_| classes.need(self).guesses_memory);
        Floor { memory: floor.memory.max(stated.unwrap_or_default()), ..floor }
    }
}

fn above(too_little: Limits) -> Floor {
    Floor {
        memory: too_little.memory.map_or(Size::ZERO, |it| it + Size(1)),
        time: too_little.time.map_or(Span::ZERO, |it| it + Span::micros(1)),
    }
}

/// The most that each node of a task can be given.
fn most_memory(cluster: &Cluster, request: Request) -> Size {
    let having = |memory| cluster.fitting(Resources { cpus: request.cores(), memory }, request.devices());
    let are_enough = |&memory: &Size| {
        having(memory).map(|it| u64::from(it.count)).sum::<u64>() >= request.node_count().into()
    };
    having(Size::ZERO).map(|it| it.memory).filter(are_enough).max().unwrap_or_default()
}

impl Engine {
    pub(in crate::engine) fn note_asked(&mut self, assignment: &Assignment) {
        if let Some(forward) = &assignment.forward
            && let Some(passage) = self.passage_mut(assignment.run)
        {
            passage.guessed = Limits { time: forward.guessed_time, memory: forward.guessed_memory };
        }
    }

    pub(in crate::engine) fn most_memory_behind_bridges(&self, job: JobId) -> Size {
        let Some(request) = self.jobs.get(&job).map(|job| job.record.request) else { return Size::ZERO };
        let most = |node: &Node| {
            let share = Size(node.record.capacity.memory.0 / u64::from(request.node_count()));
            Some(most_memory(node.cluster()?, request).min(share))
        };
        self.allowed_nodes(job).filter_map(most).max().unwrap_or_default()
    }

    fn allowed_nodes(&self, job: JobId) -> impl Iterator<Item = &Node> {
        let class = self.jobs.get(&job).and_then(|job| self.classes.get(job.class));
        let sieve = class.map(|class| self.policy.sieve(&class.terms));
        self.nodes
            .values()
            .filter(move |node| node.has_called() && sieve.as_ref().is_some_and(|it| it.bar(node).is_none()))
    }

    /// Sees to it that the task gets more. The cause is `evicted` if there is more to give. The run had `time`.
    pub(in crate::engine) fn outgrew(
        &mut self,
        task: TaskRecord,
        run: Run,
        (short_of, time, peak): (Shortage, Span, Size),
        exit: Exit,
    ) -> Verdict {
        let name = self.node_name(run.node);
        let cause = if short_of == Shortage::Time { Cause::Timeout } else { Cause::OutOfMemory };
        let fails = |reason| failure(cause, reason, Some(exit));
        let (Some(job), Some(cluster)) =
            (self.jobs.get(&task.job), self.nodes.get(&run.node).and_then(Node::cluster))
        else {
            return fails(format!("It outgrew what {name} gave it."));
        };
        let request = job.record.request;
        // After a restart of the server, what would be asked for now stands in for what was.
        let (guessed, next) =
            (self.passage(run.id).map(|it| it.guessed).unwrap_or_default(), job.forward(cluster));
        let (asked_time, asked) =
            (guessed.time.or(next.guessed_time), guessed.memory.or(next.guessed_memory));
        let (memory, most) = (asked.unwrap_or_default().max(peak), most_memory(cluster, request));
        let (had, flag, too_little) = match short_of {
            Shortage::Time => {
                let time_limit = cluster
                    .max_time
                    .filter(|&most| time >= most.times(NEARLY) && asked_time.is_none_or(|it| it >= most));
                (format!("the {}", time.rounded()), "--time", Limits { time: time_limit, memory: None })
            }
            Shortage::Memory => {
                let had = asked.map_or("the memory".into(), |asked| format!("the {asked} of memory"));
                (had, "--memory", Limits { time: None, memory: Some(most).filter(|&most| memory >= most) })
            }
        };
        let is_the_most = too_little != Limits::default();
        if is_the_most && !self.has_more_elsewhere(task.job, request, above(too_little)) {
            return fails(format!("It outgrew {had} that {name} gave it, and no node can give it more."));
        } else if job.record.no_requeue || task.losses >= limits::NODE_LOSSES {
            return fails(format!("It outgrew {had} that {name} gave it; state what it needs with {flag}."));
        }
        if let Some(record) = self.jobs.get_mut(&task.job).map(|job| &mut job.record) {
            let bridged = record.bridged.get_or_insert_default();
            bridged.too_little.time = bridged.too_little.time.max(too_little.time);
            bridged.too_little.memory = bridged.too_little.memory.max(too_little.memory);
            match short_of {
                Shortage::Time => {
                    bridged.least_time = bridged.least_time.max(Some(time.max(SPARE_TIME).times(MORE.into())))
                }
                Shortage::Memory => {
                    let more = Size(memory.max(SPARE_MEMORY).0.saturating_mul(MORE.into()));
                    record.least_memory = record.least_memory.max(Some(more));
                }
            }
        }
        let next = if is_the_most { "elsewhere" } else { "with more" };
        failure(
            Cause::Evicted,
            format!("It outgrew {had} that it was given on {name}, and runs again {next}."),
            Some(exit),
        )
    }

    fn has_more_elsewhere(&self, job: JobId, request: Request, floor: Floor) -> bool {
        let need = Need::from(request);
        let (bridges, own): (Vec<_>, Vec<_>) =
            self.allowed_nodes(job).partition(|node| node.cluster().is_some());
        let takes = |node: &Node| need.room_behind(node.cluster()?, node.record.capacity, floor);
        let suits = |node: &&Node| super::suits(node, request) && node.record.capacity.memory >= floor.memory;
        bridges.into_iter().any(|node| takes(node).is_some())
            || own.into_iter().filter(suits).count() >= request.node_count() as usize
    }
}
