use dandori_model::slurm::{Batch, FileNaming, IdBlock, hosts, is_job_variable, repeats, signal_number};
use dandori_model::{IndexSet, JobId, OsText};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

#[test]
fn every_name_in_a_list_of_hosts_keeps_to_the_limit() {
    let stem = "n".repeat(254);
    assert!(hosts::expand(&format!("{stem}[9-10]")).is_ok());
    assert!(hosts::expand(&format!("{stem}[9-10]x")).is_err());
    assert!(hosts::expand(&format!("{stem}[9-100]")).is_err());
}

#[test]
fn file_patterns_follow_slurms_table() {
    let script =
        FileNaming { job: JobId(73), name: "fit", user: "ann", node: "n1.lab", ..FileNaming::default() };
    let task = FileNaming {
        array: Some((JobId(70), 12)),
        step: Some(2),
        rank: 3,
        node_index: 1,
        restarts: 4,
        ..script
    };
    for (naming, pattern, path) in [
        (script, "%j %J %A %a %s %t %n %x %u %N %% %r", "73 73 73 4294967294 batch 0 0 fit ann n1 % 0"),
        (task, "%j %J %A %a %s %t %n %b %r", "73 73.2 70 12 2 3 1 2 4"),
        (task, "%5j %3a %4J %99j %5x", "00073 012 0073.2 0000000073 fit"),
        (script, "%q %5q %%j 100%", "%q %5q %j 100%"),
        (script, r"a\b%j\\c", r"ab%j\c"),
    ] {
        assert_eq!(naming.expand(&pattern.into()), OsText::from(path));
    }
}

#[test]
fn host_lists_are_written_and_read_as_slurm_does() {
    for (names, list) in [
        ("a b", "a,b"),
        ("n01 n02 n03 n7", "n[01-03,7]"),
        ("n8 n9 n10 gpu1 n11", "n[8-10],gpu1,n11"),
        ("n09 n10 n011", "n[09-10,011]"),
    ] {
        let names: Vec<_> = names.split(' ').collect();
        assert_eq!(hosts::compress(&names), list);
        assert_eq!(hosts::expand(list).unwrap(), names);
    }
    assert_eq!(hosts::expand("r[1-2]n[1,3]x, z").unwrap(), ["r1n1x", "r1n3x", "r2n1x", "r2n3x", "z"]);
    for list in ["n[", "n]", "n[]", "n[3-1]", "n[a]", "n[[1]]"] {
        assert!(hosts::expand(list).unwrap_err().0.contains("not a list of hosts"), "{list}");
    }
    for list in ["n[0-999999999999]", "a[1-999]b[1-999]", "a[1-6000],b[1-6000]"] {
        assert!(hosts::expand(list).unwrap_err().0.contains("at most 10000"), "{list}");
    }
}

#[test]
fn tasks_are_spread_evenly_and_counted_in_runs() {
    let layout = |batch: Batch| repeats(&batch.layout(&[4, 4, 4]));
    assert_eq!(layout(Batch { tasks: Some(8), ..Batch::default() }), "3(x2),2");
    assert_eq!(layout(Batch { tasks_per_node: Some(1), ..Batch::default() }), "1(x3)");
    assert_eq!(layout(Batch { cpus_per_task: Some(2), ..Batch::default() }), "2(x3)");
}

#[test]
fn a_users_settings_are_not_taken_for_a_jobs_variables() {
    assert!(
        ["SLURM_ARRAY_JOB_ID=1", "SLURM_JOBID", "SLURMD_NODENAME=a"]
            .iter()
            .all(|it| is_job_variable(it.as_bytes()))
    );
    assert!(!["SLURM_CONF=x", "SLURM_TIME_FORMAT", "JOB=1"].iter().any(|it| is_job_variable(it.as_bytes())));
}

#[test]
fn signals_are_known_by_name_and_number() {
    for (text, number) in [("USR2", 12), ("sigterm", 15), ("9", 9), ("SYS", 31), ("64", 64)] {
        assert_eq!(signal_number(text), Ok(number));
    }
    assert!(["", "0", "65", "-1", "WAKE"].iter().all(|text| signal_number(text).is_err()));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn hosts_read_back_in_order(names in vec("(n|r1-|)[019]{1,3}|[ab]|x[0-9]{17,21}", 0..12)) {
        prop_assert_eq!(hosts::expand(&hosts::compress(&names)), Ok(names));
    }

    #[test]
    fn any_host_list_is_read_or_refused(text in "[n0-9,\\[\\] -]{0,16}|\\PC{0,8}") {
        if let Ok(names) = hosts::expand(&text) {
            prop_assert!(names.iter().all(|name| !name.is_empty() && !name.contains(['[', ']', ','])));
        }
    }

    #[test]
    fn doubled_percent_signs_protect_any_text(text in "[%0-9jAax/é]{0,12}") {
        let naming = FileNaming::default();
        prop_assert!(naming.expand(&(&*text).into()).0.len() <= 10 * text.len());
        prop_assert_eq!(naming.expand(&(&*text.replace('%', "%%")).into()), OsText::from(&*text));
    }

    #[test]
    fn tasks_fill_their_block_of_ids_once(ranges in vec((0..20_u32, 1..5_u32), 1..5)) {
        let parts = (0..).zip(ranges).map(|(at, (length, step))| format!("{}-{}:{step}", at * 30, at * 30 + length));
        let indices: IndexSet = parts.collect::<Vec<_>>().join(",").parse().unwrap();
        let (block, end) = (IdBlock { array: JobId(70), indices: &indices }, 70 + indices.len());
        for (task, id) in indices.iter_from(0).zip((71..end).chain([70]).map(JobId)) {
            prop_assert_eq!((block.id_of(task), block.task_of(id)), (Some(id), Some(task)));
        }
        prop_assert_eq!((block.task_of(JobId(69)), block.task_of(JobId(end)), block.id_of(29)), (None, None, None));
    }
}
