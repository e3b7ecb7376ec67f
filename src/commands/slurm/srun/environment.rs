//! The variables and the folder that tasks get from `srun`, and the variables that they get from their node.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use dandori_agent::step::{SLURM_COMMANDS, launcher};
use dandori_slurm::job::Job;

use super::allocation::number;
use super::messages::Variables;
use crate::commands::slurm::job;
use crate::connection::variable;

/// Set in the tasks of a step that has taken cores. An `srun` among them would wait for those for ever.
pub const IN_STEP: &str = "DANDORI_STEP";

/// Whether it holds only on the node that has it.
pub fn is_local(name: &OsStr, value: &OsStr) -> bool {
    name.as_bytes().starts_with(b"DANDORI_")
        || launcher::LOCAL_NAMES.iter().chain(&["SLURM_JOB_GPUS"]).any(|local| name == *local)
        || launcher::folder().is_some_and(|folder| Path::new(value).starts_with(folder))
}

/// The run's own folder on this node, if it has one.
pub fn private() -> Option<PathBuf> {
    std::env::var_os("DANDORI_PRIVATE").map(Into::into)
}

/// With this node's folder of Slurm's commands for that of another.
pub fn path_here(path: &OsStr) -> Option<OsString> {
    let own = private()?.join(SLURM_COMMANDS);
    let places =
        std::env::split_paths(path).map(|it| if it.ends_with(SLURM_COMMANDS) { own.clone() } else { it });
    std::env::join_paths(places).ok()
}

/// What `--export` lets through. Slurm's own variables always pass.
pub fn exported(job: &Job) -> Result<BTreeMap<OsString, OsString>> {
    let (inherited, stated) = job::variables(job)?;
    let slurms = std::env::vars_os().filter(|(name, _)| name.as_bytes().starts_with(b"SLURM"));
    let is_of_step = |name: &[u8]| name.starts_with(b"SLURM_STEP") || name.starts_with(b"PMI_");
    let passed = inherited.into_iter().chain(slurms);
    let passed = passed.filter(|(name, value)| !is_local(name, value) && !is_of_step(name.as_bytes()));
    Ok(passed.chain(stated).collect())
}

pub fn listed(variables: impl IntoIterator<Item = (&'static str, String)>) -> Variables {
    variables.into_iter().map(|(name, value)| (name.into(), value.as_str().into())).collect()
}

/// The job's `OMP_NUM_THREADS`, if that is what dandori chose for it.
pub fn default_threads() -> Option<u32> {
    let share = number::<u32>("DANDORI_CPUS")? / number::<u32>("DANDORI_RANKS").unwrap_or(1).max(1);
    let is_chosen = variable("DANDORI_DEFAULTS").is_none_or(|names| names.contains("OMP_NUM_THREADS"));
    number("OMP_NUM_THREADS").filter(|&threads| is_chosen && threads == share)
}

/// It begins with `$PWD` where that is true, since a staged job's holds on every node.
pub fn folder(job: &Job) -> Result<PathBuf> {
    let stated = job.folder.as_ref().map(|folder| folder.as_path());
    if let Some(folder) = stated.filter(|folder| folder.is_absolute()) {
        return Ok(folder.into());
    }
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let logical = std::env::var_os("PWD").map(PathBuf::from);
    let logical = logical.filter(|it| it.is_absolute() && identity(it) == identity(Path::new(".")));
    let here = logical.map_or_else(std::env::current_dir, Ok);
    let here = here.context("cannot tell which folder this is; change to one that exists")?;
    Ok(stated.map(|folder| here.join(folder)).unwrap_or(here))
}

/// Looks a program up as Slurm does: in `PATH`, and then in the folder.
pub fn locate(name: &OsStr, path: Option<&OsStr>, folder: &Path) -> Option<PathBuf> {
    let path = path.filter(|_| !name.as_bytes().contains(&b'/'));
    let places = path.into_iter().flat_map(std::env::split_paths).chain([PathBuf::new()]);
    places
        .map(|place| folder.join(place).join(name))
        .find(|file| file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok())
}
