//! Notices by webhook. `mail` has those by e-mail, and `metrics` has Prometheus.

mod hook;
mod mail;
mod metrics;

use serde_json::{Value, json};

use self::hook::Hook;
use crate::support::{Cluster, Process, Surfer, assert_contains, eventually, own_account};

fn up_with(settings: &str) -> (Cluster, Process) {
    let cluster = Cluster::new();
    cluster.settings(settings);
    let up = cluster.start_up("--cpus 2 --memory 4G");
    (cluster, up)
}

fn allowing(hooks: &[&Hook]) -> String {
    format!("[notify]\nallow_webhooks = {:?}\n", hooks.iter().map(|hook| hook.url("")).collect::<Vec<_>>())
}

fn column(notices: &[Value], field: &str) -> Value {
    notices.iter().map(|notice| notice[field].clone()).collect()
}

#[track_caller]
fn await_delivery(cluster: &Cluster) {
    eventually(
        "all is delivered",
        || cluster.json("notify show"),
        |status| status["undelivered"] == json!([]),
    );
}

#[test]
fn a_job_is_told_of_once_for_each_end_and_its_name_stays_text() {
    let hook = Hook::start();
    let (cluster, _up) = up_with(&allowing(&[&hook]));
    let flag = format!("--notify {}", hook.url("a"));
    cluster.dandori(&format!("run {flag} --notify-on failure -- true")).ok();
    let job = cluster
        .submit_shell(&format!("{flag} --array 1-4 --name '<!channel> @all'"), "exit $((DANDORI_TASK % 2))");
    let notice = hook.await_notices("a", 1).remove(0);
    let link = format!("{}/jobs/{job}", cluster.login()["url"].as_str().unwrap());
    let facts = ["event", "job", "name", "state", "cause", "url"].map(|field| notice[field].clone());
    assert_eq!(json!(facts), json!(["job_ended", job, "<!channel> @all", "failed", "exit", link]));
    let text = hook.posts("a")[0]["text"].as_str().unwrap().to_owned();
    assert_contains(&text, "(&lt;!channel&gt; @\u{200b}all)");
    assert_contains(&text, "failed. 2 of 4 tasks failed.");

    cluster.dandori(&format!("update {job} --rename renamed")).ok();
    cluster.dandori(&format!("retry {job}")).ok();
    cluster.await_state(job, "failed");
    await_delivery(&cluster);
    let notices = hook.notices("a");
    assert_eq!(column(&notices, "job"), json!([job, job]));
    assert_ne!(notices[0]["id"], notices[1]["id"]);
}

#[test]
fn a_standing_choice_holds_until_a_job_says_otherwise() {
    let hook = Hook::start();
    let (cluster, _up) = up_with(&format!("{}jobs = [{:?}]", allowing(&[&hook]), hook.url("site")));
    cluster.dandori("submit --notify-on end -- true").fails(1, "there is nobody to tell");
    let running = cluster.submit_shell("", "gate end; false");
    cluster.dandori(&format!("notify set {} --on failure", hook.url("own"))).ok();
    cluster.open("end");
    cluster.await_state(running, "failed");
    for line in ["-- true", "--notify-on never -- false", "--notify-on end -- true"] {
        cluster.dandori(&format!("run {line}"));
    }
    cluster.dandori(&format!("run --name last --notify {} -- true", hook.url("other"))).ok();
    await_delivery(&cluster);
    assert_eq!(column(&hook.notices("own"), "job"), json!([1, 4]));
    assert_eq!(column(&hook.notices("other"), "job"), json!([5]));
    // The site's webhook learns nothing of a command.
    assert_eq!(column(&hook.notices("site"), "name"), json!([null, null, null, null, "last"]));
    assert!(hook.notices("site").iter().all(|notice| notice["reason"].is_null()));

    let token = cluster.dandori(&format!("user add ann --account {}", own_account())).ok().text();
    let ann = Surfer::with_token(&cluster, &token);
    assert!(!ann.page("/account").contains(&hook.url("own")));
    ann.post("/account/notices/test", &[("to", &hook.url("ann")), ("on", "end")]).done();
    assert_eq!(column(&hook.notices("ann"), "user"), json!(["ann"]));
    assert_eq!(cluster.json("notify set --on end")["to"], json!([hook.url("own")]));
    assert_eq!(cluster.json("notify set none")["to"], json!([]));
    assert!(!cluster.dandori("audit").ok().text().contains("/hooks/"));
}

#[test]
fn what_the_site_has_not_allowed_is_refused_and_no_redirect_is_followed() {
    let (hook, other) = (Hook::start(), Hook::start());
    let (cluster, _up) = up_with(&allowing(&[&hook]));
    for (receiver, advice) in [
        (other.url("a"), "`allow_webhooks` under [notify]"),
        (hook.url("a").replace("/hooks/", "/hooksy/"), "`allow_webhooks` under [notify]"),
        (hook.url("../a"), "write the plain path"),
        (hook.url("a").replace("://", "://ann@"), "cannot hold a user"),
        ("ann@example.org".into(), "an admin can add [mail]"),
        ("ann".into(), "such as ann@example.org"),
    ] {
        for line in ["submit --notify {} -- true", "notify set {}", "notify test {}"] {
            cluster.dandori(&line.replace("{}", &receiver)).fails(1, advice);
        }
    }
    assert_eq!(cluster.json("jobs --all"), json!([]));
    hook.answer(&format!("307 Moved\r\nlocation: {}", other.url("a")));
    let test = format!("notify test {}", hook.url("a"));
    (0..5).for_each(|_| drop(cluster.dandori(&test).fails(1, "it answers 307")));
    cluster.dandori(&test).fails(1, "try again in a minute");
    assert_eq!((hook.posts("a").len(), other.posts("a").len()), (5, 0));
}

#[test]
fn a_notice_outlasts_a_failing_receiver_and_a_crash_and_holds_up_no_other() {
    let (failing, silent, well) = (Hook::start(), Hook::start(), Hook::start());
    let (cluster, mut up) = up_with(&allowing(&[&failing, &silent, &well]));
    failing.answer("503 Busy");
    silent.answer("");
    let receivers = [&failing, &silent, &well].map(|hook| hook.url("s3cret"));
    cluster.dandori(&format!("notify set {}", receivers.join(" "))).ok();
    cluster.dandori("run -- true").ok();
    let id = silent.await_notices("s3cret", 1)[0]["id"].clone();
    cluster.dandori("run -- true").ok();
    well.await_notices("s3cret", 2);
    eventually("it is tried again", || failing.posts("s3cret").len(), |&tries| tries > 1);
    cluster.dandori("notify show").ok().prints("it answers 503");
    assert!(up.stderr().contains("cannot tell the webhook at") && !up.stderr().contains("s3cret"));

    up.kill();
    [&failing, &silent].into_iter().for_each(|hook| hook.answer("200 OK"));
    cluster.start_up("");
    await_delivery(&cluster);
    for hook in [failing, silent] {
        let last = hook.posts("s3cret").pop().unwrap();
        assert_eq!((&last["notices"][0]["id"], &last["notices"][1]["job"]), (&id, &json!(2)));
    }
}

#[test]
fn many_jobs_that_end_at_once_make_a_digest() {
    let hook = Hook::start();
    let (cluster, _up) = up_with(&allowing(&[&hook]));
    cluster.dandori(&format!("notify set {}", hook.url("a"))).ok();
    let admin = crate::api::Caller::admin(&cluster);
    for _ in 0..260 {
        admin.post("/v1/jobs", &crate::api::submission(json!({"hold": true}))).ok();
    }
    cluster.dandori("cancel --state held").ok();
    assert_eq!(column(&hook.await_notices("a", 260), "job"), (1..=260).collect::<Value>());
    assert_eq!(hook.posts("a").len(), 2);
    assert_contains(hook.posts("a")[0]["text"].as_str().unwrap(), "250 jobs cancelled.");
}

#[test]
fn the_site_hears_of_a_node_that_is_set_aside_and_back_even_across_a_restart() {
    let (hook, cluster) = (Hook::start(), Cluster::new());
    cluster.settings(&format!("[notify]\nnodes = [{:?}]", hook.url("ops")));
    let mut server = cluster.start_server("--node-timeout 2s");
    cluster.write("check", "");
    let flags =
        format!("--cpus 1 --health-command 'sh {}' --health-every 100ms", cluster.path("check").display());
    let mut agent = cluster.start_agent("a", &flags);
    cluster.write("check", "echo 'fan 2 has stopped'; false");
    assert_contains(hook.await_notices("ops", 1)[0]["reason"].as_str().unwrap(), "fan 2 has stopped");
    await_delivery(&cluster);
    server.restart_with(|| cluster.start_server("--node-timeout 2s"));
    cluster.await_node("a", "unhealthy");
    cluster.write("check", "");
    // On a busy machine the node may be lost for a moment besides.
    let await_last = |field: &str, value: &str| {
        eventually(value, || hook.notices("ops"), |all| all.last().is_some_and(|last| last[field] == value))
    };
    await_last("event", "node_back");
    agent.kill();
    let notices = await_last("cause", "lost");
    assert_eq!(notices.iter().filter(|notice| notice["cause"] == "unhealthy").count(), 1);
    cluster.dandori("notify test --site").ok().prints("A test was sent to the webhook at 127.0.0.1");
}
