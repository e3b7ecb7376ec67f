//! Advice on resources. Weights of patterns become [`Wishes`], those become [`Candidate`]s on what a user may have of
//! the cluster, and of those that the cluster accepts one is chosen for each aim.
//! The patterns are published ones, until [`fit_site`] finds better ones in the site's own answers.
//! This crate does no I/O, and has no clock.

mod answers;
mod candidates;
mod choice;
mod naming;
mod patterns;
mod site;
mod sizing;
mod supply;

pub use answers::{answers_in, leave_out, table_of};
pub use candidates::{Brief, Candidate, Shortlist};
pub use choice::choose;
pub use naming::rename;
pub use patterns::{PUBLISHED_PATTERNS, Patterns, Wishes};
pub use site::fit_site;
pub use sizing::Past;
pub use supply::{Machine, Place, Route};
