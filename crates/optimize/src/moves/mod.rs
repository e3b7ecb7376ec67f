//! Whether a job should move to its data, by the method of the Resilient Grid project. A Markov chain of which file
//! follows which is unrolled into a graph of steps and sites, with times to read on its vertices and times to migrate
//! on its edges. The shortest path says where the job should be.

mod chain;
mod path;
mod prospects;
mod simulation;

pub use crate::replicas::Rates;
pub use chain::Chain;
pub use path::{Advice, Job, Stored, advise};
pub use simulation::{Cell, LINKS, MEMORIES, simulate};
