//! `submit`.

use anyhow::Result;
use clap::Args;
use dandori_model::Cause;

use super::survey::hints;
use crate::connection::Connection;
use crate::output::{self, Format, estimate, note, say, words};
use crate::submission::{self, JobFlags};

#[derive(Args)]
pub struct Submit {
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    job: JobFlags,
}

pub fn submit(flags: Submit) -> Result<()> {
    let submission = flags.job.into_submission()?;
    let connection = Connection::open_or_start()?;
    let detail = submission::send(&connection, &submission)?;
    hints::tell_advice(&detail);
    if !submission::is_deferred(&submission)
        && let Some(program) = submission::missing_program(&submission.launch)
    {
        let hint = if program.0.contains(&b' ') { "; for a shell line, write -- sh -c '...'" } else { "" };
        output::warn(format!(
            "the program {} was not found on this machine, so the job will fail unless its node has it{hint}",
            words::quoted(program)
        ));
    }
    submission::likely_mistakes(&submission).into_iter().for_each(output::warn);
    if detail.job.verdict.cause == Some(Cause::Dependency) {
        output::warn(format!(
            "the job has failed already. {}",
            detail.job.verdict.reason.as_deref().unwrap_or_default()
        ));
    }
    let overrun = detail.job.estimate.and_then(|it| estimate::warning(&it, detail.job.request));
    overrun.into_iter().filter(|_| submission.retry_with_more == 0).for_each(output::warn);
    if let (None, None, Some(time)) = (&submission.prefer, submission.request.time, detail.job.request.time) {
        note!("Its queue limits it to {time}.");
    }
    if flags.format.json {
        return output::print_json(&detail);
    }
    say!("{}", detail.job.id)?;
    note!("{}", estimate::announcement(&detail.job));
    if detail.advised.is_some() {
        hints::ask_for_rating(&detail.job);
    }
    hints::offer_survey(&connection);
    Ok(())
}
