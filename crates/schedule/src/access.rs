//! Which nodes the jobs of one shape may use, whatever runs there.

use std::cmp::Reverse;

use dandori_model::{Moment, NodeId, Span};

use crate::class::Fits;
use crate::fetch::Sources;
use crate::need::{Bulk, Shape};
use crate::node::{Node, Want};

use crate::sight::{Shortlist, Sight};
use crate::standings::Vacancy;
use crate::{Class, Need, Scheduler};

#[derive(Clone, Copy)]
pub(crate) struct Access<'a> {
    pub scheduler: &'a Scheduler,
    pub shape: Shape,
    pub class: &'a Class,
    pub fits: &'a Fits,
    pub sources: Option<&'a Sources>,
    /// The nodes of a team must be at one site.
    pub is_local: bool,
    /// Some pool may run short.
    pub is_limited: bool,
    pub sight: Option<&'a Sight>,
}

impl Scheduler {
    pub(crate) fn access(&self, shape: Shape) -> Access<'_> {
        let terms = self.classes.terms(shape.class);
        let is_limited = self.pools.limit(&terms.class);
        Access {
            scheduler: self,
            shape,
            class: &terms.class,
            fits: &terms.fits,
            sources: terms.sources.as_deref(),
            is_local: false,
            is_limited,
            sight: self.sights.get(shape),
        }
    }
}

impl<'a> Access<'a> {
    pub fn at_one_site(self) -> Self {
        Self { is_local: true, ..self }
    }

    /// A node that has no site is in no local team.
    pub fn may_join(self, id: NodeId) -> bool {
        !self.is_local || self.scheduler.sites.of(id).is_some()
    }

    pub fn want(self, need: Need) -> Want {
        Want { need, may_preempt: !self.class.is_preemptible }
    }

    /// Whether the node takes work, and could run a job of this shape once it is empty.
    pub fn may_use(self, id: NodeId, node: &Node) -> bool {
        node.takes_work && node.most_memory_ever(self.shape).is_some() && !self.fits.is_barred(id)
    }

    pub fn node(self, id: NodeId) -> Option<&'a Node> {
        self.scheduler.nodes.get(&id).filter(|node| self.may_use(id, node))
    }

    /// As [`Self::node`], and one that it could use once that is woken.
    pub fn node_or_dormant(self, id: NodeId) -> Option<&'a Node> {
        let is_fit = |node: &&Node| node.most_memory_ever(self.shape).is_some() && !self.fits.is_barred(id);
        let dormant = self.scheduler.dormant.contains(&id).then(|| self.scheduler.nodes.get(&id)).flatten();
        self.node(id).or(dormant.filter(is_fit))
    }

    /// All that it may use.
    pub fn nodes(self) -> impl Iterator<Item = (NodeId, &'a Node)> {
        let nodes = self.scheduler.nodes.iter().map(|(&id, node)| (id, node));
        nodes.filter(move |&(id, node)| self.may_use(id, node))
    }

    /// The unbarred nodes that have the cores free, the fullest first. Like the lists below, it may leave out nodes
    /// that no waiting job of the shape could use.
    pub fn vacancies(self) -> impl Iterator<Item = Vacancy> {
        let few =
            self.few(|sight| &sight.open, |node| Some(node.free().cpus).filter(|&it| it >= self.shape.cpus));
        let vacancy = |(id, node): (_, &Node)| Vacancy { id, free: node.free(), capacity: node.capacity };
        let all = self.scheduler.standings.fullest(self.shape.cpus).copied();
        either(few.map(|few| few.map(vacancy)), all.filter(move |it| !self.fits.is_barred(it.id)))
    }

    /// The nodes on which tasks are leaving or could be preempted. Those come first where that loses least work.
    pub fn yielding(self) -> impl Iterator<Item = NodeId> {
        let few = self.few(|sight| &sight.open, |node| node.youngest_yielding().map(Reverse));
        let all = self.scheduler.standings.yielding().filter(move |&id| !self.fits.is_barred(id));
        either(few.map(|few| few.map(|(id, _)| id)), all)
    }

    /// Nodes to reserve: so many of the emptiest that pass the test, and of those where a task ends first.
    pub fn opening_soon(
        self,
        count: usize,
        passes: impl Fn(NodeId, &Node) -> bool,
    ) -> Vec<(NodeId, &'a Node)> {
        let standings = &self.scheduler.standings;
        let usable = |id| Some((id, self.node(id)?));
        let passes = |&(id, node): &(NodeId, &Node)| passes(id, node);
        let emptiest = either(
            self.few(|sight| &sight.able, |node| Some(node.free().cpus).filter(|&it| it > 0))
                .map(Iterator::rev),
            standings.fullest(0).rev().filter_map(|vacancy| usable(vacancy.id)),
        );
        let soonest = either(
            self.few(|sight| &sight.able, |node| Some(node.first_end())),
            standings.soonest().filter_map(usable),
        );
        emptiest.filter(passes).take(count).chain(soonest.filter(passes).take(count)).collect()
    }

    /// How long a task that starts `at` that moment has until the node is booked, if it is not by then.
    pub fn clearance(self, id: NodeId, at: Moment) -> Option<Span> {
        match self.scheduler.calendar.obstacle(id, self.class, at) {
            Some(period) => (at < period.start).then(|| period.start - at),
            None => Some(Span::MAX),
        }
    }

    pub fn is_clear(self, id: NodeId, node: &Node, need: &Need, at: Moment) -> bool {
        self.clearance(id, at).is_some_and(|span| span == Span::MAX || node.clearance(need) <= span)
    }

    /// Whether enough nodes could take the task now, were they empty.
    pub fn could_run(self, need: &Need, now: Moment) -> bool {
        let able =
            self.able().filter(|&(id, node)| need.suits(node.capacity) && self.is_clear(id, node, need, now));
        self.team(able.map(|(id, _)| (id, ()))).is_some()
    }

    /// What a job may be at most, to run on those of the nodes that pass the test.
    pub fn ceiling(self, now: Moment, passes: impl Fn(NodeId, &Node) -> bool) -> Option<Bulk> {
        let on = |(id, node): (NodeId, &Node)| {
            let clearance = self.clearance(id, now).filter(|_| passes(id, node))?;
            Some((id, Bulk { clearance, ..Bulk::for_ever(node.capacity.memory) }))
        };
        self.shared_gaps(self.able().filter_map(on)).into_iter().reduce(Bulk::most)
    }

    fn able(self) -> impl Iterator<Item = (NodeId, &'a Node)> {
        either(self.few(|sight| &sight.able, |_| Some(())), self.nodes())
    }

    /// The nodes of a list that have a key, in its order, if the list is whole.
    fn few<K: Ord>(
        self,
        list: fn(&Sight) -> &Shortlist,
        key: impl Fn(&Node) -> Option<K>,
    ) -> Option<std::vec::IntoIter<(NodeId, &'a Node)>> {
        let nodes =
            list(self.sight?).whole()?.iter().filter_map(|&id| Some((id, self.scheduler.nodes.get(&id)?)));
        let mut nodes: Vec<_> = nodes.filter(|(_, node)| key(node).is_some()).collect();
        nodes.sort_by_key(|&(id, node)| (key(node), id));
        Some(nodes.into_iter())
    }
}

fn either<T>(few: Option<impl Iterator<Item = T>>, all: impl Iterator<Item = T>) -> impl Iterator<Item = T> {
    let all = few.is_none().then_some(all);
    few.into_iter().flatten().chain(all.into_iter().flatten())
}
