//! A real listener on loopback, and what it refuses.

use std::fs;
use std::io::Read;
use std::net::{Ipv4Addr, TcpStream};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::SystemTime;

use dandori_model::files::Hash;
use dandori_model::swarm::{PublicKey, Supplier};
use dandori_model::{Moment, NodeId, Pin, Span};
use tempfile::TempDir;

use crate::grant::Grant;
use crate::listen::CONNECTIONS;
use crate::shelf::LISTS;
use crate::{Asker, Fault, Host, Listener, Refusal, Signer};

const LIST: Hash = Hash([1; 32]);

struct Accounts(PathBuf);

impl Host for Accounts {
    fn server_key(&self) -> Option<PublicKey> {
        Some(server().key())
    }

    fn folders(&self, account: Option<&str>) -> Vec<PathBuf> {
        account.map(|account| self.0.join(account)).into_iter().collect()
    }
}

fn server() -> Signer {
    Signer::from_secret(b"server").unwrap()
}

fn hash(bytes: &[u8]) -> Hash {
    Hash(blake3::hash(bytes).into())
}

/// Ann's cache has the pieces `open` and `shut`, and a list of only the first.
struct Rig {
    root: TempDir,
    listener: Listener,
    asker: Asker,
}

impl Rig {
    fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        let cache = root.path().join("ann");
        fs::create_dir_all(cache.join(LISTS)).unwrap();
        fs::write(cache.join(LISTS).join(LIST.to_string()), hash(b"open").0).unwrap();
        for piece in [b"open", b"shut"] {
            fs::write(cache.join(hash(piece).to_string()), piece).unwrap();
        }
        let listener =
            Listener::start(Ipv4Addr::LOCALHOST.into(), None, Accounts(root.path().into())).unwrap();
        Self { root, listener, asker: Asker::new().unwrap() }
    }

    fn grant(&self) -> Grant {
        let (supplier, asker) = (self.listener.endpoint().pin, self.asker.key());
        let expires = Moment::from(SystemTime::now()) + Span::seconds(86_400);
        Grant { list: LIST, account: Some("ann".into()), supplier, asker, expires }
    }

    fn supplier(&self, grant: &Grant, signer: &Signer) -> Supplier {
        Supplier {
            node: NodeId(1),
            name: "n1".into(),
            endpoint: self.listener.endpoint(),
            grant: grant.seal(signer),
        }
    }

    fn ask(&self, supplier: &Supplier, place: u32, expected: Option<Hash>) -> Result<[u8; 4], Fault> {
        let mut bytes = [0; 4];
        self.asker.fetch(supplier, place, expected, &mut bytes, &|| true).map(|_| bytes)
    }

    fn refusal(&self, grant: &Grant, signer: &Signer, place: u32) -> Refusal {
        match self.ask(&self.supplier(grant, signer), place, None) {
            Err(Fault::Refused(refusal)) => refusal,
            other => panic!("{other:?}"),
        }
    }
}

#[test]
fn a_grant_opens_its_own_content_to_its_own_asker_until_it_expires() {
    let rig = Rig::new();
    assert_eq!(&rig.ask(&rig.supplier(&rig.grant(), &server()), 0, None).unwrap(), b"open");
    assert_eq!(rig.refusal(&rig.grant(), &Signer::random().unwrap(), 0), Refusal::Forged);
    assert_eq!(rig.refusal(&rig.grant(), &server(), 1), Refusal::Missing);
    for (grant, refusal) in [
        (Grant { expires: Moment::default(), ..rig.grant() }, Refusal::Expired),
        (Grant { asker: Asker::new().unwrap().key(), ..rig.grant() }, Refusal::Foreign),
        (Grant { supplier: Pin([0; 32]), ..rig.grant() }, Refusal::Foreign),
        (Grant { list: hash(b"shut"), ..rig.grant() }, Refusal::Missing),
        (Grant { account: Some("bob".into()), ..rig.grant() }, Refusal::Missing),
    ] {
        assert_eq!(rig.refusal(&grant, &server(), 0), refusal, "{grant:?}");
    }
}

#[test]
fn an_asker_takes_neither_another_piece_nor_another_certificate() {
    let rig = Rig::new();
    let mut supplier = rig.supplier(&rig.grant(), &server());
    assert!(matches!(rig.ask(&supplier, 0, Some(hash(b"shut"))), Err(Fault::Corrupt)));
    supplier.endpoint.pin = Pin([0; 32]);
    assert!(rig.ask(&supplier, 0, None).unwrap_err().to_string().contains("not the pinned one"));
}

#[test]
fn no_link_pipe_or_damaged_piece_is_served() {
    let rig = Rig::new();
    let (piece, outside) =
        (rig.root.path().join(format!("ann/{}", hash(b"open"))), rig.root.path().join("file"));
    symlink(rig.root.path().join("ann"), rig.root.path().join("bob")).unwrap();
    let bobs = Grant { account: Some("bob".into()), ..rig.grant() };
    assert_eq!(rig.refusal(&bobs, &server(), 0), Refusal::Missing);

    fs::rename(&piece, &outside).unwrap();
    symlink(&outside, &piece).unwrap();
    assert_eq!(rig.refusal(&rig.grant(), &server(), 0), Refusal::Missing);

    fs::remove_file(&piece).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, &piece, rustix::fs::Mode::RUSR).unwrap();
    assert_eq!(rig.refusal(&rig.grant(), &server(), 0), Refusal::Missing);

    fs::remove_file(&piece).unwrap();
    fs::write(&piece, b"oops").unwrap();
    assert_eq!(rig.refusal(&rig.grant(), &server(), 0), Refusal::Damaged);
}

#[test]
fn a_listener_outlasts_a_crowd_and_ends_its_connections_when_dropped() {
    let rig = Rig::new();
    let connect = |_| TcpStream::connect(rig.listener.endpoint().address).unwrap();
    let mut crowd: Vec<_> = (0..=CONNECTIONS).map(connect).collect();
    assert_eq!(crowd.pop().unwrap().read(&mut [0]).unwrap(), 0);
    crowd.truncate(1);
    let supplier = rig.supplier(&rig.grant(), &server());
    assert!((0..100_000).any(|_| rig.ask(&supplier, 0, None).is_ok()));
    drop(rig);
    assert_eq!(crowd[0].read(&mut [0]).unwrap(), 0);
}
