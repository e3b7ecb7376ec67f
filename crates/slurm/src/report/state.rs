//! States and reasons in Slurm's words.

use dandori_model::slurm::listing::ListedRow;
use dandori_model::{Cause, State, Wait};

/// One of Slurm's states of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct JobState {
    pub name: &'static str,
    pub code: &'static str,
    /// What a task in this state may be to dandori.
    pub ours: &'static [State],
}

const fn state(name: &'static str, code: &'static str, ours: &'static [State]) -> JobState {
    JobState { name, code, ours }
}

impl JobState {
    pub const PENDING: Self = state("PENDING", "PD", &[State::Queued, State::Held]);
    pub const RUNNING: Self = state("RUNNING", "R", &[State::Running]);
    pub const SUSPENDED: Self = state("SUSPENDED", "S", &[State::Suspended]);
    pub const COMPLETING: Self = state("COMPLETING", "CG", &[State::Running]);
    pub const COMPLETED: Self = state("COMPLETED", "CD", &[State::Succeeded]);
    pub const CANCELLED: Self = state("CANCELLED", "CA", &[State::Cancelled, State::Failed]);
    pub const FAILED: Self = state("FAILED", "F", &[State::Failed]);
    pub const TIMEOUT: Self = state("TIMEOUT", "TO", &[State::Failed]);
    pub const NODE_FAIL: Self = state("NODE_FAIL", "NF", &[State::Failed]);
    pub const OUT_OF_MEMORY: Self = state("OUT_OF_MEMORY", "OOM", &[State::Failed]);
    pub const PREEMPTED: Self = state("PREEMPTED", "PR", &[State::Failed]);
    pub const REQUEUED: Self = state("REQUEUED", "RQ", &[State::Cancelled, State::Failed]);

    pub const ALL: [Self; 24] = [
        Self::PENDING,
        Self::RUNNING,
        Self::SUSPENDED,
        Self::COMPLETED,
        Self::CANCELLED,
        Self::FAILED,
        Self::TIMEOUT,
        Self::NODE_FAIL,
        Self::PREEMPTED,
        state("BOOT_FAIL", "BF", &[]),
        state("DEADLINE", "DL", &[]),
        Self::OUT_OF_MEMORY,
        Self::COMPLETING,
        state("CONFIGURING", "CF", &[]),
        state("RESIZING", "RS", &[]),
        state("RESV_DEL_HOLD", "RD", &[]),
        Self::REQUEUED,
        state("REQUEUE_FED", "RF", &[]),
        state("REQUEUE_HOLD", "RH", &[]),
        state("REVOKED", "RV", &[]),
        state("SIGNALING", "SI", &[]),
        state("SPECIAL_EXIT", "SE", &[]),
        state("STAGE_OUT", "SO", &[]),
        state("STOPPED", "ST", &[]),
    ];

    /// By its name or its code, in any case.
    pub fn named(text: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|it| it.name.eq_ignore_ascii_case(text) || it.code.eq_ignore_ascii_case(text))
    }

    /// As `squeue` has it.
    pub fn of(row: &ListedRow) -> Self {
        match (row.state, row.cause) {
            (_, Some(Cause::NodeLost)) => Self::NODE_FAIL,
            (_, Some(Cause::Evicted)) if row.is_earlier => Self::PREEMPTED,
            _ if row.is_earlier => Self::REQUEUED,
            // Tools go on waiting for a job that is PREEMPTED, and this one will not run again.
            (_, Some(Cause::Evicted)) => Self::NODE_FAIL,
            (State::Queued | State::Held, _) => Self::PENDING,
            (State::Running, _) if row.is_stopping => Self::COMPLETING,
            (State::Running, _) => Self::RUNNING,
            (State::Suspended, _) => Self::SUSPENDED,
            (State::Succeeded, _) => Self::COMPLETED,
            (State::Cancelled, _) | (_, Some(Cause::Dependency)) => Self::CANCELLED,
            (_, Some(Cause::Timeout)) => Self::TIMEOUT,
            (_, Some(Cause::OutOfMemory)) => Self::OUT_OF_MEMORY,
            (State::Failed, _) => Self::FAILED,
        }
    }

    /// As `sacct` has it. submitit takes SUSPENDED for an end, so a pause for a node's owner does not show.
    pub fn accounted(row: &ListedRow) -> Self {
        if row.is_stopping || row.waiting == Some(Wait::Owner) { Self::RUNNING } else { Self::of(row) }
    }
}

pub fn reason(row: &ListedRow) -> &'static str {
    match (row.state, row.cause, &row.waiting) {
        (State::Held, ..) => "JobHeldUser",
        (State::Queued, _, Some(wait)) => reason_to_wait(wait),
        (_, Some(Cause::Exit | Cause::Collect), _) => "NonZeroExitCode",
        (_, Some(Cause::Signal | Cause::Start), _) => "JobLaunchFailure",
        (_, Some(Cause::Timeout), _) => "TimeLimit",
        (_, Some(Cause::OutOfMemory), _) => "OutOfMemory",
        (_, Some(Cause::NodeLost | Cause::Evicted), _) => "NodeDown",
        (_, Some(Cause::Dependency), _) => "DependencyNeverSatisfied",
        _ => "None",
    }
}

fn reason_to_wait(wait: &Wait) -> &'static str {
    match wait {
        Wait::Held | Wait::Suspended => "JobHeldUser",
        Wait::Begin { .. } => "BeginTime",
        Wait::Dependency { .. } => "Dependency",
        Wait::ArrayCap { .. } => "JobArrayTaskLimit",
        Wait::NoNodes | Wait::NodesDown | Wait::NodesReserved { .. } => "ReqNodeNotAvail",
        Wait::Unwoken { .. } | Wait::Outage { .. } => "ReqNodeNotAvail",
        Wait::TooLarge => "PartitionConfig",
        Wait::Reserved { .. } => "Priority",
        Wait::License { .. } => "Licenses",
        Wait::Limit { .. } => "QOSResourceLimit",
        Wait::Reservation { .. } => "Reservation",
        Wait::Folder { .. } | Wait::Barred { .. } => "BadConstraints",
        Wait::Starting => "None",
        _ => "Resources",
    }
}
