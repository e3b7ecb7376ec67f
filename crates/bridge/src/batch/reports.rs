//! Reading what the agents in allocations report.

use std::time::{Duration, Instant};

use dandori_agent::protocol::Outcome;
use dandori_agent::wall_clock;
use dandori_model::wire::Ending;
use dandori_model::{Moment, RunId};

use super::endings::{Case, exit_of};
use super::job::{Job, Name, Stage};
use super::pilots::Parting;
use super::{Carried, Desk, Progress};
use crate::allocation::folder::refresh;
use crate::allocation::messages::{Cut, Report};
use crate::outlet::News;

/// The longest pauses between looks at a folder. With many jobs, all together get a look in each [`LOOK`].
const PILOT_PAUSE: Duration = Duration::from_millis(250);
const SINGLE_PAUSE: Duration = Duration::from_secs(1);
const LOOK: Duration = Duration::from_millis(10);

impl Desk {
    pub(super) fn read_folders(&mut self, now: Instant) {
        let changed = self.watch.take();
        let is_due = |job: &Job| job.pace.next <= now || job.mark.is_some_and(|mark| changed.contains(&mark));
        let due = self.jobs.iter().filter(|(_, job)| job.is_live() && is_due(job));
        Vec::from_iter(due.map(|(name, _)| *name))
            .into_iter()
            .for_each(|name| _ = self.read_folder(now, name));
    }

    /// Returns whether all that there is has been read.
    pub(super) fn read_folder(&mut self, now: Instant, name: Name) -> bool {
        let longest = match name {
            Name::Pilot(_) => PILOT_PAUSE,
            Name::Single(_) => SINGLE_PAUSE.max(LOOK * self.jobs.len() as u32),
        };
        let mut has_found = false;
        while let Some(job) = self.jobs.get_mut(&name) {
            let wall = wall_clock();
            match job.reports.read() {
                Ok(reports) if !reports.is_empty() => {
                    (job.heard.0, job.denials, has_found) = (now, None, true);
                    reports.into_iter().for_each(|report| self.report(now, name, report));
                }
                read => {
                    job.pace.looked(now, has_found, longest);
                    read.iter().for_each(|_| job.clock.read_all(wall));
                    // A folder that someone has removed has nothing more to tell.
                    return read.err().is_none_or(|error| error.kind() == std::io::ErrorKind::NotFound);
                }
            }
        }
        true
    }

    fn report(&mut self, now: Instant, name: Name, report: Report) {
        let Some(job) = self.jobs.get_mut(&name).filter(|job| job.is_live()) else { return };
        let pilot = if let Name::Pilot(id) = name { Some(id) } else { None };
        if let Report::Arrived { at, .. } | Report::Pulse(at) | Report::Started(_, at) = report {
            job.clock.note(wall_clock(), at);
            job.heard.1 = job.clock.ours(at);
        }
        let (at, spool) = (job.heard.1, job.folder.spool());
        match report {
            Report::Arrived { id, .. } => {
                job.learn_id(id);
                (job.stage, job.reason) = (Stage::Running, None);
                match pilot {
                    Some(id) => self.pilots.started(now, id, wall_clock() - at),
                    None => self.tell_waiting(name),
                }
            }
            Report::Pulse(_) => {}
            Report::Started(run, _) => {
                pilot.into_iter().for_each(|id| self.pilots.began(now, id, run));
                if let Some(carried) = self.carried_by(name, run) {
                    carried.progress = Progress::Begun(at);
                    self.reporter.tell(News::Started { run, at, spool });
                }
            }
            Report::Output(run) => {
                refresh(spool.folder());
                self.relay(name, run, News::Output(run));
            }
            Report::Fed(run, length) => self.relay(name, run, News::Fed { run, length }),
            Report::Memory(gauge, urgency) => {
                let (run, id) = (gauge.run, job.id.as_ref().map(ToString::to_string));
                let Some(carried) = self.carried_by(name, run) else { return };
                carried.peak_memory = carried.peak_memory.max(gauge.used);
                self.reporter.tell(News::Memory(gauge, urgency));
                // Its pilot is named only for a run that lasts long enough to be measured.
                self.tell_queued(run, id, None);
            }
            Report::Sampled(mut sampled) => {
                sampled.started = job.clock.ours(sampled.started);
                self.relay(name, sampled.run, News::Sampled(sampled));
            }
            Report::Returned(run) => {
                pilot.into_iter().for_each(|id| self.pilots.left(now, id, run, None));
                if self.carried_by(name, run).is_some() {
                    self.give_back(run);
                }
            }
            Report::Ended(mut outcome, cut) => {
                job.correct(&mut outcome);
                let (run, took) = (outcome.ended.run, outcome.ended.usage.seconds.into());
                pilot.into_iter().for_each(|id| self.pilots.left(now, id, run, Some(took)));
                self.ended(name, outcome, cut);
            }
            Report::Interrupted => {
                job.stage = Stage::Interrupted;
                pilot.into_iter().for_each(|id| self.pilots.parted(now, id, Parting::Died));
                self.inquiry.hasten(now, self.poll);
            }
            Report::Closing => {
                // Only a fault makes a pilot close before it has been idle, or has had its lease.
                let served = wall_clock() - job.charter.made;
                let is_due = served >= job.charter.patience.min(job.charter.lease.unwrap_or(served));
                let parting = if is_due { Parting::Orderly } else { Parting::Died };
                pilot.into_iter().for_each(|id| self.pilots.parted(now, id, parting));
            }
            Report::Left => self.agent_left(name),
        }
    }

    /// The run, if it is this job's and its end has not been told.
    pub(super) fn carried_by(&mut self, name: Name, run: RunId) -> Option<&mut Carried> {
        self.runs.get_mut(&run).filter(|it| it.place == Some(name) && !matches!(it.progress, Progress::Told))
    }

    fn relay(&mut self, name: Name, run: RunId, news: News) {
        if self.carried_by(name, run).is_some() {
            self.reporter.tell(news);
        }
    }

    fn ended(&mut self, name: Name, outcome: Box<Outcome>, cut: Option<Cut>) {
        let Some(carried) = self.carried_by(name, outcome.ended.run) else { return };
        match cut {
            Some(Cut::System) if !carried.is_stopped() => carried.progress = Progress::Cut(outcome),
            Some(_) => self.tell_ended(name, outcome, |case, ending| case.out_of_time(exit_of(&ending))),
            None => self.tell_ended(name, outcome, |case, ending| case.told_by_keeper(ending)),
        }
    }

    pub(super) fn tell_ended(
        &mut self,
        name: Name,
        mut outcome: Box<Outcome>,
        judge: impl FnOnce(&Case, Ending) -> Ending,
    ) {
        let run = outcome.ended.run;
        let (Some(job), Some(carried)) = (self.jobs.get(&name), self.runs.get_mut(&run)) else { return };
        let is_in_pilot = matches!(name, Name::Pilot(_));
        let (ran, own_time) = (outcome.ended.usage.seconds, job.charter.time.filter(|_| !is_in_pilot));
        let case = Case { assignment: &carried.run.assignment, ran, own_time, is_in_pilot };
        outcome.ended.ending = judge(&case, outcome.ended.ending.clone());
        let spool = job.folder.spool();
        carried.has_files = outcome.has_files;
        if outcome.needs_upload() {
            refresh(spool.folder());
        }
        self.conclude(run, News::Ended(outcome, spool));
    }

    fn agent_left(&mut self, name: Name) {
        let runs = Vec::from_iter(self.jobs.get(&name).into_iter().flat_map(|job| &job.runs).copied());
        let mut is_explained = true;
        for run in runs {
            match self.carried_by(name, run).map(|carried| &carried.progress) {
                Some(Progress::Waiting) => self.give_back(run),
                progress => is_explained &= progress.is_none(),
            }
        }
        if is_explained {
            self.jobs.entry(name).and_modify(|job| job.stage = Stage::Over);
        }
    }
}

impl Job {
    /// Brings its moments to this machine's clock.
    pub(super) fn correct(&self, outcome: &mut Outcome) {
        let (ended, sampled) = (&mut outcome.ended, outcome.sampled.iter_mut().map(|it| &mut it.started));
        let moments = [&mut ended.started, &mut ended.ended].into_iter().chain(sampled);
        moments.for_each(|moment: &mut Moment| *moment = self.clock.ours(*moment));
    }
}
