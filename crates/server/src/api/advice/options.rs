//! Works out the options. Each has passed the admission that a submit goes through.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use dandori_advice::{Brief, Candidate, Past, Patterns, Shortlist, choose};
use dandori_model::advice::{Advice, AdviceRequest, Advised, Aim, JobPattern, Preferred};
use dandori_model::learn::Profile;
use dandori_model::{Invalid, Launch, Moment, Program, Submission, limits};
use dandori_store::Subject;

use crate::api::extract::Body;
use crate::api::{App, Caller, learn, long_poll_deadline};
use crate::driver::now;
use crate::engine::Submitter;
use crate::failure::Result;
use crate::shared::Shared;

/// The patterns that can be given a weight, in their order.
#[utoipa::path(get, path = "/v1/patterns", responses((status = OK, body = Vec<JobPattern>)))]
pub async fn patterns(State(shared): App, _: Caller) -> Result<Json<Vec<JobPattern>>> {
    Ok(Json(in_use(&shared)?.list()))
}

/// The soonest, the cheapest and a balanced request for these weights.
#[utoipa::path(post, path = "/v1/advice", request_body = AdviceRequest, responses((status = OK, body = Advice)))]
pub async fn advise(
    State(shared): App,
    caller: Caller,
    Body(request): Body<AdviceRequest, { limits::SUBMISSION_BODY.0 }>,
) -> Result<Json<Advice>> {
    let has_history = request.job.is_some() && !request.without_history;
    let any_job = || Submission::of(Launch::of(Program::Command(vec!["true".into()]), "/".into()));
    let preferred = Preferred { weights: request.prefer, aim: Aim::usual(), without_gpus: false };
    work_out(&shared, &caller, &preferred, &request.job.unwrap_or_else(any_job), has_history).await.map(Json)
}

/// Gives a submission that has a `prefer` the option that it aims at.
pub async fn apply(
    shared: &Arc<Shared>,
    caller: &Caller,
    job: &mut Submission,
) -> Result<Option<(Advised, Advice)>> {
    let Some(preferred) = job.prefer.take() else { return Ok(None) };
    let advice = work_out(shared, caller, &preferred, job, true).await?;
    let Preferred { weights, aim, .. } = preferred;
    let Some(option) = advice.option(aim) else { return Ok(None) };
    (job.request, job.placement) = (option.request, option.placement.clone());
    let why = advice.notes.iter().fold(option.why.clone(), |why, note| why + " " + note);
    Ok(Some((Advised { weights, aim, by_site_model: advice.by_site_model, why, satisfied: None }, advice)))
}

fn in_use(shared: &Shared) -> Result<Patterns> {
    Ok(Patterns::of(shared.read_now(|reader| Ok(reader.survey_fit()?))?.model.as_ref()))
}

async fn work_out(
    shared: &Arc<Shared>,
    caller: &Caller,
    preferred: &Preferred,
    job: &Submission,
    has_history: bool,
) -> Result<Advice> {
    job.check()?;
    let wishes = in_use(shared)?.wishes(&preferred.weights)?;
    let (prediction, runs) = if has_history {
        // Advice from part of the history is better than none.
        shared.learning.caught_up_by(long_poll_deadline()).await;
        let (description, estimator) =
            (Subject::proposed(&caller.user, job).describe(), shared.learning.estimator());
        (estimator.predict(&description, now()), estimator.runs_behind(&description))
    } else {
        (None, 0)
    };
    let profile = prediction.as_ref().map(|it| it.profile);
    let (trial, asker) = (crate::slurm::resolve_dependencies(shared, job.clone()).await?, caller.clone());
    let seen = shared.driver.look(move |core| {
        let submitter = Submitter { user: &asker.user, account: &asker.account, parent: asker.job };
        let estimate = profile.map(|it| core.engine.estimate(trial.request, it));
        (core.engine.routes(submitter, &trial), estimate, trial)
    });
    let (routes, estimate, trial) = seen.await?;
    let past = Past {
        estimate: estimate.unwrap_or_default(),
        ranges: prediction.map(|it| it.ranges).unwrap_or_default(),
    };
    let brief =
        Brief { wishes: &wishes, job, without_gpus: preferred.without_gpus, past, rates: &shared.rates };
    let Shortlist { candidates, notes } = brief.shortlist(routes);

    let mut asking = Asking { shared, caller, profile, trial: Some(trial) };
    let mut accepted = Vec::new();
    for candidate in candidates {
        if let Ok(start) = asking.start_of(&candidate).await? {
            accepted.push((candidate, start));
        }
    }
    if accepted.is_empty() {
        let candidate = brief.as_stated();
        let start = asking.start_of(&candidate).await??;
        accepted.push((candidate, start));
    }
    Ok(Advice {
        options: choose(now(), &wishes, &accepted),
        runs: if estimate.is_some() { runs } else { 0 },
        currency: shared.rates.currency.clone(),
        by_site_model: wishes.by_site_model,
        weights: wishes.weights,
        wishes: wishes.items,
        notes,
    })
}

struct Asking<'a> {
    shared: &'a Arc<Shared>,
    caller: &'a Caller,
    profile: Option<Profile>,
    /// It goes to the engine's thread and back, since it may be too large to copy for each candidate.
    trial: Option<Submission>,
}

impl Asking<'_> {
    /// Or why it would be refused. Each question is a request of its own, so that jobs start between them.
    async fn start_of(
        &mut self,
        candidate: &Candidate,
    ) -> Result<std::result::Result<Option<Moment>, Invalid>> {
        let mut trial = self.trial.take().ok_or_else(crate::failure::Failure::stopping)?;
        (trial.request, trial.placement) = (candidate.request, candidate.placement.clone());
        let (caller, profile) = (self.caller.clone(), self.profile);
        let seen =
            self.shared.driver.look(move |core| (learn::propose(core, &caller, &trial, profile), trial));
        let (proposal, trial) = seen.await?;
        self.trial = Some(trial);
        match candidate.request.check().and(proposal?) {
            Ok(outlook) => {
                self.shared.blocking(|_| Ok(Ok(outlook.answers(now()).into_values().next()))).await
            }
            Err(refusal) => Ok(Err(refusal)),
        }
    }
}
