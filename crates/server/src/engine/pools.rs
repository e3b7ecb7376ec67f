//! What is counted over the whole cluster: seats of licences, and the limits of queues and projects.

use std::collections::BTreeMap;

use dandori_model::{Gpus, Wait, counted};
use dandori_schedule::{Amount, Draw, PoolId, Scheduler};

use dandori_store::Tenancy;

use super::Engine;
use super::eligibility::Terms;
use super::policy::{Policy, queue_name};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pool {
    License(String),
    ProjectCpus(String),
    QueueCpus(String),
    UserCpus { queue: String, user: String },
    UserGpus { queue: String, user: String },
    UserTasks { queue: String, user: String },
}

impl Policy {
    /// `None` is no limit.
    fn size_of(&self, pool: &Pool) -> Option<u64> {
        let size = match pool {
            Pool::License(name) => {
                let seats = self.licenses.get(name)?;
                seats.outside.as_ref().map_or(0, |&outside| seats.license.seats.saturating_sub(outside))
            }
            Pool::ProjectCpus(project) => self.projects.get(project)?.max_cpus?,
            Pool::QueueCpus(queue) => self.queues.get(queue)?.max_cpus?,
            Pool::UserCpus { queue, .. } => self.queues.get(queue)?.max_user_cpus?,
            Pool::UserGpus { queue, .. } => {
                self.queues.get(queue)?.max_user_gpus?.saturating_mul(Gpus::PARTS)
            }
            Pool::UserTasks { queue, .. } => self.queues.get(queue)?.max_user_tasks?,
        };
        Some(size.into())
    }

    /// What each task of a class takes from the pools that have a limit.
    pub(super) fn draws(
        &self,
        terms: &Terms,
        pools: &mut BTreeMap<Pool, PoolId>,
        scheduler: &mut Scheduler,
    ) -> Vec<Draw> {
        let placement = &terms.placement;
        let (queue, user) = (|| queue_name(placement).to_owned(), || terms.user.clone());
        let mut wanted = vec![
            (Pool::QueueCpus(queue()), Amount::Cpus),
            (Pool::UserCpus { queue: queue(), user: user() }, Amount::Cpus),
            (Pool::UserTasks { queue: queue(), user: user() }, Amount::Fixed(1)),
        ];
        wanted.extend(
            (terms.gpus > 0 || terms.is_exclusive)
                .then(|| (Pool::UserGpus { queue: queue(), user: user() }, Amount::GpuParts)),
        );
        wanted.extend(placement.project.clone().map(|project| (Pool::ProjectCpus(project), Amount::Cpus)));
        if terms.baggage.as_ref().is_some_and(|it| it.tenancy == Some(Tenancy::Tenant)) {
            // Its cluster has drawn on them.
            wanted.clear();
        }
        wanted.extend(
            placement
                .licenses
                .iter()
                .map(|(name, &seats)| (Pool::License(name.clone()), Amount::Fixed(seats))),
        );
        let draw = |(pool, amount)| {
            let (size, next) = (self.size_of(&pool)?, PoolId(pools.len() as u32));
            let pool = *pools.entry(pool).or_insert(next);
            scheduler.set_pool(pool, Some(size));
            Some(Draw { pool, amount })
        };
        wanted.into_iter().filter_map(draw).collect()
    }
}

impl Engine {
    pub(super) fn size_pools(&mut self) {
        for (pool, &id) in &self.pools {
            self.scheduler.set_pool(id, self.policy.size_of(pool));
        }
    }

    pub(super) fn pool_used(&self, pool: &Pool) -> u64 {
        self.pools.get(pool).map_or(0, |&id| self.scheduler.pool_used(id))
    }

    pub(super) fn wait_for_pool(&self, id: PoolId, need: u64, free: u64) -> Option<Wait> {
        let (pool, _) = self.pools.iter().find(|(_, other)| **other == id)?;
        let size = self.policy.size_of(pool)?;
        let for_user = |amount: String, queue| format!("{amount} for each user in the queue {queue}");
        let limit = match pool {
            Pool::License(name) => {
                let trouble = self.policy.licenses.get(name)?.outside.clone().err();
                return Some(Wait::License {
                    name: name.clone(),
                    need: need as u32,
                    free: free as u32,
                    trouble,
                });
            }
            Pool::ProjectCpus(project) => format!("{} for the project {project}", counted(size, "core")),
            Pool::QueueCpus(queue) => format!("{} for the queue {queue}", counted(size, "core")),
            Pool::UserCpus { queue, .. } => for_user(counted(size, "core"), queue),
            Pool::UserGpus { queue, .. } => for_user(counted(size / u64::from(Gpus::PARTS), "GPU"), queue),
            Pool::UserTasks { queue, .. } => for_user(counted(size, "running task"), queue),
        };
        Some(Wait::Limit { limit })
    }
}
