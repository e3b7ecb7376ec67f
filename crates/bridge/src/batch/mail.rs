//! How the bridge's loop and the clerks reach the outlet's thread, which also waits for files.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use dandori_agent::inbox::{Inbox, Post};
use rustix::event::{PollFd, PollFlags, Timespec};

use super::clerks::Answer;
use crate::outlet::{Command, Outlet};

pub enum Letter {
    Command(Box<Command>),
    Answer(Answer),
    Farewell,
}

/// The outlet, as the loop has it.
pub struct Handle(pub Post<Letter>);

/// Returns when there are letters, `other` can be read, or the deadline has come.
pub fn wait(inbox: &Inbox<Letter>, other: Option<BorrowedFd>, deadline: Instant) -> Vec<Letter> {
    let mut watched = vec![PollFd::new(inbox, PollFlags::IN)];
    watched.extend(other.map(|other| PollFd::from_borrowed_fd(other, PollFlags::IN)));
    let patience = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    rustix::event::poll(&mut watched, patience.as_ref()).ok();
    inbox.take()
}

impl Outlet for Handle {
    fn obey(&mut self, command: Command) {
        self.0.send(Letter::Command(Box::new(command)));
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.send(Letter::Farewell);
    }
}
