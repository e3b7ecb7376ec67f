//! Other clusters as part of the pool.

mod clusters;
mod placement;
mod remote;

use crate::support::{Cluster, Process};

/// Starts the bridge `name`, or starts it again, and does not wait. It sees what a rig has put in this process's
/// environment: its `PATH`, and the variables of the batch systems. `adjust` may set more.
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
