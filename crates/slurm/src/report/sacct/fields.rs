//! Every field of `sacct`.

use dandori_model::slurm::CLUSTER;
use dandori_model::slurm::listing::Extra::{self, Details, Reasons};
use dandori_model::{Cause, Moment, Size, Span, State, Usage};

use crate::report::entry::Entry;
use crate::report::figures::{Units, clock, cpu_clock, seconds};
use crate::report::state::{JobState, reason};

type Cell = fn(&Entry) -> String;

pub struct Field {
    pub header: &'static str,
    /// Negative where it is justified to the left.
    pub width: i32,
    pub needs: &'static [Extra],
    pub of_job: Option<Cell>,
    pub of_step: Option<Cell>,
}

impl Field {
    pub fn is_measured(&self) -> bool {
        self.of_job.is_some() || self.of_step.is_some()
    }
}

const fn unmeasured(header: &'static str, width: i32) -> Field {
    Field { header, width, needs: &[], of_job: None, of_step: None }
}

const fn job(header: &'static str, width: i32, needs: &'static [Extra], cell: Cell) -> Field {
    Field { header, width, needs, of_job: Some(cell), of_step: None }
}

const fn step(header: &'static str, width: i32, cell: Cell) -> Field {
    Field { header, width, needs: &[], of_job: None, of_step: Some(cell) }
}

const fn each(
    header: &'static str,
    width: i32,
    needs: &'static [Extra],
    of_job: Cell,
    of_step: Cell,
) -> Field {
    Field { header, width, needs, of_job: Some(of_job), of_step: Some(of_step) }
}

const fn both(header: &'static str, width: i32, cell: Cell) -> Field {
    each(header, width, &[], cell, cell)
}

/// No job here has such a thing.
const fn blank(header: &'static str, width: i32) -> Field {
    both(header, width, |_| String::new())
}

/// In the order in which a shortened name is looked for.
#[rustfmt::skip]
pub const FIELDS: &[Field] = &[
    both("Account", 10, |it| it.job.placement.project.clone().unwrap_or_default()),
    blank("AdminComment", 15),
    both("AllocCPUS", 10, |it| it.cpus().to_string()),
    both("AllocNodes", 10, |it| if it.row.has_run() { it.nodes() } else { 0 }.to_string()),
    each("AllocTRES", 10, &[], |it| if it.row.has_run() { resources(it, it.cpus()) } else { String::new() }, step_resources),
    unmeasured("AssocID", 7),
    step("AveCPU", 10, |it| used(it, |usage| clock(usage.cpu_seconds))),
    unmeasured("AveCPUFreq", 10),
    step("AveDiskRead", 14, |it| used(it, |usage| traffic(it, usage.read))),
    step("AveDiskWrite", 14, |it| used(it, |usage| traffic(it, usage.written))),
    unmeasured("AvePages", 10),
    step("AveRSS", 10, peak_memory),
    unmeasured("AveVMSize", 10),
    blank("BlockID", 16),
    both("Cluster", 10, |_| CLUSTER.into()),
    job("Comment", 14, &[Details], |it| it.comment().unwrap_or_default().into()),
    job("Constraints", 19, &[], |it| it.features()),
    unmeasured("ConsumedEnergy", 14),
    unmeasured("ConsumedEnergyRaw", 17),
    blank("Container", 19),
    both("CPUTime", 10, |it| clock(for_all_cores(it, it.row.seconds))),
    both("CPUTimeRAW", 10, |it| seconds(for_all_cores(it, it.row.seconds)).to_string()),
    unmeasured("DBIndex", -10),
    unmeasured("DerivedExitCode", 15),
    both("Elapsed", 10, |it| clock(it.row.seconds)),
    both("ElapsedRaw", 10, |it| seconds(it.row.seconds).to_string()),
    each("Eligible", 19, &[Reasons], |it| moment(it, it.eligible()), start),
    both("End", 19, |it| moment(it, it.row.ended)),
    each("ExitCode", 8, &[], job_exit, |it| format!("{}:{}", it.exit().0, it.exit().1)),
    unmeasured("Flags", 19),
    job("GID", 6, &[Details], |it| it.account().map(|it| it.gid.to_string()).unwrap_or_default()),
    job("Group", 9, &[Details], |it| it.account().map(|it| it.group).unwrap_or_default()),
    each("JobID", -12, &[], |it| it.id(), |it| format!("{}.{}", it.id(), step_name(it))),
    each("JobIDRaw", -12, &[Details], |it| it.raw_id().to_string(), |it| format!("{}.{}", it.raw_id(), step_name(it))),
    each("JobName", 10, &[], |it| it.job.name.clone(), |it| if is_srun(it) { &it.job.name } else { "batch" }.into()),
    unmeasured("Layout", 9),
    step("MaxDiskRead", 12, |it| used(it, |usage| traffic(it, usage.read))),
    step("MaxDiskReadNode", 15, first_node),
    step("MaxDiskReadTask", 15, first_task),
    step("MaxDiskWrite", 12, |it| used(it, |usage| traffic(it, usage.written))),
    step("MaxDiskWriteNode", 16, first_node),
    step("MaxDiskWriteTask", 16, first_task),
    unmeasured("MaxPages", 8),
    unmeasured("MaxPagesNode", 12),
    unmeasured("MaxPagesTask", 14),
    step("MaxRSS", 10, peak_memory),
    step("MaxRSSNode", 10, first_node),
    step("MaxRSSTask", 10, first_task),
    unmeasured("MaxVMSize", 10),
    unmeasured("MaxVMSizeNode", 14),
    unmeasured("MaxVMSizeTask", 14),
    blank("McsLabel", 12),
    step("MinCPU", 10, |it| used(it, |usage| clock(usage.cpu_seconds))),
    step("MinCPUNode", 10, first_node),
    step("MinCPUTask", 10, first_task),
    both("NCPUS", 10, |it| it.cpus().to_string()),
    both("NNodes", 8, |it| it.nodes().to_string()),
    both("NodeList", 15, |it| if it.row.has_run() { it.node_list() } else { "None assigned".into() }),
    step("NTasks", 8, |_| "1".into()),
    job("Partition", 10, &[], |it| it.partition().into()),
    job("Planned", 10, &[Reasons], |it| clock(waited(it))),
    job("Priority", 10, &[], |it| it.priority().to_string()),
    job("QOS", 10, &[Details], |it| it.qos().into()),
    unmeasured("QOSRAW", 6),
    job("Reason", 22, &[Reasons], |it| accounted_reason(it).into()),
    unmeasured("ReqCPUFreq", 10),
    unmeasured("ReqCPUFreqGov", 13),
    unmeasured("ReqCPUFreqMax", 13),
    unmeasured("ReqCPUFreqMin", 13),
    both("ReqCPUS", 8, |it| it.requested_cpus().to_string()),
    job("ReqMem", 10, &[], |it| it.memory().unwrap_or("0".into())),
    both("ReqNodes", 8, |it| it.nodes().to_string()),
    job("ReqTRES", 10, &[], |it| resources(it, it.requested_cpus())),
    job("Reservation", 20, &[], |it| it.job.placement.reservation.clone().unwrap_or_default()),
    unmeasured("ReservationId", 8),
    job("Reserved", 10, &[Reasons], |it| clock(waited(it))),
    job("Restarts", 8, &[], |it| it.row.restarts.to_string()),
    job("ResvCPU", 10, &[Reasons], |it| clock(for_all_cores(it, waited(it)))),
    job("ResvCPURAW", 10, &[Reasons], |it| seconds(for_all_cores(it, waited(it))).to_string()),
    both("Start", 19, start),
    each("State", 10, &[], |it| JobState::accounted(it.row).name.into(), |it| step_state(it).name.into()),
    job("StdErr", 20, &[Details], |it| it.output(|it| &it.stderr)),
    job("StdIn", 20, &[Details], |it| it.stdin()),
    job("StdOut", 20, &[Details], |it| it.output(|it| &it.stdout)),
    each("Submit", 19, &[], |it| moment(it, Some(it.job.submitted)), start),
    job("SubmitLine", 20, &[Details], submit_line),
    both("Suspended", 10, |it| clock(suspended(it))),
    blank("SystemComment", 15),
    unmeasured("SystemCPU", 10),
    job("Timelimit", 10, &[], |it| it.job.request.time.map_or("UNLIMITED".into(), clock)),
    job("TimelimitRaw", 10, &[], |it| it.job.request.time.map_or("UNLIMITED".into(), |it| ((seconds(it) + 59) / 60).to_string())),
    both("TotalCPU", 10, |it| cpu_clock(it.row.usage.unwrap_or_default().cpu_seconds)),
    step("TRESUsageInAve", 14, usage_in),
    step("TRESUsageInMax", 14, usage_in),
    unmeasured("TRESUsageInMaxNode", 18),
    unmeasured("TRESUsageInMaxTask", 18),
    step("TRESUsageInMin", 14, usage_in),
    unmeasured("TRESUsageInMinNode", 18),
    unmeasured("TRESUsageInMinTask", 18),
    step("TRESUsageInTot", 14, usage_in),
    step("TRESUsageOutAve", 15, usage_out),
    step("TRESUsageOutMax", 15, usage_out),
    unmeasured("TRESUsageOutMaxNode", 19),
    unmeasured("TRESUsageOutMaxTask", 19),
    step("TRESUsageOutMin", 15, usage_out),
    unmeasured("TRESUsageOutMinNode", 19),
    unmeasured("TRESUsageOutMinTask", 19),
    step("TRESUsageOutTot", 15, usage_out),
    job("UID", 6, &[Details], |it| it.account().map(|it| it.uid.to_string()).unwrap_or_default()),
    job("User", 9, &[], |it| it.job.user.clone()),
    unmeasured("UserCPU", 10),
    unmeasured("WCKey", 10),
    unmeasured("WCKeyID", 10),
    job("WorkDir", 20, &[Details], |it| it.folder().unwrap_or_default()),
];

fn is_srun(entry: &Entry) -> bool {
    entry.batch().is_some_and(|batch| batch.interactive)
}

/// A job has one step, which stands for all that ran in it.
pub fn step_name(entry: &Entry) -> &'static str {
    if is_srun(entry) { "0" } else { "batch" }
}

fn step_state(entry: &Entry) -> JobState {
    match JobState::accounted(entry.row) {
        state if [JobState::RUNNING, JobState::SUSPENDED, JobState::OUT_OF_MEMORY].contains(&state) => state,
        state if entry.row.signal.is_none() && [JobState::COMPLETED, JobState::FAILED].contains(&state) => {
            state
        }
        _ => JobState::CANCELLED,
    }
}

/// How its program took being stopped shows only in its step.
fn job_exit(entry: &Entry) -> String {
    let was_stopped = entry.row.state == State::Cancelled
        || matches!(entry.row.cause, Some(Cause::Timeout | Cause::Evicted | Cause::NodeLost));
    let (status, signal) = if was_stopped { (0, 0) } else { entry.exit() };
    format!("{status}:{signal}")
}

pub fn accounted_reason(entry: &Entry) -> &'static str {
    if entry.row.has_run() { "None" } else { reason(entry.row) }
}

fn moment(entry: &Entry, moment: Option<Moment>) -> String {
    entry.setting.moment(moment, "Unknown")
}

fn start(entry: &Entry) -> String {
    entry.setting.moment(entry.row.started, if entry.row.state.is_finished() { "None" } else { "Unknown" })
}

fn waited(entry: &Entry) -> Span {
    let until = entry.row.started.or(entry.row.ended).unwrap_or(entry.setting.now);
    entry.eligible().map_or(Span::ZERO, |eligible| until - eligible)
}

fn suspended(entry: &Entry) -> Span {
    let end = entry.row.ended.unwrap_or(entry.setting.now);
    entry.row.started.map_or(Span::ZERO, |started| end - started - entry.row.seconds)
}

fn for_all_cores(entry: &Entry, span: Span) -> Span {
    Span::seconds(seconds(span).saturating_mul(entry.cpus() as i64))
}

fn resources(entry: &Entry, cpus: u64) -> String {
    let mut resources = entry.resources(cpus);
    resources.sort();
    resources.join(",")
}

fn step_resources(entry: &Entry) -> String {
    let all = resources(entry, entry.cpus());
    all.split_once(',').map(|(_billing, rest)| rest.into()).unwrap_or_default()
}

/// Empty until it has ended.
fn used(entry: &Entry, show: impl Fn(Usage) -> String) -> String {
    entry.row.usage.map(show).unwrap_or_default()
}

fn peak_memory(entry: &Entry) -> String {
    used(entry, |usage| entry.units.bytes(Size::kib(usage.peak_memory.0.div_ceil(1024))))
}

fn traffic(entry: &Entry, size: Size) -> String {
    if entry.units == Units::Exact { Units::Power(2) } else { entry.units }.bytes(size)
}

/// Of several nodes, it is not known which used most.
fn first_node(entry: &Entry) -> String {
    used(entry, |_| if entry.nodes() == 1 { entry.node_list() } else { String::new() })
}

fn first_task(entry: &Entry) -> String {
    used(entry, |_| "0".into())
}

fn usage_in(entry: &Entry) -> String {
    used(entry, |it| {
        format!("cpu={},fs/disk={},mem={}", clock(it.cpu_seconds), it.read.0, peak_memory(entry))
    })
}

fn usage_out(entry: &Entry) -> String {
    used(entry, |usage| format!("fs/disk={}", usage.written.0))
}

/// Of a job that did not come through Slurm's commands, its own command.
fn submit_line(entry: &Entry) -> String {
    let stated = entry.batch().map(|batch| &batch.submit_line).filter(|line| !line.is_empty());
    stated.or(entry.details().and_then(|it| it.command.as_ref())).cloned().unwrap_or_default()
}
