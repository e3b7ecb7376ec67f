//! The server: an [`engine`] that decides, a driver that commits for it, and the HTTP API in front of both.
//! It never connects to a node, and knows nothing of how a node runs a job.

mod actions;
mod admin;
mod api;
mod audit;
mod broker;
mod certificate;
mod chores;
mod diagnosis;
mod driver;
pub mod engine;
mod failure;
mod following;
mod learning;
mod licenses;
mod listen;
mod logs;
mod notices;
mod packages;
mod replicas;
mod revising;
mod samples;
mod secrets;
mod server;
mod shared;
mod signals;
mod slurm;
mod steward;
pub mod storage;
mod tls;
mod usage;
mod views;

pub use certificate::Encryption;
pub use notices::{MailSettings, NotifySettings};
pub use packages::PackageSettings;
pub use server::*;
