//! The start of a job that is not submitted, the planned schedule, the overview and purchase planning.

use dandori_model::Moment;
use serde_json::{Value, json};

use crate::api::{Caller, submission};
use crate::support::{Cluster, Surfer, assert_contains, eventually, own_account};

fn seconds(from: &Value, to: &Value) -> f64 {
    let moment = |value: &Value| value.as_str().unwrap().parse::<Moment>().unwrap();
    (moment(to).as_micros() - moment(from).as_micros()) as f64 / 1e6
}

fn add_user(cluster: &Cluster, name: &str) -> String {
    cluster.dandori(&format!("user add {name} --account {}", own_account())).ok().text().trim().into()
}

fn bars(plan: &Value, job: u64) -> Vec<&Value> {
    plan["nodes"][0]["bars"].as_array().unwrap().iter().filter(|bar| bar["job"] == job).collect()
}

#[test]
fn a_prediction_tells_the_start_that_a_submit_then_gets_and_changes_nothing() {
    let cluster = Cluster::up(2);
    cluster.dandori("license set cad 1").ok();
    let admin = Caller::admin(&cluster);
    let ann = admin.with(Some(&add_user(&cluster, "ann")));
    let first = cluster.submit("--time 1h --memory 100M --license cad -- gate first");
    cluster.await_gate("first");
    let began = cluster.job(first)["started"].clone();
    let shares = || admin.call("GET /v1/shares").ok().as_array().unwrap().len();
    let before = shares();
    let predict = |fields| ann.post("/v1/predictions", &submission(fields)).ok();
    let wait = |fields| seconds(&began, &predict(fields)["expected_start"]);

    let licensed = json!({"placement": {"licenses": {"cad": 1}}});
    assert!(wait(json!({})) < 1800.0);
    for fields in
        [licensed.clone(), json!({"request": {"cpus": 2}}), json!({"after": [{"job": first, "any": false}]})]
    {
        assert_eq!(wait(fields), 3600.0);
    }
    assert_eq!(predict(json!({"hold": true}))["expected_start"], Value::Null);
    for (fields, why) in
        [(json!({"request": {"cpus": 3}}), "largest node"), (json!({"priority": 1}), "only an admin")]
    {
        let predicted = predict(fields);
        assert_contains(predicted["refusal"].as_str().unwrap(), why);
        assert_eq!(predicted["expected_start"], Value::Null);
    }
    assert_eq!(shares(), before);

    let predicted = predict(licensed.clone());
    let job = ann.post("/v1/jobs", &submission(licensed)).ok();
    assert_eq!((&job["id"], &job["expected_start"]), (&json!(first + 1), &predicted["expected_start"]));
    // Nobody knows how long that one takes.
    assert_eq!(predict(json!({"placement": {"licenses": {"cad": 1}}}))["expected_start"], Value::Null);
}

#[test]
fn the_plan_lays_out_what_ran_runs_and_waits_and_keeps_others_programs_private() {
    let cluster = Cluster::up(2);
    let token = add_user(&cluster, "ann");
    let ended = cluster.submit("-- printenv HOME");
    cluster.dandori(&format!("wait {ended}"));
    let running = cluster.submit("--cpus 2 --time 1h -- gate first");
    cluster.await_gate("first");
    let array = cluster.submit("--name '<b>sweep' --array 1-20 --time 1m -- true");
    let endless = cluster.submit(&format!("--cpus 2 --after {array} -- unchosen"));
    let held = cluster.submit("--hold -- unchosen");
    let admin = Caller::admin(&cluster);
    let node = cluster.json("nodes")[0]["name"].clone();
    cluster
        .dandori(&format!(
            "reservation set repair --node {} --start 5h --duration 1h",
            node.as_str().unwrap()
        ))
        .ok();

    let plan = admin.call("GET /v1/plan").ok();
    assert_eq!(plan["nodes"][0]["reservations"][0]["name"], "repair");
    cluster.dandori("reservation remove repair").ok();
    let plan = admin.call("GET /v1/plan").ok();
    assert_eq!(bars(&plan, ended)[0]["tense"], "ended");
    let ([now], [sweep], [last]) =
        (&bars(&plan, running)[..], &bars(&plan, array)[..], &bars(&plan, endless)[..])
    else {
        panic!("{plan:#}")
    };
    assert_eq!(
        (&now["tense"], &now["cpus"], seconds(&now["start"], &now["end"])),
        (&json!("running"), &json!(2), 3600.0)
    );
    assert_eq!(
        (&sweep["tense"], &sweep["tasks"], &sweep["cpus"]),
        (&json!("planned"), &json!(20), &json!(2))
    );
    assert_eq!((&sweep["start"], seconds(&sweep["start"], &sweep["end"])), (&now["end"], 600.0));
    assert_eq!(
        (&last["start"], &last["end"], &last["name"]),
        (&sweep["end"], &Value::Null, &json!("unchosen"))
    );
    assert_eq!(plan["waiting"][0]["expected_start"], cluster.job(array)["expected_start"]);
    assert_eq!(
        (&plan["waiting"][2]["id"], &plan["waiting"][2]["waiting"]["kind"]),
        (&json!(held), &json!("held"))
    );
    assert_eq!((&plan["totals"]["waiting_jobs"], &plan["totals"]["cpus_reserved"]), (&json!(3), &json!(2)));

    let own = Surfer::admin(&cluster).page("/");
    for part in
        ["&lt;b&gt;sweep", "its end is unknown", "It waits for 1 core", &format!("href=\"/jobs/{running}\"")]
    {
        assert_contains(&own, part);
    }
    let seen = admin.with(Some(&token)).call("GET /v1/plan").ok().to_string();
    let page = Surfer::with_token(&cluster, &token).page("/?ahead=1d");
    assert_contains(&page, "&lt;b&gt;sweep");
    for private in ["unchosen", "printenv", "\"gate", " gate", "href=\"/jobs/", "<b>s"] {
        assert!(!page.contains(private) && (private == "<b>s" || !seen.contains(private)), "{private}");
    }
}

#[test]
fn a_long_array_is_planned_only_so_far() {
    let cluster = Cluster::up(1);
    let array = cluster.submit("--array 1-1000000 --time 1h -- gate first");
    cluster.await_gate("first");
    let plan = Caller::admin(&cluster).call("GET /v1/plan").ok();
    assert_eq!(
        bars(&plan, array).iter().map(|bar| bar["tasks"].as_u64().unwrap()).collect::<Vec<_>>(),
        [1, 2000]
    );
    assert_eq!(seconds(&bars(&plan, array)[0]["start"], &plan["cut_at"]), 2000.0 * 3600.0);
}

#[test]
fn a_new_site_says_what_to_do_next_and_then_what_is_amiss() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let surfer = Surfer::admin(&cluster);
    assert_contains(&surfer.page("/"), "dandori node token");
    assert_contains(&surfer.page("/usage/planning"), "There is no node yet");
    let _agent = cluster.start_agent("lab1", "--cpus 1");
    assert_contains(&surfer.page("/"), "Nothing is running");
    assert_contains(&surfer.page("/usage/planning?vary=node:lab1"), "No job of that period has ended");
    cluster.dandori("what-if").ok().prints("No run");
    cluster.dandori("node drain lab1 --reason 'new <fan>'").ok();
    cluster.dandori("license set cad 1 --probe false").ok();
    let page =
        eventually("the probe has failed", || surfer.page("/"), |page| page.contains("No job gets a seat"));
    assert_contains(&page, "new &lt;fan&gt;");
}

#[test]
fn a_replay_shows_which_purchase_would_have_ended_the_waiting() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let _agent = cluster.start_agent("lab-1", "--cpus 2 --memory 4G");
    cluster.dandori("license set cad 1").ok();
    cluster.submit("--array 1-3 --license cad -- sleep 0.1");
    cluster.dandori("wait").ok();
    let trial = |flags: &str| cluster.json(&format!("what-if {flags}"))["variants"][0].clone();
    let longest = |trial: &Value| trial["waits"]["longest"].as_f64().unwrap();

    let replayed = cluster.json("what-if");
    let unchanged = longest(&replayed["unchanged"]);
    assert_eq!((&replayed["runs"], &replayed["is_cut"]), (&json!(3), &json!(false)));
    assert!((0.1..=replayed["real"]["longest"].as_f64().unwrap()).contains(&unchanged), "{replayed:#}");
    assert!((replayed["unchanged"]["utilisation"].as_f64().unwrap() - 0.5).abs() < 1e-6);
    assert_eq!(longest(&trial("--nodes lab-1+5")), unchanged);
    assert!((0.01..unchanged).contains(&longest(&trial("--license cad=3"))));
    let both = trial("--nodes lab-1+1 --license cad=3");
    assert_eq!((longest(&both), &both["cpus"], &both["impossible"]), (0.0, &json!(4), &json!(0)));
    for flags in ["--nodes lab-1-1", "--license cad=0"] {
        assert_eq!(trial(flags)["impossible"], 3);
    }
    assert_eq!(trial("--license cad+2"), trial("--license cad=3"));
    cluster.dandori("what-if --license cad-1").ok().says("the waits cannot be compared");
    cluster.dandori("what-if --license cad=3").ok().prints("with the changes");
    cluster.dandori("what-if --nodes lab-1-2").fails(1, "the site has 1 node like lab-1");
    cluster.dandori("what-if --nodes lab9+1").fails(1, "there is no node");
    cluster.dandori("what-if --nodes lab-1+99999").fails(1, "at most 10000 nodes");
    cluster.dandori("what-if --license cam=1").fails(1, "there is no licence");
    cluster.dandori("what-if --nodes lab").fails(2, "as in lab1+2");
    cluster.dandori("what-if --license cad=2 --license cad=3").fails(2, "named twice");

    let surfer = Surfer::admin(&cluster);
    let page = |query: &str| surfer.get(&format!("/usage/planning?{query}"));
    assert_contains(
        &page("vary=license:cad&by=2").expect(200),
        "With 2 more seats of cad, the mean wait would have fallen",
    );
    for query in ["vary=node:lab-1&by=-1", "vary=license:cad&by=-1"] {
        let page = page(query).expect(200);
        assert_contains(&page, "3 runs could no longer run at all, so the waits cannot be compared.");
        assert!(page.contains("data-tip=\"+1") && !page.contains("data-tip=\"-1"), "{page}");
    }
    assert_contains(&page("vary=license:cad&by=-2").expect(422), "has 1 seat, so 2 cannot be taken away");
    assert_contains(&page("vary=license:cad&by=many").expect(422), "whole number");
    Surfer::with_token(&cluster, &add_user(&cluster, "ann")).get("/usage/planning").expect(403);
}
