//! Whose files are whose, and what a job or its node can make `get` write.

use dandori_client::{Client, Error, Shelf};
use dandori_model::files::{ContentsQuery, Hash, Manifest, Parcel};
use dandori_model::{JobId, Submission};
use serde_json::{Value, json};

use super::{MIB, gate, listing, noise};
use crate::support::{Cluster, Signal, assert_contains, own_account, signal};

fn client(cluster: &Cluster, token: &str) -> Client {
    Client::new(cluster.login()["url"].as_str().unwrap(), None, token).unwrap()
}

fn user(cluster: &Cluster, name: &str) -> Client {
    let account = own_account();
    client(cluster, &cluster.dandori(&format!("user add {name} --account {account}")).ok().text())
}

/// Of one file.
fn manifest_of(bytes: &[u8]) -> Manifest {
    let manifest = json!({
        "entries": [{"path": "file", "kind": {"file": bytes.len()}, "mode": 0o644, "modified": 0}],
        "pieces": [{"hash": blake3::hash(bytes).to_string(), "size": bytes.len()}],
    });
    serde_json::from_value(manifest).unwrap()
}

fn with_inputs(manifest: Hash) -> Submission {
    let inputs = Parcel { manifest, files: 1, size: Default::default() };
    let launch = json!({"program": {"command": ["true"]}, "folder": "/", "staging": {"inputs": inputs}});
    serde_json::from_value(json!({"launch": launch})).unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Error>, expected: u16, part: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::Refused { status, .. } if status == expected), "{error:?}");
    assert_contains(&error.to_string(), part);
}

#[test]
fn a_hash_gives_nobody_the_file_of_another_nor_tells_of_it() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let (ann, bob, secret) = (user(&cluster, "ann"), user(&cluster, "bob"), noise(1, MIB));
    let manifest = manifest_of(&secret);
    let (piece, unknown) = (manifest.pieces[0].hash, ann.offer_files(&manifest).unwrap());
    assert_refused(ann.submit(&with_inputs(unknown.manifest)), 410, "does not have all");
    ann.put_piece(piece, &secret).unwrap();
    assert_refused(ann.submit(&with_inputs(piece)), 410, "does not have all");
    let (hash, hers) = (unknown.manifest, ann.submit(&with_inputs(unknown.manifest)).unwrap().job.id);
    let fetch = |client: &Client, job| {
        client.contents(Shelf::Job(job), hash, ContentsQuery::default(), &mut vec![0; MIB])
    };
    fetch(&ann, hers).unwrap();

    assert_refused(bob.submit(&with_inputs(hash)), 410, "does not have all");
    assert_eq!(bob.offer_files(&manifest).unwrap(), unknown);
    assert_refused(bob.submit(&with_inputs(hash)), 410, "does not have all");
    assert_refused(bob.put_piece(piece, b"a guess"), 422, "does not have the hash");
    assert_refused(fetch(&bob, hers), 403, "belongs to ann");
    assert_refused(bob.manifest(Shelf::Job(hers), hash), 403, "belongs to ann");
    assert_refused(bob.results(hers.into(), 0), 403, "belongs to ann");
    let his =
        bob.submit(&with_inputs(bob.offer_files(&Manifest::default()).unwrap().manifest)).unwrap().job.id;
    assert_refused(fetch(&bob, his), 404, "has no such files");
    assert_refused(bob.run_files(), 403, "for a running job");
    assert_refused(bob.offer_results(&manifest), 403, "for a running job");
    assert_refused(bob.put_piece(piece, &noise(1, 8 * MIB + 1)), 413, "at most 8M");
}

/// A running job that collects `out`, and a client with its token.
fn running_job(cluster: &Cluster) -> (JobId, Client) {
    let script = format!(
        "echo $PPID > {}; echo $DANDORI_TOKEN > {}; {}",
        cluster.path("keeper").display(),
        cluster.path("token").display(),
        gate(cluster, "end")
    );
    let id = cluster.submit_shell("--no-requeue --collect out", &script);
    cluster.await_gate("end");
    (JobId(id), client(cluster, &cluster.read("token")))
}

fn entries(entries: &[(&str, Value, u32)]) -> Manifest {
    let entry = |(path, kind, mode): &(&str, Value, u32)| json!({"path": path, "kind": kind, "mode": mode, "modified": 0});
    serde_json::from_value(json!({"entries": entries.iter().map(entry).collect::<Vec<_>>()})).unwrap()
}

#[test]
fn the_server_takes_no_manifest_that_leads_out_of_its_folder() {
    let cluster = Cluster::up(1);
    let (id, job) = running_job(&cluster);
    let (file, link) = (json!({"file": 0}), |target| json!({"link": target}));
    for (manifest, message) in [
        (entries(&[("../x", file.clone(), 0o644)]), "not a path inside a folder"),
        (entries(&[("/x", file.clone(), 0o644)]), "not a path inside a folder"),
        (entries(&[("out", file.clone(), 0o4755)]), "only the permissions travel"),
        (entries(&[("out", link("../x"), 0o777)]), "leads out of its folder"),
        (entries(&[("out", link("x"), 0o777), ("out/y", file.clone(), 0o644)]), "not in a folder"),
        (entries(&[("out", link("x"), 0o777), ("out", json!("folder"), 0o755)]), "each path once"),
        (entries(&[("out", json!({"file": 1}), 0o644)]), "must add up"),
    ] {
        assert_refused(job.offer_results(&manifest), 422, message);
    }
    cluster.open("end");
    cluster.await_state(id, "succeeded");
    assert_refused(job.offer_results(&Manifest::default()), 401, "ended with it");
}

#[test]
fn get_writes_nothing_that_was_not_asked_for() {
    let cluster = Cluster::up(1);
    let (id, job) = running_job(&cluster);

    job.offer_results(&entries(&[
        (".profile", json!({"file": 0}), 0o644),
        ("out", json!({"file": 0}), 0o644),
    ]))
    .unwrap();
    // Or else the true results would replace these.
    signal(cluster.read("keeper").trim().parse().unwrap(), Signal::KILL);
    cluster.await_state(id, "failed");
    cluster.dandori(&format!("get {id} --to got")).fails(1, r#"".profile", which --collect did not ask for"#);
    assert_eq!(listing(&cluster, "got"), "");
}

#[test]
fn get_follows_no_link_that_is_in_its_way() {
    let cluster = Cluster::up(1);
    let id = cluster.submit_shell("--collect .", "echo new > file; mkdir out; echo new > out/x");
    cluster.await_state(id, "succeeded");
    cluster.write("outside/x", "old");
    cluster.shell("mkdir got && ln -s ../outside/x got/file && ln -s ../outside got/out").ok();
    cluster
        .dandori(&format!("get {id} --to got"))
        .fails(1, r#""got/out": it is a link, and none is followed"#);
    assert_eq!((cluster.read("got/file"), cluster.read("outside/x")), ("new\n".into(), "old".into()));
}
