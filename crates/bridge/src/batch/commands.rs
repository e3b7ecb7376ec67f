//! Carrying out what the bridge's loop and the pilots' policy say.

use std::time::{Duration, Instant};

use dandori_agent::whereabouts;
use dandori_model::RunId;
use dandori_model::wire::{Course, Ending, Lack, Steering};

use super::job::{Name, Stage};
use super::pilots::Decision;
use super::{Carried, Desk, Progress, needs};
use crate::allocation::folder::Claimant;
use crate::allocation::messages::Order;
use crate::outlet::{Command, Run};

/// The tasks of a sweep share one look at their folder for this long.
const FOLDER_TRUSTED: Duration = Duration::from_secs(1);

impl Desk {
    pub(super) fn obey(&mut self, now: Instant, command: Command) {
        match command {
            Command::Forward(run) => self.take(now, run),
            Command::Withdraw(run) => self.withdraw(now, run),
            Command::Steer(run, steering) => self.steer(now, run, steering),
            Command::Step(run, step) => self.pass_on(now, run, &Order::Step(run, step)),
            Command::Signal(run, signal) => self.pass_on(now, run, &Order::Signal(run, signal)),
            Command::Input(run, fetched) => self.pass_on(now, run, &Order::Input(run, fetched)),
            Command::Forget(runs) => runs.into_iter().for_each(|run| self.forget(run)),
        }
    }

    fn take(&mut self, now: Instant, mut run: Run) {
        let id = run.assignment.run;
        if self.runs.contains_key(&id) {
            return;
        }
        self.cluster.iter().for_each(|cluster| needs::cap_guess(&mut run.assignment, cluster));
        let (fitness, need) = (self.check_folder(now, &run), needs::in_pilot(&run));
        let is_wanted = self.cluster.is_some() && run.assignment.steering.course != Course::Stop;
        self.runs.insert(id, Carried::new(run));
        match fitness {
            _ if !is_wanted => self.give_back(id),
            Err(problem) => self.fail_unstarted(id, Ending::Unfit { lack: Lack::Folder, problem }),
            Ok(()) if need.is_some_and(|need| self.pilots.offer(now, id, need)) => {
                self.awaited_pilot()
                    .into_iter()
                    .for_each(|(pilot, reason)| self.tell_queued(id, pilot, reason));
            }
            Ok(()) => self.forward(id),
        }
    }

    /// The keeper checks again on the compute node, but only after the wait.
    fn check_folder(&mut self, now: Instant, Run { launch, staged_in, .. }: &Run) -> Result<(), String> {
        let (job, folder) = (launch.job, launch.launch.folder.as_path());
        let is_fresh = self.checked.is_some_and(|(checked, at)| checked == job && now - at < FOLDER_TRUSTED);
        let is_trusted =
            staged_in.is_some() || self.settings.shared_folders.iter().any(|it| folder.starts_with(it));
        if let Some(submitted) = launch.launch.whereabouts.as_ref().filter(|_| !is_fresh && !is_trusted) {
            whereabouts::check(folder, submitted)?;
            self.checked = Some((job, now));
        }
        Ok(())
    }

    fn forward(&mut self, run: RunId) {
        let (Some(carried), Some(cluster)) = (self.runs.get_mut(&run), &self.cluster) else { return };
        carried.place = Some(Name::Single(run));
        self.outbox.plans.insert(Name::Single(run), needs::single(&carried.run, cluster));
        if carried.queued.is_some() || self.outbox.delay.is_some() {
            self.tell_queued(run, None, self.outbox.delay.clone());
        }
    }

    fn withdraw(&mut self, now: Instant, run: RunId) {
        let Some(carried) = self.runs.get(&run).filter(|it| matches!(it.progress, Progress::Waiting)) else {
            return;
        };
        let is_safe = match carried.place {
            None => self.pilots.withdraw(run),
            Some(Name::Pilot(_)) => false,
            Some(name) => self.call_off(now, name),
        };
        if is_safe { self.give_back(run) } else { self.pass_on(now, run, &Order::Withdraw(run)) }
    }

    /// Returns whether the job is now sure never to run anything.
    pub(super) fn call_off(&mut self, now: Instant, name: Name) -> bool {
        let Some(job) = self.jobs.get_mut(&name) else { return self.outbox.plans.remove(&name).is_some() };
        let has_won = job.stage == Stage::Waiting && job.folder.claim(Claimant::Bridge).unwrap_or(false);
        if has_won {
            job.stage = Stage::Dismissed;
            self.inquiry.hasten(now, self.poll);
        }
        has_won
    }

    fn steer(&mut self, now: Instant, run: RunId, steering: Steering) {
        let Some(Carried { run: Run { assignment, .. }, .. }) = self.runs.get_mut(&run) else { return };
        let before = assignment.steering;
        let course = if before.course == Course::Stop { Course::Stop } else { steering.course };
        assignment.steering = Steering { course, ..steering };
        let order = Order::Steer(run, needs::enforced(assignment));
        // One that waits with other limits than it now has comes again, and is submitted with those.
        if course == Course::Stop || (before.time, before.memory) != (steering.time, steering.memory) {
            self.withdraw(now, run);
        }
        self.pass_on(now, run, &order);
    }

    pub(super) fn pass_on(&mut self, now: Instant, run: RunId, order: &Order) {
        let place =
            self.runs.get(&run).filter(|it| !matches!(it.progress, Progress::Told)).and_then(|it| it.place);
        if let Some(job) = place.and_then(|name| self.jobs.get_mut(&name)) {
            job.order(now, order);
        }
    }

    fn forget(&mut self, run: RunId) {
        let Some(carried) = self.runs.remove(&run) else { return };
        if let Some(job) = carried.place.and_then(|name| self.jobs.get_mut(&name)) {
            job.runs.remove(&run);
            if carried.has_files {
                job.folder.spool().remove_run(run);
            }
        }
    }

    pub(super) fn follow_policy(&mut self, now: Instant) {
        for decision in self.pilots.decide(now) {
            match decision {
                Decision::Forward(run) => self.forward(run),
                Decision::Submit(id, shape) => {
                    let plan = self.cluster.as_ref().map(|cluster| needs::pilot(shape, cluster));
                    self.outbox.plans.extend(plan.map(|plan| (Name::Pilot(id), plan)));
                }
                Decision::Feed(id, run) => {
                    let name = Name::Pilot(id);
                    if let (Some(carried), Some(job)) = (self.runs.get_mut(&run), self.jobs.get_mut(&name)) {
                        carried.place = Some(name);
                        job.give(now, &carried.run);
                    }
                }
                Decision::Release(id) => {
                    if !self.call_off(now, Name::Pilot(id)) {
                        self.jobs.entry(Name::Pilot(id)).and_modify(|job| job.order(now, &Order::Leave));
                    }
                }
            }
        }
    }

    /// While no pilot runs: the id of the first that waits, and why it does.
    fn awaited_pilot(&self) -> Option<(Option<String>, Option<String>)> {
        let mut pilots = self.jobs.range(..=Name::Pilot(u64::MAX)).map(|(_, job)| job);
        if pilots.clone().any(|job| job.stage == Stage::Running) {
            return None;
        }
        let first = pilots.find(|job| job.stage == Stage::Waiting && job.id.is_some());
        let told = first.map(|job| (job.id.as_ref().map(ToString::to_string), job.reason.clone()));
        told.or_else(|| Some((None, Some(self.outbox.delay.clone()?))))
    }

    /// Tells of the runs that wait for this job.
    pub(super) fn tell_waiting(&mut self, name: Name) {
        let told = |job: &super::Job| (job.id.as_ref().map(ToString::to_string), job.reason.clone());
        let (runs, told) = match name {
            Name::Single(run) => {
                (vec![run], Some(self.jobs.get(&name).map_or((None, self.outbox.delay.clone()), told)))
            }
            Name::Pilot(_) => (self.pilots.waiting().collect(), self.awaited_pilot()),
        };
        if let Some((id, reason)) = told {
            runs.into_iter().for_each(|run| self.tell_queued(run, id.clone(), reason.clone()));
        }
    }
}
