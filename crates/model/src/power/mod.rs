//! Sleeping and waking, stops of the whole cluster, and pools of cloud instances.

mod pool;
mod wake;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::pool::{Ec2, HIDDEN, Pool, PoolStatus};
pub use self::wake::{Controller, Lan, Mac, Wake};
use crate::{Invalid, Moment, NodeState, Span, limits, refuse};

/// A node or an instance is taken to need this long, until it has been seen to start.
pub const USUAL_BOOT: Span = Span::seconds(120);
/// The idle time of a node that sleeps only by an admin's command.
pub const ON_COMMAND: Span = limits::SPAN;
/// The reason of a node whose agent has yet to obey or decline.
pub const GOING_TO_SLEEP: &str = "It is going to sleep.";

/// What an agent says of sleeping, if its owner allows that.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Sleep {
    /// How long it must have been idle.
    pub after: Span,
    /// Why it cannot sleep now, such as `someone is logged in`.
    pub hindrance: Option<String>,
    /// The last order to sleep that this agent got, and what came of it.
    pub attempt: Option<(Moment, Doze)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Doze {
    /// It looks once more for users and load.
    Checking,
    /// Its command runs, or has run and may yet take effect.
    Going,
    /// Its command succeeded a while ago, and the machine is still on.
    Lingering,
    /// It has slept, and is back.
    Back,
    /// Someone or something wants the machine.
    Declined(String),
    Failed(String),
}

impl Doze {
    /// The machine may go off at any moment.
    pub fn is_under_way(&self) -> bool {
        matches!(self, Self::Checking | Self::Going)
    }
}

/// What a machine draws.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Watts {
    pub idle: f32,
    /// With all its cores at work.
    pub busy: f32,
    #[serde(default)]
    pub asleep: f32,
}

impl Watts {
    pub const MOST: f32 = 1e6;

    pub fn check(self) -> Result<Self, Invalid> {
        if ![0.0, self.asleep, self.idle, self.busy, Self::MOST].is_sorted() {
            refuse!(
                "watts rise from asleep to idle to busy, up to {}; write them like 90,250 or 90,250,5",
                Self::MOST
            );
        }
        Ok(self)
    }
}

impl std::str::FromStr for Watts {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let number = |word: &str| word.trim().trim_end_matches(['W', 'w']).trim_end().parse().ok();
        match text.split(',').map(number).collect::<Option<Vec<f32>>>().as_deref() {
            Some(&[idle, busy]) => Self { idle, busy, asleep: 0.0 }.check(),
            Some(&[idle, busy, asleep]) => Self { idle, busy, asleep }.check(),
            _ => refuse!("write IDLE,BUSY or IDLE,BUSY,ASLEEP in watts, like 90,250"),
        }
    }
}

/// What an admin sets of a node's power. What is left out stays as it is.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PowerChange {
    pub wake: Option<Wake>,
    /// In place of what has been learned.
    pub boot_time: Option<Span>,
    /// All zero takes them away.
    pub watts: Option<Watts>,
}

impl PowerChange {
    pub fn check(&self) -> Result<(), Invalid> {
        self.wake.as_ref().map_or(Ok(()), Wake::check)?;
        self.watts.map(Watts::check).transpose()?;
        self.boot_time.map_or(Ok(()), check_boot_time)
    }
}

fn check_boot_time(span: Span) -> Result<(), Invalid> {
    if !(Span::millis(100)..=limits::BOOT_TIME).contains(&span) {
        refuse!("a boot time is from 100ms to {}", limits::BOOT_TIME);
    }
    Ok(())
}

/// A node's power, as everyone may see it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct NodePower {
    /// Null unless its owner lets it sleep.
    pub sleep_after: Option<Span>,
    /// Why it is up although it has no task.
    pub stays_up: Option<String>,
    /// `lan`, `ipmi`, `redfish` or `command`.
    pub wake: Option<String>,
    /// Null until it is stated or learned.
    pub boot_time: Option<Span>,
    /// Now, as measured or else worked out from what is stated.
    pub watts: Option<f32>,
    /// Of a cloud instance.
    pub pool: Option<String>,
    /// The provider's id of it.
    pub instance: Option<String>,
}

/// A stop of the whole cluster.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Outage {
    /// From then on no task starts. Before, only those that should end in time do.
    pub start: Moment,
    /// When the cluster starts again by itself.
    pub end: Option<Moment>,
    /// What still runs at the start is queued again. Otherwise it may finish.
    pub evicts: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StopRequest {
    /// By default, now.
    pub at: Option<Moment>,
    pub until: Option<Moment>,
    /// Queues running tasks again. A stop that is planned ahead always does.
    pub force: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PowerStatus {
    pub outage: Option<Outage>,
    /// The outage has begun.
    pub is_stopping: bool,
    /// All of it that dandori can do is done.
    pub is_stopped: bool,
    /// Of the nodes whose watts are known.
    pub watts: Option<f32>,
    /// The free cores that are kept up for jobs that are likely to come.
    pub warm_cores: u64,
    /// Those that may sleep or whose watts are known, and during an outage all.
    pub nodes: Vec<PoweredNode>,
    pub pools: Vec<PoolStatus>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PoweredNode {
    pub name: String,
    pub state: NodeState,
    pub reason: Option<String>,
    pub running: u64,
    #[serde(flatten)]
    pub power: NodePower,
}

/// How often jobs have needed how many more cores than were busy shortly before. The scheduler has its meaning.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rhythm {
    pub first: Option<Moment>,
    /// The counts have faded until then.
    pub last: Moment,
    pub recent: Vec<f32>,
    /// For each hour of the week, with when its counts were last faded.
    pub weekly: Vec<(Moment, Vec<f32>)>,
    /// The cores of a job, on average.
    pub width: f32,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn watts_are_read_as_people_write_them() {
        assert_eq!(" 90 W, 250.5w".parse(), Ok(Watts { idle: 90.0, busy: 250.5, asleep: 0.0 }));
        for text in ["90", "250,90", "90,250,100", "NaN,1", "-1,5", "1,inf", ""] {
            assert!(text.parse::<Watts>().is_err(), "{text}");
        }
    }
}
