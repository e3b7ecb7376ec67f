//! Runs' CPU and memory over time. While a run goes on they are only in memory, since its node says them again.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::samples::RunSamples;
use dandori_model::wire::{Ended, Ending, Exit, Gauge, Sampled};
use dandori_model::{JobId, NodeId, Resources, RunId, Size};
use dandori_store::samples::SeriesRecord;
use dandori_store::{Phase, Run};

use crate::engine::Engine;

/// So many of an array's tasks are searched for some that run and have samples.
const TASKS_SEARCHED: usize = 10_000;

#[derive(Default)]
pub(in crate::engine) struct Sampling {
    going: BTreeMap<RunId, Sampled>,
    memory: BTreeMap<RunId, Size>,
    /// To be committed with the exchange that brought their ends.
    ended: Vec<SeriesRecord>,
}

impl Sampling {
    /// Forgets the runs that left without an end.
    pub fn retain(&mut self, runs: &BTreeSet<RunId>) {
        self.going.retain(|run, _| runs.contains(run));
        self.memory.retain(|run, _| runs.contains(run));
    }

    pub fn memory_used(&self) -> Size {
        self.memory.values().fold(Size::ZERO, |sum, &used| sum + used)
    }
}

impl Engine {
    pub fn take_ended_series(&mut self, node: NodeId) -> Vec<SeriesRecord> {
        self.nodes.get_mut(&node).map(|node| std::mem::take(&mut node.sampling.ended)).unwrap_or_default()
    }

    /// Of a task that runs, on each of its nodes. Without a task, of a few that run, each on its first node.
    pub fn going_series(&self, job: JobId, task: Option<u32>) -> Vec<SeriesRecord> {
        let range = task.unwrap_or(0)..=task.unwrap_or(u32::MAX);
        let tasks = self.jobs.get(&job).into_iter().flat_map(|job| job.tasks.range(range.clone()));
        let runs = tasks.take(TASKS_SEARCHED).filter_map(|(_, task)| task.phase.run());
        let going = |node: NodeId, run: RunId| {
            self.series_record(node, self.nodes.get(&node)?.sampling.going.get(&run)?.clone())
        };
        if task.is_none() {
            return runs.filter_map(|run| going(run.node, run.id)).take(RunSamples::TASKS_SHOWN).collect();
        }
        let parts = runs.flat_map(|run| self.node_ids_of(run.id).into_iter().map(move |node| (node, run.id)));
        parts.take(RunSamples::NODES).filter_map(|(node, run)| going(node, run)).collect()
    }

    /// Which of the run's nodes this is, and what the run holds there.
    pub(in crate::engine) fn part_of(&self, node: NodeId, run: Run) -> Option<(usize, Resources)> {
        if run.node == node {
            return Some((0, run.room));
        }
        let mut members = self.gang(run.id)?.members.iter().enumerate();
        members.find(|(_, member)| member.node == node).map(|(place, member)| (place, member.room))
    }

    pub(in crate::engine) fn note_memory(&mut self, node: NodeId, gauge: &Gauge) {
        if let Some(node) = self.nodes.get_mut(&node).filter(|node| node.runs.contains(&gauge.run)) {
            node.sampling.memory.insert(gauge.run, gauge.used);
        }
    }

    pub(super) fn sampled(&mut self, node: NodeId, sampled: Sampled) {
        if let Some(node) = self.nodes.get_mut(&node).filter(|node| node.runs.contains(&sampled.run)) {
            node.sampling.going.insert(sampled.run, sampled);
        }
    }

    /// Call it before the end is applied.
    pub(super) fn keep_series(&mut self, id: NodeId, ended: &Ended) {
        let Some(node) = self.nodes.get_mut(&id) else { return };
        node.sampling.memory.remove(&ended.run);
        let record =
            node.sampling.going.remove(&ended.run).and_then(|sampled| self.series_record(id, sampled));
        let Some(record) = record.filter(|record| self.is_worth_keeping(record, &ended.ending)) else {
            return;
        };
        self.nodes.entry(id).and_modify(|node| node.sampling.ended.push(record));
    }

    fn is_worth_keeping(&self, record: &SeriesRecord, ending: &Ending) -> bool {
        let Some(job) = self.jobs.get(&record.job).filter(|job| job.record.is_array) else { return true };
        let has_failed = !matches!(ending, Ending::Finished(Exit::Code(0)) | Ending::Stopped(_));
        let is_final = job.tasks.get(&record.task).is_some_and(|task| task.failures >= job.record.retries);
        let before = if has_failed && is_final { job.counts.failed } else { job.counts.finished() };
        before < RunSamples::TASKS_KEPT && record.attempt <= RunSamples::ATTEMPTS_KEPT
    }

    fn series_record(&self, node: NodeId, Sampled { run, started, series }: Sampled) -> Option<SeriesRecord> {
        let (task, run) = self.task_of(run).filter(|(task, _)| matches!(task.phase, Phase::Placed(_)))?;
        let (place, room) = self.part_of(node, run).filter(|&(place, _)| place < RunSamples::NODES)?;
        Some(SeriesRecord {
            job: task.job,
            task: task.index,
            // A run that was held ahead may end before it is known to have begun.
            attempt: task.attempts + u32::from(run.started.is_none()),
            place: place as u32,
            node: self.node_name(node),
            started,
            room,
            memory_limit: run.limits.memory,
            series,
        })
    }
}
