//! Choosing the address. Agents, logins and running jobs all remember it, so it stays the same where it can.

use std::fs;
use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, ToSocketAddrs};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::net::{self, AddressFamily, SocketType, sockopt};

const DEFAULT_PORT: u16 = 7733;
const LAST_ADDRESS: &str = "address";

pub fn listen(folder: &Path, asked: Option<&str>) -> Result<TcpListener> {
    let last = fs::read_to_string(folder.join(LAST_ADDRESS))
        .ok()
        .and_then(|text| text.trim().parse::<SocketAddr>().ok());
    let (address, ports) = match asked.map(resolve).transpose()? {
        Some(address) if address.port() != 0 => (address, vec![]),
        Some(address) => (address, Vec::from_iter(last.map(|last| last.port()))),
        None => {
            let ip = last.map_or(Ipv4Addr::LOCALHOST.into(), |last| last.ip());
            (SocketAddr::new(ip, 0), last.map(|last| last.port()).into_iter().chain([DEFAULT_PORT]).collect())
        }
    };
    let preferred = ports.into_iter().find_map(|port| bind(SocketAddr::new(address.ip(), port)).ok());
    let listener = preferred.map_or_else(|| bind(address), Ok).map_err(|error| match error.kind() {
        ErrorKind::AddrInUse => {
            anyhow!(
                "{address} is already in use; stop what listens there, or choose another port with --listen"
            )
        }
        _ => anyhow!("cannot listen on {address}: {error}; choose another address with --listen"),
    })?;
    let bound = listener.local_addr()?;
    if last != Some(bound) {
        if let Some(last) = last {
            log::warn!(
                "listening on {bound}, and no longer on {last}; agents that knew that address need a new --join"
            );
        }
        let path = folder.join(LAST_ADDRESS);
        fs::write(&path, format!("{bound}\n")).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(listener)
}

/// The address by which this host reaches a listener.
pub fn local_url(mut address: SocketAddr, has_tls: bool) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    format!("{}://{address}", if has_tls { "https" } else { "http" })
}

fn resolve(text: &str) -> Result<SocketAddr> {
    let hint = || format!("cannot listen on {text:?}; write HOST:PORT, such as 127.0.0.1:{DEFAULT_PORT}");
    text.to_socket_addrs().with_context(hint)?.min_by_key(SocketAddr::is_ipv6).with_context(hint)
}

/// It belongs to no runtime, since it outlives them.
fn bind(address: SocketAddr) -> std::io::Result<TcpListener> {
    let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
    let socket = net::socket(family, SocketType::STREAM, None)?;
    rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    sockopt::set_socket_reuseaddr(&socket, true)?;
    // Accepted connections inherit these. An idle one to a machine that has gone would stay open for ever.
    sockopt::set_tcp_nodelay(&socket, true)?;
    sockopt::set_socket_keepalive(&socket, true)?;
    sockopt::set_tcp_keepidle(&socket, Duration::from_secs(300))?;
    net::bind(&socket, &address)?;
    net::listen(&socket, 4096)?;
    Ok(socket.into())
}
