//! `--input s3://...` from a real S3 service. Run through `tests/rigs/with-s3`.

use super::{await_peers, start_peer, transfer_to, write_large};
use crate::support::{Cluster, assert_contains};
use crate::users::Person;

fn rig(name: &str) -> String {
    std::env::var(format!("RIG_S3_{name}")).unwrap()
}

/// A server whose admin may read beneath a prefix of the test's own, which is returned as an address.
fn cluster(prefix: &str) -> (Cluster, String) {
    let cluster = Cluster::new();
    let [endpoint, bucket, access, secret] = ["ENDPOINT", "BUCKET", "ACCESS_KEY", "SECRET_KEY"].map(rig);
    cluster.settings(&format!(
        "[[s3_inputs]]\nendpoint = '{endpoint}'\nbucket = '{bucket}'\nprefix = '{prefix}'\n\
         access_key = '{access}'\nsecret_key = '{secret}'\nusers = ['{}']",
        crate::support::own_account()
    ));
    cluster.start_server("");
    (cluster, format!("s3://{bucket}/{prefix}"))
}

/// `key` is escaped as in a URL. A new service may refuse the first writes while it makes room.
fn put(cluster: &Cluster, file: &str, key: &str) {
    let [endpoint, bucket, access, secret] = ["ENDPOINT", "BUCKET", "ACCESS_KEY", "SECRET_KEY"].map(rig);
    let signed = format!(
        "--aws-sigv4 aws:amz:us-east-1:s3 --user {access}:{secret} -H 'x-amz-content-sha256: UNSIGNED-PAYLOAD'"
    );
    cluster
        .shell(&format!(
            "curl -sS --fail --retry 5 --noproxy '*' {signed} -T {file} {endpoint}/{bucket}/{key}"
        ))
        .ok();
}

#[test]
#[ignore = "needs tests/rigs/with-s3"]
fn an_object_leaves_the_store_once_and_is_never_of_two_versions() {
    let (cluster, top) = cluster("large");
    let _agents = ["a", "b"].map(|name| start_peer(&cluster, name, "--label site=lab"));
    await_peers(&cluster, 2);
    let sum = write_large(&cluster, "big", 20);
    put(&cluster, "big", "large/big.bin");
    let job = format!("--input {top}/big.bin -- sh -c 'cksum < big.bin'");
    for (node, source) in [("a", "from_source"), ("b", "from_peers")] {
        assert_eq!(cluster.dandori(&format!("run --node {node} {job}")).ok().text(), sum);
        assert_eq!(transfer_to(&cluster, node)["tally"][source], 20 << 20);
    }

    write_large(&cluster, "first", 9);
    put(&cluster, "first", "large/big.bin");
    let stale = cluster.submit(&format!("--hold {job}"));
    let later = write_large(&cluster, "later", 9);
    put(&cluster, "later", "large/big.bin");
    cluster.dandori(&format!("release {stale}")).ok();
    assert_contains(cluster.await_state(stale, "failed")["reason"].as_str().unwrap(), "changed");
    assert_eq!(cluster.dandori(&format!("run {job}")).ok().text(), later);
}

#[test]
#[ignore = "needs tests/rigs/with-s3"]
fn a_prefix_arrives_as_a_folder_and_only_what_is_allowed_can_be_named() {
    let (cluster, top) = cluster("small");
    let _agent = start_peer(&cluster, "a", "");
    cluster.write("one", "1\n");
    cluster.write("empty", "");
    for (file, key) in [
        ("one", "small/set/a%20b.txt"),
        ("one", "small/set/in/c"),
        ("empty", "small/set/e"),
        ("one", "smaller"),
    ] {
        put(&cluster, file, key);
    }
    let run = format!("run --input {top}/set/ --collect . -- sh -c 'cat set/e set/a*.txt set/in/c > both'");
    cluster.dandori(&run).ok().says("1 file");
    assert_eq!(cluster.read("both"), "1\n1\n");

    cluster.dandori(&format!("submit --input {top}/set -- true")).fails(1, "end it with a slash");
    cluster.dandori(&format!("submit --input {top}er -- true")).fails(1, "may not read");
    Person::add(&cluster, "ann")
        .dandori(&format!("submit --input {top}/set/ -- true"))
        .fails(1, "ann may not read");
}

#[test]
#[ignore = "needs tests/rigs/with-s3"]
fn a_node_that_cannot_reach_the_store_gets_ranges_from_the_server() {
    let (cluster, top) = cluster("relayed");
    let _agent = start_peer(&cluster, "a", "");
    cluster.write("digits", "0123456789");
    put(&cluster, "digits", "relayed/digits");
    let range = r#"curl -sS --noproxy "*" --oauth2-bearer $DANDORI_TOKEN "$DANDORI_URL/v1/run/objects/0/contents?offset=3&length=4""#;
    assert_eq!(cluster.dandori(&format!("run --input {top}/digits -- sh -c '{range}'")).ok().text(), "3456");
}
