//! Large inputs come from the nodes that have them, and jobs go where their inputs are.

use super::{await_peers, pieces_in, scratch, spoil, start_peer, transfer_to, write_large};
use crate::support::{Cluster, Process, Surfer, assert_contains};

const SIZE: u64 = 24 << 20;

/// Nodes `a` and `b`, of which `a` has fetched the data set `big`. Also returns its checksum.
fn with_a_holder(flags_of_b: &str) -> (Cluster, [Process; 2], String) {
    let cluster = Cluster::new();
    cluster.start_server("");
    let agents = [("a", ""), ("b", flags_of_b)].map(|(name, flags)| {
        start_peer(&cluster, name, &format!("--replica-size 0B --label site=lab {flags}"))
    });
    if !flags_of_b.contains("--no-peers") {
        await_peers(&cluster, 2);
    }
    let sum = write_large(&cluster, "big", SIZE >> 20);
    cluster.dandori("data put big").ok();
    assert_eq!(read_on(&cluster, "--node a"), sum);
    assert_eq!(transfer_to(&cluster, "a")["tally"]["from_source"], SIZE);
    (cluster, agents, sum)
}

fn read_on(cluster: &Cluster, flags: &str) -> String {
    cluster.dandori(&format!("run {flags} --input data:big -- sh -c 'cksum < big'")).ok().text()
}

#[test]
fn a_node_fetches_from_its_peer_and_not_from_the_server() {
    let (cluster, _agents, sum) = with_a_holder("");
    assert_eq!(read_on(&cluster, "--node b"), sum);
    let transfer = transfer_to(&cluster, "b");
    assert_eq!(
        (&transfer["label"], &transfer["tally"]["peers"][0]["node"]),
        (&"data:big".into(), &"a".into())
    );
    assert_eq!(transfer["tally"]["from_peers"], SIZE, "{transfer:#}");
    assert_contains(&Surfer::admin(&cluster).page("/network/transfers"), "data:big");
}

#[test]
fn a_job_goes_to_the_node_that_has_its_inputs() {
    let (cluster, _agents, _) = with_a_holder("");
    write_large(&cluster, "other", SIZE >> 20);
    // Once the program is known to be short, no difference in the nodes' speed outweighs a fetch.
    for _ in 0..3 {
        cluster.dandori("run --node b --input other -- printenv DANDORI_NODE").ok();
    }
    let node = |input| cluster.dandori(&format!("run --input {input} -- printenv DANDORI_NODE")).ok().text();
    assert_eq!([node("data:big"), node("other")], ["a\n", "b\n"]);
}

#[test]
fn a_corrupt_piece_is_fetched_again_elsewhere() {
    let (cluster, _agents, sum) = with_a_holder("");
    spoil(&pieces_in(&scratch(&cluster, "a"))[1]);
    assert_eq!(read_on(&cluster, "--node b"), sum);
    let tally = &transfer_to(&cluster, "b")["tally"];
    assert!(tally["from_source"].as_u64().unwrap() >= 8 << 20, "{tally:#}");
    assert_contains(&tally["notes"].to_string(), "damaged");
}

#[test]
fn a_peer_that_hangs_costs_only_a_wait() {
    let (cluster, [a, _b], sum) = with_a_holder("");
    a.signal(crate::support::Signal::STOP);
    assert_eq!(read_on(&cluster, "--node b"), sum);
    let tally = &transfer_to(&cluster, "b")["tally"];
    assert_eq!(tally["from_source"], SIZE);
    assert_ne!(tally["notes"], serde_json::json!([]));
}

#[test]
fn a_node_that_keeps_apart_works_through_the_server() {
    let (cluster, _agents, sum) = with_a_holder("--no-peers");
    assert_eq!(read_on(&cluster, "--node b"), sum);
    assert_eq!(transfer_to(&cluster, "b")["tally"]["from_source"], SIZE);
}

#[test]
fn a_cache_that_is_too_small_loses_nothing_and_keeps_its_limit() {
    let (cluster, _agents, sum) = with_a_holder("--cache-size 10M");
    assert_eq!(read_on(&cluster, "--node b"), sum);
    assert!(pieces_in(&scratch(&cluster, "b")).len() <= 1);
    assert_contains(&transfer_to(&cluster, "b")["tally"]["notes"].to_string(), "cache");
}
