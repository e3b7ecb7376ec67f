//! Tasks that run on several nodes. They start on all of them or on none, and reserve all of them or none.

use std::collections::BTreeMap;

use dandori_model::{Moment, NodeId};

use crate::access::Access;
use crate::choice::{NOISE, Offer};
use crate::node::{Basis, Node, Opening};
use crate::pass::Pass;
use crate::reserve::{Claim, Reservation};
use crate::standings::SHORTLIST;
use crate::{Need, Waiting};

/// Every pass makes reservations anew, so one looks at enough nodes to fill only so many sites.
const MOST_SITES: usize = 16;

type Openings<'a> = Vec<(NodeId, (&'a Node, Opening))>;

impl Pass<'_> {
    /// Sites only choose among teams, so they never keep a task from starting.
    pub fn best_team(&self, need: &Need) -> Option<Vec<Offer>> {
        let access = self.scheduler.access(need.shape());
        let offer = |id| self.offer(access, id, need);
        if self.scheduler.is_trying_dormant {
            let mut offers: Vec<_> = access.vacancies().filter_map(|it| offer(it.id)).collect();
            offers.sort_by_key(|offer| (self.scheduler.dormant.contains(&offer.node), offer.waste()));
            let team = access.team(offers.into_iter().map(|offer| (offer.node, offer)))?;
            return Some(team.into_iter().map(|(_, offer)| offer).collect());
        }
        Some(self.nearest_team(need, self.quickest_team(access, need)?))
    }

    /// A task is as slow as its slowest node. Of the nodes that make it about as quick as it can be, these are
    /// the fullest.
    pub fn quickest_team(&self, access: Access, need: &Need) -> Option<Vec<Offer>> {
        let offer = |id| access.may_join(id).then(|| self.offer(access, id, need)).flatten();
        access.widening(|count| {
            let mut offers: Vec<_> = access.vacancies().filter_map(|it| offer(it.id)).take(count).collect();
            if offers.len() == count {
                let orders = self.scheduler.standings.fastest(false);
                offers.extend(orders.flat_map(|order| order.filter_map(offer).take(count)));
                offers.extend(access.nearest_to_data(count, offer));
            }
            offers.sort_by_key(|offer| (offer.run_time, offer.node));
            offers.dedup_by_key(|offer| offer.node);
            let team = |offers: &[Offer]| access.team(offers.iter().map(|&offer| (offer.node, offer)));
            let good_enough = team(&offers)?.last()?.1.run_time.times(NOISE);
            offers.retain(|offer| offer.run_time <= good_enough);
            offers.sort_by_key(Offer::waste);
            Some(team(&offers)?.into_iter().map(|(_, offer)| offer).collect())
        })
    }

    /// The nodes on which the task is expected to fit soonest. Each may be used until the last of them opens.
    pub fn claim_team(&self, waiting: &Waiting, earlier: &[Claim]) -> Option<Vec<(Claim, Reservation)>> {
        let (need, now) = (waiting.need, self.now);
        let access = self.scheduler.access(need.shape());
        let earlier: BTreeMap<_, _> = earlier.iter().map(|claim| (claim.node, *claim)).collect();
        let is_free = |id, node: &Node| self.is_claimable(access, id, node, &need);
        // Nodes that are off may never be woken for it, so it counts on them only if it must.
        let needs_dormant = !self.scheduler.dormant.is_empty() && access.team(access.nodes()).is_none();
        let node = |id| if needs_dormant { access.node_or_dormant(id) } else { access.node(id) };
        let claimable = |&id: &NodeId| Some((id, node(id).filter(|it| is_free(id, it))?));
        let old = || earlier.keys().filter_map(claimable);
        let dormant = |count| self.scheduler.dormant.iter().filter_map(claimable).take(count);
        let soonest = |nodes| self.soonest_team(access, &need, nodes, &earlier);
        let best = access.widening(|count| {
            soonest(old().chain(access.opening_soon(count, is_free)).chain(dormant(count)).collect())
        });
        let is_sure = |team: &Openings| team.iter().all(|(_, (_, opening))| opening.basis == Basis::Limit);
        let may_guess = earlier.values().all(|claim| claim.may_move_on_a_guess(now));
        let team = match (soonest(old().collect()), best) {
            (Some(old), Some(best)) if start(&best) < start(&old) && (may_guess || is_sure(&best)) => best,
            (old, best) => old.or(best)?,
        };
        let team =
            self.local_team(&need, &team, &earlier).filter(|it| may_guess || is_sure(it)).unwrap_or(team);
        let mut claims: Vec<_> = (team.into_iter())
            .map(|(id, (node, opening))| {
                let mut claim = Claim::following(earlier.get(&id).or(earlier.values().next()), id, now);
                let reservation = claim.reserve(waiting.rank, access.want(need), node, opening, now);
                (claim, reservation)
            })
            .collect();
        let last = claims.iter().map(|&(_, reservation)| reservation).reduce(Reservation::until_that_of)?;
        claims.iter_mut().for_each(|(_, reservation)| *reservation = reservation.until_that_of(last));
        Some(claims)
    }

    /// One at a single site that opens no later than `team`, if that is at several.
    fn local_team<'a>(
        &'a self,
        need: &Need,
        team: &Openings<'a>,
        earlier: &BTreeMap<NodeId, Claim>,
    ) -> Option<Openings<'a>> {
        let sites = &self.scheduler.sites;
        if sites.count() == 0 || sites.spanned(team.iter().map(|&(id, _)| id)) == 1 {
            return None;
        }
        let access = self.scheduler.access(need.shape()).at_one_site();
        let count = sites.count().min(MOST_SITES) * team.len().max(SHORTLIST);
        let others = access.opening_soon(count, |id, node| self.is_claimable(access, id, node, need));
        let nodes = team.iter().map(|&(id, (node, _))| (id, node)).chain(others);
        let nodes = nodes.filter(|&(id, _)| access.may_join(id)).collect();
        self.soonest_team(access, need, nodes, earlier).filter(|local| start(local) <= start(team))
    }

    fn soonest_team<'a>(
        &self,
        access: Access,
        need: &Need,
        nodes: BTreeMap<NodeId, &'a Node>,
        earlier: &BTreeMap<NodeId, Claim>,
    ) -> Option<Openings<'a>> {
        let opening = |(id, node): (_, &'a Node)| (id, (node, node.opening(access.want(*need), self.now)));
        let mut openings: Openings = nodes.into_iter().map(opening).collect();
        openings.sort_by_key(|&(id, (_, opening))| {
            (opening.at, self.scheduler.dormant.contains(&id), !earlier.contains_key(&id), id)
        });
        loop {
            let team = access.team(openings.iter().copied())?;
            let (at, count) = (start(&team)?, openings.len());
            if team.iter().all(|&(id, (node, _))| access.is_clear(id, node, need, at)) {
                return Some(team);
            }
            openings.retain(|&(id, (node, _))| access.is_clear(id, node, need, at));
            debug_assert!(openings.len() < count);
        }
    }
}

fn start(team: &Openings) -> Option<Moment> {
    team.iter().map(|(_, (_, opening))| opening.at).max()
}
