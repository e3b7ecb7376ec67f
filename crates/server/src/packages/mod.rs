//! Conda environments on the server, which solves them, and keeps the packages that nodes fetch.

pub mod builds;
mod solving;

use std::path::{Path, PathBuf};
use std::time::Duration;

use dandori_conda::{Mirror, Solver, own_platform};
use dandori_model::Size;
use serde::Deserialize;

pub use self::solving::solve;

/// A channel's whole index may have to come first.
const SOLVING: Duration = Duration::from_secs(900);

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PackageSettings {
    /// For a request that names none.
    pub channels: Vec<String>,
    /// That a request may name too.
    pub other_channels: Vec<String>,
    /// Of the nodes.
    pub platform: String,
    pub micromamba: PathBuf,
    #[serde(deserialize_with = "size")]
    pub cache_size: Size,
}

fn size<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

impl Default for PackageSettings {
    fn default() -> Self {
        Self {
            channels: vec!["conda-forge".into()],
            other_channels: ["bioconda", "nvidia", "pytorch"].map(String::from).into(),
            platform: own_platform().into(),
            micromamba: "micromamba".into(),
            cache_size: Size::mib(20 * 1024),
        }
    }
}

pub struct Packages {
    settings: PackageSettings,
    solver: Solver,
    pub mirror: Mirror,
    underway: solving::Underway,
}

impl Packages {
    /// All in `folder` can be fetched again, so standbys need not share it.
    pub fn new(settings: &PackageSettings, folder: &Path) -> Self {
        Self {
            solver: Solver {
                program: settings.micromamba.clone(),
                folder: folder.join("solver"),
                patience: SOLVING,
            },
            mirror: Mirror { folder: folder.join("packages"), limit: settings.cache_size },
            underway: solving::Underway::default(),
            settings: settings.clone(),
        }
    }
}
