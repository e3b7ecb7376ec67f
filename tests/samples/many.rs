//! More nodes and tasks than a test could run, from agents that only pretend.

use dandori_model::samples::SeriesRecorder;
use dandori_model::wire::{Order, PROTOCOL, Reply};
use dandori_model::{Moment, Size, Span, Usage};
use serde_json::{Value, json};

use super::samples;
use crate::api::Caller;
use crate::support::{Cluster, Surfer, assert_contains};

#[test]
fn a_large_array_keeps_its_first_curves_and_those_of_failures() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let node = Caller::admin(&cluster).invitee().join("big");
    let (at, mut sequence) = (Moment::from(std::time::SystemTime::now()), 0);
    let mut exchange = |hello: Value, reports: Vec<Value>| -> Reply {
        sequence += 1;
        let serial = json!({"session": 1, "sequence": sequence});
        let body =
            json!({"protocol": PROTOCOL, "serial": serial, "now": at, "hello": hello, "reports": reports});
        serde_json::from_value(node.post("/v1/agent/exchange", &body).ok()).unwrap()
    };
    let capacity = json!({"cpus": 2000, "memory": 1_u64 << 40});
    exchange(json!({"version": "", "life": "one", "capacity": capacity, "begun": []}), Vec::new());
    let id = cluster.submit("--array 1-1002 --memory 1M -- true");

    let mut recorder = SeriesRecorder::default();
    recorder.note(Span::seconds(5), Span::seconds(5), Size::mib(1));
    let mut reports = Vec::new();
    for order in exchange(Value::Null, Vec::new()).orders {
        let Order::Start(given) = order else { continue };
        let ending = json!({"finished": {"code": i32::from(given.task == Some(1002))}});
        reports.push(json!({"sampled": {"run": given.run, "started": at, "series": recorder.series()}}));
        reports.push(json!({"ended": {
            "run": given.run, "started": at, "ended": at, "ending": ending, "usage": Usage::default(),
            "stdout": "nothing", "stderr": "nothing",
        }}));
    }
    assert_eq!(reports.len(), 2 * 1002);
    exchange(Value::Null, reports);
    assert_eq!(
        [1, 1000, 1001, 1002].map(|task| samples(&cluster, format!("{id}_{task}")).len()),
        [1, 1, 0, 1]
    );
    assert_contains(&Surfer::admin(&cluster).page(&format!("/jobs/{id}")), "6 of 1,002 tasks");
}

#[test]
fn nodes_are_listed_in_pages() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let (invitee, admin) = (Caller::admin(&cluster).invitee(), Surfer::admin(&cluster));
    (1..=52).for_each(|number| drop(invitee.join(&format!("n{number:02}"))));
    let (first, second) = (admin.page("/nodes?q=n"), admin.page("/nodes?q=n&state=&skip=50"));
    assert_eq!([&first, &second].map(|page| page.matches("id=\"node-n").count()), [50, 2]);
    assert_contains(&first, "href=\"/nodes?q=n&amp;state=&amp;skip=50\"");
    assert_contains(&second, "51 to 52 of 52");
    assert_contains(&admin.page("/nodes/n52"), "It was offline for all of this period");
}
