//! Compares what was acknowledged, what was recorded and what really ran.

use std::collections::{BTreeMap, BTreeSet};

use crate::processes::Process;
use crate::records::{Attempt, Records, Task};
use crate::witnesses::{Run, Witnesses};
use crate::workload::Acknowledged;

const EXAMPLES: usize = 10;

#[derive(Default)]
pub struct Findings {
    lost: Vec<String>,
    doubled: Vec<String>,
    leaked: Vec<String>,
}

impl Findings {
    pub fn of_results(acknowledged: &[Acknowledged], records: &Records, witnesses: &Witnesses) -> Self {
        let mut findings = Self::default();
        for Acknowledged { id, name, tasks } in acknowledged {
            if !records.get(id).is_some_and(|job| job.name == *name && job.tasks.len() == *tasks as usize) {
                findings.lost.push(format!("job {id} ({name}) is not recorded as it was acknowledged"));
            }
        }
        let mut names = BTreeSet::new();
        for (&id, job) in records {
            if !names.insert(&job.name) {
                findings.doubled.push(format!("job {id} is the second from the submit {}", job.name));
            }
            if !is_final(&job.state) {
                findings.lost.push(format!("job {id} is still {}", job.state));
            }
            for (&index, task) in &job.tasks {
                findings.check_task(id, index, task, witnesses);
            }
        }
        for (run, &starts) in &witnesses.starts {
            if starts > 1 {
                findings.doubled.push(format!("{run:?} began {starts} times"));
            } else if attempt_of(records, run).is_none() {
                findings.doubled.push(format!("{run:?} ran, and is not recorded"));
            }
        }
        findings
    }

    fn check_task(&mut self, job: u64, index: u32, task: &Task, witnesses: &Witnesses) {
        let successes: Vec<_> = task.history.iter().filter(|it| it.state == "succeeded").collect();
        let has_ended =
            |it: &&Attempt| witnesses.ends.contains(&Run { job, task: index, attempt: it.number });
        if !is_final(&task.state) {
            self.lost.push(format!("task {job}_{index} has no result: {task:?}"));
        } else if (task.state == "succeeded") == successes.is_empty() {
            self.lost.push(format!("task {job}_{index} has a result that its attempts deny: {task:?}"));
        } else if !successes.iter().all(has_ended) {
            self.lost.push(format!("task {job}_{index} succeeded with no witness: {task:?}"));
        }
        if successes.len() > 1 {
            self.doubled.push(format!("task {job}_{index} succeeded more than once: {task:?}"));
        }
    }

    /// Only an attempt that was lost with its node may have had processes just after the queue emptied.
    pub fn add_leaks(&mut self, records: &Records, at_once: Vec<Process>, for_good: Vec<Process>) {
        let may_linger = |process: &Process| {
            let attempt = process.run().and_then(|run| attempt_of(records, &run));
            attempt.is_some_and(|it| it.cause.as_deref() == Some("node_lost"))
        };
        let left = at_once.into_iter().filter(|process| !may_linger(process)).chain(for_good);
        let left: BTreeMap<_, _> = left.map(|process| (process.id, process.run())).collect();
        self.leaked.extend(left.iter().map(|(id, run)| format!("process {id} of {run:?}")));
    }

    pub fn is_clean(&self) -> bool {
        self.lost.is_empty() && self.doubled.is_empty() && self.leaked.is_empty()
    }

    pub fn print(&self) {
        for (title, cases) in
            [("Lost jobs", &self.lost), ("Double results", &self.doubled), ("Leaked processes", &self.leaked)]
        {
            println!("{title}: {}", cases.len());
            for case in cases.iter().take(EXAMPLES) {
                println!("  {case}");
            }
        }
    }
}

/// Nothing is cancelled in a run, so a cancelled task has been lost.
fn is_final(state: &str) -> bool {
    matches!(state, "succeeded" | "failed")
}

fn attempt_of<'a>(records: &'a Records, run: &Run) -> Option<&'a Attempt> {
    records.get(&run.job)?.tasks.get(&run.task)?.history.iter().find(|it| it.number == run.attempt)
}
