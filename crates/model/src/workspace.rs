//! Each user's own files on the server, and a job's files seen in the same way.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::files::{ENTRIES, Hash, check_path};
use crate::{Invalid, Moment, Size, refuse, schema_as, serde_as_text};

/// Of each user, unless the settings say otherwise.
pub const DEFAULT_QUOTA: Size = Size::mib(20 * 1024);
/// Of one file.
pub const FILE: Size = Size::mib(256 * 1024);
/// A quota allows one file or folder for this much.
const QUOTA_OF_AN_ENTRY: Size = Size::kib(4);
/// One user's uploads at a time. Each holds a piece in memory.
pub const UPLOADS: usize = 16;
/// Items in one page, and paths in one removal.
pub const PAGE: u32 = 1000;
/// Marks a job's input as one from the workspace.
pub const INPUT_PREFIX: &str = "workspace:";

/// Names with slashes between them, or nothing for the top.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(String);

serde_as_text!(Place);
schema_as!(Place, String, "A path from the top, such as `data/a.csv`. The top itself is empty.");

impl Place {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split_terminator('/')
    }

    /// The last one.
    pub fn name(&self) -> &str {
        self.names().next_back().unwrap_or_default()
    }

    /// That of the top is the top.
    pub fn parent(&self) -> Self {
        Self(self.0.rsplit_once('/').unwrap_or_default().0.into())
    }

    pub fn join(&self, rest: &str) -> Result<Self, Invalid> {
        format!("{self}/{rest}").parse()
    }

    /// What follows this place in `path`, if that is this place or lies beneath it.
    pub fn rest_of<'a>(&self, path: &'a str) -> Option<&'a str> {
        let rest = path.strip_prefix(&self.0)?;
        if self.is_top() || rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl FromStr for Place {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let path = text.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/");
        if !path.is_empty() {
            check_path(&path.as_str().into())?;
        }
        if path.contains(char::is_control) {
            refuse!("{path:?} holds a line break or another control character; give it a name without");
        }
        Ok(Self(path))
    }
}

/// A file or a folder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Item {
    /// Among a job's files, the whole path.
    pub name: String,
    pub is_folder: bool,
    /// For a folder, of all beneath it.
    pub size: Size,
    /// The files and folders beneath it.
    pub entries: u64,
    /// Permissions.
    pub mode: u32,
    pub modified: Moment,
    /// Of a file of the workspace. It changes with the contents.
    pub version: Option<Hash>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct ListQuery {
    pub path: Place,
    /// The `next` of the page before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<String>,
    /// At most 1,000, which is also the default.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// For a job's files: the page ends where a list would take long to read.
    pub quick: bool,
}

impl ListQuery {
    pub fn page_size(&self) -> u32 {
        self.limit.unwrap_or(PAGE).clamp(1, PAGE)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ItemPage {
    pub items: Vec<Item>,
    pub next: Option<String>,
}

/// What is at a path, and for a folder a page of what is in it: folders first, and then by name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[schema(as = FolderListing)]
pub struct Listing {
    pub item: Item,
    #[serde(flatten)]
    pub page: ItemPage,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
#[serde(default)]
pub struct OnePath {
    pub path: Place,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Paths {
    pub paths: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(default, deny_unknown_fields)]
pub struct UploadQuery {
    pub path: Place,
    /// Refuses, with 409, to replace a file.
    pub is_new: bool,
    /// Refuses, with 409, unless the file is there in this version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Hash>,
    /// Permissions. Without them a script or a program can be run, and any other file keeps what it had.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<u32>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct FromTo {
    pub from: Place,
    pub to: Place,
}

/// How full a workspace is.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Quota {
    pub user: String,
    pub used: Size,
    /// Its files and folders.
    pub entries: u64,
    pub quota: Size,
    /// An admin has set it for this user, in place of the site's.
    pub is_own: bool,
}

impl Quota {
    pub fn most_entries(&self) -> u64 {
        (self.quota.0 / QUOTA_OF_AN_ENTRY.0).clamp(100, ENTRIES as u64)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct QuotaChange {
    /// Null for the site's.
    pub quota: Option<Size>,
}

/// The media type of a picture that browsers can show, by the ending of its name.
pub fn picture_type(name: &str) -> Option<&'static str> {
    Some(match name.rsplit_once('.')?.1.to_ascii_lowercase().as_str() {
        "png" => "image/png",
        "jpg" | "jpeg" => "image/jpeg",
        "gif" => "image/gif",
        "webp" => "image/webp",
        "avif" => "image/avif",
        "bmp" => "image/bmp",
        "svg" => "image/svg+xml",
        _ => return None,
    })
}

/// The bytes of a file that a `Range` header asks for, which are none if it starts past the end. `None` for a
/// header that is not one range of bytes, and so is ignored.
pub fn byte_range(header: &str, Size(size): Size) -> Option<Range<u64>> {
    let number = |text: &str| text.parse::<u64>().ok();
    match header.strip_prefix("bytes=")?.split_once('-')? {
        ("", last) => Some(size.saturating_sub(number(last)?)..size),
        (first, "") => Some(number(first)?.min(size)..size),
        (first, last) => {
            let (first, last) = (number(first)?, number(last)?);
            (first <= last).then(|| first.min(size)..last.saturating_add(1).min(size))
        }
    }
}
