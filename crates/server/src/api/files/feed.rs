//! Reading blobs, a chunk at a time. No thread waits for a slow receiver.

use std::collections::VecDeque;
use std::io::{self, Cursor, Read, Take};
use std::ops::Range;
use std::sync::Arc;

use axum::body::Body;
use axum::http::StatusCode;
use blake3::Hasher;
use dandori_model::Size;
use dandori_model::files::{Hash, Manifest, Piece};
use dandori_store::{BlobRecord, Whereat};

use super::hash_of_manifest;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// What is read from the disk at a time.
pub const CHUNK: Size = Size::kib(256);

pub fn damaged() -> Failure {
    let message =
        "the server's copy of these files is missing or damaged; upload them, or submit the job, again";
    Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
}

fn unreadable(error: io::Error) -> Failure {
    Failure::new(StatusCode::SERVICE_UNAVAILABLE, format!("the server cannot read a stored file: {error}"))
}

/// So that the next upload of the same bytes is not skipped.
fn mark_damaged(shared: &Shared, owner: &str, blob: &BlobRecord) -> Failure {
    if let Whereat::File(name) = blob.whereat.clone() {
        log::error!("the stored file {} of {owner} is missing or damaged", blob.hash);
        let (owner, hash) = (owner.to_owned(), blob.hash);
        drop(shared.driver.change(move |core| Ok(core.store.mark_damaged(&owner, hash, &name)?)));
        shared.signals.replicas.notify_one();
    }
    damaged()
}

pub fn find(shared: &Shared, owner: &str, hash: Hash) -> Result<BlobRecord> {
    let gone =
        || Failure::new(StatusCode::GONE, "the files were deleted or replaced while they were being read");
    shared.read_now(|reader| reader.blob(owner, hash)?.ok_or_else(gone))
}

type Source = Take<Box<dyn Read + Send>>;

fn open(shared: &Shared, owner: &str, blob: &BlobRecord) -> Result<Source> {
    let source = match &blob.whereat {
        Whereat::Database(bytes) => Some(Box::new(Cursor::new(bytes.clone())) as _),
        Whereat::File(name) => shared.blobs.open(name, blob.size)?,
    };
    source.map(|source| source.take(blob.size.0)).ok_or_else(|| mark_damaged(shared, owner, blob))
}

pub fn verify(shared: &Shared, owner: &str, blob: &BlobRecord, mut hasher: Hasher) -> Result<()> {
    hasher.update_reader(open(shared, owner, blob)?).map_err(unreadable)?;
    if hasher.finalize() == blob.hash.0 { Ok(()) } else { Err(mark_damaged(shared, owner, blob)) }
}

pub fn read_manifest(shared: &Shared, owner: &str, blob: &BlobRecord) -> Result<Manifest> {
    let mut json = Vec::new();
    open(shared, owner, blob)?.read_to_end(&mut json).map_err(unreadable)?;
    let manifest = serde_json::from_slice(&json).ok().filter(|_| hash_of_manifest(&json) == blob.hash);
    manifest.ok_or_else(|| mark_damaged(shared, owner, blob))
}

enum Part {
    Of(Piece, Range<u64>),
    Inline(Vec<u8>),
}

/// Where the contents of a manifest are.
struct Layout {
    manifest: Hash,
    /// Each with the place of its first byte.
    pieces: Vec<(u64, Piece)>,
    inline: Option<Vec<u8>>,
}

impl Layout {
    fn load(shared: &Shared, owner: &str, manifest: Hash) -> Result<Self> {
        let Manifest { pieces, inline, .. } = read_manifest(shared, owner, &find(shared, owner, manifest)?)?;
        let place = |end: &mut u64, piece: Piece| Some((std::mem::replace(end, *end + piece.size.0), piece));
        Ok(Self {
            manifest,
            pieces: pieces.into_iter().scan(0, place).collect(),
            inline: inline.map(|it| it.0),
        })
    }

    fn parts(&self, Range { start, end }: Range<u64>) -> VecDeque<Part> {
        if let Some(inline) = &self.inline {
            return [Part::Inline(inline.get(start as usize..end as usize).unwrap_or_default().into())]
                .into();
        }
        let first = self.pieces.partition_point(|(at, piece)| at + piece.size.0 <= start);
        let touched = self.pieces[first..].iter().take_while(|(at, _)| *at < end);
        touched
            .map(|&(at, piece)| Part::Of(piece, start.saturating_sub(at)..piece.size.0.min(end - at)))
            .collect()
    }
}

/// A piece that is being read. It stays open, since the next file is often in it too.
struct Opened {
    blob: BlobRecord,
    source: Source,
    hasher: Option<Hasher>,
}

impl Opened {
    fn position(&self) -> u64 {
        self.blob.size.0 - self.source.limit()
    }

    /// Up to a chunk of what comes before `end`. `None` if the piece is damaged.
    fn read_towards(&mut self, end: u64) -> Result<Option<Vec<u8>>> {
        let wanted = CHUNK.0.min(end - self.position());
        let mut chunk = Vec::with_capacity(wanted as usize);
        (&mut self.source).take(wanted).read_to_end(&mut chunk).map_err(unreadable)?;
        let hasher = self.hasher.as_mut().map(|hasher| hasher.update(&chunk));
        let is_changed =
            self.source.limit() == 0 && hasher.is_some_and(|it| it.finalize() != self.blob.hash.0);
        Ok((chunk.len() as u64 == wanted && !is_changed).then_some(chunk))
    }
}

/// Parts of one user's blobs, one after another.
pub struct Feed {
    owner: String,
    parts: VecDeque<Part>,
    layout: Option<Layout>,
    opened: Option<Opened>,
}

impl Feed {
    pub fn new(owner: String) -> Self {
        Self { owner, parts: VecDeque::new(), layout: None, opened: None }
    }

    /// For a receiver that checks their hashes itself.
    pub fn of_pieces(owner: String, pieces: Vec<Piece>) -> Self {
        Self {
            parts: pieces.into_iter().map(|piece| Part::Of(piece, 0..piece.size.0)).collect(),
            ..Self::new(owner)
        }
    }

    /// Turns to this stretch of a manifest's contents. A piece that is read to its end is checked.
    pub fn select(&mut self, shared: &Shared, manifest: Hash, stretch: Range<u64>) -> Result<()> {
        let layout = match self.layout.take().filter(|layout| layout.manifest == manifest) {
            Some(layout) => layout,
            None => Layout::load(shared, &self.owner, manifest)?,
        };
        self.parts = self.layout.insert(layout).parts(stretch);
        Ok(())
    }

    /// If what is selected is exactly one piece.
    pub fn whole_piece(&self) -> Option<Piece> {
        match self.parts.front().filter(|_| self.parts.len() == 1)? {
            Part::Of(piece, range) if *range == (0..piece.size.0) => Some(*piece),
            _ => None,
        }
    }

    /// A chunk from the start of the range.
    fn read(&mut self, shared: &Shared, piece: Piece, range: Range<u64>) -> Result<Vec<u8>> {
        let opened = match self.opened.take() {
            Some(opened) if opened.blob.hash == piece.hash && opened.position() <= range.start => opened,
            _ => {
                let blob = find(shared, &self.owner, piece.hash)?;
                if blob.size != piece.size {
                    return Err(damaged());
                }
                let hasher = self.layout.is_some().then(Hasher::new);
                Opened { source: open(shared, &self.owner, &blob)?, blob, hasher }
            }
        };
        let opened = self.opened.insert(opened);
        loop {
            let is_there = opened.position() == range.start;
            match opened.read_towards(if is_there { range.end } else { range.start })? {
                None => return Err(mark_damaged(shared, &self.owner, &opened.blob)),
                Some(chunk) if is_there => return Ok(chunk),
                Some(_) => {}
            }
        }
    }
}

pub trait Chunks: Send + Sized + 'static {
    /// Empty at the end.
    fn next_chunk(&mut self, shared: &Shared) -> Result<Vec<u8>>;
}

impl Chunks for Feed {
    fn next_chunk(&mut self, shared: &Shared) -> Result<Vec<u8>> {
        loop {
            match self.parts.pop_front() {
                None => return Ok(Vec::new()),
                Some(Part::Inline(bytes)) => return Ok(bytes),
                Some(Part::Of(_, range)) if range.is_empty() => {}
                Some(Part::Of(piece, range)) => {
                    let chunk = self.read(shared, piece, range.clone())?;
                    self.parts.push_front(Part::Of(piece, range.start + chunk.len() as u64..range.end));
                    return Ok(chunk);
                }
            }
        }
    }
}

async fn advance<C: Chunks>(shared: &Arc<Shared>, mut chunks: C) -> Result<(Vec<u8>, C)> {
    shared.blocking(move |shared| chunks.next_chunk(shared).map(|chunk| (chunk, chunks))).await
}

/// The first chunk is read before the answer begins, so that a failure can still be told.
pub async fn body_of(shared: Arc<Shared>, chunks: impl Chunks) -> Result<Body> {
    let (first, chunks) = advance(&shared, chunks).await?;
    Ok(Body::from_stream(futures_util::stream::try_unfold((Some(first), chunks), move |(first, chunks)| {
        let shared = Arc::clone(&shared);
        async move {
            let (chunk, chunks) = match first {
                Some(first) => (first, chunks),
                None => {
                    advance(&shared, chunks).await.map_err(|failure| io::Error::other(failure.message))?
                }
            };
            io::Result::Ok((!chunk.is_empty()).then_some((chunk, (None, chunks))))
        }
    })))
}
