//! What the ledger's entries mean for each account. Folding and reporting both go by this.

use std::collections::{BTreeMap, HashMap};
use std::fmt;

use dandori_model::usage::{Grouping, HOUR, NO_PROJECT, Rates};
use dandori_model::{Gpus, JobId, Moment, Span};

use super::sums::{Hour, Peaks, Sum, Sums, hour_of, start_of};
use super::{Ledger, Level, Outcome, Place, Ran, Shift};
use crate::sql::values;
use crate::{Reader, Result};

pub const GIB: f64 = (1 << 30) as f64;
pub const COST_PARTS: f64 = 1e9;

/// One line of some report.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Account<'a> {
    /// Empty for everyone.
    pub user: &'a str,
    pub by: Grouping,
    pub name: &'a str,
}

impl<'a> Account<'a> {
    /// All of one user, or of everyone.
    pub fn total(user: &'a str) -> Self {
        Self { user: "", by: Grouping::User, name: user }
    }

    pub fn of_everyone(by: Grouping, name: &'a str) -> Self {
        Self { user: "", by, name }
    }
}

/// Its key in the database. A user's name has no slash.
impl fmt::Display for Account<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.user, self.by, self.name)
    }
}

/// Amounts that belong to a stretch of time, or to a moment.
pub struct Posting {
    from: Moment,
    to: Moment,
    amounts: Vec<(Sum, i128)>,
    /// They fall at its start.
    pub peaks: Peaks,
}

/// The first and the last hour.
type Hours = (Hour, Hour);

fn hours(from: Moment, to: Moment) -> Hours {
    (hour_of(from), hour_of(from.max(to - Span::micros(1))))
}

impl Posting {
    pub fn hours(&self) -> Hours {
        hours(self.from, self.to)
    }

    /// Adds what falls from the start of one hour to that of a later one.
    pub fn add_between(&self, from: Hour, to: Hour, sums: &mut Sums) {
        let (first, last) = self.hours();
        if to <= first || from > last {
            return;
        }
        let micros = |until: Moment| i128::from((until - self.from).as_micros());
        let before = |amount: i128, hour| match hour {
            _ if hour <= first => 0,
            _ if hour > last => amount,
            // In two steps, lest it overflow.
            _ => {
                let (part, whole) = (micros(start_of(hour)), micros(self.to));
                amount / whole * part + amount % whole * part / whole
            }
        };
        for &(sum, amount) in &self.amounts {
            sums[sum] += match sum {
                _ if sum < Sum::CoreTime => amount * i128::from(from <= first),
                _ if sum < Sum::JobsOver => before(amount, to) - before(amount, from),
                _ => amount * i128::from(to > last),
            };
        }
    }
}

/// The hours in which a job has been counted: on each node, and under the empty name on any.
pub type Counted = BTreeMap<String, Hours>;

pub struct Postings<'a> {
    reader: &'a Reader,
    rates: &'a Rates,
    all: Vec<Posting>,
    accounts: HashMap<Account<'a>, Vec<usize>>,
    /// Of the jobs that may have further runs.
    pub jobs: BTreeMap<JobId, Counted>,
}

impl<'a> Postings<'a> {
    /// The rows follow those that are folded.
    pub fn new(reader: &'a Reader, rates: &'a Rates, rows: &'a [Ledger]) -> Result<Self> {
        let mut postings =
            Self { reader, rates, all: Vec::new(), accounts: HashMap::new(), jobs: BTreeMap::new() };
        for ledger in rows {
            ledger.runs.iter().try_for_each(|ran| postings.add_run(ran))?;
            ledger.shifts.iter().for_each(|shift| postings.add_shift(ledger.at, shift));
        }
        Ok(postings)
    }

    pub fn accounts(&self) -> impl Iterator<Item = Account<'a>> {
        self.accounts.keys().copied()
    }

    pub fn of<'b>(&'b self, account: Account<'b>) -> impl Iterator<Item = &'b Posting> {
        let accounts: &HashMap<Account<'b>, _> = &self.accounts;
        accounts.get(&account).into_iter().flatten().map(|&place| &self.all[place])
    }

    fn post(&mut self, accounts: &[Account<'a>], mut posting: Posting) {
        posting.amounts.retain(|&(_, amount)| amount != 0);
        accounts.iter().for_each(|&account| self.accounts.entry(account).or_default().push(self.all.len()));
        self.all.push(posting);
    }

    fn add_shift(&mut self, at: Moment, shift: &'a Shift) {
        let of_license = |name| Account::of_everyone(Grouping::License, name);
        let of_node = |name| vec![Account::total(""), Account::of_everyone(Grouping::Node, name)];
        let (accounts, level, moments) = match &shift.level {
            Level::Cores(node) => (of_node(node), Sum::Capacity, Sum::CapacityMoments),
            Level::Draw(node) => (of_node(node), Sum::Draw, Sum::DrawMoments),
            Level::Saving(node) => (of_node(node), Sum::Saving, Sum::SavingMoments),
            Level::Rent(node) => (of_node(node), Sum::Rent, Sum::RentMoments),
            Level::Seats(name) => (vec![of_license(name)], Sum::Capacity, Sum::CapacityMoments),
            Level::Taken(name) => (vec![of_license(name)], Sum::Taken, Sum::TakenMoments),
            Level::Full(name) => (vec![of_license(name)], Sum::Full, Sum::FullMoments),
            Level::Starved { license, user } => {
                let accounts = vec![of_license(license), Account { user, ..of_license(license) }];
                (accounts, Sum::Starved, Sum::StarvedMoments)
            }
        };
        let change = i128::from(shift.to) - i128::from(shift.from);
        let amounts = vec![(level, change), (moments, change * i128::from(at.as_micros()))];
        let peaks = [0, if level == Sum::Taken { shift.to } else { 0 }];
        self.post(&accounts, Posting { from: at, to: at, amounts, peaks });
    }

    fn add_run(&mut self, ran: &'a Ran) -> Result<()> {
        let (user, rates) = (&*ran.user, self.rates);
        let both = |by, name| [Account::of_everyone(by, name), Account { user, by, name }];
        let mut counted = self.counted(ran)?;
        let on_node = |place: &Place| {
            let gpus = f64::from(place.gpu_parts) / f64::from(Gpus::PARTS);
            rates.of_room(&place.node, place.cpus.into(), gpus, place.memory.0 as f64 / GIB)
        };
        let mut hourly = 0.0;
        for place in &ran.places {
            let (before, price) = (widen(&mut counted, &place.node, ran), on_node(place));
            self.post_run(
                &both(Grouping::Node, &*place.node),
                ran,
                ran.posting(std::slice::from_ref(place), price, 0),
                before,
            );
            hourly += price;
        }
        let before = widen(&mut counted, "", ran);
        for (name, &seats) in &ran.licenses {
            let price = rates.of_seats(name, seats);
            self.post_run(
                &both(Grouping::License, &**name),
                ran,
                ran.posting(&ran.places, price, seats),
                before,
            );
            hourly += price;
        }
        let project = both(Grouping::Project, ran.project.as_deref().unwrap_or(NO_PROJECT));
        let accounts = [[Account::total(""), Account::total(user)], project, both(Grouping::App, &*ran.app)];
        self.post_run(accounts.as_flattened(), ran, ran.posting(&ran.places, hourly, 0), before);
        if ran.is_array || ran.outcome != Outcome::Succeeded {
            self.jobs.insert(ran.job, counted);
        }
        Ok(())
    }

    fn counted(&mut self, ran: &Ran) -> Result<Counted> {
        match self.jobs.remove(&ran.job) {
            Some(counted) => Ok(counted),
            None if !ran.is_array && ran.attempt == 1 => Ok(Counted::new()),
            None => {
                let query = "SELECT record FROM usage_jobs WHERE job = $1";
                Ok(self.reader.sql.one(query, values![ran.job], |row| row.json())?.unwrap_or_default())
            }
        }
    }

    /// A job counts once however many runs it has, so a later run only moves its first or its last hour.
    fn post_run(
        &mut self,
        accounts: &[Account<'a>],
        ran: &Ran,
        mut posting: Posting,
        counted: Option<Hours>,
    ) {
        let (first, last) = hours(ran.started, ran.ended);
        let mut shift = |sum, from, to| {
            for (hour, amount) in [(from, -1), (to, 1)].into_iter().filter(|_| from != to) {
                let at = start_of(hour);
                self.post(
                    accounts,
                    Posting { from: at, to: at, amounts: vec![(sum, amount)], peaks: [0; 2] },
                );
            }
        };
        match counted {
            None => posting.amounts.extend([(Sum::JobsBegun, 1), (Sum::JobsOver, 1)]),
            Some((begun, over)) => {
                shift(Sum::JobsBegun, begun, begun.min(first));
                shift(Sum::JobsOver, over, over.max(last));
            }
        }
        self.post(accounts, posting);
    }
}

/// Takes a run's hours in, and returns those that were counted before.
fn widen(counted: &mut Counted, node: &str, ran: &Ran) -> Option<Hours> {
    let ((first, last), before) = (hours(ran.started, ran.ended), counted.get(node).copied());
    counted.insert(node.into(), before.map_or((first, last), |it| (it.0.min(first), it.1.max(last))));
    before
}

impl Ran {
    /// For the part of it that is on some of its nodes, at a price for each hour.
    fn posting(&self, own: &[Place], hourly: f64, seats: u32) -> Posting {
        let micros = |span: Span| i128::from(span.as_micros());
        let (length, wait) = (micros(self.ended - self.started), self.started - self.ready);
        let sum = |amount: fn(&Place) -> i128| own.iter().map(amount).sum::<i128>();
        let (cores, memory) = (sum(|place| place.cpus.into()), sum(|place| place.memory.0.into()));
        let mut amounts = Vec::with_capacity(18);
        amounts.extend([
            (Sum::RunsBegun, 1),
            (Sum::Tasks, (self.attempt == 1).into()),
            (Sum::Wait, micros(wait)),
            (Sum::CoreTime, cores * length),
            (Sum::MemoryTime, memory * length),
            (Sum::GpuPartTime, sum(|place| place.gpu_parts.into()) * length),
            (Sum::SeatTime, i128::from(seats) * length),
            (Sum::Cost, (hourly * COST_PARTS * length as f64 / HOUR.as_micros() as f64).round() as i128),
            (Sum::RunsOver, 1),
            (Sum::Failures, (self.outcome == Outcome::Failed).into()),
        ]);
        if let Some(used) = self.used {
            // Only the sum over the nodes is measured, so they share it by their cores.
            amounts.extend([
                (Sum::CpuTime, micros(used.cpu) * cores / self.cores().max(1)),
                (Sum::MeasuredCoreTime, cores * length),
                (Sum::MeasuredMemoryTime, memory * length),
                (Sum::PeakMemoryTime, i128::from(used.peak_memory.0) * own.len() as i128 * length),
            ]);
            if let Some(limit) = self.time_limit {
                amounts.extend([(Sum::TimeAllowed, micros(limit)), (Sum::TimeTaken, micros(used.seconds))]);
            }
        }
        Posting { from: self.started, to: self.ended, amounts, peaks: [wait.as_micros().unsigned_abs(), 0] }
    }

    fn cores(&self) -> i128 {
        self.places.iter().map(|place| i128::from(place.cpus)).sum()
    }
}
