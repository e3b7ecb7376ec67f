//! Real Open MPI and MPICH. `tests/rigs/with-mpi` runs these.

use super::batch;
use crate::support::{Cluster, assert_contains};

/// Open MPI refuses root, and its ranks would spin on cores that other ranks need.
const FOR_THIS_MACHINE: &str =
    "export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_mpi_yield_when_idle=1";

/// Runs lines that each start the sample, and checks that each made one world of so many ranks and nodes.
#[track_caller]
fn check(cluster: &Cluster, flags: &str, cases: &[(&str, usize, usize)]) {
    let lines: String = cases.iter().map(|(line, ..)| format!("{line}; echo status $?\n")).collect();
    let log = batch(cluster, flags, &format!("{FOR_THIS_MACHINE}\n{lines}"));
    let outputs: Vec<_> = log.split_terminator("status 0\n").collect();
    assert_eq!(outputs.len(), cases.len(), "{log}");
    for (&(line, ranks, nodes), output) in cases.iter().zip(outputs) {
        let used = [" on a ", " on b "].iter().filter(|node| output.contains(*node)).count();
        let is_one_world = output.ends_with(&format!("sum {}\n", (0..ranks).sum::<usize>()));
        assert!(is_one_world && output.lines().count() == ranks + 1 && used == nodes, "{line}: {output}");
    }
}

fn cluster(kind: &str) -> (Cluster, [crate::support::Process; 3]) {
    assert!(std::env::var_os("RIG_MPI").is_some(), "run this through tests/rigs/with-mpi");
    let (cluster, daemons) = super::two_nodes();
    cluster.write("ranks.c", include_str!("../../samples/ranks.c"));
    cluster.shell(&format!("mpicc.{kind} -o app ranks.c")).ok();
    (cluster, daemons)
}

fn both_launchers_make_one_world(cluster: &Cluster, kind: &str) {
    let mpirun = format!("mpirun.{kind} ./app");
    let cases = [
        ("srun ./app", 4, 2),
        ("srun -n3 -m cyclic --mpi=pmi2 app", 3, 2),
        ("srun -n1 ./app", 1, 1),
        (&mpirun, 4, 2),
    ];
    check(cluster, "-N2 -n4", &cases);
    check(cluster, "-c2", &[("srun -n2 ./app", 2, 1), (&format!("mpirun.{kind} -n 1 ./app"), 1, 1)]);
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn mpich_ranks_are_one_world_and_do_not_wait_for_a_dead_one() {
    let (cluster, _daemons) = cluster("mpich");
    both_launchers_make_one_world(&cluster, "mpich");
    let script = "srun sh -c '[ $SLURM_PROCID = 1 ] || exec ./app'; echo status $?; srun ./app /no/such; echo status $?";
    let log = batch(&cluster, "-N2", script);
    assert_contains(&log, "task 1 ended without MPI_Finalize");
    assert_contains(&log, "status 143");
    assert_contains(&log, "called MPI_Abort");
    assert!(log.ends_with("status 2\n"), "{log}");
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn open_mpi_ranks_are_one_world_or_fail_aloud() {
    let (cluster, _daemons) = cluster("openmpi");
    both_launchers_make_one_world(&cluster, "openmpi");
    check(&cluster, "-N2", &[("srun --mpi=pmix sh -c ./app", 2, 2)]);
    let log = batch(&cluster, "-n2", "srun sh -c ./app; echo status $?");
    assert!(!log.contains("sum") && log.ends_with("status 1\n"), "{log}");
}
