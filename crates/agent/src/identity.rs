//! Which node of which cluster an agent is.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};
use dandori_client::Client;
use dandori_model::{JoinToken, Node, Pin, Size};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::spool::{create_private, draft_of};
use crate::{hardware, wall_clock};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub cluster: String,
    pub url: String,
    pub pin: Option<Pin>,
    pub name: String,
    token: String,
}

impl Identity {
    const FILE: &str = "node.json";

    pub fn is_in(folder: &Path) -> bool {
        folder.join(Self::FILE).exists()
    }

    /// Of the server that the agent in this folder has joined.
    pub fn url_in(folder: &Path) -> Option<String> {
        Some(load::<Self>(&folder.join(Self::FILE)).ok()??.url)
    }

    /// The saved one, where it will do. Otherwise the agent joins, by default as the host's name and `suffix`.
    pub fn establish(
        folder: &Path,
        name: Option<String>,
        suffix: &str,
        join: Option<JoinToken>,
    ) -> Result<Self> {
        let path = folder.join(Self::FILE);
        let saved = load::<Self>(&path);
        let Some(join) = join else {
            let advice = "get a token with `dandori node token` on the server, and give it with --join";
            let saved = saved.with_context(|| format!("{} is damaged; {advice}", path.display()))?;
            let saved = saved.with_context(|| format!("this agent has not joined a server yet; {advice}"))?;
            if name.is_some_and(|name| name != saved.name) {
                bail!("this agent joined as {}; to join under another name, {advice}", saved.name);
            }
            return Ok(saved);
        };

        let saved = saved.ok().flatten().filter(|saved| saved.cluster == join.cluster);
        let name = name
            .or_else(|| Some(saved.as_ref()?.name.clone()))
            .unwrap_or_else(|| hardware::host_name() + suffix);
        // The server may have moved, and the join token may have expired since it was first used.
        let moved = saved.clone().map(|saved| Self { url: join.url.clone(), pin: join.pin, ..saved });
        let identity = match moved.filter(|moved| moved.name == name && !moved.is_revoked()) {
            Some(identity) => identity,
            None => {
                Node::check_name(&name)?;
                let joined =
                    Client::new(&join.url, join.pin, &join.secret)?.join(&name).context("cannot join")?;
                Self {
                    cluster: join.cluster,
                    url: join.url,
                    pin: join.pin,
                    name: joined.name.unwrap_or(name),
                    token: joined.token,
                }
            }
        };
        if saved.as_ref() != Some(&identity) {
            save(&path, &serde_json::to_vec(&identity)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(identity)
    }

    pub fn client(&self) -> dandori_client::Result<Client> {
        Client::new(&self.url, self.pin, &self.token)
    }

    fn is_revoked(&self) -> bool {
        self.client().and_then(|client| client.status()).is_err_and(|error| error.is_bad_token())
    }
}

/// Higher than at any earlier start, unless the clock was set back and the disk failed as well.
pub fn next_session(folder: &Path) -> u64 {
    let path = folder.join("session");
    let last = fs::read_to_string(&path).ok().and_then(|text| text.parse::<u64>().ok()).unwrap_or(0);
    let session = last.saturating_add(1).max((wall_clock().as_micros() / 1000).unsigned_abs());
    fs::write(path, session.to_string()).ok();
    session
}

/// What the node's owner has set aside for jobs. It is remembered, so that a restart does not lift it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Offer {
    pub cpus: Option<u32>,
    pub memory: Option<Size>,
}

impl Offer {
    pub fn or_as_before(self, folder: &Path) -> Result<Self> {
        let path = folder.join("offer.json");
        let saved: Self = load(&path)
            .with_context(|| format!("{} is damaged; delete it", path.display()))?
            .unwrap_or_default();
        let offer = Self { cpus: self.cpus.or(saved.cpus), memory: self.memory.or(saved.memory) };
        if offer != saved {
            save(&path, &serde_json::to_vec(&offer)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(offer)
    }
}

pub fn load<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(serde_json::from_slice(&bytes?)?)),
    }
}

pub fn save(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = draft_of(path);
    let mut file = create_private(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(draft, path)?;
    path.parent().map_or(Ok(()), |folder| File::open(folder)?.sync_all())
}
