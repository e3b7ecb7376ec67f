//! Serves PMI to the tasks of a node. Only a barrier involves the others.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use dandori_slurm::srun::pmi::{self, Answer, Pairs, Table};

use super::report;
use crate::commands::slurm::srun::in_thread;
use crate::commands::slurm::srun::messages::{self, Report};

pub struct World {
    size: u32,
    ranks_here: usize,
    state: Mutex<State>,
}

struct State {
    table: Table,
    at_barrier: Vec<Arc<UnixStream>>,
    left: HashSet<u32>,
}

fn say(mut socket: &UnixStream, line: &str) -> io::Result<()> {
    socket.write_all(format!("{line}\n").as_bytes())
}

impl World {
    pub fn new(messages::World { name, size, mapping }: messages::World, ranks_here: usize) -> Self {
        let state =
            State { table: Table::new(name, size, mapping), at_barrier: Vec::new(), left: HashSet::new() };
        Self { size, ranks_here, state: Mutex::new(state) }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns the socket that the task must inherit.
    pub fn admit(self: &Arc<Self>, rank: u32, command: &mut Command) -> Result<UnixStream> {
        let ((ours, theirs), world) = (UnixStream::pair()?, Arc::clone(self));
        command.env("PMI_FD", theirs.as_raw_fd().to_string());
        command.env("PMI_RANK", rank.to_string()).env("PMI_SIZE", self.size.to_string());
        in_thread(move || drop(world.serve(rank, &Arc::new(ours)))).map(|()| theirs)
    }

    fn serve(&self, rank: u32, socket: &Arc<UnixStream>) -> io::Result<()> {
        let (mut reader, mut line) = (BufReader::new(&**socket), String::new());
        while reader.by_ref().take(pmi::LONGEST_LINE).read_line(&mut line)? > 0 {
            let answer = self.state().table.answer(&std::mem::take(&mut line));
            match answer {
                Answer::Line(line) => say(socket, &line)?,
                Answer::Welcome(line) => {
                    self.state().left.remove(&rank);
                    report(&Report::Joined);
                    say(socket, line)?;
                }
                Answer::Farewell(line) => {
                    self.state().left.insert(rank);
                    say(socket, line)?;
                }
                Answer::Barrier => {
                    let mut state = self.state();
                    state.at_barrier.push(Arc::clone(socket));
                    if state.at_barrier.len() == self.ranks_here {
                        report(&Report::Barrier(state.table.take_news()));
                    }
                }
                Answer::Abort(code) => report(&Report::Abort { rank, code }),
                Answer::Refusal(why) => report(&Report::Failed(format!("task {rank}: {why}"))),
            }
        }
        Ok(())
    }

    pub fn release(&self, pairs: Pairs) {
        let mut state = self.state();
        state.table.learn(pairs);
        state.at_barrier.drain(..).for_each(|socket| drop(say(&socket, pmi::RELEASE)));
    }

    pub fn has_left(&self, rank: u32) -> bool {
        self.state().left.contains(&rank)
    }
}
