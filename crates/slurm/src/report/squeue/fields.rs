//! Every field of `squeue`. Those for which dandori has no such thing read as they do for a job that did not ask for it.

use dandori_model::slurm::CLUSTER;
use dandori_model::slurm::listing::Extra::{self, Details, ExpectedStarts, Reasons};
use dandori_model::{Moment, Span};

use crate::report::entry::{Entry, or_null};
use crate::report::figures::{seconds, short_clock};
use crate::report::layout::{Field, Rank};
use crate::report::state::{JobState, reason};

pub enum Value {
    /// With what the server must add for it.
    Of(&'static [Extra], fn(&Entry) -> String),
    Always(&'static str),
}

impl Value {
    pub fn text(&self, entry: &Entry) -> String {
        match self {
            Self::Of(_, value) => value(entry),
            Self::Always(text) => (*text).into(),
        }
    }

    pub fn needs(&self) -> &'static [Extra] {
        if let Self::Of(needs, _) = self { needs } else { &[] }
    }
}

const fn of(
    name: &'static str,
    letter: char,
    header: &'static str,
    needs: &'static [Extra],
    value: fn(&Entry) -> String,
) -> Field<Value> {
    Field { name, letter, header, value: Value::Of(needs, value) }
}

const fn always(name: &'static str, letter: char, header: &'static str, text: &'static str) -> Field<Value> {
    Field { name, letter, header, value: Value::Always(text) }
}

/// Those with a letter are in the order of `%all`.
#[rustfmt::skip]
pub const FIELDS: &[Field<Value>] = &[
    of("Account", 'a', "ACCOUNT", &[], |it| or_null(it.job.placement.project.as_deref())),
    of("tres-per-node", 'b', "TRES_PER_NODE", &[], |it| or_absent(it.gpus_per_node())),
    of("MinCpus", 'c', "MIN_CPUS", &[Details], |it| it.cpus_per_task().saturating_mul(it.tasks_per_node().unwrap_or(1)).to_string()),
    always("MinTmpDisk", 'd', "MIN_TMP_DISK", "0"),
    of("EndTime", 'e', "END_TIME", &[ExpectedStarts], |it| it.setting.moment(it.end(), if it.row.has_run() { "NONE" } else { "N/A" })),
    of("Feature", 'f', "FEATURES", &[], |it| or_null(Some(it.features()))),
    of("GroupName", 'g', "GROUP", &[Details], |it| or_absent(it.account().map(|it| it.group))),
    of("OverSubscribe", 'h', "OVER_SUBSCRIBE", &[], |it| if it.job.request.exclusive { "NO" } else { "OK" }.into()),
    of("JobArrayID", 'i', "JOBID", &[], |it| it.id()),
    of("Name", 'j', "NAME", &[], |it| or_null(Some(&it.job.name))),
    of("Comment", 'k', "COMMENT", &[Details], |it| or_null(it.comment())),
    of("TimeLimit", 'l', "TIME_LIMIT", &[], |it| limit(it.job.request.time)),
    of("MinMemory", 'm', "MIN_MEMORY", &[Details], |it| it.least_memory()),
    of("ReqNodes", 'n', "REQ_NODES", &[], |it| it.requested_nodes()),
    of("Command", 'o', "COMMAND", &[Details], |it| or_null(it.command())),
    of("Priority", 'p', "PRIORITY", &[], |it| format!("{:.14}", it.priority() as f64 / f64::from(u32::MAX))),
    of("QOS", 'q', "QOS", &[Details], |it| it.qos().into()),
    of("Reason", 'r', "REASON", &[Reasons], |it| reason(it.row).into()),
    always("SelectJobInfo", 's', "", ""),
    of("StateCompact", 't', "ST", &[], |it| JobState::of(it.row).code.into()),
    of("UserName", 'u', "USER", &[], |it| it.job.user.clone()),
    of("Reservation", 'v', "RESERVATION", &[], |it| or_null(it.job.placement.reservation.as_deref())),
    always("WCKey", 'w', "WCKEY", "(null)"),
    of("ExcNodes", 'x', "EXC_NODES", &[], |it| it.excluded_nodes()),
    of("Nice", 'y', "NICE", &[], |it| it.nice().to_string()),
    always("SCT", 'z', "S:C:T", "*:*:*"),
    of("JobID", 'A', "JOBID", &[Details], |it| it.raw_id().to_string()),
    of("BatchHost", 'B', "EXEC_HOST", &[], |it| it.row.nodes.first().map_or("n/a", |node| node).into()),
    of("NumCPUs", 'C', "CPUS", &[], |it| it.cpus().to_string()),
    of("NumNodes", 'D', "NODES", &[], |it| it.nodes().to_string()),
    of("Dependency", 'E', "DEPENDENCY", &[Details, Reasons], |it| or_null(it.dependencies())),
    of("ArrayJobID", 'F', "ARRAY_JOB_ID", &[], |it| it.job.id.to_string()),
    of("GroupID", 'G', "GROUP", &[Details], |it| or_absent(it.account().map(|it| it.gid))),
    always("Sockets", 'H', "SOCKETS_PER_NODE", "*"),
    always("Cores", 'I', "CORES_PER_SOCKET", "*"),
    always("Threads", 'J', "THREADS_PER_CORE", "*"),
    of("ArrayTaskID", 'K', "ARRAY_TASK_ID", &[], |it| or_absent(it.tasks())),
    of("TimeLeft", 'L', "TIME_LEFT", &[], |it| limit(it.time_left())),
    of("TimeUsed", 'M', "TIME", &[], |it| short_clock(it.row.seconds)),
    of("NodeList", 'N', "NODELIST", &[], |it| it.node_list()),
    always("Contiguous", 'O', "CONTIGUOUS", "0"),
    of("Partition", 'P', "PARTITION", &[], |it| it.partition().into()),
    of("PriorityLong", 'Q', "PRIORITY", &[], |it| it.priority().to_string()),
    of("ReasonList", 'R', "NODELIST(REASON)", &[Reasons], nodes_or_reason),
    of("StartTime", 'S', "START_TIME", &[ExpectedStarts], |it| it.setting.moment(it.row.started, "N/A")),
    of("State", 'T', "STATE", &[], |it| JobState::of(it.row).name.into()),
    of("UserID", 'U', "UID", &[Details], |it| or_absent(it.account().map(|it| it.uid))),
    of("SubmitTime", 'V', "SUBMIT_TIME", &[], |it| it.setting.moment(Some(it.job.submitted), "")),
    of("Licenses", 'W', "LICENSES", &[], |it| or_null(Some(it.licenses()))),
    always("CoreSpec", 'X', "CORE_SPEC", "N/A"),
    always("SchedNodes", 'Y', "SCHEDNODES", "(null)"),
    of("WorkDir", 'Z', "WORK_DIR", &[Details], |it| or_null(it.folder())),

    of("AccrueTime", ' ', "ACCRUE_TIME", &[Reasons], |it| it.setting.moment(it.eligible(), "N/A")),
    of("AllocNodes", ' ', "ALLOC_NODES", &[Details], |it| or_null(it.batch().map(|it| &it.submit_host))),
    of("BatchFlag", ' ', "BATCH_FLAG", &[Details], |it| u8::from(it.batch().is_none_or(|it| !it.interactive)).to_string()),
    of("cpus-per-task", ' ', "CPUS_PER_TASK", &[Details], |it| it.cpus_per_task().to_string()),
    of("cpus-per-tres", ' ', "CPUS_PER_TRES", &[Details], |it| per_gpu(it.batch().and_then(|it| it.cpus_per_gpu))),
    of("EligibleTime", ' ', "ELIGIBLE_TIME", &[Reasons], |it| it.setting.moment(it.eligible(), "N/A")),
    of("exit_code", ' ', "EXIT_CODE", &[], |it| (it.exit().0 << 8 | it.exit().1).to_string()),
    of("Gres", ' ', "TRES_PER_NODE", &[], |it| or_absent(it.gpus_per_node())),
    of("MaxCPUs", ' ', "MAX_CPUS", &[], |it| it.cpus().to_string()),
    of("MaxNodes", ' ', "MAX_NODES", &[], |it| it.nodes().to_string()),
    of("mem-per-tres", ' ', "MEM_PER_TRES", &[Details], |it| per_gpu(it.batch().and_then(|it| Some(it.memory_per_gpu?.0 >> 20)))),
    of("NTPerNode", ' ', "NTASKS_PER_NODE", &[Details], |it| it.tasks_per_node().unwrap_or(0).to_string()),
    of("NumTasks", ' ', "TASKS", &[Details], |it| it.task_count().to_string()),
    of("PendingTime", ' ', "PENDING_TIME", &[], |it| seconds(pending_time(it)).to_string()),
    of("Requeue", ' ', "REQUEUE", &[Details], |it| u8::from(it.details().is_none_or(|it| !it.no_requeue)).to_string()),
    of("RestartCnt", ' ', "RESTART_COUNT", &[], |it| it.row.restarts.to_string()),
    of("STDERR", ' ', "STDERR", &[Details], |it| or_null(Some(it.output(|it| &it.stderr)))),
    of("STDIN", ' ', "STDIN", &[Details], |it| it.stdin()),
    of("STDOUT", ' ', "STDOUT", &[Details], |it| or_null(Some(it.output(|it| &it.stdout)))),
    of("Tres", ' ', "TRES_ALLOC", &[], |it| it.resources(it.cpus()).join(",")),
    of("tres-alloc", ' ', "TRES_ALLOC", &[], |it| it.resources(it.cpus()).join(",")),
    of("tres-per-job", ' ', "TRES_PER_JOB", &[Details], |it| per_gpu(it.batch().and_then(|it| it.gpus.as_ref()))),
    of("tres-per-task", ' ', "TRES_PER_TASK", &[Details], |it| per_gpu(it.batch().and_then(|it| it.gpus_per_task.as_ref()))),

    always("admin_comment", ' ', "ADMIN_COMMENT", "(null)"),
    always("AllocSID", ' ', "ALLOC_SID", "0"),
    always("AssocID", ' ', "ASSOC_ID", "0"),
    always("BoardsPerNode", ' ', "BOARDS_PER_NODE", "0"),
    always("BurstBuffer", ' ', "BURST_BUFFER", "(null)"),
    always("BurstBufferState", ' ', "BURST_BUFFER_STATE", "(null)"),
    always("Cluster", ' ', "CLUSTER", CLUSTER),
    always("ClusterFeature", ' ', "CLUSTER_FEATURES", "(null)"),
    always("Container", ' ', "CONTAINER", "(null)"),
    always("CPUFreq", ' ', "CPU_FREQ", "N/A"),
    always("Deadline", ' ', "DEADLINE", "N/A"),
    always("DelayBoot", ' ', "DELAY_BOOT", "0:00"),
    always("DerivedEC", ' ', "DERIVED_EC", "0"),
    always("HetJobID", ' ', "HET_JOB_ID", "N/A"),
    always("HetJobIDSet", ' ', "HET_JOB_ID_SET", "N/A"),
    always("HetJobOffset", ' ', "HET_JOB_OFFSET", "N/A"),
    always("LastSchedEval", ' ', "LAST_SCHED_EVAL", "N/A"),
    always("MCSLabel", ' ', "MCSLABEL", "(null)"),
    always("MinTime", ' ', "TIME_MIN", "0:00"),
    always("Network", ' ', "NETWORK", "(null)"),
    always("NTPerBoard", ' ', "NTASKS_PER_BOARD", "0"),
    always("NTPerCore", ' ', "NTASKS_PER_CORE", "N/A"),
    always("NTPerSocket", ' ', "NTASKS_PER_SOCKET", "N/A"),
    always("Origin", ' ', "ORIGIN", "NA"),
    always("OriginRaw", ' ', "ORIGIN_RAW", "NA"),
    always("PreemptTime", ' ', "PREEMPT_TIME", "N/A"),
    always("Prefer", ' ', "PREFER", "(null)"),
    always("Profile", ' ', "PROFILE", "NotSet"),
    always("Reboot", ' ', "REBOOT", "0"),
    always("ReqSwitch", ' ', "REQ_SWITCH", "0"),
    always("ResizeTime", ' ', "RESIZE_TIME", "N/A"),
    always("SiblingsActive", ' ', "ACTIVE_SIBLINGS", "NA"),
    always("SiblingsActiveRaw", ' ', "ACTIVE_SIBLINGS_RAW", "NA"),
    always("SiblingsViable", ' ', "VIABLE_SIBLINGS", "NA"),
    always("SiblingsViableRaw", ' ', "VIABLE_SIBLINGS_RAW", "NA"),
    always("SPerBoard", ' ', "SOCKETS_PER_BOARD", "0"),
    always("system_comment", ' ', "SYSTEM_COMMENT", "(null)"),
    always("tres-bind", ' ', "TRES_BIND", "N/A"),
    always("tres-freq", ' ', "TRES_FREQ", "N/A"),
    always("tres-per-socket", ' ', "TRES_PER_SOCKET", "N/A"),
];

fn or_absent(value: Option<impl ToString>) -> String {
    value.map_or("N/A".into(), |value| value.to_string())
}

fn per_gpu(amount: Option<impl std::fmt::Display>) -> String {
    or_absent(amount.map(|amount| format!("gres:gpu:{amount}")))
}

fn limit(span: Option<Span>) -> String {
    span.map_or("UNLIMITED".into(), short_clock)
}

fn pending_time(entry: &Entry) -> Span {
    let start = entry.row.started.filter(|_| entry.row.has_run());
    start.or(entry.row.ended).unwrap_or(entry.setting.now) - entry.job.submitted
}

fn nodes_or_reason(entry: &Entry) -> String {
    let told = [JobState::PENDING, JobState::FAILED, JobState::TIMEOUT, JobState::OUT_OF_MEMORY];
    if told.contains(&JobState::of(entry.row)) {
        format!("({})", reason(entry.row))
    } else {
        entry.node_list()
    }
}

/// Slurm does not cut a length of time.
pub fn spills(field: &Field<Value>) -> bool {
    matches!(field.letter, 'l' | 'L' | 'M')
}

pub fn rank(entry: &Entry, field: &Field<Value>) -> Rank {
    let moment = |moment: Option<Moment>| moment.unwrap_or(Moment::NEVER).as_micros();
    let span = |span: Option<Span>| span.unwrap_or(Span::MAX).as_micros();
    Rank::Number(match field.letter {
        'i' => entry.job.id.0 as i64,
        'p' | 'Q' => entry.priority(),
        'm' => entry.job.request.memory.unwrap_or_default().0 as i64,
        'S' => moment(entry.row.started),
        'e' => moment(entry.end()),
        'V' => entry.job.submitted.as_micros(),
        'l' => span(entry.job.request.time),
        'L' => span(entry.time_left()),
        'M' => entry.row.seconds.as_micros(),
        _ => {
            let text = field.value.text(entry);
            return text.parse().map_or(Rank::Text(text), Rank::Number);
        }
    })
}
