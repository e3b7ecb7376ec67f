//! Uploading a file, and copying those of a job.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::{Extension, Json};
use dandori_model::Size;
use dandori_model::files::{EntryKind, PIECE};
use dandori_model::workspace::{Item, Place, UploadQuery};
use tokio::time::Instant;

use super::change::add_folder;
use super::intake::{Drafts, Intake, LONGEST_UPLOAD, Landing};
use super::quota::Claim;
use super::{destination, existing, taken};
use crate::api::drain::Unread;
use crate::api::extract::Query;
use crate::api::files::feed::{Chunks, Feed};
use crate::api::files::serve::Member;
use crate::api::files::upload::gather;
use crate::api::{App, Caller};
use crate::failure::{Failure, Result};
use crate::shared::Shared;

/// The files of a copy that share a commit.
const BATCH: usize = 100;

/// Stores a file in the caller's workspace, and makes its folders. The answer comes once it is on disk, and until
/// then the old file stays as it is. 413 means that it is over the quota, and 507 that the disk is full.
#[utoipa::path(
    put,
    path = "/v1/workspace/file",
    operation_id = "put_file",
    params(UploadQuery),
    request_body(content = [u8], content_type = "application/octet-stream"),
    responses((status = OK, body = Item)),
)]
pub async fn upload(
    State(shared): App,
    caller: Caller,
    Query(wish): Query<UploadQuery>,
    headers: HeaderMap,
    Extension(body): Extension<Unread>,
) -> Result<Json<Item>> {
    let announced =
        headers.get(header::CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok()).map(Size);
    let claim = shared.transfers.claims.begin(&caller.user)?;
    let mut upload = Upload { shared: Arc::clone(&shared), caller, wish, announced, claim };
    let size = announced.unwrap_or_default();
    upload.make_room(size)?;
    shared.blocking(move |shared| Ok(shared.blobs.check_room(size)?)).await?;
    let stored = to_the_end(async move {
        let (mut drafts, mut has_more) = (Drafts::default(), true);
        let outcome = upload.receive(&body, &mut drafts, &mut has_more).await;
        if outcome.is_err() {
            drafts.give_up(&shared).await;
            // The sender reads the reason only when it has sent all, however long that takes.
            while has_more && announced.is_some() {
                has_more = gather(&body, &mut Vec::new(), Size::kib(256), deadline()).await.unwrap_or(false);
            }
        }
        outcome
    });
    stored.await.map(Json)
}

/// Goes on if the caller hangs up, so that what was begun is cleared away.
async fn to_the_end(work: impl Future<Output = Result<Item>> + Send + 'static) -> Result<Item> {
    tokio::spawn(work).await.unwrap_or_else(|_| Err(Failure::stopping()))
}

fn deadline() -> Instant {
    Instant::now() + LONGEST_UPLOAD.into()
}

struct Upload {
    shared: Arc<Shared>,
    caller: Caller,
    wish: UploadQuery,
    announced: Option<Size>,
    claim: Claim,
}

impl Upload {
    fn make_room(&mut self, size: Size) -> Result<()> {
        let (user, usual) = (&self.caller.user, self.shared.settings.workspace_quota);
        let (landing, quota) = self.shared.read_now(|reader| {
            Ok((Landing::find(reader, user, &self.wish, size)?, reader.quota(user, usual)?))
        })?;
        self.claim.raise(quota, landing.grows_by, landing.entries)
    }

    /// `has_more` is left true if the body can still be read.
    async fn receive(mut self, body: &Unread, drafts: &mut Drafts, has_more: &mut bool) -> Result<Item> {
        let (mut intake, mut bytes, deadline) = (Intake::default(), Vec::new(), deadline());
        while *has_more || !bytes.is_empty() {
            if std::mem::take(has_more) {
                *has_more = gather(body, &mut bytes, PIECE, deadline).await?;
            }
            let rest = bytes.split_off(bytes.len().min(PIECE.as_usize()));
            if self.announced.is_none() {
                self.make_room(intake.size + Size::of(&bytes))?;
            }
            intake.write(&self.shared, drafts, std::mem::replace(&mut bytes, rest)).await?;
        }
        if self.announced.is_some_and(|size| size != intake.size) {
            return Err(Failure::new(StatusCode::BAD_REQUEST, "the upload broke off; send it again"));
        }
        let Self { shared, caller, wish, claim, .. } = self;
        let usual = shared.settings.workspace_quota;
        let stored = shared.driver.change(move |core| {
            drop(claim);
            caller.confirm(&core.store)?;
            intake.commit(core, &caller.user, usual, &wish)
        });
        let (file, has_freed) = stored.await?;
        if has_freed {
            shared.transfers.sweep_soon();
        }
        Ok(file)
    }
}

/// Copies files of `owner` to their places, which are `to` or lie beneath it. If it fails part of the way, the
/// files that are there are whole.
pub async fn copy(
    shared: Arc<Shared>,
    caller: Caller,
    owner: String,
    to: Place,
    members: Vec<(Place, Member)>,
) -> Result<Item> {
    let (user, usual) = (caller.user.clone(), shared.settings.workspace_quota);
    let mut claim = shared.transfers.claims.begin(&user)?;
    shared.read_now(|reader| match destination(reader, &user, &to)? {
        (Some(_), _) => Err(taken(&to)),
        (None, entries) => {
            let size = members.iter().fold(Size::ZERO, |sum, (_, member)| sum + member.size());
            claim.raise(reader.quota(&user, usual)?, size, entries - 1 + members.len() as u64)
        }
    })?;
    to_the_end(async move {
        let mut copier = Copier { is_own: owner == user, shared, caller, drafts: Drafts::default() };
        let outcome = copier.copy_all(Feed::new(owner), members).await;
        drop(claim);
        if outcome.is_err() {
            copier.drafts.give_up(&copier.shared).await;
        }
        copier.shared.transfers.sweep_soon();
        outcome.and_then(|()| copier.shared.read_now(|reader| Ok(existing(reader, &user, &to)?.item)))
    })
    .await
}

struct Copier {
    shared: Arc<Shared>,
    caller: Caller,
    /// The pieces are the caller's, so one that holds only part of one file need not be copied.
    is_own: bool,
    drafts: Drafts,
}

impl Copier {
    async fn copy_all(&mut self, mut feed: Feed, members: Vec<(Place, Member)>) -> Result<()> {
        let mut batch = Vec::new();
        for (path, member) in members {
            let wish = UploadQuery { path, is_new: true, version: None, mode: Some(member.mode) };
            let mut intake = None;
            match member.kind {
                EntryKind::Link(_) => continue,
                EntryKind::Folder => {}
                EntryKind::File(_) => {
                    feed = self.take_in(feed, member, intake.insert(Intake::default())).await?
                }
            }
            batch.push((wish, intake));
            if batch.len() == BATCH {
                self.commit(std::mem::take(&mut batch)).await?;
            }
        }
        self.commit(batch).await
    }

    async fn take_in(&mut self, mut feed: Feed, file: Member, intake: &mut Intake) -> Result<Feed> {
        let (Size(size), file, is_own) = (file.size(), Arc::new(file), self.is_own);
        for start in (0..size).step_by(PIECE.as_usize()) {
            let file = Arc::clone(&file);
            let read = self.shared.blocking(move |shared| {
                file.select(shared, &mut feed, start..size.min(start + PIECE.0))?;
                let (known, mut bytes) = (feed.whole_piece().filter(|_| is_own), Vec::new());
                while known.is_none()
                    && let chunk = feed.next_chunk(shared)?
                    && !chunk.is_empty()
                {
                    bytes.extend(chunk);
                }
                Ok((feed, known, bytes))
            });
            let (known, bytes);
            (feed, known, bytes) = read.await?;
            match known {
                Some(piece) => intake.reuse(piece),
                None => intake.write(&self.shared, &mut self.drafts, bytes).await?,
            }
        }
        Ok(feed)
    }

    /// A folder has no intake.
    async fn commit(&self, batch: Vec<(UploadQuery, Option<Intake>)>) -> Result<()> {
        let (caller, usual) = (self.caller.clone(), self.shared.settings.workspace_quota);
        let committed = self.shared.driver.change(move |core| {
            caller.confirm(&core.store)?;
            batch.into_iter().try_for_each(|(wish, intake)| match intake {
                Some(intake) => intake.commit(core, &caller.user, usual, &wish).map(drop),
                None => add_folder(core, &caller.user, usual, &wish.path),
            })
        });
        committed.await
    }
}
