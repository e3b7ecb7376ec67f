//! The CPU time of a forecast and the size of a history, with four weeks of samples.

use std::hint::black_box;
use std::time::Duration;

use dandori_forecast::{Forecaster, History, Sample};
use dandori_model::{Moment, Span};
use rustix::time::{ClockId, clock_gettime};

const STEP: Span = Span::seconds(300);
const SAMPLES: u32 = 4 * 7 * 288;
const REPEATS: u32 = 200;

fn main() {
    println!("{:<12}{:>12}{:>12}{:>12}{:>12}", "host", "bytes", "forecast", "sample", "restart");
    row("idle", 0.0, 0);
    row("workstation", 0.1, 4);
    row("restless", 1.0, 12);
}

/// At each step, with a chance of `change`, the host has a new load and swaps one of its processes.
fn row(host: &str, change: f32, processes: usize) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut sample = Sample { time: Moment::default(), load: 0.0, processes: Vec::new() };
    let mut next = || {
        sample.time = sample.time + STEP;
        if random.f32() < change {
            sample.load = 8.0 * random.f32();
            sample.processes.insert(0, format!("program-{}", random.u8(..40)));
            sample.processes.truncate(processes);
        }
        sample.clone()
    };
    let mut history = History::new(STEP);
    (0..SAMPLES).for_each(|_| _ = history.push(&next()));
    let bytes = history.to_bytes();

    let restart = cpu_time(1, || _ = black_box(History::from_bytes(&bytes).map(|it| Forecaster::new(&it))));
    let mut forecaster = Forecaster::new(&history);
    let observe = cpu_time(REPEATS, || forecaster.observe(&next()));
    let fresh = next();
    let forecast = cpu_time(REPEATS, || _ = black_box(forecaster.forecast(black_box(&fresh))));
    println!("{host:<12}{:>12}{forecast:>12.2?}{observe:>12.2?}{restart:>12.0?}", bytes.len());
}

fn cpu_time(repeats: u32, mut work: impl FnMut()) -> Duration {
    let spent = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let start = spent();
    (0..repeats).for_each(|_| work());
    (spent() - start) / repeats
}
