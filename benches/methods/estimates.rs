//! What a long history costs: the time to rebuild from it, the memory held, and the time of a prediction.
//! Times are of the processor, so other work on the machine hardly changes them.

use std::sync::Arc;

use dandori_learn::{Estimator, LEARN_LATEST};
use dandori_model::learn::{Description, Finish, MemoryCurve, PastJob};
use dandori_model::{JobId, Moment, Size, Span};
use fastrand::Rng;
use rustix::time::{ClockId, clock_gettime};

const BATCH: usize = 1000;

/// A few programs have most of the runs, most have few, and one job in five is the only run of its program.
fn job(number: usize, rng: &mut Rng) -> PastJob {
    let program = if rng.u8(..5) == 0 { 10_000 + number } else { (rng.f64() * 9.0).exp() as usize };
    let (size, mode) = (rng.u32(100..10_000), rng.u32(1..5));
    let line =
        format!("python p{program}.py --n {size} --mode m{mode} --seed {} --out r{number}.h5", rng.u32(..));
    let description = Description {
        user: format!("user{}", rng.u32(..5000)),
        name: Some(format!("run-{number}")),
        command: line.split(' ').map(String::from).collect(),
        cpus: 1,
        time_limit: Some(Span::seconds(86_400)),
        ..Description::default()
    };
    let seconds = Span::from_seconds(f64::from(size * mode) / 100.0 * (0.5 + rng.f64()));
    let peak = Size::mib(u64::from(size) + rng.u64(..500));
    let mut curve = MemoryCurve::default();
    curve.note(seconds, peak);
    let ended = Moment::from_micros(0) + Span::seconds(number as i64);
    PastJob {
        id: JobId(number as u64).into(),
        imported: false,
        description: Arc::new(description),
        submitted: ended - seconds,
        started: ended - seconds,
        ended,
        seconds,
        finish: Finish::Succeeded,
        cpu_seconds: Some(seconds),
        peak_memory: Some(peak),
        read: Some(peak),
        written: Some(Size::mib(mode.into())),
        curve,
        reference_seconds: None,
    }
}

fn seconds_of(work: impl FnOnce()) -> f64 {
    let now = || {
        let time = clock_gettime(ClockId::ThreadCPUTime);
        time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
    };
    let start = now();
    work();
    now() - start
}

fn peak_mib() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.split_whitespace().next()?;
    Some(kib.parse::<u64>().ok()? / 1024)
}

fn measure(count: usize) {
    let (mut estimator, mut rng, mut rebuild) = (Estimator::default(), Rng::with_seed(1), 0.0);
    for first in (0..count).step_by(BATCH) {
        let jobs: Vec<_> = (first..first + BATCH).map(|number| job(number, &mut rng)).collect();
        rebuild += seconds_of(|| {
            for job in &jobs {
                if count - first > LEARN_LATEST {
                    estimator.recall(job);
                } else {
                    estimator.learn(job);
                    estimator.refit();
                }
            }
        });
    }
    let mut times = Vec::new();
    for job in (count..count + 2 * BATCH).map(|number| job(number, &mut rng)) {
        let mut answered = false;
        let seconds = seconds_of(|| answered = estimator.predict(&job.description, job.ended).is_some());
        times.extend(answered.then_some(seconds * 1e3));
    }
    times.sort_by(f64::total_cmp);
    let at = |percent: usize| times.get(times.len() * percent / 100).copied().unwrap_or(f64::NAN);
    let memory = peak_mib().unwrap_or_default();
    println!("{count:>9} {rebuild:>9.1} s {memory:>8} MiB {:>15.3} ms {:>13.3} ms", at(50), at(99));
}

fn main() {
    println!("     jobs     rebuild  peak memory  median prediction  99th percentile");
    measure(10_000);
    measure(1_000_000);
}
