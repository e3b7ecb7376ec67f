//! Comparing a failed run with good ones.

pub mod calls;
pub mod circumstances;
pub mod formats;
pub mod lines;
mod ranking;

pub use ranking::merge;
