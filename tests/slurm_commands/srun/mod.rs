//! `srun`, inside a job and outside.

mod mpi;
mod outside;
mod signals;

use super::Slurm;
use crate::support::{Cluster, Process, assert_contains, eventually};

/// Nodes `a` and `b`, with two cores and two GPUs each.
fn two_nodes() -> (Cluster, [Process; 3]) {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"1h\"");
    let server = cluster.start_server("");
    let [a, b] = [("a", "0,1"), ("b", "4,5")]
        .map(|(name, gpus)| cluster.start_agent(name, &format!("--cpus 2 --gpu-devices {gpus}")));
    (cluster, [server, a, b])
}

/// Starts a batch job, whose output goes to the file `log`.
#[track_caller]
fn start(cluster: &Cluster, flags: &str, script: &str) -> u64 {
    cluster.write("job.sh", format!("#!/bin/sh\n{script}\n"));
    cluster.sbatch(&format!("-o log {flags} job.sh"))
}

#[track_caller]
fn finish(cluster: &Cluster, job: u64) -> String {
    let look = || (cluster.job(job)["ended"].clone(), cluster.read("log"));
    eventually("the job ends", look, |(ended, _)| !ended.is_null()).1
}

#[track_caller]
fn batch(cluster: &Cluster, flags: &str, script: &str) -> String {
    finish(cluster, start(cluster, flags, script))
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[test]
fn tasks_know_their_places_and_get_sruns_variables_folder_and_input() {
    let (cluster, _daemons) = two_nodes();
    let script = r#"
        mkdir sub; cd sub; export LOADED=yes
        srun -l sh -c 'echo $SLURM_NODEID $SLURM_LOCALID $SLURM_NTASKS $SLURM_STEP_ID $LOADED ${PWD##*/}' >../block
        srun -n3 -m cyclic sh -c 'echo $SLURM_PROCID $SLURM_NODEID $SLURM_STEP_TASKS_PER_NODE $SLURM_STEP_ID' >../cyclic
        srun --gpus-per-task 1 sh -c 'echo $SLURMD_NODENAME $DANDORI_NODE $CUDA_VISIBLE_DEVICES' >../gpus
        seq 300000 | srun -n2 cksum >../sums; seq 300000 | cksum >../sum
        srun -N1 -n1 -r1 seq 100000 | cksum >../far; seq 100000 | cksum >../near
        echo one | srun -n2 -l -i 1 cat >../chosen
        srun -n2 -o 'deep/%j.%s-%t' sh -c 'echo out; echo err >&2'
        srun -n1 -w b --export=A=1 sh -c 'echo $DANDORI_NODE $A ${LOADED:-unset}' >../bare
        printf '0 echo lead\n* echo work %%o\n' >roles; srun -n3 --multi-prog roles >../roles
        unset $(env | grep -o '^SLURM_[A-Z_]*')
        srun -n4 sh -c 'echo $SLURM_JOB_ID $SLURM_JOB_NUM_NODES' | uniq >../recovered"#;
    assert_eq!(batch(&cluster, "-N2 --ntasks-per-node 2 --gres gpu:2", script), "");
    let check = |file, lines: &[&str]| assert_eq!(sorted(&cluster.read(file)), lines, "{file}");
    check("block", &["0: 0 0 4 0 yes sub", "1: 0 1 4 0 yes sub", "2: 1 0 4 0 yes sub", "3: 1 1 4 0 yes sub"]);
    check("cyclic", &["0 0 2,1 1", "1 1 2,1 1", "2 0 2,1 1"]);
    check("gpus", &["a a 0", "a a 1", "b b 4", "b b 5"]);
    assert_eq!(cluster.read("sums"), cluster.read("sum").repeat(2));
    assert_eq!(cluster.read("far"), cluster.read("near"));
    check("chosen", &["1: one"]);
    check("sub/deep/1.6-0", &["err", "out"]);
    check("sub/deep/1.6-1", &["err", "out"]);
    check("bare", &["b 1 unset"]);
    check("roles", &["lead", "work 0", "work 1"]);
    check("recovered", &["1 2"]);
}

#[test]
fn steps_at_once_spread_out_and_wait_for_room() {
    let (cluster, _daemons) = two_nodes();
    let script = r#"
        for i in 1 2 3 4; do
            srun -n1 --exclusive --gpus 1 sh -c "echo \$DANDORI_NODE \$CUDA_VISIBLE_DEVICES >>places; gate g$i" &
        done
        gate full
        srun -n1 --overlap echo overlapped
        srun -n1 -I0 true
        srun -n1 touch fifth
        wait"#;
    let job = start(&cluster, "-N2 -n4 --gres gpu:2", script);
    (1..=4).for_each(|task| cluster.await_gate(&format!("g{task}")));
    assert_eq!(sorted(&cluster.read("places")), ["a 0", "a 1", "b 4", "b 5"]);
    cluster.open("full");
    eventually(
        "the fifth waits",
        || cluster.read("log"),
        |log| log.contains("step creation temporarily disabled"),
    );
    assert!(!cluster.path("fifth").exists());
    cluster.open("g3");
    cluster.await_file("fifth");
    (1..=4).for_each(|task| cluster.open(&format!("g{task}")));
    let log = finish(&cluster, job);
    assert_contains(
        &log,
        "overlapped\nsrun: error: Unable to create step for job 1: Requested nodes are busy",
    );
}

#[test]
fn failures_and_what_cannot_be_done_are_told_as_slurm_tells_them() {
    let cluster = Cluster::new();
    let _daemons = [cluster.start_server(""), cluster.start_agent("n", "--cpus 2")];
    let cases = [
        ("sh -c 'exit $((SLURM_PROCID + 2))'", "srun: error: n: task 1: Exited with exit code 3", 3),
        ("-n1 sh -c 'kill -KILL $$'", "srun: error: n: task 0: Killed", 137),
        ("-n1 missing", "execve(): missing: No such file", 2),
        ("-K sh -c '[ $SLURM_PROCID = 1 ] && exec sleep 600'", "task 1: Terminated", 143),
        ("-W1 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 600'", "First task exited 1s ago", 137),
        ("-n3 true", "More processors requested than permitted", 1),
        ("-w other true", "the job has no node \"other\"", 1),
        ("-D /no/such true", "cannot enter the folder", 1),
        ("-i missing cat", "Could not open stdin file", 1),
        ("-o /dev/full echo lost", "cannot write the tasks' stdout", 1),
        ("--task-prolog x true", "--task-prolog cannot be honoured", 1),
        ("--mem 1G true", "warning: --mem is not honoured", 0),
        ("--nonsense true", "unrecognized option", 255),
        ("-n1 sh -c 'sleep 600 & srun echo nested >&2'", "nested", 0),
    ];
    let line = |(at, (line, ..)): (usize, &(&str, &str, i32))| {
        format!("srun {line} 2>{at}; echo status $? >>{at}\n")
    };
    assert_eq!(batch(&cluster, "-n2", &cases.iter().enumerate().map(line).collect::<String>()), "");
    for (at, (line, message, status)) in cases.iter().enumerate() {
        let told = cluster.read(&at.to_string());
        assert!(told.contains(message) && told.ends_with(&format!("status {status}\n")), "{line}: {told}");
    }

    let twice = "echo script; srun -u -o log sh -c 'test -t 1 && echo task'";
    cluster.write("log", "");
    assert_eq!(batch(&cluster, "--open-mode append", twice), "script\ntask\n");
}

#[test]
fn a_job_of_dandori_submit_has_steps_and_needs_no_server_on_its_own_node() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up("--cpus 2");
    let srun = cluster.slurm_commands().join("srun").display().to_string();
    let step = format!("{srun} sh -c 'echo $SLURM_JOB_ID.$SLURM_STEP_ID' >>steps");
    cluster.submit_shell("--ranks-per-node 2", &format!("gate away; {step}; {step}; touch done"));
    cluster.await_gate("away");
    up.kill();
    cluster.open("away");
    cluster.await_file("done");
    assert_eq!(cluster.read("steps"), "1.0\n1.0\n1.1\n1.1\n");
}
