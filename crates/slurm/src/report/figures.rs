//! Times, sizes and sets of tasks as Slurm prints them.

use dandori_model::{IndexSet, Moment, Size, Span};
use jiff::fmt::strtime;

use super::Setting;

const UNITS: [&str; 6] = ["", "K", "M", "G", "T", "P"];
/// Slurm lists each index of a range with a step, unless that is the whole set. A longer one keeps its step.
const MOST_LISTED: u32 = 1000;

/// How sizes are printed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Units {
    /// The largest in which the amount is a whole number or a half.
    #[default]
    Exact,
    Unconverted,
    /// This power of 1024.
    Power(usize),
}

impl Units {
    pub fn named(letter: &str) -> Option<Self> {
        (1..UNITS.len()).find(|&power| UNITS[power].eq_ignore_ascii_case(letter)).map(Self::Power)
    }

    /// Of an amount that Slurm keeps in whole M.
    pub fn megabytes(self, size: Size) -> String {
        self.show(size.0.div_ceil(1 << 20) as f64, 2)
    }

    pub fn bytes(self, size: Size) -> String {
        self.show(size.0 as f64, 0)
    }

    fn show(self, mut amount: f64, mut power: usize) -> String {
        match self {
            _ if amount == 0.0 => return "0".into(),
            Self::Unconverted => {}
            Self::Power(wanted) => {
                (amount, power) = (amount * 1024_f64.powi(power as i32 - wanted as i32), wanted);
            }
            Self::Exact => {
                while amount >= 1024.0 && amount % 512.0 == 0.0 && power + 1 < UNITS.len() {
                    (amount, power) = (amount / 1024.0, power + 1);
                }
            }
        }
        let decimals = if amount.fract() == 0.0 { 0 } else { 2 };
        format!("{amount:.decimals$}{}", UNITS[power])
    }
}

pub fn seconds(span: Span) -> i64 {
    span.as_micros() / 1_000_000
}

/// `00:04:05`, `2-03:04:05`.
pub fn clock(span: Span) -> String {
    dandori_model::slurm::clock(seconds(span))
}

/// `4:05`, `3:04:05`, `2-03:04:05`.
pub fn short_clock(span: Span) -> String {
    match seconds(span) {
        all @ ..3600 => format!("{}:{:02}", all / 60, all % 60),
        all @ ..86_400 => format!("{}:{:02}:{:02}", all / 3600, all / 60 % 60, all % 60),
        _ => clock(span),
    }
}

/// `04:05.250` under an hour.
pub fn cpu_clock(span: Span) -> String {
    match seconds(span) {
        all @ ..3600 if span.as_micros() % 1_000_000 > 0 => {
            format!("{:02}:{:02}.{:03}", all / 60, all % 60, span.as_micros() / 1000 % 1000)
        }
        _ => clock(span),
    }
}

pub fn task_list(tasks: &IndexSet) -> String {
    let is_one_range = tasks.ranges().count() == 1;
    let range = |(first, last, step): (u32, u32, u32)| match (last - first) / step {
        0 => first.to_string(),
        _ if step == 1 => format!("{first}-{last}"),
        more if more >= MOST_LISTED || (is_one_range && more >= 5 && last - first > 10) => {
            format!("{first}-{last}:{step}")
        }
        _ => (first..=last).step_by(step as usize).map(|it| it.to_string()).collect::<Vec<_>>().join(","),
    };
    tasks.ranges().map(range).collect::<Vec<_>>().join(",")
}

impl Setting {
    /// As `SLURM_TIME_FORMAT` asks, or else `absent`.
    pub(super) fn moment(&self, moment: Option<Moment>, absent: &str) -> String {
        let Some(moment) = moment else { return absent.into() };
        let local = |moment: Moment| jiff::Timestamp::from(moment).to_zoned_datetime((self.zone)());
        let (then, format) = (local(moment), (self.variable)("SLURM_TIME_FORMAT"));
        let format = match format.as_deref() {
            None | Some("standard") => "%Y-%m-%dT%H:%M:%S",
            Some("relative") => match then.date().duration_since(local(self.now).date()).as_hours() / 24 {
                -1 => "Ystday %H:%M",
                0 => "%H:%M:%S",
                1 => "Tomorr %H:%M",
                2..=6 => "%a %H:%M",
                -365..=365 => "%-d %b %H:%M",
                _ => "%-d %b %Y",
            },
            Some(own) => own,
        };
        strtime::format(format, &then).unwrap_or_else(|_| format.into())
    }

    /// The line above a long listing.
    pub(super) fn date_line(&self) -> String {
        self.zoned_now().strftime("%a %b %e %H:%M:%S %Y").to_string()
    }

    pub(super) fn zoned_now(&self) -> jiff::ZonedDateTime {
        jiff::Timestamp::from(self.now).to_zoned_datetime((self.zone)())
    }
}
