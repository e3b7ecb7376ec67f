//! The lines and formats of the commands that report, on listings that are made up.
#![expect(clippy::unwrap_used, reason = "a test's helpers fail as the test does")]

use std::collections::BTreeSet;

use dandori_model::slurm::listing::{ListedJob, ListedRow};
use dandori_model::{Cause, IndexSet, JobId, Moment, OsText, Size, Span, State, Usage};
use dandori_slurm::report::Setting;
use dandori_slurm::report::accounts::Accounts;
use dandori_slurm::report::sacct::Sacct;
use dandori_slurm::report::scontrol::{Order, Scontrol};
use dandori_slurm::report::sinfo::Sinfo;
use dandori_slurm::report::squeue::Squeue;
use jiff::tz::{Offset, TimeZone};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn at(time: &str) -> Moment {
    format!("2030-01-{time}:00+01:00").parse().unwrap()
}

fn setting() -> Setting {
    let zone = || TimeZone::fixed(Offset::constant(1));
    Setting { now: at("31T12:00"), zone, variable: |_| None, account: |_| None }
}

fn words(line: &str) -> Vec<OsText> {
    line.split_whitespace().map(Into::into).collect()
}

fn job(id: u64, row: ListedRow) -> ListedJob {
    ListedJob {
        id: JobId(id),
        name: "né".into(),
        submitted: at("30T08:00"),
        rows: vec![row],
        ..ListedJob::default()
    }
}

/// One ran yesterday, one ran over midnight and was evicted for good, and an array waits.
fn jobs() -> Vec<ListedJob> {
    let ran = |from, to, state, cause| ListedRow {
        nodes: vec!["n1".into(), "n2".into()],
        started: Some(at(from)),
        ended: Some(at(to)),
        seconds: at(to) - at(from),
        usage: Some(Usage {
            cpu_seconds: Span::millis(61_250),
            peak_memory: Size::kib(1536),
            ..Usage::default()
        }),
        cause,
        ..ListedRow::bare(None, state)
    };
    vec![
        job(1, ran("30T09:00", "30T10:00", State::Succeeded, None)),
        job(2, ran("30T23:00", "31T02:00", State::Failed, Some(Cause::Evicted))),
        job(3, ListedRow::bare("0-9999998:2,9999999".parse().ok(), State::Queued)),
    ]
}

fn sacct(line: &str) -> String {
    let (setting, mut jobs) = (setting(), jobs());
    let sacct = Sacct::read(words(&format!("-nP {line}")), &setting).unwrap();
    sacct.narrow(&mut jobs, &setting);
    sacct.lines(&jobs, &setting).collect::<Vec<_>>().join(" ")
}

#[test]
fn sacct_reports_on_the_period_of_slurms_manual() {
    for (line, expected) in [
        ("-X -o jobid,state", "2|NODE_FAIL 3_[0-9999998:2,9999999]|PENDING"),
        ("-X -o jobidraw -j 1,2,3", "1 2 3"),
        ("-X -o jobidraw -s cd", ""),
        ("-X -o jobidraw -s r -S 2030-01-30T09:30", "1"),
        ("-X -o jobidraw -s pd -S 2030-01-30T09:30", "2 3"),
        ("-X -o jobidraw -s cd,nf -S 2030-01-30 -E 2030-01-30T10:00", "1"),
        (
            "-X -o start,end,elapsed -T -s r -S midnight -E 01:00 -N n2",
            "2030-01-31T00:00:00|2030-01-31T01:00:00|01:00:00",
        ),
        ("-o jobid,maxrss,totalcpu,nodelist -j 1.batch -s cd", "1.batch|1.50M|01:01.250|n[1-2]"),
        ("-o maxrss --units=K -j 1.batch -s cd", "1536K"),
    ] {
        assert_eq!(sacct(line), expected, "{line}");
    }
}

#[test]
fn columns_cannot_be_multiplied_without_end() {
    let refusal = Sacct::read(words(&"-o all ".repeat(100)), &setting()).err().unwrap();
    assert!(refusal.to_string().contains("at most 1000 columns"));
}

#[rustfmt::skip]
const PIECES: &[&str] = &[
    " -o ", " -O ", " -S ", " -j ", " -t ", " -s ", " -l ", " -n ", " -N ", " --units=", " show ", " update ", " hold ",
    " job ", " hostnames ", " list ", " user ", "jobid=", " timelimit", "format=", "%", ".", ",", ":", "-", "+", "=", "_",
    "[", "]", "#", "0", "7", "99999999999999999999", "i", "P", "all", "name", "now", "é", " ",
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_line_is_carried_out_or_refused_in_words(pieces in prop::collection::vec(prop::sample::select(PIECES), 0..8)) {
        let (line, setting, jobs) = (|| words(&pieces.concat()), setting(), jobs());
        let refusals = [
            Squeue::read(line(), &setting).map(|it| it.lines(&jobs, &setting).take(9).count()).err(),
            Sacct::read(line(), &setting).map(|it| it.lines(&jobs, &setting).take(9).count()).err(),
            Sinfo::read(line(), &setting).err(),
            Scontrol::read(line(), &setting).err(),
            Accounts::of_sacctmgr(line()).err(),
            Accounts::of_sshare(line()).err(),
        ];
        prop_assert!(refusals.into_iter().flatten().all(|refusal| refusal.to_string().len() > 10));
    }

    #[test]
    fn tasks_that_are_paged_and_printed_read_back_as_they_were(
        (first, count, step) in (0..20_u32, 1..30_u32, 1..5_u32),
        touched in prop::collection::btree_set(0..140_u32, 0..20),
        cut in 0..140_u32,
    ) {
        let all: IndexSet = format!("{first}-{}:{step}", first + count * step).parse().unwrap();
        let mut untouched = all.clone();
        let alone: Vec<_> = touched.into_iter().filter(|&task| untouched.remove(task)).collect();
        let parts = alone.into_iter().map(|task| IndexSet::range(task, task));
        let joined = IndexSet::joined(parts.chain([untouched.between(cut + 1, u32::MAX), untouched.between(0, cut)]));
        prop_assert_eq!(joined.len(), all.len());

        let (setting, jobs) = (setting(), [job(7, ListedRow::bare(Some(joined), State::Held))]);
        let id: String = Squeue::read(words("-h -o %i"), &setting).unwrap().lines(&jobs, &setting).collect();
        let order = Scontrol::read(words(&format!("release {id}")), &setting).unwrap().order;
        let Order::Act { targets, .. } = order else { return Err(TestCaseError::fail(id)) };
        prop_assert_eq!(BTreeSet::from_iter(targets.iter().flat_map(|it| it.task)), all.iter_from(0).collect());
    }
}
