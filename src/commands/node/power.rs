//! The flags of `node set` that are about power, and the wait of `node sleep`.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use clap::{ArgGroup, Args};
use dandori_model::api::Limit;
use dandori_model::power::{Controller, GOING_TO_SLEEP, Lan, Mac, PowerChange, Wake, Watts};
use dandori_model::{NodeState, Span};

use crate::BadUsage;
use crate::connection::Connection;
use crate::output::words;

const HEADING: &str = "Power";
const SLEEP_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
#[group(skip)]
#[command(group = ArgGroup::new("wake"), group = ArgGroup::new("bmc"))]
pub struct Flags {
    /// Wake it by a magic packet, as is the default [default MAC: that of the card by which it reaches the server]
    #[arg(long, value_name = "MAC", num_args = 0..=1, require_equals = true, group = "wake", help_heading = HEADING)]
    wake_on_lan: Option<Option<Mac>>,
    /// Have the server send that packet here [default: the node's subnet, through a neighbour if need be]
    #[arg(long, value_name = "IP[:PORT]", value_parser = target, conflicts_with_all = ["bmc", "wake_command"], help_heading = HEADING)]
    broadcast: Option<SocketAddrV4>,
    /// Wake it through this controller, with the server's ipmitool
    #[arg(long, value_name = "HOST[:PORT]", groups = ["wake", "bmc"], help_heading = HEADING)]
    ipmi: Option<String>,
    /// Wake it through this Redfish controller, or this system of one
    #[arg(long, value_name = "URL", groups = ["wake", "bmc"], help_heading = HEADING)]
    redfish: Option<String>,
    /// The user on the controller
    #[arg(long, value_name = "NAME", requires = "bmc", help_heading = HEADING)]
    bmc_user: Option<String>,
    /// A file on the server whose first line is that user's password
    #[arg(long, value_name = "FILE", requires = "bmc", help_heading = HEADING)]
    bmc_password_file: Option<PathBuf>,
    /// IPMI's cipher suite, such as 3 or 17 [default: ipmitool asks the controller]
    #[arg(long, value_name = "N", requires = "ipmi", help_heading = HEADING)]
    bmc_cipher: Option<u8>,
    /// Accept any certificate from a Redfish controller
    #[arg(long, requires = "redfish", help_heading = HEADING)]
    bmc_insecure: bool,
    /// Wake it by this command, which the server runs with $DANDORI_NODE set, or `none`
    #[arg(long, value_name = "CMD", group = "wake", help_heading = HEADING)]
    wake_command: Option<String>,
    /// How long it takes to come up, until that has been learned [default: 2m]
    #[arg(long, value_name = "SPAN", help_heading = HEADING)]
    boot_time: Option<Span>,
    /// What it draws, or `none`
    #[arg(long, value_name = "IDLE,BUSY[,ASLEEP]", help_heading = HEADING)]
    watts: Option<Limit<Watts>>,
}

fn target(text: &str) -> Result<SocketAddrV4, &'static str> {
    let bare = || text.parse().map(|address: Ipv4Addr| SocketAddrV4::new(address, Lan::PORT));
    text.parse().or_else(|_| bare()).map_err(|_| "give an IPv4 address, such as 192.168.1.255")
}

impl Flags {
    /// `None` if no flag was given.
    pub fn change(self, nodes: usize) -> Result<Option<PowerChange>> {
        if nodes > 1
            && (self.ipmi.is_some() || self.redfish.is_some() || self.wake_on_lan.flatten().is_some())
        {
            bail!(BadUsage("a controller or a MAC address is one node's; name one at a time".into()));
        }
        let password_file = self.bmc_password_file.map(std::path::absolute).transpose()?;
        let password_file = password_file.map(|path| path.to_string_lossy().into_owned());
        let controller = |address| Controller { address, user: self.bmc_user, password_file };
        let wake = match (self.ipmi, self.redfish, self.wake_command) {
            (Some(address), ..) => {
                Some(Wake::Ipmi { controller: controller(address), cipher_suite: self.bmc_cipher })
            }
            (_, Some(url), _) => {
                let address = if url.contains("://") { url } else { format!("https://{url}") };
                Some(Wake::Redfish { controller: controller(address), insecure: self.bmc_insecure })
            }
            (.., Some(command)) if command == "none" => Some(Wake::Lan { mac: None, broadcast: None }),
            (.., Some(command)) => Some(Wake::Command(command)),
            _ => (self.wake_on_lan.is_some() || self.broadcast.is_some())
                .then_some(Wake::Lan { mac: self.wake_on_lan.flatten(), broadcast: self.broadcast }),
        };
        let watts = self
            .watts
            .map(|watts| Option::from(watts).unwrap_or(Watts { idle: 0.0, busy: 0.0, asleep: 0.0 }));
        Ok(Some(PowerChange { wake, boot_time: self.boot_time, watts })
            .filter(|it| *it != PowerChange::default()))
    }
}

/// A node's agent has the last word.
pub fn await_sleep(connection: &Connection, names: &[String]) -> Result<()> {
    let (began, mut settled_at) = (Instant::now(), None);
    loop {
        let mut nodes = connection.client()?.nodes()?;
        nodes.retain(|node| names.contains(&node.name) && node.power.pool.is_none());
        let is_awake =
            |node: &&dandori_model::Node| !matches!(node.state, NodeState::Asleep | NodeState::Waking);
        match nodes.iter().filter(is_awake).min_by_key(|node| node.reason.as_deref() != Some(GOING_TO_SLEEP))
        {
            // A command that fails mostly does so at once.
            None if settled_at.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(1) => {
                return Ok(());
            }
            None => {}
            Some(node) if node.reason.as_deref() != Some(GOING_TO_SLEEP) => {
                let why = node.power.stays_up.as_deref().unwrap_or("it was wanted again at once");
                bail!("{} stays up: {}", node.name, words::safe(why));
            }
            Some(node) if began.elapsed() > SLEEP_PATIENCE => {
                bail!("{} has not answered yet; `dandori nodes` will show what comes of it", node.name)
            }
            Some(_) => {}
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}
