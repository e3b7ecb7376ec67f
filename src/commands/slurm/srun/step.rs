//! `srun` inside a job: from its options to each node's part.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use dandori_model::slurm::{FileNaming, hosts, repeats};
use dandori_model::{OsText, limits};
use dandori_slurm::srun::layout::{Gpus, Shape};
use dandori_slurm::srun::{Mpi, Options, pmi, programs};

use super::allocation::Allocation;
use super::environment::{self, IN_STEP, listed};
use super::ledger::{Claim, Ledger};
use super::messages::{Part, Route, Task, World};
use super::streams::Streams;
use super::{SRUN, conductor, open_mpi};
use crate::commands::slurm::job;
use crate::commands::steps::terminal;
use crate::connection::variable;
use crate::output::note;
use crate::submission::read_up_to;

/// A step that has its room.
pub struct Step<'a> {
    pub allocation: &'a Allocation,
    pub options: Options,
    pub shape: Shape,
    pub claims: Vec<Claim>,
    pub id: u32,
    pub folder: PathBuf,
    pub exported: BTreeMap<OsString, OsString>,
    pub streams: Streams,
    /// Of each rank, under `--multi-prog`.
    pub commands: Vec<Vec<OsText>>,
}

pub fn run(allocation: &Allocation, mut options: Options) -> Result<ExitCode> {
    options.enter_job();
    job::read_hosts(&mut options.job)?;
    let refusal = |why: &str| anyhow!("Unable to create step for job {}: {why}", allocation.id);
    let shape = Shape::of(&options, &allocation.nodes(), &allocation.rooms, allocation.defaults());
    let shape = shape.map_err(|why| refusal(&why))?;
    if options.job.is_test {
        bail!("--test-only cannot be honoured: it is about a new job, and this is inside one");
    }
    let (folder, exported) = (environment::folder(&options.job)?, environment::exported(&options.job)?);
    let commands = match options.command.split_first().filter(|_| options.has_program_file) {
        Some((path, more)) => {
            let text = std::fs::File::open(path.as_path()).and_then(|file| read_up_to(file, limits::SCRIPT));
            let text = text.with_context(|| format!("cannot read the --multi-prog file {path:?}"))?;
            programs::read(&text, shape.tasks, more)?
        }
        None => Vec::new(),
    };
    let ledger = Ledger::open()?;
    let claims = claim(&ledger, allocation, &options, &shape).context("cannot lock the job's cores")?;
    let claims = claims.ok_or_else(|| refusal("Requested nodes are busy"))?;
    let id = ledger.next_step(&allocation.run()).context("cannot count the job's steps")?;
    let streams = Streams::open(&options.job, allocation.naming(id), &folder)?;
    let mut step = Step { allocation, options, shape, claims, id, folder, exported, streams, commands };

    if step.options.job.nodes.is_some_and(|(least, _)| least as usize > step.claims.len()) {
        step.options.job.skip("nodes", "there are fewer tasks or GPUs than nodes");
    }
    let parts = open_mpi::parts(&mut step)?;
    step.options.job.warnings().for_each(|warning| SRUN.warn(warning));
    for claim in step.claims.iter().filter(|_| step.options.job.is_verbose) {
        let tasks = dandori_slurm::srun::endings::tasks(claim.share.ranks.clone());
        note!("srun: launching StepId={} on host {}, {tasks}", step.name(), step.node(claim));
    }
    conductor::conduct(step, parts).map(ExitCode::from)
}

fn claim(
    ledger: &Ledger,
    job: &Allocation,
    options: &Options,
    shape: &Shape,
) -> std::io::Result<Option<Vec<Claim>>> {
    // A shell takes nothing, so that the steps that are typed at it can.
    if options.overlaps || options.has_terminal || variable(IN_STEP).is_some() {
        let shares = shape.lay_out(&job.rooms, &job.rooms);
        return Ok(shares.map(|shares| shares.into_iter().map(Claim::unheld).collect()));
    }
    if let Some(claims) = ledger.claim(shape, &job.rooms)? {
        return Ok(Some(claims));
    }
    let is_told = !options.job.is_quiet && options.patience.is_none();
    if is_told {
        note!("srun: Job {} step creation temporarily disabled, retrying (Requested nodes are busy)", job.id);
    }
    let claims =
        ledger.await_claim(shape, &job.rooms, options.patience.map(|it| Duration::from_secs(it.into())))?;
    if is_told {
        note!("srun: Step created for job {}", job.id);
    }
    Ok(claims)
}

impl Step<'_> {
    pub fn name(&self) -> String {
        format!("{}.{}", self.allocation.id, self.id)
    }

    fn node(&self, claim: &Claim) -> &str {
        &self.allocation.hosts[claim.share.place].node
    }

    /// With the place of each.
    pub fn parts(&self) -> Vec<(usize, Part)> {
        let shares: Vec<_> = self.claims.iter().map(|claim| claim.share.clone()).collect();
        let size = self.shape.tasks;
        let world = (size > 1 && self.options.mpi != Mpi::None).then(|| World {
            name: format!("step-{}", self.name()),
            size,
            mapping: pmi::mapping(&shares),
        });
        let common = self.variables();
        let part = |(index, claim): (u32, &Claim)| {
            let part = Part {
                tasks: (0..claim.share.ranks.len()).map(|local| self.task(index, claim, local)).collect(),
                world: world.clone(),
                ..self.part(&common, index, claim)
            };
            (claim.share.place, part)
        };
        (0..).zip(&self.claims).map(part).collect()
    }

    /// Of every task.
    pub fn variables(&self) -> Vec<(&'static str, String)> {
        let nodes: Vec<_> = self.claims.iter().map(|claim| self.node(claim)).collect();
        let counts = repeats(&Vec::from_iter(self.claims.iter().map(|it| it.share.ranks.len() as u32)));
        let (tasks, job) = (self.shape.tasks.to_string(), &self.options.job);
        let address = self.allocation.hosts[self.allocation.here].address.clone();
        let mut variables = self.allocation.variables().to_vec();
        let mut set = |names: &[&'static str], value: Option<String>| {
            variables.extend(names.iter().filter_map(|&name| Some((name, value.clone()?))));
        };
        set(&["SLURM_STEP_ID", "SLURM_STEPID"], Some(self.id.to_string()));
        set(&["SLURM_STEP_NODELIST"], Some(hosts::compress(&nodes)));
        set(&["SLURM_STEP_NUM_NODES"], Some(nodes.len().to_string()));
        set(&["SLURM_STEP_NUM_TASKS"], Some(tasks.clone()));
        set(&["SLURM_STEP_TASKS_PER_NODE"], Some(counts.clone()));
        if !self.options.keeps_job_variables {
            set(&["SLURM_NTASKS", "SLURM_NPROCS"], Some(tasks));
            set(&["SLURM_NNODES"], Some(nodes.len().to_string()));
            set(&["SLURM_TASKS_PER_NODE"], Some(counts));
            set(&["SLURM_NTASKS_PER_NODE"], job.tasks_per_node.map(|each| each.to_string()));
        }
        set(&["SLURM_DISTRIBUTION"], Some(self.options.distribution.to_string()));
        set(&["SLURM_CPUS_PER_TASK"], self.shape.cores_per_task.map(|each| each.to_string()));
        set(&["SLURM_LAUNCH_NODE_IPADDR", "SLURM_SRUN_COMM_HOST"], address.or(Some("127.0.0.1".into())));
        set(&[IN_STEP], (!self.options.has_terminal).then(|| self.id.to_string()));
        variables
    }

    /// With no tasks yet.
    pub fn part(&self, common: &[(&'static str, String)], index: u32, claim: &Claim) -> Part {
        let (share, options) = (&claim.share, &self.options);
        let is_exact = options.is_exact || options.job.cpus_per_task.is_some();
        let cores = if is_exact { share.room.cores } else { self.allocation.rooms[share.place].cores };
        let ranks: Vec<_> = share.ranks.iter().map(u32::to_string).collect();
        let mut own = vec![
            ("SLURMD_NODENAME", self.node(claim).into()),
            ("SLURM_NODEID", index.to_string()),
            ("SLURM_GTIDS", ranks.join(",")),
            ("SLURM_CPUS_ON_NODE", cores.to_string()),
        ];
        own.extend((share.room.gpus > 0).then(|| ("SLURM_GPUS_ON_NODE", share.room.gpus.to_string())));
        // It may be the user's own choice after all, so it is never raised.
        let fitting = self.shape.cores_per_task.unwrap_or(cores / ranks.len() as u32).max(1);
        let threads = environment::default_threads().filter(|&threads| threads > fitting);
        let is_inherited = |threads: &u32| {
            self.exported
                .get(std::ffi::OsStr::new("OMP_NUM_THREADS"))
                .is_some_and(|it| *it == *threads.to_string())
        };
        own.extend(threads.filter(is_inherited).map(|_| ("OMP_NUM_THREADS", fitting.to_string())));
        let exported = self.exported.iter().map(|(name, value)| (name.clone().into(), value.clone().into()));
        Part {
            folder: self.folder.clone().into(),
            variables: exported.chain(listed(common.iter().cloned().chain(own))).collect(),
            command: options.command.clone(),
            appends: options.job.appends,
            is_unbuffered: options.is_unbuffered,
            is_alone: self.shape.tasks == 1,
            ..Part::default()
        }
    }

    pub fn task(&self, node_index: u32, claim: &Claim, local: usize) -> Task {
        let (options, rank) = (&self.options, claim.share.ranks[local]);
        let piece = |slots: &[u32], each: usize, at: usize| {
            slots.iter().copied().cycle().skip(at * each).take(each).collect()
        };
        let cores = if options.binds { self.shape.cores_per_task.unwrap_or(1) } else { 0 };
        let gpus = match (self.shape.gpus, options.job.tasks_per_gpu) {
            (Gpus::PerTask(each), _) => piece(&claim.gpus, each as usize, local),
            (_, Some(sharers)) => piece(&claim.gpus, 1, local / sharers as usize),
            _ => claim.gpus.clone(),
        };
        let naming =
            FileNaming { rank, node_index, node: self.node(claim), ..self.allocation.naming(self.id) };
        let width = (self.shape.tasks - 1).to_string().len();
        let terminal = (options.has_terminal && rank == 0).then(terminal::window);
        Task {
            rank,
            command: self.commands.get(rank as usize).cloned(),
            variables: listed([("SLURM_PROCID", rank.to_string()), ("SLURM_LOCALID", local.to_string())]),
            cores: piece(&claim.cores, (cores as usize).min(claim.cores.len()), local),
            gpus,
            label: if options.is_labelled && terminal.is_none() {
                format!("{rank:width$}: ")
            } else {
                String::new()
            },
            streams: match terminal {
                Some(_) => [Route::Srun, Route::Srun, Route::Srun],
                None if options.has_terminal => Default::default(),
                None => self.streams.routes(naming),
            },
            terminal,
        }
    }
}
