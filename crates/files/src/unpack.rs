//! Writing a manifest's files into a folder. Every step is taken from a folder that is already open, and none
//! follows a link, so nothing lands outside, whatever is in the folder or is put there meanwhile.

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, bail};
use dandori_model::Size;
use dandori_model::files::{Entry, EntryKind, Manifest, parent_of};
use rustix::fs::{self as at, AtFlags, FileType, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;

const FOLDER: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);
const WRITE: OFlags = OFlags::WRONLY.union(OFlags::CLOEXEC);

/// Modes are narrowed by the umask. A folder that exists keeps its own.
pub struct Destination {
    top: OwnedFd,
    path: PathBuf,
    /// Nobody looks in it before it is complete, and it holds nothing that could be lost.
    is_scratch: bool,
}

/// Where one entry goes.
struct Place<'a> {
    folder: &'a OwnedFd,
    name: &'a [u8],
}

impl Destination {
    pub fn scratch(path: &Path) -> Result<Self> {
        let top = at::open(path, FOLDER, Mode::empty()).map_err(io::Error::from);
        Ok(Self {
            top: top.with_context(|| format!("cannot use the folder {path:?}"))?,
            path: path.into(),
            is_scratch: true,
        })
    }

    /// A user's folder, in which a file is replaced whole or not at all. It is made if it is missing.
    pub fn folder(path: &Path) -> Result<Self> {
        fs::create_dir_all(path).with_context(|| format!("cannot make the folder {path:?}"))?;
        Ok(Self { is_scratch: false, ..Self::scratch(path)? })
    }

    /// A folder in this one. It is made if it is missing.
    pub fn subfolder(&self, name: &str) -> Result<Self> {
        let path = self.path.join(name);
        let made = Place { folder: &self.top, name: name.as_bytes() }.make_folder(0o777);
        let top = made
            .and_then(|_| self.descend(name.as_bytes()))
            .with_context(|| format!("cannot write {path:?}"))?;
        Ok(Self { top, path, is_scratch: self.is_scratch })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// `fill` writes the next so many bytes of the contents.
    pub(crate) fn unpack(
        &self,
        manifest: &Manifest,
        mut fill: impl FnMut(&mut File, Size) -> Result<()>,
    ) -> Result<()> {
        check_entries(manifest)?;
        let (mut open, mut new_folders) = (None, Vec::new());
        for entry in &manifest.entries {
            let written = self.place(entry, &mut open).and_then(|place| match &entry.kind {
                EntryKind::Folder => {
                    place.make_folder(entry.mode).map(|is_new| new_folders.extend(is_new.then_some(entry)))
                }
                EntryKind::File(size) if self.is_scratch => place.create(entry, |file| fill(file, *size)),
                EntryKind::File(size) => place.replace(entry, |file| fill(file, *size)),
                EntryKind::Link(target) => {
                    place.swap_in(|name| Ok(at::symlinkat(&target.0[..], place.folder, name)?))?;
                    place.set_time(entry);
                    Ok(())
                }
            });
            written.with_context(|| format!("cannot write {:?}", self.path.join(entry.path.as_path())))?;
        }
        // Last, since writing in a folder changes its time.
        for entry in new_folders {
            self.place(entry, &mut open)?.set_time(entry);
        }
        Ok(())
    }

    /// `open` is the folder that was last used.
    fn place<'a, 'm: 'a>(
        &'a self,
        entry: &'m Entry,
        open: &'a mut Option<(&'m [u8], OwnedFd)>,
    ) -> Result<Place<'a>> {
        let path = &entry.path.0[..];
        let Some(parent) = parent_of(path) else { return Ok(Place { folder: &self.top, name: path }) };
        let folder = match open.take() {
            Some((known, folder)) if known == parent => folder,
            _ => self.descend(parent)?,
        };
        Ok(Place { folder: &open.insert((parent, folder)).1, name: &path[parent.len() + 1..] })
    }

    fn descend(&self, path: &[u8]) -> Result<OwnedFd> {
        let mut names = path.split(|&byte| byte == b'/');
        let step = |folder, name| at::openat(folder, name, FOLDER | OFlags::NOFOLLOW, Mode::empty());
        Ok(names
            .try_fold(self.top.try_clone()?, |folder, name| step(folder, name).map_err(io::Error::from))?)
    }
}

/// An object's manifest lists no pieces, so its one file is checked as if it were empty.
fn check_entries(manifest: &Manifest) -> Result<()> {
    if manifest.pieces.is_empty()
        && manifest.inline.is_none()
        && let [entry @ Entry { kind: EntryKind::File(_), .. }] = &manifest.entries[..]
    {
        let entries = vec![Entry { kind: EntryKind::File(Size::ZERO), ..entry.clone() }];
        return Ok(Manifest { entries, ..Manifest::default() }.check()?);
    }
    Ok(manifest.check()?)
}

impl Place<'_> {
    fn kind(&self) -> Option<FileType> {
        let found = at::statat(self.folder, self.name, AtFlags::SYMLINK_NOFOLLOW).ok();
        found.map(|found| FileType::from_raw_mode(found.st_mode))
    }

    /// Says whether it is new. Its owner can always write in it, and so remove it.
    fn make_folder(&self, mode: u32) -> Result<bool> {
        match at::mkdirat(self.folder, self.name, Mode::from_raw_mode(mode | 0o700)) {
            Ok(()) => Ok(true),
            Err(Errno::EXIST) => match self.kind() {
                Some(FileType::Directory) => Ok(false),
                Some(FileType::Symlink) => {
                    bail!("it is a link, and none is followed; move it away, or use another folder")
                }
                _ => bail!("a file is where this folder belongs; move it away, or use another folder"),
            },
            Err(error) => Err(io::Error::from(error).into()),
        }
    }

    fn create(&self, entry: &Entry, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        write(&mut self.new_file(self.name, entry)?, entry, fill)
    }

    fn new_file(&self, name: &[u8], entry: &Entry) -> io::Result<File> {
        Ok(at::openat(
            self.folder,
            name,
            WRITE | OFlags::CREATE | OFlags::EXCL,
            Mode::from_raw_mode(entry.mode),
        )?
        .into())
    }

    /// Where the file system allows it the file has no name until it is whole, so even `kill -9` leaves no part.
    fn replace(&self, entry: &Entry, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
        let old = self.kind();
        if old == Some(FileType::Directory) {
            bail!("a folder is where this file belongs; move it away, or use another folder");
        }
        let nameless =
            at::openat(self.folder, ".", WRITE | OFlags::TMPFILE, Mode::from_raw_mode(entry.mode)).ok();
        let handle = |file: &OwnedFd| format!("/proc/self/fd/{}", file.as_raw_fd());
        let Some(file) = nameless.filter(|file| Path::new(&handle(file)).exists()) else {
            return self.swap_in(|name| {
                let mut file = self.new_file(name, entry)?;
                write(&mut file, entry, fill)?;
                // A network file system may tell of a full disk only now.
                Ok(file.sync_all()?)
            });
        };
        let (handle, mut file) = (handle(&file), File::from(file));
        write(&mut file, entry, fill)?;
        if old.is_some() {
            file.sync_all()?;
        }
        self.swap_in(|name| Ok(at::linkat(at::CWD, &handle, self.folder, name, AtFlags::SYMLINK_FOLLOW)?))
    }

    /// Has `make` create something under a passing name, and then moves that here.
    fn swap_in(&self, make: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        let moment = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let name = format!(".dandori-{}-{moment:x}", std::process::id());
        let moved = make(name.as_bytes()).and_then(|()| {
            at::renameat(self.folder, &name, self.folder, self.name)
                .map_err(|error| anyhow!(io::Error::from(error)))
        });
        if moved.is_err() {
            let _ = at::unlinkat(self.folder, &name, AtFlags::empty());
        }
        moved
    }

    fn set_time(&self, entry: &Entry) {
        let _ = at::utimensat(self.folder, self.name, &times(entry), AtFlags::SYMLINK_NOFOLLOW);
    }
}

fn write(file: &mut File, entry: &Entry, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    fill(file)?;
    // Some file systems keep no times, and the file is of use without.
    let _ = at::futimens(file, &times(entry));
    Ok(())
}

fn times(entry: &Entry) -> Timestamps {
    const SECOND: i64 = 1_000_000_000;
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: at::UTIME_OMIT },
        last_modification: Timespec {
            tv_sec: entry.modified.div_euclid(SECOND),
            tv_nsec: entry.modified.rem_euclid(SECOND),
        },
    }
}
