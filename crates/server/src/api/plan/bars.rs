//! The bars of what has ended and of what has yet to start, with an array's tasks merged.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use dandori_model::plan::{Bar, Plan, Tense};
use dandori_model::{JobId, NodeId, Span};
use dandori_schedule::Stint;
use dandori_store::Reader;
use dandori_store::usage::{Place, Ran};

use crate::api::Caller;
use crate::failure::Result;

/// How far back ended runs are shown.
const PAST: Span = Span::seconds(2 * 86_400);
/// A task that starts this soon after another of its array has ended took its place.
const HANDOVER: Span = Span::seconds(1);
/// Tasks on many nodes at once make a bar on each.
const MOST_PLANNED: usize = 2000;

/// `rows` has the place of each node in the plan.
pub fn add_planned(
    plan: &mut Plan,
    stints: &[Stint],
    rows: &HashMap<NodeId, usize>,
    labels: &HashMap<JobId, (Option<String>, String)>,
) {
    let bar = |&Stint { job, node, cpus, start, end }: &Stint| {
        let (&row, (name, user)) = (rows.get(&node)?, labels.get(&job)?.clone());
        Some((row, Bar { job, name, user, tense: Tense::Planned, tasks: 1, cpus, start, end }))
    };
    let mut bars = stints.iter().filter_map(bar);
    add(plan, bars.by_ref().take(MOST_PLANNED).collect());
    plan.cut_at = bars.next().map(|(_, bar)| bar.start).or(plan.cut_at);
}

/// A job that was purged has no bars.
pub fn add_ended(plan: &mut Plan, reader: &Reader, caller: &Caller) -> Result<()> {
    let mut runs = reader.last_runs(Plan::PAST_RUNS)?;
    let oldest = runs.iter().map(|run| run.ended).min().filter(|_| runs.len() == Plan::PAST_RUNS);
    plan.past_from = oldest.unwrap_or_default().max(plan.made - PAST);
    // One that ended after the engine was asked has its bar already.
    runs.retain(|run| (plan.past_from..plan.made).contains(&run.ended));
    runs.sort_by_key(|run| run.started);
    let mut names = HashMap::new();
    for (job, user) in runs.iter().map(|run| (run.job, &run.user)).collect::<BTreeSet<_>>() {
        let is_open = caller.is_admin || caller.user == *user;
        names.extend(
            reader.job_name(job)?.map(|(name, is_named)| (job, (is_named || is_open).then_some(name))),
        );
    }
    let rows: HashMap<_, _> = plan.nodes.iter().map(|node| &node.name).zip(0..).collect();
    let bar = |(run, place): (&Ran, &Place)| {
        let (&row, name) = (rows.get(&place.node)?, names.get(&run.job)?.clone());
        let (job, user, start, end) = (run.job, run.user.clone(), run.started, Some(run.ended));
        Some((row, Bar { job, name, user, tense: Tense::Ended, tasks: 1, cpus: place.cpus, start, end }))
    };
    let places = runs.iter().flat_map(|run| run.places.iter().map(move |place| (run, place)));
    let bars = places.filter_map(bar).collect();
    add(plan, bars);
    Ok(())
}

/// Each bar has its row, and they are in the order of their starts.
fn add(plan: &mut Plan, bars: Vec<(usize, Bar)>) {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for (row, bar) in bars {
        groups.entry((row, bar.job)).or_default().push(bar);
    }
    for ((row, _), bars) in groups {
        plan.nodes[row].bars.extend(side_by_side(end_to_end(bars)));
    }
}

fn end_to_end(bars: Vec<Bar>) -> Vec<Bar> {
    let mut lanes: Vec<Bar> = Vec::new();
    for bar in bars {
        let leads_to_it = |lane: &&mut Bar| {
            lane.cpus == bar.cpus && lane.end.is_some_and(|end| (end..=end + HANDOVER).contains(&bar.start))
        };
        match lanes.iter_mut().find(leads_to_it) {
            Some(lane) => (lane.tasks, lane.end) = (lane.tasks + 1, bar.end),
            None => lanes.push(bar),
        }
    }
    lanes
}

fn side_by_side(mut bars: Vec<Bar>) -> Vec<Bar> {
    bars.sort_by_key(|bar| (bar.start, bar.end));
    bars.dedup_by(|bar, kept| {
        let is_beside = (bar.start, bar.end) == (kept.start, kept.end);
        if is_beside {
            (kept.tasks, kept.cpus) = (kept.tasks + bar.tasks, kept.cpus.saturating_add(bar.cpus));
        }
        is_beside
    });
    bars
}
