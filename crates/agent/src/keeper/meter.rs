//! Measures a task's memory and CPU time while it runs, and its I/O when it has ended.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use dandori_model::{Size, Span};

use crate::procfs::{self, Process};

/// A task that is over sooner costs no look at `/proc`.
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Bytes a second: about as fast as one core can touch new pages.
const FASTEST_GROWTH: f64 = 2e9;
/// A task that is growing is looked at before it can have taken this much more.
const WATCHED_GROWTH: Size = Size::mib(512);
/// The kernel kills the largest process, so a smaller task costs no look at its count of kills.
const VICTIM: Size = Size::mib(32);

pub struct MemoryMeter {
    started: Instant,
    next: Instant,
    pub used: Size,
    pub peak: Size,
    /// Of the processes that the keeper has yet to reap.
    pub cpu: Span,
    /// The kernel's count of kills for want of memory, at the last look but one and at the last.
    kills: [Option<u64>; 2],
}

impl MemoryMeter {
    pub fn new(now: Instant) -> Self {
        Self {
            started: now,
            next: now + SHORTEST_PAUSE,
            used: Size::ZERO,
            peak: Size::ZERO,
            cpu: Span::ZERO,
            kills: [None; 2],
        }
    }

    pub fn deadline(&self) -> Instant {
        self.next
    }

    pub fn hasten(&mut self, now: Instant) {
        self.next = self.next.min(now + SHORTEST_PAUSE);
    }

    /// Looks at the whole tree, and returns whether it is over the limit.
    pub fn sample(&mut self, now: Instant, limit: Option<Size>) -> bool {
        let processes = procfs::descendants();
        let ticks: u64 = processes.iter().map(|process| process.ticks).sum();
        self.cpu = Span::from_seconds(ticks as f64 / rustix::param::clock_ticks_per_second() as f64);
        let mut used = processes.iter().fold(Size::ZERO, |sum, process| sum + process.resident);
        // The sum counts a shared page once for each user. The true figure is dear, so it is fetched only where
        // it could change something.
        if processes.len() > 1 && used > self.peak.min(limit.unwrap_or(Size::MAX)) {
            used = processes.iter().fold(Size::ZERO, |sum, process| sum + share(process));
        }
        let is_growing = used.0 > self.peak.0 + self.peak.0 / 20;
        (self.used, self.peak) = (used, self.peak.max(used));
        if used > VICTIM {
            self.kills = [self.kills[1], kernel_kills()];
        }
        // A task that is growing may soon crowd its node, whatever its limit.
        let headroom =
            limit.map(|limit| limit - used).into_iter().chain(is_growing.then_some(WATCHED_GROWTH)).min();
        self.next = now + pause(now - self.started, headroom, now.elapsed());
        limit.is_some_and(|limit| used > limit)
    }

    /// Whether the kernel has lately killed any process for want of memory.
    pub fn kernel_has_killed(&self) -> bool {
        self.kills[0].or(self.kills[1]).is_some_and(|before| kernel_kills().is_some_and(|now| now > before))
    }
}

fn kernel_kills() -> Option<u64> {
    procfs::field(&std::fs::read_to_string("/proc/vmstat").ok()?, "oom_kill ")
}

fn share(process: &Process) -> Size {
    if process.borrows_parents_memory() {
        return Size::ZERO;
    }
    // Read afresh, because the usual reason for having no figure is that the process has just ended.
    process.proportional().or_else(|| Some(Process::read(process.id.pid)?.resident)).unwrap_or(Size::ZERO)
}

/// Short while the task is young or near its limit, but long enough that looking stays cheap for huge trees.
fn pause(age: Duration, headroom: Option<Size>, cost: Duration) -> Duration {
    let (to_limit, thrift) = match headroom {
        Some(headroom) => (Duration::from_secs_f64(headroom.0 as f64 / FASTEST_GROWTH), 10),
        None => (Duration::MAX, 50),
    };
    let by_age = (age / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    // A cost can also be a wait for a busy core, which must not blind the meter to a young task.
    by_age.min(to_limit).max(SHORTEST_PAUSE).max((cost * thrift).min(age))
}

/// Whether the peak that the kernel gives for a child can be the child's own. `posix_spawn` lends it the keeper's
/// memory until the `exec`, and that is counted too.
pub fn exceeds_keeper(peak: Size) -> bool {
    // The kernel's counts of resident pages are approximate.
    let margin = Size::mib(1);
    procfs::kib_field("/proc/self/status", "VmHWM:").is_none_or(|keeper| peak > keeper + margin)
}

/// The kernel adds a reaped child's I/O to its parent process, but not to the parent's thread.
pub struct IoCounters {
    /// Of the process and of its only thread. A kernel may be built without them.
    files: Option<(File, File)>,
    taken: [u64; 2],
}

impl IoCounters {
    pub fn open() -> Self {
        let files = File::open("/proc/self/io").ok().zip(File::open("/proc/thread-self/io").ok());
        Self { files, taken: [0; 2] }
    }

    /// The bytes read and written by the children reaped since the last call.
    pub fn take(&mut self) -> [Size; 2] {
        let before = self.taken;
        self.taken = self.of_children().unwrap_or(before);
        [0, 1].map(|index| Size(self.taken[index]) - Size(before[index]))
    }

    fn of_children(&self) -> Option<[u64; 2]> {
        let read = |file: &File| {
            let mut buffer = [0; 512];
            let length = file.read_at(&mut buffer, 0).ok()?;
            let text = str::from_utf8(&buffer[..length]).ok()?;
            Some((procfs::field(text, "rchar:")?, procfs::field(text, "wchar:")?, length as u64))
        };
        let (process, thread) = self.files.as_ref()?;
        let (all_read, all_written, first_look) = read(process)?;
        let (own_read, own_written, _) = read(thread)?;
        Some([(all_read + first_look).saturating_sub(own_read), all_written.saturating_sub(own_written)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn looks_are_frequent_only_where_they_matter() {
        let (hour, cheap) = (Duration::from_secs(3600), Duration::from_micros(100));
        assert_eq!(pause(Duration::from_millis(20), None, cheap), SHORTEST_PAUSE);
        assert_eq!(pause(hour, None, cheap), LONGEST_PAUSE);
        assert_eq!(pause(hour, Some(Size::mib(1 << 20)), cheap), LONGEST_PAUSE);
        assert_eq!(pause(hour, Some(Size::mib(1)), cheap), SHORTEST_PAUSE);
        assert_eq!(pause(hour, Some(Size::mib(1)), Duration::from_secs(1)), Duration::from_secs(10));
    }
}
