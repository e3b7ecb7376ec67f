//! An unchanged `mpirun`, of real Open MPI and MPICH. `tests/rigs/with-mpi` runs these.

use std::collections::BTreeSet;
use std::fs;

use crate::support::{Cluster, Process, Signal, eventually, is_alive, signal};

/// As Debian names them.
const KINDS: [&str; 2] = ["openmpi", "mpich"];
/// Open MPI refuses root, and its ranks would spin on cores that other ranks need.
const FOR_THIS_MACHINE: &str = "--env OMPI_ALLOW_RUN_AS_ROOT=1 --env OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 --env OMPI_MCA_mpi_yield_when_idle=1";

/// A line of `samples/ranks.c`.
#[derive(Debug)]
struct Rank {
    node: String,
    cores: BTreeSet<u32>,
    threads: String,
    folder: String,
}

#[track_caller]
fn ranks(output: &str) -> Vec<Rank> {
    let rank = |line: &str| match line.split(' ').collect::<Vec<_>>()[..] {
        ["rank", _, "of", _, "on", node, "cores", cores, "threads", threads, "in", folder] => Some(Rank {
            node: node.into(),
            cores: cores.split(',').map(|core| core.parse().unwrap()).collect(),
            threads: threads.into(),
            folder: folder.into(),
        }),
        _ => None,
    };
    let ranks: Vec<_> = output.lines().filter_map(rank).collect();
    assert!(output.contains(&format!("sum {}\n", (0..ranks.len()).sum::<usize>())), "{output}");
    ranks
}

fn nodes(ranks: &[Rank]) -> Vec<&str> {
    let mut nodes: Vec<_> = ranks.iter().map(|rank| &*rank.node).collect();
    nodes.sort_unstable();
    nodes
}

/// With a server, and the sample built as `./openmpi` and `./mpich`.
fn cluster(server_flags: &str) -> (Cluster, Process) {
    assert!(std::env::var_os("RIG_MPI").is_some(), "run this through tests/rigs/with-mpi");
    let cluster = Cluster::new();
    cluster.write("ranks.c", include_str!("samples/ranks.c"));
    for kind in KINDS {
        cluster.shell(&format!("mpicc.{kind} -o {kind} ranks.c")).ok();
    }
    let server = cluster.start_server(server_flags);
    (cluster, server)
}

#[track_caller]
fn run(cluster: &Cluster, flags: &str, command: &str) -> Vec<Rank> {
    ranks(&cluster.dandori(&format!("run {FOR_THIS_MACHINE} {flags} -- {command}")).ok().text())
}

/// An agent with mounts and a host name of its own, which `setup` may change.
fn start_apart(cluster: &Cluster, name: &str, setup: &str) -> Process {
    let (home, token) = (cluster.agent_home(name), cluster.dandori("node token").ok().text());
    let agent = format!("dandori agent --name {name} --cpus 2 --join {}", token.trim());
    let script = format!("{setup} && DANDORI_HOME={} exec {agent}", home.display());
    let agent = cluster.spawn_shell(&format!("exec unshare --mount --uts sh -c '{script}'"));
    cluster.await_node(name, "up");
    agent
}

/// Returns the job and the process ids of its four ranks, which wait for the file `gate`.
fn start_waiting(cluster: &Cluster, kind: &str, gate: &str) -> (u64, Vec<u32>) {
    let flags = "--nodes 2 --cpus 2 --no-requeue";
    let job = cluster.submit(&format!("{FOR_THIS_MACHINE} {flags} -- mpirun.{kind} ./{kind} {gate}"));
    let look = || (0..4).map(|rank| cluster.read(&format!("{gate}.{rank}")).trim().parse().ok()).collect();
    (job, eventually("all ranks run", look, Option::is_some).unwrap())
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn mpirun_fills_every_node_whatever_the_nodes_are_called() {
    let (cluster, _server) = cluster("");
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let mut names = ["10.a", "localhost", "n-1", &host];
    names.sort_unstable();
    let _agents = names.map(|name| cluster.start_agent(name, "--cpus 4"));
    let twice: Vec<_> = names.iter().flat_map(|&name| [name; 2]).collect();
    for kind in KINDS {
        let all = run(&cluster, "--nodes 4 --cpus 4 --ranks-per-node 2", &format!("mpirun.{kind} ./{kind}"));
        assert_eq!(nodes(&all), twice, "{kind}");
        assert!(all.iter().all(|rank| rank.threads == "2"), "{all:?}");
        assert_eq!(run(&cluster, "--nodes 2 --cpus 2", &format!("mpiexec.{kind} -n 3 ./{kind}")).len(), 3);
        assert_eq!(run(&cluster, "--ranks-per-node 2", &format!("mpirun.{kind} ./{kind}")).len(), 2);
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn ranks_get_the_scripts_variables_and_input_and_their_own_nodes_gpus() {
    let (cluster, _server) = cluster("");
    let _agents =
        [("a", 3), ("b", 5)].map(|(name, gpu)| cluster.start_agent(name, &format!("--gpu-devices {gpu}")));
    cluster.write(
        "rank.sh",
        "echo $DANDORI_NODE $CUDA_VISIBLE_DEVICES $LOADED; [ $DANDORI_PLACE != 0 ] || head -n 1",
    );
    for kind in KINDS {
        let script = format!("export LOADED=yes; echo typed | mpirun.{kind} sh rank.sh");
        let output = cluster
            .dandori(&format!("run {FOR_THIS_MACHINE} --nodes 2 --gpus 1 -- sh -c '{script}'"))
            .ok()
            .text();
        assert_eq!(BTreeSet::from_iter(output.lines()), ["a 3 yes", "b 5 yes", "typed"].into(), "{kind}");
    }
}

/// https://github.com/It4innovations/hyperqueue/issues/1038
#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn ranks_land_evenly_and_are_bound_only_where_no_other_job_can_be() {
    let (cluster, _server) = cluster("");
    let all_cores = ranks(&cluster.shell("./mpich").ok().text()).remove(0).cores;
    let whole = all_cores.len();
    let _shared = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 8 --label use=shared"));
    let _whole =
        ["c", "d"].map(|name| cluster.start_agent(name, &format!("--cpus {whole} --label use=whole")));
    for kind in KINDS {
        let mpirun = format!("mpirun.{kind} ./{kind}");
        let four = run(&cluster, "--on use=shared --nodes 2 --cpus 4", &mpirun);
        assert_eq!(nodes(&four), ["a", "a", "a", "a", "b", "b", "b", "b"], "{kind}");
        // Left to itself, Open MPI binds the two ranks of every such job to the first two cores.
        let two = run(&cluster, "--on use=shared --nodes 1 --cpus 2", &mpirun);
        assert!(four.iter().chain(&two).all(|rank| rank.cores == all_cores), "{kind}: {four:?} {two:?}");

        let bound = run(&cluster, &format!("--on use=whole --nodes 2 --cpus {whole}"), &mpirun);
        for node in ["c", "d"] {
            let here: Vec<_> = bound.iter().filter(|rank| rank.node == node).collect();
            assert_eq!(BTreeSet::from_iter(here.iter().flat_map(|rank| rank.cores.clone())), all_cores);
            // A core with several threads has as many ranks.
            let sharers =
                |rank: &Rank| here.iter().filter(|other| !other.cores.is_disjoint(&rank.cores)).count();
            assert!(here.iter().all(|rank| sharers(rank) == rank.cores.len()), "{kind}: {here:?}");
            let siblings =
                fs::read_to_string("/sys/devices/system/cpu/cpu0/topology/thread_siblings_list").unwrap();
            assert!(
                siblings.trim() != "0" || here.iter().all(|rank| rank.cores.len() == 1),
                "{kind}: {here:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn a_staged_job_runs_in_each_nodes_own_folder() {
    let (cluster, _server) = cluster("");
    let alone = |name| format!("mount -t tmpfs tmpfs /var/tmp && unset TMPDIR && hostname unknown-{name}");
    let _agents = ["a", "b"].map(|name| start_apart(&cluster, name, &alone(name)));
    for kind in KINDS {
        let all =
            run(&cluster, &format!("--nodes 2 --cpus 2 --input {kind}"), &format!("mpirun.{kind} ./{kind}"));
        assert_eq!(nodes(&all), ["a", "a", "b", "b"], "{kind}");
        assert_eq!(BTreeSet::from_iter(all.iter().map(|rank| &rank.folder)).len(), 2, "{all:?}");
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn a_job_outlasts_its_server_and_its_agents() {
    let (cluster, mut server) = cluster("");
    let mut agents = ["a", "b"].map(|name| (name, cluster.start_agent(name, "--cpus 4")));
    let jobs = KINDS.map(|kind| start_waiting(&cluster, kind, &format!("{kind}-gate")).0);
    server.restart_with(|| cluster.start_server(""));
    for (name, agent) in &mut agents {
        agent.restart_with(|| cluster.start_agent(name, "--cpus 4"));
    }
    for (kind, job) in KINDS.into_iter().zip(jobs) {
        cluster.open(&format!("{kind}-gate"));
        assert_eq!(cluster.await_state(job, "succeeded")["attempts"], 1);
        assert_eq!(nodes(&ranks(&cluster.logs(job))), ["a", "a", "b", "b"]);
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn every_rank_ends_when_one_node_dies_and_the_job_is_no_success() {
    for kind in KINDS {
        let (cluster, _server) = cluster("--node-timeout 5s");
        let _agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 2"));
        let (job, pids) = start_waiting(&cluster, kind, "never");
        let last = cluster.job(job)["nodes"][1].as_str().unwrap().to_owned();
        let marks = [format!("DANDORI_NODE={last}\0"), cluster.agent_home(&last).display().to_string()];
        let is_of_node = |pid: &u32| {
            let texts = ["environ", "cmdline"]
                .map(|file| fs::read(format!("/proc/{pid}/{file}")).unwrap_or_default());
            texts.iter().any(|text| marks.iter().any(|mark| String::from_utf8_lossy(text).contains(mark)))
        };
        let doomed: Vec<_> = cluster.processes().into_iter().filter(is_of_node).collect();
        assert_eq!(pids.iter().filter(|pid| doomed.contains(pid)).count(), 2, "{kind}");
        // All are stopped first, so that none sees another die, as in a power cut.
        for blow in [Signal::STOP, Signal::KILL] {
            doomed.iter().for_each(|&pid| signal(pid, blow));
        }
        cluster.await_state(job, "failed");
        eventually("no rank is left", || pids.iter().any(|&pid| is_alive(pid)), |any| !any);
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn a_cancel_ends_every_rank_and_a_far_ranks_work_is_counted() {
    let (cluster, _server) = cluster("");
    let _agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 2"));
    cluster.write("burn.sh", "[ $DANDORI_PLACE = 0 ] || sh -c 'ulimit -t 2; while :; do :; done'; true");
    for kind in KINDS {
        let (job, pids) = start_waiting(&cluster, kind, &format!("{kind}-never"));
        cluster.dandori(&format!("cancel {job}")).ok();
        cluster.await_state(job, "cancelled");
        assert!(!pids.into_iter().any(is_alive), "{kind}");

        let job = cluster.submit(&format!("{FOR_THIS_MACHINE} --nodes 2 -- mpirun.{kind} sh burn.sh"));
        let usage = &cluster.await_state(job, "succeeded")["usage"];
        assert!(usage["cpu_seconds"].as_f64().unwrap() > 1.5, "{kind}: {usage}");
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn a_node_without_the_mpi_fails_the_job_and_does_not_hang_it() {
    let (cluster, _server) = cluster("");
    let hide = "for name in orted hydra_pmi_proxy; do mount --bind /dev/null /usr/bin/$name; done";
    let _agents = ["a", "b"].map(|name| start_apart(&cluster, name, hide));
    for kind in KINDS {
        let job = cluster.dandori(&format!("run {FOR_THIS_MACHINE} --nodes 2 -- mpirun.{kind} ./{kind}"));
        job.exits_badly().says("Permission denied");
    }
}

#[test]
#[ignore = "needs tests/rigs/with-mpi"]
fn the_traffic_of_a_traced_run_places_the_ranks_of_the_next() {
    let (cluster, _server) = cluster("");
    cluster.write("pairs.c", include_str!("samples/pairs.c"));
    cluster.shell("mpicc.openmpi -o pairs pairs.c && ln -s /usr/bin/mpirun.openmpi mpirun").ok();
    // Each has temporary folders of its own, as on two machines.
    let _agents = ["a", "b"]
        .map(|name| start_apart(&cluster, name, &format!("hostname {name} && mount -t tmpfs none /var/tmp")));
    let places = |flags: &str, options: &str| {
        let line = format!("run {FOR_THIS_MACHINE} --nodes 2 --cpus 2 {flags} -- ./mpirun {options} ./pairs");
        let output = cluster.dandori(&line).ok().text();
        BTreeSet::from_iter(output.lines()).into_iter().map(|line| &line[2..]).collect::<String>()
    };
    assert_eq!(places("", ""), "0011");
    cluster.dandori("net plan 1").fails(1, "run it with --trace");
    assert_eq!(places("--trace", ""), "0011");
    let plan = cluster.json("net plan 2");
    assert_eq!(plan["nodes"], serde_json::json!([[0, 2], [1, 3]]));
    assert_eq!(
        (plan["off_node"]["before"].as_f64(), plan["off_node"]["after"].as_f64()),
        (Some(1.0), Some(0.0))
    );
    assert_eq!(places("", ""), "0101");
    assert_eq!(places("", "-n 2"), "01");
    assert_eq!(places("", "-npernode 2"), "0011");

    // The same program, built for the other MPI.
    cluster.shell("mpicc.mpich -o pairs pairs.c && ln -sf /usr/bin/mpirun.mpich mpirun && ln -s /usr/bin/hydra_pmi_proxy").ok();
    assert_eq!(places("", ""), "0101");
}
