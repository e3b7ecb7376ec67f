//! An allocation's folder, on the file system that the login node shares with the compute nodes.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use dandori_agent::spool::{Spool, create_private, draft_of, make_private_folder};
use dandori_batch::Id;

use super::messages::Charter;

/// Of a folder that is being removed.
const DISCARDED: &str = "discarded";
const LOG_BYTES: u64 = 1000;

#[derive(Debug, Clone)]
pub struct Folder(PathBuf);

/// Who has claimed a folder. Only the first can, and for good.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Claimant {
    /// Nothing has run in it, and nothing will.
    Bridge,
    Agent,
}

impl Folder {
    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn orders(&self) -> PathBuf {
        self.0.join("orders")
    }

    pub fn reports(&self) -> PathBuf {
        self.0.join("reports")
    }

    /// What the system, the login scripts and the agent print.
    pub fn log(&self) -> PathBuf {
        self.0.join("log")
    }

    pub fn hosts(&self) -> PathBuf {
        self.0.join("hosts")
    }

    pub fn spool(&self) -> Spool {
        Spool::at(self.0.join("spool"))
    }

    /// All files are made here, since an NFS client remembers that one was missing.
    pub fn make(&self, charter: &Charter) -> io::Result<()> {
        make_private_folder(self.spool().folder())?;
        for path in [self.orders(), self.reports(), self.log()] {
            create_private(&path)?;
        }
        let path = self.0.join("charter");
        create_private(&draft_of(&path))?.write_all(&serde_json::to_vec(charter)?)?;
        fs::rename(draft_of(&path), path)
    }

    /// The job may be submitted only after this.
    pub fn sync(&self) -> io::Result<()> {
        let paths = [self.orders(), self.0.join("charter"), self.0.clone(), self.0.join("..")];
        paths.iter().try_for_each(|path| match File::open(path)?.sync_all() {
            // Some file systems cannot sync a folder.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => Ok(()),
            synced => synced,
        })
    }

    /// `None` if the folder was never finished, so that no job was submitted for it.
    pub fn charter(&self) -> io::Result<Option<Charter>> {
        match fs::read(self.0.join("charter")) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Ok(bytes) if bytes.is_empty() => Ok(None),
            read => Ok(Some(serde_json::from_slice(&read?)?)),
        }
    }

    /// If this is lost, the job is found by its tag.
    pub fn note_id(&self, id: &Id) {
        fs::write(self.0.join("id"), format!("{id}\n")).ok();
    }

    pub fn id(&self) -> Option<Id> {
        Id::new(fs::read_to_string(self.0.join("id")).ok()?.strip_suffix('\n')?).ok()
    }

    /// Returns whether this claimant has the folder. Of two agents, only the first has.
    pub fn claim(&self, claimant: Claimant) -> io::Result<bool> {
        let word = match claimant {
            Claimant::Bridge => "bridge".into(),
            Claimant::Agent => format!("agent-{:016x}", dandori_agent::spool::random()),
        };
        // A link is made with its text in one step on every network file system, and needs no lock. NFS may
        // repeat the request, and then call the link that it has just made an old one.
        let path = self.0.join("claim");
        match std::os::unix::fs::symlink(&word, &path) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                refresh(&self.0);
                Ok(fs::read_link(path)? == Path::new(&word))
            }
            made => made.map(|()| true),
        }
    }

    pub fn claimant(&self) -> Option<Claimant> {
        let word = fs::read_link(self.0.join("claim")).ok()?;
        Some(if word == Path::new("bridge") { Claimant::Bridge } else { Claimant::Agent })
    }

    /// The end of the log, on one line.
    pub fn last_logged(&self) -> Option<String> {
        let (mut file, mut tail) = (File::open(self.log()).ok()?, Vec::new());
        file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(LOG_BYTES))).ok()?;
        file.take(LOG_BYTES).read_to_end(&mut tail).ok()?;
        let text = String::from_utf8_lossy(&tail);
        let lines = text.split(char::is_control).map(str::trim).filter(|line| !line.is_empty());
        Some(Vec::from_iter(lines).join("; ")).filter(|text| !text.is_empty())
    }

    pub fn is_discarded(&self) -> bool {
        self.0.extension().is_some_and(|it| it == DISCARDED)
    }

    /// The name goes first, so that a late job cannot find a folder whose claim has gone and whose orders have not.
    pub fn remove(&self) {
        let discarded = self.0.with_extension(DISCARDED);
        if self.is_discarded() || fs::rename(&self.0, &discarded).is_ok() {
            fs::remove_dir_all(discarded).ok();
        }
    }
}

/// Opening a file or folder has an NFS client ask its server what has changed.
pub fn refresh(path: &Path) {
    File::open(path).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_one_claim_wins() {
        for _ in 0..50 {
            let home = tempfile::tempdir().unwrap();
            let folder = &Folder::at(home.path().into());
            let claimants = [Claimant::Agent, Claimant::Bridge, Claimant::Agent];
            let winners: Vec<_> = std::thread::scope(|scope| {
                let claims = claimants.map(|it| scope.spawn(move || folder.claim(it).unwrap().then_some(it)));
                claims.into_iter().filter_map(|claim| claim.join().unwrap()).collect()
            });
            assert_eq!(winners, [folder.claimant().unwrap()]);
            assert_eq!(folder.claim(Claimant::Bridge).unwrap(), winners == [Claimant::Bridge]);
        }
    }
}
