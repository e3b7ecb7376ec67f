//! The options that only `srun` has, or that mean more to it than to `sbatch`.

use crate::getopt::Known;
use crate::getopt::Takes::{MaybeValue, Nothing, Value};
use crate::job::table::known;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Own {
    CpuBind,
    Distribution,
    Exact,
    Immediate,
    JobId,
    KillOnBadExit,
    Label,
    Mpi,
    MultiProg,
    Overlap,
    PreserveEnv,
    Pty,
    QuitOnInterrupt,
    Relative,
    Unbuffered,
    Wait,
    Whole,
    /// It asks for what dandori does anyway.
    Always,
    /// The tasks go on without it, after a warning.
    Harmless(&'static str),
    /// Going on would give a wrong result.
    Impossible(&'static str),
}

const NO_COPY: Own = Own::Impossible("nodes share the folder, or `dandori submit --stage` brings them files");
const NOT_COPIED: Own = Own::Harmless("no program is copied to the nodes");
const NO_HOOK: Own = Own::Impossible("run it in the script, or in a wrapper of the command");
const ONE_KIND: Own = Own::Impossible("a job's nodes are all of one request; see --multi-prog");
const NO_DAEMON: Own = Own::Harmless("it tunes Slurm's daemons");

#[rustfmt::skip]
pub const OWN: &[Known<Own>] = &[
    known("accel-bind", None, Value, Own::Harmless("tasks are bound to GPUs only by --gpus-per-task")),
    known("bcast", None, MaybeValue, NO_COPY),
    known("bcast-exclude", None, Value, NOT_COPIED),
    known("compress", None, MaybeValue, NOT_COPIED),
    known("cpu-bind", None, Value, Own::CpuBind),
    known("cpu_bind", None, Value, Own::CpuBind),
    known("disable-status", Some('X'), Nothing, Own::Always),
    known("distribution", Some('m'), Value, Own::Distribution),
    known("epilog", None, Value, NO_HOOK),
    known("exact", None, Nothing, Own::Exact),
    known("external-launcher", None, Nothing, Own::Overlap),
    known("het-group", None, Value, ONE_KIND),
    known("immediate", Some('I'), MaybeValue, Own::Immediate),
    known("interactive", None, Nothing, Own::Overlap),
    known("jobid", None, Value, Own::JobId),
    known("kill-on-bad-exit", Some('K'), MaybeValue, Own::KillOnBadExit),
    known("label", Some('l'), Nothing, Own::Label),
    known("mpi", None, Value, Own::Mpi),
    known("msg-timeout", None, Value, NO_DAEMON),
    known("multi-prog", None, Nothing, Own::MultiProg),
    known("no-allocate", Some('Z'), Nothing, Own::Impossible("tasks run only inside a job")),
    known("overlap", None, Nothing, Own::Overlap),
    known("pack-group", None, Value, ONE_KIND),
    known("preserve-env", Some('E'), Nothing, Own::PreserveEnv),
    known("prolog", None, Value, NO_HOOK),
    known("pty", None, MaybeValue, Own::Pty),
    known("quit-on-interrupt", None, Nothing, Own::QuitOnInterrupt),
    known("relative", Some('r'), Value, Own::Relative),
    known("send-libs", None, MaybeValue, NOT_COPIED),
    known("slurmd-debug", None, Value, NO_DAEMON),
    known("task-epilog", None, Value, NO_HOOK),
    known("task-prolog", None, Value, NO_HOOK),
    known("threads", Some('T'), Value, NO_DAEMON),
    known("unbuffered", Some('u'), Nothing, Own::Unbuffered),
    known("wait", Some('W'), Value, Own::Wait),
    known("wait-for-children", None, Nothing, Own::Impossible("end the command with the shell's `wait`")),
    known("whole", None, Nothing, Own::Whole),
    known("x11", None, MaybeValue, Own::Harmless("no display is forwarded")),
];

/// The variables that stand for an option. The job's own, such as `SLURM_NTASKS`, are only defaults.
pub const VARIABLES: [(&str, &str); 13] = [
    ("SLURM_CPU_BIND", "cpu-bind"),
    ("SLURM_EXACT", "exact"),
    ("SLURM_EXPORT_ENV", "export"),
    ("SLURM_IMMEDIATE", "immediate"),
    ("SLURM_KILL_BAD_EXIT", "kill-on-bad-exit"),
    ("SLURM_LABELIO", "label"),
    ("SLURM_MPI_TYPE", "mpi"),
    ("SLURM_OPEN_MODE", "open-mode"),
    ("SLURM_OVERCOMMIT", "overcommit"),
    ("SLURM_OVERLAP", "overlap"),
    ("SLURM_UNBUFFEREDIO", "unbuffered"),
    ("SLURM_WAIT", "wait"),
    ("SRUN_EXPORT_ENV", "export"),
];

/// Those that count only outside a job.
pub const JOB_VARIABLES: [(&str, &str); 7] = [
    ("SLURM_ACCOUNT", "account"),
    ("SLURM_CONSTRAINT", "constraint"),
    ("SLURM_DEPENDENCY", "dependency"),
    ("SLURM_PARTITION", "partition"),
    ("SLURM_QOS", "qos"),
    ("SLURM_RESERVATION", "reservation"),
    ("SLURM_TIMELIMIT", "time"),
];
