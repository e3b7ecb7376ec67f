//! Sending a user's signal to the processes that it is meant for.

use std::collections::HashMap;

use dandori_model::slurm::{Audience, SHEPHERD, SRUN};

use crate::procfs::{self, Activity, Process, Recipient};

/// So begin the names of dandori's own processes in a task. They would die of a signal, or pass it on a second time.
const OWN: &str = "dandori-";

/// `main` is the task's program, while it lives on this node.
pub fn signal(audience: Audience, main: Option<i32>, number: i32) {
    if audience == Audience::Shell {
        return main.into_iter().for_each(|pid| Recipient::Process(pid).signal(number));
    }
    let processes = procfs::descendants();
    let named = |process: &Process| Some((process.id.pid, Activity::read(process.id.pid)?.name));
    let mut names: HashMap<_, _> = processes.iter().filter_map(named).collect();
    for (&pid, _) in names.iter().filter(|(_, name)| *name == SRUN) {
        hand_to_srun(pid, number);
    }
    if audience == Audience::All {
        let is_srun =
            |it: &Process| names.get(&it.id.pid).is_some_and(|name| name == SRUN || name == SHEPHERD);
        for served in procfs::with_descendants(&processes, is_srun) {
            names.remove(&served.id.pid);
        }
        // Parents first, so that a shell has the signal before it sees its child die of it.
        let pids = processes.iter().map(|process| process.id.pid);
        let others = pids.filter(|pid| names.get(pid).is_some_and(|name| !name.starts_with(OWN)));
        others.for_each(|pid| Recipient::Process(pid).signal(number));
    }
}

/// It passes the signal on to its tasks, on all nodes.
fn hand_to_srun(pid: i32, number: i32) {
    let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(number.unsigned_abs() as usize) };
    // SAFETY: the value is only copied, and never followed.
    unsafe { libc::sigqueue(pid, libc::SIGRTMIN(), value) };
}
