//! The server's copies of packages, each in a file that is named by its digest.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use dandori_model::Size;
use dandori_model::packages::Package;

use crate::guard::Guard;
use crate::package;

const CONNECT: Duration = Duration::from_secs(20);
const SILENCE: Duration = Duration::from_secs(60);
/// Digests that begin alike share a lock, so that there are at most 4,096 lock files.
const LOCK_DIGITS: usize = 3;
const PARTIAL: &str = "part";

#[derive(Debug, Clone)]
pub struct Mirror {
    pub folder: PathBuf,
    /// The latest package stays even if it alone is larger.
    pub limit: Size,
}

impl Mirror {
    /// The file stays readable if it is evicted meanwhile.
    pub fn open(&self, package: &Package) -> Result<File> {
        package::check(package)?;
        let path = self.folder.join(&package.sha256);
        if let Some(file) = open_held(&path, package) {
            return Ok(file);
        }
        let guard = self.guard(&package.sha256, Guard::alone)?;
        if let Some(file) = open_held(&path, package) {
            return Ok(file);
        }
        let partial = path.with_extension(PARTIAL);
        let file =
            download(package, &partial).and_then(|file| Ok(fs::rename(&partial, &path).map(|()| file)?));
        if file.is_err() {
            let _ = fs::remove_file(&partial);
        }
        drop(guard);
        self.evict(&path);
        file.with_context(|| format!("cannot get {} from its channel", package.file_name()))
    }

    fn guard<T>(&self, digest: &str, take: fn(&Path, &str) -> T) -> T {
        take(&self.folder, digest.get(..LOCK_DIGITS).unwrap_or("other"))
    }

    /// Also removes downloads that were abandoned.
    fn evict(&self, spared: &Path) {
        let mut held = Vec::new();
        for entry in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let (path, name) = (entry.path(), entry.file_name());
            if path.extension().is_some_and(|ending| ending == PARTIAL) {
                if let Some(_guard) = self.guard(&name.to_string_lossy(), Guard::if_free) {
                    let _ = fs::remove_file(path);
                }
            } else if let Some(facts) = entry.metadata().ok().filter(|_| name.len() == 64) {
                held.push((facts.modified().ok(), facts.len(), path));
            }
        }
        held.sort();
        let mut total: u64 = held.iter().map(|(_, size, _)| size).sum();
        for (_, size, path) in held {
            if total > self.limit.0 && path != spared {
                let _ = fs::remove_file(path);
                total -= size;
            }
        }
    }
}

fn open_held(path: &Path, package: &Package) -> Option<File> {
    let file = File::open(path).ok()?;
    let _ = file.set_modified(SystemTime::now());
    (file.metadata().ok()?.len() == package.size.0).then_some(file)
}

fn download(package: &Package, to: &Path) -> Result<File> {
    let file = File::create(to).with_context(|| format!("cannot create {}", to.display()))?;
    package::copy_verified(package, source(&package.url)?, &file)?;
    file.set_modified(SystemTime::now())?;
    file.sync_all()?;
    Ok(File::open(to)?)
}

fn source(url: &str) -> Result<Box<dyn Read>> {
    match url.split_once("://") {
        Some(("file", path)) => {
            let path: Vec<u8> = percent_encoding::percent_decode_str(path).collect();
            Ok(Box::new(File::open(OsStr::from_bytes(&path))?))
        }
        Some(("http" | "https", _)) => Ok(Box::new(agent().get(url).call()?.into_body().into_reader())),
        _ => bail!("only http, https and file channels are supported"),
    }
}

/// It takes its proxy from the environment. Plain HTTP needs the authorities too, since it may redirect.
fn agent() -> ureq::Agent {
    ureq::Agent::config_builder()
        .timeout_resolve(Some(CONNECT))
        .timeout_connect(Some(CONNECT))
        .timeout_per_read(Some(SILENCE))
        .timeout_per_write(Some(SILENCE))
        .user_agent(format!("dandori/{}", dandori_model::VERSION))
        .tls_config(dandori_trust::by_authorities())
        .build()
        .into()
}
