//! Every option with which `sbatch` and `srun` ask for a job.

use crate::getopt::Known;
use crate::getopt::Takes::{self, MaybeValue, Nothing, Value};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Opt {
    Account,
    Array,
    Begin,
    Chdir,
    Clusters,
    Comment,
    Constraint,
    CpusPerGpu,
    CpusPerTask,
    Dependency,
    Distribution,
    Error,
    Exclude,
    Exclusive,
    Export,
    ExportFile,
    Gpus,
    GpusPerNode,
    GpusPerTask,
    Gres,
    Hold,
    Input,
    KillOnInvalidDep,
    Licenses,
    MailType,
    MailUser,
    Mem,
    MemPerCpu,
    MemPerGpu,
    MinCpus,
    Name,
    Nice,
    NodeFile,
    NodeList,
    Nodes,
    NoRequeue,
    OpenMode,
    Output,
    Overcommit,
    Partition,
    Priority,
    Qos,
    Quiet,
    Requeue,
    Reservation,
    Signal,
    Tasks,
    TasksPerGpu,
    TasksPerNode,
    TestOnly,
    Time,
    TresPerTask,
    Verbose,
    /// It asks for what dandori does anyway.
    Always,
    /// The job goes on without it, after a warning. The reason holds no digit, which could be taken for an id.
    Harmless(&'static str),
    /// Going on would give a wrong result.
    Impossible(&'static str),
}

/// An option of the job, or one of the command's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Flag<T> {
    Job(Opt),
    Own(T),
}

/// The command's own options, and those of a job that they do not replace. An own letter takes that letter over.
pub fn with<T: Copy>(own: &[Known<T>], tables: &[&[Known<Opt>]]) -> Vec<Known<Flag<T>>> {
    let theirs = tables.iter().copied().flatten().filter(|it| own.iter().all(|own| own.long != it.long));
    let own = own.iter().map(|it| known(it.long, it.short, it.takes, Flag::Own(it.meaning)));
    own.chain(theirs.map(|it| known(it.long, it.short, it.takes, Flag::Job(it.meaning)))).collect()
}

pub const fn known<T>(long: &'static str, short: Option<char>, takes: Takes, meaning: T) -> Known<T> {
    Known { long, short, takes, meaning }
}

const UNBOUND: Opt = Opt::Harmless("dandori counts cores, and binds tasks to no sockets, threads or devices");
const NO_TOPOLOGY: Opt = Opt::Harmless("dandori chooses nodes by their room and speed");
const NO_TUNING: Opt = Opt::Harmless("dandori leaves clocks and power as they are");
const MEASURED: Opt = Opt::Harmless("dandori measures every job in its own way");
const NO_BUFFER: Opt = Opt::Impossible("there are no burst buffers; `dandori submit --stage` moves files");
const NO_CONTAINER: Opt = Opt::Impossible("start the container in the script");
const OWN_ACCOUNT: Opt = Opt::Impossible("a job runs under the account of the user whose token submits it");

/// Of both commands.
#[rustfmt::skip]
pub const JOB: &[Known<Opt>] = &[
    known("account", Some('A'), Value, Opt::Account),
    known("acctg-freq", None, Value, MEASURED),
    known("bb", None, Value, NO_BUFFER),
    known("bbf", None, Value, NO_BUFFER),
    known("begin", Some('b'), Value, Opt::Begin),
    known("chdir", Some('D'), Value, Opt::Chdir),
    known("cluster", None, Value, Opt::Clusters),
    known("cluster-constraint", None, Value, Opt::Harmless("all clusters are one pool; use --constraint")),
    known("clusters", Some('M'), Value, Opt::Clusters),
    known("comment", None, Value, Opt::Comment),
    known("consolidate-segments", None, Nothing, NO_TOPOLOGY),
    known("constraint", Some('C'), Value, Opt::Constraint),
    known("container", None, Value, NO_CONTAINER),
    known("container-id", None, Value, NO_CONTAINER),
    known("container-type", None, Value, NO_CONTAINER),
    known("contiguous", None, Nothing, NO_TOPOLOGY),
    known("core-spec", Some('S'), Value, UNBOUND),
    known("cores-per-socket", None, Value, UNBOUND),
    known("cpu-freq", None, Value, NO_TUNING),
    known("cpus-per-gpu", None, Value, Opt::CpusPerGpu),
    known("cpus-per-task", Some('c'), Value, Opt::CpusPerTask),
    known("deadline", None, Value, Opt::Impossible("the job would run however late it is; use --time")),
    known("delay-boot", None, Value, Opt::Harmless("dandori reboots no node")),
    known("dependency", Some('d'), Value, Opt::Dependency),
    known("distribution", Some('m'), Value, Opt::Distribution),
    known("error", Some('e'), Value, Opt::Error),
    known("exclude", Some('x'), Value, Opt::Exclude),
    known("exclusive", None, MaybeValue, Opt::Exclusive),
    known("export", None, Value, Opt::Export),
    known("extra", None, Value, Opt::Harmless("it is not kept; use --comment")),
    known("extra-node-info", Some('B'), Value, UNBOUND),
    known("gid", None, Value, OWN_ACCOUNT),
    known("gpu-bind", None, Value, UNBOUND),
    known("gpu-freq", None, Value, NO_TUNING),
    known("gpus", Some('G'), Value, Opt::Gpus),
    known("gpus-per-node", None, Value, Opt::GpusPerNode),
    known("gpus-per-socket", None, Value, Opt::Impossible("dandori counts no sockets; use --gpus-per-node")),
    known("gpus-per-task", None, Value, Opt::GpusPerTask),
    known("gres", None, Value, Opt::Gres),
    known("gres-flags", None, Value, UNBOUND),
    known("hint", None, Value, UNBOUND),
    known("hold", Some('H'), Nothing, Opt::Hold),
    known("input", Some('i'), Value, Opt::Input),
    known("job-name", Some('J'), Value, Opt::Name),
    known("licenses", Some('L'), Value, Opt::Licenses),
    known("mail-type", None, Value, Opt::MailType),
    known("mail-user", None, Value, Opt::MailUser),
    known("mcs-label", None, Value, Opt::Impossible("nodes are not set apart by label; use --exclusive")),
    known("mem", None, Value, Opt::Mem),
    known("mem-bind", None, Value, UNBOUND),
    known("mem-per-cpu", None, Value, Opt::MemPerCpu),
    known("mem-per-gpu", None, Value, Opt::MemPerGpu),
    known("mincpus", None, Value, Opt::MinCpus),
    known("network", None, Value, NO_TOPOLOGY),
    known("nice", None, MaybeValue, Opt::Nice),
    known("no-kill", Some('k'), MaybeValue, Opt::Harmless("a job that loses a node is ended on all of them")),
    known("nodefile", Some('F'), Value, Opt::NodeFile),
    known("nodelist", Some('w'), Value, Opt::NodeList),
    known("nodes", Some('N'), Value, Opt::Nodes),
    known("ntasks", Some('n'), Value, Opt::Tasks),
    known("ntasks-per-core", None, Value, UNBOUND),
    known("ntasks-per-gpu", None, Value, Opt::TasksPerGpu),
    known("ntasks-per-node", None, Value, Opt::TasksPerNode),
    known("ntasks-per-socket", None, Value, UNBOUND),
    known("oom-kill-step", None, MaybeValue, Opt::Harmless("a job over its memory is ended as a whole")),
    known("open-mode", None, Value, Opt::OpenMode),
    known("output", Some('o'), Value, Opt::Output),
    known("overcommit", Some('O'), Nothing, Opt::Overcommit),
    known("oversubscribe", Some('s'), Nothing, Opt::Harmless("a job's cores are its own")),
    known("partition", Some('p'), Value, Opt::Partition),
    known("power", None, Value, NO_TUNING),
    known("prefer", None, Value, NO_TOPOLOGY),
    known("priority", None, Value, Opt::Priority),
    known("profile", None, Value, MEASURED),
    known("propagate", None, MaybeValue, Opt::Harmless("a job has its node's limits; call ulimit in the script")),
    known("qos", Some('q'), Value, Opt::Qos),
    known("quiet", Some('Q'), Nothing, Opt::Quiet),
    known("reboot", None, Nothing, Opt::Impossible("dandori reboots no node")),
    known("reservation", None, Value, Opt::Reservation),
    known("resv-ports", None, MaybeValue, Opt::Harmless("dandori sets no ports aside")),
    known("segment", None, Value, NO_TOPOLOGY),
    known("signal", None, Value, Opt::Signal),
    known("sockets-per-node", None, Value, UNBOUND),
    known("spread-job", None, Nothing, Opt::Harmless("tasks take as few nodes as they can; use --nodes")),
    known("spread-segments", None, Nothing, NO_TOPOLOGY),
    known("stepmgr", None, Nothing, Opt::Always),
    known("switches", None, Value, NO_TOPOLOGY),
    known("tasks-per-node", None, Value, Opt::TasksPerNode),
    known("test-only", None, Nothing, Opt::TestOnly),
    known("thread-spec", None, Value, UNBOUND),
    known("threads-per-core", None, Value, UNBOUND),
    known("time", Some('t'), Value, Opt::Time),
    known("time-min", None, Value, Opt::Harmless("the job gets all of --time")),
    known("tmp", None, Value, Opt::Harmless("dandori sets no disk space aside")),
    known("tres-bind", None, Value, UNBOUND),
    known("tres-per-task", None, Value, Opt::TresPerTask),
    known("uid", None, Value, OWN_ACCOUNT),
    known("use-min-nodes", None, Nothing, Opt::Always),
    known("verbose", Some('v'), Nothing, Opt::Verbose),
    known("wckey", None, Value, Opt::Harmless("usage is counted by user and account")),
];

/// Of a batch script alone.
#[rustfmt::skip]
pub const BATCH: &[Known<Opt>] = &[
    known("array", Some('a'), Value, Opt::Array),
    known("batch", None, Value, Opt::Impossible("the script may run on any of the job's nodes; use --constraint")),
    known("export-file", None, Value, Opt::ExportFile),
    known("get-user-env", None, MaybeValue, Opt::Harmless("no login is run; begin the script with #!/bin/bash -l")),
    known("kill-on-invalid-dep", None, Value, Opt::KillOnInvalidDep),
    known("no-requeue", None, Nothing, Opt::NoRequeue),
    known("requeue", None, MaybeValue, Opt::Requeue),
    known("wait-all-nodes", None, Value, Opt::Always),
];
