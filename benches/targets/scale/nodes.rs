//! One server with many nodes, against one with a tenth as many.

use anyhow::Result;

use super::{Cost, Site, TASK, cost_of, idle_shares, report_growth};
use crate::timing::timed;
use crate::{process, queue, report};

const TASKS_OF_A_NODE: u32 = 30;
const SEPARATE_JOBS: u32 = 500;

struct Figures {
    nodes: f64,
    joining: Cost,
    /// Of the server with no nodes, and with all of them idle.
    megabytes: [f64; 2],
    idle_share: f64,
    working: Cost,
    separately: Cost,
    peak_megabytes: f64,
    back_after: f64,
    returning: Cost,
}

fn take(nodes: u32, idle_seconds: u32) -> Result<Figures> {
    let mut site = Site::start()?;
    let (pid, empty) = (site.server.pid(), site.megabytes()?);
    let joining = cost_of(pid, || site.join("node", nodes, 1, TASK))?;
    let idle_share = idle_shares([pid], idle_seconds)?[0];
    let megabytes = [empty, site.megabytes()?];
    let working = cost_of(pid, || site.run_array(nodes * TASKS_OF_A_NODE))?;
    let separately = cost_of(pid, || {
        (0..SEPARATE_JOBS).try_for_each(|number| {
            site.client.submit(&queue::job(site.folder(), number)?).map(drop).map_err(anyhow::Error::from)
        })?;
        site.dandori("wait").map(drop)
    })?;
    let peak_megabytes = process::memory(pid)?.peak;
    let (down_for, ()) = timed(|| site.restart())?;
    let returning = cost_of(site.server.pid(), || site.await_nodes(nodes))?;
    let back_after = down_for + returning.seconds;
    Ok(Figures {
        nodes: nodes.into(),
        joining,
        megabytes,
        idle_share,
        working,
        separately,
        peak_megabytes,
        back_after,
        returning,
    })
}

pub fn measure(nodes: u32, idle_seconds: u32) -> Result<()> {
    report::heading("nodes", &format!("{nodes} simulated agents, with tasks of {TASK:?}"));
    let both = [take(nodes / 10, idle_seconds)?, take(nodes, idle_seconds)?];
    let Figures { joining, megabytes, idle_share, working, peak_megabytes, back_after, .. } = both[1];
    let detail =
        format!("the server's; {peak_megabytes:.0} MB at its peak; all joined in {:.1} s", joining.seconds);
    report::amount("idle memory", megabytes[1], "MB", 1000.0, &detail);
    report::amount("idle CPU", idle_share, "%", 50.0, &format!("of a core, over {idle_seconds} s"));
    let tasks = nodes * TASKS_OF_A_NODE;
    let detail = format!(
        "{tasks} tasks from submit to done; the server used {:.2} cores",
        working.cpu_seconds / working.seconds
    );
    report::at_least("results", f64::from(tasks) / working.seconds, "/s", 5000.0, &detail);
    report::amount("all back", back_after, "s", 60.0, "after kill -9 and a restart");

    println!("  For each node or task, against {} nodes:", nodes / 10);
    let each = |amount: fn(&Figures) -> f64| [&both[0], &both[1]].map(|it| amount(it) / it.nodes);
    report_growth("memory", each(|it| 1e3 * (it.megabytes[1] - it.megabytes[0])), "kB");
    report_growth("idle CPU", each(|it| 1e4 * it.idle_share), "µs a second");
    report_growth("joining", each(|it| 1e6 * it.joining.cpu_seconds), "µs of CPU");
    report_growth(
        "a task",
        each(|it| 1e6 * it.working.cpu_seconds / f64::from(TASKS_OF_A_NODE)),
        "µs of CPU",
    );
    let of_a_job = [&both[0], &both[1]].map(|it| 1e6 * it.separately.cpu_seconds / f64::from(SEPARATE_JOBS));
    report_growth("a lone job", of_a_job, "µs of CPU");
    report_growth("returning", each(|it| 1e6 * it.returning.cpu_seconds), "µs of CPU");
    Ok(())
}
