//! Handing errands to the workers, and taking in what came of them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dandori_model::bridge::Queued;
use dandori_model::wire::Ending;
use dandori_model::{Job, RunId, State};

use super::{Event, Follower, WORKERS};
use crate::outlet::{News, Run};
use crate::remote::errands::{Errands, Setback, Skew};
use crate::remote::passage::{FIRST_LOOK, Leave, Passage, Stage};

/// The pause between two looks at a job's output doubles while there is none.
const LONGEST_LOOK: Duration = Duration::from_secs(10);
/// However many jobs run.
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);
/// A job's curves are fetched each time that its age has grown by this part.
const SAMPLE_PART: u32 = 8;
const SHORTEST_SAMPLE: Duration = Duration::from_secs(2);
const LONGEST_SAMPLE: Duration = Duration::from_secs(300);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// A run that is with a worker cannot be given back at once, so few wait there.
const SUBMITS: usize = 4 * WORKERS;

pub enum Done {
    Submitted(Result<(Skew, Box<Job>), Setback>),
    Found(Result<Option<Box<Job>>, Setback>),
    /// With whether there was more output.
    Looked(bool),
    Finished(anyhow::Result<()>),
}

impl Follower {
    /// Returns when it is next due, if nothing else happens.
    pub(super) fn hand_out(&mut self) -> Option<Instant> {
        let (now, mut passages) = (Instant::now(), std::mem::take(&mut self.passages));
        let count = |is_meant: fn(&Passage) -> bool| passages.values().filter(|it| is_meant(it)).count();
        let jobs = count(|it| matches!(it.stage, Stage::There(_) | Stage::Doubtful) || it.is_being_sent());
        let mut room = self.settings.max_jobs.map_or(usize::MAX, |most| (most as usize).saturating_sub(jobs));
        // A long transfer must not keep other jobs back.
        let staged = count(|it| it.is_being_sent() && it.is_staged());
        let mut places =
            [count(Passage::is_being_sent) - staged, staged].map(|it| SUBMITS.saturating_sub(it));
        let (mut next, mut to_look_at) = (None::<Instant>, None::<(Instant, RunId)>);
        for passage in passages.values_mut().filter(|it| !it.is_busy) {
            let place = usize::from(passage.is_staged());
            match passage.stage {
                Stage::Unsent if passage.is_unwanted() || self.trouble.is_some() => {
                    passage.give_back(&self.errands)
                }
                Stage::Reported => {}
                _ if !self.is_in_touch => {}
                Stage::There(_) => {
                    let look = passage.started.map(|_| (passage.due, passage.id()));
                    to_look_at = to_look_at.into_iter().chain(look).min();
                }
                _ if passage.due > now => next = next.into_iter().chain([passage.due]).min(),
                Stage::Unsent if room == 0 => self.hold_back(passage),
                Stage::Unsent if places[place] == 0 => {}
                Stage::Unsent => {
                    (room, places[place]) = (room - 1, places[place] - 1);
                    self.submit(passage);
                }
                Stage::Doubtful => self.send(passage, false, |errands, run| {
                    Done::Found(errands.find(run.assignment.run).map(|job| job.map(Box::new)))
                }),
                Stage::Ended(ref job, ref ending) => {
                    let (job, ending, skew) = (Arc::clone(job), ending.clone(), self.skew);
                    let finish = move |errands: &Errands, run: &Run| {
                        Done::Finished(errands.finish(run, &job, ending, skew))
                    };
                    self.send(passage, passage.is_staged(), finish);
                }
            }
        }
        let look_at = to_look_at.map(|(due, _)| due.max(self.look_at));
        if let Some(passage) =
            to_look_at.filter(|_| look_at <= Some(now)).and_then(|it| passages.get_mut(&it.1))
        {
            self.look(passage, now);
        }
        self.passages = passages;
        next.into_iter().chain(look_at.map(|at| at.max(self.look_at))).min()
    }

    fn send(
        &self,
        passage: &mut Passage,
        is_slow: bool,
        errand: impl FnOnce(&Errands, &Run) -> Done + Send + 'static,
    ) {
        let (errands, run, sender) =
            (Arc::clone(&self.errands), Arc::clone(&passage.run), self.sender.clone());
        passage.is_busy = true;
        let workers = if is_slow { &self.slow } else { &self.quick };
        workers.run(move || _ = sender.send(Event::Done(run.assignment.run, errand(&errands, &run))));
    }

    fn hold_back(&self, passage: &mut Passage) {
        if !std::mem::replace(&mut passage.is_held_back, true) {
            let reason = Some("Its bridge has as many jobs there as --max-jobs allows.".into());
            self.errands.reporter.tell(News::Queued(Queued { run: passage.id(), id: None, reason }));
        }
    }

    fn submit(&self, passage: &mut Passage) {
        self.send(passage, passage.is_staged(), |errands, run| {
            Done::Submitted(errands.submit(run).map(|(skew, job)| (skew, Box::new(job))))
        });
    }

    fn look(&mut self, passage: &mut Passage, now: Instant) {
        let (Some(job), Some(started)) = (passage.there().map(|there| there.id), passage.started) else {
            return;
        };
        let age = Duration::from(dandori_agent::wall_clock() - started);
        let wants_samples =
            now - passage.sampled >= (age / SAMPLE_PART).clamp(SHORTEST_SAMPLE, LONGEST_SAMPLE);
        passage.sampled = if wants_samples { now } else { passage.sampled };
        self.look_at = now + BETWEEN_LOOKS;
        // What a look misses, the next one brings.
        self.send(passage, false, move |errands, run| {
            Done::Looked(errands.look(run, job, started, wants_samples).unwrap_or(false))
        });
    }

    pub(super) fn take_back(&mut self, run: RunId, done: Done) {
        let Some(passage) = self.passages.get_mut(&run) else { return };
        let (errands, now) = (&self.errands, Instant::now());
        passage.is_busy = false;
        let problem = match done {
            Done::Submitted(Ok((skew, job))) => {
                (self.skew, self.changed) = (skew, now);
                passage.arrive(&job);
                passage.see(errands, Some(*job), skew);
                return;
            }
            Done::Found(Ok(job)) => {
                // One that is held is the probe itself, or was being withdrawn.
                if job.as_ref().is_none_or(|job| job.state == State::Held) {
                    let lost = Ending::Lost { problem: "the other server no longer has its job".into() };
                    passage.leave =
                        Some(if passage.has_run { Leave::Ending(lost) } else { Leave::Withdrawn });
                }
                let Some(job) = job else { return passage.give_back(errands) };
                self.changed = now;
                passage.arrive(&job);
                passage.see(errands, Some(*job), self.skew);
                return;
            }
            Done::Submitted(Err(Setback::Refused(problem))) | Done::Found(Err(Setback::Refused(problem))) => {
                return passage.end_bare(errands, Ending::NotStarted { problem, exit_code: None });
            }
            Done::Submitted(Err(Setback::Doubt(problem))) => {
                passage.stage = Stage::Doubtful;
                problem
            }
            Done::Submitted(Err(Setback::Passing(problem)))
            | Done::Found(Err(Setback::Passing(problem) | Setback::Doubt(problem))) => problem,
            Done::Looked(has_grown) => {
                if passage.there().is_some() {
                    let is_attended = passage.feeder.is_some();
                    passage.pause = if has_grown || is_attended {
                        FIRST_LOOK
                    } else {
                        (passage.pause * 2).min(LONGEST_LOOK)
                    };
                    passage.due = now + passage.pause;
                }
                return;
            }
            Done::Finished(Ok(())) => return passage.stage = Stage::Reported,
            Done::Finished(Err(error)) => format!("{error:#}"),
        };
        if passage.pause == LONGEST_RETRY {
            log::warn!("still trying for job {}: {problem}", passage.run.assignment.job);
        }
        passage.pause = (passage.pause * 2).clamp(FIRST_LOOK, LONGEST_RETRY);
        passage.due = now + passage.pause;
        // The server may be away.
        self.survey_at = self.survey_at.min(now + FIRST_LOOK);
    }
}
