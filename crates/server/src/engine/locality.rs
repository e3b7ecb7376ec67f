//! Telling the scheduler how long each node would take to fetch a class's inputs, and to build its environment.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::cluster::Membership;
use dandori_model::files::Hash;
use dandori_model::learn::Speed;
use dandori_model::swarm::Content;
use dandori_model::{Launch, Moment, NodeId, Size, Span};
use dandori_schedule::{Fetch, SiteId};
use dandori_store::{Baggage, Load, Reach, Tenancy};

use super::Engine;
use super::eligibility::Terms;

/// Smaller inputs decide nothing, and each that differs would make a class of its own.
const LEAST_LOAD: Size = Size::mib(8);
/// The largest of one job that are counted.
const LOADS: usize = 16;

pub(super) fn baggage_of(launch: &Launch) -> Option<Box<Baggage>> {
    let staging = launch.staging.as_ref();
    let sent = staging
        .and_then(|it| it.inputs)
        .map(|it| Load { content: Content::Manifest(it.manifest), size: it.size });
    let attached = staging
        .iter()
        .flat_map(|it| &it.attached)
        .map(|it| Load { content: it.content.clone(), size: it.size });
    let mut loads = Vec::from_iter(sent.into_iter().chain(attached).filter(|load| load.size >= LEAST_LOAD));
    loads.sort_by_key(|load| std::cmp::Reverse(load.size));
    loads.truncate(LOADS);
    let environment = launch.packages.as_ref().and_then(|wish| wish.lock);
    let tenancy = launch.cluster.as_ref().map(|membership| match membership {
        Membership::Holds => Tenancy::Holder,
        Membership::Joins(_) => Tenancy::Tenant,
    });
    let reach =
        if launch.checkpoint.is_some() || launch.trace || launch.packages.is_some() || tenancy.is_some() {
            Reach::OwnNodes
        } else if staging.is_some_and(|it| !it.sources.is_empty()) {
            Reach::ThisServer
        } else {
            Reach::Anywhere
        };
    let baggage = Baggage {
        loads,
        grace: launch.checkpoint.map(|it| it.grace),
        heading: None,
        reach,
        environment,
        tenancy,
    };
    (baggage != Baggage::default()).then(|| Box::new(baggage))
}

/// How long it is expected to take until a node has some environment.
pub struct BuildTimes {
    pub usual: Span,
    pub nodes: BTreeMap<NodeId, Span>,
}

fn environment_of(terms: &Terms) -> Option<(String, Hash)> {
    Some((terms.user.clone(), terms.baggage.as_ref()?.environment?))
}

impl Engine {
    /// Brings up to date the classes whose inputs have moved, or all if the rates have changed.
    pub(super) fn tell_fetches(&mut self, now: Moment) {
        let changed = std::mem::take(&mut self.atlas.changed);
        if self.classes.laden().next().is_none() {
            return;
        }
        self.survey_sites(now);
        let has_new_sites = std::mem::take(&mut self.atlas.has_new_sites);
        for (id, terms) in self.classes.laden().filter(|_| has_new_sites || !changed.is_empty()) {
            let mut loads = terms.baggage.iter().flat_map(|baggage| &baggage.loads);
            if has_new_sites || loads.any(|load| changed.contains(&load.content)) {
                self.scheduler.set_fetch(id, self.fetch_times(terms));
            }
        }
    }

    pub(super) fn fetch_times(&self, terms: &Terms) -> Option<Fetch> {
        let Baggage { loads, heading, .. } = terms.baggage.as_deref().filter(|it| it.is_laden())?;
        let sites = &self.atlas.sites;
        let builds = environment_of(terms).and_then(|it| self.atlas.builds.get(&it));
        let build = |node: Option<NodeId>| {
            builds.map_or(Span::ZERO, |it| node.and_then(|id| it.nodes.get(&id).copied()).unwrap_or(it.usual))
        };
        let holders =
            Vec::from_iter(loads.iter().map(|load| self.whereabouts(&load.content, &terms.account)));
        let time = |node: Option<NodeId>, place: &str| {
            let lacking =
                loads.iter().zip(&holders).filter(|(_, it)| node.is_none_or(|id| !it.nodes.contains(&id)));
            let seconds = lacking.map(|(load, it)| {
                let from_peers = it.places.iter().map(|from| sites.between(from, place));
                load.size.0 as f64 / from_peers.fold(sites.from_server(place), f64::max)
            });
            let detour = heading.as_ref().filter(|it| it.site != place).map_or(Span::ZERO, |it| it.gain);
            Span::seconds(1).times(seconds.sum()) + detour + build(node)
        };
        let of_site = |(name, &number): (&String, &u32)| (SiteId(number), time(None, name));
        let apart = self.atlas.apart();
        let nodes = holders
            .iter()
            .flat_map(|it| &it.nodes)
            .chain(builds.iter().flat_map(|it| it.nodes.keys()))
            .copied()
            .chain(apart);
        let nodes: BTreeMap<_, _> = nodes.map(|id| (id, time(Some(id), &self.place_of(id)))).collect();
        Some(Fetch { usual: time(None, ""), sites: self.atlas.numbers.iter().map(of_site).collect(), nodes })
    }

    /// The nodes that could build an environment, with their names and speeds.
    pub fn builders(&self) -> Vec<(NodeId, String, Option<Speed>)> {
        let own = self.shown_nodes().filter(|node| node.cluster().is_none());
        own.map(|node| (node.record.id, node.record.name.clone(), self.speed_of(node.record.id))).collect()
    }

    pub fn speed_of(&self, id: NodeId) -> Option<Speed> {
        Some(self.nodes.get(&id)?.record.measured.as_ref()?.speed)
    }

    pub fn expect_builds(&mut self, user: &str, lock: Hash, times: BuildTimes) {
        let environment = Some((user.to_owned(), lock));
        self.atlas.builds.insert((user.into(), lock), times);
        for (id, terms) in self.classes.laden().filter(|(_, terms)| environment_of(terms) == environment) {
            self.scheduler.set_fetch(id, self.fetch_times(terms));
        }
    }

    pub(super) fn forget_unwanted_builds(&mut self) {
        let wanted = BTreeSet::from_iter(self.classes.laden().filter_map(|(_, terms)| environment_of(terms)));
        self.atlas.builds.retain(|environment, _| wanted.contains(environment));
    }

    /// Where an account's jobs find some content.
    pub fn whereabouts(&self, content: &Content, account: &str) -> Whereabouts {
        let mut found = Whereabouts::default();
        for holder in self.holders(content) {
            let is_own = holder.account.is_none_or(|other| other == account);
            found.nodes.extend(is_own.then_some(holder.node));
            // Only an object's own readers vouch for its pieces.
            if is_own || matches!(content, Content::Manifest(_)) {
                found.places.insert(self.place_of(holder.node));
            }
        }
        found
    }
}

#[derive(Default)]
pub struct Whereabouts {
    /// That need not fetch it.
    nodes: BTreeSet<NodeId>,
    pub places: BTreeSet<String>,
}
