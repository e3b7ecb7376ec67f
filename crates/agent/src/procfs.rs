//! Finding and signalling processes through `/proc`. Any of them may vanish at any moment.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use dandori_model::Size;
use serde::{Deserialize, Serialize};

/// Names one process for as long as the machine stays up, although pids are reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProcessId {
    pub pid: i32,
    /// In clock ticks since boot.
    pub started: u64,
}

impl ProcessId {
    /// Whether this account could signal the process itself.
    pub fn obeys(self, uid: u32) -> bool {
        let status = fs::read(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let ids = status.lines().find_map(|line| line.strip_prefix("Uid:")).unwrap_or_default();
        // The real one and the saved one.
        ids.split_whitespace().step_by(2).any(|id| id.parse() == Ok(uid))
    }

    /// Sends a signal, if the account could. Where the kernel has pidfds, it cannot reach the pid's next holder.
    pub fn signal_for(self, uid: u32, signal: i32) {
        use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};
        let handle = Pid::from_raw(self.pid.max(0)).and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        if self.obeys(uid) && Process::read(self.pid).is_some_and(|process| process.id == self) {
            match handle.zip(Signal::from_named_raw(signal)) {
                Some((handle, signal)) => _ = pidfd_send_signal(handle, signal),
                None => Recipient::Process(self.pid).signal(signal),
            }
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Process {
    pub id: ProcessId,
    pub parent: i32,
    pub group: i32,
    pub session: i32,
    /// It has ended, and only waits to be reaped.
    pub is_dead: bool,
    pub resident: Size,
    /// Clock ticks used by it, and by the children that it has waited for.
    pub ticks: u64,
}

impl Process {
    pub fn read(pid: i32) -> Option<Self> {
        Self::parse(pid, &fs::read(format!("/proc/{pid}/stat")).ok()?)
    }

    fn parse(pid: i32, stat: &[u8]) -> Option<Self> {
        let stat = Stat::split(stat)?;
        let field = |number| stat.field(number);
        Some(Self {
            id: ProcessId { pid, started: field(22)?.parse().ok()? },
            parent: field(4)?.parse().ok()?,
            group: field(5)?.parse().ok()?,
            session: field(6)?.parse().ok()?,
            // A process whose first thread has ended shows as a zombie while its other threads run.
            is_dead: matches!((field(3)?, field(20)?), ("Z" | "X", "0" | "1")),
            resident: Size(field(24)?.parse::<u64>().ok()? * rustix::param::page_size() as u64),
            ticks: (14..=17).map(|number| field(number)?.parse::<u64>().ok()).sum::<Option<u64>>()?,
        })
    }

    /// Resident memory, with each shared page divided among its users.
    pub fn proportional(&self) -> Option<Size> {
        kib_field(format!("/proc/{}/smaps_rollup", self.id.pid), "Pss:")
    }

    /// True between a `vfork` and its `exec`, when both show the same pages as their own.
    pub fn borrows_parents_memory(&self) -> bool {
        const KCMP_VM: libc::c_long = 1;
        let (child, parent) = (libc::c_long::from(self.id.pid), libc::c_long::from(self.parent));
        // SAFETY: this comparison takes no pointers.
        unsafe { libc::syscall(libc::SYS_kcmp, child, parent, KCMP_VM, 0usize, 0usize) == 0 }
    }

    pub fn has_variable(&self, variable: &str) -> bool {
        let environment = fs::read(format!("/proc/{}/environ", self.id.pid)).unwrap_or_default();
        environment.split(|&byte| byte == 0).any(|entry| entry == variable.as_bytes())
    }
}

/// What a process has done with the CPUs.
#[derive(Debug, Clone, PartialEq)]
pub struct Activity {
    pub id: ProcessId,
    pub parent: i32,
    pub name: String,
    pub leads_session: bool,
    pub is_kernel_thread: bool,
    /// Clock ticks used by its own threads.
    pub ticks: u64,
    /// Clock ticks used by the children that it has waited for, and by theirs.
    pub reaped_ticks: u64,
    /// The CPU on which its first thread last ran.
    pub cpu: usize,
}

impl Activity {
    pub fn read(pid: i32) -> Option<Self> {
        const PF_KTHREAD: u64 = 0x0020_0000;
        // One read of a fixed size takes half the system calls of `fs::read`, and this is done for every process.
        let mut buffer = [0; 2048];
        let length = File::open(format!("/proc/{pid}/stat")).ok()?.read(&mut buffer).ok()?;
        let stat = Stat::split(&buffer[..length])?;
        let number = |number| stat.field(number)?.parse::<u64>().ok();
        Some(Self {
            id: ProcessId { pid, started: number(22)? },
            parent: stat.field(4)?.parse().ok()?,
            name: String::from_utf8_lossy(stat.name).into(),
            leads_session: stat.field(6)?.parse() == Ok(pid),
            is_kernel_thread: number(9)? & PF_KTHREAD != 0,
            ticks: number(14)? + number(15)?,
            reaped_ticks: number(16)? + number(17)?,
            cpu: stat.field(39)?.parse().ok()?,
        })
    }
}

/// The line in `/proc/PID/stat`.
struct Stat<'a> {
    name: &'a [u8],
    after_name: Vec<&'a str>,
}

impl<'a> Stat<'a> {
    fn split(line: &'a [u8]) -> Option<Self> {
        // The name may hold any bytes, brackets too.
        let start = line.iter().position(|&byte| byte == b'(')? + 1;
        let end = line.iter().rposition(|&byte| byte == b')')?;
        let after_name = str::from_utf8(&line[end + 1..]).ok()?.split_ascii_whitespace().collect();
        Some(Self { name: line.get(start..end)?, after_name })
    }

    /// Numbered as in proc(5).
    fn field(&self, number: usize) -> Option<&'a str> {
        self.after_name.get(number - 3).copied()
    }
}

pub fn arguments(pid: i32) -> Vec<OsString> {
    let line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split(|&byte| byte == 0).map(|word| OsStr::from_bytes(word).into()).collect()
}

/// Clock ticks for which each CPU has worked since boot. Time stolen by a hypervisor is not work.
pub fn busy_ticks() -> Option<BTreeMap<usize, u64>> {
    let parse = |line: &str| {
        let mut words = line.strip_prefix("cpu")?.split(' ');
        let cpu = words.next()?.parse().ok()?;
        let ticks: Vec<u64> = words.map_while(|word| word.parse().ok()).collect();
        let [user, nice, system, _idle, _waiting, interrupts, soft_interrupts] = *ticks.first_chunk()?;
        Some((cpu, user + nice + system + interrupts + soft_interrupts))
    };
    Some(fs::read_to_string("/proc/stat").ok()?.lines().filter_map(parse).collect())
}

pub fn own_pid() -> i32 {
    std::process::id().cast_signed()
}

/// Changes when the machine restarts.
pub fn boot_id() -> Option<String> {
    Some(fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?.trim().into())
}

/// Reads a line such as `Pss:   12 kB`.
pub fn kib_field(path: impl AsRef<Path>, label: &str) -> Option<Size> {
    field(&String::from_utf8_lossy(&fs::read(path).ok()?), label).map(Size::kib)
}

/// The number after `label` on the line that starts with it.
pub fn field(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

pub fn all() -> Vec<Process> {
    pids().filter_map(Process::read).collect()
}

pub fn pids() -> impl Iterator<Item = i32> {
    numbered_entries("/proc")
}

fn numbered_entries(folder: &str) -> impl Iterator<Item = i32> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// Every descendant of this process. One that changes parents during the walk may be missed.
pub fn descendants() -> Vec<Process> {
    let own = own_pid();
    if !Path::new("/proc/thread-self/children").exists() {
        return with_descendants(&all(), |process| process.parent == own);
    }
    let (mut found, mut seen, mut parents) = (Vec::new(), HashSet::new(), vec![own]);
    while let Some(parent) = parents.pop() {
        for thread in numbered_entries(&format!("/proc/{parent}/task")) {
            let children = fs::read_to_string(format!("/proc/{parent}/task/{thread}/children"));
            for pid in children.unwrap_or_default().split_whitespace().filter_map(|pid| pid.parse().ok()) {
                // With any other parent, the pid may by now belong to a stranger.
                let is_ours = |child: &Process| child.parent == own || seen.contains(&child.parent);
                if let Some(child) = Process::read(pid).filter(is_ours)
                    && seen.insert(pid)
                {
                    parents.push(pid);
                    found.push(child);
                }
            }
        }
    }
    found
}

/// The chosen ones among `processes`, and all that descend from them.
pub fn with_descendants(processes: &[Process], chosen: impl Fn(&Process) -> bool) -> Vec<Process> {
    let (mut found, others): (Vec<Process>, Vec<Process>) = processes.iter().partition(|&p| chosen(p));
    let mut children: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in others {
        children.entry(process.parent).or_default().push(process);
    }
    let mut next = 0;
    while let Some(process) = found.get(next) {
        found.extend(children.remove(&process.id.pid).unwrap_or_default());
        next += 1;
    }
    found
}

/// What `kill` can be aimed at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Recipient {
    Process(i32),
    Group(i32),
}

impl Recipient {
    /// A recipient that has gone needs no signal, and one that refuses it is found again by the caller.
    pub fn signal(self, signal: i32) {
        // To `kill`, the numbers from -1 to 1 mean everyone, ourselves and init.
        let target = match self {
            Self::Process(pid @ 2..) => pid,
            Self::Group(group @ 2..) => -group,
            _ => return,
        };
        // SAFETY: `kill` takes no pointers.
        unsafe { libc::kill(target, signal) };
    }
}

/// Reaches each descendant of this session leader once. Groups are preferred because a signal to one also
/// reaches a child that is being forked, and no group below a session leader can hold a stranger.
pub fn descendant_recipients() -> BTreeSet<Recipient> {
    let own = own_pid();
    let recipient = |process: Process| match process.group {
        group if group == own => Recipient::Process(process.id.pid),
        group => Recipient::Group(group),
    };
    descendants().into_iter().map(recipient).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn process(pid: i32, name: &[u8], state: &str, parent: i32, threads: u32) -> Process {
        let rest = format!(") {state} {parent} 8 9 0 -1 0 0 0 0 0 0 0 0 0 20 0 {threads} 0 777 4096 3 0\n");
        Process::parse(pid, &[b"1 (", name, rest.as_bytes()].concat()).unwrap()
    }

    #[test]
    fn a_name_cannot_pass_for_fields() {
        let found = process(5, b"a) Z 1 \xff(", "S", 7, 1);
        assert_eq!((found.parent, found.group, found.session, found.id.started), (7, 8, 9, 777));
        assert!(!found.is_dead);
    }

    #[test]
    fn a_zombie_with_running_threads_is_alive() {
        assert!(process(5, b"a", "Z", 7, 1).is_dead);
        assert!(!process(5, b"a", "Z", 7, 3).is_dead);
    }

    #[test]
    fn descendants_are_found_at_any_depth() {
        let all = [(4, 3), (2, 1), (3, 2), (5, 1)].map(|(pid, parent)| process(pid, b"a", "S", parent, 1));
        let found = with_descendants(&all, |process| process.id.pid == 2);
        assert_eq!(found.iter().map(|process| process.id.pid).collect::<Vec<_>>(), [2, 3, 4]);
    }
}
