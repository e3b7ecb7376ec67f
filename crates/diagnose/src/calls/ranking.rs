//! Weighing the findings of all processes against each other.

use std::collections::{BTreeMap, HashMap, HashSet};

use dandori_model::counted;
use dandori_model::diagnosis::{STRONG, SUSPECTS, Suspect};

use super::differences::{Finding, Sign};
use super::profile::{Path, Paths};

/// Findings below this are noise.
const FAINT: f64 = 0.02;

pub fn suspects(paths: &Paths, mut findings: Vec<Finding>) -> Vec<Suspect> {
    favour_lone_ranks(&mut findings);
    favour_ranks_that_strayed(&mut findings);
    findings.retain(|finding| finding.score >= FAINT);
    findings.sort_by(|a, b| b.score.total_cmp(&a.score));
    let mut groups: Vec<Vec<&Finding>> = Vec::new();
    let mut places = HashMap::new();
    for finding in &findings {
        let key = (finding.profile.program, finding.path, std::mem::discriminant(&finding.kind()));
        let place = *places.entry(key).or_insert_with(|| {
            groups.push(Vec::new());
            groups.len() - 1
        });
        groups[place].push(finding);
    }
    groups.iter().take(SUSPECTS).filter_map(|group| suspect(paths, group)).collect()
}

/// Ranks that were stopped in the same place were most likely waiting for one that was elsewhere.
fn favour_lone_ranks(findings: &mut [Finding]) {
    let is_stuck = |finding: &Finding| matches!(finding.sign, Sign::Unfinished { .. });
    let mut crowds: BTreeMap<Path, usize> = BTreeMap::new();
    for finding in findings.iter().filter(|finding| is_stuck(finding)) {
        *crowds.entry(finding.path).or_default() += 1;
    }
    let smallest = crowds.values().copied().min().unwrap_or(1);
    let has_crash = findings.iter().any(|finding| {
        finding.sign == Sign::Unfinished { waits_in: None }
            && !finding.profile.was_stopped
            && !finding.profile.is_partial
    });
    for finding in findings.iter_mut().filter(|finding| is_stuck(finding)) {
        let crowd = crowds.get(&finding.path).copied().unwrap_or(1);
        finding.score *= 0.6 + 0.4 * smallest as f64 / crowd as f64;
        if has_crash && finding.profile.was_stopped {
            finding.score *= 0.5;
        }
    }
}

/// A process that did nothing unusual before it ended was probably brought down by one that did.
fn favour_ranks_that_strayed(findings: &mut [Finding]) {
    let is_stray =
        |finding: &&Finding| matches!(finding.sign, Sign::New | Sign::Missing) && finding.score >= STRONG;
    let strays: HashSet<_> = findings.iter().filter(is_stray).map(|finding| finding.profile.rank).collect();
    if !strays.is_empty() {
        let others = findings.iter_mut().filter(|finding| !strays.contains(&finding.profile.rank));
        others.for_each(|finding| finding.score *= 0.7);
    }
}

fn suspect(paths: &Paths, group: &[&Finding]) -> Option<Suspect> {
    let best = group.first()?;
    let mut path: Vec<String> = paths.outwards(best.path).map(|path| paths.end(path).name.into()).collect();
    path.reverse();
    let mut ranks: Vec<_> = group.iter().filter_map(|finding| finding.profile.rank).collect();
    ranks.sort_unstable();
    ranks.dedup();
    let others = match ranks.len() {
        0 | 1 => String::new(),
        count => format!(", as on {}", counted(count as u64 - 1, "more rank")),
    };
    Some(Suspect {
        name: paths.end(best.path).name.into(),
        kind: best.kind(),
        score: best.score,
        probability: best.seen as f64 / best.peers as f64,
        rank: best.profile.rank,
        node: best.profile.node.map(String::from),
        path,
        why: format!("{}{others}.", why(paths, best)),
    })
}

fn why(paths: &Paths, finding: &Finding) -> String {
    let peers = counted(finding.peers as u64, if finding.are_siblings { "other rank" } else { "good run" });
    let usually = format!("Called in {} of {peers}", finding.seen);
    match finding.sign {
        Sign::New => format!("{usually}, but called here"),
        Sign::Missing => format!("{usually}, but not here"),
        Sign::Unreached => format!("{usually}, but the trace ends before it"),
        Sign::Recounted { usual } => {
            let times = counted(usual, "time");
            format!("Called {times} in {peers}, but {} here", finding.profile.count(finding.path))
        }
        Sign::Departed { callee, is_more } => {
            let (how, callee) = (if is_more { "more" } else { "less" }, paths.end(callee).name);
            format!("It ran, but called {callee} {how} often than in {peers}")
        }
        Sign::Unfinished { waits_in: None } => format!("{usually}; here it never returned"),
        Sign::Unfinished { waits_in: Some(call) } => {
            format!("{usually}; here it was still waiting in {}", paths.end(call).name)
        }
    }
}
