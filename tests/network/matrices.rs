//! `net groups --matrix` and `net plan --traffic`, which need no server.

use serde_json::json;

use crate::support::Cluster;

fn matrix(size: usize, cell: impl Fn(usize, usize) -> u64) -> String {
    let row = |from| {
        Vec::from_iter((0..size).map(|to| if from == to { 0 } else { cell(from, to) }.to_string())).join(",")
    };
    (0..size).map(|from| row(from) + "\n").collect()
}

#[test]
fn hosts_are_grouped_by_their_delays_however_the_file_was_saved() {
    let cluster = Cluster::new();
    let delays = matrix(9, |a, b| if a % 3 == b % 3 { 2 } else { 80 });
    cluster.write("clean.csv", &delays);
    cluster.write(
        "saved.csv",
        format!("\u{feff}Round trips\r\n\r\n{}", delays.replace(',', ";").replace('\n', "\r\n")),
    );
    cluster.shell("gzip -k clean.csv").ok();
    cluster.write("pairs.csv", matrix(4, |a, b| if a / 2 == b / 2 { 2 } else { 50 }));
    assert_eq!(cluster.json("net groups --matrix pairs.csv")["groups"], json!([[0, 1], [2, 3]]));
    for flags in ["clean.csv", "clean.csv --groups 3", "saved.csv", "clean.csv.gz"] {
        assert_eq!(
            cluster.json(&format!("net groups --matrix {flags}"))["groups"],
            json!([[0, 3, 6], [1, 4, 7], [2, 5, 8]])
        );
    }
    cluster.dandori("net groups --matrix clean.csv").ok().prints("2.00 ms within groups");
    cluster.dandori("net groups --matrix clean.csv --groups 10").fails(1, "only 9 hosts");
}

#[test]
fn ranks_that_talk_share_a_node_and_the_heaviest_traffic_between_switches_gets_a_circuit() {
    let cluster = Cluster::new();
    cluster.write("bytes.csv", matrix(8, |a, b| if a % 4 == b % 4 { 1 << 30 } else { 1 << 20 }));
    let plan = cluster.json("net plan --traffic bytes.csv --ranks-per-node 2");
    let mut nodes: Vec<Vec<u32>> = serde_json::from_value(plan["nodes"].clone()).unwrap();
    nodes.sort();
    assert_eq!(nodes, [[0, 4], [1, 5], [2, 6], [3, 7]]);
    assert!(plan["seconds"]["hybrid"].as_f64() < plan["seconds"]["packet_thin"].as_f64());
    assert!(["circuits", "tables"].iter().all(|part| !plan[part].as_array().unwrap().is_empty()));
    cluster.dandori("net plan --traffic bytes.csv --ranks-per-node 2").ok().prints("leave their node");
}

#[test]
fn a_bad_matrix_is_refused_with_its_line() {
    let cluster = Cluster::new();
    let totalled = "host,a,b\na,0,1\nb,1,0\nTotal,1,1\n";
    for (text, complaint) in [
        (totalled, "totals"),
        ("0,1,2\n1,0\n2,1,0\n", "line 2"),
        ("0,1\n-1,0\n", "negative"),
        ("", "no numbers"),
    ] {
        cluster.write("bad.csv", text);
        cluster.dandori("net groups --matrix bad.csv").fails(1, complaint);
        cluster.dandori("net plan --traffic bad.csv --ranks-per-node 2").fails(1, complaint);
    }
    cluster.dandori("net plan --traffic bad.csv").fails(2, "--ranks-per-node");
    cluster.dandori("net groups --matrix absent.csv").fails(1, "cannot read absent.csv");
}
