//! Each user's own files, and the files of jobs seen in the same way.

mod jobs;
mod pages;
mod uploads;

use std::collections::BTreeMap;
use std::io::{Cursor, Read};

use dandori_model::Size;
use dandori_model::workspace::{Place, byte_range};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::api::Caller;
use crate::staging::{MIB, blobs, noise};
use crate::support::{Cluster, Shown, eventually, own_account};

fn server() -> (Cluster, Caller) {
    let cluster = Cluster::new();
    cluster.start_server("");
    let admin = Caller::admin(&cluster);
    (cluster, admin)
}

fn add_user(cluster: &Cluster, name: &str) -> String {
    cluster.dandori(&format!("user add {name} --account {}", own_account())).ok().text().trim_end().into()
}

#[track_caller]
fn put(api: &Caller, path: &str, bytes: impl AsRef<[u8]>) -> Value {
    api.send(&format!("PUT /v1/workspace/file?{}", query(path)), bytes.as_ref()).ok()
}

fn query(path: &str) -> String {
    serde_html_form::to_string([("path", path)]).unwrap()
}

/// With spaces between them.
fn names(items: &Value) -> String {
    items.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn unzip(archive: &Shown) -> BTreeMap<String, Vec<u8>> {
    archive.expect(200);
    let mut zip = zip::ZipArchive::new(Cursor::new(&archive.body)).unwrap();
    let count = zip.len();
    let read = |place| {
        let (mut file, mut bytes) = (zip.by_index(place).unwrap(), Vec::new());
        file.read_to_end(&mut bytes).unwrap();
        (String::from_utf8(file.name_raw().into()).unwrap(), bytes)
    };
    (0..count).map(read).collect()
}

#[test]
fn a_folder_goes_up_and_comes_back_as_it_was() {
    let (cluster, _) = server();
    cluster.write("data/large", noise(1, 9 * MIB));
    cluster.write("data/deep/é a&b.txt", "small\r\n");
    cluster.write("data/nothing", "");
    cluster.shell("mkdir data/empty; chmod 755 data/nothing; ln -s large data/link").ok();
    cluster
        .dandori("workspace put data --to sets/1")
        .ok()
        .prints("Stored 3 files")
        .says("link\" is not sent");
    assert_eq!(names(&cluster.json("workspace list sets/1/data")), "deep empty large nothing");
    let quota = cluster.json("workspace quota");
    assert_eq!((&quota["used"], &quota["entries"]), (&json!(9 * MIB + 7), &json!(8)));

    cluster.write("back/data/large", "old");
    cluster.dandori("workspace get sets/1/data --to back").ok();
    cluster
        .shell("diff -r -x link data back/data && test -x back/data/nothing && ! test -x back/data/large")
        .ok();
    cluster.dandori("workspace get absent").fails(1, "has no \"absent\"");
    cluster.dandori("workspace get ../other").fails(2, "not a path inside a folder");
    cluster.dandori("workspace put data/large back/data/large").fails(1, "under the same name");
}

#[test]
fn moving_and_deleting_keep_the_totals_and_free_the_room() {
    let (cluster, api) = server();
    put(&api, "a/b/one", noise(1, MIB));
    put(&api, "a/twin", noise(1, MIB));
    put(&api, "two", noise(2, MIB));
    cluster.dandori("workspace move a a/b").fails(1, "inside itself");
    cluster.dandori("workspace move two a/twin").fails(1, "there already");
    cluster.dandori("workspace move a/b two/b").fails(1, "is a file");
    assert_eq!(cluster.json("workspace move a/b c/d")["path"], "c/d");
    assert_eq!(cluster.json("workspace move two c")["path"], "c/two");
    let top = cluster.json("workspace list");
    assert_eq!([&top[0]["size"], &top[1]["size"], &top[1]["entries"]], [MIB, 2 * MIB, 3]);

    cluster.dandori("workspace remove c").fails(1, "--recursive");
    cluster.dandori("workspace remove -r .").fails(1, "not the whole workspace");
    cluster.dandori("workspace remove -r c absent").fails(1, "has no");
    cluster.dandori("workspace remove -r c c/two").ok().prints("4 items");
    eventually("one piece is left", || blobs(&cluster), |blobs| blobs.len() == 1);
    cluster.dandori("workspace get a/twin").ok();
    assert!(std::fs::read(cluster.path("twin")).unwrap() == noise(1, MIB));
    put(&api, "a/twin", "small");
    eventually("none is left", || blobs(&cluster), Vec::is_empty);
    assert_eq!(cluster.json("workspace quota")["used"], 5);
}

#[test]
fn a_list_comes_in_pages_with_folders_first() {
    let (_cluster, api) = server();
    for path in ["b", "z/1", "a", "y/1", "c"] {
        put(&api, path, "");
    }
    let (mut pages, mut after) = (Vec::new(), Some(String::new()));
    while let Some(query) = after {
        let page = api.call(&format!("GET /v1/workspace?limit=2{query}")).ok();
        pages.push(names(&page["items"]));
        after = page["next"].as_str().map(|next| format!("&after={next}"));
    }
    assert_eq!(pages, ["y z", "a b", "c"]);
}

#[test]
fn nobody_reaches_the_workspace_of_another() {
    let (cluster, admin) = server();
    let [ann, bob] = ["ann", "bob"].map(|name| admin.with(Some(&add_user(&cluster, name))));
    let version = put(&ann, "secret", "s3cret")["version"].clone();
    for other in [&bob, &admin] {
        assert_eq!(names(&other.call("GET /v1/workspace").ok()["items"]), "");
        for path in ["secret", "ann/secret"] {
            other.call(&format!("GET /v1/workspace/file?path={path}")).refuses(404, "has no");
            other.post("/v1/workspace/inputs", &json!({"paths": [path]})).refuses(404, "has no");
            other.post("/v1/workspace/removals", &json!({"paths": [path]})).refuses(404, "has no");
        }
        other.call("GET /v1/workspace/file?path=../ann/secret").refuses(400, "not a path");
        let mut job = crate::api::submission(json!({}));
        job["launch"]["staging"] = json!({"inputs": {"manifest": version}});
        other.post("/v1/jobs", &job).refuses(410, "does not have");
    }
    assert_eq!(ann.call("GET /v1/workspace/file?path=secret").ok(), "s3cret");
}

#[test]
fn a_backup_holds_the_workspaces() {
    let (first, api) = server();
    first.write("large", noise(1, MIB));
    first.dandori("workspace put large --to a").ok();
    put(&api, "a/small", "text");
    first.dandori("backup saved").ok();
    let second = Cluster::new();
    second.dandori(&format!("restore {}", first.path("saved").display())).ok();
    second.start_server("");
    put(&Caller::admin(&second), "a/later", "");
    second.dandori("workspace get a").ok().prints("3 files");
    assert!(
        std::fs::read(second.path("a/large")).unwrap() == noise(1, MIB) && second.read("a/small") == "text"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_path_stays_inside_and_reads_back(text in r"[./a é\n\\]{0,12}") {
        if let Ok(path) = text.parse::<Place>() {
            prop_assert!(path.names().all(|name| !["", ".", ".."].contains(&name) && !name.contains('\n')));
            prop_assert_eq!(path.parent().rest_of(path.as_str()), Some(path.name()));
            prop_assert_eq!(path.to_string().parse(), Ok(path));
        }
    }

    #[test]
    fn a_range_lies_within_its_file(header in "bytes=[0-9]{0,2}(9{19})?[-,]{1,2}[0-9]{0,2}(9{18})?", size in 0..100_u64) {
        prop_assert!(byte_range(&header, Size(size)).is_none_or(|range| range.start <= range.end && range.end <= size));
    }
}
