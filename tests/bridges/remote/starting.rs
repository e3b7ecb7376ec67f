//! What a bridge says and refuses as it starts.

use std::path::Path;

use super::{Pair, aim_at, spawn_bridge};
use crate::support::{Cluster, Process, assert_contains, eventually};

#[test]
fn flags_that_make_no_sense_are_refused_by_name() {
    let cluster = Cluster::new();
    for (flags, status, message) in [
        ("--bridge lsf", 2, "slurm, gridengine, pbs, dandori"),
        ("--bridge slurm --max-jobs 0", 2, "from 1 to"),
        ("--bridge slurm --partition=-x", 2, "name of a partition"),
        ("--bridge slurm --gpu-devices 0", 1, "--gpu-devices is not for a bridge"),
        ("--bridge pbs --lend-when-idle 5m", 1, "--lend-when-idle is not for a bridge"),
        ("--bridge dandori --pilots 2", 1, "--pilots is for a bridge to a batch system"),
        ("--submit-arg --account=x", 1, "--submit-arg is only for an agent with --bridge"),
        ("--bridge slurm --load-step 1m", 1, "--load-step is not for a bridge"),
        ("--bridge dandori", 1, "needs a login there"),
    ] {
        cluster.dandori(&format!("agent {flags}")).fails(status, message);
    }
    cluster.dandori("up --listen 127.0.0.1:0").fails(1, "is a bridge");
}

#[test]
fn a_bridge_leads_to_one_other_server_for_as_long_as_it_has_jobs_there() {
    let Pair { near, far, bridge, .. } = &mut Pair::new(1, "");
    spawn_bridge(near, "loop", "--bridge dandori", aim_at(near))
        .finish()
        .fails(1, "the server that it works for");
    assert!(near.node("loop").is_null());
    let mut stranger = spawn_bridge(near, "stranger", "--bridge dandori", |command| {
        aim_at(far)(command);
        command.env("DANDORI_TOKEN", "wrong");
    });
    stranger.finish().fails(1, "cannot use the login");

    let job = near.submit("-- gate go");
    near.await_state(job, "running");
    bridge.kill();
    let ann = far.dandori("user add ann").ok().text();
    let mut as_ann = spawn_bridge(near, "over", "", |command| _ = command.env("DANDORI_TOKEN", ann.trim()));
    as_ann.finish().fails(1, "this bridge has 1 run in dandori");
    bridge.restart();
    near.open("go");
    near.await_state(job, "succeeded");
}

/// As the account that `mapping` makes of this one, with a saved login and the default name.
fn spawn_as(near: &Cluster, home: &Path, mapping: &str, flags: &str) -> Process {
    let token = near.dandori("node token").ok().text();
    near.spawn_shell(&format!(
        "DANDORI_HOME={} exec unshare {mapping} dandori agent --bridge dandori --join {} {flags}",
        home.display(),
        token.trim()
    ))
}

#[test]
fn it_serves_other_accounts_only_for_the_users_that_its_owner_names() {
    let (near, far) = (Cluster::new(), Cluster::up(1));
    near.start_server("");
    let (home, login) = (near.agent_home("over"), far.login());
    let line = format!("login {} --url {}", login["token"], login["url"]);
    near.dandori_with(&line, |command| _ = command.env("DANDORI_HOME", &home)).ok();
    let someone = "--map-user 54321";
    let only_node = || near.json("nodes")[0].clone();

    let mut own = spawn_as(&near, &home, someone, "");
    let node = eventually("it is up", only_node, |node| node["state"] == "up");
    assert!(node["name"].as_str().unwrap().ends_with("-dandori"), "{node}");
    assert_contains(&own.stderr(), "--share --users");
    near.dandori("submit -- true").exits_badly().says("--share");
    own.stop();

    spawn_as(&near, &home, someone, "--share").finish().fails(1, "--users A,B");
    let me = near.json("status")["user"].clone();
    spawn_as(&near, &home, "--map-root-user", &format!("--users {me}"))
        .finish()
        .fails(1, "root's cannot take --share");
    let shared = spawn_as(&near, &home, someone, "");
    eventually("it is up", only_node, |node| node["state"] == "up" && node["account"].is_null());
    assert_contains(&shared.stderr(), "can read and change all that it can");
    assert_eq!(near.dandori("run -- echo across").ok().text(), "across\n");
}
