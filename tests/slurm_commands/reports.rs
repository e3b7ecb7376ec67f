//! What `squeue`, `sacct`, `sinfo` and `scontrol` do that no comparison with Slurm can show.

use dandori_model::JobId;
use dandori_store::Reader;
use dandori_store::listing::Recent;
use serde_json::json;

use super::Slurm;
use crate::api::Caller;
use crate::support::{Cluster, eventually, own_account};

#[track_caller]
fn prints(cluster: &Cluster, script: &str, expected: &str) {
    assert_eq!(cluster.slurm(script).ok().text().trim_end(), expected, "{script}");
}

#[track_caller]
fn comes_to_print(cluster: &Cluster, script: &str, expected: &str) {
    eventually(script, || cluster.slurm(script).ok().text(), |text| text.trim_end() == expected);
}

#[test]
fn every_job_is_reported_and_controlled_however_it_was_submitted() {
    let cluster = Cluster::up(2);
    cluster.slurm("dandori queue set short --max-time 1h; dandori queue set far --on site=far").ok();
    let native = cluster.submit("--name native --cpus 2 --time 1h -- gate native");
    cluster.await_gate("native");
    let array = cluster.sbatch("-J sweep -p short -a 4-6 --wrap 'head -c 3000000 /dev/zero > out; exit $((SLURM_ARRAY_TASK_ID - 5 ? 0 : 2))'");
    let doomed = cluster.sbatch(&format!("-J doomed -d afterok:{array} --wrap true"));
    let late = cluster.submit("--name late --time 50ms -- sleep 600");
    prints(
        &cluster,
        "squeue -h -o '%i %P %t %r' -n native,sweep,doomed",
        &format!("{doomed} default PD Dependency\n{native} default R None\n{array}_[4-6] short PD Resources"),
    );
    prints(
        &cluster,
        "sinfo -h -o '%P %l %D %t %C'",
        "default* infinite 1 alloc 2/0/0/2\nfar infinite 0 n/a 0/0/0/0\nshort 1:00:00 1 alloc 2/0/0/2",
    );
    prints(&cluster, "sinfo -h -o %D", "1");
    assert!(cluster.slurm(&format!("squeue -h -j {array} -o %S")).ok().text().starts_with("20"));

    prints(
        &cluster,
        &format!("scontrol update job={native} timelimit-=20; squeue -hj {native} -o %l"),
        "40:00",
    );
    prints(&cluster, &format!("scontrol suspend {native}; squeue -hj {native} -o %t"), "S");
    prints(&cluster, "scontrol hold name=sweep; squeue -h -n sweep -o %r", "JobHeldUser");
    cluster.slurm(&format!("set -e; scontrol resume {native}; scontrol requeuehold {native}")).ok();
    comes_to_print(&cluster, &format!("sacct -DXnP -j {native} -o state,restarts"), "REQUEUED|0\nPENDING|1");
    cluster.open("native");
    cluster.slurm(&format!("scontrol release {native},{array}")).ok();
    comes_to_print(&cluster, "squeue -h", "");

    let (first, second) = (array + 1, array + 2);
    prints(
        &cluster,
        "sacct -XnP -o jobid,jobidraw,state,exitcode,reason",
        &format!(
            "{native}|{native}|COMPLETED|0:0|None\n{array}_4|{first}|COMPLETED|0:0|None\n{array}_5|{second}|FAILED|2:0|None\n\
             {array}_6|{array}|COMPLETED|0:0|None\n{doomed}|{doomed}|CANCELLED|0:0|DependencyNeverSatisfied\n\
             {late}|{late}|TIMEOUT|0:0|None"
        ),
    );
    prints(&cluster, &format!("sacct -nP -j {second} -o jobid"), &format!("{array}_5\n{array}_5.batch"));
    prints(&cluster, "squeue -h -t f,to -o %i", &format!("{late}\n{array}_5"));
    prints(&cluster, &format!("sacct -nP -j {second}.batch -o maxdiskwrite"), "2.86M");
    prints(&cluster, "sacct -n -S now+1hour; sacct -n -r far; sacct -n --name none", "");

    // Another cluster learns from what this one's sacct prints.
    let log = cluster.slurm(dandori_trace::SACCT_COMMAND).ok();
    assert_eq!(log.stderr, "");
    let other = Cluster::new();
    let _server = other.start_server("");
    other.write("sacct.txt", log.text());
    let report = other.json("history import sacct.txt");
    assert_eq!([&report["added"], &report["malformed"]], [&json!(4), &json!(0)], "{}", log.text());

    let node = cluster.json("nodes")[0]["name"].as_str().unwrap().to_owned();
    let drain =
        format!("scontrol update NodeName={node} State=DRAIN Reason='new fan'; sinfo -h -R -o '%E|%T'");
    prints(&cluster, &drain, "new fan|drained");
    prints(&cluster, &format!("scontrol update node={node} state=resume; sinfo -h -o %t"), "idle");
    cluster.slurm("scontrol reconfigure").fails(1, "reconfigure is not supported: edit settings.toml");
    cluster.slurm("sacct -nu root -o Account%256 '|' tail -1").fails(1, "invalid option -- '1'");
}

#[test]
fn a_listing_is_whole_or_fails_and_shows_nothing_private() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let huge = cluster.sbatch("-J huge -a 1-1000000%7 --comment s3cret --wrap s3cret");
    prints(&cluster, "squeue -h -o '%i %r'", &format!("{huge}_[1-1000000%7] ReqNodeNotAvail"));

    // Tasks that were changed one by one take several pages, and still make one row for each state.
    cluster.slurm(&format!("scontrol hold '{huge}_[11-4500]'")).ok();
    let last = cluster.submit("--hold -- /s3cret/program s3cret");
    let rows = format!("{huge}_[1-10,4501-1000000%7]\n{huge}_[11-4500%7]\n{last}");
    prints(&cluster, "squeue -h -o %i", &rows);
    prints(&cluster, "sacct -nP -o jobid", &rows);
    prints(&cluster, &format!("squeue -h -o %i -j {}", huge + 12), &format!("{huge}_12"));
    let page = Caller::admin(&cluster).post("/v1/listings", &json!({})).ok();
    assert_eq!(page["next"], format!("{huge}_2011"));

    let token = cluster.dandori(&format!("user add bob --account {}", own_account())).ok().text();
    let as_bob = |script: &str| cluster.slurm(&format!("export DANDORI_TOKEN={token}{script}"));
    let seen = as_bob("squeue -o %all; sacct -a -P -o all; scontrol show job").ok().text();
    assert!(
        seen.contains("JobName=huge") && seen.contains(&format!("JobId={last} JobName=(null)")),
        "{seen}"
    );
    assert!(!seen.contains("s3cret") && !seen.contains("program") && !seen.contains("/work"), "{seen}");
    assert_eq!(as_bob("squeue -h -n program; sacct -n; squeue -h --me").ok().text(), "");
    as_bob(&format!("scontrol write batch_script {huge} -")).fails(1, "is another user's");
    as_bob(&format!("scontrol release {last}")).fails(1, "Access/permission denied");
    // Tools name the Unix account, whatever its user is called here.
    let own = as_bob(&format!("sbatch -Q -J his --wrap true; squeue -h -o %u -n his -u {}", own_account()));
    assert!(own.ok().text().ends_with("bob\n"));

    server.stop();
    let mut failing = ["squeue", "sacct -X"].map(|line| cluster.spawn_slurm(line));
    prints(&cluster, "scontrol show hostnames 'n[9-10]'", "n9\nn10");
    cluster.slurm("scontrol ping").exits(1).prints("is DOWN");
    for command in &mut failing {
        assert_eq!(command.finish().fails(1, "cannot reach the server").text(), "");
    }
    let mut patient = cluster.spawn_slurm("squeue -h -n huge -o %j");
    server.restart();
    eventually("the server is back", || cluster.slurm("scontrol ping"), |ping| ping.status.success());
    // On a machine that is too loaded to restart in time, it must fail rather than print less.
    let answer = patient.finish();
    assert_eq!(answer.text(), if answer.status.success() { "huge\nhuge\n" } else { "" });
}

#[test]
fn the_search_for_a_period_leaps_over_what_ended_before_it() {
    let cluster = Cluster::on_sqlite();
    let _server = cluster.start_server("");
    // Of 1 to 24, job 2 goes on, 3 ends last of all, 21 to 24 end in the period, and the rest before it.
    cluster.slurm("for n in $(seq 24); do sbatch -Q -H -J n$((n % 12)) --wrap true; done").ok();
    cluster.shell("dandori cancel 1 $(seq 4 20)").ok();
    let since = std::time::SystemTime::now().into();
    cluster.dandori("cancel 3 21 22 23 24").ok();
    let reader = Reader::open(&cluster.home().join("server")).unwrap();
    let candidates = |names: &[&str], from, limit| {
        let (users, names) = ([own_account()].into(), names.iter().map(|&name| name.into()).collect());
        let ids =
            reader.recent_candidates(Recent { since, users: &users, names: &names }, JobId(from), limit);
        ids.unwrap().into_iter().map(|id| id.0).collect::<Vec<_>>()
    };
    assert_eq!(candidates(&[], 0, 100), [2, 3, 21, 22, 23, 24]);
    assert_eq!(candidates(&[], 4, 3), [21, 22, 23]);
    // Where most are of the period, or few have the name, it walks on from where it is.
    assert_eq!(candidates(&[], 0, 3), [1, 2, 3]);
    assert_eq!(candidates(&["n9"], 0, 3), [9, 21]);
}
