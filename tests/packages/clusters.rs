use serde_json::json;

use super::with_channel;
use crate::support::{Cluster, Process, assert_contains, eventually};

fn two_nodes() -> (Cluster, Process, [Process; 2]) {
    let cluster = Cluster::new();
    let server = cluster.start_server("");
    let agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 2"));
    (cluster, server, agents)
}

#[test]
fn a_cluster_lends_its_nodes_to_its_own_jobs_alone_until_it_is_deleted() {
    let (cluster, mut server, _agents) = two_nodes();
    let made = cluster.json("cluster create sim --nodes 2");
    assert_eq!((&made["state"], made["hostfile"].as_str().unwrap().lines().count()), (&json!("ready"), 2));
    cluster.dandori("cluster create sim").fails(1, "have a cluster named sim");
    let outsider = cluster.submit("-- true");
    server.restart();
    crate::support::eventually("the server is back", || cluster.dandori("status"), |it| it.status.success());

    cluster
        .dandori("run --cluster sim --nodes 2 --cpus 2 -- sh -c 'sort $DANDORI_HOSTFILE'")
        .ok()
        .prints("a\nb");
    cluster.dandori("cluster exec sim --all --label -- echo here").ok().prints("a: here").prints("b: here");
    cluster.dandori("cluster exec sim -- sh -c 'exit 3'").exits(3);
    let tenant = cluster.submit_shell("--cluster sim --array 1-5", "gate inside");
    eventually("it has all four cores", || cluster.job(tenant), |job| job["tasks"]["running"] == 4);
    assert_eq!(cluster.job(outsider)["state"], "queued");
    assert_eq!(cluster.json("reservation list"), json!([]));

    cluster.dandori("cluster delete sim").ok();
    cluster.await_state(tenant, "cancelled");
    cluster.await_state(outsider, "succeeded");
    cluster.dandori("submit --cluster sim -- true").fails(1, "no cluster named sim");
    cluster.dandori("cluster exec sim -- true").fails(125, "no cluster named");
}

#[test]
fn a_cluster_ends_with_its_lifetime_and_counts_against_its_users_limits() {
    let (cluster, _server, _agents) = two_nodes();
    cluster.dandori("queue set default --max-user-cpus 2").ok();
    let first = cluster.json("cluster create")["job"].clone();
    cluster.dandori("run --cluster c1 --cpus 2 -- true").ok();
    let second = cluster.json("cluster create --time 2s --no-wait");
    assert_eq!((&second["name"], &second["state"]), (&json!("c2"), &json!("queued")));
    cluster.dandori("submit --cluster c2 -- true").fails(1, "not ready");
    cluster.dandori(&format!("cancel {first}")).ok();
    cluster.await_state(&second["job"], "succeeded");
    assert_eq!(cluster.json("cluster list"), json!([]));
}

#[test]
#[ignore = "needs micromamba and bubblewrap"]
fn its_commands_see_their_own_processes_and_cannot_change_the_environment() {
    let (cluster, _server, _agents) = with_channel(&["a"], "");
    assert_eq!(cluster.json("cluster create box --packages tool")["is_isolated"], true);
    cluster.dandori("cluster exec box -- sh -c 'tool > made; cat /proc/1/comm'").ok().prints("bwrap");
    assert_contains(&cluster.read("made"), "tool 2 ");
    cluster.dandori("run --cluster box -- sh -c 'touch $CONDA_PREFIX/x'").fails(1, "Read-only");

    let job = cluster.submit_shell("--cluster box", "trap 'echo spared; exit' TERM; gate inside");
    cluster.await_gate("inside");
    cluster.dandori(&format!("cancel {job}")).ok();
    cluster.await_state(job, "cancelled");
    assert_contains(&cluster.logs(job), "spared");
}

#[test]
#[ignore = "needs micromamba, bubblewrap, uftrace and MPI"]
fn two_nodes_run_mpi_in_a_new_environment_and_the_fault_of_one_rank_is_named() {
    let (cluster, _server, _agents) = with_channel(&["a", "b"], "");
    cluster.dandori("cluster create sim --nodes 2 --packages tool").ok();
    let builds = cluster.json("images")["builds"].clone();
    assert_eq!([&builds[0]["installed"], &builds[1]["installed"]], [2, 2]);
    cluster.dandori("cluster exec sim -- mpirun.mpich tool").ok().prints("tool 2 ");

    cluster.write("heat.c", include_str!("../../benches/faults/heat.c"));
    // The other ranks get to where they wait for it. Caught at three different places, they would tie with it.
    let late = "#include <mpi.h>\n#include <unistd.h>\n#define MPI_Abort(all, code) (sleep(2), MPI_Abort(all, code))\n";
    // The sandboxes share no memory, so MPICH talks by TCP. There 4.0 can hang in MPI_Finalize, with one rank waiting
    // to disconnect from others that have stopped listening (pmodels/mpich#6596).
    let abrupt = "void *ucp_disconnect_nb(void *endpoint) { return 0; }\n";
    cluster.write("late.h", format!("{late}{abrupt}"));
    let flags = "--env OMPI_ALLOW_RUN_AS_ROOT=1 --env OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 --env OMPI_MCA_mpi_yield_when_idle=1";
    for kind in ["openmpi", "mpich"] {
        let run = |fault: u32, state| {
            cluster
                .shell(&format!("mpicc.{kind} -O0 -include late.h -DFAULT={fault} -o {kind} heat.c -lm"))
                .ok();
            let job = cluster.submit(&format!(
                "--cluster sim --nodes 2 --cpus 2 --trace {flags} -- mpirun.{kind} ./{kind}"
            ));
            cluster.await_state(job, state);
            job
        };
        run(0, "succeeded");
        let diagnosis = cluster.json(&format!("diagnose {}", run(3, "failed")));
        let top = &diagnosis["suspects"].as_array().unwrap()[..3];
        let found = top.iter().find(|it| it["path"].as_array().unwrap().contains(&json!("allocate")));
        assert!(found.is_some_and(|it| it["rank"].is_u64() && it["node"].is_string()), "{diagnosis:#}");
    }
}
