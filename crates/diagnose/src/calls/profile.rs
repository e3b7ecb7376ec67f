//! Processes in a form in which runs can be compared.

use std::collections::{BTreeMap, HashMap};

use dandori_model::calls::{DEPTH, Process, Recording};

/// A chain of calls. It has the same number in every process and run.
pub type Path = usize;

#[derive(Default)]
pub struct Paths<'a> {
    ends: Vec<End<'a>>,
    numbers: HashMap<(Option<Path>, &'a str), Path>,
}

/// The last call of a path.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub name: &'a str,
    pub caller: Option<Path>,
    pub is_library: bool,
}

/// All processes of a run that share a program and a rank.
#[derive(Default)]
pub struct Profile<'a> {
    pub program: &'a str,
    pub rank: Option<u32>,
    pub node: Option<&'a str>,
    pub is_system: bool,
    pub was_stopped: bool,
    pub is_partial: bool,
    pub has_vanished: bool,
    pub calls: HashMap<Path, Calls>,
    /// By first call.
    pub order: Vec<Path>,
}

pub struct Calls {
    /// In [`Profile::order`].
    pub place: usize,
    pub count: u64,
    pub is_open: bool,
}

impl<'a> Paths<'a> {
    pub fn profiles(&mut self, run: &'a Recording) -> Vec<Profile<'a>> {
        let mut profiles = BTreeMap::new();
        let is_telling =
            |process: &&Process| !process.contexts.is_empty() && !super::is_launcher(&process.program);
        for process in run.processes.iter().filter(is_telling) {
            let (program, rank, is_system) = (process.program.as_str(), process.rank, process.is_system);
            let node = process.node.as_deref();
            let empty = Profile { program, rank, node, is_system, ..Default::default() };
            self.add(process, profiles.entry((program, is_system, rank)).or_insert(empty));
        }
        profiles.into_values().collect()
    }

    fn add(&mut self, process: &'a Process, profile: &mut Profile) {
        profile.was_stopped |= process.was_stopped;
        profile.is_partial |= process.is_partial;
        profile.has_vanished |= process.has_vanished;
        let mut paths: Vec<Path> = Vec::new();
        for context in &process.contexts {
            let caller = context.caller.and_then(|caller| paths.get(caller as usize).copied());
            let path = *self.numbers.entry((caller, &context.name)).or_insert_with(|| {
                self.ends.push(End { name: &context.name, caller, is_library: context.is_library });
                self.ends.len() - 1
            });
            paths.push(path);
            let calls = profile.calls.entry(path).or_insert_with(|| {
                profile.order.push(path);
                Calls { place: profile.order.len() - 1, count: 0, is_open: false }
            });
            calls.count = calls.count.saturating_add(context.count);
            calls.is_open |= context.is_open;
        }
    }

    pub fn end(&self, path: Path) -> End<'a> {
        self.ends[path]
    }

    /// The path itself, and then those of its callers.
    pub fn outwards(&self, path: Path) -> impl Iterator<Item = Path> {
        std::iter::successors(Some(path), |&path| self.end(path).caller).take(DEPTH)
    }
}

impl Profile<'_> {
    pub fn is_like(&self, other: &Profile) -> bool {
        self.program == other.program && self.is_system == other.is_system
    }

    /// Rank 0 often has a part of its own, so it is the last choice for any other.
    pub fn distance(&self, other: &Profile) -> (bool, u32) {
        let (own, other) = (self.rank.unwrap_or(0), other.rank.unwrap_or(0));
        ((own == 0) != (other == 0), own.abs_diff(other))
    }

    pub fn is_open(&self, path: Path) -> bool {
        self.calls.get(&path).is_some_and(|calls| calls.is_open)
    }

    pub fn count(&self, path: Path) -> u64 {
        self.calls.get(&path).map_or(0, |calls| calls.count)
    }
}
