//! Where things are best put, given a network. This crate does no I/O and reads no clock.

pub mod builds;
pub mod circuits;
pub mod groups;
pub mod images;
pub mod matrix;
pub mod moves;
pub mod ranks;
pub mod replicas;
