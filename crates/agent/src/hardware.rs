//! What this machine has, as far as the agent is allowed to use it.

use std::fs;
use std::num::NonZero;
use std::path::Path;

use dandori_model::Size;

use crate::{cgroup, procfs};

/// Counts affinity and CPU quotas.
pub fn cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, NonZero::get).try_into().unwrap_or(u32::MAX)
}

/// The machine's memory, or the tightest limit of a cgroup that holds the agent.
pub fn memory() -> Option<Size> {
    let number = |path: &Path| fs::read_to_string(path).ok()?.trim().parse().ok().map(Size);
    let own = cgroup::own().unwrap_or_default();
    let limits = own.ancestors().filter_map(|cgroup| number(&cgroup.join("memory.max")));
    let version_1 = number(Path::new("/sys/fs/cgroup/memory/memory.limit_in_bytes"));
    Some(limits.chain(version_1).fold(procfs::kib_field("/proc/meminfo", "MemTotal:")?, Size::min))
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum MemoryLeft {
    Enough,
    /// No more work should be begun.
    Little,
    /// The kernel is about to kill something, or to swap.
    None,
}

/// Of the whole machine, whoever uses the rest.
pub fn memory_left() -> MemoryLeft {
    let text = fs::read_to_string("/proc/meminfo").unwrap_or_default();
    let field = |label| procfs::field(&text, label).map(Size::kib);
    field("MemTotal:").zip(field("MemAvailable:")).map_or(MemoryLeft::Enough, |(all, left)| judge(all, left))
}

fn judge(all: Size, left: Size) -> MemoryLeft {
    let little = Size(all.0 / 25).min(Size::mib(4096));
    if left >= little {
        MemoryLeft::Enough
    } else if left.0 >= little.0 / 2 {
        MemoryLeft::Little
    } else {
        MemoryLeft::None
    }
}

pub fn full_host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Without its domain.
pub fn host_name() -> String {
    full_host_name().split('.').next().unwrap_or_default().into()
}
