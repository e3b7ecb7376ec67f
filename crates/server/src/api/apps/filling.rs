//! Makes a prediction or a job of a form, with files from the caller's workspace.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_apps::Input;
use dandori_model::apps::{Filling, Overrides, Preview, PreviewedJob};
use dandori_model::files::Staging;
use dandori_model::workspace::{INPUT_PREFIX, Place};
use dandori_model::{Invalid, JobDetail, Launch, Placement, Program, Request, Submission, Tasks};
use dandori_store::Reader;

use super::{BODY, sources};
use crate::api::extract::{Body, Path};
use crate::api::{App, Caller, advice, jobs, learn, workspace};
use crate::failure::Result;
use crate::shared::Shared;

/// The job that a form would make, and what is expected of it. A form that is not yet complete is no error here.
#[utoipa::path(post, path = "/v1/apps/{name}/predictions", params(("name" = String, Path)), request_body = Filling, responses((status = OK, body = Preview)))]
pub async fn predict_app(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(filling): Body<Filling, BODY>,
) -> Result<Json<Preview>> {
    let user = caller.user.clone();
    let filled = shared.blocking(move |shared| {
        let app = load(shared, &user, &name)?;
        Ok((app.usual(&filling.values), fill(shared, &user, &app, filling)))
    });
    let (usual, mut submission) = match filled.await? {
        (usual, Err(failure)) if failure.status == StatusCode::UNPROCESSABLE_ENTITY => {
            return Ok(Json(Preview { usual, problem: Some(failure.message), job: None }));
        }
        (usual, filled) => (usual, filled?.0),
    };
    let advice = match advice::apply(&shared, &caller, &mut submission).await {
        Err(failure) if failure.status == StatusCode::UNPROCESSABLE_ENTITY => {
            return Ok(Json(Preview { usual, problem: Some(failure.message), job: None }));
        }
        applied => applied?.map(|(_, advice)| advice),
    };
    let predicted = learn::predict_for(&shared, &caller, &submission).await?;
    let Submission { launch, request, placement, tasks, .. } = submission;
    let job = PreviewedJob {
        command: launch.program.words(),
        is_script: matches!(launch.program, Program::Script { .. }),
        environment: launch.environment,
        collect: launch.staging.unwrap_or_default().collect,
        array: if let Tasks::Array(array) = tasks { Some(array.to_string()) } else { None },
        request,
        placement,
        predicted,
        advice,
    };
    Ok(Json(Preview { usual, problem: None, job: Some(job) }))
}

/// Submits the job that a form makes. It is staged, and gets the files as they are now.
#[utoipa::path(post, path = "/v1/apps/{name}/jobs", params(("name" = String, Path)), request_body = Filling, responses((status = OK, body = JobDetail)))]
pub async fn submit_app(
    State(shared): App,
    caller: Caller,
    Path(name): Path<String>,
    Body(filling): Body<Filling, BODY>,
) -> Result<Json<JobDetail>> {
    let user = caller.user.clone();
    let filled = shared.blocking(move |shared| fill(shared, &user, &load(shared, &user, &name)?, filling));
    let (mut submission, paths) = filled.await?;
    if let Some(staging) = submission.launch.staging.as_mut().filter(|_| !paths.is_empty()) {
        staging.inputs = Some(workspace::inputs(&shared, &caller, &paths).await?);
    }
    jobs::submit_for(&shared, caller, submission).await.map(Json)
}

fn load(shared: &Shared, user: &str, name: &str) -> Result<dandori_apps::App> {
    Ok(sources::find(shared, user, name)?.read().map_err(Invalid::from)?)
}

/// With the paths of its inputs, which have yet to be attached.
fn fill(
    shared: &Shared,
    user: &str,
    app: &dandori_apps::App,
    filling: Filling,
) -> Result<(Submission, Vec<String>)> {
    let form = app.fill(&filling.values)?;
    let paths = form.paths();
    let draft = form.draft(&shared.read_now(|reader| look_up(reader, user, &paths))?)?;
    let staging = Staging {
        paths: paths.iter().map(|path| format!("{INPUT_PREFIX}{path}").as_str().into()).collect(),
        collect: draft.collect.clone(),
        ..Staging::default()
    };
    let mut submission = stated(filling.key, &filling.overrides, draft.program.clone(), staging)?;
    draft.complete(&mut submission, false);
    // A request has no way to say "no GPUs" but to leave them out.
    submission.request.gpus.take_if(|_| filling.overrides.gpus == Some(0.0));
    if let Some(form) = &mut submission.form {
        (form.overrides.gpus, form.overrides.prefer) = (filling.overrides.gpus, filling.overrides.prefer);
    }
    submission.check().map_err(without_flags)?;
    Ok((submission, paths))
}

/// What is not there is left out.
fn look_up(reader: &Reader, user: &str, paths: &[String]) -> Result<BTreeMap<String, Input>> {
    let mut inputs = BTreeMap::new();
    for path in paths {
        let place: Place = path.parse()?;
        let found = reader.entry(user, &place)?;
        inputs.extend(found.map(|entry| (path.clone(), Input::from_workspace(&place, &entry.item))));
    }
    Ok(inputs)
}

/// All that does not come from the application's own resources and variables.
fn stated(
    key: Option<String>,
    overrides: &Overrides,
    program: Program,
    staging: Staging,
) -> Result<Submission> {
    let Overrides { name, cpus, memory, time, gpus, queue, project, mut prefer } = overrides.clone();
    prefer.iter_mut().for_each(|prefer| prefer.without_gpus |= gpus == Some(0.0));
    let gpus = gpus.filter(|&gpus| gpus != 0.0).map(TryInto::try_into).transpose().map_err(without_flags)?;
    let launch = Launch { staging: Some(staging), ..Launch::of(program, "/".into()) };
    Ok(Submission {
        key,
        name,
        request: Request { cpus, memory, time, gpus, ..Request::default() },
        placement: Placement { queue, project, ..Placement::default() },
        prefer,
        ..Submission::of(launch)
    })
}

/// A form has no `--cpus`, but it has cores.
fn without_flags(Invalid(message): Invalid) -> Invalid {
    let names =
        [("--cpus", "cores"), ("--memory", "memory"), ("--time", "the time limit"), ("--gpus", "GPUs")];
    Invalid(names.iter().fold(message, |message, (flag, name)| message.replace(flag, name)))
}
