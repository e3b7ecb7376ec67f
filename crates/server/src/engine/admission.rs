//! What is refused at once: a job that its user may not submit, or that no known node could ever run.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::policy::{DEFAULT_QUEUE, Kind};
use dandori_model::{Invalid, Placement, Request, counted};
use dandori_schedule::{Floor, Need};

use super::Engine;
use super::eligibility::Terms;
use super::nodes::Node;
use super::policy::{queue_name, unknown};

fn refuse(message: String) -> Result<(), Invalid> {
    Err(Invalid(message))
}

/// Whether it would be large enough if it were empty.
pub(super) fn suits(node: &Node, request: Request) -> bool {
    let (need, capacity) = (Need::from(request), node.record.capacity);
    match node.cluster() {
        Some(cluster) => need.room_behind(cluster, capacity, Floor::default()).is_some(),
        None => need.suits(capacity) && node.gpu_count() >= request.devices(),
    }
}

impl Engine {
    /// A job that states no time limit gets its queue's.
    pub(super) fn within_queue(&self, request: Request, placement: &Placement) -> Request {
        Request { time: request.time.or_else(|| self.policy.queue_of(placement)?.max_time), ..request }
    }

    pub(super) fn check_request(&self, request: Request, terms: &Terms) -> Result<(), Invalid> {
        self.check_access(terms)?;
        self.check_limits(request, &terms.placement)?;
        self.check_possible(request, terms)
    }

    pub(super) fn check_access(&self, Terms { user, placement, .. }: &Terms) -> Result<(), Invalid> {
        let not_in = |kind: Kind, name: &str| {
            refuse(format!(
                "{user} may not use the {kind} {name}; an admin can allow it with `dandori {kind} set`"
            ))
        };
        if let Some(name) = &placement.project {
            let project = self.policy.projects.get(name).ok_or_else(|| unknown(Kind::Project, name))?;
            if !project.users.is_empty() && !project.users.contains(user) {
                return not_in(Kind::Project, name);
            }
        }
        match self.policy.queue_of(placement) {
            None if queue_name(placement) == DEFAULT_QUEUE => {}
            None => return Err(unknown(Kind::Queue, queue_name(placement))),
            Some(queue) => {
                let is_open = queue.users.is_empty() && queue.projects.is_empty();
                let by_project = placement.project.as_ref().is_some_and(|name| queue.projects.contains(name));
                if !is_open && !by_project && !queue.users.contains(user) {
                    return not_in(Kind::Queue, &queue.name);
                }
            }
        }
        match self.policy.reservation_of(placement).map(|booked| &booked.reservation) {
            Some(it) if !it.users.contains(user) => not_in(Kind::Reservation, &it.name),
            _ => Ok(()),
        }
    }

    pub(super) fn check_limits(&self, request: Request, placement: &Placement) -> Result<(), Invalid> {
        for (name, &wanted) in &placement.licenses {
            let seats =
                self.policy.licenses.get(name).ok_or_else(|| unknown(Kind::License, name))?.license.seats;
            if wanted > seats {
                return refuse(format!(
                    "it asks for {} of the licence {name}, which has {seats}; ask for fewer",
                    counted(wanted, "seat")
                ));
            }
        }
        let nodes = u64::from(request.node_count());
        let cpus = u64::from(request.cores()) * nodes;
        let over = |asked: String, kind: Kind, name: &str, limit: String| {
            refuse(format!(
                "it asks for {asked}, and the {kind} {name} allows {limit}; ask for less, or choose another {kind}"
            ))
        };
        if let Some(project) = self.policy.project_of(placement)
            && let Some(limit) = project.max_cpus.filter(|&limit| cpus > limit.into())
        {
            return over(counted(cpus, "core"), Kind::Project, &project.name, limit.to_string());
        }
        let Some(queue) = self.policy.queue_of(placement) else { return Ok(()) };
        let over = |asked, limit: String| over(asked, Kind::Queue, &queue.name, limit);

        let gpus = request.gpus.map_or(0.0, f64::from) * nodes as f64;
        if let Some(limit) = queue.max_time.filter(|&limit| request.time.is_none_or(|time| time > limit)) {
            over(request.time.map_or("unlimited time".into(), |time| time.to_string()), limit.to_string())
        } else if let Some(limit) = queue.most_cpus().filter(|&limit| cpus > limit.into()) {
            over(counted(cpus, "core"), limit.to_string())
        } else if let Some(limit) = queue.max_user_gpus.filter(|&limit| gpus > limit.into()) {
            over(counted(gpus.ceil() as u64, "GPU"), limit.to_string())
        } else {
            Ok(())
        }
    }

    pub(super) fn check_node_names(&self, names: &BTreeSet<String>) -> Result<(), Invalid> {
        match names.iter().find(|name| self.by_name(name).is_none()) {
            Some(name) => {
                refuse(format!("there is no node named {name}; `dandori nodes` lists those that there are"))
            }
            None => Ok(()),
        }
    }

    /// With no node yet, anything goes.
    pub(super) fn check_possible(&self, request: Request, terms: &Terms) -> Result<(), Invalid> {
        let known = || self.nodes.values().filter(|node| node.has_called());
        if known().next().is_none() {
            return Ok(());
        }
        self.check_node_names(&terms.placement.nodes)?;
        terms.placement.filter.iter().try_for_each(|filter| self.check_node_names(&filter.exclude))?;
        let sieve = self.policy.sieve(terms);
        let allowed = || known().filter(|node| sieve.bar(node).is_none_or(|bar| bar.may_pass()));
        let (wanted, mut groups) = (request.node_count(), BTreeMap::<_, u32>::new());
        for node in allowed().filter(|node| suits(node, request)) {
            let count = groups.entry(sieve.group(node)).or_default();
            *count += 1;
            if *count == wanted || node.cluster().is_some() {
                return Ok(());
            }
        }
        let of_bridge = allowed().find_map(|node| node.misfit(request));
        let has_own = allowed().any(|node| node.cluster().is_none());
        let and_bridge = of_bridge
            .as_ref()
            .map(|misfit| format!(". Nor can it go to a bridge: {misfit}"))
            .unwrap_or_default();
        let why = match groups.values().max() {
            None if !has_own && let Some(misfit) = of_bridge => {
                return refuse(format!("no node could run this job: {misfit}; ask for less"));
            }
            Some(most) => {
                let alike = if terms.placement.same.is_empty() { "" } else { " that agree as --same asks" };
                let bar = self.closest_bar(terms, |node| suits(node, request)).map(|bar| format!(" ({bar})"));
                return refuse(format!(
                    "it asks for {wanted} nodes{alike}, and only {most} could give it {}{}; ask for less, or add nodes{and_bridge}",
                    each(request),
                    bar.unwrap_or_default()
                ));
            }
            None if allowed().next().is_none() => self.closest_bar(terms, |_| true).unwrap_or_default(),
            None => {
                let (shortfall, bar) = (
                    shortfall(request, allowed().filter(|node| node.cluster().is_none()).collect()),
                    self.closest_bar(terms, |node| suits(node, request)),
                );
                match bar {
                    Some(bar) => format!("it asks for {shortfall} among those that it may use, and {bar}"),
                    None => format!("it asks for {shortfall}; ask for less, or add a larger node"),
                }
            }
        };
        refuse(format!("no node could run this job: {why}{and_bridge}"))
    }
}

/// What it takes on each node.
pub(super) fn each(request: Request) -> String {
    let memory = request.memory.map(|memory| format!("{memory} of memory"));
    let parts = [Some(counted(request.cores(), "core")), memory, request.gpus.map(|gpus| gpus.to_string())];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" and ")
}

fn shortfall(request: Request, mut nodes: Vec<&Node>) -> String {
    if let Some(gpus) = request.gpus {
        let most = nodes.iter().map(|node| node.gpu_count()).max().unwrap_or(0);
        if most < gpus.devices() {
            return format!("{gpus}, and the most on a node is {most}");
        }
        nodes.retain(|node| node.gpu_count() >= gpus.devices());
    }
    let (capacities, cores) =
        (|| nodes.iter().map(|node| node.record.capacity), counted(request.cores(), "core"));
    let with_cores = capacities().filter(|capacity| capacity.cpus >= request.cores());
    match (with_cores.map(|capacity| capacity.memory).max(), request.memory) {
        (Some(most), Some(memory)) => {
            format!("{memory} of memory, and the most on a node with {cores} is {most}")
        }
        _ => {
            let which = if request.gpus.is_some() { " with the GPUs" } else { "" };
            format!(
                "{cores}, and the largest node{which} has {}",
                capacities().map(|it| it.cpus).max().unwrap_or(0)
            )
        }
    }
}
