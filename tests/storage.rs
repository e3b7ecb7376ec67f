//! Full disks, damaged files and giving room back.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::support::{Cluster, Signal, assert_contains, eventually, mount_namespace, signal};

const MIB: u64 = 1 << 20;

/// A server whose folder is a 32M tmpfs, in a mount namespace of its own. If it ends, it starts again.
struct SmallDisk {
    cluster: Cluster,
    /// The server's folder, from outside the namespace.
    folder: PathBuf,
}

impl SmallDisk {
    fn new() -> Self {
        let cluster = Cluster::on_sqlite();
        let namespace = mount_namespace();
        let mut shell = cluster.spawn_shell(&format!(
            r#"mkdir -p "$DANDORI_HOME/server" && exec unshare {namespace} sh -c '
                mount -t tmpfs -o size=32m,mode=700 tmpfs "$DANDORI_HOME/server" || exit
                dandori server --listen 127.0.0.1:0 & echo $! > server.pid
                wait
                exec dandori server --listen 127.0.0.1:0'"#
        ));
        let look = || {
            assert!(shell.is_running(), "this test needs root or user namespaces: {}", shell.stderr());
            cluster.read("server.pid").ends_with('\n') && cluster.dandori("status").status.success()
        };
        eventually("the server answers", look, |&answers| answers);
        let folder = format!("/proc/{}/root{}/server", shell.pid(), cluster.home().display()).into();
        Self { cluster, folder }
    }

    fn fill(&self) {
        let mut filler = File::options().create(true).append(true).open(self.folder.join("filler")).unwrap();
        assert_eq!(io::copy(&mut io::repeat(1), &mut filler).unwrap_err().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        fs::remove_file(self.folder.join("filler")).unwrap();
    }

    /// Returns the ids that were acknowledged before the disk's being full was reported.
    fn submit_until_refused(&self) -> Vec<u64> {
        let mut acknowledged = Vec::new();
        loop {
            let submit = self.cluster.dandori("submit --hold -- true");
            if !submit.status.success() {
                assert_eq!(submit.fails(1, "is full").says("dandori.db").text(), "");
                return acknowledged;
            }
            acknowledged.push(submit.text().trim().parse().unwrap());
            assert!(acknowledged.len() < 1000, "a full disk takes jobs without end");
        }
    }
}

fn database(cluster: &Cluster) -> PathBuf {
    cluster.home().join("server/dandori.db")
}

fn ids(jobs: &Value) -> Vec<u64> {
    let mut ids: Vec<_> = jobs.as_array().unwrap().iter().map(|job| job["id"].as_u64().unwrap()).collect();
    ids.sort_unstable();
    ids
}

fn overwrite(path: &Path, offset: u64, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, offset).unwrap();
}

/// Files may vanish while it counts.
fn disk_use(path: &Path) -> u64 {
    let below: u64 = fs::read_dir(path).into_iter().flatten().flatten().map(|it| disk_use(&it.path())).sum();
    below + fs::metadata(path).map_or(0, |metadata| metadata.blocks() * 512)
}

#[test]
fn a_full_disk_is_named_and_loses_nothing_acknowledged() {
    let disk = SmallDisk::new();
    let cluster = &disk.cluster;
    let mut acknowledged = vec![cluster.submit("--hold -- true")];
    disk.fill();
    acknowledged.extend(disk.submit_until_refused());
    assert_eq!(ids(&cluster.json("jobs --all")), acknowledged);
    assert_contains(cluster.dandori("status --json").json()["trouble"].as_str().unwrap(), "is full");

    disk.free();
    acknowledged.push(cluster.submit("--hold -- true"));
    assert_eq!(ids(&cluster.json("jobs --all")), acknowledged);
    assert_eq!(cluster.json("status")["trouble"], Value::Null);
}

#[test]
fn a_server_starts_again_on_a_full_disk() {
    let disk = SmallDisk::new();
    let cluster = &disk.cluster;
    let first_start = cluster.json("status")["started"].clone();
    let mut acknowledged = vec![cluster.submit("--hold -- true")];
    disk.fill();
    acknowledged.extend(disk.submit_until_refused());
    signal(cluster.read("server.pid").trim().parse().unwrap(), Signal::KILL);
    let look = || cluster.dandori("status --json");
    eventually("it is back", look, |status| {
        status.status.success() && status.json()["started"] != first_start
    });
    assert_eq!(ids(&cluster.json("jobs --all")), acknowledged);
}

#[test]
fn results_and_output_wait_on_the_node_until_there_is_room() {
    let disk = SmallDisk::new();
    let cluster = &disk.cluster;
    cluster.start_agent("a", "--cpus 2");
    let [large, small] = [("large", 300_000), ("small", 3)].map(|(name, lines)| {
        let id = cluster.submit_shell("", &format!("gate {name}; seq {lines}; echo ran >> {name}.runs"));
        cluster.await_gate(name);
        id
    });
    disk.fill();
    disk.submit_until_refused();
    for name in ["large", "small"] {
        cluster.open(name);
        cluster.await_file(&format!("{name}.runs"));
    }
    assert_eq!(cluster.job(large)["state"], "running");

    disk.free();
    for (id, name, lines) in [(large, "large", 300_000), (small, "small", 3)] {
        assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);
        assert!(cluster.logs(id) == (1..=lines).map(|line| format!("{line}\n")).collect::<String>());
        assert_eq!(cluster.read(&format!("{name}.runs")), "ran\n");
    }
}

#[test]
fn purge_works_on_a_full_disk() {
    let disk = SmallDisk::new();
    let cluster = &disk.cluster;
    let id = cluster.submit("-- true");
    cluster.dandori(&format!("cancel {id}")).ok();
    disk.fill();
    let acknowledged = disk.submit_until_refused();
    cluster.dandori(&format!("purge {id}")).ok();
    assert_eq!(ids(&cluster.json("jobs --all")), acknowledged);
}

/// Repairs, checks that each of jobs 1 to `count` is either saved or reported lost, and returns the lost.
#[track_caller]
fn refuse_and_repair(cluster: &Cluster, count: u64) -> Vec<u64> {
    // A refusal must not tidy the evidence away, so that the next start passes.
    for _ in 0..2 {
        let refusal = cluster.dandori("server --listen 127.0.0.1:0");
        refusal.fails(1, "dandori.db is damaged").says("dandori repair");
    }
    let report = cluster.json("repair");
    assert!(Path::new(report["kept_in"].as_str().unwrap()).join("dandori.db").exists());
    let lost: Vec<u64> = serde_json::from_value(report["lost_jobs"].clone()).unwrap();
    cluster.start_server("");
    let saved: Vec<_> = (1..=count).filter(|id| !lost.contains(id)).collect();
    assert_eq!(ids(&cluster.json("jobs --all")), saved);
    assert_eq!(report["saved_jobs"], saved.len());
    assert!(cluster.submit("-- true") > count, "an id was used again");
    lost
}

fn submit_many(cluster: &Cluster, count: u64) {
    for number in 0..count {
        cluster.submit(&format!("-- echo {number} {}", "x".repeat(1000)));
    }
}

#[test]
fn zeros_in_the_database_cost_only_the_jobs_that_were_there() {
    let cluster = Cluster::on_sqlite();
    let mut server = cluster.start_server("");
    submit_many(&cluster, 30);
    server.stop();
    let length = fs::metadata(database(&cluster)).unwrap().len();
    overwrite(&database(&cluster), length - 8192, &[0; 8192]);
    let lost = refuse_and_repair(&cluster, 30);
    assert!((1..15).contains(&lost.len()), "{lost:?}");
    cluster.dandori("cancel --state queued").ok();
}

#[test]
fn a_database_that_is_gone_or_garbage_never_passes_for_a_new_one() {
    let harms: [fn(&Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::write(path, "").unwrap(),
        |path| overwrite(path, 0, &[0xff; 4096]),
    ];
    for harm in harms {
        let cluster = Cluster::on_sqlite();
        let mut server = cluster.start_server("");
        submit_many(&cluster, 2);
        server.stop();
        harm(&database(&cluster));
        assert_eq!(refuse_and_repair(&cluster, 2), [1, 2]);
    }
}

/// Jobs 1 to 3 are in the database, and 4 to 9 only in its log, whose path this returns.
fn crash_with_a_log(cluster: &Cluster) -> PathBuf {
    let mut server = cluster.start_server("");
    submit_many(cluster, 3);
    server.stop();
    let mut server = cluster.start_server("");
    submit_many(cluster, 6);
    server.kill();
    database(cluster).with_extension("db-wal")
}

#[test]
fn a_dropped_log_is_noticed() {
    let cluster = Cluster::on_sqlite();
    fs::remove_file(crash_with_a_log(&cluster)).unwrap();
    assert_eq!(refuse_and_repair(&cluster, 9), [4, 5, 6, 7, 8, 9]);
}

#[test]
fn a_damaged_log_is_noticed_and_kept() {
    let cluster = Cluster::on_sqlite();
    let log = crash_with_a_log(&cluster);
    overwrite(&log, fs::metadata(&log).unwrap().len() - 12_000, &[0; 8192]);
    let damaged = fs::read(&log).unwrap();
    assert_eq!(refuse_and_repair(&cluster, 9), [9]);
    assert!(fs::read(cluster.home().join("server/damaged-1/dandori.db-wal")).unwrap() == damaged);
}

#[test]
fn a_restored_backup_reuses_no_id() {
    let cluster = Cluster::on_sqlite();
    let mut server = cluster.start_server("");
    submit_many(&cluster, 2);
    server.stop();
    fs::copy(database(&cluster), cluster.path("backup")).unwrap();
    let mut server = cluster.start_server("");
    submit_many(&cluster, 2);
    server.stop();
    fs::copy(cluster.path("backup"), database(&cluster)).unwrap();
    assert_eq!(refuse_and_repair(&cluster, 4), [3, 4]);
}

#[test]
fn repair_keeps_users_the_pin_the_audit_log_and_staged_files() {
    let cluster = Cluster::on_sqlite();
    let mut server = cluster.start_server("--tls");
    let _agent = cluster.start_agent("one", "--cpus 2");
    let work = crate::backup::Work::done_on(&cluster);
    let audit = cluster.json("audit");
    server.stop();
    let report = cluster.json("repair");
    assert_eq!([&report["users_need_new_tokens"], &report["agents_must_rejoin"]], [false, false]);
    let _server = cluster.start_server("--tls");
    assert_eq!(cluster.json("audit"), audit);
    work.is_all_on(&cluster);
}

#[test]
fn a_database_from_a_later_version_is_left_alone() {
    let cluster = Cluster::on_sqlite();
    cluster.start_server("").stop();
    // Where SQLite's header keeps `user_version`.
    overwrite(&database(&cluster), 60, &999_u32.to_be_bytes());
    let before = fs::read(database(&cluster)).unwrap();
    for command in ["server --listen 127.0.0.1:0", "repair"] {
        cluster.dandori(command).fails(1, "format 999").says("upgrade dandori");
    }
    assert!(fs::read(database(&cluster)).unwrap() == before);
}

#[test]
fn purge_gives_the_disk_back() {
    let cluster = Cluster::on_sqlite();
    cluster.start_up("--cpus 2");
    let folder = cluster.home().join("server");
    let kept = cluster.submit("-- echo kept");
    cluster.await_state(kept, "succeeded");
    let before = disk_use(&folder);
    for _ in 0..2 {
        cluster.submit("--name bulk -- head -c 3000000 /dev/zero");
        cluster.submit("--name bulk --array 1-400 -- head -c 8000 /dev/zero");
        cluster.dandori("wait").ok();
        assert!(disk_use(&folder) > before + 5 * MIB);
        cluster.dandori("purge --name bulk").ok();
        eventually("the room is back", || disk_use(&folder), |&used| used < before + MIB / 2);
    }
    assert_eq!(ids(&cluster.json("jobs --all")), [kept]);
    assert_eq!(cluster.logs(kept), "kept\n");
}

#[test]
fn retention_purges_what_has_ended_and_gives_the_disk_back() {
    let cluster = Cluster::on_sqlite();
    cluster.settings("retention = \"1s\"");
    cluster.start_server("");
    let folder = cluster.home().join("server");
    let unfinished = cluster.submit("-- true");
    let before = disk_use(&folder);
    cluster.write("lines", format!("{}\n", "x".repeat(999)).repeat(5000));
    let bulky = cluster.submit("--each-line lines -- true");
    assert!(disk_use(&folder) > before + 4 * MIB);
    cluster.dandori(&format!("cancel {bulky}")).ok();
    eventually("the room is back", || disk_use(&folder), |&used| used < before + MIB / 2);
    assert_eq!(ids(&cluster.json("jobs --all")), [unfinished]);
    assert!(cluster.submit("-- true") > bulky, "an id was used again");
}

#[test]
fn disk_use_levels_off_over_rounds_of_purges_and_restarts() {
    let cluster = Cluster::on_sqlite();
    let mut up = cluster.start_up("--cpus 4");
    let folder = cluster.home().join("server");
    cluster.dandori("run -- true").ok();
    let before = disk_use(&folder);
    cluster.write("lines", String::from_iter((0..100_000).map(|n| format!("{n:030}\n"))));
    for _ in 0..3 {
        cluster.dandori("run --name bulk --array 1-200 -- true").ok();
        let held = cluster.submit("--name bulk --hold --each-line lines -- true");
        cluster.dandori(&format!("cancel {held}")).ok();
        cluster.dandori("purge --name bulk").ok();
        eventually("the room is back", || disk_use(&folder), |&used| used < before + MIB);
        up.restart_with(|| cluster.start_up("--cpus 4"));
        assert_eq!(ids(&cluster.json("jobs --all")), [1]);
    }
}
