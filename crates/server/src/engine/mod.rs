//! The live state of the cluster, as a state machine. Each method is an event and takes the time. What follows
//! from it is collected as [`Changes`] to commit and as orders for nodes, which must not leave before that commit.
//! The engine does no I/O, and holds only what has not ended.

mod accounting;
mod actions;
mod admission;
mod atlas;
mod bridges;
mod classes;
mod clusters;
mod dependencies;
mod dispatch;
mod eligibility;
mod eviction;
mod expectations;
mod explain;
mod gangs;
mod interruptions;
mod jobs;
mod locality;
mod memory;
mod moves;
mod node_views;
mod nodes;
mod packing;
mod policy;
mod pools;
mod power;
mod reservations;
mod results;
mod shares;
mod standing;
mod supply;
mod surveys;
mod tasks;
mod trading;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dandori_model::wire::Order;
use dandori_model::{Dependency, JobId, Moment, NodeId, RunId, Span, StepId, Target, TaskCounts};
use dandori_schedule::{ClassId, PoolId, Scheduler, Slot};
use dandori_store::usage::Level;
use dandori_store::{Changes, JobRecord, Phase, TaskRecord, Unfinished};

pub use actions::{Control, Declined};
pub use atlas::{Host, Introduction, Sites};
pub use clusters::reservation_of_cluster;
pub use dependencies::Ends;
pub use eviction::eviction_cause;
pub use expectations::Underway;
pub use explain::{Explanation, Stopping, Summary};
pub use jobs::Submitter;
pub use locality::BuildTimes;
pub use moves::Mover;
pub use node_views::Headcount;
pub use nodes::{NotApplied, TICKS_IN_TIMEOUT};
pub use power::Errand;
pub use standing::Health;

/// The settings that the engine goes by.
#[derive(Debug, Clone, Copy, Default)]
pub struct Rules {
    /// Zero turns fair share off.
    pub share_half_life: Span,
    /// Of each user, in trades.
    pub debt_limit: Span,
}

#[derive(Default)]
pub struct Engine {
    jobs: BTreeMap<JobId, Box<Job>>,
    runs: HashMap<RunId, RunEntry>,
    nodes: BTreeMap<NodeId, nodes::Node>,
    names: BTreeMap<String, NodeId>,
    scheduler: Scheduler,
    rules: Rules,
    classes: classes::Classes,
    policy: policy::Policy,
    pools: BTreeMap<pools::Pool, PoolId>,
    shares: shares::Shares,
    accounting: accounting::Accounting,
    evidence: standing::Evidence,
    power: power::Power,
    exchange: trading::Exchange,
    atlas: atlas::Atlas,
    /// The jobs that are virtual clusters. One that has ended stays until its tenants are cancelled.
    clusters: BTreeSet<JobId>,
    /// Removed nodes count too.
    last_node: u32,
    /// What is guessed of waiting jobs must be cut to size again.
    has_new_ceilings: bool,
    /// Runs whose memory curve has grown.
    to_sharpen: BTreeSet<RunId>,
    waits: dependencies::Waits,
    /// The id of the latest signal.
    last_signal: u64,
    begins: BTreeSet<(Moment, JobId)>,
    /// Jobs whose state and place in the queue must be worked out again.
    unsettled: BTreeSet<JobId>,
    /// Where tasks of an array have just ended, so that more may be held ahead.
    hungry: BTreeSet<(NodeId, JobId)>,
    /// Where tasks may be held ahead.
    holding: BTreeSet<(NodeId, JobId)>,
    /// A job may have got in front of work that is held ahead.
    order_changed: bool,
    /// Nodes whose agent should call.
    to_ring: BTreeSet<NodeId>,
    changes: Changes,
}

struct Job {
    record: JobRecord,
    class: ClassId,
    /// The tasks that have a record and have not ended.
    tasks: BTreeMap<u32, TaskRecord>,
    /// Those of them that are free to start.
    again: BTreeSet<u32>,
    /// Of the tasks that have a record, ended or not.
    counts: TaskCounts,
    /// What it still waits for.
    unmet: BTreeSet<Dependency>,
    /// How long its tasks have been taking lately.
    pace: Option<Span>,
}

struct RunEntry {
    job: JobId,
    index: u32,
    /// While it runs.
    slot: Option<Slot>,
    /// On its further nodes.
    beside: Vec<Slot>,
    /// Of all its slots.
    cpus: u64,
    watch: expectations::Watch,
}

impl Engine {
    /// Every node starts with a clean slate, so time that the server was down counts against none.
    pub fn load(now: Moment, stored: Unfinished, rules: Rules) -> Self {
        let is_of_power =
            |(level, _): &(Level, u64)| matches!(level, Level::Draw(_) | Level::Saving(_) | Level::Rent(_));
        let (of_power, levels) = stored.levels.into_iter().partition(is_of_power);
        let power = power::Power::new(stored.power, stored.rhythm, of_power);
        let mut engine = Self {
            rules,
            accounting: accounting::Accounting::new(levels),
            power,
            exchange: trading::Exchange::new(stored.books),
            ..Self::default()
        };
        for mut node in stored.nodes {
            node.power.rest.iter_mut().flat_map(|rest| &mut rest.waking).for_each(|since| *since = now);
            engine.add_node(node);
        }
        engine.nodes.values_mut().for_each(|node| node.power.idle_since = now);
        engine.book_outage();
        for definition in stored.definitions {
            engine.adopt(definition);
        }
        for (payer, charge) in stored.charges {
            engine.shares.open(payer, charge);
        }
        engine.review_shares(now);
        let ids: Vec<_> = stored.jobs.iter().map(|job| job.id).collect();
        for record in stored.jobs {
            engine.add_job(record);
        }
        for task in stored.tasks {
            engine.put_task(now, task);
        }
        for id in ids {
            engine.link_dependencies(id, &Ends::new());
            engine.refresh(now, id);
        }
        engine.restore_trades();
        engine.unsettled.clear();
        engine.changes = Changes { counters: stored.counters, ..Changes::default() };
        engine.keep_clusters(now);
        engine
    }

    pub fn take_changes(&mut self, now: Moment) -> Changes {
        self.settle(now);
        self.book_cores(now);
        self.power.has_news |= !self.changes.jobs.is_empty() || !self.changes.nodes.is_empty();
        self.power.has_news |= !self.changes.definitions.is_empty();
        self.changes.ledger.at = now;
        let empty = Changes { counters: self.changes.counters, ..Changes::default() };
        std::mem::replace(&mut self.changes, empty)
    }

    /// The nodes that have orders waiting, or that must say hello.
    pub fn take_rings(&mut self) -> Vec<NodeId> {
        std::mem::take(&mut self.to_ring).into_iter().filter(|&node| self.wants_call(node)).collect()
    }

    /// When [`Self::plan`] is next due, if nothing else happens.
    pub fn next_plan(&self) -> Option<Moment> {
        let begin = self.begins.first().map(|&(moment, _)| moment);
        [
            begin,
            self.scheduler.next_review(),
            self.next_reservation_change(),
            self.next_outage_change(),
            self.exchange.next_deadline(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// The nodes of a run that may be going on, with their names. Its program runs on the first.
    pub fn nodes_of(&self, id: RunId) -> Vec<(NodeId, String)> {
        self.node_ids_of(id).into_iter().map(|node| (node, self.node_name(node))).collect()
    }

    /// The run of a task, or of a job that is no array, while it runs.
    pub fn run_of(&self, target: Target) -> Option<RunId> {
        let job = self.jobs.get(&target.job)?;
        match job.tasks.get(&target.task.or((!job.record.is_array).then_some(0))?)?.phase {
            Phase::Placed(run) => run.started.map(|_| run.id),
            _ => None,
        }
    }

    /// The order is dropped while the node is not in touch, so repeat it until the step has been heard from.
    pub fn order_step(&mut self, node: NodeId, run: RunId, step: StepId) {
        self.order(node, Order::Step { run, step });
    }

    /// The job, task and first node of a run that may be going on.
    pub fn run(&self, id: RunId) -> Option<(&JobRecord, u32, NodeId)> {
        let entry = self.runs.get(&id)?;
        let job = self.jobs.get(&entry.job)?;
        Some((&job.record, entry.index, job.tasks.get(&entry.index)?.phase.run()?.node))
    }
}
