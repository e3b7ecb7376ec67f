//! What becomes of a task when its run starts, ends, comes back or is lost.

use dandori_model::learn::MemoryCurve;
use dandori_model::wire::{Begun, Captured, Course, Ended, Ending, Lack};
use dandori_model::{Attempt, Cause, JobId, Moment, NodeId, RunId, State, Stream, Usage, Verdict, limits};
use dandori_store::usage::{self, Ran};
use dandori_store::{AttemptChange, AttemptRecord, Eviction, Kept, Limits, Phase, Run, Stage, TaskRecord};

use super::Engine;
use super::gangs::Departure;
use super::verdicts::{evicted, failure, judge};

/// An attempt's end, before it is known what follows from it.
struct Outcome {
    state: State,
    verdict: Verdict,
    started: Moment,
    ended: Moment,
    usage: Option<Usage>,
    /// `None` is whatever has been uploaded.
    output: Option<[Captured; 2]>,
    /// Of what was guessed for another cluster.
    is_outgrown: bool,
}

impl Engine {
    /// Only the node on which a run is placed is believed about it.
    pub(super) fn placed_on(&self, node: NodeId, id: RunId) -> Option<(TaskRecord, Run)> {
        self.task_of(id).filter(|(task, run)| run.node == node && matches!(task.phase, Phase::Placed(_)))
    }

    pub(super) fn started(&mut self, now: Moment, node: NodeId, begun: Begun) {
        if let Some((task, run)) = self.placed_on(node, begun.run).filter(|(_, run)| run.started.is_none()) {
            self.begin(now, task, run, begun.at);
            if let Some((task, run)) = self.placed_on(node, begun.run).filter(|(_, run)| run.is_withdrawn) {
                self.steer(now, task, Run { is_withdrawn: false, ..run });
            }
        }
    }

    pub(super) fn returned(&mut self, now: Moment, node: NodeId, id: RunId) {
        if self.gang(id).is_some() {
            self.member_has_gone(now, node, id, Departure::Returned);
        } else if let Some((task, run)) = self.placed_on(node, id) {
            self.take_back(now, task, run);
        }
    }

    /// The server cannot send a run that it has placed.
    pub fn unsendable(&mut self, now: Moment, node: NodeId, run: RunId, problem: String) {
        self.ended(now, node, unrun(run, now, Ending::NotStarted { problem, exit_code: None }));
    }

    pub(super) fn ended(&mut self, now: Moment, node: NodeId, mut report: Ended) {
        let id = report.run;
        let Some((task, _)) = self.task_of(id).filter(|(task, _)| matches!(task.phase, Phase::Placed(_)))
        else {
            return;
        };
        if !self.has_part_in(node, id) {
            return;
        }
        if let Ending::Unfit { lack, problem } = report.ending {
            self.note_lack(now, node, task.job, lack, &problem);
            // What breaks every node that it meets, such as an input too large for their disks, must come to an end.
            let losses = task.losses + u32::from(lack == Lack::Health);
            if losses <= limits::NODE_LOSSES || lack != Lack::Health {
                self.put_task(now, TaskRecord { losses, ..task });
                return self.returned(now, node, id);
            }
            report.ending = Ending::NotStarted { problem, exit_code: None };
        }
        if self.gang(id).is_some() {
            return self.member_has_gone(now, node, id, Departure::Ended(Box::new(report)));
        }
        if let Some((task, run)) = self.placed_on(node, id).filter(|(_, run)| run.waits_behind_bridge()) {
            match report.ending {
                // It was stopped before it began.
                Ending::Stopped(_) if report.usage == Usage::default() => {
                    return self.take_back(now, task, run);
                }
                // It never ran, which says nothing of the queue.
                Ending::NotStarted { .. } | Ending::Killed { .. } | Ending::Lost { .. }
                    if report.usage == Usage::default() =>
                {
                    self.set_phase(now, task, Phase::Placed(Run { forwarded: Moment::NEVER, ..run }))
                }
                _ => {}
            }
        }
        self.started(now, node, Begun { run: id, job: task.job, at: report.started });
        if let Some((task, run)) = self.placed_on(node, id) {
            self.judge_run(now, task, run, node, report);
        }
    }

    fn has_part_in(&self, node: NodeId, id: RunId) -> bool {
        match self.gang(id) {
            Some(gang) => {
                gang.members.iter().any(|member| member.node == node && member.stage != Stage::Gone)
            }
            None => self.placed_on(node, id).is_some(),
        }
    }

    /// `node` is the one on which the run's fate was decided.
    pub(super) fn judge_run(
        &mut self,
        now: Moment,
        task: TaskRecord,
        run: Run,
        node: NodeId,
        mut report: Ended,
    ) {
        let name = self.node_name(node);
        // A program that asks to be requeued often exits before it is stopped, and that says nothing of it.
        if let (Ending::Finished(exit), true) = (&report.ending, run.is_requeued()) {
            report.ending = Ending::Stopped(*exit);
        }
        self.note_lesson(task, run, &report);
        let Some(job) = self.jobs.get_mut(&task.job) else { return };
        let seconds = report.usage.seconds;
        job.pace = Some(job.pace.map_or(seconds, |pace| pace.times(0.9) + seconds.times(0.1)));
        if job.record.is_array {
            self.hungry.insert((node, task.job));
        }
        let started = report.started.max(job.record.submitted);
        let is_outgrown = matches!(report.ending, Ending::Outgrew { .. });
        let (state, verdict) = match report.ending {
            Ending::Outgrew { short_of, exit, time } if run.course != Course::Stop => {
                (State::Failed, self.outgrew(task, run, (short_of, time, report.usage.peak_memory), exit))
            }
            ending => judge(ending, run, &name),
        };
        if run.course != Course::Stop {
            self.note_result(now, node, task.job, &verdict);
        }
        let (ended, output) = (report.ended.max(started), Some([report.stdout, report.stderr]));
        self.conclude(
            now,
            task,
            run,
            Outcome { state, verdict, started, ended, usage: Some(report.usage), output, is_outgrown },
            None,
        );
    }

    /// Gives up what a node has of a run. If `may_return`, the node may still have it.
    pub(super) fn lose(&mut self, now: Moment, node: NodeId, id: RunId, why: &str, may_return: bool) {
        // What is held ahead, or waits behind a bridge, begins unasked. The next attempt must not have its number.
        if let Some((task, run)) = self.placed_on(node, id).filter(|(_, run)| run.started.is_none()) {
            self.begin(now, task, run, now);
        }
        if self.gang(id).is_some() {
            self.member_has_gone(now, node, id, Departure::Lost(why.into()));
        } else if let Some((task, run)) = self.placed_on(node, id) {
            self.give_up(now, task, run, node, why, may_return.then_some(run));
        }
    }

    /// A run that was given up for lost is on its node after all, so its attempt has not ended.
    pub(super) fn strike_loss(&mut self, task: TaskRecord) -> TaskRecord {
        let TaskRecord { job, index, attempts, losses, .. } = task;
        self.changes.attempts.push(AttemptChange::Found { job, task: index, number: attempts });
        TaskRecord { attempts: attempts - 1, losses: losses - 1, ..task }
    }

    pub(super) fn give_up(
        &mut self,
        now: Moment,
        task: TaskRecord,
        run: Run,
        node: NodeId,
        why: &str,
        lost: Option<Run>,
    ) {
        let Some(started) = run.started else {
            return self.set_phase(now, task, self.phase_without_run(task.job, run, lost));
        };
        let name = self.node_name(node);
        let verdict = match run.eviction {
            Some(eviction @ (Eviction::Reclaim | Eviction::Budget)) => evicted(eviction, &name, None),
            _ => failure(Cause::NodeLost, format!("Node {name} was lost: {why}."), None),
        };
        let report = self.gang(run.id).and_then(|gang| gang.report.clone());
        let output = report.map(|report| [report.stdout, report.stderr]);
        self.conclude(
            now,
            task,
            run,
            Outcome {
                state: State::Failed,
                verdict,
                started,
                ended: now.max(started),
                usage: None,
                output,
                is_outgrown: false,
            },
            lost,
        );
    }

    /// Under `--retry-with-more`, doubles the limit that a run has hit. Says whether its task now gets more.
    fn raise_limit(&mut self, job: JobId, run: Run, cause: Option<Cause>) -> bool {
        if !matches!(cause, Some(Cause::Timeout | Cause::OutOfMemory)) {
            return false;
        }
        let behind_bridges = self.most_memory_behind_bridges(job);
        let Some(entry) = self.jobs.get_mut(&job) else { return false };
        let (most_memory, record) = (self.classes.most_memory(entry).max(behind_bridges), &mut entry.record);
        let most_time =
            self.policy.queue_of(&record.placement).and_then(|queue| queue.max_time).unwrap_or(limits::SPAN);
        let mut raised = record.request;
        match (cause, run.limits) {
            (Some(Cause::Timeout), Limits { time: Some(time), .. }) => {
                if record.has_raised_limits && raised.time.is_none_or(|now| now > time) {
                    return true;
                }
                raised.time = raised.time.max(Some(time.times(2.0).min(most_time)));
            }
            (Some(Cause::OutOfMemory), Limits { memory: Some(memory), .. }) => {
                if record.has_raised_limits && raised.memory.is_none_or(|now| now > memory) {
                    return true;
                }
                raised.memory = raised.memory.max(Some((memory + memory).min(most_memory)));
            }
            _ => {}
        }
        if record.retry_with_more == 0 || raised == record.request {
            return false;
        }
        (record.request, record.has_raised_limits) = (raised, true);
        record.retry_with_more -= 1;
        self.recall(job);
        true
    }

    pub fn node_name(&self, id: NodeId) -> String {
        self.nodes.get(&id).map(|node| node.record.name.clone()).unwrap_or_default()
    }

    fn conclude(&mut self, now: Moment, mut task: TaskRecord, run: Run, outcome: Outcome, lost: Option<Run>) {
        let Outcome { mut state, mut verdict, started, ended, usage, output, is_outgrown } = outcome;
        let lost = lost.map(|run| Run { given_up: Some(now), ..run });
        let (node, another_try) = (self.node_name(run.node), self.phase_without_run(task.job, run, lost));
        let peak = usage.unwrap_or_default().peak_memory;
        let is_cancelled = run.is_cancelled();
        if run.is_requeued() {
            (state, verdict.cause, verdict.reason) =
                (State::Cancelled, None, Some("It was requeued.".into()));
        }
        let is_evicted = verdict.cause == Some(Cause::Evicted) && !is_cancelled;
        let lacked_memory =
            is_evicted && !is_outgrown && run.eviction.is_none_or(|eviction| eviction == Eviction::Memory);
        if lacked_memory && !self.give_more_memory(task.job, run, peak) && run.eviction.is_none() {
            verdict.cause = Some(Cause::OutOfMemory);
        }
        let has_more = !is_cancelled && self.raise_limit(task.job, run, verdict.cause);
        let Some(record) = self.jobs.get_mut(&task.job).map(|job| &mut job.record) else { return };
        let tries_again = if state == State::Succeeded {
            false
        } else if is_cancelled {
            let reason = match lost {
                Some(_) => {
                    format!("Node {node} was lost, so it may run on there until that node's agent returns.")
                }
                None => "It was cancelled.".into(),
            };
            (state, verdict.cause, verdict.reason) = (State::Cancelled, None, Some(reason));
            false
        } else if has_more || run.is_requeued() {
            true
        } else if is_evicted && run.eviction.is_some() {
            // Each eviction for memory doubles its room, so those come to an end. The others are not its doing.
            !record.no_requeue
        } else if matches!(verdict.cause, Some(Cause::NodeLost | Cause::Evicted)) {
            task.losses += 1;
            !record.no_requeue && task.losses <= limits::NODE_LOSSES
        } else {
            task.failures += 1;
            task.failures <= record.retries
        };
        if record.is_array {
            record.usage = Some(record.usage.unwrap_or_default().and(usage.unwrap_or_default()));
        } else {
            record.usage = usage;
            if !tries_again {
                (record.verdict, record.started, record.ended) =
                    (verdict.clone(), Some(started), Some(ended));
            }
        }

        // One that may yet be found is booked when its task moves on.
        if !tries_again || another_try.run().is_none() {
            let outcome = match state {
                State::Succeeded => usage::Outcome::Succeeded,
                State::Failed => usage::Outcome::Failed,
                _ => usage::Outcome::Neither,
            };
            let ran = self.ran(task, run, started, ended);
            self.changes.ledger.runs.extend(ran.map(|ran| Ran {
                outcome,
                used: usage.map(Into::into),
                ..ran
            }));
        }

        let mut small = Vec::new();
        let mut keep = |stream, captured| match captured {
            Captured::Nothing => Kept::Nothing,
            Captured::Uploaded(_) => Kept::InFile,
            Captured::Small(bytes) => {
                small.push((stream, bytes.0));
                Kept::InDatabase
            }
        };
        let (stdout, stderr) = output.map_or((Kept::InFile, Kept::InFile), |[stdout, stderr]| {
            (keep(Stream::Stdout, stdout), keep(Stream::Stderr, stderr))
        });
        let attempt = Attempt { number: task.attempts, node, state, verdict, started, ended, usage };
        let record =
            Box::new(AttemptRecord { job: task.job, task: task.index, run: run.id, attempt, stdout, stderr });
        self.changes.attempts.push(AttemptChange::Ended { record, small });
        self.set_phase(now, task, if tries_again { another_try } else { Phase::Ended(state) });
    }
}

/// The report of a run that did nothing.
pub(super) fn unrun(run: RunId, now: Moment, ending: Ending) -> Ended {
    let (usage, curve, stdout, stderr) =
        (Usage::default(), MemoryCurve::default(), Captured::Nothing, Captured::Nothing);
    Ended { run, started: now, ended: now, ending, usage, curve, stdout, stderr }
}
