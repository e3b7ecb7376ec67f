//! How estimates and forecasts decide what runs where, and what happens when they are wrong.

use serde_json::{Value, json};

use crate::support::{Cluster, eventually, past_jobs};

/// Holds `$1` mebibytes, or `$SIZE`, until the gate `$GATE` opens.
const HOLD: &str =
    "dd if=/dev/zero bs=${1:-$SIZE}M count=1 iflag=fullblock status=none | { sleep 0.3; gate ${GATE:-.}; }";

fn small_node() -> Cluster {
    let cluster = Cluster::new();
    cluster.start_up("--cpus 4 --memory 300M");
    cluster.write("hold.sh", HOLD);
    cluster
}

fn believe_it_is_small(cluster: &Cluster) {
    cluster.import(past_jobs(5, &["sh", "hold.sh"], |_| json!({"seconds": 5, "peak_memory": 10 << 20})));
}

fn causes(job: &Value) -> Vec<&Value> {
    job["history"].as_array().unwrap().iter().map(|attempt| &attempt["cause"]).collect()
}

#[test]
fn jobs_known_to_need_much_memory_do_not_share_a_small_node() {
    let cluster = small_node();
    (0..3).for_each(|_| _ = cluster.dandori("run -- sh hold.sh 170").ok());
    let [first, second] =
        ["one", "two"].map(|gate| cluster.submit(&format!("--env GATE={gate} -- sh hold.sh 170")));
    cluster.await_gate("one");
    assert_eq!(cluster.job(second)["waiting"]["kind"], "memory");
    cluster.open("one");
    cluster.open("two");
    for id in [first, second] {
        assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);
    }
}

#[test]
fn a_guess_that_is_too_low_evicts_the_youngest_and_fails_nothing() {
    let cluster = small_node();
    believe_it_is_small(&cluster);
    cluster.write("hold.sh", format!("gate grow; {HOLD}"));
    let [old, young] = [0, 1].map(|_| cluster.submit("--env GATE=end --env SIZE=170 -- sh hold.sh"));
    cluster.await_state(young, "running");
    cluster.open("grow");
    let evicted =
        eventually("one is evicted", || cluster.job(young), |job| job["waiting"]["kind"] == "memory");
    assert_eq!(causes(&evicted), ["evicted"]);
    cluster.open("end");
    assert_eq!(cluster.await_state(old, "succeeded")["attempts"], 1);
    assert_eq!(cluster.await_state(young, "succeeded")["attempts"], 2);
}

#[test]
fn a_job_that_may_not_be_requeued_is_evicted_last() {
    let cluster = small_node();
    believe_it_is_small(&cluster);
    cluster.write("hold.sh", format!("gate grow; {HOLD}"));
    let [old, young] = ["", "--no-requeue"]
        .map(|flag| cluster.submit(&format!("{flag} --env GATE=end --env SIZE=170 -- sh hold.sh")));
    cluster.await_state(young, "running");
    cluster.open("grow");
    eventually("the other is evicted", || cluster.job(old), |job| causes(job) == ["evicted"]);
    cluster.open("end");
    cluster.dandori("wait").ok();
}

#[test]
fn a_task_over_its_guess_stops_its_node_taking_work_and_alone_is_never_evicted() {
    let cluster = small_node();
    believe_it_is_small(&cluster);
    let large = cluster.submit("--env GATE=end --env SIZE=350 -- sh hold.sh");
    let is_full = |nodes: &Value| nodes[0]["reserved"]["memory"] == 300 << 20;
    eventually("it has all the memory", || cluster.json("nodes"), is_full);
    assert_eq!(cluster.job(cluster.submit("--memory 10M -- true"))["waiting"]["kind"], "memory");
    cluster.open("end");
    assert_eq!(cluster.await_state(large, "succeeded")["attempts"], 1);
}

#[test]
fn a_guess_is_cut_to_the_largest_node_and_leaves_stated_requests_alone() {
    let cluster = small_node();
    cluster.write("wide.sh", "echo $DANDORI_CPUS; gate $GATE");
    let usage = json!({"seconds": 10, "cpu_seconds": 320, "peak_memory": 64_u64 << 30});
    cluster.import(past_jobs(5, &["sh", "wide.sh"], |_| usage.clone()));
    for (gate, flags, cpus, mebibytes) in
        [("guessed", "", 4, 300), ("stated", "--cpus 1 --memory 50M", 1, 50)]
    {
        let id = cluster.submit(&format!("{flags} --env GATE={gate} -- sh wide.sh"));
        cluster.await_gate(gate);
        assert_eq!(cluster.json("nodes")[0]["reserved"], json!({"cpus": cpus, "memory": mebibytes << 20}));
        cluster.open(gate);
        cluster.await_state(id, "succeeded");
        assert_eq!(cluster.logs(id), "1\n");
    }
}

#[test]
fn a_queue_may_pack_stated_memory_by_estimate_and_keeps_the_limit() {
    let cluster = small_node();
    cluster.dandori("queue set default --pack-by-estimate").ok();
    believe_it_is_small(&cluster);
    for gate in ["one", "two"] {
        cluster.submit(&format!("--memory 200M --env GATE={gate} --env SIZE=60 -- sh hold.sh"));
        cluster.await_gate(gate);
    }
    let over = cluster.submit("--memory 40M --env GATE=never --env SIZE=60 -- sh hold.sh");
    assert_eq!(cluster.await_state(over, "failed")["cause"], "out_of_memory");
}

#[test]
fn a_short_job_with_no_time_limit_is_backfilled() {
    let cluster = Cluster::up(2);
    (0..3).for_each(|_| _ = cluster.dandori("run -- echo short").ok());
    cluster.submit("--time 1h -- gate first");
    let wide = cluster.submit("--cpus 2 --priority 1 -- true");
    let (unknown, short) = (cluster.submit("-- uname"), cluster.submit("-- echo short"));
    cluster.await_state(short, "succeeded");
    assert_eq!(cluster.job(wide)["state"], "queued");
    assert_eq!(cluster.job(unknown)["waiting"], json!({"kind": "reserved", "job": wide}));
}

#[test]
fn retry_with_more_doubles_the_limit_that_was_hit() {
    let cluster = small_node();
    let hungry = cluster.submit("--memory 40M --retry-with-more --array 1-2 -- sh hold.sh 100");
    assert_eq!(cluster.await_state(hungry, "succeeded")["request"]["memory"], 160 << 20);

    let slow = cluster.submit("--time 0.1s --retry-with-more=2 -- gate never");
    let job = cluster.await_state(slow, "failed");
    assert_eq!(
        (causes(&job).len(), &job["cause"], &job["request"]["time"]),
        (3, &json!("timeout"), &json!(0.4))
    );

    let too_hungry = cluster.submit("--memory 200M --retry-with-more --env GATE=never -- sh hold.sh 350");
    let job = cluster.await_state(too_hungry, "failed");
    assert_eq!((causes(&job).len(), &job["request"]["memory"]), (2, &json!(300 << 20)));
}

#[test]
fn retry_with_more_leaves_a_jobs_own_137_alone() {
    let cluster = small_node();
    let own = cluster.submit_shell("--memory 100M --time 1h --retry-with-more", "exit 137");
    let job = cluster.await_state(own, "failed");
    assert_eq!((&job["cause"], &job["attempts"]), (&json!("exit"), &json!(1)));
    assert_eq!((&job["request"]["memory"], &job["request"]["time"]), (&json!(100 << 20), &json!(3600)));
}
