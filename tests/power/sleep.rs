//! One node's sleep.

use serde_json::json;

use super::{CALM, Machine, OFF, assert_is_hidden, quote, server};
use crate::api::{Caller, submission};
use crate::support::{Cluster, Surfer, assert_contains, eventually};

#[test]
fn an_idle_node_sleeps_is_woken_for_a_job_and_its_energy_is_counted() {
    let cluster = Cluster::new();
    cluster.settings("[rates]\nkwh = 0.5\n");
    let mut server = cluster.start_server("");
    let lab = Machine::start(&cluster, "lab", &format!("--sleep-after 500ms {OFF} {CALM}"));
    lab.set(&format!("--watts 100000,200000 --wake-command {}", quote(&format!("{} # hunter2", lab.on()))));
    lab.await_off();
    server.restart_with(|| cluster.start_server(""));
    assert_eq!(lab.node()["state"], "asleep");
    cluster.dandori("submit --cpus 2 -- true").exits_badly();

    let job = cluster.submit("-- gate job");
    cluster.await_gate("job");
    let node = lab.node();
    assert!(node["power"]["boot_time"].is_number() && node["power"]["watts"] == 200_000.0, "{node:#}");
    cluster.dandori("node sleep lab").fails(1, "runs 1 task");
    assert_is_hidden(&cluster, &server, "hunter2");
    cluster.open("job");
    assert_eq!(cluster.await_state(job, "succeeded")["attempts"], 1);

    let is_counted =
        |lines: &serde_json::Value| ["kwh", "kwh_saved"].iter().all(|key| lines[0][key].as_f64() > Some(0.0));
    let line = &eventually("energy is counted", || cluster.json("usage --by node"), is_counted)[0];
    assert_eq!(line["energy_cost_saved"].as_f64(), line["kwh_saved"].as_f64().map(|kwh| kwh * 0.5));
    cluster.dandori("usage").ok().prints("Sleep saved");
    let surfer = Surfer::admin(&cluster);
    for (page, part) in
        [("/power", "Saved in 30 days"), ("/usage?by=node", "kWh saved"), ("/nodes/lab", "Woken by")]
    {
        assert_contains(&surfer.page(page), part);
    }
}

#[test]
fn a_node_stays_up_under_a_job_a_login_or_outside_load() {
    let (cluster, _server) = server();
    let flags = format!("--sleep-after 200ms --sleep-command 'touch {}'", cluster.path("slept").display());
    cluster.write("desk.run/systemd/sessions/7", "UID=1000\nCLASS=user\nSTATE=online\n");
    let desk = Machine::start(&cluster, "desk", &format!("{flags} {CALM}"));
    let _load = cluster.spawn_shell("exec nice yes > /dev/null");
    let loaded = Machine::start(&cluster, "loaded", &format!("{flags} --idle-load 0.01"));
    for (machine, why) in [(&desk, "someone is logged in"), (&loaded, "other programs are busy")] {
        machine.await_words("/power/stays_up", why);
        cluster.dandori(&format!("node sleep {}", machine.name)).fails(1, why);
    }

    cluster.submit("--node desk -- gate job");
    cluster.await_gate("job");
    cluster.write("desk.run/systemd/sessions/7", "UID=1000\nCLASS=user\nSTATE=closing\n");
    // One that was started later has had the time to sleep.
    Machine::start(&cluster, "clock", &format!("--sleep-after 1s {OFF} {CALM}")).set("--label a=b");
    cluster.dandori("node sleep clock").ok();
    assert!(!cluster.path("slept").exists());
    cluster.open("job");
    cluster.dandori("node sleep loaded").exits_badly();
    cluster.dandori("wait").ok();
    cluster.dandori("node sleep desk").ok();
    cluster.await_file("slept");
}

#[test]
fn only_a_marked_node_sleeps_and_a_command_that_fails_is_its_reason() {
    let (cluster, _server) = server();
    Machine::start(&cluster, "plain", "--watts-command 'echo Reading: 182 Watts'");
    cluster.dandori("node sleep plain").fails(1, "--sleep-after");
    assert_eq!(cluster.node("plain")["power"]["watts"], 182.0);
    let stuck = Machine::start(
        &cluster,
        "stuck",
        &format!("--sleep-after 200ms --sleep-command 'echo Access denied; false' {CALM}"),
    );
    stuck.await_words("/power/stays_up", "its sleep command says: Access denied");
    cluster.dandori("run --node stuck -- true").ok();

    for (flags, complaint) in [
        ("", "say what to set"),
        ("--watts 250,90", "watts rise"),
        ("--wake-on-lan=00:11", "12 hexadecimal digits"),
        ("--ipmi me:pw@bmc", "HOST or HOST:PORT"),
        ("--redfish https://me:pw@bmc", "no user or password"),
        ("--ipmi bmc --wake-command true", "cannot be used with"),
        ("stuck --ipmi bmc", "one at a time"),
    ] {
        cluster.dandori(&format!("node set plain {flags}")).exits_badly().says(complaint);
    }
}

#[test]
fn the_work_of_a_node_that_fails_to_wake_goes_elsewhere_and_it_is_tried_again() {
    let (cluster, _server) = server();
    let [broken, sound] = ["broken", "sound"]
        .map(|name| Machine::start(&cluster, name, &format!("{OFF} {CALM}")).wake_by_command());
    let command = format!(
        "test -e {} || {{ echo no route >&2; exit 1; }}; {}",
        cluster.path("mended").display(),
        broken.on()
    );
    broken.set(&format!("--boot-time 1s --wake-command {}", quote(&command)));
    sound.set("--boot-time 20s");
    cluster.dandori("node sleep broken sound").ok();
    [&broken, &sound].into_iter().for_each(Machine::await_off);

    let job = cluster.submit("-- true");
    assert_eq!(cluster.await_state(job, "succeeded")["nodes"][0], "sound");
    broken.await_words("/reason", "its wake command says: no route");
    let pinned = cluster.submit("--node broken -- true");
    cluster.dandori(&format!("why {pinned}")).ok().prints("failed to wake");
    cluster.write("mended", "");
    cluster.await_state(pinned, "succeeded");
}

#[test]
fn only_as_many_nodes_wake_as_the_work_fits() {
    let (cluster, _server) = server();
    let start = |name| {
        Machine::start(&cluster, name, &format!("{OFF} {CALM} --label kind={}", &name[..1])).wake_by_command()
    };
    let machines = ["a1", "b1", "b2"].map(start);
    cluster.dandori("node sleep a1 b1 b2").ok();
    machines.iter().for_each(Machine::await_off);
    cluster.submit("--hold -- true");
    cluster.submit("--begin 1d -- true");
    cluster.dandori("run --on kind=b -- true").ok();
    let [a1, b1, b2] = machines.each_ref().map(Machine::boots);
    assert_eq!((a1, b1 + b2), (1, 3));
    cluster.dandori("node wake a1").ok();
    cluster.await_node("a1", "up");
}

#[test]
fn a_job_deep_in_the_queue_wakes_the_one_node_that_it_needs() {
    let (cluster, _server) = server();
    let machines =
        ["a", "b"].map(|name| Machine::start(&cluster, name, &format!("{OFF} {CALM}")).wake_by_command());
    cluster.dandori("node sleep a b").ok();
    machines.iter().for_each(Machine::await_off);
    cluster.dandori("license set cad 1 --probe 'echo 1'").ok();
    let (api, blocked) =
        (Caller::admin(&cluster), submission(json!({"priority": 1, "placement": {"licenses": {"cad": 1}}})));
    (0..450).for_each(|_| _ = api.post("/v1/jobs", &blocked).ok());
    cluster.dandori("run -- true").ok();
    assert_eq!(machines.iter().map(Machine::boots).sum::<usize>(), 3);
}

#[test]
fn the_tasks_of_a_dead_node_are_lost_although_it_is_being_woken() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("--node-timeout 3s");
    let mut agent = cluster.start_agent("lab", "");
    cluster.dandori("node set lab --wake-command true").ok();
    let job = cluster.submit("--no-requeue -- gate job");
    cluster.await_gate("job");
    agent.kill();
    cluster.await_node("lab", "offline");
    cluster.dandori("node wake lab").ok();
    assert_eq!(cluster.await_state(job, "failed")["cause"], "node_lost");
}

#[test]
fn advice_counts_on_a_node_that_sleeps() {
    let (cluster, _server) = server();
    let lab = Machine::start(&cluster, "lab", &format!("--sleep-after 200ms {OFF} {CALM}")).wake_by_command();
    lab.await_off();
    cluster.dandori("run --prefer compute -- true").ok().says("--memory 512M").says("a node is woken for it");
}
