//! Jobs with `--checkpoint`, which are moved and go on where they were.

use serde_json::{Value, json};

use crate::support::{Cluster, Process, assert_contains, eventually};

/// Counts its lives in its checkpoint, and logs each with its node. It ends once there is a file `end`.
const COUNTER: &str = r#"
life=$(($(cat "$DANDORI_CHECKPOINT/latest" 2>/dev/null || echo 0) + 1))
trap 'echo $life > "$DANDORI_CHECKPOINT/life"; ln -sf "$DANDORI_CHECKPOINT/life" "$DANDORI_CHECKPOINT/latest"; exit 75' USR1
echo "$life $DANDORI_NODE" >> "$1/lives"
echo $life > part-$life
until [ -e "$1/end" ]; do sleep 0.05; done
"#;

fn two_nodes(flags_of_a: &str) -> (Cluster, [Process; 2]) {
    let cluster = Cluster::new();
    cluster.start_server("");
    let flags = flags_of_a.replace("{}", &cluster.path("").to_string_lossy());
    let agents = [("a", &*flags), ("b", "")]
        .map(|(name, flags)| cluster.start_agent(name, &format!("--cpus 1 {flags}")));
    cluster.dandori("node drain b").ok();
    (cluster, agents)
}

/// Starts it on `a`, and then lets `b` take work.
fn start(cluster: &Cluster, flags: &str, script: &str) -> u64 {
    cluster.write("job.sh", script);
    let job = cluster.submit(&format!("{flags} job.sh {}", cluster.path("").display()));
    await_lives(cluster, "1 a\n");
    cluster.dandori("node resume b").ok();
    job
}

#[track_caller]
fn await_lives(cluster: &Cluster, lives: &str) {
    eventually("it has had these lives", || cluster.read("lives"), |found| found == lives);
}

fn first_reason(job: &Value) -> &str {
    job["history"][0]["reason"].as_str().unwrap()
}

#[test]
fn a_drain_moves_it_with_its_state_and_its_results_so_far() {
    let (cluster, _agents) = two_nodes("");
    let job = start(&cluster, "--checkpoint --collect 'part-*'", COUNTER);
    cluster.dandori("node drain a").ok();
    await_lives(&cluster, "1 a\n2 b\n");
    // With nowhere to go, it is left to finish.
    cluster.dandori("node drain b").ok();
    cluster.open("end");
    let job = cluster.await_state(job, "succeeded");
    assert_eq!(job["attempts"], 2);
    assert_contains(first_reason(&job), "drained. It saved a checkpoint");
    cluster.dandori(&format!("get {} --to out", job["id"])).ok();
    assert_eq!([cluster.read("out/part-1"), cluster.read("out/part-2")], ["1\n", "2\n"]);
}

#[test]
fn it_leaves_a_workstation_whose_owner_is_back() {
    let (cluster, _agents) = two_nodes("--idle-command '! cat {}/owner'");
    let job = start(&cluster, "--checkpoint", COUNTER);
    cluster.write("owner", "ann");
    await_lives(&cluster, "1 a\n2 b\n");
    assert_contains(first_reason(&cluster.job(job)), "owner");
}

#[test]
fn a_checkpoint_outlives_a_crash_and_a_failure_and_a_requeue_drops_it() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    let _agent = cluster.start_agent("a", "--cpus 1");
    cluster.write("job.sh", format!("{COUNTER}exit $(cat end)"));
    let job = cluster.submit("--checkpoint job.sh .");
    await_lives(&cluster, "1 a\n");
    cluster.dandori("node drain a --force").ok();
    cluster.await_state(job, "queued");
    server.kill();
    cluster.start_server("");
    cluster.write("end", "3");
    cluster.dandori("node resume a").ok();
    cluster.await_state(job, "failed");
    cluster.dandori(&format!("retry {job}")).ok();
    await_lives(&cluster, "1 a\n2 a\n2 a\n");
    cluster.await_state(job, "failed");
    cluster.dandori(&format!("requeue {job}")).ok();
    await_lives(&cluster, "1 a\n2 a\n2 a\n1 a\n");
}

#[test]
fn one_that_does_not_save_in_time_starts_over_and_is_told_why() {
    let (cluster, _agents) = two_nodes("");
    let deaf = COUNTER.replace("; exit 75' USR1", "' USR2");
    let job = start(&cluster, "--checkpoint=USR2@1s", &deaf);
    cluster.dandori("node drain a").ok();
    await_lives(&cluster, "1 a\n1 b\n");
    assert_contains(first_reason(&cluster.job(job)), "It saved no checkpoint: on its signal it has 1s");
}

#[test]
fn a_cancel_does_not_wait_for_it_to_save() {
    let (cluster, _agents) = two_nodes("");
    let job = start(&cluster, "--checkpoint=USR1@5h", &COUNTER.replace("exit 75", "gate saving"));
    cluster.dandori("node drain a").ok();
    cluster.await_gate("saving");
    cluster.dandori(&format!("cancel {job}")).ok();
    cluster.await_state(job, "cancelled");
}

#[test]
fn its_other_nodes_live_until_it_has_saved() {
    let cluster = Cluster::new();
    cluster.start_server("");
    let _agents = ["a", "b"].map(|name| cluster.start_agent(name, "--cpus 1"));
    let saves = r#"trap 'dandori exec --all -- printenv DANDORI_PLACE | sort > "$DANDORI_CHECKPOINT/all"; exit 75' USR1"#;
    let job = cluster.submit_shell(
        "--checkpoint --nodes 2",
        &format!(
            r#"cat "$DANDORI_CHECKPOINT/all" && exit; {saves}; touch ready; while sleep 0.05; do :; done"#
        ),
    );
    cluster.await_file("ready");
    cluster.dandori("node drain b --force").ok();
    cluster.await_state(job, "queued");
    cluster.dandori("node resume b").ok();
    cluster.await_state(job, "succeeded");
    assert_eq!(cluster.logs(job), "0\n1\n");
}

#[test]
fn what_cannot_be_moved_is_refused() {
    let cluster = Cluster::up(1);
    cluster.dandori("submit --checkpoint --no-requeue -- true").fails(2, "drop --no-requeue");
    cluster.dandori("submit --checkpoint=KILL -- true").fails(2, "can catch");
    cluster.dandori("submit --checkpoint=USR1@9h -- true").fails(2, "at most 6h");
    let job = cluster.submit("--checkpoint=TERM@30s -- true");
    assert_eq!(cluster.job(job)["checkpoint"], json!({"signal": 15, "grace": 30}));
}

#[test]
#[ignore = "needs tests/rigs/with-qemu"]
fn a_qemu_guest_is_moved_with_its_memory_intact() {
    let (cluster, _agents) = two_nodes("");
    cluster.write("counter.s", include_str!("../examples/qemu/counter.s"));
    cluster.write("guest.sh", include_str!("../examples/qemu/guest.sh"));
    cluster.shell("as --32 --defsym LINES=50 counter.s -o counter.o && ld -m elf_i386 -Ttext 0x7c00 --oformat binary counter.o -o counter.img").ok();
    let qemu = "-m 16 -device isa-debug-exit -drive file=counter.img,format=raw,if=floppy,readonly=on";
    let job = cluster.submit(&format!("--checkpoint --input counter.img guest.sh {qemu}"));
    cluster.await_state(job, "running");
    cluster.dandori("node resume b").ok();
    eventually("the guest counts", || cluster.logs(job), |output| output.lines().count() > 1);
    cluster.dandori("node drain a").ok();
    assert_eq!(cluster.await_state(job, "succeeded")["nodes"], json!(["b"]));

    let [first, second] = [1, 2].map(|attempt| cluster.logs(format!("{job} --attempt {attempt}")));
    let output = first.clone() + &second;
    let lines = Vec::from_iter(output.lines().filter_map(|line| line.trim().split_once(' ')));
    assert!(!first.is_empty() && !second.is_empty(), "{output}");
    assert!(lines.iter().all(|(number, _)| *number == lines[0].0), "{output}");
    assert!(lines.iter().map(|(_, count)| count.parse::<u32>().unwrap()).eq(1..=50), "{output}");
}
