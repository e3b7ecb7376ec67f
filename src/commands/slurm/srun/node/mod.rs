//! The shepherd: the parent of a step's tasks on one node. Whatever they leave behind ends with the last of them.

mod output;
mod task;
mod world;

use std::collections::HashMap;
use std::io::{BufReader, Write};
use std::os::fd::OwnedFd;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};

use anyhow::{Result, bail};
use dandori_agent::step::{hold_signals, signal_all, terminal_size};
use dandori_model::slurm::SHEPHERD;
use dandori_model::wire::Exit;
use rustix::process::WaitOptions;
use task::Starter;
use world::World;

use super::in_thread;
use super::messages::{self, Order, Report};

/// The first argument with which the binary must call [`main`] and nothing else.
pub const ARGUMENT: &str = "__tasks";

/// If `srun` is gone, so are its orders, and that ends the tasks.
fn report(report: &Report) {
    let _ = messages::write(&mut std::io::stdout().lock(), report);
}

/// A piece of input, which is confirmed when no task needs it any more.
struct Piece(Vec<u8>);

impl Drop for Piece {
    fn drop(&mut self) {
        report(&Report::Fed);
    }
}

/// What orders are carried out on.
#[derive(Default)]
struct Flock {
    inputs: Vec<Sender<Arc<Piece>>>,
    terminal: Option<OwnedFd>,
    world: Option<Arc<World>>,
    launcher: Option<u32>,
}

pub fn main() -> ExitCode {
    hold_signals();
    std::fs::write("/proc/self/comm", SHEPHERD).ok();
    let (carrying, carriers) = mpsc::channel();
    if let Err(error) = tend(carrying) {
        report(&Report::Failed(format!("{error:#}")));
    }
    loop {
        signal_all(&[libc::SIGKILL]);
        if reap().is_none() {
            break;
        }
    }
    let _ = carriers.recv();
    ExitCode::SUCCESS
}

/// Returns when all tasks have ended. Each thread that carries their output keeps a clone of `carrying`.
fn tend(carrying: Sender<()>) -> Result<()> {
    let mut orders = messages::read(BufReader::new(std::io::stdin()));
    let Some(Order::Start(part)) = orders.next() else {
        bail!("its dandori cannot read what srun asks of it; give both the same version");
    };
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;
    let world = part.world.clone().map(|world| Arc::new(World::new(world, part.tasks.len())));
    let (starter, mut ranks) = (Starter::new(&part, carrying)?, HashMap::new());
    let mut flock = Flock { world: world.clone(), ..Flock::default() };
    for task in &part.tasks {
        match starter.start(task, &mut flock)? {
            Ok(pid) => drop(ranks.insert(pid, task.rank)),
            Err(exit) => report(&Report::Ended { rank: task.rank, exit, has_left: false }),
        }
    }
    drop(starter);
    flock.launcher = ranks.keys().next().copied().filter(|_| part.is_launcher);
    in_thread(move || {
        orders.for_each(|order| flock.obey(order));
        signal_all(&[libc::SIGKILL]);
    })?;
    while !ranks.is_empty()
        && let Some((pid, exit)) = reap()
    {
        if let Some(rank) = ranks.remove(&pid) {
            report(&Report::Ended {
                rank,
                exit,
                has_left: world.as_ref().is_some_and(|it| it.has_left(rank)),
            });
        }
    }
    Ok(())
}

/// `None` when no child is left.
fn reap() -> Option<(u32, Exit)> {
    let (pid, status) = rustix::io::retry_on_intr(|| rustix::process::wait(WaitOptions::empty())).ok()??;
    let exit =
        status.terminating_signal().map_or(Exit::Code(status.exit_status().unwrap_or(1)), Exit::Signal);
    Some((pid.as_raw_pid().cast_unsigned(), exit))
}

impl Flock {
    fn obey(&mut self, order: Order) {
        match order {
            Order::Input(bytes) => {
                let piece = Arc::new(Piece(bytes.0));
                self.inputs.retain(|input| input.send(Arc::clone(&piece)).is_ok());
            }
            Order::EndOfInput => self.inputs.clear(),
            Order::Signal(signal) => match self
                .launcher
                .filter(|_| ![libc::SIGKILL, libc::SIGSTOP, libc::SIGCONT].contains(&signal))
            {
                // SAFETY: it touches no memory.
                Some(pid) => _ = unsafe { libc::kill(pid.cast_signed(), signal) },
                None => signal_all(&[signal]),
            },
            Order::Resize(window) => {
                self.terminal.as_ref().map(|it| rustix::termios::tcsetwinsize(it, terminal_size(window)));
            }
            Order::Release(pairs) => self.world.iter().for_each(|world| world.release(pairs.clone())),
            Order::Start(_) => {}
        }
    }

    fn feed(&mut self, mut stdin: impl Write + Send + 'static) -> Result<()> {
        let (input, pieces) = mpsc::channel::<Arc<Piece>>();
        self.inputs.push(input);
        in_thread(move || drop(pieces.iter().try_for_each(|piece| stdin.write_all(&piece.0))))
    }
}
