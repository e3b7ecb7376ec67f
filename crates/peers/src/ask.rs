//! A fetch's side: asking a peer for a piece, always straight at the address that the tracker gave.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use dandori_model::Blob;
use dandori_model::files::Hash;
use dandori_model::swarm::{PublicKey, Supplier};
use rustls::{ClientConnection, StreamOwned};

use crate::protocol::{BINDING, GRANTED, LONGEST_PIECE, Request, Timed, read_array};
use crate::{Refusal, Signer, tls};

/// Leaves time for a lost first packet to be sent again.
const CONNECT: Duration = Duration::from_secs(3);
const SILENCE: Duration = Duration::from_secs(8);

/// One fetch, as its grants name it.
pub struct Asker(Signer);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("it cannot be reached: {0}")]
    Unreachable(io::Error),
    #[error("it broke off: {0}")]
    Broken(io::Error),
    #[error("it stopped sending")]
    Silent,
    #[error(transparent)]
    Refused(Refusal),
    #[error("what it sent was corrupt")]
    Corrupt,
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::TimedOut => Self::Silent,
            ErrorKind::UnexpectedEof => Self::Broken(io::Error::other("the connection was closed")),
            _ => Self::Broken(error),
        }
    }
}

impl Asker {
    pub fn new() -> anyhow::Result<Self> {
        Signer::random().map(Self)
    }

    pub fn key(&self) -> PublicKey {
        self.0.key()
    }

    /// Fills `into` and returns its hash. With no `expected` one, the piece is checked against that which the
    /// supplier noted when it got the piece itself. Gives up soon after `is_wanted` turns false.
    pub fn fetch(
        &self,
        supplier: &Supplier,
        place: u32,
        expected: Option<Hash>,
        into: &mut [u8],
        is_wanted: &dyn Fn() -> bool,
    ) -> Result<Hash, Fault> {
        let mut stream = self.request(supplier, place, is_wanted)?;
        let [code] = read_array(&mut stream)?;
        if code != GRANTED {
            return Err(Refusal::of(code).map_or(Fault::Corrupt, Fault::Refused));
        }
        let stated = Hash(read_array(&mut stream)?);
        if u64::from_be_bytes(read_array(&mut stream)?) != into.len() as u64 {
            return Err(Fault::Corrupt);
        }
        stream.read_exact(into)?;
        let hash = expected.unwrap_or(stated);
        if blake3::hash(into) == hash.0 { Ok(hash) } else { Err(Fault::Corrupt) }
    }

    fn request<'a>(
        &self,
        Supplier { endpoint, grant, .. }: &Supplier,
        place: u32,
        is_wanted: &'a dyn Fn() -> bool,
    ) -> Result<impl Read + use<'a>, Fault> {
        let socket = TcpStream::connect_timeout(&endpoint.address, CONNECT).map_err(Fault::Unreachable)?;
        let mut socket = Timed::new(socket, SILENCE, LONGEST_PIECE, is_wanted)?;
        let mut connection = tls::asking(endpoint.pin)
            .and_then(|config| ClientConnection::new(config, endpoint.address.ip().into()))
            .map_err(io::Error::other)?;
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        let binding = connection.export_keying_material([0; 32], BINDING, None).map_err(io::Error::other)?;
        let request = Request { grant: grant.clone(), place, proof: Blob(self.0.sign(&binding)) };
        let request = serde_json::to_vec(&request).map_err(io::Error::other)?;
        let length = u16::try_from(request.len()).map_err(io::Error::other)?;
        let mut stream = StreamOwned::new(connection, socket);
        stream.write_all(&[&length.to_be_bytes()[..], &request].concat())?;
        stream.flush()?;
        Ok(stream)
    }
}
