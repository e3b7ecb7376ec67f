//! Slurm's commands on dandori.

mod clients;
mod dependencies;
mod differential;
mod directives;
mod interruptions;
mod jobs;
mod learning;
mod reports;
mod sbatch;
mod scancel;
mod srun;

use std::path::PathBuf;

use crate::support::{Cluster, Finished, Process};

/// Shell lines that find Slurm's commands first on `PATH`. The first of them installs the commands.
pub trait Slurm {
    /// The folder of the links.
    fn slurm_commands(&self) -> PathBuf;

    fn spawn_slurm(&self, script: &str) -> Process;

    #[track_caller]
    fn slurm(&self, script: &str) -> Finished {
        self.spawn_slurm(script).finish()
    }

    /// Runs `sbatch --parsable LINE`, and returns the id.
    #[track_caller]
    fn sbatch(&self, line: &str) -> u64 {
        self.slurm(&format!("sbatch --parsable {line}")).ok().text().trim_end().parse().unwrap()
    }
}

impl Slurm for Cluster {
    fn slurm_commands(&self) -> PathBuf {
        let folder = self.home().with_file_name("slurm");
        if !folder.exists() {
            self.dandori(&format!("slurm install {}", folder.display())).ok();
        }
        folder
    }

    fn spawn_slurm(&self, script: &str) -> Process {
        self.spawn_shell(&format!("PATH={}:$PATH\n{script}", self.slurm_commands().display()))
    }
}
