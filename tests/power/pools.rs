//! Pools whose provider is three commands. An instance is an agent, with a file in `cloud/` that holds its pid.

use std::fs;

use serde_json::Value;

use super::{CALM, Machine, OFF, assert_is_hidden, await_reason, pool, quote, server};
use crate::support::{Cluster, Signal, Surfer, assert_contains, eventually, signal};

fn define(cluster: &Cluster, flags: &str) {
    let (work, file) = (cluster.path(""), "cloud/$DANDORI_INSTANCE");
    fs::create_dir_all(work.join("cloud")).unwrap();
    let create = format!(
        "test ! -e sold-out || {{ echo No capacity for $DANDORI_JOIN >&2; exit 75; }}
         echo $DANDORI_JOIN >> made
         DANDORI_HOME=$PWD/homes/$DANDORI_INSTANCE setsid dandori agent --cpus 1 --give-up-after 1m $(cat flags 2> /dev/null) > /dev/null 2>&1 &
         echo $! > {file}; ls cloud | wc -l >> counts"
    );
    let destroy = format!("test ! -s {file} || kill -9 $(cat {file}); rm -f {file} # hunter2");
    let [create, destroy, list] = [&create, &destroy, "ls cloud | tee -a listed"]
        .map(|it| quote(&format!("cd {}; {it}", work.display())));
    let commands = format!("--create-command {create} --destroy-command {destroy} --list-command {list}");
    cluster.dandori(&format!("pool set sky --cpus 1 --memory 1G --idle 500ms --boot-time 5s --shared-folders {commands} {flags}")).ok();
}

fn instances(cluster: &Cluster) -> Vec<String> {
    fs::read_dir(cluster.path("cloud"))
        .unwrap()
        .map(|it| it.unwrap().file_name().into_string().unwrap())
        .collect()
}

#[track_caller]
fn await_none(cluster: &Cluster) {
    eventually(
        "the pool is empty",
        || (instances(cluster), pool(cluster)),
        |(left, pool)| left.is_empty() && pool["instances"] == 0,
    );
}

#[test]
fn a_pool_grows_to_its_cap_and_returns_to_zero_across_a_crash() {
    let (cluster, mut server) = server();
    define(&cluster, "--max-instances 3 --max-spend 1000 --price 36");
    let sweep = cluster.submit_shell("--array 1-8 --time 1h", "echo $DANDORI_TASK >> ran; gate sweep");
    eventually("three run", || cluster.job(sweep), |job| job["tasks"]["running"] == 3);
    await_reason(&cluster, "at its cap of 3");
    assert_contains(&Surfer::admin(&cluster).page("/power"), "pool-sky");
    cluster.dandori("pool remove sky").fails(1, "--max-instances 0");
    let token = cluster.read("made").lines().next().unwrap().to_owned();
    cluster
        .dandori_with(&format!("agent --join {token}"), |it| {
            _ = it.env("DANDORI_HOME", cluster.agent_home("thief"))
        })
        .fails(1, "cannot join");
    [&token, "hunter2"].into_iter().for_each(|secret| assert_is_hidden(&cluster, &server, secret));

    server.kill();
    let stray = format!("{}ff", instances(&cluster)[0]);
    ["web-1", &stray].into_iter().for_each(|name| cluster.write(&format!("cloud/{name}"), ""));
    server = cluster.start_server("");
    eventually("the stray is destroyed", || instances(&cluster), |all| !all.contains(&stray));
    fs::remove_file(cluster.path("cloud/web-1")).unwrap();
    cluster.open("sweep");
    cluster.await_state(sweep, "succeeded");
    await_none(&cluster);
    assert_eq!(
        [cluster.read("ran"), cluster.read("made")].map(|it| it.lines().count()),
        [8, 3],
        "{}",
        server.stderr()
    );
    assert_eq!(cluster.json("nodes"), Value::Array(Vec::new()));
    assert!(pool(&cluster)["spent"].as_f64() > Some(0.0));
    cluster.dandori("usage").ok().prints("Cloud instances cost");
    cluster.dandori("pool remove sky").ok();
}

#[test]
fn crashes_while_a_pool_grows_leak_and_double_nothing() {
    let (cluster, mut server) = server();
    define(&cluster, "--max-instances 2 --max-spend 1000 --price 1");
    cluster.dandori("pool set sky --boot-time 1s").ok();
    let sweep = cluster.submit_shell("--array 1-6 --time 1h", "echo $DANDORI_TASK >> ran; sleep 0.3");
    for pause in [0, 40, 120, 250, 500] {
        std::thread::sleep(std::time::Duration::from_millis(pause));
        server.restart_with(|| cluster.start_server(""));
    }
    cluster.await_state(sweep, "succeeded");
    await_none(&cluster);
    assert_eq!(cluster.read("ran").lines().count(), 6);
    assert!(
        cluster.read("counts").lines().all(|count| ["1", "2"].contains(&count.trim())),
        "{}",
        cluster.read("counts")
    );
}

#[test]
fn a_pool_needs_caps_and_says_why_it_does_not_grow() {
    let (cluster, server) = server();
    cluster.dandori("pool set sky --price 1 --cpus 1 --memory 1G").fails(1, "--max-instances, --max-spend");
    cluster.dandori("pool set sky --max-spend 1,5").fails(2, "no comma");
    define(&cluster, "--max-instances 2 --max-spend 0 --price 1");
    let job = cluster.submit("-- true");
    await_reason(&cluster, "--max-spend");
    cluster.dandori(&format!("why {job}")).ok().prints("--max-spend");

    cluster.write("sold-out", "");
    cluster.dandori("pool set sky --max-spend 100").ok();
    await_reason(&cluster, "its create command says: No capacity");
    assert_is_hidden(&cluster, &server, "dandori1_");
    assert_eq!(cluster.read("made"), "");
    fs::remove_file(cluster.path("sold-out")).unwrap();
    cluster.await_state(job, "succeeded");
    await_none(&cluster);
}

#[test]
fn a_pool_grows_only_when_the_waiting_is_worth_its_price() {
    let (cluster, _server) = server();
    cluster.start_agent("lab", "--cpus 1");
    cluster.submit("--time 10h -- gate long");
    cluster.await_gate("long");
    define(&cluster, "--max-instances 1 --max-spend 100 --price 1 --worth 0.0001");
    let job = cluster.submit("--time 1h -- true");
    // Only this one has nowhere else to go.
    cluster.dandori("pool set other --max-instances 1 --max-spend 9 --price 1 --cpus 1 --memory 1G --shared-folders --label far=yes --worth 0.0001 --create-command 'exit 75' --destroy-command true").ok();
    cluster.submit("--on far=yes -- true");
    await_reason(&cluster, "failed to grow");
    assert_eq!((cluster.read("made"), &cluster.job(job)["state"]), (String::new(), &"queued".into()));
    cluster.dandori("pool set sky --worth none").ok();
    assert_eq!(cluster.await_state(job, "succeeded")["nodes"][0], "sky-1");
}

#[test]
fn instances_go_before_the_cap_on_spend_is_passed() {
    let (cluster, _server) = server();
    define(&cluster, "--max-instances 1 --max-spend 8 --price 3600");
    cluster.dandori("pool set sky --idle 2s --boot-time 1s").ok();
    let job = cluster.submit("--array 1-100000 --time 3s -- sleep 1");
    cluster.await_file("counts");
    await_none(&cluster);
    await_reason(&cluster, "--max-spend");
    assert!(cluster.job(job)["tasks"]["queued"].as_u64() > Some(99_900));
}

#[test]
fn a_spot_instance_that_is_taken_back_costs_no_retry() {
    let (cluster, _server) = server();
    define(&cluster, "--max-instances 1 --max-spend 100 --price 1 --spot");
    let job = cluster.submit_shell("--retries 0", "echo $$ > task; gate job");
    for attempt in 1..=2 {
        cluster.await_gate("job");
        fs::remove_file(cluster.path("job.reached")).unwrap();
        let file = format!("cloud/{}", instances(&cluster)[0]);
        cluster.write("listed", "");
        cluster.dandori("pool set sky").ok();
        eventually("it is listed", || cluster.read("listed"), |it| it.contains(&file[6..]));
        let [agent, task] = [&*file, "task"].map(|file| cluster.read(file).trim().parse().unwrap());
        // Once as a machine that shuts down, and once as one that vanishes.
        signal(agent, if attempt == 1 { Signal::TERM } else { Signal::KILL });
        eventually("the node is gone", || cluster.node("sky-1"), |node| node["state"] != "up");
        signal(task, Signal::KILL);
        fs::remove_file(cluster.path(&file)).ok();
    }
    cluster.open("job");
    assert_eq!(cluster.await_state(job, "succeeded")["attempts"], 3);
}

#[test]
fn a_job_gets_the_very_instance_or_the_mix_of_nodes_that_it_needs() {
    let (cluster, _server) = server();
    let lab = Machine::start(&cluster, "lab", &format!("{OFF} {CALM}")).wake_by_command();
    define(&cluster, "--max-instances 2 --max-spend 100 --price 1");
    cluster.dandori("node sleep lab").ok();
    lab.await_off();
    cluster.dandori("run --node sky-2 -- true").ok();
    assert_eq!(cluster.read("made").lines().count(), 1);
    await_none(&cluster);
    cluster.dandori("pool set sky --idle 1m").ok();
    let job = cluster.submit("--nodes 3 -- true");
    assert_eq!(cluster.await_state(job, "succeeded")["nodes"].as_array().unwrap().len(), 3);
}

#[test]
fn unhealthy_instances_are_the_pools_reason() {
    let (cluster, _server) = server();
    cluster.write("flags", "--min-free-disk 1P");
    define(&cluster, "--max-instances 5 --max-spend 100 --price 1");
    cluster.submit("-- true");
    await_reason(&cluster, "a new instance is unhealthy");
}

#[test]
fn a_destroy_command_that_does_nothing_is_found_out() {
    let (cluster, _server) = server();
    define(&cluster, "--max-instances 1 --max-spend 100 --price 1");
    cluster.dandori("pool set sky --destroy-command true").ok();
    cluster.dandori("run -- true").ok();
    eventually("its node has gone", || cluster.node("sky-1"), Value::is_null);
    cluster.dandori("pool remove sky").fails(1, "has 1 instance");
    await_reason(&cluster, "the provider still lists it");
}

#[test]
fn a_chain_of_jobs_gets_one_instance_at_a_time() {
    let (cluster, _server) = server();
    define(&cluster, "--max-instances 10 --max-spend 1000 --price 1");
    let first = cluster.submit("--time 1h -- gate first");
    let last =
        (1..10).fold(first, |before, _| cluster.submit(&format!("--time 1h --after {before} -- true")));
    cluster.await_gate("first");
    cluster.open("first");
    cluster.await_state(last, "succeeded");
    await_none(&cluster);
    let counts = cluster.read("counts");
    assert!(!counts.is_empty() && counts.lines().all(|count| count.trim() == "1"), "{counts}");
}
