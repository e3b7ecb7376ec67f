//! One piece to a TLS connection. The request is two bytes of length, and JSON. The reply is a byte that is a
//! [`Refusal`], or else zero and then the piece's hash, its length in eight bytes, and the piece.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use dandori_model::Blob;
use serde::{Deserialize, Serialize};

pub(crate) const GRANTED: u8 = 0;
/// For one piece, which allows a link as slow as 70 kB/s.
pub(crate) const LONGEST_PIECE: Duration = Duration::from_secs(120);
/// Of the secret that both ends of one connection derive. A signature of it is of no use on any other.
pub(crate) const BINDING: &[u8] = b"EXPORTER-dandori-piece-1";
/// How soon a wait notices that it is no longer wanted.
const GLANCE: Duration = Duration::from_millis(100);

#[derive(Serialize, Deserialize)]
pub(crate) struct Request {
    pub grant: Blob,
    pub place: u32,
    /// The asker's signature of the connection's [`BINDING`].
    pub proof: Blob,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error("it does not know the grant as the server's")]
    Forged = 1,
    #[error("it takes the grant to have expired; check its clock")]
    Expired = 2,
    #[error("the grant is for another node")]
    Foreign = 3,
    #[error("it no longer has the piece")]
    Missing = 4,
    #[error("its copy of the piece is damaged")]
    Damaged = 5,
}

impl Refusal {
    pub(crate) fn of(code: u8) -> Option<Self> {
        let all = [Self::Forged, Self::Expired, Self::Foreign, Self::Missing, Self::Damaged];
        all.into_iter().find(|&refusal| refusal as u8 == code)
    }
}

/// A socket that neither a silent nor a dribbling peer can hold for long.
pub(crate) struct Timed<'a> {
    socket: TcpStream,
    silence: Duration,
    pub deadline: Instant,
    is_wanted: &'a dyn Fn() -> bool,
}

impl<'a> Timed<'a> {
    pub fn new(
        socket: TcpStream,
        silence: Duration,
        total: Duration,
        is_wanted: &'a dyn Fn() -> bool,
    ) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(GLANCE))?;
        socket.set_write_timeout(Some(GLANCE))?;
        Ok(Self { socket, silence, deadline: Instant::now() + total, is_wanted })
    }

    fn persist<T>(&mut self, mut step: impl FnMut(&mut TcpStream) -> io::Result<T>) -> io::Result<T> {
        let end = self.deadline.min(Instant::now() + self.silence);
        while Instant::now() < end && (self.is_wanted)() {
            match step(&mut self.socket) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                outcome => return outcome,
            }
        }
        Err(ErrorKind::TimedOut.into())
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.persist(|socket| socket.read(into))
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.persist(|socket| socket.write(bytes))
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.persist(|socket| socket.write_vectored(parts))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub(crate) fn read_array<const N: usize>(stream: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    stream.read_exact(&mut bytes).map(|()| bytes)
}
