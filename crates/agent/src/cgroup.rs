//! cgroup v2, where the agent's own cgroup is delegated to it.
//!
//! It adds to tracking the process tree and never replaces it, so a step that the kernel refuses is skipped.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use dandori_model::Size;

use crate::account::Account;
use crate::procfs;
use crate::spool::KeeperId;

/// A cgroup that gives its children a controller may hold no process itself. Ours then wait in this child.
const DAEMONS: &str = "dandori-daemons";

/// The folder of this process's cgroup, under the hierarchy of cgroup v2.
pub fn own() -> Option<PathBuf> {
    locate(&fs::read_to_string("/proc/self/cgroup").ok()?, &fs::read_to_string("/proc/self/mountinfo").ok()?)
}

/// Does for an agent that was killed what it would have done as it stopped, since systemd could otherwise start no other
/// in its cgroup. It is for a unit's `ExecStopPost`, which runs in a child of that named `.control`.
pub fn release_after_stop() {
    own().filter(|own| own.ends_with(".control")).as_deref().and_then(Path::parent).map(disable_memory);
}

fn locate(memberships: &str, mounts: &str) -> Option<PathBuf> {
    let path = Path::new(memberships.lines().find_map(|line| line.strip_prefix("0::"))?);
    mounts.lines().filter(|line| line.contains(" - cgroup2 ")).find_map(|line| {
        let mut fields = line.split(' ').skip(3);
        let (root, mount_point) = (fields.next()?, fields.next()?);
        let below = path.strip_prefix(root).ok().filter(|below| !below.starts_with(".."))?;
        Some(Path::new(mount_point).join(below))
    })
}

/// The agent's own cgroup, beneath which it may make others.
pub struct Delegation {
    base: PathBuf,
    /// We switched the memory controller on, and must switch it off before a process can be started here again.
    enabled_memory: bool,
}

impl Delegation {
    pub fn claim() -> Option<Self> {
        let base = own().filter(|base| is_delegated(base))?;
        let enabled_memory =
            lists_memory(&base, "cgroup.controllers") && !lists_memory(&base, "cgroup.subtree_control");
        let mut delegation = Self { base, enabled_memory };
        if enabled_memory && enable_memory(&delegation.base).is_err() {
            // Other processes share the cgroup, and they are not ours to move.
            delegation.enabled_memory = false;
            return_to(&delegation.base);
        }
        Some(delegation)
    }

    pub fn base(&self) -> &Path {
        &self.base
    }
}

impl Drop for Delegation {
    fn drop(&mut self) {
        if self.enabled_memory {
            disable_memory(&self.base);
            return_to(&self.base);
        }
    }
}

/// The cgroup that holds a keeper of another account, with its [`Cell`]. Nothing of that account's can leave it.
pub fn wing(base: &Path, keeper: KeeperId) -> PathBuf {
    base.join(format!("dandori-{keeper}"))
}

/// As root: makes the wing, moves this process in, and delegates it to the account.
pub fn enter_wing(wing: &Path, account: &Account) -> io::Result<()> {
    join(wing)?;
    let give = |file| std::os::unix::fs::chown(wing.join(file), Some(account.uid), Some(account.gid));
    ["", "cgroup.procs", "cgroup.subtree_control"].into_iter().try_for_each(give)
}

/// As the account: lets the cell in this wing have a memory limit, if the wing can.
pub fn furnish_wing(wing: &Path) {
    if lists_memory(wing, "cgroup.controllers") {
        enable_memory(wing).ok();
    }
}

fn lists_memory(cgroup: &Path, file: &str) -> bool {
    read(cgroup, file).split_whitespace().any(|name| name == "memory")
}

fn enable_memory(base: &Path) -> io::Result<()> {
    join(&base.join(DAEMONS))?;
    write(base, "cgroup.subtree_control", "+memory")
}

/// The kernel refuses while a cgroup below, such as a wing, still hands the controller on.
fn disable_memory(cgroup: &Path) {
    if lists_memory(cgroup, "cgroup.subtree_control") {
        children(cgroup).for_each(|child| disable_memory(&child));
        write(cgroup, "cgroup.subtree_control", "-memory").ok();
    }
}

/// Root can write to any cgroup, so for root only the service manager's mark shows that this one is ours.
fn is_delegated(base: &Path) -> bool {
    let user = rustix::process::geteuid();
    let is_ours = |path: &Path| fs::metadata(path).is_ok_and(|file| file.uid() == user.as_raw());
    let is_marked = |name: &str| {
        let mut value = [0];
        rustix::fs::getxattr(base, name, &mut value).is_ok() && value == *b"1"
    };
    let is_given = !user.is_root() && is_ours(base) && is_ours(&base.join("cgroup.procs"));
    (is_given || is_marked("user.delegate") || is_marked("trusted.delegate"))
        && rustix::fs::access(base, rustix::fs::Access::WRITE_OK).is_ok()
}

/// The cgroup of one keeper's tasks.
///
/// `posix_spawn` cannot name a cgroup, and a move between cgroups takes milliseconds. So the keeper lives in
/// the cell, where its tasks are born, and steps out only when the kernel is to limit or kill what is inside.
pub struct Cell {
    base: PathBuf,
    path: PathBuf,
    keeper_inside: bool,
    has_memory: bool,
    limit: Option<Size>,
}

impl Cell {
    pub fn path_of(base: &Path, keeper: KeeperId) -> PathBuf {
        base.join(format!("dandori-{keeper}"))
    }

    pub fn new(base: PathBuf, keeper: KeeperId) -> Self {
        Self {
            path: Self::path_of(&base, keeper),
            base,
            keeper_inside: false,
            has_memory: false,
            limit: None,
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Called before each spawn. A cell that was limited or killed is made anew, to clear its counters.
    pub fn enter(&mut self) {
        if !self.keeper_inside {
            self.limit(None);
            remove(&self.path).ok();
            self.keeper_inside = join(&self.path).is_ok();
            self.has_memory = self.path.join("memory.max").exists();
        }
    }

    /// Has one more process born in the cell, whose limit and counters stay as they are.
    pub fn visit<T>(&mut self, spawn: impl FnOnce() -> T) -> T {
        let is_visit = !self.keeper_inside && write(&self.path, "cgroup.procs", "0").is_ok();
        let spawned = spawn();
        self.keeper_inside |= is_visit && !return_to(&self.base);
        spawned
    }

    /// Returns whether the keeper is outside.
    fn step_out(&mut self) -> bool {
        self.keeper_inside = self.keeper_inside && !return_to(&self.base);
        !self.keeper_inside
    }

    pub fn limit(&mut self, memory: Option<Size>) {
        if !self.has_memory || memory == self.limit || !self.step_out() {
            return;
        }
        self.limit = memory;
        let (bytes, swap) = memory.map_or(("max".into(), "max"), |memory| (memory.0.to_string(), "0"));
        for (file, value) in [("memory.oom.group", "1"), ("memory.swap.max", swap), ("memory.max", &bytes)] {
            write(&self.path, file, value).ok();
        }
    }

    pub fn kill(&mut self) {
        if self.step_out() {
            kill(&self.path);
        }
    }

    /// If the kernel killed one of the task's processes for want of memory, the most that the cell held.
    pub fn take_memory_kill(&mut self) -> Option<Size> {
        if !self.has_memory || procfs::field(&read(&self.path, "memory.events"), "oom_kill ")? == 0 {
            return None;
        }
        self.step_out();
        Some(Size(read(&self.path, "memory.peak").trim().parse().unwrap_or_default()))
    }
}

impl Drop for Cell {
    fn drop(&mut self) {
        return_to(&self.base);
        remove(&self.path).ok();
    }
}

/// Kills all that is in a cgroup. It needs Linux 5.14.
pub fn kill(cgroup: &Path) {
    write(cgroup, "cgroup.kill", "1").ok();
}

pub fn members(cgroup: &Path) -> Vec<i32> {
    let own = read(cgroup, "cgroup.procs");
    let below = children(cgroup).flat_map(|child| members(&child));
    own.lines().filter_map(|pid| pid.parse().ok()).chain(below).collect()
}

/// Removes an empty cgroup, and any that a job made inside it.
pub fn remove(cgroup: &Path) -> io::Result<()> {
    children(cgroup).try_for_each(|child| remove(&child))?;
    fs::remove_dir(cgroup)
}

fn children(cgroup: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(cgroup).into_iter().flatten().flatten();
    entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())).map(|entry| entry.path())
}

/// Moves this process to `base`, or as near as the rule against inner processes allows.
fn return_to(base: &Path) -> bool {
    if write(base, "cgroup.procs", "0").is_err() {
        return join(&base.join(DAEMONS)).is_ok();
    }
    fs::remove_dir(base.join(DAEMONS)).ok();
    true
}

fn join(cgroup: &Path) -> io::Result<()> {
    fs::create_dir(cgroup).ok();
    write(cgroup, "cgroup.procs", "0")
}

/// Empty where the file is missing, as it is without its controller.
pub fn read(cgroup: &Path, file: &str) -> String {
    fs::read_to_string(cgroup.join(file)).unwrap_or_default()
}

fn write(cgroup: &Path, file: &str, value: &str) -> io::Result<()> {
    OpenOptions::new().write(true).open(cgroup.join(file))?.write_all(value.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_own_cgroup_is_found_below_the_mount_that_shows_it() {
        let mounts = "30 24 0:26 / /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory\n\
                      31 24 0:27 /pod /sys/fs/cgroup rw shared:9 - cgroup2 cgroup2 rw\n";
        assert_eq!(locate("4:memory:/x\n0::/pod/agent\n", mounts), Some("/sys/fs/cgroup/agent".into()));
        assert_eq!(locate("0::/elsewhere\n", mounts), None);
        assert_eq!(locate("0::/pod/../other\n", mounts), None);
        assert_eq!(locate("4:memory:/x\n", mounts), None);
    }

    #[test]
    fn a_limit_is_set_only_from_outside_and_a_kill_by_the_kernel_is_noticed() {
        let base = tempfile::tempdir().unwrap();
        let path = Cell::path_of(base.path(), KeeperId(1));
        fs::create_dir(&path).unwrap();
        for file in ["cgroup.procs", "memory.max", "memory.swap.max", "memory.oom.group"] {
            fs::write(path.join(file), "").unwrap();
        }
        let mut cell = Cell::new(base.path().into(), KeeperId(1));
        cell.enter();
        cell.limit(Some(Size::mib(1)));
        assert_eq!(read(&path, "memory.max"), "", "the keeper could not step out");

        fs::write(base.path().join("cgroup.procs"), "").unwrap();
        cell.limit(Some(Size::mib(1)));
        assert_eq!([read(&path, "memory.max"), read(&path, "memory.swap.max")], ["1048576", "0"]);

        fs::write(path.join("memory.events"), "oom 1\noom_kill 0\n").unwrap();
        assert_eq!(cell.take_memory_kill(), None);
        fs::write(path.join("memory.events"), "oom 1\noom_kill 2\noom_group_kill 1\n").unwrap();
        fs::write(path.join("memory.peak"), "1048576\n").unwrap();
        assert_eq!(cell.take_memory_kill(), Some(Size::mib(1)));
    }
}
