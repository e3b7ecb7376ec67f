//! The settings of a bridge, and those that go only with one or only without.

use anyhow::{Result, bail};
use clap::Args;
use dandori_bridge::outlet::Settings;
use dandori_model::bridge::System;

use super::AgentSettings;

/// They tell of a machine that runs jobs itself.
const NOT_FOR_A_BRIDGE: [&str; 17] = [
    "cache_size",
    "image_size",
    "replica_size",
    "peer_port",
    "probe_every",
    "no_peers",
    "gpu_devices",
    "scratch",
    "address",
    "lend_hours",
    "lend_when_idle",
    "idle_load",
    "idle_command",
    "on_reclaim",
    "sleep_after",
    "sleep_command",
    "watts_command",
];
const FOR_ANY_BRIDGE: [&str; 3] = ["partition", "max_jobs", "poll"];
const FOR_A_BATCH_SYSTEM: [&str; 4] = ["submit_args", "bridge_folder", "pilots", "pilot_idle"];

impl AgentSettings {
    pub fn asks_for_bridge(&self) -> bool {
        self.bridge.is_some()
    }

    /// `None` for an ordinary agent.
    pub(super) fn bridge(&self) -> Result<Option<Settings>> {
        let Some(system) = self.bridge.as_ref().map(|it| it.value) else {
            self.refuse(
                &[&FOR_ANY_BRIDGE[..], &FOR_A_BATCH_SYSTEM].concat(),
                "is only for an agent with --bridge",
            )?;
            return Ok(None);
        };
        self.refuse(&NOT_FOR_A_BRIDGE, "is not for a bridge, which runs no job on this machine")?;
        if system == System::Dandori {
            self.refuse(
                &FOR_A_BATCH_SYSTEM,
                "is for a bridge to a batch system, and not to another dandori",
            )?;
        }
        Ok(Some(Settings {
            system,
            partition: self.partition.as_ref().map(|it| it.value.0.clone()),
            submit_arguments: self.submit_args.iter().map(|it| it.value.0.clone()).collect(),
            folder: self.bridge_folder.as_ref().map(|it| it.value.0.clone()),
            max_jobs: self.max_jobs.as_ref().map(|it| it.value.0),
            pilots: self.pilots.as_ref().map(|it| it.value.0),
            pilot_idle: self.pilot_idle.as_ref().map(|it| it.value.0),
            poll: self.poll.as_ref().map(|it| it.value.0),
            shared_folders: self.shared_folders.iter().map(|it| it.value.0.clone()).collect(),
        }))
    }

    fn refuse(&self, keys: &[&str], why: &str) -> Result<()> {
        let (entries, command) = (self.entries()?, Self::augment_args(clap::Command::new("agent")));
        let is_refused = |key: &str| keys.contains(&key) && entries.contains_key(key);
        match command.get_arguments().find(|it| is_refused(it.get_id().as_str())).and_then(|it| it.get_long())
        {
            Some(flag) => {
                bail!("--{flag} {why}; leave it out, here and in settings.toml, or give `--forget {flag}`")
            }
            None => Ok(()),
        }
    }
}
