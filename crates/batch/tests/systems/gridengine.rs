use std::fs;
use std::process::Command;

use dandori_model::Span;

use super::*;

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn jobs_live_and_end() {
    life::check(Site::new(System::GridEngine), "JOB_ID", End::Exited(7));
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn limits_errors_and_refusals_come_back() {
    let mut site = Site::new(System::GridEngine);
    let batch = site.open();
    let overdue = site.order(
        "trap 'exit 0' USR2; sleep 600 & wait",
        Needs { time: Some(Span::seconds(2)), ..Needs::default() },
    );
    let requeuing = site.order("echo ran; exit 99", Needs::default());
    let stuck = Order { log: site.path("missing/log"), ..site.order("true", Needs::default()) };
    let [overdue_id, requeuing_id, stuck_id] =
        [&overdue, &requeuing, &stuck].map(|order| accepted(&batch, order));
    assert_rejected(
        &batch,
        &site.order("true", Needs { cpus: 65, ..Needs::default() }),
        "cannot run in PE \"smp\"",
    );
    assert_rejected(
        &batch,
        &site.order("true", Needs { nodes: 2, ..Needs::default() }),
        "no parallel environment",
    );

    let job = site.await_job(&batch, &stuck_id, |state| state == State::Stuck);
    assert!(job.reason.as_ref().unwrap().contains("can't open output file"), "{job:?}");
    batch.cancel(&[stuck_id]).unwrap();
    assert_eq!(site.end(&batch, &requeuing_id), End::Exited(1));
    assert!(log(&requeuing).ends_with("ran\nexit status 99\n"), "{}", log(&requeuing));
    assert_eq!(site.end(&batch, &overdue_id), End::TimeLimit);

    site.settings.extra = ["-pe", "other"].map(String::from).into();
    assert_rejected(
        &site.open(),
        &site.order("true", Needs { cpus: 2, ..Needs::default() }),
        "\"other\" does not exist",
    );
}

#[test]
#[ignore = "needs tests/rigs/with-clusters"]
fn gpus_that_are_counted_for_each_slot_are_shared_out() {
    let site = Site::new(System::GridEngine);
    let shell = |script: &str| {
        let output = Command::new("sh").args(["-ec", script]).current_dir(site.path("")).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    shell(
        "qconf -sc | grep -v ^gpu >complexes; echo 'gpu gpu INT <= YES YES 0 0' >>complexes; qconf -Mc complexes || true",
    );
    shell("qconf -rattr exechost complex_values gpu=2 localhost");
    let batch = site.open();
    let order = site.order(
        "echo ready; until [ -e go ]; do sleep 0.2; done",
        Needs { cpus: 4, gpus: 1, ..Needs::default() },
    );
    let id = accepted(&batch, &order);
    await_log(&order, "ready");
    assert!(shell("qhost -F gpu").contains("gpu=1.0"), "{}", shell("qhost -F gpu"));
    assert_eq!(batch.describe().unwrap().machines[0].gpus, 2);
    fs::write(site.path("go"), "").unwrap();
    assert_eq!(site.end(&batch, &id), End::Exited(0));
    // Other tests may follow on the same rig.
    shell(
        "qconf -rattr exechost complex_values NONE localhost; grep -v ^gpu complexes >rest; qconf -Mc rest",
    );
}
