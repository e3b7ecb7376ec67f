//! What has happened, so that a run in which little was tried cannot pass for a good one.

use std::collections::BTreeMap;
use std::fmt;

pub const STORIES: &str = "stories played";
pub const STEPS: &str = "steps";
pub const COMMITS: &str = "commits";
pub const JOBS: &str = "jobs";
pub const PROGRAMS: &str = "programs started";
pub const GANGS: &str = "of those, on several nodes";
pub const BRIDGED: &str = "of those, behind a bridge";
pub const HELD_AHEAD: &str = "tasks sent to be held ahead";
pub const EVICTIONS: &str = "evictions";
pub const LOSSES: &str = "attempts lost with a node";
pub const FOUND: &str = "lost attempts that were found again";
pub const LOST: &str = "messages lost";
pub const REPEATED: &str = "messages repeated";
pub const LATE: &str = "messages that came late";
pub const PARTITIONS: &str = "partitions";
pub const CRASHES_BEFORE: &str = "server crashes before a commit";
pub const CRASHES_AFTER: &str = "server crashes after a commit";
pub const AGENT_CRASHES: &str = "agent crashes";
pub const REBOOTS: &str = "reboots";
pub const CLOCK_JUMPS: &str = "clock jumps";

pub const ALL: [&str; 20] = [
    STORIES,
    STEPS,
    COMMITS,
    JOBS,
    PROGRAMS,
    GANGS,
    BRIDGED,
    HELD_AHEAD,
    EVICTIONS,
    LOSSES,
    FOUND,
    LOST,
    REPEATED,
    LATE,
    PARTITIONS,
    CRASHES_BEFORE,
    CRASHES_AFTER,
    AGENT_CRASHES,
    REBOOTS,
    CLOCK_JUMPS,
];

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Tally(BTreeMap<&'static str, u64>);

impl Tally {
    pub fn count(&mut self, what: &'static str) {
        *self.0.entry(what).or_default() += 1;
    }

    pub fn of(&self, what: &str) -> u64 {
        self.0.get(what).copied().unwrap_or(0)
    }

    pub fn add(&mut self, other: &Self) {
        other.0.iter().for_each(|(what, count)| *self.0.entry(what).or_default() += count);
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        ALL.iter().try_for_each(|what| writeln!(f, "{:>12} {what}", self.of(what)))
    }
}
