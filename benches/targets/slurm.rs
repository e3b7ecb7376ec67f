//! Beside a real Slurm: short tasks through a bridge, and our `sbatch` and `squeue`.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, Extra};
use crate::timing::{compare, timed};
use crate::{process, report};

/// Slurm's own rate is taken from an array of this part of the tasks, or each pair would take many minutes.
const NATIVE_PART: u32 = 10;
const NO_OUTPUT: &str = "--output=/dev/null";

fn has_rig() -> bool {
    let has_rig = ["RIG_ISOLATED", "SLURM_CONF"].iter().all(|name| std::env::var_os(name).is_some());
    if !has_rig {
        println!("  not measured; run this row through tests/rigs/with-slurm");
    }
    has_rig
}

fn real(name: &str, arguments: &[&str]) -> Command {
    let mut command = process::command(name);
    command.args(arguments).envs(std::env::var_os("SLURM_CONF").map(|file| ("SLURM_CONF", file)));
    command
}

fn await_empty_queue() -> Result<()> {
    while !process::output(&mut real("squeue", &["--noheader"]))?.is_empty() {
        std::thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}

pub fn bridge(tasks: u32, pairs: u32) -> Result<()> {
    let work =
        format!("{tasks} /bin/true tasks through a new bridge, submit to done, median of {pairs} pairs");
    report::heading("bridge", &work);
    if !has_rig() {
        return Ok(());
    }
    let few = tasks.div_ceil(NATIVE_PART);
    let native = || {
        let mut sbatch = real("sbatch", &[&format!("--array=1-{few}"), NO_OUTPUT, "--wrap=/bin/true"]);
        let (seconds, ()) = timed(|| process::output(&mut sbatch).and_then(|_| await_empty_queue()))?;
        Ok(seconds * f64::from(tasks) / f64::from(few))
    };
    let times = compare(pairs, || through_bridge(tasks), native)?;
    report::gain("sooner", "at the rate of a Slurm array", &times, 50.0);
    Ok(())
}

/// On a server that knows neither the program nor the cluster, and with no allocation waiting.
fn through_bridge(tasks: u32) -> Result<f64> {
    let cluster = Cluster::start()?;
    let _bridge = Extra::join(&cluster, "hpc", "--bridge slurm", &["SLURM_CONF"])?;
    let (seconds, id) = timed(|| {
        let id = cluster.dandori(&format!("submit --node hpc --array 1-{tasks} -- /bin/true"))?;
        cluster.dandori(&format!("wait {id}")).map(|_| id)
    })?;
    let succeeded = cluster.client.job(id.parse()?)?.job.tasks.succeeded;
    ensure!(succeeded == u64::from(tasks), "only {succeeded} of {tasks} tasks succeeded");
    await_empty_queue()?;
    Ok(seconds)
}

pub fn commands(jobs: u32) -> Result<()> {
    report::heading("sbatch", &format!("{jobs} held jobs submitted, and then listed as many times"));
    if !has_rig() {
        return Ok(());
    }
    let cluster = Cluster::start()?;
    cluster.dandori("slurm install bin")?;
    let time = |command: &mut Command| Ok(timed(|| process::output(command))?.0);
    for (name, arguments) in [("sbatch", &["--hold", NO_OUTPUT, "--wrap=true"][..]), ("squeue", &[])] {
        let (mut ours, mut theirs) = (cluster.link(&Path::new("bin").join(name)), real(name, arguments));
        ours.args(arguments);
        report::ratio(name, "Slurm's", &compare(jobs, || time(&mut ours), || time(&mut theirs))?, 1.0);
    }
    process::output(&mut real("scancel", &["--state=PENDING", "--name=wrap"]))?;
    await_empty_queue()
}
