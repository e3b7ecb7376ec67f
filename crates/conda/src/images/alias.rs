//! The link by which an environment has the same path on every node.
//!
//! Nodes on one machine share it. Whoever changes it, or the image that it leads to, has its claim.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::slot::Slot;
use crate::guard::{Guard, make_private};

/// A `#!` line with the link and a program's name in it must fit in 127 bytes.
const FOLDER_BYTES: usize = 80;

pub struct Alias {
    folder: PathBuf,
    name: String,
    pub link: PathBuf,
}

impl Alias {
    pub fn of(folder: &Path, slot: &Slot) -> Result<Self> {
        let shown = folder.display();
        ensure!(
            folder.is_absolute() && folder.as_os_str().len() <= FOLDER_BYTES,
            "the folder for links to environments, {shown}, must be absolute and at most {FOLDER_BYTES} bytes"
        );
        make_private(folder)?;
        let facts = fs::symlink_metadata(folder).with_context(|| format!("cannot read {shown}"))?;
        ensure!(
            facts.is_dir() && facts.uid() == rustix::process::geteuid().as_raw(),
            "{shown} is a link or another user's, so environments cannot be trusted there; have it removed"
        );
        if facts.mode() & 0o077 != 0 {
            fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        }
        Ok(Self { folder: folder.into(), name: slot.name.clone(), link: folder.join(&slot.name) })
    }

    /// A link to a finished image stays, and pins that image for `holder`, whichever node's it is.
    /// Otherwise the link is made, and its claim is given for the caller to keep while `slot` is unfinished.
    pub fn lead_to(&self, slot: &Slot, holder: &Path) -> Result<Option<Guard>> {
        let claim = Guard::alone(&self.folder, &self.claim_name())?;
        let target = fs::read_link(&self.link).ok().filter(|target| target.is_dir());
        let found = target.as_deref().and_then(Path::parent).and_then(Slot::at);
        let is_live = |found: &Slot| {
            found.name == self.name && found.record().is_some_and(|record| record.alias == self.folder)
        };
        if let Some(found) = found.filter(is_live) {
            return found.pin(holder).map(|()| None);
        }
        let draft = self.link.with_extension("new");
        let _ = fs::remove_file(&draft);
        symlink(slot.environment(), &draft)
            .and_then(|()| fs::rename(&draft, &self.link))
            .with_context(|| format!("cannot make the link {}", self.link.display()))?;
        Ok(Some(claim))
    }

    pub fn claim_if_free(&self) -> Option<Guard> {
        Guard::if_free(&self.folder, &self.claim_name())
    }

    pub fn forget(&self, slot: &Slot) {
        if fs::read_link(&self.link).is_ok_and(|target| target == slot.environment()) {
            let _ = fs::remove_file(&self.link);
        }
    }

    fn claim_name(&self) -> String {
        format!("{}.link", self.name)
    }
}
