//! Fetching an object from a small mock of S3.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;

use anyhow::{Result, bail};
use dandori_model::Size;
use dandori_model::swarm::{Object, Outcome};

use super::rig::{Cluster, Node};
use crate::{Changed, Delivery, ObjectSource, Part, Report, Source};

const SIZE: Size = Size::mib(17);

/// Each byte of the object is the number of its version. The path says how the store behaves.
struct Store {
    url: String,
    requests: Arc<AtomicU32>,
}

impl Store {
    fn new() -> Self {
        let (socket, requests) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicU32::new(0)));
        let store =
            Self { url: format!("http://{}", socket.local_addr().unwrap()), requests: requests.clone() };
        thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                answer(stream, requests.fetch_add(1, Ordering::Relaxed));
            }
        });
        store
    }

    fn fetch(&self, cluster: &Cluster, node: &Node, path: &str, relay: &dyn Source) -> Result<Report> {
        let object = Object { address: "s3://bucket/key".into(), size: SIZE, etag: "\"1\"".into() };
        let renew = || Ok(format!("{}/steady", self.url));
        let source = ObjectSource::new(&object, format!("{}/{path}", self.url), &renew, relay);
        let delivery = Delivery::object(object.clone(), "data".into())?;
        let (report, bytes) = node.unpack(&delivery, &source, &|call| cluster.call(node, call))?;
        assert!(bytes == vec![1; SIZE.as_usize()]);
        Ok(report)
    }
}

fn answer(mut stream: TcpStream, earlier: u32) {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head: Vec<_> = lines.map(|line| line.to_lowercase()).collect();
    let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap();
    let (path, range) = (head[0].split(' ').nth(1).unwrap(), header("range: bytes="));
    let (first, last) = range.split_once('-').unwrap();
    let version = if earlier > 0 && matches!(path, "/changing" | "/careless") { 2 } else { 1 };
    let size = SIZE.0 + u64::from(earlier > 0 && path == "/growing");
    let (status, length) = match path {
        "/expired" => (403, 0),
        "/moved" => (307, 0),
        "/changing" if header("if-match: ") != format!("\"{version}\"") => (412, 0),
        _ => (206, last.parse::<usize>().unwrap() + 1 - first.parse::<usize>().unwrap()),
    };
    let head = format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nLocation: /steady\r\nETag: \"{version}\"\r\n\
         Content-Range: bytes {range}/{size}\r\nContent-Length: {length}\r\n\r\n"
    );
    let _ = stream.write_all(head.as_bytes()).and_then(|()| stream.write_all(&vec![version; length]));
}

fn no_relay(_: Part, _: &mut [u8]) -> Result<()> {
    bail!("the server was asked")
}

#[test]
fn an_object_is_fetched_once_and_then_comes_from_the_cache_or_a_peer() {
    let (store, mut cluster, first) = (Store::new(), Cluster::new(), Node::new(1));
    assert!(store.fetch(&cluster, &first, "steady", &no_relay).unwrap().is_held);
    assert_eq!(store.fetch(&cluster, &first, "steady", &no_relay).unwrap().tally.from_cache, SIZE);
    assert_eq!(store.requests.load(Ordering::Relaxed), 3);
    let from_peers = |cluster: &Cluster| {
        store.fetch(cluster, &Node::new(2), "steady", &no_relay).unwrap().tally.from_peers
    };
    assert!(from_peers(&cluster) > Size::ZERO);
    // Now only the holder knows the hashes.
    cluster.restart();
    cluster.holders = vec![first.station.clone()];
    assert!(from_peers(&cluster) > Size::ZERO);
}

#[test]
fn an_object_that_changes_fails_and_leaves_no_file() {
    for path in ["changing", "careless", "growing"] {
        let cluster = Cluster::new();
        let error = Store::new().fetch(&cluster, &Node::new(1), path, &no_relay).unwrap_err();
        assert!(error.is::<Changed>(), "{path}: {error:#}");
        let transfer = &cluster.transfers()[0];
        assert_eq!(transfer.outcome, Some(Outcome::Failed));
        assert!(transfer.tally.notes.last().unwrap().contains("s3://bucket/key changed while"));
    }
}

#[test]
fn an_expired_address_is_renewed() {
    let report = Store::new().fetch(&Cluster::new(), &Node::new(1), "expired", &no_relay).unwrap();
    assert_eq!((report.tally.from_source, report.tally.notes), (SIZE, Vec::new()));
}

#[test]
fn no_redirect_is_followed_and_the_server_stands_in() {
    let relayed = AtomicU32::new(0);
    let relay = |_: Part, into: &mut [u8]| {
        relayed.fetch_add(1, Ordering::Relaxed);
        into.fill(1);
        Ok(())
    };
    let report = Store::new().fetch(&Cluster::new(), &Node::new(1), "moved", &relay).unwrap();
    assert_eq!(relayed.into_inner(), 3);
    assert!(report.tally.notes[0].contains("it answered 307"), "{report:?}");
}
