//! Keeps faults and work in step, so that every fault meets a busy cluster.

use std::fs::File;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, ScopedJoinHandle};
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, anyhow, ensure};

use crate::cluster::{AGENTS, Cluster};
use crate::faults::Fault;
use crate::wait::TICK;
use crate::witnesses::Witnesses;
use crate::workload::{Feed, Job, Submitted};

const SUBMITTERS: usize = 3;
/// Each fault has an equal share of the tasks. Submission is this many shares ahead of the faults.
const LEAD: usize = 3;
/// Far longer than any fault and the recovery from it.
const PATIENCE: Duration = Duration::from_secs(60);

/// Returns when every fault is over and every job is acknowledged.
pub fn run(cluster: &mut Cluster, jobs: &[Job], faults: &[Fault], seen: &mut Witnesses) -> Result<Submitted> {
    let (feed, client) = (Feed::default(), cluster.client.clone());
    let tasks = jobs.iter().map(|job| job.tasks).sum();
    thread::scope(|scope| {
        let submitters: Vec<_> =
            (0..SUBMITTERS).map(|_| scope.spawn(|| feed.submit(&client, jobs))).collect();
        let outcome = inject(cluster, faults, tasks, &feed, seen).and_then(|()| {
            let are_done = watch(cluster, seen, || submitters.iter().all(ScopedJoinHandle::is_finished))?;
            ensure!(are_done, "submits still fail, long after the last fault");
            Ok(())
        });
        feed.is_abandoned.store(true, Relaxed);
        outcome?;
        let mut all = Submitted::default();
        for submitter in submitters {
            let part = submitter.join().map_err(|_| anyhow!("a submitter crashed"))??;
            all.acknowledged.extend(part.acknowledged);
            all.failures += part.failures;
        }
        Ok(all)
    })
}

/// Waits for the queue to empty. If it never does, the audit counts what is left as lost.
pub fn settle(cluster: &mut Cluster, seen: &mut Witnesses) -> Result<()> {
    let client = cluster.client.clone();
    let is_idle = || client.status().is_ok_and(|it| it.unfinished_jobs == 0 && it.nodes_up == AGENTS);
    if !watch(cluster, seen, is_idle)? {
        eprintln!("Jobs are unfinished or nodes are down, and nothing has run for {PATIENCE:?}");
    }
    Ok(())
}

fn inject(
    cluster: &mut Cluster,
    faults: &[Fault],
    tasks: u32,
    feed: &Feed,
    seen: &mut Witnesses,
) -> Result<()> {
    let mut log = File::create(cluster.client.folder.join("faults.log"))?;
    let shares = |count: usize| tasks as usize * count / (faults.len() + LEAD);
    let (mut begun, mut last_begun) = (0, Instant::now());
    let mut active: Vec<(&Fault, Instant)> = Vec::new();
    loop {
        feed.allowed_tasks.store(u32::try_from(shares(begun + LEAD))?, Relaxed);
        if begun == faults.len() && active.is_empty() {
            return Ok(());
        }
        thread::sleep(TICK);
        for (fault, _) in active.extract_if(.., |(fault, since)| since.elapsed() > fault.length) {
            fault.set(cluster, false)?;
        }
        cluster.supervise()?;
        seen.catch_up()?;
        let Some(fault) = faults.get(begun) else { continue };
        let has_kept_up = seen.starts.len() >= shares(begun);
        ensure!(has_kept_up || last_begun.elapsed() < 3 * PATIENCE, "work has stalled after fault {begun}");
        let is_free = !active.iter().any(|(other, _)| other.has_same_victim(fault));
        if has_kept_up && is_free && last_begun.elapsed() > fault.gap {
            let now = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
            writeln!(log, "{now:.3} after {} starts: {fault:?}", seen.starts.len())?;
            fault.set(cluster, true)?;
            (begun, last_begun) = (begun + 1, Instant::now());
            active.push((fault, last_begun));
        }
    }
}

/// False if tasks stop starting before the condition holds.
fn watch(cluster: &mut Cluster, seen: &mut Witnesses, holds: impl Fn() -> bool) -> Result<bool> {
    let mut last_start = Instant::now();
    while !holds() {
        thread::sleep(10 * TICK);
        cluster.supervise()?;
        let before = seen.starts.len();
        seen.catch_up()?;
        if seen.starts.len() > before {
            last_start = Instant::now();
        } else if last_start.elapsed() > PATIENCE {
            return Ok(false);
        }
    }
    Ok(true)
}
