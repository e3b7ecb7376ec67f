//! The jobs of a run, and their submission.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};
use std::thread;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::client::Client;
use crate::processes::TASK_MARKER;
use crate::wait::TICK;

pub struct Job {
    pub tasks: u32,
    /// How many tasks the jobs before it have.
    offset: u32,
}

pub fn plan(random: &mut Rng, tasks: u32) -> Vec<Job> {
    let (mut jobs, mut offset) = (Vec::new(), 0);
    while offset < tasks {
        let size = if random.bool() { 1 } else { random.u32(2..=100).min(tasks - offset) };
        jobs.push(Job { tasks: size, offset });
        offset += size;
    }
    jobs
}

/// A job whose id `submit` printed.
pub struct Acknowledged {
    pub id: u64,
    /// No two submits have the same.
    pub name: String,
    pub tasks: u32,
}

#[derive(Default)]
pub struct Submitted {
    pub acknowledged: Vec<Acknowledged>,
    pub failures: usize,
}

impl Submitted {
    pub fn print(&self) {
        let tasks: u32 = self.acknowledged.iter().map(|job| job.tasks).sum();
        let jobs = self.acknowledged.len();
        println!("Acknowledged: {tasks} tasks in {jobs} jobs; {} submits failed", self.failures);
    }
}

/// Hands jobs to several submitters, as fast as they are allowed.
#[derive(Default)]
pub struct Feed {
    pub allowed_tasks: AtomicU32,
    pub is_abandoned: AtomicBool,
    next_job: AtomicUsize,
}

impl Feed {
    /// A failed submit is repeated under a new name, since it may have made a job.
    pub fn submit(&self, client: &Client, jobs: &[Job]) -> Result<Submitted> {
        let mut submitted = Submitted::default();
        while let Some(job) = jobs.get(self.next_job.fetch_add(1, Relaxed)) {
            while !self.is_abandoned.load(Relaxed) {
                if job.offset < self.allowed_tasks.load(Relaxed) {
                    let name = format!("chaos-{}-{}", job.offset, submitted.failures);
                    if let Some(id) = submit(client, job, &name)? {
                        submitted.acknowledged.push(Acknowledged { id, name, tasks: job.tasks });
                        break;
                    }
                    submitted.failures += 1;
                }
                thread::sleep(3 * TICK);
            }
        }
        Ok(submitted)
    }
}

fn submit(client: &Client, job: &Job, name: &str) -> Result<Option<u64>> {
    let mut command = client.command();
    command.args(["submit", "--name", name, "--retries=1", &format!("--env={TASK_MARKER}=1")]);
    if job.tasks > 1 {
        command.arg(format!("--array=1-{}", job.tasks));
    }
    let output = command.args(["--", "sh", "-c", include_str!("task.sh")]).output();
    Ok(String::from_utf8_lossy(&output.context("cannot run dandori")?.stdout).trim().parse().ok())
}
