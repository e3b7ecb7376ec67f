//! Solving, building and keeping conda environments.
//!
//! [`read_list`] and [`read_environment`] give what a job wishes for. On the server, a [`Solver`] turns that into
//! a lock, and a [`Mirror`] holds the files that the lock names. On a node, [`Images`] provides the environment of
//! a lock, starting from the best that it has, and [`activate`] gives the variables that put a job in it.
//!
//! Everything blocks. Nothing here knows of jobs, of peers or of which images are worth keeping.

mod activate;
mod environment;
mod guard;
mod images;
mod list;
mod mirror;
mod package;
mod solve;
mod spec;
#[cfg(test)]
mod tests;
mod tool;

pub use activate::activate;
pub use environment::read_environment;
pub use images::{Fetch, Images, Provided};
pub use list::read_list;
pub use mirror::Mirror;
pub use package::{id_of, own_platform};
pub use solve::{Solver, Unsolved};
