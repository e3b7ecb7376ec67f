//! Other clusters as part of the pool.

mod clusters;
mod placement;
mod remote;

use crate::support::{Cluster, Process, eventually};

/// Starts the bridge `name`, or starts it again, and returns when its node is up. It sees what a rig has put in
/// this process's environment: its `PATH`, and the variables of the batch systems.
#[track_caller]
pub fn start_bridge(cluster: &Cluster, name: &str, flags: &str) -> Process {
    let before = cluster.node(name)["last_heard"].clone();
    let mut bridge = spawn_bridge(cluster, name, flags, |_| {});
    let look = || {
        assert!(bridge.is_running(), "the bridge ended: {}", bridge.stderr());
        cluster.node(name)
    };
    eventually("the bridge is up", look, |node| node["state"] == "up" && node["last_heard"] != before);
    bridge
}

/// As [`start_bridge`], and does not wait. `adjust` may set more variables.
#[track_caller]
pub fn spawn_bridge(
    cluster: &Cluster,
    name: &str,
    flags: &str,
    adjust: impl FnOnce(&mut std::process::Command),
) -> Process {
    let home = cluster.agent_home(name);
    let join = match home.join("agent/node.json").exists() {
        true => String::new(),
        false => format!("--join {}", cluster.dandori("node token").ok().text().trim()),
    };
    cluster.spawn_with(&format!("agent --name {name} {join} {flags}"), |command| {
        let is_of_rig = |name: &str| ["SLURM_", "SGE_", "PBS_"].iter().any(|it| name.starts_with(it));
        let of_rig = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_of_rig));
        let path = command.get_envs().find(|(name, _)| *name == "PATH").and_then(|(_, path)| path);
        let paths = [std::env::var_os("PATH").unwrap_or_default(), path.unwrap_or_default().into()];
        command.envs(of_rig).env("PATH", paths.join(":".as_ref())).env("DANDORI_HOME", &home);
        adjust(command);
    })
}
