//! Named data sets, and objects in S3, as the inputs of jobs.

mod objects;
mod reading;
mod sets;

use std::sync::Arc;

use axum::http::StatusCode;
use dandori_model::data::{ATTACHMENTS, Attachment, DataSet, Source};
use dandori_model::files::{CONTENTS, Hash};
use dandori_model::policy::Definition;
use dandori_model::swarm::Content;
use dandori_model::{Invalid, JobId, Launch, Size, check_word};
use dandori_store::Reader;

pub use self::reading::program_of;
use super::routing::routes;
use super::{Caller, Routes};
use crate::driver::Core;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(sets::list))
        .routes(routes!(sets::show, sets::put, sets::remove))
        .routes(routes!(sets::plan))
        .routes(routes!(reading::begin))
        .routes(routes!(reading::manifest))
        .routes(routes!(reading::contents))
        .routes(routes!(objects::signed_url))
        .routes(routes!(objects::contents))
}

/// Tells what a caller may read.
pub struct Rights<'a> {
    caller: &'a Caller,
    /// That name the caller as a member, or name nobody and so are open to all.
    projects: Vec<String>,
}

impl<'a> Rights<'a> {
    pub fn of(reader: &Reader, caller: &'a Caller) -> Result<Self> {
        let own = |definition| match definition {
            Definition::Project(it) if it.users.is_empty() || it.users.contains(&caller.user) => {
                Some(it.name)
            }
            _ => None,
        };
        Ok(Self { caller, projects: reader.definitions()?.into_iter().filter_map(own).collect() })
    }

    pub fn cover(&self, set: &DataSet) -> bool {
        self.caller.is_admin || self.are_given(set)
    }

    /// As [`Self::cover`], but not by being an admin.
    fn are_given(&self, DataSet { owner, readers, .. }: &DataSet) -> bool {
        readers.everyone
            || *owner == self.caller.user
            || readers.users.contains(&self.caller.user)
            || self.projects.iter().any(|project| readers.projects.contains(project))
    }

    /// One with these contents, under any name.
    pub fn find(&self, reader: &Reader, version: Hash) -> Result<Option<DataSet>> {
        Ok(reader.data_sets_with(version)?.into_iter().find(|set| self.cover(set)))
    }
}

fn known(reader: &Reader, name: &str) -> Result<DataSet> {
    check_word(name)?;
    reader.data_set(name)?.ok_or_else(|| {
        let message =
            format!("there is no data set {name}; `dandori data list` lists those that you may read");
        Failure::new(StatusCode::NOT_FOUND, message)
    })
}

fn readable(reader: &Reader, caller: &Caller, name: &str) -> Result<DataSet> {
    let set = known(reader, name)?;
    if !Rights::of(reader, caller)?.are_given(&set) {
        if !caller.is_admin {
            let (user, owner) = (&caller.user, &set.owner);
            return Err(caller.refuse(&format!(
                "{user} may not read the data set {name}; {owner} can allow it with `dandori data share {name}`"
            )));
        }
        caller.note_read(&format!("the data set {name} of {}", set.owner));
    }
    Ok(set)
}

/// Finds what a job's sources are now, in place of anything that the submission says of that.
pub async fn resolve(shared: &Arc<Shared>, caller: &Caller, launch: &mut Launch) -> Result<()> {
    let Some(staging) = &mut launch.staging else { return Ok(()) };
    staging.attached.clear();
    if staging.sources.is_empty() {
        return Ok(());
    }
    let (caller, sources) = (caller.clone(), staging.sources.clone());
    let attached = shared.blocking(move |shared| {
        let mut attached = Vec::new();
        for (text, source) in sources.iter().filter_map(|text| Some((text, Source::parse(text)?))) {
            match source? {
                Source::Data(name) => {
                    let DataSet { size, version, .. } =
                        shared.read_now(|reader| readable(reader, &caller, name))?;
                    let content = Content::Manifest(version);
                    attached.push(Attachment { source: text.clone(), path: name.into(), size, content });
                }
                Source::Object { bucket, key } => {
                    attached.extend(objects::find(shared, &caller, bucket, key)?)
                }
            }
            if attached.len() > ATTACHMENTS {
                let limit = format!("the limit of {ATTACHMENTS} data sets and objects");
                return Err(Invalid(format!(
                    "{text} takes the job past {limit}; name fewer, or pack them with tar"
                ))
                .into());
            }
        }
        Ok(attached)
    });
    staging.attached = attached.await?;
    match staging.attached.iter().fold(Size::ZERO, |sum, it| sum + it.size) {
        size if size > CONTENTS => {
            Err(Invalid(format!("the inputs take {size}, and the limit is {CONTENTS}")).into())
        }
        _ => Ok(()),
    }
}

/// Ties a new job's data sets to it, in the commit that adds the job.
pub fn attach(core: &mut Core, caller: &Caller, job: JobId, launch: &Launch) -> Result<()> {
    let attached = launch.staging.iter().flat_map(|staging| &staging.attached);
    let versions = attached
        .filter_map(|it| if let Content::Manifest(hash) = it.content { Some((it, hash)) } else { None });
    // All are checked first, since a refusal must leave nothing behind for the next job to have this id.
    let mut held = Vec::new();
    for (attachment, version) in versions {
        let set = readable(&core.store, caller, &attachment.path.lossy())?;
        if set.version != version {
            let message = format!("the data set {} was replaced during the submit; submit again", set.name);
            return Err(Failure::new(StatusCode::CONFLICT, message));
        }
        held.push(set);
    }
    Ok((0..)
        .zip(held)
        .try_for_each(|(place, set)| core.store.hold_data(job, place, &set.owner, set.version))?)
}
