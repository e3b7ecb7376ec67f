//! `data put`, `get`, `list`, `share` and `remove`, and `--input data:NAME`.

use serde_json::json;

use super::{pieces_in, write_large};
use crate::support::{Cluster, Surfer, assert_contains, eventually};
use crate::users::Person;

#[test]
fn a_file_or_a_folder_arrives_under_its_name_in_a_job_and_anywhere_by_get() {
    let cluster = Cluster::up(2);
    cluster.write("sets/hg38.fa", "ACGT\n");
    cluster.write("pictures/a/1.txt", "one\n");
    cluster.write("own.txt", "own\n");
    cluster.dandori("data put sets/hg38.fa --name genome").ok().says("holds 1 file");
    cluster.dandori("data put pictures").ok();
    let inputs = "--input data:genome --input data:pictures --input own.txt --collect .";
    cluster
        .dandori(&format!("run {inputs} -- sh -c 'cat genome pictures/a/1.txt own.txt > all'"))
        .ok()
        .says("1 file");
    assert_eq!(cluster.read("all"), "ACGT\none\nown\n");

    cluster.dandori("data get genome --to deep/down/g.fa").ok();
    cluster.dandori("data get genome --to deep/").ok();
    cluster.dandori("data get data:pictures --to copy").ok();
    cluster.dandori("data get pictures --to copy").fails(1, "--overwrite");
    cluster.dandori("data get pictures --to copy --overwrite").ok();
    assert_eq!(
        ["deep/down/g.fa", "deep/genome", "copy/a/1.txt"].map(|it| cluster.read(it)),
        ["ACGT\n", "ACGT\n", "one\n"]
    );
    cluster
        .dandori("run -- sh -c 'dandori data get pictures --to inside && cat inside/a/1.txt'")
        .ok()
        .prints("one");

    let listed = cluster.json("data list");
    let facts = |at: usize| json!([listed[at]["name"], listed[at]["size"], listed[at]["reads"]]);
    assert_eq!([facts(0), facts(1)], [json!(["genome", 5, 1]), json!(["pictures", 4, 2])]);
}

#[test]
fn a_job_keeps_the_version_that_it_was_given_and_frees_it_when_it_is_purged() {
    let cluster = Cluster::on_sqlite();
    cluster.start_up("--cpus 2");
    let sum = write_large(&cluster, "big", 9);
    cluster.dandori("data put big").ok();
    let job = cluster.submit_shell("--hold --input data:big", "cksum < big");
    cluster.write("other", "later");
    cluster.dandori("data put other --name big").ok();
    cluster.dandori("run --input data:big -- cat big").ok().prints("later");
    cluster.dandori("data remove big").ok();
    cluster.dandori("submit --input data:big -- true").fails(1, "there is no data set big");

    cluster.dandori(&format!("release {job}")).ok();
    cluster.await_state(job, "succeeded");
    assert_eq!(cluster.logs(job), sum);
    assert_eq!(pieces_in(&cluster.home()).len(), 1);
    cluster.dandori("purge --all").ok();
    eventually("its pieces are freed", || pieces_in(&cluster.home()), Vec::is_empty);
}

#[test]
fn only_its_readers_get_a_data_set_and_only_its_owner_changes_it() {
    let cluster = Cluster::up(2);
    let [ann, bob, eve] = ["ann", "bob", "eve"].map(|name| Person::add(&cluster, name));
    cluster.dandori("project set lab --users eve").ok();
    cluster.write("notes", "s3cret");
    ann.dandori("data put notes").ok().says("can be read by its owner");
    for line in ["data get notes --to stolen", "run --input data:notes -- cat notes"] {
        assert_contains(&bob.dandori(line).exits_badly().stderr, "ann can allow it");
    }
    assert_eq!((bob.json("data list"), cluster.read("stolen")), (json!([]), String::new()));
    bob.dandori("data put notes").fails(1, "another user has a data set named notes");

    ann.dandori("data share notes --users bobb").fails(1, "there is no user bobb");
    ann.dandori("data share notes --users bob --projects lab").ok();
    for reader in [&bob, &eve] {
        reader.dandori("run --input data:notes -- cat notes").ok().prints("s3cret");
        reader.dandori("data share notes --everyone").fails(1, "belongs to ann");
        reader.dandori("data remove notes").fails(1, "belongs to ann");
    }
    ann.dandori("data put notes").ok().says("bob, project lab");
    ann.dandori("data share notes --private").ok();
    eve.dandori("data get notes").fails(1, "may not read");
    cluster.dandori("data remove notes").ok();
    cluster.dandori("audit").ok().prints("data remove");
}

#[test]
fn mistakes_are_named() {
    let cluster = Cluster::up(1);
    cluster.write("genome", "ACGT");
    cluster.write("my file", "");
    cluster.dandori("data put absent").fails(1, "cannot send");
    cluster.dandori("data put 'my file'").fails(2, "--name");
    cluster.dandori("data get absent").fails(1, "`dandori data list`");
    cluster.dandori("data put genome --copies 1000").fails(2, "at most 64");
    cluster.dandori("data put genome").ok();
    cluster.dandori("data share genome").fails(2, "give --users");
    cluster.dandori("submit --input data:genome --input . -- true").fails(2, "would both bring");
    cluster.dandori("submit --input data:../x -- true").fails(2, "cannot be a name");
    cluster.dandori("submit --input s3://sets/a/../b -- true").fails(2, "no part that is empty");
    cluster.dandori("submit --input s3://sets/a -- true").fails(1, "[[s3_inputs]]");
    assert_eq!(cluster.json("jobs --all"), json!([]));
}

#[test]
fn the_page_shares_and_removes_a_data_set() {
    let cluster = Cluster::up(1);
    cluster.write("genome", "ACGT");
    cluster.dandori("data put genome").ok();
    let surfer = Surfer::admin(&cluster);
    assert_contains(&surfer.page("/data"), "its owner");
    assert_contains(
        &surfer.post("/data/share", &[("name", "genome"), ("users", "nobody")]).expect(422),
        "no user nobody",
    );
    surfer.post("/data/share", &[("name", "genome"), ("everyone", "true"), ("copies", "1")]).done();
    assert_eq!(cluster.json("data list")[0]["readers"]["everyone"], true);
    eventually("the replica shows", || surfer.page("/data/plan"), |page| page.contains(">keep<"));
    surfer.post("/data/remove", &[("name", "genome")]).done();
    assert_eq!(cluster.json("data list"), json!([]));
}
