use super::{Slurm, sorted, start, two_nodes};
use crate::support::{Signal, eventually};

#[test]
fn outside_a_job_it_submits_one_and_ends_as_its_tasks_did() {
    let (cluster, _daemons) = two_nodes();
    let both = cluster.slurm("echo in | srun -n4 -l sh -c 'echo $(cat) $SLURM_NODEID; exit $SLURM_PROCID'");
    let both = both.fails(3, "task 3: Exited with exit code 3");
    assert_eq!(sorted(&both.text()), ["0: in 0", "1: in 0", "2: in 1", "3: in 1"]);
    assert_eq!(cluster.job(1)["name"], "sh");
    assert_eq!(cluster.slurm("srun -n2 -o out.%t echo to file").ok().text(), "");
    assert_eq!(cluster.read("out.1"), "to file\n");
    cluster.slurm("srun -p none true").fails(1, "Unable to allocate resources: Invalid partition");

    let job = start(&cluster, "-N2 --exclusive", "gate full");
    cluster.await_gate("full");
    let inside =
        format!("mkdir sub; cd sub; MINE=1 srun --jobid {job} sh -c 'echo $SLURM_JOB_ID $MINE ${{PWD##*/}}'");
    assert_eq!(cluster.slurm(&inside).ok().text(), format!("{job} 1 sub\n").repeat(2));
    cluster.slurm("srun --jobid 99 true").fails(1, "Unable to confirm allocation for job 99");
    cluster.slurm("srun -I0 true").fails(1, "Requested nodes are busy");

    let [mut dropped, mut kept] = [5, 6].map(|id| {
        let srun = cluster.spawn_slurm("exec srun echo at last");
        let queued = format!("srun: job {id} queued and waiting for resources\n");
        eventually("it waits", || srun.stderr(), |told| *told == queued);
        srun
    });
    dropped.signal(Signal::INT);
    dropped.finish().exits(130);
    assert_eq!(cluster.job(5)["state"], "cancelled");
    cluster.open("full");
    kept.finish().ok().says("srun: job 6 has been allocated resources").prints("at last");
}
