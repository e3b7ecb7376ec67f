//! The way to the shepherd on one node.
//!
//! A far one is called by a process of its own, which outlives a killed `srun` to pass that on.

use std::io::BufReader;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use dandori_model::Blob;

use super::messages::{self, Order, Part, Report, Route};
use super::signals::Heard;
use super::streams::Outlets;
use super::{OWN_BINARY, in_thread, node};
use crate::commands::run::input;

const PIECE: usize = 64 << 10;
/// The pieces of input that a node may have yet to hand over.
const AHEAD: usize = 16;

/// Nodes are numbered as the step has them.
pub enum Event {
    Reported(usize, Report),
    Closed(usize),
    Heard(Heard),
    Failed(anyhow::Error),
}

#[derive(Clone)]
pub struct Line {
    pub node: String,
    orders: Sender<Order>,
    /// Set if a task there reads `srun`'s stdin. It yields for each piece that has been taken.
    fed: Option<Arc<Mutex<Receiver<()>>>>,
}

impl Line {
    pub fn open(
        node: &str,
        is_here: bool,
        part: Part,
        outlets: Arc<Outlets>,
        (index, events): (usize, Sender<Event>),
    ) -> Result<Self> {
        let mut command = Command::new(OWN_BINARY);
        if !is_here {
            command.args(["exec", &format!("--node={node}"), "--", OWN_BINARY]);
        }
        command.arg0("dandori").arg(node::ARGUMENT).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Keys that are pressed at a terminal then reach the tasks only through `srun`.
        // SAFETY: the closure only makes a system call.
        let child = unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }.spawn();
        let mut child = child.with_context(|| format!("cannot start the tasks on {node}"))?;
        let (mut input, output) = child.stdin.take().zip(child.stdout.take()).context("a pipe is missing")?;

        let ((orders, queue), (was_fed, fed)) = (mpsc::channel(), mpsc::channel());
        let wants_input = part.tasks.iter().any(|task| task.streams[0] == Route::Srun);
        let line = Self { node: node.into(), orders, fed: wants_input.then(|| Arc::new(Mutex::new(fed))) };
        line.send(Order::Start(part.into()));
        in_thread(move || drop(queue.iter().try_for_each(|order| messages::write(&mut input, &order))))?;
        in_thread(move || {
            for report in messages::read(BufReader::new(output)) {
                match report {
                    Report::Output(stream, bytes) => {
                        outlets
                            .write(stream, &bytes.0)
                            .unwrap_or_else(|it| drop(events.send(Event::Failed(it))));
                    }
                    Report::Fed => _ = was_fed.send(()),
                    report => drop(events.send(Event::Reported(index, report))),
                }
            }
            let _ = child.wait();
            let _ = events.send(Event::Closed(index));
        })?;
        Ok(line)
    }

    /// Never waits, so a signal gets past input that nobody reads.
    pub fn send(&self, order: Order) {
        let _ = self.orders.send(order);
    }

    /// Says whether the node is still there.
    fn await_room(&self) -> bool {
        self.fed.as_ref().is_some_and(|fed| fed.lock().is_ok_and(|fed| fed.recv().is_ok()))
    }
}

/// Copies stdin to every node that wants it.
pub fn forward_input(lines: &[Line], events: Sender<Event>) -> Result<()> {
    let mut lines: Vec<_> = lines.iter().filter(|line| line.fed.is_some()).cloned().collect();
    let mut forward = move || {
        input::prepare();
        let (mut piece, mut sent) = (vec![0; PIECE], 0);
        while !lines.is_empty() {
            let (length, is_last) = input::fill(&mut piece).context("cannot read stdin")?;
            lines.iter().for_each(|line| line.send(Order::Input(Blob(piece[..length].into()))));
            if is_last {
                lines.drain(..).for_each(|line| line.send(Order::EndOfInput));
            }
            sent += 1;
            lines.retain(|line| sent < AHEAD || line.await_room());
        }
        Ok(())
    };
    in_thread(move || forward().unwrap_or_else(|error| drop(events.send(Event::Failed(error)))))
}
