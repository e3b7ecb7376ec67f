//! `trades`.

use anyhow::Result;
use clap::Args;
use dandori_model::Span;
use dandori_model::trade::{Party, TradeQuery};

use crate::connection::Connection;
use crate::output::{self, Format, Table, note, say, words};
use crate::parse;

#[derive(Args)]
pub struct Flags {
    /// How many trades to show, up to 1000
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = parse::count)]
    limit: u32,
    /// Only those before this one
    #[arg(long, value_name = "TRADE")]
    before: Option<u64>,
    #[command(flatten)]
    format: Format,
}

pub fn list(Flags { limit, before, format }: Flags) -> Result<()> {
    let ledger = Connection::open()?.client()?.trades(&TradeQuery { before, limit: Some(limit) })?;
    if format.json {
        return output::print_json(&ledger);
    }
    say!(
        "You can spend {} on urgent jobs. The debt limit is {}.",
        ledger.spendable.rounded(),
        ledger.debt_limit
    )?;
    if ledger.balances.is_empty() {
        note!("There has been no trade. One takes a job with --flexible, and behind it one with --urgent.");
        return Ok(());
    }
    let mut balances = Table::with_header(&["USER", "BALANCE"]);
    for (user, &seconds) in &ledger.balances {
        let sign = ["-", "", "+"][(seconds.signum() + 1) as usize];
        balances.row([words::safe(user), format!("{sign}{}", Span::seconds(seconds.abs()).rounded())]);
    }
    let mut trades = Table::with_header(&[
        "TRADE",
        "URGENT",
        "SOONER BY",
        "FLEXIBLE",
        "LATER BY",
        "PRICE",
        "STATE",
        "MADE",
    ]);
    let name = |party: &Party| format!("{} of {}", party.job, words::safe(&party.user));
    for trade in &ledger.trades {
        trades.row([
            trade.id.to_string(),
            name(&trade.urgent),
            (trade.urgent.before - trade.urgent.after).rounded().to_string(),
            name(&trade.flexible),
            (trade.flexible.after - trade.flexible.before).rounded().to_string(),
            trade.price.rounded().to_string(),
            trade.state.to_string(),
            words::moment(trade.at),
        ]);
    }
    for table in [balances, trades] {
        say!("")?;
        table.print()?;
    }
    ledger.next.into_iter().for_each(|next| note!("`--before {next}` shows earlier ones."));
    Ok(())
}
