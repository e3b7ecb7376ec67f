//! Many short tasks in a few jobs.

use super::{Site, System, on_every_system, server};
use crate::support::{Cluster, eventually};

/// Checks that the tasks from 1 to `count` have each added their index to the file `runs` once.
#[track_caller]
fn assert_each_ran_once(cluster: &Cluster, count: u32) {
    let mut runs = Vec::from_iter(cluster.read("runs").lines().map(|line| line.parse::<u32>().unwrap()));
    runs.sort();
    assert_eq!(runs, Vec::from_iter(1..=count));
}

on_every_system!(a_sweep_takes_a_few_jobs_that_then_go);

fn a_sweep_takes_a_few_jobs_that_then_go(system: System) {
    let cluster = server();
    let mut site = Site::start(&cluster, system, "--cpus 8");
    let script =
        "echo $DANDORI_TASK | tee -a runs; [ $DANDORI_TASK != 60 ] || gate middle; [ $DANDORI_TASK != 7 ]";
    let id = cluster.submit_shell("--array 1-120", script);
    cluster.await_gate("middle");
    site.restart("");
    cluster.open("middle");
    let job = cluster.await_state(id, "failed");
    assert_eq!([&job["tasks"]["succeeded"], &job["tasks"]["failed"]], [119, 1]);
    assert_each_ran_once(&cluster, 120);
    assert_eq!(cluster.logs(format!("{id}_60")), "60\n");
    assert!(site.submissions() <= 12, "{} jobs", site.submissions());
    site.await_tidy(&site.home());
}

#[test]
fn pilots_that_wait_in_vain_are_cancelled_and_rejected_ones_give_way() {
    let cluster = server();
    let site = Site::start(&cluster, System::Pbs, "--cpus 8");
    cluster.submit("--hold --array 1-100 -- true");
    site.hold_new_jobs("");
    let id = cluster.submit("--array 1-100 -- true");
    let pilot = site.await_id(format!("{id}_1"));
    cluster.dandori(&format!("cancel {id}")).ok();
    site.await_tidy(&site.home());
    eventually("the pilot is cancelled", || site.has(&pilot), |has| !has);
    assert!(site.submissions() <= 4);
    site.release(&pilot);

    site.hook("qsub", "case $* in *pilot.dandori*) echo 'qsub: no pilots here' >&2; exit 1 ;; esac");
    let id = cluster.submit_shell("--array 1-9", "echo $DANDORI_TASK >>runs");
    cluster.await_state(id, "succeeded");
    assert_each_ran_once(&cluster, 9);
}

#[test]
fn the_task_of_a_cancelled_pilot_runs_again_and_a_pilot_leaves_a_dead_bridge() {
    let cluster = server();
    let mut site = Site::start(&cluster, System::Pbs, "--cpus 4 --pilots 1");
    let id = cluster.submit_shell("--array 1-20", "[ $DANDORI_TASK$DANDORI_ATTEMPT != 21 ] || gate never");
    cluster.await_gate("never");
    site.cancel("1.pbs");
    cluster.await_state(id, "succeeded");
    assert_eq!(cluster.job(format!("{id}_2"))["attempts"], 2);

    site.await_tidy(&site.home());
    let id = cluster.submit("--array 1-8 -- gate last");
    cluster.await_gate("last");
    site.kill();
    cluster.open("last");
    eventually("no job is left", || site.run("qselect", "").text(), String::is_empty);
    site.restart("");
    assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn one_queue_spreads_a_sweep_over_an_agent_slurm_and_grid_engine_and_outlives_a_bridge() {
    let cluster = server();
    cluster.start_agent("local", "--cpus 2 --memory 4G");
    let mut sites =
        [System::Slurm, System::GridEngine].map(|system| Site::start(&cluster, system, "--cpus 4"));
    let id = cluster.submit_shell("--array 1-200", "gate $DANDORI_NODE; echo $DANDORI_TASK | tee -a runs");
    ["local", "slurm", "gridengine"].into_iter().for_each(|node| cluster.await_gate(node));
    sites[0].kill();
    ["slurm", "gridengine"].into_iter().for_each(|node| cluster.open(node));
    eventually("the sweep is under way", || cluster.read("runs").lines().count(), |count| *count >= 30);
    sites.iter_mut().for_each(|site| site.restart(""));
    cluster.open("local");

    assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);
    assert_each_ran_once(&cluster, 200);
    for task in [1, 3, 7, 200] {
        assert_eq!(cluster.logs(format!("{id}_{task}")), format!("{task}\n"));
    }
    sites.iter().for_each(|site| site.await_tidy(&site.home()));
}
