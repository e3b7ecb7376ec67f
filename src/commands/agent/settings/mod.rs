//! What a node's owner sets: by flags, which are remembered, or in the `[agent]` table of `settings.toml`.

mod bridge;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use dandori_agent::neighbourhood::Peering;
use dandori_agent::sense::{HealthCheck, Lending, Terms};
use dandori_agent::sleep::Sleeping;
use dandori_bridge::outlet;
use dandori_model::bridge::System;
use dandori_model::{Size, Span, check_labels, limits};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};

use super::values::{
    Address, Argument, Cores, DeviceList, Folder, Label, MostJobs, MostPilots, OnReclaim, Partition, Pause,
    PeerPort, ShellCommand, User,
};

const HEALTH_EVERY: Span = Span::seconds(30);
const HEALTH_TIMEOUT: Span = Span::seconds(30);

#[derive(Debug, Clone, Default, Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AgentSettings {
    /// Offer just these GPUs, found or not, or `none` [default: all that are found]
    #[arg(long, value_name = "0,1", help_heading = OFFER)]
    gpu_devices: Option<Written<DeviceList>>,
    /// A label by which jobs and queues can choose this node. Repeat it for more
    #[arg(long = "label", value_name = "K=V", help_heading = OFFER)]
    #[serde(serialize_with = "write_labels", deserialize_with = "read_labels")]
    labels: Vec<Label>,
    /// Run only these users' jobs [default: everyone's]
    #[arg(long, value_name = "A,B", value_delimiter = ',', help_heading = OFFER)]
    #[serde(deserialize_with = "read_users")]
    users: Option<Vec<Written<User>>>,
    /// Without root, run other accounts' jobs too, as your own account. This keeps no one apart
    #[arg(long, help_heading = OFFER)]
    share: bool,
    /// Where staged jobs run and their inputs are cached
    #[arg(long, value_name = "DIR", value_parser = absolute, help_heading = OFFER)]
    scratch: Option<Written<Folder>>,
    /// A folder that is the same here as wherever jobs are submitted, and needs no proof. Repeat it for more
    #[arg(long = "shared-folder", value_name = "DIR", value_parser = absolute, help_heading = OFFER)]
    shared_folders: Vec<Written<Folder>>,
    /// By which other nodes reach this one [default: the one from which it reaches the server]
    #[arg(long, value_name = "HOST", help_heading = OFFER)]
    address: Option<Written<Address>>,

    /// The most that each account's cache of inputs takes [default: a tenth of the scratch disk, up to 100G]
    #[arg(long, value_name = "SIZE", help_heading = PEERS)]
    cache_size: Option<Written<Size>>,
    /// The most that each user's conda environments take, beside those in use [default: likewise]
    #[arg(long, value_name = "SIZE", help_heading = PEERS)]
    image_size: Option<Written<Size>>,
    /// The most that replicas of data sets take, or 0 for none [default: likewise]
    #[arg(long, value_name = "SIZE", help_heading = PEERS)]
    replica_size: Option<Written<Size>>,
    /// Listen for other nodes on this port and the next [default: any that are free]
    #[arg(long, value_name = "PORT", help_heading = PEERS)]
    peer_port: Option<Written<PeerPort>>,
    /// The pause between two measurements of the way to another node [default: 5s]
    #[arg(long, value_name = "SPAN", help_heading = PEERS)]
    probe_every: Option<Written<Pause>>,
    /// Neither listen for other nodes nor call them, and fetch everything from its source
    #[arg(long, help_heading = PEERS)]
    no_peers: bool,

    /// Take no work with less than this free on the agent's disks [default: 1G, or 1% of a small disk]
    #[arg(long, value_name = "SIZE", help_heading = HEALTH)]
    min_free_disk: Option<Written<Size>>,
    /// Take no work while this command fails. Its last line is the reason
    #[arg(long, value_name = "CMD", help_heading = HEALTH)]
    health_command: Option<Written<ShellCommand>>,
    /// The pause between its runs [default: 30s]
    #[arg(long, value_name = "SPAN", help_heading = HEALTH)]
    health_every: Option<Written<Pause>>,
    /// It has failed if it takes longer [default: 30s]
    #[arg(long, value_name = "SPAN", help_heading = HEALTH)]
    health_timeout: Option<Written<Pause>>,

    /// Take work only in these hours, such as "mon-fri 19:00-07:00, sat-sun"
    #[arg(long, value_name = "HOURS", help_heading = LENDING)]
    lend_hours: Option<Written<dandori_agent::sense::Hours>>,
    /// Take work only after this long with no typing, mouse or outside load
    #[arg(long, value_name = "SPAN", help_heading = LENDING)]
    lend_when_idle: Option<Written<Pause>>,
    /// The outside load above which the machine is not idle [default: 0.5]
    #[arg(long, value_name = "CORES", help_heading = LENDING)]
    idle_load: Option<Written<Cores>>,
    /// The machine is not idle while this command fails
    #[arg(long, value_name = "CMD", help_heading = LENDING)]
    idle_command: Option<Written<ShellCommand>>,
    /// What running jobs do while it is not lent [default: suspend]
    #[arg(long, value_name = "WHAT", help_heading = LENDING)]
    on_reclaim: Option<OnReclaim>,

    /// Let the machine sleep after this long with no job, login or outside load
    #[arg(long, value_name = "SPAN", help_heading = POWER)]
    sleep_after: Option<Written<Pause>>,
    /// What suspends it or shuts it down. Alone, it serves only an admin's commands [default: systemctl suspend]
    #[arg(long, value_name = "CMD", help_heading = POWER)]
    sleep_command: Option<Written<ShellCommand>>,
    /// A command that prints what the machine draws now, in watts [default: its ACPI power meter, if it has one]
    #[arg(long, value_name = "CMD", help_heading = POWER)]
    watts_command: Option<Written<ShellCommand>>,

    /// Pass jobs on to `slurm`, `gridengine`, `pbs` or another `dandori`, and run none here
    #[arg(long, value_name = "KIND", help_heading = BRIDGE)]
    bridge: Option<Written<System>>,
    /// The partition or queue there [default: that system's own]
    #[arg(long, value_name = "NAME", help_heading = BRIDGE)]
    partition: Option<Written<Partition>>,
    /// One more word for sbatch or qsub, such as --submit-arg=--account=lab. Repeat it for more
    #[arg(long = "submit-arg", value_name = "WORD", allow_hyphen_values = true, help_heading = BRIDGE)]
    submit_args: Vec<Written<Argument>>,
    /// A folder that the compute nodes share with this machine [default: in the agent's home]
    #[arg(long, value_name = "DIR", value_parser = absolute, help_heading = BRIDGE)]
    bridge_folder: Option<Written<Folder>>,
    /// The most jobs that it has there at once [default: as many as --cpus allows]
    #[arg(long, value_name = "N", help_heading = BRIDGE)]
    max_jobs: Option<Written<MostJobs>>,
    /// The most allocations that run short tasks one after another. With 0 each task is a job [default: 4]
    #[arg(long, value_name = "N", help_heading = BRIDGE)]
    pilots: Option<Written<MostPilots>>,
    /// How long such an allocation waits for more tasks [default: 20s]
    #[arg(long, value_name = "SPAN", help_heading = BRIDGE)]
    pilot_idle: Option<Written<Pause>>,
    /// The pause between two queries of the queue there [default: 5s, and for dandori up to 2s]
    #[arg(long, value_name = "SPAN", help_heading = BRIDGE)]
    poll: Option<Written<Pause>>,
}

const OFFER: &str = "What it offers (remembered)";
const BRIDGE: &str = "A bridge to another cluster (remembered)";
const HEALTH: &str = "Health (remembered)";
const PEERS: &str = "Data and other nodes (remembered)";
const POWER: &str = "Power (remembered)";
const LENDING: &str = "Lending a workstation (remembered)";

/// Those that are set, by their keys.
type Entries = Map<String, Value>;

impl AgentSettings {
    /// The key of a flag, for `--forget`.
    pub fn key(flag: &str) -> Result<String, String> {
        let command = Self::augment_args(clap::Command::new("agent"));
        let flags = || command.get_arguments().filter_map(|it| Some((it.get_long()?, it.get_id().as_str())));
        let flag = flag.trim_start_matches('-');
        let found = flags().chain([("all", "all")]).find(|&(long, key)| flag == long || flag == key);
        found.map(|(_, key)| key.into()).ok_or_else(|| {
            format!("give `all`, or some of {}", flags().map(|(long, _)| long).collect::<Vec<_>>().join(", "))
        })
    }

    /// These flags, over those of earlier starts, over the settings file.
    pub fn settle(
        self,
        forget: &[String],
        file: Self,
        folder: &Path,
    ) -> Result<(Terms, Option<outlet::Settings>)> {
        let path = folder.join("flags.json");
        let forgets_all = forget.iter().any(|key| key == "all");
        let saved = if forgets_all { Entries::new() } else { load(&path)? };
        let (given, mut flags) = (self.entries()?, saved.clone());
        flags.retain(|key, _| !forget.contains(key));
        let mut entries = file.entries()?;
        for (key, value) in flags.iter().filter(|(key, _)| !given.contains_key(*key)) {
            let over = if entries.contains_key(key) { ", over settings.toml" } else { "" };
            log::info!("{key} is {value} as last time{over}; `dandori agent --forget {key}` drops that");
        }
        flags.extend(given);
        entries.extend(flags.clone());
        let settled = serde_json::from_value::<Self>(entries.into())?;
        let (bridge, terms) = (settled.bridge()?, settled.terms()?);
        if forgets_all || flags != saved {
            save(&path, &flags).with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok((terms, bridge))
    }

    fn entries(&self) -> Result<Entries> {
        let mut entries: Entries = serde_json::from_value(serde_json::to_value(self)?)?;
        entries.retain(|_, value| match value {
            Value::Null | Value::Bool(false) => false,
            Value::Array(items) => !items.is_empty(),
            Value::Object(items) => !items.is_empty(),
            _ => true,
        });
        Ok(entries)
    }

    fn terms(self) -> Result<Terms> {
        let labels = self.labels.into_iter().map(|Label(key, value)| (key, value)).collect();
        check_labels(&labels)?;
        let users = self.users.map(|users| users.into_iter().map(|user| user.value.0).collect::<Vec<_>>());
        ensure!(
            users.iter().all(|it| it.len() <= limits::MEMBERS),
            "--users takes at most {} names",
            limits::MEMBERS
        );
        let (every, timeout) = (self.health_every, self.health_timeout);
        let usual = Lending::default();
        let idle_load = self.idle_load.map_or(usual.idle_load, |it| it.value.0);
        let (after, command) =
            (self.sleep_after.map(|it| it.value.0), self.sleep_command.map(|it| it.value.0));
        Ok(Terms {
            sleeping: (after.is_some() || command.is_some()).then_some(Sleeping {
                after,
                command,
                idle_load,
            }),
            watts_command: self.watts_command.map(|it| it.value.0),
            cache_size: self.cache_size.map(|it| it.value),
            image_size: self.image_size.map(|it| it.value),
            peering: Peering {
                is_apart: self.no_peers,
                port: self.peer_port.map(|it| it.value.0),
                step: self.probe_every.map(|it| it.value.0),
                replica_size: self.replica_size.map(|it| it.value),
            },
            share: self.share,
            scratch: self.scratch.map(|it| it.value.0),
            shared_folders: self.shared_folders.into_iter().map(|it| it.value.0).collect(),
            labels,
            gpu_devices: self.gpu_devices.map(|it| it.value.0),
            users: users.map(|users| users.into_iter().collect()),
            address: self.address.map(|it| it.value.0),
            min_free_disk: self.min_free_disk.map(|it| it.value),
            health: self.health_command.map(|command| HealthCheck {
                command: command.value.0,
                every: every.map_or(HEALTH_EVERY, |it| it.value.0),
                timeout: timeout.map_or(HEALTH_TIMEOUT, |it| it.value.0),
            }),
            lending: Lending {
                hours: self.lend_hours.map(|it| it.value),
                idle_for: self.lend_when_idle.map(|it| it.value.0),
                idle_load,
                idle_command: self.idle_command.map(|it| it.value.0),
                meanwhile: self.on_reclaim.map_or(usual.meanwhile, Into::into),
            },
        })
    }
}

fn load(path: &Path) -> Result<Entries> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Entries::new()),
        bytes => bytes.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let advice = "start with `dandori agent --forget all`, and give the flags again";
    let saved = serde_json::from_slice::<AgentSettings>(&bytes);
    saved.with_context(|| format!("{} is damaged; {advice}", path.display()))?.entries()
}

fn save(path: &Path, flags: &Entries) -> Result<()> {
    let folder = path.parent().context("it is in no folder")?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(&serde_json::to_vec_pretty(flags)?)?;
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(std::fs::File::open(folder)?.sync_all()?)
}

/// The flags are used again from other folders.
fn absolute(path: &str) -> Result<Written<Folder>> {
    let path: PathBuf = std::path::absolute(path)?;
    Ok(path.to_str().context("the folder's name is not UTF-8")?.parse()?)
}

/// A value with the text that it was read from, as which it is stored.
#[derive(Debug, Clone)]
struct Written<T> {
    text: String,
    value: T,
}

impl<T: std::str::FromStr> std::str::FromStr for Written<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, T::Err> {
        Ok(Self { text: text.into(), value: text.parse()? })
    }
}

impl<T> Serialize for Written<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl<'de, T: std::str::FromStr<Err: Display>> Deserialize<'de> for Written<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            Value::Number(number) => number.to_string(),
            _ => return Err(de::Error::custom("write it in quotes, as it would be typed after the flag")),
        };
        text.parse().map_err(de::Error::custom)
    }
}

fn write_labels<S: Serializer>(labels: &[Label], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(labels.iter().map(|Label(key, value)| (key, value)))
}

fn read_labels<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Label>, D::Error> {
    let labels = BTreeMap::<String, Written<String>>::deserialize(deserializer)?;
    labels.into_iter().map(|(key, it)| Label::new(&key, &it.value).map_err(de::Error::custom)).collect()
}

fn read_users<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<Written<User>>>, D::Error> {
    match Option::<Vec<_>>::deserialize(deserializer)? {
        Some(users) if users.is_empty() => {
            Err(de::Error::custom("name a user, or leave the key out for everyone"))
        }
        users => Ok(users),
    }
}
