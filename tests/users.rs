//! Users, tokens and logins. Every user here maps to the account that runs the tests.

mod audit;
mod logins;
mod privacy;
mod routes;

use serde_json::{Value, json};

use crate::api::Caller;
use crate::support::{Cluster, Finished, eventually, own_account};

/// Someone with a token, at the cluster's own machine.
pub struct Person<'a> {
    cluster: &'a Cluster,
    token: String,
}

impl<'a> Person<'a> {
    /// `line` prints the token.
    #[track_caller]
    fn from(cluster: &'a Cluster, line: &str) -> Self {
        Self { cluster, token: cluster.dandori(line).ok().text().trim_end().into() }
    }

    #[track_caller]
    pub fn add(cluster: &'a Cluster, name_and_flags: &str) -> Self {
        Self::from(cluster, &format!("user add {name_and_flags} --account {}", own_account()))
    }

    #[track_caller]
    pub fn dandori(&self, line: &str) -> Finished {
        self.cluster.dandori_with(line, |command| {
            command.env("DANDORI_URL", self.api().url).env("DANDORI_TOKEN", &self.token);
        })
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.dandori(&format!("{line} --json")).ok().json()
    }

    #[track_caller]
    pub fn submit(&self, line: &str) -> u64 {
        self.dandori(&format!("submit {line}")).ok().text().trim_end().parse().unwrap()
    }

    /// Starts a job that stands at `gate NAME`, and returns its id and its token. It outlasts a cancel's TERM.
    #[track_caller]
    fn running_job(&self, name: &str) -> (u64, Self) {
        let script = format!("trap \"\" TERM; printf %s \"$DANDORI_TOKEN\" > {name}.token; gate {name}");
        let id = self.submit(&format!("--memory 100M -- sh -c '{script}'"));
        self.cluster.await_gate(name);
        (id, Self { cluster: self.cluster, token: self.cluster.read(&format!("{name}.token")) })
    }

    fn api(&self) -> Caller {
        Caller::admin(self.cluster).with(Some(&self.token))
    }
}

fn server() -> Cluster {
    let cluster = Cluster::new();
    cluster.start_server("");
    cluster
}

/// One field of each object in a list.
fn column(list: &Value, field: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[field].clone()).collect()
}

#[test]
fn a_new_user_runs_jobs_under_their_own_name() {
    let cluster = Cluster::up(1);
    let ann = Person::add(&cluster, "ann");
    assert_eq!(ann.token.split_whitespace().count(), 1);
    ann.dandori("run -- echo hello").ok().prints("hello");
    assert_eq!(cluster.job(1)["user"], "ann");
    assert_eq!([&ann.json("status")["user"], &ann.json("status")["admin"]], [&json!("ann"), &json!(false)]);
    assert_eq!(cluster.json("jobs --all"), json!([]));
    cluster.dandori("user list").ok().prints("ann");
    ann.dandori("user add eve").fails(1, "only an admin");
}

#[test]
fn a_user_is_refused_a_bad_name_a_taken_one_and_root_by_default() {
    let cluster = server();
    cluster.dandori("user add ann").ok();
    cluster.dandori("user add ann").fails(1, "token create --user ann");
    cluster.dandori("user add 'ann smith'").fails(2, "cannot be a name");
    cluster.dandori("user add bob --account ../root").fails(2, "cannot be a Unix account");
    cluster.dandori("user add bob --url queue").fails(2, "not a server's address");
    cluster.dandori("user add root").fails(1, "--account root");
    cluster.dandori("user set nobody-here --admin").fails(1, "there is no user nobody-here");
    cluster.dandori("user set ann").fails(2, "--account");
    cluster.dandori("user add ops --account root").ok();
    let users = cluster.json("user list");
    let account =
        |name| users.as_array().unwrap().iter().find(|it| it["name"] == name).map(|it| &it["account"]);
    assert_eq!(["ann", "ops", "bob"].map(account), [Some(&json!("ann")), Some(&json!("root")), None]);
}

#[test]
fn the_last_admin_stays_and_a_change_of_role_holds_at_once() {
    let (cluster, first) = (server(), own_account());
    let ann = Person::add(&cluster, "ann");
    cluster.dandori(&format!("user remove {first}")).fails(1, "is the last admin");
    cluster.dandori(&format!("user set {first} --no-admin")).fails(1, "is the last admin");
    ann.dandori("user list").fails(1, "only an admin");
    cluster.dandori("user set ann --admin").ok().prints("ann is an admin");
    cluster.dandori("node token").ok();
    ann.dandori(&format!("user set {first} --no-admin")).ok();
    assert_eq!(column(&ann.json("token list"), "kind"), json!(["user", "user"]));
    cluster.dandori("user list").fails(1, "only an admin");
    ann.dandori("user remove ann").fails(1, "is the last admin");
}

#[test]
fn whoever_starts_the_server_is_never_locked_out() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    Person::add(&cluster, "ann --admin").dandori(&format!("user remove {}", own_account())).ok();
    cluster.dandori("status").fails(1, "was revoked");
    server.restart_with(|| cluster.start_server(""));
    cluster.dandori("audit").ok().prints("started the server, and is made an admin");
}

#[test]
fn a_removed_user_loses_every_token_and_their_name_passes_to_nobody() {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"10m\"");
    cluster.start_up("--cpus 1 --memory 4G");
    let ann = Person::add(&cluster, "ann --admin");
    let (running, job) = ann.running_job("end");
    let (waiting, join) = (ann.submit("-- true"), ann.json("node token"));
    cluster.dandori("user remove ann").fails(1, "ann has 2 unfinished jobs").says("--cancel-jobs");
    job.dandori("jobs").ok();

    assert_eq!(cluster.json("user remove ann --cancel-jobs")["cancelled"], json!([running, waiting]));
    ann.dandori("jobs").fails(1, "was revoked");
    job.dandori("jobs").fails(1, "whose user was removed");
    assert!(!column(&cluster.json("token list"), "id").as_array().unwrap().contains(&join["id"]));
    cluster.open("end");
    cluster.await_state(running, "cancelled");
    cluster.dandori(&format!("retry {waiting}")).fails(1, "who was removed");
    assert_eq!(column(&cluster.json("user list"), "name"), json!([own_account()]));

    cluster.dandori("user add ann").fails(1, "--restore");
    let back = Person::from(&cluster, "user add ann --restore");
    assert_eq!(column(&back.json("jobs --all"), "id"), json!([running, waiting]));
    back.dandori("user list").fails(1, "only an admin");
    ann.dandori("jobs").fails(1, "was revoked");
}

#[test]
fn no_job_runs_as_an_account_that_its_user_no_longer_has() {
    let cluster = Cluster::up(1);
    let ann = Person::add(&cluster, "ann");
    let id = ann.submit("--hold -- true");
    cluster
        .dandori("user set ann --account no-such-account")
        .fails(1, "1 unfinished job")
        .says("--cancel-jobs");
    cluster.dandori("user set ann --account no-such-account --cancel-jobs").ok().prints("Cancelled");
    let unfit = ann.dandori("submit --hold -- true");
    cluster.dandori(&format!("user set ann --account {} --cancel-jobs", own_account())).ok();
    // A retry is for the account that the user has by then.
    let ids = [id.to_string(), unfit.text()].join(" ");
    ann.dandori(&format!("retry {ids}")).ok();
    ann.dandori(&format!("wait {ids}")).ok();
}

#[test]
fn tokens_are_made_listed_and_revoked_by_their_user_or_an_admin() {
    let cluster = server();
    let (ann, bob) = (Person::add(&cluster, "ann"), Person::add(&cluster, "bob"));
    let made = ann.json("token create --name laptop");
    let (laptop, id) = (
        Person { cluster: &cluster, token: made["token"].as_str().unwrap().into() },
        made["id"].as_str().unwrap(),
    );
    let listed = laptop.json("token list");
    assert_eq!(
        [column(&listed, "name"), column(&listed, "is_current")],
        [json!([null, "laptop"]), json!([false, true])]
    );
    assert_eq!(column(&cluster.json("token list"), "user"), json!([own_account(), "ann", "bob", "ann"]));

    for line in [&format!("token revoke {id}"), "token list --user ann", "token create --user ann"] {
        bob.dandori(line).fails(1, "only an admin");
    }
    ann.dandori(&format!("token revoke {}", laptop.token)).fails(1, "not a token's id");
    laptop.dandori("status").ok();
    ann.dandori(&format!("token revoke {id}")).ok();
    laptop.dandori("status").fails(1, "this token was revoked");
    ann.dandori(&format!("token revoke {id}")).fails(1, "no token has this id");
    assert_eq!(Person::from(&cluster, "token create --user bob").json("status")["user"], "bob");
}

#[test]
fn a_token_expires_and_cannot_make_one_that_outlasts_it() {
    let cluster = server();
    let visitor = Person::add(&cluster, "visitor --valid-for 1h");
    let expires = visitor.json("token list")[0]["expires"].clone();
    assert!(expires.is_string());
    for flags in ["", "--valid-for 30d"] {
        assert_eq!(visitor.json(&format!("token create {flags}"))["expires"], expires);
    }
    let brief = Person::from(&cluster, "token create --user visitor --valid-for 1s");
    eventually("it expires", || brief.dandori("status"), |it| !it.status.success()).fails(1, "has expired");
    assert_eq!(visitor.json("token list").as_array().unwrap().len(), 3);
}

#[test]
fn no_secret_is_stored() {
    let cluster = server();
    let ann = Person::add(&cluster, "ann");
    ann.dandori("status").ok();
    let secret = ann.token.split('.').nth(1).unwrap();
    let stored = r#"find "$DANDORI_HOME" -type f -exec cat {} +; [ -z "$DANDORI_DATABASE" ] || pg_dump "$DANDORI_DATABASE""#;
    let search = |text: &str| cluster.shell(&format!("({stored}) | grep -qaF -e '{text}'"));
    search(ann.json("token list")[0]["id"].as_str().unwrap()).ok();
    search(secret).exits(1);
}

fn join(cluster: &Cluster, home: &str, name: &str, token: &Value) -> crate::support::Process {
    cluster.spawn_with(
        &format!("agent --name {name} --join {}", token["token"].as_str().unwrap()),
        |command| {
            command.env("DANDORI_HOME", cluster.agent_home(home));
        },
    )
}

#[test]
fn a_join_token_expires_and_can_be_revoked_and_its_nodes_stay() {
    let cluster = server();
    let token = cluster.json("node token");
    let mut first = join(&cluster, "a", "a", &token);
    cluster.await_node("a", "up");
    cluster.dandori(&format!("token revoke {}", token["id"].as_str().unwrap())).ok();
    join(&cluster, "b", "b", &token).finish().fails(1, "this join token was revoked");
    join(&cluster, "b", "b", &cluster.json("node token --valid-for 0s")).finish().fails(1, "has expired");

    // As a service that keeps --join among its flags does.
    first.stop();
    cluster.await_node("a", "offline");
    first.restart();
    cluster.await_node("a", "up");
}

#[test]
fn only_a_token_that_was_made_for_it_takes_the_place_of_a_node() {
    let cluster = server();
    let mut first = cluster.start_agent("a", "");
    let (plain, replacing) = (cluster.json("node token"), cluster.json("node token --replace"));
    join(&cluster, "other", "a", &replacing).finish().fails(1, "choose another name");
    first.stop();
    cluster.await_node("a", "offline");
    join(&cluster, "other", "a", &plain).finish().fails(1, "node token --replace");

    join(&cluster, "other", "a", &replacing);
    cluster.await_node("a", "up");
    let token: Value =
        serde_json::from_slice(&std::fs::read(cluster.agent_home("a").join("agent/node.json")).unwrap())
            .unwrap();
    Caller::admin(&cluster)
        .with(token["token"].as_str())
        .call("GET /v1/agent/bell")
        .refuses(401, "was revoked");
    cluster
        .dandori("audit")
        .ok()
        .prints("asked to be the node a")
        .prints("in place of the node of that name");
}

#[test]
fn a_join_token_limits_whom_its_nodes_serve() {
    let cluster = server();
    let (ann, bob) = (Person::add(&cluster, "ann"), Person::add(&cluster, "bob"));
    cluster.dandori("node token --users ann,anne").fails(1, "there is no user anne");
    let (bobs, anns) = (bob.submit("-- true"), ann.submit("-- true"));
    join(&cluster, "a", "a", &cluster.json("node token --users ann"));
    cluster.await_state(anns, "succeeded");
    assert_eq!(cluster.node("a")["users"], json!(["ann"]));
    assert_eq!(cluster.job(bobs)["state"], "queued");
}
