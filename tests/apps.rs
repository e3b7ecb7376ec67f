//! Applications: their files, `--app`, the API and the forms.

mod pages;

use std::fs;

use serde_json::{Value, json};

use crate::api::Caller;
use crate::support::{Cluster, assert_contains, own_account};

const ECHO: &str = r#"
title = "Echo <b>"
command = ["printf", "[%s]", "{text}", ["-n", "{count}"], "{loud}", "{files}"]

[resources]
memory = "100M"

[fields.text]
type = "text"
default = "hello"

[fields.count]
type = "integer"
optional = true
max = 1000

[fields.loud]
type = "switch"

[fields.files]
type = "files"
optional = true
"#;

fn token_of_new_user(cluster: &Cluster, name: &str) -> String {
    cluster.dandori(&format!("user add {name} --account {}", own_account())).ok().text().trim().into()
}

fn upload(caller: &Caller, path: &str, text: &str) {
    caller.send(&format!("PUT /v1/workspace/file?path={path}"), text).ok();
}

fn listed(caller: &Caller, name: &str) -> Value {
    let apps = caller.call("GET /v1/apps").ok();
    apps.as_array().unwrap().iter().find(|app| app["name"] == name).cloned().unwrap_or_default()
}

#[test]
fn values_reach_the_program_as_arguments_and_flags_override_the_file() {
    let cluster = Cluster::up(2);
    cluster.write("echo.toml", format!("\u{feff}{}", ECHO.replace('\n', "\r\n")));
    cluster.write("-rf", "abc");
    cluster.write("set/a b", "12345");
    let line = "run --app echo.toml 'text=$(touch x); {count}' loud=yes files=-rf files=set";
    assert_eq!(cluster.dandori(line).ok().text(), "[$(touch x); {count}][--loud][./-rf][set]");

    cluster.dandori("app add echo.toml").ok();
    cluster.dandori("app show echo").ok().prints("integer at most 1000");
    let job = cluster.await_state(cluster.submit("--memory 200M --app echo count=3"), "succeeded");
    assert_eq!(cluster.logs(&job["id"]), "[hello][-n][3]");
    assert_eq!((&job["name"], &job["request"]["memory"]), (&json!("echo"), &json!(200 << 20)));
    assert_eq!(job["form"]["values"], json!({"text": "hello", "count": "3", "loud": "false", "files": []}));
    let history = Caller::admin(&cluster).call("GET /v1/history").ok();
    assert_contains(&history.to_string(), r#"{"./-rf":3,"set":5}"#);

    cluster.dandori("submit --app echo count=1001").fails(2, "the field count must be at most 1000");
    cluster.dandori("submit --app echo count=1 --cpus 2").fails(2, "put --cpus before the first FIELD=VALUE");
    cluster.dandori("submit --app echo files=absent").fails(1, "cannot send \"absent\"");
    cluster.dandori("submit --app echo files=set files=workspace:a").fails(2, "not from both");
    cluster.dandori("predict --app absent").fails(1, "there is no application");
    cluster.dandori("predict --cpus 64 --app echo").ok().says("it would be refused");
}

#[test]
fn the_examples_do_their_work() {
    let cluster = Cluster::up(2);
    cluster.write("-t.csv", "\u{feff}city,\"heat, C\",=x\r\n\"Oslo, NO\",1,\r\nRome,3,a\r\n\"a\nb\",5,\r\n");
    cluster.dandori("run --app table-summary table=-t.csv").ok().prints("Read 3 rows of 3 columns");
    let rows = ["\"city\",3,0,0,,,,", "\"heat, C\",3,0,3,1,5,3,2", "\"'=x\",1,2,0,,,,"];
    assert_eq!(cluster.read("summary.csv").lines().skip(1).collect::<Vec<_>>(), rows);

    cluster.write("logs/a.log", "fine\n-Error $1\n");
    cluster.shell("echo '-error $1 again' | gzip > logs/b.gz").ok();
    cluster.dandori("run --app search-text files=logs 'pattern=-error $1' ignore_case=true").ok();
    let mut matches: Vec<_> = cluster.read("matches.txt").lines().map(String::from).collect();
    matches.sort();
    assert_eq!(matches, ["logs/a.log:2:-Error $1", "logs/b.gz:1:-error $1 again"]);

    upload(&Caller::admin(&cluster), "lab/notes.txt", "kept");
    cluster.dandori("run --app archive files=workspace:lab 'name=my, [lab] %j'").ok();
    cluster.shell("tar -xzf 'my, [lab] %j.tar.gz' && sha256sum -c 'my, [lab] %j.sha256'").ok();
    assert_eq!(cluster.read("lab/notes.txt"), "kept");
}

#[test]
fn a_wrong_file_of_the_site_is_named_by_line_and_the_others_still_load() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let (admin, folder) = (Caller::admin(&cluster), cluster.home().join("apps"));
    fs::create_dir(&folder).unwrap();
    fs::write(folder.join("echo.toml"), ECHO).unwrap();
    fs::write(folder.join("wrong.toml"), ECHO.replace("{loud}", "{lout}")).unwrap();
    cluster.shell(&format!("mkfifo {}/pipe.toml", folder.display())).ok();
    assert_eq!(listed(&admin, "echo")["origin"], "site");
    assert_contains(&listed(&admin, "pipe").to_string(), "not a plain file");
    cluster.dandori("app list").ok().prints("line 3 of wrong.toml: {lout} names no field");
    cluster.dandori("submit --app wrong").fails(1, "line 3 of wrong.toml");
    cluster.dandori(&format!("app check {}/wrong.toml", folder.display())).fails(1, "line 3 of");
    admin.post("/v1/apps/wrong/jobs", &json!({})).refuses(422, "line 3 of wrong.toml");
    admin.call("GET /v1/apps/..%2Fsettings").refuses(404, "there is no application");

    fs::write(folder.join("wrong.toml"), ECHO).unwrap();
    fs::remove_file(folder.join("echo.toml")).unwrap();
    assert_eq!(
        (listed(&admin, "wrong")["title"].clone(), listed(&admin, "echo")),
        (json!("Echo <b>"), Value::Null)
    );
}

#[test]
fn a_users_own_are_private_and_only_an_admin_shares_one() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let admin = Caller::admin(&cluster);
    let [ann, bob] = ["ann", "bob"].map(|name| admin.with(Some(&token_of_new_user(&cluster, name))));
    let store = |caller: &Caller, body: Value| caller.send("PUT /v1/apps/echo", body.to_string());
    store(&ann, json!({"text": ECHO})).ok();
    store(&ann, json!({"text": ECHO, "only_new": true})).refuses(409, "already");
    store(&ann, json!({"text": "command = 1"})).refuses(422, "line 1 of echo.toml");
    store(&ann, json!({"text": ECHO, "everyone": true})).refuses(403, "only an admin");
    assert_eq!(listed(&bob, "echo"), Value::Null);
    bob.call("GET /v1/apps/echo").refuses(404, "there is no application");
    bob.call("DELETE /v1/apps/echo").refuses(404, "as your own");

    // Neither the application's name nor a file of the workspace reaches another user.
    upload(&ann, "a.txt", "private");
    cluster.write("echo.toml", "command = ['cat', '{file}']\nfields.file.type = 'file'");
    cluster.dandori("app add echo.toml --everyone").ok();
    bob.post("/v1/apps/echo/jobs", &json!({"values": {"file": "a.txt"}})).refuses(422, "which is not there");
    ann.post("/v1/apps/echo/jobs", &json!({"values": {"files": ["a.txt"]}})).ok();
    assert_eq!(bob.call("GET /v1/jobs?everyone=true").ok()["jobs"][0]["name"], "");

    server.restart_with(|| cluster.start_server(""));
    assert_eq!([&ann, &bob].map(|it| listed(it, "echo")["origin"].clone()), ["own", "everyone"]);
    bob.call("DELETE /v1/apps/echo?everyone=true").refuses(403, "only an admin");
    cluster.dandori("app remove echo --everyone").ok();
    cluster.dandori("audit").ok().prints("app remove");
    assert_eq!(
        (listed(&bob, "echo"), listed(&ann, "echo")["title"].clone()),
        (Value::Null, json!("Echo <b>"))
    );
}

#[test]
fn the_prediction_follows_the_size_of_the_input() {
    let cluster = Cluster::up(1);
    let admin = Caller::admin(&cluster);
    let file = json!({"text": "command = ['crunch', '{data}']\nfields.data.type = 'file'"});
    admin.send("PUT /v1/apps/crunch", file.to_string()).ok();
    let past = |run: i64| json!({"seconds": 10 * (run + 1), "inputs": {"old.dat": 1000 * (run + 1)}});
    cluster.import(crate::support::past_jobs(30, &["crunch", "old.dat"], past));
    let [small, large] = [2_000, 25_000].map(|bytes| {
        upload(&admin, "new.dat", &"x".repeat(bytes));
        let preview = admin.post("/v1/apps/crunch/predictions", &json!({"values": {"data": "new.dat"}})).ok();
        preview["job"]["predicted"]["estimate"]["seconds"].as_f64().unwrap()
    });
    assert!(large > 4.0 * small, "{small} and {large}");
}
