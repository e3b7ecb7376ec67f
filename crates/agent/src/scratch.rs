//! The node's scratch space, which every account that it serves can reach.
//!
//! Below the agent's one folder there, each account has a folder named by its number. That holds its `cache`, its
//! `images`, and a folder for each keeper whose run needs one. The agent keeps its `replicas` beside those.

use std::fs::{self, DirBuilder, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::account::Account;
use crate::key::Key;
use crate::spool::draft_of;

const DEFAULT: &str = "/var/tmp";
/// In an account's folder.
pub const CACHE: &str = "cache";
pub const IMAGES: &str = "images";
const REPLICAS: &str = "replicas";
/// In a run's folder: links to its [`alias`]es, for whoever sweeps.
const ALIAS_NOTES: &str = "aliases";
/// In a folder that is open to all, someone may take a name after a clean-up. They cannot guess the next.
const NAMES: usize = 16;

#[derive(Clone)]
pub struct Scratch {
    parent: PathBuf,
    key: Key,
    /// Where the agent was started from.
    binary: Option<PathBuf>,
    has_copied_binary: bool,
}

impl Scratch {
    pub fn new(stated: Option<&Path>, key: Key) -> io::Result<Self> {
        let parent = stated.map(std::path::absolute).transpose()?.unwrap_or_else(default_parent);
        // A failure is met again, and told, when a job needs the folder.
        stated.map(make_common);
        Ok(Self { parent, key, binary: std::env::current_exe().ok(), has_copied_binary: false })
    }

    fn names(&self) -> impl Iterator<Item = PathBuf> {
        (0..NAMES)
            .map(|at| self.parent.join(format!("dandori-{}", self.key.word(&format!("scratch {at}"), 10))))
    }

    /// The account's folder, if it can have one already.
    pub fn find(&self, uid: u32) -> Option<PathBuf> {
        Some(self.names().find(|folder| is_own_folder(folder))?.join(uid.to_string()))
    }

    pub fn parent(&self) -> &Path {
        &self.parent
    }

    pub fn find_replicas(&self) -> Option<PathBuf> {
        Some(self.names().find(|folder| is_own_folder(folder))?.join(REPLICAS))
            .filter(|folder| is_own_folder(folder))
    }

    pub fn provide_replicas(&self) -> io::Result<PathBuf> {
        let folder = self.own_folder(false)?.join(REPLICAS);
        make(&folder, 0o700).map(|()| folder)
    }

    /// Makes the account's folder if it is missing.
    pub fn provide(&self, account: &Account) -> Result<PathBuf, String> {
        let is_guest = account.uid != rustix::process::geteuid().as_raw();
        let provided = self.own_folder(is_guest).and_then(|own| {
            let folder = own.join(account.uid.to_string());
            make(&folder, 0o700)?;
            if is_guest {
                std::os::unix::fs::lchown(&folder, Some(account.uid), Some(account.gid))?;
            }
            Ok(folder)
        });
        provided.map_err(|error| format!("cannot use the scratch space {}: {error}", self.parent.display()))
    }

    fn own_folder(&self, is_for_guest: bool) -> io::Result<PathBuf> {
        make_common(&self.parent)?;
        if is_for_guest && !is_common(&self.parent) {
            return Err(io::Error::other(
                "it and the folders above it must be root's, open to all, and sticky if others can write to them",
            ));
        }
        if let Some(folder) = self.names().find(|folder| is_own_folder(folder)) {
            return Ok(folder);
        }
        let mut free = self.names().filter(|folder| folder.symlink_metadata().is_err());
        let folder = free.next().ok_or(io::ErrorKind::AlreadyExists)?;
        DirBuilder::new().mode(0o700).create(&folder)?;
        if !is_own_folder(&folder) {
            fs::remove_dir(folder).ok();
            return Err(io::Error::other(
                "its file system does not keep the owners of files; use a local one",
            ));
        }
        fs::set_permissions(&folder, Permissions::from_mode(0o711)).map(|()| folder)
    }

    /// A path by which a job can execute dandori. Another account gets a copy if the original is out of its reach.
    pub fn binary(&mut self, is_for_guest: bool) -> Option<PathBuf> {
        let original = self.binary.clone().filter(|path| path.exists() && (!is_for_guest || is_common(path)));
        original.or_else(|| is_for_guest.then(|| self.copy_binary().ok())?)
    }

    fn copy_binary(&mut self) -> io::Result<PathBuf> {
        let copy = self.own_folder(true)?.join("dandori");
        if !self.has_copied_binary || !copy.exists() {
            let draft = draft_of(&copy);
            io::copy(&mut fs::File::open("/proc/self/exe")?, &mut crate::spool::create_private(&draft)?)?;
            fs::set_permissions(&draft, Permissions::from_mode(0o755))?;
            fs::rename(draft, &copy)?;
            self.has_copied_binary = true;
        }
        Ok(copy)
    }
}

fn default_parent() -> PathBuf {
    let Some(folder) = std::env::var_os("TMPDIR").filter(|it| !it.is_empty()).map(PathBuf::from) else {
        return DEFAULT.into();
    };
    let fault = if !folder.is_absolute() || !folder.is_dir() {
        "is not the full path of a folder"
    } else if rustix::process::geteuid().is_root() && !is_common(&folder) {
        "is not one that every account can safely use"
    } else {
        return folder;
    };
    log::warn!("the scratch space is {DEFAULT}, since TMPDIR {folder:?} {fault}; --scratch names another");
    DEFAULT.into()
}

fn is_own_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|it| it.is_dir() && it.uid() == rustix::process::geteuid().as_raw())
}

/// Whether everyone can enter or execute this path, and only root can put something else in its place.
fn is_common(path: &Path) -> bool {
    let is_sound = |it: Metadata| {
        let is_guarded = it.mode() & 0o022 == 0 || (it.is_dir() && it.mode() & 0o1000 != 0);
        it.uid() == 0 && (it.is_symlink() || (is_guarded && it.mode() & 0o001 != 0))
    };
    let all_sound = |path: &Path| path.ancestors().all(|part| part.symlink_metadata().is_ok_and(is_sound));
    all_sound(path) && path.canonicalize().is_ok_and(|real| all_sound(&real))
}

fn make_common(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    folder.parent().map_or(Ok(()), make_common)?;
    make(folder, 0o755)?;
    if folder.is_dir() { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ENOTDIR)) }
}

/// Whatever the umask. What exists is left as it is.
fn make(folder: &Path, mode: u32) -> io::Result<()> {
    match DirBuilder::new().mode(mode).create(folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.and_then(|()| fs::set_permissions(folder, Permissions::from_mode(mode))),
    }
}

/// A path that is the same on every node of the run with this token, whatever their scratch space.
pub fn alias(token: &str) -> PathBuf {
    Path::new(DEFAULT).join(format!("dandori-job-{}", &blake3::hash(token.as_bytes()).to_hex()[..16]))
}

/// Likewise, for one user's environments. Accounts may differ in their numbers, and a machine may run one user's jobs
/// as two, so it goes by name.
pub fn alias_of_images(owner: &str) -> PathBuf {
    let account = uzers::get_effective_username().unwrap_or_default();
    let name = blake3::Hasher::new().update(owner.as_bytes()).update(account.as_encoded_bytes()).finalize();
    Path::new(DEFAULT).join(format!("dandori-env-{}", &name.to_hex()[..12]))
}

/// Makes `alias` lead to `target`, and returns whether it could. Of the nodes on one machine, the first wins.
pub fn link(run_folder: &Path, alias: &Path, target: &Path, is_first: bool) -> io::Result<bool> {
    let notes = run_folder.join(ALIAS_NOTES);
    make(&notes, 0o700).and_then(|()| symlink(alias, notes.join(alias.file_name().unwrap_or_default())))?;
    loop {
        match symlink(target, alias) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                if alias.symlink_metadata().is_ok_and(|it| it.uid() != rustix::process::geteuid().as_raw()) {
                    return Err(error);
                }
                if !is_first {
                    return Ok(false);
                }
                fs::remove_file(alias)?;
            }
            made => return Ok(made.is_ok()),
        }
    }
}

/// Removes a keeper's folder, with any that its job made read-only. Only the job's own account may do this.
pub fn sweep(folder: &Path) {
    let inside =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let notes = inside(folder.into()).flat_map(|run| inside(run.join(ALIAS_NOTES)));
    for alias in notes.filter_map(|note| fs::read_link(note).ok()) {
        if fs::read_link(&alias).is_ok_and(|target| target.starts_with(folder)) {
            fs::remove_file(alias).ok();
        }
    }
    if fs::remove_dir_all(folder).is_ok() {
        return;
    }
    let (mut waiting, mut folders) = (vec![folder.to_owned()], Vec::new());
    while let Some(path) = waiting.pop() {
        if path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::set_permissions(&path, Permissions::from_mode(0o700)).ok();
            waiting.extend(inside(path.clone()));
            folders.push(path);
        } else {
            fs::remove_file(path).ok();
        }
    }
    // What another account left there stays, and does not keep the rest.
    folders.iter().rev().for_each(|folder| _ = fs::remove_dir_all(folder));
}
