//! What the `srun`s of one job on one node share: the count of steps, and who has which cores and GPUs.
//!
//! Each core and each GPU is a byte of a file, and is held by a lock on that byte. So it is free again however its
//! holder ends.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::time::Duration;

use anyhow::{Context, Result};
use dandori_slurm::srun::layout::{Room, Shape, Share};

use super::environment;
use crate::connection::variable;

/// Held while the others are read or changed.
const GUARD: i64 = 0;
/// Steps of one shape wait in one line, of which only the first looks for room.
const LINES: i64 = 1 << 20;
/// The bytes for a node's cores, and as many for its GPUs.
const SLOTS: i64 = 1 << 20;
const PAUSE: Duration = Duration::from_millis(25);

pub struct Ledger(File);

/// A share, and which of the job's cores and GPUs on that node it has, from 0.
pub struct Claim {
    pub share: Share,
    pub cores: Vec<u32>,
    pub gpus: Vec<u32>,
}

impl Claim {
    /// For a step that shares what others have.
    pub fn unheld(share: Share) -> Self {
        Self { cores: (0..share.room.cores).collect(), gpus: (0..share.room.gpus).collect(), share }
    }
}

fn first_core(place: usize) -> i64 {
    1 + LINES + 2 * SLOTS * place as i64
}

fn first_gpu(place: usize) -> i64 {
    first_core(place) + SLOTS
}

impl Ledger {
    /// A plain job has no folder of its own, and takes over the file of the last that its keeper ran.
    pub fn open() -> Result<Self> {
        let of_keeper = || format!("/tmp/dandori-steps-{}", variable("DANDORI_KEEPER").unwrap_or_default());
        let path = environment::private().map_or_else(|| of_keeper().into(), |it| it.join("steps"));
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = file.open(&path).with_context(|| format!("cannot count the job's steps in {path:?}"))?;
        let is_ours = file.metadata().is_ok_and(|it| it.uid() == rustix::process::geteuid().as_raw());
        anyhow::ensure!(is_ours, "cannot count the job's steps in {path:?}, which is another account's");
        Ok(Self(file))
    }

    pub fn next_step(&self, run: &str) -> io::Result<u32> {
        self.holding(GUARD, || {
            let mut text = [0; 128];
            let length = self.0.read_at(&mut text, 0)?;
            let text = String::from_utf8_lossy(&text[..length]);
            let latest = text.lines().next().and_then(|line| line.strip_prefix(run)?.strip_prefix(' '));
            let step = latest.and_then(|step| step.parse().ok()).map_or(0, |step: u32| step.wrapping_add(1));
            self.0.write_all_at(format!("{run} {step}\n").as_bytes(), 0).map(|()| step)
        })
    }

    /// `None` while other steps are in the way. The claims last as long as this ledger.
    pub fn claim(&self, shape: &Shape, all: &[Room]) -> io::Result<Option<Vec<Claim>>> {
        self.holding(GUARD, || {
            let look = |(place, room): (usize, &Room)| {
                Ok([self.free(first_core(place), room.cores)?, self.free(first_gpu(place), room.gpus)?])
            };
            let slots: Vec<_> = all.iter().enumerate().map(look).collect::<io::Result<_>>()?;
            let room =
                |[cores, gpus]: &[Vec<u32>; 2]| Room { cores: cores.len() as u32, gpus: gpus.len() as u32 };
            let take = |share: Share| {
                let [cores, gpus] = &slots[share.place];
                Ok(Claim {
                    cores: self.take(first_core(share.place), &cores[..share.room.cores as usize])?,
                    gpus: self.take(first_gpu(share.place), &gpus[..share.room.gpus as usize])?,
                    share,
                })
            };
            let shares = shape.lay_out(&Vec::from_iter(slots.iter().map(room)), all);
            shares.map(|shares| shares.into_iter().map(take).collect()).transpose()
        })
    }

    /// `None` if there is still no room after `patience`.
    pub fn await_claim(
        &self,
        shape: &Shape,
        all: &[Room],
        patience: Option<Duration>,
    ) -> io::Result<Option<Vec<Claim>>> {
        let start = std::time::Instant::now();
        let keep_looking = || loop {
            match self.claim(shape, all)? {
                None if patience.is_none_or(|patience| start.elapsed() < patience) => {
                    std::thread::sleep(PAUSE)
                }
                claims => return Ok(claims),
            }
        };
        let mut hasher = DefaultHasher::new();
        shape.hash(&mut hasher);
        let line = 1 + (hasher.finish() % LINES as u64) as i64;
        if patience.is_some() { keep_looking() } else { self.holding(line, keep_looking) }
    }

    fn free(&self, first: i64, count: u32) -> io::Result<Vec<u32>> {
        let is_free = |at, length| {
            self.control(libc::F_GETLK, libc::F_WRLCK, at, length).map(|other| other == libc::F_UNLCK)
        };
        let is_all_free = count == 0 || is_free(first, count.into())?;
        let mut free = Vec::new();
        for slot in 0..count {
            free.extend((is_all_free || is_free(first + i64::from(slot), 1)?).then_some(slot));
        }
        Ok(free)
    }

    fn take(&self, first: i64, slots: &[u32]) -> io::Result<Vec<u32>> {
        let take =
            |&slot| self.control(libc::F_SETLK, libc::F_WRLCK, first + i64::from(slot), 1).map(|_| slot);
        slots.iter().map(take).collect()
    }

    fn holding<T>(&self, byte: i64, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.control(libc::F_SETLKW, libc::F_WRLCK, byte, 1)?;
        let done = work();
        self.control(libc::F_SETLK, libc::F_UNLCK, byte, 1).and(done)
    }

    /// Returns the kind of lock that the call leaves in its argument.
    fn control(&self, command: i32, kind: i32, at: i64, length: i64) -> io::Result<i32> {
        // SAFETY: all zeros is a valid `flock`, which counts from the start of the file.
        let mut lock: libc::flock = unsafe { std::mem::zeroed() };
        (lock.l_type, lock.l_start, lock.l_len) = (kind as libc::c_short, at, length);
        // SAFETY: these commands read and write only the `flock`.
        match unsafe { libc::fcntl(self.0.as_raw_fd(), command, &mut lock) } {
            0 => Ok(lock.l_type.into()),
            _ => Err(io::Error::last_os_error()),
        }
    }
}
