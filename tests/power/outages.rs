//! Stopping and starting the whole cluster.

use super::{CALM, Machine, OFF, server};
use crate::support::{Surfer, assert_contains, eventually};

#[test]
fn a_stop_lets_jobs_finish_outlives_a_crash_and_a_start_wakes_the_nodes() {
    let (cluster, mut server) = server();
    let lab = Machine::start(&cluster, "lab", &format!("--sleep-after 1h {OFF} {CALM}")).wake_by_command();
    let running = cluster.submit("-- gate first");
    cluster.await_gate("first");
    let waiting = cluster.submit("-- true");
    let mut stop = cluster.spawn("power off --wait");
    cluster.await_node("lab", "draining");
    assert_eq!(cluster.json("power")["is_stopped"], false);
    cluster.open("first");
    stop.finish().ok().prints("The cluster is stopped");
    lab.await_off();
    assert_eq!(cluster.job(running)["state"], "succeeded");

    server.restart_with(|| cluster.start_server(""));
    cluster.dandori(&format!("why {waiting}")).ok().prints("The cluster is stopped");
    assert_eq!(lab.boots(), 1);
    cluster.dandori("power on").ok();
    cluster.await_state(waiting, "succeeded");
}

#[test]
fn before_a_planned_stop_only_jobs_that_end_in_time_start() {
    let (cluster, _server) = server();
    cluster.start_agent("lab", "--cpus 2");
    cluster.dandori("power off --at 2h --until 1h").fails(1, "end after");
    cluster.dandori("power off --at 2020-01-01T08:00").fails(1, "has passed");
    cluster.dandori("power off --at 1h --until 3h").ok().prints("will be stopped");
    let long = cluster.submit("--time 2h -- gate long");
    cluster.dandori("run --time 10m -- true").ok();
    assert_eq!(cluster.job(long)["waiting"]["kind"], "outage");
    let surfer = Surfer::admin(&cluster);
    assert_contains(&surfer.page("/power"), "Call the stop off");
    surfer.post("/power/on", &[]).done();
    cluster.await_gate("long");

    cluster.dandori("power off --at 1s --until 3s").ok();
    eventually(
        "it has run again",
        || cluster.job(long),
        |job| job["attempts"] == 2 && job["state"] == "running",
    );
    cluster.open("long");
    cluster.await_state(long, "succeeded");
    assert!(cluster.json("power")["outage"].is_null());
    surfer.post("/power/off", &[]).done();
    assert_eq!(cluster.json("power")["is_stopped"], true);
}
