//! Reading traces into recordings.

mod chrome;
mod fold;
mod strace;

pub use chrome::read_chrome;
pub use fold::{Fold, short_name};
pub use strace::Strace;
