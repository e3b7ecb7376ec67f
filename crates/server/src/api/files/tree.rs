//! A job's files as one tree: `inputs/`, and `results/`, in which each task of an array has a folder.

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use dandori_model::files::EntryKind;
use dandori_model::workspace::{FromTo, Item, ItemPage, ListQuery, OnePath, Place};
use dandori_model::{Invalid, Moment, Size, Target};
use dandori_store::{BlobRecord, JobRecord, Reader, StoredResult};

use super::feed::read_manifest;
use super::serve::{self, Member, Members};
use crate::api::extract::{Body, Path, Query};
use crate::api::{App, Caller, workspace};
use crate::failure::{Failure, Result};
use crate::shared::Shared;
use crate::views;

/// The tasks that one page looks at.
const TASKS: u32 = 100;
/// A manifest no larger than this is read in a moment.
const QUICK: Size = Size::kib(512);

/// The inputs, or the results of one task.
struct Set {
    /// The inputs are 0, and each task is one more than its index.
    number: u64,
    folder: String,
    manifest: BlobRecord,
}

/// What is at one path of a job, and beneath it.
struct Branch {
    job: JobRecord,
    target: Target,
    path: Place,
}

impl Branch {
    fn find(shared: &Shared, caller: &Caller, target: Target, path: Place) -> Result<Self> {
        let (job, task) = shared.read_now(|reader| views::find(reader, target))?;
        let target = views::target_of(&job, task);
        caller.may_use(&job)?;
        Ok(Self { job, target, path })
    }

    /// Some of those that it touches, from this number on, and the number of the next if there may be more.
    fn sets(&self, reader: &Reader, from: u64) -> Result<(Vec<Set>, Option<u64>)> {
        let (job, mut names) = (self.job.id, self.path.names());
        let (top, mut sets) = (names.next(), Vec::new());
        if from == 0 && top.is_none_or(|top| top == "inputs") {
            sets.extend(reader.inputs(job)?.map(|manifest| Set {
                number: 0,
                folder: "inputs".into(),
                manifest,
            }));
        }
        if top.is_some_and(|top| top != "results") {
            return Ok((sets, None));
        }
        let has_folders = self.job.is_array && self.target.task.is_none();
        let named = names.next().filter(|_| has_folders).map(|name| name.parse::<Target>().ok());
        let (first, limit) =
            match named.map(|named| named.and_then(|it| it.task)).or(self.target.task.map(Some)) {
                Some(Some(task)) => (task, 1),
                Some(None) => return Ok((sets, None)),
                None => (from.saturating_sub(1).try_into().unwrap_or(u32::MAX), TASKS),
            };
        let mut found = reader.results(job, first, limit)?;
        found.retain(|result| limit > 1 || result.task == first);
        let next = found.get(TASKS as usize - 1).map(|last| u64::from(last.task) + 2);
        sets.extend(found.into_iter().map(|StoredResult { task, manifest }| {
            let folder = format!("results/{}", Target { job, task: Some(task) });
            Set {
                number: u64::from(task) + 1,
                folder: if has_folders { folder } else { "results".into() },
                manifest,
            }
        }));
        Ok((sets, next))
    }

    fn members_of(&self, shared: &Shared, set: &Set) -> Result<Vec<Member>> {
        let modified = self.job.submitted;
        let top = Member {
            path: set.folder.clone(),
            kind: EntryKind::Folder,
            mode: 0o755,
            modified,
            contents: None,
        };
        let mut end = 0;
        let entries =
            read_manifest(shared, &self.job.user, &set.manifest)?.entries.into_iter().map(|entry| {
                let start = end;
                end += entry.size().0;
                Member {
                    path: entry
                        .path
                        .0
                        .split(|&byte| byte == b'/')
                        .fold(set.folder.clone(), |path, name| path + "/" + &legible(name)),
                    contents: matches!(entry.kind, EntryKind::File(_)).then_some((set.manifest.hash, start)),
                    kind: entry.kind,
                    mode: entry.mode,
                    modified: Moment::from_micros(entry.modified / 1000),
                }
            });
        Ok(std::iter::once(top).chain(entries).filter(|it| self.path.rest_of(&it.path).is_some()).collect())
    }

    /// There is at least one.
    fn members(&self, shared: &Shared) -> Result<Members> {
        let (mut members, mut next) = (Members::default(), Some(0));
        while let Some(from) = next {
            let sets;
            (sets, next) = shared.read_now(|reader| self.sets(reader, from))?;
            for set in &sets {
                self.members_of(shared, set)?.into_iter().try_for_each(|member| members.add(member))?;
            }
        }
        if members.list.is_empty() { Err(self.missing()) } else { Ok(members) }
    }

    /// `after` is the number of a set, and how many of its files have been listed.
    fn page(&self, shared: &Shared, query: &ListQuery) -> Result<ItemPage> {
        let read = |after: &str| {
            let (set, listed) = after.split_once('.')?;
            set.parse::<u64>().ok().zip(listed.parse::<usize>().ok())
        };
        let after = query.after.as_deref().map_or(Some((0, 0)), read);
        let (from, listed) =
            after.ok_or_else(|| Invalid("`after` is the `next` of the page before".into()))?;
        let (sets, next) = shared.read_now(|reader| self.sets(reader, from))?;
        let mut items = Vec::new();
        for set in &sets {
            let listed = if set.number == from { listed } else { 0 };
            let rest = |place| Some(format!("{}.{place}", set.number));
            if query.quick && set.manifest.size > QUICK {
                return Ok(ItemPage { items, next: rest(listed) });
            }
            let files = self.members_of(shared, set)?.into_iter().filter(|member| member.contents.is_some());
            for (place, file) in files.enumerate().skip(listed) {
                if items.len() == query.page_size() as usize {
                    return Ok(ItemPage { items, next: rest(place) });
                }
                let (size, Member { path: name, mode, modified, .. }) = (file.size(), file);
                items.push(Item { name, is_folder: false, size, entries: 0, mode, modified, version: None });
            }
        }
        Ok(ItemPage { items, next: next.map(|set| format!("{set}.0")) })
    }

    fn missing(&self) -> Failure {
        let what = if self.path.is_top() { "files".into() } else { format!("{:?}", self.path.as_str()) };
        Failure::new(StatusCode::NOT_FOUND, format!("the server has no {what} of job {}", self.target))
    }
}

/// A name that is not plain text is spelt with `%`, so that it can be typed and stays unlike the others.
fn legible(name: &[u8]) -> String {
    match str::from_utf8(name) {
        Ok(name) if !name.contains(char::is_control) => name.into(),
        _ => name.escape_ascii().to_string().replace('\\', "%"),
    }
}

/// A page of the files at or beneath a path of a job, such as `inputs` or `results`, each with its whole path.
#[utoipa::path(get, path = "/v1/jobs/{id}/tree", operation_id = "list_job_tree", params(("id" = Target, Path), ListQuery), responses((status = OK, body = ItemPage)))]
pub async fn list(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Query(query): Query<ListQuery>,
) -> Result<Json<ItemPage>> {
    let page = move |shared: &Shared| {
        Branch::find(shared, &caller, target, query.path.clone())?.page(shared, &query)
    };
    shared.blocking(page).await.map(Json)
}

/// One of those files. It takes a `Range`.
#[utoipa::path(get, path = "/v1/jobs/{id}/tree/file", operation_id = "get_job_file", params(("id" = Target, Path), OnePath), responses(
    (status = OK, body = [u8], content_type = "application/octet-stream"),
))]
pub async fn file(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Query(OnePath { path }): Query<OnePath>,
    headers: HeaderMap,
) -> Result<Response> {
    let found = shared.blocking(move |shared| {
        let branch = Branch::find(shared, &caller, target, path)?;
        let (sets, _) = shared.read_now(|reader| branch.sets(reader, 0))?;
        let members = branch.members_of(shared, sets.first().ok_or_else(|| branch.missing())?)?;
        Ok((members.into_iter().next().ok_or_else(|| branch.missing())?, branch.job.user))
    });
    let (file, owner) = found.await?;
    serve::file(shared, owner, file, &headers).await
}

/// All at or beneath a path of a job, as a zip file.
#[utoipa::path(get, path = "/v1/jobs/{id}/tree/archive", operation_id = "get_job_archive", params(("id" = Target, Path), OnePath), responses(
    (status = OK, body = [u8], content_type = "application/zip"),
))]
pub async fn archive(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Query(OnePath { path }): Query<OnePath>,
) -> Result<Response> {
    let name = if path.is_top() { format!("job-{target}") } else { format!("job-{target}-{}", path.name()) };
    let found = shared.blocking(move |shared| {
        let (above, branch) = (path.parent(), Branch::find(shared, &caller, target, path)?);
        let mut members = branch.members(shared)?;
        members.list.iter_mut().for_each(|it| it.path = above.rest_of(&it.path).unwrap_or_default().into());
        Ok((members, branch.job.user))
    });
    let (members, owner) = found.await?;
    serve::archive(shared, owner, &name, members).await
}

/// Copies a file or folder of a job to a new path in the caller's workspace. Links are left out.
#[utoipa::path(post, path = "/v1/jobs/{id}/tree/copies", operation_id = "copy_job_files", params(("id" = Target, Path)), request_body = FromTo, responses((status = OK, body = Item)))]
pub async fn copy(
    State(shared): App,
    caller: Caller,
    Path(target): Path<Target>,
    Body(FromTo { from, to }): Body<FromTo>,
) -> Result<Json<Item>> {
    let (asker, top) = (caller.clone(), to.clone());
    let found = shared.blocking(move |shared| {
        let branch = Branch::find(shared, &asker, target, from)?;
        let placed = |it: Member| Ok((top.join(branch.path.rest_of(&it.path).unwrap_or_default())?, it));
        let members = branch.members(shared)?.list.into_iter().map(placed).collect::<Result<_>>()?;
        Ok((members, branch.job.user))
    });
    let (members, owner) = found.await?;
    workspace::copy(shared, caller, owner, to, members).await.map(Json)
}
