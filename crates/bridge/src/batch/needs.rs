//! From what a run needs to what the system is asked for.

use dandori_batch::Needs;
use dandori_model::bridge::{Cluster, Forward};
use dandori_model::wire::{Assignment, Steering};
use dandori_model::{Input, Size, Span};

use super::pilots::{Need, Shape};
use crate::allocation::messages::Role;
use crate::outlet::Run;

/// For starting the agent, and for its last report.
const OWN_TIME: Span = Span::seconds(30);
/// Of the time between TERM and KILL, so much is asked for.
const MOST_GRACE: Span = Span::seconds(120);
/// For the agent and a keeper.
const OWN_MEMORY: Size = Size::mib(64);
const KEEPER_MEMORY: Size = Size::mib(4);

/// A job that has yet to be submitted.
#[derive(Debug, Clone, PartialEq)]
pub struct Plan {
    pub name: String,
    pub needs: Needs,
    pub role: Role,
    pub lease: Option<Span>,
}

pub fn forward_of(assignment: &Assignment) -> Forward {
    assignment.forward.as_deref().cloned().unwrap_or_default()
}

/// What the keeper enforces. It stops a run at a guess as the system would, but leaves a record everywhere.
pub fn enforced(assignment: &Assignment) -> Steering {
    let guess = assignment.forward.as_ref().and_then(|forward| forward.guessed_memory);
    Steering { memory: assignment.steering.memory.or(guess), reserved: None, ..assignment.steering }
}

/// Cuts the guess of memory to what the largest machine for the run has.
pub fn cap_guess(assignment: &mut Assignment, cluster: &Cluster) {
    let most = largest_memory(assignment, cluster).map_or(Size::MAX, |it| it - OWN_MEMORY);
    let guess = assignment.forward.iter_mut().flat_map(|forward| &mut forward.guessed_memory);
    guess.for_each(|guess| *guess = most.min(*guess));
}

fn largest_memory(assignment: &Assignment, cluster: &Cluster) -> Option<Size> {
    let gpus = assignment.forward.as_ref().map_or(0, |forward| forward.request.devices());
    let fitting = cluster.machines.iter().filter(|it| it.cpus >= assignment.cpus && it.gpus >= gpus);
    fitting.map(|machines| machines.memory).max().filter(|memory| *memory > OWN_MEMORY)
}

/// The time that is asked for beyond a lease.
fn margin(cluster: &Cluster, grace: Span) -> Span {
    (grace.min(MOST_GRACE) + OWN_TIME).min(cluster.max_time.unwrap_or(Span::MAX).times(0.25))
}

pub fn longest_pilot_lease(cluster: &Cluster) -> Option<Span> {
    cluster.max_time.map(|longest| longest - margin(cluster, OWN_TIME))
}

/// What was stated is asked for even if the cluster has less, so that the system says what is wrong with it.
pub fn single(run: &Run, cluster: &Cluster) -> Plan {
    let (assignment, margin) = (&run.assignment, margin(cluster, run.launch.kill_grace));
    let Forward { name, request, guessed_time, .. } = forward_of(assignment);
    let longest = cluster.max_time.unwrap_or(Span::MAX);
    let (time, lease) = match assignment.steering.time {
        Some(stated) => (Some((stated + margin).min(longest).max(stated)), None),
        None => {
            let time = guessed_time.map(|guess| (guess + margin).min(longest)).or(cluster.max_time);
            (time, time.map(|time| time - margin))
        }
    };
    let most = largest_memory(assignment, cluster).unwrap_or(Size::MAX);
    let memory = enforced(assignment).memory.map(|it| (it + OWN_MEMORY + Size(it.0 / 32)).min(most).max(it));
    let is_parallel = request.is_parallel();
    let ranks = is_parallel.then(|| request.ranks_per_node.unwrap_or(assignment.cpus));
    let needs = Needs {
        nodes: request.node_count(),
        cpus: assignment.cpus,
        ranks,
        memory,
        time,
        gpus: request.devices(),
        exclusive: request.exclusive,
    };
    let is_whole = request.exclusive && request.cpus.is_none() && !is_parallel;
    Plan { name, needs, role: Role::Single { is_whole, is_parallel, ranks }, lease }
}

pub fn pilot(Shape { cpus, memory, lease }: Shape, cluster: &Cluster) -> Plan {
    let own = |memory: Size| (OWN_MEMORY + Size(KEEPER_MEMORY.0 * u64::from(cpus))).min(Size(memory.0 / 10));
    let (time, asked) = (Some(lease + margin(cluster, OWN_TIME)), memory.map(|it| it + own(it)));
    let needs = Needs { cpus, memory: asked, time, ..Needs::default() };
    Plan { name: "pilot".into(), needs, role: Role::Pilot { cpus, memory }, lease: Some(lease) }
}

/// `None` for a run that must have a job of its own.
pub fn in_pilot(Run { launch, assignment, .. }: &Run) -> Option<Need> {
    let forward = assignment.forward.as_ref()?;
    let (request, is_attended) =
        (forward.request, launch.launch.terminal || launch.launch.stdin == Input::Forwarded);
    let is_plain = !request.is_parallel() && !request.exclusive && request.gpus.is_none() && !is_attended;
    (forward.may_requeue && is_plain).then(|| Need {
        job: assignment.job,
        cpus: assignment.cpus,
        memory: enforced(assignment).memory,
        time: assignment.steering.time.or(forward.guessed_time),
        expected: forward.expected,
        followers: forward.followers,
    })
}

#[cfg(test)]
pub mod tests {
    use std::sync::Arc;

    use dandori_model::bridge::{Machines, System};
    use serde_json::{Value, json};

    use super::*;

    pub fn run(steering: Value, forward: Value) -> Run {
        let launch = json!({"program": {"command": ["true"]}, "folder": "/"});
        let launch = json!({"job": 1, "launch": launch, "account": "", "output_limit": 9, "kill_grace": 10});
        let mut assignment =
            json!({"run": 1, "job": 1, "attempt": 1, "cpus": 2, "token": "", "forward": forward});
        assignment["steering"] = steering;
        assignment["steering"]["course"] = "run".into();
        let (launch, assignment) = (serde_json::from_value(launch), serde_json::from_value(assignment));
        Run { launch: Arc::new(launch.unwrap()), assignment: assignment.unwrap(), staged_in: None }
    }

    #[test]
    fn a_little_more_is_asked_for_and_only_guesses_are_cut_to_the_cluster() {
        let machines = vec![Machines { count: 1, cpus: 4, memory: Size::mib(4096), gpus: 0 }];
        let max_time = Some(Span::seconds(3600));
        let cluster = Cluster { system: System::Slurm, machines, max_time, max_nodes: None };
        let asked = |steering, forward| {
            let mut run = run(steering, forward);
            cap_guess(&mut run.assignment, &cluster);
            let Plan { needs, lease, .. } = single(&run, &cluster);
            let seconds = |span: Option<Span>| span.map(|it| it.as_seconds() as u64);
            (seconds(needs.time), seconds(lease), needs.memory.map(|it| it.0 >> 20))
        };
        let (gib, none) = (1_u64 << 30, || json!({}));
        assert_eq!(asked(none(), none()), (Some(3600), Some(3560), None));
        assert_eq!(asked(json!({"time": 60, "memory": gib}), none()), (Some(100), None, Some(1120)));
        assert_eq!(asked(json!({"time": 3600, "memory": 4 * gib}), none()), (Some(3600), None, Some(4096)));
        assert_eq!(asked(json!({"time": 7200, "memory": 8 * gib}), none()), (Some(7200), None, Some(8192)));
        let guess = |time, memory| json!({"guessed_time": time, "guessed_memory": memory});
        assert_eq!(asked(none(), guess(60, gib)), (Some(100), Some(60), Some(1120)));
        assert_eq!(asked(none(), guess(7200, 8 * gib)), (Some(3600), Some(3560), Some(4096)));
    }

    #[test]
    fn only_plain_runs_that_may_run_again_go_into_pilots() {
        let goes = |forward| in_pilot(&run(json!({}), forward)).is_some();
        assert!(goes(json!({"may_requeue": true})) && !goes(json!({})));
        for request in [json!({"nodes": 2}), json!({"exclusive": true}), json!({"gpus": 1})] {
            assert!(!goes(json!({"may_requeue": true, "request": request})));
        }
    }
}
