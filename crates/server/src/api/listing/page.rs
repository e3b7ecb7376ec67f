//! Which jobs and tasks go into a page. A page covers a stretch of ids and indices, so that a task that starts or
//! ends between two pages is neither missed nor listed twice.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use dandori_model::policy::DEFAULT_QUEUE;
use dandori_model::slurm::listing::{
    Extra, ListedDetails, ListedJob, ListedRow, Listing, ListingQuery, PAGE_ROWS,
};
use dandori_model::{Attempt, JobId, Moment, NodeId, Placement, Target};
use dandori_store::listing::Recent;
use dandori_store::{AttemptRecord, JobRecord, Phase, Reader, TaskRecord};

use super::rows;
use crate::api::Caller;
use crate::driver::now;
use crate::engine::Engine;
use crate::failure::Result;

/// The first and the last index.
type Stretch = (u32, u32);
/// How many jobs a page may pass over while it holds up the engine.
const ENGINE_LOOKS_AT: usize = 50_000;

pub struct Page {
    query: ListingQuery,
    caller: Caller,
    now: Moment,
    listing: Listing,
    /// For further rows.
    room: u32,
}

impl Page {
    pub fn new(query: ListingQuery, caller: Caller) -> Self {
        Self { query, caller, now: now(), listing: Listing::default(), room: PAGE_ROWS }
    }

    pub fn may_name_raw_ids(&self) -> bool {
        self.query.ids.iter().any(|id| id.task.is_none())
    }

    pub fn resolve_ids(&mut self, reader: &Reader) -> Result<()> {
        let from = self.first_job();
        // The raw id of a task is no lower than its array's.
        for id in self.query.ids.iter_mut().filter(|id| id.job >= from) {
            *id = crate::slurm::resolve(reader, *id)?;
        }
        Ok(())
    }

    pub fn fill_from_engine(mut self, engine: &Engine) -> Listing {
        let named = self.named();
        let jobs: Box<dyn Iterator<Item = _>> = match &named {
            Some(named) => Box::new(named.keys().flat_map(|&id| engine.unfinished(id..=id))),
            None => Box::new(engine.unfinished(self.first_job()..)),
        };
        'jobs: for (looked_at, (job, tasks)) in jobs.enumerate() {
            if looked_at == ENGINE_LOOKS_AT {
                self.listing.next = Some(job.id.into());
                break;
            }
            for stretch in self.stretches(job, named.as_ref()) {
                let tasks = tasks.range(stretch.0..=stretch.1).map(|(_, task)| *task);
                let tasks: Vec<_> = tasks.take(self.room as usize + 1).collect();
                if !self.add(job, stretch, tasks, &[], &|node| engine.name_of_node(node)) {
                    break 'jobs;
                }
            }
        }
        self.finish()
    }

    pub fn fill_from_store(&mut self, reader: &Reader, since: Moment) -> Result<Listing> {
        self.resolve_ids(reader)?;
        let (named, users, names) = (self.named(), self.query.users.clone(), self.query.names.clone());
        let recent = Recent { since, users: &users, names: &names };
        let ids = match &named {
            Some(named) => named.keys().copied().take(PAGE_ROWS as usize + 1).collect(),
            None => reader.recent_candidates(recent, self.first_job(), PAGE_ROWS + 1)?,
        };
        let mut node_names = BTreeMap::new();
        'jobs: for (looked_at, id) in (0..).zip(ids) {
            if looked_at == PAGE_ROWS {
                self.listing.next = Some(id.into());
                break;
            }
            let Some(job) = reader.recent_job(recent, id)? else { continue };
            if self.query.submitted_by.is_some_and(|end| job.submitted > end) {
                break;
            }
            for stretch in self.stretches(&job, named.as_ref()) {
                let (tasks, attempts) = self.read_tasks(reader, &job, stretch, since)?;
                let runs = tasks.iter().filter_map(|task| task.phase.run());
                for node in runs.flat_map(|run| rows::nodes_of(&job, run)) {
                    if let Entry::Vacant(name) = node_names.entry(node) {
                        name.insert(reader.node_name(node)?.unwrap_or_default());
                    }
                }
                let name_of = |node| node_names.get(&node).cloned().unwrap_or_default();
                if !self.add(&job, stretch, tasks, &attempts, &name_of) {
                    break 'jobs;
                }
            }
        }
        Ok(self.finish())
    }

    fn read_tasks(
        &self,
        reader: &Reader,
        job: &JobRecord,
        stretch: Stretch,
        since: Moment,
    ) -> Result<(Vec<TaskRecord>, Vec<AttemptRecord>)> {
        let wants_earlier = self.query.wants.contains(&Extra::EarlierAttempts);
        let tasks = match job.ended {
            // Its record says it all.
            Some(_) if !job.is_array && job.untouched.is_empty() => {
                let phase = Phase::Ended(job.state);
                vec![TaskRecord { attempts: job.attempts, phase, ..job.untouched_task(0) }]
            }
            _ => reader.recent_tasks(job.id, stretch, since, self.room + 1)?,
        };
        let attempts = match (tasks.first(), tasks.last()) {
            (Some(first), Some(last)) if job.is_array || wants_earlier => {
                reader.recent_attempts(job.id, (first.index, last.index), since)?
            }
            _ => Vec::new(),
        };
        Ok((tasks, attempts))
    }

    fn first_job(&self) -> JobId {
        self.query.from.map_or(JobId(0), |from| from.job)
    }

    /// The jobs that are named and still to come, with their tasks. A `None` among those is the whole job.
    fn named(&self) -> Option<BTreeMap<JobId, BTreeSet<Option<u32>>>> {
        let mut named: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for id in self.query.ids.iter().filter(|id| id.job >= self.first_job()) {
            named.entry(id.job).or_default().insert(id.task);
        }
        (!self.query.ids.is_empty()).then_some(named)
    }

    /// What is wanted of this job, and was in no page before.
    fn stretches(
        &self,
        job: &JobRecord,
        named: Option<&BTreeMap<JobId, BTreeSet<Option<u32>>>>,
    ) -> Vec<Stretch> {
        if !self.takes(job) {
            return Vec::new();
        }
        let low = self.query.from.filter(|from| from.job == job.id).and_then(|from| from.task).unwrap_or(0);
        match named.and_then(|named| named.get(&job.id)).filter(|tasks| !tasks.contains(&None)) {
            None => vec![(low, u32::MAX)],
            Some(_) if !job.is_array => Vec::new(),
            Some(tasks) => tasks.range(Some(low)..).flatten().map(|&task| (task, task)).collect(),
        }
    }

    fn takes(&self, job: &JobRecord) -> bool {
        let is_among = |set: &BTreeSet<String>, name: Option<&str>| {
            set.is_empty() || name.is_some_and(|name| set.contains(name))
        };
        is_among(&self.query.users, Some(&job.user))
            && is_among(&self.query.names, self.shows_name(job).then_some(&job.name))
            && is_among(&self.query.queues, job.placement.queue.as_deref().or(Some(DEFAULT_QUEUE)))
            && is_among(&self.query.projects, job.placement.project.as_deref())
            && self.query.submitted_by.is_none_or(|end| job.submitted <= end)
    }

    fn shows_name(&self, job: &JobRecord) -> bool {
        job.is_named || self.caller.sees_all_of(job)
    }

    /// `tasks` are those of the stretch that have a record, or one more than there is room for. Says whether the
    /// page goes on.
    fn add(
        &mut self,
        job: &JobRecord,
        (low, mut high): Stretch,
        mut tasks: Vec<TaskRecord>,
        attempts: &[AttemptRecord],
        name_of: &dyn Fn(NodeId) -> String,
    ) -> bool {
        if self.room == 0 {
            self.listing.next = Some(Target { job: job.id, task: Some(low) });
            return false;
        }
        if let Some(left_out) = tasks.get(self.room as usize) {
            self.listing.next = Some(Target { job: job.id, task: Some(left_out.index) });
            high = left_out.index - 1;
            tasks.truncate(self.room as usize);
        }
        self.room -= tasks.len().max(1) as u32;
        let mut rows = Vec::new();
        for task in &tasks {
            let own = attempts[attempts.partition_point(|it| it.task < task.index)..].iter();
            let mut own: Vec<&Attempt> =
                own.take_while(|it| it.task == task.index).map(|it| &it.attempt).collect();
            let last = own.pop_if(|it| it.number == task.attempts && task.phase == Phase::Ended(it.state));
            if self.query.wants.contains(&Extra::EarlierAttempts) {
                let earlier = |it| ListedRow { is_earlier: true, ..rows::of_attempt(job, task.index, it) };
                rows.extend(own.into_iter().map(earlier));
            }
            rows.push(rows::of_task(job, task, last, self.now, name_of));
        }
        rows.extend(rows::of_untouched(job, low, high));
        let ListingQuery { states, ended_since, .. } = &self.query;
        rows.retain(|row| {
            (states.is_empty() || states.contains(&row.state))
                && (ended_since.is_some() || !row.state.is_finished())
        });
        match self.listing.jobs.last_mut() {
            Some(listed) if listed.id == job.id => listed.rows.append(&mut rows),
            _ if rows.is_empty() => {}
            _ => self.listing.jobs.push(self.listed(job, rows)),
        }
        self.listing.next.is_none()
    }

    fn listed(&self, job: &JobRecord, rows: Vec<ListedRow>) -> ListedJob {
        let details = || ListedDetails {
            account: Some(job.account.clone()),
            after: job.after.clone(),
            no_requeue: job.no_requeue,
            ..ListedDetails::default()
        };
        let has_details = self.query.wants.contains(&Extra::Details) && self.caller.sees_all_of(job);
        ListedJob {
            id: job.id,
            name: if self.shows_name(job) { job.name.clone() } else { String::new() },
            user: job.user.clone(),
            request: job.request,
            placement: Placement::clone(&job.placement),
            priority: job.priority,
            submitted: job.submitted,
            begin: job.begin,
            max_running: job.max_running,
            details: has_details.then(|| Box::new(details())),
            rows,
        }
    }

    fn finish(&mut self) -> Listing {
        self.listing.jobs.iter_mut().for_each(ListedJob::fold_rows);
        std::mem::take(&mut self.listing)
    }
}
