//! The address by which other nodes can probably reach this one, and the card by which it can be woken.

use std::ffi::CStr;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs, UdpSocket};

use dandori_model::power::{Lan, Mac};

const PROXY_VARIABLES: [&str; 6] =
    ["ALL_PROXY", "all_proxy", "HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"];

pub struct Finder {
    urls: Vec<String>,
    /// Looked up until there is an answer, and then kept.
    peers: Vec<SocketAddr>,
    /// Other machines may have joined even if the server is on loopback, which it may be through a tunnel.
    has_tls: bool,
}

impl Finder {
    pub fn new(server_urls: &str) -> Self {
        let urls: Vec<String> = server_urls.split(',').map(|url| url.trim().into()).collect();
        Self { has_tls: urls.iter().any(|url| url.starts_with("https:")), urls, peers: Vec::new() }
    }

    fn peers(&mut self) -> &[SocketAddr] {
        if self.peers.is_empty() {
            self.peers = self.urls.iter().flat_map(|url| resolve(url)).collect();
        }
        &self.peers
    }

    /// Only the card that leads to the server counts, so nothing is ever sent to another network.
    pub fn lan(&mut self) -> Option<Lan> {
        let cards = interfaces();
        self.peers().iter().find_map(|&peer| {
            let (IpAddr::V4(server), source) = (peer.ip(), source_towards(peer)?) else { return None };
            let card = cards.iter().find(|card| card.address == source && card.address != server)?;
            let has_server = server & card.mask == card.address & card.mask;
            Some(Lan { mac: card.mac?, broadcast: card.address | !card.mask, has_server })
        })
    }

    pub fn look(&mut self) -> Option<String> {
        let mut sources: Vec<IpAddr> = self.peers().iter().filter_map(|&peer| source_towards(peer)).collect();
        if sources.is_empty() && self.has_tls {
            let proxy = PROXY_VARIABLES.iter().find_map(|name| std::env::var(name).ok());
            sources = proxy.iter().flat_map(|url| resolve(url)).filter_map(source_towards).collect();
        }
        sources.sort_by_key(|source| (source.is_loopback(), source.is_ipv6()));
        let routed = sources.first().copied();
        let will_do = |source: &IpAddr| !(source.is_loopback() && self.has_tls);
        routed.filter(will_do).or_else(main_interface).or(routed).map(|address| address.to_string())
    }
}

pub fn is_on_loopback(server_urls: &str) -> bool {
    Finder::new(server_urls).peers().iter().all(|peer| peer.ip().is_loopback())
}

pub fn is_this_machine(server_urls: &str) -> bool {
    let is_own = |peer: &SocketAddr| peer.ip().is_loopback() || source_towards(*peer) == Some(peer.ip());
    Finder::new(server_urls).peers().iter().any(is_own)
}

fn resolve(url: &str) -> Vec<SocketAddr> {
    // Any port will do, since nothing is sent.
    (host(url), 443).to_socket_addrs().map(Iterator::collect).unwrap_or_default()
}

fn host(url: &str) -> &str {
    let authority = url.split_once("://").map_or(url, |(_, rest)| rest).split('/').next().unwrap_or_default();
    let place = authority.rsplit('@').next().unwrap_or_default();
    match place.strip_prefix('[') {
        Some(bracketed) => bracketed.split(']').next(),
        None => place.split(':').next(),
    }
    .unwrap_or_default()
}

/// Connecting a datagram socket only asks the kernel for a route.
fn source_towards(peer: SocketAddr) -> Option<IpAddr> {
    let any: IpAddr =
        if peer.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind((any, 0)).ok()?;
    socket.connect(peer).ok()?;
    Some(socket.local_addr().ok()?.ip())
}

/// That of the default route, or else the first that is running.
fn main_interface() -> Option<IpAddr> {
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    let default = routes.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [interface, "00000000", _, _, _, _, _, "00000000", ..] => Some(interface),
        _ => None,
    });
    interfaces().into_iter().min_by_key(|it| Some(it.name.as_str()) != default).map(|it| it.address.into())
}

struct Interface {
    name: String,
    address: Ipv4Addr,
    mask: Ipv4Addr,
    mac: Option<Mac>,
}

fn interfaces() -> Vec<Interface> {
    let (mut first, mut found, mut macs) = (std::ptr::null_mut(), Vec::new(), Vec::new());
    // SAFETY: the list is read only between `getifaddrs` and `freeifaddrs`. Its names end in a zero, and an address
    // of the family `AF_INET` is a `sockaddr_in`, as is its mask. One of `AF_PACKET` is a `sockaddr_ll`.
    unsafe {
        if libc::getifaddrs(&raw mut first) != 0 {
            return found;
        }
        for entry in std::iter::successors(first.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let family = entry.ifa_addr.as_ref().map(|address| i32::from(address.sa_family));
            let name = CStr::from_ptr(entry.ifa_name).to_string_lossy().into_owned();
            let is_running = entry.ifa_flags & libc::IFF_RUNNING.cast_unsigned() != 0;
            if family == Some(libc::AF_INET) && is_running && !entry.ifa_netmask.is_null() {
                let [address, mask] = [entry.ifa_addr, entry.ifa_netmask].map(|it| {
                    Ipv4Addr::from(u32::from_be(
                        it.cast::<libc::sockaddr_in>().read_unaligned().sin_addr.s_addr,
                    ))
                });
                found.push(Interface { name, address, mask, mac: None });
            } else if family == Some(libc::AF_PACKET) {
                let link = entry.ifa_addr.cast::<libc::sockaddr_ll>().read_unaligned();
                let [mac @ .., _, _] = link.sll_addr;
                macs.extend((link.sll_hatype == libc::ARPHRD_ETHER).then_some((name, Mac(mac))));
            }
        }
        libc::freeifaddrs(first);
    }
    found.retain(|it| !it.address.is_loopback() && !it.address.is_link_local());
    found.iter_mut().for_each(|card| card.mac = macs.iter().find(|it| it.0 == card.name).map(|it| it.1));
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_host_is_found_in_any_form_of_url() {
        for (url, expected) in [
            ("https://head:7733", "head"),
            ("https://head.example/dandori", "head.example"),
            ("https://[fd00::1]:7733/", "fd00::1"),
            ("http://me:p@ss@10.0.0.1:3128", "10.0.0.1"),
            ("proxy:3128", "proxy"),
        ] {
            assert_eq!(host(url), expected);
        }
    }

    #[test]
    fn a_server_that_only_this_machine_can_reach_gives_loopback() {
        assert_eq!(Finder::new("http://127.0.0.1:1, http://127.0.0.1:2").look().unwrap(), "127.0.0.1");
    }

    #[test]
    fn a_server_with_tls_gives_an_address_that_others_can_use() {
        let found: Ipv4Addr = Finder::new("https://127.0.0.1:1").look().unwrap().parse().unwrap();
        assert_eq!(found.is_loopback(), interfaces().is_empty());
    }
}
