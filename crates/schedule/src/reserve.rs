//! Keeps a node for a task that cannot start, and says what may use it meanwhile.
//!
//! A limit is sure, so it earns a place up to the node's opening, as in EASY. A guess is not: were a task that
//! overruns allowed to move the opening, more would be let in before the new one, and so on for ever. So guesses
//! count only up to a promised moment, which the tasks that were let in cannot move.

use dandori_model::{Devices, JobId, Moment, NodeId, Resources, Size, Span};

use crate::access::Access;
use crate::need::{Bulk, Shape};
use crate::node::{Basis, Node, Opening, Want};
use crate::occupant::Occupant;
use crate::pass::Pass;
use crate::seats::Counting;
use crate::standings::SHORTLIST;
use crate::taken::{ANY_DEVICE, both};
use crate::{Need, Rank, Waiting};

/// Each reservation costs a look at many nodes, and idles part of one.
pub(crate) const RESERVATIONS: usize = 8;
/// Up to so many, each further class gets one, as it may want other nodes than those ahead of it do.
const RESERVATIONS_OF_ALL_KINDS: usize = 32;
/// The least time for which a reservation stays put when it could only move on a guess.
const STAY: Span = Span::seconds(10);
/// Few tasks take more than this many times their guess.
const LEEWAY: f64 = 3.0;
/// Looking again sooner than this would wake the server for little.
pub(crate) const LEAST_REVIEW: Span = Span::seconds(1);

/// A job's hold on a node, remembered from pass to pass.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Claim {
    pub node: NodeId,
    since: Moment,
    /// When the job first claimed any node.
    first: Moment,
    promise: Option<Promise>,
}

#[derive(Debug, Clone, Copy)]
struct Promise {
    made: Moment,
    at: Moment,
    /// No later promise is for a later moment.
    first_at: Moment,
}

/// What a pass keeps on one node.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reservation {
    pub job: JobId,
    /// The job could start elsewhere, but prefers this node.
    pub is_by_choice: bool,
    /// When time alone may have changed it.
    pub review: Option<Moment>,
    /// When a booking of the node comes too near for the job.
    pub lapse: Option<Moment>,
    /// A task may start if its limit ends by then.
    limits_until: Moment,
    /// A task may start if it should end by then.
    guesses_until: Moment,
    /// Any task may start in this.
    spare: Resources,
    spare_devices: Devices,
}

impl Claim {
    /// On this node, after an `earlier` one here or elsewhere.
    pub fn following(earlier: Option<&Self>, node: NodeId, now: Moment) -> Self {
        match earlier {
            Some(&claim) if claim.node == node => claim,
            _ => Self { node, since: now, first: earlier.map_or(now, |claim| claim.first), promise: None },
        }
    }

    /// A reservation that chased every better guess would never see a node drain. Each stay is as long as all
    /// those before it, so one of them is long enough.
    pub fn may_move_on_a_guess(self, now: Moment) -> bool {
        now - self.since >= STAY.max(self.since - self.first)
    }

    /// `expected` is the node's opening by expected ends.
    pub fn reserve(
        &mut self,
        rank: Rank,
        want: Want,
        node: &Node,
        expected: Opening,
        now: Moment,
    ) -> Reservation {
        let (job, need) = (rank.job, want.need);
        let made = self.promise_made(rank, node, now);
        // The job is owed no more than the limits of the tasks that were there first. Those let in since have to
        // keep to their guesses.
        let opening = node.opening_by(want, now, |occupant| {
            if occupant.since < made { occupant.latest_end(now) } else { occupant.end.expected(now) }
        });
        let first_at = self.promise.map_or(opening.at, |old| old.first_at);
        let at = self.promise.filter(|old| old.made == made).map_or(first_at, |old| old.at).min(opening.at);
        self.promise = Some(Promise { made, at, first_at });

        let guesses_until = if at < opening.at { at.max(self.elders_end(want, node, now)) } else { at };
        let is_let_in = |occupant: &Occupant| occupant.since >= self.since && occupant.times.is_some();
        let is_broken = guesses_until <= now && node.occupants().any(|(_, occupant)| is_let_in(occupant));
        let sure = sure_enough_opening(want, node, made, now);
        let mut spare = if is_broken { sure.spare } else { opening.spare };
        if is_broken || !opening.basis.is_bounded() {
            // Whichever tasks really end first, those let in since must together leave room for the job.
            spare = least(spare, node.capacity - need.room(node.capacity) - node.taken_since(made));
        }
        let review =
            (expected.basis > Basis::Limit).then(|| now + (expected.at - now).times(0.5).max(LEAST_REVIEW));
        let spare_devices = both(opening.spare_devices, sure.spare_devices);
        Reservation {
            job,
            is_by_choice: false,
            review,
            lapse: None,
            limits_until: sure.at,
            guesses_until,
            spare,
            spare_devices,
        }
    }

    /// A job that went first broke no promise, so a new one is made. Only at the same priority is there an end to
    /// such jobs.
    fn promise_made(&self, rank: Rank, node: &Node, now: Moment) -> Moment {
        let went_first = node.last_start_in_turn.filter(|&(_, priority)| priority == rank.priority);
        let stands = |promise: &Promise| went_first.is_none_or(|(moment, _)| moment <= promise.made);
        self.promise.filter(stands).map_or(now, |promise| promise.made)
    }

    /// Until then the job is expected to wait anyway, for tasks that are older than its claim.
    fn elders_end(&self, want: Want, node: &Node, now: Moment) -> Moment {
        let end =
            |occupant: &Occupant| if occupant.since <= self.since { occupant.end.expected(now) } else { now };
        node.opening_by(want, now, end).at
    }
}

/// The opening by limits. But a task that was let in since the promise was `made` counts for only a few times its
/// guess, or one that is about to end would make room for another as long as its limit.
fn sure_enough_opening(want: Want, node: &Node, made: Moment, now: Moment) -> Opening {
    let end = |occupant: &Occupant| {
        let likely = occupant.since + (occupant.end.expected(now) - occupant.since).times(LEEWAY);
        occupant.latest_end(now).min(if occupant.since < made { Moment::NEVER } else { likely })
    };
    node.opening_by(want, now, end)
}

impl Reservation {
    /// For a job that waits for this node until its `patience` ends.
    pub fn by_choice(job: JobId, opening: Opening, patience: Moment) -> Self {
        let Opening { at, spare, spare_devices, .. } = opening;
        Self {
            job,
            is_by_choice: true,
            review: Some(patience),
            lapse: None,
            limits_until: at,
            guesses_until: at,
            spare,
            spare_devices,
        }
    }

    /// For a task that has to wait for the `other` node too.
    pub fn until_that_of(self, other: Self) -> Self {
        let limits_until = self.limits_until.max(other.limits_until);
        Self { limits_until, guesses_until: self.guesses_until.max(other.guesses_until), ..self }
    }

    /// What a job of this shape may be, to start on the node now. The last gap is too wide for a job that the
    /// node would slow down.
    pub fn gaps(&self, node: &Node, shape: Shape, counting: Counting, now: Moment) -> [Option<Bulk>; 3] {
        let free = node.most_memory(shape, counting).map(Bulk::for_ever);
        let guess = (self.guesses_until - now).times(node.pace.least_stretch().recip());
        [
            self.most_spare_memory(node, shape, counting).map(Bulk::for_ever),
            free.map(|free| Bulk { limit: self.limits_until - now, ..free }),
            free.filter(|_| self.guesses_until > now).map(|free| Bulk { guess, ..free }),
        ]
    }

    /// For a task that fits the node. If it may start there, these are the devices to choose from.
    pub fn admits(
        &self,
        node: &Node,
        need: &Need,
        fetch: Span,
        counting: Counting,
        now: Moment,
    ) -> Option<Devices> {
        let spare = self.most_spare_memory(node, need.shape(), counting);
        let is_spare = spare.is_some_and(|most| need.memory.unwrap_or_default() <= most);
        is_spare
            .then_some(self.spare_devices)
            .or_else(|| self.ends_in_time(node, need, fetch, now).then_some(ANY_DEVICE))
    }

    fn most_spare_memory(&self, node: &Node, shape: Shape, counting: Counting) -> Option<Size> {
        let free = node.most_memory_beside(shape, node.taken(counting), self.spare_devices)?;
        Some(free.min(shape.most_memory(self.spare, node.capacity)?))
    }

    pub fn let_in(&mut self, node: &Node, need: &Need, fetch: Span, now: Moment) {
        if !self.ends_in_time(node, need, fetch, now) {
            self.spare = self.spare - need.room(node.capacity);
        }
    }

    fn ends_in_time(&self, node: &Node, need: &Need, fetch: Span, now: Moment) -> bool {
        let may_guess = need.guess.is_some() && self.guesses_until > now;
        need.duration.is_some_and(|limit| limit <= self.limits_until - now)
            || may_guess && fetch + node.run_time(need, now, now) <= self.guesses_until - now
    }
}

impl Pass<'_> {
    /// Reserves nodes for so many of the job's tasks, as far as reservations and seats last, and says whether it
    /// did for any. Of tasks with several nodes, only one does.
    pub fn reserve(&mut self, waiting: &Waiting, tasks: u64) -> bool {
        let (job, need) = (waiting.rank.job, &waiting.need);
        let earlier = self.scheduler.claims.remove(&job).unwrap_or_default();
        let seats = self.scheduler.access(need.shape()).seats();
        let mut claims = Vec::new();
        while (claims.len() as u64) < if need.nodes > 1 { 1 } else { tasks }
            && self.may_reserve(need.shape())
            && self.scheduler.may_take(&seats, need, Counting::Free, self.now)
            && let Some(new) = match need.nodes {
                ..=1 => self.claim(waiting, earlier.get(claims.len())).map(|only| vec![only]),
                _ => self.claim_team(waiting, &earlier),
            }
        {
            let access = self.scheduler.access(need.shape());
            self.scheduler.keep_seats(job, access.seats_on_any(new.iter().map(|(claim, _)| claim.node)));
            self.keep_nodes(need, new.iter().map(|&(claim, reservation)| (claim.node, reservation)));
            claims.extend(new.into_iter().map(|(claim, _)| claim));
        }
        let has_reserved = !claims.is_empty();
        self.scheduler.claims.extend(has_reserved.then_some((job, claims)));
        has_reserved
    }

    /// For one task.
    pub fn keep_nodes(&mut self, need: &Need, nodes: impl IntoIterator<Item = (NodeId, Reservation)>) {
        self.reserving += 1;
        self.reserving_kinds.insert((need.class, need.gpus.is_some()));
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        for (id, reservation) in nodes {
            let booking = scheduler.calendar.obstacle(id, scheduler.classes.get(need.class), now);
            let last_start =
                booking.zip(scheduler.nodes.get(&id)).map(|(it, node)| it.start - node.clearance(need));
            let lapse = last_start.map(|moment| moment + Span::micros(1)).filter(|&lapse| lapse > now);
            scheduler.reservations.insert(id, Reservation { lapse, ..reservation });
        }
    }

    pub fn may_reserve(&self, shape: Shape) -> bool {
        let is_new_kind = !self.reserving_kinds.contains(&(shape.class, shape.gpus.is_some()));
        self.reserving < if is_new_kind { RESERVATIONS_OF_ALL_KINDS } else { RESERVATIONS }
    }

    pub fn is_claimable(&self, access: Access, id: NodeId, node: &Node, need: &Need) -> bool {
        need.suits(node.capacity)
            && !self.scheduler.reservations.contains_key(&id)
            && access.is_clear(id, node, need, self.now)
            && access.affords(node, Counting::Free)
    }

    /// The node on which the task is expected to fit soonest, among the emptiest and those where a task ends first.
    fn claim(&self, waiting: &Waiting, earlier: Option<&Claim>) -> Option<(Claim, Reservation)> {
        let (need, now) = (waiting.need, self.now);
        let access = self.scheduler.access(need.shape());
        let opening = |node: &Node| node.opening(access.want(need), now);
        let is_free = |id, node: &Node| {
            let is_unbooked = access.clearance(id, now) == Some(Span::MAX);
            self.is_claimable(access, id, node, &need)
                && (is_unbooked || access.is_clear(id, node, &need, opening(node).at))
        };
        let old = earlier
            .and_then(|it| Some((it.node, access.node(it.node).filter(|node| is_free(it.node, node))?)));
        let earlier = earlier.filter(|_| old.is_some());
        let stays = |id| earlier.is_some_and(|claim| claim.node == id);
        let may_guess = earlier.is_none_or(|claim| claim.may_move_on_a_guess(now));
        let (id, node, opening) = (old.into_iter().chain(access.opening_soon(SHORTLIST, is_free)))
            .map(|(id, node)| (id, node, opening(node)))
            .filter(|&(id, _, opening)| stays(id) || opening.basis == Basis::Limit || may_guess)
            .min_by_key(|&(id, _, opening)| (opening.at, !stays(id), id))?;
        let mut claim = Claim::following(earlier, id, now);
        let reservation = claim.reserve(waiting.rank, access.want(need), node, opening, now);
        Some((claim, reservation))
    }
}

fn least(a: Resources, b: Resources) -> Resources {
    Resources { cpus: a.cpus.min(b.cpus), memory: a.memory.min(b.memory) }
}
