//! Reporting the traffic between a run's ranks, and placing the ranks of the next by it.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use dandori_client::Client;
use dandori_files::Link;
use dandori_model::traffic::{FLOWS, Flow, RANKS, RankTraffic};
use dandori_model::{JobId, OsText, Size};
use dandori_optimize::ranks::{Traffic, in_order, place, read_monitoring};
use serde::{Deserialize, Serialize};

use super::Server;

/// Of one rank's file. What follows the traffic in it is not needed.
const PROFILE: Size = Size::mib(32);

#[derive(Debug, Serialize, Deserialize)]
pub struct RankOrder {
    /// The job whose traffic is to go by.
    pub traced: JobId,
    /// The ranks of each node.
    pub sizes: Vec<u32>,
    /// Gets the place of each rank's node, unless the usual order is as good.
    pub file: OsText,
}

impl RankOrder {
    /// Without it the ranks are placed as usual, so nothing that goes wrong fails the job.
    pub(super) fn work_out(&self, client: &Client) {
        let written = || {
            let recorded = client.traffic(self.traced)?;
            ensure!(recorded.ranks == self.sizes.iter().sum::<u32>(), "it was not run with all its ranks");
            let traffic =
                Traffic::new(recorded.ranks, recorded.flows.iter().map(|it| (it.from, it.to, it.bytes)))?;
            let nodes = place(&traffic, &self.sizes);
            ensure!(nodes != in_order(recorded.ranks, &self.sizes), "the usual order is as good");
            let mut order = vec![0; recorded.ranks as usize];
            for (node, ranks) in nodes.iter().enumerate() {
                ranks.iter().for_each(|&rank| order[rank as usize] = node);
            }
            Ok(fs::write(self.file.as_path(), serde_json::to_vec(&order)?)?)
        };
        written().ok();
    }

    pub fn read(&self) -> Option<Vec<usize>> {
        serde_json::from_slice(&fs::read(self.file.as_path()).ok()?).ok()
    }
}

/// Sends what the ranks on this node have written to `folder`.
pub(super) fn report(server: &Server, folder: &Path) -> Result<()> {
    let files = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    let read = |path: std::path::PathBuf| {
        let mut bytes = Vec::new();
        File::open(path).and_then(|file| file.take(PROFILE.0).read_to_end(&mut bytes)).ok()?;
        read_monitoring(&String::from_utf8_lossy(&bytes)).ok()
    };
    let parts = Vec::from_iter(
        files
            .filter(|path| path.is_file() && path.extension().is_some_and(|it| it == "prof"))
            .filter_map(read),
    );
    let ranks = parts.iter().map(Traffic::ranks).max().filter(|ranks| (1..=RANKS).contains(ranks));
    let ranks = ranks.context("there is no traffic")?;
    let flows = parts.iter().flat_map(Traffic::flows).map(|&(from, to, bytes)| Flow { from, to, bytes });
    let mut traffic = RankTraffic { ranks, flows: flows.collect() };
    traffic.flows.sort_by_key(|flow| Reverse(flow.bytes));
    traffic.flows.truncate(FLOWS);
    let node = std::env::var("DANDORI_NODE")?;
    Ok(server.persist(|client| client.report_traffic(&node, &traffic))?)
}
