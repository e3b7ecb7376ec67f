//! The listing behind Slurm's commands. What has not ended comes from the engine; a listing that reaches into the
//! past comes from one snapshot of the database, and asks the engine only why tasks wait.

mod page;
mod rows;

use std::collections::BTreeSet;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use dandori_model::slurm::Batch;
use dandori_model::slurm::listing::{Extra, ListedDetails, ListedJob, Listing, ListingQuery, MOST_NAMES};
use dandori_model::{self as model, Invalid, Moment, Program, Target, limits};
use dandori_store::Reader;

use self::page::Page;
use super::extract::Body;
use super::{App, Caller};
use crate::driver::now;
use crate::engine::Engine;
use crate::failure::Result;
use crate::shared::Shared;

/// How many jobs deep into the queue expected starts are worked out.
const DEPTH: usize = 3000;

/// One page of jobs in order of id, with a row for each task, and one for all of an array that has yet to start.
#[utoipa::path(post, path = "/v1/listings", request_body = ListingQuery, responses((status = OK, body = Listing)))]
pub async fn list(
    State(shared): App,
    caller: Caller,
    Body(mut query): Body<ListingQuery>,
) -> Result<Json<Listing>> {
    check(&query)?;
    if query.mine {
        query.users.insert(caller.user.clone());
    }
    let (wants, users) = (query.wants.clone(), query.users.clone());
    let (wants_reasons, wants_details) = (wants.contains(&Extra::Reasons), wants.contains(&Extra::Details));
    let wants_script = wants.contains(&Extra::Script) && query.ids.len() == 1;
    let since = query.ended_since;
    let mut page = Page::new(query, caller.clone());
    let mut listing = if let Some(since) = since {
        let mut listing = shared.read(move |reader| page.fill_from_store(reader, since)).await?;
        if wants_reasons && listing.jobs.iter().any(has_queued) {
            let explained = shared.driver.look(|core| {
                add_reasons(&core.engine, core.now, &mut listing.jobs);
                listing
            });
            listing = explained.await?;
        }
        listing
    } else {
        if page.may_name_raw_ids() {
            page = shared.read(move |reader| page.resolve_ids(reader).map(|()| page)).await?;
        }
        let listing = shared.driver.look(move |core| {
            let mut listing = page.fill_from_engine(&core.engine);
            if wants_reasons {
                add_reasons(&core.engine, core.now, &mut listing.jobs);
            }
            listing
        });
        listing.await?
    };
    if wants.contains(&Extra::ExpectedStarts) {
        add_expected_starts(&shared, &mut listing.jobs).await?;
    }
    if listing.jobs.is_empty() {
        let others = users.into_iter().filter(|user| *user != caller.user).collect::<Vec<_>>();
        if !others.is_empty() {
            listing.unknown_users = shared.read(|reader| unknown(reader, others)).await?;
        }
    } else if wants_details {
        let detailed = move |reader: &Reader| {
            add_details(reader, &caller, &mut listing.jobs, wants_script).map(|()| listing)
        };
        listing = shared.read(detailed).await?;
    }
    Ok(Json(listing))
}

fn check(query: &ListingQuery) -> std::result::Result<(), Invalid> {
    let lists = [&query.users, &query.names, &query.queues, &query.projects];
    if lists.iter().any(|list| list.len() > MOST_NAMES) {
        return Err(Invalid(format!("a listing takes at most {MOST_NAMES} names of a kind; make several")));
    }
    if lists.into_iter().flatten().any(|name| name.contains('\0')) {
        return Err(Invalid("no name holds a NUL byte".into()));
    }
    Ok(())
}

fn unknown(reader: &Reader, users: Vec<String>) -> Result<Vec<String>> {
    let mut unknown = Vec::new();
    for user in users {
        if reader.user(&user)?.is_none() {
            unknown.push(user);
        }
    }
    Ok(unknown)
}

fn has_queued(job: &ListedJob) -> bool {
    job.rows.iter().any(|row| row.state == model::State::Queued)
}

fn add_reasons(engine: &Engine, now: Moment, jobs: &mut [ListedJob]) {
    for job in jobs.iter_mut().filter(|job| has_queued(job)) {
        let wait = engine.wait_of(now, job.id);
        for row in job.rows.iter_mut().filter(|row| row.state == model::State::Queued) {
            row.waiting.clone_from(&wait);
        }
    }
}

async fn add_expected_starts(shared: &Arc<Shared>, jobs: &mut [ListedJob]) -> Result<()> {
    let (targets, rows): (Vec<_>, Vec<_>) = (jobs.iter_mut())
        .flat_map(|ListedJob { id, rows, .. }| rows.iter_mut().map(|row| (*id, row)))
        .filter(|(_, row)| row.state == model::State::Queued)
        .map(|(job, row)| (Target { job, task: row.tasks.as_ref().and_then(|tasks| tasks.first()) }, row))
        .unzip();
    if targets.is_empty() {
        return Ok(());
    }
    let (explanations, outlook) =
        shared.driver.look(move |core| core.engine.explain(core.now, &targets, DEPTH)).await?;
    let starts = shared.blocking(|_| Ok(outlook.answers(now()))).await?;
    for (row, explanation) in rows.into_iter().zip(explanations) {
        row.started = explanation.question.and_then(|question| starts.get(&question)).copied();
    }
    Ok(())
}

/// Completes what the page took from each job's record.
fn add_details(reader: &Reader, caller: &Caller, jobs: &mut Vec<ListedJob>, with_script: bool) -> Result<()> {
    let (mut owners, mut purged) = (BTreeSet::new(), BTreeSet::new());
    for job in jobs.iter_mut() {
        let spec = match reader.spec(job.id) {
            Err(_) if reader.job_name(job.id)?.is_none() => {
                purged.insert(job.id);
                continue;
            }
            spec => spec?,
        };
        let (launch, is_array) = (spec.launch, job.rows.iter().any(|row| row.tasks.is_some()));
        let indices = (is_array && launch.slurm.is_some()).then_some(spec.indices);
        // Only a job that the caller may see all of has details by now.
        let Some(details) = job.details.take() else {
            let batch = launch.slurm.map(|batch| {
                let Batch { tasks, tasks_per_node, cpus_per_task, memory_per_cpu, .. } = *batch;
                Box::new(Batch { tasks, tasks_per_node, cpus_per_task, memory_per_cpu, ..Batch::default() })
            });
            job.details = Some(Box::new(ListedDetails { indices, batch, ..ListedDetails::default() }));
            continue;
        };
        owners.extend((job.user != caller.user).then(|| job.user.clone()));
        let words = launch.program.words();
        let mut command = words.iter().map(|word| word.lossy()).collect::<Vec<_>>().join(" ");
        command.truncate(command.floor_char_boundary(limits::HISTORY_TEXT.as_usize()));
        let script = match launch.program {
            Program::Script { text, .. } if with_script => Some(text),
            _ => None,
        };
        job.details = Some(Box::new(ListedDetails {
            indices,
            batch: launch.slurm,
            comment: spec.comment,
            folder: Some(launch.folder),
            command: Some(command),
            script,
            stdin: launch.stdin,
            stdout: launch.stdout,
            stderr: launch.stderr,
            ..*details
        }));
    }
    jobs.retain(|job| !purged.contains(&job.id));
    owners.iter().for_each(|owner| caller.note_read(&format!("jobs of {owner}")));
    Ok(())
}
