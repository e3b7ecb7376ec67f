//! Numbers, times and addresses as pages write them.

use dandori_model::{Moment, Span};
pub use dandori_model::{percent, rate};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use serde::Serialize;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Text as one part of a path, or as a value in a header.
pub fn escaped(text: impl AsRef<[u8]>) -> String {
    percent_encode(text.as_ref(), RESERVED).to_string()
}

pub fn address(path: &str, query: &impl Serialize) -> String {
    match serde_html_form::to_string(query) {
        Ok(query) if !query.is_empty() => format!("{path}?{query}"),
        _ => path.into(),
    }
}

/// With line feeds alone, since a browser changes the ends of lines in what it shows and sends.
pub fn plain_lines(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// One of the API's messages, with a capital and a full stop.
pub fn sentence(message: &str) -> String {
    let mut letters = message.chars();
    let start: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
    let end = if message.ends_with(['.', '?', '!']) { "" } else { "." };
    format!("{start}{}{end}", letters.as_str())
}

/// `1,234,567`.
pub fn count(number: impl Into<u64>) -> String {
    let digits = number.into().to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// About three digits that count: `0.25`, `12.5`, `1,234`.
pub fn amount(number: f64) -> String {
    if number >= 99.95 {
        return count(number.round() as u64);
    }
    let decimals = if number >= 9.995 { 1 } else { 2 };
    format!("{number:.decimals$}").trim_end_matches('0').trim_end_matches('.').into()
}

pub fn money(cost: f64) -> String {
    let cents = (cost * 100.0).round() as u64;
    if cents == 0 && cost > 0.0 {
        "<0.01".into()
    } else {
        format!("{}.{:02}", count(cents / 100), cents % 100)
    }
}

/// In its two largest units: `3h 20m`, `45s`, `0.2s`.
pub fn span(span: Span) -> String {
    let seconds = span.as_seconds().max(0.0);
    let whole = seconds.round() as u64;
    let ((large, large_unit), (small, small_unit)) = match whole {
        _ if seconds < 0.995 => return format!("{}s", amount(seconds)),
        ..60 => return format!("{whole}s"),
        60..3600 => ((whole / 60, 'm'), (whole % 60, 's')),
        3600..86_400 => ((whole / 3600, 'h'), (whole / 60 % 60, 'm')),
        _ => ((whole / 86_400, 'd'), (whole / 3600 % 24, 'h')),
    };
    if small == 0 {
        format!("{large}{large_unit}")
    } else {
        format!("{large}{large_unit} {small}{small_unit}")
    }
}

/// The time of a request, in the zone of the visitor's browser.
#[derive(Debug, Clone)]
pub struct Clock {
    pub now: Moment,
    pub zone: TimeZone,
}

impl Clock {
    pub fn local(&self, moment: Moment) -> ZonedDateTime {
        Timestamp::from(moment).to_zoned_datetime(self.zone.clone())
    }

    /// `14:05` today, `3 Mar 14:05` this year, and else with the year.
    pub fn short(&self, moment: Moment) -> String {
        let (then, now) = (self.local(moment), self.local(self.now));
        let pattern = match () {
            () if then.date() == now.date() => "%H:%M",
            () if then.year() == now.year() => "%-d %b %H:%M",
            () => "%-d %b %Y %H:%M",
        };
        then.strftime(pattern).to_string()
    }

    /// As [`Self::short`], and in full on hovering.
    pub fn at(&self, moment: Moment) -> Markup {
        self.time(moment, &self.short(moment))
    }

    /// `in 2h 5m`, `40s ago`, or the date if that is more than a week off.
    pub fn relative(&self, moment: Moment) -> Markup {
        let distance = (moment - self.now).max(self.now - moment);
        let minutes = Span::seconds(distance.as_seconds() as i64 / 60 * 60);
        let rough = span(if minutes == Span::ZERO { distance } else { minutes });
        let text = match distance {
            _ if distance < Span::seconds(2) => "now".into(),
            _ if distance > Span::seconds(7 * 86_400) => self.short(moment),
            _ if moment > self.now => format!("in {rough}"),
            _ => format!("{rough} ago"),
        };
        self.time(moment, &text)
    }

    fn time(&self, moment: Moment, text: &str) -> Markup {
        let full = self.local(moment).strftime("%a %-d %b %Y, %H:%M:%S %Z");
        html! { time datetime=(moment) title=(full) { (text) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_grouped() {
        assert_eq!(
            [0.0, 0.254, 10.0, 12.55, 99.96, 1_234_567.0].map(amount),
            ["0", "0.25", "10", "12.6", "100", "1,234,567"]
        );
        let spans = [0.0, 0.2, 59.6, 3725.0, 90_000.0].map(|seconds| span(Span::from_seconds(seconds)));
        assert_eq!(spans, ["0s", "0.2s", "1m", "1h 2m", "1d 1h"]);
    }
}
