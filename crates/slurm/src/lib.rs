//! The language of Slurm's commands: their options, directives, values and tables. This crate does no I/O.

mod fault;
pub mod getopt;
pub mod job;
pub mod report;
pub mod sbatch;
pub mod scancel;
pub mod srun;
pub mod values;

pub use fault::Fault;
