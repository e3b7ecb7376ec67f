//! The stretch of time that a report covers, and its columns.

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::UsageQuery;
use crate::job::words;
use crate::{Invalid, Moment, Span, refuse};

/// Usage is kept by the hours of UTC.
pub const HOUR: Span = Span::seconds(3600);
const USUAL: Span = Span::seconds(30 * 86_400);
const MOST_HOURS: i64 = 72;
const MOST_DAYS: i64 = 93;

words! {
    Grain {
        Hour = "hour",
        Day = "day",
        Month = "month",
    }
}

/// Whole hours, at least one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Period {
    pub from: Moment,
    pub to: Moment,
}

fn floor(moment: Moment) -> Moment {
    Moment::from_micros(moment.as_micros().max(0) / HOUR.as_micros() * HOUR.as_micros())
}

fn ceiling(moment: Moment) -> Moment {
    floor(moment + (HOUR - Span::micros(1)))
}

/// Always rounded down, so that days follow each other without overlap in any zone.
fn start_of(day: Date, zone: &TimeZone) -> Option<Moment> {
    local(day.to_datetime(Time::midnight()), zone).map(floor)
}

fn local(time: DateTime, zone: &TimeZone) -> Option<Moment> {
    Some(time.to_zoned_datetime(zone.clone()).ok()?.timestamp().into())
}

fn bound(text: &str, is_end: bool, now: Moment, zone: &TimeZone) -> Result<Moment, Invalid> {
    let text = text.trim();
    let read = || {
        let today = zone.to_datetime(Timestamp::from(now)).date();
        let day = match text.to_ascii_lowercase().as_str() {
            "today" => Some(today),
            "yesterday" => today.yesterday().ok(),
            text if text.contains(['t', ' ']) => None,
            text => Some(text.parse::<Date>().ok()?),
        };
        if let Some(day) = day {
            return start_of(if is_end { day.tomorrow().ok()? } else { day }, zone);
        }
        let moment = text.parse().ok().or_else(|| local(text.parse().ok()?, zone))?;
        Some(if is_end { ceiling(moment) } else { floor(moment) })
    };
    read().ok_or_else(|| {
        let shown: String = text.chars().take(40).collect();
        Invalid(format!("{shown:?} is no date or moment; write it like 2030-01-31 or 2030-01-31T09:00"))
    })
}

impl UsageQuery {
    pub fn time_zone(&self) -> Result<TimeZone, Invalid> {
        let Some(name) = &self.zone else { return Ok(TimeZone::system()) };
        TimeZone::get(name)
            .or_else(|_| refuse!("the server knows no such time zone; name one like Asia/Tokyo"))
    }

    /// It ends with the present hour at the latest. All time begins in 1970.
    pub fn period(&self, now: Moment, zone: &TimeZone) -> Result<Period, Invalid> {
        let stated = self.to.as_deref().map(|text| bound(text, true, now, zone)).transpose()?;
        let end = stated.unwrap_or(now).min(now);
        let from = match (self.from.as_deref(), self.last.as_deref().map(str::trim)) {
            (Some(_), Some(_)) => refuse!("give either where the period begins or how long it is, not both"),
            (Some(text), None) => bound(text, false, now, zone)?,
            (None, Some("all")) => Moment::default(),
            (None, Some(span)) => floor(end - span.parse::<Span>()?),
            (None, None) => floor(end - USUAL),
        };
        let to = stated.unwrap_or(Moment::NEVER).min(floor(now) + HOUR);
        if from >= to {
            let fault = if from > now { "begins in the future" } else { "ends before it begins" };
            refuse!("the period {fault}; choose an earlier start");
        }
        Ok(Period { from, to })
    }
}

impl Period {
    /// All time begins with the first thing that happened.
    pub fn since(self, first: Moment) -> Self {
        if self.from == Moment::default() {
            Self { from: floor(first).min(self.to - HOUR), ..self }
        } else {
            self
        }
    }

    /// Where each column of a chart begins. The first and the last may be cut short.
    pub fn columns(self, zone: &TimeZone) -> (Grain, Vec<Moment>) {
        let hours = (self.to - self.from).as_micros() / HOUR.as_micros();
        if hours <= MOST_HOURS {
            return (Grain::Hour, (0..hours).map(|hour| self.from + Span::seconds(3600 * hour)).collect());
        }
        let grain = if hours <= 24 * MOST_DAYS { Grain::Day } else { Grain::Month };
        let next = |day: &Date| if grain == Grain::Day { *day } else { day.last_of_month() }.tomorrow().ok();
        let days = std::iter::successors(Some(zone.to_datetime(Timestamp::from(self.from)).date()), next);
        let later = days.skip(1).map_while(|day| start_of(day, zone)).skip_while(|&start| start <= self.from);
        (grain, [self.from].into_iter().chain(later.take_while(|&start| start < self.to)).collect())
    }
}

impl Grain {
    /// Names the column that begins then.
    pub fn label(self, start: Moment, zone: &TimeZone) -> String {
        // Where a zone's hours are not those of UTC, a day's column begins on the evening before.
        let within = if self == Self::Hour { start } else { start + (HOUR - Span::seconds(1)) };
        let pattern = match self {
            Self::Hour => "%a %H:%M",
            Self::Day => "%-d %b",
            Self::Month => "%b %Y",
        };
        zone.to_datetime(within.into()).strftime(pattern).to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BERLIN: &str = "CET-1CEST,M3.5.0,M10.5.0/3";
    const INDIA: &str = "IST-5:30";

    fn period(zone: &str, [from, to, last]: [&str; 3]) -> Result<Period, Invalid> {
        let given = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
        let query = UsageQuery { from: given(from), to: given(to), last: given(last), ..Default::default() };
        query.period("2030-06-10T12:20:00Z".parse().unwrap(), &TimeZone::posix(zone).unwrap())
    }

    #[test]
    fn periods_are_whole_hours() {
        for (zone, asked, from, to) in [
            (BERLIN, ["", "", ""], "2030-05-11T12", "2030-06-10T13"),
            (BERLIN, ["2030-03-01", "2030-03-31", ""], "2030-02-28T23", "2030-03-31T22"),
            (INDIA, ["2030-03-01", "2030-03-31", ""], "2030-02-28T18", "2030-03-31T18"),
            (BERLIN, ["2030-03-01 09:15", "2030-03-01T08:45:00Z", ""], "2030-03-01T08", "2030-03-01T09"),
            (BERLIN, ["", "2030-06-02", "2d"], "2030-05-31T22", "2030-06-02T22"),
            (BERLIN, ["yesterday", "Yesterday", ""], "2030-06-08T22", "2030-06-09T22"),
            (BERLIN, ["today", "today", ""], "2030-06-09T22", "2030-06-10T13"),
            (BERLIN, ["", "", "1y"], "2029-06-10T12", "2030-06-10T13"),
            (BERLIN, ["", "2099-01-01", "all"], "1970-01-01T00", "2030-06-10T13"),
        ] {
            let [from, to] = [from, to].map(|hour| format!("{hour}:00:00Z").parse().unwrap());
            assert_eq!(period(zone, asked), Ok(Period { from, to }), "{asked:?}");
        }
        for asked in [["2030-02-30", "", ""], ["2031-01-01", "", ""], ["", "", "7"], ["2030-01-01", "", "1d"]]
        {
            assert!(period(BERLIN, asked).is_err(), "{asked:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn columns_tile_any_period(
            (year, month, day) in (1960..2033, 0..14, 0..33), hours in 0..30_000, junk: String, way in 0..4, in_india: bool,
        ) {
            let (zone, date) = (if in_india { INDIA } else { BERLIN }, format!("{year}-{month:02}-{day:02}"));
            let last = format!("{}h", hours >> (year % 10));
            let asked = [[&*date, "", ""], ["", &*date, &*last], ["", "", &*last], [&*junk, "", ""]][way as usize];
            if let Ok(period) = period(zone, asked) {
                let (_, starts) = period.columns(&TimeZone::posix(zone).unwrap());
                prop_assert!(starts[0] == period.from && starts.len() < 800);
                prop_assert!(starts.iter().chain([&period.to]).is_sorted_by(|a, b| a < b));
                prop_assert!(starts.iter().all(|&start| floor(start) == start));
            }
        }
    }
}
