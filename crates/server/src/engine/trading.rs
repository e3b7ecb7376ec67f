//! Trades of places in the queue. They are looked for in a [`Market`], off the engine's thread, and each is planned
//! once more as it is made.

use std::collections::{BTreeMap, BTreeSet};

use dandori_model::trade::{Haste, Trade, USUAL_SLACK};
use dandori_model::{JobId, Moment, Span};
use dandori_schedule::{Ledger, Market, Role, Seeking};
use dandori_store::JobRecord;
use dandori_store::trades::{Books, Place, Trading};

use super::eligibility::Terms;
use super::shares::payer_of;
use super::{Engine, Job};

#[derive(Default)]
pub(super) struct Exchange {
    ledger: Ledger,
    seeking: Seeking,
    /// The latest starts of the jobs that have given way.
    deadlines: BTreeSet<(Moment, JobId)>,
    has_news: bool,
    has_new_offer: bool,
}

impl Exchange {
    pub fn new(Books { accounts, open, last_id }: Books) -> Self {
        Self { ledger: Ledger::new(accounts, open, last_id), ..Self::default() }
    }

    pub fn next_deadline(&self) -> Option<Moment> {
        self.deadlines.first().map(|it| it.0)
    }

    /// Call it whenever the scheduler is told of the job.
    pub fn note(&mut self, now: Moment, job: &Job, is_queued: bool) {
        let Some(trading) = &job.record.trading else { return };
        if is_queued && job.is_unstarted() && matches!(trading.haste, Haste::Urgent { .. }) {
            self.has_news |= self.seeking.begin(now, job.record.id);
        } else {
            self.seeking.end(job.record.id);
        }
        if is_queued
            && trading.place.is_none()
            && job.is_unstarted()
            && matches!(trading.haste, Haste::Flexible { .. })
        {
            (self.has_news, self.has_new_offer) = (true, true);
        }
    }

    /// So that it looks again at once, under its new terms.
    pub fn forget_seeker(&mut self, job: JobId) {
        self.seeking.end(job);
    }
}

impl Job {
    /// Only then can it change its place, since that may change its class.
    fn is_unstarted(&self) -> bool {
        self.record.attempts == 0 && self.placed().is_empty()
    }
}

fn is_unstarted(jobs: &BTreeMap<JobId, Box<Job>>, id: JobId) -> bool {
    jobs.get(&id).is_some_and(|job| job.is_unstarted())
}

fn place_of(record: &JobRecord) -> Place {
    let traded = record.trading.as_ref().and_then(|trading| trading.place.clone());
    traded.unwrap_or_else(|| Place { job: record.id, payer: payer_of(&Terms::of(record)) })
}

impl Engine {
    /// Whether an urgent job may want to look sooner than was last said.
    pub fn take_trade_news(&mut self) -> bool {
        std::mem::take(&mut self.exchange.has_news)
    }

    /// The urgent jobs whose turn to look has come, and when the next one's will.
    pub fn take_seekers(&mut self, now: Moment) -> (BTreeSet<JobId>, Option<Moment>) {
        if std::mem::take(&mut self.exchange.has_new_offer) {
            self.exchange.seeking.hasten(now);
        }
        (self.exchange.seeking.take_due(now), self.exchange.seeking.next())
    }

    pub fn market(&self) -> Option<Market> {
        self.scheduler.market(|id| {
            let job = self.jobs.get(&id).filter(|job| job.record.trading.is_some() && job.is_unstarted())?;
            let (user, trading) = (&job.record.user, job.record.trading.as_ref()?);
            match trading.haste {
                Haste::Ordinary => None,
                Haste::Flexible { slack } => {
                    Some(Role::Flexible { latest: trading.latest_start, slack: slack.unwrap_or(USUAL_SLACK) })
                }
                Haste::Urgent { max_price } => {
                    let left = max_price.map_or(Span::MAX, |most| most - trading.spent);
                    Some(Role::Urgent { budget: self.spendable(user).min(left) })
                }
            }
        })
    }

    pub fn spendable(&self, user: &str) -> Span {
        self.exchange.ledger.spendable(user, self.rules.debt_limit)
    }

    pub fn balances(&self) -> impl Iterator<Item = (String, i64)> {
        self.exchange.ledger.accounts().iter().map(|(user, account)| (user.clone(), account.balance))
    }

    /// Says whether there still was a deal between the two.
    pub fn trade(&mut self, now: Moment, urgent: JobId, flexible: JobId) -> bool {
        self.plan(now);
        let Some(deal) = self.market().and_then(|market| market.confirm(now, urgent, flexible)) else {
            return false;
        };
        let Some((buyer, seller)) = self.jobs.get(&urgent).zip(self.jobs.get(&flexible)) else {
            return false;
        };
        let trade = self.exchange.ledger.enter(now, &deal, [&buyer.record.user, &seller.record.user]);
        let (own, other) = (place_of(&buyer.record), place_of(&seller.record));
        self.scheduler.swap_places(urgent, flexible);
        self.change_trading(urgent, |it| (it.place, it.spent) = (Some(other), it.spent + trade.price));
        self.change_trading(flexible, |it| (it.place, it.latest_start) = (Some(own), Some(deal.latest)));
        self.exchange.deadlines.insert((deal.latest, flexible));
        self.store_trade(trade);
        true
    }

    /// A job that still waits at its latest start takes its own place back.
    pub(super) fn keep_deadlines(&mut self, now: Moment) {
        while self.exchange.next_deadline().is_some_and(|at| at <= now)
            && let Some((_, id)) = self.exchange.deadlines.pop_first()
        {
            if self.step_back(id) {
                let is_waiting = |other| is_unstarted(&self.jobs, other);
                self.exchange
                    .ledger
                    .lapse(id, is_waiting)
                    .into_iter()
                    .for_each(|trade| self.store_trade(trade));
            }
        }
    }

    /// An urgent job that now asks for something else was not what its partners gave way to. It looks anew.
    pub(super) fn retract_trades(&mut self, now: Moment, id: JobId) {
        let is_buyer = self.exchange.ledger.trades_of(id).any(|trade| trade.urgent.job == id);
        if is_buyer && self.step_back(id) {
            let is_waiting = |other| is_unstarted(&self.jobs, other);
            let undone = self.exchange.ledger.undo(now, id, is_waiting);
            let paid = undone.iter().fold(Span::ZERO, |sum, trade| sum + trade.price);
            undone.into_iter().for_each(|trade| self.store_trade(trade));
            self.change_trading(id, |it| it.spent = paid);
            self.exchange.seeking.end(id);
        }
    }

    /// Puts a job in its own place again, and its partners in theirs. Says whether it still waited.
    fn step_back(&mut self, id: JobId) -> bool {
        let Some(job) = self.jobs.get(&id).filter(|job| job.is_unstarted()) else { return false };
        self.return_places(id, job.record.trading.as_ref().and_then(|it| it.place.clone()));
        self.scheduler.move_back(id);
        self.change_trading(id, |it| it.place = None);
        true
    }

    /// For a job that has just ended.
    pub(super) fn close_trades(&mut self, now: Moment, record: &JobRecord) {
        let (Some(trading), id) = (&record.trading, record.id) else { return };
        let closed = if record.attempts > 0 {
            self.exchange.ledger.settle(id, record.usage.map_or(Span::ZERO, |usage| usage.seconds))
        } else {
            self.return_places(id, trading.place.clone());
            self.exchange.ledger.undo(now, id, |other| is_unstarted(&self.jobs, other))
        };
        closed.into_iter().for_each(|trade| self.store_trade(trade));
        trading.latest_start.map(|at| self.exchange.deadlines.remove(&(at, id)));
        self.exchange.seeking.end(id);
        self.scheduler.move_back(id);
    }

    /// Exchanges places again, from the job's latest trade back, for as long as no later trade has built on one.
    fn return_places(&mut self, id: JobId, mut place: Option<Place>) {
        for trade in Vec::from_iter(self.exchange.ledger.trades_of(id).cloned()) {
            let other = if trade.urgent.job == id { trade.flexible.job } else { trade.urgent.job };
            let is_last =
                self.exchange.ledger.trades_of(other).next().is_some_and(|last| last.id == trade.id);
            let partner = self.jobs.get(&other).filter(|job| is_last && job.is_unstarted());
            let theirs = partner.and_then(|job| job.record.trading.as_ref()?.place.clone());
            let Some((ours, theirs)) = place.take().zip(theirs) else { return };
            self.scheduler.swap_places(id, other);
            let refund = if trade.urgent.job == other { trade.price } else { Span::ZERO };
            self.change_trading(other, |it| (it.place, it.spent) = (Some(ours), it.spent - refund));
            place = Some(theirs);
        }
    }

    /// Call it when all jobs have been loaded and queued.
    pub(super) fn restore_trades(&mut self) {
        let traded =
            || self.jobs.values().filter_map(|job| Some((job.record.id, job.record.trading.as_ref()?)));
        let places = Vec::from_iter(traded().filter_map(|(id, it)| Some((id, it.place.as_ref()?.job))));
        let deadlines =
            traded().filter(|it| it.1.place.is_some()).filter_map(|(id, it)| Some((it.latest_start?, id)));
        self.exchange.deadlines = deadlines.collect();
        self.scheduler.restore_places(&places);
    }

    fn change_trading(&mut self, id: JobId, change: impl FnOnce(&mut Trading)) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        change(job.record.trading.get_or_insert_default());
        let (before, terms) = (job.class, Terms::of(&job.record));
        let class = self.enter_class(terms);
        self.classes.leave(before);
        self.jobs.entry(id).and_modify(|job| job.class = class);
        self.unsettled.insert(id);
        self.order_changed = true;
    }

    fn store_trade(&mut self, trade: Trade) {
        for user in [&trade.urgent.user, &trade.flexible.user] {
            let account = self.exchange.ledger.accounts().get(user);
            self.changes.trade_accounts.extend(account.map(|&account| (user.clone(), account)));
        }
        self.changes.trades.insert(trade.id, trade);
    }
}
