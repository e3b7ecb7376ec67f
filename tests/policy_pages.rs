//! The pages of queues, projects, licences and reservations.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::{Cluster, Shown, Surfer, assert_contains, eventually, own_account};

type Fields = BTreeMap<String, String>;

/// What the row's Edit button puts into the dialog.
fn dialog(surfer: &Surfer, kind: &str, name: &str) -> Fields {
    let page = surfer.page(&format!("/{kind}s"));
    let row = page.split_once(&format!("id=\"{kind}-{name}\"")).unwrap().1;
    let fill = row.split_once("data-fill=\"").unwrap().1.split('"').next().unwrap();
    let entities = [("&quot;", "\""), ("&lt;", "<"), ("&gt;", ">"), ("&amp;", "&")];
    serde_json::from_str(&entities.iter().fold(fill.to_owned(), |text, (from, to)| text.replace(from, to)))
        .unwrap()
}

/// Sends it as a browser does.
fn save(surfer: &Surfer, kind: &str, mut fields: Fields, typed: &[(&str, &str)]) -> Shown {
    fields.extend(typed.iter().map(|&(key, text)| (key.into(), text.into())));
    fields.values_mut().for_each(|text| *text = text.replace('\n', "\r\n"));
    let fields: Vec<_> = fields.iter().map(|(key, text)| (key.as_str(), text.as_str())).collect();
    surfer.post(&format!("/{kind}s/change"), &fields)
}

fn stored(cluster: &Cluster, kind: &str, name: &str) -> Value {
    let all = cluster.json(&format!("{kind} list"));
    all.as_array().unwrap().iter().find(|it| it["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn an_admin_makes_changes_and_removes_and_what_is_left_alone_stays() {
    let cluster = Cluster::up(2);
    let admin = Surfer::admin(&cluster);
    assert_contains(&admin.page("/projects"), "No projects yet");
    let added = admin
        .post("/projects/add", &[("name", "fluids"), ("users", "ann, bo"), ("share", "3"), ("max_cpus", "")]);
    added.done();
    assert_contains(added.header("set-cookie"), "no%20user%20is%20named%20ann%2C%20bo%20yet");
    assert_eq!(stored(&cluster, "project", "fluids")["users"], json!(["ann", "bo"]));
    assert_contains(&admin.post("/projects/add", &[("name", "fluids")]).expect(409), "already");
    assert_contains(
        &admin.post("/projects/add", &[("name", "b"), ("share", "1.5")]).expect(422),
        "Share: give a whole",
    );
    assert_contains(&admin.post("/licenses/add", &[("name", "b")]).expect(422), "how many seats");

    cluster.dandori("queue set short --projects fluids --max-time 90.5s --max-user-gpus 0 --preemptible --on 'a=<b>, \"c\"'").ok();
    let (mut expected, opened) = (stored(&cluster, "queue", "short"), dialog(&admin, "queue", "short"));
    let live = ["running", "waiting", "cpus"];
    assert!(
        expected.as_object().unwrap().keys().all(|key| opened.contains_key(key) || live.contains(&&**key))
    );
    // Another admin is at work meanwhile.
    cluster.dandori("queue set short --max-cpus 7").ok();
    save(&admin, "queue", opened, &[("priority", "-5")]).done();
    (expected["max_cpus"], expected["priority"]) = (json!(7), json!(-5));
    assert_eq!(stored(&cluster, "queue", "short"), expected);
    save(&admin, "queue", dialog(&admin, "queue", "short"), &[("max_time", ""), ("preemptible", "")]).done();
    (expected["max_time"], expected["preemptible"]) = (json!(null), json!(false));
    assert_eq!(stored(&cluster, "queue", "short"), expected);

    cluster.dandori("license set solver 2 --probe ' true\necho 1 '").ok();
    save(&admin, "license", dialog(&admin, "license", "solver"), &[("seats", "4")]).done();
    let license = stored(&cluster, "license", "solver");
    assert_eq!((&license["seats"], &license["probe"]), (&json!(4), &json!(" true\necho 1 ")));

    assert_contains(
        &admin.post("/projects/remove", &[("name", "fluids")]).expect(422),
        "change the queue first",
    );
    let opened = dialog(&admin, "queue", "short");
    admin.post("/queues/remove", &[("name", "short")]).done();
    save(&admin, "queue", opened, &[]).expect(404);
    assert_eq!(stored(&cluster, "queue", "short"), Value::Null);
}

#[test]
fn a_reservation_is_in_the_visitors_zone_and_keeps_its_seconds() {
    let cluster = Cluster::up(1);
    let mut admin = Surfer::admin(&cluster);
    admin.cookie += "; dandori-zone=Asia%2FTokyo";
    let new = [("name", "class"), ("start", "2099-01-31T09:00"), ("count", "1"), ("duration", "1h30s")];
    assert_contains(&admin.post("/reservations/add", &new[..3]).expect(422), "either an end or how long");
    admin.post("/reservations/add", &new).done();
    let opened = dialog(&admin, "reservation", "class");
    assert_eq!(opened["end"], "2099-01-31T10:00");
    save(&admin, "reservation", opened, &[("start", "2099-01-31T08:30"), ("evicts", "true")]).done();
    let kept = stored(&cluster, "reservation", "class");
    let facts = json!([kept["start"], kept["end"], kept["evicts"], kept["nodes"].as_array().unwrap().len()]);
    assert_eq!(facts, json!(["2099-01-30T23:30:00Z", "2099-01-31T01:00:30Z", true, 1]));
}

#[test]
fn a_user_sees_the_use_but_no_probe_and_changes_nothing() {
    let cluster = Cluster::up(2);
    let token = cluster.dandori(&format!("user add ann --account {}", own_account())).ok().text();
    let ann = Surfer::with_token(&cluster, &token);
    for line in [
        "project set fluids --max-cpus 9",
        "license set solver 3",
        "license set broken 1 --probe 'false s3cret'",
    ] {
        cluster.dandori(line).ok();
    }
    cluster.submit("--project fluids --license solver:2 -- gate end");
    cluster.await_gate("end");
    assert_contains(&ann.page("/projects"), "1<span class=\"faint\"> of 9<");
    assert_contains(&ann.page("/projects"), "share-project-fluids");
    assert_contains(&ann.page("/licenses"), "2<span class=\"faint\"> of 3<");
    let has_failed = |page: &String| page.contains("No job gets a seat") && !page.contains("yet to answer");
    eventually("the probe has failed", || ann.page("/licenses"), has_failed);
    for kind in ["queue", "project", "license", "reservation"] {
        let page = ann.page(&format!("/{kind}s"));
        assert!(!page.contains("s3cret") && !page.contains("<dialog"), "{page}");
        ann.post(
            &format!("/{kind}s/add"),
            &[("name", "a"), ("seats", "1"), ("count", "1"), ("duration", "1h")],
        )
        .expect(403);
        ann.post(&format!("/{kind}s/remove"), &[("name", "solver")]).expect(403);
    }
}
