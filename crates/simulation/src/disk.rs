//! What has been committed. It is kept in maps, which are quick enough for many seeds, and some seeds hold those
//! against the real database.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use dandori_model::policy::{Definition, Kind, Payer};
use dandori_model::{JobId, NodeId};
use dandori_store::usage::Level;
use dandori_store::{
    AttemptChange, AttemptRecord, Changes, Charge, Cluster, Counters, JobRecord, NodeRecord, Phase, Store,
    TaskRecord, Unfinished,
};
use tempfile::TempDir;

#[derive(Default)]
pub struct Disk {
    pub jobs: BTreeMap<JobId, JobRecord>,
    pub tasks: BTreeMap<(JobId, u32), TaskRecord>,
    /// By job, task and number.
    pub attempts: BTreeMap<(JobId, u32, u32), AttemptRecord>,
    /// The attempts in the ledger of usage.
    pub booked: Vec<(JobId, u32, u32)>,
    nodes: BTreeMap<NodeId, NodeRecord>,
    definitions: BTreeMap<(Kind, String), Option<Definition>>,
    charges: BTreeMap<Payer, Charge>,
    levels: BTreeMap<Level, u64>,
    counters: Counters,
    database: Option<(Store, TempDir)>,
}

impl Disk {
    pub fn with_database() -> Result<Self> {
        // Hundreds of commits, whose syncs would take most of the time on a disk.
        let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir())?;
        let store = Store::open(folder.path(), &Cluster { id: "simulation".into(), signing_key: [0; 32] })?;
        Ok(Self { database: Some((store, folder)), ..Self::default() })
    }

    pub fn commit(&mut self, changes: &Changes) -> Result<()> {
        if let Some((store, _)) = &mut self.database {
            store.write(changes)?;
            store.commit()?;
        }
        self.jobs.extend(changes.jobs.clone());
        self.tasks.extend(&changes.tasks);
        for change in &changes.attempts {
            match change {
                AttemptChange::Ended { record, .. } => {
                    let key = (record.job, record.task, record.attempt.number);
                    ensure!(
                        self.attempts.insert(key, (**record).clone()).is_none(),
                        "{record:?} is a second result"
                    );
                }
                &AttemptChange::Found { job, task, number } => _ = self.attempts.remove(&(job, task, number)),
            }
        }
        self.booked.extend(changes.ledger.runs.iter().map(|ran| (ran.job, ran.task, ran.attempt)));
        self.levels.extend(changes.ledger.shifts.iter().map(|shift| (shift.level.clone(), shift.to)));
        self.nodes.extend(changes.nodes.clone());
        self.definitions.extend(changes.definitions.clone());
        self.charges.extend(changes.charges.clone());
        self.counters = changes.counters;
        Ok(())
    }

    pub fn load(&mut self) -> Result<Unfinished> {
        let loaded = Unfinished {
            jobs: self.jobs.values().filter(|job| !job.state.is_finished()).cloned().collect(),
            tasks: self.tasks.values().filter(|it| !matches!(it.phase, Phase::Ended(_))).copied().collect(),
            nodes: self.nodes.values().cloned().collect(),
            definitions: self.definitions.values().flatten().cloned().collect(),
            charges: self.charges.clone().into_iter().collect(),
            levels: self.levels.clone().into_iter().filter(|&(_, amount)| amount > 0).collect(),
            counters: self.counters,
            ..Unfinished::default()
        };
        let Some((store, _)) = &mut self.database else { return Ok(loaded) };
        let mut real = store.load()?;
        real.tasks.sort_by_key(|task| (task.job, task.index));
        // Equal sets of indices may differ in how they are held.
        let [ours, theirs] = [&loaded, &real]
            .map(|it| (serde_json::json!(it.jobs), &it.tasks, &it.nodes, &it.levels, it.counters));
        ensure!(ours == theirs, "the database has {theirs:#?}, and was given {ours:#?}");
        Ok(real)
    }

    /// With those that have no record of their own.
    pub fn tasks_of(&self, job: &JobRecord) -> Vec<TaskRecord> {
        let touched = self.tasks.range((job.id, 0)..=(job.id, u32::MAX)).map(|(_, &task)| task);
        touched.chain(job.untouched.iter_from(0).map(|index| job.untouched_task(index))).collect()
    }

    pub fn attempts_of(&self, task: &TaskRecord) -> impl DoubleEndedIterator<Item = &AttemptRecord> {
        let all = (task.job, task.index, 0)..=(task.job, task.index, u32::MAX);
        self.attempts.range(all).map(|(_, record)| record)
    }
}
