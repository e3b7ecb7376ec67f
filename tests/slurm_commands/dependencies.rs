//! The kinds of dependency that Slurm has.

use super::Slurm;
use crate::support::{Cluster, assert_contains};

const SIZE: &str = "--cpus 8 --memory 4G";

fn after(cluster: &Cluster, dependency: &str) -> u64 {
    cluster.sbatch(&format!("-o /dev/null -d '{dependency}' --wrap true"))
}

#[track_caller]
fn assert_waits(cluster: &Cluster, id: u64, reason: &str) {
    assert_contains(
        cluster.job(id)["reason"].as_str().unwrap_or_default(),
        &format!("It waits for {reason}"),
    );
}

#[track_caller]
fn await_broken(cluster: &Cluster, id: u64, reason: &str) {
    let job = cluster.await_state(id, "failed");
    assert_eq!(job["cause"], "dependency");
    assert_contains(job["reason"].as_str().unwrap(), reason);
}

#[test]
fn a_job_waits_for_a_start_a_failure_or_one_of_several() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up(SIZE);
    assert_eq!(cluster.submit_shell("--hold", "gate bad; false"), 1);
    assert_eq!(cluster.submit("--hold -- gate good"), 2);
    assert_eq!(cluster.submit("--hold -- true"), 3);
    let [on_start, on_failure, in_vain, on_either] =
        ["after:1", "afternotok:1", "afternotok:2", "afterok:1?afterok:2?afterok:3"]
            .map(|it| after(&cluster, it));
    let on_neither = after(&cluster, "afterok:1?afternotok:2");
    let met = cluster.sbatch("--hold -o /dev/null -d 'afterany:1?afterany:3' --wrap true");
    assert_waits(&cluster, on_start, "job 1 to start");

    cluster.dandori("release 1 2").ok();
    cluster.await_state(on_start, "succeeded");
    cluster.await_state(after(&cluster, "after:1"), "succeeded");
    assert_waits(&cluster, on_failure, "job 1 to end");
    cluster.open("bad");
    cluster.await_state(on_failure, "succeeded");

    up.restart_with(|| cluster.start_up(SIZE));
    cluster.dandori(&format!("release {met}")).ok();
    cluster.await_state(met, "succeeded");
    assert_waits(&cluster, on_either, "job 2 and 1 other");
    assert_waits(&cluster, on_neither, "job 2 to end");
    cluster.open("good");
    cluster.await_state(on_either, "succeeded");
    await_broken(&cluster, in_vain, "job 2 to fail, and that succeeded");
    await_broken(&cluster, on_neither, "job 2 to fail");

    // The same, of jobs that have ended already.
    cluster.await_state(after(&cluster, "afterok:1?afterok:3?afterok:2"), "succeeded");
    assert_waits(&cluster, after(&cluster, "afterok:1?afterok:3"), "job 3 to end");
    await_broken(&cluster, after(&cluster, "afterok:1?afternotok:2"), "job 1 to succeed");
}

#[test]
fn a_job_waits_for_single_tasks() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up(SIZE);
    cluster.sbatch("-a 1-4%1 --wrap 'gate at$SLURM_ARRAY_TASK_ID; [ $SLURM_ARRAY_TASK_ID = 1 ]'");
    let [by_raw_id, on_second, on_its_start, on_last, on_all_starts] =
        ["afterok:2", "afterok:1_2", "after:1_2", "afterok:1_4", "after:1"].map(|it| after(&cluster, it));
    cluster.slurm("sbatch -d afterok:1_5 --wrap true").fails(1, "no job 1_5");
    cluster.await_gate("at1");
    up.restart_with(|| cluster.start_up(SIZE));
    assert_waits(&cluster, by_raw_id, "job 1");
    assert_waits(&cluster, on_its_start, "job 1");

    cluster.open("at1");
    cluster.await_state(by_raw_id, "succeeded");
    cluster.await_state(on_its_start, "succeeded");
    cluster.open("at2");
    await_broken(&cluster, on_second, "job 1_2 to succeed, and that failed");
    cluster.await_state(after(&cluster, "afterok:1_1,afternotok:1_2"), "succeeded");
    assert_waits(&cluster, on_all_starts, "job 1 to start");
    cluster.dandori("cancel 1").ok();
    await_broken(&cluster, on_last, "job 1_4 to succeed, and that was cancelled");
    cluster.await_state(on_all_starts, "succeeded");
}

#[test]
fn a_singleton_waits_for_every_earlier_job_of_its_name() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up(SIZE);
    let singleton = |name, command| cluster.sbatch(&format!("-J {name} -d singleton --wrap '{command}'"));
    let [first, second, third] = ["gate first", "true", "true"].map(|command| singleton("chain", command));
    cluster.await_state(singleton("other", "true"), "succeeded");
    cluster.await_gate("first");
    cluster.dandori(&format!("cancel {second}")).ok();
    up.restart_with(|| cluster.start_up(SIZE));
    assert_waits(&cluster, third, &format!("job {first} to end"));
    cluster.open("first");
    cluster.await_state(third, "succeeded");
}
