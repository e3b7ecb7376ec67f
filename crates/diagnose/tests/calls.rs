//! Traces go in, and suspects come out.
#![cfg(test)]

use dandori_diagnose::calls::compare;
use dandori_diagnose::formats::{Strace, read_chrome};
use dandori_model::Size;
use dandori_model::calls::{Process, Recording};
use dandori_model::diagnosis::{STRONG, SuspectKind};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// One text for each rank. A word enters a function, and a dot returns.
fn json(ranks: &[&str]) -> String {
    let mut events = Vec::new();
    for (rank, calls) in ranks.iter().enumerate() {
        events.push(format!(
            r#"{{"ph":"M","pid":{rank},"name":"process_name","args":{{"name":"app rank {rank}"}}}}"#
        ));
        for (time, name) in calls.split_whitespace().enumerate() {
            let phase = if name == "." { "E" } else { "B" };
            events.push(format!(r#"{{"ph":"{phase}","pid":{rank},"ts":{time},"name":"{name}"}}"#));
        }
    }
    format!(r#"{{"traceEvents":[{}]}}"#, events.join(","))
}

fn run(ranks: &[&str]) -> Recording {
    read_chrome(json(ranks).as_bytes()).unwrap()
}

fn names(process: &Process) -> Vec<(&str, Option<u32>, bool)> {
    process.contexts.iter().map(|context| (context.name.as_str(), context.caller, context.is_open)).collect()
}

const HEALTHY: &str = "main setup load . . solve MPI_Barrier . . report . .";
const WAITING: &str = "main setup load . . solve MPI_Barrier";

#[test]
fn the_rank_that_hangs_comes_before_those_that_wait() {
    let bad = run(&[WAITING, WAITING, "main setup load", WAITING]);
    for good in [vec![run(&[HEALTHY; 4])], vec![]] {
        let first = &compare(&bad, &good)[0];
        assert_eq!((first.rank, first.kind), (Some(2), SuspectKind::UnfinishedCall));
        assert_eq!(first.path, ["main", "setup", "load"]);
    }
}

#[test]
fn a_missing_subtree_is_one_suspect_for_all_ranks() {
    let suspects = compare(&run(&["main solve MPI_Barrier . . report . ."; 3]), &[run(&[HEALTHY; 3])]);
    assert_eq!(suspects.iter().map(|suspect| &suspect.name).collect::<Vec<_>>(), ["setup", "main"]);
    assert_eq!((suspects[0].name.as_str(), suspects[0].probability), ("setup", 1.0));
    assert_eq!(suspects[0].why, "Called in 1 of 1 good run, but not here, as on 2 more ranks.");
}

#[test]
fn calls_that_vary_raise_no_strong_suspect() {
    let good = [run(&["main a . ."]), run(&["main b . ."]), run(&["main a . b . ."])];
    assert!(compare(&run(&["main c . ."]), &good).iter().all(|suspect| suspect.score < STRONG));
}

#[test]
fn system_calls_are_not_compared_with_functions() {
    let mut good = run(&["read . write ."]);
    good.processes[0].is_system = true;
    assert_eq!(compare(&run(&[HEALTHY]), &[good]), []);
}

#[test]
fn whole_calls_nest_by_time_in_any_order() {
    let json = "\u{feff}[{'ph':'X','name':'inner','ts':0,'dur':1},{'ph':'X','name':'outer','ts':0,'dur':5},
        {'ph':'X','name':'aside','ts':2,'dur':1,'tid':'worker'}]";
    let recording = read_chrome(json.replace('\'', "\"").as_bytes()).unwrap();
    let expected = [("outer", None, false), ("inner", Some(0), false), ("aside", None, false)];
    assert_eq!(names(&recording.processes[0]), expected);
}

#[test]
fn other_files_are_refused() {
    for text in ["", "hello", "{}", "[1]", r#"{"traceEvents":{}}"#, &"[".repeat(100_000)] {
        assert!(read_chrome(text.as_bytes()).unwrap_err().0.contains("not a trace"));
    }
}

#[test]
fn strace_gives_ranks_errors_and_the_open_call() {
    let mut trace = Strace::default();
    let text = r#"7 execve("/bin/app", ["app"], ["PMI_RANK=3"]) = 0
7 openat(AT_FDCWD, "a = b", O_RDONLY) = -1 ENOENT (No such file or directory)
7 pause( <unfinished ...>
7 <... pause resumed>) = ? ERESTARTNOHAND (To be restarted if no handler)
7 +++ killed by SIGTERM +++"#;
    text.lines().for_each(|line| trace.line(line));
    let process = &trace.processes()[0];
    assert_eq!((process.program.as_str(), process.rank, process.was_stopped), ("app", Some(3), true));
    assert_eq!(
        names(process),
        [("openat", None, false), ("openat (ENOENT)", None, false), ("pause", None, true)]
    );
}

#[test]
fn a_deep_and_wide_trace_is_pruned_to_fit() {
    let mut recording = run(&[&(0..2000).map(|call| format!("f{call} g . ")).collect::<String>()]);
    recording.prune(Size::kib(3));
    recording.check().unwrap();
    assert!(serde_json::to_vec(&recording).unwrap().len() <= 3072 && recording.notes.len() == 1);
}

#[test]
fn a_call_that_is_its_own_caller_is_refused() {
    let mut recording = run(&[HEALTHY]);
    recording.processes[0].contexts[1].caller = Some(1);
    assert!(recording.check().is_err());
}

proptest! {
    #![proptest_config(Config { cases: 100, rng_seed: RngSeed::Fixed(1), ..Config::default() })]

    #[test]
    fn a_trace_cut_anywhere_is_used(calls in "main ([abc.] ){0,30}", cut in 1..900usize) {
        let json = json(&[&calls]);
        let first_call = json.find("main").unwrap() + 7;
        let kept = json.len().saturating_sub(cut).max(first_call).min(json.len() - 1);
        let recording = read_chrome(&json.as_bytes()[..kept]).unwrap();
        recording.check().unwrap();
        prop_assert!(recording.notes[0].contains("cut off"));
        let suspects = compare(&recording, &[run(&[&calls])]);
        prop_assert!(suspects.iter().all(|suspect| (0.0..STRONG).contains(&suspect.score)));
    }

    #[test]
    fn any_strace_lines_give_a_valid_recording(
        text in r#"([1-3] (execve\("/é"|clone\(CLONE_THREAD|fork\(|<\.\.\. execve resumed>|\+\+\+ exited|\PC{0,5})(\) = (0|2|-1 EIO|\?)| <unfinished \.\.\.>)?\n){0,20}"#
    ) {
        let mut trace = Strace::default();
        text.lines().for_each(|line| trace.line(line));
        Recording { processes: trace.processes(), notes: Vec::new() }.check().unwrap();
    }
}
