//! A bridge: an agent that passes its runs on to another system.
//!
//! `bridge` is the main loop. It keeps the agent's book, and all that it tells its [`outlet`] goes by way of the
//! `records`, so that nothing is submitted that a later bridge would not look for.

pub mod allocation;
mod batch;
mod bridge;
mod offer;
pub mod outlet;
mod records;
mod remote;
mod staging;
mod workers;

pub use bridge::{Bridge, Config};
pub use remote::Remote;
