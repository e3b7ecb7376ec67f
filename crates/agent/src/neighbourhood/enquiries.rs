//! How `net find` reaches the directory: by a socket in the agent's folder, with one JSON message each way.

use std::fs;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Result, anyhow};
use dandori_model::limits;
use dandori_model::net::{Found, Query};
use dandori_overlay::{Error, Overlay};
use serde::{Deserialize, Serialize};

use crate::inbox::detach;
use crate::spool::at_socket;

const SOCKET: &str = "directory.socket";
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Reply {
    Found(Found),
    Refused(String),
    /// The server may know more.
    Unanswered,
}

/// Answers until it is dropped.
pub struct Enquiries(Arc<UnixListener>);

impl Enquiries {
    pub fn open(folder: &Path, overlay: Weak<Overlay>) -> io::Result<Self> {
        fs::remove_file(folder.join(SOCKET)).ok();
        let listener = Arc::new(at_socket(folder, SOCKET, UnixListener::bind)?);
        let own = Arc::clone(&listener);
        detach("enquiries", move || {
            own.incoming().map_while(Result::ok).for_each(|caller| _ = answer(&caller, &overlay))
        })?;
        Ok(Self(listener))
    }
}

impl Drop for Enquiries {
    fn drop(&mut self) {
        // It wakes the thread that waits for a caller.
        rustix::net::shutdown(&*self.0, rustix::net::Shutdown::Both).ok();
    }
}

fn receive<T: serde::de::DeserializeOwned>(stream: &UnixStream) -> Result<T> {
    stream.set_read_timeout(Some(PATIENCE))?;
    Ok(serde_json::from_reader(io::BufReader::new(stream.take(limits::SUBMISSION_BODY.0)))?)
}

fn send(mut stream: &UnixStream, message: &impl Serialize) -> Result<()> {
    stream.set_write_timeout(Some(PATIENCE))?;
    io::Write::write_all(&mut stream, &serde_json::to_vec(message)?)?;
    Ok(stream.shutdown(Shutdown::Write)?)
}

fn answer(caller: &UnixStream, overlay: &Weak<Overlay>) -> Result<()> {
    let query = receive(caller)?;
    let reply = match overlay.upgrade().map(|overlay| overlay.find(query)) {
        Some(Ok(found)) => Reply::Found(found),
        Some(Err(Error::Invalid(invalid))) => Reply::Refused(invalid.0),
        _ => Reply::Unanswered,
    };
    send(caller, &reply)
}

/// Asks the agent that has this folder. `None` if there is none, or its directory has no answer.
pub fn ask(agent_folder: &Path, query: &Query) -> Option<Result<Found>> {
    let agent = at_socket(agent_folder, SOCKET, UnixStream::connect).ok()?;
    match send(&agent, query).and_then(|()| receive(&agent)).ok()? {
        Reply::Found(found) => Some(Ok(found)),
        Reply::Refused(why) => Some(Err(anyhow!(why))),
        Reply::Unanswered => None,
    }
}
