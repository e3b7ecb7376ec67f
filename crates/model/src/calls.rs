//! The calls that a run made, folded so that a million of them take a few kilobytes.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Invalid, Size, refuse};

/// The most that the JSON of a [`Recording`] takes.
pub const RECORDING: Size = Size::mib(8);
/// Of one recording.
pub const PROCESSES: usize = 10_000;
/// Of one process.
pub const CONTEXTS: usize = 50_000;
/// The most calls in one path.
pub const DEPTH: usize = 64;
/// The bytes of the name of a function, a program or a node.
pub const NAME: usize = 256;
/// Of one recording.
pub const NOTES: usize = 20;
/// The bytes of a note.
pub const NOTE: usize = 1000;

/// The processes of one node, or of a whole run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Recording {
    pub processes: Vec<Process>,
    /// What it lacks, as sentences.
    pub notes: Vec<String>,
}

/// One program in one process, with all its threads.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Process {
    pub node: Option<String>,
    /// Of MPI.
    pub rank: Option<u32>,
    /// The name of its file, without the folder.
    pub program: String,
    /// These are system calls, which cannot be compared with functions.
    pub is_system: bool,
    /// It was told to end, so where it stood need not be where anything went wrong.
    pub was_stopped: bool,
    /// The trace ends before the process did, or lacks some of its calls.
    pub is_partial: bool,
    /// It vanished, as by SIGKILL or `_exit`, and its innermost open calls are not known.
    pub has_vanished: bool,
    /// In the order of their first calls, so callers come first.
    pub contexts: Vec<CallContext>,
}

/// All calls of one function through one chain of callers.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CallContext {
    pub name: String,
    /// The index of its caller.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caller: Option<u32>,
    pub count: u64,
    /// The last call had not returned at the end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_open: bool,
    /// The function belongs to a shared library.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_library: bool,
}

impl Recording {
    /// Refuses one that is beyond the limits, or whose contexts are not a tree.
    pub fn check(&self) -> Result<(), Invalid> {
        if self.processes.len() > PROCESSES {
            refuse!("a recording holds at most {PROCESSES} processes");
        }
        if self.notes.len() > NOTES || self.notes.iter().any(|note| note.len() > NOTE) {
            refuse!("a recording holds at most {NOTES} notes of {NOTE} bytes");
        }
        self.processes.iter().try_for_each(Process::check)?;
        if self.size() > RECORDING {
            refuse!("a recording takes at most {RECORDING}");
        }
        Ok(())
    }

    /// Drops the latest contexts of the largest processes until the JSON takes at most `limit`.
    pub fn prune(&mut self, limit: Size) {
        let mut is_pruned = self.processes.len() > PROCESSES;
        if is_pruned {
            self.processes.sort_by_key(|process| process.rank.is_none());
            self.processes.truncate(PROCESSES);
        }
        self.notes.truncate(NOTES - 1);
        self.notes.iter_mut().for_each(|note| note.truncate(note.floor_char_boundary(NOTE)));
        let room = limit.min(RECORDING).0.saturating_sub(NOTE as u64);
        while self.size().0 > room && !self.processes.is_empty() {
            is_pruned = true;
            let most = self.processes.iter().map(|process| process.contexts.len()).max().unwrap_or(0) * 2 / 3;
            if most < 20 {
                self.processes.truncate(self.processes.len() * 2 / 3);
                continue;
            }
            for process in self.processes.iter_mut().filter(|process| process.contexts.len() > most) {
                process.contexts.truncate(most);
                process.is_partial = true;
            }
        }
        if is_pruned {
            self.notes.push("The trace was too large to keep whole, so its later calls are left out.".into());
        }
    }

    fn size(&self) -> Size {
        serde_json::to_vec(self).map_or(Size::MAX, |json| Size::of(&json))
    }
}

impl Process {
    fn check(&self) -> Result<(), Invalid> {
        if self.contexts.len() > CONTEXTS {
            refuse!("a recorded process has at most {CONTEXTS} call paths");
        }
        let functions = self.contexts.iter().map(|context| &context.name);
        if functions.chain([&self.program]).chain(&self.node).any(|name| name.len() > NAME) {
            refuse!("a name in a recording has at most {NAME} bytes");
        }
        let mut depths: Vec<usize> = Vec::new();
        for context in &self.contexts {
            match context.caller.map_or(Some(&0), |caller| depths.get(caller as usize)) {
                None => refuse!("a recorded call comes before its caller"),
                Some(&(DEPTH..)) => refuse!("recorded calls nest at most {DEPTH} deep"),
                Some(&depth) => depths.push(depth + 1),
            }
        }
        Ok(())
    }
}
