//! What runs and nodes have used over time, and the pages of nodes.

mod many;
mod pages;

use dandori_model::samples::LoadLevel;
use dandori_model::{JobId, Moment, NodeId, Span};
use dandori_store::{Reader, Store};
use serde_json::Value;

use crate::api::Caller;
use crate::support::{Cluster, eventually};

/// Holds 40M, and keeps a core busy until the file `rest` is there.
const WORK: &str = "held=$(head -c 40000000 /dev/zero | tr '\\0' x); until [ -e rest ]; do :; done; gate end";

#[track_caller]
fn get(cluster: &Cluster, path: &str) -> Value {
    Caller::admin(cluster).call(&format!("GET /v1/{path}")).ok()
}

#[track_caller]
fn samples(cluster: &Cluster, target: impl std::fmt::Display) -> Vec<Value> {
    get(cluster, &format!("jobs/{target}/samples")).as_array().unwrap().clone()
}

/// One field of each item of a list, which may be missing.
fn each(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().into_iter().flatten().map(|item| item[field].clone()).collect()
}

fn highest(run: &Value, field: &str) -> f64 {
    each(&run["points"], field).iter().map(|value| value.as_f64().unwrap()).fold(0.0, f64::max)
}

#[test]
fn a_runs_curve_outlives_its_daemons_and_is_stored_with_its_end() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let mut agent = cluster.start_agent("lab", "--cpus 2 --memory 4G");
    let id = cluster.submit_shell("--cpus 2 --memory 500M", WORK);
    let is_drawn = |runs: &Vec<Value>| runs.iter().any(|run| highest(run, "memory") > 35e6);
    let before = eventually("the run has a curve", || samples(&cluster, id), is_drawn).remove(0);
    cluster.open("rest");
    assert!(highest(&before, "cores") > 0.01, "{before}");
    assert_eq!((&before["node"], &before["attempt"]), (&"lab".into(), &1.into()));
    assert_eq!((&before["cpus"], &before["memory_limit"]), (&2.into(), &(500 << 20).into()));
    let load = |load: &Value| load["present"]["memory_used"].as_f64().unwrap() > 35e6;
    eventually("its memory counts for the node", || get(&cluster, "nodes/lab/load"), load);

    agent.kill();
    server.kill();
    let mut server = cluster.start_server("");
    let _agent = cluster.start_agent("lab", "--cpus 2 --memory 4G");
    let again = eventually("the curve is back", || samples(&cluster, id), is_drawn).remove(0);
    assert_eq!(again["points"][0]["cores"], before["points"][0]["cores"]);

    cluster.open("end");
    let used = cluster.await_state(id, "succeeded")["usage"]["cpu_seconds"].as_f64().unwrap();
    server.kill();
    let _server = cluster.start_server("");
    let stored = samples(&cluster, id).remove(0);
    let moment = |value: &Value| value.as_str().unwrap().parse::<Moment>().unwrap();
    let (mut from, mut work) = (moment(&stored["started"]), 0.0);
    for point in stored["points"].as_array().unwrap() {
        work += point["cores"].as_f64().unwrap() * (moment(&point["time"]) - from).as_seconds();
        from = moment(&point["time"]);
    }
    assert!((work - used).abs() < 0.05 + used / 20.0, "{work} of {used} CPU seconds are in {stored}");
    assert_eq!(get(&cluster, &format!("jobs/{id}/samples?attempt=2")), Value::Array(Vec::new()));
}

#[test]
fn short_tasks_store_nothing_and_a_purge_takes_the_rest() {
    let cluster = Cluster::on_sqlite();
    let _up = cluster.start_up("--cpus 8 --memory 4G");
    let (long, short) = (cluster.submit("--array 1-7 -- sleep 1.1"), cluster.submit("--array 1-20 -- true"));
    cluster.dandori("wait").ok();
    assert_eq!(each(&samples(&cluster, long).into(), "task"), [1, 2, 3, 4, 5, 6]);
    assert_eq!(each(&samples(&cluster, format!("{long}_7")).into(), "task"), [7]);
    for task in get(&cluster, &format!("jobs/{short}/tasks"))["tasks"].as_array().unwrap() {
        let is_short = task["usage"]["seconds"].as_f64().unwrap() < 0.9;
        assert!(!is_short || samples(&cluster, format!("{short}_{}", task["index"])).is_empty(), "{task}");
    }

    let reader = Reader::open(&cluster.home().join("server")).unwrap();
    let stored = || reader.sampled_tasks(JobId(long), 100).unwrap().len();
    assert_eq!(stored(), 7);
    cluster.dandori(&format!("purge {long}")).ok();
    eventually("its samples are gone", stored, |&count| count == 0);
}

#[test]
fn each_node_of_a_run_and_each_attempt_has_its_own_curve() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let _agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 1 --memory 1G"));
    let id = cluster.submit_shell("--nodes 2 --retries 1", "sleep 1.1; [ $DANDORI_ATTEMPT = 2 ]");
    cluster.await_state(id, "succeeded");
    for (query, attempt) in [("", 2), ("?attempt=1", 1)] {
        let runs = get(&cluster, &format!("jobs/{id}/samples{query}"));
        assert_eq!(each(&runs, "attempt"), [attempt, attempt]);
        assert_ne!(runs[0]["node"], runs[1]["node"]);
    }
}

#[test]
fn load_has_a_present_and_soon_a_past() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let _agent = cluster.start_agent("lab", "--cpus 4 --memory 4G --load-step 1s");
    cluster.submit_shell("--cpus 3", "until [ -e rest ]; do :; done; gate end");
    cluster.submit("--array 1-5 --cpus 4 -- true");
    let is_busy = |load: &Value| load["present"]["busy"].as_f64().unwrap() > 0.05;
    eventually("the node is really busy", || get(&cluster, "nodes/lab/load"), is_busy);
    cluster.open("rest");

    let is_seen = |load: &Value| each(&load["points"], "waiting").contains(&5.0.into());
    let whole = eventually("the waiting is past", || get(&cluster, "load?seconds=600"), is_seen);
    assert_eq!(["cpus", "reserved", "waiting"].map(|field| &whole["present"][field]), [4.0, 3.0, 5.0]);
    assert_eq!(each(&whole["ahead"], "busy").len(), 12);
    assert!(each(&get(&cluster, "nodes/lab/load")["points"], "reserved").contains(&3.0.into()));
    Caller::admin(&cluster).call("GET /v1/load?seconds=99999999").refuses(422, "400d");
}

#[test]
fn a_long_past_is_read_at_a_grain_that_suits_the_period() {
    let cluster = Cluster::on_sqlite();
    let mut server = cluster.start_server("");
    let _agent = cluster.start_agent("lab", "--cpus 4 --memory 4G");
    server.stop();
    let folder = cluster.home().join("server");
    let mut store = Store::open(&folder, &Reader::open(&folder).unwrap().cluster().unwrap()).unwrap();
    let (now, level) =
        (Moment::from(std::time::SystemTime::now()), LoadLevel { busy: 2.5, ..LoadLevel::default() });
    for hours in (2..=240).rev() {
        let from = now - Span::seconds(3600 * hours - 1800);
        store.add_loads(from, Span::seconds(300), &[(None, level), (Some(NodeId(1)), level)]).unwrap();
    }
    store.commit().unwrap();
    drop(store);

    let _server = cluster.start_server("");
    for path in ["load", "nodes/lab/load"] {
        for (days, span, counts) in [(1, 300, 23..=23), (7, 3600, 166..=168), (365, 86_400, 9..=10)] {
            let load = get(&cluster, &format!("{path}?seconds={}", days * 86_400));
            let points = load["points"].as_array().unwrap().iter();
            let is_stored =
                |it: &&Value| it["span"].as_f64() == Some(span.into()) && it["busy"].as_f64() > Some(2.0);
            assert!(counts.contains(&points.filter(is_stored).count()), "{days} days: {load}");
        }
    }
}

#[test]
fn changes_of_state_are_listed_at_once_and_outlive_the_server() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let mut agent = cluster.start_agent("lab", "--cpus 1 --memory 1G");
    cluster.dandori("node drain lab --reason 'new disks'").ok();
    cluster.dandori("node resume lab").ok();
    let changes = get(&cluster, "nodes/lab")["changes"].as_array().unwrap().clone();
    let last: Value = changes[changes.len() - 3..].into();
    assert_eq!(each(&last, "state"), ["up", "draining", "up"]);
    assert_eq!(last[1]["reason"], "An admin has drained it: new disks.");

    // The second look from now comes after the first has stored all.
    let looks = || each(&get(&cluster, "load")["points"], "from").len();
    let before = looks();
    eventually("the changes are stored", looks, |&count| count > before + 1);
    server.kill();
    let _server = cluster.start_server("");
    cluster.await_node("lab", "up");
    assert_eq!(get(&cluster, "nodes/lab")["changes"], Value::from(changes.clone()));
    agent.kill();
    cluster.await_node("lab", "offline");
    assert_eq!(each(&get(&cluster, "nodes/lab")["changes"], "state")[changes.len()..], ["offline"]);
    assert_eq!(get(&cluster, "nodes/lab/load")["present"], Value::Null);
}
