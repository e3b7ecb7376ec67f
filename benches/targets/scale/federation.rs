//! A server whose only nodes are real bridges to other servers, which have the simulated agents.

use anyhow::Result;

use super::{Site, TASK, cost_of, idle_shares};
use crate::cluster::{Daemon, dandori};
use crate::{process, report};

const SERVERS: u32 = 4;
const TASKS_OF_A_NODE: u32 = 2;

pub fn measure(nodes: u32, idle_seconds: u32) -> Result<()> {
    let each = nodes / SERVERS;
    report::heading("federation", &format!("bridges to {SERVERS} servers of {each} simulated agents"));
    let top = Site::start()?;
    let (empty, token) = (top.megabytes()?, top.dandori("node token")?);
    let mut members = Vec::new();
    for number in 0..SERVERS {
        let mut site = Site::start()?;
        site.join("node", each, 1, TASK)?;
        let line = format!("agent --bridge dandori --name site{number} --cpus {each} --join {token}");
        let mut bridge = dandori(site.folder(), "bridge", &line);
        bridge
            .env("DANDORI_URL", site.client.url())
            .env("DANDORI_TOKEN", site.dandori("token create --name bridge")?);
        let is_up = || top.client.status().is_ok_and(|status| status.cpus == u64::from((number + 1) * each));
        members.push((Daemon::start(bridge, &site.folder().join("bridge.log"), is_up)?, site));
    }
    let (bridge, member) = &members[0];
    let pids = [top.server.pid(), bridge.pid(), member.server.pid()];
    let idle = idle_shares(pids, idle_seconds)?;
    let resting = pids.map(process::memory);

    let (tasks, before) = (each * SERVERS * TASKS_OF_A_NODE, pids.map(process::cpu_time));
    let work = cost_of(top.server.pid(), || top.run_array(tasks))?;
    println!(
        "  {tasks} tasks of {TASK:?} took {:.1} s: {:.0} results/s",
        work.seconds,
        f64::from(tasks) / work.seconds
    );
    println!("  {:<18}{:>10}{:>10}{:>10}{:>18}", "", "idle MB", "peak MB", "idle CPU", "CPU for a task");
    let rows =
        [("the top server", tasks), ("a bridge", tasks / SERVERS), ("a server below", tasks / SERVERS)];
    for (((((name, tasks), pid), idle), resting), before) in
        rows.into_iter().zip(pids).zip(idle).zip(resting).zip(before)
    {
        let micros = 1e6 * (process::cpu_time(pid)? - before?).as_secs_f64() / f64::from(tasks);
        let (resting, peak) = (resting?.resident, process::memory(pid)?.peak);
        println!("  {name:<18}{resting:>10.0}{peak:>10.0}{idle:>9.2}%{micros:>15.0} µs");
    }
    println!("  With no bridge the top server had {empty:.0} MB");
    Ok(())
}
