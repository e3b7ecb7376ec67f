//! A good placement, quickly: last copies, then least copies, then whatever saves most for each byte.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::model::{Model, Room};
use super::sites::Sites;

/// The better of building on what is there and starting afresh. A tie goes to what is there.
pub(super) fn place(model: &Model) -> Vec<Sites> {
    let fresh = Draft::of_last_copies(model).finish();
    let present = Vec::from_iter((0..model.clusters.len()).map(|cluster| model.present(cluster)));
    if present.iter().all(|sites| sites.is_empty()) {
        return fresh;
    }
    let kept = Draft::new(model, present).finish();
    let fits = Room::left_by(model, &kept).is_within(&Room::left_by(model, &[]));
    if fits && !model.total(&fresh).beats(model.total(&kept)) { kept } else { fresh }
}

struct Draft<'a> {
    model: &'a Model<'a>,
    placement: Vec<Sites>,
    room: Room,
}

impl<'a> Draft<'a> {
    fn new(model: &'a Model, placement: Vec<Sites>) -> Self {
        Self { model, room: Room::left_by(model, &placement), placement }
    }

    /// Keeps one replica of each file that has no other copy, even where it does not fit.
    fn of_last_copies(model: &'a Model) -> Self {
        let mut draft = Self::new(model, vec![Sites::NONE; model.clusters.len()]);
        let mut exposed = Vec::from_iter(draft.clusters().filter(|&it| !model.is_safe(it, Sites::NONE)));
        exposed.sort_by_key(|&it| (model.present(it).len(), Reverse(draft.size(it))));
        for cluster in exposed {
            let present = model.present(cluster);
            let roomiest = || present.iter().max_by_key(|&site| draft.room.sites[site]);
            if let Some(site) = draft.best_repair(cluster, |site| present.has(site)).or_else(roomiest) {
                draft.add(cluster, site);
            }
        }
        draft
    }

    fn finish(mut self) -> Vec<Sites> {
        let model = self.model;
        self.prune();
        // What is held already comes first, so that one file's repair does not undo another's.
        self.repair(|cluster, site| model.present(cluster).has(site));
        self.repair(|_, _| true);
        self.grow();
        // A later replica can make an earlier one needless.
        if self.prune() {
            self.grow();
        }
        self.placement
    }

    fn clusters(&self) -> std::ops::Range<usize> {
        0..self.placement.len()
    }

    fn size(&self, cluster: usize) -> u64 {
        self.model.situation.files[self.model.clusters[cluster][0]].bytes
    }

    fn add(&mut self, cluster: usize, site: usize) {
        self.placement[cluster] = self.placement[cluster].with(site);
        self.room.take(site, self.model.bytes(cluster, site));
    }

    fn open_sites(&self, cluster: usize) -> impl Iterator<Item = usize> {
        (0..self.room.sites.len()).filter(move |&site| {
            !self.placement[cluster].has(site) && self.room.fits(site, self.model.bytes(cluster, site))
        })
    }

    /// Of sites that are as good, the one with most room.
    fn best_repair(&self, cluster: usize, allowed: impl Fn(usize) -> bool) -> Option<usize> {
        let key = |site| {
            let cost = self.model.cost(cluster, self.placement[cluster].with(site));
            (cost.missing, cost.seconds.to_bits(), Reverse(self.room.sites[site]))
        };
        self.open_sites(cluster).filter(|&site| allowed(site)).min_by_key(|&site| key(site))
    }

    /// Each round gives a cluster one more copy, so that none gets a third while another lacks its second.
    fn repair(&mut self, allowed: impl Fn(usize, usize) -> bool) {
        let model = self.model;
        let mut short =
            Vec::from_iter(self.clusters().filter(|&it| model.cost(it, self.placement[it]).missing > 0));
        short.sort_by_key(|&it| (self.placement[it].len(), self.size(it)));
        while !short.is_empty() {
            short.retain(|&cluster| {
                let sites = self.placement[cluster];
                let missing = |sites| model.cost(cluster, sites).missing;
                let site = self.best_repair(cluster, |site| allowed(cluster, site));
                let helpful = site.filter(|&site| missing(sites.with(site)) < missing(sites));
                helpful.map(|site| self.add(cluster, site)).is_some()
            });
        }
    }

    /// The seconds saved for each byte, as bits, which sort as positive numbers do; and the site.
    fn best_addition(&self, cluster: usize) -> Option<(u64, usize)> {
        let (model, sites) = (self.model, self.placement[cluster]);
        let now = model.cost(cluster, sites);
        let worth = |site| {
            let then = model.cost(cluster, sites.with(site));
            let per_byte = (now.seconds - then.seconds).max(0.0) / model.bytes(cluster, site).max(1) as f64;
            then.beats(now).then_some((per_byte.to_bits(), site))
        };
        self.open_sites(cluster).filter_map(worth).max()
    }

    fn grow(&mut self) {
        let offer = |draft: &Self, cluster| Some((draft.best_addition(cluster)?, cluster));
        let mut offers = BinaryHeap::from_iter(self.clusters().filter_map(|cluster| offer(self, cluster)));
        while let Some(((_, site), cluster)) = offers.pop() {
            if self.room.fits(site, self.model.bytes(cluster, site)) {
                self.add(cluster, site);
            }
            offers.extend(offer(self, cluster));
        }
    }

    /// Drops replicas that cost more than they save, and tells whether there were any.
    fn prune(&mut self) -> bool {
        let (model, mut pruned) = (self.model, false);
        for cluster in self.clusters() {
            for site in self.placement[cluster].iter() {
                let (sites, fewer) = (self.placement[cluster], self.placement[cluster].without(site));
                if model.is_safe(cluster, fewer)
                    && model.cost(cluster, fewer).beats(model.cost(cluster, sites))
                {
                    self.placement[cluster] = fewer;
                    self.room.free(site, model.bytes(cluster, site));
                    pruned = true;
                }
            }
        }
        pruned
    }
}
