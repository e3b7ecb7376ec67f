//! Bridges to Slurm, Grid Engine and the stand-in for PBS.

mod faults;
mod forwarding;
mod pilots;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::spawn_bridge;
use crate::support::{Cluster, Finished, Process, eventually};

#[derive(Debug, Clone, Copy, PartialEq)]
enum System {
    Slurm,
    SlurmWithoutAccounting,
    GridEngine,
    Pbs,
}

/// Makes a test of each function for each system.
macro_rules! on_every_system {
    ($($test:ident),*) => {$(
        mod $test {
            use super::System;

            #[test]
            fn pbs() {
                super::$test(System::Pbs);
            }

            #[test]
            #[ignore = "needs tests/rigs/with-clusters"]
            fn slurm() {
                super::$test(System::Slurm);
            }

            #[test]
            #[ignore = "needs tests/rigs/with-clusters"]
            fn slurm_without_accounting() {
                super::$test(System::SlurmWithoutAccounting);
            }

            #[test]
            #[ignore = "needs tests/rigs/with-clusters"]
            fn grid_engine() {
                super::$test(System::GridEngine);
            }
        }
    )*};
}
use on_every_system;

/// A bridge, whose system's commands are wrapped so that they can be counted and spoilt.
struct Site<'a> {
    cluster: &'a Cluster,
    system: System,
    name: &'static str,
    /// The wrappers, their hooks and the stand-in's jobs.
    folder: PathBuf,
    bridge: Option<Process>,
}

fn server() -> Cluster {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"2s\"\n");
    cluster.start_server("");
    cluster
}

fn quoted(text: &str) -> String {
    shlex::try_quote(text).unwrap().into()
}

fn causes(job: &Value) -> Vec<&str> {
    job["history"].as_array().unwrap().iter().map(|it| it["cause"].as_str().unwrap_or("none")).collect()
}

impl<'a> Site<'a> {
    fn start(cluster: &'a Cluster, system: System, flags: &str) -> Self {
        let (name, commands): (_, &[_]) = match system {
            System::GridEngine => ("gridengine", &["qsub", "qstat", "qdel", "qacct"]),
            System::Pbs => ("pbs", &["qsub", "qstat", "qdel", "qselect", "pbsnodes"]),
            _ => ("slurm", &["sbatch", "squeue", "scancel", "sacct", "scontrol"]),
        };
        let folder = cluster.agent_home(name).with_extension("site");
        fs::create_dir_all(folder.join("server")).unwrap();
        let mut site = Self { cluster, system, name, folder, bridge: None };
        for command in commands {
            let (path, real) = (site.folder.join(command), site.real(command));
            let script = format!(
                "#!/bin/sh\nreal={real}\n[ \"$1\" != --version ] || exec $real \"$@\"\n\
                 echo >>\"$0.calls\"\neval \"$(cat \"$0.hook\" 2>/dev/null)\"\nexec $real \"$@\"\n"
            );
            // A file that this process had open for writing could be busy in another test's child.
            fs::write(path.with_extension("text"), script).unwrap();
            cluster.shell(&format!("cp {0}.text {0}", path.display())).ok();
            fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
        }
        site.restart(flags);
        site
    }

    fn real(&self, command: &str) -> String {
        let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/support/pbs");
        format!("{}/{command}", if self.system == System::Pbs { stand_in } else { "/usr/bin" })
    }

    fn variables(&self) -> Vec<(String, String)> {
        let of_rig = |name: &str| {
            std::env::var(name).map_err(|_| "run this test through tests/rigs/with-clusters").unwrap()
        };
        match self.system {
            System::Slurm => vec![("SLURM_CONF".into(), of_rig("SLURM_CONF"))],
            System::SlurmWithoutAccounting => vec![("SLURM_CONF".into(), of_rig("SLURM_CONF_PLAIN"))],
            System::GridEngine => ["SGE_ROOT", "SGE_CELL", "SGE_QMASTER_PORT", "SGE_EXECD_PORT"]
                .map(|name| (name.into(), of_rig(name)))
                .into(),
            System::Pbs => vec![("PBS_SERVER".into(), self.folder.join("server").display().to_string())],
        }
    }

    fn kill(&mut self) {
        self.bridge.iter_mut().for_each(Process::kill);
    }

    /// Flags are remembered. Returns when the server has heard from it.
    fn restart(&mut self, flags: &str) {
        self.kill();
        let before = self.cluster.node(self.name)["last_heard"].clone();
        let flags = format!("--bridge {} --poll 0.5s --pilot-idle 1s {flags}", self.name);
        let mut bridge = spawn_bridge(self.cluster, self.name, &flags, |command| {
            command.envs(self.variables()).env("PATH", format!("{}:/usr/bin:/bin", self.folder.display()));
        });
        let look = || {
            assert!(bridge.is_running(), "the bridge ended: {}", bridge.stderr());
            self.cluster.node(self.name)
        };
        eventually("the bridge is up", look, |node| node["state"] == "up" && node["last_heard"] != before);
        self.bridge = Some(bridge);
    }

    fn is_slurm(&self) -> bool {
        self.name == "slurm"
    }

    fn submitter(&self) -> &'static str {
        if self.is_slurm() { "sbatch" } else { "qsub" }
    }

    /// The first command of every status query.
    fn lister(&self) -> &'static str {
        match self.system {
            System::GridEngine => "qstat",
            System::Pbs => "qselect",
            _ => "squeue",
        }
    }

    /// `script` runs before the command, which it may call as `$real`.
    fn hook(&self, command: &str, script: &str) {
        let path = self.folder.join(command);
        fs::write(path.with_extension("draft"), script).unwrap();
        fs::rename(path.with_extension("draft"), path.with_extension("hook")).unwrap();
    }

    fn calls(&self, command: &str) -> usize {
        fs::read(self.folder.join(command).with_extension("calls")).unwrap_or_default().len()
    }

    fn submissions(&self) -> usize {
        self.calls(self.submitter())
    }

    fn await_more_calls(&self, command: &str, more: usize) {
        let wanted = self.calls(command) + more;
        eventually(&format!("{command} is called"), || self.calls(command), |calls| *calls >= wanted);
    }

    /// Runs one of the system's commands, as a person there would.
    fn run(&self, command: &str, arguments: &str) -> Finished {
        let variables =
            String::from_iter(self.variables().iter().map(|(name, value)| format!("{name}={value} ")));
        self.cluster.shell(&format!("{variables} {} {arguments}", self.real(command)))
    }

    fn cancel(&self, id: &str) {
        self.run(if self.is_slurm() { "scancel" } else { "qdel" }, id).ok();
    }

    /// Jobs that are submitted from now on wait. `then` goes on with the hook.
    fn hold_new_jobs(&self, then: &str) {
        let flag = match self.system {
            System::Pbs => fs::write(self.folder.join("server/stopped"), "").map(|()| "").unwrap(),
            System::GridEngine => "-h",
            _ => "--hold",
        };
        self.hook(self.submitter(), &format!("set -- {flag} \"$@\"\n{then}"));
    }

    fn release(&self, id: &str) {
        match self.system {
            System::Pbs => _ = fs::remove_file(self.folder.join("server/stopped")),
            System::GridEngine => _ = self.run("qrls", id).ok(),
            _ => _ = self.run("scontrol", &format!("release {id}")).ok(),
        }
    }

    /// Whether the system still has the job, waiting or running.
    fn has(&self, id: &str) -> bool {
        match self.system {
            System::Pbs => self.run("qstat", &format!("-f {id}")).status.success(),
            System::GridEngine => self.run("qstat", &format!("-j {id}")).status.success(),
            _ => !self.run("squeue", &format!("-h -j {id}")).stdout.is_empty(),
        }
    }

    fn await_id(&self, job: impl std::fmt::Display) -> String {
        let job =
            eventually("it has an id there", || self.cluster.job(&job), |job| job["remote_id"].is_string());
        job["remote_id"].as_str().unwrap().into()
    }

    /// Waits until no job has a folder below `top`.
    fn await_tidy(&self, top: &Path) {
        let find = format!("find {} -path '*/outlet/jobs/*' -prune 2>&1", quoted(top.to_str().unwrap()));
        eventually("the jobs' folders are gone", || self.cluster.shell(&find).text(), String::is_empty);
    }

    fn home(&self) -> PathBuf {
        self.cluster.agent_home(self.name)
    }
}
