//! Fetching a manifest among peers. An overloaded machine may make any peer seem slow, so these ask only for what
//! holds however long each step takes.

use std::fs;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::Duration;

use anyhow::bail;
use dandori_model::Size;
use dandori_model::swarm::Outcome;

use super::rig::{Cluster, Data, Node};
use crate::{Cache, Report, Route};

const TEN: &[u8] = b"0123456789";

fn assert_notes(report: &Report, words: &str) {
    assert!(report.tally.notes.iter().any(|note| note.contains(words)), "{words}: {report:?}");
}

/// A cluster in which node 1 has all of the data.
fn seeded(data: &Data) -> (Cluster, Node) {
    let (cluster, first) = (Cluster::new(), Node::new(1));
    assert!(cluster.fetch(&first, data).is_held);
    (cluster, first)
}

/// Passes on the first 100 kB that a listener sends on each connection, and then closes it or leaves it hanging.
fn cut_short(listener: SocketAddr, hangs: bool) -> SocketAddr {
    let socket = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap();
    thread::spawn(move || {
        for asker in socket.incoming().flatten() {
            let peer = TcpStream::connect(listener).unwrap();
            let (mut from, mut to) = (asker.try_clone().unwrap(), peer.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            let _ = io::copy(&mut peer.take(100_000), &mut &asker);
            if !hangs {
                let _ = asker.shutdown(Shutdown::Both);
            }
        }
    });
    address
}

#[test]
fn a_second_node_takes_pieces_from_the_first_and_a_later_task_from_its_cache() {
    let data = Data::new(TEN);
    let ((cluster, _first), second) = (seeded(&data), Node::new(2));
    let tally = cluster.fetch(&second, &data).tally;
    assert!(tally.from_peers > Size::ZERO && tally.peers[0].node == "n1", "{tally:?}");
    assert_eq!(cluster.fetch(&second, &data).tally.from_cache, Size::mib(10));
    let transfers = cluster.transfers();
    assert!(transfers.iter().all(|transfer| transfer.outcome == Some(Outcome::Complete)));
    assert_eq!(transfers.iter().map(|it| &it.node[..]).collect::<Vec<_>>(), ["n2", "n2", "n1"]);
    assert_eq!(transfers[1].tally.from_peers, tally.from_peers);
}

#[test]
fn many_tasks_on_a_node_share_one_fetch() {
    let (data, cluster, node) = (Data::new(TEN), Cluster::new(), Node::new(1));
    thread::scope(|scope| drop([(); 4].map(|()| scope.spawn(|| cluster.fetch(&node, &data)))));
    assert_eq!(data.sent(), 10);
}

#[test]
fn nodes_that_fetch_at_once_all_end_through_restarts_of_the_tracker() {
    let (data, cluster, calls) = (Data::new(b"abcdefghijklmnopqrst"), Cluster::new(), AtomicU32::new(0));
    let nodes = [1, 2, 3].map(Node::new);
    let fetch = |node| {
        let report = Node::fetch(node, &data, &|call| {
            if [2, 5].contains(&calls.fetch_add(1, Ordering::Relaxed)) {
                cluster.restart();
                bail!("it is starting");
            }
            cluster.call(node, call)
        });
        assert!(report.is_held);
    };
    thread::scope(|scope| drop(nodes.each_ref().map(|node| scope.spawn(|| fetch(node)))));
    assert!(calls.into_inner() > 2);
}

#[test]
fn with_the_tracker_away_all_comes_from_the_source() {
    let report = Node::new(1).fetch(&Data::new(TEN), &|_| bail!("no route"));
    assert_eq!(report.tally.from_source, Size::mib(10));
    assert_notes(&report, "The tracker did not answer");
}

#[test]
fn a_tracker_that_hangs_does_not_hold_up_the_pieces() {
    let data = Data::new(TEN);
    let report = Node::new(1).fetch(&data, &|_| {
        while data.sent() < 10 {
            thread::sleep(Duration::from_millis(5));
        }
        bail!("timed out")
    });
    assert_eq!(report.tally.from_source, Size::mib(10));
}

#[test]
fn a_small_fetch_never_calls_the_tracker() {
    let (node, calls) = (Node::new(1), AtomicU32::new(0));
    node.fetch(&Data::new(b"abc"), &|_| bail!("call {}", calls.fetch_add(1, Ordering::Relaxed)));
    assert_eq!((calls.into_inner(), fs::read_dir(node.folder()).unwrap().count()), (0, 3));
}

#[test]
fn a_corrupt_piece_is_fetched_elsewhere() {
    let data = Data::new(TEN);
    let (cluster, first) = seeded(&data);
    (0..10).for_each(|place| fs::write(first.folder().join(data.hash(place).to_string()), b"x").unwrap());
    let report = cluster.fetch(&Node::new(2), &data);
    assert_eq!(report.tally.from_source, Size::mib(10));
    assert_notes(
        &report,
        "Node n1 was passed over, and its piece fetched elsewhere: its copy of the piece is damaged",
    );
}

#[test]
fn a_peer_that_is_gone_dies_or_hangs_costs_nothing_but_a_note() {
    let data = Data::new(TEN);
    let (mut cluster, first) = seeded(&data);
    let real = first.station.endpoint.unwrap().address;
    // A port that is in use, and on which nothing listens.
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(server.local_addr().unwrap()).unwrap();
    for address in [client.local_addr().unwrap(), cut_short(real, false), cut_short(real, true)] {
        cluster.restart();
        cluster.holders = vec![first.station.clone()];
        cluster.holders[0].endpoint.as_mut().unwrap().address = address;
        let report = cluster.fetch(&Node::new(2), &data);
        assert_eq!(report.tally.from_source, Size::mib(10));
        assert_notes(&report, "Node n1 was passed over");
    }
}

#[test]
fn a_cache_that_is_too_small_loses_nothing() {
    let data = Data::new(b"abcdefghijklmnopqrst");
    let (cluster, _first) = seeded(&data);
    for (number, limit) in [(2, Size::ZERO), (3, Size::mib(9))] {
        let mut node = Node::new(number);
        node.limit = limit;
        let report = cluster.fetch(&node, &data);
        assert_notes(&report, "The cache had no room");
        assert!(!report.is_held && node.cache().holdings().is_empty());
        let files = fs::read_dir(node.folder()).unwrap().flatten().filter(|file| file.path().is_file());
        assert!(files.map(|file| file.metadata().unwrap().len()).sum::<u64>() <= limit.0);
    }
}

#[test]
fn a_cache_stops_claiming_what_it_has_evicted_from() {
    let (cluster, mut node) = (Cluster::new(), Node::new(1));
    node.limit = Size::mib(15);
    for data in [Data::new(TEN), Data::new(b"abcdefghij")] {
        cluster.fetch(&node, &data);
        let held: Vec<_> = node.cache().holdings().into_iter().map(|held| held.content).collect();
        assert_eq!(held, [data.delivery.content().clone()]);
    }
}

#[test]
fn a_pinned_store_gives_up_only_what_it_is_told_to() {
    let (folder, [one, two, three]) =
        (tempfile::tempdir().unwrap(), [b"ab", b"bc", b"de"].map(|it| Data::new(it)));
    let store = Cache::pinned(folder.path(), Some(Size::mib(4)));
    let keep = |data: &Data| data.delivery.keep(Route { cache: Some(&store), ..Route::direct(data) });
    assert!(keep(&one).unwrap().is_held && keep(&two).unwrap().is_held);
    assert!(keep(&three).unwrap_err().to_string().contains("no room"));
    assert_eq!(store.holdings().len(), 2);
    store.remove(one.delivery.content()).unwrap();
    assert_eq!(keep(&two).unwrap().tally.from_cache, Size::mib(2));
    assert!(keep(&three).unwrap().is_held);
}
