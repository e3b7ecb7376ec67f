//! The pages of nodes.

use crate::support::{Cluster, Surfer, assert_contains, eventually, own_account};

#[test]
fn an_admin_adds_labels_drains_and_removes_a_node() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let admin = Surfer::admin(&cluster);
    assert_contains(&admin.page("/nodes"), "No node has joined yet");
    assert_contains(&admin.post("/nodes", &[("valid_for", "soon")]).expect(422), "Good for");
    let shown = admin.post("/nodes", &[("valid_for", "1h")]).expect(200);
    assert_contains(&shown, "No other machine can reach");
    let line = shown.split_once("<code>dandori agent ").unwrap().1.split('<').next().unwrap();
    let _agent = cluster.spawn_with(&format!("agent {line} --name lab --cpus 2 --memory 1G"), |command| {
        command.env("DANDORI_HOME", cluster.agent_home("lab"));
    });
    cluster.await_node("lab", "up");

    admin.post("/nodes/lab/label", &[("key", "rack"), ("value", "R4")]).done();
    for (query, is_found) in [("q=LA+rack%3Dr4", true), ("q=rack%3D5", false), ("state=offline", false)] {
        assert_eq!(admin.page(&format!("/nodes?{query}")).contains("id=\"node-lab\""), is_found, "{query}");
    }
    admin.get("/nodes?state=tired").expect(422);
    admin.get(&format!("/nodes?q={}", "x".repeat(300))).expect(422);
    admin.post("/nodes/lab/label", &[("key", "rack"), ("remove", "true")]).done();
    assert!(cluster.node("lab")["labels"]["rack"].is_null());

    let id = cluster.submit("-- gate end");
    cluster.await_gate("end");
    assert_contains(&admin.post("/nodes/lab/remove", &[]).expect(422), "runs 1 task");
    assert_eq!(
        admin.post("/nodes/lab/drain", &[("reason", "<b>disks"), ("force", "true")]).done(),
        "/nodes/lab"
    );
    cluster.await_state(id, "queued");
    cluster.dandori(&format!("cancel {id}")).ok();
    for page in ["/nodes", "/nodes/lab", "/nodes/lab?period=year"] {
        assert_contains(&admin.page(page), "drained it: &lt;b&gt;disks.");
    }
    admin.get("/nodes/lab?period=ever").expect(422);
    admin.post("/nodes/lab/resume", &[]).done();
    cluster.await_node("lab", "up");
    assert_eq!(admin.post("/nodes/lab/remove", &[]).done(), "/nodes");
    admin.get("/nodes/lab").expect(404);
}

#[test]
fn a_user_sees_a_node_but_no_secret_of_others_and_changes_nothing() {
    let cluster = Cluster::up(2);
    let token = cluster.dandori(&format!("user add ann --account {}", own_account())).ok().text();
    let (admin, ann) = (Surfer::admin(&cluster), Surfer::with_token(&cluster, &token));
    cluster.write("s3cret.sh", "#!/bin/sh\ngate one\n");
    let ids =
        [cluster.submit("--memory 100M s3cret.sh"), cluster.submit("--memory 100M --name open -- gate two")];
    ["one", "two"].into_iter().for_each(|gate| cluster.await_gate(gate));
    let here = format!("/nodes/{}", cluster.json("nodes")[0]["name"].as_str().unwrap());

    let page = eventually("there is a forecast", || ann.page(&here), |page| page.contains("as forecast"));
    ids.iter().for_each(|id| assert_contains(&page, &format!("id=\"task-{id}\"")));
    assert_contains(&page, "</span> open");
    for hidden in ["s3cret", "href=\"/jobs/", "Outside processes", "/drain"] {
        assert!(!page.contains(hidden), "{hidden} is in {page}");
    }
    assert_contains(&admin.page(&here), "s3cret");
    for path in ["/nodes".into(), format!("{here}/drain"), format!("{here}/remove")] {
        ann.post(&path, &[]).expect(403);
    }
}
