//! A bridge: an agent that passes its runs on to another system.

pub mod outlet;
