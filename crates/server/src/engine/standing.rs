//! What a node's results say of it: what it lacks, and whether it is broken.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use dandori_model::notices::Ailment;
use dandori_model::wire::Lack;
use dandori_model::{Cause, JobId, Moment, NodeId, Span, Verdict};

use super::nodes::Node;
use super::{Engine, TICKS_IN_TIMEOUT};

/// A missing folder or account is tried again after this long, or when the agent starts anew. The pause doubles
/// each time that the node is tried again.
const FIRST_RETRY: Span = Span::seconds(60);
const LONGEST_RETRY: Span = Span::seconds(1800);
/// A node is set aside for this long at first, and twice as long each time, until something succeeds on it.
const FIRST_REST: Span = Span::seconds(30);
/// Short, because a user can make their own tasks fail on a node.
const LONGEST_REST: Span = Span::seconds(600);
/// Failures in a row after which a node is suspected.
const STREAK: u32 = 10;
/// How long a program's results elsewhere count as evidence.
const EVIDENCE_LASTS: Span = Span::seconds(3600);
const MOST_PROGRAMS: usize = 10_000;

/// It is not stored: after a restart every node gets another try.
#[derive(Default)]
pub(super) struct Standing {
    volumes: BTreeMap<String, Missing>,
    accounts: BTreeMap<String, Missing>,
    last_retry: Span,
    failures: u32,
    last_rest: Span,
    /// Why it takes no work, and until when.
    pub set_aside: Option<(String, Moment)>,
}

#[derive(Clone)]
struct Missing {
    /// In the node's words.
    problem: String,
    until: Moment,
}

impl Standing {
    pub fn lacks_volume(&self, volume: &str) -> Option<&str> {
        self.volumes.get(volume).map(|it| &*it.problem)
    }

    pub fn lacks_account(&self, account: &str) -> Option<&str> {
        self.accounts.get(account).map(|it| &*it.problem)
    }

    /// Only its missing folders, or only its missing accounts.
    pub fn lacks_until(&self, kind: Lack, until: Moment) -> Self {
        let lasting = |(name, it): (&String, &Missing)| (name.clone(), Missing { until, ..it.clone() });
        let [volumes, accounts] = [(&self.volumes, Lack::Folder), (&self.accounts, Lack::Account)]
            .map(|(all, of)| all.iter().filter(|_| of == kind).map(lasting).collect());
        Self { volumes, accounts, ..Self::default() }
    }

    /// Says whether any is new to it.
    pub fn take_over(&mut self, lacks: &Self) -> bool {
        let before = self.volumes.len() + self.accounts.len();
        self.volumes.extend(lacks.volumes.clone());
        self.accounts.extend(lacks.accounts.clone());
        self.volumes.len() + self.accounts.len() > before
    }

    /// Says whether anything has run out.
    pub fn expire(&mut self, now: Moment) -> bool {
        let lacks = self.volumes.extract_if(.., |_, it| it.until <= now).count()
            + self.accounts.extract_if(.., |_, it| it.until <= now).count();
        if lacks > 0 {
            self.last_retry = self.retry_pause();
        }
        self.set_aside.take_if(|(_, until)| *until <= now).is_some() || lacks > 0
    }

    fn retry_pause(&self) -> Span {
        self.last_retry.times(2.0).clamp(FIRST_RETRY, LONGEST_RETRY)
    }

    fn rest(&mut self, now: Moment, why: &str) {
        if self.set_aside.is_none() {
            self.last_rest = self.last_rest.times(2.0).clamp(FIRST_REST, LONGEST_REST);
            let reason = format!(
                "It is set aside for {}, or until `dandori node resume`: {}.",
                self.last_rest,
                why.trim_end_matches('.')
            );
            self.set_aside = Some((reason, now + self.last_rest));
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Health {
    Well,
    /// With the reason.
    Ailing(Ailment, String),
    /// It is out of touch but not yet lost, or an admin has drained it and may be at work on it.
    Unknown,
}

impl Node {
    fn health(&self) -> Health {
        match (&self.trouble, &self.standing.set_aside) {
            _ if self.record.drain.is_some() || !self.has_called() => Health::Unknown,
            _ if let Some(failure) = self.failure_to_wake() => Health::Ailing(Ailment::Unhealthy, failure),
            _ if self.is_off() => Health::Unknown,
            _ if self.silent_ticks > TICKS_IN_TIMEOUT => {
                Health::Ailing(Ailment::Lost, "It was silent past the node timeout.".into())
            }
            _ if !self.in_step => Health::Unknown,
            (Some(trouble), _) => Health::Ailing(Ailment::Unhealthy, trouble.clone()),
            (None, Some((reason, _))) => Health::Ailing(Ailment::Failing, reason.clone()),
            (None, None) => Health::Well,
        }
    }
}

/// Where each program has lately succeeded and failed, by a hash of its user and its name.
#[derive(Default)]
pub(super) struct Evidence(HashMap<u64, Program>);

#[derive(Default)]
struct Program {
    succeeded: Option<(NodeId, Moment)>,
    failed: Option<(NodeId, Moment)>,
    /// When it last failed on a second node.
    failed_widely: Option<Moment>,
}

impl Engine {
    /// Of each node, by its name.
    pub fn health(&self) -> impl Iterator<Item = (&str, Health)> {
        self.shown_nodes().map(|node| (&*node.record.name, node.health()))
    }

    /// The node could not begin a task of this job.
    pub(super) fn note_lack(&mut self, now: Moment, id: NodeId, job: JobId, lack: Lack, problem: &str) {
        let (Some(node), Some(job)) = (self.nodes.get_mut(&id), self.jobs.get_mut(&job)) else { return };
        let standing = &mut node.standing;
        let missing =
            Missing { problem: problem.trim_end_matches('.').into(), until: now + standing.retry_pause() };
        match (lack, &job.record.volume) {
            (Lack::Folder, Some(volume)) => drop(standing.volumes.insert(volume.clone(), missing)),
            (Lack::Account, _) => drop(standing.accounts.insert(job.record.account.clone(), missing)),
            (Lack::Health | Lack::Folder, _) => standing.rest(now, problem),
        }
        if lack != Lack::Health {
            job.record.nodes.remove(&node.record.name);
        }
        let submitted = job.record.submitted;
        self.recall_from(id);
        self.tell_scheduler(id);
        self.review_node(id);
        self.share_lacks(now, id, lack, submitted);
    }

    /// Sets a node aside if all fails there, and the same program fails nowhere else and succeeds somewhere.
    pub(super) fn note_result(&mut self, now: Moment, id: NodeId, job: JobId, verdict: &Verdict) {
        let has_others = self.nodes.len() > 1;
        let (Some(node), Some(job)) = (self.nodes.get_mut(&id), self.jobs.get(&job)) else { return };
        let has_failed =
            matches!(verdict.cause, Some(Cause::Exit | Cause::Signal | Cause::Start | Cause::NodeLost));
        if verdict.cause.is_none() {
            (node.standing.failures, node.standing.last_rest) = (0, Span::ZERO);
        }
        // A cluster refuses a job for what the job asks.
        let is_refused = verdict.cause == Some(Cause::Start) && node.cluster().is_some();
        if is_refused
            || !has_others
            || (verdict.cause.is_some() && !has_failed)
            || job.record.request.node_count() > 1
        {
            return;
        }
        if self.evidence.0.len() >= MOST_PROGRAMS {
            self.evidence.0.clear();
        }
        let key = BuildHasherDefault::<DefaultHasher>::new().hash_one((&job.record.user, &job.record.name));
        let program = self.evidence.0.entry(key).or_default();
        if !has_failed {
            program.succeeded = Some((id, now));
            return;
        }
        let is_recent = |at: Moment| now - at < EVIDENCE_LASTS;
        if program.failed.replace((id, now)).is_some_and(|(other, at)| other != id && is_recent(at)) {
            program.failed_widely = Some(now);
        }
        node.standing.failures += 1;
        // A job that is tied to some nodes proves nothing against them.
        let is_proof = program.succeeded.is_some_and(|(other, at)| other != id && is_recent(at))
            && !program.failed_widely.is_some_and(is_recent)
            && job.record.placement.nodes.is_empty();
        if node.standing.failures >= STREAK && is_proof {
            let (count, last) = (node.standing.failures, job.record.id);
            node.standing.rest(now, &format!("{count} tasks in a row failed here, the last of job {last}, whose program succeeds on other nodes"));
            self.recall_from(id);
            self.tell_scheduler(id);
        }
    }
}
