//! How quickly data gets to each site.

use std::collections::BTreeMap;

use dandori_model::{Moment, NodeId, Size, Span};

use crate::engine::Engine;

/// What a gigabit link carries, for one that has not been measured.
const USUAL_RATE: f64 = 110e6;
/// A shorter fetch says more of delay than of rate.
const LEAST_MEASURED: Size = Size::mib(4);
/// Of a new measurement, against all before it.
const WEIGHT: f64 = 0.5;
/// Working the sites out reads every node, so it is done at most once in this long for each.
const PAUSE_FOR_A_NODE: Span = Span::millis(1);

/// Rates are bytes in a second.
#[derive(Debug, Clone, PartialEq)]
pub struct Site {
    pub nodes: u32,
    pub from_server: f64,
    /// From the sites whose links to this one were measured, and from itself.
    from: BTreeMap<String, f64>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sites {
    pub all: BTreeMap<String, Site>,
    /// The mean over the nodes that have fetched anything.
    from_server: Option<f64>,
}

impl Sites {
    pub fn usual_from_server(&self) -> f64 {
        self.from_server.unwrap_or(USUAL_RATE)
    }

    pub fn from_server(&self, to: &str) -> f64 {
        self.all.get(to).map_or(self.usual_from_server(), |site| site.from_server)
    }

    /// Two sites that have not measured each other are taken to meet at the server.
    pub fn between(&self, from: &str, to: &str) -> f64 {
        let measured = |from: &str, to: &str| self.all.get(to)?.from.get(from).copied();
        let unmeasured =
            || if from == to { USUAL_RATE } else { self.from_server(from).min(self.from_server(to)) };
        measured(from, to).or_else(|| measured(to, from)).unwrap_or_else(unmeasured)
    }
}

fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

impl Engine {
    /// A node has fetched so much from the server, in this long.
    pub fn note_rate(&mut self, id: NodeId, size: Size, time: Span) {
        let Some(record) = self.nodes.get_mut(&id).map(|node| &mut node.record) else { return };
        if size >= LEAST_MEASURED && time > Span::ZERO {
            let rate = size.0 as f64 / time.as_seconds();
            let mean = record.fetch_rate.map_or(rate, |old| old as f64 + WEIGHT * (rate - old as f64));
            record.fetch_rate = Some((mean as u64).max(1));
            self.changes.nodes.insert(id, record.clone());
            (self.atlas.has_news, self.atlas.surveyed.1) = (true, true);
        }
    }

    pub fn sites(&mut self, now: Moment) -> Sites {
        self.survey_sites(now);
        self.atlas.sites.clone()
    }

    pub(in crate::engine) fn survey_sites(&mut self, now: Moment) {
        let (last, is_stale) = self.atlas.surveyed;
        if !is_stale || (last <= now && now - last < PAUSE_FOR_A_NODE.times(self.nodes.len() as f64)) {
            return;
        }
        let places: BTreeMap<&str, String> =
            self.nodes.iter().map(|(&id, node)| (&*node.record.name, self.place_of(id))).collect();
        let mut found = BTreeMap::<&String, (u32, Vec<f64>)>::new();
        let mut links = BTreeMap::<&String, BTreeMap<&String, Vec<f64>>>::new();
        for (id, neighbour) in &self.atlas.neighbours {
            let Some(place) = self.nodes.get(id).and_then(|node| places.get(&*node.record.name)) else {
                continue;
            };
            let (nodes, rates) = found.entry(place).or_default();
            *nodes += 1;
            rates.extend(self.nodes.get(id).and_then(|node| node.record.fetch_rate).map(|it| it as f64));
            for (other, link) in &neighbour.said.findings.links {
                if let Some((to, rate)) = places.get(&**other).zip(link.bytes_per_second) {
                    links.entry(to).or_default().entry(place).or_default().push(rate.into());
                }
            }
        }
        let from_server = mean(&Vec::from_iter(found.values().flat_map(|(_, rates)| rates).copied()));
        let site = |(&name, (nodes, rates)): (&&String, &(u32, Vec<f64>))| {
            let from = links
                .get(name)
                .into_iter()
                .flatten()
                .filter_map(|(&from, rates)| Some((from.clone(), mean(rates)?)));
            let from: BTreeMap<_, _> = from.collect();
            // A site that has had everything from its peers is no nearer to the server than by way of them.
            let by_way = from.iter().filter_map(|(other, rate)| Some(rate.min(mean(&found.get(other)?.1)?)));
            let from_server = mean(rates).or(by_way.reduce(f64::max)).or(from_server).unwrap_or(USUAL_RATE);
            (name.clone(), Site { nodes: *nodes, from_server, from })
        };
        let sites = Sites { all: found.iter().map(site).collect(), from_server };
        self.atlas.surveyed = (now, false);
        if sites != self.atlas.sites {
            self.atlas.sites = sites;
            self.atlas.has_new_sites = true;
        }
    }
}
