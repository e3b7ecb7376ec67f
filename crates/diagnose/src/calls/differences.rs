//! Where one process departs from its peers.

use std::collections::{BTreeMap, HashMap, HashSet};

use dandori_model::diagnosis::SuspectKind;

use super::profile::{Path, Paths, Profile};

/// Each difference counts for this much of the one before it, which may have caused it.
const LATER: f64 = 0.8;
/// Counts change with the input, so a changed count alone is never a strong suspect.
const RECOUNTED: f64 = 0.45;
/// For a call that is missing because the process ended before it was due.
const UNREACHED: f64 = 0.15;
/// A branch that a loop takes less than once in this many rounds may be absent from a run by chance.
const RARE: u64 = 50;
/// Of one process.
const KEPT: usize = 30;

pub struct Finding<'a> {
    pub profile: &'a Profile<'a>,
    pub path: Path,
    pub sign: Sign,
    pub score: f64,
    /// How many of the peers make the call, and how many there are.
    pub seen: usize,
    pub peers: usize,
    pub are_siblings: bool,
    /// Where it falls among the first calls of the process.
    place: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Sign {
    New,
    Missing,
    Unreached,
    /// The function that made the first call that differs, or left it out.
    Departed {
        callee: Path,
        is_more: bool,
    },
    Recounted {
        usual: u64,
    },
    /// `waits_in` is the call in which it waited for another process.
    Unfinished {
        waits_in: Option<Path>,
    },
}

impl Finding<'_> {
    pub fn kind(&self) -> SuspectKind {
        match self.sign {
            Sign::Recounted { usual } if self.profile.count(self.path) < usual => SuspectKind::MissingCall,
            Sign::New | Sign::Recounted { .. } => SuspectKind::NewCall,
            Sign::Missing | Sign::Unreached => SuspectKind::MissingCall,
            Sign::Departed { .. } => SuspectKind::Caller,
            Sign::Unfinished { .. } => SuspectKind::UnfinishedCall,
        }
    }
}

/// What the peers do on one path.
#[derive(Default)]
struct Habit {
    seen: usize,
    open: usize,
    /// The place in the bad process after which the call was due.
    due: usize,
}

struct Comparison<'a, 'b> {
    paths: &'b Paths<'b>,
    bad: &'a Profile<'a>,
    peers: &'b [&'b Profile<'b>],
    are_siblings: bool,
    is_laggard: bool,
    habits: BTreeMap<Path, Habit>,
}

pub fn differences<'a>(
    paths: &Paths,
    bad: &'a Profile<'a>,
    peers: &[&Profile],
    are_siblings: bool,
    is_laggard: bool,
) -> Vec<Finding<'a>> {
    if peers.is_empty() {
        return Vec::new();
    }
    let comparison = Comparison { paths, bad, peers, are_siblings, is_laggard, habits: habits(bad, peers) };
    let mut findings = comparison.presences();
    findings.extend(comparison.counts());
    findings.sort_by_key(|finding| (finding.place, finding.sign != Sign::New));
    let mut weight = 1.0;
    for finding in &mut findings {
        let doubt = 1.0 - (1.0 - LATER) * finding.score;
        finding.score *= weight;
        weight *= doubt;
    }
    let unfinished = comparison.unfinished();
    let departure = comparison.departure(&findings);
    findings.extend(departure.filter(|found| unfinished.iter().all(|open| open.path != found.path)));
    findings.extend(unfinished);
    // Rank 0 is expected to differ from the others.
    let likeness = if are_siblings && bad.rank == Some(0) { 0.5 } else { 1.0 };
    let certainty = 1.0 - 0.7 / (1 + peers.len()) as f64;
    for finding in &mut findings {
        finding.score *=
            certainty * if finding.kind() == SuspectKind::UnfinishedCall { 1.0 } else { likeness };
    }
    findings.sort_by(|a, b| b.score.total_cmp(&a.score));
    findings.truncate(KEPT);
    findings
}

fn habits(bad: &Profile, peers: &[&Profile]) -> BTreeMap<Path, Habit> {
    let mut habits: BTreeMap<Path, Habit> = BTreeMap::new();
    for peer in peers {
        let mut due = 0;
        for &path in &peer.order {
            due = bad.calls.get(&path).map_or(due, |calls| calls.place + 1);
            let habit = habits.entry(path).or_default();
            habit.seen += 1;
            habit.open += usize::from(peer.is_open(path));
            habit.due = habit.due.max(due);
        }
    }
    habits
}

impl<'a> Comparison<'a, '_> {
    fn seen(&self, path: Path) -> usize {
        self.habits.get(&path).map_or(0, |habit| habit.seen)
    }

    fn share(&self, path: Path) -> f64 {
        self.seen(path) as f64 / self.peers.len() as f64
    }

    fn finding(&self, path: Path, sign: Sign, score: f64, place: usize) -> Finding<'a> {
        let (seen, peers, are_siblings) = (self.seen(path), self.peers.len(), self.are_siblings);
        Finding { profile: self.bad, path, sign, score, seen, peers, are_siblings, place }
    }

    /// Whether a call is made is decided in its caller, so the fault is about as likely to lie there.
    fn departure(&self, findings: &[Finding]) -> Option<Finding<'a>> {
        let differences = findings.iter().filter(|finding| finding.sign != Sign::Unreached);
        let first = differences.rev().max_by(|a, b| a.score.total_cmp(&b.score))?;
        let sign = Sign::Departed { callee: first.path, is_more: first.kind() == SuspectKind::NewCall };
        let caller =
            self.paths.outwards(first.path).skip(1).find(|&path| !self.paths.end(path).is_library)?;
        Some(self.finding(caller, sign, first.score * 0.95, first.place))
    }

    /// For each caller, the most that it made one call whose count depends on the input.
    fn loops(&self) -> HashMap<Option<Path>, u64> {
        let mut loops = HashMap::new();
        for &path in &self.bad.order {
            if self.peers.windows(2).any(|pair| pair[0].count(path) != pair[1].count(path)) {
                let most = loops.entry(self.paths.end(path).caller).or_default();
                *most = self.bad.count(path).max(*most);
            }
        }
        loops
    }

    /// The tops of the subtrees that appeared or went missing.
    fn presences(&self) -> Vec<Finding<'a>> {
        let caller = |path| self.paths.end(path).caller;
        let varying = self.habits.iter().filter(|(_, habit)| habit.seen < self.peers.len());
        let fickle: HashSet<_> = varying.map(|(&path, _)| caller(path)).collect();
        // A caller whose calls vary among the peers may well vary in one more way.
        let loops = self.loops();
        let is_rare = |path| {
            let most = self.peers.iter().map(|peer| peer.count(path)).fold(self.bad.count(path), u64::max);
            !self.bad.is_open(path) && loops.get(&caller(path)).is_some_and(|rounds| most <= rounds / RARE)
        };
        let trust = |path| if fickle.contains(&caller(path)) || is_rare(path) { 0.5 } else { 1.0 };
        let mut findings = Vec::new();
        for (place, &path) in self.bad.order.iter().enumerate() {
            let is_top = caller(path).is_none_or(|caller| self.seen(caller) > self.seen(path));
            if is_top && self.share(path) < 0.5 {
                let is_sure = self.peers.iter().any(|peer| !peer.is_partial);
                let score = (1.0 - self.share(path)).powi(4) * trust(path) * if is_sure { 1.0 } else { 0.4 };
                findings.push(self.finding(path, Sign::New, score, place));
            }
        }
        let was_cut = self.bad.was_stopped || self.bad.calls.values().any(|calls| calls.is_open);
        let has = |path| self.bad.calls.contains_key(&path);
        let reached =
            self.bad.order.iter().rposition(|&path| self.seen(path) > 0).map_or(0, |place| place + 1);
        for (&path, habit) in &self.habits {
            if has(path) || !caller(path).is_none_or(has) || self.share(path) <= 0.5 {
                continue;
            }
            let could_come =
                self.bad.is_partial || caller(path).map_or(was_cut, |caller| self.bad.is_open(caller));
            let score = self.share(path).powi(4) * trust(path);
            findings.push(if could_come && habit.due >= reached {
                self.finding(path, Sign::Unreached, score * UNREACHED, usize::MAX)
            } else {
                self.finding(path, Sign::Missing, score, habit.due)
            });
        }
        findings
    }

    /// Calls that every peer makes equally often, in a caller that ran as often as usual.
    fn counts(&self) -> Vec<Finding<'a>> {
        let steady = |path| {
            let usual = self.peers.first()?.count(path);
            (usual > 0 && self.peers.iter().all(|peer| peer.count(path) == usual)).then_some(usual)
        };
        let finding = |(place, &path): (usize, &Path)| {
            let usual = steady(path).filter(|&usual| usual != self.bad.count(path))?;
            let caller = self.paths.end(path).caller;
            let is_top = caller.is_none_or(|caller| steady(caller) == Some(self.bad.count(caller)));
            let could_come = self.bad.is_partial || caller.is_none_or(|caller| self.bad.is_open(caller));
            (is_top && !(could_come && self.bad.count(path) < usual))
                .then(|| self.finding(path, Sign::Recounted { usual }, RECOUNTED, place))
        };
        self.bad.order.iter().enumerate().filter_map(finding).collect()
    }

    /// For each stack that was left open, the innermost function of the program that the peers finish.
    fn unfinished(&self) -> Vec<Finding<'a>> {
        let open = || self.bad.order.iter().copied().filter(|&path| self.bad.is_open(path));
        let callers: HashSet<_> = open().filter_map(|path| self.paths.end(path).caller).collect();
        let finding = |innermost: Path| {
            let waits_in = self.paths.outwards(innermost).find(|&path| is_wait(self.paths.end(path).name));
            let is_own =
                |&path: &Path| !self.paths.end(path).is_library && !is_wait(self.paths.end(path).name);
            let own = || self.paths.outwards(innermost).filter(is_own);
            let path = own().find(|&path| self.seen(path) > 0).or(own().next()).unwrap_or(innermost);
            let open = self.habits.get(&path).map_or(0, |habit| habit.open);
            let rarity = 1.0 - open as f64 / self.peers.len() as f64;
            let weight = match (waits_in, self.bad.is_partial || (self.bad.has_vanished && !self.is_laggard))
            {
                (None, false) => 0.95,
                _ => 0.4,
            };
            let score = weight * rarity * if self.are_siblings { 1.0 } else { rarity.powi(3) };
            (score > 0.0).then(|| self.finding(path, Sign::Unfinished { waits_in }, score, usize::MAX))
        };
        open().filter(|path| !callers.contains(path)).filter_map(finding).collect()
    }
}

/// Whether a call lasts for as long as another process or thread takes.
fn is_wait(name: &str) -> bool {
    let is_mpi = ["MPI_", "PMPI_", "mpi_"].iter().any(|prefix| name.starts_with(prefix));
    (is_mpi && !name.to_ascii_lowercase().contains("abort"))
        || matches!(name, "wait" | "waitpid" | "wait4" | "waitid" | "pthread_join" | "epoll_wait" | "poll")
}
