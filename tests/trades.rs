//! Urgent and flexible jobs, on a live cluster.

use serde_json::{Value, json};

use crate::support::{Cluster, Finished, Process, Surfer, assert_contains, eventually, own_account};

struct User<'a>(&'a Cluster, String);

impl User<'_> {
    fn dandori(&self, line: &str) -> Finished {
        let url = self.0.login()["url"].as_str().unwrap().to_owned();
        self.0
            .dandori_with(line, |it| _ = it.env("DANDORI_URL", url).env("DANDORI_TOKEN", self.1.trim()))
            .ok()
    }

    /// A job that notes its turn, and lasts for over a second.
    fn submit(&self, flags: &str) -> u64 {
        let line = format!("submit --time 1h {flags} -- sh -c 'echo $DANDORI_JOB >> order; sleep 1.1'");
        self.dandori(&line).text().trim().parse().unwrap()
    }
}

fn users(cluster: &Cluster) -> [User<'_>; 3] {
    let add = |name| cluster.dandori(&format!("user add {name} --account {}", own_account())).ok().text();
    ["ann", "bob", "cy"].map(|name| User(cluster, add(name)))
}

/// Its one core is taken by job 1.
fn busy() -> (Cluster, Process) {
    let cluster = Cluster::new();
    let server = cluster.start_server("");
    cluster.start_agent("lab", "--cpus 1");
    cluster.submit("--time 1h -- gate first");
    cluster.await_gate("first");
    (cluster, server)
}

fn await_trades(cluster: &Cluster, count: usize) -> Value {
    eventually(
        "there is a trade",
        || cluster.json("trades"),
        |it| it["trades"].as_array().unwrap().len() == count,
    )
}

fn order(cluster: &Cluster, last: u64) -> Vec<u64> {
    cluster.open("first");
    let is_over = |job: &Value| ["succeeded", "cancelled"].iter().any(|&state| job["state"] == state);
    (1..=last).for_each(|job| _ = eventually("it has ended", || cluster.job(job), is_over));
    cluster.read("order").lines().map(|line| line.parse().unwrap()).collect()
}

#[test]
fn an_urgent_job_overtakes_a_flexible_one_and_a_third_users_does_not_move() {
    let (cluster, mut server) = busy();
    let [ann, bob, cy] = users(&cluster);
    let (flexible, third, urgent) = (ann.submit("--flexible"), cy.submit(""), bob.submit(""));
    let planned = cluster.job(third)["expected_start"].clone();
    bob.dandori(&format!("update {urgent} --urgent"));
    let ledger = await_trades(&cluster, 1);
    assert_eq!(ledger["balances"], json!({"ann": 7200, "bob": -7200}));
    assert!(planned.is_string() && cluster.job(third)["expected_start"] == planned);
    // What a job that has yet to run has earned cannot be spent.
    assert_eq!(
        [&ann, &bob].map(|it| it.dandori("trades --json").json()["spendable"].clone()),
        [604_800, 597_600]
    );
    cluster.dandori("trades").ok().prints("-2h");
    assert_contains(&Surfer::admin(&cluster).page("/trades"), "2h sooner");

    ann.dandori(&format!("hold {flexible}"));
    ann.dandori(&format!("release {flexible}"));
    server.restart_with(|| cluster.start_server(""));
    assert_eq!(cluster.json("trades")["trades"], ledger["trades"]);
    assert_eq!(order(&cluster, urgent), [urgent, third, flexible]);
    let (ledger, ran) =
        (cluster.json("trades"), cluster.job(flexible)["usage"]["seconds"].as_f64().unwrap() as i64);
    assert_eq!(
        (&ledger["trades"][0]["state"], &ledger["balances"]),
        (&json!("settled"), &json!({"ann": ran, "bob": -ran}))
    );
}

#[test]
fn a_place_is_traded_across_fair_share() {
    let (cluster, _server) = busy();
    let [ann, _, cy] = users(&cluster);
    // The admin's first job puts them behind everyone, for as long as it runs.
    let urgent = cluster.submit("--time 1h -- true");
    let (flexible, third) = (ann.submit("--flexible"), cy.submit(""));
    let starts = || {
        [urgent, third, flexible].map(|job| cluster.job(job)["expected_start"].as_str().unwrap().to_owned())
    };
    assert!(starts().iter().rev().is_sorted());
    cluster.dandori(&format!("update {urgent} --urgent")).ok();
    await_trades(&cluster, 1);
    assert!(starts().is_sorted());
}

#[test]
fn no_trade_passes_a_limit_or_delays_a_third_user() {
    let (cluster, _server) = busy();
    let [ann, bob, cy] = users(&cluster);
    ann.submit("--flexible=30m");
    ann.submit("--flexible");
    cy.submit("");
    bob.dandori("submit --urgent --time 90m -- true");
    bob.submit("--urgent=1h");
    let fitting = bob.submit("--urgent");
    let trade = &await_trades(&cluster, 1)["trades"][0];
    assert_eq!((&trade["urgent"]["job"], &trade["flexible"]["job"]), (&json!(fitting), &json!(3)));
    cluster.dandori("submit --urgent --flexible -- true").fails(2, "cannot be used with");
}

#[test]
fn the_trade_of_a_job_that_is_cancelled_or_grows_is_undone() {
    let (cluster, _server) = busy();
    let [ann, bob, cy] = users(&cluster);
    let (flexible, third, cancelled) = (ann.submit("--flexible"), cy.submit(""), bob.submit("--urgent"));
    await_trades(&cluster, 1);
    bob.dandori(&format!("cancel {cancelled}"));
    assert!(cluster.job(flexible)["expected_start"].as_str() < cluster.job(third)["expected_start"].as_str());

    let grown = bob.submit("--urgent");
    await_trades(&cluster, 2);
    bob.dandori(&format!("update {grown} --time 10d"));
    assert!(cluster.job(flexible)["expected_start"].as_str() < cluster.job(third)["expected_start"].as_str());
    bob.dandori(&format!("cancel {grown}"));

    let urgent = bob.submit("--urgent");
    await_trades(&cluster, 3);
    ann.dandori(&format!("cancel {flexible}"));
    let ledger = cluster.json("trades");
    assert!((0..3).all(|it| ledger["trades"][it]["state"] == "undone"), "{ledger:#}");
    assert_eq!(ledger["balances"], json!({"ann": 0, "bob": 0}));
    assert_eq!(order(&cluster, urgent), [third, urgent]);
}

#[test]
fn a_flexible_job_takes_its_place_back_at_its_latest_start() {
    let cluster = Cluster::up(1);
    cluster.submit("-- gate first");
    cluster.await_gate("first");
    let submit = |flags| cluster.submit_shell(&format!("--time 10s {flags}"), "echo $DANDORI_JOB >> order");
    let (flexible, urgent) = (submit("--flexible=11s"), submit("--urgent"));
    await_trades(&cluster, 1);
    let latest: jiff::Timestamp = cluster.job(flexible)["latest_start"].as_str().unwrap().parse().unwrap();
    eventually("that has passed", jiff::Timestamp::now, |now| *now > latest);
    assert_eq!(order(&cluster, urgent), [flexible, urgent]);
    assert_eq!(cluster.json("trades")["trades"][0]["state"], "undone");
}

#[test]
fn a_replay_compares_the_waits_of_each_mark() {
    let cluster = Cluster::new();
    let line = |id| format!("{id} {} 0 600 1 -1 -1 1 600 -1 1 {} 1 1 1 -1 -1 -1\n", id / 20 * 12_000, id % 7);
    cluster.write("site.swf", (1..200).map(line).collect::<String>());
    let waits = &cluster.json("replay site.swf --cpus 1 --policy easy --trades --seeds 2")["waits"];
    let [urgent, flexible, unmarked] = [0, 1, 2].map(|mark| waits[mark]["ratio"].as_f64().unwrap());
    assert!(urgent < 0.7 && flexible > 1.0 && unmarked == 1.0, "{waits:#}");
}

#[test]
fn a_span_without_its_equals_sign_is_explained() {
    Cluster::new().dandori("submit --urgent 2h figure.sh").fails(1, "value of --urgent, join the two with =");
}
