//! What a job's processes may do, what is measured of them, and that none outlives its job.

use std::fs;
use std::path::PathBuf;

use crate::support::{Cluster, Signal, assert_contains, eventually, is_alive, signal};

/// A grandchild in a session of its own, with no variables, that ignores TERM.
pub const DETACH: &str =
    r#"sh -c 'setsid env -i /bin/sh -c "trap \"\" TERM; echo \$\$ > pid; while :; do sleep 1; done" &'"#;
/// Holds this many MiB in one process, until `gate held` opens.
fn hog(mebibytes: u32) -> String {
    format!("dd if=/dev/zero bs={mebibytes}M count=1 iflag=fullblock status=none | gate held")
}

pub fn pid_in(cluster: &Cluster, file: &str) -> u32 {
    let text = eventually("the pid is written", || cluster.read(file), |text| text.ends_with('\n'));
    text.trim().parse().unwrap()
}

fn quick_to_kill() -> Cluster {
    let cluster = Cluster::new();
    cluster.settings("kill_grace = \"200ms\"");
    cluster
}

#[test]
fn detached_processes_end_with_their_job() {
    let cluster = quick_to_kill();
    cluster.start_up("--cpus 2");
    let id = cluster.submit_shell("", &format!("{DETACH}; gate end"));
    let bystander = cluster.submit("-- gate other");
    let pid = pid_in(&cluster, "pid");
    cluster.open("end");
    cluster.await_state(id, "succeeded");
    assert!(!is_alive(pid));
    cluster.open("other");
    cluster.await_state(bystander, "succeeded");
}

#[test]
fn cancel_ends_a_detached_grandchild_before_its_room_is_used_again() {
    let cluster = quick_to_kill();
    cluster.start_up("--cpus 1");
    cluster.submit_shell("", &format!("{DETACH}; gate never"));
    let pid = pid_in(&cluster, "pid");
    let next = cluster.submit_shell("", &format!("! test -e /proc/{pid}"));
    cluster.dandori("cancel 1").ok();
    cluster.await_state(next, "succeeded");
}

#[test]
fn a_killed_keeper_costs_one_attempt_and_leaves_nothing_behind() {
    let cluster = Cluster::up(1);
    let first = "echo first; setsid sleep 1000 & echo $! > pid; echo $PPID > keeper; gate never";
    let id = cluster.submit_shell("", &format!("if [ $DANDORI_ATTEMPT = 1 ]; then {first}; fi; echo again"));
    let (pid, keeper) = (pid_in(&cluster, "pid"), pid_in(&cluster, "keeper"));
    eventually("the output shows", || cluster.logs(id), |text| text == "first\n");
    signal(keeper, Signal::KILL);
    let job = cluster.await_state(id, "succeeded");
    assert!(!is_alive(pid));
    assert_eq!((&job["attempts"], &job["history"][0]["cause"]), (&2.into(), &"node_lost".into()));
    assert_eq!(cluster.dandori("logs 1 --attempt 1").ok().text(), "first\n");
}

#[test]
fn a_keeper_that_died_with_its_agent_is_cleared_up_by_the_next() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let mut agent = cluster.start_agent("a", "--cpus 1");
    let id =
        cluster.submit_shell("--no-requeue", "setsid sleep 1000 & echo $! > pid; echo $PPID > keeper; wait");
    let (pid, keeper) = (pid_in(&cluster, "pid"), pid_in(&cluster, "keeper"));
    agent.kill();
    signal(keeper, Signal::KILL);
    cluster.start_agent("a", "--cpus 1");
    assert_eq!(cluster.await_state(id, "failed")["cause"], "node_lost");
    assert!(!is_alive(pid));
}

#[test]
fn a_new_agent_steers_and_feeds_what_the_old_one_started() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let mut agent = cluster.start_agent("a", "--cpus 2");
    let doomed = cluster.submit_shell("", "echo $$ > pid; gate never");
    let mut run = cluster.spawn_shell("(echo one; gate more; echo two) | dandori run -- cat");
    let pid = pid_in(&cluster, "pid");
    eventually("the first line is back", || run.stdout(), |text| text == "one\n");
    agent.kill();
    cluster.start_agent("a", "--cpus 2");
    cluster.open("more");
    assert_eq!(run.finish().ok().text(), "one\ntwo\n");
    cluster.dandori(&format!("cancel {doomed}")).ok();
    assert!(!is_alive(pid));
}

#[test]
fn limits_hold_while_there_is_no_agent() {
    let cluster = quick_to_kill();
    cluster.start_server("");
    let mut agent = cluster.start_agent("a", "--cpus 1 --memory 1G");
    let id = cluster.submit_shell("--memory 32M", &format!("echo $$ > pid; gate grow; {}", hog(128)));
    let pid = pid_in(&cluster, "pid");
    agent.kill();
    cluster.open("grow");
    eventually("the job is ended", || is_alive(pid), |alive| !alive);
    cluster.start_agent("a", "--cpus 1 --memory 1G");
    assert_eq!(cluster.await_state(id, "failed")["cause"], "out_of_memory");
}

#[test]
fn the_memory_limit_is_for_the_whole_tree() {
    let cluster = Cluster::up(1);
    let one = hog(40);
    let id = cluster.submit_shell("--memory 100M", &format!("{one} & {one} & {one} & {one}"));
    assert_eq!(cluster.await_state(id, "failed")["cause"], "out_of_memory");
}

#[test]
fn the_memory_limit_holds_on_a_jobs_further_nodes() {
    let cluster = Cluster::new();
    cluster.start_server("");
    for name in ["a", "b"] {
        cluster.start_agent(name, "--cpus 1 --memory 1G");
    }
    let far = "$(test $DANDORI_NODE = a && echo b || echo a)";
    let script = format!("dandori exec --node {far} -- sh -c '{}'; gate never", hog(400));
    let id = cluster.submit_shell("--nodes 2 --memory 200M", &script);
    assert_eq!(cluster.await_state(id, "failed")["cause"], "out_of_memory");
}

#[test]
fn usage_covers_every_process_of_the_job() {
    let cluster = Cluster::up(1);
    let script = "(dd if=/dev/zero of=/dev/null bs=128M count=1 iflag=fullblock; : > done) & \
                  until [ -e done ]; do sleep 0.05; done; sleep 0.2";
    let id = cluster.submit_shell("", script);
    let usage = cluster.await_state(id, "succeeded")["usage"].clone();
    let mebibytes = |field: &str| usage[field].as_u64().unwrap() >> 20;
    assert!((128..160).contains(&mebibytes("peak_memory")), "{usage}");
    assert!((128..140).contains(&mebibytes("read")) && mebibytes("written") == 128, "{usage}");
    assert!(usage["cpu_seconds"].as_f64() > Some(0.0) && usage["seconds"].as_f64() >= Some(0.2), "{usage}");

    // The keeper is reused, and the next job starts from nothing. No peak is under the size of a keeper, which in a debug
    // build can pass 32M.
    let id = cluster.submit("-- true");
    let usage = cluster.await_state(id, "succeeded")["usage"].clone();
    assert!(usage["written"] == 0 && usage["peak_memory"].as_u64() < Some(64 << 20), "{usage}");
}

#[test]
fn output_past_the_cap_is_cut_and_marked_and_the_spool_is_emptied() {
    let cluster = Cluster::new();
    cluster.settings("output_limit = \"2M\"");
    cluster.start_server("");
    cluster.start_agent("a", "--cpus 1");
    let id = cluster.submit_shell("", "yes | head -c 5242880; echo fine >&2");
    cluster.await_state(id, "succeeded");
    let kept = "y\n".repeat(1 << 20);
    assert!(cluster.logs(id) == kept + "\n[dandori: output cut at 2M; 3145728 more bytes were dropped]\n");
    assert_eq!(cluster.dandori("logs 1 --stderr").ok().text(), "fine\n");
    let find = format!("find {} -name '*.std*'", cluster.agent_home("a").display());
    eventually("the spool is emptied", || cluster.shell(&find).text(), String::is_empty);
}

#[test]
fn a_staged_job_has_a_folder_and_a_tmpdir_that_go_however_it_ends() {
    let cluster = Cluster::up(1);
    let work = cluster.path("").display().to_string();
    for (name, end) in [("ends", "succeeded"), ("cancelled", "cancelled"), ("orphaned", "failed")] {
        let litter = "mkdir -p a/b; touch a/b/c $TMPDIR/d; chmod 500 a/b a";
        let tell = format!("echo $PWD $TMPDIR > {work}folders; echo $PPID > {work}keeper; gate {work}{name}");
        let id = cluster.submit_shell("--stage --no-requeue", &format!("set -e; {litter}; {tell}"));
        cluster.await_gate(name);
        let folders = Vec::from_iter(cluster.read("folders").split_whitespace().map(PathBuf::from));
        assert!(folders.len() == 2 && folders.iter().all(|folder| folder.is_dir()), "{folders:?}");
        match name {
            "ends" => cluster.open(name),
            "cancelled" => _ = cluster.dandori(&format!("cancel {id}")).ok(),
            _ => signal(pid_in(&cluster, "keeper"), Signal::KILL),
        }
        cluster.await_state(id, end);
        assert!(folders.iter().all(|folder| !folder.exists()), "{name}");
    }
}

/// A cgroup beneath this process's own, marked as a service manager marks a delegated one.
pub struct Delegated(pub PathBuf);

impl Delegated {
    pub fn make(name: &str) -> Option<Self> {
        let mounts = fs::read_to_string("/proc/self/mounts").ok()?;
        let root = mounts.lines().find(|line| line.contains(" cgroup2 "))?.split(' ').nth(1)?;
        let memberships = fs::read_to_string("/proc/self/cgroup").ok()?;
        let own = memberships.lines().find_map(|line| line.strip_prefix("0::"))?;
        let path =
            PathBuf::from(format!("{root}{own}")).join(format!("dandori-test-{}-{name}", std::process::id()));
        let made = fs::create_dir(&path).ok().map(|()| Self(path))?;
        rustix::fs::setxattr(&made.0, "user.delegate", b"1", rustix::fs::XattrFlags::empty()).ok()?;
        Some(made)
    }
}

impl Drop for Delegated {
    fn drop(&mut self) {
        for child in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            fs::remove_dir(child.path()).ok();
        }
        fs::remove_dir(&self.0).ok();
    }
}

#[test]
fn in_a_delegated_cgroup_even_a_disguised_process_is_found() {
    let Some(cgroup) = Delegated::make("plain") else {
        return eprintln!("skipped: this account cannot make a cgroup v2");
    };
    let cluster = Cluster::new();
    let base = cgroup.0.display();
    cluster.spawn_shell(&format!("echo 0 > {base}/cgroup.procs; exec dandori up --listen 127.0.0.1:0"));
    eventually("the server answers", || cluster.dandori("status"), |status| status.status.success());
    let script = format!("cat /proc/self/cgroup > cgroup; {DETACH}; echo $PPID > keeper; gate never");
    let id = cluster.submit_shell("--no-requeue", &script);
    let (pid, keeper) = (pid_in(&cluster, "pid"), pid_in(&cluster, "keeper"));
    assert_contains(&cluster.read("cgroup"), &format!("/dandori-test-{}-plain/dandori-", std::process::id()));
    signal(keeper, Signal::KILL);
    cluster.await_state(id, "failed");
    assert!(!is_alive(pid));
}

#[test]
fn cancel_ends_both_scripts_and_what_they_detached() {
    let cluster = quick_to_kill();
    cluster.start_up("--cpus 1");
    cluster.write("inner.sh", format!("echo $$ > inner; {DETACH}; gate never; true"));
    let id = cluster.submit_shell("", "echo $$ > outer; sh inner.sh; true");
    let pids = ["outer", "inner", "pid"].map(|file| pid_in(&cluster, file));
    assert!(pids.into_iter().all(is_alive));
    let next = cluster.submit_shell("", &pids.map(|pid| format!("! test -e /proc/{pid}")).join(" && "));
    cluster.dandori(&format!("cancel {id}")).ok();
    cluster.await_state(next, "succeeded");
}
