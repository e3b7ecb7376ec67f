//! Rounds of running and purging, over which disk use and the time to start must level off.

use std::time::Duration;

use anyhow::{Context, Result};

use super::Site;
use crate::cluster::await_that;
use crate::timing::timed;
use crate::{process, report};

const ROUNDS: usize = 3;
/// The agents, their cores, and the time of a task.
const FLEET: (u32, u32, Duration) = (50, 8, Duration::from_millis(20));

fn disk_megabytes(site: &Site) -> Result<f64> {
    let used = process::output(process::command("du").arg("-sB1").arg(site.folder().join("server")))?;
    Ok(used.split_whitespace().next().context("du has printed nothing")?.parse::<f64>()? / 1e6)
}

pub fn measure(tasks: u32) -> Result<()> {
    report::heading("purge", &format!("{ROUNDS} rounds of running and purging {tasks} tasks"));
    let mut site = Site::start()?;
    site.join("node", FLEET.0, FLEET.1, FLEET.2)?;
    for round in 1..=ROUNDS {
        site.run_array(tasks)?;
        let full = disk_megabytes(&site)?;
        site.dandori("purge --state succeeded")?;
        let mut left = f64::INFINITY;
        await_that("the files have stopped shrinking", || {
            std::thread::sleep(Duration::from_secs(3));
            Ok(std::mem::replace(&mut left, disk_megabytes(&site)?) == left)
        })?;
        let (seconds, ()) = timed(|| site.restart())?;
        println!(
            "  round {round}: {full:.0} MB, and {left:.0} MB after the purge; a restart takes {seconds:.2} s"
        );
    }
    Ok(())
}
