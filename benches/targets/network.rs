//! Bringing a data set to hosts behind slow links: to eight at once, and to a far site again and again.

use std::fs::File;
use std::io::{self, Read};
use std::time::SystemTime;

use anyhow::{Context, Result};
use dandori_model::data::ReplicaState;
use serde_json::Value;

use crate::cluster::{Cluster, Extra, await_that};
use crate::{process, report};

/// The jobs after which the far site is given up on.
const READS: usize = 10;

/// Returns the rig's hosts and a server at this address, if the benchmark runs inside that rig.
fn inside(variable: &str, rig: &str, address: &str) -> Result<Option<(Vec<String>, Cluster)>> {
    let Ok(hosts) = std::env::var(variable) else {
        println!("  not measured; run this row through tests/rigs/{rig}");
        return Ok(None);
    };
    let cluster = Cluster::start_with(&format!("listen = '{address}:0'\nplain_http = true\n"))?;
    Ok(Some((hosts.split(' ').map(String::from).collect(), cluster)))
}

fn join(cluster: &Cluster, hosts: &[String], flags: &str) -> Result<Vec<Extra>> {
    let join = |host: &String| Extra::join_on(cluster, host, &format!("--forget all --cpus 1 {flags}"));
    hosts.iter().map(join).collect()
}

fn await_groups(cluster: &Cluster, hosts: &[String], count: usize) -> Result<()> {
    await_that("the nodes have formed their groups", || {
        let groups = cluster.client.groups()?;
        Ok(groups.groups.len() == count && hosts.iter().all(|host| !groups.ungrouped.contains_key(host)))
    })
}

/// Its contents follow from its name, so no node has them yet.
fn put(cluster: &Cluster, name: &str, size: u64) -> Result<()> {
    let mut contents = blake3::Hasher::new().update(name.as_bytes()).finalize_xof().take(size);
    io::copy(&mut contents, &mut io::BufWriter::new(File::create(cluster.folder().join(name))?))?;
    cluster.dandori(&format!("data put {name}")).map(drop)
}

/// For a job on each host, all released at once: the seconds until its program starts.
fn starts(cluster: &Cluster, hosts: &[String], name: &str) -> Result<Vec<f64>> {
    let submit =
        |host| cluster.dandori(&format!("submit --hold --node {host} --input data:{name} -- date +%s.%N"));
    let jobs = hosts.iter().map(submit).collect::<Result<Vec<_>>>()?;
    rustix::fs::sync();
    let released = SystemTime::UNIX_EPOCH.elapsed()?.as_secs_f64();
    cluster.dandori("release --state held").and_then(|_| cluster.dandori("wait"))?;
    jobs.iter().map(|job| Ok(cluster.dandori(&format!("logs {job}"))?.parse::<f64>()? - released)).collect()
}

fn last(seconds: &[f64]) -> f64 {
    seconds.iter().copied().fold(0.0, f64::max)
}

fn sent_by_source() -> Result<f64> {
    let link = process::output(process::command("ip").args(["-json", "-stats", "link", "show", "own"]))?;
    serde_json::from_str::<Value>(&link)?[0]["stats64"]["tx"]["bytes"]
        .as_f64()
        .context("ip gives no count of bytes")
}

fn limit(host: &str, megabits: f64) -> Result<()> {
    let rate = format!("root tbf rate {megabits}mbit burst 128kb latency 50ms");
    for line in
        [format!("qdisc replace dev to-{host} {rate}"), format!("-n {host} qdisc replace dev eth0 {rate}")]
    {
        process::output(process::command("tc").args(line.split(' ')))?;
    }
    Ok(())
}

pub fn swarm(megabytes: u32) -> Result<()> {
    report::heading(
        "swarm",
        &format!("{megabytes} MB to 8 nodes, with every link and the source at one rate"),
    );
    let Some((hosts, cluster)) = inside("RIG_LINKS", "with-links", "10.5.0.1")? else { return Ok(()) };
    let (size, megabits) = (u64::from(megabytes) * 1_000_000, std::env::var("RIG_MBIT")?.parse::<f64>()?);
    let fetch = |name| put(&cluster, name, size).and_then(|()| starts(&cluster, &hosts, name));
    let alone = join(&cluster, &hosts, "--no-peers").and_then(|_agents| fetch("alone"))?;

    // A replica would be a second transfer at the same time.
    let _agents = join(&cluster, &hosts, "--replica-size 0B --label site=lab")?;
    await_that("the nodes listen for each other", || {
        Ok(cluster.client.groups()?.details.iter().any(|group| group.links.contains_key("lab")))
    })?;
    let before = sent_by_source()?;
    let together = fetch("together")?;
    let copies = (sent_by_source()? - before) / size as f64;
    let detail =
        format!("{:.1} s at {megabits} Mbit/s; all from the source {:.1} s", last(&together), last(&alone));
    report::at_least("sooner", last(&alone) / last(&together), "×", 4.0, &detail);
    report::amount("source", copies, "×", 1.5, "of the size, counted at its link with all headers");

    limit(&hosts[0], megabits / 10.0)?;
    let hindered = fetch("hindered");
    limit(&hosts[0], megabits)?;
    let (slow, rest) = hindered.map(|seconds| (seconds[0], last(&seconds[1..])))?;
    let detail = format!("the other seven take {rest:.1} s, and the one at a tenth of the rate {slow:.1} s");
    report::amount("a slow node", rest / last(&together), "×", 1.2, &detail);
    Ok(())
}

pub fn replica(megabytes: u32) -> Result<()> {
    report::heading(
        "replica",
        &format!("the start of jobs at a far site that read {megabytes} MB, with no caches"),
    );
    let Some((hosts, cluster)) = inside("RIG_SITES", "with-sites", "10.4.0.1")? else { return Ok(()) };
    let _agents = join(&cluster, &hosts, "--cache-size 0B --probe-every 0.5s")?;
    await_groups(&cluster, &hosts, 2)?;
    put(&cluster, "set", u64::from(megabytes) * 1_000_000)?;
    let far = Vec::from_iter(hosts.into_iter().filter(|host| host.starts_with("far")));
    let read = |turn: usize| starts(&cluster, &far[turn % 2..][..1], "set").map(|seconds| seconds[0]);
    let (first, mut reads) = (read(0)?, 1);
    while reads < READS && cluster.client.replica_plan()?.replicas.is_empty() {
        read(reads)?;
        reads += 1;
    }
    await_that("the replica is ready", || {
        Ok(cluster
            .client
            .data_set("set")?
            .replicas
            .iter()
            .any(|replica| replica.state == ReplicaState::Ready))
    })?;
    let later = read(0)?.max(read(1)?);
    let detail =
        format!("{later:.2} s with the replica, which came after {reads} reads; {first:.2} s without");
    report::at_least("sooner", first / later, "×", 1.0, &detail);
    Ok(())
}
