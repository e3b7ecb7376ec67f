//! Submitting jobs, one at a time. A job has a folder from just before it may be in the system, so one that has a
//! folder is never submitted again.

use std::collections::BTreeMap;
use std::io;
use std::time::{Duration, Instant};

use dandori_agent::wall_clock;
use dandori_batch::{Order, Submitted, Tag};
use dandori_model::Span;
use dandori_model::wire::Ending;

use super::Desk;
use super::clerks::Errand;
use super::job::{Job, Name, Stage};
use super::needs::Plan;
use super::pilots::Parting;
use crate::allocation::ARGUMENT;
use crate::allocation::folder::{Claimant, Folder};
use crate::allocation::lines::Writer;
use crate::allocation::messages::Charter;

/// A busy system is left alone for up to this many times `--poll`.
const LONGEST_PAUSE: u32 = 12;
const SHORTEST_PULSE: Duration = Duration::from_secs(1);
/// A pilot outwaits its bridge by this much.
const PATIENCE: Duration = Duration::from_secs(10);

pub struct Outbox {
    pub plans: BTreeMap<Name, Plan>,
    /// With a clerk.
    sending: Option<Plan>,
    /// Why the last submission could not be made.
    pub delay: Option<String>,
    pause: Duration,
    not_before: Instant,
}

impl Outbox {
    pub fn new(now: Instant) -> Self {
        Self { plans: BTreeMap::new(), sending: None, delay: None, pause: Duration::ZERO, not_before: now }
    }
}

impl Desk {
    pub(super) fn tag(&self, name: Name) -> Result<Tag, dandori_batch::Error> {
        Tag::new(&format!("{}-{name}", self.mark))
    }

    pub(super) fn submit_at(&self) -> Option<Instant> {
        let present = || self.jobs.values().filter(|job| job.stage != Stage::Over).count();
        let has_room = || self.settings.max_jobs.is_none_or(|most| present() < most as usize);
        (self.outbox.sending.is_none() && !self.outbox.plans.is_empty() && has_room())
            .then_some(self.outbox.not_before)
    }

    pub(super) fn submit_next(&mut self, now: Instant) {
        if self.submit_at().is_none_or(|at| at > now) {
            return;
        }
        let Some((name, plan)) = self.outbox.plans.pop_first() else { return };
        let folder = Folder::at(self.jobs_folder().join(name.to_string()));
        match self.prepare(now, name, &plan, &folder) {
            Ok((job, order)) => {
                self.jobs.insert(name, job);
                self.outbox.sending = Some(plan);
                let (order, binary) = (Box::new(order), self.binary.clone());
                self.clerks.send(Errand::Submit { name, order, folder, binary });
            }
            Err(error) => {
                folder.remove();
                self.put_off(
                    now,
                    name,
                    plan,
                    format!("cannot write to {}: {error}", folder.path().display()),
                );
            }
        }
    }

    fn prepare(&self, now: Instant, name: Name, plan: &Plan, folder: &Folder) -> io::Result<(Job, Order)> {
        let charter = Charter {
            role: plan.role,
            time: plan.needs.time,
            lease: plan.lease,
            patience: Span::from(self.pilots.terms.idle + PATIENCE),
            pulse: (self.poll * 2).max(SHORTEST_PULSE).into(),
            site: self.site.clone(),
            shared_folders: self.settings.shared_folders.iter().cloned().map(Into::into).collect(),
            binary: self.binary.clone().into(),
            made: wall_clock(),
        };
        folder.make(&charter)?;
        let mut job = Job::new(now, folder.clone(), charter, Writer::new(folder.orders()), &self.watch);
        job.is_with_clerk = true;
        if let Name::Single(run) = name {
            self.runs.get(&run).into_iter().for_each(|carried| job.give(now, &carried.run));
        }
        job.orders.flush()?;
        let order = Order {
            name: plan.name.clone(),
            tag: self.tag(name).map_err(io::Error::other)?,
            command: vec![self.binary.clone().into(), ARGUMENT.into(), folder.path().to_owned().into()],
            variables: Vec::new(),
            directory: self.jobs_folder(),
            log: folder.log(),
            needs: plan.needs,
        };
        Ok((job, order))
    }

    fn put_off(&mut self, now: Instant, name: Name, plan: Plan, why: String) {
        self.outbox.plans.insert(name, plan);
        self.outbox.pause = (self.outbox.pause * 2).clamp(self.poll, self.poll * LONGEST_PAUSE);
        self.outbox.not_before = now + self.outbox.pause;
        if self.outbox.delay.replace(why.clone()).as_ref() != Some(&why) {
            log::warn!("no job can be submitted for now: {why}");
            Vec::from_iter(self.outbox.plans.keys().copied())
                .into_iter()
                .for_each(|it| self.tell_waiting(it));
        }
    }

    pub(super) fn submitted(&mut self, now: Instant, name: Name, answer: Submitted) {
        let (Some(plan), Some(job)) = (self.outbox.sending.take(), self.jobs.get_mut(&name)) else { return };
        job.is_with_clerk = false;
        let is_wanted = job.stage == Stage::Waiting;
        // Whatever the command says, a job whose agent has claimed the folder is there.
        let is_refused = matches!(answer, Submitted::Busy(_) | Submitted::Rejected(_));
        let is_there =
            job.id.is_some() || (is_refused && !job.folder.claim(Claimant::Bridge).unwrap_or(true));
        match answer {
            _ if is_there => {}
            Submitted::Accepted(id) => {
                job.learn_id(id);
                (self.outbox.delay, self.outbox.pause) = (None, Duration::ZERO);
            }
            Submitted::Unknown(why) => {
                log::warn!("a job may or may not have been submitted, and will be looked for: {why}");
                job.reason = Some(format!("no answer came to its submission: {why}"));
                self.outbox.not_before = now + self.poll;
            }
            Submitted::Busy(why) => {
                self.jobs.remove(&name).into_iter().for_each(|job| job.folder.remove());
                if is_wanted {
                    self.put_off(now, name, plan, why);
                }
                return;
            }
            Submitted::Rejected(why) => return self.rejected(now, name, &why),
        }
        self.inquiry.hasten(now, self.poll);
        self.tell_waiting(name);
    }

    fn rejected(&mut self, now: Instant, name: Name, why: &str) {
        self.jobs.remove(&name).into_iter().for_each(|job| job.folder.remove());
        let system = self.settings.system.title();
        match name {
            Name::Single(run) => {
                let problem = format!("{system} rejected it: {why}");
                self.fail_unstarted(run, Ending::NotStarted { problem, exit_code: None });
            }
            Name::Pilot(id) => {
                log::warn!("{system} rejected a pilot, so short tasks get a job each for now: {why}");
                self.pilots.parted(now, id, Parting::Rejected);
            }
        }
    }
}
