//! Open MPI's ranks find each other only through PMIx, which its own `mpirun` serves. So that starts them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use dandori_agent::step::launcher;
use dandori_model::OsText;
use dandori_slurm::srun::Mpi;
use dandori_slurm::srun::layout::{Distribution, Gpus};

use super::SRUN;
use super::environment::locate;
use super::ledger::Claim;
use super::messages::{Part, Task};
use super::step::Step;

/// Since Open MPI 2. MPICH and its kin have 12.
const LIBRARIES: [&str; 2] = ["libmpi.so.40", "libmpi.so.20"];
/// Runs a rank with the variables that a task would have.
const AS_TASK: &str = "export SLURM_PROCID=$OMPI_COMM_WORLD_RANK SLURM_LOCALID=$OMPI_COMM_WORLD_LOCAL_RANK \
    SLURMD_NODENAME=$DANDORI_NODE SLURM_NODEID=${DANDORI_PLACE:-0}; exec \"$@\"";

/// The parts of the step, with their places. For several ranks of Open MPI, one task stands for them all.
pub fn parts(step: &mut Step) -> Result<Vec<(usize, Part)>> {
    let (options, tasks) = (&step.options, step.shape.tasks);
    let path = step.exported.get(OsStr::new("PATH")).map(|path| &**path);
    let find = |name: &OsStr| locate(name, path, &step.folder);
    let command = step.commands.first().unwrap_or(&options.command);
    let Some(program) = command.first().and_then(|name| find(name.as_os_str())) else {
        return Ok(step.parts());
    };
    let libraries = libraries(&program, step);
    let library = libraries.iter().find(|it| LIBRARIES.iter().any(|name| it.ends_with(name)));
    let has_mpi = libraries.iter().any(|it| it.to_string_lossy().contains("/libmpi"));
    if options.mpi == Mpi::None && has_mpi && tasks > 1 {
        SRUN.warn("under --mpi=none the tasks of this MPI program cannot find each other; leave it out");
    }
    let is_open_mpi = library.is_some() || options.mpi == Mpi::Pmix && !has_mpi;
    if is_open_mpi && tasks == 1 {
        // A lone rank needs no launcher, unless this variable makes it look for one.
        let mut parts = step.parts();
        parts.iter_mut().for_each(|(_, part)| part.variables.retain(|(name, _)| name.0 != b"SLURM_STEP_ID"));
        return Ok(parts);
    }
    if !is_open_mpi || options.mpi == Mpi::None || options.has_terminal {
        return Ok(step.parts());
    }
    let beside = library.and_then(|it| Some(it.parent()?.parent()?.join("bin/mpirun")));
    let named = ["mpirun", "mpirun.openmpi"].into_iter().filter_map(|name| find(name.as_ref()));
    let mpirun = beside.into_iter().chain(named).find(|it| is_open_mpis(it, step));
    // `--mpi=pmix` is often written for programs that use no MPI, or one that also speaks PMI.
    if mpirun.is_none() && library.is_none() {
        step.options
            .job
            .skip("mpi=pmix", "Open MPI's mpirun is not in PATH, so the tasks are offered only PMI");
        return Ok(step.parts());
    }
    let mpirun =
        mpirun.context("the program uses Open MPI, whose mpirun must start it and is not in PATH")?;
    anyhow::ensure!(
        step.commands.is_empty(),
        "--multi-prog cannot be honoured for Open MPI; use mpirun A : B"
    );
    let command = command_line(step, mpirun, program);
    let part = step.part(&step.variables(), 0, &step.claims[0]);
    let task = Task {
        label: String::new(),
        cores: Vec::new(),
        gpus: Vec::new(),
        ..step.task(0, &step.claims[0], 0)
    };
    Ok(vec![(
        step.allocation.here,
        Part { command, tasks: vec![task], is_alone: true, is_launcher: true, ..part },
    )])
}

fn command_line(step: &mut Step, mpirun: PathBuf, program: PathBuf) -> Vec<OsText> {
    let (job, options) = (step.allocation, &mut step.options);
    let host = |place: usize| if place == job.here { "localhost" } else { &*job.hosts[place].name };
    let hosts = step.claims.iter().map(|it| format!("{}:{}", host(it.share.place), it.share.ranks.len()));
    let mapping = if options.distribution == Distribution::Block { "slot" } else { "node" };
    let (hosts, tasks) = (hosts.collect::<Vec<_>>().join(","), step.shape.tasks.to_string());
    let mut words = vec!["--host", &hosts, "-n", &tasks, "--map-by", mapping];
    words.extend(options.is_labelled.then_some("--tag-output"));
    // The job's own choice of binding holds only for ranks that have a core each and no other step beside them.
    let is_full = |claim: &Claim| claim.share.ranks.len() as u32 == job.rooms[claim.share.place].cores;
    if launcher::folder().is_none() || !step.claims.iter().all(is_full) {
        words.extend(["--bind-to", "none"]);
    }
    words.extend(["/bin/sh", "-c", AS_TASK, "sh"]);

    let gpus = job.rooms[job.here].gpus as usize;
    let has_some_gpus =
        step.shape.gpus != Gpus::Unstated && step.claims.iter().any(|it| it.gpus.len() < gpus);
    for (is_asked, long, why) in [
        (
            step.streams.has_files_by_task(),
            "output, by task,",
            "Open MPI's ranks all write to the first's file",
        ),
        (
            has_some_gpus || matches!(step.shape.gpus, Gpus::PerTask(_)),
            "gpus, by task or step,",
            "each rank of Open MPI sees all the job's GPUs on its node",
        ),
        (options.binds, "cpu-bind", "Open MPI's mpirun binds the ranks, where the job has whole nodes"),
        (
            matches!(options.distribution, Distribution::Plane(2..)),
            "distribution",
            "Open MPI's ranks are cyclic",
        ),
    ] {
        if is_asked {
            options.job.skip(long, why);
        }
    }
    // Its own host file, or Slurm's variables, would cap the ranks of a node at the job's.
    let start =
        ["/usr/bin/env", "-u", "OMPI_MCA_orte_default_hostfile", "-u", "PRTE_MCA_prte_default_hostfile"];
    let start = [
        &start[..],
        &["OMPI_MCA_ras=^slurm", "PRTE_MCA_ras=^slurm", "OMPI_MCA_plm=^slurm", "PRTE_MCA_plm=^slurm"],
    ]
    .concat();
    let words =
        start.into_iter().map(Into::into).chain([mpirun.into()]).chain(words.into_iter().map(Into::into));
    words.chain([program.into()]).chain(options.command.iter().skip(1).cloned()).collect()
}

fn output(program: impl AsRef<OsStr>, argument: impl AsRef<OsStr>, step: &Step) -> String {
    let mut command = Command::new(program);
    command.arg(argument).envs(&step.exported).stdin(Stdio::null());
    command.output().map(|it| String::from_utf8_lossy(&it.stdout).into()).unwrap_or_default()
}

fn libraries(program: &Path, step: &Step) -> Vec<PathBuf> {
    let path = |line: &str| Some(line.split_once(" => ")?.1.rsplit_once(" (")?.0.into());
    output("ldd", program, step).lines().filter_map(path).collect()
}

fn is_open_mpis(mpirun: &Path, step: &Step) -> bool {
    let version = output(mpirun, "--version", step);
    version.contains("Open MPI") || version.contains("OpenRTE")
}
