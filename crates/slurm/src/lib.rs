//! The language of Slurm's commands: their options, directives, values and tables. This crate does no I/O.

pub mod getopt;
