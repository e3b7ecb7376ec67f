//! Changing jobs after they are submitted, and waiting for them.

use serde_json::json;

use crate::support::{Cluster, Signal, eventually, is_alive};

#[test]
fn cancel_returns_when_the_processes_are_gone() {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"300ms\"");
    cluster.start_up("--cpus 1");
    cluster.submit_shell("--name doomed", "trap '' TERM; echo $$ > pid; gate never");
    cluster.submit("--name doomed -- touch ran");
    cluster.submit("--name spared --hold -- true");
    cluster.await_gate("never");
    cluster.dandori("cancel --name doomed").ok().prints("Cancelled jobs 1, 2");
    assert_eq!([1, 2, 3].map(|id| cluster.job(id)["state"].clone()), ["cancelled", "cancelled", "held"]);
    assert!(!is_alive(cluster.read("pid").trim().parse().unwrap()) && !cluster.path("ran").exists());
    cluster.dandori("wait 1").fails(1, "was cancelled");
    assert_eq!(
        cluster.json("cancel --state queued,held --no-wait"),
        json!({"changed": ["3"], "refused": []})
    );
}

#[test]
fn an_action_says_what_it_could_not_do() {
    let cluster = Cluster::up(1);
    cluster.dandori("run -- true").ok();
    cluster.submit("--hold -- true");
    cluster.dandori("cancel --name nothing").fails(1, "no job to cancel");
    cluster.dandori("cancel 1").fails(1, "1");
    cluster.dandori("purge 2").fails(1, "2");
    cluster.dandori("cancel 2,99").fails(1, "99").prints("Cancelled job 2");
    assert_eq!(cluster.dandori("hold 99 --json").exits(1).json()["refused"][0]["target"], "99");
    cluster.dandori("wait --name nothing").fails(1, "no job named");
    for command in ["wait", "show", "why", "logs"] {
        cluster.dandori(&format!("{command} 99")).fails(1, "99");
    }
}

#[test]
fn a_held_job_is_passed_over_until_released() {
    let cluster = Cluster::up(1);
    cluster.submit("-- gate first");
    let held = cluster.submit("-- true");
    cluster.dandori(&format!("hold {held}")).ok().prints("Held job 2");
    cluster.open("first");
    cluster.dandori("run -- true").ok();
    cluster.dandori(&format!("why {held}")).ok().prints("is held").prints("dandori release");
    cluster.dandori("release --state held").ok();
    cluster.dandori("wait").ok();
}

#[test]
fn a_suspended_job_stands_still_until_resumed() {
    let cluster = Cluster::up(1);
    let id = cluster.submit_shell("", "echo $$ > pid; exec gate end");
    cluster.await_gate("end");
    cluster.dandori(&format!("suspend {id}")).ok();
    let status = || std::fs::read_to_string(format!("/proc/{}/status", cluster.read("pid").trim())).unwrap();
    // A shell that is stopped while it forks waits for its stopped child in state D.
    eventually("it is stopped", status, |status| {
        status.contains("State:\tT") || status.contains("State:\tD")
    });
    cluster.open("end");
    assert_eq!(cluster.job(id)["state"], "suspended");
    cluster.dandori(&format!("resume {id}")).ok();
    cluster.dandori("wait").ok();
}

#[test]
fn a_running_jobs_time_limit_can_be_raised() {
    let cluster = Cluster::up(2);
    let raised = cluster.submit("--time 5s -- gate raised");
    cluster.await_gate("raised");
    cluster.dandori(&format!("update {raised} --time 3m")).ok();
    // Its twin started later, so when that is ended the old limit has passed.
    let twin = cluster.submit("--time 5s -- gate never");
    assert_eq!(cluster.await_state(twin, "failed")["cause"], "timeout");
    cluster.dandori("jobs").ok().prints("/3m");
    cluster.open("raised");
    cluster.await_state(raised, "succeeded");
}

#[test]
fn update_changes_what_it_is_told_and_no_more() {
    let cluster = Cluster::up(2);
    let id = cluster.submit("--begin 2d --time 1h --memory 1G -- sh -c 'echo $DANDORI_CPUS'");
    assert_eq!(cluster.job(id)["waiting"]["kind"], "begin");
    cluster.dandori("update 1 --rename new --cpus 2 --priority -5 --retries 2 --time none").ok();
    let job = cluster.job(id);
    assert_eq!((&job["name"], &job["priority"], &job["retries"]), (&json!("new"), &json!(-5), &json!(2)));
    assert_eq!(job["request"], json!({"cpus": 2, "memory": 1 << 30, "time": null, "exclusive": false}));
    cluster.dandori("update 1 --cpus 64").fails(1, "64");
    cluster.dandori("update --name new --memory none --begin now").ok();
    assert!(cluster.await_state(id, "succeeded")["request"]["memory"].is_null());
    assert_eq!(cluster.logs(id), "2\n");
}

#[test]
fn purge_deletes_only_finished_jobs_and_no_id_comes_back() {
    let cluster = Cluster::up(1);
    cluster.submit("--hold -- true");
    for program in ["true", "false", "true", "true"] {
        cluster.dandori(&format!("run -- {program}"));
    }
    cluster.dandori("purge --older-than 1d").fails(1, "no job to purge");
    cluster.dandori("purge 2").ok().prints("Purged job 2");
    cluster.dandori("logs 2").exits(1);
    assert_eq!(cluster.json("purge --state failed")["changed"], json!(["3"]));
    assert_eq!(cluster.json("purge --all")["changed"], json!(["4", "5"]));
    assert_eq!(cluster.json("jobs --all").as_array().unwrap().len(), 1);
    assert_eq!(cluster.submit("-- true"), 6);
}

#[test]
fn retention_purges_by_itself() {
    let cluster = Cluster::new();
    cluster.settings("retention = \"1000d\"");
    cluster.start_up("--retention 1s");
    cluster.submit("-- true");
    eventually("the job is purged", || cluster.json("jobs --all"), |jobs| *jobs == json!([]));
}

#[test]
fn a_job_that_succeeds_before_its_cancellation_arrives_is_not_called_cancelled() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let agent = cluster.start_agent("a", "--cpus 1");
    let quick = cluster.submit_shell("", "echo $$ > pid; gate end");
    let held = cluster.submit("--hold -- true");
    cluster.await_gate("end");
    agent.signal(Signal::STOP);
    cluster.open("end");
    let pid = cluster.read("pid").trim().parse().unwrap();
    eventually("the job has exited", || is_alive(pid), |alive| !alive);
    let mut cancel = cluster.spawn(&format!("cancel {quick} {held}"));
    cluster.await_state(held, "cancelled");
    agent.signal(Signal::CONT);
    let told = cancel.finish().fails(1, "job 1 succeeded before it could be cancelled");
    assert_eq!(told.text(), "Cancelled job 2\n");
    assert_eq!(cluster.job(quick)["state"], "succeeded");
}

#[test]
fn the_warning_moves_with_a_raised_limit() {
    let cluster = Cluster::up(2);
    let script = "trap 'echo warned' USR1; dandori update $DANDORI_JOB --time 3m >&2; gate raised & wait";
    let raised = cluster.submit_shell("--time 8s --warn USR1@1s", script);
    cluster.await_gate("raised");
    // Its twin started later, so when that is ended the old warning is past.
    let twin = cluster.submit("--time 8s -- gate never");
    assert_eq!(cluster.await_state(twin, "failed")["cause"], "timeout");
    cluster.open("raised");
    cluster.await_state(raised, "succeeded");
    assert_eq!(cluster.logs(raised), "");
}
