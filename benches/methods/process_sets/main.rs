//! What process sets add to forecasts of real programs, as sampled by the real surveyor.
//!
//! It takes five minutes, or as many seconds as its argument says, and one core. It needs cc, curl and xz.

mod workload;

use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use dandori_agent::survey::{Config, Surveyor};
use dandori_forecast::{HORIZON, Method, Sample, backtest};
use dandori_model::Span;
use dandori_model::learn::Forecast;

use crate::workload::Workload;

/// So short that each step has one look, and each forecast shows the sample that was stored.
const STEP: Span = Span::millis(250);
const SURVEY: &str = "--survey";

fn main() -> Result<()> {
    if env::args().any(|argument| argument == SURVEY) {
        return survey();
    }
    let seconds = env::args().find_map(|argument| argument.parse().ok()).unwrap_or(300);
    let (machine, alone) = record(Duration::from_secs(seconds))?;
    let mean = |samples: &[Sample]| samples.iter().map(|it| it.load).sum::<f32>() / samples.len() as f32;
    println!("{} samples, with a mean of {:.2} cores of outside load.", machine.len(), mean(&machine));
    println!("The workload used {:.2} of that, and the rest is noise.\n", mean(&alone));
    println!("{:<30}{:>14}{:>16}", "error over the last value's", "outside load", "workload alone");
    for (label, method, has_sets) in [
        ("combined", Method::Combined, true),
        ("combined, no process sets", Method::Combined, false),
        ("process search", Method::ProcessSearch, true),
        ("load search", Method::LoadSearch, false),
    ] {
        let ratio = |samples| error(samples, method, has_sets) / error(samples, Method::LastValue, false);
        println!("{label:<30}{:>14.3}{:>16.3}", ratio(&machine), ratio(&alone));
    }
    Ok(())
}

/// A process of its own, since a surveyor's descendants are not outside load. It ends with its input.
fn survey() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let config = Config { folder: folder.path().into(), step: STEP, seed: Vec::new() };
    let _surveyor = Surveyor::start(config, |survey| println!("{}", serde_json::json!(survey.forecast)))?;
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

/// The surveyor's samples, and the same with only the workload's load in them.
fn record(length: Duration) -> Result<(Vec<Sample>, Vec<Sample>)> {
    let workload = Workload::prepare()?;
    let mut command = Command::new(env::current_exe()?);
    let mut surveyor = command.arg(SURVEY).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let output = BufReader::new(surveyor.stdout.take().context("the surveyor has no output")?);
    let end = Instant::now() + length;
    let work = thread::spawn(move || workload.run_until(end));

    let (mut machine, mut alone) = (Vec::<Sample>::new(), Vec::new());
    let workload_ticks = || ticks(std::process::id(), surveyor.id());
    let mut counted = workload_ticks();
    for line in output.lines().take_while(|_| !work.is_finished()) {
        let Some(Forecast { made, now, processes, .. }) = serde_json::from_str(&line?)? else { continue };
        // A survey that brings the speed repeats the forecast.
        let since = machine.last().map_or(STEP, |last| made - last.time);
        if since > Span::ZERO {
            let used = workload_ticks().saturating_sub(counted);
            counted += used;
            let load =
                (used as f64 / rustix::param::clock_ticks_per_second() as f64 / since.as_seconds()) as f32;
            alone.push(Sample { time: made, load: load.min(1.0), processes: processes.clone() });
            machine.push(Sample { time: made, load: now, processes });
        }
    }
    surveyor.wait()?;
    work.join().map_err(|_| anyhow!("the workload panicked"))??;
    ensure!(machine.len() > 8 * HORIZON, "there are too few samples; let it run for longer");
    Ok((machine, alone))
}

/// The CPU time of a process and its descendants, dead or alive, but for one of them.
fn ticks(pid: u32, except: u32) -> u64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(4);
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let children: String = threads.flat_map(|it| fs::read_to_string(it.path().join("children"))).collect();
    let children = children.split_whitespace().flat_map(str::parse).filter(|&child| child != except);
    times.flat_map(str::parse::<u64>).chain(children.map(|child| ticks(child, except))).sum()
}

/// The absolute error of forecasts from every sample of the second half.
fn error(samples: &[Sample], method: Method, has_sets: bool) -> f32 {
    let mut samples = samples.to_vec();
    samples.iter_mut().for_each(|sample| sample.processes.retain(|_| has_sets));
    // Dropping two samples from the start moves a backtest's origins on by one.
    let forecasts = (0..HORIZON).flat_map(|shift| backtest(&samples[2 * shift..], method));
    let errors = forecasts.flat_map(|(origin, loads)| {
        let after = &samples[samples.partition_point(|sample| sample.time <= origin)..];
        loads.into_iter().zip(after).map(|(load, actual)| (load - actual.load).abs())
    });
    errors.sum()
}
