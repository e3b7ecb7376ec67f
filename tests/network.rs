//! Latency groups, the directory, and the commands that plan from a matrix.

mod matrices;
mod sites;

use serde_json::{Value, json};

use crate::data::{await_peers, start_peer};
use crate::support::{Cluster, Finished, Surfer, assert_contains, eventually};

fn beside(cluster: &Cluster, node: &str, line: &str) -> Finished {
    cluster.dandori_with(line, |command| _ = command.env("DANDORI_HOME", cluster.agent_home(node)))
}

fn names(found: &Value) -> Value {
    found["nodes"].as_array().into_iter().flatten().map(|node| node["name"].clone()).collect()
}

/// Until the directory beside `node` gives these nodes.
#[track_caller]
fn await_found(cluster: &Cluster, node: &str, flags: &str, expected: Value) {
    let look = || {
        serde_json::from_slice(&beside(cluster, node, &format!("net find {flags} --json")).stdout)
            .unwrap_or_default()
    };
    eventually("the directory answers", look, |found| names(found) == expected);
}

#[test]
fn nodes_form_a_group_and_find_each_other_while_the_server_is_down() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let mut agents = [("a", ""), ("b", "--label disk=ssd --gpu-devices 0,1"), ("c", "--label disk=ssd")]
        .map(|(name, flags)| start_peer(&cluster, name, flags));
    eventually(
        "they are one group",
        || cluster.json("net groups"),
        |it| it["groups"] == json!([["a", "b", "c"]]),
    );
    assert_contains(&Surfer::admin(&cluster).page("/network"), "3 nodes");
    assert_eq!(names(&cluster.json("net find --on disk=ssd --near c")), json!(["c", "b"]));
    cluster.dandori("net find --near absent").fails(1, "there is no node named absent");
    cluster.dandori("node set c --label rack=7").ok();
    await_found(&cluster, "a", "--on rack=7", json!(["c"]));

    server.kill();
    await_found(&cluster, "a", "--on disk=ssd --gpus 2", json!(["b"]));
    await_found(&cluster, "c", "--on disk=ssd", json!(["c", "b"]));
    agents[0].kill();
    let _again =
        cluster.spawn_with("agent", |command| _ = command.env("DANDORI_HOME", cluster.agent_home("a")));
    await_found(&cluster, "a", "--on rack=7", json!(["c"]));
}

#[test]
fn a_job_on_several_nodes_stays_at_one_site_where_it_can() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let _agents = [("a", "east"), ("b", "west"), ("c", "north"), ("d", "west")]
        .map(|(name, site)| cluster.start_agent(name, &format!("--cpus 1 --label site={site}")));
    assert_eq!(cluster.json("net groups")["groups"], json!([["a"], ["c"], ["b", "d"]]));
    let nodes = |count| {
        cluster.await_state(cluster.submit(&format!("--nodes {count} -- true")), "succeeded")["nodes"].clone()
    };
    assert_eq!(nodes(2), json!(["b", "d"]));
    assert_eq!(nodes(4), json!(["a", "b", "c", "d"]));
}

#[test]
fn a_node_that_was_removed_is_shut_out_and_the_others_go_on() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let _agents = ["a", "b", "c"].map(|name| start_peer(&cluster, name, ""));
    await_peers(&cluster, 3);
    await_found(&cluster, "a", "--cpus 1 --near c --limit 1", json!(["c"]));
    cluster.dandori("node remove c").ok();
    await_found(&cluster, "a", "", json!(["a", "b"]));
}
