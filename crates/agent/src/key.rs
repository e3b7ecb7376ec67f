//! A secret of the agent's, by which it knows its own word again and names what others must not guess.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use dandori_model::{JobId, RunId};

use crate::identity::save;
use crate::spool::KeeperId;

#[derive(Clone)]
pub struct Key([u8; blake3::KEY_LEN]);

impl Key {
    /// Ids mean something only within one cluster, so each has a key of its own.
    pub fn establish(folder: &Path, cluster: &str) -> io::Result<Self> {
        let path = folder.join("key");
        let mut bytes = [0; blake3::KEY_LEN];
        match fs::read(&path).ok().and_then(|saved| saved.try_into().ok()) {
            Some(saved) => bytes = saved,
            None => {
                File::open("/dev/urandom")?.read_exact(&mut bytes)?;
                save(&path, &bytes)?;
            }
        }
        Ok(Self(blake3::keyed_hash(&bytes, cluster.as_bytes()).into()))
    }

    /// For an agent that has no successor and no guests.
    pub fn fleeting() -> Self {
        Self(blake3::hash(&crate::spool::random().to_ne_bytes()).into())
    }

    /// Shows a later agent that this keeper was really given this run.
    pub fn seal(&self, keeper: KeeperId, run: RunId, job: JobId) -> String {
        self.word(&format!("seal {keeper} {run} {job}"), 32)
    }

    pub fn word(&self, purpose: &str, digits: usize) -> String {
        blake3::keyed_hash(&self.0, purpose.as_bytes()).to_hex().chars().take(digits).collect()
    }
}
