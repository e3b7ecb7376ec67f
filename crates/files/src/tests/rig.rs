//! A tracker, and nodes with real caches and listeners on loopback.

use std::fs;
use std::net::Ipv4Addr;
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::SystemTime;

use anyhow::Result;
use dandori_model::files::{Entry, EntryKind, Hash, Manifest, Piece};
use dandori_model::swarm::{Answer, Call, PublicKey, Transfer};
use dandori_model::{NodeId, Size};
use dandori_peers::{Host, Listener, Signer, Station, Topic, Tracker};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{Cache, Delivery, Destination, Part, Report, Route, Source, Tracking, hash_of};

pub struct Cluster {
    tracker: Mutex<Tracker>,
    pub holders: Vec<Station>,
}

pub struct Node {
    pub station: Station,
    pub limit: Size,
    root: TempDir,
    _listener: Listener,
}

struct Folder(PathBuf);

impl Host for Folder {
    fn server_key(&self) -> Option<PublicKey> {
        Some(signer().key())
    }

    fn folders(&self, _: Option<&str>) -> Vec<PathBuf> {
        vec![self.0.clone()]
    }
}

fn signer() -> Signer {
    Signer::from_secret(b"server").unwrap()
}

impl Cluster {
    pub fn new() -> Self {
        Self { tracker: Tracker::new(signer()).into(), holders: Vec::new() }
    }

    pub fn restart(&self) {
        *self.tracker.lock().unwrap() = Tracker::new(signer());
    }

    pub fn call(&self, node: &Node, call: &Call) -> Result<Answer> {
        let topic = Topic { scope: "ann", user: "ann", label: "data", holders: &self.holders };
        Ok(self.tracker.lock().unwrap().call(SystemTime::now().into(), &node.station, topic, call)?)
    }

    pub fn transfers(&self) -> Vec<Transfer> {
        self.tracker.lock().unwrap().transfers(SystemTime::now().into())
    }

    pub fn fetch(&self, node: &Node, data: &Data) -> Report {
        node.fetch(data, &|call| self.call(node, call))
    }
}

impl Node {
    pub fn new(number: u32) -> Self {
        let root = tempfile::tempdir().unwrap();
        let listener =
            Listener::start(Ipv4Addr::LOCALHOST.into(), None, Folder(root.path().join("cache"))).unwrap();
        let (name, endpoint) = (format!("n{number}"), Some(listener.endpoint()));
        let station =
            Station { node: NodeId(number), name, site: None, endpoint, account: Some("ann".into()) };
        Self { station, limit: Size::mib(100), root, _listener: listener }
    }

    pub fn folder(&self) -> PathBuf {
        self.root.path().join("cache")
    }

    pub fn cache(&self) -> Cache {
        Cache::new(&self.folder(), Some(self.limit))
    }

    /// Returns the bytes in `data`, or checks that a failure has left no file.
    pub fn unpack(
        &self,
        delivery: &Delivery,
        source: &dyn Source,
        tracker: Tracking<'_>,
    ) -> Result<(Report, Vec<u8>)> {
        let (out, cache) = (tempfile::tempdir_in(&self.root).unwrap(), self.cache());
        let route = Route { source, cache: Some(&cache), tracker: Some(tracker) };
        let report = delivery.unpack(route, &Destination::folder(out.path()).unwrap());
        assert_eq!(fs::read_dir(&out).unwrap().count(), usize::from(report.is_ok()));
        let files = WalkDir::new(out.path().join("data")).sort_by_file_name().into_iter().flatten();
        Ok((report?, files.filter_map(|file| fs::read(file.path()).ok()).collect::<Vec<_>>().concat()))
    }

    pub fn fetch(&self, data: &Data, tracker: Tracking<'_>) -> Report {
        let (report, bytes) = self.unpack(&data.delivery, data, tracker).unwrap();
        assert!(bytes == data.bytes);
        let tally = &report.tally;
        assert_eq!(tally.from_source + tally.from_peers + tally.from_cache, Size::of(&bytes));
        report
    }
}

/// Files of a mebibyte's pieces, and the source that has them.
pub struct Data {
    pub delivery: Delivery,
    pub bytes: Vec<u8>,
    sent: AtomicU32,
}

impl Data {
    /// Each piece is one byte, repeated.
    pub fn new(pieces: &[u8]) -> Self {
        let bytes = pieces.iter().map(|&byte| vec![byte; 1 << 20]).collect::<Vec<_>>().concat();
        let piece = |bytes| Piece { hash: hash_of(bytes), size: Size::mib(1) };
        let file = |name: &str, size| Entry {
            path: name.into(),
            kind: EntryKind::File(size),
            mode: 0o644,
            modified: 0,
        };
        let files = (0..pieces.len()).map(|number| file(&format!("set/{number:02}"), Size::mib(1)));
        let top = Entry { kind: EntryKind::Folder, mode: 0o755, ..file("set", Size::ZERO) };
        let entries = [top].into_iter().chain(files).collect();
        let manifest =
            Manifest { entries, pieces: bytes.chunks(1 << 20).map(piece).collect(), ..Manifest::default() };
        let delivery = Delivery::new(hash_of(pieces), manifest).unwrap().renamed(&"data".into()).unwrap();
        Self { delivery, bytes, sent: AtomicU32::new(0) }
    }

    pub fn hash(&self, place: usize) -> Hash {
        self.delivery.manifest().pieces[place].hash
    }

    /// The pieces that the source has sent.
    pub fn sent(&self) -> u32 {
        self.sent.load(Ordering::Relaxed)
    }
}

impl Source for Data {
    fn fetch(&self, part: Part, into: &mut [u8]) -> Result<()> {
        self.sent.fetch_add(1, Ordering::Relaxed);
        into.copy_from_slice(&self.bytes[part.offset as usize..][..into.len()]);
        Ok(())
    }
}
