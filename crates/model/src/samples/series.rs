//! A run's CPU and memory over time.

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::{Blob, Invalid, Moment, Size, Span, limits, refuse, schema_as};

/// The kernel counts CPU time in hundredths of a second, so a shorter stretch would hold mostly rounding.
const SHORTEST_STRETCH: f32 = 0.25;

/// The time since the stretch before.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Stretch {
    /// The run's age at its end, in seconds.
    age: f32,
    /// The mean.
    cores: f32,
    /// The peak.
    memory: f32,
}

impl Stretch {
    /// Joined to the next. This one began at the age of `from`.
    fn and(self, next: Self, from: f32) -> Self {
        let work = self.cores * (self.age - from) + next.cores * (next.age - self.age);
        let cores = work / (next.age - from).max(f32::EPSILON);
        Self { age: next.age, cores, memory: self.memory.max(next.memory) }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Blob", into = "Blob")]
pub struct RunSeries(Vec<Stretch>);

schema_as!(RunSeries, String, "In base64: age, busy cores and memory of each point, as little-endian f32.");

impl RunSeries {
    pub const MOST_POINTS: usize = 96;
    /// A run that is over sooner has none.
    pub const LEAST_AGE: Span = Span::seconds(1);
    const POINT_BYTES: usize = 12;

    pub fn age(&self) -> Span {
        Span::from_seconds(self.0.last().map_or(0.0, |last| last.age.into()))
    }

    pub fn points(&self, started: Moment) -> Vec<RunPoint> {
        let point = |it: &Stretch| RunPoint {
            time: started + Span::from_seconds(it.age.into()),
            cores: it.cores,
            memory: Size(it.memory as u64),
        };
        self.0.iter().map(point).collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        self.0.iter().flat_map(|it| [it.age, it.cores, it.memory]).flat_map(f32::to_le_bytes).collect()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Invalid> {
        if !bytes.len().is_multiple_of(Self::POINT_BYTES)
            || bytes.len() > Self::MOST_POINTS * Self::POINT_BYTES
        {
            refuse!("a series has at most {} points of {} bytes", Self::MOST_POINTS, Self::POINT_BYTES);
        }
        let numbers: Vec<_> = bytes.as_chunks().0.iter().map(|&number| f32::from_le_bytes(number)).collect();
        let stretch = |&[age, cores, memory]: &[f32; 3]| Stretch { age, cores, memory };
        let stretches: Vec<_> = numbers.as_chunks().0.iter().map(stretch).collect();
        let is_amount = |number: &f32| (0.0..=limits::MEMORY.0 as f32).contains(number);
        if !numbers.iter().all(is_amount) || !stretches.is_sorted_by(|one, next| one.age <= next.age) {
            refuse!("a series holds amounts, in order of age");
        }
        Ok(Self(stretches))
    }
}

impl TryFrom<Blob> for RunSeries {
    type Error = Invalid;

    fn try_from(blob: Blob) -> Result<Self, Invalid> {
        Self::from_bytes(&blob.0)
    }
}

impl From<RunSeries> for Blob {
    fn from(series: RunSeries) -> Self {
        Self(series.to_bytes())
    }
}

/// Makes a series of looks at a run. When it is full, each two points become one.
#[derive(Debug, Default)]
pub struct SeriesRecorder {
    closed: Vec<Stretch>,
    /// How long the open stretch must get.
    step: f32,
    /// The run's age and CPU time when the open stretch began, and at the last look.
    opened: (Span, Span),
    latest: (Span, Span),
    peak: Size,
}

impl SeriesRecorder {
    /// `cpu` is all that the run has used so far. It may fall short for a moment, when a look misses a process.
    pub fn note(&mut self, age: Span, cpu: Span, memory: Size) {
        if self.open_seconds() >= self.step.max(SHORTEST_STRETCH) {
            self.closed.push(self.open());
            (self.opened, self.peak) = (self.latest, Size::ZERO);
        }
        if self.closed.len() == RunSeries::MOST_POINTS {
            let mut from = 0.0;
            let join = |&[one, next]: &[Stretch; 2]| one.and(next, std::mem::replace(&mut from, next.age));
            self.closed = self.closed.as_chunks().0.iter().map(join).collect();
            self.step = self.opened.0.as_seconds() as f32 / self.closed.len() as f32;
        }
        self.latest = (age.max(self.latest.0), cpu.max(self.latest.1));
        self.peak = self.peak.max(memory.min(limits::MEMORY));
    }

    /// Up to the last look.
    pub fn series(&self) -> Option<RunSeries> {
        if self.latest.0 < RunSeries::LEAST_AGE {
            return None;
        }
        let mut stretches = self.closed.clone();
        let last = stretches.pop_if(|_| self.open_seconds() < SHORTEST_STRETCH);
        let from = stretches.last().map_or(0.0, |before| before.age);
        let joined = |last: Stretch| {
            let rest = (self.latest.1 - self.opened.1).as_seconds() as f32;
            let whole = last.and(Stretch { cores: 0.0, ..self.open() }, from);
            Stretch { cores: whole.cores + rest / (whole.age - from).max(SHORTEST_STRETCH), ..whole }
        };
        stretches.push(last.map_or_else(|| self.open(), joined));
        Some(RunSeries(stretches))
    }

    fn open_seconds(&self) -> f32 {
        (self.latest.0 - self.opened.0).as_seconds() as f32
    }

    fn open(&self) -> Stretch {
        let work = (self.latest.1 - self.opened.1).as_seconds() as f32;
        let cores = work / self.open_seconds().max(f32::EPSILON);
        Stretch { age: self.latest.0.as_seconds() as f32, cores, memory: self.peak.0 as f32 }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct SampleQuery {
    /// Only this attempt. By default the latest that has samples.
    pub attempt: Option<u32>,
}

/// What one attempt at a task has used on one node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunSamples {
    /// 0 outside an array.
    pub task: u32,
    pub attempt: u32,
    pub node: String,
    pub started: Moment,
    /// What was set aside for it there, at the last point.
    pub cpus: u32,
    pub memory: Size,
    pub memory_limit: Option<Size>,
    pub points: Vec<RunPoint>,
}

impl RunSamples {
    /// Of a run on several nodes, so many are sampled.
    pub const NODES: usize = 8;
    /// For a whole array, so many tasks are shown.
    pub const TASKS_SHOWN: usize = 6;
    /// Of an array, those of so many tasks are kept, and of as many more that fail.
    pub const TASKS_KEPT: u64 = 1000;
    /// Of each task of an array.
    pub const ATTEMPTS_KEPT: u32 = 10;
}

/// The time since the point before.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct RunPoint {
    pub time: Moment,
    /// How many were busy, on average.
    pub cores: f32,
    /// The most that was seen.
    pub memory: Size,
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_short_run_has_no_series() {
        let mut recorder = SeriesRecorder::default();
        recorder.note(Span::millis(900), Span::millis(900), Size::mib(1));
        assert_eq!(recorder.series(), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), failure_persistence: None, cases: 64, ..ProptestConfig::default() })]

        #[test]
        fn a_series_stays_small_and_keeps_the_work_and_the_peak(
            looks in prop::collection::vec((0..3000_i64, 0..4000_i64, 0..4096_u64), 0..1500),
        ) {
            let (mut recorder, mut age, mut cpu) = (SeriesRecorder::default(), Span::ZERO, Span::ZERO);
            let mut peak = Size::ZERO;
            for (pause, work, memory) in [(1000, 1000, 1)].into_iter().chain(looks) {
                (age, cpu) = (age + Span::millis(pause), cpu + Span::millis(work));
                peak = peak.max(Size::mib(memory));
                recorder.note(age, cpu, Size::mib(memory));
            }
            let series = recorder.series().unwrap();
            prop_assert_eq!(&RunSeries::from_bytes(&series.to_bytes()).unwrap(), &series);
            let (points, mut from) = (series.points(Moment::default()), Moment::default());
            prop_assert_eq!(points.iter().map(|point| point.memory).max(), Some(peak));
            let work = |it: &RunPoint| f64::from(it.cores) * (it.time - std::mem::replace(&mut from, it.time)).as_seconds();
            prop_assert!((points.iter().map(work).sum::<f64>() / cpu.as_seconds() - 1.0).abs() < 0.01);
        }

        #[test]
        fn any_bytes_are_a_sound_series_or_refused(numbers in prop::collection::vec(any::<f32>(), 0..7), extra in 0..2_usize) {
            let bytes: Vec<_> = numbers.into_iter().flat_map(f32::to_le_bytes).chain(vec![0; extra]).collect();
            if let Ok(series) = RunSeries::from_bytes(&bytes) {
                prop_assert!(series.points(Moment::default()).iter().all(|it| it.cores >= 0.0 && it.memory <= limits::MEMORY));
                prop_assert_eq!(series.to_bytes(), bytes);
            }
        }
    }
}
