//! Which site holds a replica of which file: the 0-1 program of Sato, Matsuoka and others (2008), over the time to
//! read, the storage used and the time to copy, with files that are read together placed as one.
//!
//! `demand` turns the log into expected reads, `clusters` joins files, and `model` prices each set of sites that a
//! cluster could be at. `greedy` makes a plan, which `program` gives to the solver to improve.
//!
//! Files and sites are numbered from 0, and times are seconds from any origin.

mod clusters;
mod demand;
mod evaluate;
mod greedy;
mod log;
mod model;
mod plan;
mod program;
mod rates;
mod sites;
mod situation;

pub use evaluate::{Evaluation, Score, Strategy, evaluate};
pub use log::{Log, LogError, MOST_LOG_BYTES, MOST_LOG_FILES, Request};
pub use plan::{Plan, Replica, Shortfall, plan};
pub use rates::Rates;
pub use sites::MOST_SITES;
pub use situation::{File, Invalid, Policy, Read, Situation};
