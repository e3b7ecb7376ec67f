//! Why a job waits.

use dandori_model::{JobId, Moment, NodeId, Wait};

use crate::access::Access;
use crate::node::Node;
use crate::pool::Seats;
use crate::seats::Counting;
use crate::{BookingId, Need, PoolId, Scheduler};

const NODES_NAMED: usize = 5;

/// A cause of waiting that only the caller has the names for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Hindrance {
    /// `free` leaves out the seats that are kept for jobs ahead.
    Pool {
        pool: PoolId,
        need: u64,
        free: u64,
    },
    Booking(BookingId),
    Barred {
        /// A few barred nodes that take work and have room now.
        with_room: Vec<NodeId>,
        /// Enough unbarred nodes suit it.
        has_other: bool,
    },
}

impl Scheduler {
    /// What kept the job's next task from starting in the last pass, if it has one in the queue. It knows nothing
    /// of what [`Self::hindrance`] tells.
    pub fn reason(&self, job: JobId) -> Option<Wait> {
        let need = self.queue.get(job)?.need;
        if let Some(wait) = self.own_wait(job) {
            return Some(wait);
        }
        let access = self.access(need.shape());
        let suitable = || self.suitable(&need).filter(|&(id, _)| !access.fits.is_barred(id));
        let working = || suitable().filter(|(_, node)| node.takes_work);
        let fitting = || working().filter(|(_, node)| node.has_room(&need, Counting::Free));
        Some(if self.nodes.is_empty() {
            Wait::NoNodes
        } else if let Some(wait) = self.wait_for_bridge(job, &need).filter(|_| !has_team(access, working())) {
            wait
        } else if !are_enough(&need, suitable()) {
            Wait::TooLarge
        } else if !are_enough(&need, working()) {
            Wait::NodesDown
        } else if has_team(access, fitting()) {
            let open = fitting().filter(|&(id, _)| self.kept_for(id).is_none_or(|other| other == job));
            let keeper = match need.nodes {
                ..=1 => fitting().next().and_then(|(id, _)| self.kept_for(id)),
                _ if has_team(access, open) => None,
                _ => fitting().find_map(|(id, _)| self.kept_for(id).filter(|&other| other != job)),
            };
            keeper.map_or(Wait::Starting, |job| Wait::Reserved { job })
        } else if need.nodes > 1 {
            Wait::Nodes { need: need.nodes, free: access.largest_team(fitting().map(|(id, _)| id)) }
        } else {
            lack(&need, working().map(|(_, node)| node))
        })
    }

    /// Ask this before [`Self::reason`].
    pub fn hindrance(&self, job: JobId, now: Moment) -> Option<Hindrance> {
        let need = self.queue.get(job).filter(|_| self.own_wait(job).is_none())?.need;
        let access = self.access(need.shape());
        let has_room = |(_, node): &(NodeId, &Node)| node.takes_work && node.has_room(&need, Counting::Free);
        let barred = self.suitable(&need).filter(|&(id, _)| access.fits.is_barred(id));
        let with_room: Vec<_> = barred.filter(has_room).map(|(id, _)| id).take(NODES_NAMED).collect();
        let unbarred = || self.suitable(&need).filter(|&(id, _)| !access.fits.is_barred(id));
        if !has_team(access, unbarred()) {
            let (has_bridge, has_barred_bridge) = self.suits_a_bridge(job, &need);
            if has_bridge {
                return self.short_pool(job, &access.seats(), &need, now);
            }
            let is_barred = has_barred_bridge || are_enough(&need, self.suitable(&need));
            return is_barred.then_some(Hindrance::Barred { with_room, has_other: false });
        }
        let dearer = access.dearer_seats(&need, |node| node.has_room(&need, Counting::Free));
        let seats = dearer.or_else(|| access.dearer_seats(&need, |_| true)).unwrap_or_else(|| access.seats());
        if let Some(pool) = self.short_pool(job, &seats, &need, now) {
            return Some(pool);
        }
        let is_clear = |&(id, node): &(NodeId, &Node)| access.is_clear(id, node, &need, now);
        let (working, roomy) = (|| unbarred().filter(|it| it.1.takes_work), || unbarred().filter(has_room));
        let is_open = has_team(access, roomy().filter(is_clear));
        let booked = if !is_open && has_team(access, roomy()) {
            roomy().find(|it| !is_clear(it))
        } else if has_team(access, working()) && !has_team(access, working().filter(is_clear)) {
            working().find(|it| !is_clear(it))
        } else {
            None
        };
        match booked.and_then(|(id, _)| self.calendar.obstacle(id, access.class, now)) {
            Some(period) => Some(Hindrance::Booking(period.booking)),
            None if is_open || with_room.is_empty() => None,
            None => Some(Hindrance::Barred { with_room, has_other: true }),
        }
    }

    /// A wait that has nothing to do with what the cluster lacks.
    fn own_wait(&self, job: JobId) -> Option<Wait> {
        if let (Some(max_running), 0) = (self.queue.get(job)?.max_running, self.queue.startable(job)) {
            return Some(Wait::ArrayCap { max_running });
        }
        if self.pledges.contains_key(&job) {
            return Some(Wait::Preempting);
        }
        let &until = self.patience.get(&job)?;
        let mut reservations = self.reservations.values();
        reservations.any(|it| it.job == job && it.is_by_choice).then_some(Wait::BetterNode { until })
    }

    /// Of the pool's own. Barred or not, and with the GPUs that others use.
    fn suitable(&self, need: &Need) -> impl Iterator<Item = (NodeId, &Node)> + Clone {
        let devices = need.gpus.map_or(0, |gpus| gpus.devices());
        let nodes = self.nodes.iter().map(|(&id, node)| (id, node)).filter(|it| !self.bridges.contains(it.0));
        nodes.filter(move |(_, node)| need.suits(node.capacity) && node.devices.len() >= devices)
    }

    fn kept_for(&self, node: NodeId) -> Option<JobId> {
        let pledged = || self.pledges.iter().find(|(_, all)| all.iter().any(|it| it.is_on(node)));
        self.reservations.get(&node).map(|it| it.job).or_else(|| pledged().map(|(&job, _)| job))
    }

    fn short_pool(&self, job: JobId, seats: &Seats, need: &Need, now: Moment) -> Option<Hindrance> {
        self.lacking(seats, need, now).into_iter().find_map(|pool| {
            let (need, free) = (*seats.get(&pool)?, self.pools.free(pool));
            let is_own = self.holds.get(&pool).is_some_and(|hold| hold.jobs.contains(&job));
            let unkept = need.saturating_sub(self.shortage(pool, need, Counting::Free));
            // With enough of them not kept, it is because a job ahead awaits them all.
            let free = if is_own || free < need {
                free
            } else if unkept < need {
                unkept
            } else {
                0
            };
            (free < need).then_some(Hindrance::Pool { pool, need, free })
        })
    }
}

fn are_enough<T>(need: &Need, mut nodes: impl Iterator<Item = T>) -> bool {
    nodes.nth(need.nodes.saturating_sub(1) as usize).is_some()
}

fn has_team<T>(access: Access, nodes: impl Iterator<Item = (NodeId, T)>) -> bool {
    access.team(nodes).is_some()
}

/// What a task for one node finds too little of on all of these.
fn lack<'a>(need: &Need, nodes: impl Iterator<Item = &'a Node>) -> Wait {
    let nodes: Vec<_> = nodes.filter(|node| node.devices_are_free(need)).collect();
    let with_cores = nodes.iter().filter(|node| node.free().cpus >= need.cpus);
    if let Some(gpus) = need.gpus.filter(|_| nodes.is_empty()) {
        Wait::Gpus { need: gpus }
    } else if need.exclusive {
        Wait::WholeNode
    } else if let Some(node) = with_cores.max_by_key(|node| node.free().memory) {
        Wait::Memory { need: need.room(node.capacity).memory, free: node.free().memory }
    } else {
        Wait::Cpus { need: need.cpus, free: nodes.iter().map(|node| node.free().cpus).max().unwrap_or(0) }
    }
}
