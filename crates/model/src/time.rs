use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Invalid, limits, refuse, schema_as, serde_as_text};

const MICROS: i64 = 1_000_000;

/// A length of time, never negative. Seconds in JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(i64);

schema_as!(Span, f64, "Seconds.");

impl Span {
    pub const ZERO: Self = Self(0);
    pub const MAX: Self = Self(i64::MAX);

    pub const fn micros(micros: i64) -> Self {
        Self(if micros < 0 { 0 } else { micros })
    }

    pub const fn millis(millis: i64) -> Self {
        Self::micros(millis.saturating_mul(1000))
    }

    pub const fn seconds(seconds: i64) -> Self {
        Self::micros(seconds.saturating_mul(MICROS))
    }

    pub fn from_seconds(seconds: f64) -> Self {
        Self::micros((seconds * MICROS as f64).round() as i64)
    }

    pub const fn as_micros(self) -> i64 {
        self.0
    }

    pub fn as_seconds(self) -> f64 {
        self.0 as f64 / MICROS as f64
    }

    pub fn as_hours(self) -> f64 {
        self.as_seconds() / 3600.0
    }

    pub fn times(self, factor: f64) -> Self {
        Self::from_seconds(self.as_seconds() * factor)
    }

    /// This span with no more digits than a person wants to read: `1h30m`, `4m12s`, `3.2s`.
    pub fn rounded(self) -> Self {
        let step = match self.0 / MICROS {
            0 => 1000,
            1..10 => MICROS / 10,
            10..3600 => MICROS,
            3600..86_400 => 60 * MICROS,
            _ => 3600 * MICROS,
        };
        Self(self.0.saturating_add(step / 2) / step * step)
    }
}

impl From<Duration> for Span {
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(duration.as_micros()).unwrap_or(i64::MAX))
    }
}

impl From<Span> for Duration {
    fn from(span: Span) -> Self {
        Self::from_micros(span.0.unsigned_abs())
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::micros(self.0 - other.0)
    }
}

impl Serialize for Span {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0 % MICROS == 0 {
            serializer.serialize_i64(self.0 / MICROS)
        } else {
            serializer.serialize_f64(self.as_seconds())
        }
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            seconds if seconds >= 0.0 => Ok(Self::from_seconds(seconds)),
            seconds => Err(serde::de::Error::custom(format!("{seconds} seconds is not a length of time"))),
        }
    }
}

/// Exact, and in the form that `from_str` reads.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if (1..MICROS).contains(&self.0) {
            return write!(f, "{}ms", self.0 as f64 / 1000.0);
        }
        let mut rest = self.0;
        for (unit, seconds) in [('d', 86_400), ('h', 3600), ('m', 60)] {
            if rest >= seconds * MICROS {
                write!(f, "{}{unit}", rest / (seconds * MICROS))?;
                rest %= seconds * MICROS;
            }
        }
        if rest > 0 || self.0 == 0 { write!(f, "{}s", Self(rest).as_seconds()) } else { Ok(()) }
    }
}

impl FromStr for Span {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = text.trim();
        let is_number = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_digit() || c == '.');
        if is_number(text) {
            refuse!("{text} has no unit; write {text}s, {text}m, {text}h or {text}d");
        }
        if let Some((a, b)) = text.split_once(':').filter(|&(a, b)| is_number(a) && is_number(b)) {
            refuse!("{text} could be hours or minutes; write {a}h{b}m or {a}m{b}s");
        }
        let seconds = if text.contains(':') { clock_seconds(text) } else { unit_seconds(text) };
        match seconds.map(Self::from_seconds) {
            Some(span) if span <= limits::SPAN => Ok(span),
            Some(_) => refuse!("{text} is longer than the limit of {}", limits::SPAN),
            None => refuse!("{text:?} is not a length of time; write it like 90s, 1h30m, 2d or 01:30:00"),
        }
    }
}

/// Reads `HH:MM:SS` and `D-HH:MM:SS`.
fn clock_seconds(text: &str) -> Option<f64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let parts: Option<Vec<u32>> =
        [days].into_iter().chain(clock.split(':')).map(|n| n.parse().ok()).collect();
    let [days, hours, minutes, seconds] = <[u32; 4]>::try_from(parts?).ok()?.map(f64::from);
    Some(((days * 24.0 + hours) * 60.0 + minutes) * 60.0 + seconds)
}

/// Reads one or more numbers with units, such as `1h 30min`. A day is always 24 hours, and a year 365 days.
fn unit_seconds(text: &str) -> Option<f64> {
    let text = text.to_ascii_lowercase();
    let (mut rest, mut total) = (text.as_str(), None);
    while !rest.is_empty() {
        let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.')?);
        let tail = tail.trim_start();
        let (unit, tail) = tail.split_at(tail.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(tail.len()));
        let seconds = match unit {
            "ms" => 0.001,
            "s" | "sec" | "secs" | "second" | "seconds" => 1.0,
            "m" | "min" | "mins" | "minute" | "minutes" => 60.0,
            "h" | "hr" | "hrs" | "hour" | "hours" => 3600.0,
            "d" | "day" | "days" => 86_400.0,
            "w" | "week" | "weeks" => 604_800.0,
            "y" | "year" | "years" => 365.0 * 86_400.0,
            _ => return None,
        };
        *total.get_or_insert(0.0) += number.parse::<f64>().ok()? * seconds;
        rest = tail.trim_start();
    }
    total
}

/// A point in time. RFC 3339 in JSON.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Moment(i64);

serde_as_text!(Moment);
schema_as!(Moment, String, "An RFC 3339 moment.");

impl Moment {
    /// Later than every real moment.
    pub const NEVER: Self = Self(i64::MAX);

    /// From microseconds since 1970.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    pub const fn as_micros(self) -> i64 {
        self.0
    }
}

impl From<SystemTime> for Moment {
    fn from(time: SystemTime) -> Self {
        Self(0) + time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().into()
    }
}

impl From<jiff::Timestamp> for Moment {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_microsecond())
    }
}

impl From<Moment> for jiff::Timestamp {
    fn from(moment: Moment) -> Self {
        Self::from_microsecond(moment.0).unwrap_or(if moment.0 < 0 { Self::MIN } else { Self::MAX })
    }
}

impl Add<Span> for Moment {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0.saturating_add(span.0))
    }
}

impl Sub<Span> for Moment {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0.saturating_sub(span.0))
    }
}

/// The time from `earlier` to this moment, or zero if it is not earlier.
impl Sub for Moment {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span::micros(self.0.saturating_sub(earlier.0))
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        jiff::Timestamp::from(*self).fmt(f)
    }
}

impl FromStr for Moment {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.parse::<jiff::Timestamp>() {
            Ok(time) => Ok(time.into()),
            Err(_) => refuse!("{text:?} is not a moment; write it like 2030-01-31T09:00:00Z"),
        }
    }
}
