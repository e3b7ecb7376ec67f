//! Which nodes that are off are wanted, found by playing the queue forward. A task is offered such a node only from
//! when that could be up, and only if no other has room by then. So work that is blocked, fits no node, or gets its
//! turn sooner, wakes nothing.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use dandori_model::{JobId, Moment, NodeId, Size, Span};

use super::guesswork::Guesswork;
use super::play::Play;
use super::{Deferred, Hire, Outlook};
use crate::need::{Bulk, Shape};
use crate::warmth::lead;
use crate::{Scheduler, Start};

/// The passes of one play. Trying this many nodes counts as one more.
const EFFORT: usize = 2000;
const NODES_IN_A_PASS: usize = 50;

/// A node that takes no work now, and could.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dormant {
    /// When it could be up.
    pub ready: Moment,
    pub node: NodeId,
}

/// Quick to take. Working it out is slower, and needs no access to the scheduler that it came from.
#[derive(Debug)]
pub struct Trial {
    outlook: Outlook,
    /// How many jobs of each shape wait.
    jobs: BTreeMap<Shape, u64>,
    /// As in [`Guesswork`].
    pub(super) bundles: HashMap<JobId, u64>,
    /// They will be up whether or not they are wanted.
    pub coming: Vec<Dormant>,
    pub asleep: Vec<Dormant>,
    pub pools: Vec<Hire>,
    /// Starts that are further off than this are of no interest.
    pub horizon: Span,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Wanted {
    /// When each node should get its first task, if that is within the horizon.
    pub nodes: HashMap<NodeId, Moment>,
    /// The jobs whose next task should start on a node that is not up yet.
    pub jobs: HashMap<JobId, (NodeId, Moment)>,
    /// The first vacant node of each pool that is worth growing, and lacks the money.
    pub too_dear: BTreeSet<NodeId>,
}

/// What a node does in a play.
#[derive(Debug, Clone, Copy)]
pub(super) struct Use {
    pub first_job: JobId,
    pub first_start: Moment,
    pub first_end: Moment,
    pub last_end: Moment,
}

#[derive(Debug, Default)]
pub(super) struct Played {
    pub uses: BTreeMap<NodeId, Use>,
    /// The nodes and the start of each job's first task.
    firsts: HashMap<JobId, (Vec<NodeId>, Moment)>,
    /// When each job starts its last task, for those that count as waiting. Never, if nothing could run it.
    pub last_starts: HashMap<JobId, Moment>,
}

impl Scheduler {
    /// Looks at up to twice `depth` jobs. `None` if nothing waits.
    pub fn trial(&self, deferred: Vec<Deferred>, depth: usize) -> Option<Trial> {
        (self.queue.jobs() > 0 || !deferred.is_empty()).then(|| Trial {
            outlook: self.broad_outlook(deferred, depth),
            jobs: self.queue.ready_counts().clone(),
            bundles: HashMap::new(),
            coming: Vec::new(),
            asleep: Vec::new(),
            pools: Vec::new(),
            horizon: Span::ZERO,
        })
    }

    /// Beside the front it has the first job of each shape, which may be the only one that fits some node.
    fn broad_outlook(&self, mut deferred: Vec<Deferred>, depth: usize) -> Outlook {
        let (mut jobs, beyond) = self.front(depth);
        self.keep_ahead_of(beyond, &mut deferred);
        if beyond.is_some() {
            let anything = [Bulk::for_ever(Size(u64::MAX))];
            let firsts =
                self.queue.shapes().filter_map(|shape| self.queue.first(shape, Bound::Unbounded, &anything));
            let unseen = firsts.map(|place| place.job).filter(|job| !jobs.contains(job));
            jobs.extend(Vec::from_iter(unseen.take(depth)));
        }
        Outlook { is_partial: beyond.is_some(), ..self.outlook_on(self.copy_with(&jobs), deferred, depth) }
    }

    /// For a replay, whose one node stands for many: the most cores beyond the busy ones that waiting jobs should
    /// take before it is too late to wake them.
    pub(crate) fn cores_wanted(&self, now: Moment, boot: Span, depth: usize) -> u32 {
        let (node, until) = (NodeId(0), now + lead(boot));
        let first_end = self.nodes.get(&node).and_then(|node| node.first_end());
        let is_eventful = first_end.is_some_and(|end| end.expected(now) <= until);
        let Some(mut trial) = is_eventful.then(|| self.trial(Vec::new(), depth)).flatten() else { return 0 };
        let (mut play, mut most) = (trial.prepare(now), 0);
        while play.advance().is_some() && play.now <= until {
            play.start();
            most = most.max(play.copy.reserved(node).cpus);
        }
        most.saturating_sub(self.reserved(node).cpus)
    }

    fn open(&mut self, node: NodeId, is_open: bool) {
        self.change_node(node, |node| node.takes_work = is_open);
    }
}

impl Trial {
    pub fn run(mut self, now: Moment) -> Wanted {
        let (start, until) = (self.prepare(now), now + self.horizon);
        let (played, too_dear) = match self.pools.is_empty() {
            true => (self.play(start, &[], until), BTreeSet::new()),
            false => self.hire(&start),
        };
        let off = self.coming.iter().chain(&self.asleep).map(|it| it.node);
        let off =
            BTreeSet::from_iter(off.chain(self.pools.iter().flat_map(|pool| pool.vacant.iter().copied())));
        let awaited = |(job, (nodes, at)): (_, (Vec<NodeId>, Moment))| {
            Some((job, (nodes.into_iter().find(|node| off.contains(node)).filter(|_| at <= until)?, at)))
        };
        let uses = played.uses.into_iter().map(|(node, it)| (node, it.first_start));
        Wanted {
            nodes: uses.filter(|&(_, at)| at <= until).collect(),
            jobs: played.firsts.into_iter().filter_map(awaited).collect(),
            too_dear,
        }
    }

    fn prepare(&mut self, now: Moment) -> Play {
        let Outlook { mut copy, mut deferred, .. } = std::mem::take(&mut self.outlook);
        let mut guesswork = Guesswork::apply(&mut copy, now, &self.jobs);
        deferred.iter_mut().for_each(|job| job.waiting = guesswork.filled(job.waiting));
        self.bundles = guesswork.bundles;
        Play::new(copy, deferred, now)
    }

    /// `hired` are tried after the nodes that are asleep.
    pub(super) fn play(&self, mut play: Play, hired: &[Dormant], until: Moment) -> Played {
        let mut coming = BTreeSet::from_iter(self.coming.iter().copied());
        let mut spares = [&self.asleep[..], hired].map(|nodes| BTreeSet::from_iter(nodes.iter().copied()));
        let (mut played, mut effort) = (Played::default(), 0);
        let end = loop {
            // With no effort left, the time until they are up is leapt over.
            let horizon = if effort < EFFORT { play.now } else { Moment::NEVER };
            while let Some(Dormant { node, .. }) = coming.first().filter(|it| it.ready <= horizon).copied() {
                coming.pop_first();
                play.copy.open(node, true);
                play.copy.dormant.remove(&node);
            }
            played.start(&mut play, None);
            // A task for several nodes may need some of each kind.
            let is_mixed =
                spares.iter().all(|it| !it.is_empty()) && play.copy.queue.shapes().any(|it| it.nodes > 1);
            for kinds in [0..1, 1..2].into_iter().chain(is_mixed.then_some(0..2)) {
                let spares = &mut spares[kinds];
                let ready = spares.iter().flat_map(|nodes| nodes.iter().take_while(|it| it.ready <= horizon));
                let ready = Vec::from_iter(ready.copied());
                if !ready.is_empty() && play.copy.queue.shapes().next().is_some() {
                    effort += 1 + ready.len() / NODES_IN_A_PASS;
                    for used in played.try_out(&mut play, &ready) {
                        spares.iter_mut().for_each(|nodes| _ = nodes.remove(&used));
                    }
                }
            }
            effort += 1;
            if horizon == Moment::NEVER {
                break play.now;
            }
            let later = spares.iter().chain([&coming]).filter_map(|nodes| {
                nodes.range(Dormant { ready: play.now + Span::micros(1), node: NodeId(0) }..).next()
            });
            play.alarm = later.map(|it| it.ready).min();
            match play.advance() {
                None => break Moment::NEVER,
                Some(_) if play.now > until => break play.now,
                Some(_) => {}
            }
        };
        let left = play.copy.in_order().filter(|&job| !play.yields(job));
        played.last_starts.extend(left.map(|job| (job, end)));
        played
    }
}

impl Played {
    /// Offers the waiting tasks these nodes, and returns those that were taken.
    fn try_out(&mut self, play: &mut Play, nodes: &[Dormant]) -> Vec<Dormant> {
        let before = play.copy.dormant.clone();
        play.copy.dormant.extend(nodes.iter().map(|it| it.node));
        nodes.iter().for_each(|it| play.copy.open(it.node, true));
        play.copy.is_trying_dormant = true;
        self.start(play, Some(nodes));
        (play.copy.is_trying_dormant, play.copy.dormant) = (false, before);
        let (used, unused): (Vec<_>, _) =
            nodes.iter().copied().partition(|it| self.uses.contains_key(&it.node));
        unused.iter().for_each(|it| play.copy.open(it.node, false));
        used.iter().for_each(|it| _ = play.copy.dormant.remove(&it.node));
        used
    }

    /// A start on one of the `tried` nodes counts from when that is up.
    fn start(&mut self, play: &mut Play, tried: Option<&[Dormant]>) {
        let ready = HashMap::<_, _>::from_iter(tried.into_iter().flatten().map(|it| (it.node, it.ready)));
        for (_, Start { job, slot, others, .. }) in play.start() {
            let nodes = Vec::from_iter([slot.node].into_iter().chain(others.iter().map(|it| it.0.node)));
            let at =
                nodes.iter().filter_map(|node| ready.get(node)).fold(play.beginning(slot), |a, &b| a.max(b));
            let end = play.end(slot).unwrap_or(at).max(at);
            for &node in &nodes {
                let used = self.uses.entry(node).or_insert(Use {
                    first_job: job,
                    first_start: at,
                    first_end: end,
                    last_end: end,
                });
                used.last_end = used.last_end.max(end);
            }
            self.firsts.entry(job).or_insert((nodes, at));
            if play.copy.occupant(slot).is_some_and(|it| !it.is_preemptible) {
                self.last_starts.insert(job, at);
            }
        }
    }
}
