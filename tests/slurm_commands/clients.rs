//! Real workflow tools, which know only Slurm.

use std::time::Duration;

use serde_json::Value;

use super::Slurm;
use crate::support::{Cluster, assert_contains, eventually};

/// Each script checks what its tool got back, and has a time limit of its own.
fn drive(tool: &str) -> Cluster {
    let (cluster, python) = (Cluster::up(2), std::env::var("RIG_CLIENTS_PYTHON").unwrap());
    let script = format!("{}/tests/clients/run_{tool}.py", env!("CARGO_MANIFEST_DIR"));
    let mut client = cluster.spawn_slurm(&format!("exec '{python}' '{script}' {tool}"));
    while client.is_running() {
        std::thread::sleep(Duration::from_millis(100));
    }
    assert_contains(&client.finish().ok().text(), &format!("PASS {tool}"));
    cluster
}

/// The jobs that an estimate for this script rests on, once there is one.
fn relatives(cluster: &Cluster, script: &str) -> Vec<Value> {
    cluster.write("next.sh", script);
    let predict = || cluster.dandori("predict --json next.sh").ok().json();
    let similar = || predict()["similar"].as_array().cloned().unwrap_or_default();
    eventually("there is an estimate", similar, |similar| !similar.is_empty())
}

#[test]
#[ignore = "it needs submitit; run it under tests/rigs/with-clients"]
fn submitit_runs_unchanged_and_is_learned_from() {
    let cluster = drive("submitit");
    let files = std::fs::read_dir(cluster.path("submitit")).unwrap().map(|file| file.unwrap().path());
    let script = files.filter(|path| path.to_string_lossy().ends_with("_submission.sh")).min().unwrap();
    assert!(relatives(&cluster, &std::fs::read_to_string(script).unwrap()).len() >= 3);
}

#[test]
#[ignore = "it needs Dask; run it under tests/rigs/with-clients"]
fn dask_runs_unchanged() {
    drive("dask");
}

#[test]
#[ignore = "it needs Snakemake; run it under tests/rigs/with-clients"]
fn snakemake_runs_unchanged() {
    drive("snakemake");
}
