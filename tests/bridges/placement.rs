//! The choice between a node and another cluster, which is a second dandori.

use serde_json::{Value, json};

use super::spawn_bridge;
use crate::support::{Cluster, Surfer, assert_contains, eventually};

#[test]
fn a_busy_pool_overflows_to_a_cluster_and_takes_back_what_is_stuck_there() {
    let (near, far) = (Cluster::up(1), Cluster::up(2));
    let (login, own) = (far.login(), near.json("nodes")[0]["name"].clone());
    let _bridge = spawn_bridge(&near, "over", "--bridge dandori --cpus 2", |command| {
        let text = |key: &str| login[key].as_str().unwrap();
        command.env("DANDORI_URL", text("url")).env("DANDORI_TOKEN", text("token"));
    });
    near.await_node("over", "up");
    near.dandori("submit --cpus 3 -- true").exits_badly().says("no machine of over has 3 cores");
    far.submit("--cpus 2 -- gate far");
    far.await_gate("far");

    let first = near.submit("--time 1h -- gate near");
    assert_eq!(near.await_state(first, "running")["nodes"], json!([own]));
    let second = near.submit("-- true");
    let job = eventually("it waits there", || near.job(second), |job| job["waiting"]["id"] == "2");
    assert_eq!(
        (&job["state"], &job["started"], &job["remote_id"]),
        (&json!("queued"), &Value::Null, &json!("2"))
    );
    assert!(job["expected_start"].is_string(), "{job}");
    near.dandori(&format!("why {second}")).ok().prints("It waits in the queue of over as dandori job 2");
    near.dandori("nodes").ok().prints("Bridge to dandori: 1 machine of 2 cores and 4G. 1 waiting");
    assert_contains(&Surfer::admin(&near).page("/nodes/over"), "Queueing delay");

    near.open("near");
    let job = near.await_state(second, "succeeded");
    assert_eq!(
        (&job["nodes"], &job["attempts"], &job["remote_id"]),
        (&json!([own]), &json!(1), &Value::Null)
    );
    assert_eq!(far.job(2)["state"], "cancelled");

    far.open("far");
    let sweep = near.submit_shell("--array 1-3 --time 1h", "gate sweep$DANDORI_TASK");
    (1..=3).for_each(|task| near.await_gate(&format!("sweep{task}")));
    (1..=3).for_each(|task| near.open(&format!("sweep{task}")));
    let nodes = near.await_state(sweep, "succeeded")["nodes"].clone();
    assert!([own, json!("over")].iter().all(|name| nodes.as_array().unwrap().contains(name)), "{nodes}");
    assert!(near.node("over")["bridge"]["delay"].is_number());
}
