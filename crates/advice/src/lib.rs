//! Advice on resources. Weights of patterns become [`Wishes`], those become [`Candidate`]s on what a user may have of
//! the cluster, and of those that the cluster accepts one is chosen for each aim.
//! This crate does no I/O, and has no clock.

mod candidates;
mod choice;
mod patterns;
mod sizing;
mod supply;

pub use candidates::{Brief, Candidate, Shortlist};
pub use choice::choose;
pub use patterns::{PUBLISHED_PATTERNS, Patterns, Wishes};
pub use sizing::Past;
pub use supply::{Machine, Place, Route};
