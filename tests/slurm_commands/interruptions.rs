//! Signalling and requeueing jobs.

use serde_json::{Value, json};

use super::Slurm;
use crate::api::Caller;
use crate::support::{Cluster, assert_contains, eventually};

/// `listen NAME [COMMAND...]` starts the command, and notes each signal that it gets itself in the file NAME.
const LISTEN: &str = r#"name=$1; shift
for signal in HUP USR1 USR2; do trap "echo $signal >> $name" $signal; done
[ $# = 0 ] || "$@" &
: > "$name.reached"
until [ -e end ]; do sleep 0.05; done"#;

#[track_caller]
fn await_signals(cluster: &Cluster, name: &str, wanted: &str) {
    let heard = || Vec::from_iter(cluster.read(name).split_whitespace()).join(" ");
    eventually(&format!("{name} has had {wanted}"), heard, |heard| heard == wanted);
}

fn ends(job: &Value) -> Vec<&str> {
    job["history"].as_array().unwrap().iter().map(|attempt| attempt["state"].as_str().unwrap()).collect()
}

#[test]
fn a_signal_reaches_its_audience_once_on_every_node() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let mut agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 2 --memory 4G"));
    cluster.write("listen", LISTEN);
    let id = cluster.submit("--nodes 2 -- sh listen program sh listen child");
    cluster.await_gate("child");
    let _step = cluster.spawn(&format!("exec --job {id} --node b -- sh listen far"));
    cluster.await_gate("far");

    cluster.dandori(&format!("signal HUP {id} --to program")).ok().prints("Signalled job 1");
    await_signals(&cluster, "program", "HUP");
    cluster.dandori(&format!("signal sigusr1 {id}")).ok();
    for (name, wanted) in [("program", "HUP USR1"), ("child", "USR1"), ("far", "USR1")] {
        await_signals(&cluster, name, wanted);
    }

    // A new agent may be sent the earlier signals again, and gets the one that came while there was none.
    agents[0].kill();
    cluster.await_node("a", "offline");
    cluster.dandori(&format!("signal 12 {id}")).ok().says("node a is offline");
    agents[0] = cluster.start_agent("a", "--cpus 2 --memory 4G");
    for (name, wanted) in [("program", "HUP USR1 USR2"), ("child", "USR1 USR2"), ("far", "USR1 USR2")] {
        await_signals(&cluster, name, wanted);
    }
    cluster.open("end");
    assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);

    cluster.dandori(&format!("signal USR1 {id}")).fails(1, "has already ended");
    cluster.dandori(&format!("signal USR1 {}", cluster.submit("--hold -- true"))).fails(1, "is not running");
    cluster.dandori("signal WAKE 1").fails(2, "is not a signal");
    let request = json!({"select": {}, "action": {"signal": {"signal": 0}}});
    Caller::admin(&cluster).post("/v1/actions", &request).refuses(422, "from 1 to 64");
}

#[test]
fn a_batch_script_is_signalled_only_if_that_is_asked_for() {
    let cluster = Cluster::up(2);
    cluster.write("listen", LISTEN);
    let id = cluster.sbatch("-t 60 --signal=B:USR1@600 --wrap 'exec sh listen script sh listen child'");
    cluster.await_gate("child");
    cluster.dandori(&format!("signal HUP {id}")).ok();
    cluster.dandori(&format!("update {id} --time 10m1ms")).ok();
    await_signals(&cluster, "script", "USR1");
    cluster.dandori(&format!("signal USR2 {id} --to all")).ok();
    await_signals(&cluster, "script", "USR1 USR2");
    await_signals(&cluster, "child", "USR2");
}

#[test]
fn the_tasks_of_srun_get_warnings_and_signals_once_on_every_node() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let _agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 1 --memory 4G"));
    cluster.write("listen", LISTEN);
    cluster.write("job.sh", "#!/bin/sh\nexec sh listen script srun sh -c 'exec sh listen task$SLURM_PROCID'");
    let id = cluster.sbatch("-N2 -t 60 --signal=USR2@600 job.sh");
    let tasks = ["task0", "task1"];
    tasks.into_iter().for_each(|task| cluster.await_gate(task));
    for (line, wanted) in [
        (format!("signal USR1 {id}"), "USR1"),
        (format!("signal HUP {id} --to all"), "USR1 HUP"),
        (format!("update {id} --time 10m1ms"), "USR1 HUP USR2"),
    ] {
        cluster.dandori(&line).ok();
        tasks.into_iter().for_each(|task| await_signals(&cluster, task, wanted));
    }
    await_signals(&cluster, "script", "HUP");
}

#[test]
fn a_job_that_requeues_itself_runs_again_and_never_fails() {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"300ms\"");
    let _up = cluster.start_up("--cpus 3 --memory 4G");
    // It exits at once, or with success, or holds out until it is killed.
    let script = "#!/bin/sh\ntrap '' TERM\n[ $SLURM_RESTART_COUNT ] && exit\n\
        dandori requeue $SLURM_JOB_ID\ncase $SLURM_ARRAY_TASK_ID in 1) exit 255;; 2) exit 0;; esac\ngate never";
    cluster.write("job.sh", script);
    let id = cluster.sbatch("-a 1-3%1 job.sh");
    let dependent = cluster.submit(&format!("--after {id} -- true"));
    cluster.await_state(dependent, "succeeded");
    for task in 1..=3 {
        let task = cluster.job(format!("{id}_{task}"));
        assert_eq!(ends(&task), ["cancelled", "succeeded"], "{task:#}");
        assert_eq!(task["history"][0]["reason"], "It was requeued.");
    }
}

#[test]
fn a_requeue_costs_no_retry_and_may_hold() {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"10m\"");
    let _up = cluster.start_up("--cpus 2 --memory 4G");
    let id = cluster.submit_shell("--retries 1", "gate at$DANDORI_ATTEMPT; [ $DANDORI_ATTEMPT -ge 3 ]");
    cluster.await_gate("at1");
    cluster.dandori(&format!("requeue {id} --hold")).ok().prints("Requeued job 1");
    cluster.await_state(id, "held");
    cluster.dandori(&format!("requeue {id}")).fails(1, "has not started");
    ["at2", "at3", "at4"].into_iter().for_each(|gate| cluster.open(gate));
    cluster.dandori(&format!("release {id}")).ok();
    assert_eq!(ends(&cluster.await_state(id, "succeeded")), ["cancelled", "failed", "succeeded"]);
    cluster.dandori(&format!("requeue {id} --hold")).ok();
    assert_eq!(cluster.job(id)["state"], "held");
    cluster.dandori(&format!("release {id}")).ok();
    assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 4);

    // Of an array, one task has ended, one runs and one waits.
    let script = "[ $DANDORI_TASK$DANDORI_ATTEMPT != 21 ] || gate second";
    let array = cluster.submit_shell("--array 1-3%1", script);
    cluster.await_gate("second");
    cluster.dandori(&format!("requeue {array}")).ok();
    cluster.await_state(array, "succeeded");
    assert_eq!([1, 2, 3].map(|task| cluster.job(format!("{array}_{task}"))["attempts"].clone()), [2, 2, 1]);

    let once = cluster.submit("--no-requeue -- gate once");
    cluster.await_gate("once");
    cluster.dandori(&format!("requeue {once}")).fails(1, "--no-requeue");

    let stubborn = cluster.submit_shell("", "trap '' TERM; gate stubborn");
    cluster.await_gate("stubborn");
    cluster.dandori(&format!("requeue {stubborn}")).ok();
    assert_contains(cluster.job(stubborn)["reason"].as_str().unwrap(), "to be queued again");
    cluster.dandori(&format!("cancel --no-wait {stubborn}")).ok();
    cluster.open("stubborn");
    cluster.dandori(&format!("wait {stubborn}"));
    assert_eq!(cluster.job(stubborn)["attempts"], 1);
}
