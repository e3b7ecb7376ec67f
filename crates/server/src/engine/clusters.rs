//! Virtual clusters. One that is ready lends its nodes as a reservation, which follows from its job and is not stored.

use dandori_model::cluster::{ClusterState, Membership, Opening, VirtualCluster};
use dandori_model::policy::Reservation;
use dandori_model::wire::Course;
use dandori_model::{Invalid, JobId, Moment, RunId, Span, Submission};
use dandori_store::{JobRecord, Tenancy};

use super::{Control, Engine};

const PREFIX: &str = "cluster@";

/// What its tenants have as their `reservation`.
pub fn reservation_of_cluster(job: JobId) -> String {
    format!("{PREFIX}{job}")
}

pub(super) fn cluster_of(reservation: &str) -> Option<JobId> {
    reservation.strip_prefix(PREFIX)?.parse().ok()
}

/// The job of the cluster that this job is, or is in.
pub(super) fn holder_in(job: &JobRecord) -> Option<JobId> {
    match job.tenancy()? {
        Tenancy::Tenant => cluster_of(job.placement.reservation.as_ref()?),
        _ => Some(job.id),
    }
}

impl Engine {
    pub(super) fn check_cluster_name(&self, user: &str, submission: &Submission) -> Result<(), Invalid> {
        let is_lent = submission.placement.reservation.as_deref().and_then(cluster_of).is_some();
        match (&submission.launch.cluster, &submission.name) {
            (Some(Membership::Holds), Some(name)) if self.find_cluster(user, name).is_some() => {
                Err(Invalid(format!(
                    "you have a cluster named {name}; choose another name, or `dandori cluster delete {name}`"
                )))
            }
            (Some(Membership::Joins(_)), _) => Ok(()),
            _ if is_lent => {
                Err(Invalid("that reservation is a virtual cluster's; name it with --cluster".into()))
            }
            _ => Ok(()),
        }
    }

    pub fn find_cluster(&self, user: &str, name: &str) -> Option<VirtualCluster> {
        self.clusters().find(|it| it.user == user && it.name == name && it.state != ClusterState::Ending)
    }

    /// Without their packages.
    pub fn clusters(&self) -> impl Iterator<Item = VirtualCluster> {
        self.clusters.iter().filter_map(|&id| self.describe_cluster(id))
    }

    fn describe_cluster(&self, id: JobId) -> Option<VirtualCluster> {
        let job = self.jobs.get(&id)?;
        let (record, run) = (&job.record, job.placed().pop().map(|(_, run)| run));
        let lent = match record.tenancy()? {
            Tenancy::Lender { until, is_isolated } => Some((until, is_isolated)),
            _ => None,
        };
        let state = match run {
            Some(run)
                if run.course == Course::Stop || self.gang(run.id).is_some_and(|it| it.fate.is_some()) =>
            {
                ClusterState::Ending
            }
            Some(_) if lent.is_some() => ClusterState::Ready,
            Some(_) => ClusterState::Building,
            None if lent.is_some() || !job.has_tasks_to_start() => ClusterState::Ending,
            None => ClusterState::Queued,
        };
        let nodes = Vec::from_iter(run.iter().flat_map(|run| self.nodes_of(run.id)).map(|(_, name)| name));
        Some(VirtualCluster {
            name: record.name.clone(),
            user: record.user.clone(),
            job: id,
            state,
            hostfile: nodes.iter().flat_map(|node| [node, "\n"]).collect(),
            nodes,
            packages: Vec::new(),
            lock: record.baggage.as_ref()?.environment,
            lifetime: record.request.time,
            ends: lent.map(|(until, _)| until),
            is_isolated: lent.map(|(_, is_isolated)| is_isolated),
        })
    }

    /// Every node of the run has its environment. Repeating it changes nothing.
    pub fn open_cluster(
        &mut self,
        now: Moment,
        id: RunId,
        Opening { is_isolated }: Opening,
    ) -> Result<(), Invalid> {
        let found = self.run(id).filter(|(job, ..)| holder_in(job) == Some(job.id));
        let (job, ..) = found.ok_or_else(|| Invalid("the job is no virtual cluster".into()))?;
        if let (Some(Tenancy::Holder), Some((task, _))) = (job.tenancy(), self.task_of(id)) {
            let until = now + job.request.time.unwrap_or(Span::ZERO);
            self.repack(task.job, |baggage| baggage.tenancy = Some(Tenancy::Lender { until, is_isolated }));
            self.put_task(now, task);
            self.keep_clusters(now);
        }
        Ok(())
    }

    /// Books the nodes of those that are ready, and cancels the tenants of those that are over.
    pub(super) fn keep_clusters(&mut self, now: Moment) {
        for id in self.clusters.clone() {
            let name = reservation_of_cluster(id);
            match self.describe_cluster(id) {
                Some(VirtualCluster { state: ClusterState::Queued | ClusterState::Building, .. }) => {}
                Some(VirtualCluster { state: ClusterState::Ready, ends: Some(end), nodes, user, .. })
                    if now < end =>
                {
                    if !self.policy.reservations.contains_key(&name) {
                        let (nodes, users) = (nodes.into_iter().collect(), [user].into());
                        self.book(Reservation { name, nodes, users, start: now, end, evicts: false });
                        self.apply_policy(now);
                    }
                }
                cluster => self.close_cluster(now, id, cluster.is_none()),
            }
        }
    }

    fn close_cluster(&mut self, now: Moment, id: JobId, is_gone: bool) {
        let name = reservation_of_cluster(id);
        let was_open = self.policy.reservations.contains_key(&name);
        if is_gone {
            self.clusters.remove(&id);
        } else if !was_open {
            return;
        }
        let tenants = self
            .jobs
            .values()
            .map(|job| &job.record)
            .filter(|job| job.id != id && holder_in(job) == Some(id));
        for tenant in Vec::from_iter(tenants.map(|job| job.id)) {
            self.control(now, tenant.into(), Control::Cancel).ok();
        }
        self.unbook(&name);
        self.apply_policy(now);
    }
}
