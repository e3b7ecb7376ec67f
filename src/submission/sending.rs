//! Hands a submission in exactly once, after its packages and inputs.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use dandori_client::Error;
use dandori_model::{JobDetail, Launch, Submission};

use super::{packages, staging};
use crate::connection::{Connection, Patience};

/// How long a submission is repeated after its answer was lost.
const LOST_ANSWER: Duration = Duration::from_secs(60);
/// How often the inputs are sent, if they are gone again by the time of the submission.
const UPLOADS: u32 = 3;

/// Has a job's packages solved and sends its inputs, unless that has been done.
pub fn upload(connection: &Connection, submission: &mut Submission) -> Result<()> {
    submission.launch.packages.iter_mut().try_for_each(|wish| packages::lock(connection, wish))?;
    staging::upload(connection, submission)
}

/// Calls [`upload`] first.
pub fn send(connection: &Connection, submission: &Submission) -> Result<JobDetail> {
    let Launch { staging, packages, .. } = &submission.launch;
    if staging.as_ref().is_none_or(|staging| staging.paths.is_empty()) && packages.is_none() {
        return hand_in(connection, submission, false);
    }
    let mut submission = submission.clone();
    for _ in 0..UPLOADS {
        upload(connection, &mut submission)?;
        match hand_in(connection, &submission, true) {
            // Another job had the same inputs, and has just been purged.
            Err(error) if matches!(error.downcast_ref(), Some(Error::Refused { status: 410, .. })) => {}
            outcome => return outcome,
        }
        submission.launch.staging.iter_mut().for_each(|staging| staging.inputs = None);
    }
    bail!("the server keeps losing the job's inputs; see its log")
}

/// Whether a first request is worth repeating: it may have been carried out, or a standby may be taking over.
pub fn is_interruption(error: &Error) -> bool {
    match error {
        Error::Unreachable { sent, url, .. } => *sent || url.contains(','),
        other => matches!(other, Error::Refused { status: 503, .. }),
    }
}

/// Does not wait for a server that is simply not there, unless it has only just been heard from. The key makes it
/// safe to ask again.
fn hand_in(connection: &Connection, submission: &Submission, was_heard: bool) -> Result<JobDetail> {
    match connection.client().and_then(|client| client.submit(submission)) {
        Err(error)
            if is_interruption(&error) || (was_heard && matches!(error, Error::Unreachable { .. })) => {}
        outcome => return Ok(outcome?),
    }
    match connection.persist(Patience::For(LOST_ANSWER), |client| client.submit(submission)) {
        Err(error @ (Error::Unreachable { .. } | Error::Refused { status: 503, .. })) => Err(error).context(
            "the server's answer was lost, so look for the job in `dandori jobs --all` before you submit it again",
        ),
        outcome => Ok(outcome?),
    }
}
