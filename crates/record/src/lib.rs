//! Recording a command's calls with uftrace or strace.
//!
//! Each wrapper has a folder of its own within the node's. A tracer writes there, the wrapper folds
//! what it writes, and at the end only the summary is left. This crate knows nothing of jobs.

mod choice;
mod folder;
mod strace;
mod tail;
mod uftrace;
mod wrapper;

pub use folder::gather;
pub use wrapper::run;
