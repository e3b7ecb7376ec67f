//! The site's nodes and seats, as they are and as they could be.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use dandori_model::plan::{NodeKind, Stock, Variant};
use dandori_model::{Invalid, Resources, Size, counted};
use dandori_schedule::replay::site::{Machine, Seats, Site};

use crate::engine::Engine;

/// Every node counts, whatever its state is just now, but no bridge.
pub struct Supply {
    pub machines: BTreeMap<String, Machine>,
    pub bridges: BTreeSet<String>,
    seats: Seats,
}

/// Machines that were bought together may report a few pages more or less.
fn kind(Machine { capacity, gpus }: &Machine) -> (u32, u32, u64) {
    let gigabyte = Size::mib(1024).0;
    (capacity.cpus, *gpus, capacity.memory.0.saturating_add(gigabyte / 2) / gigabyte)
}

impl Supply {
    pub fn of(engine: &Engine) -> Self {
        let (bridges, own): (Vec<_>, Vec<_>) = engine.nodes().into_iter().partition(|it| it.bridge.is_some());
        let bridges = bridges.into_iter().map(|node| node.name).collect();
        let machines = own.into_iter().filter(|node| node.cpus > 0).map(|node| {
            let capacity = Resources { cpus: node.cpus, memory: node.memory };
            (node.name, Machine { capacity, gpus: node.gpus.len() as u32 })
        });
        let seats = engine.licenses().into_iter().map(|it| (it.license.name, it.license.seats));
        Self { machines: machines.collect(), bridges, seats: seats.collect() }
    }

    pub fn stock(self) -> Stock {
        let mut kinds = BTreeMap::new();
        for (like, machine) in self.machines {
            let Machine { capacity: Resources { cpus, memory }, gpus } = machine;
            kinds.entry(kind(&machine)).or_insert(NodeKind { like, count: 0, cpus, memory, gpus }).count += 1;
        }
        let mut nodes: Vec<_> = kinds.into_values().collect();
        nodes.sort_by_key(|kind| Reverse((kind.count, kind.cpus)));
        nodes.truncate(Stock::KINDS);
        Stock { nodes, licenses: self.seats }
    }

    pub fn with(&self, variant: &Variant) -> Result<Site, Invalid> {
        let mut site =
            Site { machines: self.machines.values().copied().collect(), seats: self.seats.clone() };
        for (name, &more) in &variant.nodes {
            let unknown = || format!("there is no node {name:?}; `dandori nodes` lists those that there are");
            let machine = self.machines.get(name).ok_or_else(|| Invalid(unknown()))?;
            let count = more.unsigned_abs() as usize;
            if more >= 0 {
                site.machines.extend(std::iter::repeat_n(machine, count));
                continue;
            }
            let taken =
                site.machines.extract_if(.., |other| kind(other) == kind(machine)).take(count).count();
            if taken < count {
                let has = counted(taken as u64, "node");
                return Err(Invalid(format!(
                    "the site has {has} like {name}, so {count} cannot be taken away"
                )));
            }
        }
        for (name, &more) in &variant.licenses {
            let unknown =
                || format!("there is no licence {name:?}; `dandori license list` shows those that there are");
            let seats = site.seats.get_mut(name).ok_or_else(|| Invalid(unknown()))?;
            if more < 0 && more.unsigned_abs() > *seats {
                let (has, count) = (counted(*seats, "seat"), more.unsigned_abs());
                return Err(Invalid(format!(
                    "the licence {name} has {has}, so {count} cannot be taken away"
                )));
            }
            *seats = seats.saturating_add_signed(more);
        }
        Ok(site)
    }
}
