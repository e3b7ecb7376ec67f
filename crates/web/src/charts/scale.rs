//! Round numbers and round times for the axes.

use dandori_model::{Moment, Size, Span};
use jiff::civil::Time;

use super::Tick;
use crate::words::{self, Clock};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Number,
    /// Of things that come whole.
    Count,
    Bytes,
    Seconds,
}

impl Unit {
    pub fn write(self, value: f64) -> String {
        match self {
            Self::Number | Self::Count => words::amount(value),
            Self::Bytes => Size(value as u64).to_string(),
            Self::Seconds => words::span(Span::from_seconds(value)),
        }
    }
}

const MOST_LEVELS: f64 = 4.0;
const MOST_TICKS: i64 = 6;
const DAY: i64 = 86_400;
const ROUND_SECONDS: [i64; 20] = [
    1,
    2,
    5,
    10,
    15,
    30,
    60,
    120,
    300,
    600,
    900,
    1800,
    3600,
    7200,
    10_800,
    21_600,
    43_200,
    DAY,
    2 * DAY,
    7 * DAY,
];

/// From zero to a round number.
pub struct Scale {
    unit: Unit,
    step: f64,
    top: f64,
}

impl Scale {
    pub fn new(unit: Unit, values: impl IntoIterator<Item = f64>) -> Self {
        let highest = values
            .into_iter()
            .filter(|value| value.is_normal() && *value > 0.0)
            .reduce(f64::max)
            .unwrap_or(1.0);
        let least = highest / MOST_LEVELS;
        let decimal = |least: f64| {
            let power = 10_f64.powf(least.log10().floor());
            [1.0, 2.0, 2.5, 5.0]
                .map(|times| times * power)
                .into_iter()
                .find(|&step| step >= least)
                .unwrap_or(10.0 * power)
        };
        let step = match unit {
            Unit::Count => match decimal(least.max(1.0)) {
                step if step.fract() > 0.0 => 5.0,
                step => step,
            },
            Unit::Bytes => least.max(1.0).log2().ceil().exp2(),
            Unit::Seconds if least > 1.0 => round_seconds(least.ceil() as i64) as f64,
            _ => decimal(least.max(0.01)),
        };
        Self { unit, step, top: (highest / step).ceil() * step }
    }

    pub fn part(&self, value: f64) -> f64 {
        (value / self.top).clamp(0.0, 1.0)
    }

    pub fn levels(&self) -> impl Iterator<Item = (f64, String)> {
        let values = (0..=(self.top / self.step).round() as u32).map(|level| f64::from(level) * self.step);
        values.map(|value| (value, self.unit.write(value)))
    }
}

fn round_seconds(least: i64) -> i64 {
    ROUND_SECONDS.into_iter().find(|&step| step >= least).unwrap_or((least / (7 * DAY) + 1) * 7 * DAY)
}

/// A stretch of time, laid along a chart's width.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub from: Moment,
    pub to: Moment,
}

impl Window {
    pub fn part(self, moment: Moment) -> f64 {
        ((moment - self.from).as_seconds() / (self.to - self.from).as_seconds().max(1e-3)).clamp(0.0, 1.0)
    }

    pub fn ticks(self, clock: &Clock) -> Vec<Tick> {
        let step = round_seconds((self.to - self.from).as_seconds() as i64 / MOST_TICKS + 1);
        let offset = i64::from(clock.local(self.from).offset().seconds());
        let first = ((self.from.as_micros() / 1_000_000 + offset) / step + 1) * step - offset;
        let moments = (0..=MOST_TICKS)
            .map(|place| Moment::from_micros((first + place * step).saturating_mul(1_000_000)));
        let tick = |moment| {
            // A change to or from summer time must not put a day's tick on the evening before.
            let local = clock.local(if step >= DAY { moment + Span::seconds(3600) } else { moment });
            let pattern = match step {
                _ if step >= DAY || local.time() == Time::midnight() => "%-d %b",
                ..60 => "%H:%M:%S",
                _ => "%H:%M",
            };
            Tick { at: self.part(moment), label: local.strftime(pattern).to_string() }
        };
        moments.take_while(|&moment| moment <= self.to).map(tick).collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_count_has_whole_levels() {
        for most in 0..200 {
            assert!(Scale::new(Unit::Count, [most.into()]).levels().all(|(level, _)| level.fract() == 0.0));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_scale_holds_its_values_in_a_few_levels(power in -6.0..15.0_f64, unit in 0..3_usize) {
            let (value, unit) = (10_f64.powf(power), [Unit::Number, Unit::Bytes, Unit::Seconds][unit]);
            let scale = Scale::new(unit, [f64::NAN, 0.0, value]);
            prop_assert!(scale.top >= value * (1.0 - 1e-9));
            prop_assert!((2..=6).contains(&scale.levels().count()));
        }
    }
}
