//! What `scontrol show` prints of each thing, as lines of `Key=value`.

use dandori_model::policy::{DEFAULT_QUEUE, LicenseStatus, Queue, Reservation};
use dandori_model::slurm::listing::ListedJob;
use dandori_model::slurm::{CLUSTER, hosts};
use dandori_model::{Node, Size, Span, limits};

use crate::report::entry::{Entry, entries, or_null};
use crate::report::figures::{Units, clock, seconds};
use crate::report::sinfo::fields::{self as of_node, Condition};
use crate::report::sinfo::has_node;
use crate::report::state::reason;
use crate::report::{JobState, MIN_JOB_AGE, Setting};

pub struct Record(Vec<String>);

impl Record {
    pub fn text(self, is_one_line: bool) -> String {
        if is_one_line { self.0.join(" ") } else { self.0.join("\n   ") + "\n" }
    }
}

pub fn jobs<'a>(jobs: &'a [ListedJob], setting: &'a Setting) -> impl Iterator<Item = Record> + 'a {
    entries(jobs, setting, Units::Exact).map(|entry| job(&entry))
}

fn job(it: &Entry) -> Record {
    let (job, row, batch) = (it.job, it.row, it.batch());
    let moment = |moment| it.setting.moment(moment, "Unknown");
    let cap = job.max_running.map(|cap| format!("ArrayTaskThrottle={cap} ")).unwrap_or_default();
    let array = it.tasks().map(|tasks| format!("ArrayJobId={} ArrayTaskId={tasks} {cap}", job.id));
    let owner = match it.account() {
        Some(account) => {
            format!("UserId={}({}) GroupId={}({})", job.user, account.uid, account.group, account.gid)
        }
        None => format!("UserId={} GroupId=N/A", job.user),
    };
    let (requeues, is_batch) =
        (it.details().is_none_or(|it| !it.no_requeue), batch.is_none_or(|it| !it.interactive));
    let ((status, signal), eligible) = (it.exit(), moment(it.eligible()));
    let per_node = it.tasks_per_node();
    let memory_for = if batch.is_some_and(|it| it.memory_per_cpu.is_some()) { "CPU" } else { "Node" };
    let mut lines = vec![
        format!("JobId={} {}JobName={}", it.raw_id(), array.unwrap_or_default(), or_null(Some(&job.name))),
        format!("{owner} MCS_label=N/A"),
        format!(
            "Priority={} Nice={} Account={} QOS={}",
            it.priority(),
            it.nice(),
            or_null(job.placement.project.as_deref()),
            it.qos()
        ),
        format!(
            "JobState={} Reason={} Dependency={}",
            JobState::of(row).name,
            reason(row),
            or_null(it.dependencies())
        ),
        format!(
            "Requeue={} Restarts={} BatchFlag={} Reboot=0 ExitCode={status}:{signal}",
            u8::from(requeues),
            row.restarts,
            u8::from(is_batch)
        ),
        format!("RunTime={} TimeLimit={} TimeMin=N/A", clock(row.seconds), limit(job.request.time)),
        format!("SubmitTime={} EligibleTime={eligible}", moment(Some(job.submitted))),
        format!("AccrueTime={eligible}"),
        format!("StartTime={} EndTime={} Deadline=N/A", moment(row.started), moment(it.end())),
        format!("Partition={} AllocNode:Sid={}:0", it.partition(), or_null(batch.map(|it| &it.submit_host))),
        format!(
            "ReqNodeList={} ExcNodeList={}",
            or_null(Some(it.requested_nodes())),
            or_null(Some(it.excluded_nodes()))
        ),
        format!("NodeList={}", it.node_list()),
    ];
    lines.extend(row.nodes.first().map(|node| format!("BatchHost={node}")));
    lines.extend([
        format!(
            "NumNodes={} NumCPUs={} NumTasks={} CPUs/Task={} ReqB:S:C:T=0:0:*:*",
            it.nodes(),
            it.cpus(),
            it.task_count(),
            it.cpus_per_task()
        ),
        format!("TRES={}", it.resources(it.cpus()).join(",")),
        format!("Socks/Node=* NtasksPerN:B:S:C={}:0:*:* CoreSpec=*", per_node.unwrap_or(0)),
        format!(
            "MinCPUsNode={} MinMemory{memory_for}={} MinTmpDiskNode=0",
            it.cpus_per_task().saturating_mul(per_node.unwrap_or(1)),
            it.least_memory()
        ),
        format!("Features={} DelayBoot=00:00:00", or_null(Some(it.features()))),
    ]);
    lines.extend(job.placement.reservation.as_ref().map(|name| format!("Reservation={name}")));
    let sharing = if job.request.exclusive { "NO" } else { "OK" };
    lines.extend([
        format!(
            "OverSubscribe={sharing} Contiguous=0 Licenses={} Network=(null)",
            or_null(Some(it.licenses()))
        ),
        format!("Command={}", or_null(it.command())),
        format!("WorkDir={}", or_null(it.folder())),
    ]);
    lines.extend(it.comment().map(|comment| format!("Comment={comment} ")));
    if is_batch && it.folder().is_some() {
        lines.extend([
            format!("StdErr={}", it.output(|it| &it.stderr)),
            format!("StdIn={}", it.stdin()),
            format!("StdOut={}", it.output(|it| &it.stdout)),
        ]);
    }
    lines.push("Power=".into());
    lines.extend(it.gpus_per_node().map(|gpus| format!("TresPerNode={gpus}")));
    lines.push(String::new());
    Record(lines)
}

fn limit(span: Option<Span>) -> String {
    span.map_or("UNLIMITED".into(), clock)
}

fn gpus(count: f64) -> String {
    if count > 0.0 { format!(",gres/gpu={count}") } else { String::new() }
}

/// Rounded down, so that a job may ask for what is shown.
fn megabytes(size: Size) -> String {
    Units::Exact.megabytes(Size::mib(size.0 >> 20))
}

pub fn node(node: &Node, queues: &[Queue]) -> Record {
    let Node { name, cpus, memory, reserved, .. } = node;
    let partitions: Vec<_> =
        queues.iter().filter(|queue| has_node(queue, node)).map(|queue| &*queue.name).collect();
    let (features, state) = (of_node::features(node), Condition::in_full(node).to_ascii_uppercase());
    let taken =
        format!("cpu={},mem={}{}", reserved.cpus, megabytes(reserved.memory), gpus(node.gpus_reserved));
    let [all, set_aside, free] =
        [*memory, reserved.memory, *memory - reserved.memory].map(|size| size.0 >> 20);
    let mut lines = vec![
        format!("NodeName={name} CoresPerSocket=1 "),
        format!("CPUAlloc={} CPUEfctv={cpus} CPUTot={cpus} CPULoad={}", reserved.cpus, of_node::load(node)),
        format!("AvailableFeatures={features}"),
        format!("ActiveFeatures={features}"),
        format!("Gres={}", of_node::gres(node)),
        format!("NodeAddr={name} NodeHostName={name} Version={}", node.version),
        format!("RealMemory={all} AllocMem={set_aside} FreeMem={free} Sockets={cpus} Boards=1"),
        format!("State={state} ThreadsPerCore=1 TmpDisk=0 Weight=1 Owner=N/A MCS_label=N/A"),
        format!("Partitions={} ", partitions.join(",")),
        format!(
            "CfgTRES=cpu={cpus},mem={},billing={cpus}{}",
            megabytes(*memory),
            gpus(node.gpus.len() as f64)
        ),
        format!("AllocTRES={}", if reserved.cpus > 0 { &*taken } else { "" }),
    ];
    lines.extend(of_node::reason(node).map(|reason| format!("Reason={reason}")));
    Record(lines)
}

pub fn partition(queue: &Queue, nodes: &[Node]) -> Record {
    let nodes: Vec<_> = nodes.iter().filter(|node| has_node(queue, node)).collect();
    let cpus: u64 = nodes.iter().map(|node| u64::from(node.cpus)).sum();
    let memory = megabytes(nodes.iter().fold(Size::ZERO, |sum, node| sum + node.memory));
    let gpus = gpus(nodes.iter().map(|node| node.gpus.len() as f64).sum());
    let accounts = Vec::from_iter(queue.projects.iter().cloned()).join(",");
    let is_default = if queue.name == DEFAULT_QUEUE { "YES" } else { "NO" };
    Record(vec![
        format!("PartitionName={}", queue.name),
        format!(
            "AllowGroups=ALL AllowAccounts={} AllowQos=ALL",
            if accounts.is_empty() { "ALL" } else { &accounts }
        ),
        format!("AllocNodes=ALL Default={is_default} QoS=N/A"),
        "DefaultTime=NONE DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO".into(),
        format!(
            "MaxNodes=UNLIMITED MaxTime={} MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
            limit(queue.max_time)
        ),
        format!("Nodes={}", or_null(Some(of_node::node_list(&nodes)))),
        format!(
            "PriorityJobFactor=1 PriorityTier={} RootOnly=NO ReqResv=NO OverSubscribe=NO",
            of_node::tier(queue)
        ),
        format!("OverTimeLimit=NONE PreemptMode={}", of_node::preemption(queue)),
        format!("State=UP TotalCPUs={cpus} TotalNodes={} SelectTypeParameters=NONE", nodes.len()),
        "JobDefaults=(null)".into(),
        "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED".into(),
        format!("TRES=cpu={cpus},mem={memory},node={},billing={cpus}{gpus}", nodes.len()),
    ])
}

pub fn reservation(it: &Reservation, setting: &Setting) -> Record {
    let [start, end] = [it.start, it.end].map(|moment| setting.moment(Some(moment), ""));
    let state = if (it.start..it.end).contains(&setting.now) { "ACTIVE" } else { "INACTIVE" };
    let users = or_null(Some(Vec::from_iter(it.users.iter().cloned()).join(",")));
    Record(vec![
        format!(
            "ReservationName={} StartTime={start} EndTime={end} Duration={}",
            it.name,
            clock(it.end - it.start)
        ),
        format!("Nodes={} NodeCnt={}", hosts::compress(&Vec::from_iter(&it.nodes)), it.nodes.len()),
        format!("Users={users} State={state}"),
    ])
}

pub fn license(it: &LicenseStatus) -> Record {
    let (name, seats, used) = (&it.license.name, it.license.seats, it.used.saturating_add(it.outside));
    let counts =
        format!("Total={seats} Used={used} Free={} Reserved=0 Remote=no", seats.saturating_sub(used));
    Record(vec![format!("LicenseName={name}"), counts])
}

/// Only the settings that hold here. With a name, only that one.
pub fn config(name: Option<&str>, version: &str, setting: &Setting) -> Vec<String> {
    let settings = [
        ("ClusterName", CLUSTER.into()),
        ("JobRequeue", "1".into()),
        ("MaxArraySize", limits::ARRAY_TASKS.to_string()),
        ("MinJobAge", format!("{} sec", seconds(MIN_JOB_AGE))),
        ("SchedulerType", "sched/backfill".into()),
        ("SelectType", "select/cons_tres".into()),
        ("SelectTypeParameters", "CR_CPU_MEMORY".into()),
        ("SLURM_VERSION", version.into()),
    ];
    let wanted =
        settings.into_iter().filter(|(key, _)| name.is_none_or(|name| key.eq_ignore_ascii_case(name)));
    let heading = format!("Configuration data as of {}", setting.moment(Some(setting.now), ""));
    [heading]
        .into_iter()
        .chain(wanted.map(|(key, value): (_, String)| format!("{key:23} = {value}")))
        .collect()
}
