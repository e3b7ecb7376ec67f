//! Watches what the node can offer: its health, its GPUs and whether its owner lends it.
//!
//! Each matter has a thread of its own, so that a slow command or a hung disk holds up no other. A matter that the
//! owner has not asked for, or that the machine does not have, has none.

mod address;
pub(crate) mod command;
mod disk;
mod gpus;
mod hours;
mod lending;
mod presence;
mod watts;

use std::collections::BTreeSet;
use std::io;
use std::path::PathBuf;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use dandori_model::power::Lan;
use dandori_model::wire::{Traits, Withheld};
use dandori_model::{Devices, Gpu, Labels, Size, Span};

use self::address::Finder;
pub(crate) use self::address::{is_on_loopback, is_this_machine};
use self::command::SiteCommand;
use self::gpus::Gpus;
pub use self::hours::Hours;
use self::lending::Lender;
pub use self::lending::Lending;
use self::watts::Wattmeter;
use crate::KEEPER_ARGUMENT;
use crate::inbox::detach;
use crate::neighbourhood::Peering;
use crate::procfs::{self, Process};
use crate::sleep::Sleeping;

const DISK_PAUSE: Duration = Duration::from_secs(5);
const GPU_PAUSE: Duration = Duration::from_secs(2);
const ADDRESS_PAUSE: Duration = Duration::from_secs(60);
const WATTS_PAUSE: Duration = Duration::from_secs(10);

/// What the node's owner has set.
#[derive(Debug, Clone, Default)]
pub struct Terms {
    /// An agent without root takes other accounts' jobs too, and runs them as itself.
    pub share: bool,
    /// Where staged jobs run and their inputs are cached.
    pub scratch: Option<PathBuf>,
    /// Folders that are declared to be the same here as wherever jobs are submitted.
    pub shared_folders: Vec<PathBuf>,
    /// They stand over the built-in ones.
    pub labels: Labels,
    /// Exactly these are offered, found or not. `None` offers all that are found.
    pub gpu_devices: Option<Devices>,
    pub users: Option<BTreeSet<String>>,
    pub address: Option<String>,
    pub min_free_disk: Option<Size>,
    pub health: Option<HealthCheck>,
    pub lending: Lending,
    /// Set if the machine may sleep.
    pub sleeping: Option<Sleeping>,
    /// It prints what the machine draws.
    pub watts_command: Option<String>,
    /// Of each account.
    pub cache_size: Option<Size>,
    /// Of each user's conda environments.
    pub image_size: Option<Size>,
    pub peering: Peering,
}

/// A command of the site's, which fails while the node should take no work.
#[derive(Debug, Clone)]
pub struct HealthCheck {
    pub command: String,
    pub every: Span,
    pub timeout: Span,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Reading {
    pub traits: Traits,
    /// Why the node should take no work, such as `the disk of /scratch is full`.
    pub problem: Option<String>,
    pub watts: Option<f32>,
}

/// The latest word on each matter.
#[derive(Default)]
struct Findings {
    labels: Labels,
    users: Option<BTreeSet<String>>,
    /// Its address, and the card that has it.
    place: (Option<String>, Option<Lan>),
    watts: Option<f32>,
    gpus: Vec<Gpu>,
    withheld: Option<Withheld>,
    disk: Option<String>,
    health: Option<String>,
}

impl Findings {
    fn reading(&self) -> Reading {
        let built_in = [("arch", std::env::consts::ARCH), ("os", std::env::consts::OS)];
        let mut labels: Labels = built_in.map(|(key, value)| (key.into(), value.into())).into();
        labels.extend(gpus::label(&self.gpus).map(|model| ("gpu".into(), model)));
        labels.extend(self.labels.clone());
        let traits = Traits {
            labels,
            gpus: self.gpus.clone(),
            users: self.users.clone(),
            address: self.place.0.clone(),
            lan: self.place.1,
            withheld: self.withheld.clone(),
            ..Traits::default()
        };
        Reading { traits, problem: self.disk.clone().or_else(|| self.health.clone()), watts: self.watts }
    }
}

struct Board {
    findings: Findings,
    /// Set from the first reading until the sensor is dropped.
    changed: Option<Box<dyn Fn(Reading) + Send>>,
}

/// Stops when it is dropped.
pub struct Sensor {
    board: Arc<Mutex<Board>>,
    /// A thread ends when its sender is dropped.
    leashes: Vec<Sender<()>>,
}

impl Sensor {
    /// Returns the first reading. `changed` is called with each later one that differs, from another thread.
    /// `folders` are those that the agent writes to.
    pub fn start(
        terms: &Terms,
        server_url: &str,
        folders: Vec<PathBuf>,
        changed: impl Fn(Reading) + Send + 'static,
    ) -> io::Result<(Self, Reading)> {
        let Terms { labels, users, address, min_free_disk, health, lending, watts_command, .. } =
            terms.clone();
        let findings = Findings { labels, users, ..Findings::default() };
        let mut sensor =
            Self { board: Arc::new(Mutex::new(Board { findings, changed: None })), leashes: Vec::new() };

        sensor.watch(
            "disk",
            DISK_PAUSE,
            |it| &mut it.disk,
            move || disk::problem(&folders, min_free_disk),
        )?;
        let mut finder = Finder::new(server_url);
        let look = move || (address.clone().or_else(|| finder.look()), finder.lan());
        sensor.watch("address", ADDRESS_PAUSE, |it| &mut it.place, look)?;
        if let Some(mut meter) = Wattmeter::new(watts_command) {
            sensor.watch("watts", WATTS_PAUSE, |it| &mut it.watts, move || meter.look())?;
        }
        let mut gpus = Gpus::new(terms.gpu_devices);
        if gpus.can_change() {
            sensor.watch("gpus", GPU_PAUSE, |it| &mut it.gpus, move || gpus.look())?;
        } else {
            lock(&sensor.board).findings.gpus = gpus.look();
        }
        if let Some(HealthCheck { command, every, timeout }) = health {
            let mut command = SiteCommand::new(command, timeout);
            let look = move || command.run().err().map(|failure| format!("its health command {failure}"));
            sensor.watch("health", every.into(), |it| &mut it.health, look)?;
        }
        if let Some(mut lender) = Lender::new(lending) {
            sensor.watch("lending", lender.pause(), |it| &mut it.withheld, move || lender.look())?;
        }

        let mut board = lock(&sensor.board);
        board.changed = Some(Box::new(changed));
        let first = board.findings.reading();
        drop(board);
        Ok((sensor, first))
    }

    /// Looks now, and again after every pause.
    fn watch<T: PartialEq + 'static>(
        &mut self,
        name: &'static str,
        pause: Duration,
        place: fn(&mut Findings) -> &mut T,
        mut look: impl FnMut() -> T + Send + 'static,
    ) -> io::Result<()> {
        let (board, (leash, held)) = (self.board.clone(), mpsc::channel());
        let mut look_and_tell = move || {
            let found = look();
            let Board { findings, changed } = &mut *lock(&board);
            if *place(findings) != found {
                let before = findings.reading();
                *place(findings) = found;
                let after = findings.reading();
                if let Some(changed) = changed.as_ref().filter(|_| after != before) {
                    changed(after);
                }
            }
        };
        look_and_tell();
        self.leashes.push(leash);
        detach(name, move || {
            while held.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                look_and_tell();
            }
        })
    }
}

impl Drop for Sensor {
    fn drop(&mut self) {
        lock(&self.board).changed = None;
    }
}

fn lock(board: &Mutex<Board>) -> MutexGuard<'_, Board> {
    board.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Whether a keeper of any agent on this machine is above the process. A keeper adopts its task's orphans.
fn is_of_a_job(pid: i32) -> bool {
    const DEEPEST: usize = 1000;
    let is_keeper = |process: Process| {
        process.session == process.id.pid
            && procfs::arguments(process.id.pid).get(1).is_some_and(|word| word == KEEPER_ARGUMENT)
    };
    std::iter::successors(Process::read(pid), |process| Process::read(process.parent))
        .take(DEEPEST)
        .any(is_keeper)
}
