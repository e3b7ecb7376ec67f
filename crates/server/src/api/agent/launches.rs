//! What a node needs beside its orders, to start their tasks.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use dandori_learn::Kind;
use dandori_model::wire::{Assignment, JobLaunch, Order, Reply};
use dandori_model::{JobId, NodeId};
use dandori_store::{Reader, Subject};

use crate::failure::Result;
use crate::shared::Shared;
use crate::{secrets, slurm};

const ARRAYS_KEPT: usize = 8;

/// Those of the latest arrays, whose tasks may leave by the thousand and one at a time.
#[derive(Default)]
pub struct Launches(Mutex<VecDeque<Arc<JobLaunch>>>);

impl Launches {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<JobLaunch>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn of(&self, job: JobId) -> Option<Arc<JobLaunch>> {
        self.lock().iter().find(|launch| launch.job == job).cloned()
    }

    fn keep(&self, launch: Arc<JobLaunch>) {
        let mut kept = self.lock();
        kept.push_front(launch);
        kept.truncate(ARRAYS_KEPT);
    }
}

/// Adds to the orders what the engine does not hold. A job whose record is damaged fails, and no other.
pub fn complete(shared: &Arc<Shared>, node: NodeId, mut orders: Vec<Order>) -> Result<Reply> {
    let mut by_job: BTreeMap<JobId, Vec<&mut Assignment>> = BTreeMap::new();
    for order in &mut orders {
        if let Order::Start(assignment) | Order::Ahead(assignment) = order {
            assignment.token = secrets::job_token(&shared.cluster, assignment.run);
            by_job.entry(assignment.job).or_default().push(assignment);
        }
    }
    let mut launches = Vec::new();
    for (job, mut assignments) in by_job {
        if let Some(known) = shared.agents.launches.of(job) {
            launches.push(known);
            continue;
        }
        match shared.read_now(|reader| Ok(launch(shared, reader, job, &mut assignments)))? {
            Ok(launch) => launches.push(launch),
            Err(damage @ dandori_store::Error::Damaged { .. }) => {
                let runs: Vec<_> = assignments.iter().map(|assignment| assignment.run).collect();
                drop(shared.driver.change(move |core| {
                    runs.into_iter()
                        .for_each(|run| core.engine.unsendable(core.now, node, run, damage.to_string()));
                    Ok(())
                }));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let has_launch = |job| launches.binary_search_by_key(&job, |launch| launch.job).is_ok();
    orders.retain(|order| !matches!(order, Order::Start(it) | Order::Ahead(it) if !has_launch(it.job)));
    Ok(Reply { wants_hello: false, launches, orders, ..Reply::default() })
}

fn launch(
    shared: &Shared,
    reader: &Reader,
    job: JobId,
    assignments: &mut [&mut Assignment],
) -> dandori_store::Result<Arc<JobLaunch>> {
    let mut spec = reader.spec(job)?;
    spec.launch.environment = reader.environment(job)?;
    if spec.has_lines {
        let lines =
            reader.lines(job, assignments.iter().filter_map(|assignment| assignment.task).collect())?;
        assignments.iter_mut().for_each(|assignment| {
            assignment.line = assignment.task.and_then(|task| lines.get(&task)).cloned()
        });
    }
    let record = reader.job(job)?;
    let gang = assignments.first().and_then(|assignment| assignment.gang.as_deref());
    let ranks_as = match record.as_ref().zip(gang.filter(|gang| gang.place == 0 && gang.members.len() > 1)) {
        Some((record, gang)) => {
            let program = Kind::number_of(&Subject::stored(record, &spec).describe());
            reader.traced_run(&record.user, program, gang.members.iter().map(|member| member.ranks).sum())?
        }
        None => None,
    };
    let is_always_the_same = !spec.has_lines && gang.is_none() && spec.launch.slurm.is_none();
    let is_wanted_again = record.as_ref().is_some_and(|record| record.is_array);
    let launch = Arc::new(JobLaunch {
        job,
        ranks_as,
        slurm: record.as_ref().and_then(|record| slurm::facts(record, &spec)).map(Box::new),
        launch: spec.launch,
        account: record.map(|job| job.account).unwrap_or_default(),
        output_limit: shared.settings.output_limit,
        kill_grace: shared.settings.kill_grace,
    });
    if is_always_the_same && is_wanted_again {
        shared.agents.launches.keep(Arc::clone(&launch));
    }
    Ok(launch)
}
