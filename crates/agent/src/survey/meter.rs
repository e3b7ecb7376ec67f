//! Measures outside load: the work of the agent's CPUs, less the work of its own processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::mem;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use dandori_forecast::HORIZON;
use rustix::process::getpid;
use rustix::thread::{CpuSet, sched_getaffinity};
use rustix::time::{ClockId, clock_gettime};

use super::census::{Census, Machine};
use super::look::{Look, Presence};
use crate::KEEPER_ARGUMENT;
use crate::procfs::{self, Activity};

/// Load of so many cores that no known process accounts for means that a sleeper has woken.
const UNEXPLAINED: f32 = 0.25;
/// For each process, between sweeps that look for such a sleeper. Reading one takes a few thousandths of this.
const SWEEP_PAUSE: Duration = Duration::from_millis(50);

pub struct Meter {
    machine: Procfs,
    step: Duration,
    census: Census,
    busy: BTreeMap<usize, u64>,
    looked: Instant,
    swept: Instant,
    is_puzzled: bool,
}

impl Meter {
    pub fn new(folder: PathBuf, step: Duration) -> Self {
        let (machine, mut census) = (Procfs { folder }, Census::default());
        census.take(&machine, Instant::now(), true);
        let (busy, now) = (procfs::busy_ticks().unwrap_or_default(), Instant::now());
        Self { machine, step, census, busy, looked: now, swept: now, is_puzzled: false }
    }

    /// What has happened since the last look. `None` where the kernel does not say.
    pub fn look(&mut self) -> Option<Look> {
        let (busy, now) = (procfs::busy_ticks()?, Instant::now());
        let pause = SWEEP_PAUSE.saturating_mul(self.census.entries().len() as u32);
        let is_sweep = now - self.swept >= if self.is_puzzled { pause.min(self.step) } else { self.step };
        if is_sweep {
            self.swept = now;
        }
        self.census.take(&self.machine, now, is_sweep);

        // Read each time, since `taskset` can change it.
        let mask = sched_getaffinity(Some(getpid())).ok();
        let is_watched = |cpu: usize| mask.is_none_or(|mask| cpu < CpuSet::MAX_CPU && mask.is_set(cpu));
        let tick = 1.0 / rustix::param::clock_ticks_per_second() as f32;
        let seconds = (now - mem::replace(&mut self.looked, now)).as_secs_f32();
        let mut look = Look { seconds, ..Look::default() };
        for (cpu, ticks) in busy.iter().filter(|&(&cpu, _)| is_watched(cpu)) {
            look.cores += 1;
            look.used += self.busy.get(cpu).map_or(0, |&before| ticks.saturating_sub(before)) as f32 * tick;
        }
        self.busy = busy;

        let new_since =
            clock_gettime(ClockId::Boottime).tv_sec as f64 - self.step.as_secs_f64() * HORIZON as f64;
        let mut explained = 0.0;
        for entry in self.census.entries() {
            let (process, used) = (&entry.process, entry.used * tick);
            if entry.is_own {
                look.used -= used;
                look.own += used;
            } else if is_watched(process.cpu) {
                explained += used;
                let appeared = Some(process.id.started).filter(|&it| it as f64 * f64::from(tick) > new_since);
                if !process.is_kernel_thread && (used > 0.0 || appeared.is_some()) {
                    look.note(&process.name.replace(char::is_control, "?"), Presence { used, appeared });
                }
            }
        }
        // More than rounding below zero is a job that has left the agent's CPUs, which must not hide other load.
        look.used = look.used.max(-5.0 * tick * look.cores as f32);
        self.is_puzzled = look.used - explained > UNEXPLAINED * seconds;
        (look.cores > 0).then_some(look)
    }
}

struct Procfs {
    folder: PathBuf,
}

impl Machine for Procfs {
    fn pids(&self) -> BTreeSet<i32> {
        procfs::pids().collect()
    }

    fn read(&self, pid: i32) -> Option<Activity> {
        Activity::read(pid)
    }

    fn is_own_root(&self, process: &Activity) -> bool {
        // An earlier agent may have known the folder by another path.
        let is_ours = |spool: &Path| {
            spool.starts_with(&self.folder)
                || fs::canonicalize(spool)
                    .is_ok_and(|it| fs::canonicalize(&self.folder).is_ok_and(|own| it.starts_with(own)))
        };
        let is_keeper = || match procfs::arguments(process.id.pid).as_slice() {
            [_, first, spool, ..] => first == KEEPER_ARGUMENT && is_ours(spool.as_ref()),
            _ => false,
        };
        process.id.pid == procfs::own_pid() || (process.leads_session && is_keeper())
    }
}
