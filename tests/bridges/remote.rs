//! A bridge to a second dandori.

mod faults;
mod starting;

use std::process::Command;

use serde_json::{Value, json};

use super::spawn_bridge;
use crate::support::{Cluster, Process, assert_contains, eventually, mount_namespace};

/// Two servers. Jobs are submitted to `near`, whose only node is the bridge `over`.
struct Pair {
    near: Cluster,
    far: Cluster,
    near_server: Process,
    far_server: Process,
    bridge: Process,
}

/// Sets the variables by which a command uses this cluster's server.
fn aim_at(cluster: &Cluster) -> impl FnOnce(&mut Command) {
    let login = cluster.login();
    move |command| {
        let text = |key: &str| login[key].as_str().unwrap();
        command.env("DANDORI_URL", text("url")).env("DANDORI_TOKEN", text("token"));
    }
}

impl Pair {
    /// The far server has one node, of this many cores.
    fn new(cpus: u32, bridge_flags: &str) -> Self {
        Self::with(bridge_flags, |far| drop(far.start_agent("worker", &format!("--cpus {cpus} --memory 4G"))))
    }

    fn with(bridge_flags: &str, add_nodes: impl FnOnce(&Cluster)) -> Self {
        let (near, far) = (Cluster::new(), Cluster::new());
        let (near_server, far_server) = (near.start_server(""), far.start_server(""));
        add_nodes(&far);
        let bridge = spawn_bridge(&near, "over", &format!("--bridge dandori {bridge_flags}"), aim_at(&far));
        near.await_node("over", "up");
        Self { near, far, near_server, far_server, bridge }
    }

    /// Waits until the job waits on the far server, and returns its id there.
    #[track_caller]
    fn await_forwarded(&self, job: u64) -> String {
        let is_there =
            |job: &Value| job["waiting"]["kind"] == "forwarded" && job["waiting"]["id"].is_string();
        let job = eventually("it waits on the far server", || self.near.job(job), is_there);
        job["waiting"]["id"].as_str().unwrap().into()
    }
}

fn numbers(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[test]
fn jobs_cross_with_their_requests_and_come_back_with_their_results() {
    let Pair { near, far, .. } = &Pair::new(4, "--label site=far");
    let node = near.node("over");
    assert_eq!((&node["labels"]["bridge"], &node["labels"]["site"]), (&json!("dandori"), &json!("far")));
    assert_eq!(
        node["bridge"]["machines"],
        json!([{"count": 1, "cpus": 4, "memory": 4_u64 << 30, "gpus": 0}])
    );

    let sized = near.submit_shell(
        "--name sized --cpus 2 --memory 200M --time 1h",
        "seq 300000; echo $DANDORI_CPUS >&2; exit 3",
    );
    let failed = near.await_state(sized, "failed");
    assert_eq!(
        (&failed["cause"], &failed["exit_code"], &failed["attempts"]),
        (&json!("exit"), &json!(3), &json!(1))
    );
    assert!(near.logs(sized) == numbers(300_000));
    assert_eq!(near.dandori(&format!("logs {sized} --stderr")).ok().text(), "2\n");
    let there = far.job(1);
    for field in ["name", "request", "usage"] {
        assert_eq!(failed[field], there[field], "{field}");
    }

    // Ids differ from here on.
    far.submit("-- true");
    near.write("lines", "a b\n$(c)\n");
    let swept = near.submit(
        "--each-line lines --stdout out/%j-%a.%n -- sh -c 'echo \"$DANDORI_TASK|$DANDORI_LINE|$0\"' {}",
    );
    let slow = near.submit("--time 0.3s -- sleep 100");
    let (missing, killed) = (near.submit("-- no-such-program"), near.submit_shell("", "kill -SEGV $$"));
    near.write(
        "slurm.sh",
        "#!/bin/sh\n#SBATCH --array=7 -o slurm-%A_%a\necho $SLURM_ARRAY_JOB_ID $SLURM_ARRAY_TASK_ID\n",
    );
    let batch =
        near.shell("dandori slurm install bin > /dev/null && bin/sbatch --parsable slurm.sh").ok().text();
    let batch = batch.trim();
    near.await_state(swept, "succeeded");
    assert_eq!(near.read(&format!("out/{swept}-1.1")), "1|a b|a b\n");
    assert_eq!(near.read(&format!("out/{swept}-2.1")), "2|$(c)|$(c)\n");
    assert_eq!(near.await_state(slow, "failed")["cause"], "timeout");
    let missing = near.await_state(missing, "failed");
    assert_eq!((&missing["cause"], &missing["exit_code"]), (&json!("start"), &json!(127)));
    assert_eq!(near.await_state(killed, "failed")["signal"], 11);
    near.await_state(batch, "succeeded");
    assert_eq!(near.read(&format!("slurm-{batch}_7")), format!("{batch} 7\n"));

    assert_eq!(near.shell("seq 400000 | dandori run -- wc -l").ok().text(), "400000\n");

    far.dandori("queue set default --max-job-cpus 1").ok();
    let refused = near.await_state(near.submit("--cpus 2 -- true"), "failed");
    assert_contains(refused["reason"].as_str().unwrap(), "the queue default allows 1");
}

#[test]
fn a_running_job_is_followed_and_steered_and_a_waiting_one_is_taken_back() {
    let pair = Pair::new(1, "");
    let Pair { near, far, .. } = &pair;
    let job = near.submit_shell("--time 1h", "echo early; gate never");
    near.await_state(job, "running");
    eventually("its output is here", || near.logs(job), |logs| logs == "early\n");
    near.dandori(&format!("suspend {job}")).ok();
    far.await_state(1, "suspended");
    near.dandori(&format!("resume {job}")).ok();
    near.dandori(&format!("update {job} --time 30m")).ok();
    eventually(
        "it goes on with its new limit",
        || far.job(1),
        |it| it["state"] == "running" && it["request"]["time"] == 1800.0,
    );

    let [held, cancelled, dropped] =
        ["held", "cancelled", "dropped"].map(|name| near.submit_shell("", &format!("echo ran >> {name}")));
    let ids = [held, cancelled, dropped].map(|job| pair.await_forwarded(job));
    eventually(
        "the reason is here",
        || near.job(held)["reason"].to_string(),
        |it| it.contains("waits for 1 core"),
    );
    near.dandori(&format!("hold {held}")).ok();
    near.dandori(&format!("cancel {cancelled}")).ok();
    far.dandori(&format!("cancel {}", ids[2])).ok();
    for id in &ids {
        far.await_state(id, "cancelled");
    }
    assert_eq!(near.await_state(held, "held")["attempts"], 0);
    near.await_state(cancelled, "cancelled");
    assert_contains(near.await_state(dropped, "failed")["reason"].as_str().unwrap(), "cancelled");

    near.dandori(&format!("cancel {job}")).ok();
    near.await_state(job, "cancelled");
    assert_eq!(far.job(1)["state"], "cancelled");
    assert_eq!(near.logs(job), "early\n");
    near.dandori(&format!("release {held}")).ok();
    assert_eq!(near.await_state(held, "succeeded")["attempts"], 1);
    assert_eq!(["held", "cancelled", "dropped"].map(|name| near.read(name)), ["ran\n", "", ""]);
}

#[test]
fn with_no_folder_in_common_staged_jobs_cross_and_plain_ones_come_back() {
    let hidden = tempfile::tempdir().unwrap();
    let Pair { near, far, .. } = &Pair::with("--max-jobs 2", |far| {
        let (token, home) = (far.dandori("node token").ok().text(), far.agent_home("worker"));
        let agent = format!(
            "mount -t tmpfs none {} && exec dandori agent --name worker --cpus 4 --join {}",
            hidden.path().display(),
            token.trim()
        );
        far.spawn_shell(&format!(
            "DANDORI_HOME={} exec unshare {} sh -c '{agent}'",
            home.display(),
            mount_namespace()
        ));
        far.await_node("worker", "up");
    });
    far.submit("-- true");
    near.write("data/numbers", numbers(50_000));
    near.write("lines", "x\ny\nz\n");
    let script = "(cat data/numbers; echo $0) > $0.out; echo $DANDORI_TASK > 1-$DANDORI_TASK.id; : > 9-9.id";
    let staged = near.submit(&format!(
        "--each-line lines --input data --collect {{}}.out --collect %j-%a.id -- sh -c '{script}' {{}}"
    ));
    near.await_state(staged, "succeeded");
    near.dandori(&format!("get {staged}_2 --to back")).ok();
    assert!(near.read("back/y.out") == numbers(50_000) + "y\n");
    assert_eq!(near.shell("ls back").ok().text(), "1-2.id\ny.out\n");

    let plain = near.submit(&format!("--chdir {} -- pwd", hidden.path().display()));
    let barred = eventually("it is back", || near.job(plain), |job| job["waiting"]["kind"] == "barred");
    assert_contains(barred["reason"].as_str().unwrap(), "worker does not see its folder");
    assert_eq!((&barred["attempts"], far.json("status")["unfinished_jobs"].as_u64()), (&json!(0), Some(0)));
    near.start_agent("local", "--cpus 1");
    assert_eq!(near.await_state(plain, "succeeded")["nodes"], json!(["local"]));
}

#[test]
fn a_job_does_not_circle_between_servers_that_bridge_to_each_other() {
    let pair = Pair::new(1, "");
    let Pair { near, far, .. } = &pair;
    near.start_agent("local", "--cpus 1");
    spawn_bridge(far, "back", "--bridge dandori", aim_at(near));
    let back = far.await_node("back", "up");
    assert_eq!(back["bridge"]["machines"].as_array().unwrap().len(), 1, "a bridge is not offered on");
    far.submit("--node worker -- gate room");
    far.await_gate("room");

    let job = near.submit("--node over -- printenv DANDORI_NODE");
    pair.await_forwarded(job);
    let own = far.submit("--node back --stage -- printenv DANDORI_NODE");
    far.await_state(own, "succeeded");
    assert_eq!(far.logs(own), "local\n");
    far.open("room");
    near.await_state(job, "succeeded");
    assert_eq!(near.logs(job), "worker\n");
    assert_eq!(near.json("jobs --all").as_array().unwrap().len(), 2);
}

#[test]
fn jobs_that_wait_for_room_on_a_bridge_trade_places() {
    let Pair { near, far: _far, .. } = Pair::new(1, "--cpus 1");
    near.submit("--time 1h -- gate first");
    near.await_gate("first");
    let submit =
        |flags| near.submit_shell(&format!("--time 1h {flags}"), &format!("echo job{flags} >> order"));
    let [_, _, urgent] = ["--flexible", "", "--urgent"].map(submit);
    eventually("there is a trade", || near.json("trades"), |it| it["trades"][0]["urgent"]["job"] == urgent);
    near.open("first");
    near.dandori("wait").ok();
    assert_eq!(near.read("order"), "job--urgent\njob\njob--flexible\n");
}
