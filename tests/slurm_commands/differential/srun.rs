//! `srun`, outside a job and inside one.

use super::Pair;

/// A shell line that runs these lines as a batch job of two tasks, and prints its output. Slurm may add a line of its
/// own when a task is killed.
fn in_job(lines: &str) -> String {
    format!(
        "cat >job.sh <<'END'\n#!/bin/sh\n{lines}\nEND\nsbatch -Q -W -n2 -o log job.sh; grep -v 'Force Term' log"
    )
}

#[test]
#[ignore = "needs tests/rigs/with-slurm"]
fn tasks_get_the_same_variables_streams_and_endings() {
    let pair = Pair::new();
    pair.same("echo in | srun -Q -n2 -l cat | sort");
    pair.same("srun -Q sh -c 'echo $SLURM_JOB_NAME $SLURM_JOB_ID.$SLURM_STEP_ID; exit 3'");
    pair.same("srun --nonsense true");
    pair.same(&in_job(
        r#"names='PROCID|LOCALID|NODEID|GTIDS|NTASKS|NPROCS|NNODES|TASKS_PER_NODE|CPUS_(PER_TASK|ON_NODE)'
        names="$names|STEPID|STEP_(ID|NODELIST|NUM_NODES|NUM_TASKS|TASKS_PER_NODE)|JOB_(ID|NODELIST|NUM_NODES)"
        srun -l env | grep -E "SLURM_($names)=" | sort
        srun -n1 -c2 env | grep -E "SLURM_($names)=" | sort
        srun -n11 -O -l printf x | sort
        srun -n1 sh -c 'kill -KILL $$'; echo $?
        srun sh -c 'exit $((SLURM_PROCID * 4))'; echo $?
        srun -K sh -c '[ $SLURM_PROCID = 1 ] && exec sleep 60' 2>/dev/null; echo $?
        srun -n1 missing 2>/dev/null; echo $?
        srun -n3 true 2>/dev/null; echo $?
        srun -N2 true 2>/dev/null; echo $?
        srun -o 'out-%s-%2t-%n' sh -c 'echo $SLURM_PROCID >&2'; tail out-*
        echo one | srun -l -i 1 cat
        printf '0 echo a %%t\n1 echo b %%o\n' >roles; srun -l --multi-prog roles | sort
        A=1 B=2 srun -n1 --export=A,C=3 /usr/bin/env | grep '^[ABC]=' | sort"#,
    ));
    pair.differs(&in_job("srun -n1 -D /no/such pwd 2>/dev/null; echo $?"), "/tmp\n0", "1");
}
