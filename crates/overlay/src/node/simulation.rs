//! Many nodes on a made-up network, with seeded noise, losses and deaths.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::net::Groups;

use super::*;

struct World {
    nodes: BTreeMap<String, Node>,
    /// Behind a firewall.
    walled: BTreeSet<String>,
    between_sites_ms: f32,
    loss: f64,
    random: fastrand::Rng,
    errands: usize,
}

/// A node's site is the first letter of its name.
fn site(name: &str) -> &str {
    &name[..1]
}

impl World {
    fn new(seed: u64, loss: f64, sites: &[(&str, usize)]) -> Self {
        let (nodes, walled, random) = (BTreeMap::new(), BTreeSet::new(), fastrand::Rng::with_seed(seed));
        let mut world = Self { nodes, walled, between_sites_ms: 4.0, loss, random, errands: 0 };
        world.add(sites);
        world
    }

    fn add(&mut self, sites: &[(&str, usize)]) {
        for site in sites.iter().flat_map(|&(site, count)| vec![site; count]) {
            let name = format!("{site}{}", self.random.u32(..));
            let contact = Contact { peer: name.clone(), address: ([127, 0, 0, 1], 1).into() };
            let attributes = Attributes { name: name.clone(), ..Attributes::default() };
            let mut node = Node::new(contact, attributes, None, Apart::SITES, self.random.u64(..));
            let roster = self.random.choose_multiple(self.nodes.values(), 6);
            node.set_roster(roster.iter().map(|it| (it.me.name.clone(), it.me.contact.clone())).collect());
            self.nodes.insert(name, node);
        }
    }

    fn step(&mut self) {
        for name in self.nodes.keys().cloned().collect::<Vec<_>>() {
            for errand in self.nodes.get_mut(&name).unwrap().step() {
                self.errands += 1;
                assert!(errand.request.is_sound());
                let gets_through = self.random.f64() >= self.loss && !self.walled.contains(&errand.to.name);
                let callee = self.nodes.get_mut(&errand.to.name).filter(|_| gets_through);
                let answer = callee.map(|it| it.asked(errand.request.clone()));
                let node = self.nodes.get_mut(&name).unwrap();
                let Some(answer) = answer.filter(|_| self.random.f64() >= self.loss) else {
                    node.failed(&errand);
                    continue;
                };
                let Purpose::Probe { with_rate } = errand.purpose else {
                    node.answered(&errand, answer);
                    continue;
                };
                node.answered(&errand, Answer { called_back: Some(!self.walled.contains(&name)), ..answer });
                let base = if site(&name) == site(&errand.to.name) { 0.1 } else { self.between_sites_ms };
                let rush = if self.random.f64() < 0.05 { 2.0 } else { 0.0 };
                let delay_ms = base * (1.0 + self.random.f32()) + rush;
                node.measured(&errand, Link { delay_ms, bytes_per_second: with_rate.then_some(1e8) });
            }
        }
    }

    fn groups(&self) -> Groups {
        let findings: Vec<_> = self.nodes.iter().map(|(name, node)| (name, node.findings())).collect();
        assert!(findings.iter().all(|it| it.1.check().is_ok()));
        Groups::of(findings.iter().map(|(name, findings)| (name.as_str(), findings)))
    }

    /// Runs until the groups are of these sites, each under one living representative, and stay so for five beats.
    /// Returns their ids.
    fn settle(&mut self, expected: &[&str]) -> BTreeMap<String, String> {
        let (mut last, mut calm) = (None, 0);
        for _ in 0..150 {
            (0..BEAT).for_each(|_| self.step());
            let Groups { groups, details, ungrouped } = self.groups();
            let sites = |names: &Vec<String>| {
                BTreeSet::from_iter(names.iter().map(|it| site(it))).into_iter().collect()
            };
            let ids: BTreeMap<String, String> =
                groups.iter().map(sites).zip(details.iter().map(|it| it.id.clone())).collect();
            let heads: BTreeSet<_> =
                self.nodes.values().filter_map(|it| Some(&it.group()?.head.name)).collect();
            let is_right = ids.keys().eq(expected)
                && [groups.len(), heads.len()] == [expected.len(); 2]
                && heads.iter().all(|it| self.nodes.contains_key(*it))
                && ungrouped.keys().eq(&self.walled);
            calm = if is_right && last.as_ref() == Some(&ids) { calm + 1 } else { 0 };
            if calm == 5 {
                return ids;
            }
            last = Some(ids);
        }
        panic!("the groups did not become {expected:?}: {:?}", self.groups().groups);
    }
}

#[test]
fn sites_become_groups_despite_losses_and_keep_their_ids() {
    for seed in 0..4 {
        let mut world = World::new(seed, 0.02, &[("a", 8), ("b", 8), ("c", 3), ("d", 1)]);
        let ids = world.settle(&["a", "b", "c", "d"]);
        (0..10 * BEAT).for_each(|_| world.step());
        assert_eq!(world.settle(&["a", "b", "c", "d"]), ids, "seed {seed}");
    }
}

#[test]
fn a_flat_network_stays_one_group_and_falls_quiet() {
    let mut world = World::new(1, 0.0, &[("a", 12)]);
    let ids = world.settle(&["a"]);
    world.errands = 0;
    for _ in 0..20 * BEAT {
        world.step();
        assert!(world.nodes.values().all(|it| it.group().unwrap().id == ids["a"]));
    }
    assert!(world.errands <= 12 * 20 * 3, "{} errands", world.errands);
}

#[test]
fn a_group_outlives_its_representatives() {
    let mut world = World::new(2, 0.01, &[("a", 7), ("b", 7)]);
    let ids = world.settle(&["a", "b"]);
    for _ in 0..3 {
        world.nodes.retain(|_, node| node.lead.is_none());
        assert_eq!(world.settle(&["a", "b"]), ids);
    }
}

#[test]
fn groups_merge_when_the_link_between_them_becomes_fast() {
    let mut world = World::new(3, 0.0, &[("a", 3), ("b", 3)]);
    let ids = world.settle(&["a", "b"]);
    world.between_sites_ms = 0.1;
    let merged = world.settle(&["ab"]);
    assert!(ids.values().any(|id| *id == merged["ab"]));
}

#[test]
fn groups_hold_as_hosts_and_sites_are_added() {
    let mut world = World::new(4, 0.01, &[("a", 5), ("b", 5)]);
    world.settle(&["a", "b"]);
    world.add(&[("a", 25), ("b", 25), ("c", 12)]);
    world.settle(&["a", "b", "c"]);
}

#[test]
#[ignore = "takes minutes without optimisation"]
fn groups_form_where_each_node_measures_few_of_the_others() {
    let mut world = World::new(7, 0.01, &[("a", 120), ("b", 120), ("c", 40), ("d", 20)]);
    world.settle(&["a", "b", "c", "d"]);
}

#[test]
fn a_site_label_overrules_the_delays() {
    let mut world = World::new(5, 0.0, &[("a", 4), ("b", 4), ("c", 4)]);
    world.settle(&["a", "b", "c"]);
    for (_, node) in world.nodes.iter_mut().filter(|(name, _)| site(name) != "a") {
        node.set_attributes(Attributes {
            labels: [(SITE.into(), "west".into())].into(),
            ..Attributes::default()
        });
    }
    assert_eq!(world.settle(&["a", "bc"])["bc"], "west");
}

#[test]
fn a_node_that_is_cut_off_says_so() {
    let mut world = World::new(6, 0.0, &[("a", 4), ("b", 1)]);
    let walled = world.nodes.keys().next_back().unwrap().clone();
    world.walled.insert(walled.clone());
    world.settle(&["a"]);
    assert_eq!(world.groups().ungrouped[&walled], Standing::Unreachable);
    world.nodes.retain(|name, _| *name == walled);
    (0..10 * BEAT).for_each(|_| world.step());
    assert_eq!(world.groups().ungrouped[&walled], Standing::ReachesNone);
}
