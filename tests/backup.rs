//! Backup, restore, and the move to PostgreSQL.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::Value;

use crate::support::{Cluster, Database, Process, eventually};

/// What `seq LAST` prints.
pub fn counting(last: u32) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}

#[track_caller]
pub fn await_logs(cluster: &Cluster, id: u64, expected: &str) {
    let look = || cluster.dandori(&format!("logs {id}")).text().len();
    eventually("the output has come", look, |&length| length >= expected.len());
    assert!(cluster.logs(id) == expected, "the output of job {id} has changed");
}

/// Something of every kind that a server keeps.
pub struct Work {
    small: u64,
    large: u64,
    staged: u64,
    waiting: u64,
    fed: u64,
    jobs: Vec<Value>,
    token: String,
    pin: Value,
}

impl Work {
    /// It needs a node.
    pub fn done_on(cluster: &Cluster) -> Self {
        cluster.write("numbers", counting(200_000));
        let small = cluster.submit("--name naïve -- echo small");
        let large = cluster.submit("-- seq 800000");
        let staged = cluster.submit_shell("--input numbers --collect twice", "cat numbers numbers > twice");
        cluster.dandori("wait").ok();
        let waiting = cluster.submit("--hold --input numbers -- cat numbers");
        // It fails, so its input is kept for a retry.
        cluster.shell("seq 30000 | dandori run -- sh -c 'cat; exit 3'").exits(3);
        let (fed, token) = (waiting + 1, cluster.dandori("user add ann --account nobody").ok().text());
        let jobs = [small, large, staged, fed].map(|id| cluster.job(id)).into();
        cluster.dandori("survey answer memory=4").ok();
        let pin = cluster.json("status")["pin"].clone();
        Self { small, large, staged, waiting, fed, jobs, token: token.trim().into(), pin }
    }

    /// It needs a node, and can be asked once.
    #[track_caller]
    pub fn is_all_on(&self, cluster: &Cluster) {
        for before in &self.jobs {
            let now = cluster.job(&before["id"]);
            for field in ["name", "user", "state", "exit_code", "submitted", "ended", "usage", "nodes"] {
                assert_eq!(now[field], before[field], "{field} of {now:#}");
            }
        }
        assert_eq!(cluster.logs(self.small), "small\n");
        assert!(cluster.logs(self.large) == counting(800_000));
        cluster.dandori(&format!("get {} --to fetched", self.staged)).ok();
        assert!(cluster.read("fetched/twice") == counting(200_000).repeat(2));
        assert_eq!(cluster.json("status")["pin"], self.pin);
        assert_eq!(cluster.json("survey show")["respondents"], 1);
        let as_ann = cluster.dandori_with("jobs --all --json", |command| {
            command.env("DANDORI_TOKEN", &self.token);
        });
        assert_eq!(as_ann.ok().json(), serde_json::json!([]));

        cluster.dandori(&format!("release {}", self.waiting)).ok();
        cluster.await_state(self.waiting, "succeeded");
        assert!(cluster.logs(self.waiting) == counting(200_000));
        cluster.dandori(&format!("retry {}", self.fed)).ok();
        assert_eq!(cluster.await_state(self.fed, "failed")["attempts"], 2);
        assert!(cluster.logs(self.fed) == counting(30_000));
    }
}

/// A job that has printed half of its output, and stands at `gate half`.
pub fn half_done(cluster: &Cluster) -> u64 {
    let id = cluster.submit_shell("--no-requeue", "seq 100000; gate half; seq 100001 200000; gate end");
    await_logs(cluster, id, &counting(100_000));
    id
}

/// The job ends in its first attempt, with all its output.
#[track_caller]
pub fn finish(submitted_at: &Cluster, cluster: &Cluster, id: u64) {
    submitted_at.open("half");
    submitted_at.open("end");
    assert_eq!(cluster.await_state(id, "succeeded")["attempts"], 1);
    assert!(cluster.logs(id) == counting(200_000));
}

/// So that agents find the second cluster's server where the first one's was.
pub fn hand_over_address(from: &Cluster, to: &Cluster) {
    fs::copy(from.home().join("server/address"), to.home().join("server/address")).unwrap();
}

fn is_private(path: &Path) -> bool {
    fs::metadata(path).unwrap().permissions().mode() & 0o777 == 0o600
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

fn comes_back_elsewhere(first: &Cluster, second: &Cluster) {
    let mut server = first.start_server("--tls");
    let _agent = first.start_agent("one", "--cpus 2");
    let (work, running) = (Work::done_on(first), half_done(first));
    let path = first.path("saved");
    assert_eq!(first.json("backup saved")["jobs"], 6);
    assert!(is_private(&path));
    // The server that is lost takes the rest of the output with it.
    first.open("half");
    await_logs(first, running, &counting(200_000));
    let later = first.submit("--hold -- true");
    server.kill();

    let restored = second.json(&format!("restore {}", path.display()));
    assert_eq!(restored["kept_in"], serde_json::json!([]));
    hand_over_address(first, second);
    let _server = second.start_server("--tls");
    second.await_node("one", "up");
    finish(first, second, running);
    work.is_all_on(second);
    second.dandori(&format!("show {later}")).fails(1, "there is no job");
    let next = second.submit("--hold -- true");
    assert!(next > later + 1000 && restored["next_job"] == next, "{next}");
    second.dandori("user add bob --account nobody").ok();
    second.dandori("audit").ok().prints("backup").prints("restore").prints("the backup of");
}

#[test]
fn a_backup_brings_a_cluster_back_on_another_host() {
    comes_back_elsewhere(&Cluster::new(), &Cluster::new());
}

#[test]
#[ignore = "needs tests/rigs/with-postgres"]
fn a_backup_goes_from_sqlite_to_postgres_and_back() {
    for is_to_postgres in [true, false] {
        let (sqlite, postgres) = (Cluster::on_sqlite(), Cluster::new());
        postgres.database();
        if is_to_postgres {
            comes_back_elsewhere(&sqlite, &postgres)
        } else {
            comes_back_elsewhere(&postgres, &sqlite)
        }
    }
}

#[test]
fn a_backup_of_a_busy_server_is_of_one_moment() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let _agent = cluster.start_agent("one", "--cpus 4");
    let id = cluster.submit_shell("--array 1-200", "seq 3000; [ $DANDORI_TASK != 200 ] || gate last");
    eventually(
        "some tasks are done",
        || cluster.job(id),
        |job| job["tasks"]["succeeded"].as_u64() > Some(10),
    );
    cluster.dandori("backup saved").ok();
    cluster.open("last");
    cluster.await_state(id, "succeeded");
    server.stop();

    cluster.dandori("restore --force saved").ok();
    let _server = cluster.start_server("");
    assert_eq!(cluster.await_state(id, "succeeded")["tasks"]["succeeded"], 200);
    assert!(cluster.logs(id) == counting(3000).repeat(200));
}

#[test]
fn a_backup_that_is_not_whole_harms_nothing() {
    let cluster = Cluster::new();
    let mut up = cluster.start_up("--cpus 1");
    let kept = cluster.submit("-- seq 50000");
    cluster.dandori("wait").ok();
    cluster
        .dandori("backup saved")
        .ok()
        .prints("1 job, all output and all workspaces")
        .prints("in 1 large file");
    let later = cluster.submit("-- seq 60000");
    cluster.dandori("wait").ok();
    cluster.dandori("restore --check saved").ok().prints("is whole");
    cluster.dandori("restore --force saved").fails(1, "the server is running");
    up.stop();

    let whole = fs::read(cluster.path("saved")).unwrap();
    let mut changed = whole.clone();
    changed[whole.len() - 1000] ^= 1;
    for (bytes, expected) in [
        (&whole[..whole.len() - 1], "cut short"),
        (&whole[..whole.len() / 2], "cut short"),
        (&changed, "is damaged"),
        (&[&whole[..], b"\n"].concat(), "after its end"),
        (&[b"dandori backup 2", &whole[16..]].concat(), "upgrade dandori"),
        (&[], "not what `dandori backup` writes"),
    ] {
        cluster.write("harmed", bytes);
        cluster.dandori("restore --force harmed").fails(1, expected);
        cluster.dandori("restore --check harmed").fails(1, expected);
    }
    cluster.dandori("restore absent").fails(1, "absent");
    cluster.dandori("restore saved").fails(1, "--force");
    let mut up = cluster.start_up("--cpus 1");
    assert!(cluster.logs(later) == counting(60_000));
    up.stop();

    let old = cluster.json("restore --force saved")["kept_in"][0].as_str().unwrap().to_owned();
    assert!(Path::new(&old).join(format!("output/{later}")).exists());
    let _up = cluster.start_up("--cpus 1");
    assert!(cluster.logs(kept) == counting(50_000));
    cluster.dandori(&format!("show {later}")).fails(1, "there is no job");
    assert_eq!(cluster.dandori("run -- echo again").ok().text(), "again\n");
}

#[test]
fn a_backup_that_fails_leaves_the_last_one() {
    let cluster = Cluster::up(1);
    let id = cluster.submit("-- seq 50000");
    cluster.dandori("wait").ok();
    cluster.write("notes", "mine");
    cluster.dandori("backup notes").fails(1, "is not a backup");
    cluster.dandori("backup .").fails(1, "is not a file");
    cluster.dandori("backup nowhere/saved").fails(1, "cannot write nowhere/saved");
    let token = cluster.dandori("user add ann --account nobody").ok().text();
    let as_ann = cluster.dandori_with("backup saved", |command| {
        command.env("DANDORI_TOKEN", token.trim());
    });
    as_ann.fails(1, "only an admin");
    cluster.dandori("run -- dandori backup saved").fails(1, "only an admin");
    cluster.dandori("backup saved").ok();
    cluster.dandori("backup saved").ok();

    let before = fs::read(cluster.path("saved")).unwrap();
    fs::create_dir(cluster.home().join(format!("server/output/{id}/0.stderr"))).unwrap();
    cluster.dandori("backup saved").fails(1, "no backup was made").says("0.stderr");
    assert!(fs::read(cluster.path("saved")).unwrap() == before);
    assert_eq!(
        (names_in(&cluster.path("")), cluster.read("notes")),
        (vec!["notes".into(), "saved".into()], "mine".into())
    );
}

#[test]
fn files_are_not_left_behind_in_a_former_folder() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let _agent = cluster.start_agent("one", "--cpus 2");
    let (work, running) = (Work::done_on(&cluster), half_done(&cluster));
    server.stop();

    let (start, first) = ("server --listen 127.0.0.1:0", cluster.path("first"));
    cluster.settings(&format!("files = {first:?}"));
    cluster.dandori(start).fails(1, "`dandori move --files").says(cluster.home().to_str().unwrap());
    // As a copy that was broken off leaves it.
    fs::create_dir_all(first.join(format!("output/{running}"))).unwrap();
    let streams = cluster.home().join(format!("server/output/{running}"));
    cluster.write(&format!("first/output/{running}/{}", names_in(&streams)[0]), counting(10));
    cluster.dandori("move").ok().prints("Moved").prints("moved-1");
    cluster.dandori("move").fails(1, "nowhere to move to");
    cluster.start_server("").stop();

    cluster.settings("");
    cluster.dandori(start).fails(1, first.to_str().unwrap());
    cluster.dandori(&format!("{start} --files second")).fails(1, first.to_str().unwrap());
    cluster.dandori("move --files second").ok();
    cluster.start_server("--files second").stop();

    // By hand, it needs no command.
    fs::rename(cluster.path("second"), cluster.path("third")).unwrap();
    let _server = cluster.start_server("--files third");
    finish(&cluster, &cluster, running);
    work.is_all_on(&cluster);
    cluster.dandori("audit").ok().prints(&format!("files to {}", first.display()));
}

#[test]
fn output_whose_file_is_gone_is_not_taken_for_none() {
    let cluster = Cluster::up(1);
    let id = cluster.submit_shell("--array 1-2", "echo small; [ $DANDORI_TASK = 1 ] || seq 100000");
    cluster.dandori("wait").ok();
    fs::rename(cluster.home().join(format!("server/output/{id}")), cluster.path("away")).unwrap();
    let logs = cluster.dandori(&format!("logs {id}")).exits(1).says("has lost the output").says("task 2");
    assert_eq!(logs.text(), "small\n");
    assert_eq!(cluster.dandori(&format!("logs {id} --stderr")).ok().text(), "");
}

/// Returns the server on the new database, and what `move` said.
pub fn moves_with_its_running_job(
    cluster: &Cluster,
    database: &Database,
    meanwhile: impl FnOnce(),
) -> (Process, Value) {
    let mut server = cluster.start_server("--tls");
    let _agent = cluster.start_agent("one", "--cpus 2");
    let (work, running) = (Work::done_on(cluster), half_done(cluster));
    let line = format!("move --to {}", database.url);
    cluster.dandori(&line).fails(1, "the server is running");
    server.stop();
    meanwhile();

    let moved = cluster.json(&line);
    assert_eq!(moved["rows"]["jobs"], 6);
    assert!(Path::new(moved["kept_in"][0].as_str().unwrap()).join("dandori.db").exists());
    cluster.dandori("server --listen 127.0.0.1:0").fails(1, &database.name);
    cluster.dandori(&line).fails(1, "nothing to move");
    let server = cluster.start_server(&format!("--tls --database {}", database.url));
    finish(cluster, cluster, running);
    work.is_all_on(cluster);
    assert_eq!(cluster.submit("--hold -- true"), running + 1);
    cluster.dandori("user add bob --account nobody").ok();
    cluster.dandori("audit").ok().prints("from SQLite to");
    (server, moved)
}

#[test]
#[ignore = "needs tests/rigs/with-postgres"]
fn a_server_moves_to_postgres_while_its_jobs_run() {
    let database = Database::create().unwrap().unwrap();
    let cluster = Cluster::on_sqlite();
    let (mut server, _) = moves_with_its_running_job(&cluster, &database, || {});

    let other = Cluster::on_sqlite();
    let mut its_server = other.start_server("");
    let id = other.submit("--hold -- true");
    its_server.stop();
    let line = format!("move --to {}", database.url);
    other.dandori(&line).fails(1, "a server is running on it");
    server.stop();
    let look = || other.dandori(&line).exits(1).says(&database.name).stderr;
    eventually("the database is seen to be taken", look, |words| words.contains("already holds a cluster"));
    let _server = other.start_server("");
    assert_eq!(other.job(id)["state"], "held");
}
