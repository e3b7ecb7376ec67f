//! The requests that are for one run. Each may be repeated.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use dandori_agent::protocol::{Outcome, STREAMS, Urgency};
use dandori_agent::spool::Spool;
use dandori_agent::wall_clock;
use dandori_client::{Client, Error};
use dandori_model::files::{Hash, Staging};
use dandori_model::learn::MemoryCurve;
use dandori_model::samples::RunSeries;
use dandori_model::wire::{Ended, Ending, Exit, Gauge, Sampled};
use dandori_model::{Job, JobDetail, JobId, Moment, RunId, Size, Span};

use super::Remote;
use super::files::{Fault, Source};
use super::output::Copy;
use super::translate::{self, Translator};
use crate::outlet::{News, Reporter, Run};

pub struct Errands {
    pub remote: Remote,
    /// The run's own server, which is asked with the run's token.
    pub own: Client,
    pub translator: Translator,
    pub spool: Spool,
    pub reporter: Reporter,
    /// So that the tasks of an array do not all send the same inputs at once.
    pub turns: Mutex<HashMap<Hash, Weak<Mutex<()>>>>,
}

pub enum Setback {
    /// No job was made, and a later try may do.
    Passing(String),
    /// A job may have been made.
    Doubt(String),
    Refused(String),
}

/// How far the bridge's clock is ahead of the other server's.
#[derive(Clone, Copy, Default)]
pub struct Skew(Span);

impl Skew {
    /// The least that explains why the server did `at` what was asked since `asked`.
    fn of(asked: Moment, at: Moment) -> Self {
        Self(at.max(asked).min(wall_clock()) - at)
    }

    pub fn corrected(self, moment: Moment) -> Moment {
        (moment + self.0).min(wall_clock())
    }
}

/// Whether the server has judged the request itself, and would do so again.
fn is_final(error: &Error) -> bool {
    matches!(error, Error::Refused { status: 400 | 403 | 404 | 410 | 413 | 422, .. } | Error::Unusable(_))
}

impl Errands {
    fn client(&self) -> Result<Client, Setback> {
        self.remote.client().map_err(|error| Setback::Passing(error.to_string()))
    }

    pub fn submit(&self, run: &Run) -> Result<(Skew, Job), Setback> {
        let (client, mut submission) = (self.client()?, self.translator.submission(run));
        if let Some(inputs) = submission.launch.staging.as_mut().and_then(|staging| staging.inputs.as_mut()) {
            inputs.manifest = self.send_inputs(&client, run, inputs.manifest)?;
        }
        let asked = wall_clock();
        match client.submit(&submission) {
            Ok(JobDetail { job, .. }) => Ok((Skew::of(asked, job.submitted), job)),
            Err(error) if is_final(&error) => {
                Err(Setback::Refused(format!("the other server refused it: {error}")))
            }
            Err(error @ Error::Unreachable { sent: false, .. }) => Err(Setback::Passing(error.to_string())),
            Err(error) => Err(Setback::Doubt(error.to_string())),
        }
    }

    fn send_inputs(&self, client: &Client, run: &Run, manifest: Hash) -> Result<Hash, Setback> {
        let turn = {
            let mut turns = self.turns.lock().unwrap_or_else(PoisonError::into_inner);
            turns.retain(|_, turn| turn.strong_count() > 0);
            let turn = turns.get(&manifest).and_then(Weak::upgrade).unwrap_or_default();
            turns.insert(manifest, Arc::downgrade(&turn));
            turn
        };
        let _turn = turn.lock();
        let own = self.own.with_token(&run.assignment.token);
        let source = Source { client: &own, job: run.assignment.job, manifest };
        source.relay(client, Client::offer_files).map_err(|(Fault::Source(error) | Fault::Target(error))| {
            let problem = format!("cannot stage its inputs: {error}");
            if is_final(&error) { Setback::Refused(problem) } else { Setback::Passing(problem) }
        })
    }

    /// `None` if the run has no job there.
    pub fn find(&self, run: RunId) -> Result<Option<Job>, Setback> {
        match self.client()?.submit(&self.translator.probe(run)) {
            Ok(detail) => Ok(Some(detail.job)),
            // A known key is answered before anything is judged.
            Err(Error::Refused { status: 422, .. }) => Ok(None),
            Err(error) => Err(Setback::Doubt(error.to_string())),
        }
    }

    /// Brings what a job that goes on has written, and perhaps what it uses. Says whether it has written more.
    pub fn look(&self, run: &Run, job: JobId, started: Moment, wants_samples: bool) -> anyhow::Result<bool> {
        let (client, id, mut has_grown) = (self.remote.client()?, run.assignment.run, false);
        for stream in STREAMS {
            if (Copy { client: &client, spool: &self.spool, run, job, stream }).catch_up()? {
                has_grown = true;
                self.reporter.tell(News::Output(id));
            }
        }
        if let Some((series, curve)) = wants_samples.then(|| curves(&client, job)).flatten() {
            let used = series.points(started).last().map_or(Size::ZERO, |point| point.memory);
            self.reporter.tell(News::Memory(Gauge { run: id, used, curve }, Urgency::None));
            self.reporter.tell(News::Sampled(Sampled { run: id, started, series }));
        }
        Ok(has_grown)
    }

    /// Brings all that a job has left, and reports the run's end.
    pub fn finish(&self, run: &Run, job: &Job, mut ending: Ending, skew: Skew) -> anyhow::Result<()> {
        let (client, id) = (self.remote.client()?, run.assignment.run);
        let [stdout, stderr] =
            STREAMS.map(|stream| Copy { client: &client, spool: &self.spool, run, job: job.id, stream });
        let (stdout, stderr) = (stdout.finish()?, stderr.finish()?);
        if run.launch.launch.staging.as_ref().is_some_and(Staging::collects) {
            let has_succeeded = ending == Ending::Finished(Exit::Code(0));
            let problem = match self.send_results(&client, run, job.id) {
                Ok(()) => None,
                // The run's token is refused once its server has given it up.
                Err(Fault::Target(error)) if error.is_bad_token() => Some(error),
                Err(Fault::Source(error) | Fault::Target(error)) if is_final(&error) => Some(error),
                Err(Fault::Source(error) | Fault::Target(error)) => return Err(error.into()),
            };
            if let Some(error) = problem.filter(|_| has_succeeded) {
                ending = Ending::NotCollected { exit: Exit::Code(0), problem: error.to_string() };
            }
        }
        let (usage, ended) =
            (job.usage.unwrap_or_default(), job.ended.map_or_else(wall_clock, |at| skew.corrected(at)));
        let started = job.ended.zip(job.started).map_or(ended, |(end, start)| ended - (end - start));
        let (series, curve) =
            (usage.seconds >= RunSeries::LEAST_AGE).then(|| curves(&client, job.id)).flatten().unzip();
        let curve = curve.unwrap_or_default();
        let mut outcome =
            Outcome::from(Ended { run: id, started, ended, ending, usage, curve, stdout, stderr });
        outcome.sampled = series.map(|series| Sampled { run: id, started, series });
        self.reporter.tell(News::Ended(Box::new(outcome), self.spool.clone()));
        Ok(())
    }

    fn send_results(&self, client: &Client, run: &Run, job: JobId) -> Result<(), Fault> {
        let page = client.results(job.into(), 0).map_err(Fault::Source)?;
        let Some(manifest) = page.results.first().map(|results| results.manifest) else { return Ok(()) };
        let own = self.own.with_token(&run.assignment.token);
        Source { client, job, manifest }.relay(&own, Client::offer_results).map(drop)
    }
}

/// A run can do without them.
fn curves(client: &Client, job: JobId) -> Option<(RunSeries, MemoryCurve)> {
    translate::curves(client.samples(job.into()).ok()?.first()?)
}
