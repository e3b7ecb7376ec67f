//! Queues, projects, licences, reservations and cloud pools, as admins define them.

use std::collections::BTreeMap;

use dandori_model::policy::{
    Activity, DEFAULT_QUEUE, Definition, Kind, License, LicenseStatus, Project, ProjectStatus, Queue,
    QueueStatus, Reservation,
};
use dandori_model::{Invalid, Moment, Placement, TaskCounts, limits};

use super::Engine;
use super::pools::Pool;
use super::reservations::Booked;

#[derive(Default)]
pub(super) struct Policy {
    pub queues: BTreeMap<String, Queue>,
    pub projects: BTreeMap<String, Project>,
    pub licenses: BTreeMap<String, Seats>,
    pub reservations: BTreeMap<String, Booked>,
    pub last_booking: u32,
}

pub(super) struct Seats {
    pub license: License,
    /// Those that are taken outside the queue, or why that is unknown.
    pub outside: Result<u32, String>,
}

pub(super) fn queue_name(placement: &Placement) -> &str {
    placement.queue.as_deref().unwrap_or(DEFAULT_QUEUE)
}

impl Policy {
    pub fn queue_of(&self, placement: &Placement) -> Option<&Queue> {
        self.queues.get(queue_name(placement))
    }

    pub fn project_of(&self, placement: &Placement) -> Option<&Project> {
        self.projects.get(placement.project.as_ref()?)
    }

    /// A job whose reservation is over is like any other.
    pub fn reservation_of(&self, placement: &Placement) -> Option<&Booked> {
        self.reservations.get(placement.reservation.as_ref()?)
    }
}

pub(super) fn unknown(kind: Kind, name: &str) -> Invalid {
    Invalid(format!("there is no {kind} named {name}; `dandori {kind} list` shows those that there are"))
}

impl Engine {
    pub fn definition(&self, kind: Kind, name: &str) -> Option<Definition> {
        let policy = &self.policy;
        match kind {
            Kind::Queue => policy.queues.get(name).cloned().map(Definition::Queue),
            Kind::Project => policy.projects.get(name).cloned().map(Definition::Project),
            Kind::License => policy.licenses.get(name).map(|it| Definition::License(it.license.clone())),
            Kind::Reservation => {
                policy.reservations.get(name).map(|it| Definition::Reservation(it.reservation.clone()))
            }
            Kind::Pool => self.cloud_pool(name).map(|pool| Definition::Pool(Box::new(pool.clone()))),
        }
    }

    /// Adds or replaces one. Running tasks go on, even where they are over a new limit.
    pub fn define(&mut self, now: Moment, definition: Definition) -> Result<(), Invalid> {
        definition.check()?;
        let (Policy { queues, projects, licenses, reservations, .. }, (kind, name)) =
            (&self.policy, definition.key());
        let count = queues.len() + projects.len() + licenses.len() + reservations.len();
        if count >= limits::DEFINITIONS && self.definition(kind, &name).is_none() {
            return Err(Invalid(format!(
                "there are at most {} queues, projects, licences and reservations; remove some",
                limits::DEFINITIONS
            )));
        }
        match &definition {
            Definition::Reservation(reservation) => self.check_reservation(now, reservation)?,
            Definition::Pool(pool) => self.check_pool(pool)?,
            Definition::Queue(queue) => {
                if let Some(project) = queue.projects.iter().find(|name| !projects.contains_key(*name)) {
                    return Err(unknown(Kind::Project, project));
                }
            }
            _ => {}
        }
        self.changes.definitions.insert((kind, name), Some(definition.clone()));
        self.adopt(definition);
        self.apply_policy(now);
        Ok(())
    }

    pub(super) fn adopt(&mut self, definition: Definition) {
        match definition {
            Definition::Queue(queue) => drop(self.policy.queues.insert(queue.name.clone(), queue)),
            Definition::Project(project) => drop(self.policy.projects.insert(project.name.clone(), project)),
            Definition::Reservation(reservation) => self.book(reservation),
            Definition::Pool(pool) => self.adopt_pool(*pool),
            Definition::License(license) => {
                let outside = match self.policy.licenses.remove(&license.name) {
                    _ if license.probe.is_none() => Ok(0),
                    Some(before) if before.license.probe == license.probe => before.outside,
                    _ => Err("its probe has yet to answer".into()),
                };
                self.policy.licenses.insert(license.name.clone(), Seats { license, outside });
            }
        }
    }

    /// Without a definition, the default queue has no limits.
    pub fn undefine(&mut self, now: Moment, kind: Kind, name: &str) -> Result<(), Invalid> {
        let is_default = (kind, name) == (Kind::Queue, DEFAULT_QUEUE);
        if self.definition(kind, name).is_none() && !is_default {
            return Err(unknown(kind, name));
        }
        let names_it = |placement: &Placement| match kind {
            Kind::Queue => !is_default && queue_name(placement) == name,
            Kind::Project => placement.project.as_deref() == Some(name),
            Kind::License => placement.licenses.contains_key(name),
            Kind::Reservation | Kind::Pool => false,
        };
        if let Some(job) = self.jobs.values().find(|job| names_it(&job.record.placement)) {
            return Err(Invalid(format!(
                "job {} still uses the {kind} {name}; remove it when its jobs have ended, or cancel them",
                job.record.id
            )));
        }
        if let Some(queue) =
            self.policy.queues.values().find(|it| kind == Kind::Project && it.projects.contains(name))
        {
            return Err(Invalid(format!(
                "the queue {} lets the project {name} in; change the queue first",
                queue.name
            )));
        }
        match kind {
            Kind::Queue => drop(self.policy.queues.remove(name)),
            Kind::Project => drop(self.policy.projects.remove(name)),
            Kind::License => drop(self.policy.licenses.remove(name)),
            Kind::Reservation => self.unbook(name),
            Kind::Pool => self.check_is_empty(name).map(|()| self.drop_pool(name))?,
        }
        self.changes.definitions.insert((kind, name.into()), None);
        self.apply_policy(now);
        Ok(())
    }

    pub(super) fn apply_policy(&mut self, now: Moment) {
        self.size_pools();
        self.review_shares(now);
        self.rebuild_classes(now);
    }

    /// `outside` is how many seats are taken outside the queue, or why that is unknown.
    pub fn probed(&mut self, name: &str, outside: Result<u32, String>) {
        if let Some(seats) = self.policy.licenses.get_mut(name).filter(|it| it.license.probe.is_some()) {
            seats.outside = outside;
            self.size_pools();
        }
    }

    pub fn queues(&self) -> Vec<QueueStatus> {
        let activity = self.activity_by(|placement| Some(queue_name(placement)));
        let mut queues = self.policy.queues.clone();
        queues
            .entry(DEFAULT_QUEUE.into())
            .or_insert_with(|| Queue { name: DEFAULT_QUEUE.into(), ..Queue::default() });
        let status = |(name, queue): (String, _)| QueueStatus {
            queue,
            activity: activity.get(&*name).copied().unwrap_or_default(),
        };
        queues.into_iter().map(status).collect()
    }

    pub fn projects(&self) -> Vec<ProjectStatus> {
        let activity = self.activity_by(|placement| placement.project.as_deref());
        let status = |project: &Project| ProjectStatus {
            project: project.clone(),
            activity: activity.get(&*project.name).copied().unwrap_or_default(),
        };
        self.policy.projects.values().map(status).collect()
    }

    pub fn licenses(&self) -> Vec<LicenseStatus> {
        let status = |Seats { license, outside }: &Seats| LicenseStatus {
            license: license.clone(),
            used: self.pool_used(&Pool::License(license.name.clone())) as u32,
            outside: *outside.as_ref().unwrap_or(&0),
            trouble: outside.clone().err(),
        };
        self.policy.licenses.values().map(status).collect()
    }

    pub fn reservations(&self) -> Vec<Reservation> {
        let mut all: Vec<_> = self.policy.reservations.values().map(|it| it.reservation.clone()).collect();
        all.retain(|reservation| super::clusters::cluster_of(&reservation.name).is_none());
        all.sort_by_key(|reservation| reservation.start);
        all
    }

    /// How many unfinished jobs are in each state.
    pub fn job_states(&self) -> TaskCounts {
        let mut counts = TaskCounts::default();
        self.jobs.values().for_each(|job| *counts.get_mut(job.record.state) += 1);
        counts
    }

    fn activity_by(&self, name: impl Fn(&Placement) -> Option<&str>) -> BTreeMap<&str, Activity> {
        let mut all: BTreeMap<_, Activity> = BTreeMap::new();
        for job in self.jobs.values() {
            let Some(sum) = name(&job.record.placement).map(|name| all.entry(name).or_default()) else {
                continue;
            };
            let tasks = job.record.tasks;
            sum.running += tasks.running + tasks.suspended;
            sum.waiting += tasks.queued + tasks.held;
            let runs = job.placed().into_iter().filter_map(|(_, run)| self.runs.get(&run.id));
            sum.cpus += runs.map(|entry| entry.cpus).sum::<u64>();
        }
        all
    }
}
