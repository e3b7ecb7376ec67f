//! Conda environments: what a job asks for, what that was solved to, and what nodes keep of it.

use std::fmt;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::Hash;
use crate::swarm::Object;
use crate::{Invalid, JobId, Moment, Size, Span, refuse};

/// Of one request.
pub const SPECS: usize = 1000;
pub const CHANNELS: usize = 16;
pub const SPEC_BYTES: usize = 512;
/// Of one environment, with all that they depend on.
pub const PACKAGES: usize = 5000;
/// Of one user on one node.
pub const IMAGES: usize = 200;

/// The packages that a job asks for.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Wish {
    /// As conda takes them, such as `python=3.12`.
    pub specs: Vec<String>,
    /// With none, the server's own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<String>,
    /// What they were solved to. The server fills it in, unless it is one of the user's already.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lock: Option<Hash>,
    /// Asks for the newest that fit, and not for what the same request got before.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub solve_again: bool,
}

impl Wish {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.specs.is_empty() {
            refuse!("no package is named; write a list such as python=3.12,numpy");
        }
        if self.specs.len() > SPECS || self.channels.len() > CHANNELS {
            refuse!("a job names at most {SPECS} packages and {CHANNELS} channels");
        }
        let is_sound = |text: &&String| {
            text.len() <= SPEC_BYTES
                && text.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && text.chars().all(|c| c.is_ascii_graphic() || c == ' ')
        };
        if let Some(odd) = self.specs.iter().chain(&self.channels).find(|text| !is_sound(text)) {
            refuse!("{odd:.80?} is not a package or a channel; write a name, as in numpy or numpy>=2");
        }
        Ok(())
    }
}

/// One file of a channel.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Package {
    pub name: String,
    pub version: String,
    pub build: String,
    /// It ends in the platform or `noarch`, and the file's name.
    pub url: String,
    /// In lower-case hex.
    pub sha256: String,
    /// Of the file.
    pub size: Size,
}

impl Package {
    pub fn file_name(&self) -> &str {
        self.url.rsplit('/').next().unwrap_or_default()
    }

    /// Enough of its digest to tell it from others in a plan.
    pub fn number(&self) -> u64 {
        self.sha256.get(..13).and_then(|start| u64::from_str_radix(start, 16).ok()).unwrap_or(0)
    }

    /// As nodes ask each other for it.
    pub fn object(&self) -> Object {
        Object { address: format!("conda:{}", self.file_name()), size: self.size, etag: self.sha256.clone() }
    }
}

impl fmt::Display for Package {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}={}", self.name, self.version, self.build)
    }
}

/// The exact packages of an environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Lock {
    /// Follows from the packages' digests alone.
    pub id: Hash,
    /// Such as `linux-64`.
    pub platform: String,
    /// In the order in which they are installed.
    pub packages: Vec<Package>,
}

impl Lock {
    pub fn size(&self) -> Size {
        self.packages.iter().fold(Size::ZERO, |sum, package| sum + package.size)
    }
}

/// What a node needs to give a run its environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RunEnvironment {
    pub lock: Lock,
    /// Names the user's folders of images. It is the same on every node, and cannot be guessed.
    pub owner: String,
}

/// Packages that are installed together on a node.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Image {
    /// As a lock of the same packages would have.
    pub id: Hash,
    /// Their [numbers](Package::number), in order.
    pub packages: Vec<u64>,
    /// On disk, as if it shared no file with another.
    pub size: Size,
    /// No job has asked for just these. They are what several requests have in common.
    pub is_prebuilt: bool,
    pub used: Moment,
}

/// How long each step of a build took.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Steps {
    pub fetch: Span,
    /// Of the image that it started from.
    pub copy: Span,
    pub install: Span,
    /// Checking it, and making it read-only.
    pub seal: Span,
}

impl Steps {
    pub fn total(&self) -> Span {
        self.fetch + self.copy + self.install + self.seal
    }
}

/// How a run came by its environment on one node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Build {
    /// The image that it started from. That is the environment itself if the node had it.
    pub base: Option<Hash>,
    /// The packages that the base lacked, and the size of their files.
    pub installed: u32,
    pub installed_size: Size,
    /// The same for those of the base.
    pub reused: u32,
    pub reused_size: Size,
    pub steps: Steps,
}

/// From a node, when a run has its environment.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct BuildReport {
    pub build: Build,
    /// All that the user now has there.
    pub images: Vec<Image>,
}

impl BuildReport {
    pub fn check(&self) -> Result<(), Invalid> {
        if self.images.len() > IMAGES || self.images.iter().any(|image| image.packages.len() > PACKAGES) {
            refuse!("a node reports at most {IMAGES} images, of at most {PACKAGES} packages each");
        }
        Ok(())
    }
}

/// A user's latest requests, from which a node works out which images to keep.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct PastRequests {
    /// The oldest first. Each is the numbers of its packages.
    pub requests: Vec<Vec<u64>>,
    /// Of the file of each package among them.
    pub sizes: Vec<(u64, Size)>,
}

/// The cache of images, and what it has saved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ImageCache {
    pub images: Vec<CachedImage>,
    /// The latest first.
    pub builds: Vec<PastBuild>,
    /// Over the builds that are remembered: how many there were, and how many found their environment whole.
    pub requests: u64,
    pub hits: u64,
    pub saved: Span,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct CachedImage {
    pub id: Hash,
    pub node: String,
    pub user: String,
    /// Each as `NAME=VERSION=BUILD`.
    pub packages: Vec<String>,
    /// What was asked for. Empty for one that is prebuilt.
    pub specs: Vec<String>,
    pub size: Size,
    pub is_prebuilt: bool,
    pub used: Moment,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PastBuild {
    pub at: Moment,
    pub job: JobId,
    pub node: String,
    pub user: String,
    pub lock: Hash,
    #[serde(flatten)]
    pub build: Build,
    /// Before it began.
    pub predicted: Span,
    /// Against what a build from nothing would have taken there.
    pub saved: Span,
}
