//! `diagnose`. `tests/rigs/with-packages` runs those that need a tracer.

use serde_json::{Value, json};

use crate::support::{Cluster, Surfer, assert_contains};

#[track_caller]
fn suspect<'a>(diagnosis: &'a Value, kind: &str) -> &'a Value {
    let found = diagnosis["suspects"].as_array().unwrap().iter().find(|suspect| suspect["kind"] == kind);
    assert!(found.is_some(), "{diagnosis:#}");
    found.unwrap()
}

fn is_strong(suspect: &Value) -> bool {
    suspect["score"].as_f64().unwrap() >= 0.5
}

#[test]
fn without_a_trace_it_names_new_lines_and_what_the_failure_alone_had() {
    let cluster = Cluster::up(2);
    cluster.write(
        "job.sh",
        "echo step $$ of $4; [ \"$MODE$2\" = safe1 ] || { echo '<b>cannot open cell 17' >&2; exit 1; }",
    );
    let run = |mode: &str, level: u32, seed: u32, state| {
        let job = cluster
            .submit(&format!("--env MODE={mode} --env API_KEY={mode} job.sh --level {level} --seed {seed}"));
        cluster.await_state(job, state);
        job
    };
    let first = run("fast", 1, 0, "failed");
    cluster.dandori(&format!("diagnose {first}")).ok().says("no good run");
    let good = [1, 2, 3, 4].map(|seed| run("safe", 1, seed, "succeeded"));
    let diagnosis = cluster.json(&format!("diagnose {first}"));
    assert_eq!(diagnosis["suspects"][0]["name"], "<b>cannot open cell 17");
    let strong = diagnosis["suspects"].as_array().unwrap().iter().filter(|it| is_strong(it));
    let names = Vec::from_iter(strong.skip(1).map(|it| it["name"].as_str().unwrap()));
    assert_eq!(names, ["API_KEY=(hidden)", "MODE=fast"]);
    assert_contains(
        &Surfer::admin(&cluster).page(&format!("/jobs/{first}")),
        "&lt;b&gt;cannot open cell 17</code>",
    );

    let diagnosis = cluster.json(&format!("diagnose {}", run("safe", 9, 5, "failed")));
    assert_eq!(suspect(&diagnosis, "parameter")["name"], "--level=9");
    assert_eq!(cluster.json(&format!("diagnose {}", good[0]))["suspects"], json!([]));
    cluster
        .dandori(&format!("diagnose {}", cluster.submit("--hold -- true")))
        .fails(1, "no attempt that has ended");
}

#[test]
fn the_failed_tasks_of_an_array_are_found_to_share_a_node() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let _agents = ["sound", "broken"].map(|name| cluster.start_agent(name, "--cpus 3"));
    let job = cluster.submit_shell("--array 1-6", "gate all; [ $DANDORI_NODE = sound ]");
    crate::support::eventually("all run", || cluster.job(job), |job| job["tasks"]["running"] == 6);
    cluster.open("all");
    cluster.await_state(job, "failed");
    let diagnosis = cluster.json(&format!("diagnose {job}"));
    assert!(suspect(&diagnosis, "node")["name"] == "broken" && is_strong(&diagnosis["suspects"][0]));
}

/// In which `main` calls these in turn.
fn chrome(calls: &[&str]) -> String {
    let event = |time: usize, phase, name| json!({"ph": phase, "name": name, "ts": time, "pid": 1, "tid": 1});
    let inner = calls
        .iter()
        .enumerate()
        .flat_map(|(at, name)| [event(2 * at + 1, "B", *name), event(2 * at + 2, "E", name)]);
    let events = [event(0, "B", "main")].into_iter().chain(inner).chain([event(99, "E", "main")]);
    json!({"traceEvents": Vec::from_iter(events)}).to_string()
}

#[test]
fn traces_in_chromes_format_are_compared_with_a_server_or_without() {
    let cluster = Cluster::new();
    cluster.write("good.json", chrome(&["load", "check", "solve", "save"]));
    let bad = chrome(&["load", "solve", "save"]);
    cluster.write("bad.json", &bad);
    let found = cluster.json("diagnose --import bad.json --good good.json good.json");
    assert_eq!(suspect(&found, "missing_call")["path"], json!(["main", "check"]));
    cluster.write("cut.json", &bad[..bad.len() - 20]);
    cluster.dandori("diagnose --import cut.json --good good.json").ok().prints("check");
    cluster.write("other.json", "name,value\n");
    cluster.dandori("diagnose --import other.json").fails(1, "other.json");

    let _up = cluster.start_up("");
    cluster.dandori("run -- test 1 = 1").ok();
    cluster.dandori("run -- test 1 = 2").exits(1);
    cluster.dandori("diagnose 1 --import good.json").ok();
    assert_eq!(suspect(&cluster.json("diagnose 2 --import bad.json"), "missing_call")["name"], "check");
}

#[test]
#[ignore = "needs uftrace, strace and a C compiler"]
fn a_run_that_hangs_is_traced_up_to_its_end_by_either_tracer() {
    let cluster = Cluster::new();
    cluster.settings("trace_every = 1");
    let _up = cluster.start_up("");
    let source = "#include <unistd.h>\nvoid await_peer(void) { close(creat(\"stuck\", 0600)); pause(); }\nvoid work(void) { sync_file(); }\n\
        int main(int count, char **words) { if (access(\"peer\", 0)) await_peer(); work(); return 0; }";
    cluster.write("p.c", format!("#include <fcntl.h>\nvoid sync_file(void) {{ fsync(1); }}\n{source}"));
    for (tracer, fault) in [("uftrace", "await_peer"), ("strace", "pause")] {
        cluster.shell(&format!("gcc -O0 -o by-{tracer} p.c && touch peer && rm -f stuck")).ok();
        let line = format!("--env DANDORI_TRACER={tracer} -- ./by-{tracer}");
        let good = [0, 1].map(|_| cluster.await_state(cluster.submit(&line), "succeeded")["id"].clone());
        cluster.shell("rm peer").ok();
        let job = cluster.submit(&line);
        cluster.await_file("stuck");
        cluster.dandori(&format!("cancel {job}")).ok();
        cluster.await_state(job, "cancelled");
        let diagnosis = cluster.json(&format!("diagnose {job}"));
        let top = diagnosis["suspects"].as_array().unwrap().iter().take(3);
        assert!(top.into_iter().any(|it| it["name"] == fault || it["name"] == "creat"), "{diagnosis:#}");
        let calm = cluster.json(&format!("diagnose {}", good[0]));
        assert!(!calm["suspects"].as_array().unwrap().iter().any(is_strong), "{calm:#}");
    }
}
