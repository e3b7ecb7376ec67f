//! How well faults are found, how fast, and what tracing costs. Needs gcc, Open MPI, uftrace and strace.
//!
//! It needs `tests/rigs/with-mpi`.

mod job;

use std::env;
use std::fmt::Write;
use std::path::Path;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use dandori_diagnose::calls::compare;
use dandori_diagnose::formats::read_chrome;
use dandori_model::Size;
use dandori_model::calls::Recording;
use dandori_model::diagnosis::STRONG;

const CORPUS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/faults");
const FAULTS: &str = include_str!("faults.tsv");
const GOOD_RUNS: usize = 5;
const AMPLE: Duration = Duration::from_secs(30);

fn main() -> Result<ExitCode> {
    if let [_, mode, folder, words @ ..] = &env::args_os().collect::<Vec<_>>()[..]
        && mode == "wrap"
    {
        return Ok(dandori_record::run(folder.as_ref(), Size::mib(64), words));
    }
    let folder = tempfile::tempdir()?;
    faults(folder.path())?;
    speed()?;
    cost(folder.path())?;
    Ok(ExitCode::SUCCESS)
}

fn build(folder: &Path, compiler: &str, program: &str, fault: &str) -> Result<()> {
    let mut command = Command::new("env");
    command.args(compiler.split(' ')).arg(format!("-DFAULT={fault}")).arg(format!("{CORPUS}/{program}.c"));
    ensure!(
        command.args(["-w", "-o", program]).current_dir(folder).status()?.success(),
        "cannot build {program}"
    );
    Ok(())
}

fn faults(folder: &Path) -> Result<()> {
    let (mut good, mut patience) = (Vec::<Recording>::new(), AMPLE);
    let (mut faults, mut named, mut located, mut from_one, mut good_runs, mut alarms) = (0, 0, 0, 0, 0, 0);
    for row in FAULTS.lines().skip(1) {
        let [program, fault, compiler, line, function, caller, kind] =
            row.split('\t').collect::<Vec<_>>()[..]
        else {
            bail!("a row of faults.tsv has seven columns: {row}");
        };
        if fault == "1" {
            build(folder, compiler, program, "0")?;
            good.clear();
            for seed in 1..=GOOD_RUNS {
                let run = job::run(folder, &format!("{line} {seed}"), Some("uftrace"), AMPLE)?;
                ensure!(run.is_good && !run.recording.processes.is_empty(), "{program}: {:?}", run.recording);
                patience = run.took * 2 + Duration::from_millis(500);
                good.push(run.recording);
            }
            for _ in 0..GOOD_RUNS {
                good.rotate_left(1);
                good_runs += 1;
                if let Some(suspect) =
                    compare(&good[0], &good[1..]).iter().find(|suspect| suspect.score >= STRONG)
                {
                    println!("{program}: a good run raises {}", suspect.name);
                    alarms += 1;
                }
            }
        }
        build(folder, compiler, program, fault)?;
        let bad = job::run(folder, &format!("{line} {}", 100 + faults), Some("uftrace"), patience)?.recording;
        let top = |good: &[Recording]| compare(&bad, good).into_iter().take(3).collect::<Vec<_>>();
        let is_named =
            |good| top(good).iter().any(|suspect| suspect.name == function || suspect.name == caller);
        let is_located = top(&good)
            .iter()
            .any(|suspect| suspect.path.iter().nth_back(1).is_some_and(|name| name == function));
        faults += 1;
        named += usize::from(is_named(&good));
        from_one += usize::from(is_named(&good[..1]));
        located += usize::from(is_named(&good) || is_located);
        let shown: Vec<_> =
            top(&good).iter().map(|suspect| format!("{} {:.2}", suspect.name, suspect.score)).collect();
        let verdict = if is_named(&good) { "found " } else { "missed" };
        println!("{verdict} {program} {fault}, {function} ({kind}): {}", shown.join(", "));
    }
    println!(
        "The function or its caller is in the top three: {named} of {faults} ({from_one} from one good run)"
    );
    println!("Counting also a call that the function makes: {located} of {faults}");
    println!("Good runs with a strong suspect: {alarms} of {good_runs}");
    Ok(())
}

/// 80 processes of 12,500 calls each, in 2,550 contexts.
fn speed() -> Result<()> {
    let mut json = String::from("[");
    for pid in 0..80 {
        write!(
            json,
            r#"{{"ph":"M","pid":{pid},"name":"process_name","args":{{"name":"solver rank {pid}"}}}},"#
        )?;
        for call in 0..6250 {
            let (outer, inner) = (call % 50, call / 50 % 50 + 50);
            for (step, (phase, name)) in
                [("B", outer), ("B", inner), ("E", inner), ("E", outer)].iter().enumerate()
            {
                let time = call * 4 + step;
                write!(json, r#"{{"ts":{time}.5,"ph":"{phase}","pid":{pid},"name":"function_{name}"}},"#)?;
            }
        }
    }
    json.push_str("{}]");
    let good = vec![read_chrome(json.as_bytes())?; GOOD_RUNS];
    let json = json.replacen("function_77", "stranger", 2);
    let start = Instant::now();
    let suspects = compare(&read_chrome(json.as_bytes())?, &good);
    let first = suspects.first().map(|suspect| &suspect.name);
    println!("80 processes, a million calls, from JSON to suspects: {:.2?} ({first:?})", start.elapsed());
    Ok(())
}

fn cost(folder: &Path) -> Result<()> {
    for (compiler, program, line) in [
        ("gcc -O0", "concordance", "./concordance 1 200000"),
        ("gcc -O0 -pthread", "ledger", "./ledger 1"),
        ("mpicc.openmpi -O0", "heat", "mpirun.openmpi --oversubscribe -n 4 ./heat 1"),
    ] {
        build(folder, compiler, program, "0")?;
        let bare = job::run(folder, line, None, AMPLE)?.took;
        for tracer in ["uftrace", "strace"] {
            let run = job::run(folder, line, Some(tracer), AMPLE)?;
            let contexts = run.recording.processes.iter().flat_map(|process| &process.contexts);
            let calls: u64 = contexts.map(|context| context.count).sum();
            let (took, ratio) = (run.took, run.took.div_duration_f64(bare));
            println!(
                "{program} under {tracer}: {ratio:.1} times as long ({bare:.2?} to {took:.2?}, {calls} calls)"
            );
        }
    }
    Ok(())
}
