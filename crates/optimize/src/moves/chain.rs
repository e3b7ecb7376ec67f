//! Which file a program reads after which, and when it ends.

use std::collections::{BTreeMap, VecDeque};

const MOST_FILES: usize = 1024;
const MOST_SUCCESSORS: usize = 16;
const RECENT_STEPS: usize = 64;
/// A file's counts are halved when they reach this, so that a program's new habits displace its old.
const MEMORY: f64 = 256.0;
/// Every file counts as having been followed this often by something unknown, so that little evidence says little.
pub(super) const DOUBT: f64 = 1.0;

/// The habits of one program, whose files are known by keys of type `F`. It keeps the 1,024 files that were read
/// last, and 16 successors of each.
#[derive(Debug, Clone, PartialEq)]
pub struct Chain<F> {
    states: BTreeMap<F, State<F>>,
    recent: VecDeque<(F, Option<F>)>,
    lessons: u64,
}

#[derive(Debug, Clone, PartialEq)]
struct State<F> {
    successors: Vec<(F, f64)>,
    ends: f64,
    /// It includes the counts of successors that were forgotten.
    total: f64,
    last_lesson: u64,
}

impl<F> Default for Chain<F> {
    fn default() -> Self {
        Self { states: BTreeMap::new(), recent: VecDeque::new(), lessons: 0 }
    }
}

impl<F: Ord + Clone> Chain<F> {
    /// Learns from all the reads of a run that has ended.
    pub fn learn_run(&mut self, reads: &[F]) {
        self.learn_so_far(reads);
        if let Some(last) = reads.last() {
            self.learn_step(last, None);
        }
    }

    /// Learns from the reads of a run that goes on.
    pub fn learn_so_far(&mut self, reads: &[F]) {
        reads.windows(2).for_each(|pair| self.learn_step(&pair[0], Some(&pair[1])));
    }

    /// Learns that a run read `next` after `file`, or that it ended.
    pub fn learn_step(&mut self, file: &F, next: Option<&F>) {
        if self.states.len() >= MOST_FILES && !self.states.contains_key(file) {
            let stalest = self.states.values().map(|it| it.last_lesson).min();
            self.states.retain(|_, it| Some(it.last_lesson) != stalest);
        }
        self.lessons += 1;
        let blank = || State { successors: Vec::new(), ends: 0.0, total: 0.0, last_lesson: 0 };
        let state = self.states.entry(file.clone()).or_insert_with(blank);
        state.last_lesson = self.lessons;
        state.count(next);
        self.recent.truncate(RECENT_STEPS - 1);
        self.recent.push_front((file.clone(), next.cloned()));
    }

    /// The latest steps, whatever their files: a sample of the program's ways.
    pub(super) fn recent(&self) -> &VecDeque<(F, Option<F>)> {
        &self.recent
    }

    /// How many files it knows the successors of.
    pub fn files(&self) -> usize {
        self.states.len()
    }

    /// The files that may come next, with their chances.
    pub fn successors(&self, file: &F) -> impl Iterator<Item = (&F, f64)> {
        let state = self.states.get(file).into_iter();
        state.flat_map(|it| it.successors.iter().map(|(next, count)| (next, count / (it.total + DOUBT))))
    }

    /// The chance that the run ends after this file. What this and the successors leave of 1 is unknown.
    pub fn chance_of_end(&self, file: &F) -> f64 {
        self.states.get(file).map_or(0.0, |it| it.ends / (it.total + DOUBT))
    }
}

impl<F: Eq + Clone> State<F> {
    fn count(&mut self, next: Option<&F>) {
        if self.total >= MEMORY {
            let successors = self.successors.iter_mut().map(|it| &mut it.1);
            successors.chain([&mut self.ends, &mut self.total]).for_each(|count| *count /= 2.0);
        }
        self.total += 1.0;
        let Some(next) = next else { return self.ends += 1.0 };
        if let Some(known) = self.successors.iter_mut().find(|it| it.0 == *next) {
            known.1 += 1.0;
        } else {
            self.successors.sort_by(|a, b| b.1.total_cmp(&a.1));
            self.successors.truncate(MOST_SUCCESSORS - 1);
            self.successors.push((next.clone(), 1.0));
        }
    }
}
