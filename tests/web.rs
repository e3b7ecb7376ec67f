//! The web interface as a whole: every page without a browser, and then in real Chromium.

mod browser;

use std::collections::BTreeSet;

use crate::support::{Cluster, Surfer, own_account};

/// It would close an attribute and open an element, were it ever taken for markup.
const MARKUP: &str = "\"'><x-evil>";

/// A cluster on which every page has something to show. Wherever a user can choose a text, it is [`MARKUP`].
fn lively() -> Cluster {
    let cluster = Cluster::up(2);
    let quoted = shlex::try_quote(MARKUP).unwrap();
    cluster.write(MARKUP, MARKUP);
    for line in [
        format!("user add ann --account {}", own_account()),
        format!("workspace put {quoted}"),
        format!("data put {quoted} --name notes --users ann"),
        "license set solver 1".into(),
        "project set fluids".into(),
        format!(
            "run --name {quoted} --comment {quoted} --input {quoted} --collect '*' -- cp {quoted} copy{quoted}"
        ),
        format!("run --license solver --project fluids --array 1-3 -- echo {quoted}"),
        format!("submit --name {quoted} --time 1h -- sh -c 'echo \"$0\" >&2; gate running' {quoted}"),
        format!("submit --name {quoted} --cpus 2 --time 1h -- true"),
        format!("submit --hold -- ./{quoted}"),
    ] {
        cluster.dandori(&line).ok();
    }
    cluster.await_gate("running");
    let node = cluster.json("nodes")[0]["name"].as_str().unwrap().to_owned();
    cluster.dandori(&format!("node set {node} --label note={quoted} --label site={quoted}")).ok();
    cluster
}

/// The pages that links lead to from the overview, each with its HTML. Of one path, a few queries are followed.
fn crawl(surfer: &Surfer) -> Vec<(String, String)> {
    let (mut open, mut seen, mut pages) =
        (vec!["/".to_owned()], BTreeSet::from(["/".to_owned()]), Vec::new());
    while let Some(address) = open.pop() {
        let shown = surfer.get(&address);
        assert_eq!(shown.status, 200, "{address}");
        assert_eq!(shown.header("x-content-type-options"), "nosniff", "{address}");
        if !shown.header("content-type").starts_with("text/html") {
            continue;
        }
        assert!(shown.header("content-security-policy").contains("script-src 'self';"), "{address}");
        let html = shown.expect(200);
        for rest in html.split(" href=\"/").skip(1) {
            let link = format!("/{}", rest.split(['"', '#']).next().unwrap()).replace("&amp;", "&");
            let path = link.split('?').next().unwrap();
            let alike = seen.iter().filter(|other| other.split('?').next() == Some(path)).count();
            if alike < 12 && seen.insert(link.clone()) {
                open.push(link);
            }
        }
        pages.push((address, html));
    }
    pages
}

#[test]
fn every_link_leads_to_a_page_on_which_users_text_stays_text() {
    let cluster = lively();
    let pages = crawl(&Surfer::admin(&cluster));
    for known in [
        "/jobs/1",
        "/jobs/2_3",
        "/apps/command",
        "/usage/planning",
        "/users/ann",
        "/licenses",
        "/data/plan",
        "/network/transfers",
    ] {
        assert!(pages.iter().any(|(address, _)| address == known), "no link leads to {known}");
    }
    assert!(pages.iter().filter(|(_, html)| html.contains("&lt;x-evil&gt;")).count() >= 8);
    for (address, html) in &pages {
        assert!(!html.contains("<x-evil"), "{address}");
        assert!(
            !html.contains("src=\"http") && !html.contains("href=\"http"),
            "{address} needs another host"
        );
        assert!(
            Surfer::stranger(&cluster).get(address).header("location").starts_with("/login"),
            "{address}"
        );
    }
}

#[test]
fn a_user_is_offered_only_what_they_may_open() {
    let cluster = lively();
    let token = cluster.dandori("token create --user ann").ok().text();
    let pages = crawl(&Surfer::with_token(&cluster, &token));
    assert!(pages.len() > 15);
    assert!(pages.iter().all(|(address, _)| !address.starts_with("/jobs/") && address != "/users"));
}
