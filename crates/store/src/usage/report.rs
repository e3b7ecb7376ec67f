//! The report: what is folded, what is not yet, and what is going on.

use std::collections::BTreeSet;

use dandori_model::usage::{
    CHARTED, Energy, Grain, Grouping, Period, Rates, SeatUsage, UsageChart, UsageLine, UsageReport,
    UsageSeries,
};
use dandori_model::{Gpus, Moment, Span};

use super::Ledger;
use super::days::day_of;
use super::fold::STEP;
use super::postings::{Account, COST_PARTS, GIB, Postings};
use super::sums::{Hour, Peak, Sum, Sums, Totals, hour_of};
use crate::sql::values;
use crate::{Reader, Result};

pub struct Question<'a> {
    pub by: Grouping,
    pub period: Period,
    pub user: Option<&'a str>,
    pub rates: &'a Rates,
    pub limit: usize,
    /// The runs that were going on, and the moment at which that was.
    pub going_on: Ledger,
    /// Where the ledger ended at that moment.
    pub ledger_end: u64,
}

/// Cuts a period into the columns of a chart.
type Columns<'a> = &'a dyn Fn(Period) -> (Grain, Vec<Moment>);

/// An account between two moments.
struct Stretch {
    from: Moment,
    to: Moment,
    before: Sums,
    after: Totals,
}

struct Books<'a> {
    reader: &'a Reader,
    unfolded: Postings<'a>,
    by: Grouping,
    /// Empty for everyone.
    user: &'a str,
    now: Moment,
    rates: &'a Rates,
}

impl Reader {
    /// `None` if the ledger has since been folded past the question's end, so that it must be put again.
    pub fn usage(&self, question: Question, columns: Option<Columns>) -> Result<Option<UsageReport>> {
        let Question { by, period, user, rates, limit, going_on, ledger_end } = question;
        let ((folded, is_priced), now) = (self.folded(rates)?, going_on.at);
        if folded > ledger_end {
            return Ok(None);
        }
        let (mut rows, reached) = self.ledger(folded, ledger_end, STEP)?;
        let is_complete = is_priced && reached == ledger_end;
        if is_complete {
            rows.push(going_on);
        }
        let unfolded = Postings::new(self, rates, &rows)?;
        let books = Books { reader: self, unfolded, by, user: user.unwrap_or_default(), now, rates };
        let period = period.since(self.first_booked()?.unwrap_or(now));

        let cluster = books.stretch(Account::total(""), period)?;
        let total = books.stretch(Account::total(books.user), period)?.line("total", &cluster, rates);
        let mut lines = books.lines(period, &cluster)?;
        let chart = columns.map(|columns| books.chart(&lines, columns(period), period.to)).transpose()?;
        let more = lines.len().saturating_sub(limit) as u64;
        lines.truncate(limit);
        Ok(Some(UsageReport {
            by,
            from: period.from,
            to: period.to,
            user: user.map(String::from),
            currency: rates.currency.clone(),
            is_complete,
            lines,
            more,
            total,
            cluster: cluster.line("cluster", &cluster, rates),
            chart,
        }))
    }
}

impl Books<'_> {
    fn account<'b>(&'b self, name: &'b str) -> Account<'b> {
        if self.by == Grouping::User {
            Account::total(name)
        } else {
            Account { user: self.user, by: self.by, name }
        }
    }

    /// Those that may have something since this moment.
    fn names(&self, since: Moment) -> Result<BTreeSet<String>> {
        if self.by == Grouping::User && !self.user.is_empty() {
            return Ok([self.user.into()].into());
        }
        let prefix = self.account("").to_string();
        // The character that follows the slash.
        let end = format!("{}0", &prefix[..prefix.len() - 1]);
        let query = "SELECT account FROM usage_accounts WHERE account > $1 AND account < $2 AND latest >= $3";
        let folded = self.reader.sql.all(query, values![&*prefix, &*end, day_of(hour_of(since))], |row| {
            Ok(row.text()?.strip_prefix(&prefix).unwrap_or_default().to_owned())
        })?;
        let unfolded =
            self.unfolded.accounts().filter(|it| !it.name.is_empty() && *it == self.account(it.name));
        Ok(unfolded.map(|account| account.name.to_owned()).chain(folded).collect())
    }

    fn totals(&self, account: Account, end: Moment) -> Result<Totals> {
        let mut totals = self.reader.totals_before(&account.to_string(), hour_of(end))?;
        for posting in self.unfolded.of(account).filter(|posting| posting.hours().0 < hour_of(end)) {
            posting.add_between(Hour::MIN, hour_of(end), &mut totals.sums);
            totals.note(posting.hours().0, posting.peaks);
        }
        Ok(totals)
    }

    /// From each of these moments to the next.
    fn stretches(&self, account: Account, bounds: &[Moment]) -> Result<Vec<Stretch>> {
        let (mut stretches, mut last) = (Vec::new(), None);
        for &bound in bounds {
            let after = self.totals(account, bound)?;
            if let Some((from, before)) = last.replace((bound, after.sums)) {
                stretches.push(Stretch { from, to: bound.min(self.now), before, after });
            }
        }
        Ok(stretches)
    }

    fn stretch(&self, account: Account, Period { from, to }: Period) -> Result<Stretch> {
        let (before, after) = (self.totals(account, from)?.sums, self.totals(account, to)?);
        Ok(Stretch { from, to: to.min(self.now), before, after })
    }

    fn lines(&self, period: Period, cluster: &Stretch) -> Result<Vec<UsageLine>> {
        let mut lines = Vec::new();
        for name in self.names(period.from)? {
            let own = self.stretch(self.account(&name), period)?;
            let levels = [Sum::Capacity, Sum::Starved, Sum::Rent];
            if own.runs() == 0 && levels.iter().all(|&level| own.held(level) == 0.0) {
                continue;
            }
            let whole = match self.by {
                Grouping::User | Grouping::Project | Grouping::App => cluster,
                _ if self.user.is_empty() => &own,
                _ => &self.stretch(Account::of_everyone(self.by, &name), period)?,
            };
            let line = own.line(&name, whole, self.rates);
            lines.push(if self.by == Grouping::License { own.with_seats(line, whole) } else { line });
        }
        lines.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        Ok(lines)
    }

    fn chart(
        &self,
        lines: &[UsageLine],
        (grain, starts): (Grain, Vec<Moment>),
        end: Moment,
    ) -> Result<UsageChart> {
        let (bounds, is_license) = ([&starts[..], &[end]].concat(), self.by == Grouping::License);
        let amounts = |account| -> Result<Vec<i128>> {
            let sum = if is_license { Sum::SeatTime } else { Sum::CoreTime };
            Ok(self.stretches(account, &bounds)?.iter().map(|stretch| stretch.added(sum)).collect())
        };
        let has_others = lines.len() > CHARTED && !is_license;
        let mut others = if has_others { amounts(Account::total(self.user))? } else { Vec::new() };
        let mut series = Vec::new();
        for UsageLine { name, .. } in lines.iter().take(CHARTED) {
            let own = amounts(self.account(name))?;
            others.iter_mut().zip(&own).for_each(|(rest, own)| *rest -= own);
            let whole = if is_license {
                self.stretches(Account::of_everyone(self.by, name), &bounds)?
            } else {
                Vec::new()
            };
            series.push(UsageSeries {
                name: name.clone(),
                seconds: own.into_iter().map(seconds).collect(),
                peak_seats: whole.iter().map(Stretch::peak_seats).collect(),
                seats: whole.iter().map(Stretch::seats).collect(),
            });
        }
        Ok(UsageChart { grain, starts, series, others: others.into_iter().map(seconds).collect() })
    }
}

fn seconds(micros: i128) -> f64 {
    micros.max(0) as f64 / 1e6
}

fn count(sum: i128) -> u64 {
    sum.try_into().unwrap_or(0)
}

/// A lost node's runs may turn out to have gone on, while it counted for nothing.
fn utilization(used: f64, capacity: f64) -> Option<f64> {
    (capacity > 0.0).then(|| (used / capacity).min(1.0))
}

impl Stretch {
    fn added(&self, sum: Sum) -> i128 {
        self.after.sums[sum] - self.before[sum]
    }

    /// A level times the seconds for which it held.
    fn held(&self, level: Sum) -> f64 {
        seconds(self.after.sums.integral(level, self.to) - self.before.integral(level, self.from))
    }

    fn runs(&self) -> u64 {
        count(self.after.sums[Sum::RunsBegun] - self.before[Sum::RunsOver])
    }

    fn seats(&self) -> u64 {
        count(self.after.sums[Sum::Capacity])
    }

    fn peak_seats(&self) -> u64 {
        self.after.highest_since(Peak::Taken, hour_of(self.from)).max(count(self.before[Sum::Taken]))
    }

    /// `whole` is the account that has the capacity.
    fn line(&self, name: &str, whole: &Self, rates: &Rates) -> UsageLine {
        let ratio =
            |part, all| (self.added(all) > 0).then(|| self.added(part) as f64 / self.added(all) as f64);
        let mean_wait = ratio(Sum::Wait, Sum::RunsBegun).map(|micros| Span::micros(micros.round() as i64));
        let longest_wait =
            Span::micros(self.after.highest_since(Peak::Wait, hour_of(self.from)).cast_signed());
        let core_seconds = seconds(self.added(Sum::CoreTime));
        UsageLine {
            name: name.into(),
            jobs: count(self.after.sums[Sum::JobsBegun] - self.before[Sum::JobsOver]).min(self.runs()),
            tasks: count(self.added(Sum::Tasks)),
            runs: self.runs(),
            failures: count(self.added(Sum::Failures)),
            cpu_seconds: seconds(self.added(Sum::CpuTime)),
            core_seconds,
            gpu_seconds: seconds(self.added(Sum::GpuPartTime)) / f64::from(Gpus::PARTS),
            memory_gib_seconds: seconds(self.added(Sum::MemoryTime)) / GIB,
            utilization: utilization(core_seconds, whole.held(Sum::Capacity)),
            mean_wait,
            longest_wait: mean_wait.map(|_| longest_wait),
            cpu_efficiency: ratio(Sum::CpuTime, Sum::MeasuredCoreTime),
            memory_efficiency: ratio(Sum::PeakMemoryTime, Sum::MeasuredMemoryTime),
            time_efficiency: ratio(Sum::TimeTaken, Sum::TimeAllowed),
            cost: rates.are_set().then(|| self.added(Sum::Cost) as f64 / COST_PARTS),
            seats: None,
            energy: self.energy(rates),
        }
    }

    fn energy(&self, rates: &Rates) -> Energy {
        // Milliwatts for kilowatts, and millionths for money.
        let hourly = |level| self.held(level) / 3600.0 / 1e6;
        let is_known = hourly(Sum::Draw) + hourly(Sum::Saving) > 0.0;
        let [kwh, kwh_saved] = [Sum::Draw, Sum::Saving].map(|level| is_known.then(|| hourly(level)));
        Energy {
            kwh,
            kwh_saved,
            energy_cost: rates.of_energy(kwh),
            energy_cost_saved: rates.of_energy(kwh_saved),
            cloud_cost: Some(hourly(Sum::Rent)).filter(|&cost| cost > 0.0),
        }
    }

    fn with_seats(&self, line: UsageLine, whole: &Self) -> UsageLine {
        let seats = SeatUsage {
            seat_seconds: seconds(self.added(Sum::SeatTime)),
            seats: whole.seats(),
            peak_seats: whole.peak_seats(),
            seconds_at_limit: whole.held(Sum::Full),
            seat_wait_seconds: self.held(Sum::Starved),
        };
        UsageLine {
            utilization: utilization(seats.seat_seconds, whole.held(Sum::Capacity)),
            seats: Some(seats),
            ..line
        }
    }
}
