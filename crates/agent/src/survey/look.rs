//! What was seen of the outside over some time.

use std::collections::BTreeMap;

/// A process that uses less of a core than this is one of the many that only tick over.
const BUSY: f32 = 0.05;
const MOST_NAMES: usize = 12;
/// Bounds the memory that a step takes on a machine that makes up names without end.
const MOST_TRACKED: usize = 1000;

#[derive(Debug, Clone, Default)]
pub struct Look {
    pub seconds: f32,
    /// How many CPUs were watched.
    pub cores: usize,
    /// CPU seconds. Rounding can make it a little negative, which a longer sum evens out.
    pub used: f32,
    /// CPU seconds of the agent and its tasks.
    pub own: f32,
    pub processes: BTreeMap<String, Presence>,
}

/// The outside processes of one name.
#[derive(Debug, Clone, Copy, Default)]
pub struct Presence {
    /// CPU seconds.
    pub used: f32,
    /// When the latest started, in ticks since boot, if it is new enough to count while it is quiet.
    pub appeared: Option<u64>,
}

impl Look {
    /// In cores.
    pub fn load(&self) -> f32 {
        (self.used / self.seconds).max(0.0).min(self.cores as f32)
    }

    pub fn note(&mut self, name: &str, presence: Presence) {
        if let Some(known) = self.processes.get_mut(name) {
            known.used += presence.used;
            known.appeared = known.appeared.max(presence.appeared);
        } else if self.processes.len() < MOST_TRACKED {
            self.processes.insert(name.into(), presence);
        }
    }

    pub fn extend(&mut self, later: &Self) {
        self.seconds += later.seconds;
        self.used += later.used;
        self.cores = later.cores;
        for (name, &presence) in &later.processes {
            self.note(name, presence);
        }
    }

    /// The busy ones, busiest first, and then the newest of the quiet ones.
    pub fn names(&self) -> Vec<String> {
        // A single tick of the kernel's clock says nothing, however short the look.
        let least = (BUSY * self.seconds).max(0.015);
        let rank =
            |it: &Presence| (if it.used >= least { (it.used * 1000.0) as u64 } else { 0 }, it.appeared);
        let mut ranked: Vec<_> = self.processes.iter().map(|(name, it)| (rank(it), name)).collect();
        ranked.retain(|(rank, _)| *rank != (0, None));
        ranked.sort_unstable();
        ranked.into_iter().rev().take(MOST_NAMES).map(|(_, name)| name.clone()).collect()
    }

    pub fn names_using(&self, cores: f32) -> impl Iterator<Item = &String> {
        self.processes.iter().filter(move |(_, it)| it.used >= cores * self.seconds).map(|(name, _)| name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn busy_processes_come_before_new_ones_and_old_quiet_ones_are_left_out() {
        let mut look = Look { seconds: 10.0, ..Look::default() };
        let seen = [
            ("cron", 0.1, None),
            ("cc", 2.0, None),
            ("ld", 3.0, None),
            ("cc", 2.0, None),
            ("vi", 0.0, Some(7)),
        ];
        for (name, used, appeared) in seen {
            look.note(name, Presence { used, appeared });
        }
        assert_eq!(look.names(), ["cc", "ld", "vi"]);
    }
}
