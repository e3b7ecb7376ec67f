//! The list of jobs, a job's page, its output and its rerun.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::{Value, json};

use crate::api::{Caller, submission};
use crate::support::{Cluster, Surfer, assert_contains, eventually, own_account};

fn server() -> (Cluster, Caller, Surfer) {
    let cluster = Cluster::new();
    cluster.start_server("");
    let (api, surfer) = (Caller::admin(&cluster), Surfer::admin(&cluster));
    (cluster, api, surfer)
}

fn user(cluster: &Cluster, name: &str) -> (Caller, Surfer) {
    let token = cluster.dandori(&format!("user add {name} --account {}", own_account())).ok().text();
    (Caller::admin(cluster).with(Some(token.trim())), Surfer::with_token(cluster, &token))
}

fn add(api: &Caller, fields: Value) -> u64 {
    api.post("/v1/jobs", &submission(fields)).ok()["id"].as_u64().unwrap()
}

fn between<'a>(text: &'a str, start: &str, end: &str) -> &'a str {
    crate::support::assert_contains(text, start);
    text.split_once(start).unwrap().1.split_once(end).unwrap().0
}

/// The address in the attribute that begins so.
fn link(page: &str, start: &str) -> String {
    between(page, start, "\"").replace("&amp;", "&")
}

/// The numbers of the rows of this kind.
fn rows(page: &str, kind: &str) -> Vec<u64> {
    let start = format!("<tr id=\"{kind}-");
    page.split(&start).skip(1).map(|rest| rest.split('"').next().unwrap().parse().unwrap()).collect()
}

fn listed(surfer: &Surfer, query: &str) -> Vec<u64> {
    rows(&surfer.page(&format!("/jobs?{query}")), "job")
}

#[test]
fn the_list_is_paged_searched_and_filtered() {
    let (cluster, api, surfer) = server();
    assert_contains(&surfer.page("/jobs"), "You have no jobs yet");
    cluster.dandori("project set wings").ok();
    add(&api, json!({"name": "Ärger 100%", "hold": true, "placement": {"project": "wings"}}));
    for number in 2..=103 {
        add(&api, json!({"name": format!("sweep-{}", number % 3)}));
    }
    cluster.dandori("cancel 2").ok();

    let first = surfer.page("/jobs");
    assert_eq!(rows(&first, "job"), Vec::from_iter((54..=103).rev()));
    let second = surfer.page(&link(&first, "rel=\"next\" href=\""));
    let third = surfer.page(&link(&second, "rel=\"next\" href=\""));
    assert_eq!(rows(&third, "job"), [3, 2, 1]);
    assert_eq!(
        rows(&surfer.page(&link(&third, "rel=\"prev\" href=\"")), "job"),
        Vec::from_iter((4..=53).rev())
    );

    for query in ["q=%C3%A4RGER", "q=%25", "q=%22100%22", "state=held", "project=wings", "q=r&user=*&state="]
    {
        assert_eq!(listed(&surfer, query), [1], "{query}");
    }
    assert_eq!(listed(&surfer, "q=SWEEP&state=cancelled"), [2]);
    assert_eq!(listed(&surfer, "q=sweep"), rows(&first, "job"));
    assert_contains(&surfer.page("/jobs?q=sweep_"), "No job matches");
    assert_eq!(surfer.get("/jobs?q=+7").done(), "/jobs/7");
    assert_contains(&surfer.get("/jobs?state=asleep").expect(422), "is not one of queued");
}

#[test]
fn a_search_that_stops_early_goes_on_and_misses_nothing() {
    let (_cluster, api, _) = server();
    let mut random = fastrand::Rng::with_seed(1);
    let names: Vec<_> = (0..40).map(|_| format!("Run-{}", random.u32(..12))).collect();
    names.iter().for_each(|name| _ = add(&api, json!({"name": name})));
    let fitting = (1..).zip(&names).filter(|(_, name)| name.contains("n-1")).map(|(id, _)| id);
    let wanted: Vec<u64> = fitting.collect();
    // With 100 the names are read, and with fewer the jobs.
    for (look_at, newest_first) in [(1, true), (7, false), (7, true), (100, false), (100, true)] {
        let (mut found, mut from) = (Vec::new(), Some(String::new()));
        while let Some(place) = from {
            let query =
                format!("all=true&search=N-1&limit=2&look_at={look_at}&newest_first={newest_first}{place}");
            let page = api.call(&format!("GET /v1/jobs?{query}")).ok();
            found.extend(page["jobs"].as_array().unwrap().iter().map(|job| job["id"].as_u64().unwrap()));
            from = page["next"].as_u64().map(|next| format!("&from={next}"));
        }
        if newest_first {
            found.reverse();
        }
        assert_eq!(found, wanted, "{look_at} {newest_first}");
    }
    let stopped = api.call("GET /v1/jobs?all=true&search=none&look_at=7").ok();
    assert_eq!(stopped, json!({"jobs": [], "next": 8}));
    let by_names = api.call("GET /v1/jobs?all=true&search=none&look_at=30").ok();
    assert_eq!(by_names, json!({"jobs": [], "next": null}));
}

#[test]
fn actions_touch_only_what_is_ticked_and_tell_refusals() {
    let (cluster, api, surfer) = server();
    (0..3).for_each(|_| _ = add(&api, json!({})));
    let states = || [1, 2, 3].map(|id| cluster.job(id)["state"].clone());
    assert_contains(&surfer.post("/jobs", &[("verb", "Cancel")]).expect(422), "No job is ticked");
    surfer.post("/jobs", &[("verb", "Cancel"), ("job", "")]).expect(400);
    assert_eq!(states(), ["queued"; 3]);

    let cancel = [("verb", "Cancel"), ("job", "1"), ("back", "//elsewhere.invalid/jobs")];
    assert_eq!(surfer.post("/jobs", &cancel).done(), "/jobs");
    let held = surfer.post("/jobs", &[("verb", "Hold"), ("job", "1"), ("job", "2"), ("back", "/jobs?q=t")]);
    assert_eq!(held.done(), "/jobs?q=t");
    assert_contains(held.header("set-cookie"), "ended");
    assert_eq!(states(), ["cancelled", "held", "queued"]);
    assert_contains(&surfer.post("/jobs", &[("verb", "Purge"), ("job", "3")]).expect(422), "has not ended");
    assert_eq!(surfer.post("/jobs", &[("verb", "Purge"), ("job", "1"), ("back", "/jobs/1")]).done(), "/jobs");
    surfer.get("/jobs/1").expect(404);

    assert_contains(&surfer.post("/jobs/3/update", &[("time", "90")]).expect(422), "Time limit: ");
    surfer.post("/jobs/3/update", &[("time", "90m"), ("memory", ""), ("name", "Renamed")]).done();
    assert_eq!(cluster.job(3)["request"]["time"], 5400);
    assert_eq!(listed(&surfer, "q=renamed"), [3]);
}

#[test]
fn names_and_output_stay_text_and_are_followed() {
    let cluster = Cluster::up(1);
    let surfer = Surfer::admin(&cluster);
    let script = r"printf '\033[31m<script>a</script>\033[0m\n1%%\303'; gate half; printf '\251\r2%%\n'";
    let id = cluster.submit_shell("--name '<img src=x>'", script);
    let address = format!("/jobs/{id}");
    let page =
        eventually("the output is shown", || surfer.page(&address), |page| page.contains("\n1%</div>"));
    assert_contains(&page, ">&lt;script&gt;a&lt;/script&gt;\n1%</div>");
    for page in [&page, &surfer.page("/jobs"), &surfer.page(&format!("{address}/rerun"))] {
        assert_contains(page, "&lt;img src=x&gt;");
        assert!(!page.contains("<img src=x") && !page.contains("<script>"), "{page}");
    }

    cluster.open("half");
    cluster.await_state(id, "succeeded");
    let more: Value = serde_json::from_str(&surfer.page(&link(&page, "data-next=\""))).unwrap();
    assert_eq!(more, json!({"gap": null, "rewinds": true, "text": "2%\n", "next": null}));
}

#[test]
fn a_long_log_starts_at_its_tail_and_downloads_whole() {
    let cluster = Cluster::up(1);
    let surfer = Surfer::admin(&cluster);
    let id = cluster.submit_shell("", "gate start; seq 400000");
    let early = surfer.page(&format!("/jobs/{id}"));
    cluster.open("start");
    cluster.await_state(id, "succeeded");

    let page = surfer.page(&format!("/jobs/{id}"));
    assert_contains(&page, "2.5M skipped");
    assert_contains(&page, "\n400000\n</div>");
    let more = surfer.page(&link(&early, "data-next=\""));
    assert_contains(&more, "2.5M skipped");
    assert!(page.len() < 100_000 && more.len() < 100_000);

    let file = surfer.get(&link(&page, "download href=\""));
    assert_eq!(file.header("content-disposition"), format!("attachment; filename=\"job-{id}-stdout.log\""));
    assert!(file.expect(200) == (1..=400_000).map(|line| format!("{line}\n")).collect::<String>());
}

#[test]
fn an_array_shows_its_tasks_and_each_attempts_output() {
    let cluster = Cluster::up(2);
    let surfer = Surfer::admin(&cluster);
    let script = "echo said-$DANDORI_TASK-$DANDORI_ATTEMPT >&2; test $DANDORI_TASK != 11";
    let id = cluster.submit_shell("--array 1-12 --retries 1", script);
    cluster.await_state(id, "failed");
    let page = |rest: &str| surfer.page(&format!("/jobs/{id}{rest}"));

    assert_eq!(rows(&page(""), "task"), Vec::from_iter(1..=10));
    assert_eq!(rows(&page("?from=11"), "task"), [11, 12]);
    assert_eq!(rows(&page("?state=failed"), "task"), [11]);
    assert_eq!(rows(&page("?state=succeeded"), "task").len(), 11);
    assert_contains(&page(""), "said-11-2");
    assert_contains(&page("?task=3&stream=stderr"), "said-3-1");
    assert_contains(&page("?task=99"), "no such task");
    assert_contains(&page("_11?attempt=1"), "said-11-1");
    assert_eq!(rows(&page("_11"), "attempt"), [2, 1]);
    assert_eq!(page("/log/download?stream=stderr").lines().count(), 12);
    Caller::admin(&cluster).call(&format!("GET /v1/jobs/{id}/logs?tail=9")).refuses(422, "for one task");
}

#[test]
fn a_rerun_keeps_what_was_not_changed_and_is_made_once() {
    let cluster = Cluster::up(1);
    let surfer = Surfer::admin(&cluster);
    cluster.write("say.sh", "#!/bin/sh\nprintf '%s|' \"$WORD\" \"$@\"\n");
    cluster.write("lines", "a\nb\n");
    let submit = "submit --memory 123456K --env WORD=kept --each-line lines say.sh {}";
    cluster.dandori_with(submit, |command| _ = command.arg(OsStr::from_bytes(b"caf\xe9"))).ok();
    cluster.write("say.sh", "#!/bin/sh\nexit 1\n");

    let form = surfer.page("/jobs/1/rerun");
    let command = format!("{} '$HOME; two'", between(between(&form, "<textarea", "/textarea>"), ">", "<"));
    let memory = between(&form, "name=\"memory\" value=\"", "\"");
    let send = |command| {
        surfer.post(
            "/jobs/1/rerun",
            &[("command", command), ("memory", memory), ("time", "5m"), ("name", "again")],
        )
    };
    assert_eq!([send(&command).done(), send(&command).done()], ["/jobs/2"; 2]);
    let new = cluster.await_state(2, "succeeded");
    assert_eq!((&new["name"], &new["request"]["time"]), (&json!("again"), &json!(300)));
    assert_eq!(new["request"]["memory"], 123_456 * 1024);
    assert_eq!(
        surfer.get("/jobs/2/log/download").body,
        b"kept|a|caf\xe9|$HOME; two|kept|b|caf\xe9|$HOME; two|"
    );

    assert_contains(&send("'open").expect(422), "a quote is not closed");
    assert_contains(&send("other.sh").expect(422), "change only its arguments");
    let too_large = json!({"request": {"cpus": 999}});
    Caller::admin(&cluster).post("/v1/jobs/1/rerun", &too_large).refuses(422, "999");
}

#[test]
fn another_user_gets_only_a_line_in_the_queue() {
    let (cluster, admin_api, admin) = server();
    let ((ann_api, ann), (bob_api, bob)) = (user(&cluster, "ann"), user(&cluster, "bob"));
    let secret = json!({"launch": {"program": {"command": ["s3cret"]}, "folder": "/"}});
    ann_api.post("/v1/jobs", &secret).ok();
    add(&ann_api, json!({"name": "chosen"}));
    ann.post("/jobs/1/rerun", &[("name", "s3cret"), ("command", "s3cret again")]).done();

    for rest in ["", "/rerun", "/log?stream=stdout&attempt=1&offset=0", "/log/download"] {
        assert!(!bob.get(&format!("/jobs/1{rest}")).expect(403).contains("s3cret"));
    }
    bob.post("/jobs/1/rerun", &[("command", "true")]).expect(403);
    bob.post("/jobs/1/update", &[("name", "mine")]).expect(422);
    assert_contains(&bob.post("/jobs", &[("verb", "Cancel"), ("job", "1")]).expect(422), "belongs to ann");
    for api in [bob_api, admin_api] {
        api.post("/v1/jobs/1/rerun", &json!({})).refuses(403, "only they can rerun it");
    }

    for query in ["user=*", "user=ann", "q=1"] {
        let page = bob.page(&format!("/jobs?{query}"));
        assert!(rows(&page, "job").contains(&1) && !page.contains("s3cret"), "{page}");
    }
    for query in ["", "q=s3c&user=*", "q=s3c&user=ann", "q=s3c&user=ann&state=queued"] {
        assert_eq!(listed(&bob, query), [0; 0], "{query}");
    }
    assert_eq!(listed(&bob, "q=chos&user=*"), [2]);
    assert_eq!([listed(&ann, "q=s3c&user=*"), listed(&admin, "q=s3c&user=*")], [[3, 1]; 2]);
}

#[test]
fn stderr_is_marked_and_its_end_is_shown_after_a_failure() {
    let cluster = Cluster::up(1);
    let surfer = Surfer::admin(&cluster);
    let id = cluster.submit_shell("", "echo fine; gate quiet; seq 101 120 >&2; gate loud; false");
    let page = || surfer.page(&format!("/jobs/{id}"));
    cluster.await_gate("quiet");
    assert!(!page().contains("has text"));
    cluster.open("quiet");
    assert!(!eventually("the tab is marked", page, |page| page.contains("has text")).contains("The end of"));
    cluster.open("loud");
    cluster.await_state(id, "failed");
    assert_contains(&page(), "<pre>113\n114\n115\n116\n117\n118\n119\n120</pre>");

    let id =
        cluster.submit_shell("--array 1-3", "echo fine; echo bad-$DANDORI_TASK >&2; test $DANDORI_TASK != 2");
    cluster.await_state(id, "failed");
    assert_contains(&surfer.page(&format!("/jobs/{id}")), "<pre>bad-2</pre>");
}
