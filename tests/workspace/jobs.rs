//! Files from a workspace into a job, and from a job into a workspace.

use serde_json::json;

use super::{add_user, names, put, unzip};
use crate::api::Caller;
use crate::staging::{MIB, blobs, noise};
use crate::support::{Cluster, Surfer, assert_contains, eventually};

#[test]
fn a_job_gets_the_files_as_they_were_at_the_submit_and_costs_no_copy() {
    let cluster = Cluster::up(1);
    let api = Caller::admin(&cluster);
    put(&api, "tools/show", "#!/bin/sh\ncat set/a set/sub/empty; cksum set/sub/large\n");
    put(&api, "in/set/a", "first\n");
    put(&api, "in/set/sub/empty", "");
    put(&api, "in/set/sub/large", noise(1, 9 * MIB));
    let before = blobs(&cluster);
    let id = cluster.submit("--hold --input workspace:in/set --input workspace:tools/show -- ./show");
    assert_eq!(blobs(&cluster), before);
    put(&api, "in/set/a", "second\n");
    put(&api, "in/unused", noise(2, MIB));
    cluster.dandori("workspace remove -r in").ok();
    eventually("the sweep has run", || blobs(&cluster), |blobs| *blobs == before);
    cluster.dandori(&format!("release {id}")).ok();
    cluster.await_state(id, "succeeded");
    cluster.write("set/sub/large", noise(1, 9 * MIB));
    assert_eq!(cluster.logs(id), format!("first\n{}", cluster.shell("cksum set/sub/large").text()));
    cluster.dandori(&format!("purge {id}")).ok();
    eventually("nothing needs them", || blobs(&cluster), Vec::is_empty);

    put(&api, "other/show", "");
    cluster
        .dandori("submit --input workspace:tools/show --input workspace:other/show -- true")
        .fails(1, "same name");
    cluster.dandori("submit --input workspace:absent -- true").fails(1, "no job was submitted");
    cluster.dandori("submit --input workspace:tools --input set -- true").fails(2, "workspace put set");
}

#[test]
fn the_results_of_a_job_can_be_seen_fetched_and_given_to_the_next() {
    let cluster = Cluster::up(1);
    let (api, surfer) = (Caller::admin(&cluster), Surfer::admin(&cluster));
    let [large, middle] = [noise(1, 9 * MIB), noise(2, 50_000)];
    cluster.write("large", &large);
    cluster.write("middle", &middle);
    let script = r"mkdir -p out/empty; cp large middle out; echo '<b>' > out/note; echo odd > $(printf 'out/\377'); ln -s note out/link";
    let id = cluster.submit_shell("--input large --input middle --collect out", script);
    cluster.await_state(id, "succeeded");

    let listed = api.call(&format!("GET /v1/jobs/{id}/tree")).ok();
    let all =
        "inputs/large inputs/middle results/out/large results/out/middle results/out/note results/out/%xff";
    assert_eq!(names(&listed["items"]), all);
    assert_contains(&surfer.page(&format!("/jobs/{id}")), "path=results%2Fout%2Fnote");
    assert_contains(&surfer.page(&format!("/jobs/{id}/files?path=results/out/note")), "&lt;b&gt;");
    assert_eq!(surfer.get(&format!("/jobs/{id}/files/download?path=results/out/%25xff")).body, b"odd\n");
    surfer.get(&format!("/jobs/{id}/files/download?path=results/ou")).expect(404);
    let zip = unzip(&surfer.get(&format!("/jobs/{id}/files/archive?path=results/out")));
    assert!(zip["out/large"] == large && zip["out/middle"] == middle);
    assert_eq!((&zip["out/link"][..], &zip["out/empty/"][..], zip.len()), (&b"note"[..], &b""[..], 7));

    let other = api.with(Some(&add_user(&cluster, "bob")));
    let copy = |api: &Caller| {
        api.post(&format!("/v1/jobs/{id}/tree/copies"), &json!({"from": "results/out", "to": "kept/1"}))
    };
    copy(&other).refuses(403, "belongs to");
    assert_eq!(copy(&api).ok()["entries"], 5);
    copy(&api).refuses(409, "there already");
    cluster.dandori(&format!("purge {id}")).ok();
    let next = cluster.dandori("run --input workspace:kept/1 -- cat 1/note 1/middle 1/large").ok();
    assert!(next.stdout == [&b"<b>\n"[..], &middle, &large].concat());
}

#[test]
fn the_results_of_an_array_are_listed_by_task_in_pages() {
    let cluster = Cluster::up(4);
    let (api, surfer) = (Caller::admin(&cluster), Surfer::admin(&cluster));
    let id = cluster.submit_shell("--array 0-104 --collect a --collect b", "echo $DANDORI_TASK | tee a > b");
    cluster.await_state(id, "succeeded");
    let wanted: Vec<_> =
        (0..105).map(|task| format!("results/{id}_{task}/a results/{id}_{task}/b")).collect();
    for limit in [33, 1000] {
        let (mut pages, mut after) = (Vec::new(), Some(String::new()));
        while let Some(query) = after {
            let page = api.call(&format!("GET /v1/jobs/{id}/tree?path=results&limit={limit}{query}")).ok();
            pages.push(names(&page["items"]));
            after = page["next"].as_str().map(|next| format!("&after={next}"));
        }
        assert_eq!(pages.join(" "), wanted.join(" "));
    }
    assert_eq!(surfer.get(&format!("/jobs/{id}/files/download?path=results/{id}_104/b")).body, b"104\n");
    assert_eq!(surfer.get(&format!("/jobs/{id}_7/files/download?path=results/a")).body, b"7\n");
    let zip = unzip(&surfer.get(&format!("/jobs/{id}/files/archive?path=results")));
    assert_eq!((zip.len(), &zip[&format!("results/{id}_101/b")][..]), (315, &b"101\n"[..]));
    assert_contains(&surfer.page(&format!("/jobs/{id}")), "See all results");
}
