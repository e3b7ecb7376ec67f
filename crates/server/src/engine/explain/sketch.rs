//! The part of the planned schedule that needs the engine. It is bounded, apart from one look at each job and node.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dandori_model::plan::{AilingNode, Bar, NodePlan, Plan, PlannedJob, Reserved, Tense, Totals};
use dandori_model::{JobId, Moment, NodeId, NodeState, RunId, Wait};
use dandori_schedule::Outlook;
use dandori_store::JobRecord;

use crate::engine::nodes::Node;
use crate::engine::{Engine, Job};

/// More running tasks of one array on one node are one bar.
const SIDE_BY_SIDE: usize = 8;

/// A plan without what has ended and what has yet to start.
pub struct Sketch {
    pub plan: Plan,
    /// Of `plan.nodes`.
    pub node_ids: Vec<NodeId>,
    pub outlook: Outlook,
    /// The name and user of each job that the outlook may start.
    pub labels: HashMap<JobId, (Option<String>, String)>,
}

type Namer<'a> = &'a dyn Fn(&JobRecord) -> Option<String>;

#[derive(Default)]
struct Census<'a> {
    own_running: Vec<&'a Job>,
    other_running: Vec<&'a Job>,
    /// Those that have tasks to start, and are not in the queue.
    outside: Vec<&'a Job>,
}

impl Engine {
    /// As `user` sees it, to whom jobs have the names that `name` gives.
    pub fn sketch(&self, now: Moment, user: &str, name: Namer) -> Sketch {
        let mut plan = Plan { made: now, ..Plan::default() };
        let Census { own_running, other_running, outside } = self.census(now, user, &mut plan.totals);
        let queued = self.scheduler.in_order().take(Plan::DEPTH).filter_map(|id| self.jobs.get(&id));
        let waiting: Vec<&Job> = queued.map(|job| &**job).chain(outside.iter().copied()).collect();
        let line = |job: &&Job| self.line(now, job, name);
        plan.running = own_running.iter().chain(&other_running).take(Plan::LISTED).map(line).collect();
        plan.waiting = waiting.iter().take(Plan::LISTED).map(line).collect();

        let (mut node_ids, mut bars) = (Vec::new(), 0);
        for node in self.survey_nodes(&mut plan) {
            if bars < Plan::RUNNING_BARS {
                let row = self.row(now, node, name);
                bars += row.bars.len();
                node_ids.push(node.record.id);
                plan.nodes.push(row);
            }
        }

        let deferred = self.deferred(now, outside.iter().map(|job| job.record.id).collect(), Plan::DEPTH);
        let label = |job: &Job| (job.record.id, (name(&job.record), job.record.user.clone()));
        let labels = waiting.into_iter().map(label).collect();
        Sketch { plan, node_ids, outlook: self.scheduler.whole_outlook(deferred, Plan::DEPTH), labels }
    }

    fn census(&self, now: Moment, user: &str, totals: &mut Totals) -> Census<'_> {
        let mut census = Census::default();
        for job in self.jobs.values() {
            let tasks = job.record.tasks;
            totals.tasks = totals.tasks + tasks;
            if tasks.running + tasks.suspended > 0 {
                totals.running_jobs += 1;
                let list =
                    if job.record.user == user { &mut census.own_running } else { &mut census.other_running };
                list.extend((list.len() < Plan::LISTED).then_some(&**job));
            }
            if tasks.queued + tasks.held > 0 {
                totals.waiting_jobs += 1;
                let is_outside = || job.queued() == 0 || job.obstacle(now, &self.classes).is_some();
                census.outside.extend((census.outside.len() < Plan::DEPTH && is_outside()).then_some(&**job));
            }
        }
        census
    }

    fn line(&self, now: Moment, job: &Job, name: Namer) -> PlannedJob {
        let (record, explanation) = (&job.record, self.explain_one(now, job, None, Plan::DEPTH));
        let has_queued = record.tasks.queued > 0;
        PlannedJob {
            id: record.id,
            name: name(record),
            user: record.user.clone(),
            state: record.state,
            is_array: record.is_array,
            tasks: record.tasks,
            request: record.request,
            started: record.started,
            waiting: explanation.waiting.or(has_queued.then_some(Wait::Starting)),
            expected_start: explanation.expected_start,
            expected_end: explanation.expected_end,
        }
    }

    /// Counts the nodes, and returns those that get a row.
    fn survey_nodes(&self, Plan { totals, ailing, .. }: &mut Plan) -> Vec<&Node> {
        for node in self.shown_nodes() {
            let (id, (state, reason)) = (node.record.id, node.condition());
            let (cpus, gpus) = (self.scheduler.reserved(id).cpus, self.scheduler.gpus_reserved(id));
            let is_up = state == NodeState::Up;
            totals.nodes += 1;
            totals.nodes_up += u64::from(is_up);
            totals.cpus +=
                u64::from(if is_up && node.cluster().is_none() { node.record.capacity.cpus } else { cpus });
            totals.cpus_reserved += u64::from(cpus);
            totals.gpus += if is_up { node.gpu_count().into() } else { gpus.ceil() as u64 };
            totals.gpus_reserved += gpus;
            let is_resting = !is_up && state.is_well() && node.failure_to_wake().is_none();
            totals.nodes_resting += u64::from(is_resting);
            if !is_up && !is_resting && ailing.len() < Plan::LISTED {
                ailing.push(AilingNode { name: node.record.name.clone(), state, reason });
            }
        }
        let mut nodes: Vec<_> = self.shown_nodes().filter(|node| node.has_called()).collect();
        if nodes.len() > Plan::NODES {
            nodes.select_nth_unstable_by_key(Plan::NODES, |&node| (node.runs.is_empty(), &node.record.name));
            nodes.truncate(Plan::NODES);
        }
        nodes.sort_by_key(|&node| &node.record.name);
        nodes
    }

    fn row(&self, now: Moment, node: &Node, name: Namer) -> NodePlan {
        let mut by_job = BTreeMap::<_, Vec<_>>::new();
        for bar in node.runs.iter().filter_map(|&run| self.running_bar(now, run, node.record.id, name)) {
            by_job.entry((bar.job, bar.tense == Tense::Planned)).or_default().push(bar);
        }
        let merged = |bars: Vec<Bar>| match bars.len() {
            ..=SIDE_BY_SIDE => bars,
            _ => bars.into_iter().reduce(beside).into_iter().collect(),
        };
        let reservations = self.policy.reservations.values().map(|booked| &booked.reservation);
        let here: BTreeSet<_> = reservations
            .filter(|it| it.nodes.contains(&node.record.name))
            .map(|it| (it.start, it.end, &it.name))
            .collect();
        let reserved = |(start, end, name): (_, _, &String)| Reserved { name: name.clone(), start, end };
        NodePlan {
            name: node.record.name.clone(),
            state: node.condition().0,
            cpus: node.record.capacity.cpus,
            gpus: node.gpu_count(),
            bars: by_job.into_values().flat_map(merged).collect(),
            reservations: here.into_iter().take(Plan::LISTED).map(reserved).collect(),
        }
    }

    fn running_bar(&self, now: Moment, id: RunId, node: NodeId, name: Namer) -> Option<Bar> {
        let (entry, (_, run)) = (self.runs.get(&id)?, self.task_of(id)?);
        let (record, slots) = (&self.jobs.get(&entry.job)?.record, || entry.slot.iter().chain(&entry.beside));
        let here = *slots().find(|slot| slot.node == node)?;
        let expected = self.scheduler.expected_start(here, now);
        Some(Bar {
            job: record.id,
            name: name(record),
            user: record.user.clone(),
            tense: if expected.is_some() { Tense::Planned } else { Tense::Running },
            tasks: 1,
            cpus: self.scheduler.room(here).cpus,
            start: run.started.or(expected)?,
            end: slots().filter_map(|&slot| self.scheduler.expected_end(slot, now)).max(),
        })
    }
}

/// One bar that covers both.
fn beside(one: Bar, other: Bar) -> Bar {
    Bar {
        tasks: one.tasks + other.tasks,
        cpus: one.cpus.saturating_add(other.cpus),
        start: one.start.min(other.start),
        end: one.end.zip(other.end).map(|(one, other)| one.max(other)),
        ..one
    }
}
