//! Sleeping and waking, stops of the cluster, and cloud pools. No machine is switched off: an agent ends instead.

mod controllers;
mod ec2;
mod outages;
mod pools;
mod sleep;
mod stand_in;

use serde_json::Value;

use crate::support::{Cluster, Process, assert_contains, eventually, mount_namespace};

/// Its agent is the command's parent.
const OFF: &str = "--sleep-command 'kill -9 $PPID'";
/// Other tests are load.
const CALM: &str = "--idle-load 1000";

fn server() -> (Cluster, Process) {
    let cluster = Cluster::new();
    let server = cluster.start_server("");
    (cluster, server)
}

fn quote(text: &str) -> String {
    shlex::try_quote(text).unwrap().into_owned()
}

/// An agent with a `/run` of its own, `NAME.run` in the working folder, so that this machine's logins do not count.
struct Machine<'a> {
    cluster: &'a Cluster,
    name: &'a str,
}

impl<'a> Machine<'a> {
    fn start(cluster: &'a Cluster, name: &'a str, flags: &str) -> Self {
        Self::start_within(cluster, name, flags, "")
    }

    /// `prefix` goes before its agent.
    fn start_within(cluster: &'a Cluster, name: &'a str, flags: &str, prefix: &str) -> Self {
        let (work, home, token) = (cluster.path(""), cluster.agent_home(name), cluster.dandori("node token"));
        let (work, home, token) = (work.display(), home.display(), token.ok().text());
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let as_before =
            if user == 0 { String::new() } else { format!("unshare --map-user={user} --map-group={group}") };
        let agent =
            format!("{} agent --name {name} --cpus 1 --memory 1G {flags}", env!("CARGO_BIN_EXE_dandori"));
        let inner = quote(&format!("mount --bind {name}.run /run && exec {as_before} {agent}"));
        let script = format!(
            "cd {work}; echo >> {name}.boots\nDANDORI_HOME={home} DANDORI_JOIN={} setsid {prefix} unshare {} sh -c {inner} \
             < /dev/null >> ../output/{name}-agent.err 2>&1 &\n",
            token.trim(),
            mount_namespace()
        );
        cluster.write(&format!("{name}.run/systemd/sessions/c1"), "CLASS=greeter\nSTATE=active\n");
        cluster.write(&format!("{name}.on"), script);
        let machine = Self { cluster, name };
        machine.switch_on();
        eventually("the node has called", || machine.node(), |node| !node["last_heard"].is_null());
        machine
    }

    /// A command that starts it.
    fn on(&self) -> String {
        format!("sh {}", self.cluster.path(&format!("{}.on", self.name)).display())
    }

    fn switch_on(&self) {
        self.cluster.shell(&self.on()).ok();
    }

    fn set(&self, flags: &str) {
        self.cluster.dandori(&format!("node set {} {flags}", self.name)).ok();
    }

    fn wake_by_command(self) -> Self {
        self.set(&format!("--wake-command {}", quote(&self.on())));
        self
    }

    fn boots(&self) -> usize {
        self.cluster.read(&format!("{}.boots", self.name)).lines().count()
    }

    fn node(&self) -> Value {
        self.cluster.node(self.name)
    }

    /// Until its agent has gone.
    #[track_caller]
    fn await_off(&self) {
        self.cluster.await_node(self.name, "asleep");
        let wanted = format!("agent\0--name\0{}\0", self.name);
        let is_agent = |pid: &u32| {
            std::fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|it| it.contains(&wanted))
        };
        eventually(
            "its agent has gone",
            || self.cluster.processes().into_iter().find(is_agent),
            Option::is_none,
        );
    }

    #[track_caller]
    fn await_words(&self, pointer: &str, part: &str) -> Value {
        eventually(
            part,
            || self.node(),
            |node| says(&node.pointer(pointer).cloned().unwrap_or_default(), part),
        )
    }
}

fn says(text: &Value, part: &str) -> bool {
    text.as_str().is_some_and(|text| text.contains(part))
}

fn pool(cluster: &Cluster) -> Value {
    cluster.json("pool list")[0].clone()
}

#[track_caller]
fn await_reason(cluster: &Cluster, part: &str) -> Value {
    eventually(part, || pool(cluster), |pool| says(&pool["reason"], part))
}

/// In all that an admin is shown, in the server's log, and in the arguments of every process.
#[track_caller]
fn assert_is_hidden(cluster: &Cluster, server: &Process, secret: &str) {
    let shown = ["nodes", "power", "pool list", "audit", "token list"]
        .map(|command| cluster.json(command).to_string());
    let arguments = cluster
        .processes()
        .into_iter()
        .flat_map(|pid| std::fs::read_to_string(format!("/proc/{pid}/cmdline")));
    for text in shown.into_iter().chain([server.stderr()]).chain(arguments) {
        assert!(!text.contains(secret), "{text}");
    }
}

#[test]
fn a_replay_compares_energy_and_boot_waits() {
    let cluster = Cluster::new();
    // Each day, for seven hours, jobs of a minute come 12 and 21 minutes apart. The longer gap outlasts the timeout.
    let submissions =
        (0..20).flat_map(|day| (0..25).map(move |job| day * 86_400 + job * 1000 - job % 2 * 280));
    let line = |(id, at)| format!("{id} {at} 0 60 2 -1 -1 2 600 -1 1 1 1 1 1 -1 -1 -1\n");
    cluster.write("site.swf", (1..).zip(submissions).map(line).collect::<String>());
    let report = cluster.json("replay site.swf --cpus 8 --power");
    let [on, timeout, learned] = [0, 1, 2]
        .map(|way| ["energy", "mean_boot_wait"].map(|key| report["power"][way][key].as_f64().unwrap()));
    assert_eq!(on[1], 0.0);
    assert!(timeout[0] < on[0] / 10.0 && timeout[1] > 100.0, "{report:#}");
    assert!(learned[0] < on[0] / 5.0 && learned[1] < timeout[1] / 2.0, "{report:#}");
    assert_contains(
        &cluster.dandori("replay site.swf --cpus 8 --power --sleep-after 1h").ok().text(),
        "always-on",
    );
    cluster.dandori("replay site.swf --power --idle-power 0.4").fails(2, "with the sign");
}
