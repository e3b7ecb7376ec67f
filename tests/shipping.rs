//! What installing and upgrading rest on: the package, units, `doctor`, stored data, and versions that differ.

use std::os::unix::fs::PermissionsExt;

use dandori_model::wire::PROTOCOL;
use serde_json::json;

use crate::api::Caller;
use crate::support::{Cluster, assert_contains};

const SOURCE: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn the_home_of_every_version_opens_whole_and_its_waiting_jobs_run() {
    let fixtures =
        std::fs::read_dir(format!("{SOURCE}/tests/fixtures")).unwrap().map(|entry| entry.unwrap().path());
    let fixtures = Vec::from_iter(fixtures.filter(|path| path.extension().is_some_and(|it| it == "gz")));
    assert!(fixtures.iter().any(|path| path.ends_with(format!("{}.tar.gz", dandori_model::VERSION))));
    for fixture in fixtures {
        let cluster = Cluster::on_sqlite();
        cluster
            .shell(&format!("mkdir -p $DANDORI_HOME && tar -C $DANDORI_HOME -xzf {}", fixture.display()))
            .ok();
        let _server = cluster.start_server("");
        assert_eq!(
            (cluster.logs(1).trim(), &cluster.job(1)["placement"]["project"]),
            ("hello", &json!("lab"))
        );
        assert_eq!([&cluster.job(2)["tasks"]["succeeded"], &cluster.job(2)["tasks"]["failed"]], [2, 1]);
        assert_eq!(cluster.logs(3).lines().count(), 50_000);
        cluster.dandori("get 3 --to out").ok();
        assert_eq!(cluster.read("out/sum"), "50000\n");
        for (list, name) in [
            ("user", "ann"),
            ("queue", "short"),
            ("license", "solver"),
            ("data", "numbers"),
            ("workspace", "numbers"),
        ] {
            cluster.dandori(&format!("{list} list")).ok().prints(name);
        }

        let _agent = cluster.start_agent("new", "--share");
        cluster.dandori("release 4").ok();
        cluster.await_state(5, "succeeded");
        assert_eq!(cluster.logs(4).trim(), "50000");
        assert_eq!(cluster.submit("--stage -- true"), 6);
    }
}

#[test]
fn an_agent_of_another_version_works_or_is_told_why_not() {
    let cluster = Cluster::new();
    let _server = cluster.start_server("");
    let node = Caller::admin(&cluster).invitee().join("later");
    let exchange = |protocol: u32| {
        let hello = json!({"version": "9.9.9", "life": "one", "capacity": {"cpus": 1, "memory": 1 << 30}, "begun": []});
        let body = json!({"protocol": protocol, "serial": {"session": 1, "sequence": 1}, "now": "2030-01-01T00:00:00Z",
            "hello": hello, "reports": [], "a_later_field": true});
        node.post("/v1/agent/exchange", &body)
    };
    exchange(PROTOCOL + 1).refuses(422, "install the same version on both");
    exchange(PROTOCOL).ok();
    assert_contains(&cluster.dandori("doctor").text(), "node later runs dandori 9.9.9");
}

#[test]
fn doctor_names_each_problem_with_its_fix() {
    let cluster = Cluster::new();
    cluster.dandori("doctor").exits(1).prints("`dandori up --detach`");
    let _server = cluster.start_server("");
    cluster.dandori("doctor").exits(1).prints("`dandori node token`");
    let _agent = cluster.start_agent("a", "");
    cluster.dandori("doctor").ok().prints("1 of 1 node can take work");

    cluster.settings("retension = '1d'");
    cluster.dandori("doctor").exits(1).prints("retension");
    cluster.settings("database = 'postgres://me:word@localhost/jobs'");
    cluster.shell("chmod 755 $DANDORI_HOME; chmod 644 $DANDORI_HOME/settings.toml").ok();
    cluster.dandori("doctor").exits(1).prints("`chmod 600`");
}

#[test]
fn a_service_is_installed_with_the_last_flags_and_spares_its_jobs() {
    let cluster = Cluster::on_sqlite();
    for tool in ["systemctl", "loginctl"] {
        cluster.write(tool, format!("#!/bin/sh\necho {tool} \"$@\" >> calls\n"));
        std::fs::set_permissions(cluster.path(tool), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let service =
        |line: &str| cluster.shell(&format!("PATH=$PWD:$PATH XDG_CONFIG_HOME=$PWD dandori service {line}"));
    service("install agent --user").fails(1, "has not joined");
    service("install agent --user -- --join=word").fails(2, "--join");
    service("install server --user -- --lissen x").fails(2, "would not start");
    cluster.start_up("--cpus 3").stop();

    service("install --user").ok().says("started");
    let unit = cluster.read("systemd/user/dandori-up.service");
    for part in ["\"--cpus=3\"", "\nDelegate=yes\n", "\nKillMode=process\n", "Environment=\"DANDORI_HOME=/"] {
        assert_contains(&unit, part);
    }
    assert_contains(
        &cluster.read("calls"),
        "--user enable dandori-up.service\nloginctl enable-linger\nsystemctl --user start",
    );
    service("install server --print -- --files '/a b/100%$HOME\"'").ok().prints(r#""/a b/100%%$$HOME\"""#);
    service("remove --user").ok();
    assert!(!cluster.path("systemd/user/dandori-up.service").exists());
}

#[test]
#[ignore = "needs dpkg-deb, binutils and systemd-analyze"]
fn the_debian_package_has_pages_completions_and_sound_units_and_runs_a_job() {
    let cluster = Cluster::on_sqlite();
    let line = format!(
        "dpkg-deb --extract $(DEB_COMPRESSION=none {SOURCE}/packaging/make-deb $(command -v dandori) .) root"
    );
    cluster.shell(&line).ok();
    cluster.shell("zcat root/usr/share/man/man1/dandori-cluster-create.1.gz").ok().prints("packages");
    cluster.shell("bash -n root/usr/share/bash-completion/completions/dandori").ok();
    assert_contains(&cluster.read("root/lib/systemd/system/dandori-agent.service"), "KillMode=process");
    let verified = cluster.shell("sed -i \"s|/usr/bin|$PWD/root/usr/bin|\" root/lib/systemd/system/* && systemd-analyze verify --man=no root/lib/systemd/system/* 2>&1");
    assert!(!verified.ok().text().contains("dandori-"));
    cluster
        .shell("root/usr/bin/dandori run -- echo packaged; root/usr/bin/dandori down")
        .ok()
        .prints("packaged");
}
