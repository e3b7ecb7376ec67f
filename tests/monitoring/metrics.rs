//! What Prometheus reads.

use crate::support::{Cluster, Surfer, assert_contains, eventually, own_account};

/// With a job that has ended in each way, one that runs and one that waits for its licence.
fn busy() -> Cluster {
    let cluster = Cluster::up(2);
    cluster.dandori("license set solver 1").ok();
    cluster.dandori("queue set short").ok();
    cluster.await_state(
        cluster.submit_shell("--array 1-3 --name s3cret", "exit $((DANDORI_TASK / 3))"),
        "failed",
    );
    cluster.dandori("update 1 --rename other-s3cret").ok();
    cluster.dandori(&format!("cancel {}", cluster.submit("--array 1-50 --hold -- true"))).ok();
    for _ in 0..2 {
        cluster.submit("--queue short --license solver --memory 1G -- gate end");
    }
    cluster.await_gate("end");
    cluster
}

fn user_token(cluster: &Cluster) -> String {
    cluster.dandori(&format!("user add prometheus --account {}", own_account())).ok().text().trim().into()
}

fn scrape(cluster: &Cluster, token: &str) -> String {
    Surfer::stranger(cluster)
        .send("GET /v1/metrics", &[("authorization", &format!("Bearer {token}"))], b"")
        .expect(200)
}

#[test]
fn metrics_count_what_happened_and_name_nothing_private() {
    let cluster = busy();
    let text = scrape(&cluster, &user_token(&cluster));
    for sample in [
        r#"jobs{state="running"} 1"#,
        r#"tasks{state="queued"} 1"#,
        r#"jobs_ended_total{result="failed"} 1"#,
        r#"tasks_ended_total{result="succeeded"} 2"#,
        r#"tasks_ended_total{result="failed"} 1"#,
        r#"tasks_ended_total{result="cancelled"} 50"#,
        r#"attempts_failed_total{cause="exit"} 1"#,
        "task_wait_seconds_count 3",
        r#"nodes{state="up"} 1"#,
        "offered_cores 2.0",
        "reserved_cores 1.0",
        "reserved_memory_bytes 1073741824.0",
        r#"queue_waiting_tasks{queue="short"} 1"#,
        r#"license_used_seats{license="solver"} 1"#,
        "notices_undelivered 0.0",
    ] {
        assert_contains(&text, &format!("\ndandori_{sample}\n"));
    }
    assert!(!text.contains("s3cret") && !text.contains("commit_seconds_count 0"), "{text}");
    Surfer::stranger(&cluster).get("/v1/metrics").expect(401);
}

#[test]
#[ignore = "needs tests/rigs/with-monitoring"]
fn promtool_finds_no_fault_and_prometheus_scrapes_it() {
    let cluster = busy();
    let token = user_token(&cluster);
    cluster.write("metrics", scrape(&cluster, &token));
    cluster.shell("promtool check metrics < metrics").ok();

    let target = cluster.login()["url"].as_str().unwrap().replace("http://", "");
    cluster.write("token", token);
    cluster.write(
        "prometheus.yml",
        format!(
            "scrape_configs:\n- job_name: dandori\n  scrape_interval: 1s\n  \
             authorization: {{credentials_file: token}}\n  static_configs: [{{targets: ['{target}']}}]\n"
        ),
    );
    let prometheus = cluster
        .spawn_shell("exec prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:0");
    let listening = || {
        let log = prometheus.stderr();
        Some(log.split_once("msg=\"Listening on\" address=")?.1.split_once('\n')?.0.to_owned())
    };
    let address = eventually("Prometheus listens", listening, Option::is_some).unwrap();
    let query = format!("promtool query instant http://{address} 'sum(dandori_tasks_ended_total)'");
    eventually("it has scraped", || cluster.shell(&query).text(), |answer| answer.contains("=> 53 @"));
}
