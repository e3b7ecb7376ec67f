//! What `strace -f -o FILE` writes.

use std::collections::HashMap;

use dandori_model::calls::{PROCESSES, Process};

use super::fold::{Fold, Names, short_name};

/// In the order in which they are believed.
const RANK_VARIABLES: [&str; 3] = ["\"OMPI_COMM_WORLD_RANK=", "\"PMI_RANK=", "\"PMIX_RANK="];
/// Errors that depend on timing alone.
const PASSING: [&str; 4] = ["EAGAIN", "EINTR", "ETIMEDOUT", "EINPROGRESS"];

/// Reads a trace line by line. A call that fails also counts under a name such as `openat (ENOENT)`.
#[derive(Default)]
pub struct Strace {
    names: Names,
    images: Vec<Image>,
    /// The index of each thread's image.
    threads: HashMap<u64, usize>,
    /// The start of an `execve` or `clone` whose result comes on a later line.
    pending: HashMap<u64, String>,
    /// The thread that last began to start a process or a thread, and whether it was a thread.
    creator: Option<(u64, bool)>,
}

#[derive(Default)]
struct Image {
    program: String,
    rank: Option<u32>,
    was_stopped: bool,
    fold: Fold<u32>,
}

impl Strace {
    /// Lines that are not understood are passed over.
    pub fn line(&mut self, line: &str) {
        let Some((thread, rest)) = line.split_once(' ') else { return };
        let Ok(thread) = thread.parse() else { return };
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit() || " .:".contains(c));
        let Some(image) = self.image_of(thread).and_then(|image| self.images.get_mut(image)) else { return };
        if let Some(ending) = rest.strip_prefix("+++ ") {
            image.was_stopped |= ending.contains("SIGTERM") || ending.contains("SIGKILL");
            if ending.starts_with("exited") {
                image.fold.unwind(thread, 0);
            }
            self.threads.remove(&thread);
        } else if let Some((name, _)) = rest.strip_prefix("<... ").and_then(|rest| rest.split_once(' ')) {
            let start = self.pending.remove(&thread).unwrap_or_default();
            self.finish(thread, name, &start, rest);
        } else if let Some((name, _)) = rest.split_once('(')
            && !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            image.fold.unwind(thread, 0);
            image.fold.enter(thread, self.names.number(name));
            if is_creation(name) {
                self.creator = Some((thread, rest.contains("CLONE_THREAD")));
            }
            if !rest.ends_with("<unfinished ...>") {
                self.finish(thread, name, rest, rest);
            } else if name == "execve" || is_creation(name) {
                self.pending.insert(thread, rest.into());
            }
        }
    }

    pub fn processes(&self) -> Vec<Process> {
        let process = |image: &Image| Process {
            program: image.program.clone(),
            rank: image.rank,
            was_stopped: image.was_stopped,
            is_system: true,
            ..image.fold.process(|name| Some((self.names.name(name)?, false)))
        };
        self.images.iter().filter(|image| !image.program.is_empty()).map(process).collect()
    }

    /// A child's first line may come before the result that names it.
    fn image_of(&mut self, thread: u64) -> Option<usize> {
        if !self.threads.contains_key(&thread) {
            self.create(thread, self.creator);
        }
        self.threads.get(&thread).copied()
    }

    fn create(&mut self, child: u64, creator: Option<(u64, bool)>) {
        let parent = creator.and_then(|(parent, _)| self.threads.get(&parent).copied());
        match (parent, creator) {
            (Some(image), Some((_, true))) => drop(self.threads.insert(child, image)),
            _ => {
                let parent = parent.and_then(|image| self.images.get(image));
                let (program, rank) =
                    parent.map(|image| (image.program.clone(), image.rank)).unwrap_or_default();
                self.start(child, program, rank);
            }
        }
    }

    fn start(&mut self, thread: u64, program: String, rank: Option<u32>) {
        if self.images.len() <= PROCESSES {
            self.threads.insert(thread, self.images.len());
            self.images.push(Image { program, rank, ..Default::default() });
        }
    }

    fn finish(&mut self, thread: u64, name: &str, start: &str, end: &str) {
        let Some((_, result)) = end.rsplit_once(" = ").filter(|parts| !parts.1.starts_with('?')) else {
            return;
        };
        let Some(image) = self.threads.get(&thread).and_then(|&image| self.images.get_mut(image)) else {
            return;
        };
        image.fold.unwind(thread, 0);
        let mut words = result.split(' ');
        match (words.next().and_then(|word| word.parse::<i64>().ok()), words.next()) {
            (Some(-1), Some(error)) if !PASSING.contains(&error) => {
                image.fold.enter(thread, self.names.number(&format!("{name} ({error})")));
                image.fold.leave(thread);
            }
            (Some(0), _) if name == "execve" => {
                let path = start.split('"').nth(1).unwrap_or_default();
                let rank = |variable: &&str| start.split_once(variable)?.1.split('"').next()?.parse().ok();
                let program = short_name(path.rsplit('/').next().unwrap_or_default());
                self.start(thread, program, RANK_VARIABLES.iter().find_map(rank));
            }
            (Some(child @ 1..), _) if is_creation(name) && !self.threads.contains_key(&(child as u64)) => {
                self.create(child as u64, Some((thread, start.contains("CLONE_THREAD"))));
            }
            _ => {}
        }
    }
}

fn is_creation(name: &str) -> bool {
    matches!(name, "clone" | "clone3" | "fork" | "vfork")
}
