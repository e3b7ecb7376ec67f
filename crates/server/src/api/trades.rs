//! The ledger of trades.

use axum::Json;
use axum::extract::State;
use dandori_model::trade::{TradeQuery, Trades};

use super::extract::Query;
use super::{App, Caller};
use crate::failure::Result;

const USUAL_PAGE: u32 = 100;
const LONGEST_PAGE: u32 = 1000;

/// Every user's balance, and a page of trades.
#[utoipa::path(get, path = "/v1/trades", params(TradeQuery), responses((status = OK, body = Trades)))]
pub async fn trades(
    State(shared): App,
    caller: Caller,
    Query(query): Query<TradeQuery>,
) -> Result<Json<Trades>> {
    let limit = query.limit.unwrap_or(USUAL_PAGE).clamp(1, LONGEST_PAGE);
    let trades = shared.read(move |reader| Ok(reader.trades(query.before, limit)?)).await?;
    let accounts = shared
        .driver
        .look(move |core| (core.engine.balances().collect(), core.engine.spendable(&caller.user)));
    let (balances, spendable) = accounts.await?;
    let next = trades.last().map(|last| last.id).filter(|&id| trades.len() == limit as usize && id > 1);
    Ok(Json(Trades { balances, trades, next, debt_limit: shared.settings.debt_limit, spendable }))
}
