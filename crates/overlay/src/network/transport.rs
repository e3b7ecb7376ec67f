//! TCP under the cluster's key, noise and yamux.
//!
//! libp2p's own TCP will not do: the listener has to outlive a change of key, and to take probes too.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use dandori_model::net::OverlayKey;
use futures_util::future::BoxFuture;
use futures_util::{AsyncRead, AsyncWrite, FutureExt};
use libp2p::core::muxing::StreamMuxerBox;
use libp2p::core::transport::{Boxed, DialOpts, ListenerId, TransportError, TransportEvent};
use libp2p::core::upgrade::Version;
use libp2p::identity::Keypair;
use libp2p::multiaddr::Protocol;
use libp2p::pnet::{PnetConfig, PreSharedKey};
use libp2p::{Multiaddr, PeerId, Transport, noise, yamux};
use tokio::io::{AsyncRead as _, AsyncWrite as _, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep};

use crate::message::Ticket;
use crate::probe::{self, Tickets};

const HANDSHAKE: Duration = Duration::from_secs(5);
/// Without it, a process that is out of descriptors would spin.
const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(1);

pub fn private(
    listener: Arc<TcpListener>,
    tickets: Tickets,
    identity: &Keypair,
    key: OverlayKey,
) -> io::Result<Boxed<(PeerId, StreamMuxerBox)>> {
    Ok(Tcp { listener, tickets, id: ListenerId::next(), pause: None }
        .and_then(move |socket, _| PnetConfig::new(PreSharedKey::new(key.0)).handshake(socket))
        .upgrade(Version::V1)
        .authenticate(noise::Config::new(identity).map_err(io::Error::other)?)
        .multiplex(yamux::Config::default())
        .timeout(HANDSHAKE)
        .boxed())
}

pub fn multiaddr(address: SocketAddr) -> Multiaddr {
    Multiaddr::from(address.ip()).with(Protocol::Tcp(address.port()))
}

fn socket_address(address: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = address.iter();
    let (ip, port): (IpAddr, _) = match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Tcp(port)) => (ip.into(), port),
        (Protocol::Ip6(ip), Protocol::Tcp(port)) => (ip.into(), port),
        _ => return None,
    };
    Some((ip, port).into())
}

struct Tcp {
    listener: Arc<TcpListener>,
    tickets: Tickets,
    id: ListenerId,
    pause: Option<Pin<Box<Sleep>>>,
}

impl Transport for Tcp {
    type Output = Socket;
    type Error = io::Error;
    type ListenerUpgrade = BoxFuture<'static, io::Result<Socket>>;
    type Dial = Self::ListenerUpgrade;

    /// It listens from the start, and nowhere else.
    fn listen_on(&mut self, _: ListenerId, address: Multiaddr) -> Result<(), TransportError<io::Error>> {
        Err(TransportError::MultiaddrNotSupported(address))
    }

    fn remove_listener(&mut self, _: ListenerId) -> bool {
        false
    }

    fn dial(&mut self, address: Multiaddr, _: DialOpts) -> Result<Self::Dial, TransportError<io::Error>> {
        let address = socket_address(&address).ok_or(TransportError::MultiaddrNotSupported(address))?;
        let dialling = async move {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true).map(|()| Socket(stream))
        };
        Ok(dialling.boxed())
    }

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<TransportEvent<Self::Dial, io::Error>> {
        loop {
            if let Some(pause) = &mut self.pause {
                ready!(pause.poll_unpin(cx));
                self.pause = None;
            }
            match (ready!(self.listener.poll_accept(cx)), self.listener.local_addr()) {
                (Ok((stream, from)), Ok(local)) => {
                    return Poll::Ready(TransportEvent::Incoming {
                        listener_id: self.id,
                        upgrade: divert_probe(stream, self.tickets.clone()).boxed(),
                        local_addr: multiaddr(local),
                        send_back_addr: multiaddr(from),
                    });
                }
                _ => self.pause = Some(Box::pin(sleep(PAUSE_AFTER_ERROR))),
            }
        }
    }
}

async fn divert_probe(stream: TcpStream, tickets: Tickets) -> io::Result<Socket> {
    stream.set_nodelay(true)?;
    let mut start = Ticket::default();
    if stream.peek(&mut start).await? == start.len() && tickets.redeem(&start) {
        probe::serve(stream)?;
        return Err(io::Error::other("the connection is a probe"));
    }
    Ok(Socket(stream))
}

/// Gives tokio's stream the traits that libp2p uses.
struct Socket(TcpStream);

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(bytes);
        Pin::new(&mut self.0).poll_read(cx, &mut buffer).map_ok(|()| buffer.filled().len())
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
