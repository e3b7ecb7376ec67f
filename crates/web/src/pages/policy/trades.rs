//! `/trades`.

use dandori_model::Span;
use dandori_model::trade::{Party, Trade, TradeQuery, TradeState, Trades};
use maud::{Markup, html};

use super::ROWS;
use crate::icons::Icon;
use crate::trouble::Result;
use crate::visit::{Query, Visit};
use crate::{parts, words};

pub async fn page(visit: Visit, Query(query): Query<TradeQuery>) -> Result {
    let ledger: Trades = visit.api.ask("trades", &query).await?;
    let own = ledger.balances.get(&visit.visitor.user).copied().unwrap_or(0);
    let purpose = html! {
        p {
            "Mark a job that can wait as flexible, and it earns you waiting time by giving way. Spend that on a job that "
            "you mark as urgent. Nobody else's job is planned later for it."
        }
        p { "Choose " b { "Change" } " on a waiting job's page, or submit with " code { "--flexible" } " or " code { "--urgent" } "." }
    };
    let head = html! { th { "Urgent job" } th { "Flexible job" } th.number { "Price" } th.wide { "State" } th.wide { "Made" } };
    let older =
        html! { @if let Some(next) = ledger.next { a href={ "/trades?before=" (next) } { "Earlier ones" } } };
    let mut balances = Vec::from_iter(&ledger.balances);
    balances.sort_by_key(|(_, seconds)| -seconds.abs());
    let balances = html! {
        dl.facts { @for (user, &seconds) in balances.into_iter().take(ROWS) { (parts::fact(user, signed(seconds))) } }
    };
    let body = html! {
        div.figures {
            (parts::figure("Your balance", signed(own), "of waiting time"))
            (parts::figure("You can spend", words::span(ledger.spendable), "on urgent jobs"))
            (parts::figure("Debt limit", words::span(ledger.debt_limit), "for each user"))
        }
        @if ledger.balances.is_empty() {
            section.card { (parts::empty(Icon::TRADE, "There has been no trade", purpose)) }
        } @else {
            div.split #ledger {
                div.column { (parts::card_with("Trades", older, parts::table(head, html! { @for trade in &ledger.trades { (row(&visit, trade)) } }))) }
                div.column { (parts::card("Balances", balances)) }
            }
        }
    };
    let lead = html! { "Urgent jobs change places with flexible ones, and pay in waiting time." };
    Ok(visit.page("Trades").lead(lead).live(query.before.is_none()).show(body))
}

fn signed(seconds: i64) -> String {
    format!(
        "{}{}",
        ["−", "", "+"][(seconds.signum() + 1) as usize],
        words::span(Span::seconds(seconds.abs()))
    )
}

fn row(visit: &Visit, trade: &Trade) -> Markup {
    let party = |Party { job, user, .. }: &Party, by: Span, way: &str| {
        html! { td { span.id { (job) } " " (user) small { (words::span(by)) " " (way) } } }
    };
    let tone = match trade.state {
        TradeState::Open => "running",
        TradeState::Settled => "good",
        TradeState::Undone => "cancelled",
    };
    html! {
        tr id={ "trade-" (trade.id) } {
            (party(&trade.urgent, trade.urgent.before - trade.urgent.after, "sooner"))
            (party(&trade.flexible, trade.flexible.after - trade.flexible.before, "later"))
            td.number { (words::span(trade.price)) }
            td.wide { span class={ "badge " (tone) } { (trade.state) } }
            td.wide { (visit.clock.relative(trade.at)) }
        }
    }
}
