//! Each run happens once, whatever becomes of the bridge and of the system's answers.

use std::fs;

use super::{Site, System, on_every_system, server, spawn_bridge};
use crate::support::eventually;

on_every_system!(lost_answers_and_a_killed_bridge_repeat_nothing);

fn lost_answers_and_a_killed_bridge_repeat_nothing(system: System) {
    let cluster = server();
    let mut site = Site::start(&cluster, system, "");
    let submit =
        |name: &str| cluster.submit_shell("", &format!("echo {name} >>runs; gate {name}; echo done"));
    let (submitter, lister) = (site.submitter(), site.lister());
    let running = submit("running");
    cluster.await_gate("running");

    site.hold_new_jobs("$real \"$@\" >/dev/null; kill -9 $$");
    let unanswered = submit("unanswered");
    let first = site.await_id(unanswered);
    site.hold_new_jobs("");
    let unwanted = submit("unwanted");
    let second = site.await_id(unwanted);
    cluster.dandori(&format!("cancel {unwanted}")).ok();
    eventually("its job is cancelled", || site.has(&second), |has| !has);

    // The bridge dies between the submission and its answer, and a job ends while it is dead.
    site.hold_new_jobs(&format!(
        "$real \"$@\" >/dev/null; : >{}; exec sleep 600",
        cluster.path("sent").display()
    ));
    let interrupted = submit("interrupted");
    cluster.await_file("sent");
    let id = site.await_id(running);
    site.kill();
    cluster.open("running");
    eventually("the job ends with no bridge", || site.has(&id), |has| !has);
    site.restart("");
    cluster.await_state(running, "succeeded");
    let third = site.await_id(interrupted);

    for query in ["sacct", "qacct"] {
        site.hook(query, "exit 0");
    }
    for fault in ["echo down >&2; exit 1", "exit 0"] {
        site.hook(lister, fault);
        site.await_more_calls(lister, 2);
    }
    site.hook(lister, &format!(": >{}; exec sleep 600", cluster.path("hung").display()));
    cluster.await_file("hung");
    for (id, there, name) in [(unanswered, first, "unanswered"), (interrupted, third, "interrupted")] {
        cluster.open(name);
        site.release(&there);
        assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);
    }
    let mut runs = Vec::from_iter(cluster.read("runs").lines().map(String::from));
    runs.sort();
    assert_eq!(runs, ["interrupted", "running", "unanswered"]);
    assert_eq!((site.calls(submitter), cluster.logs(running)), (4, "done\n".into()));
    site.await_tidy(&site.home());
}

#[test]
fn a_busy_system_is_tried_again_a_duplicate_runs_nothing_and_a_lost_job_is_replaced() {
    let cluster = server();
    let site = Site::start(&cluster, System::Pbs, "");
    let (full, script) = (site.folder.join("server/full"), "echo $DANDORI_JOB >>runs");
    fs::write(&full, "").unwrap();
    let put_off = cluster.submit_shell("", script);
    let why = || cluster.dandori(&format!("why {put_off}")).text();
    eventually("it says why it waits", why, |why| why.contains("per-user limit"));
    fs::remove_file(full).unwrap();
    cluster.await_state(put_off, "succeeded");

    site.hook("qsub", "cat >\"$0.script\"; $real \"$@\" <\"$0.script\" >/dev/null; exec <\"$0.script\"");
    let doubled = cluster.submit_shell("", script);
    cluster.await_state(doubled, "succeeded");

    site.hook("qsub", "rm \"$0.hook\"; kill -9 $$");
    let lost = cluster.submit_shell("", script);
    assert_eq!(cluster.await_state(lost, "succeeded")["attempts"], 1);
    assert_eq!(cluster.read("runs"), format!("{put_off}\n{doubled}\n{lost}\n"));
    site.await_tidy(&site.home());
}

#[test]
fn a_job_whose_folder_the_login_node_lacks_is_not_submitted() {
    let cluster = server();
    let site = Site::start(&cluster, System::Pbs, "");
    fs::create_dir(cluster.path("private")).unwrap();
    let script = "mount -t tmpfs none private && cd private && dandori submit -- true";
    let id =
        cluster.shell(&format!("unshare {} sh -c '{script}'", crate::support::mount_namespace())).ok().text();
    let why = || cluster.dandori(&format!("why {id}")).text();
    eventually("the folder is found unfit", why, |why| why.contains("folder") || why.contains("private"));
    assert_eq!(site.submissions(), 0);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn a_bridge_with_a_wrong_partition_or_argument_says_so_and_leaves_no_node() {
    let cluster = server();
    let mistakes = [
        ("slurm", "--partition none", "--partition"),
        ("slurm", "--submit-arg=--acount=lab", "unrecognized option"),
        ("gridengine", "--partition none", "--partition"),
        ("gridengine", "--submit-arg=-P --submit-arg=absent", "does not exist"),
    ];
    for (number, (kind, flags, complaint)) in mistakes.into_iter().enumerate() {
        let name = format!("bridge{number}");
        let mut bridge = spawn_bridge(&cluster, &name, &format!("--bridge {kind} {flags}"), |_| {});
        eventually("the bridge ends", || bridge.is_running(), |is_running| !is_running);
        assert!(bridge.stderr().contains(complaint), "{flags}: {}", bridge.stderr());
        assert!(cluster.node(&name).is_null(), "{flags}");
    }
}

#[test]
fn three_seats_hold_over_a_node_and_a_cluster_and_none_leaks() {
    let cluster = crate::support::Cluster::new();
    let mut server = cluster.start_server("");
    cluster.start_agent("local", "--cpus 8");
    let _site = Site::start(&cluster, System::Pbs, "--cpus 8 --pilots 0");
    cluster.dandori("license set cad 3").ok();
    let script = "gate $DANDORI_JOB; test $DANDORI_JOB != 2";
    for node in ["pbs", "pbs", "local"].into_iter().cycle().take(10) {
        cluster.submit_shell(&format!("--license cad --node {node}"), script);
    }
    let await_started = |count: usize| {
        let look = || (1..=10).filter(|job| cluster.path(&format!("{job}.reached")).exists()).count();
        assert_eq!(eventually("the seats are taken", look, |&started| started >= count), count);
        assert_eq!(cluster.json("license")[0]["used"], 3);
    };
    await_started(3);
    cluster.dandori("cancel 1").ok();
    await_started(4);
    cluster.open("2");
    cluster.await_state(2, "failed");
    await_started(5);
    server.restart_with(|| cluster.start_server(""));
    ["local", "pbs"].into_iter().for_each(|name| _ = cluster.await_node(name, "up"));
    await_started(5);
    (3..=10).for_each(|job| cluster.open(&job.to_string()));
    cluster.dandori("wait 3 4 5 6 7 8 9 10").ok();
    cluster.dandori("run --license cad:3 --node local -- true").ok();
}

#[test]
fn a_job_is_unconfirmed_while_the_status_command_fails() {
    let cluster = server();
    let site = Site::start(&cluster, System::Pbs, "");
    site.hold_new_jobs("");
    let id = cluster.submit_shell("", "echo once >>runs; exit 3");
    let there = site.await_id(id);
    let hook_both = |script: &str| [site.lister(), "qstat"].map(|command| site.hook(command, script));
    for status in [0, 1] {
        hook_both(&format!("echo 'timed out' >&2; exit {status}"));
        site.await_more_calls(site.lister(), 3);
        let why = || cluster.dandori(&format!("why {id}")).text();
        eventually("it is shown as unconfirmed", why, |why| why.contains("unconfirmed"));
    }
    hook_both("");
    site.release(&there);
    assert_eq!(cluster.await_state(id, "failed")["exit_code"], 3);
    assert_eq!((site.submissions(), cluster.read("runs")), (1, "once\n".into()));
}
