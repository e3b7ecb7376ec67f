//! Conda environments and virtual clusters, with real micromamba and a channel of our own. `tests/rigs/with-packages`
//! runs those that are ignored.

mod clusters;
mod environments;

use crate::support::{Cluster, Process};

/// Each has a program of its name, which prints that, its version and its prefix.
fn publish(cluster: &Cluster, packages: &str) {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/channel.py");
    cluster.shell(&format!("python3 {script} channel {packages}")).ok();
}

/// A server with a channel, and these nodes, each with two cores and a scratch space of its own.
pub fn with_channel(nodes: &[&str], flags: &str) -> (Cluster, Process, Vec<Process>) {
    let (cluster, micromamba) = (Cluster::new(), std::env::var("RIG_PACKAGES").unwrap());
    publish(
        &cluster,
        "base=1 tool=1:base tool=2:base left=1:base right=1:base other=1:base 'old=1:tool<2' hooked=1",
    );
    let channel = cluster.path("channel");
    cluster.settings(&format!(
        "[packages]\nchannels = ['file://{}']\nmicromamba = '{micromamba}'",
        channel.display()
    ));
    let server = cluster.start_server("");
    let start = |name: &&str| {
        let scratch = cluster.path(&format!("scratch-{name}"));
        cluster.start_agent(name, &format!("--cpus 2 --scratch {} {flags}", scratch.display()))
    };
    let agents = nodes.iter().map(start).collect();
    (cluster, server, agents)
}
