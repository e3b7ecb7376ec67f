use super::{finish, sorted, start, two_nodes};
use crate::support::{Cluster, Signal, assert_contains, eventually, is_alive, signal};

/// Notes the signals that it gets. The shell of a gate would die of them.
const TASK: &str = r#"
    for name in USR1 USR2 TERM; do trap "echo $SLURM_PROCID $name >>heard" $name; done
    echo $$ >pid$SLURM_PROCID
    until [ -e end ]; do sleep 0.05; done 2>/dev/null
    exit 7"#;

#[track_caller]
fn await_pid(cluster: &Cluster, file: &str) -> u32 {
    eventually(file, || cluster.read(file).trim().parse().ok(), Option::is_some).unwrap()
}

#[test]
fn each_signal_reaches_every_task_once_and_srun_goes_on() {
    let (cluster, _daemons) = two_nodes();
    cluster.write("task.sh", TASK);
    let job =
        start(&cluster, "-N2", "trap '' TERM; srun sh task.sh & echo $! >srun; wait $!; echo status $?");
    let [srun, ..] = ["srun", "pid0", "pid1"].map(|file| await_pid(&cluster, file));
    let await_lines =
        |count| eventually("tasks hear", || cluster.read("heard"), |it| it.lines().count() >= count);
    signal(srun, Signal::USR1);
    await_lines(2);
    cluster.dandori(&format!("cancel {job}")).ok();
    await_lines(4);
    // It follows any second TERM.
    signal(srun, Signal::USR2);
    await_lines(6);
    cluster.open("end");
    assert_contains(&finish(&cluster, job), "Exited with exit code 7\nstatus 7");
    assert_eq!(sorted(&cluster.read("heard")), ["0 TERM", "0 USR1", "0 USR2", "1 TERM", "1 USR1", "1 USR2"]);
}

#[test]
fn tasks_and_their_children_end_with_a_killed_srun_and_free_their_cores() {
    let (cluster, _daemons) = two_nodes();
    let task = "setsid sleep 600 & echo $! >pid$SLURM_PROCID; wait";
    let script = format!("srun sh -c '{task}' & echo $! >srun; gate dead; srun -I0 echo again");
    let job = start(&cluster, "-N2", &script);
    let [srun, tasks @ ..] = ["srun", "pid0", "pid1"].map(|file| await_pid(&cluster, file));
    signal(srun, Signal::KILL);
    eventually("no task is left", || tasks.map(is_alive), |alive| !alive.contains(&true));
    cluster.open("dead");
    assert_eq!(finish(&cluster, job), "again\nagain\n");
}
