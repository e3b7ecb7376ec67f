//! How much later an MPI program starts as a job on four nodes than by bare `mpirun` on one machine.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};

use crate::cluster::{Cluster, Extra, SLOTS};
use crate::timing::compare;
use crate::{process, report};

const NODES: u32 = 4;
const RANKS: u32 = NODES * SLOTS;
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/samples/ranks.c");
/// For both sides: Open MPI refuses root, and its ranks would spin on cores that other ranks need.
const VARIABLES: [&str; 4] = [
    "OMPI_ALLOW_RUN_AS_ROOT",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
    "OMPI_MCA_mpi_yield_when_idle",
    "OMPI_MCA_rmaps_base_oversubscribe",
];

pub fn measure(pairs: u32) -> Result<()> {
    report::heading(
        "mpi",
        &format!("{RANKS} ranks on {NODES} nodes, from the command to the first line of output"),
    );
    if std::env::var_os("RIG_MPI").is_none() {
        println!("  not measured; run this row through tests/rigs/with-mpi");
        return Ok(());
    }
    let cluster = Cluster::start()?;
    let join = |number| Extra::join(&cluster, &format!("node{number}"), &format!("--cpus {SLOTS}"), &[]);
    let _agents: Vec<_> = (1..NODES).map(join).collect::<Result<_>>()?;
    for kind in ["openmpi", "mpich"] {
        let program = cluster.folder().join(kind);
        process::output(process::command(format!("mpicc.{kind}")).arg(SAMPLE).arg("-o").arg(&program))?;
        let mut job = cluster.command(&format!("run --nodes {NODES} --cpus {SLOTS} -- mpirun.{kind}"));
        let mut bare = process::command(format!("mpirun.{kind}"));
        bare.args(["-n", &RANKS.to_string()]);
        for command in [&mut job, &mut bare] {
            prepare(command, &program);
            first_line(command)?;
        }
        let times = compare(pairs, || first_line(&mut job), || first_line(&mut bare))?;
        let detail = format!("{:.2} s; bare mpirun {:.2} s", times.seconds, times.yardstick_seconds);
        report::amount(kind, times.seconds - times.yardstick_seconds, "s", 0.5, &detail);
    }
    Ok(())
}

fn prepare(command: &mut Command, program: &Path) {
    command.arg(program).envs(VARIABLES.map(|name| (name, "1"))).stdout(Stdio::piped());
}

/// The seconds until the first line, which the sample prints when all its ranks have met.
fn first_line(command: &mut Command) -> Result<f64> {
    let start = Instant::now();
    let mut child = command.spawn()?;
    let mut lines = BufReader::new(child.stdout.take().context("there is no pipe")?).lines();
    let (first, seconds) = (lines.next().transpose()?.unwrap_or_default(), start.elapsed().as_secs_f64());
    lines.try_for_each(|line| line.map(drop))?;
    ensure!(
        child.wait()?.success() && first.starts_with(&format!("rank 0 of {RANKS} ")),
        "{command:?} failed"
    );
    Ok(seconds)
}
