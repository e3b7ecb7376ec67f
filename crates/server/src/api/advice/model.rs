//! The site's own model. It is fitted on a thread of its own when the answers change, and lives only in the database.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use dandori_model::Invalid;
use dandori_model::advice::{FactorName, SiteModel, SurveyReport};
use dandori_store::survey::FitRecord;

use super::ratings::satisfaction;
use crate::api::extract::Body;
use crate::api::{App, Caller};
use crate::audit;
use crate::failure::{Failure, Result};
use crate::shared::Shared;

const REMARKS: usize = 20;

/// The model of the present answers, and how satisfied users are. For admins.
#[utoipa::path(get, path = "/v1/survey/model", responses((status = OK, body = SurveyReport)))]
pub async fn survey_report(State(shared): App, caller: Caller) -> Result<Json<SurveyReport>> {
    caller.must_be_admin()?;
    let FitRecord { edition, model, problem } = refitted(&shared).await?;
    let ratings = shared.read(|reader| Ok(reader.ratings()?)).await?;
    Ok(Json(SurveyReport {
        respondents: edition.unwrap_or_default().respondents,
        model,
        problem,
        satisfaction: satisfaction(&ratings),
        remarks: ratings.into_iter().filter(|it| it.remark.is_some()).take(REMARKS).collect(),
    }))
}

/// Names a factor. In later fits the name goes to the factor that is most like it. For admins.
#[utoipa::path(post, path = "/v1/survey/model", request_body = FactorName, responses((status = OK, body = SiteModel)))]
pub async fn name_factor(
    State(shared): App,
    caller: Caller,
    Body(FactorName { factor, name }): Body<FactorName>,
) -> Result<Json<SiteModel>> {
    caller.must_be_admin()?;
    refitted(&shared).await?;
    let _turn = shared.refitting.lock().await;
    let named = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        let mut fit = core.store.survey_fit()?;
        let Some(model) = &mut fit.model else {
            return Err(Invalid(format!("there is no model yet: {}", fit.problem.unwrap_or_default())).into());
        };
        let before = dandori_advice::rename(model, &factor, &name)?;
        let model = model.clone();
        core.store.put_survey_fit(&fit)?;
        audit::note(core, &caller, "survey name", format!("{before} {name}")).map(|()| model)
    });
    named.await.map(Json)
}

pub fn refit_soon(shared: &Arc<Shared>) {
    let shared = Arc::clone(shared);
    tokio::spawn(async move {
        if let Err(failure) = refit(shared).await {
            log::warn!("cannot fit the survey's model: {}", failure.message);
        }
    });
}

/// On a task of its own, so that a caller who hangs up leaves no second fit running beside the first.
async fn refitted(shared: &Arc<Shared>) -> Result<FitRecord> {
    tokio::spawn(refit(Arc::clone(shared))).await.unwrap_or_else(|_| Err(Failure::stopping()))
}

/// Answers that arrive during a fit share the next one.
async fn refit(shared: Arc<Shared>) -> Result<FitRecord> {
    let _turn = shared.refitting.lock().await;
    let stored = shared.read(|reader| {
        let (before, edition) = (reader.survey_fit()?, Some(reader.survey_edition()?));
        let answers = (before.edition != edition).then(|| reader.all_answers()).transpose()?;
        Ok((before, edition, answers))
    });
    let (before, edition, answers) = stored.await?;
    let Some(answers) = answers else { return Ok(before) };
    let fitted = shared.blocking(move |_| Ok(dandori_advice::fit_site(&answers, before.model.as_ref())));
    let fit = match fitted.await? {
        Ok(model) => FitRecord { edition, model: Some(model), problem: None },
        Err(Invalid(why)) => FitRecord { edition, model: None, problem: Some(why) },
    };
    shared.driver.change(move |core| Ok(core.store.put_survey_fit(&fit).map(|()| fit)?)).await
}
