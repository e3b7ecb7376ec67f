//! The agent's side: serving pieces against grants.

use std::io::{self, BufReader, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use dandori_model::Pin;
use dandori_model::swarm::{Endpoint, PublicKey};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use crate::grant::{Grant, is_signed};
use crate::protocol::{BINDING, GRANTED, LONGEST_PIECE, Request, Timed, read_array};
use crate::shelf::{self, Found};
use crate::{Refusal, tls};

/// Each has a thread and about 200 kB. Any more are closed at once.
pub(crate) const CONNECTIONS: usize = 64;
/// For a stranger to show a grant.
const INTRODUCTION: Duration = Duration::from_secs(10);
const SILENCE: Duration = Duration::from_secs(20);
const CHUNK_BYTES: usize = 64 << 10;
/// When the process is out of file descriptors, trying again at once would only spin.
const AFTER_FAILURE: Duration = Duration::from_millis(100);

/// What a listener needs to know of its node.
pub trait Host: Send + Sync + 'static {
    /// The key of the server's [`Signer`](crate::Signer). Until there is one, nothing is served.
    fn server_key(&self) -> Option<PublicKey>;

    /// The caches to look in for a Unix account, or with `None` for the agent's own store. Links are followed on
    /// the way to a folder, so only its last name may be one that the account can replace.
    fn folders(&self, account: Option<&str>) -> Vec<PathBuf>;
}

/// Serves until it is dropped.
pub struct Listener {
    endpoint: Endpoint,
    service: Arc<Service>,
}

struct Service {
    socket: TcpListener,
    config: Arc<ServerConfig>,
    pin: Pin,
    host: Box<dyn Host>,
    connections: AtomicUsize,
    is_open: AtomicBool,
}

/// One of the [`CONNECTIONS`].
struct Seat(Arc<Service>);

impl Listener {
    pub fn start(address: IpAddr, port: Option<u16>, host: impl Host) -> Result<Self> {
        let socket = TcpListener::bind((address, port.unwrap_or(0)))
            .with_context(|| format!("cannot listen for peers on {address}"))?;
        let (config, pin) = tls::serving()?;
        let endpoint = Endpoint { address: socket.local_addr()?, pin };
        let (host, connections, is_open) = (Box::new(host), 0.into(), true.into());
        let service = Arc::new(Service { socket, config, pin, host, connections, is_open });
        let shared = service.clone();
        thread::Builder::new()
            .name("peers".into())
            .spawn(|| shared.accept())
            .context("cannot start a thread")?;
        Ok(Self { endpoint, service })
    }

    pub fn endpoint(&self) -> Endpoint {
        self.endpoint
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.service.is_open.store(false, Ordering::SeqCst);
        // Wakes the thread that waits in `accept`.
        let _ = rustix::net::shutdown(&self.service.socket, rustix::net::Shutdown::Both);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.0.connections.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Service {
    fn accept(self: Arc<Self>) {
        while self.is_open.load(Ordering::SeqCst) {
            let Ok((socket, _)) = self.socket.accept() else {
                thread::sleep(AFTER_FAILURE);
                continue;
            };
            let (others, seat) = (self.connections.fetch_add(1, Ordering::SeqCst), Seat(self.clone()));
            if others < CONNECTIONS {
                // A failure is the asker's to report, who gets the piece elsewhere.
                let _ = thread::Builder::new().name("peer".into()).spawn(move || seat.0.serve(socket));
            }
        }
    }

    fn serve(&self, socket: TcpStream) -> Result<()> {
        let is_open = || self.is_open.load(Ordering::SeqCst);
        let socket = Timed::new(socket, SILENCE, INTRODUCTION, &is_open)?;
        let mut stream = StreamOwned::new(ServerConnection::new(self.config.clone())?, socket);
        let mut request = vec![0; u16::from_be_bytes(read_array(&mut stream)?).into()];
        stream.read_exact(&mut request)?;
        let binding = stream.conn.export_keying_material([0; 32], BINDING, None)?;
        match self.look_up(&serde_json::from_slice(&request)?, &binding) {
            Ok(Found { hash, length, file }) => {
                stream.sock.deadline = Instant::now() + LONGEST_PIECE;
                stream.write_all(&[&[GRANTED][..], &hash.0, &length.to_be_bytes()].concat())?;
                io::copy(&mut BufReader::with_capacity(CHUNK_BYTES, file.take(length)), &mut stream)?;
            }
            Err(refusal) => stream.write_all(&[refusal as u8])?,
        }
        Ok(stream.flush()?)
    }

    fn look_up(&self, request: &Request, binding: &[u8]) -> Result<Found, Refusal> {
        let server = self.host.server_key().ok_or(Refusal::Forged)?;
        let grant = Grant::open(&request.grant, server, SystemTime::now().into())?;
        if grant.supplier != self.pin || !is_signed(grant.asker, binding, &request.proof.0) {
            return Err(Refusal::Foreign);
        }
        let mut refusal = Refusal::Missing;
        for folder in self.host.folders(grant.account.as_deref()) {
            match shelf::find(&folder, grant.list, request.place) {
                Ok(found) => return Ok(found),
                Err(Refusal::Missing) => {}
                Err(worse) => refusal = worse,
            }
        }
        Err(refusal)
    }
}
