//! Runs and measures jobs on one node.
//!
//! [`book`] is the bookkeeping, as a state machine. [`agent`] drives it with what the server says (`link`) and
//! what the keepers say (`pool`). A keeper is a process of its own, and outlives the agent. [`survey`] measures
//! the node itself.

mod account;
mod agent;
pub mod book;
mod cgroup;
pub mod channel;
pub mod crew;
mod guest;
mod hardware;
pub mod hold;
pub mod identity;
pub mod inbox;
pub mod input;
mod journal;
mod keeper;
mod key;
pub mod link;
pub mod neighbourhood;
mod pool;
mod procfs;
pub mod protocol;
mod recovery;
mod remains;
mod scratch;
pub mod sense;
pub mod sleep;
pub mod spool;
pub mod stage;
pub mod step;
pub mod survey;
pub mod upload;
pub mod whereabouts;
pub mod within;

use std::process::ExitCode;
use std::time::SystemTime;

use dandori_model::Moment;

pub use account::own_account_name;
pub use agent::{Agent, Config, FAREWELL, Stopper, now};
pub use cgroup::release_after_stop;
pub use hardware::full_host_name;
pub use scratch::sweep;

/// The first argument with which the binary must call [`keeper_main`] and nothing else.
pub const KEEPER_ARGUMENT: &str = "__keeper";

pub fn keeper_main() -> ExitCode {
    keeper::run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

pub fn wall_clock() -> Moment {
    SystemTime::now().into()
}
