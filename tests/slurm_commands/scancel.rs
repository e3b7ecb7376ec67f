//! `scancel`.

use super::Slurm;
use crate::support::{Cluster, eventually};

#[test]
fn jobs_are_cancelled_by_id_and_by_filter() {
    let cluster = Cluster::up(1);
    let array = cluster.sbatch("-a 0-9 --wrap 'gate go'");
    cluster.await_gate("go");
    let quiet =
        cluster.slurm(&format!("scancel {array}_1 '{array}_[2-3]' {} 999 --clusters=all", array + 5)).ok();
    assert_eq!(quiet.text() + &quiet.stderr, "");
    assert_eq!(cluster.job(array)["tasks"]["cancelled"], 4);
    assert_eq!(cluster.job(format!("{array}_4"))["state"], "cancelled");

    cluster.shell("dandori queue set long && dandori project set lab").ok();
    let filters = ["-J named", "-p long", "-A lab", "-q high"];
    let held = filters.map(|option| cluster.sbatch(&format!("-H {option} --wrap true")));
    for (filter, id) in ["-n named", "-p long", "-A lab", "-q high"].into_iter().zip(held) {
        assert_eq!(cluster.job(id)["state"], "held");
        cluster.slurm(&format!("scancel {filter}")).ok();
        assert_eq!(cluster.job(id)["state"], "cancelled");
    }
    cluster.slurm(&format!("echo n | scancel -i {array}")).ok().prints("[y/n]");
    cluster.slurm("scancel -t PENDING -u $(id -un)").ok();
    let tasks = &cluster.job(array)["tasks"];
    assert!(tasks["running"] == 1 && tasks["cancelled"] == 9, "{tasks}");

    let token = cluster.dandori("user add bo").ok().text();
    cluster.slurm(&format!("DANDORI_TOKEN={} scancel {array}", token.trim())).fails(1, "belongs to");
    cluster.slurm("scancel").fails(1, "No job identification provided");
    cluster.slurm("scancel -u nobody-at-all").fails(1, "Invalid user name");
    cluster.slurm(&format!("scancel {array}.0")).fails(1, "is a step");
    assert_eq!(cluster.job(array)["state"], "running");
    cluster.slurm("scancel --me").ok();
    cluster.await_state(array, "cancelled");
    cluster.slurm(&format!("scancel {array}")).ok();
    cluster.slurm(&format!("scancel -s USR1 {array}")).fails(1, "Invalid job id specified");
}

#[test]
fn a_signal_reaches_the_shell_only_when_asked() {
    let cluster = Cluster::up(1);
    let script = "for s in USR1 USR2 HUP; do trap \"echo $s >> got\" $s; done; : > ready; while :; do sleep 0.05; done";
    let id = cluster.sbatch(&format!("--wrap '{script}'"));
    cluster.await_file("ready");
    cluster.slurm(&format!("scancel {id} --signal USR1 && scancel -b -s SIGUSR2 {id}")).ok();
    eventually("the shell has it", || cluster.read("got"), |got| got == "USR2\n");
    cluster.slurm("scancel -f -s 1 --me").ok();
    eventually("the shell has it", || cluster.read("got"), |got| got == "USR2\nHUP\n");
    cluster.slurm(&format!("scancel -s KILL {id}")).ok();
    cluster.await_state(id, "cancelled");
}
