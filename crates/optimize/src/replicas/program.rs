//! The 0-1 program. It has a variable for each cluster and each set of sites that it could be at, of which exactly
//! one is chosen, and a row for each limit on storage.
//!
//! A small case is given whole. Of a large one, the solver gets the clusters at the margin, where greed goes wrong,
//! and for each the sets that differ from the greedy one in one site.

use microlp::{ComparisonOp, OptimizationDirection, Problem, SolveOptions, Variable};

use super::model::{Cost, Model, Room};
use super::sites::Sites;

const MOST_CLUSTERS: usize = 48;
/// Up to so many sites, every set of them is tried.
const FEW_SITES: usize = 5;
/// A limit on time would make the plan depend on the machine.
const MOST_NODES: u64 = 2000;

struct Choice {
    cluster: usize,
    sites: Sites,
    cost: Cost,
}

/// A placement at least as good as `start`, and whether it is proved to be the best of all.
pub(super) fn improve(model: &Model, mut start: Vec<Sites>) -> (Vec<Sites>, bool) {
    let (core, whole) = core(model, &start);
    let mut proved = whole && model.situation.sites() <= FEW_SITES;
    if core.is_empty() {
        return (start, proved);
    }
    // Copies and seconds are solved for in turn, as no one weight between them would be numerically safe.
    let is_short = core.iter().any(|&cluster| model.cost(cluster, start[cluster]).missing > 0);
    for goal in [Goal::Copies, Goal::Seconds].into_iter().skip(usize::from(!is_short)) {
        let answer = solve(model, &start, &core, goal).filter(|it| is_sound(model, &it.0, &start));
        proved &= answer.as_ref().is_some_and(|it| it.1);
        if let Some((placement, _)) = answer.filter(|it| model.total(&it.0).beats(model.total(&start))) {
            start = placement;
        }
    }
    (start, proved)
}

/// The solver works within tolerances, so its answer is checked in whole bytes.
fn is_sound(model: &Model, placement: &[Sites], start: &[Sites]) -> bool {
    placement.iter().enumerate().all(|(cluster, &sites)| model.is_safe(cluster, sites))
        && Room::left_by(model, placement).is_within(&Room::left_by(model, start))
}

/// The clusters to solve for, and whether they are all that matter. Otherwise they are those that would gain most
/// for each byte from another replica, and those that would lose least with one fewer.
fn core(model: &Model, placement: &[Sites]) -> (Vec<usize>, bool) {
    let matters = |&cluster: &usize| {
        let cost = model.cost(cluster, placement[cluster]);
        cost.missing > 0 || cost.seconds > 0.0 || !placement[cluster].is_empty()
    };
    let all = Vec::from_iter((0..placement.len()).filter(matters));
    if all.len() <= MOST_CLUSTERS {
        return (all, true);
    }
    let (mut wanting, mut holding) = (Vec::new(), Vec::new());
    for cluster in all {
        let (sites, now) = (placement[cluster], model.cost(cluster, placement[cluster]));
        for site in 0..model.situation.sites() {
            let (other, bytes) = (toggled(sites, site), model.bytes(cluster, site));
            if bytes == 0 || bytes > model.situation.capacities[site] || !model.is_safe(cluster, other) {
                continue;
            }
            let then = model.cost(cluster, other);
            let change =
                (then.missing.cmp(&now.missing), (then.seconds - now.seconds) / bytes as f64, cluster);
            if sites.has(site) {
                holding.push(change);
            } else if then.beats(now) {
                wanting.push(change);
            }
        }
    }
    let mut core = Vec::new();
    for (mut changes, most) in [(wanting, MOST_CLUSTERS / 2), (holding, MOST_CLUSTERS)] {
        changes.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        for (_, _, cluster) in changes {
            if core.len() < most && !core.contains(&cluster) {
                core.push(cluster);
            }
        }
    }
    (core, false)
}

fn toggled(sites: Sites, site: usize) -> Sites {
    if sites.has(site) { sites.without(site) } else { sites.with(site) }
}

/// Leaves out sets that cannot fit, and those that would be no worse with a site fewer.
fn choices(model: &Model, cluster: usize, start: Sites, room: &Room) -> Vec<Choice> {
    let count = model.situation.sites();
    let others = match count {
        ..=FEW_SITES => Vec::from_iter(Sites::subsets(count)),
        _ => Vec::from_iter((0..count).map(|site| toggled(start, site))),
    };
    let choice = |sites| Choice { cluster, sites, cost: model.cost(cluster, sites) };
    let is_lean = |it: &Choice| {
        let mut fewer = it.sites.iter().map(|site| it.sites.without(site));
        fewer.all(|sites| !model.is_safe(cluster, sites) || it.cost.beats(model.cost(cluster, sites)))
    };
    let fits = |sites: Sites| sites.iter().all(|site| room.fits(site, model.bytes(cluster, site)));
    let possible = others.into_iter().filter(|&it| it != start && model.is_safe(cluster, it) && fits(it));
    [choice(start)].into_iter().chain(possible.map(choice).filter(is_lean)).collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Goal {
    Copies,
    /// With no more copies missing than at the start.
    Seconds,
}

fn solve(model: &Model, start: &[Sites], core: &[usize], goal: Goal) -> Option<(Vec<Sites>, bool)> {
    // Last copies may exceed a limit. That is allowed for as far as the start does it.
    let mut room = Room::left_by(model, start);
    room.sites.iter_mut().chain([&mut room.budget]).for_each(|free| *free = (*free).max(0));
    for &cluster in core {
        start[cluster].iter().for_each(|site| room.free(site, model.bytes(cluster, site)));
    }
    let groups = Vec::from_iter(core.iter().map(|&cluster| choices(model, cluster, start[cluster], &room)));
    if groups.iter().all(|group| group.len() == 1) {
        return Some((start.to_vec(), true));
    }
    let change = |it: &Choice, from: &Choice| match goal {
        Goal::Copies => it.cost.missing as f64 - from.cost.missing as f64,
        Goal::Seconds => it.cost.seconds - from.cost.seconds,
    };
    let changes = groups.iter().flat_map(|group| group.iter().map(|it| change(it, &group[0]).abs()));
    // The solver's tolerances are absolute, so the largest change is put well above them.
    let unit = changes.fold(f64::MIN_POSITIVE, f64::max) / 1e4;

    let mut problem = Problem::new(OptimizationDirection::Minimize);
    let mut columns: Vec<(Variable, &Choice)> = Vec::new();
    for group in &groups {
        let first = columns.len();
        columns.extend(group.iter().map(|it| (problem.add_binary_var(change(it, &group[0]) / unit), it)));
        problem.add_constraint(columns[first..].iter().map(|it| (it.0, 1.0)), ComparisonOp::Eq, 1.0);
    }
    let mut limit = |most: f64, amount: &dyn Fn(&Choice) -> f64| {
        let terms = Vec::from_iter(columns.iter().map(|it| (it.0, amount(it.1))).filter(|it| it.1 > 0.0));
        if terms.iter().map(|it| it.1).sum::<f64>() > most {
            let unit = terms.iter().map(|it| it.1).fold(1.0, f64::max);
            problem.add_constraint(terms.iter().map(|it| (it.0, it.1 / unit)), ComparisonOp::Le, most / unit);
        }
    };
    let bytes =
        |it: &Choice, site| if it.sites.has(site) { model.bytes(it.cluster, site) as f64 } else { 0.0 };
    for (site, &free) in room.sites.iter().enumerate() {
        limit(free as f64, &|it| bytes(it, site));
    }
    limit(room.budget as f64, &|it| it.sites.iter().map(|site| bytes(it, site)).sum());
    if goal == Goal::Seconds {
        limit(groups.iter().map(|group| group[0].cost.missing as f64).sum(), &|it| it.cost.missing as f64);
    }

    let mut options = SolveOptions::default();
    options.node_limit = Some(MOST_NODES);
    options.warm_start =
        Some(columns.iter().map(|it| (it.0, f64::from(it.1.sites == start[it.1.cluster]))).collect());
    let outcome = problem.solve_with(options).ok()?;
    let (solution, mut placement) = (outcome.solution()?, start.to_vec());
    for (_, choice) in columns.iter().filter(|it| solution.var_value(it.0) > 0.5) {
        placement[choice.cluster] = choice.sites;
    }
    Some((placement, outcome.is_optimal()))
}
