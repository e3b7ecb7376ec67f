//! The report of usage.

use axum::Json;
use axum::extract::State;
use dandori_model::check_word;
use dandori_model::usage::{Grouping, Period, UsageQuery, UsageReport};
use dandori_store::usage::Question;
use utoipa_axum::routes;

use super::extract::Query;
use super::{App, Caller, Routes};
use crate::driver::{Core, now};
use crate::failure::Result;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(usage))
}

/// What was used in a period. An admin gets everyone's usage; others get their own, and the cluster's total.
#[utoipa::path(get, path = "/v1/usage", params(UsageQuery), responses((status = OK, body = UsageReport)))]
async fn usage(
    State(shared): App,
    caller: Caller,
    Query(query): Query<UsageQuery>,
) -> Result<Json<UsageReport>> {
    query.user.as_deref().map(check_word).transpose()?;
    if !caller.is_admin && query.user.as_ref().is_some_and(|user| *user != caller.user) {
        return Err(caller.refuse("only an admin may see another's usage"));
    }
    let user = if caller.is_admin { query.user.clone() } else { Some(caller.user.clone()) };
    let zone = query.time_zone()?;
    let (by, period) = (query.by.unwrap_or(Grouping::User), query.period(now(), &zone)?);
    let (limit, has_chart) = (query.limit.map_or(usize::MAX, |limit| limit as usize), query.chart);
    loop {
        let look = |core: &mut Core| core.store.ledger_end().map(|end| (core.engine.going_on(now()), end));
        let ((going_on, ledger_end), user, zone) =
            (shared.driver.look(look).await??, user.clone(), zone.clone());
        let report = shared.blocking(move |shared| {
            let question = Question {
                by,
                period,
                user: user.as_deref(),
                rates: &shared.rates,
                limit,
                going_on,
                ledger_end,
            };
            let columns = |period: Period| period.columns(&zone);
            shared
                .read_now(|reader| Ok(reader.usage(question, if has_chart { Some(&columns) } else { None })?))
        });
        if let Some(report) = report.await? {
            return Ok(Json(report));
        }
    }
}
