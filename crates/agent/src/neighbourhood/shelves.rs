//! Where the listener finds the pieces that peers ask for.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use dandori_model::swarm::PublicKey;

use crate::scratch::{CACHE, Scratch};

#[derive(Clone)]
pub struct Shelves {
    scratch: Scratch,
    grant_key: Arc<Mutex<Option<PublicKey>>>,
}

impl Shelves {
    pub fn new(scratch: Scratch, grant_key: Option<PublicKey>) -> Self {
        Self { scratch, grant_key: Arc::new(grant_key.into()) }
    }

    pub fn trust(&self, grant_key: PublicKey) {
        *self.grant_key.lock().unwrap_or_else(PoisonError::into_inner) = Some(grant_key);
    }
}

impl dandori_peers::Host for Shelves {
    fn server_key(&self) -> Option<PublicKey> {
        *self.grant_key.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn folders(&self, account: Option<&str>) -> Vec<PathBuf> {
        // Without root, all jobs run as the agent does.
        let own = rustix::process::geteuid();
        let uid = account.and_then(|name| match own.is_root() {
            true => uzers::get_user_by_name(name).map(|user| user.uid()),
            false => Some(own.as_raw()),
        });
        let cache = uid.and_then(|uid| self.scratch.find(uid)).map(|folder| folder.join(CACHE));
        cache.into_iter().chain(self.scratch.find_replicas()).collect()
    }
}
