//! The overlay in which nodes measure each other, form latency groups and keep a directory, after Ujiie, Sugaya and
//! Aso (2008). The server only introduces nodes, so all of it goes on while the server is down.
//!
//! `node` decides and does no I/O. The `driver` runs it on one thread, over the private libp2p `network`, with a
//! `probe` for measuring and the `directory` for finding nodes.

mod directory;
mod driver;
mod message;
mod network;
mod node;
mod probe;
mod saved;

use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::path::PathBuf;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use dandori_model::Invalid;
use dandori_model::net::{Attributes, Contact, Findings, Found, Query, Roster};
pub use dandori_optimize::groups::Apart;
use tokio::sync::{mpsc, oneshot};

use self::driver::{Command, Driver};
use self::saved::Saved;

pub const DEFAULT_STEP: Duration = Duration::from_secs(5);
/// With less, members would be given up for gone in the time of one handshake.
pub const SHORTEST_STEP: Duration = Duration::from_millis(20);
pub const LONGEST_STEP: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone)]
pub struct Config {
    /// Holds `overlay.json`, and is made if it is missing.
    pub folder: PathBuf,
    /// The one address to listen on, by which other nodes reach this one.
    pub ip: IpAddr,
    /// `None` for the port of last time, or else any.
    pub port: Option<u16>,
    /// The machine's DNS domain. A newcomer looks there and in its subnet first.
    pub domain: Option<String>,
    /// Sets the pace. A node makes at most one measurement in a step, and with no news reports every twelfth.
    pub step: Duration,
    /// In milliseconds. All nodes should agree on it.
    pub apart: Apart,
}

impl Config {
    pub fn new(folder: PathBuf, ip: IpAddr) -> Self {
        Self { folder, ip, port: None, domain: None, step: DEFAULT_STEP, apart: Apart::SITES }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error("cannot listen for other nodes on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    #[error("cannot use {}: {}", .0.display(), .1)]
    File(PathBuf, io::Error),
    #[error("cannot start the overlay: {0}")]
    Start(io::Error),
    #[error("no group's representative answers yet; try again soon")]
    NoDirectory,
    #[error("the directory has no node named {0}")]
    UnknownNode(String),
    #[error("the overlay has stopped")]
    Stopped,
}

/// Stops when it is dropped.
pub struct Overlay {
    contact: Contact,
    commands: mpsc::UnboundedSender<Command>,
    thread: Option<JoinHandle<()>>,
}

impl Overlay {
    /// `tell` gets the findings at the start, and then within a step of each change. It runs on
    /// the overlay's thread, so it must neither block nor call [`Overlay::find`].
    pub fn start(
        config: Config,
        attributes: Attributes,
        tell: impl Fn(Findings) + Send + 'static,
    ) -> Result<Self, Error> {
        attributes.check()?;
        let config = Config { step: config.step.clamp(SHORTEST_STEP, LONGEST_STEP), ..config };
        let mut saved = Saved::read(&config.folder)?;
        let identity = saved.identity().map_err(Error::Start)?;
        let peer = identity.public().to_peer_id().to_string();
        Contact { peer: peer.clone(), address: (config.ip, 1).into() }.check()?;
        let (listener, address) = match config.port {
            Some(port) => listen((config.ip, port).into())?,
            None => listen((config.ip, saved.port).into()).or_else(|_| listen((config.ip, 0).into()))?,
        };
        saved.port = address.port();
        saved.write(&config.folder)?;
        let contact = Contact { peer, address };
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::Start)?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener).map_err(Error::Start)?
        };
        let (commands, inbox) = mpsc::unbounded_channel();
        let driver = Driver::new(config, saved, listener, contact.clone(), attributes);
        let thread = thread::Builder::new().name("overlay".into());
        let thread = thread.spawn(move || runtime.block_on(driver.run(inbox, tell))).map_err(Error::Start)?;
        Ok(Self { contact, commands, thread: Some(thread) })
    }

    /// For the server to pass on. It stays the same until the overlay stops.
    pub fn contact(&self) -> &Contact {
        &self.contact
    }

    /// A new key ends all connections that were made with the old one.
    pub fn set_roster(&self, roster: Roster) -> Result<(), Error> {
        roster.check()?;
        self.send(Command::Roster(roster))
    }

    /// The name stays that of the start.
    pub fn set_attributes(&self, attributes: Attributes) -> Result<(), Error> {
        attributes.check()?;
        self.send(Command::Attributes(attributes))
    }

    /// Blocks for some round trips, or for some seconds if representatives are dead. Not for use in async code.
    pub fn find(&self, query: Query) -> Result<Found, Error> {
        query.check()?;
        let (reply, answer) = oneshot::channel();
        self.send(Command::Find(query, reply))?;
        answer.blocking_recv().map_err(|_| Error::Stopped)?
    }

    fn send(&self, command: Command) -> Result<(), Error> {
        self.commands.send(command).map_err(|_| Error::Stopped)
    }
}

impl Drop for Overlay {
    fn drop(&mut self) {
        self.send(Command::Stop).ok();
        self.thread.take().map(JoinHandle::join);
    }
}

fn listen(address: SocketAddr) -> Result<(TcpListener, SocketAddr), Error> {
    let bound = TcpListener::bind(address).and_then(|listener| {
        listener.set_nonblocking(true)?;
        listener.local_addr().map(|address| (listener, address))
    });
    bound.map_err(|error| Error::Listen(address, error))
}
