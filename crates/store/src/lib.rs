//! The record of everything: a database, and beside it the files of large output. One [`Store`] writes, in
//! transactions that its owner commits, and any number of [`Reader`]s see what has been committed.
//! This crate knows nothing of the API or of scheduling.

mod access;
pub mod apps;
mod backup;
mod blobs;
mod bucket;
pub mod data;
mod definitions;
mod describe;
mod error;
mod history;
mod jobs;
mod line;
pub mod listing;
pub mod logins;
mod mark;
pub mod notices;
mod packages;
pub mod power;
mod purge;
mod recordings;
mod records;
mod repair;
mod reserve;
pub mod samples;
pub mod search;
mod specs;
mod sql;
mod store;
mod streams;
pub mod survey;
mod tasks;
pub mod trades;
mod traffic;
pub mod usage;
pub mod workspace;

pub use access::*;
pub use backup::*;
pub use blobs::*;
pub use bucket::*;
pub use describe::Subject;
pub use error::{Error, Result};
pub use history::{HistoryFilter, Past};
pub use jobs::{JobFilter, Scan};
pub use line::Line;
pub use packages::{BuildRecord, HeldImages};
pub use records::*;
pub use repair::{Repair, repair};
pub use reserve::Reserve;
pub use store::*;
pub use streams::{StreamFile, Streams};
pub use traffic::TrafficReport;
