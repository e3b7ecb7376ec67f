//! Who owes whom for trades. Whatever one account gains another loses, and debts never fade.
//!
//! A flexible job earns no more than it really ran, and only once it has ended. So one that is there only to be paid
//! for giving way earns nothing, and one that only keeps a place for its own user's next job uses up their limit.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::trade::{Account, Party, Trade, TradeState};
use dandori_model::{JobId, Moment, Span};

use crate::Deal;

/// A job that runs for less than this part of what was expected has only kept a place.
const SHAM: f64 = 0.01;

#[derive(Debug, Default)]
pub struct Ledger {
    accounts: BTreeMap<String, Account>,
    open: BTreeMap<u64, Trade>,
    /// Each job of an open trade, with that trade.
    by_job: BTreeSet<(JobId, u64)>,
    last_id: u64,
}

impl Ledger {
    pub fn new(accounts: BTreeMap<String, Account>, open: Vec<Trade>, last_id: u64) -> Self {
        let mut ledger = Self { accounts, last_id, ..Self::default() };
        open.into_iter().for_each(|trade| ledger.keep(trade));
        ledger
    }

    pub fn accounts(&self) -> &BTreeMap<String, Account> {
        &self.accounts
    }

    pub fn spendable(&self, user: &str, debt_limit: Span) -> Span {
        let Account { balance, withheld } = self.accounts.get(user).copied().unwrap_or_default();
        Span::seconds((whole(debt_limit) + balance - withheld).max(0))
    }

    /// The job's open trades, the latest first.
    pub fn trades_of(&self, job: JobId) -> impl Iterator<Item = &Trade> {
        self.by_job.range((job, 0)..=(job, u64::MAX)).rev().filter_map(|(_, id)| self.open.get(id))
    }

    /// The users are those of the urgent job and of the flexible one.
    pub fn enter(&mut self, now: Moment, deal: &Deal, [buyer, seller]: [&str; 2]) -> Trade {
        let party = |job, user: &str, (before, after)| Party { job, user: user.into(), before, after };
        self.last_id += 1;
        let trade = Trade {
            id: self.last_id,
            at: now,
            urgent: party(deal.urgent, buyer, deal.urgent_starts),
            flexible: party(deal.flexible, seller, deal.flexible_starts),
            price: Span::seconds(whole(deal.price())),
            state: TradeState::Open,
            expected_run: deal.expected_run,
        };
        self.pay(&trade, whole(trade.price));
        self.account(seller).withheld += whole(trade.price);
        self.keep(trade.clone());
        trade
    }

    /// For a job that has ended after running so long. Returns the trades that this closes.
    pub fn settle(&mut self, job: JobId, ran: Span) -> Vec<Trade> {
        let given = Vec::from_iter(self.trades_of(job).filter(|it| it.flexible.job == job).cloned());
        let settle = |trade: Trade| {
            let is_sham = ran < trade.expected_run.times(SHAM);
            let price = if trade.is_own() && is_sham { trade.price } else { trade.price.min(ran) };
            self.close(trade, TradeState::Settled, price, is_sham)
        };
        given.into_iter().map(settle).collect()
    }

    /// For a job that has ended without starting, or is no longer what was planned. `is_waiting` tells that of its partners. Returns the trades that
    /// this closes, the latest first.
    pub fn undo(&mut self, now: Moment, job: JobId, is_waiting: impl Fn(JobId) -> bool) -> Vec<Trade> {
        let trades = Vec::from_iter(self.trades_of(job).cloned());
        let undo = |trade: Trade| {
            if trade.urgent.job == job {
                // Only the waiting that the other job has already had is paid for.
                let had = now.min(trade.flexible.after) - trade.flexible.before;
                let price = had.clamp(Span::ZERO, trade.price);
                return self.close(trade, TradeState::Undone, price, false);
            }
            let is_sham = trade.is_own() && !is_waiting(trade.urgent.job);
            let price = if is_sham { trade.price } else { Span::ZERO };
            self.close(trade, TradeState::Undone, price, is_sham)
        };
        trades.into_iter().map(undo).collect()
    }

    /// For a flexible job that takes its place back. Nothing is owed for the partners that still wait.
    pub fn lapse(&mut self, job: JobId, is_waiting: impl Fn(JobId) -> bool) -> Vec<Trade> {
        let unused = self.trades_of(job).filter(|it| it.flexible.job == job && is_waiting(it.urgent.job));
        let unused = Vec::from_iter(unused.cloned());
        unused.into_iter().map(|trade| self.close(trade, TradeState::Undone, Span::ZERO, false)).collect()
    }

    fn keep(&mut self, trade: Trade) {
        self.by_job.extend([trade.urgent.job, trade.flexible.job].map(|job| (job, trade.id)));
        self.open.insert(trade.id, trade);
    }

    fn close(&mut self, trade: Trade, state: TradeState, price: Span, is_sham: bool) -> Trade {
        let Trade { urgent, flexible, id, .. } = &trade;
        self.open.remove(id);
        self.by_job.remove(&(urgent.job, *id));
        self.by_job.remove(&(flexible.job, *id));
        self.pay(&trade, whole(price) - whole(trade.price));
        if !(is_sham && trade.is_own()) {
            self.account(&flexible.user).withheld -= whole(trade.price);
        }
        Trade { state, price: Span::seconds(whole(price)), ..trade }
    }

    fn pay(&mut self, trade: &Trade, seconds: i64) {
        self.account(&trade.urgent.user).balance -= seconds;
        self.account(&trade.flexible.user).balance += seconds;
    }

    fn account(&mut self, user: &str) -> &mut Account {
        self.accounts.entry(user.into()).or_default()
    }
}

fn whole(span: Span) -> i64 {
    span.as_seconds() as i64
}
