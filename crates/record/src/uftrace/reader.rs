//! Folding uftrace's data files, one for each thread, while they grow.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use dandori_diagnose::formats::{Fold, short_name};
use dandori_model::calls::Process;

use super::symbols::{Symbols, addresses};
use super::tasks::Tasks;
use crate::folder::{entries, file_name, read};
use crate::tail::{self, Tail};

/// The address that `preload.c` calls at SIGTERM.
const STOPPED: u64 = 1;
/// The one that it calls at a crash.
const CRASHED: u64 = 2;
const MAGIC: u64 = 5;

pub struct Reader {
    data: PathBuf,
    tasks: Tasks,
    tails: BTreeMap<PathBuf, Tail>,
    /// By session and process.
    images: BTreeMap<(usize, u64), Image>,
}

#[derive(Default)]
struct Image {
    fold: Fold<u64>,
    was_stopped: bool,
    has_crashed: bool,
    is_partial: bool,
}

impl Reader {
    pub fn new(own: &Path) -> Self {
        let data = own.join(super::DATA);
        Self { data, tasks: Tasks::default(), tails: BTreeMap::new(), images: BTreeMap::new() }
    }

    fn files(&self) -> impl Iterator<Item = (u64, PathBuf)> + use<> {
        entries(&self.data)
            .filter_map(|path| Some((file_name(&path).strip_suffix(".dat")?.parse().ok()?, path)))
    }

    pub fn space(&self) -> u64 {
        self.files().map(|(_, path)| tail::space(&path)).sum()
    }

    pub fn fold(&mut self) -> bool {
        let mut has_read = false;
        for (thread, path) in self.files() {
            let mut is_stale = true;
            has_read |= self.tails.entry(path.clone()).or_default().read(&path, |bytes| {
                if std::mem::take(&mut is_stale) {
                    self.tasks = Tasks::parse(&read(&self.data.join("task.txt")));
                }
                let pid = self.tasks.process(thread);
                let (records, _) = bytes.as_chunks::<16>();
                let mut records = records.iter().map(|&record| u128::from_le_bytes(record)).peekable();
                let Some(&first) = records.peek() else { return 0 };
                let Some((session, until)) = self.tasks.session(pid, first as u64) else { return 0 };
                let image = self.images.entry((session, pid)).or_default();
                let within = records.take_while(|&record| (record as u64) < until);
                within.map(|record| image.add(thread, (record >> 64) as u64)).count() * 16
            });
        }
        has_read
    }

    pub fn discard(&self) {
        self.tails.iter().for_each(|(path, tail)| tail.discard(path));
    }

    pub fn processes(&mut self) -> Vec<Process> {
        while self.fold() {}
        let mut tables = HashMap::new();
        let process = |(&(session, pid), image): (&(usize, u64), &Image)| {
            let session = self.tasks.sessions.get(session)?;
            let program = file_name(Path::new(&session.executable));
            let map = read(&self.data.join(format!("sid-{}.map", session.id)));
            let addresses = addresses(&map, &session.executable)?;
            let symbols = || Symbols::parse(&read(&self.data.join(format!("{program}.sym"))));
            let symbols = &*tables.entry(program).or_insert_with(symbols);
            let process = image.fold.process(|address| {
                addresses.contains(&address).then(|| symbols.function(address - addresses.start))?
            });
            // SIGKILL leaves no mark, and loses the innermost open calls. A call to `exit` stays open.
            let has_left = process.contexts.iter().any(|context| context.is_open && context.is_library);
            let was_killed =
                image.fold.depth(pid) > 0 && !(image.was_stopped || image.has_crashed || has_left);
            Some(Process {
                program: short_name(program),
                rank: read(&self.data.join(format!("{}.rank", session.pid))).parse().ok(),
                was_stopped: image.was_stopped || was_killed,
                is_partial: image.is_partial || process.is_partial,
                has_vanished: was_killed,
                ..process
            })
        };
        self.images.iter().filter_map(process).filter(|process| !process.contexts.is_empty()).collect()
    }

    /// The maps stay, since they say which shared memory belongs to processes that were left behind.
    pub fn remove(&self) {
        for path in entries(&self.data).filter(|path| !file_name(path).ends_with(".map")) {
            let _ = std::fs::remove_file(path);
        }
    }
}

impl Image {
    /// From the lowest bit: 2 of kind, 1 for arguments, 3 of magic, 10 of depth and 48 of address.
    fn add(&mut self, thread: u64, record: u64) {
        let (depth, address) = ((record >> 6 & 0x3ff) as usize, record >> 16);
        match record & 3 {
            _ if record >> 3 & 7 != MAGIC => self.is_partial = true,
            _ if address == STOPPED => self.was_stopped = true,
            _ if address == CRASHED => self.has_crashed = true,
            0 => {
                self.fold.unwind(thread, depth);
                // A forked child starts within calls that only its parent's file has.
                for _ in self.fold.depth(thread)..depth {
                    self.fold.enter(thread, 0);
                }
                self.fold.enter(thread, address);
            }
            1 => self.fold.unwind(thread, depth),
            2 => self.is_partial = true,
            _ => {}
        }
    }
}
