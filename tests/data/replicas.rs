//! Replicas: made, repaired and dropped by the agents, and `data plan`.

use serde_json::{Value, json};

use super::{await_peers, pieces_in, scratch, spoil, start_peer, transfer_to, write_large};
use crate::support::{Cluster, assert_contains, eventually};

/// Waits until the first data set has one replica that is ready, on another node than `but`, and returns its node.
pub fn await_replica(cluster: &Cluster, but: &str) -> String {
    let ready = || {
        let replicas = cluster.json("data list")[0]["replicas"].as_array().unwrap().clone();
        Vec::from_iter(replicas.into_iter().filter(|it| it["state"] == "ready" && it["node"] != but))
    };
    eventually("a replica is ready", ready, |ready| ready.len() == 1)[0]["node"].as_str().unwrap().into()
}

#[test]
fn a_replica_outlives_a_restart_is_made_anew_when_its_node_is_lost_and_goes_with_its_data_set() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("--node-timeout 4s");
    let mut agents = ["a", "b"].map(|name| start_peer(&cluster, name, "--label site=lab"));
    write_large(&cluster, "big", 16);
    cluster.dandori("data put big --copies 1").ok();
    let first = await_replica(&cluster, "");
    let plan = cluster.json("data plan");
    assert_eq!(
        plan["replicas"],
        json!([{"data": "big", "size": 16 << 20, "site": "lab", "node": first, "step": "keep"}])
    );

    server.kill();
    cluster.start_server("--node-timeout 4s");
    let first = await_replica(&cluster, "");
    agents[usize::from(first == "b")].kill();
    let second = await_replica(&cluster, &first);
    assert_eq!(pieces_in(&scratch(&cluster, &second)).len(), 2);

    cluster.dandori("data share big --copies 2").ok();
    eventually(
        "the plan tells",
        || cluster.json("data plan"),
        |plan: &Value| plan["notes"].to_string().contains("at 2 sites"),
    );
    cluster.dandori("data remove big").ok();
    eventually("the replica is dropped", || pieces_in(&scratch(&cluster, &second)), Vec::is_empty);
}

#[test]
fn the_server_and_a_replica_mend_each_other() {
    let cluster = Cluster::on_sqlite();
    cluster.start_server("");
    let _agents = [("a", ""), ("b", "--replica-size 0B")]
        .map(|(name, flags)| start_peer(&cluster, name, &format!("--label site=lab {flags}")));
    await_peers(&cluster, 2);
    let sum = write_large(&cluster, "big", 16);
    cluster.dandori("data put big --copies 1").ok();
    assert_eq!(await_replica(&cluster, ""), "a");

    let piece = pieces_in(&scratch(&cluster, "a")).remove(0);
    let sound = std::fs::read(&piece).unwrap();
    spoil(&piece);
    assert_eq!(cluster.dandori("run --node b --input data:big -- sh -c 'cksum < big'").ok().text(), sum);
    assert_contains(&transfer_to(&cluster, "b")["tally"]["notes"].to_string(), "damaged");
    eventually(
        "the replica is mended",
        || std::fs::read(&piece).is_ok_and(|it| it == sound),
        |&is_mended| is_mended,
    );

    // Nobody asks for a replica any more, and it is the last whole copy.
    std::fs::remove_file(&pieces_in(&cluster.home())[0]).unwrap();
    cluster.dandori("data get big --to copy").exits_badly();
    cluster.dandori("data share big --copies 0").ok();
    eventually(
        "the server has it again",
        || cluster.dandori("data get big --to copy --overwrite"),
        |got| got.status.success(),
    );
    assert_eq!(cluster.shell("cksum < copy").text(), sum);
}

#[test]
fn a_log_is_planned_on_and_scored_with_no_server() {
    let cluster = Cluster::new();
    // Each client reads a file of its own, which is kept at the next site.
    let rows = (0..400).map(|time| format!("{time},{},{},1000\n", time % 10, (time + 1) % 10));
    let log = format!("time,client,file,size\n{}", rows.collect::<String>());
    cluster.write("clean.csv", &log);
    cluster.write("saved.csv", format!("\u{feff}{}", log.replace(',', ";").replace('\n', "\r\n")));
    let report = cluster.json("data plan --log clean.csv --storage 20");
    assert_eq!(report["scores"][2], json!({"strategy": "planned for 20%", "storage": 0.2, "saving": 1.0}));
    assert_eq!(cluster.json("data plan --log saved.csv --storage 20"), report);
    cluster.write("bad.csv", "time,client,file,size\n1,2,3,-4\n");
    cluster.dandori("data plan --log bad.csv").fails(1, "line 2");
}
