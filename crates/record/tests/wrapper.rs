//! Real tracers around real commands. This program serves as the wrapper.
#![cfg(test)]

use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, Output};
use std::{env, fs};

use dandori_model::Size;
use dandori_model::calls::Recording;

/// Does nothing unless [`trace`] started it.
#[test]
fn wrapper() {
    let (Some(folder), Some(script)) = (env::var_os("WRAP_IN"), env::var_os("WRAP")) else { return };
    let code =
        dandori_record::run(Path::new(&folder), Size::mib(8), &["/bin/sh".into(), "-c".into(), script]);
    std::process::exit((0..=255).find(|&number| ExitCode::from(number) == code).unwrap().into());
}

fn trace(folder: &Path, script: &str, setting: (&str, &str)) -> (Output, Recording) {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "wrapper"]).env("WRAP_IN", folder).env("WRAP", script).envs([setting]);
    (command.current_dir(folder).output().unwrap(), dandori_record::gather(folder))
}

#[test]
fn missing_tools_are_named_and_the_command_still_runs() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("0.prof"), "unrelated").unwrap();
    let (output, recording) = trace(folder.path(), "exit 7", ("PATH", "/nowhere"));
    assert_eq!(output.status.code(), Some(7));
    assert!(
        recording.notes[0].contains("apt install uftrace")
            && recording.notes[0].contains("apt install strace")
    );
}

#[test]
#[ignore = "needs uftrace and strace"]
fn a_rank_below_a_daemon_is_traced() {
    for tracer in ["uftrace", "strace"] {
        let folder = tempfile::tempdir().unwrap();
        let script = ": orted; (sleep 1.5; PMI_RANK=5 cat /dev/null) & exit 3";
        let (output, recording) = trace(folder.path(), script, ("DANDORI_TRACER", tracer));
        assert_eq!(output.status.code(), Some(3));
        assert!(
            recording.processes.iter().any(|process| process.program == "cat" && process.rank == Some(5))
        );
    }
}

#[test]
#[ignore = "needs uftrace and strace"]
fn death_by_a_signal_is_passed_on() {
    for tracer in ["uftrace", "strace"] {
        let folder = tempfile::tempdir().unwrap();
        let (output, _) = trace(folder.path(), "kill -TERM $$", ("DANDORI_TRACER", tracer));
        assert_eq!(output.status.signal(), Some(libc::SIGTERM));
    }
}

#[test]
#[ignore = "needs strace"]
fn what_a_killed_wrapper_left_is_used() {
    let folder = tempfile::tempdir().unwrap();
    let (_, recording) =
        trace(folder.path(), "cat /dev/null; kill -KILL $PPID", ("DANDORI_TRACER", "strace"));
    assert!(recording.notes[0].contains("cut off"));
    assert!(recording.processes.iter().any(|process| process.program == "cat"));
}

#[test]
#[ignore = "needs uftrace"]
fn the_shared_memory_of_a_killed_uftrace_is_freed() {
    let folder = tempfile::tempdir().unwrap();
    let script = "kill -KILL $(cat /proc/$PPID/task/*/children | tr ' ' '\\n' | grep -vx $$) $PPID";
    trace(folder.path(), script, ("DANDORI_TRACER", "uftrace"));
    let list = |folder: &Path| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    let maps: Vec<_> = list(folder.path()).flat_map(|own| list(&own.join("uftrace.data"))).collect();
    let sessions = maps.iter().filter_map(|map| map.file_stem()?.to_str()?.strip_prefix("sid-"));
    let sessions: Vec<_> = sessions.collect();
    assert!(!sessions.is_empty());
    for buffer in list("/dev/shm".as_ref()) {
        assert!(!sessions.iter().any(|session| buffer.to_string_lossy().contains(session)));
    }
}
