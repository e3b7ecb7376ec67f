//! Hosts at two sites with a slow link between them, and no label to say so. `tests/rigs/with-sites` makes them.

use serde_json::{Value, json};

use crate::data::replicas::await_replica;
use crate::data::{scratch, transfer_to, write_large};
use crate::support::{Cluster, Process, assert_contains, eventually};

const SIZE: u64 = 32 << 20;

/// The server is at the near site. Returns when the nodes have found their groups by themselves.
fn two_sites(flags: &str) -> (Cluster, Vec<Process>) {
    let hosts = std::env::var("RIG_SITES").unwrap();
    let cluster = Cluster::new();
    let mut daemons = vec![cluster.spawn("server --listen 10.4.0.1:0")];
    let token =
        eventually("the server answers", || cluster.dandori("node token"), |it| it.status.success()).text();
    daemons.extend(hosts.split(' ').map(|host| {
        let (home, scratch) = (cluster.agent_home(host), scratch(&cluster, host));
        let own =
            format!("--name {host} --cpus 1 --probe-every 0.2s --scratch {} {flags}", scratch.display());
        let agent = format!("dandori agent {own} --join {}", token.trim());
        cluster.spawn_shell(&format!(
            "DANDORI_HOME={} exec nsenter --net=/run/netns/{host} {agent}",
            home.display()
        ))
    }));
    let is_split = |groups: &Value| {
        let mut groups = groups["groups"].as_array().unwrap().clone();
        groups.sort_by_key(Value::to_string);
        groups == [json!(["far1", "far2"]), json!(["near1", "near2"])]
    };
    eventually("there are two groups", || cluster.json("net groups"), is_split);
    (cluster, daemons)
}

/// The bytes that have gone to the far site.
fn crossed(cluster: &Cluster) -> u64 {
    cluster.shell("ip -json -stats link show to-far").ok().json()[0]["stats64"]["tx"]["bytes"]
        .as_u64()
        .unwrap()
}

#[test]
#[ignore = "needs tests/rigs/with-sites"]
fn a_data_set_that_the_far_site_keeps_reading_gains_a_replica_there() {
    // With no caches, only a replica can spare the slow link.
    let (cluster, _daemons) = two_sites("--cache-size 0B");
    let sum = write_large(&cluster, "big", SIZE >> 20);
    cluster.dandori("data put big").ok();
    let read = |node: &str| {
        let before = crossed(&cluster);
        assert_eq!(
            cluster
                .dandori(&format!("run --node {node} --input data:big -- sh -c 'cksum < big'"))
                .ok()
                .text(),
            sum
        );
        crossed(&cluster) - before
    };
    assert!(read("far1") > SIZE);
    assert_eq!(cluster.json("data plan")["replicas"], json!([]));
    let plan = eventually(
        "a replica is planned",
        || (read("far2"), cluster.json("data plan")).1,
        |it| it["replicas"] != json!([]),
    );
    assert!(plan["gain"].as_f64().unwrap() > 0.4, "{plan:#}");
    let holder = await_replica(&cluster, "");
    assert!(holder.starts_with("far"), "{holder}");

    for node in ["far1", "far2"] {
        assert!(read(node) < SIZE / 2);
        assert_eq!(transfer_to(&cluster, node)["tally"]["peers"], json!([{"node": holder, "size": SIZE}]));
    }
    let nodes = cluster.await_state(cluster.submit("--nodes 2 -- true"), "succeeded")["nodes"].clone();
    assert!(nodes == json!(["far1", "far2"]) || nodes == json!(["near1", "near2"]), "{nodes}");
}

#[test]
#[ignore = "needs tests/rigs/with-sites"]
fn a_job_at_the_far_site_moves_to_its_data_when_that_pays() {
    let (cluster, _daemons) = two_sites("--replica-size 0B --cache-size 0B");
    write_large(&cluster, "sample", 9);
    cluster.dandori("data put sample").ok();
    for node in ["far1", "near1"] {
        cluster.dandori(&format!("run --node {node} --input data:sample -- true")).ok();
    }
    cluster.shell("truncate --size 256M huge && dandori data put huge").ok();
    let script = r#"set -e
        trap 'echo "saved on $DANDORI_NODE" > "$DANDORI_CHECKPOINT/note"; exit 75' USR1
        gate "$1/go"
        dandori data get sample
        dandori data get huge
        cat "$DANDORI_CHECKPOINT/note"; wc -c < huge"#;
    cluster.write("job.sh", script);
    for node in ["near1", "near2", "far2"] {
        cluster.dandori(&format!("node drain {node}")).ok();
    }
    let job = cluster.submit(&format!("--checkpoint --stage job.sh {}", cluster.path("").display()));
    cluster.await_gate("go");
    cluster.shell("dandori node resume near1 && dandori node resume far2 && touch go").ok();

    let ended = cluster.await_state(job, "succeeded");
    assert_eq!((&ended["nodes"], &ended["attempts"]), (&json!(["near1"]), &json!(2)), "{ended:#}");
    assert_contains(ended["history"][0]["reason"].as_str().unwrap(), "near the data");
    // The small one was not worth a move.
    assert_contains(&cluster.logs(format!("{job} --attempt 1 --stderr")), "nearer to huge");
    assert_eq!(cluster.logs(job), format!("saved on far1\n{}\n", 256 << 20));
}
