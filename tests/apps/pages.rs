//! The forms, as a browser without scripts uses them.

use serde_json::json;

use super::{ECHO, token_of_new_user, upload};
use crate::api::Caller;
use crate::support::{Cluster, Surfer, assert_contains};

const MACHINES: &str = r#"
command = ["true", "{check}"]

[fields.machine]
type = "choice"
choices = ["plain", { value = "gpu", resources = { gpus = 1, cpus = 2 } }]

[fields.check]
type = "switch"
default = true
"#;

#[test]
fn a_form_previews_its_job_and_submits_it_once() {
    let cluster = Cluster::up(1);
    let surfer = Surfer::admin(&cluster);
    assert_contains(&surfer.page("/apps"), "Summarise a table");
    assert!(!surfer.page("/apps/table-summary").contains("needs a value"));
    assert_contains(
        &surfer.page("/apps/table-summary?separator=tab"),
        "field &quot;Table&quot; needs a value.",
    );
    upload(&Caller::admin(&cluster), "lab/t.csv", "a\n1\n");
    let page = surfer.page("/apps/table-summary?table=lab/t.csv&separator=tab");
    for part in ["table-summary t.csv tab yes", "Not known yet", "<dd>now</dd>"] {
        assert_contains(&page, part);
    }

    let form = [("showing", "1"), ("f-table", "lab/t.csv"), ("f-separator", "comma")];
    let with = |name, value| [&form[..], &[(name, value)]].concat();
    assert_contains(
        &surfer.post("/apps/table-summary/preview", &with("cpus", "64")).expect(200),
        "would be refused",
    );
    assert_contains(&surfer.post("/apps/table-summary", &with("memory", "4")).expect(422), "Memory: ");
    assert_eq!([(); 2].map(|()| surfer.post("/apps/table-summary", &form).done()), ["/jobs/1", "/jobs/1"]);
    assert_eq!(surfer.post("/apps/table-summary", &with("f-header", "true")).done(), "/jobs/2");
    cluster.await_state(2, "succeeded");
    assert_contains(&cluster.logs(2), "\"a\",1,0,1,1,1,1,");

    let script = [
        ("f-script", "echo one |\r\n cat - t.csv > out\r\n"),
        ("f-inputs", "lab/t.csv"),
        ("f-collect", "out"),
    ];
    assert_eq!(surfer.post("/apps/command", &script).done(), "/jobs/3");
    cluster.await_state(3, "succeeded");
    cluster.dandori("get 3").ok();
    assert_eq!(cluster.read("out"), "one\na\n1\n");

    let other = Surfer::with_token(&cluster, &token_of_new_user(&cluster, "bob"));
    assert!(!other.get("/apps/table-summary?from=1").expect(403).contains("t.csv"));
}

/// A default that hangs on another field must not overwrite what was chosen.
#[test]
fn the_form_of_a_job_opens_as_it_was_submitted() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let surfer = Surfer::admin(&cluster);
    surfer.post("/apps/new", &[("name", "train"), ("text", MACHINES)]).done();
    surfer.post("/apps/train", &[("f-machine", "gpu"), ("gpus", "2"), ("memory", "1234M")]).done();
    let request = cluster.job(1)["request"].clone();
    assert_eq!((&request["gpus"], &request["cpus"]), (&json!(2.0), &json!(2)));

    let page = surfer.page("/apps/train?from=1");
    for part in [
        r#"<option value="gpu" selected>"#,
        r#"name="gpus" value="2" placeholder="1""#,
        r#"name="memory" value="1234M""#,
        r#"name="cpus" placeholder="2""#,
        r#"name="f-check" value="true">"#,
        "<details open>",
    ] {
        assert_contains(&page, part);
    }
    surfer.post("/apps/train", &[("f-machine", "gpu"), ("gpus", "0")]).done();
    assert!(cluster.job(2)["request"]["gpus"].is_null());
    assert_contains(&surfer.page("/apps/train?from=2"), r#"name="gpus" value="0""#);
}

#[test]
fn the_editor_names_the_line_of_a_mistake_and_keeps_the_old_file() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let surfer = Surfer::admin(&cluster);
    let page = surfer.page("/apps/new");
    let template =
        page.split_once("</textarea>").unwrap().0.rsplit_once('>').unwrap().1.replace("&quot;", "\"");
    assert_eq!(surfer.post("/apps/new", &[("name", "sort"), ("text", &template)]).done(), "/apps/sort");

    let save =
        |text: &str| surfer.post("/apps/new", &[("name", "sort"), ("replaces", "true"), ("text", text)]);
    assert_contains(&save(&ECHO.replace("max =", "most =")).expect(422), "Line 15 of sort.toml");
    assert_contains(&surfer.page("/apps/sort/edit"), "Sort a file");
    save(ECHO).done();
    for path in ["/apps", "/apps/sort?text=%3Cb%3E", "/apps/sort/edit"] {
        let page = surfer.page(path);
        assert!(page.contains("Echo &lt;b&gt;") && !page.contains("<b>"), "{page}");
    }
    assert_eq!(surfer.post("/apps/sort/remove", &[]).done(), "/apps");
    assert_contains(&surfer.get("/apps/sort").expect(404), "the page Applications");
}

#[test]
fn a_script_keeps_what_it_made_or_changed_and_is_shown_on_its_page() {
    let cluster = Cluster::up(1);
    let (surfer, api) = (Surfer::admin(&cluster), Caller::admin(&cluster));
    ["changed", "same"].into_iter().for_each(|name| upload(&api, name, "a"));
    let script = "mkdir out\ncat <same >out/new\necho b >>changed";
    surfer
        .post("/apps/command", &[("f-script", script), ("f-inputs", "changed"), ("f-inputs", "same")])
        .done();
    cluster.await_state(1, "succeeded");
    let results = api.call("GET /v1/jobs/1/tree?path=results").ok();
    let names: Vec<_> = results["items"].as_array().unwrap().iter().map(|it| &it["name"]).collect();
    assert_eq!(names, ["results/changed", "results/out/new"]);
    let page = surfer.page("/jobs/1");
    assert_contains(&page, "mkdir out\ncat &lt;same &gt;out/new");
    assert_contains(&page, "<dt>inputs</dt><dd>changed, same</dd>");

    let refusal = surfer.post("/apps/archive", &[("f-files", "same"), ("f-name", "a/b"), ("f-level", "6")]);
    assert_contains(&refusal.expect(422), "cannot hold '/'");
}
