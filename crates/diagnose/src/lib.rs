//! Comparing a failed run with good ones.

pub mod calls;
pub mod formats;
