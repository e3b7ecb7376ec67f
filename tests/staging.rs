//! Jobs whose files travel to their node and back.

mod flags;
mod relay;
mod storing;
mod transfers;
mod trust;

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{Cluster, assert_contains};

pub const MIB: usize = 1 << 20;

/// Bytes that no other seed gives.
pub fn noise(seed: u8, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
    bytes
}

/// Every file beneath a folder, if there is one.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let files = |entry: fs::DirEntry| match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
        true => files_in(&entry.path()),
        false => vec![entry.path()],
    };
    let mut found: Vec<_> = entries.flat_map(files).collect();
    found.sort();
    found
}

/// As paths from that folder, with spaces between them.
fn listing(cluster: &Cluster, folder: &str) -> String {
    let top = cluster.path(folder);
    let names = files_in(&top).into_iter().map(|file| file.strip_prefix(&top).unwrap().display().to_string());
    names.collect::<Vec<_>>().join(" ")
}

pub fn blobs(cluster: &Cluster) -> Vec<PathBuf> {
    files_in(&cluster.home().join("server/blobs"))
}

/// With `up` running on a node whose scratch space is in the test's own folder.
fn up_with_scratch(cpus: u32) -> Cluster {
    let cluster = Cluster::new();
    cluster.settings(&format!("[agent]\nscratch = {:?}", cluster.path("scratch")));
    cluster.start_up(&format!("--cpus {cpus} --memory 4G"));
    cluster
}

/// The pieces in the cache of that node.
fn cached(cluster: &Cluster) -> Vec<PathBuf> {
    let is_cached = |file: &PathBuf| file.parent().unwrap().ends_with("cache");
    files_in(&cluster.path("scratch")).into_iter().filter(is_cached).collect()
}

/// The only way in which these tests delete.
fn remove(cluster: &Cluster, file: &Path) {
    let root = cluster.path("..").canonicalize().unwrap();
    assert!(file.canonicalize().unwrap().starts_with(root), "{file:?} is not the test's own");
    fs::remove_file(file).unwrap();
}

/// For a staged job's script, which has neither the tests' `PATH` nor their folder.
fn gate(cluster: &Cluster, name: &str) -> String {
    format!("{}/tests/support/bin/gate {}", env!("CARGO_MANIFEST_DIR"), cluster.path(name).display())
}

#[test]
fn a_job_gets_its_inputs_in_a_scratch_folder_and_its_results_come_back() {
    let cluster = Cluster::up(1);
    cluster.write("data/a.txt", "first\n");
    cluster.write("data/deep/b.txt", "second\n");
    cluster.write("unsent.txt", "");
    let script =
        "pwd; ls; mkdir out; cat data/a.txt data/deep/b.txt > out/both.txt; echo 1 > x.csv; echo 2 > y.log";
    let id = cluster.submit_shell("--input data --collect out --collect '*.csv'", script);
    cluster.write("data/a.txt", "changed after the submit\n");
    cluster.await_state(id, "succeeded");

    let logs = cluster.logs(id);
    let (scratch, seen) = logs.split_once('\n').unwrap();
    assert_eq!(seen, "data\n");
    assert!(!Path::new(scratch).starts_with(cluster.path("")) && !Path::new(scratch).exists(), "{scratch}");
    assert!(!cluster.path("out").exists());

    let fetched = cluster.json(&format!("get {id} --to new/results"));
    assert_eq!(listing(&cluster, "new/results"), "out/both.txt x.csv");
    assert_eq!(cluster.read("new/results/out/both.txt"), "first\nsecond\n");
    assert_eq!((&fetched["files"][1]["path"], &fetched["size"]), (&"new/results/x.csv".into(), &15.into()));
    cluster.write("x.csv", "an older result");
    assert_eq!(
        cluster.dandori(&format!("get {id}")).ok().says("Fetched 2 files (15B) to this folder").text(),
        ""
    );
    assert_eq!(cluster.read("x.csv"), "1\n");
}

#[test]
fn modes_times_links_empty_folders_and_odd_names_survive_both_ways() {
    let cluster = Cluster::up(1);
    let make = r#"mkdir -p in/empty in/sub && cd in && printf x > "$(printf 'caf\351 \n*')" && : > zero &&
        printf y > sub/tool && chmod 4750 sub/tool && printf z > secret && chmod 400 secret && ln -s ../secret sub/link &&
        ln -s /etc/passwd away && mkfifo pipe && touch -h -d '2001-02-03 04:05:06.789' * sub/* ."#;
    cluster.shell(make).ok();
    let list = |folder: &str| {
        let find =
            format!("cd {folder} && find . ! -name away ! -name pipe -printf '%p %y %m %T@ %l\\n' | sort");
        cluster.shell(&find).ok().stdout
    };
    let submitted = cluster.dandori("submit --input in --collect out -- cp -a in out").ok();
    let submitted = submitted.says(r#""in/away" is not sent: it is a link"#).says(r#""in/pipe" is not sent"#);
    cluster.await_state(submitted.text().trim(), "succeeded");
    cluster.shell("umask 022 && dandori get 1 && chmod u-s in/sub/tool").ok();
    assert_eq!(list("out").escape_ascii().to_string(), list("in").escape_ascii().to_string());
    assert_eq!(cluster.read("out/sub/link"), "z");
}

#[test]
fn run_fetches_by_itself_even_after_a_failure_or_a_timeout() {
    let cluster = Cluster::up(1);
    cluster.dandori("run --collect partial -- sh -c 'echo so far > partial; exit 3'").exits(3);
    assert_eq!(cluster.read("partial"), "so far\n");
    cluster.write("sub/in", "late\n");
    cluster
        .dandori("run --chdir sub --input in --collect late --time 3s -- sh -c 'cp in late; sleep 600'")
        .exits_badly();
    assert_eq!(cluster.job(2)["cause"], "timeout");
    assert_eq!(cluster.read("sub/late"), "late\n");
}

#[test]
fn only_the_last_attempts_files_come_back() {
    let cluster = Cluster::up(1);
    let script =
        format!("touch try-$DANDORI_ATTEMPT; [ $DANDORI_ATTEMPT = 2 ] && {}", gate(&cluster, "second"));
    let id = cluster.submit_shell("--retries 1 --collect 'try-*'", &script);
    cluster.await_gate("second");
    cluster.dandori(&format!("get {id}")).fails(1, "its files come back when it ends");
    cluster.open("second");
    cluster.await_state(id, "succeeded");
    cluster.dandori(&format!("get {id} --to got")).ok();
    assert_eq!(listing(&cluster, "got"), "try-2");
}

#[test]
fn a_cancelled_job_brings_back_what_it_has() {
    let cluster = Cluster::up(1);
    let id = cluster.submit_shell("--collect so-far", &format!("touch so-far; {}", gate(&cluster, "never")));
    cluster.await_gate("never");
    cluster.dandori(&format!("cancel {id}")).ok();
    cluster.await_state(id, "cancelled");
    cluster.dandori(&format!("get {id} --to got")).ok();
    assert_eq!(listing(&cluster, "got"), "so-far");
}

#[test]
fn the_tasks_of_an_array_never_overwrite_each_other() {
    let cluster = Cluster::up(2);
    let id = cluster.submit_shell(
        "--array 1-3 --collect out",
        "mkdir out; echo $DANDORI_TASK > out/$((DANDORI_TASK % 2))",
    );
    cluster.await_state(id, "succeeded");
    cluster.dandori(&format!("get {id} --to apart")).ok().says("3 files (6B) of 3 tasks");
    assert_eq!(listing(&cluster, "apart"), "1_1/out/1 1_2/out/0 1_3/out/1");
    cluster
        .dandori(&format!("get {id} --to merged --merge"))
        .ok()
        .says("task 1_3: names that another task has used");
    assert_eq!(listing(&cluster, "merged"), "1_3/out/1 out/0 out/1");
    assert_eq!(cluster.read("merged/out/1"), "1\n");
    cluster.dandori(&format!("get {id}_2 --to one")).ok();
    assert_eq!(listing(&cluster, "one"), "out/0");
}

#[test]
fn a_line_takes_the_place_of_braces_in_a_pattern() {
    let cluster = Cluster::up(2);
    cluster.write("data/a[1]", "a");
    cluster.write("data/b", "b");
    cluster.write("lines", "data/a[1]\n./data/b\n");
    let id = cluster.submit("--each-line lines --input data --collect {}.copy -- sh -c 'cp \"$0\" \"$0.copy\"; touch data/a1.copy' {}");
    cluster.await_state(id, "succeeded");
    cluster.dandori(&format!("get {id} --to got --merge")).ok();
    assert_eq!(listing(&cluster, "got"), "data/a[1].copy data/b.copy");
}

#[test]
fn what_did_not_come_back_is_said() {
    let cluster = Cluster::up(1);
    let id = cluster.submit_shell(
        "--collect '*.png' --collect out",
        "mkdir out; ln -s /etc/passwd out/link; touch out/ok",
    );
    cluster.await_state(id, "succeeded");
    let got =
        cluster.dandori(&format!("get {id} --to got")).ok().says(r#"--collect "*.png" matched nothing"#);
    assert_contains(&got.stderr, r#""out/link" was not collected: it is a link to "/etc/passwd""#);
    assert_eq!(listing(&cluster, "got"), "out/ok");

    let [plain, bare, held] =
        ["", "--stage", "--hold --collect x"].map(|flags| cluster.submit(&format!("{flags} -- true")));
    cluster.dandori(&format!("get {plain}")).fails(1, "was not staged");
    cluster.dandori(&format!("get {bare}")).fails(1, "was given no --collect");
    cluster.dandori(&format!("cancel {held}")).ok();
    cluster
        .dandori(&format!("get {held}"))
        .fails(1, "no files have come back from job 4, which was cancelled");
    cluster.dandori("get 99").fails(1, "there is no job 99");
}

#[test]
fn a_wildcard_does_not_bring_back_inputs_that_are_unchanged() {
    let cluster = Cluster::up(1);
    for name in ["kept", "edited", "named"] {
        cluster.write(name, "sent");
    }
    let id = cluster.submit_shell("--input . --collect . --collect named", "echo more >> edited; touch .new");
    cluster.await_state(id, "succeeded");
    cluster.dandori(&format!("get {id} --to got")).ok();
    assert_eq!(listing(&cluster, "got"), ".new edited named");
}

#[test]
fn an_input_that_is_changed_comes_back_though_its_size_and_time_are_the_same() {
    let cluster = Cluster::up(1);
    for name in ["a", "b", "c", "kept"] {
        cluster.write(&format!("sw/{name}"), &name[..1]);
    }
    cluster.shell("touch -r sw/a sw/*").ok();
    let id = cluster.submit_shell("--input sw --collect sw", "cp -p sw/a sw/c; mv sw/b sw/a");
    cluster.await_state(id, "succeeded");
    cluster.dandori(&format!("get {id} --to got")).ok();
    assert_eq!(listing(&cluster, "got"), "sw/a sw/c");
    assert_eq!([cluster.read("got/sw/a"), cluster.read("got/sw/c")], ["b", "a"]);
}

#[test]
fn numbers_take_the_place_of_fields_in_a_pattern() {
    let cluster = Cluster::up(2);
    let collect = "--collect out_%a --collect %j.%n --collect %%a";
    let id = cluster.submit_shell(&format!("--array 3-4 {collect}"), "touch out_3 out_4 1.1 1.2 2.1 %a");
    cluster.await_state(id, "succeeded");
    cluster.dandori(&format!("get {id} --to got")).ok();
    assert_eq!(listing(&cluster, "got"), "1_3/%a 1_3/1.1 1_3/out_3 1_4/%a 1_4/1.1 1_4/out_4");
}

#[test]
fn get_counts_apart_the_tasks_that_gave_nothing() {
    let cluster = Cluster::up(1);
    let script = format!("touch out; [ $DANDORI_TASK = 1 ] || {}", gate(&cluster, "never"));
    let id = cluster.submit_shell("--array 1-4 --collect out", &script);
    cluster.await_gate("never");
    cluster.await_state(format!("{id}_1"), "succeeded");
    cluster.dandori(&format!("cancel {id}_4")).ok();
    let got = cluster.dandori(&format!("get {id}")).ok().says("of 1 of the 4 tasks");
    got.says("from the others (2 unfinished, 1 ended without files).");
}
