//! One file, or an archive of many, as a download that no browser runs.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use axum::http::{HeaderMap, HeaderName, StatusCode, header};
use axum::response::{IntoResponse, Response};
use dandori_model::files::{ENTRIES, EntryKind, Hash};
use dandori_model::workspace::{byte_range, picture_type};
use dandori_model::{Invalid, Moment, Size};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use zip::result::ZipResult;
use zip::write::{SimpleFileOptions, StreamWriter};
use zip::{CompressionMethod, DateTime, ZipWriter};

use super::feed::{CHUNK, Chunks, Feed, body_of};
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// Of all the paths that are gathered for one request.
const PATHS: Size = Size::mib(32);
/// A file of this size may pass 4G once it is packed, which only zip64 can say.
const LARGE: Size = Size::mib(2048);

/// A file, folder or link of a workspace or of a job.
pub struct Member {
    pub path: String,
    pub kind: EntryKind,
    pub mode: u32,
    pub modified: Moment,
    /// For a file: the manifest that has its bytes, and where in those contents they start.
    pub contents: Option<(Hash, u64)>,
}

impl Member {
    pub fn size(&self) -> Size {
        self.kind.size()
    }

    /// Turns the feed to this part of its bytes.
    pub fn select(&self, shared: &Shared, feed: &mut Feed, part: Range<u64>) -> Result<()> {
        let Some((manifest, start)) = self.contents else { return Ok(()) };
        feed.select(shared, manifest, start + part.start..start + part.end)
    }
}

/// A list of them that cannot outgrow the server's memory.
#[derive(Default)]
pub struct Members {
    pub list: Vec<Member>,
    paths: Size,
}

impl Members {
    pub fn add(&mut self, member: Member) -> Result<()> {
        self.paths = self.paths + Size::of(member.path.as_bytes());
        if self.list.len() == ENTRIES || self.paths > PATHS {
            let limit = format!("{ENTRIES} files and folders, or {PATHS} of paths");
            return Err(Invalid(format!("that is over the limit of {limit}; take a part at a time")).into());
        }
        self.list.push(member);
        Ok(())
    }
}

fn attachment(name: &str, kind: &str) -> [(HeaderName, String); 4] {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_.".contains(letter);
    let escape = |byte: u8| match char::from(byte) {
        letter if is_plain(letter) => letter.to_string(),
        _ => format!("%{byte:02X}"),
    };
    let (plain, exact) =
        (name.replace(|it| !is_plain(it), "_"), name.bytes().map(escape).collect::<String>());
    [
        (header::CONTENT_TYPE, kind.into()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{plain}\"; filename*=UTF-8''{exact}")),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'; style-src 'unsafe-inline'".into()),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ]
}

/// All of it, or the range that the request asks for.
pub async fn file(shared: Arc<Shared>, owner: String, file: Member, request: &HeaderMap) -> Result<Response> {
    let tag = match file.contents {
        Some((manifest, 0)) => format!("\"{manifest}\""),
        Some((manifest, start)) => format!("\"{manifest}-{start}\""),
        None => {
            return Err(Invalid(format!("{:?} is not a file; ask for it as an archive", file.path)).into());
        }
    };
    let (size, name) = (file.size(), file.path.rsplit('/').next().unwrap_or_default());
    let is_same = request.get(header::IF_RANGE).is_none_or(|known| *known == tag);
    let asked =
        request.get(header::RANGE).filter(|_| is_same).and_then(|it| byte_range(it.to_str().ok()?, size));
    if asked.as_ref().is_some_and(Range::is_empty) {
        let failure =
            Failure::new(StatusCode::RANGE_NOT_SATISFIABLE, "the range starts past the end of the file");
        return Ok(([(header::CONTENT_RANGE, format!("bytes */{}", size.0))], failure).into_response());
    }
    let status = if asked.is_some() { StatusCode::PARTIAL_CONTENT } else { StatusCode::OK };
    let told = asked
        .as_ref()
        .map(|it| [(header::CONTENT_RANGE, format!("bytes {}-{}/{}", it.start, it.end - 1, size.0))]);
    let range = asked.unwrap_or(0..size.0);
    let length = (range.end - range.start).to_string();
    let facts =
        [(header::CONTENT_LENGTH, length), (header::ACCEPT_RANGES, "bytes".into()), (header::ETAG, tag)];
    let headers = attachment(name, picture_type(name).unwrap_or("application/octet-stream"));
    let mut feed = Feed::new(owner);
    let feed = shared.blocking(move |shared| file.select(shared, &mut feed, range).map(|()| feed)).await?;
    Ok((status, headers, facts, told, body_of(shared, feed).await?).into_response())
}

/// A zip file, which is made as it is sent.
pub async fn archive(shared: Arc<Shared>, owner: String, name: &str, members: Members) -> Result<Response> {
    let written = Written::default();
    let zip = Some(ZipWriter::new_stream(written.clone()));
    let archive = Archive { zip, written, rest: members.list.into_iter(), feed: Feed::new(owner) };
    Ok((attachment(&format!("{name}.zip"), "application/zip"), body_of(shared, archive).await?)
        .into_response())
}

/// What has been packed and not yet sent.
#[derive(Clone, Default)]
struct Written(Arc<Mutex<Vec<u8>>>);

impl Written {
    fn with<T>(&self, change: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        change(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Write for Written {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.with(|written| written.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

type Zip = ZipWriter<StreamWriter<Written>>;

struct Archive {
    /// Until it is finished.
    zip: Option<Zip>,
    written: Written,
    rest: std::vec::IntoIter<Member>,
    feed: Feed,
}

impl Chunks for Archive {
    fn next_chunk(&mut self, shared: &Shared) -> Result<Vec<u8>> {
        while self.written.with(|written| Size::of(written)) < CHUNK {
            let Some(zip) = &mut self.zip else { break };
            let chunk = self.feed.next_chunk(shared)?;
            let step = if !chunk.is_empty() {
                zip.write_all(&chunk).map_err(Into::into)
            } else if let Some(member) = self.rest.next() {
                member.select(shared, &mut self.feed, 0..member.size().0)?;
                begin(zip, &member)
            } else {
                self.zip.take().map(Zip::finish).transpose().map(drop)
            };
            step.map_err(|error| {
                Failure::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot make the archive: {error}"))
            })?;
        }
        Ok(self.written.with(std::mem::take))
    }
}

fn begin(zip: &mut Zip, member: &Member) -> ZipResult<()> {
    // Windows would take it for the end of a folder's name.
    let path = member.path.replace('\\', "%5C");
    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::Stored)
        .unix_permissions(member.mode)
        .last_modified_time(local_time(member.modified).unwrap_or_default());
    match &member.kind {
        EntryKind::Folder => zip.add_directory(path, options),
        EntryKind::Link(target) => zip.add_symlink(path, target, options),
        EntryKind::File(size) => {
            let packed = options.compression_method(CompressionMethod::Deflated).compression_level(Some(1));
            zip.start_file(path, packed.large_file(*size >= LARGE))
        }
    }
}

/// The format knows no zones, and no year before 1980.
fn local_time(moment: Moment) -> Option<DateTime> {
    let at = Timestamp::from(moment).to_zoned_datetime(TimeZone::system());
    let [month, day, hour, minute, second] =
        [at.month(), at.day(), at.hour(), at.minute(), at.second()].map(|part| part as u8);
    DateTime::from_date_and_time(at.year().try_into().ok()?, month, day, hour, minute, second).ok()
}
