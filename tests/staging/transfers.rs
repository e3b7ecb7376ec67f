//! Large and many files, over a network that fails.

use std::fs;

use super::relay::{Fault, Relay};
use super::{MIB, blobs, cached, gate, noise, remove, up_with_scratch};
use crate::support::{Cluster, eventually};

const COPY: &str = "--input large --collect copy -- cp large copy";

#[track_caller]
fn assert_copied(cluster: &Cluster) {
    assert!(
        fs::read(cluster.path("copy")).unwrap() == fs::read(cluster.path("large")).unwrap(),
        "the copy differs"
    );
}

#[test]
fn a_cut_connection_repeats_only_the_piece_that_it_carried() {
    let cluster = Cluster::up(1);
    cluster.write("large", noise(1, 48 * MIB + 1));
    for line in [&format!("submit {COPY}"), "get 1"] {
        let relay = Relay::start(&cluster, Fault::Cut(30 * MIB));
        relay.spawn(&cluster, line).finish().ok();
        assert!((48 * MIB..57 * MIB).contains(&relay.bytes()), "{line} moved {}", relay.bytes());
        cluster.await_state(1, "succeeded");
    }
    assert_copied(&cluster);
}

#[test]
fn a_byte_that_changes_on_the_way_is_sent_again() {
    let cluster = Cluster::up(1);
    cluster.write("large", noise(1, 4 * MIB));
    for line in [&format!("submit {COPY}"), "get 1"] {
        let relay = Relay::start(&cluster, Fault::Flip(2 * MIB));
        relay.spawn(&cluster, line).finish().ok();
        assert!(relay.bytes() > 8 * MIB, "{line} moved {}", relay.bytes());
        cluster.await_state(1, "succeeded");
    }
    assert_copied(&cluster);
}

#[test]
fn transfers_ride_out_a_server_that_is_killed() {
    let cluster = Cluster::new();
    let mut server = cluster.start_server("");
    cluster.start_agent("a", "--cpus 1");
    cluster.write("large", noise(1, 48 * MIB));
    let script = format!("cp large copy; echo new > note; {}", gate(&cluster, "end"));
    let submit = format!("submit --input large --collect copy --collect note -- sh -c '{script}'");
    for line in [&submit, "get 1"] {
        let relay = Relay::start(&cluster, Fault::Stall(30 * MIB));
        let mut command = relay.spawn(&cluster, line);
        eventually("it is under way", || relay.bytes(), |&bytes| bytes > 30 * MIB);
        server.kill();
        relay.resume();
        server = cluster.start_server("");
        command.finish().ok();
        assert!(relay.bytes() < 80 * MIB, "{line} moved {}", relay.bytes());
        if line == submit {
            // The job ends while there is no server to take its results.
            cluster.await_gate("end");
            server.kill();
            cluster.open("end");
            let is_sending = |pid: &u32| {
                fs::read_to_string(format!("/proc/{pid}/cmdline"))
                    .is_ok_and(|it| it.contains("__stage\0out\0"))
            };
            eventually("the node is sending", || cluster.processes(), |pids| pids.iter().any(is_sending));
            server = cluster.start_server("");
            assert_eq!(cluster.await_state(1, "succeeded")["attempts"], 1);
        }
    }
    assert_copied(&cluster);
    assert_eq!(cluster.read("note"), "new\n");
}

#[test]
fn a_file_that_changes_while_it_is_sent_makes_no_job() {
    let cluster = Cluster::new();
    cluster.start_server("");
    cluster.write("large", noise(1, MIB));
    let relay = Relay::start(&cluster, Fault::Stall(0));
    let mut submit = relay.spawn(&cluster, "submit --input large -- true");
    eventually("its manifest is on the way", || relay.bytes(), |&bytes| bytes > 0);
    cluster.write("large", noise(2, MIB));
    relay.resume();
    submit.finish().fails(1, "large\" changed while it was being sent");
    assert_eq!((blobs(&cluster).len(), cluster.json("jobs --all")), (0, serde_json::json!([])));
}

#[test]
fn many_small_files_take_few_requests_and_only_what_changed_is_sent_again() {
    let cluster = Cluster::up(1);
    for (number, contents) in noise(1, 10_000 * 2000).chunks(2000).enumerate() {
        cluster.write(&format!("in/{}/{number}", number % 100), contents);
    }
    for line in ["submit --input in --collect out -- mv in out", "get 1"] {
        let relay = Relay::start(&cluster, Fault::None);
        relay.spawn(&cluster, line).finish().ok();
        assert!((3..40).contains(&relay.requests()), "{line} made {} requests", relay.requests());
        cluster.await_state(1, "succeeded");
    }
    cluster.shell("diff -r in out").ok();
    let before = blobs(&cluster).len();
    assert!(before < 60, "{before}");

    cluster.write("in/3/new", "one more");
    cluster.submit("--hold --input in -- true");
    // The manifest, and the piece that has the new file, which may have been cut in two.
    assert!((2..=3).contains(&(blobs(&cluster).len() - before)), "{before} became {}", blobs(&cluster).len());
}

#[test]
fn the_small_results_of_many_tasks_make_no_files_and_take_few_requests() {
    let cluster = Cluster::up(4);
    let id = cluster.submit_shell("--array 1-260 --collect .", "echo $DANDORI_TASK > $DANDORI_TASK");
    for done in [50, 100, 150, 200, 260] {
        eventually("tasks end", || cluster.job(id), |job| job["tasks"]["succeeded"].as_u64() >= Some(done));
    }
    let relay = Relay::start(&cluster, Fault::None);
    relay.spawn(&cluster, &format!("get {id} --to got --merge")).finish().ok().says("260 files");
    assert_eq!((relay.requests(), blobs(&cluster).len()), (3, 0));
    assert!((1..=260).all(|task| cluster.read(&format!("got/{task}")) == format!("{task}\n")));
}

#[test]
fn a_node_fetches_an_input_once_and_no_job_can_spoil_it() {
    let cluster = up_with_scratch(4);
    cluster.write("large", noise(1, 10 * MIB));
    let sum = cluster.shell("cksum large").ok().text();
    let spoil = "--input large -- sh -c 'cksum large; echo spoilt | dd of=large conv=notrunc 2> /dev/null'";
    assert_eq!(cluster.dandori(&format!("run --array 1-4 {spoil}")).ok().text(), sum.repeat(4));

    let cached = cached(&cluster);
    assert_eq!(cached.len(), 2);
    fs::write(&cached[0], noise(2, 8 * MIB)).unwrap();
    assert_eq!(cluster.dandori(&format!("run {spoil}")).ok().text(), sum);

    // Only the node has it now.
    blobs(&cluster).iter().for_each(|blob| remove(&cluster, blob));
    assert_eq!(cluster.dandori(&format!("run {spoil}")).ok().text(), sum);
}
