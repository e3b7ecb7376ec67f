//! Ranking the calls in which a bad run differs from good ones.
//!
//! After Maruyama and Matsuoka, "Model-based fault localization", 2008.

mod differences;
mod profile;
mod ranking;

use dandori_model::calls::Recording;
use dandori_model::diagnosis::Suspect;

use differences::differences;
use profile::{Paths, Profile};

/// Programs that only start others. What they call says nothing about the job.
pub const LAUNCHERS: &[&str] = &[
    "sh",
    "bash",
    "dash",
    "zsh",
    "ksh",
    "csh",
    "tcsh",
    "env",
    "time",
    "timeout",
    "nice",
    "nohup",
    "taskset",
    "numactl",
    "stdbuf",
    "ssh",
    "srun",
    "mpirun",
    "mpiexec",
    "orterun",
    "orted",
    "prterun",
    "prted",
    "hydra_pmi_proxy",
    "dandori",
    "uftrace",
    "strace",
];
/// Of the other ranks, this many nearest ones stand in for good runs.
const SIBLINGS: usize = 32;

/// The likeliest causes first. Without `good` runs, each rank is compared with the others.
pub fn compare(bad: &Recording, good: &[Recording]) -> Vec<Suspect> {
    let mut paths = Paths::default();
    let bad = paths.profiles(bad);
    let good: Vec<_> = good.iter().map(|run| paths.profiles(run)).collect();
    let mut findings = Vec::new();
    let laggard = laggard(&bad, &good);
    for (place, profile) in bad.iter().enumerate() {
        let mut peers: Vec<_> = good.iter().filter_map(|run| counterpart(profile, &bad, run)).collect();
        let are_siblings = peers.is_empty();
        if are_siblings {
            peers = bad.iter().filter(|other| other.is_like(profile) && other.rank != profile.rank).collect();
            peers.sort_by_key(|other| other.distance(profile));
            peers.truncate(SIBLINGS);
        }
        findings.extend(differences(&paths, profile, &peers, are_siblings, laggard == Some(place)));
    }
    ranking::suspects(&paths, findings)
}

/// The one rank that has come least far, if there is one. Ranks that are killed look like one that gives up, but they
/// went on until they needed it.
fn laggard(bad: &[Profile], good: &[Vec<Profile>]) -> Option<usize> {
    let progress = |(place, profile): (usize, &Profile)| {
        let peer = counterpart(profile, bad, good.first()?).filter(|_| profile.rank.is_some())?;
        Some((peer.order.iter().filter(|path| profile.calls.contains_key(path)).count(), place))
    };
    let mut ranks = Vec::from_iter(bad.iter().enumerate().filter_map(progress));
    ranks.sort_unstable();
    match ranks[..] {
        [(least, place), (next, _), ..] if least < next => Some(place),
        _ => None,
    }
}

/// The process of a good run that has the same part to play.
fn counterpart<'a>(profile: &Profile, bad: &[Profile], run: &'a [Profile<'a>]) -> Option<&'a Profile<'a>> {
    let alike = run.iter().filter(|other| other.is_like(profile)).min_by_key(|other| other.distance(profile));
    // A program may have been renamed, and an imported trace may not name it.
    let has_one_program = |run: &[Profile]| run.windows(2).all(|pair| pair[0].program == pair[1].program);
    alike.or_else(|| {
        let others = run.iter().filter(|other| other.is_system == profile.is_system);
        others
            .min_by_key(|other| other.distance(profile))
            .filter(|_| has_one_program(bad) && has_one_program(run))
    })
}

/// Whether it is one of [`LAUNCHERS`], or a flavour such as `mpirun.mpich`.
pub fn is_launcher(program: &str) -> bool {
    LAUNCHERS.contains(&program) || program.starts_with("mpirun.") || program.starts_with("mpiexec.")
}
