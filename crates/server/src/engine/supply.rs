//! What one user's job may have of the cluster, for advice.

use dandori_advice::{Machine, Place, Route};
use dandori_model::policy::{DEFAULT_QUEUE, Queue};
use dandori_model::{Placement, Submission};

use super::eligibility::Terms;
use super::nodes::Node;
use super::{Engine, Submitter};

/// Each costs a pass over the nodes.
const ROUTES: usize = 32;

impl Engine {
    /// The queues that the job may enter, the default one first. If it names a queue or a project, that stays.
    pub fn routes(&self, submitter: Submitter, job: &Submission) -> Vec<Route> {
        let stated = &job.placement;
        let others =
            self.policy.queues.keys().filter(|&name| stated.queue.is_none() && name != DEFAULT_QUEUE);
        let queues = [stated.queue.clone()].into_iter().chain(others.cloned().map(Some));
        let volume = job.launch.whereabouts.as_ref().map(|it| it.volume.clone());
        let entry = |queue: Option<String>| {
            let placement = Placement { queue, ..stated.clone() };
            let mut terms =
                Terms::new(submitter.user, submitter.account, job.request, &placement, volume.clone())
                    .launched_as(&job.launch);
            if self.check_access(&terms).is_err() && stated.project.is_none() {
                terms.placement.project =
                    Some(self.way_into(self.policy.queue_of(&placement)?, submitter.user)?);
            }
            self.check_access(&terms).is_ok().then_some(terms)
        };
        queues.filter_map(entry).take(ROUTES).map(|terms| self.route(&terms)).collect()
    }

    /// A project that the queue lets in, and that lists the user. One that is open to all is not theirs to charge.
    fn way_into(&self, queue: &Queue, user: &str) -> Option<String> {
        let is_theirs =
            |name: &&String| self.policy.projects.get(*name).is_some_and(|it| it.users.contains(user));
        queue.projects.iter().find(is_theirs).cloned()
    }

    fn route(&self, terms: &Terms) -> Route {
        let (placement, sieve) = (&terms.placement, self.policy.sieve(terms));
        let (queue, project) = (self.policy.queue_of(placement), self.policy.project_of(placement));
        let mut machines = Vec::new();
        for node in self.nodes.values().filter(|node| node.has_called()) {
            let bar = sieve.bar(node);
            if bar.is_none_or(|bar| bar.may_pass()) {
                self.add_machines(node, bar.is_none(), &mut machines);
            }
        }
        Route {
            queue: placement.queue.clone(),
            project: placement.project.clone(),
            max_time: queue.and_then(|it| it.max_time),
            max_cpus: queue
                .and_then(Queue::most_cpus)
                .into_iter()
                .chain(project.and_then(|it| it.max_cpus))
                .min(),
            max_gpus: queue.and_then(|it| it.max_user_gpus),
            is_best_effort: queue.is_some_and(|it| it.preemptible),
            machines,
        }
    }

    fn add_machines(&self, node: &Node, is_allowed: bool, machines: &mut Vec<Machine>) {
        let (record, pace) = (&node.record, node.idle_pace());
        let pool = record.power.pool.as_ref().and_then(|name| self.cloud_pool(name));
        let whole = Machine {
            node: record.name.clone(),
            count: 1,
            place: match pool {
                Some(pool) => Place::Rented(pool.price.unwrap_or_default()),
                None if node.cluster().is_some() => Place::Bridged,
                None if node.is_dormant() => Place::Asleep,
                None => Place::Awake,
            },
            is_ready: is_allowed && (node.takes_work() || node.is_dormant()),
            cpus: record.capacity.cpus,
            memory: record.capacity.memory,
            gpus: node.gpu_count(),
            gpu_memory: record.traits.gpus.iter().filter_map(|gpu| gpu.memory).min(),
            speed: pace.cpu.into(),
            disk_speed: pace.disk.map(f64::from),
            max_time: None,
        };
        let Some(cluster) = node.cluster() else { return machines.push(whole) };
        machines.extend(cluster.machines.iter().filter(|size| size.count > 0).map(|size| {
            let cpus = size.cpus.min(whole.cpus);
            Machine {
                count: size.count.min(cluster.max_nodes.unwrap_or(u32::MAX)),
                cpus,
                memory: size.memory.min(whole.memory),
                gpus: size.gpus,
                max_time: cluster.max_time,
                ..whole.clone()
            }
        }));
    }
}
