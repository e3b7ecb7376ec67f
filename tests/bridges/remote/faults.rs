//! The bridge is killed, and either server is away.

use serde_json::Value;

use super::{Pair, numbers};
use crate::support::{Cluster, assert_contains, eventually};

/// Those that the server's nodes have begun.
fn jobs_run(cluster: &Cluster) -> usize {
    cluster.json("jobs --all").as_array().unwrap().iter().filter(|job| job["attempts"] != 0).count()
}

#[test]
fn a_killed_bridge_finds_what_waits_what_runs_and_what_has_ended() {
    let mut pair = Pair::new(2, "");
    let script = |name| format!("echo ran >> {name}.runs; seq 20000; gate {name}; echo end");
    let [ends, runs] = ["ends", "runs"].map(|name| pair.near.submit_shell("", &script(name)));
    for job in [ends, runs] {
        eventually("its output is here", || pair.near.logs(job).len(), |&it| it == numbers(20_000).len());
    }
    let waits = pair.near.submit_shell("--cpus 2", &script("waits"));
    let id = pair.await_forwarded(waits);

    let Pair { near, far, bridge, .. } = &mut pair;
    bridge.kill();
    near.open("ends");
    eventually("one has ended", || far.json("status")["unfinished_jobs"].clone(), |left| left == 2);
    bridge.restart();
    near.await_state(ends, "succeeded");
    assert_eq!(pair.await_forwarded(waits), id);

    // A bridge that is stopped leaves its jobs as they are, and needs no flags to go on.
    let Pair { near, far, bridge, .. } = &mut pair;
    bridge.stop();
    near.open("runs");
    near.await_gate("waits");
    super::spawn_bridge(near, "over", "", super::aim_at(far));
    near.await_state(waits, "running");
    near.open("waits");
    for (job, name) in [(ends, "ends"), (runs, "runs"), (waits, "waits")] {
        assert_eq!(near.await_state(job, "succeeded")["attempts"], 1);
        assert!(near.logs(job) == numbers(20_000) + "end\n");
        assert_eq!(near.read(&format!("{name}.runs")), "ran\n");
    }
    assert_eq!(jobs_run(far), 3);
}

#[test]
fn a_sweep_runs_each_task_once_however_often_the_bridge_is_killed() {
    const TASKS: u32 = 150;
    let Pair { near, far, bridge, .. } = &mut Pair::new(4, "--cpus 8");
    let job = near.submit_shell(&format!("--array 1-{TASKS}"), "echo $DANDORI_TASK | tee -a runs");
    for begun in [1, 10, 25, 45, 70, 100, 130] {
        eventually("the sweep goes on", || near.read("runs").lines().count(), |&count| count >= begun);
        bridge.restart();
    }
    assert_eq!(near.await_state(job, "succeeded")["attempts"], 1);
    assert_eq!(near.logs(job), numbers(TASKS));
    assert_eq!((near.read("runs").lines().count(), jobs_run(far)), (TASKS as usize, TASKS as usize));
    assert_eq!(far.json("status")["unfinished_jobs"], 0);
}

#[test]
fn jobs_outlast_an_outage_of_either_server() {
    let mut pair = Pair::new(1, "");
    let first = pair.near.submit_shell("", "gate first; echo one");
    pair.near.await_state(first, "running");
    let second = pair.near.submit_shell("", "gate second; echo two");
    pair.await_forwarded(second);

    let Pair { near, far, near_server, far_server, bridge } = &mut pair;
    far_server.kill();
    let is_told =
        |node: &Value| node["state"] == "unhealthy" && node["reason"].to_string().contains("cannot reach");
    eventually("the node is unhealthy", || near.node("over"), is_told);
    near.open("first");
    let third = near.submit("-- echo three");
    bridge.restart();
    eventually("it has started", || bridge.stderr(), |log| log.matches("takes no work").count() == 2);
    assert_eq!(near.job(first)["state"], "running");
    far.start_server("");
    near.await_state(first, "succeeded");

    near.await_gate("second");
    near_server.kill();
    near.open("second");
    eventually("it has ended there", || far.json("status")["unfinished_jobs"].clone(), |left| left == 0);
    near.start_server("");
    for (job, logs) in [(first, "one\n"), (second, "two\n"), (third, "three\n")] {
        assert_eq!(near.await_state(job, "succeeded")["attempts"], 1);
        assert_eq!(near.logs(job), logs);
    }
    assert_eq!(jobs_run(far), 3);
}

#[test]
fn a_job_that_the_other_server_has_lost_is_never_taken_for_a_success() {
    let mut pair = Pair::new(1, "");
    let job = pair.near.submit("--no-requeue -- gate go");
    pair.near.await_state(job, "running");
    let Pair { near, far, bridge, .. } = &mut pair;
    bridge.stop();
    near.open("go");
    far.await_state(1, "succeeded");
    far.dandori("purge 1").ok();
    bridge.restart();
    assert_contains(near.await_state(job, "failed")["reason"].as_str().unwrap(), "no longer has its job");
    assert_eq!((jobs_run(far), far.json("status")["unfinished_jobs"].as_u64()), (0, Some(0)));
}
