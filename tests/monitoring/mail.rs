//! Notices by e-mail, through a real mail server.

use serde_json::{Value, json};

use crate::support::{Cluster, assert_contains, eventually};

fn rig(name: &str) -> String {
    std::env::var(format!("RIG_SMTP_{name}")).unwrap()
}

/// The password is in a file as Windows saves it.
fn server(tls: &str, port: &str, password: &str, trusts: bool) -> Cluster {
    let cluster = Cluster::new();
    cluster.write("password", format!("\u{feff}{password}\r\n"));
    cluster.settings(&format!(
        "[mail]\nhost = 'localhost'\nport = {}\ntls = {tls:?}\nuser = {:?}\npassword_file = {:?}\n\
         from = 'Our cluster <jobs@example.org>'\n[notify]\nmail_domains = ['example.org']",
        rig(port),
        rig("USER"),
        cluster.path("password"),
    ));
    cluster.spawn_with("up --listen 127.0.0.1:0 --cpus 1", |command| {
        command.envs(trusts.then(|| ("SSL_CERT_FILE", rig("AUTHORITY"))));
    });
    eventually("the server answers", || cluster.dandori("status"), |status| status.status.success());
    cluster
}

fn mails_to(address: &str) -> Vec<Value> {
    let files =
        std::fs::read_dir(rig("MAIL")).unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
    files
        .map(|bytes| serde_json::from_slice::<Value>(&bytes).unwrap())
        .filter(|it| it["to"] == json!([address]))
        .collect()
}

#[test]
#[ignore = "needs tests/rigs/with-monitoring"]
fn a_mail_goes_over_starttls_with_a_login_and_a_name_stays_text() {
    let cluster = server("starttls", "STARTTLS_PORT", &rig("PASSWORD"), true);
    cluster
        .dandori("submit --notify ann@elsewhere.example -- true")
        .fails(1, "`mail_domains` under [notify]");
    cluster.dandori("run --notify ann@example.org --name '解析 =?utf-8?q?=0ABcc:_x?=' -- false").exits(1);
    let mail = eventually("it has come", || mails_to("ann@example.org"), |mails| !mails.is_empty()).remove(0);
    assert_contains(mail["headers"]["Subject"].as_str().unwrap(), "Job 1 (解析 = ?utf-8?q?=0ABcc:_x?=) of ");
    assert_eq!(mail["headers"]["From"], "Our cluster <jobs@example.org>");
    assert_eq!(mail["headers"]["Auto-Submitted"], "auto-generated");
    let link = format!("It exited with status 1. {}/jobs/1", cluster.login()["url"].as_str().unwrap());
    assert_contains(mail["body"].as_str().unwrap(), &link);
}

#[test]
#[ignore = "needs tests/rigs/with-monitoring"]
fn mail_past_the_rate_waits_for_a_digest() {
    let cluster = server("implicit", "TLS_PORT", &rig("PASSWORD"), true);
    cluster.dandori("notify set bo@example.org").ok();
    for sent in 1..=5 {
        cluster.dandori("run -- true").ok();
        eventually("it has come", || mails_to("bo@example.org").len(), |&count| count == sent);
    }
    (0..3).for_each(|_| drop(cluster.dandori("run -- true").ok()));
    cluster.dandori("run --notify cy@example.org -- true").ok();
    eventually("a later one has come", || mails_to("cy@example.org").len(), |&count| count == 1);
    assert_eq!(
        cluster.json("notify show")["undelivered"][0],
        json!({"to": "bo@example.org", "notices": 3, "trouble": null})
    );
    assert_eq!(mails_to("bo@example.org").len(), 5);
}

#[test]
#[ignore = "needs tests/rigs/with-monitoring"]
fn a_wrong_password_and_an_unknown_certificate_are_named() {
    for (password, trusts, cause) in
        [("hunter2".into(), true, "535"), (rig("PASSWORD"), false, "certificate")]
    {
        let cluster = server("starttls", "STARTTLS_PORT", &password, trusts);
        let said = cluster.dandori("notify test di@example.org --json").exits(1).text();
        assert!(said.contains(cause) && said.contains("[mail]") && !said.contains(&password), "{said}");
    }
    assert_eq!(mails_to("di@example.org").len(), 0);
}
