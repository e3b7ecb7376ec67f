//! Named data sets, objects in S3, and how their pieces travel between nodes.

mod objects;
pub mod replicas;
mod sets;
mod swarms;

use std::fs;
use std::io::Read;
use std::path::PathBuf;

use serde_json::Value;

use crate::support::{Cluster, Process, eventually};

/// Writes a file of this many MiB whose pieces all differ, and returns what `cksum < FILE` prints of it.
pub fn write_large(cluster: &Cluster, name: &str, mebibytes: u64) -> String {
    let mut bytes = Vec::new();
    blake3::Hasher::new()
        .update(name.as_bytes())
        .finalize_xof()
        .take(mebibytes << 20)
        .read_to_end(&mut bytes)
        .unwrap();
    cluster.write(name, bytes);
    cluster.shell(&format!("cksum < {name}")).ok().text()
}

pub fn scratch(cluster: &Cluster, node: &str) -> PathBuf {
    cluster.path(&format!("scratch-{node}"))
}

/// An agent with a scratch space of its own, which measures its peers quickly.
pub fn start_peer(cluster: &Cluster, name: &str, flags: &str) -> Process {
    let scratch = scratch(cluster, name);
    cluster.start_agent(
        name,
        &format!("--cpus 2 --memory 2G --probe-every 0.2s --scratch {} {flags}", scratch.display()),
    )
}

/// Waits until these nodes have measured another, and so can be asked for pieces.
pub fn await_peers(cluster: &Cluster, count: usize) -> Value {
    let is_formed = |groups: &Value| {
        let details = groups["details"].as_array().unwrap();
        let members: usize =
            groups["groups"].as_array().unwrap().iter().map(|it| it.as_array().unwrap().len()).sum();
        members == count && details.iter().all(|group| !group["links"].as_object().unwrap().is_empty())
    };
    eventually("the nodes know each other", || cluster.json("net groups"), is_formed)
}

/// The latest to this node.
pub fn transfer_to(cluster: &Cluster, node: &str) -> Value {
    let transfers = cluster.json("net transfers");
    transfers.as_array().unwrap().iter().find(|it| it["node"] == node).cloned().unwrap_or_default()
}

/// The whole pieces beneath a folder.
pub fn pieces_in(folder: &std::path::Path) -> Vec<PathBuf> {
    let inside = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_piece = |path: &PathBuf| {
        path.file_name().unwrap().len() >= 64 && path.metadata().is_ok_and(|it| it.len() == 8 << 20)
    };
    inside
        .flat_map(
            |path| if path.is_dir() { pieces_in(&path) } else { Vec::from_iter(Some(path).filter(is_piece)) },
        )
        .collect()
}

pub fn spoil(piece: &std::path::Path) {
    let file = fs::File::options().write(true).open(piece).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, b"not what was there", 4096).unwrap();
}
