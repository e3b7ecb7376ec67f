//! The engine and the real store, in scenarios. `crates/simulation` puts them under faults.
#![allow(clippy::unwrap_used, reason = "all of this file is a test")]

mod bridges;
mod power;

use dandori_model::Moment;
use dandori_server::engine::Engine;
use dandori_store::{Cluster, Store};

#[test]
fn a_deposed_server_commits_nothing() {
    let (folder, cluster) =
        (tempfile::tempdir().unwrap(), Cluster { id: "test".into(), signing_key: [0; 32] });
    let mut old = Store::open(folder.path(), &cluster).unwrap();
    let mut new = Store::open(folder.path(), &cluster).unwrap();
    let mut engine = Engine::default();
    engine.join("a", None).unwrap();
    old.write(&engine.take_changes(Moment::default())).unwrap();
    assert!(old.commit().unwrap_err().to_string().contains("another server has taken over"));
    drop(old);
    assert_eq!(new.load().unwrap().nodes, []);
}
