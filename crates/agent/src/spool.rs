//! The folder in which runs outlive the agent, and the names of its files.

use std::collections::BTreeSet;
use std::fmt;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use dandori_model::{RunId, Stream};

use crate::account::Account;

const ACCOUNT_PREFIX: &str = "account-";
/// More than any one record or read of a pipe, so that a nearly full disk does not pass for a usable one.
const PROBE_BYTES: usize = 256 << 10;

/// Random, so that it also marks the keeper's processes and cgroup among those of other agents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KeeperId(pub u64);

impl KeeperId {
    /// The keeper has it, and every process of its tasks inherits it.
    pub const VARIABLE: &str = "DANDORI_KEEPER";

    pub fn marker(self) -> String {
        format!("{}={self}", Self::VARIABLE)
    }
}

impl fmt::Display for KeeperId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for KeeperId {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

/// The agent's spool, or the part of it in which the keepers of another account work.
#[derive(Debug, Clone)]
pub struct Spool {
    folder: PathBuf,
    /// The other account, which may have put anything in this folder.
    owner: Option<u32>,
}

/// Who has files in a spool.
#[derive(Default)]
pub struct Contents {
    pub keepers: BTreeSet<KeeperId>,
    pub runs: BTreeSet<RunId>,
    pub accounts: Vec<u32>,
}

impl Spool {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, owner: None }
    }

    pub fn of_account(&self, uid: u32) -> Self {
        Self { folder: self.folder.join(format!("{ACCOUNT_PREFIX}{uid}")), owner: Some(uid) }
    }

    pub fn make_room_for(&self, account: &Account) -> io::Result<()> {
        let folder = self.of_account(account.uid).folder;
        make_private_folder(&folder)?;
        std::os::unix::fs::chown(folder, Some(account.uid), Some(account.gid))
    }

    pub fn open(&self, path: &Path) -> io::Result<File> {
        self.open_with(path, OpenOptions::new().read(true))
    }

    /// Only a plain file of the folder's owner is opened: no link, pipe or device, nor a second name of another's file.
    fn open_with(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        let Some(owner) = self.owner else { return options.open(path) };
        let handle =
            OpenOptions::new().read(true).custom_flags(libc::O_PATH | libc::O_NOFOLLOW).open(path)?;
        let found = handle.metadata()?;
        if !found.is_file() || found.uid() != owner {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        // Without the flag, a lease on the file would hold the agent up.
        options.custom_flags(libc::O_NONBLOCK).open(format!("/proc/self/fd/{}", handle.as_raw_fd()))
    }

    /// For writing. A file that was lost is not made again, since the reader would take its hole for input.
    pub fn open_input(&self, run: RunId, is_new: bool) -> io::Result<File> {
        let (path, mut options) = (self.input(run), OpenOptions::new());
        if !is_new {
            return self.open_with(&path, options.write(true));
        }
        fs::remove_file(&path).ok();
        let file = options.write(true).create_new(true).mode(0o600).open(path)?;
        self.owner.map_or(Ok(()), |owner| std::os::unix::fs::fchown(&file, Some(owner), None))?;
        Ok(file)
    }

    /// Run ids mean something only within one cluster, so each has a spool of its own.
    pub fn of_cluster(agent_folder: &Path, cluster: &str) -> Self {
        let plain = |byte: u8| match byte {
            b'-' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => char::from(byte).to_string(),
            _ => format!("_{byte:02x}"),
        };
        Self::at(agent_folder.join("spool").join(cluster.bytes().map(plain).collect::<String>()))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Drawn at random when the spool has none, so a spool that was lost and made again has another.
    pub fn id(&self) -> io::Result<String> {
        let path = self.folder.join("id");
        if let Some(id) = fs::read_to_string(&path).ok().filter(|id| id.len() == 16) {
            return Ok(id);
        }
        let id = format!("{:016x}", random());
        make_private_folder(&self.folder)?;
        create_private(&path)?.write_all(id.as_bytes())?;
        Ok(id)
    }

    /// For a spool that may no longer show every run that was begun.
    pub fn forget_id(&self) -> io::Result<()> {
        fs::remove_file(self.folder.join("id"))
    }

    /// Makes the folder if it is missing, and tries writing to it.
    pub fn probe(&self) -> io::Result<()> {
        self.id()?;
        let path = self.folder.join("probe");
        let written = create_private(&path).and_then(|mut file| file.write_all(&vec![1; PROBE_BYTES]));
        written.and(fs::remove_file(path))
    }

    pub fn complaint(&self, error: &io::Error) -> String {
        format!("cannot write to the spool {}: {error}", self.folder.display())
    }

    pub fn journal(&self, keeper: KeeperId) -> PathBuf {
        self.folder.join(format!("{keeper}.journal"))
    }

    pub fn script(&self, keeper: KeeperId) -> PathBuf {
        self.folder.join(format!("{keeper}.script"))
    }

    pub fn guest(&self, keeper: KeeperId) -> PathBuf {
        self.folder.join(format!("{keeper}.guest"))
    }

    pub fn socket(&self, keeper: KeeperId) -> PathBuf {
        self.folder.join(format!("{keeper}.socket"))
    }

    pub fn output(&self, run: RunId, stream: Stream) -> PathBuf {
        self.folder.join(format!("{run}.{stream}"))
    }

    pub fn input(&self, run: RunId) -> PathBuf {
        self.folder.join(format!("{run}.stdin"))
    }

    pub fn listen(&self, keeper: KeeperId) -> io::Result<UnixListener> {
        at_socket(&self.folder, &format!("{keeper}.socket"), UnixListener::bind)
    }

    pub fn connect(&self, keeper: KeeperId) -> io::Result<UnixStream> {
        at_socket(&self.folder, &format!("{keeper}.socket"), UnixStream::connect)
    }

    pub fn contents(&self) -> io::Result<Contents> {
        let mut contents = Contents::default();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name();
            let name = name.to_string_lossy();
            match name.split_once('.') {
                Some((run, "stdin" | "stdout" | "stderr")) => contents.runs.extend(run.parse().map(RunId)),
                Some((keeper, _)) => contents.keepers.extend(keeper.parse::<KeeperId>()),
                None => contents
                    .accounts
                    .extend(name.strip_prefix(ACCOUNT_PREFIX).and_then(|it| it.parse::<u32>().ok())),
            }
        }
        Ok(contents)
    }

    /// What cannot be removed now is swept up when an agent next starts.
    pub fn remove_keeper(&self, keeper: KeeperId) {
        let journal = self.journal(keeper);
        for path in
            [draft_of(&journal), journal, self.script(keeper), self.socket(keeper), self.guest(keeper)]
        {
            fs::remove_file(path).ok();
        }
    }

    pub fn remove_run(&self, run: RunId) {
        for path in [self.output(run, Stream::Stdout), self.output(run, Stream::Stderr), self.input(run)] {
            fs::remove_file(path).ok();
        }
    }
}

/// Where a file's next contents are written before they are renamed into place.
pub fn draft_of(path: &Path) -> PathBuf {
    path.with_extension("draft")
}

pub fn make_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub fn create_private(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path)
}

/// A socket's path holds 108 bytes, which a home can exceed.
pub(crate) fn at_socket<T>(folder: &Path, name: &str, open: fn(String) -> io::Result<T>) -> io::Result<T> {
    let folder = File::open(folder)?;
    open(format!("/proc/self/fd/{}/{name}", folder.as_raw_fd()))
}

/// Seeded by the operating system, so that agents started at the same instant differ.
pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), ())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sockets_work_under_a_long_path() {
        let home = tempfile::tempdir().unwrap();
        let spool = Spool::of_cluster(&home.path().join("long".repeat(50)), "../a");
        spool.probe().unwrap();
        assert!(spool.folder().ends_with("spool/_2e_2e_2fa"));
        let _listener = spool.listen(KeeperId(7)).unwrap();
        spool.connect(KeeperId(7)).unwrap();
        assert_eq!(spool.contents().unwrap().keepers, [KeeperId(7)].into());
    }

    #[test]
    fn the_id_lasts_as_long_as_the_folder() {
        let home = tempfile::tempdir().unwrap();
        let spool = Spool::of_cluster(home.path(), "a");
        let first = spool.id().unwrap();
        assert_eq!(spool.id().unwrap(), first);
        fs::remove_dir_all(spool.folder()).unwrap();
        assert_ne!(spool.id().unwrap(), first);
    }
}
