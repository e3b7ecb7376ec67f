use serde_json::{Value, json};

use super::{publish, with_channel};
use crate::support::{Cluster, Surfer, assert_contains};

/// How many packages the latest build reused, and how many it installed.
fn last_build(cluster: &Cluster) -> Value {
    let build = &cluster.json("images")["builds"][0];
    json!([build["reused"], build["installed"]])
}

#[test]
#[ignore = "needs micromamba"]
fn a_request_is_locked_so_every_node_and_rerun_gets_the_same() {
    let (cluster, mut server, _agents) = with_channel(&["a", "b"], "");
    let first = cluster.dandori("run --node a --packages tool -- tool").ok().text();
    assert_contains(&first, "tool 2 ");
    publish(&cluster, "tool=3:base");
    server.restart();
    crate::support::eventually("the server is back", || cluster.dandori("status"), |it| it.status.success());
    cluster.write(
        "environment.yml",
        "\u{feff}name: mine\r\nchannels:\r\n  - defaults\r\ndependencies:\r\n  - tool\r\n",
    );
    assert_eq!(cluster.dandori("run --node b --stage --packages environment.yml -- tool").ok().text(), first);
    cluster.dandori("images --lock 1").ok().prints("tool-2-0.tar.bz2#");

    // The server has kept what the channel no longer has.
    cluster.dandori("run --packages tool --solve-again -- tool").ok().prints("tool 3 ");
    cluster
        .shell("rm channel/*/base-*; chmod -R u+w scratch-a; rm -r scratch-a/*/*/images scratch-a/*/*/cache")
        .ok();
    cluster.dandori("run --node a --packages tool -- base").ok().prints("base 1 ");
    cluster
        .dandori("run --packages hooked -- sh -c 'echo $HOOKED; cat $CONDA_PREFIX/hooked.linked'")
        .ok()
        .prints("/hook");
}

#[test]
#[ignore = "needs micromamba"]
fn a_request_installs_only_what_its_best_image_lacks_and_goes_where_that_is() {
    let (cluster, _server, _agents) = with_channel(&["a", "b"], "");
    cluster.dandori("run --node b --packages tool,left -- true").ok();
    assert_eq!(last_build(&cluster), json!([0, 3]));
    assert_eq!(cluster.json("cluster create --packages left,tool")["nodes"], json!(["b"]));
    cluster.dandori("cluster delete c1").ok();
    assert_eq!(last_build(&cluster), json!([3, 0]));
    cluster.dandori("run --node b --packages left,tool,other -- left").ok().prints("left 1 ");
    assert_eq!(last_build(&cluster), json!([3, 1]));

    // Nobody has asked for just what these have in common.
    cluster.dandori("run --node b --packages tool,right -- true").ok();
    let cache = cluster.json("images");
    let prebuilt = cache["images"].as_array().unwrap().iter().find(|image| image["is_prebuilt"] == true);
    assert_eq!(prebuilt.unwrap()["packages"], json!(["base=1=0", "tool=2=0"]));
    cluster.dandori("run --node b --packages tool,hooked -- tool").ok().prints("tool 2 ");
    assert_eq!(last_build(&cluster), json!([2, 1]));
    cluster.dandori("images").ok().prints("prebuilt").prints("1 found everything in place");
    assert_contains(&Surfer::admin(&cluster).page("/images"), "Prebuilt");
}

#[test]
#[ignore = "needs micromamba"]
fn images_beyond_the_budget_go_unless_a_job_is_using_them() {
    let (cluster, _server, _agents) = with_channel(&["a"], "--image-size 1B");
    let job = cluster.submit_shell("--packages left", "gate busy; left");
    cluster.await_gate("busy");
    cluster.dandori("run --packages right -- true").ok();
    cluster.dandori("run --packages other -- true").ok();
    let cache = cluster.json("images");
    let mut kept =
        Vec::from_iter(cache["images"].as_array().unwrap().iter().map(|it| it["specs"][0].as_str().unwrap()));
    kept.sort_unstable();
    assert_eq!(kept, ["left", "other"]);
    cluster.open("busy");
    cluster.await_state(job, "succeeded");
}

#[test]
#[ignore = "needs micromamba"]
fn packages_that_cannot_be_had_are_refused_at_the_submit() {
    let (cluster, _server, _agents) = with_channel(&[], "");
    cluster.dandori("submit --packages nosuch -- true").fails(1, "nosuch");
    cluster.dandori("submit --packages old,tool=2 -- true").fails(1, "cannot be solved");
    assert_eq!(cluster.json("jobs --all"), json!([]));
}

#[test]
fn a_missing_solver_a_strange_channel_and_a_bad_file_are_named() {
    let cluster = Cluster::new();
    cluster.settings("[packages]\nchannels = ['file:///nowhere']\nmicromamba = '/nowhere/micromamba'");
    let _server = cluster.start_server("");
    cluster.dandori("submit --packages numpy -- true").fails(1, "micromamba");
    cluster.dandori("submit --packages elsewhere::numpy -- true").fails(1, "`other_channels`");
    cluster.write("pip.yml", "dependencies:\n  - pip:\n    - torch\n");
    cluster.dandori("submit --packages pip.yml -- true").fails(1, "pip");
    cluster.dandori("submit --packages absent.yml -- true").fails(1, "absent.yml");
    cluster.dandori("images").ok().says("no image yet");
}
