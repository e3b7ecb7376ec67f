//! Real overlays on loopback.
#![expect(clippy::unwrap_used, reason = "a test's helpers may fail it")]

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::net::Ipv4Addr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use dandori_model::net::{Attributes, Findings, Groups, OverlayKey, Query, Roster, SITE, Standing};
use dandori_overlay::{Apart, Config, Error, Overlay};
use tempfile::TempDir;

struct Cluster {
    folder: TempDir,
    nodes: BTreeMap<String, (Overlay, Arc<Mutex<Findings>>)>,
}

/// The node `nN` has N cores.
fn attributes(name: &str) -> Attributes {
    Attributes { name: name.into(), cpus: name[1..].parse().unwrap(), ..Attributes::default() }
}

fn wait_for<T: Debug>(look: impl Fn() -> T, is_done: impl Fn(&T) -> bool) -> T {
    let deadline = Instant::now() + Duration::from_secs(180);
    loop {
        let seen = look();
        if is_done(&seen) {
            return seen;
        }
        assert!(Instant::now() < deadline, "gave up at {seen:?}");
        std::thread::sleep(Duration::from_millis(100));
    }
}

impl Cluster {
    fn of(names: &[&str]) -> Self {
        let mut cluster = Self { folder: TempDir::new().unwrap(), nodes: BTreeMap::new() };
        names.iter().for_each(|name| cluster.start(name));
        names.iter().for_each(|name| cluster.introduce(name, 1));
        cluster.wait_for_groups(&[names]);
        cluster
    }

    fn start(&mut self, name: &str) {
        let config = Config {
            step: Duration::from_millis(100),
            // No load on the machine makes a delay as long as this.
            apart: Apart { floor: 10_000.0, ..Apart::SITES },
            ..Config::new(self.folder.path().join(name), Ipv4Addr::LOCALHOST.into())
        };
        let findings = Arc::new(Mutex::new(Findings::default()));
        let told = findings.clone();
        let overlay = Overlay::start(config, attributes(name), move |it| *told.lock().unwrap() = it).unwrap();
        self.nodes.insert(name.into(), (overlay, findings));
    }

    fn node(&self, name: &str) -> &Overlay {
        &self.nodes[name].0
    }

    fn introduce(&self, name: &str, key: u8) {
        let peers = self.nodes.iter().map(|(name, (it, _))| (name.clone(), it.contact().clone())).collect();
        self.node(name).set_roster(Roster { key: OverlayKey([key; 32]), peers }).unwrap();
    }

    fn findings(&self, name: &str) -> Findings {
        self.nodes[name].1.lock().unwrap().clone()
    }

    fn wait_for_groups(&self, expected: &[&[&str]]) -> Groups {
        let look = || self.nodes.keys().map(|name| (name.as_str(), self.findings(name))).collect::<Vec<_>>();
        let groups = |all: &Vec<(&str, Findings)>| Groups::of(all.iter().map(|(name, it)| (*name, it)));
        groups(&wait_for(look, |all| {
            let heads = all.iter().filter_map(|(_, it)| match &it.standing {
                Standing::Member { representative, .. } => Some(representative),
                _ => None,
            });
            let heads: BTreeSet<_> = heads.collect();
            let mut found = groups(all).groups;
            found.sort();
            found == expected
                && heads.len() == expected.len()
                && heads.iter().all(|it| self.nodes.contains_key(*it))
        }))
    }

    fn wait_to_find(&self, asker: &str, query: &Query, expected: &[&str]) {
        let names = || {
            self.node(asker)
                .find(query.clone())
                .map(|it| Vec::from_iter(it.nodes.into_iter().map(|it| it.node.name)))
        };
        let is_right = |names: &Vec<String>| {
            names.first().map(String::as_str) == expected.first().copied()
                && BTreeSet::from_iter(names.iter().map(String::as_str)) == expected.iter().copied().collect()
        };
        wait_for(names, |it| it.as_ref().is_ok_and(is_right)).unwrap();
    }
}

#[test]
fn nodes_measure_each_other_and_are_found_by_attributes_and_nearness() {
    let cluster = Cluster::of(&["n1", "n2", "n3", "n4"]);
    let has_rate = |it: &Findings| it.links.values().any(|it| it.bytes_per_second.is_some());
    wait_for(|| cluster.findings("n1"), |it| it.links.len() == 3 && has_rate(it)).check().unwrap();
    for name in ["n3", "n4"] {
        let labels = [(SITE.into(), "far".into())].into();
        cluster
            .node(name)
            .set_attributes(Attributes { labels, is_busy: name == "n4", ..attributes(name) })
            .unwrap();
    }
    let groups = cluster.wait_for_groups(&[&["n1", "n2"], &["n3", "n4"]]);
    assert_eq!(groups.details[0].id, "far");
    cluster.wait_to_find("n2", &Query { cpus: 2, idle: true, ..Query::default() }, &["n2", "n3"]);
    cluster.wait_to_find(
        "n1",
        &Query { near: Some("n4".into()), limit: Some(2), ..Query::default() },
        &["n4", "n3"],
    );
    let labels = [(SITE.into(), "far".into())].into();
    cluster.wait_to_find("n1", &Query { labels, cpus: 4, ..Query::default() }, &["n4"]);
    let stranger = || cluster.node("n1").find(Query { near: Some("n9".into()), ..Query::default() });
    wait_for(stranger, |it| matches!(it, Err(Error::UnknownNode(_)))).unwrap_err();
}

#[test]
fn a_node_with_another_key_is_kept_out() {
    let mut cluster = Cluster::of(&["n1", "n2"]);
    cluster.start("n3");
    cluster.introduce("n3", 2);
    let outsider = wait_for(|| cluster.findings("n3"), |it| it.standing == Standing::ReachesNone);
    assert!(outsider.links.is_empty());
    assert!(matches!(cluster.node("n3").find(Query::default()), Err(Error::NoDirectory)));
    cluster.wait_to_find("n1", &Query::default(), &["n1", "n2"]);
}

#[test]
fn a_new_key_leaves_a_removed_node_behind() {
    let mut cluster = Cluster::of(&["n1", "n2", "n3"]);
    let (_removed, findings) = cluster.nodes.remove("n3").unwrap();
    ["n1", "n2"].iter().for_each(|name| cluster.introduce(name, 2));
    wait_for(|| findings.lock().unwrap().standing.clone(), |it| *it == Standing::ReachesNone);
    cluster.wait_for_groups(&[&["n1", "n2"]]);
    cluster.wait_to_find("n2", &Query::default(), &["n2", "n1"]);
}

#[test]
fn a_dead_representative_is_replaced_and_leaves_the_directory() {
    let mut cluster = Cluster::of(&["n1", "n2", "n3"]);
    let head = cluster.wait_for_groups(&[&["n1", "n2", "n3"]]).details.remove(0).representative;
    cluster.nodes.remove(&head);
    let rest: Vec<&str> = cluster.nodes.keys().map(String::as_str).collect();
    cluster.wait_for_groups(&[&rest]);
    cluster.wait_to_find(rest[0], &Query::default(), &rest);
}

#[test]
fn nodes_start_again_without_the_server() {
    let mut cluster = Cluster::of(&["n1", "n2", "n3"]);
    let peer = cluster.node("n1").contact().peer.clone();
    for name in ["n1", "n2", "n3"] {
        cluster.nodes.remove(name);
        cluster.start(name);
    }
    assert_eq!(cluster.node("n1").contact().peer, peer);
    cluster.wait_to_find("n3", &Query::default(), &["n3", "n1", "n2"]);
}

#[test]
fn a_lone_node_finds_itself_and_survives_a_damaged_file() {
    let mut cluster = Cluster { folder: TempDir::new().unwrap(), nodes: BTreeMap::new() };
    std::fs::create_dir(cluster.folder.path().join("n1")).unwrap();
    std::fs::write(cluster.folder.path().join("n1/overlay.json"), "{").unwrap();
    cluster.start("n1");
    cluster.wait_to_find("n1", &Query::default(), &["n1"]);
    assert_eq!(cluster.findings("n1"), Findings::default());
    assert!(matches!(
        cluster.node("n1").find(Query { limit: Some(0), ..Query::default() }),
        Err(Error::Invalid(_))
    ));
}
