//! The signals that `srun` gets, and who sent them.

use anyhow::{Context, Result};
use dandori_model::slurm::SRUN;
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use super::environment::IN_STEP;
use super::in_thread;
use crate::commands::run::is_ignored;
use crate::connection::variable;

pub enum Heard {
    /// It is for the tasks, and no concern of `srun`'s.
    ForTasks(i32),
    Interrupt,
    /// The step is to end.
    Stop(i32),
    /// The job is being ended, and the tasks have been told so already.
    EndOfJob,
}

pub fn watch(heard: impl Fn(Heard) + Send + 'static) -> Result<()> {
    let hang_up = (!is_ignored(SIGHUP)).then_some(SIGHUP);
    let wanted = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM, libc::SIGRTMIN()];
    let signals = SignalsInfo::<WithRawSiginfo>::new(wanted.into_iter().chain(hang_up));
    let mut signals = signals.context("cannot watch for signals")?;
    // One among the tasks of another gets the job's signals from that one.
    if variable(IN_STEP).is_none() {
        std::fs::write("/proc/self/comm", SRUN).ok();
    }
    in_thread(move || signals.forever().for_each(|info| heard(meaning(&info))))
}

fn meaning(info: &libc::siginfo_t) -> Heard {
    // SAFETY: these are plain bits, whoever sent the signal.
    let (sender, value) = unsafe { (info.si_pid(), info.si_value().sival_ptr as usize) };
    let is_from_keeper =
        || std::fs::read(format!("/proc/{sender}/comm")).is_ok_and(|it| it == b"dandori-keeper\n");
    match info.si_signo {
        SIGINT => Heard::Interrupt,
        SIGTERM if is_from_keeper() => Heard::EndOfJob,
        signal @ (SIGTERM | SIGHUP | SIGQUIT) => Heard::Stop(signal),
        signal if signal == libc::SIGRTMIN() => Heard::ForTasks(value as i32),
        signal => Heard::ForTasks(signal),
    }
}
