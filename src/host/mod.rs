//! What dandori keeps and runs on this machine: its folders, locks, login, settings and background process.

pub mod allegiance;
pub mod detach;
mod home;
mod lock;
pub mod logger;
mod login;
mod settings;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub use dandori_agent::{full_host_name as name, own_account_name as user};
pub use home::Home;
pub use lock::{Holder, Lock, Mark};
pub use login::{Login, Origin};
pub use settings::{DATABASE_VARIABLE, DatabaseFlag, ServerFlags, Storage, UpFlags, agent_settings};

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// The program that this process's `PATH` gives for a name.
pub fn program_in_path(name: &str) -> Option<PathBuf> {
    let search = std::env::var_os("PATH")?;
    std::env::split_paths(&search).map(|folder| folder.join(name)).find(|path| is_executable(path))
}
