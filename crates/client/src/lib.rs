//! The typed client of the HTTP API, shared by the command line and the agent. Each call is one request:
//! whether to try again is the caller's choice.

mod advice;
mod agent;
mod apps;
mod backup;
mod data;
mod diagnosis;
mod files;
mod jobs;
mod learn;
mod listing;
mod logins;
mod net;
mod notices;
mod packages;
mod plan;
mod policy;
mod steps;
mod tls;
mod transport;
mod usage;
mod users;
mod workspace;

pub use files::Shelf;
pub use jobs::Piece;
pub use transport::{Client, Error, Result};
