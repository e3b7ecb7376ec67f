//! Runs that get a job of their own.

use std::fs;

use serde_json::json;

use super::{Site, System, causes, on_every_system, quoted, server};
use crate::support::{assert_contains, eventually, past_jobs};

const HOSTILE: &str = "a b'c\"$(touch owned)`touch owned`%j;#SBATCH --hold\\é";
/// Holds `$SIZE` mebibytes for a while.
const HOLD: &str = "dd if=/dev/zero bs=${SIZE}M count=1 iflag=fullblock status=none | sleep 3";

on_every_system!(all_that_a_job_leaves_comes_back);

fn all_that_a_job_leaves_comes_back(system: System) {
    let cluster = server();
    let (shared, hostile) = (cluster.path(&format!("shared {HOSTILE}")), quoted(HOSTILE));
    let site =
        Site::start(&cluster, system, &format!("--bridge-folder {}", quoted(shared.to_str().unwrap())));
    cluster.write(&format!("{HOSTILE}/data"), "input\n");
    cluster.write("data", "input\n");

    let argument = quoted(&format!("{HOSTILE}\n#PBS -h\n#$ -h"));
    let script =
        quoted("printf '%s|' \"$1\" \"$X\" \"$DANDORI_CPUS\" \"$(cat data)\"; echo oops >&2; exit 3");
    let flags = format!("--name {hostile} --chdir {hostile} --env X={hostile} --cpus 2");
    let odd = cluster.submit(&format!("{flags} -- sh -c {script} sh {argument}"));
    let chatty = cluster.submit_shell(
        "",
        "trap 'echo signalled' USR1; echo $SLURM_JOB_ID$JOB_ID$PBS_JOBID >own-id; seq 20000; gate chat; echo end",
    );
    let slow = cluster.submit("--time 1s -- sleep 600");
    let large = cluster.submit_shell("--memory 20M --env SIZE=60", HOLD);
    let staged = cluster.submit_shell("--input data --collect out", "{ cat data; dandori --version; } >out");
    let missing = cluster.submit("-- no-such-program");
    let stopped = cluster.submit("-- gate never");
    let mut fed = cluster.spawn_shell("echo piped | dandori run -- tr a-z A-Z");

    cluster.await_gate("chat");
    eventually("its output comes while it runs", || cluster.logs(chatty), |log| log.ends_with("20000\n"));
    assert_eq!(site.await_id(chatty), cluster.read("own-id").trim());
    cluster.dandori(&format!("signal USR1 --to program {chatty}")).ok();
    // Orders are carried out in turn, so the signal has come when this limit has.
    cluster.dandori(&format!("suspend {chatty}")).ok();
    let find = "grep -l '^State:.T' /proc/[0-9]*/status 2>/dev/null | cut -d/ -f3";
    let stopped_here =
        |pids: &String| pids.lines().any(|pid| cluster.processes().contains(&pid.parse().unwrap()));
    eventually("it is suspended", || cluster.shell(find).text(), stopped_here);
    cluster.open("chat");
    cluster.dandori(&format!("resume {chatty}")).ok();
    let job = cluster.await_state(chatty, "succeeded");
    assert!(job["usage"]["peak_memory"].as_u64() > Some(0), "{job:#}");
    assert!(cluster.logs(chatty).ends_with("\n20000\nsignalled\nend\n"));

    assert_eq!(cluster.await_state(odd, "failed")["exit_code"], 3);
    assert_eq!(cluster.logs(odd), format!("{HOSTILE}\n#PBS -h\n#$ -h|{HOSTILE}|2|input|"));
    cluster.dandori(&format!("logs --stderr {odd}")).ok().prints("oops");
    assert_eq!(causes(&cluster.await_state(slow, "failed")), ["timeout"]);
    assert_eq!(causes(&cluster.await_state(large, "failed")), ["out_of_memory"]);
    assert_eq!(cluster.await_state(missing, "failed")["exit_code"], 127);
    assert_eq!(fed.finish().ok().text(), "PIPED\n");
    cluster.await_state(staged, "succeeded");
    cluster.dandori(&format!("get {staged} --to got")).ok();
    assert_contains(&cluster.read("got/out"), "input\ndandori ");

    cluster.await_gate("never");
    let id = site.await_id(stopped);
    cluster.dandori(&format!("cancel {stopped}")).ok();
    eventually("its job ends", || site.has(&id), |has| !has);
    site.await_tidy(&shared);
    assert_eq!(site.submissions(), 8);
    assert_eq!(cluster.shell("find .. -name owned").text(), "");
}

on_every_system!(what_the_system_does_to_a_job_is_told_truly);

fn what_the_system_does_to_a_job_is_told_truly(system: System) {
    let cluster = server();
    let site = Site::start(&cluster, system, "");
    let reason = |id| cluster.await_state(id, "failed")["reason"].as_str().unwrap().to_owned();

    let (flag, words) = match system {
        System::GridEngine => ("-l nonsense=1", "unknown resource"),
        System::Pbs => ("-l nonsense=1", "Unknown resource Resource_List.nonsense"),
        _ => ("--constraint=nonsense", "Invalid feature specification"),
    };
    site.hook(site.submitter(), &format!("set -- {flag} \"$@\""));
    assert_contains(&reason(cluster.submit("-- true")), words);
    site.hook(site.submitter(), "");

    let polite = cluster.submit_shell("", "trap 'exit 0' TERM; echo so far; gate polite & wait");
    let orphan = cluster.submit_shell("--no-requeue", "echo $$ $PPID >pids; echo so far; gate orphan");
    cluster.await_gate("polite");
    site.cancel(&site.await_id(polite));

    // As when a system kills a job's process group, which the keeper has left.
    cluster.await_gate("orphan");
    eventually("its output has come", || cluster.logs(orphan), |log| log == "so far\n");
    cluster.shell("read task keeper <pids; kill -9 $(cut -d' ' -f4 /proc/$keeper/stat)").ok();
    let task = cluster.read("pids").split(' ').next().unwrap().parse().unwrap();
    eventually("its task is gone", || crate::support::is_alive(task), |is_alive| !is_alive);
    for id in [polite, orphan] {
        assert_contains(&reason(id), " job ");
        assert_eq!((cluster.job(id)["attempts"].clone(), cluster.logs(id)), (json!(1), "so far\n".into()));
    }
    assert_eq!(causes(&cluster.job(polite)), ["signal"]);

    // A login script that fails keeps the job from reaching dandori.
    site.hook(site.submitter(), "sed 's/^login=/echo no such module; exit 9; &/' | $real \"$@\"; exit");
    assert_contains(&reason(cluster.submit("-- true")), "its log says: no such module");
    site.await_tidy(&site.home());
}

#[test]
fn a_job_runs_again_with_more_memory_than_was_guessed_and_is_told_its_hosts() {
    let cluster = server();
    let site = Site::start(&cluster, System::Pbs, "");
    cluster.write("hold.sh", HOLD);
    cluster.import(past_jobs(5, &["sh", "hold.sh"], |_| json!({"seconds": 500, "peak_memory": 1 << 20})));
    let grown = cluster.submit("--env SIZE=280 -- sh hold.sh");
    let script = "cat $DANDORI_HOSTFILE $PBS_NODEFILE; echo $DANDORI_RANKS $OMP_NUM_THREADS";
    let wide = cluster.submit_shell("--nodes 2 --ranks-per-node 2 --cpus 6", script);
    assert_eq!(causes(&cluster.await_state(grown, "succeeded"))[0], "evicted");
    cluster.await_state(wide, "succeeded");
    assert_eq!(cluster.logs(wide), "node1\nnode2\nnode1\nnode1\nnode2\nnode2\n2 3\n");
    assert_eq!(site.submissions(), 3);
}

#[test]
fn the_agent_ends_a_job_before_the_clusters_longest_time_and_says_so() {
    let cluster = server();
    let mut site = Site::start(&cluster, System::Pbs, "");
    site.hook("qstat", "[ \"$1\" = -x ] || { $real \"$@\" | sed s/48:00:00/00:00:09/; exit; }");
    site.restart("");
    eventually(
        "the limit is known",
        || cluster.node("pbs").to_string(),
        |node| node.contains("\"max_time\":9"),
    );
    let job = cluster.await_state(cluster.submit("-- gate never"), "failed");
    assert_contains(job["reason"].as_str().unwrap(), "outgrew the 9s");
}

/// The system has the first run end at a time that the user never stated.
fn a_job_that_the_system_cuts_short_runs_again(system: System) {
    let cluster = server();
    let site = Site::start(&cluster, system, "");
    if system == System::GridEngine {
        site.hook("qsub", "rm \"$0.hook\"; set -- \"$@\" -l h_rt=5");
    }
    let id = cluster.submit_shell("", "[ $DANDORI_ATTEMPT = 2 ] || gate never");
    cluster.await_gate("never");
    if site.is_slurm() {
        site.run("scontrol", &format!("update job={} EndTime=now+1", site.await_id(id))).ok();
    }
    let job = cluster.await_state(id, "succeeded");
    assert_contains(job["history"][0]["reason"].as_str().unwrap(), "outgrew");
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn a_job_that_slurm_without_accounting_cuts_short_runs_again() {
    a_job_that_the_system_cuts_short_runs_again(System::SlurmWithoutAccounting);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn a_job_that_grid_engine_cuts_short_runs_again() {
    a_job_that_the_system_cuts_short_runs_again(System::GridEngine);
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn a_parallel_job_can_use_slurms_own_srun() {
    let cluster = server();
    let _site = Site::start(&cluster, System::Slurm, "");
    let id = cluster.submit_shell("--ranks-per-node 3", "/usr/bin/srun printenv SLURM_PROCID | sort");
    cluster.await_state(id, "succeeded");
    assert_eq!(cluster.logs(id), "0\n1\n2\n");
}

#[test]
fn dandoris_own_srun_runs_the_tasks_of_a_batch_script() {
    let cluster = server();
    let _site = Site::start(&cluster, System::Pbs, "");
    cluster.dandori("slurm install bin").ok();
    fs::write(
        cluster.path("job.sh"),
        "#!/bin/sh\n#SBATCH -n 2 -o out\nbin/srun printenv SLURM_PROCID | sort\n",
    )
    .unwrap();
    cluster.shell("bin/sbatch --wait job.sh").ok();
    assert_eq!(cluster.read("out"), "0\n1\n");
}

#[test]
fn a_job_longer_than_the_cluster_allows_asks_for_nothing_and_says_why() {
    let cluster = server();
    let mut site = Site::start(&cluster, System::Pbs, "");
    site.hook("qstat", "[ \"$1\" = -x ] || { $real \"$@\" | sed s/48:00:00/00:30:00/; exit; }");
    site.restart("");
    let node = || cluster.node("pbs").to_string();
    eventually("the limit is known", node, |node| node.contains("\"max_time\":1800"));
    cluster.dandori("submit --time 1h -- true").fails(1, "30m");
    cluster.dandori("run --time 1m -- true").ok();
    assert_eq!(site.submissions(), 1);
}
