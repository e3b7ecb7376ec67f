//! The files that travel with a staged job.

mod manifest;

use std::fmt;
use std::str::FromStr;

pub use manifest::{Entry, EntryKind, Manifest, Piece, check_path, is_harmless_link, parent_of};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::checkpoint::Saved;
use crate::data::{ATTACHMENTS, Attachment, Source};
use crate::{Invalid, JobId, OsText, Size, limits, refuse, schema_as, serde_as_text};

/// Files, folders and links in one manifest.
pub const ENTRIES: usize = 250_000;
/// Of all the files of one manifest.
pub const CONTENTS: Size = Size(2 << 40);
/// Of one manifest, as JSON.
pub const MANIFEST: Size = Size::mib(64);
/// The names in one path.
pub const DEPTH: usize = 64;
/// Linux's own limit.
pub const FILE_NAME_BYTES: usize = 255;
/// A broken transfer repeats no more than the pieces that were under way.
pub const PIECE: Size = Size::mib(8);
/// Contents no larger than this travel inside their manifest.
pub const INLINE: Size = Size::kib(16);
/// Of one manifest.
pub const NOTES: usize = 100;
/// The `--input` paths of one job, and its `--collect` patterns.
pub const PATHS: usize = 10_000;
pub const PATTERNS: usize = 256;
/// A manifest is hashed in BLAKE3's mode for deriving keys, so that no piece can pass for one.
pub const MANIFEST_CONTEXT: &str = "dandori manifest 1";

/// The job runs in a scratch folder.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Staging {
    /// What the submitter asked to send, as it was written.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<OsText>,
    /// What the scratch folder holds when the job starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<Parcel>,
    /// Patterns for what is brought back from it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub collect: Vec<String>,
    /// Further inputs, each `data:NAME`, `s3://BUCKET/KEY` or `s3://BUCKET/PREFIX/`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sources: Vec<String>,
    /// What those were at the submit. The server fills it in.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub attached: Vec<Attachment>,
}

/// A manifest that the server has, in brief.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Parcel {
    pub manifest: Hash,
    #[serde(default)]
    pub files: u64,
    #[serde(default)]
    pub size: Size,
}

impl Staging {
    pub fn has_inputs(&self) -> bool {
        self.inputs.is_some() || !self.attached.is_empty()
    }

    pub fn collects(&self) -> bool {
        !self.collect.is_empty()
    }

    pub fn check(&self) -> Result<(), Invalid> {
        if self.paths.len() > PATHS {
            refuse!("--input is given at most {PATHS} times; name the folder that holds them");
        }
        if self.collect.len() > PATTERNS {
            refuse!("--collect is given at most {PATTERNS} times; name a folder, or use a wildcard");
        }
        if self.sources.len() > ATTACHMENTS {
            refuse!("a job takes at most {ATTACHMENTS} data sets and objects; put them in one data set");
        }
        let mut arrivals = std::collections::BTreeMap::new();
        for text in &self.sources {
            let Some(source) = Source::parse(text) else {
                refuse!("a source is data:NAME or s3://BUCKET/KEY");
            };
            if let Some(other) = arrivals.insert(source.clone()?.arrival(), text) {
                refuse!("{other} and {text} would both arrive as {:?}; name only one", source?.arrival());
            }
        }
        let texts =
            self.paths.iter().map(|path| &path.0[..]).chain(self.collect.iter().map(String::as_bytes));
        if texts.into_iter().any(|text| !(1..limits::PATH_BYTES).contains(&text.len()) || text.contains(&0)) {
            refuse!("a path or pattern is 1 to {} bytes, with no NUL byte", limits::PATH_BYTES - 1);
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Hash(pub [u8; 32]);

serde_as_text!(Hash);
schema_as!(Hash, String, "A BLAKE3 hash, as 64 hexadecimal digits.");

impl fmt::Display for Hash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Hash {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        let byte = |pair: &[u8]| u8::try_from(digit(pair.first()?)? * 16 + digit(pair.get(1)?)?).ok();
        let bytes: Option<Vec<u8>> = text.as_bytes().chunks(2).map(byte).collect();
        match bytes.and_then(|bytes| bytes.try_into().ok()) {
            Some(bytes) => Ok(Self(bytes)),
            None => refuse!("a hash is 64 hexadecimal digits, as `b3sum` prints it"),
        }
    }
}

/// The server's answer to a manifest.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub manifest: Hash,
    /// The pieces that are yet to be sent, by their places in the manifest from 0.
    pub missing: Vec<u32>,
}

/// What a run needs to know to fetch its inputs and to store its results.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunFiles {
    pub job: JobId,
    pub staging: Staging,
    /// What an earlier attempt of its task has saved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<Saved>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ResultQuery {
    /// The first task.
    pub from: u32,
}

/// What has come back from the tasks that have ended, each from its last attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ResultPage {
    /// Null for a job that is not staged.
    pub staging: Option<Staging>,
    pub results: Vec<Collected>,
    pub next: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Collected {
    pub task: u32,
    /// The task's line of `--each-line`.
    pub line: Option<OsText>,
    pub manifest: Hash,
    /// That manifest, if it is small.
    pub inline: Option<Manifest>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ContentsQuery {
    /// The first piece, counted from 0.
    pub from: u32,
    /// How many pieces. All the rest, if not given.
    pub count: Option<u32>,
    /// The server first checks its own copy of the first piece. For one that has arrived with a wrong hash.
    pub verify: bool,
}
