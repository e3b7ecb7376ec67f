//! Brings a run's files to its node, and back. A keeper runs each half as a process of its own.

mod environment;
mod inward;
mod nearby;
mod outward;
mod ranks;

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use dandori_client::{Client, Error};
use dandori_files::Link;
use dandori_model::OsText;
use serde::{Deserialize, Serialize};

pub(crate) use self::environment::{BUDGET, IMAGE, MICROMAMBA};
pub use self::nearby::Nearby;
pub(crate) use self::nearby::TRACKER_PATIENCE;
pub use self::ranks::RankOrder;

/// The first argument with which the binary must call [`main`] and nothing else.
pub const ARGUMENT: &str = "__stage";
/// The status with which it says that the node is at fault, and another might do.
pub const NODE_AT_FAULT: u8 = 75;

/// For a server that is away or full. Giving up throws away the results of a job that may have taken a week.
const PATIENCE: Duration = Duration::from_secs(86_400);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How the inputs stood before the job. It is in the run's own folder, which holds the scratch folder.
const STAMPS: &str = "../stamps";

/// What is to be done beside a staged job's inputs and results. The keeper may be older than this process, so a new
/// field needs a default.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Chores {
    /// The folder to fill from the task's checkpoint, or to send as its new one.
    pub checkpoint: Option<OsText>,
    pub ranks: Option<RankOrder>,
    /// The folder in which the run was traced.
    pub trace: Option<OsText>,
    /// It has not succeeded here.
    pub has_failed: bool,
    /// The file that is to get the variables of the job's conda environment.
    pub environment: Option<OsText>,
    /// The results are on another of the run's nodes.
    pub skips_results: bool,
}

/// `__stage in CACHE [CHORES]` or `__stage out [CHORES]`, in the job's folder and with its variables. A failure is one
/// line on stderr.
pub fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "{}", format!("{error:#}").replace('\n', " "));
    // The client's errors are of its own type, so these are the disk's.
    let is_local = error.chain().any(|cause| cause.is::<io::Error>() || cause.is::<rustix::io::Errno>());
    if is_local { ExitCode::from(NODE_AT_FAULT) } else { ExitCode::FAILURE }
}

fn run() -> Result<()> {
    let words: Vec<_> = std::env::args_os().skip(2).collect();
    let chores = |rest: &[std::ffi::OsString]| {
        rest.first().map_or(Ok(Chores::default()), |json| serde_json::from_slice(json.as_encoded_bytes()))
    };
    match &words[..] {
        [half, cache, rest @ ..] if half == "in" => {
            let (server, chores) = (Server::of_this_job()?, chores(rest)?);
            if let Some(file) = &chores.environment {
                environment::provide(&server, cache.as_ref(), file.as_path())
                    .context("cannot build its environment")?;
            }
            inward::bring_in(&server, cache.as_ref(), &chores).context("cannot stage its inputs")
        }
        [half, rest @ ..] if half == "out" => outward::bring_out(&Server::of_this_job()?, &chores(rest)?),
        _ => bail!("{ARGUMENT} is for dandori's own use"),
    }
}

pub(crate) struct Server(Client);

impl Server {
    pub fn of_this_job() -> Result<Self> {
        let variable = |name| std::env::var(name).with_context(|| format!("cannot read {name}"));
        let pin = variable("DANDORI_PIN").ok().map(|pin| pin.parse()).transpose()?;
        Ok(Self(Client::new(&variable("DANDORI_URL")?, pin, &variable("DANDORI_TOKEN")?)?))
    }
}

impl Link for Server {
    fn persist<T>(&self, mut request: impl FnMut(&Client) -> Result<T, Error>) -> Result<T, Error> {
        let start = Instant::now();
        loop {
            match request(&self.0) {
                Err(error) if error.is_passing() && start.elapsed() < PATIENCE => {}
                outcome => return outcome,
            }
            // Jittered, so that the tasks of an array do not all come back at once.
            let pause = (start.elapsed() / 4).clamp(Duration::from_millis(50), LONGEST_PAUSE);
            std::thread::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0));
        }
    }
}
