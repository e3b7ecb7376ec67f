//! One server with many separate jobs queued, against the same with a tenth as many.

use std::ops::Range;
use std::time::Duration;

use anyhow::Result;

use super::{Cost, Site, cost_of, report_growth};
use crate::cluster::await_that;
use crate::timing::timed;
use crate::{queue, report};

/// The agents that take jobs off the front of the queue, their cores, and the time of a job.
const FLEET: (u32, u32, Duration) = (100, 8, Duration::from_millis(100));

struct Figures {
    queued: f64,
    submitted: f64,
    submitting: Cost,
    megabytes: f64,
    restart_seconds: f64,
    finished: f64,
    working: Cost,
}

fn take(site: &mut Site, numbers: Range<u32>, to_finish: u64) -> Result<Figures> {
    let submitting = cost_of(site.server.pid(), || queue::fill(site.folder(), numbers.clone()))?;
    let (megabytes, queued) = (site.megabytes()?, site.client.status()?.unfinished_jobs);
    let (restart_seconds, ()) = timed(|| site.restart())?;
    let mut finished = 0;
    let working = cost_of(site.server.pid(), || {
        site.join(&format!("node{}", numbers.start), FLEET.0, FLEET.1, FLEET.2)?;
        await_that("enough jobs have ended", || {
            std::thread::sleep(Duration::from_secs(1));
            finished = queued - site.client.status()?.unfinished_jobs;
            Ok(finished >= to_finish)
        })
    })?;
    site.agents = None;
    site.await_nodes(0)?;
    let [queued, submitted, finished] = [queued, numbers.len() as u64, finished].map(|count| count as f64);
    Ok(Figures { queued, submitted, submitting, megabytes, restart_seconds, finished, working })
}

pub fn measure(jobs: u32) -> Result<()> {
    report::heading("jobs", &format!("{jobs} separate queued jobs; for each, against a tenth as many"));
    let mut site = Site::start()?;
    let to_finish = u64::from(jobs) / 50;
    // So that both sizes have runs to estimate from.
    take(&mut site, 0..jobs / 50, to_finish)?;
    let empty = site.megabytes()?;
    let small = take(&mut site, jobs / 10..jobs / 5, to_finish)?;
    let missing = jobs - u32::try_from(site.client.status()?.unfinished_jobs)?;
    let both = [small, take(&mut site, jobs..jobs + missing, to_finish)?];
    let each = |amount: &dyn Fn(&Figures) -> f64| [amount(&both[0]), amount(&both[1])];
    report_growth("memory", each(&|it| 1e6 * (it.megabytes - empty) / it.queued), "bytes");
    report_growth("submitting", each(&|it| 1e6 * it.submitting.cpu_seconds / it.submitted), "µs of CPU");
    report_growth("running", each(&|it| 1e6 * it.working.cpu_seconds / it.finished), "µs of CPU");
    report_growth("restarting", each(&|it| 1e6 * it.restart_seconds / it.queued), "µs");
    let Figures { submitted, submitting, megabytes, restart_seconds, finished, working, .. } = both[1];
    println!(
        "  In all {megabytes:.0} MB, {:.0} submits/s, {:.0} jobs run/s, and {restart_seconds:.1} s for a restart",
        submitted / submitting.seconds,
        finished / working.seconds
    );
    Ok(())
}
