//! Points in time, as `--begin` and `--starttime` take them.

use dandori_model::{Moment, Span};
use jiff::ZonedDateTime;
use jiff::civil::{Date, Time};

use super::number;

/// Which day is meant by a time alone, and which year by a day alone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lean {
    /// The next.
    Future,
    /// This one.
    Present,
}

const NAMED_HOURS: [(&str, i8); 5] =
    [("midnight", 0), ("elevenses", 11), ("noon", 12), ("fika", 15), ("teatime", 16)];
const UNITS: [(&str, i64); 5] =
    [("second", 1), ("minute", 60), ("hour", 3600), ("day", 86_400), ("week", 604_800)];
/// Every place to cut a text into a day and a time is tried, so it must be short.
const MOST_BYTES: usize = 100;

/// `now+2hours`, `16:00`, `4:00pm`, `noon`, `tomorrow`, `01/31`, `013130`, `2030-01-31T09:00` and their like.
pub fn moment(text: &str, now: &ZonedDateTime, lean: Lean) -> Option<Moment> {
    let text = Some(text.trim()).filter(|text| text.len() <= MOST_BYTES)?.to_ascii_lowercase();
    if let Some(offset) = text.strip_prefix("now") {
        let now = Moment::from(now.timestamp());
        return match offset.trim_start().split_at_checked(1) {
            None => offset.is_empty().then_some(now),
            Some(("+", amount)) => Some(now + span(amount)?),
            Some(("-", amount)) => Some(now - span(amount)?),
            Some(_) => None,
        };
    }
    let local = |date: Date, time: Time| {
        date.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok().map(|it| it.timestamp())
    };
    let mut cuts =
        text.match_indices(['t', '-', ' ']).map(|(at, _)| (text[..at].trim(), text[at + 1..].trim()));
    let (dates, time) = if let Some(time) = time_of_day(&text) {
        ([now.date(), now.date().tomorrow().ok()?], time)
    } else if let Some(dates) = days(&text, now.date()) {
        (dates, Time::midnight())
    } else {
        let read = |day, time| Some((days(day, now.date())?, time_of_day(time)?));
        cuts.find_map(|(left, right)| read(left, right).or_else(|| read(right, left)))?
    };
    let first = local(dates[0], time)?;
    let is_past = lean == Lean::Future && first < now.timestamp();
    // A day without its year means next year's only once the whole day has gone.
    let is_next = is_past && (dates[0] < now.date() || time_of_day(&text).is_some());
    if is_next { local(dates[1], time) } else { Some(first) }.map(Into::into)
}

fn span(text: &str) -> Option<Span> {
    let (digits, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim_start();
    let is_named = |name: &str| unit.is_empty() || unit.strip_suffix('s').unwrap_or(unit) == name;
    let (_, seconds) = UNITS.into_iter().find(|(name, _)| is_named(name))?;
    Some(Span::seconds(i64::from(number::<u32>(digits)?) * seconds))
}

fn time_of_day(text: &str) -> Option<Time> {
    if let Some((_, hour)) = NAMED_HOURS.into_iter().find(|(name, _)| *name == text) {
        return Time::new(hour, 0, 0, 0).ok();
    }
    let half =
        [("am", 0), ("pm", 12)].into_iter().find_map(|(end, add)| Some((text.strip_suffix(end)?, add)));
    let clock = half.map_or(text, |(clock, _)| clock.trim_end());
    let (hour, minute, second) = match clock.split(':').map(number).collect::<Option<Vec<i8>>>()?[..] {
        [hour] if half.is_some() => (hour, 0, 0),
        [hour, minute] => (hour, minute, 0),
        [hour, minute, second] => (hour, minute, second),
        _ => return None,
    };
    let hour = match half {
        Some(_) if hour > 12 => return None,
        Some((_, add)) => hour % 12 + add,
        None => hour,
    };
    Time::new(hour, minute, second, 0).ok()
}

/// The day, and the one that is meant if that has gone.
fn days(text: &str, today: Date) -> Option<[Date; 2]> {
    let fields = |separator| text.split(separator).map(number).collect::<Option<Vec<i16>>>();
    let date =
        |year, month: i16, day: i16| Date::new(year, month.try_into().ok()?, day.try_into().ok()?).ok();
    let fields = match text {
        "today" => return Some([today; 2]),
        "tomorrow" => return Some([today.tomorrow().ok()?; 2]),
        _ if text.contains('-') => {
            let [year @ 1000..=9999, month, day] = fields('-')?[..] else { return None };
            return Some([date(year, month, day)?; 2]);
        }
        _ if text.contains('/') => fields('/')?,
        _ if text.contains('.') => fields('.')?,
        _ => (0..text.len()).step_by(2).map(|at| number(text.get(at..at + 2)?)).collect::<Option<_>>()?,
    };
    match fields[..] {
        [month, day] => {
            let this = date(today.year(), month, day)?;
            Some([this, date(today.year() + 1, month, day).unwrap_or(this)])
        }
        [month, day, year @ 0..=99] => Some([date(2000 + year, month, day)?; 2]),
        _ => None,
    }
}
