//! What `submit` and `run` say of advice and of the survey. They never wait for an answer.

use std::fs;
use std::time::Duration;

use dandori_model::advice::AdvisedOption;
use dandori_model::{Job, JobDetail};

use crate::connection::Connection;
use crate::host::Home;
use crate::output::{dialogue, note, words};

/// In the home. Its age is the time since the survey was last thought of.
const MARK: &str = "survey-offered";
const BETWEEN_OFFERS: Duration = Duration::from_secs(30 * 86_400);

/// The limits that advice has set can end the job, so a script's log is told of them too.
pub fn tell_advice(detail: &JobDetail) {
    if let Some(advised) = &detail.advised {
        let flags = AdvisedOption::flags_for(detail.job.request, &detail.job.placement).join(" ");
        note!("{}", words::safe(&format!("Advice ({}): {flags}. {}", advised.aim, advised.why)));
    }
}

pub fn ask_for_rating(job: &Job) {
    if dialogue::is_possible() {
        let when = if job.state.is_finished() { "Tell" } else { "When it has ended, tell" };
        note!("Was this what you wanted? {when} with `dandori survey rate {} yes`, or no.", job.id);
    }
}

/// To someone at a terminal who has not answered, once a month. Where that cannot be remembered, never.
pub fn offer_survey(connection: &Connection) {
    let is_due = || {
        let home = Home::find().ok()?;
        let mark = home.folder().join(MARK);
        let age = fs::metadata(&mark).and_then(|it| it.modified()).map(|it| it.elapsed().unwrap_or_default());
        if age.is_ok_and(|age| age < BETWEEN_OFFERS) {
            return None;
        }
        home.create().ok().and_then(|()| fs::write(mark, "\n").ok())?;
        Some(connection.client().ok()?.answers().ok()?.0.is_empty())
    };
    if dialogue::is_possible() && is_due() == Some(true) {
        note!("Twenty short questions help this site to advise on resources: `dandori survey answer`.");
    }
}
