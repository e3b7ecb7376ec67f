//! Starting and stopping: `up`, `down`, `server`, `agent` and homes.

use std::io::ErrorKind;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::{Cluster, Signal, eventually, is_alive};

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
fn the_first_runs_start_everything_even_when_they_race() {
    let cluster = Cluster::new();
    let runs = [1, 2, 3, 4, 5, 6].map(|number| cluster.spawn(&format!("run -- echo {number}")));
    let runs = runs.map(|mut run| run.finish().ok());
    assert_eq!(runs.iter().map(|run| run.text()).collect::<String>(), "1\n2\n3\n4\n5\n6\n");
    assert_eq!(runs.iter().filter(|run| run.stderr.contains("Started dandori")).count(), 1);
    assert_eq!([mode(&cluster.home()), mode(&cluster.home().join("login.json"))], [0o700, 0o600]);
    cluster.dandori("down").ok();
    eventually("nothing is left", || cluster.processes(), Vec::is_empty);
}

#[test]
fn down_leaves_jobs_running_and_the_next_start_has_the_same_flags() {
    let cluster = Cluster::new();
    // `cat` ends only if the daemon keeps neither copy of the pipe.
    let up = "dandori up --detach --listen 127.0.0.1:0 --cpus 3 --memory 1000M 2>&1 7>&1 | cat";
    cluster.shell(up).ok().prints("3 cores");
    assert_eq!(cluster.json("nodes")[0]["state"], "up");
    cluster.dandori("up --detach").ok().prints("already up");
    cluster.dandori("up --detach --cpus 5").ok().says("dandori down");
    let id = cluster.submit_shell("", "gate end; echo done; touch ended");
    cluster.await_gate("end");

    cluster.dandori("down").ok().prints("1 running task goes on");
    cluster.dandori("down").ok().prints("Nothing is running");
    for command in ["status", "jobs", "cancel 1"] {
        cluster.dandori(command).fails(1, "dandori up --detach --listen=127.0.0.1:0 --cpus=3 --memory=1000M");
    }
    cluster.open("end");
    cluster.await_file("ended");
    cluster.dandori(&format!("run --after {id} -- true")).ok().says("Started dandori");
    assert_eq!(cluster.logs(id), "done\n");
    let nodes = cluster.json("nodes");
    assert_eq!((nodes.as_array().unwrap().len(), &nodes[0]["cpus"]), (1, &json!(3)));
}

#[test]
fn a_start_by_hand_says_which_flags_it_has_dropped() {
    let cluster = Cluster::new();
    cluster.dandori("up --detach --listen 127.0.0.1:0 --retention 90d").ok();
    cluster.dandori("down").ok();
    cluster.dandori("up --detach").ok().says("without last time's --retention;");
}

#[test]
fn a_machine_that_has_joined_another_server_does_not_start_its_old_one() {
    let (own, other) = (Cluster::new(), Cluster::new());
    own.dandori("up --detach --listen 127.0.0.1:0").ok();
    own.dandori("down").ok();
    let _server = other.start_server("");
    let mut agent =
        own.spawn(&format!("agent --name moved --join {}", other.dandori("node token").ok().text().trim()));
    other.await_node("moved", "up");
    agent.stop();
    for command in ["run -- true", "status"] {
        own.dandori(command).exits_badly().says("node of another server");
    }
    own.dandori("service install --print").ok().prints(" agent");
    own.dandori("up --detach").ok().says("now leaves it");
    own.dandori("run -- true").ok();
}

#[test]
fn connections_past_the_limit_on_open_files_wait_and_the_server_goes_on() {
    let cluster = Cluster::new();
    let server =
        cluster.spawn_shell("ulimit -Sn 100; ulimit -Hn 400; exec dandori server --listen 127.0.0.1:0");
    eventually("the server answers", || cluster.dandori("status"), |status| status.status.success());
    let address = cluster.login()["url"].as_str().unwrap().replace("http://", "");
    let connect = |count| Vec::from_iter((0..count).map(|_| TcpStream::connect(&address).unwrap()));
    let _past_the_soft_limit = connect(200);
    let id = cluster.submit("-- true");
    let past_the_hard_limit = connect(200);
    eventually("it says why they wait", || server.stderr(), |log| log.contains("only 400 files open"));
    drop(past_the_hard_limit);
    assert_eq!(cluster.job(id)["state"], "queued");
}

#[test]
fn a_stopped_server_is_not_started_and_its_port_gets_no_token() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    cluster.dandori("up --detach").fails(1, &format!("pid {}", server.pid()));
    server.signal(Signal::INT);
    server.finish().ok();
    let address = cluster.login()["url"].as_str().unwrap().replace("http://", "");
    let squatter = eventually("the port is free", || TcpListener::bind(&address), Result::is_ok).unwrap();
    squatter.set_nonblocking(true).unwrap();
    cluster.dandori("submit -- true").fails(1, "`dandori server`");
    cluster.dandori("status").fails(1, "not running");
    assert_eq!(squatter.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn one_token_joins_many_nodes_which_then_need_none() {
    let cluster = Cluster::new();
    cluster.start_server("");
    cluster.dandori("nodes").ok().says("No node");
    let token = cluster.dandori("node token --valid-for 1h").ok().says("loopback only").text();
    assert_eq!(token.split_whitespace().count(), 1);
    let agent = |name: &str, flags: &str| {
        cluster.spawn_with(&format!("agent {flags}"), |command| {
            command.env("DANDORI_HOME", cluster.agent_home(name));
        })
    };
    let [mut a, _b] = ["a", "b"].map(|name| agent(name, &format!("--name {name} --cpus 500 --join {token}")));
    assert_eq!(
        [cluster.await_node("a", "up")["cpus"].clone(), cluster.await_node("b", "up")["cpus"].clone()],
        [500; 2]
    );
    agent("twin", &format!("--name a --join {token}")).finish().fails(1, "--name");
    let on_node = format!("DANDORI_HOME={} dandori submit -- true", cluster.agent_home("a").display());
    cluster.shell(&on_node).fails(1, "node of another server");

    a.stop();
    cluster.await_node("a", "offline");
    let mut a = agent("a", "");
    cluster.await_node("a", "up");
    cluster
        .dandori_with("down", |command| {
            command.env("DANDORI_HOME", cluster.agent_home("a"));
        })
        .ok()
        .prints("Stopped the agent");
    a.finish().ok();

    let expired = cluster.json("node token --valid-for 1ms");
    agent("late", &format!("--name late --join {}", expired["token"].as_str().unwrap()))
        .finish()
        .fails(1, "token");
}

#[test]
fn without_dandori_home_state_is_kept_apart_by_host() {
    let cluster = Cluster::new();
    cluster.write("config/dandori/settings.toml", "kill_grace = 5");
    let plain = |line: &str| cluster.shell(&format!("unset DANDORI_HOME; export HOME=$PWD; {line}"));
    plain("XDG_CONFIG_HOME=$PWD/config dandori server").fails(1, "config/dandori/settings.toml, line 1");
    plain("dandori up --detach --listen 127.0.0.1:0 && dandori run -- true").ok();
    let home =
        cluster.path(".local/state/dandori").join(rustix::system::uname().nodename().to_str().unwrap());
    assert_eq!(mode(&home), 0o700);
    let pid = std::fs::read_to_string(home.join("server.lock")).unwrap().trim().parse().unwrap();
    assert!(is_alive(pid));
    plain("XDG_STATE_HOME=$PWD/elsewhere dandori status").fails(1, "elsewhere/dandori");
    plain("dandori down").ok();
    eventually("it has gone", || is_alive(pid), |alive| !alive);
}

#[test]
fn a_damaged_login_is_named_and_replaced() {
    let cluster = Cluster::on_sqlite();
    cluster.start_up("--cpus 1 --memory 4G");
    cluster.dandori("run -- true").ok();
    std::fs::write(cluster.home().join("login.json"), "{").unwrap();
    cluster.dandori("jobs").fails(1, "login.json is damaged");
    cluster.dandori("down").ok();
    cluster.dandori("repair --json").ok().json();
    cluster.dandori("up --detach").ok();
    assert_eq!(cluster.job(1)["state"], "succeeded");
}

#[test]
fn the_settings_file_sets_what_flags_do_and_a_wrong_key_stops_the_start() {
    let cluster = Cluster::new();
    cluster.settings("\u{feff}# ours\r\nlisten = \"127.0.0.1:0\"\r\nretenton = \"1d\"\r\n");
    cluster.dandori("up --detach").fails(1, "settings.toml, line 3").says("did you mean `retention`?");

    let files = cluster.path("files");
    cluster.settings(&format!(
        "listen = '127.0.0.2:0'\ntls = true\nfiles = {files:?}\n[agent]\nlabels.room = '12'"
    ));
    cluster.dandori("up --detach --memory 4G").ok().prints("https://127.0.0.2:");
    assert_eq!(cluster.dandori("run --on room=12 -- seq 100000").ok().text().lines().count(), 100_000);
    assert!(files.join("output/1").is_dir());
    cluster.dandori("down").ok();
    cluster.dandori("up --detach --plain-http --listen 127.0.0.1:0").ok().prints("http://127.0.0.1:");
}

#[test]
fn a_retention_of_zero_is_refused() {
    let cluster = Cluster::new();
    cluster.dandori("server --listen 127.0.0.1:0 --retention 0s").exits_badly().says("write `none`");
    cluster.settings("retention = '0s'");
    cluster.dandori("server --listen 127.0.0.1:0").fails(1, "line 1").says("write `none`");
}

#[test]
fn of_several_addresses_the_one_that_serves_is_used() {
    let cluster = Cluster::up(1);
    let (login, silent) = (cluster.login(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let silent = format!("http://{}", silent.local_addr().unwrap());
    let at = |urls: String, line: &str| {
        cluster.dandori_with(line, |command| {
            command.env("DANDORI_URL", urls).env("DANDORI_TOKEN", login["token"].as_str().unwrap());
        })
    };
    at(format!("{silent}/, {}", login["url"].as_str().unwrap()), "run -- echo here").ok().prints("here");
    at(format!("{silent},{silent}"), "status").fails(1, "none of them is serving").says("does not answer");
    at(format!("{silent},"), "status").fails(1, "is not a server's address");
}
