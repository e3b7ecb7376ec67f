//! What makes a job a Slurm job: its variables, files and ids.

use std::collections::BTreeMap;

use serde_json::json;

use super::Slurm;
use crate::api::Caller;
use crate::support::{Cluster, assert_contains, own_account};

/// The file holds the output of `env`. `wanted` has the names without `SLURM_`, and no value for what must be unset.
#[track_caller]
fn assert_variables(cluster: &Cluster, file: &str, wanted: &str) {
    let text = cluster.read(file);
    let set: BTreeMap<_, _> =
        text.lines().filter_map(|line| line.strip_prefix("SLURM_")?.split_once('=')).collect();
    for word in wanted.split_whitespace() {
        let (name, value) = word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
        assert_eq!(set.get(name).copied(), value, "SLURM_{name} in {set:#?}");
    }
}

#[test]
fn a_script_sees_its_own_allocation_and_no_other() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let _agents = ["n01", "n02"].map(|name| cluster.start_agent(name, "--cpus 4 --memory 4G"));
    cluster.dandori("queue set short").ok();
    cluster.dandori("project set physics").ok();

    let id = cluster.sbatch("-J fit -p short -A physics -N2 -n3 -c2 --mem=1G --wrap env");
    cluster.await_state(id, "succeeded");
    let (user, folder, file) = (own_account(), cluster.path("x"), format!("slurm-{id}.out"));
    let wanted = format!(
        "JOB_ID={id} JOBID={id} JOB_NAME=fit JOB_USER={user} JOB_ACCOUNT=physics JOB_PARTITION=short \
         CLUSTER_NAME=dandori SUBMIT_DIR={} JOB_NODELIST=n[01-02] NODELIST=n[01-02] JOB_NUM_NODES=2 NNODES=2 \
         CPUS_ON_NODE=4 JOB_CPUS_PER_NODE=4(x2) TASKS_PER_NODE=2,1 PROCID=0 LOCALID=0 NODEID=0 NTASKS=3 NPROCS=3 \
         CPUS_PER_TASK=2 MEM_PER_NODE=1024 ARRAY_JOB_ID RESTART_COUNT",
        folder.parent().unwrap().display()
    );
    assert_variables(&cluster, &file, &wanted);
    assert_contains(&cluster.read(&file), "SLURMD_NODENAME=n01\n");
    assert_contains(&cluster.read(&file), "OMP_NUM_THREADS=2\n");

    // Whatever a client sends of another job is dropped on the node.
    let launch = json!({
        "program": {"command": ["sh", "-c", "env; command -v srun"]},
        "folder": cluster.path(""),
        "environment": ["SLURM_ARRAY_JOB_ID=9", "SLURM_NTASKS=9", "SLURM_JOB_ID=9", "SLURM_TIME_FORMAT=relative"],
        "stdout": {"file": "bare"},
        "slurm": {"memory_per_cpu": 64 << 20},
    });
    let id = Caller::admin(&cluster).post("/v1/jobs", &json!({"launch": launch})).ok()["id"].clone();
    cluster.await_state(&id, "succeeded");
    let wanted =
        format!("JOB_ID={id} ARRAY_JOB_ID NTASKS TIME_FORMAT=relative MEM_PER_CPU=64 MEM_PER_NODE NNODES=1");
    assert_variables(&cluster, "bare", &wanted);
    assert_contains(&cluster.read("bare"), "/dandori-slurm/srun\n");
}

#[test]
fn files_take_slurms_patterns_and_modes() {
    let cluster = Cluster::up(2);
    cluster.write("in-fit", "input\n");
    let id = cluster.sbatch("-J fit -i in-%x -o new/%j/%4j.%s --wrap 'cat; echo error >&2; echo output'");
    cluster.await_state(id, "succeeded");
    assert_eq!(cluster.read("new/1/0001.batch"), "input\nerror\noutput\n");
    cluster.dandori(&format!("logs {id}")).fails(1, "new/1/0001.batch");

    for (mode, wanted) in [("truncate", "run 1\n"), ("append", "old\nrun\nrun 1\n")] {
        cluster.write(mode, "old\n");
        let id =
            cluster.sbatch(&format!("-o {mode} --open-mode={mode} --wrap 'echo run $SLURM_RESTART_COUNT'"));
        cluster.await_state(id, "succeeded");
        cluster.dandori(&format!("requeue {id}")).ok();
        cluster.await_state(id, "succeeded");
        assert_eq!(cluster.read(mode), wanted);
    }

    let id = cluster.sbatch("-o late --wrap 'gate never'");
    cluster.await_gate("never");
    cluster.dandori(&format!("update {id} --time 1ms")).ok();
    assert_eq!(cluster.await_state(id, "failed")["cause"], "timeout");
    assert_contains(&cluster.read("late"), " CANCELLED DUE TO TIME LIMIT ***\n");
}

#[test]
fn each_task_of_an_array_has_an_id_that_is_never_used_again() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up("--cpus 3 --memory 4G");
    let array = cluster.sbatch("-a 2-8:3 -o %A_%a.%j --wrap 'env; gate at$SLURM_ARRAY_TASK_ID'");
    for (task, id) in [(2, 2), (5, 3), (8, 1)] {
        cluster.await_gate(&format!("at{task}"));
        let wanted = format!(
            "JOB_ID={id} ARRAY_JOB_ID=1 ARRAY_TASK_ID={task} ARRAY_TASK_MIN=2 ARRAY_TASK_MAX=8 ARRAY_TASK_STEP=3 \
             ARRAY_TASK_COUNT=3"
        );
        assert_variables(&cluster, &format!("{array}_{task}.{id}"), &wanted);
        assert_eq!(
            cluster.dandori(&format!("exec --job {id} -- printenv DANDORI_TASK")).ok().text(),
            format!("{task}\n")
        );
    }
    assert_eq!((&cluster.job(3)["id"], &cluster.job(3)["task"]), (&json!(1), &json!(5)));
    cluster.dandori("logs 3").fails(1, "1_5.3");
    cluster.dandori("cancel 3").ok();
    cluster.open("at2");
    cluster.dandori("wait 2").ok();
    assert_eq!(
        ["1_2", "1_5", "1_8"].map(|id| cluster.job(id)["state"].clone()),
        ["succeeded", "cancelled", "running"]
    );
    cluster.dandori("cancel 1").ok();

    assert_eq!(cluster.sbatch("--hold -a 1-1000000 --wrap true"), 4);
    up.restart_with(|| cluster.start_up("--cpus 3 --memory 4G"));
    assert_eq!(cluster.job(1_000_003)["task"], 999_999);
    cluster.dandori("show 1000004").fails(1, "there is no job");
    assert_eq!(cluster.submit("--hold --array 1-5 -- true"), 1_000_004);
    cluster.dandori("show 1000005").fails(1, "there is no job");
    assert_eq!(cluster.submit("--hold -- true"), 1_000_005);

    cluster.dandori("purge 1").ok();
    cluster.dandori("show 2").fails(1, "there is no job");
}

#[test]
fn a_slurm_job_stays_one_through_a_rerun_and_a_restore() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let first = cluster.sbatch("--hold -J fit -a 4-5 -c1 -o %A_%a.%x --wrap env");
    let api = Caller::admin(&cluster);
    let second = api.post("/v1/jobs/1/rerun", &json!({"hold": true})).ok()["id"].as_u64().unwrap();
    assert_eq!((first, second), (1, 3));
    api.post("/v1/jobs/2/rerun", &json!({})).refuses(404, "no job 2");
    cluster.dandori("backup saved").ok();
    server.stop();

    let restored = Cluster::new();
    restored.dandori(&format!("restore {}", cluster.path("saved").display())).ok();
    let _up = restored.start_up("--cpus 2 --memory 4G");
    restored.dandori("release 3").ok();
    restored.await_state(3, "succeeded");
    assert_variables(&cluster, "3_4.fit", "JOB_ID=4 ARRAY_JOB_ID=3 JOB_NAME=fit CPUS_PER_TASK=1");
    assert_eq!(restored.job(2)["task"], 4);
}
