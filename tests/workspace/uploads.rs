//! Uploads that fail, and the quota.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;

use serde_json::json;
use ureq::SendBody;

use super::{names, put, server};
use crate::api::Caller;
use crate::staging::{MIB, blobs, files_in, noise};
use crate::support::{Cluster, Surfer, assert_contains, eventually, mount_namespace, own_account};

/// An upload that the test sends at its own pace.
fn begin(cluster: &Cluster, path: &str, length: usize) -> TcpStream {
    let login = cluster.login();
    let [url, token] = ["url", "token"].map(|key| login[key].as_str().unwrap());
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    let headers = format!(
        "host: test\r\nauthorization: Bearer {token}\r\ncontent-length: {length}\r\nconnection: close"
    );
    write!(stream, "PUT /v1/workspace/file?path={path} HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream
}

fn finish(mut stream: TcpStream, rest: &[u8]) -> String {
    let mut answer = String::new();
    stream.write_all(rest).unwrap();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[test]
fn an_upload_that_breaks_off_leaves_the_old_file_and_no_fragment() {
    let (cluster, api) = server();
    put(&api, "data", "old");
    let mut upload = begin(&cluster, "data", 20 * MIB);
    upload.write_all(&noise(1, 9 * MIB)).unwrap();
    eventually("a piece is written", || blobs(&cluster), |blobs| !blobs.is_empty());
    assert_eq!(api.call("GET /v1/workspace/file?path=data").ok(), "old");
    drop(upload);
    eventually("no fragment is left", || blobs(&cluster), Vec::is_empty);
    assert_eq!(api.call("GET /v1/workspace/file?path=data").ok(), "old");
    assert_eq!(cluster.json("workspace quota")["used"], 3);
}

#[test]
fn the_quota_holds_for_uploads_at_once_and_of_unknown_length() {
    let (cluster, api) = server();
    let set = |flags: &str| cluster.json(&format!("workspace quota {} {flags}", own_account()));
    assert_eq!(set("--set 12M")["quota"], 12 * MIB);
    let endless = SendBody::from_owned_reader(std::io::Cursor::new(noise(1, 13 * MIB)));
    api.send("PUT /v1/workspace/file?path=a", endless).refuses(413, "quota of 12M");
    eventually("no fragment is left", || blobs(&cluster), Vec::is_empty);

    let mut first = begin(&cluster, "a", 10 * MIB);
    first.write_all(&noise(2, 9 * MIB)).unwrap();
    eventually("it is under way", || blobs(&cluster), |blobs| !blobs.is_empty());
    cluster.write("b", noise(3, 3 * MIB));
    cluster.dandori("workspace put b").fails(1, "needs 3M, and your workspace has 2M left");
    set("--set 9M");
    assert_contains(&finish(first, &noise(4, MIB)), "413 Payload");
    eventually("no fragment is left", || blobs(&cluster), Vec::is_empty);

    cluster.dandori("workspace put b").ok();
    set("--set 1K");
    put(&api, "b", noise(5, MIB));
    let deep = |name: &str| json!({"path": format!("{name}/").repeat(60)});
    api.post("/v1/workspace/folders", &deep("x")).ok();
    api.post("/v1/workspace/folders", &deep("y")).refuses(413, "at most 100 files and folders");
    assert_eq!(set("--reset")["quota"], 20_u64 << 30);
    cluster.dandori("audit").ok().prints("workspace quota");
}

#[test]
fn an_upload_to_a_full_disk_says_so_and_keeps_the_old_file() {
    let cluster = Cluster::new();
    let mut server = cluster.spawn_shell(&format!(
        r#"mkdir -p "$DANDORI_HOME/server" && exec unshare {} sh -c '
            mount -t tmpfs -o size=50m,mode=700 tmpfs "$DANDORI_HOME/server" &&
            exec dandori server --listen 127.0.0.1:0'"#,
        mount_namespace()
    ));
    let look = || {
        assert!(server.is_running(), "this test needs root or user namespaces: {}", server.stderr());
        cluster.dandori("status").status.success()
    };
    eventually("the server answers", look, |&answers| answers);
    let folder = PathBuf::from(format!("/proc/{}/root{}/server", server.pid(), cluster.home().display()));
    let (api, stored) = (Caller::admin(&cluster), || files_in(&folder.join("blobs")));
    put(&api, "data", "old");
    cluster.shell("truncate -s 100M data").ok();
    cluster.dandori("workspace put data").fails(1, "is full");

    // It fits at first, and the disk fills while it is under way.
    let mut upload = begin(&cluster, "data", 26 * MIB);
    upload.write_all(&noise(1, 9 * MIB)).unwrap();
    eventually("it is under way", stored, |stored| !stored.is_empty());
    fs::write(folder.join("filler"), vec![1; 24 * MIB]).unwrap();
    assert_contains(&finish(upload, &noise(2, 17 * MIB)), "is full");
    eventually("no fragment is left", stored, Vec::is_empty);
    assert_eq!(api.call("GET /v1/workspace/file?path=data").ok(), "old");
}

#[test]
fn an_upload_replaces_only_what_it_may() {
    let (_cluster, api) = server();
    let version = put(&api, "d/a", "one")["version"].as_str().unwrap().to_owned();
    let send = |query: &str| api.send(&format!("PUT /v1/workspace/file?{query}"), "two");
    send("path=d/a&is_new=true").refuses(409, "there already");
    send("path=d").refuses(409, "there already");
    send("path=d/a/b").refuses(409, "is a file");
    send("path=").refuses(409, "name is missing");
    send("path=a%0Ab").refuses(400, "line break");
    send(&format!("path={}", "n".repeat(256))).refuses(400, "more than 255 bytes");
    send(&format!("path=d/a&version={version}")).ok();
    send(&format!("path=d/a&version={version}")).refuses(409, "has been changed");
    assert_eq!(names(&api.call("GET /v1/workspace").ok()["items"]), "d");
}

#[test]
fn a_damaged_file_is_not_handed_out_and_an_upload_mends_it() {
    let (cluster, api) = server();
    put(&api, "data", noise(1, 100_000));
    fs::write(&blobs(&cluster)[0], noise(2, 100_000)).unwrap();
    api.call("GET /v1/workspace/file?path=data").refuses(500, "damaged");
    put(&api, "data", noise(1, 100_000));
    assert!(Surfer::admin(&cluster).get("/files/download?path=data").body == noise(1, 100_000));
}
