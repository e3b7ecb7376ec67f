//! Getting the packages that an image lacks, and having micromamba install them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use dandori_model::packages::Package;

use super::slot::Slot;
use super::{Fetch, Images};
use crate::guard::Guard;
use crate::{package, tool};

const LANES: usize = 4;
/// Others wait for the same image, so a post-link script may not hang for ever.
const PATIENCE: Duration = Duration::from_secs(2 * 3600);

/// So that a node without the tool says so before it has fetched gigabytes.
pub fn check_tool(program: &Path) -> Result<()> {
    let outcome = tool::run(Command::new(program).arg("--version").stdin(Stdio::null()), PATIENCE);
    outcome.map(drop).map_err(|error| anyhow!(tool::explain(program, &error)))
}

fn archives(slot: &Slot) -> PathBuf {
    slot.scratch().join("archives")
}

pub fn gather(packages: &[&Package], slot: &Slot, fetch: &Fetch<'_>) -> Result<()> {
    let (folder, next) = (archives(slot), AtomicUsize::new(0));
    fs::create_dir(&folder)?;
    let get = |package: &Package| {
        fetch(package, &folder)?;
        package::copy_verified(package, File::open(folder.join(package.file_name()))?, io::sink())
    };
    let lane = || {
        while let Some(package) = packages.get(next.fetch_add(1, Ordering::Relaxed)) {
            get(package)
                .inspect_err(|_| next.store(packages.len(), Ordering::Relaxed))
                .with_context(|| format!("cannot fetch {}", package.file_name()))?;
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let start = |_| std::thread::Builder::new().spawn_scoped(scope, lane);
        let lanes: Vec<_> = (0..LANES.min(packages.len())).map(start).collect();
        lanes.into_iter().try_for_each(|lane| lane?.join().map_err(|_| anyhow!("a fetch broke off"))?)
    })
}

pub fn install(images: &Images, packages: &[&Package], slot: &Slot, guard: &Guard) -> Result<()> {
    let (environment, list) = (slot.environment(), slot.scratch().join("explicit.txt"));
    // Micromamba records this as the channel, and cannot read back one with a space, as the real path may have.
    let line = |package: &&Package| format!("file:///proc/self/cwd/{}\n", package.file_name());
    fs::write(&list, format!("@EXPLICIT\n{}", packages.iter().map(line).collect::<String>()))?;
    let action = if environment.exists() { "install" } else { "create" };
    let is_path = images.program.components().count() > 1;
    let program = if is_path { std::path::absolute(&images.program)? } else { images.program.clone() };
    let mut command = tool::micromamba(&program, action, &slot.scratch());
    command.current_dir(archives(slot));
    command.args(["--offline", "--prefix"]).arg(&environment);
    command.arg("--relocate-prefix").arg(images.alias.join(&slot.name)).arg("--file").arg(list);
    // If this process is killed, nobody else builds here until micromamba has stopped writing.
    command.stdin(guard.for_child()?);
    let output =
        tool::run(&mut command, PATIENCE).map_err(|error| anyhow!(tool::explain(&images.program, &error)))?;
    ensure!(output.status.success(), "micromamba could not install the packages: {}", output.complaint());
    for package in packages {
        let is_there = environment.join(description(package)).exists();
        ensure!(is_there, "micromamba did not install {package}: {}", output.complaint());
    }
    Ok(())
}

/// The file, within an environment, in which conda lists what it installed of a package.
pub fn description(package: &Package) -> String {
    format!("conda-meta/{}-{}-{}.json", package.name, package.version, package.build)
}
