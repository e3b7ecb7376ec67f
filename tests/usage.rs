//! Accounting, through the command, the API and the page.

use serde_json::{Value, json};

use crate::api::Caller;
use crate::support::{Cluster, Finished, Signal, Surfer, assert_contains, eventually, own_account};

/// The line of this name, or null.
#[track_caller]
fn line(cluster: &Cluster, by: &str, name: &str) -> Value {
    let lines = cluster.json(&format!("usage --by {by}"));
    lines.as_array().unwrap().iter().find(|line| line["name"] == name).cloned().unwrap_or_default()
}

#[track_caller]
fn number(line: &Value, field: &str) -> f64 {
    assert!(line[field].is_number(), "no {field} in {line:#}");
    line[field].as_f64().unwrap()
}

fn counts(line: &Value) -> [f64; 4] {
    ["jobs", "tasks", "runs", "failures"].map(|field| number(line, field))
}

fn as_user(cluster: &Cluster, token: &str, line: &str) -> Finished {
    cluster.dandori_with(line, |command| {
        command.env("DANDORI_URL", cluster.login()["url"].as_str().unwrap()).env("DANDORI_TOKEN", token);
    })
}

#[test]
fn every_attempt_counts_once_and_outlives_its_job() {
    let cluster = Cluster::new();
    cluster.settings("[rates]\ncurrency = \"EUR\"\ncore_hour = 3600\n[rates.nodes.b]\ncore_hour = 7200\n");
    let mut server = cluster.start_server("");
    cluster.start_agent("a", "--cpus 2");
    cluster.start_agent("b", "--cpus 2");
    cluster.dandori("project set p").ok();
    let array = cluster.submit("--array 1-210 --name many --project p -- true");
    let renamed = cluster.submit("--retries 2 --hold -- false");
    cluster.dandori(&format!("update {renamed} --rename other")).ok();
    cluster.dandori(&format!("release {renamed}")).ok();
    cluster.submit_shell("--nodes 2 --cpus 2 --time 1h", "true");
    cluster.dandori("wait").exits(1);

    let (many, failing, wide) =
        (line(&cluster, "app", "true"), line(&cluster, "app", "false"), line(&cluster, "app", "sh"));
    assert_eq!(
        [&many, &failing, &wide].map(counts),
        [[1., 210., 210., 0.], [1., 1., 3., 3.], [1., 1., 1., 0.]]
    );
    assert!(
        (number(&many, "cpu_seconds") - number(&cluster.job(array)["usage"], "cpu_seconds")).abs() < 1e-6
    );
    assert!(number(&wide, "time_efficiency") < 0.1 && many["time_efficiency"].is_null());
    assert_eq!(counts(&line(&cluster, "project", "p")), counts(&many));
    assert_eq!(line(&cluster, "project", "(none)")["jobs"], 2);
    let (a, b) = (line(&cluster, "node", "a"), line(&cluster, "node", "b"));
    assert_eq!(number(&a, "runs") + number(&b, "runs"), 215.0);
    assert!((number(&a, "cost") - number(&a, "core_seconds")).abs() < 1e-4);
    assert!((number(&b, "cost") - 2.0 * number(&b, "core_seconds")).abs() < 1e-4);
    assert!(number(&a, "utilization") > 0.0);
    cluster.dandori("usage --by app").ok().prints("costs in EUR").prints("(total)");

    cluster.dandori("purge 1 2 3").ok();
    cluster.dandori("history forget --all").ok();
    cluster.settings("[rates]\ncore_hour = 36000\n");
    server.restart_with(|| cluster.start_server(""));
    let is_repriced = |it: &Value| (number(it, "cost") - 10.0 * number(it, "core_seconds")).abs() < 1e-4;
    let after = eventually("the new rates hold", || line(&cluster, "app", "true"), is_repriced);
    assert_eq!((counts(&after), &after["core_seconds"]), (counts(&many), &many["core_seconds"]));
    assert_eq!(cluster.json("usage --to 2020-01-01"), json!([]));
}

#[test]
fn a_run_counts_while_it_goes_on_and_once_if_it_is_lost_and_found() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("--node-timeout 2s");
    let agent = cluster.start_agent("a", "--cpus 1");
    let job = cluster.submit("-- gate end");
    cluster.await_gate("end");
    let going_on = line(&cluster, "app", "gate");
    assert_eq!(counts(&going_on), [1., 1., 1., 0.]);
    assert!(number(&going_on, "core_seconds") > 0.0 && going_on["cost"].is_null());

    agent.signal(Signal::STOP);
    cluster.await_state(job, "queued");
    server.restart_with(|| cluster.start_server("--node-timeout 2s"));
    assert_eq!(counts(&line(&cluster, "app", "gate")), [1., 1., 1., 1.]);
    agent.signal(Signal::CONT);
    cluster.await_state(job, "running");
    cluster.open("end");
    cluster.await_state(job, "succeeded");
    assert_eq!(counts(&line(&cluster, "app", "gate")), [1., 1., 1., 0.]);

    let job = cluster.submit("-- gate never");
    cluster.await_gate("never");
    agent.signal(Signal::STOP);
    cluster.await_state(job, "queued");
    cluster.dandori(&format!("cancel {job}")).ok();
    assert_eq!(counts(&line(&cluster, "app", "gate")), [2., 2., 2., 1.]);
    agent.signal(Signal::CONT);
    let since_lost = || server.stderr().rsplit_once("node a is lost").map(|(_, rest)| rest.to_owned());
    eventually("the log tells of its loss and return", since_lost, |rest| {
        rest.as_ref().is_some_and(|rest| rest.contains("node a is back"))
    });
}

#[test]
fn waiting_counts_from_when_a_job_could_start_and_against_seats_only_if_they_alone_lack() {
    let cluster = Cluster::up(2);
    cluster.dandori("license set cad 1").ok();
    let first = cluster.submit("--license cad -- gate first");
    cluster.await_gate("first");
    cluster.submit("-- gate filler");
    cluster.await_gate("filler");
    let second = cluster.submit("--license cad -- true");
    let later = cluster.submit(&format!("--after {second} -- echo"));
    let crowded = line(&cluster, "license", "cad");
    assert_eq!(
        ["seat_wait_seconds", "peak_seats", "seats"].map(|field| number(&crowded, field)),
        [0., 1., 1.]
    );
    assert!(number(&crowded, "seconds_at_limit") > 0.0);

    cluster.open("filler");
    let seat_wait = || number(&line(&cluster, "license", "cad"), "seat_wait_seconds");
    eventually("only a seat is lacking", seat_wait, |&seconds| seconds > 0.0);
    cluster.open("first");
    cluster.await_state(first, "succeeded");
    let later = cluster.await_state(later, "succeeded");
    assert_eq!(seat_wait(), seat_wait());
    assert!(seat_wait() < number(&line(&cluster, "app", "true"), "longest_wait"));
    let moment = |it: &Value| it.as_str().unwrap().parse::<dandori_model::Moment>().unwrap();
    let since_free = moment(&later["started"]) - moment(&cluster.job(second)["started"]);
    assert!(number(&line(&cluster, "app", "echo"), "mean_wait") <= since_free.as_seconds());
    cluster.dandori("usage --by license").ok().prints("1 of 1");
    assert_contains(&Surfer::admin(&cluster).page("/usage?by=license"), "cad: the peak of each day");
}

#[test]
fn a_user_sees_only_their_own_and_names_stay_text() {
    let cluster = Cluster::up(1);
    let token = cluster.dandori(&format!("user add ann --account {}", own_account())).ok().text();
    let (admin, ann) = (Surfer::admin(&cluster), Surfer::with_token(&cluster, &token));
    assert_contains(&ann.page("/usage"), "Nothing ran in this period");
    cluster.dandori("run -- './=secret<b>,x'").exits(127);
    as_user(&cluster, token.trim(), "run -- sleep 0.1").ok();

    for by in ["user", "project", "node", "app"] {
        let lines = as_user(&cluster, token.trim(), &format!("usage --by {by} --json")).ok().json();
        assert_eq!((lines.as_array().unwrap().len(), &lines[0]["jobs"]), (1, &json!(1)), "{lines:#}");
        assert!(!ann.page(&format!("/usage?by={by}&last=all")).contains("secret"));
    }
    as_user(&cluster, token.trim(), "usage --user other").fails(1, "only an admin");
    assert_eq!(ann.get("/usage/csv?user=other").status, 403);
    let report = Caller::admin(&cluster).with(Some(token.trim())).call("GET /v1/usage?chart=true").ok();
    assert_eq!([&report["total"]["jobs"], &report["cluster"]["jobs"]], [1, 2]);
    let page = ann.page("/usage");
    assert_contains(&page, "Core-seconds per day");
    assert_contains(&page, "\nsleep: ");
    assert!(!page.contains("/usage/planning") && !page.contains("settings.toml"));

    assert_eq!(cluster.json("usage --by app --user ann")[0]["name"], "sleep");
    assert_contains(&admin.page("/usage?by=app&from=2020-01-01&to="), "=secret&lt;b&gt;,x");
    let download = admin.get("/usage/csv?by=app");
    assert_contains(download.header("content-disposition"), "attachment; filename=\"usage-by-app-");
    for text in [download.expect(200), cluster.dandori("usage --by app --csv").ok().text()] {
        let mut table = csv::Reader::from_reader(text.as_bytes());
        assert_eq!(&table.headers().unwrap()[1], "jobs");
        assert_eq!(
            table.records().map(|row| row.unwrap()[0].to_owned()).collect::<Vec<_>>(),
            ["sleep", "'=secret<b>,x"]
        );
    }
    cluster.dandori("usage --from lately").fails(2, "write it like 2030-01-31");
    cluster.dandori("usage --last 30").fails(2, "or 30d");
    cluster.dandori("usage --user nobody-here").fails(1, "there is no user nobody-here");
    let reversed = admin.get("/usage?from=2021-01-01&to=2020-01-01").expect(422);
    for part in ["ends before it begins", "name=\"to\" value=\"2020-01-01\"", "href=\"/jobs\""] {
        assert_contains(&reversed, part);
    }
    for (path, status) in [("/usage/planning", 403), ("/nowhere", 404)] {
        let page = ann.get(path).expect(status);
        assert!(page.contains("id=\"problem\"") && page.contains("href=\"/jobs\""), "{page}");
    }
    assert!(!Surfer::stranger(&cluster).get("/nowhere").expect(404).contains("href=\"/jobs\""));
    Caller::admin(&cluster).call("GET /v1/usage?zone=Mars").refuses(422, "time zone");
}

#[test]
fn wrong_rates_are_named_by_line() {
    let cluster = Cluster::new();
    for (rates, message) in [
        ("core_hour = -1", "a rate is a number from 0"),
        ("cpu_hour = 1", "did you mean `core_hour`?"),
        ("core_hour = \"0.04\"", "a number without quotes"),
        ("currency = \"\"", "1 to 12"),
    ] {
        cluster.settings(&format!("[rates]\n{rates}\n"));
        cluster.dandori("server --listen 127.0.0.1:0").fails(1, "line 2").says(message);
    }
}

#[test]
fn costs_by_node_add_up_and_misspelt_settings_are_told_of() {
    let cluster = Cluster::new();
    let rates =
        "[rates]\ncore_hour = 3600\n[rates.nodes.a]\n[rates.nodes.aa]\n[rates.licenses]\ncad = 7200\nCAM = 1";
    cluster.settings(&format!("apps = {:?}\n{rates}\n", cluster.path("absent")));
    let server = cluster.start_server("");
    cluster.start_agent("a", "--cpus 1");
    for part in ["absent, which is no folder", cluster.login()["url"].as_str().unwrap()] {
        assert_contains(&server.stderr(), part);
    }
    cluster.dandori("license set cad 1").ok();
    cluster.dandori("run --license cad -- sleep 0.1").ok();

    let cost = |by, name| number(&line(&cluster, by, name), "cost");
    assert!((cost("node", "a") + cost("node", "(licences)") - cost("app", "sleep")).abs() < 1e-6);
    assert!((cost("node", "(licences)") - cost("licence", "cad")).abs() < 1e-6);
    let warning = "does not have: licence \"CAM\", node \"aa\".";
    cluster.dandori("usage --by node --csv").ok().prints("\n(licences),").says(warning);
    let page = Surfer::admin(&cluster).page("/usage?by=node");
    assert_contains(&page, "Licence seats");
    assert_contains(&page, &warning.replace('"', "&quot;"));
    let token = cluster.dandori(&format!("user add ann --account {}", own_account())).ok().text();
    assert!(!Surfer::with_token(&cluster, &token).page("/usage").contains("CAM"));
}
