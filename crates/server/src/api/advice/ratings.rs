//! "Was this what you wanted?"

use axum::Json;
use axum::extract::State;
use dandori_model::advice::{Advised, Aim, RatedJob, Rating, Satisfaction};
use dandori_model::{Invalid, JobId};

use crate::api::extract::{Body, Path};
use crate::api::{App, Caller};
use crate::failure::Result;
use crate::views;

/// Says whether one of the caller's advised jobs was what they wanted. It replaces what they said before.
#[utoipa::path(put, path = "/v1/jobs/{id}/rating", params(("id" = JobId, Path)), request_body = Rating, responses((status = OK)))]
pub async fn rate(
    State(shared): App,
    caller: Caller,
    Path(id): Path<JobId>,
    Body(rating): Body<Rating>,
) -> Result<Json<()>> {
    rating.check()?;
    let asker = caller.clone();
    let advised = shared.read(move |reader| {
        let job = views::whole_job(reader, id)?;
        if job.user != asker.user {
            return Err(asker.refuse(&format!("job {id} belongs to {}, and only they can rate it", job.user)));
        }
        match reader.spec(id)?.advised {
            None => {
                Err(Invalid(format!("job {id} took no advice; only jobs with --prefer are rated")).into())
            }
            Some(_) if !job.state.is_finished() => {
                Err(Invalid(format!("job {id} has not ended; rate it when it has")).into())
            }
            Some(advised) => Ok(advised),
        }
    });
    let Advised { aim, by_site_model, .. } = advised.await?;
    let stored = shared.driver.change(move |core| {
        caller.confirm(&core.store)?;
        let Rating { satisfied, remark } = rating;
        let (user, remark) = (caller.user, remark.filter(|remark| !remark.trim().is_empty()));
        Ok(core.store.put_rating(&RatedJob {
            job: id,
            user,
            at: core.now,
            aim,
            by_site_model,
            satisfied,
            remark,
        })?)
    });
    stored.await.map(Json)
}

pub fn satisfaction(ratings: &[RatedJob]) -> Vec<Satisfaction> {
    let of = |by_site_model: bool, aim: Aim| {
        let alike = || ratings.iter().filter(|it| (it.by_site_model, it.aim) == (by_site_model, aim));
        let (rated, satisfied) = (alike().count() as u64, alike().filter(|it| it.satisfied).count() as u64);
        (rated > 0).then_some(Satisfaction { by_site_model, aim, rated, satisfied })
    };
    [false, true].into_iter().flat_map(|own| Aim::ALL.iter().filter_map(move |&aim| of(own, aim))).collect()
}
