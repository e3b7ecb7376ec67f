//! The requests that are worth asking the cluster about.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use dandori_model::usage::Rates;
use dandori_model::{Placement, Request, Size, Span, Submission, counted};

use crate::patterns::NOTABLE;
use crate::{Machine, Past, Place, Route, Wishes};

/// Each costs a play of the queue.
const CANDIDATES: usize = 36;
const ROUTES: usize = 6;
/// The sizes of machine that a request is cut to, in one route.
const SHAPES: usize = 3;
/// A longer list of names is nothing to paste.
const NAMED_NODES: usize = 32;
/// Machines within this of the best are as good: two of one kind measure that far apart.
const ALIKE: f64 = 0.7;
/// The same for disks, which a short write measures only roughly.
const DISKS_ALIKE: f64 = 0.33;
/// Where nothing has a price, a GPU is taken to be as dear as so many cores.
const CORES_IN_A_GPU: f64 = 8.0;

/// All that advice for one job goes by.
pub struct Brief<'a> {
    pub wishes: &'a Wishes,
    pub job: &'a Submission,
    pub without_gpus: bool,
    pub past: Past,
    pub rates: &'a Rates,
}

#[derive(Debug, Clone)]
pub struct Candidate {
    pub request: Request,
    pub placement: Placement,
    /// It would probably end at a limit. Such a one is offered only if there is no other.
    pub(crate) is_tight: bool,
    /// How much of what is wished it has, up to one.
    pub(crate) fit: f64,
    /// By the history.
    pub(crate) seconds: Option<Span>,
    /// For an hour.
    pub(crate) price: Option<f64>,
    pub(crate) cores: f64,
    /// Parts of a sentence about it.
    pub(crate) remarks: Vec<String>,
}

pub struct Shortlist {
    pub candidates: Vec<Candidate>,
    pub notes: Vec<String>,
}

/// Some of the machines that hold a request.
struct Reach<'a> {
    machines: Vec<&'a Machine>,
    /// Why they are named, if they are.
    reason: Option<&'static str>,
}

impl Candidate {
    /// What it takes of the cluster for an hour, in cores.
    pub(crate) fn bulk(&self) -> f64 {
        let gpus = self.request.gpus.map_or(0.0, f64::from) * f64::from(self.request.node_count());
        self.cores + CORES_IN_A_GPU * gpus
    }
}

/// Keeps those that pass, unless none would be left. Says whether any passed.
fn narrow<T>(all: &mut Vec<T>, passes: impl Fn(&T) -> bool) -> bool {
    let has_any = all.iter().any(&passes);
    all.retain(|it| !has_any || passes(it));
    has_any
}

fn gib(size: Size) -> f64 {
    size.0 as f64 / f64::from(1 << 30)
}

impl Brief<'_> {
    /// The earlier of two routes is preferred.
    pub fn shortlist(&self, mut routes: Vec<Route>) -> Shortlist {
        let mut notes = Vec::new();
        let stated = self.job.request;
        routes.iter_mut().for_each(|route| route.machines.retain(|machine| machine.holds(stated)));
        let is_any_ready = routes.iter().flat_map(|route| &route.machines).any(|machine| machine.is_ready);
        routes.iter_mut().for_each(|route| route.machines.retain(|it| it.is_ready || !is_any_ready));
        routes.retain(|route| !route.machines.is_empty());
        if !is_any_ready {
            notes.push("No node that could run it takes work now, so it would wait for one.".into());
        }
        let wants_gpu = self.wishes.wants_gpu() && !self.without_gpus;
        let has_gpus = wants_gpu && narrow(&mut routes, Route::has_gpus);
        if has_gpus {
            routes.iter_mut().for_each(|route| route.machines.retain(|machine| machine.gpus > 0));
        } else if wants_gpu && stated.gpus.is_none() {
            notes.push(
                "You wish for a GPU, and there is none that you could have, so none is asked for.".into(),
            );
        }
        if self.job.no_requeue || !self.wishes.takes_best_effort() {
            narrow(&mut routes, |route| !route.is_best_effort);
        }
        let all = routes.iter().flat_map(|route| &route.machines);
        let Some(largest) = all.max_by_key(|it| (it.gpus * u32::from(has_gpus), it.cpus, it.memory)) else {
            return Shortlist { candidates: Vec::new(), notes };
        };
        let mut lists: Vec<_> = routes.iter().map(|route| self.on_route(route, largest, has_gpus)).collect();
        let best = |list: &Vec<Candidate>| {
            list.iter().filter(|it| !it.is_tight).map(|it| it.fit).fold(0.0, f64::max)
        };
        lists.sort_by(|a, b| best(b).total_cmp(&best(a)));
        lists.truncate(ROUTES);
        let each = CANDIDATES / lists.len().max(1);
        Shortlist {
            candidates: lists.into_iter().flat_map(|list| list.into_iter().take(each)).collect(),
            notes,
        }
    }

    /// With nothing added, for when nothing is known that could hold more.
    pub fn as_stated(&self) -> Candidate {
        let request = Request { cpus: Some(self.job.request.cores()), ..self.job.request };
        Candidate {
            request,
            placement: self.job.placement.clone(),
            is_tight: false,
            fit: 1.0,
            seconds: self.past.times_on(request.cores()).map(|(likely, _)| likely),
            price: None,
            cores: f64::from(request.cores()) * f64::from(request.node_count()),
            remarks: vec!["no node is known that it could be sized for".into()],
        }
    }

    /// Those that matter most come first: each size on any node, and then on chosen ones.
    fn on_route(&self, route: &Route, largest: &Machine, has_gpus: bool) -> Vec<Candidate> {
        let mut shapes: Vec<_> = route.machines.iter().collect();
        shapes.sort_by_key(|it| Reverse((it.cpus, it.memory, it.gpus, it.max_time.unwrap_or(Span::MAX))));
        shapes.dedup_by_key(|it| (it.cpus, size_class(it.memory), it.gpus, it.max_time));
        // The largest, and the smallest.
        shapes.drain(1..shapes.len().saturating_sub(SHAPES - 1).max(1));
        let ideal = self.size(largest, 0.0, has_gpus);
        let mut requests = Vec::new();
        for shape in shapes {
            for less in [0.0, 2.0, 1.0] {
                let request = self.cut(self.size(largest, less, has_gpus), shape, route, less);
                if !requests.contains(&request) && route.room_for(request) >= request.node_count() {
                    requests.push(request);
                }
            }
        }
        let ideal = Request { nodes: requests.iter().filter_map(|it| it.nodes).max(), ..ideal };
        let mut candidates = Vec::new();
        for (place, request) in requests.into_iter().enumerate() {
            for reach in self.reaches(route, request) {
                let order = (place > 1, reach.reason.is_some());
                candidates.push((order, self.candidate(route, request, ideal, &reach)));
            }
        }
        candidates.sort_by_key(|(order, _)| *order);
        candidates.into_iter().map(|(_, candidate)| candidate).collect()
    }

    fn reaches<'a>(&self, route: &'a Route, request: Request) -> Vec<Reach<'a>> {
        let all: Vec<_> = route.machines.iter().filter(|machine| machine.holds(request)).collect();
        let least = all.iter().map(|it| self.price(it, request)).fold(f64::MAX, f64::min);
        let cheapest = all.iter().copied().filter(|it| self.price(it, request) <= least).collect();
        let some = [
            (cheapest, "on the cheapest nodes"),
            (self.best(&all), "on the nodes that suit your wishes best"),
        ];
        let mut reaches = vec![Reach { machines: all, reason: None }];
        for (mut machines, reason) in some {
            let is_fewer = machines.len() < reaches[0].machines.len();
            machines.sort_by_key(|machine| machine.place != Place::Awake);
            machines.truncate(NAMED_NODES);
            if is_fewer && self.job.placement.nodes.is_empty() {
                reaches.push(Reach { machines, reason: Some(reason) });
            }
        }
        reaches
    }

    /// Those that are about the best in each quality that is wished for.
    fn best<'a>(&self, all: &[&'a Machine]) -> Vec<&'a Machine> {
        type Quality = fn(&Machine) -> Option<f64>;
        let qualities: [(&[&str], f64, Quality); 3] = [
            (&["gpu_memory"], ALIKE, |it| it.gpu_memory.map(gib)),
            (&["cpu_speed"], ALIKE, |it| Some(it.speed)),
            (&["storage", "read_bandwidth", "write_bandwidth"], DISKS_ALIKE, |it| it.disk_speed),
        ];
        let mut best = all.to_vec();
        for (_, alike, quality) in qualities.iter().filter(|it| self.wishes.strongest(it.0) >= NOTABLE) {
            let most = best.iter().filter_map(|it| quality(it)).fold(0.0, f64::max);
            best.retain(|it| quality(it).is_none_or(|own| own >= alike * most));
        }
        best
    }

    /// What it takes of one machine: cores, GPUs and memory.
    fn taken(machine: &Machine, request: Request) -> (f64, f64, Size) {
        if request.exclusive {
            return (machine.cpus.into(), machine.gpus.into(), machine.memory);
        }
        (request.cores().into(), request.gpus.map_or(0.0, f64::from), request.memory.unwrap_or_default())
    }

    /// For an hour on one such machine, with its part of any rent.
    fn price(&self, machine: &Machine, request: Request) -> f64 {
        let (cores, gpus, memory) = Self::taken(machine, request);
        let part = (cores / f64::from(machine.cpus)).max(gib(memory) / gib(machine.memory));
        let rent = if let Place::Rented(rent) = machine.place { rent * part } else { 0.0 };
        self.rates.of_room(&machine.node, cores, gpus, gib(memory)) + rent
    }

    fn candidate(&self, route: &Route, request: Request, ideal: Request, reach: &Reach) -> Candidate {
        let mut placement = self.job.placement.clone();
        (placement.queue, placement.project) = (route.queue.clone(), route.project.clone());
        if reach.reason.is_some() {
            placement.nodes = reach.machines.iter().map(|it| it.node.clone()).collect::<BTreeSet<_>>();
        }
        let nodes = f64::from(request.node_count());
        let most = |of: &dyn Fn(&Machine) -> f64| reach.machines.iter().map(|it| of(it)).fold(0.0, f64::max);
        let seats: f64 =
            placement.licenses.iter().map(|(name, &seats)| self.rates.of_seats(name, seats)).sum();
        let price = nodes * most(&|it| self.price(it, request)) + seats;
        let is_priced =
            self.rates.are_set() || route.machines.iter().any(|it| matches!(it.place, Place::Rented(_)));

        let times = self.past.times_on(request.cores());
        let needs_time = times.map_or(self.time_for(request.cores()).times(0.25), |(_, long)| long);
        let is_short = self.job.request.time.is_none() && request.time.is_some_and(|time| time < needs_time);
        let is_small = request.memory.zip(self.past.memory()).is_some_and(|(has, needs)| has < needs);
        let mut remarks = self.remarks(route, request, ideal, reach);
        remarks.extend(is_small.then(|| "past runs needed more memory".into()));
        remarks.extend((is_short && times.is_some()).then(|| "past runs needed more time".into()));
        Candidate {
            request,
            placement,
            is_tight: is_short || is_small,
            fit: self.fit(route, request, ideal, reach),
            seconds: times.map(|(likely, _)| likely),
            price: is_priced.then_some(price),
            cores: nodes * most(&|it| Self::taken(it, request).0),
            remarks,
        }
    }

    fn fit(&self, route: &Route, request: Request, ideal: Request, reach: &Reach) -> f64 {
        let part = |has: f64, wished: f64| if wished > 0.0 { (has / wished).min(1.0) } else { 1.0 };
        let cores = |it: Request| f64::from(it.cores()) * f64::from(it.node_count());
        let memory = |it: Request| gib(it.memory.unwrap_or_default());
        let size = part(cores(request), cores(ideal))
            * part(memory(request), memory(ideal))
            * part(request.devices().into(), ideal.devices().into());
        let wished_time = self.job.request.time.unwrap_or_else(|| self.time_for(request.cores()));
        let time = part(request.time.unwrap_or(wished_time).as_seconds(), wished_time.as_seconds());
        let holding: Vec<_> = route.machines.iter().filter(|machine| machine.holds(request)).collect();
        let best: BTreeSet<_> = self.best(&holding).into_iter().map(|it| &it.node).collect();
        let good = reach.machines.iter().filter(|it| best.contains(&it.node)).count();
        let quality = part(good as f64, reach.machines.len() as f64);
        // Naming nodes must earn its keep, since it leaves the scheduler less choice.
        let freedom = if reach.reason.is_some() { 0.97 } else { 1.0 };
        size.cbrt() * (0.8 + 0.2 * time) * (0.8 + 0.2 * quality) * freedom
    }

    fn remarks(&self, route: &Route, request: Request, ideal: Request, reach: &Reach) -> Vec<String> {
        let is_all = |is: fn(Place) -> bool| reach.machines.iter().all(|machine| is(machine.place));
        let cores = request.cores().saturating_mul(request.node_count());
        let is_cut_short =
            self.job.request.time.is_none() && request.time < Some(self.time_for(request.cores()));
        let remarks = [
            reach.reason.map(|reason| format!("it runs only {reason}")),
            (route.max_cpus == Some(cores) && request.cores() < ideal.cores())
                .then(|| format!("your limit there is {}", counted(cores, "core"))),
            request.time.filter(|_| is_cut_short).map(|time| format!("no job there may take over {time}")),
            route.is_best_effort.then(|| "it gives way when another job wants its room".into()),
            is_all(|place| place == Place::Asleep).then(|| "a node is woken for it".into()),
            is_all(|place| matches!(place, Place::Rented(_))).then(|| "it runs on a rented instance".into()),
            is_all(|place| place == Place::Bridged).then(|| "it goes to another cluster".into()),
        ];
        remarks.into_iter().flatten().collect()
    }
}

/// Machines of one kind report slightly different amounts.
fn size_class(memory: Size) -> i32 {
    (2.0 * gib(memory).log2()).round() as i32
}
