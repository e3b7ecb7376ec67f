//! What a node keeps, so that it can start again without the server.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use dandori_model::net::Roster;
use libp2p::identity::Keypair;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::message::Group;

const FILE: &str = "overlay.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Saved {
    secret: [u8; 32],
    pub port: u16,
    pub roster: Option<Roster>,
    pub group: Option<Group>,
}

impl Saved {
    /// A file that is damaged costs only a new identity, which the server passes on.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let path = folder.join(FILE);
        match fs::read(&path).map(|bytes| serde_json::from_slice(&bytes)) {
            Ok(Ok(saved)) => return Ok(saved),
            Ok(Err(error)) => log::warn!("{} is damaged, and is made anew: {error}", path.display()),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => return Err(Error::File(path, error)),
        }
        let mut saved = Self::default();
        getrandom::fill(&mut saved.secret)
            .map_err(|error| Error::Start(io::Error::other(error.to_string())))?;
        Ok(saved)
    }

    pub fn identity(&self) -> io::Result<Keypair> {
        Keypair::ed25519_from_bytes(self.secret).map_err(io::Error::other)
    }

    pub fn write(&self, folder: &Path) -> Result<(), Error> {
        let (path, draft) = (folder.join(FILE), folder.join("overlay.new"));
        let write = || {
            fs::create_dir_all(folder)?;
            let mut file =
                OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
            file.write_all(&serde_json::to_vec(self)?)?;
            fs::rename(&draft, &path)
        };
        write().map_err(|error| Error::File(path.clone(), error))
    }
}
