//! A server with a long queue of separate jobs, against one with a short queue.

use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Result, anyhow, ensure};
use dandori_model::Submission;
use serde_json::json;

use crate::cluster::{Cluster, connect};
use crate::timing::{compare, timed};
use crate::{process, report};

const SHORT: u32 = 100;
const PAIRS: u32 = 41;
/// Submits that arrive together share a sync.
const SUBMITTERS: u32 = 32;

pub fn measure(jobs: u32) -> Result<()> {
    report::heading("queue", &format!("{jobs} separate queued jobs"));
    let (long, short) = (Cluster::start_full()?, Cluster::start_full()?);
    let (filling, ()) = timed(|| fill(long.folder(), 0..jobs))?;
    fill(short.folder(), 0..SHORT)?;

    let submit = |cluster: &Cluster| cluster.time_submit("-- /bin/true");
    let list = |cluster: &Cluster| Ok(timed(|| cluster.dandori("jobs"))?.0);
    let yardstick = format!("with {SHORT} jobs");
    report::ratio("submit", &yardstick, &compare(PAIRS, || submit(&long), || submit(&short))?, 2.0);
    report::ratio("jobs", &yardstick, &compare(PAIRS, || list(&long), || list(&short))?, 2.0);

    let detail = format!(
        "the server's peak; {yardstick} {:.1} MB; filled at {:.0} jobs/s",
        process::memory(short.server.pid())?.peak,
        f64::from(jobs) / filling
    );
    report::amount("memory", process::memory(long.server.pid())?.peak, "MB", 200.0, &detail);
    Ok(())
}

/// Submits jobs with these numbers to the server in this folder, where none may start.
pub fn fill(folder: &Path, numbers: Range<u32>) -> Result<()> {
    let (next, before) = (AtomicU32::new(numbers.start), connect(folder, None)?.status()?.unfinished_jobs);
    let submit = || -> Result<()> {
        let client = connect(folder, None)?;
        for number in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&n| n < numbers.end)
        {
            client.submit(&job(folder, number)?)?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..SUBMITTERS).map(|_| scope.spawn(submit)).collect();
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a submitter panicked"))?)
    })?;
    let queued = connect(folder, None)?.status()?.unfinished_jobs - before;
    ensure!(queued == numbers.len() as u64, "{queued} of {} jobs are queued", numbers.len());
    Ok(())
}

/// As a loop in a shell would submit it: its own key and argument, and a login's 3 KB of environment.
pub fn job(folder: &Path, number: u32) -> Result<Submission> {
    let environment: Vec<_> = (0..40).map(|variable| format!("VARIABLE_{variable}={variable:064}")).collect();
    Ok(serde_json::from_value(json!({
        "key": format!("{number:032}"),
        "launch": {
            "program": {"command": ["/bin/true", format!("sample-{number}.csv")]},
            "folder": folder,
            "environment": environment,
        },
    }))?)
}
