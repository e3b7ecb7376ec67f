//! How the agent's other threads reach the one that holds its state.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use dandori_model::RunId;
use dandori_model::learn::Survey;
use dandori_model::wire::Reply;
use rustix::event::EventfdFlags;

use crate::link::Ring;
use crate::protocol::{Fetched, Outcome};
use crate::sense::Reading;
use crate::sleep::Drowse;
use crate::upload::Errand;

pub enum Event {
    Answered(dandori_client::Result<Reply>),
    Rung(Ring),
    Uploaded(Errand),
    Fetched(RunId, Fetched),
    /// Nothing is left of a run whose keeper died.
    Cleared(Box<Outcome>),
    Surveyed(Box<Survey>),
    Sensed(Box<Reading>),
    Drowsed(Drowse),
    Stop,
}

/// Readable when there are events.
pub struct Inbox<E = Event> {
    events: mpsc::Receiver<E>,
    signal: Arc<OwnedFd>,
}

pub struct Post<E = Event> {
    events: mpsc::Sender<E>,
    signal: Arc<OwnedFd>,
}

impl<E> Clone for Post<E> {
    fn clone(&self) -> Self {
        Self { events: self.events.clone(), signal: Arc::clone(&self.signal) }
    }
}

pub fn open<E>() -> io::Result<(Inbox<E>, Post<E>)> {
    let signal = Arc::new(rustix::event::eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?);
    let (sender, events) = mpsc::channel();
    Ok((Inbox { events, signal: Arc::clone(&signal) }, Post { events: sender, signal }))
}

impl<E> Inbox<E> {
    pub fn take(&self) -> Vec<E> {
        rustix::io::read(&self.signal, &mut [0; 8]).ok();
        self.events.try_iter().collect()
    }
}

impl<E> AsFd for Inbox<E> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signal.as_fd()
    }
}

impl<E> Post<E> {
    /// Returns whether the agent is still there.
    pub fn send(&self, event: E) -> bool {
        self.events.send(event).is_ok() && rustix::io::write(&self.signal, &1u64.to_ne_bytes()).is_ok()
    }
}

/// Starts a thread that is never joined: each ends when the agent has gone, or with the process.
pub fn detach(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.into()).spawn(work).map(drop)
}
