//! What `srun` is asked for, where its tasks go, and what they are told.

pub mod endings;
pub mod layout;
mod options;
pub mod pmi;
pub mod programs;
mod table;

pub use options::{Mpi, Options};
