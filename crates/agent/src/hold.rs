//! The program of a virtual cluster's job. It starts when every node is ready, says so, and lasts out the lifetime.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use dandori_files::Link;
use dandori_model::Span;
use dandori_model::cluster::Opening;

use crate::stage::Server;
use crate::within;

/// The first argument with which the binary must call [`main`] and nothing else.
pub const ARGUMENT: &str = "__hold";
/// It ends this long before its time limit would fail it.
const MARGIN: Duration = Duration::from_secs(1);

/// `__hold LIFETIME`
pub fn main() -> ExitCode {
    let Err(error) = hold() else { return ExitCode::SUCCESS };
    let _ = writeln!(io::stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

fn hold() -> Result<()> {
    let lifetime: Span = std::env::args().nth(2).context("it has no lifetime")?.parse()?;
    let (start, opening) =
        (Instant::now(), Opening { is_isolated: std::env::var_os(within::ISOLATED).is_some() });
    Server::of_this_job()?.persist(|client| client.open_cluster(opening))?;
    std::thread::sleep(Duration::from(lifetime).saturating_sub(MARGIN + start.elapsed()));
    Ok(())
}
