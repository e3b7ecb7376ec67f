//! The copies of dandori that allocations run. The original may be replaced while they wait, or be out of their sight.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use dandori_agent::spool::{create_private, draft_of, make_private_folder};

const RUNNING: &str = "/proc/self/exe";

/// Where this version's copy belongs, below `folder`.
pub fn path_in(folder: &Path) -> io::Result<PathBuf> {
    let it = fs::metadata(RUNNING)?;
    let identity = format!("{} {} {} {}", it.ino(), it.len(), it.mtime(), it.mtime_nsec());
    Ok(folder.join(&blake3::hash(identity.as_bytes()).to_hex()[..16]).join("dandori"))
}

/// Makes the copy if it is missing. It is no hard link, since `cp` would write an upgrade into that.
pub fn provide(path: &Path) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    path.parent().map_or(Ok(()), make_private_folder)?;
    let mut draft = create_private(&draft_of(path))?;
    io::copy(&mut File::open(RUNNING)?, &mut draft)?;
    draft.set_permissions(Permissions::from_mode(0o700))?;
    draft.sync_all()?;
    drop(draft);
    fs::rename(draft_of(path), path)
}

pub fn remove_others(folder: &Path, is_used: impl Fn(&Path) -> bool) {
    let versions = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    versions.filter(|it| !is_used(&it.join("dandori"))).for_each(|it| _ = fs::remove_dir_all(it));
}
