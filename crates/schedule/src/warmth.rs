//! How many free cores to keep up for jobs that have yet to come.
//!
//! A job needs no boot if the cores that it takes beyond those that were busy one boot time earlier are up: its
//! *rise*. Rises are counted by size, for the last hours and for each hour of the week. As in the newsvendor problem,
//! the reserve is that at which the boots that it spares are worth most above the idling that it costs.

use std::collections::VecDeque;

use dandori_model::power::Rhythm;
use dandori_model::{Moment, Span};

const HOUR: Span = Span::seconds(3600);
const DAY: usize = 24;
const WEEK: usize = 7 * DAY;
/// Rises are counted up to 1, 2, 3, 4, 6, 8, 12 and so on cores.
const SIZES: usize = 40;

/// The times in which counts fade to 1/e.
const RECENT: Span = Span::seconds(2 * 3600);
const WEEKLY: Span = Span::seconds(28 * 86_400);
/// The part of the expected rate that comes from the hour of the day and of the week.
const WEIGHT_OF_RHYTHM: f64 = 0.5;
/// Sparing a job its boot is worth the idling of a job of mean width for this many boot times.
const WORTH: f64 = 6.0;
/// The mean width is over about so many jobs.
const WIDTH_MEMORY: f32 = 500.0;
/// Ends are uncertain, so nodes are woken this many boot times before they should be needed.
const LEAD: f64 = 2.0;

/// How long before its expected use a node is woken.
pub fn lead(boot: Span) -> Span {
    boot.times(LEAD)
}

#[derive(Debug, Clone, Default)]
pub struct Warmth {
    pub rhythm: Rhythm,
    /// The busy cores from each moment on, back to one boot time ago.
    trail: VecDeque<(Moment, u64)>,
}

fn cores_of(size: usize) -> u64 {
    if size == 0 { 1 } else { (2 + (size as u64 + 1) % 2) << ((size - 1) / 2) }
}

fn hour_of_week(moment: Moment) -> usize {
    moment.as_micros().div_euclid(HOUR.as_micros()).rem_euclid(WEEK as i64) as usize
}

/// What is left of a count after this long.
fn left(age: Span, memory: Span) -> f64 {
    (-age.as_seconds() / memory.as_seconds()).exp()
}

fn count(counts: &mut Vec<f32>, left: f64, size: usize) {
    counts.resize(counts.len().max(size + 1), 0.0);
    counts.iter_mut().for_each(|count| *count *= left as f32);
    counts[size] += 1.0;
}

impl Warmth {
    pub fn new(rhythm: Rhythm) -> Self {
        Self { rhythm, trail: VecDeque::new() }
    }

    /// Call it when the count of busy cores may have changed. `widths` are those of the jobs that have just begun.
    pub fn note(&mut self, now: Moment, boot: Span, busy: u64, widths: &[u64]) {
        while self.trail.get(1).is_some_and(|&(since, _)| since + boot <= now) {
            self.trail.pop_front();
        }
        let before = self.trail.front().map_or(busy.saturating_sub(widths.iter().sum()), |it| it.1);
        // A flood of short tasks must not make the trail long.
        self.trail.pop_back_if(|last| now - last.0 < boot.times(0.01) && last.1 <= busy);
        if self.trail.back().is_none_or(|last| last.1 != busy) {
            self.trail.push_back((now, busy));
        }
        let mut level = busy.saturating_sub(widths.iter().sum());
        for &width in widths {
            level += width;
            self.add(now, width, level.saturating_sub(before));
        }
    }

    fn add(&mut self, now: Moment, width: u64, rise: u64) {
        let rhythm = &mut self.rhythm;
        if rhythm.first.is_none() {
            (rhythm.first, rhythm.width) = (Some(now), width as f32);
        }
        rhythm.width += (width as f32 - rhythm.width) / WIDTH_MEMORY;
        let Some(size) = (0..SIZES).find(|&size| cores_of(size) >= rise).filter(|_| rise > 0) else { return };
        count(&mut rhythm.recent, left(now - rhythm.last, RECENT), size);
        rhythm.last = now;
        rhythm.weekly.resize(WEEK, (now, Vec::new()));
        let (faded, counts) = &mut rhythm.weekly[hour_of_week(now)];
        count(counts, left(now - std::mem::replace(faded, now), WEEKLY), size);
    }

    /// For each size, how many jobs a second are expected one boot time from now.
    fn rates(&self, now: Moment, boot: Span) -> [f64; SIZES] {
        let (rhythm, mut rates) = (&self.rhythm, [0.0; SIZES]);
        let mut add = |counts: &[f32], factor: f64| {
            rates.iter_mut().zip(counts).for_each(|(rate, &count)| *rate += f64::from(count) * factor);
        };
        add(&rhythm.recent, (1.0 - WEIGHT_OF_RHYTHM) * left(now - rhythm.last, RECENT) / RECENT.as_seconds());
        // How many times each hour of the week has been seen, each counted less as it ages.
        let watched = now - rhythm.first.unwrap_or(now);
        let weeks = ((1.0 - left(watched, WEEKLY)) * WEEKLY.as_seconds() / (WEEK as f64 * HOUR.as_seconds()))
            .max(1.0);
        for day in 0..WEEK / DAY {
            if let Some((faded, counts)) = rhythm.weekly.get((hour_of_week(now + boot) + day * DAY) % WEEK) {
                // Half for this very day of the week, and half for all days alike.
                let part = 0.5 / (WEEK / DAY) as f64 + if day == 0 { 0.5 } else { 0.0 };
                add(counts, WEIGHT_OF_RHYTHM * part * left(now - *faded, WEEKLY) / weeks / HOUR.as_seconds());
            }
        }
        rates
    }

    /// How many of the `nodes`, given by their cores, to keep up beside the `free` cores that are up anyway.
    pub fn worth_keeping(
        &self,
        now: Moment,
        boot: Span,
        free: u64,
        nodes: impl Iterator<Item = u64>,
    ) -> usize {
        let (rates, worth) =
            (self.rates(now, boot), WORTH * f64::from(self.rhythm.width) * boot.as_seconds());
        let gain = |kept: u64| {
            let served = (0..SIZES).take_while(|&size| cores_of(size) <= free + kept);
            worth * served.map(|size| rates[size]).sum::<f64>() - kept as f64
        };
        let (mut best, mut kept) = ((0, gain(0)), 0);
        for (count, cores) in (1..).zip(nodes) {
            kept += cores;
            if gain(kept) > best.1 {
                best = (count, gain(kept));
            }
        }
        best.0
    }

    /// As [`Self::worth_keeping`], where each core can be kept by itself.
    pub(crate) fn cores_worth_keeping(&self, now: Moment, boot: Span, most: u64) -> u64 {
        let levels =
            Vec::from_iter([0].into_iter().chain((0..SIZES).map(cores_of).take_while(|&it| it < 2 * most)));
        let steps = levels.windows(2).map(|pair| pair[1].min(most) - pair[0].min(most));
        steps.clone().take(self.worth_keeping(now, boot, 0, steps)).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BOOT: Span = Span::seconds(300);

    /// A job of four cores every 90 seconds for an hour, each over at once.
    fn busy_hour(warmth: &mut Warmth, start: Moment) -> Moment {
        let moments = (0..40).map(|job| start + Span::seconds(90 * job));
        for now in moments {
            warmth.note(now, BOOT, 4, &[4]);
            warmth.note(now + Span::seconds(10), BOOT, 0, &[]);
        }
        start + HOUR
    }

    #[test]
    fn sizes_grow_by_halves_of_octaves() {
        assert_eq!(Vec::from_iter((0..8).map(cores_of)), [1, 2, 3, 4, 6, 8, 12, 16]);
    }

    #[test]
    fn a_reserve_follows_a_burst_fades_and_returns_with_the_daily_rhythm() {
        let (mut warmth, day) = (Warmth::default(), HOUR.times(24.0));
        let kept = |warmth: &Warmth, now| warmth.worth_keeping(now, BOOT, 0, [4, 4, 4].into_iter());
        let mut nine = Moment::from_micros(0) + HOUR.times(9.0);
        assert_eq!(kept(&warmth, nine), 0);
        for _ in 0..14 {
            let ten = busy_hour(&mut warmth, nine);
            assert_eq!([kept(&warmth, ten), kept(&warmth, ten + HOUR.times(10.0))], [1, 0]);
            nine = nine + day;
        }
        assert_eq!([kept(&warmth, nine - HOUR), kept(&warmth, nine - BOOT)], [0, 1]);
        assert_eq!(warmth.worth_keeping(nine, BOOT, 4, [4].into_iter()), 0, "enough is up anyway");
        assert_eq!(warmth.worth_keeping(nine, BOOT, 0, [640].into_iter()), 0, "a large node costs too much");
    }
}
