//! The report of usage.

use std::collections::HashSet;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use dandori_model::check_word;
use dandori_model::policy::Kind;
use dandori_model::usage::{Grouping, Period, Rates, UsageAnswer, UsageQuery};
use dandori_store::usage::Question;

use super::extract::Query;
use super::routing::routes;
use super::{App, Caller, Routes};
use crate::driver::{Core, now};
use crate::engine::Engine;
use crate::failure::{Failure, Result};

/// Of the rates that name nothing.
const MOST_NAMED: usize = 10;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(usage))
}

/// What was used in a period. An admin gets everyone's usage; others get their own, and the cluster's total.
#[utoipa::path(get, path = "/v1/usage", params(UsageQuery), responses((status = OK, body = UsageAnswer)))]
async fn usage(
    State(shared): App,
    caller: Caller,
    Query(query): Query<UsageQuery>,
) -> Result<Json<UsageAnswer>> {
    query.user.as_deref().map(check_word).transpose()?;
    if !caller.is_admin && query.user.as_ref().is_some_and(|user| *user != caller.user) {
        return Err(caller.refuse("only an admin may see another's usage"));
    }
    let user = if caller.is_admin { query.user.clone() } else { Some(caller.user.clone()) };
    let zone = query.time_zone()?;
    let (by, period) = (query.by.unwrap_or(Grouping::User), query.period(now(), &zone)?);
    let (limit, has_chart) = (query.limit.map_or(usize::MAX, |limit| limit as usize), query.chart);
    let has_seats_line = by == Grouping::Node && !shared.rates.licenses.is_empty();
    let mut report = loop {
        let look = |core: &mut Core| core.store.ledger_end().map(|end| (core.engine.going_on(now()), end));
        let ((going_on, ledger_end), user, zone) =
            (shared.driver.look(look).await??, user.clone(), zone.clone());
        let report = shared.blocking(move |shared| {
            let question = Question {
                by,
                period,
                user: user.as_deref(),
                rates: &shared.rates,
                limit: if has_seats_line { usize::MAX } else { limit },
                going_on,
                ledger_end,
            };
            let columns = |period: Period| period.columns(&zone);
            shared
                .read_now(|reader| Ok(reader.usage(question, if has_chart { Some(&columns) } else { None })?))
        });
        if let Some(report) = report.await? {
            break report;
        }
    };
    if let Some(user) = query.user.filter(|_| report.lines.is_empty()) {
        let why = format!("there is no user {user}; `dandori user list` shows those that there are");
        let known = shared.read(move |reader| Ok(reader.user(&user)?)).await?;
        known.ok_or_else(|| Failure::new(StatusCode::NOT_FOUND, why))?;
    }
    if has_seats_line {
        report.add_seats_line(limit);
    }
    let mut rates_warning = None;
    if caller.is_admin && shared.rates.are_set() {
        let own = shared.clone();
        rates_warning = shared.driver.look(move |core| warning(&own.rates, &core.engine)).await?;
    }
    Ok(Json(UsageAnswer { report, rates_warning }))
}

/// A rate may be for what has yet to be added, or has been removed, so the settings cannot refuse it.
fn warning(rates: &Rates, engine: &Engine) -> Option<String> {
    let nodes: HashSet<_> = engine.health().map(|(name, _)| name).collect();
    let of_nodes = rates.nodes.keys().filter(|name| !nodes.contains(name.as_str()));
    let of_licenses = rates.licenses.keys().filter(|name| engine.definition(Kind::License, name).is_none());
    let mut names = of_licenses
        .map(|name| format!("licence {name:?}"))
        .chain(of_nodes.map(|name| format!("node {name:?}")));
    let first = names.by_ref().take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    let more = if names.next().is_some() { " and more" } else { "" };
    (!first.is_empty()).then(|| {
        format!(
            "[rates] names what the site does not have: {first}{more}. If that is a misspelling, the costs are \
             wrong; correct settings.toml and restart the server"
        )
    })
}
