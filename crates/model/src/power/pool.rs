//! A pool of cloud instances.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::check_boot_time;
use super::wake::{check_command, check_path, check_url};
use crate::{Invalid, Labels, Node, Request, Size, Span, check_labels, check_word, limits, refuse};

/// Is shown in place of a command, which may hold a password. Sent back, it changes nothing.
pub const HIDDEN: &str = "(a command)";
/// Unless it is stated, an hour of a job's waiting is worth this many hours of an instance.
const USUAL_WORTH: f64 = 10.0;
const HIGHEST: f64 = 1e9;

/// Its instances are made by EC2 if `region` is set, and otherwise by `create_command`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Pool {
    pub name: String,
    /// Required, as are the next four.
    pub max_instances: Option<u32>,
    /// In a calendar month, by UTC.
    pub max_spend: Option<f64>,
    /// Of one instance for an hour.
    pub price: Option<f64>,
    /// Of each instance.
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
    pub gpus: u32,
    pub labels: Labels,
    /// It runs only these users' jobs. Everyone's, if it is empty.
    pub users: BTreeSet<String>,
    /// Of an hour of one job's waiting. By default, ten times `price`.
    pub worth: Option<f64>,
    /// An instance is destroyed after this long without a task.
    pub idle: Span,
    /// Until it has been learned.
    pub boot_time: Option<Span>,
    /// Its instances see the users' folders, so they can run jobs that are not staged.
    pub shared_folders: bool,
    /// The provider may take an instance back.
    pub spot: bool,
    /// Run as root on a new instance, before its agent.
    pub setup: Option<String>,
    /// By which instances reach the server.
    pub url: Option<String>,
    pub create_command: Option<String>,
    pub destroy_command: Option<String>,
    pub list_command: Option<String>,
    #[serde(flatten)]
    pub ec2: Ec2,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Ec2 {
    pub region: Option<String>,
    /// On the server, which reads it at each use.
    pub keys_file: Option<String>,
    pub endpoint: Option<String>,
    pub image: Option<String>,
    pub instance_type: Option<String>,
    pub launch_template: Option<String>,
    pub subnet: Option<String>,
    pub security_groups: BTreeSet<String>,
    pub key_pair: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoolStatus {
    #[serde(flatten)]
    pub pool: Pool,
    /// Those that are being made or destroyed too.
    pub instances: u32,
    /// Those of them whose agent has yet to call.
    pub starting: u32,
    /// This month, at its price.
    pub spent: f64,
    /// As learned.
    pub expected_boot: Span,
    /// Why it does not grow, or what is amiss.
    pub reason: Option<String>,
}

impl Default for Pool {
    fn default() -> Self {
        Self {
            name: String::new(),
            max_instances: None,
            max_spend: None,
            price: None,
            cpus: None,
            memory: None,
            gpus: 0,
            labels: Labels::new(),
            users: BTreeSet::new(),
            worth: None,
            idle: Span::seconds(300),
            boot_time: None,
            shared_folders: false,
            spot: false,
            setup: None,
            url: None,
            create_command: None,
            destroy_command: None,
            list_command: None,
            ec2: Ec2::default(),
        }
    }
}

impl Pool {
    /// Of its nodes, from 1.
    pub fn node_name(&self, number: u32) -> String {
        format!("{}-{number}", self.name)
    }

    pub fn worth(&self) -> f64 {
        // Even what is free is not made for nothing.
        self.worth.unwrap_or(USUAL_WORTH * self.price.unwrap_or_default().max(1e-6))
    }

    pub fn without_commands(mut self) -> Self {
        let commands =
            [&mut self.setup, &mut self.create_command, &mut self.destroy_command, &mut self.list_command];
        commands.into_iter().flatten().for_each(|command| *command = HIDDEN.into());
        self
    }

    /// Whether the instances of one can be found through the other.
    pub fn has_provider_of(&self, other: &Self) -> bool {
        (&self.ec2.region, &self.ec2.endpoint) == (&other.ec2.region, &other.ec2.endpoint)
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if Node::check_name(&self.node_name(limits::POOL_INSTANCES)).is_err() {
            refuse!("a pool's name is up to 59 letters, digits, dots, dashes or underscores");
        }
        let required = [
            ("--max-instances", self.max_instances.is_some()),
            ("--max-spend", self.max_spend.is_some()),
            ("--price", self.price.is_some()),
            ("--cpus", self.cpus.is_some()),
            ("--memory", self.memory.is_some()),
        ];
        let missing = Vec::from_iter(required.iter().filter(|it| !it.1).map(|it| it.0));
        if !missing.is_empty() {
            refuse!(
                "a pool needs its caps, its price and the size of an instance; give {}",
                missing.join(", ")
            );
        }
        if self.max_instances > Some(limits::POOL_INSTANCES) {
            refuse!("a pool has at most {} instances", limits::POOL_INSTANCES);
        }
        if self.gpus > limits::GPUS {
            refuse!("an instance has at most {} GPUs", limits::GPUS);
        }
        if ![self.max_spend, self.price, self.worth]
            .into_iter()
            .flatten()
            .all(|it| (0.0..=HIGHEST).contains(&it))
        {
            refuse!("an amount of money is a number from 0 to {HIGHEST}, such as 0.35");
        }
        if !(Span::millis(100)..=Span::seconds(86_400)).contains(&self.idle) {
            refuse!("--idle is from 100ms to 1d");
        }
        Request { cpus: self.cpus, memory: self.memory, ..Request::default() }.check()?;
        self.boot_time.map_or(Ok(()), check_boot_time)?;
        check_labels(&self.labels)?;
        self.users.iter().try_for_each(|user| check_word(user))?;
        self.url.iter().flat_map(|urls| urls.split(',')).try_for_each(|url| check_url("--url", url))?;
        let commands = [&self.create_command, &self.destroy_command, &self.list_command];
        commands
            .into_iter()
            .chain([&self.setup])
            .flatten()
            .try_for_each(|it| check_command("a pool's command", it))?;
        match (commands.map(Option::is_some), self.ec2 != Ec2::default()) {
            ([true, true, _], false) => Ok(()),
            ([false, false, false], true) => self.ec2.check(),
            _ => refuse!(
                "give either --create-command and --destroy-command, or for EC2 --region, --keys-file, --image and \
                 --instance-type"
            ),
        }
    }
}

impl Ec2 {
    fn check(&self) -> Result<(), Invalid> {
        let Self {
            region, keys_file, endpoint, image, instance_type, launch_template, subnet, key_pair, ..
        } = self;
        let (Some(region), Some(keys_file)) = (region, keys_file) else {
            refuse!("a pool on EC2 needs --region and --keys-file");
        };
        if launch_template.is_none() && (image.is_none() || instance_type.is_none()) {
            refuse!("a pool on EC2 needs --image and --instance-type, or a --launch-template that has them");
        }
        if !(1..=32).contains(&region.len())
            || !region.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
        {
            refuse!("a region is written like eu-west-1");
        }
        let mut names = [image, instance_type, launch_template, subnet, key_pair]
            .into_iter()
            .flatten()
            .chain(&self.security_groups);
        if self.security_groups.len() > 16
            || names.any(|it| it.len() > limits::NAME_BYTES || it.contains(char::is_control))
        {
            refuse!(
                "a name on EC2 is at most {} bytes, and a pool has at most 16 security groups",
                limits::NAME_BYTES
            );
        }
        endpoint.as_deref().map_or(Ok(()), |url| check_url("--endpoint", url))?;
        check_path("the keys' file", keys_file)
    }
}
