//! Making a new job from an old one.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use dandori_model::search::Rerun;
use dandori_model::{
    ArraySpec, Input, Invalid, JobDetail, JobId, Launch, OsText, Program, Submission, Tasks,
};
use dandori_store::{JobRecord, Reader};

use super::extract::{Body, Path};
use super::routing::routes;
use super::{App, Caller, Routes, jobs};
use crate::failure::Result;
use crate::views;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(rerun))
}

/// Submits one of the caller's own jobs again, with changes. The new job has the same script, folder, environment,
/// inputs and tasks. It waits for no other job and no time, and sends no notice of its own.
#[utoipa::path(post, path = "/v1/jobs/{id}/rerun", params(("id" = JobId, Path)), request_body = Rerun, responses((status = OK, body = JobDetail)))]
async fn rerun(
    State(shared): App,
    caller: Caller,
    Path(id): Path<JobId>,
    Body(changes): Body<Rerun>,
) -> Result<Json<JobDetail>> {
    let asker = caller.clone();
    let submission = shared.read(move |reader| {
        let mut job = views::whole_job(reader, id)?;
        // An admin would run another's command under their own account.
        if job.user != asker.user {
            return Err(
                asker.refuse(&format!("job {id} belongs to {}, and only they can rerun it", job.user))
            );
        }
        if !asker.is_admin {
            // What an admin granted was for the old job.
            job.priority = job.priority.min(0);
        }
        resubmission(reader, job, changes)
    });
    jobs::submit_for(&shared, caller, submission.await?).await.map(Json)
}

fn resubmission(reader: &Reader, job: JobRecord, changes: Rerun) -> Result<Submission> {
    let (id, max_running, mut spec) = (job.id, job.max_running, reader.spec(job.id)?);
    if spec.launch.terminal || spec.launch.stdin == Input::Forwarded {
        let why = format!("job {id} took its input from `dandori run`; run it anew from there");
        return Err(Invalid(why).into());
    }
    if let Some(words) = changes.command.filter(|words| *words != spec.launch.program.words()) {
        spec.launch.program = with_words(spec.launch.program, words)?;
        // These told of the old command.
        (spec.form, spec.line_sizes) = (None, Vec::new());
    }
    let tasks = match (spec.has_lines, job.is_array) {
        (true, _) => Tasks::Lines { text: OsText(reader.all_lines(id)?), max_running },
        (false, true) => Tasks::Array(ArraySpec { indices: spec.indices, max_running }),
        (false, false) => Tasks::One,
    };
    Ok(Submission {
        key: changes.key,
        name: changes.name.or(job.is_named.then_some(job.name)),
        comment: spec.comment,
        input_sizes: spec.input_sizes,
        line_sizes: spec.line_sizes,
        launch: Launch { environment: reader.environment(id)?, ..spec.launch },
        request: changes.request.unwrap_or(job.request),
        placement: changes.placement.unwrap_or_else(|| Arc::unwrap_or_clone(job.placement)),
        prefer: None,
        tasks,
        after: Vec::new(),
        priority: job.priority,
        retries: job.retries,
        retry_with_more: job.retry_with_more,
        hold: changes.hold,
        begin: None,
        no_requeue: job.no_requeue,
        haste: Default::default(),
        form: spec.form,
        notify: None,
    })
}

fn with_words(program: Program, words: Vec<OsText>) -> std::result::Result<Program, Invalid> {
    let Program::Script { path, text, .. } = program else { return Ok(Program::Command(words)) };
    match words.split_first() {
        Some((first, arguments)) if *first == path => {
            Ok(Program::Script { path, text, arguments: arguments.into() })
        }
        _ => Err(Invalid(format!(
            "the job runs the script {path:?} as it was submitted; leave that first, and change only its arguments"
        ))),
    }
}
